"""Fitting a prior to a table of states."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._algebra.completions import Completions
from palter._algebra.features import FeatureSpace, has_gaps
from palter._algebra.tensors import distinct_rows, real, seeded, zeros
from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError, warn, warn_unused
from palter._core.limits import require_memory
from palter._tables import coding, column_features
from palter.inference.fitting.fit import Run, row_labels
from palter.inference.fitting.priors import prior_families, row_weights
from palter.inference.fitting.priors.bayesian_prior import PriorFit
from palter.inference.fitting.priors.bootstrap import BootstrapFit, bootstrap
from palter.inference.fitting.priors.copula_family import fit_copula
from palter.inference.fitting.priors.gaps import filled_rows
from palter.inference.fitting.priors.prior_families import ConditionalTables, all_pairs
from palter.inference.fitting.speech_log import tally
from palter.inference.sampling.density import Problem, Sites
from palter.inference.sampling.samplers import Sample, sample
from palter.inference.sampling.settings import Settings
from palter.models.fit_record import FitRecord, tallies_of
from palter.models.ising import spin_products
from palter.models.priors import Prior, TablePrior
from palter.models.rows import RowsPrior

#: The families that take numbers and text with many values, and all the families.
FOR_NUMBERS = ("independent", "rows", "copula")
FAMILIES = ("table", "tree", "ising", *FOR_NUMBERS)

_EM_STEPS, _EM_TOLERANCE = 1000, 1e-7
_MOST_FOR_BAYESIAN_ISING = 12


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
            two and "independent" also take numbers and text with many values. The default is
            "table", or "rows" for such a table.
        columns: The columns to use. By default, all.
        weights: How many cases each row stands for: a column's name, numbers in row order, or a
            Series that is matched by label. They also weigh every mean, fold, shuffle and
            resample over this table, or over any table that has their column. Whole numbers count
            as repeated rows, and any others as survey weights. For a Bayesian fit their sum is the
            sample size, so scale survey weights to it.
        pseudocount: How many imagined rows are spread evenly over all states, by default 1. There
            are none for "rows" and "copula", or in a table with numbers.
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
    settings = Settings.of("auto", chains, draws, warmup, 1000, seed, progress)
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
    parents, kind = getattr(prior, "parents", {}), PriorFit
    if isinstance(prior, RowsPrior) or keeps_marginals(family, space):
        counts, kind = np.bincount(place.numpy(), cases), BootstrapFit
        drawn = bootstrap(prior, patterns.numpy(), counts, record.pseudocount, settings)
    elif not pseudocount:
        raise InputError("A Bayesian fit needs a pseudocount above 0.")
    elif family == "ising":
        drawn, prior = _Observations.of(record, space, patterns, place).ising_posterior(settings)
    else:
        drawn, prior = _Observations.of(record, space, patterns, place).network_posterior(
            ConditionalTables.of(family, space, parents), prior, settings
        )
    rows = (patterns.int().numpy(), place.int().numpy(), row_labels(frame.index), cases)
    fit = kind(prior, family, parents, Run.of(drawn, settings), *rows)
    fit._check_mixing()
    return fit._with(_record=remembered)


def point_estimate(record: FitRecord, space: FeatureSpace, codes: Tensor) -> Prior:
    """The best-fitting prior of a family, for `[row, feature]` codes."""
    family, cases = record.family, record.weights
    if family == "copula":
        return fit_copula(space, codes, record)
    if family == "rows" and has_gaps(codes):
        filled, shares, sources, donors = filled_rows(space, codes.numpy(), cases, record.seed)
        rows = RowsPrior(space.as_mapping(), filled, shares, record.pseudocount, sources)
        return rows._with(_donors=donors)
    unlistable = family == "table" and not space.fits_table(4) and not has_gaps(codes)
    if unlistable or keeps_marginals(family, space):
        rows = RowsPrior(space.as_mapping(), codes.numpy(), cases, record.pseudocount)
        return rows.with_dependence(0 if family == "independent" else 1)
    return _Observations.of(record, space, *distinct_rows(codes)).estimate()


def keeps_marginals(family: str, space: FeatureSpace) -> bool:
    """Whether the fit has exactly the table's marginals, and so no pseudocount."""
    return family in {"rows", "copula"} or (family == "independent" and space.has_numbers)


def _family_and_space(
    frame: pd.DataFrame, family: str | None, weighted: bool
) -> tuple[str, FeatureSpace]:
    """The family that was asked for or that suits the table, and the features that it sees."""
    if family is not None:
        checks.choice(family, "family", FAMILIES)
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


