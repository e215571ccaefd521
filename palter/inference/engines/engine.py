"""What an engine is asked, and what it answers. Engines see only factors and statistics."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from palter._algebra.features import Scope
from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.menu import Menu
from palter._algebra.partition import Partition
from palter._algebra.statistics import Local, Statistic
from palter._algebra.tensors import BLOCK, distinct_rows


@dataclass(frozen=True)
class Job:
    """What an engine is asked to do, in enough detail to say whether it can and at what cost.

    A listener with this `prior` and `assumed` speaker hears `n` different conversations of `turns`
    turns, and is asked about `rows` rows of statistics after each. If the real `world` and
    `speaker` are given, the job is a survey of everything that this speaker may say.
    `statistics` are those through which the rewards see a state, or `None` if some reward needs the
    probabilities of whole states.
    """

    prior: Joint
    assumed: Likelihood
    n: int
    turns: int = 1
    rows: int = 1
    world: Joint | None = None
    speaker: Likelihood | None = None
    statistics: tuple[Statistic, ...] | None = ()
    #: Whether the survey will be asked for its `honest_total`.
    tails: bool = False

    @property
    def needs(self) -> Literal["marginals", "statistics", "states"]:
        """The most that is asked of a posterior."""
        if self.statistics is None:
            return "states"
        return "marginals" if all(isinstance(s, Local) for s in self.statistics) else "statistics"

    @property
    def kinds(self) -> Partition:
        """The kinds of state that the statistics tell apart, where marginals are not enough."""
        joint = (each.kinds for each in self.statistics or () if not isinstance(each, Local))
        return Partition.of_all(self.prior.space, joint)

    @property
    def real(self) -> tuple[Joint, Likelihood]:
        """The world and the speaker of a survey."""
        assert self.world is not None
        assert self.speaker is not None
        return self.world, self.speaker


class Posteriors(ABC):
    """The listener's posteriors after each of `n` conversations, in each cell of a grid of ε.

    A subclass sets `turns` and `impossible`, and supplies `mean` for decisions and the marginal
    rewards, `log_prob` for the `belief` and `log` rewards, and `joint` for a `Belief`. Where
    `impossible` is set, the answers are arbitrary but never NaN.
    """

    turns: Sequence[Turn]
    #: `[cell, n]`: whether the conversation had probability zero.
    impossible: Tensor
    #: `[cell, n]`: the conversation's log probability, if the engine's surveys need it.
    log_total: Tensor
    #: Whether it supplies `paired_mean`.
    pairs_well = False

    @cached_property
    def cells_with_impossible(self) -> list[int]:
        """The cells in which some conversation was impossible."""
        return np.flatnonzero(self.impossible.numpy().any(-1)).tolist()

    def fill_impossible(self, values: Tensor, fill: float) -> Tensor:
        """Overwrite `[cell, ..., n]` values where the conversation was impossible."""
        for cell in self.cells_with_impossible:
            values[cell].masked_fill_(self.impossible[cell], fill)
        return values

    @abstractmethod
    def mean(self, statistic: Statistic) -> Tensor:
        """The expectation of each row of a statistic, as `[cell, row, n]`."""

    def weighted_mean(self, statistic: Statistic, weights: Tensor) -> Tensor:
        """The expectations summed with `[row, n]` weights, as `[cell, n]`."""
        return self.mean(statistic).mul_(weights).sum(1)

    def exceeds(self, statistic: Statistic, bound: float) -> Tensor | None:
        """Ones where `mean` is above a bound, if that can be told more cheaply than `mean`."""
        return None

    def paired_mean(self, scope: Scope, values: Tensor, which: Tensor) -> Tensor:
        """The `[cell, m]` expectations of `m` functions, each after its own conversation `which`.

        The functions are given as for `MixtureJoint.sums`. Only ask if `pairs_well`.
        """
        raise NotImplementedError

    @abstractmethod
    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        """ln b(state) after conversation `which`, for `[m]` such pairs, as `[cell, m]`."""

    @abstractmethod
    def joint(self, cell: int, conversation: int) -> Joint:
        """One of the posteriors, as a distribution in its own right."""


class Survey(ABC):
    """A block of `n` utterances: the listener's posteriors, and the real state behind each.

    Every answer is a sum over the true state s, weighted by the real probability of s together with
    the utterance. A subclass sets `posteriors` and `mass`, and supplies `total` for decisions and
    the marginal rewards, `total_prob` for `belief`, and `total_log_gain` for `log`. An engine that
    serves only marginals needs neither of the last two, nor `honest_total`.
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


class Engine(ABC):
    """A way to compute posteriors. Its sums run on `device`, and its answers come to the CPU.

    A subclass supplies:

    - `name`, by which `engine=` asks for it and results record it;
    - `check` and `seconds`, from which the `Chooser` picks the cheapest engine that can do a job;
    - `update`, the posteriors after given conversations, which is all that scores need;
    - optionally `update_menu`, if it can share work between utterances that start alike;
    - optionally `survey`, with `surveys = True`, which makes exact mean regrets far cheaper than
      scoring each state with each utterance.
    """

    name: ClassVar[str]
    surveys: ClassVar[bool] = False

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)

    @abstractmethod
    def check(self, job: Job) -> None:
        """Raise `InputError` if it cannot serve such a job, or `TooLargeError` at this size."""

    @abstractmethod
    def seconds(self, job: Job) -> float:
        """Roughly how long a job that passed `check` would take."""

    @abstractmethod
    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        """The posteriors of sorted, distinct conversations, in consecutive blocks."""

    def update_menu(self, job: Job, menu: Menu) -> Iterator[tuple[Tensor, Posteriors]]:
        """The posteriors after each utterance of a menu, in blocks, with their places in it."""
        for places in torch.arange(len(menu)).split(max(1, 8 * BLOCK // len(menu.language.slots))):
            said, rank = distinct_rows(menu.said(places))
            places, first = places[rank.argsort()], 0
            for block in self.update(job.prior, [Turn(job.assumed, said)]):
                n = block.impossible.shape[1]
                yield places[first : first + n], block
                first += n

    def survey(self, job: Job) -> Iterator[Survey]:
        """Every utterance that the job's real speaker lists, in blocks."""
        raise NotImplementedError
