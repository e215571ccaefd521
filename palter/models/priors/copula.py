"""A Gaussian copula: any marginals, tied together by correlated normal variables.

A copula has at least 4,000 particles, of the part that its normal variables share, and more if it
has rare values. Each variable's own noise is integrated exactly. In every group, each feature sorts
the particles into about 100 levels, finer in the tails, whose distributions average to its
marginal, so marginals have no error. The levels add a small bias that `inference_se` leaves out: up
to 0.0002 in the probability of two even yes/no features together.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr, ndtri
from torch import Tensor
from torch.quasirandom import SobolEngine

from palter._core import checks
from palter._core.immutable import FrozenDict, memoised
from palter._core.limits import require_memory
from palter._core.replicas import GROUPS, group_weights
from palter._core.tensors import BLOCK, real, zeros
from palter.models.priors.prior import Prior, distributions
from palter.states.features import OMITTED, Feature, Features, FeatureSpace
from palter.states.joints.columns import Column
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.normals import Latent, Scale

#: Each group has at least so many particles. For a rare value it has more, so that about
#: `_ON_THE_RAREST` fall on that value, but only up to `_MOST_NORMALS` particles × features.
_PARTICLES, _ON_THE_RAREST, _MOST_NORMALS = 400, 10, 6400
#: Each feature sorts the particles into so many equal levels, and cuts the outer ones finer.
_LEVELS, _TAIL_LEVELS = 100, 10
#: How much of the most that could be left to each feature's own noise is. With all of it, two
#: features would have the same particles in every group, and so show no error.
_NOISE = 0.8
#: The simulated paths behind the probability of a whole row.
_PATHS = 256
#: The least eigenvalue of a correlation matrix that has been mended.
_LEAST_EIGENVALUE = 1e-3
#: The latent values at which each level's distribution is worked out.
_GRID = np.concatenate([[-np.inf], np.linspace(-6, 6, 241), [np.inf]])


class CopulaPrior(Prior):
    """Each feature is a standard normal variable, cut into its values. `fit_prior` builds it.

    Each variable is a part that it shares with the others, plus noise of its own. The shared parts
    are integrated by particles and the noise exactly, so no combination of values is ruled out.

    Args:
        features: `{name: values}`.
        probs: For each name, the probability of each value. These are the marginals, exactly.
        latent: The correlation matrix of the normal variables.
        orders: For a feature whose values do not lie along its variable as they are listed, their
            positions from the lowest to the highest.
        seed: The seed of the particles.
    """

    def __init__(
        self,
        features: Features,
        probs: Mapping[str, ArrayLike],
        latent: ArrayLike,
        orders: Mapping[str, ArrayLike] = FrozenDict(),
        seed: int = 0,
    ) -> None:
        space = FeatureSpace.of(features)
        self.probs = distributions(probs, space)
        self.latent = checks.array(latent, "latent")
        self.latent.flags.writeable = False
        self.orders = FrozenDict((n, tuple(np.ravel(o).tolist())) for n, o in orders.items())
        self.seed = checks.seed(seed)
        room = (_LEVELS + 2 * _TAIL_LEVELS) * (sum(space.shape) + 4 * max(space.shape))
        require_memory(room, "This copula", "Round the numbers, or use family='rows'.")
        self._joint = self._particles(space)

    def model(self) -> dict[str, Tensor]:
        """The Pyro program: normal factors at `prior/factors`, and then each feature given them."""
        loadings, noise = map(real, self._factor_model())
        standard = dist.Normal(zeros(len(noise)), real(1.0)).to_event(1)
        shared, state = pyro.sample("prior/factors", standard) @ loadings, {}
        for name, position in self._space.names.items():
            cuts = real(ndtri(self._cumulative(name)))
            below = torch.special.ndtr((cuts - shared[..., position, None]) / noise[position])
            probs = below.diff().clamp(min=0)[..., self._order(name).argsort().tolist()]
            state[name] = pyro.sample(name, dist.Categorical(probs))
        return state

    def _at_dependence(self, t: float) -> Prior:
        if t == 0:
            return Prior()._with(_joint=self._joint.with_replicas(()))._at_dependence(0)
        latent = scaled_correlations(self.latent, t)
        return CopulaPrior(self._space.as_mapping(), self.probs, latent, self.orders, self.seed)

    def _log_probs(self, rows: np.ndarray) -> np.ndarray:
        """The log probability of the filled cells of each of `[row, feature]` codes.

        A whole row of many features is too rare for the particles. So each variable in turn is
        drawn within its cell, given those before, and the chances of that are multiplied (the
        simulator of Geweke, Hajivassiliou and Keane).
        """
        by_name, names = np.argsort(list(self.probs)), sorted(self.probs)
        root = np.linalg.cholesky(self.latent[np.ix_(by_name, by_name)])
        low, high = np.full((2, len(names), len(rows), 1), np.inf) * [[[[-1]]], [[[1]]]]
        for i, (name, cells) in enumerate(zip(names, rows.T[by_name], strict=True)):
            cuts, filled = ndtri(self._cumulative(name)), cells != OMITTED
            places = self._order(name).argsort()[cells[filled], None]
            low[i, filled], high[i, filled] = cuts[places], cuts[places + 1]
        uniforms = real(SobolEngine(len(names), True, self.seed).draw(_PATHS)).numpy().T
        step = max(1, BLOCK // uniforms.size)
        blocks = (slice(start, start + step) for start in range(0, len(rows), step))
        return np.concatenate([_log_boxes(low[:, b], high[:, b], root, uniforms) for b in blocks])

    def _fields(self) -> dict[str, Any]:
        return {"features": self._space.as_written()} | super()._fields()

    def __repr__(self) -> str:
        return f"CopulaPrior({len(self._space)} features)"

    def _order(self, name: str) -> np.ndarray:
        return np.array(self.orders.get(name, range(self.probs[name].size)))

    def _cumulative(self, name: str) -> np.ndarray:
        """The probability below each cut of a feature's variable, from 0 to 1."""
        totals = np.append(0.0, self.probs[name][self._order(name)].cumsum())
        return totals / totals[-1]

    @memoised
    def _factor_model(self) -> tuple[np.ndarray, np.ndarray]:
        """`[factor, feature]` loadings, and the standard deviation of each feature's own noise.

        Each noise's variance is one share, nearly as great as it can be, of what the other
        variables leave unexplained. The factors go by the features' names, in any order.
        """
        by_name = np.argsort(list(self.probs))
        latent, back = self.latent[np.ix_(by_name, by_name)], by_name.argsort()
        unexplained = 1 / np.linalg.inv(latent).diagonal()
        share = np.linalg.eigvalsh(latent / np.sqrt(np.outer(unexplained, unexplained)))[0]
        share *= _NOISE
        variances, axes = np.linalg.eigh(latent - np.diag(share * unexplained))
        loadings = (axes * np.sqrt(variances.clip(0))) @ axes.T
        return loadings[:, back], np.sqrt(share * unexplained)[back]

    def _particles(self, space: FeatureSpace) -> MixtureJoint:
        """A level holds as many particles in one group as in another, which keeps the marginals."""
        loadings, noise = self._factor_model()
        rarest = min(each[each > 0].min() for each in self.probs.values())
        n = max(_PARTICLES, int(min(_ON_THE_RAREST / rarest, _MOST_NORMALS / len(space))))
        shared, edges = _balanced_normals(n, len(space), self.seed) @ loadings, _level_edges(n)
        ranks = shared.argsort(1).argsort(1).reshape(-1, len(space))
        levels = edges.searchsorted(ranks, "right") - 1
        columns, scales = [], {}
        for name, position in space.names.items():
            cumulative, order = self._cumulative(name), self._order(name)
            scales[name] = functools.partial(_scale, space[position], cumulative, order)
            probs = _by_level(cumulative, noise[position], edges / n)
            spreads = real(probs[:, order.argsort()]).contiguous().log()
            parts = torch.tensor(levels[:, position]) + space.shape[position]
            columns.append(Column.certain(parts, spreads))
        groups = torch.arange(len(levels)) // n
        joint = MixtureJoint.of_particles(space, zeros(len(levels)), tuple(columns), groups)
        latent = Latent(real(self.latent), scales, exact=False)
        pairs = zip(joint.replicas, group_weights(), strict=True)
        others = tuple(replace(each, latent=latent, shares=shares) for each, shares in pairs)  # type: ignore[type-var]
        return replace(joint, sampled=True, latent=latent, replicas=others)


