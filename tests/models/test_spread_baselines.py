"""Buyers whose baselines are spread over a range, against many buyers with one baseline each."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

import palter as pt

PRIOR = pt.TablePrior(["a", "b", "y"], [0.25, 0.05, 0.1, 0.1, 0.08, 0.12, 0.02, 0.28])
LIAR = pt.NoisySpeaker(lie=0.3, omit=0.4)
CLAIMS = """
    rooms >= 6; bathrooms >= 2; price >= 130000; bathrooms == 2; price >= 160000;
    garage_cars >= 2; price < 200000; rooms < 8; fireplaces >= 1; bedrooms >= 3;
    lot_area >= 9500; year_remodelled >= 1990; lot_area >= 7500; rooms >= 7; bedrooms < 4;
    year_built >= 1970; year_remodelled >= 1970; fireplaces == 1; basement_area < 1300;
    garage_cars < 3; year_built < 2000; basement_area >= 800; lot_area < 12000;
    basement_area >= 1000; bathrooms == 1; year_remodelled < 2005; garage_cars == 2;
    garage_cars == 1; bedrooms == 2; year_built >= 1950; fireplaces < 2; building == detached;
    central_air; bathrooms < 3; neighbourhood == North Ames; bedrooms == 4; quiet;
    garage_cars == 3; fireplaces == 2; building == end of terrace; neighbourhood == Somerset;
    neighbourhood == College Creek; neighbourhood == Edwards;
    neighbourhood == Northridge Heights; neighbourhood == Gilbert; bedrooms == 3;
    garage_cars == 0; neighbourhood == Old Town; neighbourhood == Sawyer
