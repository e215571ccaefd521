"""The "strategic" and "appeal" families within a budget, against sums over listed utterances."""

import itertools
import math

import arviz as az
import numpy as np
import pandas as pd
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
TRUTH = {
    "rooms >= 5": lambda row: row["rooms"] >= 5,
    "rooms >= 8": lambda row: row["rooms"] >= 8,
    "quiet": lambda row: row["quiet"],
}
EPSILON = 0.1
BUYER = pt.Listener(
    pt.fit_prior(TABLE, "rows"),
    epsilon=EPSILON,
    task=pt.AcceptTask(["good"], baseline=0.6),
    vocabulary=pt.Claims(list(TRUTH)),
)
FEATURES = BUYER.prior.features
LIMITS = [
    {"budget": 1},
    {"budget": 2},
    {"budget": 2, "truthful": True},
    {"budget": 2, "per_feature": 1},
    {"truthful": True},
]
QUICK = {"chains": 2, "draws": 10, "warmup": 20, "progress": False}
untidy = pytest.mark.filterwarnings("ignore:The sampler may not", "ignore:This log cannot")


def lies(row, said):
    return sum(TRUTH[claim](row) != value for claim, value in said.items())


def allowed(row, budget=3, truthful=False, per_feature=3):
    for values in itertools.product([None, False, True], repeat=len(TRUTH)):
        said = {c: v for c, v in zip(TRUTH, values, strict=True) if v is not None}
        spread = sum("rooms" in claim for claim in said) <= per_feature
        if len(said) <= budget and spread and not (truthful and lies(row, said)):
            yield said


def chance_of_good(said):
    odds = [(EPSILON / (1 - EPSILON)) ** lies(row, said) for _, row in TABLE.iterrows()]
    return np.average(TABLE["good"], weights=odds)


def logit(family, draw, row, said):
    penalty = float(draw.get("lie_penalty", 0)) * lies(row, said)
    if family == "appeal":
        labels = [claim if value else f"not ({claim})" for claim, value in said.items()]
        return sum(float(draw["appeal"].sel(statement=each)) for each in labels) - penalty
    push = float(draw["push"]) * chance_of_good(said) / TABLE["good"].std(ddof=0)
    return push - float(draw["length_penalty"]) * len(said) - penalty


def log_of(n, seed=0, **limits):
    seller = pt.StrategicSpeaker(BUYER, rationality=6, lie_cost=0.3, length_cost=0.1, **limits)
    return pt.simulate(TABLE, seller, n, seed=seed)


def pitch(row):
    return {claim: bool(value) for claim, value in row.dropna().items()}


@untidy
@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("family", ["strategic", "appeal"])
def test_the_likelihood_is_a_softmax_over_the_allowed_utterances(family, limits):
    states, said = log_of(12, **limits)
    options = {"method": "svi", "steps": 100, "chains": 2, "draws": 10, "progress": False}
    fit = pt.fit_speaker(states, said, family, listener=BUYER, **limits, **options)
    draw, speaker = fit.idata["posterior"].isel(chain=0, draw=0), fit.draws(20)[0]
    (found,) = fit.idata["log_likelihood"].isel(chain=0, draw=0).values()
    for place in range(4):
        row, heard = states.iloc[place], pitch(said.iloc[place])
        total = sum(math.exp(logit(family, draw, row, each)) for each in allowed(row, **limits))
        expected = logit(family, draw, row, heard) - math.log(total)
        assert float(found[place]) == pytest.approx(expected, abs=1e-8)
        assert math.log(speaker.prob(row, heard, features=FEATURES)) == pytest.approx(
            expected, abs=1e-8
        )


@pytest.mark.parametrize("family", ["strategic", "appeal"])
@pytest.mark.parametrize(
    ("limits", "bad", "message"),
    [
        ({"budget": 1}, {"quiet": True, "rooms >= 5": True}, "more statements than budget=1"),
        ({"truthful": True}, {"rooms >= 8": True}, "false statement"),
        ({"per_feature": 1}, {"rooms >= 5": True, "rooms >= 8": False}, "per_feature=1"),
    ],
)
def test_a_pitch_that_breaks_the_rules_is_named(family, limits, bad, message):
    states = TABLE.iloc[:3].set_axis(["elm", "oak", "ash"])
    with pytest.raises(pt.InputError, match=f"ash.*{message}"):
        pt.fit_speaker(states, [{"quiet": True}, {}, bad], family, listener=BUYER, **limits)


def test_a_log_without_lies_leaves_their_penalty_open():
    with pytest.warns(pt.PalterWarning, match="no statement is false"):
        pt.fit_speaker(*log_of(100, budget=1, truthful=True), "strategic", listener=BUYER, budget=1)


def test_a_strategic_seller_within_a_budget_is_recovered():
    fit = pt.fit_speaker(*log_of(2000, budget=2), "strategic", listener=BUYER, budget=2)
    assert_recovers(fit, rationality=6, lie_cost=0.3, length_cost=0.1)


@untidy
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("family", ["strategic", "appeal"])
def test_a_fit_is_pooled_split_plotted_and_saved(family, tmp_path):
    log, who = log_of(120, budget=2), np.arange(120) % 3
    options = {"listener": BUYER, "budget": 2, **QUICK, "draws": 30}
    pooled = pt.fit_speaker(*log, family, speaker_id=who, **options)
    row = TABLE.iloc[0]
    total = sum(
        pooled.speaker_of(1).prob(row, each, features=FEATURES) for each in allowed(row, budget=2)
    )
    assert total == pytest.approx(1)
    fit = pt.fit_speaker(*log, family, by=who, **options)[2]
    assert np.isfinite(az.loo(fit.idata).p_loo)
    assert pt.plot_speaker(fit).has_data()
    pt.save(fit, tmp_path / "fit.nc")
    again = pt.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(again.log_likelihood(*log), fit.log_likelihood(*log))


@pytest.mark.filterwarnings("ignore::palter.PalterWarning")
@pytest.mark.parametrize("limits", [{}, {"budget": 2}, {"budget": 1, "truthful": True}], ids=str)
@pytest.mark.parametrize("family", ["strategic", "appeal"])
def test_a_fitted_listener_believes_what_its_assumed_speaker_implies(family, limits):
    said = log_of(8, **limits)[1]
    beliefs = pd.DataFrame({"good": np.linspace(0.3, 0.7, 8)})
    options = {"method": "svi", "steps": 100, "chains": 2, "draws": 10, "progress": False}
    fit = pt.fit_listener(BUYER, said, beliefs=beliefs, assumes=family, **limits, **options)
    assumed, noise = fit.draws(20)[0].assumes, float(fit.idata["posterior"]["belief_noise"][0, 0])
    (found,) = fit.idata["log_likelihood"].isel(chain=0, draw=0).values()
    for place in range(3):
        chances = [
            assumed.prob(row, pitch(said.iloc[place]), features=FEATURES)
            for _, row in TABLE.iterrows()
        ]
        z = (beliefs["good"][place] - np.average(TABLE["good"], weights=chances)) / noise
        assert float(found[place]) == pytest.approx(-z * z / 2 - math.log(noise * math.tau**0.5))
