"""Continuous and count features of a program, and priors that must be sampled, in closed form."""

import numpy as np
import pandas as pd
import pyro
import pytest
from pyro.distributions import Bernoulli, Normal, Poisson
from scipy import stats

import palter as pt

SAMPLES = 8000


def house():
    rich = pyro.sample("rich", Bernoulli(0.3))
    return {
        "rich": rich,
        "size": pyro.sample("size", Normal(2 * rich, 1.0)),
        "rooms": pyro.sample("rooms", Poisson(3 + 2 * rich)),
    }


@pytest.fixture(scope="module")
def prior():
    return pt.PyroPrior(house, samples=SAMPLES)


SHARES = np.array([0.7, 0.3])
SIZE, ROOMS = stats.norm([0, 2]), stats.poisson([3, 5])
#: The probability of each claim in a poor house and in a rich house.
CLAIMS = {
    "size > 1": SIZE.sf(1),
    "-0.5 <= size < 0.5": SIZE.cdf(0.5) - SIZE.cdf(-0.5),
    "rooms >= 5": ROOMS.sf(4),
    "rooms == 3": ROOMS.pmf(3),
    "size > 1 and rooms < 4": SIZE.sf(1) * ROOMS.cdf(3),
    "size > rooms": sum(ROOMS.pmf(k) * SIZE.sf(k) for k in range(30)),
}


def assert_near(found, error, expected):
    """The reported error must also be no more than a few times that of plain sampling."""
    assert 0 < error < 3 / np.sqrt(SAMPLES)
    assert abs(found - expected) <= 4.5 * error


@pytest.mark.parametrize("claim", CLAIMS)
def test_thresholds_and_ranges(prior, claim):
    assert_near(prior.prob(claim), prior.prob_se(claim), SHARES @ CLAIMS[claim])
    belief = pt.posterior(pt.Listener(prior, epsilon=0.1), [claim])
    weights = SHARES * (0.1 + 0.8 * CLAIMS[claim])
    assert_near(belief.prob("rich"), belief.prob_se("rich"), weights[1] / weights.sum())


def test_means(prior):
    # The variance within each kind of house, and then between the two kinds.
    variance = (1 + 3.6) + 4**2 * 0.3 * 0.7
    assert abs(prior.mean("size + rooms") - 4.2) <= 4.5 * np.sqrt(variance / SAMPLES)


@pytest.mark.parametrize("claim", ["size == 1", "size != 1", "size in (1, 2)", "size == rooms + 1"])
def test_a_continuous_feature_equals_no_number(prior, claim):
    with pytest.raises(pt.InputError, match=r"'size' is continuous.*Use a range"):
        prior.prob(claim)


def test_regrets_carry_the_error_of_the_particles(prior):
    buyer = pt.Listener(prior, epsilon=0.1, task=pt.EstimateTask(lambda s: s["rich"]))
    weights = SHARES * (0.1 + 0.8 * SIZE.sf(1))
    state = pd.DataFrame([{"rich": False, "size": 1.2345, "rooms": 40}])  # which no particle has
    (found,) = pt.score_table(buyer, state, [["size > 1"]], rewards="task").itertuples()
    assert_near(found.task, found.task_inference_se, (weights[1] / weights.sum()) ** 2 - 0.3**2)


def test_a_posterior_on_few_particles_warns(prior):
    listener = pt.Listener(prior, epsilon=0)
    # About 250 particles lie above the first threshold, and about 10 above the second.
    assert pt.posterior(listener, ["size > 3.9"]).prob("size > 3.9") == pytest.approx(1)
    with pytest.warns(pt.PalterWarning, match="effective sample size"):
        pt.posterior(listener, ["size > 5"])


COINS = [f"c{i}" for i in range(40)]
HEADS = stats.binom(len(COINS), 0.5)


def test_rows_that_are_too_many_to_list_are_sampled_with_an_error():
    total = " + ".join(COINS)
    prior, many = pt.IndependentPrior(dict.fromkeys(COINS, 0.5)), f"{total} >= 23"
    with pytest.warns(pt.PalterWarning, match="an estimate from a sample"):
        assert_near(prior.prob(many), prior.prob_se(many), HEADS.sf(22))

    listener = pt.Listener(prior, epsilon=0, task=pt.EstimateTask("c0"))
    expected = 0.5 * stats.binom(39, 0.5).sf(21) / HEADS.sf(22)
    state = pd.DataFrame([dict.fromkeys(COINS, True) | {"c0": False}])
    (found,) = pt.score_table(listener, state, [[many]], rewards="task").itertuples()
    assert_near(found.task, found.task_inference_se, expected**2 - 0.5**2)
    with pytest.warns(pt.PalterWarning, match="effective sample size"):
        pt.posterior(listener, [f"{total} >= 31"])
