"""Numbers that are jointly normal."""

import functools
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.special import ndtri

from palter._core import checks
from palter._core.errors import InputError, listing
from palter._core.immutable import FrozenDict
from palter._core.tensors import real
from palter.models.priors.copula import scaled_correlations
from palter.models.priors.prior import Prior
from palter.states.features import Continuous, Feature, Features, FeatureSpace, number_feature
from palter.states.joints.normal import NormalJoint
from palter.states.joints.normals import Latent, Scale
from palter.states.tables.labels import Axis, arranged, as_pandas

#: The standard scores to which a draw is rounded. Quantiles of a normal with variance 3 lose least,
#: and the two in the middle are moved so that the mean itself lies at a cut.
_SCORES = np.sqrt(3) * ndtri((np.arange(2048) + 0.5) / 2048)
_SCORES[1023:1025] = -1e-9, 0.0
#: A correlation matrix with a smaller eigenvalue than this is taken to be singular.
_LEAST_EIGENVALUE = 1e-11


class GaussianPrior(Prior):
    """Numbers with a multivariate normal distribution. `fit_prior(table, "gaussian")` fits one.

    A listener conditions exactly on stated numbers, such as `{"accuracy": 0.93}`. With ε, each is
    instead, with that probability, a draw from its own marginal. Claims and an assumed speaker
    reweight draws from that conditional, and give an `inference_se`.

    Means of sums of the numbers are exact. Anything else sees each number rounded to one of 2,048
    values, which moves the probability of a range by at most 0.0005 at each end.

    Args:
        mean: `{name: mean}`, or a Series.
        cov: The covariances: a DataFrame or nested mapping that is read by its labels, or a matrix
            in the order of `mean`.
        features: The values to round to, as `{name: values}`, in place of the usual ones.

    Example:
        >>> import palter as pt
        >>> prior = pt.GaussianPrior({"reported": 0, "unreported": 0}, [[1, 0.5], [0.5, 1]])
        >>> belief = pt.posterior(pt.Listener(prior, epsilon=0), {"reported": 2.0})
        >>> round(belief.mean("unreported"), 3)
        1.0
    """

    _joint: NormalJoint

    def __init__(
        self, mean: Mapping[str, float], cov: ArrayLike, *, features: Features | None = None
    ) -> None:
        given = checks.mapping(as_pandas(mean), "mean", "{'accuracy': 0.8}")
        names = list(FeatureSpace.of(list(given)).names)
        self._means = FrozenDict({n: checks.number(given[n], f"The mean of {n!r}") for n in names})
        self._cov, correlation = _covariances(cov, names)
        self._rounded = features is not None
        units = dict(zip(names, zip(self._means.values(), self._spreads, strict=True), strict=True))
        if features is None:
            space = FeatureSpace(tuple(normal_feature(name, *units[name]) for name in names))
        else:
            space = FeatureSpace(tuple(map(_continuous, FeatureSpace.of(features))))
            if space.names.keys() != set(names):
                raise InputError(f"features needs the same names as mean: {listing(names)}.")
        scales = {name: functools.partial(_scale, *units[name]) for name in names}
        self._joint = NormalJoint(space, Latent(real(correlation), scales, exact=True))

    @property
    def cov(self) -> pd.DataFrame:
        """The covariances. For a mean, call `.mean(name)`."""
        return pd.DataFrame(self._cov, list(self._means), list(self._means), copy=True)

    @property
    def _spreads(self) -> np.ndarray:
        return np.sqrt(self._cov.diagonal())

    def sample(self, n: int, *, seed: int | None = 0) -> pd.DataFrame:
        """A table of `n` simulated states, which are not rounded."""
        n, names = self._sample_size(n), list(self._means)
        random, means = np.random.default_rng(checks.seed(seed)), list(self._means.values())
        draws = random.multivariate_normal(means, self._cov, n, method="cholesky")
        return pd.DataFrame(draws, columns=names)

    def _at_dependence(self, t: float) -> Prior:
        correlation = scaled_correlations(self._joint.latent.correlation.numpy(), t)
        cov = correlation * np.outer(self._spreads, self._spreads)
        return GaussianPrior(self._means, cov, features=self._space.as_mapping())

    def _fields(self) -> dict[str, Any]:
        features = self._space.as_mapping() if self._rounded else None
        return {"mean": self._means, "cov": self._cov, "features": features}

    def __repr__(self) -> str:
        return f"GaussianPrior({listing(self._means, 6)})"


def normal_feature(name: str, mean: float, spread: float) -> Feature:
    """A normal number, with the values to which it is rounded."""
    return number_feature(name, np.unique(mean + spread * _SCORES), Continuous)


def _continuous(feature: Feature) -> Feature:
    if isinstance(feature.values, Continuous):
        return feature
    return number_feature(feature.name, cast(np.ndarray, feature.numbers), Continuous, feature.unit)


def _scale(mean: float, spread: float, feature: Feature) -> Scale:
    z = (real(feature.numbers) - mean) / spread
    return Scale((z[1:] + z[:-1]) / 2, torch.arange(len(z)), z.expand(2, -1))


def _covariances(given: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """A `cov=` argument in the order of the names, and its correlations."""
    given = pd.DataFrame(given) if isinstance(given, Mapping) else given
    cov = checks.array(arranged(given, [Axis.of_names("name in mean", names)] * 2, "cov"), "cov")
    if cov.shape != (len(names),) * 2:
        raise InputError(f"cov needs {len(names)} rows and columns, but its shape is {cov.shape}.")
    if not np.isfinite(cov).all():
        raise InputError(f"cov must hold finite numbers, not {cov[~np.isfinite(cov)][0]}.")
    if flat := [name for name, each in zip(names, cov.diagonal(), strict=True) if each <= 0]:
        raise InputError(
            f"cov must be positive definite, but {listing(flat)} has no variance above 0."
        )
    correlation = cov / np.outer(*[np.sqrt(cov.diagonal())] * 2)
    if not np.allclose(correlation, correlation.T, 0, 1e-8):
        i, j = np.unravel_index(np.abs(correlation - correlation.T).argmax(), cov.shape)
        raise InputError(f"cov must be symmetric, but is not for {names[i]!r} and {names[j]!r}.")
    correlation = (correlation + correlation.T) / 2
    np.fill_diagonal(correlation, 1.0)
    variances, axes = np.linalg.eigh(correlation)
    if variances[0] < _LEAST_EIGENVALUE:
        tied = (name for name, each in zip(names, axes[:, 0], strict=True) if abs(each) > 1e-3)
        raise InputError(
            f"cov must be positive definite, but a weighted sum of {listing(tied)} has no variance "
            "above 0. If one of them is worked out from the others, leave it out."
        )
    return cov, correlation
