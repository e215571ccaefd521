"""A table's rows, each with the prior that scores it: its listener's own, or a held-out one."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._tables import coding
from palter.findings.causes import Analysis, Inquiry
from palter.findings.pitches import Pitches
from palter.findings.placebo import Placebo, as_states, shuffled_columns
from palter.findings.refitting import Refit, held_out_folds
from palter.models.binding import bind, with_prior
from palter.models.fit_record import tallies_of
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.speakers import Speaker
from palter.regret.given import unscorable

#: Where pitches come from: a function that makes a speaker for a listener, or else the listener who
#: is ready for a log, and the log's `[row, slot]` codes.
Source = Callable[[Listener], Speaker] | tuple[Listener, Tensor]


class Fold(NamedTuple):
    """The numbers of some rows, and the listener's prior and the world by which they are scored."""

    rows: np.ndarray
    prior: Prior
    world: Prior | None


@dataclass(frozen=True, eq=False)
class Trial:
    """A table's `[row, feature]` states, and the `parts` in which they are scored.

    `prior` is the listener's own. Without `folds` it scores every row, in one part.
    """

    inquiry: Inquiry
    prior: Prior
    states: Tensor
    folds: int | None
    parts: tuple[Fold, ...]

    @classmethod
    def of(cls, inquiry: Inquiry, prior: Prior, table: pd.DataFrame, folds: int | None) -> "Trial":
        states = coding.encode_states(table, inquiry.listener._space, gaps=True)
        if folds is not None:
            if checks.whole(folds, "folds", 2) > len(table):
                raise InputError(f"{folds} folds need as many rows, but there are {len(table)}.")
            if (refit := Refit.of(prior)) is None:
                raise InputError(
                    f"folds= fits the listener's prior again, but this {type(prior).__name__} did "
                    "not come from fit_prior. Leave folds= out, or fit the prior to the table."
                )
            own = refit.was_fitted_to(states, inquiry.listener._space)
            if refit.record.weights is not None and not own:
                raise InputError(
                    "folds= fits the listener's prior again, but its weights are those of another "
                    "table. Give the table that it was fitted to, or leave folds= out."
                )
        return cls._split(inquiry, prior, states, inquiry.rows(table)[1], folds)

    @classmethod
    def _split(
        cls, inquiry: Inquiry, prior: Prior, states: Tensor, kept: np.ndarray, folds: int | None
    ) -> "Trial":
        world, space = inquiry.world, inquiry.listener._space
        if folds is None or (refit := Refit.of(prior)) is None:
            return cls(inquiry, prior, states, None, (Fold(np.flatnonzero(kept), prior, world),))
        again = None if world is None else Refit.of(world)
        again = again if again and again.was_fitted_to(states, space) else None
        parts = (
            Fold(
                np.flatnonzero(kept & out),
                refit.without(out, states, space),
                again.without(out, states, space) if again else world,
            )
            for out in held_out_folds(len(states), folds, inquiry.seed)
            if (kept & out).any()
        )
        return cls(inquiry, prior, states, folds, tuple(parts))

    @property
    def rows(self) -> int:
        """How many rows are scored."""
        return sum(len(part.rows) for part in self.parts)

    def changing(self, **changes: Any) -> "Trial":
        """The same trial with some of the listener's arguments changed, but not its prior."""
        listener = self.inquiry.listener.replace(**changes)
        return replace(self, inquiry=replace(self.inquiry, listener=listener))

    def measure(
        self, source: Source, function: Callable[[Analysis, Pitches], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        """The `[..., row]` values that a function finds in each part, for all rows in order."""
        found = [function(*self._pitches(source, part)) for part in self.parts]
        order = np.concatenate([part.rows for part in self.parts]).argsort()
        return {
            name: torch.cat([each[name] for each in found], -1)[..., order] for name in found[0]
        }

    def causes(self, source: Source) -> dict[str, Tensor]:
        """What `Analysis.of` gives, for all rows."""
        return self.measure(source, Analysis.of)

    def regrets(self, source: Source) -> Tensor:
        """Each row's regret alone."""
        return self.measure(source, lambda each, said: {"regret": each.regret(said)})["regret"]

    def _pitches(self, source: Source, part: Fold) -> tuple[Analysis, Pitches]:
        inquiry, states = self.inquiry, self.states[part.rows]
        if isinstance(source, tuple):
            analysis = Analysis(inquiry, with_prior(source[0], part.prior), part.world)
            return analysis, analysis.logged(states, source[1][part.rows])
        listener = with_prior(inquiry.listener, part.prior)
        speaker = source(listener.replace())
        checks.instance(speaker, Speaker, "What a function in speakers returns")
        analysis = Analysis(inquiry, bind(listener, speaker=speaker), part.world)
        scorer, kinds = analysis.scorer, analysis.kinds
        return analysis, Pitches.of_speaker(speaker, scorer, states, kinds, inquiry.seed)

    def shuffled(self, n: int) -> Iterator["Trial"]:
        """The same trial of `n` tables, in which each column is shuffled on its own."""
        space, seed = self.inquiry.listener._space, self.inquiry.seed
        placebo = None if self.folds else Placebo.of(self.prior, self.states, space, seed)
        if placebo is None:
            prior = self.prior.independent() if n and not self.folds else self.prior
            tables = shuffled_columns(space, tallies_of(self.states, space), space.everything, seed)
            pairs = ((prior, columns) for columns in itertools.islice(tables, n))
        else:
            pairs = ((placebo.prior(a), b) for a, b in placebo.shuffles(n, space.everything))
        inquiry = replace(self.inquiry, world=None)
        for prior, columns in pairs:
            states = as_states(columns)
            kept = ~unscorable(self.inquiry.scorer, states).numpy()
            if kept.any():
                yield Trial._split(inquiry, prior, states, kept, self.folds)


def mean_and_error(values: Tensor) -> tuple[float, float]:
    """The mean of some rows' values, and its standard error, which is infinite for one row."""
    known = len(values) > 1 and bool(values.isfinite().all())
    return float(values.mean()), float(values.std()) / math.sqrt(len(values)) if known else math.inf
