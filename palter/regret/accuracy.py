"""How accurate a belief is about single features, for `marginal`, `relevant` and `brier`.

Accuracy is the probability of the true value. For a number x it is 1 − E|R(X) − R(x)|, where R is
the mid-rank in the listener's prior, so units do not matter. For a claim it is the probability of
its real truth value.

The Brier score takes from the expected distance to the truth half of that between two draws from
the belief, and so is proper. For a number it is the ranked probability score, in mid-ranks.
"""

import functools

import torch
from torch import Tensor

from palter._core.immutable import memoised, memoised_recently
from palter._core.tensors import real, zeros
from palter.regret.bound_reward import BoundReward
from palter.regret.cases import After, RewardInputs
from palter.states.distances import Distances
from palter.states.features import FeatureSpace, Scope
from palter.states.joints.joint import Joint
from palter.states.statistics import Indicators, Statistic

#: Statistics whose expectations a belief moves, and what a gain in each costs in each true state.
Pair = tuple[Statistic, Statistic]


def _wide(prior: Joint, scope: Scope, by_distance: bool) -> list[tuple[Indicators, Tensor | None]]:
    """Each feature that has many values, and for a number its mid-ranks."""
    space, found = prior.space, []
    for i in (i for i in scope if space[i].wide):
        probs = prior.feature_probs(i)
        ranks = probs.cumsum(0) - probs / 2 if space[i].number else None
        found.append((Indicators(space, i, by_distance), ranks))
    return found


@memoised_recently
def accuracy(prior: Joint, scope: Scope, claims: Statistic | None = None) -> BoundReward:
    """The mean accuracy about the features in `scope`, where they are known, and about claims.

    `claims` has a row for each claim, which is 1 where it holds.
    """
    space, wide = prior.space, _wide(prior, scope, claims is None)
    narrow = tuple(i for i in scope if not space[i].wide)
    pairs = [_contrasts(space, narrow)] if narrow else []
    if claims is not None:
        pairs.append((claims, claims.combined(-2 * real(torch.eye(claims.rows)), 1.0)))
    distances = Distances.of(prior, scope) if wide and claims is None else None

    def regret(case: RewardInputs) -> Tensor:
        if distances and (gain := case.distance_gain(distances)) is not None:
            return gain / case.known(scope)
        parts = [case.paid(case.after.shift(moved), cost) for moved, cost in pairs]
        parts += [case.paid(_loss(case.after, values, ranks), values) for values, ranks in wide]
        known = case.known(scope) + (claims.rows if claims else 0)
        return functools.reduce(torch.add, parts) / known

    return BoundReward(regret, (*(cost for _, cost in pairs), *(values for values, _ in wide)))


@memoised_recently
def brier_score(prior: Joint, scope: Scope) -> BoundReward:
    """The mean Brier score of the features in `scope`, where they are known."""
    space, wide = prior.space, _wide(prior, scope, False)
    eyes = {i: real(torch.eye(space.shape[i])) for i in scope if not space[i].wide}
    narrow = [Statistic.per_feature(space, eyes)] if eyes else []

    def regret(case: RewardInputs) -> Tensor:
        def halfway(values: Statistic) -> Tensor:
            return case.before.mean(values) + case.after.shift(values) / 2

        # Half the rise in the distance between two draws is the mean loss under the halfway belief.
        parts = []
        for each in narrow:
            loss = -case.after.shift(each)
            spreads = zeros(len(loss), len(space), loss.shape[2])
            spreads = spreads.index_add(1, each.features, halfway(each) * loss)
            parts.append(case.paid(loss - spreads[:, each.features], each))
        for values, ranks in wide:
            loss = _loss(case.after, values, ranks)
            parts.append(case.paid(loss - (halfway(values) * loss).sum(1, keepdim=True), values))
        return functools.reduce(torch.add, parts) / case.known(scope)

    return BoundReward(regret, (*narrow, *(values for values, _ in wide)))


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
