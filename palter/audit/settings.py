"""What an audit depends on, besides its table and the buyer's task."""

from dataclasses import dataclass

#: The chance that an audit announces a finding where there is none.
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class AuditSettings:
    epsilon: float = 0.1
    max_statements: int = 1
    min_regret: float = 0.05
    shuffles: int = 200
    resamples: int = 200
    seed: int = 0

    @property
    def controls(self) -> int:
        """The shuffles for a test of harm on average. With 59, p can be a third of 0.05."""
        return 59 if self.shuffles else 0
