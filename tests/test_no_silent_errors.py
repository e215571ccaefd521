"""Inputs that are easy to get silently wrong: rare values, odd units, and faulty programs."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine
from pyro.distributions import Bernoulli, Categorical, Normal
from scipy import stats

import palter as pt


@pytest.mark.parametrize("rare", [20, 60, 200])
def test_a_copula_keeps_the_link_between_rare_values(rare):
    counts = [3 * rare // 4, rare // 4, rare // 4, 10_000 - 5 * rare // 4]
    table = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 0, 1, 0]})
    prior = pt.fit_prior(table, "copula", weights=counts)
    cut = stats.norm.ppf(rare / 10_000)
    exact = stats.multivariate_normal(cov=prior.latent).cdf([cut, cut]) * 10_000 / rare
    belief = pt.posterior(pt.Listener(prior, epsilon=0), ["a"])
    assert abs(belief.prob("b") - exact) < 4 * belief.prob_se("b") + 0.005
    assert prior.prob("a") == pytest.approx(rare / 10_000)


def test_a_copula_warns_of_a_value_too_rare_for_its_particles():
    table = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 0, 1, 0]})
    prior = pt.fit_prior(table, "copula", weights=[15, 5, 5, 1e6])
    with pytest.warns(pt.PalterWarning, match="effective sample size"):
        pt.posterior(pt.Listener(prior, epsilon=0), ["a"])


def test_a_copula_reads_no_order_into_the_codes_of_a_category():
    random = np.random.default_rng(0)
    shop = random.integers(0, 4, 500)
    price = (np.array([3, -3, 1, -1])[shop] + random.normal(size=500)).round(1)
    prior = pt.fit_prior(pd.DataFrame({"shop": pd.Categorical(shop), "price": price}), "copula")
    assert prior.orders["shop"] in [(1, 3, 2, 0), (0, 2, 3, 1)]


@pytest.mark.parametrize("penalty", [-10.0, -1e9, -1e12])
@pytest.mark.parametrize("actions", [["leave", "buy", "burn"], ["burn", "leave", "buy"]])
@pytest.mark.parametrize("unit", [1e-9, 1.0])
def test_an_action_that_nobody_takes_changes_no_game(penalty, actions, unit):
    def payoff(state, action):
        return unit * (penalty if action == "burn" else state["sound"] == (action == "buy"))

    def sale(state, action):
        return action == "buy"

    task = pt.ChoiceTask(actions, payoff)
    buyer = pt.Listener(pt.IndependentPrior({"sound": 0.3}), epsilon=0.3, task=task)
    # Putting the penalty first takes the digits from every other payoff.
    error = max(1e-9, 1e-15 * -penalty * (actions[0] == "burn"))
    assert pt.persuade(buyer, sale).pay == pytest.approx(0.6, abs=error)
    assert pt.equilibrium(buyer, sale, truthful=True).pay == pytest.approx(0.3, abs=error)
    assert pt.score(buyer.replace(epsilon=0.25), {"sound": True}, {"sound": True}).decisions == (
        "leave",
        "buy",
    )


def test_a_ruinous_state_keeps_its_constraint():
    prior = pt.IndependentPrior({"roof": {"sound": 0.3, "worn": 0.6, "rotten": 0.1}})
    pays = {"sound": 1, "worn": -1, "rotten": -1e10}
    buyer = pt.Listener(
        prior, epsilon=0, task=pt.AcceptTask(gain=lambda state: pays[state["roof"]])
    )
    assert pt.persuade(buyer).pay == pytest.approx(0.6)


def test_a_speakers_own_huge_penalty_hides_no_gain():
    task = pt.ChoiceTask(
        ["leave", "buy", "sue"], lambda s, a: s["sound"] == (a == "buy") and a != "sue"
    )
    buyer = pt.Listener(pt.IndependentPrior({"sound": 0.3}), epsilon=0, task=task)
    pays = {"leave": 0, "buy": 1, "sue": -1e12}
    assert pt.persuade(buyer, lambda state, action: pays[action]).pay == pytest.approx(0.6)


def valuer(unit):
    prior = pt.TablePrior(["a", "b", "c"], np.arange(1, 9) ** 2 / 204)
    task = pt.EstimateTask(lambda state: unit * (state["a"] + 2 * state["b"] - 3 * state["c"]))
    return pt.Listener(prior, epsilon=0.1, task=task)


IN_UNITS = {
    "best": lambda b: pt.expected_regret(b, pt.best_speaker(b, "max_regret"), rewards="task")[
        "regret"
    ].item(),
    "beam": lambda b: pt.expected_regret(
        b, pt.best_speaker(b, "max_regret", method="beam"), rewards="task"
    )["regret"].item(),
    "safest": lambda b: pt.safest_epsilon(b, pt.NoisySpeaker(lie=0.2)).regret,
    "plan": lambda b: pt.plan(
        {"trusting": b, "wary": b.replace(epsilon=0.7)}, "max_regret", turns=2, budget=1
    ).value(b.prior.sample(1).iloc[0]),
    "sensitivity": lambda b: (
        pt.sensitivity(
            lambda lie: {"speaker": pt.NoisySpeaker(lie=lie)},
            {"lie": (0, 1)},
            listener=b,
            samples=4,
        )["outcome"]
        .where(lambda x: x > 0)
        .mean()
        .item()
    ),
}


@pytest.mark.parametrize("verb", IN_UNITS)
def test_units_change_no_answer(verb):
    found = [IN_UNITS[verb](valuer(unit)) / unit**2 for unit in (1, 1e-10, 1e8)]
    assert found == pytest.approx([found[0]] * 3, rel=1e-6)


@pytest.mark.parametrize(
    ("site", "value"),
    [(Bernoulli(0.5), 2.0), (Bernoulli(0.5), np.nan), (Categorical(torch.ones(3)), 1.5)],
)
def test_an_observation_outside_its_support_is_refused(site, value):
    def program(seen):
        damp = pyro.sample("damp", Bernoulli(0.3))
        with poutine.mask(mask=torch.tensor([True, seen])):
            pyro.sample("survey", site.expand([2]), obs=torch.tensor([1.0, value]))
        return {"damp": damp}

    with pytest.raises(pt.InputError, match=r"'survey'.*support"):
        pt.PyroPrior(lambda: program(True))
    assert pt.PyroPrior(lambda: program(False)).prob("damp") == pytest.approx(0.3)


@pytest.mark.parametrize("handler", [poutine.scale(scale=2.0), poutine.mask(mask=False)])
@pytest.mark.parametrize("site", [Bernoulli(0.3), Normal(0.0, 1.0)])
def test_a_scaled_or_masked_latent_site_is_refused(handler, site):
    def program():
        with handler:
            cause = pyro.sample("cause", site)
        pyro.sample("damp", Bernoulli(logits=cause))

    with pytest.raises(pt.InputError, match="'cause' is not observed"):
        pt.PyroPrior(program, ["damp"])


@pytest.mark.parametrize("family", ["independent", "tree"])
def test_no_name_hides_a_feature_from_a_summary(family):
    rows = np.random.default_rng(0).random((30, 4)) < 0.5
    odd, plain = (
        pt.fit_prior(pd.DataFrame(rows, columns=names), family, bayesian=True).summary()
        for names in (["value", "p", "draw", "p_value"], [*"abcd"])
    )
    np.testing.assert_allclose(odd, plain)


def test_a_lie_rate_that_cannot_apply_warns():
    for rates in ({"lie": 0.9}, {"lie": {"big": 0.5}, "omit": {"big": 1, "quiet": 0}}):
        with pytest.warns(pt.PalterWarning, match="lie= has no effect"):
            pt.SelfServingSpeaker(prefers=True, **rates)
    liar = pt.SelfServingSpeaker(prefers=True, lie=0.9, omit=0)
    assert liar.prob({"big": False}, {"big": True}) == pytest.approx(0.9)


@pytest.mark.parametrize("said", [["area == 3.25"], ["area in (7, 8)"], {"area": 3.25}])
def test_a_number_that_was_never_seen_warns(said):
    table = pd.DataFrame({"area": [1.5, 2.5, 3.5], "big": [0, 1, 1]})
    buyer, house = pt.Listener(pt.fit_prior(table), epsilon=0.1), {"area": 3.25, "big": True}
    with pytest.warns(pt.PalterWarning, match="moves no belief"):
        assert pt.score(buyer, house, said).marginal == pytest.approx(0)
    with pytest.warns(pt.PalterWarning, match="moves no belief"):
        pt.score_table(buyer, pd.DataFrame([house]), [said])


def test_a_held_out_row_may_have_a_count_that_the_prior_never_saw():
    sales = pt.datasets.ames_sales()[["living_area", "bedrooms"]]
    past, later = sales[sales["bedrooms"] < 5], sales[sales["bedrooms"] >= 5]
    task, claims = (
        pt.AcceptTask(["living_area >= 1500"], baseline=0.6),
        pt.Claims(["bedrooms >= 4"]),
    )
    buyer = pt.Listener(pt.fit_prior(past, "rows"), epsilon=0, task=task, vocabulary=claims)
    seller = pt.best_speaker(buyer, truthful=True, budget=1)
    found = pt.expected_regret(buyer, seller, world=later, rewards="task")["regret"].item()
    assert found == pytest.approx(0.6 - (later["living_area"] >= 1500).mean())
