"""The options that every sampler shares."""

from dataclasses import dataclass
from typing import Any

from palter._core import checks
from palter._core.errors import warn_unused
from palter._core.limits import count, require_memory

#: The defaults of `warmup` and `steps`.
WARMUP, STEPS = 100, 2000


@dataclass
class Settings:
    """How to sample: the options that `fit_speaker` documents."""

    method: str
    chains: int
    draws: int
    warmup: int
    steps: int
    seed: Any
    progress: bool

    def __post_init__(self) -> None:
        checks.choice(self.method, "method", ["auto", "importance", "nuts", "svi", "exact"])
        self.chains = checks.whole(self.chains, "chains", 2)
        self.draws = checks.whole(self.draws, "draws", 10)
        self.warmup = checks.whole(self.warmup, "warmup", 20)
        self.steps = checks.whole(self.steps, "steps", 100)
        self.seed = checks.seed(self.seed)

    @property
    def total(self) -> int:
        """The number of draws in all chains together."""
        return self.chains * self.draws

    def warn_of_unused(self, method: str) -> None:
        """Warn of a setting that was changed for one sampler, when the other `method` ran."""
        ran = {"nuts": "NUTS", "importance": "importance sampling"}.get(method)
        if ran and self.steps != STEPS:
            warn_unused("steps", f"it is for SVI, and {ran} ran. Set draws=, or method='svi'")
        if method == "svi" and self.warmup != WARMUP:
            warn_unused("warmup", "it is for NUTS, and SVI ran. Set steps=, or method='nuts'")

    def require_room(self, parameters: int) -> None:
        """Refuse if the draws of this many parameters would not fit in memory."""
        require_memory(
            3 * self.total * parameters,
            f"Keeping {self.total:,} draws of {count(parameters)} parameters",
            "Use a smaller family, or fewer draws.",
        )
