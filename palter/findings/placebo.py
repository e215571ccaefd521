"""The control for a finding: the same tables with each column shuffled on its own."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palter._algebra.features import OMITTED, FeatureSpace
from palter.findings.refitting import Refit
from palter.inference.engines.cross_tables import Columns
from palter.models.fit_record import tallies_of
from palter.models.priors import Prior

#: Harms that vary by less than this share of their size do not vary, and z scores this close tie.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Placebo:
    """Shuffles of the table that a prior was fitted to, and of the table whose rows are scored.

    If these are one table, one shuffle serves as both. If not, each is shuffled by itself, so the
    prior is always fitted to as many rows as it really was. `scored` is then the second's tallies.
    """

    refit: Refit
    scored: tuple[np.ndarray, ...] | None
    seed: int

    @classmethod
    def of(cls, prior: Prior, states: Tensor, space: FeatureSpace, seed: int) -> "Placebo | None":
        """For `[row, feature]` states in `space`, or `None` if the prior was not fitted."""
        if (refit := Refit.of(prior)) is None:
            return None
        same = refit.was_fitted_to(states, space)
        return cls(refit, None if same else tallies_of(states, space), seed)

    def shuffles(self, n: int, positions: Iterable[int]) -> Iterator[tuple[Columns, Columns]]:
        """`n` times, these columns of the table to fit and of the table to score."""
        space, positions = self.refit.space, list(positions)
        fitted = shuffled_columns(space, self.refit.record.tallies, positions, self.seed)
        scored = self.scored and shuffled_columns(space, self.scored, positions, self.seed, 1)
        for columns in itertools.islice(fitted, n):
            yield columns, next(scored) if scored else columns

    def prior(self, columns: Columns) -> Prior:
        """The prior that the same steps would have made of a shuffled table."""
        return self.refit.prior(as_states(columns))


def shuffled_columns(
    space: FeatureSpace,
    tallies: Sequence[np.ndarray],
    positions: Iterable[int],
    seed: int,
    table: int = 0,
) -> Iterator[Columns]:
    """Endless shuffles of some columns. Each numbered `table` has shuffles of its own.

    A column starts sorted and is seeded by its name, so no order of rows or columns matters.
    """
    cells, generators = {}, {}
    for i in positions:
        cells[i] = np.repeat(np.arange(len(tallies[i])) + OMITTED, tallies[i])
        name = zlib.crc32(space[i].name.encode(errors="replace"))
        generators[i] = np.random.default_rng([table, name, seed])
    while True:
        yield {i: generators[i].permutation(cells[i]) for i in cells}


def as_states(columns: Columns) -> Tensor:
    """All the columns of a shuffle, as `[row, feature]`."""
    return torch.from_numpy(np.stack(list(columns.values()), 1))


def p_values(real: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """For `[claim]` harms, how often the largest z score of a `[shuffle, claim]` is as large.

    The real table is counted among the shuffles, which makes the test exact, and taking the largest
    corrects for the number of claims (Westfall and Young's max-T).
    """
    harms = np.vstack([real, shuffled]).clip(max=1e100)  # the "log" reward can be infinite
    mean, deviation = harms.mean(0), harms.std(0)
    z = (harms - mean) / np.where(deviation > _ROUNDING * mean, deviation, np.inf)
    lower = np.searchsorted(np.sort(z[1:].max(1)), z[0] - _ROUNDING)
    return (len(harms) - lower) / len(harms)
