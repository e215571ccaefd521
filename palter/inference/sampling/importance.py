"""Importance sampling from a Laplace fit, with Pareto-smoothed weights.

The proposal is a Student t about each mode. Its tails are heavier than those of any posterior whose
log density falls at least linearly, so the weights are bounded. Whether they are even enough is
measured: by the Pareto k of the largest, and by the effective sample size.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from palter._core import arviz_adapter
from palter._core.errors import InputError, warn
from palter._core.tensors import cumulative, normal, real, zeros
from palter.inference.sampling.density import Density
from palter.inference.sampling.laplace import Frames

#: Above this Pareto k, the error of an estimate falls too slowly to be trusted.
_HIGH_K = 0.7
#: Fewer proposals than this say too little of their weights' tail.
_FEWEST = 2000
_ROUNDS, _WIDER, _STRETCHES = 10, 1.2, (3, 12)
#: The most parts in a fitted mixture, and the effective points that each needs for each parameter.
_MOST_PARTS, _POINTS_A_PART = 12, 5


@dataclass(frozen=True, eq=False)
class Weighted:
    """`[n, size]` proposals, with `weights` that sum to 1, or are all 0 if too few are possible."""

    points: Tensor
    weights: Tensor
    pareto_k: float
    #: The least effective sample size that will do.
    enough: float

    @property
    def effective(self) -> float:
        """How many independent draws the proposals are worth."""
        return 1 / float(self.weights.square().sum()) if self.weights.any() else 0.0

    @property
    def safe(self) -> bool:
        return self.pareto_k < _HIGH_K and self.effective >= self.enough

    def check(self) -> None:
        """Refuse proposals that have no weight, and warn of any others that are not `safe`."""
        if not self.effective:
            raise InputError("The model refuses nearly all that was proposed. Use method='nuts'.")
        if not self.safe:
            warn(
                f"Importance sampling cannot be trusted here: Pareto k is {self.pareto_k:.2f}, and "
                f"{len(self.points):,} points are worth {self.effective:,.0f}. Use method='nuts'."
            )

    def resampled(self, n: int) -> Tensor:
        """`n` equally weighted points, by systematic resampling.

        The copies of a proposal stay next to each other, as in a Markov chain that stood still. So
        any estimate of the effective sample size from autocorrelation counts what the weights cost.
        """
        marks = (torch.arange(n) + torch.rand((), dtype=torch.float64)) / n
        return self.points[torch.searchsorted(cumulative(self.weights), marks)]


def importance(density: Density, frame: Frames, draws: int) -> Weighted:
    """Weighted proposals from which to take this many `draws`. The caller checks `safe`.

    Where the posterior is skewed or curved, its peak misleads. So an unsafe first round is followed
    by one that looks much further afield, and then by mixtures that are fitted to the weighted
    points so far. Every point is kept, and is weighed against all the rounds' proposals together.
    """
    assert frame.axes is not None
    proposals = [_Proposal(frame.centres[: len(frame.axes)], frame.axes)]
    n = max(2 * draws, _FEWEST)
    points, targets = zeros(0, density.size), zeros(0)
    for _ in range(_ROUNDS):
        points = torch.cat([points, proposals[-1].sample(n)])
        targets = torch.cat([targets, -density.each(points[-n:])])
        logs = targets - torch.cat([each.log_parts(points) for each in proposals]).logsumexp(0)
        if logs.isfinite().sum() < len(logs) / 4:
            return Weighted(points, zeros(len(logs)), math.inf, n / 2)
        smooth, pareto_k = arviz_adapter.smoothed(logs.numpy())
        found = Weighted(points, real(smooth).exp(), pareto_k, n / 2)
        if found.safe or (len(proposals) != 2 and found.effective < 2 * density.size):
            break
        first = len(proposals) == 1
        proposals.append(proposals[0].stretched() if first else _Proposal.covering(found))
    return found


@dataclass(frozen=True, eq=False)
class _Proposal:
    """An even mixture of Student t distributions: `[part, size]` centres + t · `axes`."""

    centres: Tensor
    axes: Tensor

    @property
    def _freedom(self) -> int:
        """It grows with the dimension, or most proposals would be too near or too far."""
        return 4 + self.centres.shape[1]

    def sample(self, n: int) -> Tensor:
        parts, size = self.centres.shape
        t = normal(n, size) / normal(n, self._freedom).square().mean(-1, keepdim=True).sqrt()
        points = self.centres[:, None] + t @ self.axes
        return points[torch.randint(parts, (n,)), torch.arange(n)]

    def log_parts(self, points: Tensor) -> Tensor:
        """Each part's share of the density, as `[part, n]` logs, up to one constant."""
        t = (points - self.centres[:, None]) @ self.axes.inverse()
        power = (self._freedom + points.shape[1]) / 2
        volumes = self.axes.slogdet().logabsdet[:, None]
        distances = (t.square().sum(-1) / self._freedom).log1p()
        return -power * distances - volumes - math.log(len(volumes))

    def stretched(self) -> "_Proposal":
        """Copies of each part that are much longer along its 1, 2, ... longest axes.

        Those are the directions that the data leave open, in which ridges and plateaus lie.
        """
        size = self.centres.shape[1]
        lower = real(torch.ones(size, size).tril())
        scales = torch.cat([1 + stretch * lower for stretch in _STRETCHES])
        axes = (scales[None, ..., None] * self.axes[:, None]).flatten(0, 1)
        return _Proposal(self.centres.repeat_interleave(len(scales), 0), axes)

    @classmethod
    def covering(cls, found: Weighted) -> "_Proposal":
        """A mixture whose parts lie along the weighted points, by a few steps of EM.

        Flattened weights spread the parts a little beyond the posterior, which guards its tails.
        """
        weights = found.weights.sqrt() / found.weights.sqrt().sum()
        flat, size = replace(found, weights=weights), found.points.shape[1]
        parts = max(1, min(_MOST_PARTS, int(flat.effective / (_POINTS_A_PART * size))))
        spread = torch.cov(found.points.T, aweights=weights).reshape(1, size, size)
        proposal = cls(flat.resampled(parts), _axes(spread / 4).expand(parts, -1, -1))
        for _ in range(8):
            proposal = proposal._matched(flat)
        return cls(proposal.centres, _WIDER * proposal.axes)

    def _matched(self, found: Weighted) -> "_Proposal":
        """Move each part to the moments of its share of the weighted points.

        Its old self counts for a few points, which holds a part that has next to no share.
        """
        shares = self.log_parts(found.points).softmax(0) * found.weights * found.effective
        old = self.centres.shape[1] + 1
        totals = shares.sum(1, keepdim=True) + old
        centres = (shares @ found.points + old * self.centres) / totals
        gaps = found.points - centres[:, None]
        scatter = (gaps.mT * shares[:, None]) @ gaps + old * self.axes.mT @ self.axes
        return _Proposal(centres, _axes(scatter / totals[..., None]))


def _axes(covariances: Tensor) -> Tensor:
    """The principal axes of `[part, size, size]` covariances, as rows."""
    variances, directions = torch.linalg.eigh(covariances)
    return directions.mT * variances.clamp(min=1e-24).sqrt()[..., None]
