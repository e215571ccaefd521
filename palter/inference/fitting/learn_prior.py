"""Fitting a prior to a table of states."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from palter._algebra import coding
from palter._algebra.completions import Completions
from palter._algebra.features import FeatureSpace
from palter._algebra.tensors import distinct_rows, real, seeded, zeros
from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError, warn
from palter.inference.fitting import prior_families
from palter.inference.fitting.bayesian_prior import PriorFit
from palter.inference.fitting.fit import Run, row_labels
from palter.inference.fitting.prior_families import Network, all_pairs
from palter.inference.fitting.speech_log import tally
from palter.inference.sampling.density import Problem, Sites
from palter.inference.sampling.samplers import Sample, Settings, sample
from palter.models.ising import spin_products
from palter.models.priors import Prior, TablePrior

_EM_STEPS, _EM_TOLERANCE = 1000, 1e-7
_MOST_FOR_BAYESIAN_ISING = 12


def fit_prior(
    frame: pd.DataFrame,
    family: str = "table",
    *,
    columns: Iterable[str] | None = None,
    pseudocount: float = 1.0,
    missing: str = "warn",
    bayesian: bool = False,
    chains: int = 4,
    draws: int = 250,
    warmup: int = 100,
    seed: int | None = 0,
    progress: bool = True,
) -> Prior:
    """Fit a prior to a table with a row for each case and a column for each feature.

    "table" is (count + pseudocount / number of states) / (rows + pseudocount). "independent" keeps
    that table's marginals, "tree" the strongest pairs (Chow and Liu), and "ising" all pairs.

    Empty cells are summed over, as if they were missing at random. `missing` is "warn" to name
    them, "allow" or "refuse". With `bayesian=True` the prior is a `PriorFit`, which also has
    `.idata` and `.draws(n)`; the arguments after it are for that, as in `fit_speaker`.
    """
    coding.require_frame(frame, "The table")
    checks.choice(family, "family", ["table", "independent", "tree", "ising"])
    checks.choice(missing, "choice for missing", ["warn", "allow", "refuse"])
    settings = Settings.of("auto", chains, draws, warmup, 1000, seed, progress)
    frame = coding.select(frame, columns)
    space = coding.infer_space(frame)
    if family == "ising":
        prior_families.require_yes_no(space)
    codes = (coding.encode_states if missing == "refuse" else coding.encode_frame)(frame, space)
    if missing == "warn" and (found := coding.empty_cells(frame, codes, space)):
        warn(f"{found} They are taken to be missing at random. Pass missing='allow' to agree.")
    patterns, place = distinct_rows(codes)
    # Independent features tell nothing of each other's empty cells, so those need no filling in.
    ways = (
        Completions(torch.arange(len(patterns)), patterns, len(patterns))
        if family == "independent"
        else Completions.of(space, patterns)
    )
    pseudocount = checks.number(pseudocount, "pseudocount", 0)
    data = _Data(family, space, ways, tally(place, len(patterns)), pseudocount)
    prior = data.estimate()
    if not bayesian:
        return prior
    if not pseudocount:
        raise InputError("A Bayesian fit needs a pseudocount above 0.")
    parents = getattr(prior, "parents", {})
    if family == "ising":
        drawn, prior = data.ising_posterior(settings)
    else:
        drawn, prior = data.network_posterior(Network.of(family, space, parents), prior, settings)
    rows = (patterns.int().numpy(), place.int().numpy(), row_labels(frame.index))
    fit = PriorFit(prior, family, parents, Run.of(drawn, settings), *rows)
    fit._check_mixing()
    return fit


@dataclass(frozen=True)
class _Data:
    """The distinct rows with their `counts`, and the `ways` to fill them in."""

    family: str
    space: FeatureSpace
    ways: Completions
    counts: Tensor
    pseudocount: float

    @property
    def complete(self) -> bool:
        return len(self.ways.rows) == self.ways.n

    def estimate(self) -> Prior:
        """Expectation and maximisation, which for a complete table is a single step."""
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
        space, states = self.space, self.ways.states
        if self.family == "ising":
            return prior_families.ising(space, states, weights, self.pseudocount)
        tree = prior_families.chow_liu(space, states, weights) if self.family == "tree" else None
        network = Network.of(self.family, space, tree)
        return network.prior(network.counts(states, weights, self.pseudocount))

    def network_posterior(
        self, network: Network, estimate: Prior, settings: Settings
    ) -> tuple[Sample, Prior]:
        """Dirichlet draws. Empty cells and tables are drawn in turn, if there are any."""
        ways = self.ways
        settings.require_room(sum(self.space.size(a + b) for a, b in network.tables.values()))
        with seeded(settings.seed), progress_bar("Fitting", settings.progress) as advance:
            if self.complete:
                counts = network.counts(ways.states, self.counts, self.pseudocount)
                sites = {n: dist.Dirichlet(c).sample((settings.total,)) for n, c in counts.items()}
                return Sample("exact", sites), estimate
            rows, kept = torch.repeat_interleave(self.counts.long()), []
            for _ in range(settings.chains):
                prior = estimate
                for step in range(-settings.warmup, settings.draws):
                    logs = prior._joint.log_weight(ways.states)
                    chosen = ways.draw(logs, rows, torch.rand(len(rows), dtype=torch.float64))
                    counts = network.counts(ways.states, tally(chosen, len(logs)), self.pseudocount)
                    tables = {name: dist.Dirichlet(c).sample() for name, c in counts.items()}
                    prior = network.prior(tables)
                    kept += [tables] * (step >= 0)
                    advance(1 / (settings.chains * (settings.warmup + settings.draws)))
        sites = {name: torch.stack([each[name] for each in kept]) for name in network.tables}
        return Sample("gibbs", sites), estimate

    def ising_posterior(self, settings: Settings) -> tuple[Sample, Prior]:
        """NUTS, with standard normal priors. The mean is no Ising prior, so it is a table."""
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
