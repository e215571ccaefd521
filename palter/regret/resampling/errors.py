"""The error of an estimate that comes of the table being a sample."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from palter._core.display import progress_bar
from palter._core.errors import warn
from palter._core.replicas import Z
from palter._core.tensors import real, zeros
from palter.regret.coded_table import CodedTable, Refit
from palter.regret.resampling.splits import Split, resample

#: The folds that show how far a listener has memorised its rows.
FOLDS = 5
#: With fewer cases than this, resamples say nothing of the error.
FEWEST_CASES = 10


@dataclass(frozen=True)
class Sums:
    """Weighted sums over rows, as `[..., cell]`, and the weights' own sums, which broadcast."""

    values: Tensor
    weights: Tensor

    @classmethod
    def of(cls, values: Tensor, weights: Tensor) -> "Sums":
        """From `[..., cell, row]` values. A row with no weight adds nothing, even if infinite."""
        return cls((values * weights).masked_fill_(weights == 0, 0.0).sum(-1), weights.sum(-1))

    @property
    def mean(self) -> Tensor:
        return self.values / self.weights

    @staticmethod
    def pooled(parts: Iterable["Sums"]) -> "Sums":
        """The sums over the rows of all the parts."""
        values, weights = zip(*((each.values, each.weights) for each in parts), strict=True)
        return Sums(sum(values, zeros()), sum(weights, zeros()))


@dataclass(frozen=True)
class Resampled:
    """An estimate on a table's own rows, over held-out folds, and in each resample.

    Each is `[..., 1]`, but for `resampled`, which is `[..., resample]`. The difference between two
    estimates is paired, if they share a seed.
    """

    own: Tensor
    held_out: Tensor
    resampled: Tensor

    @classmethod
    def of(
        cls,
        measure: Callable[[Split], Sums],
        whole: Split,
        resamples: int,
        seed: int,
        own: Sums | None = None,
        held_out: Sums | None = None,
    ) -> "Resampled":
        """Repeat a measurement. Give the `own` or the `held_out` sums if they are known."""
        estimate = (own or measure(whole)).mean
        if is_population(whole):
            return cls(estimate, estimate, estimate)
        gapless = Refit.to(whole.table, whole.prior) is None
        if not (gapless or held_out):
            held_out = Sums.pooled(map(measure, resample(whole, folds=FOLDS, seed=seed)))
        again = []
        with progress_bar("Resampling the table") as advance:
            for split in resample(whole, resamples=resamples, seed=seed):
                again.append(measure(split).mean)
                advance(len(split.weights) / resamples)
        elsewhere = estimate if gapless or held_out is None else held_out.mean
        return cls(estimate, elsewhere, torch.cat(again or [estimate], -1))

    @classmethod
    def stack(cls, each: Sequence["Resampled"]) -> "Resampled":
        """Several estimates, along a new first dimension."""
        fields = zip(*((one.own, one.held_out, one.resampled) for one in each), strict=True)
        return cls(*map(torch.stack, fields))

    def map(self, change: Callable[[Tensor], Tensor]) -> "Resampled":
        return Resampled(change(self.own), change(self.held_out), change(self.resampled))

    @property
    def error(self) -> Tensor:
        """The standard error, hypot(h, g) / 1.96, as `[...]`.

        h is the 95th percentile of |resampled − own|. g is the gap between the own rows and the
        held-out ones, which covers a listener who has memorised its rows. A few resamples tend to
        miss the tails, so h is widened as Student's t widens an interval: by 0.6% for 200 of them.
        """
        spread = np.quantile((self.resampled - self.own).abs().nan_to_num(math.inf), 0.95, -1)
        spread *= stdtrit(self.resampled.shape[-1], 0.975) / Z
        gap = (self.held_out - self.own)[..., 0]
        return (torch.hypot(real(spread), gap) / Z).nan_to_num(math.inf, math.inf)


def is_population(whole: Split) -> bool:
    """Whether a prior was fitted to this table with the word that it is the whole world."""
    refits = (Refit.to(whole.table, each) for each in (whole.prior, whole.world))
    return any(refit and refit.record.population for refit in refits)


def too_small(whole: Split, cases: float) -> bool:
    """Whether a sample has too few cases to tell any error. If so, a warning says it."""
    if small := cases < FEWEST_CASES and not is_population(whole):
        warn(
            f"There are only {cases:.0f} rows to score, too few to tell how far off a result may "
            f"be, so its error is infinite. That takes {FEWEST_CASES} rows. If these are the whole "
            "world, use fit_prior(table, population=True)."
        )
    return small


def error_over_rows(values: Tensor, table: CodedTable) -> Tensor:
    """The standard error of the mean of `[..., row]` values, for a listener who is as given."""
    weights, cases = real(table.weights / table.weights.sum()), real(table.cases)
    if (n := float(cases.sum())) < 2:
        return torch.full(values.shape[:-1], math.inf, dtype=torch.float64)
    squares = (values - (values @ weights)[..., None]) ** 2 @ (weights**2 / cases)
    return (squares * n / (n - 1)).sqrt().nan_to_num(math.inf, math.inf)


def difference(first: Tensor, second: Tensor) -> Tensor:
    """`first − second`, where two regrets that are equally infinite do not differ."""
    return torch.where(first == second, 0.0, first - second)