"""


def buyer(baseline, policy="best", **task):
    task = pt.AcceptTask(**(task or {"wants": ["y"]}), baseline=baseline)
    return pt.Listener(PRIOR, epsilon=0.2, task=task, policy=policy)


def regret(listener, speaker=LIAR, reward="task", **options):
    return pt.expected_regret(listener, speaker, rewards=reward, **options)["regret"].item()


@pytest.mark.parametrize(
    ("baseline", "epsilon", "right"),
    [
        (0.6, 0, 0.059044368600682594),
        ((0, 1), 0, 0.012716313759078054),
        ((0.5, 0.7), 0, 0.05531231271901068),
        ((0, 1), 0.1, 0.0006439792624029861),
    ],
)
def test_a_seller_who_picks_one_truth_about_the_sales(baseline, epsilon, right):
    sales = pt.datasets.ames_sales().drop(columns="frontage")
    buyers = pt.Listener(
        pt.fit_prior(sales, pseudocount=0),
        epsilon=epsilon,
        task=pt.AcceptTask(["living_area >= 1500"], baseline=baseline),
        vocabulary=pt.Claims([claim.strip() for claim in CLAIMS.split(";")]),
    )
    seller = pt.best_speaker(buyers, truthful=True, budget=1)
    assert regret(buyers, seller) == pytest.approx(right, abs=1e-8)


def test_the_whole_range_gives_half_the_brier_regret():
    buyers = buyer((0, 1))
    assert regret(buyers) == pytest.approx(regret(buyers, reward="brier") / 2, abs=1e-12)


@pytest.mark.parametrize(
    ("policy", "task", "ends", "tolerance"),
    [
        ("best", {"wants": ["y", "a"], "weights": {"y": 3}}, (0.4, 0.8), 2e-3),
        ("best", {"gain": "5 * y - 2 * b"}, (-0.5, 2.5), 1e-2),
        ("majority", {"wants": ["y"]}, (0.1, 0.6), 1e-12),
        (lambda belief: belief.prob("a") > 0.6, {"wants": ["y"]}, (0.1, 0.6), 1e-12),
        (pt.SoftmaxPolicy(0.05), {"wants": ["y"]}, (0.3, 0.9), 1e-5),
        (pt.SoftmaxPolicy(3), {"gain": "5 * y - 2 * b"}, (-0.5, 2.5), 1e-5),
    ],
)
def test_the_regret_is_the_mean_over_single_baselines(policy, task, ends, tolerance):
    singles = {str(each): buyer(each, policy, **task) for each in np.linspace(*ends, 201)[1::2]}
    found = pt.sweep(singles, LIAR, rewards="task", progress=False)
    right = found["regret"].mean().item()
    assert regret(buyer(ends, policy, **task)) == pytest.approx(right, abs=tolerance)


def test_the_decision_and_the_sellers_pay_are_the_share_that_buys():
    buyers, said = buyer((0.4, 0.9)), {"a": True}
    share = (pt.posterior(buyers, said).prob("y") - 0.4) / 0.5
    state = {"a": True, "b": True, "y": False}
    assert pt.score(buyers, state, said).decisions[-1]["accept"] == pytest.approx(share)
    silent = pt.expected_pay(buyers, pt.NoisySpeaker(omit=1))
    assert silent == pytest.approx((PRIOR.prob("y") - 0.4) / 0.5)


def test_a_sweep_mixes_ranges_and_single_baselines():
    ranges = {"one": 0.5, "narrow": (0.45, 0.6), "wide": (0, 1), "none": (0.5, 0.5)}
    found = pt.sweep({who: buyer(ends) for who, ends in ranges.items()}, LIAR, rewards="task")
    alone = [regret(buyer(each)) for each in ranges.values()]
    assert found["regret"].values.ravel() == pytest.approx(alone)
    assert alone[0] == alone[-1]


def test_monte_carlo_agrees_with_the_exact_regret_and_harm():
    exact, drawn = (
        pt.expected_regret(buyer((0.3, 0.8)), LIAR, rewards="task", tails=True, **options)
        for options in ({}, {"method": "monte_carlo", "samples": 20_000})
    )
    for name in ("regret", "harm"):
        assert abs(drawn[name] - exact[name]).item() < 4 * drawn[f"{name}_se"].item()


def test_only_a_range_that_some_belief_can_reach_makes_features_relevant():
    assert pt.relevant_features(buyer((0.9, 3))) == ("y",)
    assert pt.relevant_features(buyer((1, 3))) == ()


def test_a_fit_explains_choices_by_the_spread_and_the_noise():
    buyers, random = buyer((0.2, 0.9)), np.random.default_rng(0)
    pitches = [{"y": True}, {"y": False}, {"a": True}, {"a": False}, {}]
    beliefs = np.array([pt.posterior(buyers, said).prob("y") for said in pitches] * 800)
    accepts = beliefs + 0.1 * random.logistic(size=4000) > random.uniform(0.2, 0.9, 4000)
    fit = pt.fit_listener(buyers, pitches * 800, choices=pd.Series(accepts), progress=False)
    fitted = fit.listener
    assert fitted.policy.temperature == pytest.approx(0.1, abs=0.04)
    belief, noise = pt.posterior(fitted, {}).prob("y"), fitted.policy.temperature
    right = integrate.quad(lambda b: special.expit((belief - b) / noise), 0.2, 0.9)[0] / 0.7
    decision = pt.score(fitted, {"a": True, "b": True, "y": True}, {}).decisions[0]
    assert decision["accept"] == pytest.approx(right, abs=1e-12)


def test_a_range_is_saved(tmp_path):
    pt.save(buyer([0.25, 0.75]), tmp_path / "buyers.json")
    assert pt.load(tmp_path / "buyers.json") == buyer((0.25, 0.75))


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [((0.7, 0.5), "reversed"), ((0, 0.5, 1), "a range"), ((0, np.inf), "Each end")],
)
def test_a_bad_range_is_refused(baseline, cause):
    with pytest.raises(pt.InputError, match=cause):
        buyer(baseline)


@pytest.mark.parametrize("verb", [pt.persuade, pt.equilibrium, lambda b: pt.plan(b, turns=2)])
def test_a_verb_for_one_listener_refuses_a_range(verb):
    with pytest.raises(pt.InputError, match="range of baselines"):
        verb(buyer((0, 1)))
