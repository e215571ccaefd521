"""The rows engine, which serves any likelihood and any statistic.

The prior's members are split until the likelihood is constant within each, and grouped by the kinds
of state that it tells apart. A posterior is then one weight for each group.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.computed_channels import Choices, Listed
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.likelihood import Likelihood, Turn, told_apart
from palter._algebra.menu import Menu
from palter._algebra.partition import Partition
from palter._algebra.rows import Rows
from palter._algebra.statistics import Indicators, Statistic
from palter._algebra.tensors import BLOCK, LOG_TINY, real, zeros
from palter._core.errors import TooLargeError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter.inference.engines.engine import Engine, Job, Posteriors, Survey
from palter.inference.engines.row_posteriors import (
    ByFalseCount,
    Groups,
    RowPosteriors,
    groups_of,
    log_prob_by_bayes,
)

#: Seconds for each group of a posterior, for each term of its matrix products, and for each block.
_GROUP, _TERM, _BLOCK = 6e-9, 6e-11, 1e-3
#: With more rows of statistics than this, sharing work between a menu's utterances gains nothing.
_FEW_ROWS = 8
#: From this many values of ε, it pays to count each row's false statements once for them all.
_MANY_EPSILONS = 3


class RowsEngine(Engine):
    """Exact wherever the prior's rows can be listed, in time that grows as rows × utterances."""

    name, surveys = "rows", True

    def check(self, job: Job) -> None:
        if job.speaker is not None and (job.needs == "states" or job.tails):
            raise TooLargeError(f"The {self.name} engine cannot sum this reward over utterances.")
        for joint, likelihood in _sides(job):
            members, size = self._room(job, joint, likelihood)
            instead = "Use fewer rows, claims, speakers or values of ε."
            require_memory(size, f"Weighing {count(members)} rows", instead)

    def _room(self, job: Job, joint: Joint, likelihood: Likelihood) -> tuple[int, int]:
        """The members of one side of a job, and the numbers that weighing them holds at once."""
        members, groups = _sizes(joint, likelihood.told_apart & job.kinds)
        return members, 4 * members * len(
            joint.space
        ) + 8 * groups * likelihood.cells * likelihood.members

    def seconds(self, job: Job) -> float:
        return sum(self._seconds(job, *side) for side in _sides(job))

    def _seconds(self, job: Job, joint: Joint, likelihood: Likelihood) -> float:
        n, (members, groups) = float(min(job.n, 10**100)), _sizes(joint, likelihood.told_apart)
        terms = 3 * len(likelihood.channels) + job.rows
        entries = n * likelihood.cells * likelihood.members * groups
        wide = sum(isinstance(each, Indicators) for each in job.statistics or ())
        if job.turns == 1 and job.speaker is None and _counts_false(joint, likelihood):
            passes = 2 + min(job.rows, 2 * likelihood.cells) / 8 + wide * members / groups
            return (len(joint.space) * 10 * members + n * groups * passes) * _GROUP + _BLOCK
        if self._shares_work(job) and any(
            isinstance(c, Listed) for _, each in _sides(job) for c in each.channels
        ):
            entries /= 10
        grouping = (len(joint.space) * 10 + n * likelihood.cells * wide) * members * _GROUP
        return grouping + entries * (_GROUP + terms * _TERM) + (1 + entries // BLOCK) * _BLOCK

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        groups = groups_of(prior, told_apart(turns))
        likelihood, kind = turns[0].likelihood, RowPosteriors
        step = groups.step(likelihood.cells, likelihood.members)
        if len(turns) == 1 and _counts_false(prior, likelihood):
            kind, step = ByFalseCount, groups.step(2, 1)
        for start in range(0, len(turns[0].said), step):
            block = [turn.part(slice(start, start + step)) for turn in turns]
            yield kind(groups, block, self.device)

    def update_menu(self, job: Job, menu: Menu) -> Iterator[tuple[Tensor, Posteriors]]:
        if not self._shares_work(job):
            yield from super().update_menu(job, menu)
            return
        groups = groups_of(job.prior, job.assumed.told_apart)
        yield torch.arange(len(menu)), _MenuPosteriors(groups, job.assumed, menu, self.device)

    def _shares_work(self, job: Job) -> bool:
        """Whether utterances that begin alike are best heard together, as a menu."""
        wide = job.needs == "states" or any(isinstance(s, Indicators) for s in job.statistics or ())
        return not wide and job.rows <= _FEW_ROWS and job.assumed.by_statement

    def survey(self, job: Job) -> Iterator[Survey]:
        world, speaker = job.real
        if isinstance(listed := speaker.channels[0], Listed) and self._shares_work(job):
            truths = groups_of(world, speaker.told_apart)
            (choices,) = listed.choices(truths.rows.states)
            menu, places = Menu.of_said(speaker.language, choices.options)
            groups = groups_of(job.prior, job.assumed.told_apart)
            yield _ListedSurvey(
                _MenuPosteriors(groups, job.assumed, menu, self.device, places), truths, choices
            )
            return
        step = max(1, 8 * BLOCK // len(speaker.language.slots))
        for start in range(0, speaker.size, step):
            for truth in self.update(
                world, [Turn(speaker, speaker.utterances(start, start + step))]
            ):
                first = 0
                for heard in self.update(job.prior, [Turn(job.assumed, truth.turns[0].said)]):
                    yield _RowSurvey(
                        heard, truth, slice(first, first := first + heard.impossible.shape[1])
                    )


def _sides(job: Job) -> list[tuple[Joint, Likelihood]]:
    """The listener's prior and likelihood, and in a survey also the real ones."""
    return [(job.prior, job.assumed), *([] if job.speaker is None else [job.real])]


def _counts_false(prior: Joint, likelihood: Likelihood) -> bool:
    """Whether `ByFalseCount` is worth using, and no row's probability is too small for it."""
    rows = isinstance(prior, MixtureJoint) and not prior.sampled and prior.least_log > LOG_TINY
    return rows and likelihood.cells >= _MANY_EPSILONS and likelihood.epsilons is not None


def _sizes(joint: Joint, kinds: Partition) -> tuple[int, int]:
    """At most how many members the split prior has, and how many groups they make."""
    members = joint.split_size(kinds) if isinstance(joint, MixtureJoint) else 2 * joint.space.size()
    members = min(members, 10**100)
    return members, min(members, kinds.size)


class _MenuPosteriors(Posteriors):
    """The posteriors after some `places` of a menu, where each statement is weighed by itself."""

    def __init__(
        self,
        groups: Groups,
        assumed: Likelihood,
        menu: Menu,
        device: torch.device,
        places: Tensor | None = None,
    ) -> None:
        self._places = torch.arange(len(menu)) if places is None else places
        self._groups, self._assumed, self._menu, self._device = groups, assumed, menu, device
        self._factors = assumed.of_statements(groups.rows.states).to(device)
        self._evidence = self._sums(real([[1.0]]))
        self.impossible = self._evidence == 0

    def _sums(self, values: Tensor) -> Tensor:
        weights = (values * self._groups.rows.probs).to(self._device)
        return self._menu.sum_of_products(self._factors, weights).cpu()[:, self._places]

    def mean(self, statistic: Statistic) -> Tensor:
        return (
            self._sums(self._groups.means(statistic)) / self._evidence.where(~self.impossible, 1.0)
        )[None]

    @cached_property
    def turns(self) -> Sequence[Turn]:  # type: ignore[override]
        return (Turn(self._assumed, self._menu.said(self._places)),)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        return log_prob_by_bayes(
            self._groups.prior, self.turns, self._evidence.log(), which, states
        )

    def joint(self, cell: int, conversation: int) -> Joint:
        turn = Turn(self._assumed, self._menu.said(self._places[conversation, None]))
        return RowPosteriors(self._groups, [turn], self._device).joint(0, 0)


class BatchPosteriors(Posteriors):
    """The posteriors of listeners who differ in their priors, with one listener in each cell.

    `priors` have the batch `[cell, 1]`, and the log likelihoods are `[cell, utterance, row]`.
    `values` gives a statistic as each listener has it: `[cell or 1, ·, row]`. They serve means
    alone.
    """

    def __init__(
        self, priors: Rows, log_likelihoods: Tensor, values: Callable[[Statistic], Tensor]
    ) -> None:
        self.rows, self._values = priors.reweight(log_likelihoods), values
        self.impossible = self.rows.log_total.isneginf()
        if self.cells_with_impossible:  # after which a listener keeps its prior
            self.rows = priors.reweight(
                log_likelihoods.masked_fill(self.impossible[..., None], 0.0)
            )

    def mean(self, statistic: Statistic) -> Tensor:
        return self.rows.mean(self._values(statistic)).mT.contiguous()

    def fill_impossible(self, values: Tensor, fill: float) -> Tensor:
        return values  # They hold the prior already.

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        raise NotImplementedError

    def joint(self, cell: int, conversation: int) -> Joint:
        raise NotImplementedError


class _ListedSurvey(Survey):
    """For a speaker who says few things in each state, so that only those pairs need summing."""

    def __init__(self, heard: Posteriors, world: Groups, choices: Choices) -> None:
        self.posteriors, self._world, self._choices = heard, world, choices
        self._weights = world.rows.probs[choices.rows] * choices.logs[0].exp()
        self.mass = choices.option.bincount(self._weights, len(choices.options))

    def total(self, statistic: Statistic) -> Tensor:
        values = self._world.means(statistic)[:, self._choices.rows] * self._weights
        return zeros(len(values), len(self.mass)).index_add_(1, self._choices.option, values)


class _RowSurvey(Survey):
    """The truth behind an utterance is the posterior of one who knows the world and the speaker."""

    def __init__(self, heard: Posteriors, real: Posteriors, part: slice) -> None:
        self.posteriors, self._real, self._part = heard, real, part
        self.mass = real.log_total[0, part].exp()

    def total(self, statistic: Statistic) -> Tensor:
        return _mean(self._real, statistic)[0, :, self._part] * self.mass


@memoised
def _mean(posteriors: Posteriors, statistic: Statistic) -> Tensor:
    return posteriors.mean(statistic)
