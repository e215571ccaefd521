"""What the two ways of taking an expected regret share: their contract, and their running sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import torch
from scipy.special import stdtrit
from torch import Tensor

from palter._core.display import Advance
from palter._core.errors import InputError, warn
from palter._core.replicas import Z, replica
from palter._core.tensors import real, zeros
from palter.models.speakers.speaker import Sampler
from palter.regret.scorer import Scored, Scorer
from palter.states.joints.joint import Joint

QUANTITIES = ("regret", "harm", "p_deceptive", "p_misleading_truth")


class Tally:
    """Running weighted sums of each quantity, as `[quantity, cell, reward, replicate]`.

    Pairs may be listed with their probabilities, or drawn and counted in `samples`. The error of a
    sample comes from its squares, or if it has several `replicates`, from their spread.
    """

    def __init__(self, scorer: Scorer, tails: bool, replicates: int = 1) -> None:
        self._scorer, self._tails, self.samples = scorer, tails, 0
        shape = (len(QUANTITIES) if tails else 1, scorer.cells, len(scorer.rules))
        self.sums, self._squares = zeros(*shape, replicates), zeros(*shape)
        self.impossible = zeros(scorer.cells)

    def add(
        self,
        states: Tensor,
        said: Tensor,
        weights: Tensor,
        replicate: Tensor | None = None,
        regrets_of: Callable[[Scored], Tensor] | None = None,
    ) -> None:
        """Score `n` pairs of a state and an utterance, and add them with their positive weights.

        `regrets_of` may give regrets with the same mean and less variance. The tails never use it.
        """
        language = self._scorer.listener._language
        honest = ~language.lies(states, said).any(-1) if self._tails else None
        for scored in self._scorer.score(states, said):
            weight = weights.index_select(0, scored.pairs)
            values = [regrets_of(scored) if regrets_of else scored.regrets]
            self.impossible += real(scored.impossible) @ weight.detach()
            if honest is not None:
                deceptive = real(scored.regrets > self._scorer.thresholds)
                values += [scored.regrets.clamp(min=0), deceptive, deceptive * honest[scored.pairs]]
            if replicate is not None:
                self.sums.index_add_(3, replicate[scored.pairs], torch.stack(values) * weight)
                continue
            self.sums[..., 0] += torch.stack([each @ weight for each in values])
            if self.samples:
                self._squares += torch.stack([each.square() @ weight for each in values])

    @property
    def mean(self) -> Tensor:
        if (total := self.sums.sum(-1)).isnan().any():
            raise InputError("A reward's regret is +inf in some states and -inf in others.")
        return total / (self.samples or 1)

    @property
    def error(self) -> Tensor:
        """The sampling error, which is 0 for an exact or an infinite mean.

        It is never less than what one extreme sample would add, as all these may have missed one.
        """
        if (replicates := self.sums.shape[-1]) > 1:
            # Student's t makes ±1.96 errors a 95% interval, from so few replicates.
            widened = float(stdtrit(replicates - 1, 0.975)) / Z
            error = widened * self.sums.std(-1) * math.sqrt(replicates) / self.samples
        elif self.samples:
            variance = (self._squares / self.samples - self.mean**2).clamp(min=0)
            error = (variance / (self.samples - 1)).sqrt()
        else:
            return torch.zeros_like(self._squares)
        extremes = torch.ones_like(error)
        extremes[:2] = real([rule.extreme for rule in self._scorer.rules.values()])
        return error.maximum(extremes / self.samples).where(self.mean.isfinite(), 0.0)


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """A way to take one expectation over the real `world` and `speaker`.

    A subclass supplies its `name`, about how many numbers it would `work` out, by which
    `method="auto"` chooses, and `run`, which does the work.
    """

    name: ClassVar[str]
    scorer: Scorer
    world: Joint
    speaker: Sampler
    tails: bool

    @abstractmethod
    def work(self) -> int: ...

    @abstractmethod
    def run(self, advance: Advance) -> Tally: ...

    @property
    def approximate(self) -> bool:
        return bool(self.scorer.replicas or self.world.replicas or self.speaker.replicas)

    def on_replica(self, number: int, samples: int) -> Self:
        """The same work on replicas of the nouns, with as many samples as it took."""
        nouns = {"scorer": self.scorer, "world": self.world, "speaker": self.speaker}
        return replace(self, **{name: replica(cast(Any, v), number) for name, v in nouns.items()})


def warn_of_impossible(share: float, what: str = "the utterances") -> None:
    """Warn if the listener thought any share of what was said impossible."""
    if share:
        warn(
            f"The listener thought up to {100 * share:.3g}% of {what} impossible, and kept its "
            "belief after those. An ε above 0, or a wider prior, lets it learn from them all."
        )
