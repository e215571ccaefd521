"""Fitting a Gaussian copula to rows that carry weights and may have empty cells.

- A pair's latent correlation is the one that reproduces the correlation of its normal scores. For
  two yes/no features that is the tetrachoric correlation. If the pairs together make no correlation
  matrix, its small eigenvalues are raised, to at most 0.05.
- An unordered category is laid along one variable, in the order that best follows the other
  columns, whatever its codes. `.orders` has it.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import ndtri
from torch import Tensor

from palter._core.errors import InputError
from palter._core.limits import require_memory
from palter._core.tensors import distinct_rows
from palter.models.priors.copula import CopulaPrior, mended, normal_scores
from palter.models.priors.fit_record import FitRecord
from palter.states.features import OMITTED, Feature, FeatureSpace, Ordered

#: The terms of the series that links a latent correlation to the one that is seen.
_TERMS = 80
#: The most to which mending a fitted matrix raises its small eigenvalues.
_MOST_MENDED = 0.05
#: The latent correlations at which that series is summed. They lie closer near ±1.
_CANDIDATES = 0.999 * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 257))


#: For each category with no order of its own, the positions of its values along a line.
Orders = Mapping[str, Any]


def fit_copula(space: FeatureSpace, codes: Tensor, record: FitRecord) -> CopulaPrior:
    """The fitted copula. Rows and columns are sorted first, so that their order cannot matter."""
    require_memory(8 * len(space) * max(codes.shape), "Fitting a copula", "Use fewer columns.")
    by_name = np.argsort(list(space.names))
    patterns, place = distinct_rows(codes[:, torch.tensor(by_name)])
    counts, back = np.bincount(place.numpy(), record.weights), by_name.argsort()
    table = FeatureSpace(tuple(space[i] for i in by_name)), patterns.numpy(), counts
    orders = _lined_up(*table, record.categories)
    latent = latent_correlations(*table, orders)[np.ix_(back, back)]
    return CopulaPrior(space.as_mapping(), marginals(*table), latent, orders, record.seed)


def marginals(space: FeatureSpace, codes: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's distribution in the filled cells of weighted `[row, feature]` codes."""
    found = {}
    for feature, cells in zip(space, codes.T, strict=True):
        counts = np.bincount(cells - OMITTED, weights, len(feature.values) + 1)[1:]
        if not counts.any():
            raise InputError(f"Every cell of {feature.name!r} is empty.")
        found[feature.name] = counts / counts.sum()
    return found


def latent_correlations(
    space: FeatureSpace, codes: np.ndarray, weights: np.ndarray, orders: Orders
) -> np.ndarray:
    """For each pair, the latent correlation that gives their scores the correlation seen.

    For two yes/no features this is the tetrachoric correlation. A pair is seen in the rows that
    have both cells.
    """
    scores, cumulatives = _scores(codes, marginals(space, codes, weights), orders)
    seen, series = _correlations(scores, codes != OMITTED, weights), _hermite(cumulatives)
    powers = _CANDIDATES ** np.arange(1, _TERMS + 1)[:, None]
    latent = np.eye(len(seen))
    for i in range(len(seen)):
        curves = np.maximum.accumulate((series[i] * series[:i]) @ powers, axis=1)
        for j in np.flatnonzero(seen[i, :i]):
            latent[i, j] = latent[j, i] = np.interp(seen[i, j], curves[j], _CANDIDATES)
    return mended(latent, _MOST_MENDED)


