"""The MCMC engine, for dense priors over many yes/no features."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.gibbs import WIDE
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.sampled import SampledJoint
from palter._algebra.likelihood import Turn
from palter._algebra.replicas import GROUPS
from palter._core.errors import InputError
from palter._core.limits import count, require_memory
from palter.inference.engines.engine import Engine, Job, Posteriors
from palter.inference.engines.local_evidence import (
    LocalPosteriors,
    batch_size,
    in_blocks,
    require_local,
)


class MCMCEngine(Engine):
    """Approximate, by Gibbs sampling. Its error is reported as `inference_se`."""

    name = "mcmc"

    def check(self, job: Job) -> None:
        require_local(job, self.name)
        if not isinstance(job.prior, SampledJoint):
            raise InputError("MCMC was not asked for.")
        if job.assumed.members > 1:
            raise InputError("MCMC cannot serve a listener who assumes a population.")
        batch = int(batch_size(job))
        kept = batch * len(job.prior.space) * GROUPS // 2
        require_memory(kept, f"MCMC for {count(batch)} posteriors", "Use fewer.")

    def seconds(self, job: Job) -> float:
        assert isinstance(job.prior, SampledJoint)
        return job.prior.gibbs.seconds(batch_size(job), job.prior.gibbs.for_posteriors)

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        assert isinstance(prior, SampledJoint)
        settings = prior.gibbs.for_posteriors
        chains = min(2 * WIDE, 2**27 // (settings.draws * len(prior.space)))
        for block in in_blocks(turns, chains // settings.chains):
            yield _Sampled(prior, block, self.device)


class _Sampled(LocalPosteriors):
    prior: SampledJoint

    def __init__(self, prior: SampledJoint, turns: Sequence[Turn], device: torch.device) -> None:
        super().__init__(prior, turns, device)
        fields = self.prior.gibbs.fields[:, None]
        ruled_out = self._evidence.isneginf() | torch.stack(
            [fields == math.inf, fields == -math.inf], 1
        )
        self.impossible = ruled_out.all(1).any(0).reshape(self._shape)[:, 0]

    @cached_property
    def _estimated(self) -> tuple[Tensor, Tensor]:
        """Evidence that tells nothing gets the prior's own estimates, so it has no regret."""
        prior, evidence = self.prior, self._evidence
        marginals, log_z = prior.gibbs.estimates(evidence.to(self.device)).under(prior.shares)
        before, log_before = prior.estimates.under(prior.shares)
        flat = (evidence[:, 0] == evidence[:, 1]).all(0)
        return before.where(flat, marginals), (log_before + evidence[:, 0].sum(0)).where(
            flat, log_z
        )

    @property
    def _log_z(self) -> Tensor:
        gibbs = self.prior.gibbs
        gibbs.check_evidence(gibbs.estimates(self._evidence.to(self.device)))
        return self._estimated[1]

    @property
    def _by_member(self) -> Tensor:
        return self._estimated[0]
