"""The control for a finding: the same tables with each column shuffled on its own."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palter._algebra.features import OMITTED, FeatureSpace
from palter.inference.engines.cross_tables import Columns
from palter.inference.fitting.priors.learn_prior import point_estimate
from palter.models.fit_record import FitRecord, tallies_of
from palter.models.priors import DependencePrior, Prior

#: Harms that vary by less than this share of their size do not vary, and z scores this close tie.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Placebo:
    """Shuffles of the table that a prior was fitted to, and of the table whose rows are scored.

    If these are one table, one shuffle serves as both. If not, each is shuffled by itself, so the
    prior is always fitted to as many rows as it really was. `scored` is then the second's tallies.
    """

    space: FeatureSpace
    record: FitRecord
    dependences: tuple[float, ...]
    scored: tuple[np.ndarray, ...] | None
    seed: int

    @classmethod
    def of(cls, prior: Prior, states: Tensor, space: FeatureSpace, seed: int) -> "Placebo | None":
        """For `[row, feature]` states in `space`, or `None` if the prior was not fitted."""
        dependences: tuple[float, ...] = ()
        while isinstance(prior, DependencePrior) and prior._record is None:
            dependences, prior = (prior.dependence, *dependences), prior.prior
        if (record := prior._record) is None:
            return None
        scored = tallies_of(states, space)
        same = all(map(np.array_equal, scored, record.tallies))
        return cls(prior._space, record, dependences, None if same else scored, seed)

    def shuffles(self, n: int, positions: Iterable[int]) -> Iterator[tuple[Columns, Columns]]:
        """`n` times, these columns of the table to fit and of the table to score."""
        fitted = {i: self._shuffled(i, self.record.tallies[i], 0) for i in positions}
        scored = self.scored and {i: self._shuffled(i, self.scored[i], 1) for i in fitted}
        for _ in range(n):
            columns = {i: next(each) for i, each in fitted.items()}
            yield columns, {i: next(each) for i, each in scored.items()} if scored else columns

    def _shuffled(self, position: int, tally: np.ndarray, table: int) -> Iterator[np.ndarray]:
        """A column starts sorted and is seeded by name, so no order of rows or columns matters."""
        name = zlib.crc32(self.space[position].name.encode(errors="replace"))
        generator = np.random.default_rng([table, name, self.seed])
        cells = np.repeat(np.arange(len(tally)) + OMITTED, tally)
        while True:
            yield generator.permutation(cells)

    def prior(self, columns: Columns) -> Prior:
        """The prior that the same steps would have made of a shuffled table."""
        prior = point_estimate(self.record, self.space, as_states(columns))
        for dependence in self.dependences:
            prior = prior.with_dependence(dependence)
        return prior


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
