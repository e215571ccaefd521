"""Priors that are products of factors."""

import itertools

import numpy as np
import pytest
import torch
from pyro import poutine
from pyro.infer.inspect import get_model_relations

import palter as pt


def given(*chances):
    """A conditional table from P(True) for each combination of yes/no parents."""
    yes = np.reshape(chances, [2] * (len(chances).bit_length() - 1))
    return np.stack([1 - yes, yes], -1)


#: The network of Lauritzen and Spiegelhalter (1988), with each child last.
ASIA = {
    ("asia",): given(0.01),
    ("smoke",): given(0.5),
    ("asia", "tub"): given(0.01, 0.05),
    ("smoke", "lung"): given(0.01, 0.1),
    ("smoke", "bronc"): given(0.3, 0.6),
    ("tub", "lung", "either"): given(0, 1, 1, 1),
    ("either", "xray"): given(0.05, 0.98),
    ("bronc", "either", "dysp"): given(0.1, 0.7, 0.8, 0.9),
}
NAMES = sorted(names[-1] for names in ASIA)
CHILD_FIRST = {names[::-1]: table.T for names, table in ASIA.items()}


@pytest.mark.parametrize("factors", [ASIA, CHILD_FIRST])
def test_asia(factors):
    prior = pt.FactorPrior(NAMES, factors)
    belief = pt.posterior(pt.Listener(prior, epsilon=0), {"asia": True, "dysp": True})
    found = belief.marginals()[["tub", "lung", "bronc"]]
    np.testing.assert_allclose(found, [0.0878, 0.0995, 0.8114], atol=5e-5)
    parents = get_model_relations(prior.model)["sample_sample"]
    assert {n: set(p) for n, p in parents.items()} == {k[-1]: set(k[:-1]) for k in ASIA}
    for state in prior.sample(10).to_dict("records"):
        sites = {name: torch.tensor(int(value)) for name, value in state.items()}
        trace = poutine.trace(poutine.condition(prior.model, sites)).get_trace()
        assert float(trace.log_prob_sum().exp()) == pytest.approx(prior.prob(state))


def test_a_feature_in_no_factor_is_uniform_and_the_prior_is_saved(tmp_path):
    prior = pt.FactorPrior({"a": [False, True], "b": ["x", "y", "z"]}, {("a",): [1, 3]})
    np.testing.assert_allclose(prior.marginals(), [0.75, 1 / 3, 1 / 3, 1 / 3])
    pt.save(prior, tmp_path / "prior.nc")
    assert pt.load(tmp_path / "prior.nc") == prior


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({("a", "b"): [1, 2, 3, 4]}, r"shape \(2, 2\), not \(4,\)"),
        ({("a",): [1, -1]}, "at least 0, not -1"),
        ({("a",): [1, np.nan]}, "not nan"),
        ({("c",): [1, 1]}, "Unknown feature 'c'"),
        ({("a", "a"): np.eye(2)}, "twice"),
        ({"a": [1, 1]}, "tuple of names"),
        ({("a",): [1, 0], ("b", "a"): [[0, 1], [0, 1]]}, "0 in every state"),
    ],
)
def test_bad_factors(factors, message):
    with pytest.raises(pt.InputError, match=message):
        pt.FactorPrior(["a", "b"], factors)


def test_large_networks_are_refused_without_a_table():
    names = [f"x{i}" for i in range(60)]
    equal = dict.fromkeys(itertools.pairwise(names), np.eye(2))
    with pytest.raises(pt.InputError, match="0 in every state"):
        pt.FactorPrior(names, equal | {("x0",): [1, 0], ("x59",): [0, 1]})
    with pytest.raises(pt.TooLargeError, match="too dense"):
        pt.FactorPrior(names, dict.fromkeys(itertools.combinations(names, 2), np.eye(2) + 1))
