"""Making a prior again, by the same steps, of other rows: a shuffled table, or a training set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from palter._algebra.features import FeatureSpace
from palter.inference.fitting.priors.learn_prior import point_estimate
from palter.models.fit_record import FitRecord, tallies_of
from palter.models.priors import DependencePrior, Prior, TiltedPrior


@dataclass(frozen=True, eq=False)
class Refit:
    """How a prior was made: the `record` of its fit, and the `steps` that then changed it."""

    space: FeatureSpace
    record: FitRecord
    steps: tuple[DependencePrior | TiltedPrior, ...] = ()

    @classmethod
    def of(cls, prior: Prior) -> "Refit | None":
        """`None` if the prior did not come from `fit_prior`."""
        steps: tuple[DependencePrior | TiltedPrior, ...] = ()
        while isinstance(prior, DependencePrior | TiltedPrior) and prior._record is None:
            steps, prior = (prior, *steps), prior.prior
        return None if prior._record is None else cls(prior._space, prior._record, steps)

    def was_fitted_to(self, states: Tensor, space: FeatureSpace) -> bool:
        """Whether each column of `[row, feature]` states has the cells of the fitted table's."""
        return all(map(np.array_equal, tallies_of(states, space), self.record.tallies))

    def prior(self, states: Tensor) -> Prior:
        """The prior that the same steps make of these `[row, feature]` states."""
        prior = point_estimate(self.record, self.space, states)
        for step in self.steps:
            if isinstance(step, TiltedPrior):
                prior = prior.tilted(step.beliefs)
            else:
                prior = prior.with_dependence(step.dependence)
        return prior

    def without(self, held_out: np.ndarray, states: Tensor, space: FeatureSpace) -> Prior:
        """The prior of a table's other rows. Any weights in the record must be that table's."""
        weights = self.record.weights
        record = replace(self.record, weights=None if weights is None else weights[~held_out])
        return Refit(space, record, self.steps).prior(states[~held_out])


def held_out_folds(rows: int, folds: int, seed: int) -> Iterator[np.ndarray]:
    """For each of some random folds of equal size, a mask of the rows that it holds out."""
    fold = np.random.default_rng(seed).permutation(rows) % folds
    return (fold == each for each in range(folds))
