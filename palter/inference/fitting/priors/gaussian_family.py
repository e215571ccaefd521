"""Fitting a Gaussian prior to rows that carry weights and may have empty cells."""

import numpy as np

from palter._core.errors import InputError, listing, warn
from palter.models.priors.gaussian import GaussianPrior, normal_feature
from palter.states.features import OMITTED, Continuous, FeatureSpace, number_feature

_EM_STEPS, _EM_TOLERANCE = 1000, 1e-8


def continuous_space(space: FeatureSpace) -> FeatureSpace:
    """A table's features as continuous numbers, each with its own values and all between them."""
    features = []
    for feature in space:
        if feature.numbers is None or feature.yes_no:
            kind = "yes or no" if feature.yes_no else f"text, such as {listing(feature.values, 2)}"
            raise InputError(
                f"A Gaussian prior takes only numbers, but the column {feature.name!r} holds "
                f"{kind}. Leave it out with columns=[...], or use family='copula'."
            )
        seen = feature.numbers
        values = np.union1d(seen, np.array(normal_feature("", seen.mean(), seen.std()).values))
        features.append(number_feature(feature.name, values, Continuous, feature.unit))
    return FeatureSpace(tuple(features))


def fit_gaussian(
    space: FeatureSpace, codes: np.ndarray, weights: np.ndarray | None
) -> GaussianPrior:
    """The prior with a table's means and covariances, over the values of its space."""
    if len(codes) <= len(space):
        raise InputError(
            f"A Gaussian prior over {len(space)} columns needs more rows than {len(codes)}."
        )
    mean, cov = moments(space, codes, np.ones(len(codes)) if weights is None else weights)
    means = dict(zip(space.names, mean, strict=True))
    return GaussianPrior(means, cov, features=space.as_mapping())


def moments(
    space: FeatureSpace, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most likely means and covariances. Empty cells take expectation–maximisation."""
    empty, shares = codes == OMITTED, weights / weights.sum()
    columns = zip(space.names, codes.T, strict=True)
    table = np.stack([space.numbers_of(name)[cells] for name, cells in columns], 1)
    mean = shares @ (table * ~empty) / (shares @ ~empty)
    table = np.where(empty, 0.0, table - mean)
    cov = table.T * shares @ table
    if not empty.any():
        return mean, cov
    patterns, place = np.unique(empty, axis=0, return_inverse=True)
    for _ in range(_EM_STEPS):
        unexplained, precision = np.zeros_like(cov), np.linalg.inv(cov)
        for number, gaps in enumerate(patterns):
            rows, left = np.flatnonzero(place == number), np.linalg.inv(precision[gaps][:, gaps])
            table[np.ix_(rows, gaps)] = -table[rows][:, ~gaps] @ precision[~gaps][:, gaps] @ left
            unexplained[np.ix_(gaps, gaps)] += shares[rows].sum() * left
        moved = shares @ table
        mean, table, earlier = mean + moved, table - moved, cov
        cov = table.T * shares @ table + unexplained
        variances = cov.diagonal()
        change = np.abs(variances - earlier.diagonal()) / variances + np.abs(moved) / variances**0.5
        if change.max() < _EM_TOLERANCE:
            return mean, cov
    warn(f"The fit had not settled after {_EM_STEPS:,} steps, as so much is missing.")
    return mean, cov
