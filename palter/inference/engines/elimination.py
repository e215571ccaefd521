"""The elimination engine, for sparse priors over any number of features."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.bucket_tree import Elimination
from palter._algebra.joints.factored import FactoredJoint
from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Turn
from palter._algebra.rows import Rows
from palter._algebra.statistics import Computed, Statistic
from palter._algebra.tensors import BLOCK
from palter._algebra.tree_messages import TreeMessages
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised
from palter._core.limits import require_memory
from palter.inference.engines.engine import Engine, Job, Posteriors
from palter.inference.engines.local_evidence import (
    LocalPosteriors,
    batch_size,
    in_blocks,
    require_local,
)

#: Seconds for each entry of elimination's tables, and for each feature of a block.
_ENTRY, _STEP = 1.5e-8, 1.2e-4


class EliminationEngine(Engine):
    """Exact for a chain, a tree or any prior of low treewidth, in time linear in the features."""

    name = "elimination"

    def check(self, job: Job) -> None:
        require_local(job, self.name)
        entries = 4 * _plan(job.prior).cost * job.assumed.cells * job.assumed.members
        require_memory(entries, "Elimination", "Use fewer speakers or values of ε.")

    def seconds(self, job: Job) -> float:
        plan, batch = _plan(job.prior), batch_size(job)
        passes = 1 if job.prior.space.listable else min(job.kinds.size, 10**100)
        return passes * (
            batch * plan.cost * _ENTRY + (1 + batch // _block(plan)) * len(plan.steps) * _STEP
        )

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        assert isinstance(prior, FactoredJoint)
        for block in in_blocks(turns, _block(_plan(prior))):
            yield _Eliminated(prior, block, self.device)


def _plan(prior: Joint) -> Elimination:
    if not isinstance(prior, FactoredJoint):
        raise InputError("The elimination engine needs a prior that is a product of factors.")
    if prior.elimination is None:
        raise TooLargeError("This prior is too dense for elimination.")
    return prior.elimination


_tree = memoised(TreeMessages.of)


def _block(plan: Elimination) -> int:
    """How many sets of evidence to eliminate at once."""
    return max(1, min(16 * BLOCK // plan.cost, 8192))


class _Eliminated(LocalPosteriors):
    def __init__(self, prior: FactoredJoint, turns: Sequence[Turn], device: torch.device) -> None:
        super().__init__(prior, turns, device)
        self._plan = _plan(prior)
        self.impossible = self._log_total.isneginf()

    @cached_property
    def _solved(self) -> tuple[Tensor, Tensor]:
        """ln Z and the marginals: in probabilities where that is safe, or else in logarithms."""
        if (tree := _tree(self._plan)) and (solved := tree.solve(self._heard().to(self.device))):
            return solved
        log_z, conditionals = self._plan.forward(self._evidence.to(self.device))
        return log_z, self._plan.marginals(conditionals)

    @cached_property
    def _log_z(self) -> Tensor:
        return self._solved[0].cpu()

    @cached_property
    def _by_member(self) -> Tensor:
        return self._solved[1].cpu()

    def mean(self, statistic: Statistic) -> Tensor:
        """A function of a few features is summed over their values, with each fixed in turn."""
        if not isinstance(statistic, Computed):
            return super().mean(statistic)
        kinds = statistic.kinds
        states, totals = self.prior.rows(statistic.kinds).states, []
        for classes in kinds.classes_of(states):
            evidence = self._evidence.clone()
            for i, chosen in zip(kinds.scope, classes, strict=True):
                evidence[i, : len(kinds.classes[i])][kinds.classes[i] != chosen] = -torch.inf
            log_z = self._plan.forward(evidence.to(self.device), keep=False)[0].cpu()
            totals.append((log_z.reshape(self._shape) + self._weights).logsumexp(1))
        return Rows(states, torch.stack(totals, -1)).mean(statistic.at(states)).transpose(1, 2)
