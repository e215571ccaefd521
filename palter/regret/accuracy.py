"""How accurate a belief is about single features, for `marginal`, `relevant` and `brier`.

Accuracy is the probability of the true value. For a number x it is 1 − E|R(X) − R(x)|, where R is
the mid-rank in the listener's prior, so units do not matter. For a claim it is the probability of
its real truth value.

The Brier score takes from the expected distance to the truth half of that between two draws from
the belief, and so is proper. For a number it is the ranked probability score, in mid-ranks.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from palter._algebra.distances import Distances
from palter._algebra.features import FeatureSpace, Scope
from palter._algebra.joints.joint import Joint
from palter._algebra.statistics import Additive, Indicators, Statistic
from palter._algebra.tensors import real, zeros
from palter._core.immutable import memoised, memoised_recently
from palter.regret.cases import After, Case

#: Statistics whose expectations a belief moves, and what a gain in each costs in each true state.
Pair = tuple[Statistic, Statistic]


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The mean accuracy about the features in `scope`, where they are known, and about claims.

    `wide` holds each feature with many values, and for a number its mid-ranks. If there are any,
    `distances` gives the same regret another way, which is quicker for a few states.
    """

    scope: Scope
    claims: int
    pairs: tuple[Pair, ...]
    wide: tuple[tuple[Indicators, Tensor | None], ...]
    distances: Distances | None

    @staticmethod
    @memoised_recently
    def of(prior: Joint, scope: Scope, claims: Statistic | None = None) -> "Accuracy":
        """`claims` has a row for each claim, which is 1 where it holds."""
        space, pairs, wide = prior.space, [], []
        if narrow := tuple(i for i in scope if not space[i].wide):
            pairs.append(_contrasts(space, narrow))
        if claims is not None:
            pairs.append((claims, claims.combined(-2 * real(torch.eye(claims.rows)), 1.0)))
        for i in (i for i in scope if space[i].wide):
            probs = prior.marginals[i, : space.shape[i]]
            wide.append(
                (Indicators(space, i), probs.cumsum(0) - probs / 2 if space[i].number else None)
            )
        distances = Distances.of(prior, scope) if wide and claims is None else None
        rows = 0 if claims is None else claims.rows
        return Accuracy(scope, rows, tuple(pairs), tuple(wide), distances)

    @property
    def reads(self) -> tuple[Statistic, ...]:
        return tuple(cost for _, cost in self.pairs) + tuple(each for each, _ in self.wide)

    @property
    def rows(self) -> int:
        return sum(moved.rows for moved, _ in self.pairs) + len(self.wide)

    def regret(self, case: Case) -> Tensor:
        if self.distances and (gain := case.distance_gain(self.distances)) is not None:
            return gain / case.known(self.scope)
        parts = [case.paid(case.after.shift(moved), cost) for moved, cost in self.pairs]
        for values, ranks in self.wide:
            parts.append(case.paid(_loss(case.after, values, ranks), values))
        return functools.reduce(torch.add, parts) / (case.known(self.scope) + self.claims)


@dataclass(frozen=True, eq=False)
class BrierScore:
    """The mean Brier score of the features in `scope`, where they are known.

    `narrow` has a row for each value of each feature that has few, and `wide` is as in `Accuracy`.
    """

    scope: Scope
    narrow: Additive | None
    wide: tuple[tuple[Indicators, Tensor | None], ...]

    @staticmethod
    @memoised_recently
    def of(prior: Joint, scope: Scope) -> "BrierScore":
        space = prior.space
        eyes = {i: real(torch.eye(space.shape[i])) for i in scope if not space[i].wide}
        narrow = Statistic.per_feature(space, eyes) if eyes else None
        return BrierScore(scope, narrow, Accuracy.of(prior, scope).wide)

    @property
    def reads(self) -> tuple[Statistic, ...]:
        return (*filter(None, [self.narrow]), *(each for each, _ in self.wide))

    @property
    def rows(self) -> int:
        return (self.narrow.rows if self.narrow else 0) + len(self.wide)

    def regret(self, case: Case) -> Tensor:
        def halfway(values: Statistic) -> Tensor:
            return case.before.mean(values) + case.after.shift(values) / 2

        # Half the rise in the distance between two draws is the mean loss under the halfway belief.
        parts = []
        if self.narrow:
            loss, feature = -case.after.shift(self.narrow), self.narrow.features
            spreads = zeros(len(loss), len(self.narrow.space), loss.shape[2])
            spreads = spreads.index_add(1, feature, halfway(self.narrow) * loss)
            parts.append(case.paid(loss - spreads[:, feature], self.narrow))
        for values, ranks in self.wide:
            loss = _loss(case.after, values, ranks)
            parts.append(case.paid(loss - (halfway(values) * loss).sum(1, keepdim=True), values))
        return functools.reduce(torch.add, parts) / case.known(self.scope)


@functools.lru_cache(maxsize=4)
def _contrasts(space: FeatureSpace, scope: Scope) -> Pair:
    """Indicators of every value but each feature's first, and what a gain in each one costs.

    Probability that one value gains is taken from the first value, which saves a row a feature.
    """
    eyes = {size: real(torch.eye(size)) for size in {space.shape[i] for i in scope}}
    blocks = {size: (eye[1:], eye[:1] - eye[1:]) for size, eye in eyes.items()}
    indicators, contrasts = ({i: blocks[space.shape[i]][n] for i in scope} for n in range(2))
    return Statistic.per_feature(space, indicators), Statistic.per_feature(space, contrasts)


@memoised
def _loss(after: After, values: Indicators, ranks: Tensor | None) -> Tensor:
    """How much accuracy has been lost, if each value is the true one, as `[cell, value, n]`."""
    shift = after.shift(values)
    if ranks is None:
        return -shift
    # Σ shift(v)·|R(v) − R(x)| splits at x into running sums, and the shifts add up to 0.
    ranks = ranks[:, None]
    below, weighted = shift.cumsum(1), (shift * ranks).cumsum(1)
    return 2 * (ranks * below - weighted) + weighted[:, -1:]
