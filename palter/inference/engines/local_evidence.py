"""What the engines for many features share.

Where each feature is spoken of separately, a conversation is one small weight on each feature's
values. An engine then needs only the prior's marginals and normaliser under such evidence.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.factors import Factor
from palter._algebra.joints.factored import FactoredJoint
from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Turn
from palter._algebra.statistics import Local, Statistic
from palter._algebra.tensors import finite
from palter._core.errors import InputError, TooLargeError
from palter.inference.engines.engine import Job, Posteriors
from palter.inference.engines.full_table import ExactEngine, mean_by_table


class LocalPosteriors(Posteriors):
    """Posteriors from evidence on single features, in a batch of `[cell × member × n]`.

    A subclass supplies `_log_z`, the log of the prior's total weight under each evidence, and
    `_by_member`, the marginals there. This class sums them over a population's members.
    """

    def __init__(self, prior: FactoredJoint, turns: Sequence[Turn], device: torch.device) -> None:
        self.prior, self.turns, self.device = prior, turns, device
        likelihood = turns[0].likelihood
        self._shape = likelihood.cells, likelihood.members, len(turns[0].said)
        self._weights = likelihood.weights.table

    def _heard(self) -> Tensor:
        """The `[feature, value, batch]` log weights, as a new tensor that may be overwritten."""
        first, *later = (turn.likelihood.evidence(turn.said) for turn in self.turns)
        return sum(later, first).flatten(2)

    _evidence = cached_property(_heard)

    @property
    @abstractmethod
    def _log_z(self) -> Tensor: ...

    @property
    @abstractmethod
    def _by_member(self) -> Tensor:
        """The marginals under each evidence, as `[feature, value, batch]`."""

    @cached_property
    def _log_total(self) -> Tensor:
        return (self._log_z.reshape(self._shape) + self._weights).logsumexp(1)

    @cached_property
    def _marginals(self) -> Tensor:
        marginals = self._by_member.unflatten(2, self._shape)
        if self._shape[1] == 1:
            return marginals[:, :, :, 0]
        logs = self._log_z.reshape(self._shape) + self._weights - finite(self._log_total)[:, None]
        return (marginals * logs.exp()).sum(3)

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Local):
            return statistic.of_marginals(self._marginals).transpose(0, 1)
        return mean_by_table(self.prior, self.turns, statistic)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        features = torch.arange(states.shape[1])
        heard = self._evidence.unflatten(2, self._shape)[features, states, :, :, which[:, None]]
        logs = (heard.sum(1) + self._weights[:, 0]).logsumexp(-1).T
        return logs + self.prior.log_weight(states) - finite(self._log_total)[:, which]

    def joint(self, cell: int, conversation: int) -> Joint:
        if self._shape[1] > 1:
            turns = [t.cell(cell).part(slice(conversation, conversation + 1)) for t in self.turns]
            self.prior.space.require_table(4 * self._shape[1], "A belief about a population")
            return next(ExactEngine().update(self.prior, turns)).joint(0, 0)
        space, logs = self.prior.space, self._evidence[..., cell * self._shape[2] + conversation]
        heard = (
            Factor((i,), logs[i, : space.shape[i]].clone())
            for i in logs.any(1).nonzero()[:, 0].tolist()
        )
        return self.prior.like(space, (*self.prior.factors, *heard))


def require_local(job: Job, engine: str) -> None:
    """Refuse a job whose evidence is not about one feature at a time."""
    if job.speaker is not None:
        raise TooLargeError("There are too many utterances to sum over.")
    if not job.assumed.local:
        raise InputError(
            f"The {engine} engine needs a listener with an epsilon, or who assumes a per-feature "
            "speaker."
        )


def batch_size(job: Job) -> float:
    """How many different sets of evidence a job has."""
    return float(min(job.n, 10**200)) * job.assumed.cells * job.assumed.members


def in_blocks(turns: Sequence[Turn], batch: int) -> Iterator[list[Turn]]:
    """The conversations in consecutive blocks, each with about `batch` sets of evidence."""
    likelihood = turns[0].likelihood
    step = max(1, batch // (likelihood.cells * likelihood.members))
    for start in range(0, len(turns[0].said), step):
        yield [turn.part(slice(start, start + step)) for turn in turns]
