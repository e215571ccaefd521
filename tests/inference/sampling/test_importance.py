import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
import xarray as xr
from scipy import stats

import palter as pt
from palter._core import arviz_adapter
from palter._core.errors import InputError
from palter._core.tensors import real, seeded, zeros
from palter.inference.sampling.density import Problem
from palter.inference.sampling.importance import Weighted
from palter.inference.sampling.samplers import sample
from palter.inference.sampling.settings import Settings


def drawn(problem, method="auto", chains=4, draws=250):
    return sample(problem, Settings(method, chains, draws, 20, 2000, 0, False))


def only(prior, log_likelihood=lambda x: zeros(len(x)), **options):
    return Problem(lambda: pyro.sample("x", prior), lambda at: log_likelihood(at["x"]), **options)


def assert_follows(found, cdf):
    """The repeats are worth no less than half of the draws, which sets the tolerance."""
    assert found.attrs["method"] == "importance"
    values = found.sites["x"]
    assert stats.kstest(values, cdf).statistic < stats.kstwo.isf(0.001, len(values) // 2)


@pytest.mark.parametrize(("yes", "no"), [(1, 1), (1, 5000), (0.5, 30), (1e5, 3e5)])
def test_a_rate_has_its_beta_posterior(yes, no):
    assert_follows(drawn(only(dist.Beta(real(yes), real(no)))), stats.beta(yes, no).cdf)


def test_a_mode_far_from_the_start_is_found():
    assert_follows(drawn(only(dist.Normal(real(1e4), 0.01))), stats.norm(1e4, 0.01).cdf)


def test_rival_modes_get_their_true_shares():
    shares, means, sds = [0.2, 0.8], [-1.0, 1.0], [0.1, 0.1]
    parts = dist.Categorical(real(shares)), dist.Normal(real(means), real(sds))
    found = drawn(only(dist.MixtureSameFamily(*parts)), chains=10, draws=100)
    assert_follows(found, lambda x: stats.norm.cdf(x[:, None], means, sds) @ shares)


def test_a_curved_ridge_is_followed_to_its_ends():
    def prior():
        x = pyro.sample("x", dist.Normal(real(0.0), 3.0))
        pyro.sample("y", dist.Normal(x.tanh(), 0.1))

    found = drawn(Problem(prior, lambda at: zeros(len(at["x"]))))
    assert_follows(found, stats.norm(0, 3).cdf)


@pytest.mark.slow
def test_what_a_model_refuses_has_no_weight():
    def refusing(x):
        if (x > 1).any():
            raise InputError("Too large.")
        return zeros(len(x))

    found = drawn(only(dist.Normal(real(0.0), 1.0), refusing, broadcasts=False), draws=25)
    assert_follows(found, stats.truncnorm(-np.inf, 1).cdf)


def test_uneven_weights_fall_back_on_nuts_or_warn():
    skewed = only(dist.Beta(zeros(40) + 0.3, 5.0).to_event(1))
    assert drawn(skewed, chains=2, draws=10).attrs["method"] == "nuts"
    with pytest.warns(pt.PalterWarning, match="cannot be trusted here: Pareto k is"):
        assert drawn(skewed, "importance").attrs["method"] == "importance"


def test_a_heavy_tail_is_unsafe_however_many_draws_it_is_worth():
    even = zeros(100) + 0.01
    assert Weighted(zeros(100, 1), even, 0.5, 50).safe
    assert not Weighted(zeros(100, 1), even, 0.8, 50).safe


def test_the_effective_sample_size_counts_the_weights():
    """It is set against the real scatter of the mean, over many runs with uneven weights."""
    means, sizes = [], []
    with seeded(0):
        for _ in range(300):
            points = torch.randn(2000, 1, dtype=torch.float64)
            weights = real(torch.rand(2000) < 0.1)
            values = Weighted(points, weights / weights.sum(), 0, 0).resampled(1000).numpy()
            means.append(values.mean())
            sizes.append(values.reshape(4, 250))
    draws = xr.Dataset({"x": (("chain", "draw", "run"), np.stack(sizes[:20], -1))})
    reported = arviz_adapter.convergence(draws)["ess"].mean()
    assert reported == pytest.approx(1 / np.var(means), rel=4 * np.sqrt(2 / 300))