def _scale(own: Feature, cumulative: np.ndarray, order: np.ndarray, feature: Feature) -> Scale:
    """A number that the copula rules out is heard as the nearest one that it allows."""
    possible = np.diff(cumulative) > 0
    ends = ndtri(np.stack([cumulative[:-1], cumulative[1:]])[:, possible])
    codes = np.array([feature._positions[own.values[each]] for each in order[possible]])
    places = np.zeros(len(feature.values), int)
    if feature.number and (numbers := feature.numbers) is not None:
        places = np.searchsorted((numbers[codes[1:]] + numbers[codes[:-1]]) / 2, numbers)
    return Scale(real(ends[0, 1:].copy()), torch.tensor(codes), real(ends[:, places]))


def scaled_correlations(correlation: np.ndarray, t: float) -> np.ndarray:
    """The correlations times `t`, or above 1 their Fisher transforms times `t`."""
    links = correlation - (eye := np.eye(len(correlation)))
    return t * links + eye if t <= 1 else mended(np.tanh(t * np.arctanh(links)) + eye)


def mended(matrix: np.ndarray, most: float = _LEAST_EIGENVALUE) -> np.ndarray:
    """A true correlation matrix, near to one whose entries were found pair by pair.

    A negative eigenvalue shows how far the entries are off. So none is left smaller than its size,
    up to `most`, or the errors would become a nearly exact relation between the features.
    """
    variances, axes = np.linalg.eigh(matrix)
    if variances[0] >= _LEAST_EIGENVALUE:
        return matrix
    matrix = (axes * variances.clip(np.clip(-variances[0], _LEAST_EIGENVALUE, most))) @ axes.T
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def normal_scores(cumulative: np.ndarray) -> np.ndarray:
    """The mean of a standard normal variable between each two of these cumulative probabilities."""
    densities, widths = np.exp(-(ndtri(cumulative) ** 2) / 2), np.diff(cumulative)
    return -np.diff(densities) / np.sqrt(2 * np.pi) / np.where(widths > 0, widths, 1.0)


