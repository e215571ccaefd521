"""The folds, shuffles and resamples of a table, each with the priors that are fitted to it."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.tensors import real
from palter.models.priors.prior import Prior
from palter.models.priors.rows import RowsPrior
from palter.regret.coded_table import CodedTable, Refit
from palter.regret.resampling.batch import stackable

#: The most resamples, shuffles or repeats that any verb takes.
MOST_REPEATS = 10_000
#: A batch of resamples holds at most so many weights, and so many resamples.
_MOST_WEIGHTS, _MOST_IN_A_BATCH = 1 << 20, 50
#: A table of counts with more cases than this is scaled down to so many before it is shuffled.
_MOST_CASES = 200_000


def check_repeats(given: object, what: str, least: int = 0) -> int:
    """Check a count of resamples, shuffles or repeats."""
    if (count := checks.whole(given, what, least)) > MOST_REPEATS:
        raise InputError(f"{what} is {count:,}, and the limit is {MOST_REPEATS:,}. Ask for fewer.")
    return count


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows to score, under each of a batch of `[cell, row]` weights.

    `priors` holds the listener's prior in each cell, or one prior for all cells. So does `worlds`,
    unless no world was given.
    """

    table: CodedTable
    weights: Tensor
    priors: Sequence[Prior]
    worlds: Sequence[Prior] = ()

    @classmethod
    def of(cls, table: CodedTable, prior: Prior, world: Prior | None = None) -> "Split":
        """A table as it is, in one cell."""
        return cls(table, real(table.weights)[None], [prior], [] if world is None else [world])

    @property
    def prior(self) -> Prior:
        return self.priors[0]

    @property
    def world(self) -> Prior | None:
        return self.worlds[0] if self.worlds else None

    def only(self, kept: np.ndarray) -> "Split":
        """The rows that a mask keeps, with the same priors."""
        return replace(self, table=self.table.only(kept), weights=self.weights[:, kept])

    def in_batches(self, batched: bool) -> Iterator["Split"]:
        """The split whole, if it has one listener or they can be `batched`, or else each cell."""
        if batched or max(len(self.priors), len(self.worlds)) == 1:
            yield self
            return
        for cell, weights in enumerate(self.weights.split(1)):
            priors, worlds = (e[cell : cell + 1] or e for e in (self.priors, self.worlds))
            yield Split(self.table, weights, priors, worlds)


def resample(
    whole: Split, *, folds: int = 0, shuffles: int = 0, resamples: int = 0, seed: int = 0
) -> Iterator[Split]:
    """Other tables that might have been, each with the priors that it would have given.

    Args:
        whole: The table, with the listener's prior and any world.
        folds: Deal the cases into so many parts, and give each with a prior fitted to the others.
        shuffles: So many times, shuffle each column on its own, which leaves no correlation but
            chance. A prior that was not fitted is replaced by its independent one.
        resamples: So many times, give the cases Dirichlet weights (Rubin's Bayesian bootstrap).
            These come many to a batch. A prior is fitted again if it was fitted to this table.
        seed: The same seed gives the same tables.
    """
    if folds:
        yield from _folds(whole, folds, seed)
    if shuffles:
        yield from itertools.islice(_shuffles(whole, seed), shuffles)
    if resamples:
        yield from _resamples(whole, resamples, seed)


def deal(cases: np.ndarray, folds: int, seed: int) -> Iterator[np.ndarray]:
    """For each of some random folds, how many of each row's cases it holds out."""
    random = np.random.default_rng(seed)
    if cases.max() > 1:
        yield from random.multinomial(cases.astype(int), np.full(folds, 1 / folds)).T
    else:
        fold = random.permutation(len(cases)) % folds
        yield from ((fold == each) * cases for each in range(folds))


def _folds(whole: Split, folds: int, seed: int) -> Iterator[Split]:
    table = whole.table
    refits = Refit.of(whole.prior), Refit.to(table, whole.world)
    for held in deal(table.cases, folds, seed):
        if held.any() and len(rest := table.with_cases(table.cases - held)):
            prior, world = (refit and refit.prior(rest) for refit in refits)
            yield Split.of(table.with_cases(held), prior or whole.prior, world or whole.world)


def _shuffles(whole: Split, seed: int) -> Iterator[Split]:
    table, refit = whole.table, Refit.of(whole.prior)
    if refit is None:
        independent = whole.prior.independent()
        yield from (Split.of(each, independent) for each in _shuffled(table, seed))
    elif Refit.to(table, whole.prior):
        yield from (Split.of(each, refit.prior(each)) for each in _shuffled(table, seed))
    else:  # The prior has a table of its own, and so is fitted to as many rows as it really was.
        fitted = _shuffled(refit.table(table.space), seed)
        for own, scored in zip(fitted, _shuffled(table, seed, 1), strict=True):
            yield Split.of(scored, refit.prior(own))


def _shuffled(table: CodedTable, seed: int, stream: int = 0) -> Iterator[CodedTable]:
    """Endless shuffles of a table's cases.

    A column starts sorted and is seeded by its name, so no order of rows or columns matters.
    """
    scale = min(1.0, max(_MOST_CASES, len(table)) / table.cases.sum())
    copies = np.ceil(table.cases * scale).astype(int)
    columns = np.sort(table.states.numpy().repeat(copies, 0).T)
    weights = np.sort((table.weights / copies.clip(min=1)).repeat(copies))
    names = (zlib.crc32(name.encode(errors="replace")) for name in table.space.names)
    generators = [np.random.default_rng([stream, name, seed]) for name in names]
    while True:
        cells = [each.permutation(c) for each, c in zip(generators, columns, strict=True)]
        states, rows = torch.from_numpy(np.stack(cells, 1)), np.arange(len(weights))
        yield CodedTable(table.space, states, weights, np.ones(len(weights)), rows)


def _resamples(whole: Split, resamples: int, seed: int) -> Iterator[Split]:
    table, random = whole.table, np.random.default_rng([seed, 2])
    given = [*whole.priors, *whole.worlds]
    refits = [Refit.to(table, each) for each in given]
    together = all(stackable(p._joint) for p, refit in zip(given, refits, strict=True) if refit)
    step = min(max(1, _MOST_WEIGHTS // len(table)), _MOST_IN_A_BATCH) if together else 1
    for first in range(0, resamples, step):
        shape = min(step, resamples - first), len(table)
        weights = random.standard_gamma(table.cases, shape) * table.weights / table.cases.clip(1)
        weights *= table.weights.sum() / weights.sum(1, keepdims=True)
        priors = [
            [prior] if refit is None else _refitted(refit, table, weights)
            for prior, refit in zip(given, refits, strict=True)
        ]
        yield Split(table, real(weights), *priors)


def _refitted(refit: Refit, table: CodedTable, weights: np.ndarray) -> list[Prior]:
    """The prior for each of `[cell, row]` weights. Priors that are those rows share them."""
    fit = Refit(refit.fitted, refit.record).prior
    own = fit(table)
    priors = (
        own._reweighted(each / table.weights)
        if isinstance(own, RowsPrior)
        else fit(replace(table, weights=each))
        for each in weights
    )
    return [refit.changed(each)._with(_resampled=True) for each in priors]