@dataclass(frozen=True)
class _Observations:
    """A table's distinct rows, with their `counts` and the `ways` to fill in their empty cells."""

    family: str
    space: FeatureSpace
    ways: Completions
    counts: Tensor
    pseudocount: float

    @classmethod
    def of(
        cls, record: FitRecord, space: FeatureSpace, patterns: Tensor, place: Tensor
    ) -> "_Observations":
        """From the distinct rows, and each row's `place` among them."""
        # Independent features tell nothing of each other's empty cells, which so stay empty.
        ways = (
            Completions(torch.arange(len(patterns)), patterns, len(patterns))
            if record.family == "independent"
            else Completions.of(space, patterns)
        )
        cases = record.weights
        counts = tally(place, len(patterns)) if cases is None else place.bincount(real(cases))
        return cls(record.family, space, ways, counts, record.pseudocount)

    @property
    def complete(self) -> bool:
        return len(self.ways.rows) == self.ways.n

    def estimate(self) -> Prior:
        """The best-fitting prior, by expectation–maximisation, in one step if nothing is empty."""
        ways, logs = self.ways, zeros(len(self.ways.rows))
        weights = self.counts[ways.rows] * ways.log_softmax(logs).exp()
        prior = self._maximise(weights)
        if self.complete:
            return prior
        for _ in range(_EM_STEPS):
            logs = ways.log_softmax(prior._joint.log_weight(ways.states))
            earlier, weights = weights, self.counts[ways.rows] * logs.exp()
            prior = self._maximise(weights)
            if (weights - earlier).abs().max() < _EM_TOLERANCE * self.counts.sum():
                return prior
        warn(f"The fit had not settled after {_EM_STEPS:,} steps, as so much is missing.")
        return prior

    def _maximise(self, weights: Tensor) -> Prior:
        """The best-fitting prior, if each way to fill in a row had been seen `weights` times."""
        space, states = self.space, self.ways.states
        if self.family == "ising":
            return prior_families.ising(space, states, weights, self.pseudocount)
        tree = prior_families.chow_liu(space, states, weights) if self.family == "tree" else None
        network = ConditionalTables.of(self.family, space, tree)
        return network.prior(network.counts(states, weights, self.pseudocount))

    def network_posterior(
        self, network: ConditionalTables, estimate: Prior, settings: Settings
    ) -> tuple[Sample, Prior]:
        """Draws of the conditional tables, and the prior that stands for them, which is `estimate`.

        They are exact Dirichlet draws, or with empty cells a Gibbs sampler's, which draws the cells
        and the tables in turn. A fractional count is drawn as equal pieces of at most one case.
        """
        ways = self.ways
        settings.require_room(sum(self.space.size(a + b) for a, b in network.tables.values()))
        with seeded(settings.seed), progress_bar("Fitting", settings.progress) as advance:
            if self.complete:
                counts = network.counts(ways.states, self.counts, self.pseudocount)
                sites = {n: dist.Dirichlet(c).sample((settings.total,)) for n, c in counts.items()}
                return Sample("exact", sites), estimate
            pieces = self.counts.ceil()
            require_memory(8 * int(pieces.sum()), "Drawing the empty cells", "Use bayesian=False.")
            rows, kept = torch.repeat_interleave(pieces.long()), []
            shares = (self.counts / pieces)[rows]
            for _ in range(settings.chains):
                prior = estimate
                for step in range(-settings.warmup, settings.draws):
                    logs = prior._joint.log_weight(ways.states)
                    chosen = ways.draw(logs, rows, torch.rand(len(rows), dtype=torch.float64))
                    seen = chosen.bincount(shares, minlength=len(logs))
                    counts = network.counts(ways.states, seen, self.pseudocount)
                    tables = {name: dist.Dirichlet(c).sample() for name, c in counts.items()}
                    prior = network.prior(tables)
                    kept += [tables] * (step >= 0)
                    advance(1 / (settings.chains * (settings.warmup + settings.draws)))
        sites = {name: torch.stack([each[name] for each in kept]) for name in network.tables}
        return Sample("gibbs", sites), estimate

    def ising_posterior(self, settings: Settings) -> tuple[Sample, Prior]:
        """Draws of the fields and couplings under standard normal priors, and their mean prior.

        A mean of Ising priors is not itself an Ising prior, so it is given as a table.
        """
        space, ways = self.space, self.ways
        if len(space) > _MOST_FOR_BAYESIAN_ISING:
            raise TooLargeError(
                f"A Bayesian Ising fit takes at most {_MOST_FOR_BAYESIAN_ISING} features, not "
                f"{len(space)}. Use family='tree', or bayesian=False."
            )
        products, index = spin_products(space, all_pairs(space)).T, space.index(ways.states)
        weights = dist.Normal(zeros(len(products)), real(1.0)).to_event(1)

        def log_likelihood(sites: Sites) -> Tensor:
            logs = (sites["weights"] @ products).log_softmax(-1)
            return ways.logsumexp(logs[:, index]) @ self.counts

        drawn = sample(Problem(lambda: pyro.sample("weights", weights), log_likelihood), settings)
        mean = (drawn.sites["weights"] @ products).softmax(-1).mean(0)
        return drawn, TablePrior(space.as_mapping(), mean.numpy())
