"""`with_dependence`, against its definition."""

import itertools
import math

import numpy as np
import pytest
from pyro.infer.inspect import get_dependencies

import palter as pt

import brute_force as bf
import zoo

NAMES = [f"x{i}" for i in range(60)]
CHAIN = pt.IsingPrior(dict.fromkeys(NAMES, 0.2), dict.fromkeys(itertools.pairwise(NAMES), 0.5))


@pytest.mark.parametrize("t", [0, 0.3])
@pytest.mark.parametrize("name", zoo.PRIORS)
def test_each_feature_is_kept_or_redrawn(name, t):
    (prior, twin), keep = zoo.PRIORS[name], math.sqrt(t)

    def move(old, new):
        return math.prod(
            keep * (old[n] == v) + (1 - keep) * bf.prob(twin, {n: v}) for n, v in new.items()
        )

    expected = [sum(p * move(old, new) for old, p in twin) for new in zoo.STATES]
    np.testing.assert_allclose(prior.with_dependence(t).table(), expected, atol=1e-12)


@pytest.mark.parametrize("name", zoo.PRIORS)
def test_a_stereotype_moves_no_marginal(name):
    prior = zoo.PRIORS[name][0]
    np.testing.assert_allclose(
        prior.with_dependence(2.5).marginals(), prior.marginals(), atol=1e-11
    )


def test_a_stereotype_raises_every_odds_ratio_to_a_power():
    prior = zoo.PRIORS["table"][0]
    before, after = (
        np.log(p.table().to_numpy()).reshape(2, 3, 2) for p in (prior, prior.with_dependence(3))
    )
    for first, second in itertools.combinations(range(3), 2):
        ratios = [np.diff(np.diff(logs, axis=first), axis=second) for logs in (before, after)]
        np.testing.assert_allclose(ratios[1], 3 * ratios[0], atol=1e-10)


@pytest.mark.parametrize("engine", ["exact", "kronecker", "elimination", "mixture", "pyro"])
def test_a_changed_table_works_in_every_engine(engine):
    prior = pt.TablePrior(["a", "b"], [0.4, 0.1, 0.1, 0.4]).with_dependence(0.5)
    belief = pt.posterior(pt.Listener(prior, epsilon=0), {"a": True}, engine=engine)
    assert belief.prob("b") == pytest.approx(0.65)


def test_any_prior_can_be_made_independent():
    apart = CHAIN.with_dependence(0)
    assert apart.prob(["x0", "x1"]) == pytest.approx(CHAIN.prob("x0") * CHAIN.prob("x1"))
    parents = get_dependencies(apart.model)["prior_dependencies"]
    assert all(set(above) == {name} for name, above in parents.items())
    assert apart.with_dependence(2).prob("x0") == apart.prob("x0")


def test_the_priors_that_cannot_say_so():
    with pytest.raises(pt.TooLargeError, match="needs a table"):
        CHAIN.with_dependence(0.5)
    with pytest.raises(pt.InputError, match=r"above 1.*copula"):
        pt.fit_prior(pt.datasets.ames(), "rows").with_dependence(2)