def _scores(
    codes: np.ndarray, probs: Mapping[str, np.ndarray], orders: Orders
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each cell's expected latent value, or 0 if empty, and each feature's cumulative sums."""
    scores, cumulatives = np.zeros(codes.shape), []
    for i, (name, own) in enumerate(probs.items()):
        order = np.asarray(orders.get(name, range(len(own))))
        totals = np.append(0.0, own[order].cumsum())
        cumulatives.append(totals / totals[-1])
        scores[:, i] = np.append(normal_scores(cumulatives[-1])[order.argsort()], 0.0)[codes[:, i]]
    return scores, cumulatives


def _lined_up(
    space: FeatureSpace, codes: np.ndarray, weights: np.ndarray, categories: Collection[str]
) -> Orders:
    """For each category, the order of its values that best fits the rest.

    That is their order along the first axis of their means of the other features, where another
    category counts by an indicator of each value. The features in `categories` have no order even
    if their values are numbers.
    """
    loose = [i for i, feature in enumerate(space) if _unordered(feature, categories)]
    probs = marginals(space, codes, weights)
    scores = _scores(codes, probs, {})[0]
    scores[:, loose] = 0
    roots = {i: np.sqrt(probs[space[i].name]) for i in loose}
    hot = {i: _indicators(codes[:, i], roots[i]) for i in loose}
    orders = {}
    for i in loose:
        what = f"Ordering the values of {space[i].name!r}"
        width = len(space) + sum(space.shape[j] for j in loose if j != i)
        require_memory(4 * space.shape[i] * width, what, "Use family='rows'.")
        mine = hot[i].T.multiply(weights / weights.sum()).tocsr()
        links = np.hstack([mine @ scores, *((mine @ hot[j]).toarray() for j in loose if j != i)])
        links -= np.outer(roots[i], roots[i] @ links)
        axis = np.linalg.svd(links, full_matrices=False)[0][:, 0] / roots[i].clip(1e-8)
        axis = axis.round(8) * (np.abs(links).max() > 1e-12)
        axis *= np.sign(axis[np.abs(axis).argmax()])
        orders[space[i].name] = np.argsort(axis, kind="stable")
    return orders


def _unordered(feature: Feature, categories: Collection[str]) -> bool:
    if isinstance(feature.values, Ordered) or len(feature.values) == 2:
        return False
    return feature.name in categories or feature.numbers is None


def _indicators(cells: np.ndarray, roots: np.ndarray) -> sparse.csr_array:
    """`[row, value]` indicators, each divided by the root of its value's probability."""
    rows = np.flatnonzero(cells != OMITTED)
    entries = 1 / roots[cells[rows]], (rows, cells[rows])
    return sparse.csr_array(entries, shape=(len(cells), len(roots)))


def _correlations(scores: np.ndarray, filled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The correlation of each two columns over the rows that have both, or 0 if there is none."""
    weighted = filled * (weights / weights.sum())[:, None]
    mass = (filled.T @ weighted).clip(1e-300)
    means = scores.T @ weighted / mass
    variances = (scores**2).T @ weighted / mass - means**2
    covariances = scores.T @ (scores * weighted) / mass - means * means.T
    varies = np.minimum(variances, variances.T) > 1e-12
    return np.where(varies, covariances / np.sqrt((variances * variances.T).clip(1e-300)), 0.0)


def _hermite(cumulatives: list[np.ndarray]) -> np.ndarray:
    """`[feature, term]` coefficients of each standardised score in the Hermite polynomials.

    By Mehler's formula, two scores whose variables have correlation ρ have Σ aₙ bₙ ρⁿ.
    """
    cuts, jumps = [], []
    for cumulative in map(np.unique, cumulatives):
        scores = normal_scores(cumulative)
        cuts.append(ndtri(cumulative[1:-1]))
        jumps.append(np.diff(scores) / max(np.sqrt(np.diff(cumulative) @ scores**2), 1e-300))
    owner = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
    at, series = np.concatenate(cuts), np.zeros((len(cuts), _TERMS))
    earlier, term = 0 * at, np.concatenate(jumps) * np.exp(-(at**2) / 2) / np.sqrt(2 * np.pi)
    for n in range(_TERMS):
        series[:, n] = np.bincount(owner, term, len(cuts)) / np.sqrt(n + 1)
        earlier, term = term, (at * term - np.sqrt(n) * earlier) / np.sqrt(n + 1)
    return series
