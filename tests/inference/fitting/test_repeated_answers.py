"""`fit_listener(listener_id=)`, on simulated studies in which each person answers several times."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import palter as pt

PRIOR = pt.IndependentPrior({"a": 0.5})
LITERAL = pt.Listener(PRIOR, epsilon=0.05)
WARY = pt.NoisySpeaker(lie=0.35)
NOISE = 0.1


def study(seed, people=30, answers=6):
    """A literal person told `a` believes it at 0.95, and a wary one at 0.65."""
    random = np.random.default_rng(seed)
    share, who = random.random(), np.repeat(np.arange(people), answers)
    centres = np.where(random.random(people) < share, 0.95, 0.65)[who]
    beliefs = pd.DataFrame({"a": random.normal(centres, NOISE).clip(0, 1)})
    return share, {"utterances": [{"a": True}] * len(who), "beliefs": beliefs, "listener_id": who}


def test_a_person_keeps_one_type():
    """With the types plain to see, the share has the Beta posterior of 30 people, not of 180."""
    _, data = study(0)
    fit = pt.fit_listener(LITERAL, **data, assumes=WARY, mixture=True)
    literal = int((data["beliefs"]["a"].groupby(data["listener_id"]).mean() > 0.8).sum())
    exact, found = stats.beta(1 + literal, 31 - literal), fit.summary().loc["literal_share"]
    error = 4 * exact.std() / np.sqrt(found["ess"])
    assert found["mean"] == pytest.approx(exact.mean(), abs=error)
    assert found["sd"] == pytest.approx(exact.std(), abs=error)


@pytest.mark.slow
def test_intervals_for_the_literal_share_cover_95_percent():
    covered, studies = 0, 120
    for seed in range(studies):
        share, data = study(seed)
        fit = pt.fit_listener(LITERAL, **data, assumes=WARY, mixture=True, seed=seed)
        low, high = np.quantile(fit.idata["posterior"]["literal_share"], [0.025, 0.975])
        covered += low <= share <= high
    assert stats.binomtest(covered, studies, 0.95).pvalue > 0.005


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The sampler may not")
def test_people_get_an_epsilon_each_and_the_fit_is_saved(tmp_path):
    random, who = np.random.default_rng(0), np.repeat(np.arange(30), 6)
    epsilons = special.expit(random.normal(-1, 0.7, 30))
    beliefs = pd.DataFrame({"a": random.normal(1 - epsilons[who], 0.05).clip(0, 1)})
    fit = pt.fit_listener(LITERAL, [{"a": True}] * 180, beliefs=beliefs, listener_id=who)
    own = fit.idata["posterior"]["epsilon_by_listener"]
    z = (own.mean(("chain", "draw")) - epsilons) / own.std(("chain", "draw"))
    assert stats.chi2(30).ppf(0.001) < (z**2).sum() < stats.chi2(30).ppf(0.999)
    spread = fit.summary().loc["epsilon_spread"]
    assert spread["mean"] == pytest.approx(0.7, abs=4 * spread["sd"])
    pt.save(fit, tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pt.load(tmp_path / "fit.nc").summary(), fit.summary())
