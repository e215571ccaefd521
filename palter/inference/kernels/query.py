"""What a kernel is asked, and what it answers. Kernels see only factors and statistics."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.tensors import BLOCK, finite
from palter.states.distances import Distances
from palter.states.joints.joint import Joint
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.partition import Partition
from palter.states.statistics import Local, Statistic


@dataclass(frozen=True)
class InferenceQuery:
    """What is asked of Bayes' rule, in enough detail to choose the kernel that applies it.

    A listener with this `prior` and `assumed` speaker hears `n` different conversations of `turns`
    turns. If the real `world` and `speaker` are given, it hears all that this speaker may say.

    `statistics` are those through which the rewards see a state, or `None` if some reward needs the
    probabilities of whole states.
    """

    prior: Joint
    assumed: Likelihood
    n: int
    turns: int = 1
    world: Joint | None = None
    speaker: Likelihood | None = None
    statistics: tuple[Statistic, ...] | None = ()

    @property
    def kinds(self) -> Partition:
        """The kinds of state that the statistics tell apart, where marginals are not enough."""
        joint = (each.kinds for each in self.statistics or () if not isinstance(each, Local))
        return Partition.of_all(self.prior.space, joint)

    @property
    def rows(self) -> int:
        """About how many expectations are asked of each posterior."""
        if self.statistics is None:
            return 2 * len(self.prior.space)
        return 1 + sum(each.rows for each in self.statistics)


class Posteriors(ABC):
    """The posteriors of a `prior` after each of `n` conversations, in each cell of a batch.

    A subclass sets the attributes, and supplies `mean` for decisions and most rewards, and `joint`
    for a `Belief`. After an impossible conversation the answers are arbitrary, but never NaN.
    """

    prior: Joint
    turns: Sequence[Turn]
    #: `[cell, n]`: each conversation's log probability.
    log_total: Tensor

    @cached_property
    def impossible(self) -> Tensor:
        """Whether each conversation had probability zero, as `[cell, n]`."""
        return self.log_total.isneginf()

    @cached_property
    def cells_with_impossible(self) -> list[int]:
        return self.impossible.any(-1).nonzero()[:, 0].tolist()

    def fill_impossible(self, values: Tensor, fill: float) -> Tensor:
        """Overwrite `[cell, ..., n]` values where the conversation was impossible."""
        for cell in self.cells_with_impossible:
            values[cell].masked_fill_(self.impossible[cell], fill)
        return values

    @abstractmethod
    def mean(self, statistic: Statistic) -> Tensor:
        """The expectation of each row of a statistic, as `[cell, row, n]`."""

    def distance_gain(self, distances: Distances, which: Tensor, states: Tensor) -> Tensor | None:
        """The `[cell, m]` gains in the expected distance from `m` states, each after its own
        conversation `which`, if that is quicker than working out every feature's marginal."""
        return None

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        """ln b(state) after conversation `which`, for `[m]` such pairs, as `[cell, m]`."""
        first = self.turns[0].likelihood
        logs, members = first.weights.at(states, self.prior.space), torch.arange(first.members)
        for turn in self.turns:
            said = turn.said[which]
            logs = logs + turn.likelihood.member_log_prob(states, said, members[:, None])
        return logs.logsumexp(1) + self.prior.log_prob(states) - finite(self.log_total)[:, which]

    @abstractmethod
    def joint(self, cell: int, conversation: int) -> Joint:
        """One of the posteriors, as a distribution in its own right."""

    def one(self, cell: int, conversation: int) -> list[Turn]:
        """The turns behind one of the posteriors."""
        return [turn.cell(cell).part(slice(conversation, conversation + 1)) for turn in self.turns]


class UtteranceSums(ABC):
    """A block of `n` utterances: the listener's posteriors, and the real state behind each.

    Every answer is a sum over the true state s, weighted by the real probability of s together with
    the utterance. A subclass sets `posteriors` and `mass`, and supplies `total`. Only one that
    lists every state can supply the other three, for the tails and for `belief` and `log`.
    """

    posteriors: Posteriors
    #: `[n]`: the real probability of each utterance.
    mass: Tensor

    @abstractmethod
    def total(self, statistic: Statistic) -> Tensor:
        """The sum of a statistic, as `[row, n]`."""

    def honest_total(self, statistic: Statistic, truth: Likelihood) -> Tensor:
        """`total` over just the states of which each utterance is true, where `truth` is 1."""
        raise NotImplementedError

    def total_prob(self) -> Tensor:
        """The sum of the posterior b(s), added up over the possible utterances, as `[cell]`."""
        raise NotImplementedError

    def total_log_gain(self) -> Tensor:
        """The sum of ln b(s) − ln prior(s), over possible utterances too, as `[cell]`.

        A state that the prior rules out adds nothing.
        """
        raise NotImplementedError


def in_blocks(turns: Sequence[Turn], width: int, room: int = BLOCK) -> Iterator[list[Turn]]:
    """The conversations in consecutive blocks, if each takes `width` numbers in each cell."""
    step = max(1, room // (turns[0].likelihood.cells * width))
    for start in range(0, len(turns[0].said), step):
        yield [turn.part(slice(start, start + step)) for turn in turns]
