"""What an engine is asked, and what it answers. Engines see only factors and statistics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.statistics import Statistic


@dataclass(frozen=True)
class Quote:
    """Roughly how long a job would take. If it cannot be done, `refusal` says why."""

    seconds: float = math.inf
    refusal: str = ""
    too_large: bool = False


@dataclass(frozen=True)
class Job:
    """`n` different conversations of `turns` turns, each to be asked about `rows` statistics."""

    prior: Joint
    assumed: Likelihood
    n: int
    turns: int = 1
    rows: int = 1


@dataclass(frozen=True)
class Truth:
    """How states and utterances really arise."""

    world: Joint
    speaker: Likelihood


class Posteriors(ABC):
    """The listener's posteriors in each cell, after each of `n` conversations.

    Where `impossible` is set, the other answers are arbitrary but never NaN.
    """

    turns: Sequence[Turn]
    #: `[cell, n]`: whether the conversation had probability zero.
    impossible: Tensor

    @cached_property
    def cells_with_impossible(self) -> list[int]:
        return np.flatnonzero(self.impossible.numpy().any(-1)).tolist()

    def fill_impossible(self, values: Tensor, fill: float) -> Tensor:
        """Overwrite `[cell, ..., n]` values where the conversation was impossible."""
        for cell in self.cells_with_impossible:
            values[cell].masked_fill_(self.impossible[cell], fill)
        return values

    @abstractmethod
    def mean(self, statistic: Statistic) -> Tensor:
        """`[cell, row, n]`."""

    @abstractmethod
    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        """ln b(state) after conversation `which`, for `[m]` such pairs, as `[cell, m]`."""

    @abstractmethod
    def joint(self, cell: int, conversation: int) -> Joint: ...


class Survey(ABC):
    """A block of utterances: the listener's posteriors, and the truth behind each utterance.

    Answers are sums over the true state s, weighted by the real probability of s and the utterance.
    """

    posteriors: Posteriors
    #: `[n]`: the real probability of each utterance.
    mass: Tensor

    @abstractmethod
    def total(self, statistic: Statistic) -> Tensor:
        """The sum of a statistic, as `[row, n]`."""

    @abstractmethod
    def total_prob(self) -> Tensor:
        """The sum of b(s), over possible utterances too, as `[cell]`."""

    @abstractmethod
    def total_log_gain(self) -> Tensor:
        """The sum of ln b(s) − ln prior(s), over possible utterances too, as `[cell]`.

        A state that the prior rules out adds nothing.
        """


class Engine(ABC):
    """A way to compute posteriors. Its sums run on `device`, and its answers come to the CPU."""

    name: ClassVar[str]
    #: Whether it can sum over all utterances.
    surveys: ClassVar[bool] = True

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)

    @abstractmethod
    def quote(self, job: Job, truth: Truth | None = None) -> Quote:
        """The cost of `update`, or, given the truth, of `survey`."""

    @abstractmethod
    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        """The posteriors of sorted, distinct conversations, in consecutive blocks."""

    def survey(self, prior: Joint, assumed: Likelihood, truth: Truth) -> Iterator[Survey]:
        """Every utterance that the real speaker lists, in blocks."""
        raise NotImplementedError
