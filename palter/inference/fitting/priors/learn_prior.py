"""Fitting a prior to a table of states."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, warn, warn_unused
from palter._core.tensors import distinct_rows, real, zeros
from palter.inference.fitting.fit import row_labels
from palter.inference.fitting.priors import prior_families, row_weights
from palter.inference.fitting.priors.bayesian_prior import (
    PriorFit,
    ising_posterior,
    tables_posterior,
)
from palter.inference.fitting.priors.bootstrap import BootstrapFit, bootstrap
from palter.inference.fitting.priors.copula_family import fit_copula
from palter.inference.fitting.priors.gaps import filled_rows
from palter.inference.fitting.priors.gaussian_family import continuous_space, fit_gaussian
from palter.inference.fitting.priors.prior_families import (
    ConditionalTables,
    best_fitting,
)
from palter.inference.sampling.settings import Settings
from palter.models.priors.fit_record import FitRecord, tallies_of
from palter.models.priors.prior import Prior
from palter.models.priors.rows import RowsPrior
from palter.states.completions import Completions
from palter.states.features import FeatureSpace, has_gaps
from palter.states.tables import coding, column_features

#: The families that take numbers and text with many values, and all the families.
FOR_NUMBERS = ("independent", "rows", "copula")
FAMILIES = ("table", "tree", "ising", *FOR_NUMBERS, "gaussian")

_EM_STEPS, _EM_TOLERANCE = 1000, 1e-7


def fit_prior(
    frame: pd.DataFrame,
    family: str | None = None,
    *,
    columns: Iterable[str] | None = None,
    weights: str | ArrayLike | None = None,
    pseudocount: float | None = None,
    missing: str = "warn",
    bayesian: bool = False,
    chains: int = 4,
    draws: int = 250,
    warmup: int = 100,
    seed: int | None = 0,
    progress: bool = True,
    population: bool = False,
) -> Prior:
    """Fit a prior to a table with a row for each case and a column for each feature.

    Args:
        frame: The table. Its empty cells are taken to be missing at random. The "rows" family fills
            each from the ten most similar rows, and the others sum over them.
        family: "table" gives each state (count + pseudocount / number of states) / (rows +
            pseudocount). "independent" keeps that table's marginals, "tree" its strongest pairs
            (Chow and Liu), and "ising" all pairs, which must be of yes/no features. "rows" draws
            one of the rows, and "copula" is a Gaussian copula with the table's own marginals. Those
            two and "independent" also take numbers and text with many values. "gaussian" is a
            `GaussianPrior`, for numbers alone. The default is
            "table", or "rows" for such a table.
        columns: The columns to use. By default, all.
        weights: How many cases each row stands for: a column's name, numbers in row order, or a
            Series that is matched by label. They also weigh every mean, fold, shuffle and
            resample over this table, or over any table that has their column. Whole numbers count
            as repeated rows, and any others as survey weights. For a Bayesian fit their sum is the
            sample size, so scale survey weights to it.
        pseudocount: How many imagined rows are spread evenly over all states, by default 1. There
            are none for "rows", "copula" and "gaussian", or in a table with numbers.
        missing: "warn" names any empty cells, "allow" accepts them, and "refuse" raises an error.
        bayesian: Whether to draw a posterior over priors too. The arguments below are for that.
        chains: The number of chains, at least 2.
        draws: The draws to keep from each chain.
        warmup: The steps to discard at the start of each chain, where the draws are not exact.
        seed: The same seed gives the same draws, the same fillings of empty cells, and a copula
            the same particles. `None` takes a fresh one.
        progress: Whether to show a progress bar.
        population: Whether the table is the whole world, and no sample of it. Results on its rows
            then have no error from the table.

    Returns:
        The prior. With `bayesian=True` it is a `PriorFit`, which also has `.idata` and `.draws(n)`.

    Notes:
        Where the states are too many to list, from 26 yes/no columns at the default memory limit,
        `"table"` is held as the rows and one uniform member. The numbers are the same, its draws
        are the bootstrap's, and it may have no empty cell.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> houses = pd.DataFrame({"large": [1, 1, 1, 0, 0], "garden": [1, 1, 0, 0, 0]})
        >>> both = {"large": True, "garden": True}
        >>> round(pt.fit_prior(houses, pseudocount=0).prob(both), 2)
        0.4
        >>> round(pt.fit_prior(houses, "independent", pseudocount=0).prob(both), 2)
        0.24
        >>> counts = pd.DataFrame({"large": [True, False], "sold": [30, 10]})
        >>> round(pt.fit_prior(counts, weights="sold", pseudocount=0).prob({"large": True}), 2)
        0.75
    """
    coding.require_frame(frame, "The table")
    checks.choice(missing, "choice for missing", ["warn", "allow", "refuse"])
    settings = Settings("auto", chains, draws, warmup, 1000, seed, progress)
    if weights is None:
        row_weights.warn_of_counts(frame)
    cases = None if weights is None else row_weights.weights_of(frame, weights)
    frame = coding.select(frame, columns)
    if isinstance(weights, str):
        frame = frame.drop(columns=weights, errors="ignore")
    family, space = _family_and_space(frame, family, cases is not None)
    if family == "ising":
        prior_families.require_yes_no(space)
    codes = every_row = coding.encode_frame(frame, space)
    if (given := cases) is not None:
        frame, codes, cases = frame[given > 0], codes[real(given) > 0], given[given > 0]
    if missing == "refuse":
        coding.encode_states(frame, space)
    if missing == "warn" and (found := coding.empty_cells(frame, codes, space)):
        warn(f"{found} They are taken to be missing at random. Pass missing='allow' to agree.")
    if not keeps_marginals(family, space):
        pseudocount = checks.number(1 if pseudocount is None else pseudocount, "pseudocount", 0)
    elif pseudocount is not None and checks.number(pseudocount, "pseudocount", 0):
        warn_unused("pseudocount", f"the {family!r} prior keeps this table's own marginals")
        pseudocount = None
    record = FitRecord(
        family,
        pseudocount or 0.0,
        cases,
        tallies_of(every_row, space),
        settings.seed,
        categories=tuple(frame.select_dtypes("category")),
        weighted_by=weights if isinstance(weights, str) else None,
        population=bool(population),
        rows=every_row,
    )
    remembered = replace(record, weights=given)  # with the rows that have no weight
    prior = point_estimate(record, space, codes)._with(_record=remembered)
    if not bayesian:
        return prior
    patterns, place = distinct_rows(codes)
    counts = np.bincount(place.numpy(), cases)
    parents, kind = getattr(prior, "parents", {}), PriorFit
    if isinstance(prior, RowsPrior) or keeps_marginals(family, space):
        kind = BootstrapFit
        drawn = bootstrap(prior, patterns.numpy(), counts, record.pseudocount, settings)
    elif not pseudocount:
        raise InputError("A Bayesian fit needs a pseudocount above 0.")
    elif family == "ising":
        ways = Completions.of(space, patterns)
        drawn, prior = ising_posterior(space, ways, real(counts), settings)
    else:
        network = ConditionalTables.of(family, space, parents)
        ways = _completions(family, space, patterns)
        drawn = tables_posterior(network, prior, ways, real(counts), pseudocount, settings)
    rows = (patterns.int().numpy(), place.int().numpy(), row_labels(frame.index), cases)
    fit = kind(prior, family, parents, drawn, *rows)
    return fit._with(_record=remembered)._checked()


def point_estimate(record: FitRecord, space: FeatureSpace, codes: Tensor) -> Prior:
    """The best-fitting prior of a family, for `[row, feature]` codes."""
    family, cases = record.family, record.weights
    if family == "copula":
        return fit_copula(space, codes, record)
    if family == "gaussian":
        return fit_gaussian(space, codes.numpy(), cases)
    if family == "rows" and has_gaps(codes) and len(space) > 1:
        filled, shares, sources, donors = filled_rows(space, codes.numpy(), cases, record.seed)
        rows = RowsPrior(space.as_mapping(), filled, shares, record.pseudocount, sources)
        return rows._with(_donors=donors)
    unlistable = family == "table" and not space.fits_table(4) and not has_gaps(codes)
    if unlistable or keeps_marginals(family, space):
        rows = RowsPrior(space.as_mapping(), codes.numpy(), cases, record.pseudocount)
        return rows.with_dependence(0 if family == "independent" else 1)
    return _maximum_likelihood(record, space, codes)


def keeps_marginals(family: str, space: FeatureSpace) -> bool:
    """Whether the fit has exactly the table's marginals, and so no pseudocount."""
    by_columns = family == "independent" and space.has_numbers
    return by_columns or family in {"rows", "copula", "gaussian"}


