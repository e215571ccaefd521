"""Choosing an engine."""

from dataclasses import dataclass
from typing import Any

import torch

from palter._algebra.gibbs import MCMC
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.large import SampledJoint
from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter.inference.engines.engine import Engine, Job, Quote, Truth
from palter.inference.engines.enumeration import PyroEngine
from palter.inference.engines.full_table import ExactEngine
from palter.inference.engines.kronecker import KroneckerEngine
from palter.inference.engines.local_evidence import EliminationEngine, MCMCEngine

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (ExactEngine, KroneckerEngine, EliminationEngine, MCMCEngine, PyroEngine)
}

#: An `engine=` argument: "auto", an engine's name, or settings for MCMC.
EngineChoice = str | MCMC
Device = str | torch.device


@dataclass(frozen=True)
class Planner:
    """The user's `engine=` and `device=`, checked."""

    name: str = "auto"
    settings: MCMC | None = None
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @classmethod
    def of(cls, engine: Any = "auto", device: Any = "cpu") -> "Planner":
        try:
            torch.zeros(1, dtype=torch.float64, device=device).cpu()
        except (AssertionError, ImportError, RuntimeError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"Cannot compute in float64 on the device {device!r}: {cause}"
            ) from None
        if isinstance(engine, MCMC):
            return cls(MCMCEngine.name, engine, torch.device(device))
        return cls(checks.choice(engine, "engine", ["auto", *ENGINES]), None, torch.device(device))

    @property
    def surveys(self) -> bool:
        return self.name == "auto" or ENGINES[self.name].surveys

    def prior(self, joint: Joint) -> Joint:
        """The prior as this engine sees it. Under MCMC its own marginals are sampled too."""
        if isinstance(joint, SampledJoint) and self.settings is None:
            return joint.afresh()
        if self.name != MCMCEngine.name:
            return joint
        if joint.replicas and not isinstance(joint, SampledJoint):
            raise InputError("MCMC cannot carry the error of this prior. Use engine='auto'.")
        return SampledJoint.of(joint.space, joint.factors, self.settings or MCMC())

    def __call__(self, job: Job, truth: Truth | None = None) -> tuple[Engine, Quote]:
        """The named engine, or for "auto" the cheapest, with its quote."""
        names = list(ENGINES) if self.name == "auto" else [self.name]
        if self.name == "auto" and isinstance(job.prior, SampledJoint):
            names = [MCMCEngine.name]
        engines = [ENGINES[name](self.device) for name in names]
        quotes = [(engine, engine.quote(job, truth)) for engine in engines]
        engine, quote = min(quotes, key=lambda each: each[1].seconds)
        if quote.refusal:
            raise (TooLargeError if quote.too_large else InputError)(quote.refusal)
        return engine, quote
