"""Choosing an engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from palter._algebra.gibbs import MCMC
from palter._algebra.joints.building import as_factored
from palter._algebra.joints.drawn import with_rows
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.joints.sampled import SampledJoint
from palter._algebra.joints.sparse import SparseJoint
from palter._algebra.menu import Menu
from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter.inference.engines.elimination import EliminationEngine
from palter.inference.engines.engine import Engine, Job, Posteriors
from palter.inference.engines.enumeration import PyroEngine
from palter.inference.engines.full_table import ExactEngine
from palter.inference.engines.kronecker import KroneckerEngine
from palter.inference.engines.mcmc import MCMCEngine
from palter.inference.engines.members import MixtureEngine
from palter.inference.engines.rows import RowsEngine

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (
        ExactEngine,
        KroneckerEngine,
        EliminationEngine,
        RowsEngine,
        MixtureEngine,
        MCMCEngine,
        PyroEngine,
    )
}

#: An `engine=` argument: "auto", an engine's name, or settings for MCMC.
EngineChoice = str | MCMC
Device = str | torch.device

#: Elimination takes a pass for each combination of values that a statistic reads, up to this many.
_FEW_VALUES = 256
#: The seconds that it is worth to know the effective sample size.
_WORTH_A_WARNING = 0.5


@dataclass(frozen=True)
class Chooser:
    """Picks the engine for each job, within what the user's `engine=` and `device=` allow."""

    name: str = "auto"
    settings: MCMC | None = None
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @classmethod
    def of(cls, engine: Any = "auto", device: Any = "cpu") -> "Chooser":
        device = checks.device(device, torch.float64)
        if isinstance(engine, MCMC):
            return cls(MCMCEngine.name, engine, device)
        return cls(checks.choice(engine, "engine", ["auto", *ENGINES]), None, device)

    def can_survey(self, job: Job) -> bool:
        """Whether some allowed engine can sum over all utterances at once."""
        if self.name not in {"auto", RowsEngine.name, MixtureEngine.name}:
            return ENGINES[self.name].surveys
        try:
            self.choose(job)
        except (InputError, TooLargeError):
            return False
        return True

    def prior(self, job: Job) -> Joint:
        """The job's prior as this engine sees it.

        If the job reads several features together, and their rows cannot be listed, that is a
        sample of the prior. Under MCMC its own marginals are sampled too.
        """
        joint, kinds = job.prior, job.kinds
        if not job.assumed.local:
            joint = with_rows(joint, kinds & job.assumed.told_apart)
        elif not isinstance(joint, SparseJoint) or kinds.size > _FEW_VALUES:
            joint = with_rows(joint, kinds)
        if isinstance(joint, SampledJoint) and self.settings is None:
            return joint.afresh()
        if self.name == EliminationEngine.name:
            return as_factored(joint)
        if self.name != MCMCEngine.name:
            return joint
        if joint.replicas and not isinstance(joint, SampledJoint):
            raise InputError("MCMC cannot carry the error of this prior. Use engine='auto'.")
        return SampledJoint.of(joint.space, as_factored(joint).factors, self.settings or MCMC())

    def choose(self, job: Job) -> tuple[Engine, float]:
        """The named engine, or for "auto" the cheapest that can do the job, with its seconds.

        If none can, the error is that of the one that suits the prior best.
        """
        names = list(ENGINES) if self.name == "auto" else [self.name]
        if self.name == "auto" and isinstance(job.prior, SampledJoint):
            names = [MCMCEngine.name]
        elif isinstance(job.prior, MixtureJoint):
            names.sort(key=lambda name: name != MixtureEngine.name)
        able, refusals = [], []
        for engine in (ENGINES[name](self.device) for name in names):
            try:
                engine.check(job)
            except (InputError, TooLargeError) as refusal:
                refusals.append(refusal)
            else:
                able.append((engine, engine.seconds(job)))
        if not able:
            raise refusals[0]
        # Only an engine that weighs the draws can warn of a posterior that rests on few of them.
        drawn = isinstance(job.prior, MixtureJoint) and job.prior.sampled and job.speaker is None
        watching = {RowsEngine.name, MixtureEngine.name}
        return min(able, key=lambda e: e[1] - _WORTH_A_WARNING * (drawn and e[0].name in watching))

    def condition_on_menu(self, job: Job, menu: Menu) -> Iterator[tuple[Tensor, Posteriors]]:
        """The posteriors after each utterance of a menu, in blocks, with their places in it."""
        return self.choose(job)[0].update_menu(job, menu)
