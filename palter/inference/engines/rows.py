"""The rows engine, which serves any likelihood and any statistic.

The prior's members are split until the likelihood is constant within each, and grouped by the kinds
of state that it tells apart. A posterior is then one weight for each group.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from palter._algebra.computed_channels import Choices, Listed
from palter._algebra.joints.building import as_mixture
from palter._algebra.joints.given import GivenRows
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.likelihood import Likelihood, Turn, log_likelihood_in, told_apart
from palter._algebra.menu import Menu
from palter._algebra.partition import Partition
from palter._algebra.rows import Rows
from palter._algebra.statistics import Indicators, Statistic
from palter._algebra.tensors import BLOCK, finite, real, zeros
from palter._core.errors import TooLargeError, warn
from palter._core.immutable import memoised, memoised_recently
from palter._core.limits import count, require_memory
from palter.inference.engines.engine import Engine, Job, Posteriors, Survey
from palter.inference.engines.full_table import mean_by_table

#: Seconds for each group of a posterior, for each term of its matrix products, and for each block.
_GROUP, _TERM, _BLOCK = 6e-9, 6e-11, 1e-3
#: With more rows of statistics than this, sharing work between a menu's utterances gains nothing.
_FEW_ROWS = 8
#: A posterior that is worth fewer independent draws than this gets a warning.
FEW_DRAWS = 50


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
        if self._shares_work(job) and any(
            isinstance(c, Listed) for _, each in _sides(job) for c in each.channels
        ):
            entries /= 10
        grouping = (len(joint.space) * 10 + n * likelihood.cells * wide) * members * _GROUP
        return grouping + entries * (_GROUP + terms * _TERM) + (1 + entries // BLOCK) * _BLOCK

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        groups = groups_of(prior, told_apart(turns))
        step = groups.step(turns[0].likelihood)
        for start in range(0, len(turns[0].said), step):
            block = [turn.part(slice(start, start + step)) for turn in turns]
            yield RowPosteriors(groups, block, self.device)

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


def _sizes(joint: Joint, kinds: Partition) -> tuple[int, int]:
    """At most how many members the split prior has, and how many groups they make."""
    members = joint.split_size(kinds) if isinstance(joint, MixtureJoint) else 2 * joint.space.size()
    members = min(members, 10**100)
    return members, min(members, kinds.so_far.size)


@dataclass(frozen=True, eq=False)
class Groups:
    """A `prior` as `rows`, one for each kind of state. Member i of `mixture` is in `group[i]`."""

    prior: Joint
    mixture: MixtureJoint
    group: Tensor
    rows: Rows

    @cached_property
    def shares(self) -> Tensor:
        """Each member's share of its group's weight."""
        return (self.mixture.log_weights - finite(self.rows.log_weights)[self.group]).exp()

    @memoised_recently
    def means(self, statistic: Statistic) -> Tensor:
        """The prior's expectations within each group, as `[row, group]`."""
        found = zeros(statistic.rows, len(self.rows))
        return found.index_add_(1, self.group, self.mixture.means(statistic) * self.shares)

    def step(self, likelihood: Likelihood) -> int:
        """How many conversations go in a block."""
        each = max(len(self.rows) * likelihood.members, *self.prior.space.shape)
        return max(1, BLOCK // (likelihood.cells * max(each, len(self.mixture) // 4)))


@memoised_recently
def groups_of(prior: Joint, kinds: Partition) -> Groups:
    """The prior, grouped by some kinds of state."""
    if isinstance(prior, GivenRows):
        mixture, states = cast(MixtureJoint, prior), prior.codes
    else:
        mixture, _, states = as_mixture(prior).split(kinds)
    rows, group = Rows(states, mixture.log_weights).group_by(kinds)
    return Groups(prior, mixture, group, rows)


class RowPosteriors(Posteriors):
    """The groups' weights after each conversation, in a batch of `[cell, n]`."""

    def __init__(self, groups: Groups, turns: Sequence[Turn], device: torch.device) -> None:
        self.groups, self.turns = groups, turns
        self._heard = log_likelihood_in(turns, groups.rows.states).to(device)
        self._rows = groups.rows.reweight(self._heard)
        self.log_total = self._rows.log_total.cpu()
        self.impossible = self.log_total.isneginf()
        if groups.mixture.sampled:
            squares = groups.group.bincount(groups.shares.square())
            warn_of_few_draws(1 / (self._rows.probs.cpu().square() @ squares))

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Indicators):
            column = self.groups.mixture.columns[statistic.position]
            mixed = column.to(self._members.device).mix(self._members).cpu()
            return mixed.unflatten(1, self.impossible.shape).transpose(0, 1)
        try:
            return self._rows.mean(self.groups.means(statistic)).cpu().transpose(1, 2)
        except TooLargeError:
            return mean_by_table(self.groups.prior, self.turns, statistic)

    @cached_property
    def _members(self) -> Tensor:
        """Each member's posterior weight, as `[member, cell × n]`."""
        probs = self._rows.probs.flatten(0, 1).T
        return probs[self.groups.group.to(probs.device)].mul_(
            self.groups.shares[:, None].to(probs.device)
        )

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        return log_prob_by_bayes(self.groups.prior, self.turns, self.log_total, which, states)

    def joint(self, cell: int, conversation: int) -> Joint:
        mixture = self.groups.mixture
        logs = mixture.log_weights + self._heard[cell, conversation].cpu()[self.groups.group]
        return MixtureJoint(
            mixture.space, logs.log_softmax(0), mixture.columns, (), mixture.sampled
        )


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


def log_prob_by_bayes(
    prior: Joint, turns: Sequence[Turn], log_total: Tensor, which: Tensor, states: Tensor
) -> Tensor:
    """`Posteriors.log_prob`, from the `[cell, n]` log probability of each conversation."""
    likelihood = turns[0].likelihood
    speaker, logs = (
        torch.arange(likelihood.members)[:, None],
        likelihood.weights.at(states, prior.space),
    )
    for turn in turns:
        logs = logs + turn.likelihood.member_log_prob(states, turn.said[which], speaker)
    return logs.logsumexp(1) + prior.log_prob(states) - finite(log_total)[:, which]


def warn_of_few_draws(effective: Tensor) -> None:
    """Warn if any posterior, of those that are possible, rests on few of the prior's draws."""
    if (least := float(effective.min())) < FEW_DRAWS:
        warn(
            f"A posterior rests on few of the prior's sampled rows: its effective sample size is "
            f"{least:.0f}, so its error may be understated. Make fewer or commoner claims, "
            "raise a PyroPrior's samples=, or use family='rows' in place of a copula."
        )