def _balanced_normals(n: int, width: int, seed: int) -> np.ndarray:
    """`[group, particle, factor]` draws, uncorrelated within each group if there is room."""
    draws = np.random.default_rng(seed).standard_normal((GROUPS, n, width))
    if 2 * width > n:
        return draws
    return np.linalg.qr(draws - draws.mean(1, keepdims=True))[0]


def _level_edges(n: int) -> np.ndarray:
    """The rank at which each level of `n` particles starts, and then `n`.

    Towards each end the levels narrow to a single particle, or a rare value would be spread over
    a level that is far commoner than it is.
    """
    tail = np.geomspace(1, 4 * n / _LEVELS, _TAIL_LEVELS).round()
    return np.unique([*np.linspace(0, n, _LEVELS + 1).round(), *tail, *(n - tail)]).astype(int)


def _by_level(cumulative: np.ndarray, noise: float, edges: np.ndarray) -> np.ndarray:
    """`[level, value]` probabilities, given the level of the shared part of a feature's variable.

    They are interpolated along their own average, so that this average is the marginal exactly.
    """
    scores, shares = normal_scores(edges), np.diff(edges)
    centres = scores * np.sqrt(max(0.0, 1 - noise**2) / (shares @ scores**2))
    below = ndtr((_GRID - centres[:, None]) / noise)
    average = np.maximum.accumulate(shares @ below)
    cell = (np.searchsorted(average, cumulative, "right") - 1).clip(max=len(average) - 2)
    part = (cumulative - average[cell]) / np.diff(average)[cell].clip(1e-300)
    probs = np.diff(below[:, cell] + part * np.diff(below)[:, cell])
    # A difference in the far tail rounds to 0, which would rule out a value that is only unlikely.
    return np.maximum(probs, 1e-16 * np.diff(cumulative))


def _log_boxes(
    low: np.ndarray, high: np.ndarray, root: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """ln P(low < root @ z < high), for `[variable, box, 1]` bounds and standard normal z."""
    drawn = np.zeros((len(root), low.shape[1], uniforms.shape[1]))
    logs = np.zeros(drawn.shape[1:])
    for i, row in enumerate(root):
        mean = np.tensordot(row[:i], drawn[:i], 1)
        start, end = (low[i] - mean) / row[i], (high[i] - mean) / row[i]
        side = np.where(start > 0, -1.0, 1.0)  # only the lower tail keeps its digits
        start, end = ndtr(side * start), ndtr(side * end)
        logs += np.log(np.abs(end - start).clip(1e-300))
        drawn[i] = side * ndtri(start + uniforms[i] * (end - start)).clip(-40, 40)
    return logsumexp(logs, 1) - np.log(logs.shape[1])
