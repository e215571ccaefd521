"""`denials=`, and a family of one's own over claims."""

import math

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest

import palter as pt

from posteriors import assert_recovers

TABLE = pd.DataFrame(
    {
        "rooms": [3, 5, 7, 8, 4, 9, 6, 7],
        "quiet": [True, False, True, True, False, False, True, False],
        "good": [False, False, True, True, False, True, True, False],
    }
)
CLAIMS = pt.Claims(["rooms < 5", "rooms >= 8", "quiet"])
TASK = pt.AcceptTask(["good"], baseline=0.55)
BUYER = pt.Listener(pt.fit_prior(TABLE, "rows"), epsilon=0.1, task=TASK, vocabulary=CLAIMS)
FEATURES = BUYER.prior.features
DENIALS = dict.fromkeys(CLAIMS, False)
QUICK = {"method": "svi", "steps": 100, "chains": 2, "draws": 10, "progress": False}
untidy = pytest.mark.filterwarnings("ignore:.* cannot identify", "ignore:SVI was still")


def pay(speaker):
    return pt.expected_pay(BUYER, speaker)


@pytest.mark.parametrize("options", [{}, {"rationality": 3}, {"method": "beam"}], ids=str)
def test_a_best_speaker_without_denials_is_one_with_each_denial_banned(options):
    best = [
        pay(pt.best_speaker(BUYER, truthful=True, budget=1, **options, **rule))
        for rule in ({"denials": False}, {"banned": DENIALS}, {})
    ]
    assert best[0] == pytest.approx(best[1])
    assert best[0] < best[2]


def test_plans_games_and_rules_take_it(tmp_path):
    limits = {"truthful": True, "budget": 1, "denials": False}
    house = TABLE.iloc[7]  # of which only denials are true
    assert pt.plan(BUYER, turns=1, truthful=True).value(house) == 1
    pt.save(pt.plan(BUYER, turns=1, **limits), tmp_path / "plan.nc")
    assert pt.load(tmp_path / "plan.nc").value(house) == 0
    assert pt.equilibrium(BUYER, **limits).speaker.prob(house, {}, features=FEATURES) == 1
    ranked = pt.rank_disclosures(BUYER, knowing=False, **limits)["pay_trusting"]
    assert ranked["no rule"] == pytest.approx(pay(pt.best_speaker(BUYER, **limits)))
    required = pt.best_speaker(BUYER, truthful=True, budget=1, must_say="quiet")
    assert ranked["must state quiet"] == pytest.approx(pay(required))


def test_an_opposite_claim_is_no_denial():
    buyer = BUYER.replace(vocabulary=pt.Claims(["rooms < 5", "rooms >= 5", "quiet"]))
    seller = pt.StrategicSpeaker(buyer, rationality=0, truthful=True, budget=1, denials=False)
    assert seller.prob(TABLE.iloc[7], ["rooms >= 5"]) == pytest.approx(1 / 2)


@pytest.mark.parametrize("budget", [2, None])
def test_a_log_without_denials_invents_no_cost_of_length(budget):
    seller = pt.StrategicSpeaker(BUYER, rationality=6, lie_cost=0.3, budget=budget, denials=False)
    log = pt.simulate(TABLE, seller, 2000)
    fit = pt.fit_speaker(*log, "strategic", listener=BUYER, budget=budget)
    assert_recovers(fit, rationality=6, lie_cost=0.3, length_cost=0)
    assert (fit.idata["posterior_predictive"]["said"][0, :3] != 0).all()
    allowed = pt.fit_speaker(*log, "strategic", listener=BUYER, budget=budget, denials=True)
    assert allowed.summary()["2.5%"]["length_penalty"] > 0


@untidy
@pytest.mark.parametrize("limits", [{}, {"budget": 2}, {"budget": 2, "per_feature": 1}], ids=str)
def test_appeals_without_denials_are_a_distribution(limits):
    said = [["quiet"], [], ["rooms >= 8", "quiet"], ["rooms < 5"]] * 2
    fit = pt.fit_speaker(TABLE, said, "appeal", listener=BUYER, **limits, **QUICK)
    assert list(fit.idata["posterior"]["statement"]) == list(CLAIMS)
    every = [[c for i, c in enumerate(CLAIMS) if n >> i & 1] for n in range(8)]
    logs = fit.log_likelihood(TABLE.iloc[[0] * 9].reset_index(), [*every, ["not quiet"]])
    assert np.exp(logs[:8]).sum() == pytest.approx(1)
    assert logs[8] == -math.inf
    assert fit.speaker.prob(TABLE.iloc[0], ["quiet"], features=FEATURES) == pytest.approx(
        math.exp(logs[4])
    )


@untidy
@pytest.mark.slow
def test_a_denial_in_the_log_decides():
    beliefs = pd.DataFrame({"good": [0.7, 0.3] * 4})
    options = {"assumes": "strategic", "budget": 1, "beliefs": beliefs, **QUICK}
    for other, allowed in (("not quiet", True), ("rooms < 5", False)):
        fit = pt.fit_listener(BUYER, [["quiet"], [other]] * 4, **options)
        assert fit.listener.assumes.denials is allowed
    with pytest.raises(pt.InputError, match="denies a claim"):
        pt.fit_speaker(TABLE, [["not quiet"]] * 8, "appeal", listener=BUYER, denials=False)


def talkative(slope):
    def utility(state, said):
        return slope * (state["rooms"] - 6) * (2 * state["good"] - 1) * len(said)

    return pt.SoftmaxSpeaker(utility, utterances=[[], ["quiet"]], vocabulary=CLAIMS)


def own_family():
    return talkative(pyro.sample("slope", dist.Normal(0.0, 2.0)))


@pytest.mark.slow
@pytest.mark.parametrize("known", [{}, {"listener": BUYER}], ids=["alone", "listener"])
def test_a_family_of_ones_own_sees_the_columns_when_fitted_and_when_assumed(known, tmp_path):
    fit = pt.fit_speaker(*pt.simulate(TABLE, talkative(0.5), 600), own_family, draws=25, **known)
    assert_recovers(fit, slope=0.5)
    slopes = fit.idata["posterior"]["slope"].values.ravel()
    new = pd.DataFrame({"rooms": [8], "quiet": [True], "good": [True]})
    pt.save(fit, tmp_path / "fit.nc")
    found = pt.load(tmp_path / "fit.nc", functions=[own_family]).log_likelihood(new, [["quiet"]])
    assert math.exp(found.item()) == pytest.approx(np.mean(1 / (1 + np.exp(-2 * slopes))))
    lean = ((TABLE["rooms"] - 6) * (2 * TABLE["good"] - 1)).to_numpy()
    speaks = (1 / (1 + np.exp(-slopes[:, None] * lean))).mean(0)
    belief = pt.posterior(BUYER.replace(assumes=fit.speaker), ["quiet"])
    expected = np.average(TABLE["good"], weights=speaks)
    assert abs(belief.prob("good") - expected) <= 4 * belief.prob_se("good") + 1e-12


@pytest.mark.slow
def test_listeners_who_assume_a_family_of_ones_own_let_it_see_the_columns():
    wary, heard = BUYER.replace(assumes=talkative(0.5)), [["quiet"], []] * 50
    exact = [pt.posterior(wary, said).prob("quiet") for said in heard]
    beliefs = pd.DataFrame({"quiet": np.random.default_rng(0).normal(exact, 0.01)})
    assert_recovers(
        pt.fit_listener(BUYER, heard, beliefs=beliefs, assumes=own_family, draws=25), slope=0.5
    )
