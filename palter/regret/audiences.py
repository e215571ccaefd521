"""Asking about an audience, one member at a time, while the speaker still faces them all."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from palter._core.display import Advance
from palter._core.errors import InputError
from palter.models.listeners.audience import Audience, Hearer
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior, TiltedPrior
from palter.models.speakers.speaker import Speaker
from palter.regret.coded_table import Refit
from palter.regret.expectation import Outcome, SweepPoint, adapts
from palter.regret.resampling.errors import Resampled
from palter.regret.resampling.expectations import resampled_regret


@dataclass(frozen=True, eq=False)
class FacingAudience:
    """An adapting speaker for one `member`, who is really made for the whole audience.

    A verb may change the member's prior, or its ε. The other members then change in the same way.
    """

    make: Callable[[Any], Speaker]
    audience: Audience
    member: Listener
    varies_epsilon: bool
    #: The speakers for the audience as it is, by ε, which all members share.
    made: dict[Any, Speaker] = field(repr=False)

    def __call__(self, changed: Listener) -> Speaker:
        audience, old = self.audience, self.member.prior
        if (epsilon := changed.epsilon if self.varies_epsilon else None) is not None:
            audience = audience.replace(epsilon=epsilon)
        if changed.prior != old:
            refitted = functools.partial(refit_like, old=old, new=changed.prior)
            return self.make(audience._each(lambda each: each._with(prior=refitted(each.prior))))
        if epsilon not in self.made:
            self.made[epsilon] = self.make(audience)
        return self.made[epsilon]


def for_members(hearer: Hearer, speaker: Any, varies_epsilon: bool = False) -> list[Any]:
    """What speaks to each member: the speaker itself, unless it adapts to an audience."""
    if not (isinstance(hearer, Audience) and adapts(speaker)):
        return [speaker] * len(hearer._members)
    made: dict[Any, Speaker] = {}
    return [FacingAudience(speaker, hearer, each, varies_epsilon, made) for each in hearer._members]


def refit_like(prior: Prior, old: Prior, new: Prior) -> Prior:
    """What a prior becomes when the table that gave the `old` one changes, and gives the `new`."""
    if prior == old:
        return new
    ours, theirs = Refit.of(prior), Refit.of(old)
    if ours is None or new == old:
        return prior
    if theirs is None or ours.fitted != theirs.fitted:
        raise InputError(
            "Resamples, folds and shuffles fit one prior again, but these listeners' priors come "
            "from different fits. Make them from one with .tilted or .with_dependence, or pass "
            "resamples=0."
        )
    for _ in theirs.steps:
        new = cast(TiltedPrior, new).prior
    return ours.changed(new)._with(_resampled=True)


def member_cells(cell: SweepPoint) -> list[SweepPoint]:
    """The cell for each member of its audience, or just itself if it has one listener."""
    hearer: Any = cell.listener
    if not isinstance(hearer, Audience):
        return [cell]
    if cell.world is None and any(m.prior != hearer._members[0].prior for m in hearer._members):
        raise InputError("The listeners' priors differ, so say which world= is real.")
    speakers = for_members(hearer, cell.speaker, cell.epsilons is not None)
    pairs = zip(hearer._members, speakers, strict=True)
    return [replace(cell, listener=member, speaker=speaker) for member, speaker in pairs]


def with_everyone(hearer: Any, outcomes: list[Outcome]) -> list[Outcome]:
    """The members' outcomes, and for an audience then their weighted mean.

    The mean of their sampling errors is an upper bound on the error of that mean.
    """
    if not isinstance(hearer, Audience):
        return outcomes
    if len({each.rewards for each in outcomes}) > 1:
        raise InputError("The listeners have different rewards. Choose some with rewards=.")
    means: dict[str, Any] = defaultdict(float)
    for weight, outcome in zip(hearer.weights, outcomes, strict=True):
        for name, values in outcome.variables.items():
            means[name] = means[name] + (weight * values if weight else np.zeros_like(values))
    return [*outcomes, replace(outcomes[0], variables=dict(means))]


def resampled_for_members(
    cell: SweepPoint, resamples: int, advance: Advance, share: float
) -> Resampled:
    """`resampled_regret` as `[listener, epsilon, reward, ·]`, with everyone last."""
    cells, hearer = member_cells(cell), cast(Any, cell.listener)
    share /= len(cells)
    each = Resampled.stack([resampled_regret(one, resamples, advance, share) for one in cells])
    return each.map(hearer._with_everyone) if isinstance(hearer, Audience) else each
