"""`prior.tilted`, against worked values and a general optimiser, and the "brier" reward."""

import itertools
import json

import numpy as np
import pyro
import pytest
from pyro.distributions import Bernoulli, Normal
from scipy.optimize import minimize
from scipy.special import rel_entr

import palter as pt

from stored import TESTS

SALES = pt.datasets.ames_sales().drop(columns="frontage")
HOUSES = pt.datasets.ames()[["large", "fireplace", "quiet"]]
ROWS, LARGE = pt.fit_prior(SALES, "rows"), "living_area >= 1500"
BELIEFS = {("large", "fireplace"): 0.9, "quiet or large": 0.7}


def test_the_reference_values():
    expected = json.loads((TESTS / "pitches_reference.json").read_text())["tilted"]
    prior = ROWS.tilted({(LARGE, "bathrooms >= 2"): 0.85, LARGE: 0.45})
    assert {c: prior.prob(c) for c in expected["prob"]} == pytest.approx(expected["prob"], abs=1e-9)
    assert prior.mean("price") == pytest.approx(expected["mean_price"], rel=1e-9)


@pytest.mark.parametrize("family", ["table", "rows", "tree", "ising", "independent"])
def test_no_prior_that_meets_the_beliefs_is_nearer(family, tmp_path):
    prior = pt.fit_prior(HOUSES, family)
    old = prior.table()
    large, fireplace, quiet = old.index.to_frame().to_numpy(bool).T
    sums = np.array([fireplace * (large - 0.9), (quiet | large) - 0.7, np.ones(8)])
    best = minimize(
        lambda new: rel_entr(new, old.to_numpy()).sum(),
        np.full(8, 1 / 8),
        bounds=[(1e-9, 1)] * 8,
        constraints={"type": "eq", "fun": lambda new: sums @ new - [0, 0, 1]},
        tol=1e-13,
    )
    tilted = prior.tilted(BELIEFS)
    np.testing.assert_allclose(tilted.table(), best.x, atol=1e-5)
    pt.save(tilted, tmp_path / "prior.nc")
    loaded = pt.load(tmp_path / "prior.nc")
    assert loaded == tilted
    np.testing.assert_allclose(loaded.table(), tilted.table())


def test_certainty_is_conditioning_even_when_only_implied():
    conditioned = pt.posterior(pt.Listener(ROWS, epsilon=0), ["rooms >= 7"]).mean("price")
    assert ROWS.tilted({"rooms >= 7": 1}).mean("price") == pytest.approx(conditioned)
    assert ROWS.tilted({"rooms >= 7": 0.4, "rooms >= 8": 0.4}).prob("rooms == 7") == 0


@pytest.mark.parametrize("probability", [1e-6, 0.3, 1 - 1e-6])
def test_functions_and_rare_events(probability):
    def dear(state):
        return state["price"] > 250 * state["living_area"]

    assert ROWS.tilted({dear: probability}).prob(dear) == pytest.approx(probability, rel=1e-8)


def test_a_long_chain_stays_exact():
    names = [f"f{i}" for i in range(60)]
    chain = pt.IsingPrior(dict.fromkeys(names, 0.0), dict.fromkeys(itertools.pairwise(names), 0.5))
    tilted = chain.tilted({("f59", "f0"): 0.8})
    assert not tilted.approximate
    assert tilted.prob(["f59", "f0"]) / tilted.prob("f0") == pytest.approx(0.8)


def test_a_program_keeps_its_error_and_its_hidden_sites():
    def house():
        skill = pyro.sample("skill", Normal(0.0, 1.0))
        for name in ("painted", "sound"):
            pyro.sample(name, Bernoulli(logits=3 * skill))

    tilted = pt.PyroPrior(house, ["painted", "sound"], samples=500).tilted({"painted": 0.9})
    assert (tilted.prob("painted"), tilted.prob_se("painted")) == pytest.approx((0.9, 0), abs=1e-8)
    assert tilted.prob_se("sound") > 0
    assert tilted.hidden(500)["skill"].mean() > 0.3


@pytest.mark.parametrize(
    ("beliefs", "message"),
    [
        (
            {"quiet": 0.5, "rooms >= 7": 0.2, "rooms >= 8": 0.3},
            r"The beliefs P\(rooms >= 7\) = 0.2 and P\(rooms >= 8\) = 0.3 cannot all hold",
        ),
        ({"quiet": 0.5, "price < 0": 0.1}, r"P\(price < 0\) = 0.1 cannot hold, as the prior rules"),
        ({("quiet", "rooms >= 7"): 0.5, "rooms >= 7": 0}, r"P\(quiet \| rooms >= 7\) = 0.5 and"),
        ({"quiet": 1.5}, r"P\(quiet\) must be"),
        ({("quiet", "quiet", "quiet"): 0.5}, "an event or a pair"),
        ({}, "at least one belief"),
    ],
)
def test_beliefs_that_cannot_hold_are_named(beliefs, message):
    with pytest.raises(pt.InputError, match=message):
        ROWS.tilted(beliefs)


def test_brier_is_its_formula_and_is_proper():
    wants = ["large", "quiet"]
    buyer = pt.Listener(pt.fit_prior(HOUSES), epsilon=0.1, task=pt.AcceptTask(wants, baseline=0.5))
    own = pt.Reward("own", lambda b, s: -np.mean([(b.prob(w) - s[w]) ** 2 for w in wants]))
    seller = pt.NoisySpeaker(lie=0.3, omit=0.3)
    ours, theirs = (
        pt.expected_regret(buyer, seller, rewards=r)["regret"].item() for r in ("brier", own)
    )
    assert ours == pytest.approx(theirs)
    calibrated = pt.expected_regret(buyer.replace(assumes=seller), seller, rewards="brier")
    assert calibrated["regret"].item() < min(0, ours)
    assert "brier" not in pt.score(buyer, HOUSES.iloc[0], {})