def _family_and_space(
    frame: pd.DataFrame, family: str | None, weighted: bool
) -> tuple[str, FeatureSpace]:
    """The family that was asked for or that suits the table, and the features that it sees."""
    if family is not None:
        checks.choice(family, "family", FAMILIES)
    if family == "gaussian":
        return family, continuous_space(column_features.infer_space(frame, True, raw=True))
    raw = family in {"rows", "copula"} or column_features.is_raw(frame, weighted)
    family = family or ("rows" if raw else "table")
    try:
        return family, column_features.infer_space(frame, weighted, raw and family in FOR_NUMBERS)
    except coding.NotFeaturesError as error:
        if family in FOR_NUMBERS or not raw:
            raise
        raise coding.NotFeaturesError(
            error.cause,
            f"The {family!r} family takes no numbers, nor text with many values. Use family='rows' "
            "or 'copula', choose the features with columns=[...], or bin a column first. To keep "
            "one as it is, declare it with .astype('category').",
        ) from None


def _completions(family: str, space: FeatureSpace, patterns: Tensor) -> Completions:
    """The ways to fill in some rows. Independent features tell nothing of each other's gaps."""
    if family == "independent":
        return Completions(torch.arange(len(patterns)), patterns, len(patterns))
    return Completions.of(space, patterns)


def _maximum_likelihood(record: FitRecord, space: FeatureSpace, codes: Tensor) -> Prior:
    """The best-fitting prior, by expectation–maximisation, in one step if nothing is empty."""
    patterns, place = distinct_rows(codes)
    ways = _completions(record.family, space, patterns)
    counts = real(np.bincount(place.numpy(), record.weights))
    logs, weights = zeros(len(ways.rows)), real(math.inf)
    for _ in range(_EM_STEPS):
        earlier, weights = weights, counts[ways.rows] * ways.log_softmax(logs).exp()
        prior = best_fitting(record.family, space, ways.states, weights, record.pseudocount)
        complete = len(ways.rows) == ways.n
        if complete or (weights - earlier).abs().max() < _EM_TOLERANCE * counts.sum():
            return prior
        logs = prior._joint.log_weight(ways.states)
    warn(f"The fit had not settled after {_EM_STEPS:,} steps, as so much is missing.")
    return prior
