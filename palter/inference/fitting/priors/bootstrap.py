"""A posterior over priors that are made from a table's rows, by Rubin's Bayesian bootstrap."""

import numpy as np
import pyro.distributions as dist
import torch

from palter._core import arviz_adapter
from palter._core.display import progress_bar
from palter._core.tensors import real, seeded, zeros
from palter.inference.fitting.priors.bayesian_prior import PriorFit
from palter.inference.fitting.priors.copula_family import latent_correlations, marginals
from palter.inference.fitting.priors.gaps import filled_rows
from palter.inference.fitting.priors.gaussian_family import fit_gaussian, moments
from palter.inference.fitting.priors.prior_families import all_pairs
from palter.inference.sampling.run import Run, Variable
from palter.inference.sampling.settings import Settings
from palter.models.priors.copula import CopulaPrior
from palter.models.priors.gaussian import GaussianPrior
from palter.models.priors.prior import Prior
from palter.models.priors.rows import RowsPrior
from palter.states.features import OMITTED


def bootstrap(
    prior: Prior, patterns: np.ndarray, counts: np.ndarray, pseudocount: float, settings: Settings
) -> Run:
    """Dirichlet draws of each distinct row's share, and any family's correlations under each.

    A pseudocount above 0 has a share of its own, which comes last.
    """
    space, correlated = prior._space, isinstance(prior, CopulaPrior | GaussianPrior)
    settings.require_room(len(counts) + correlated * len(space) ** 2)
    cases = real(np.append(counts, [pseudocount] * (pseudocount > 0)))
    with seeded(settings.seed):
        sites = {"shares": dist.Dirichlet(cases).sample((settings.total,))}
    if isinstance(prior, CopulaPrior | GaussianPrior):
        upper, found = np.triu_indices(len(space), 1), []
        with progress_bar("Fitting", settings.progress) as advance:
            for shares in sites["shares"].numpy():
                found.append(_correlations(prior, patterns, shares)[upper])
                advance(1 / settings.total)
        sites["correlation"] = real(np.array(found))
    return Run.of("exact", sites, settings)


def _correlations(
    prior: CopulaPrior | GaussianPrior, patterns: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    if isinstance(prior, CopulaPrior):
        return latent_correlations(prior._space, patterns, shares, prior.orders)
    cov = moments(prior._space, patterns, shares)[1]
    return cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))


class BootstrapFit(PriorFit):
    """A `PriorFit` of which each draw is the same family, fitted to the rows weighed afresh.

    A bootstrap has no likelihood, so `.idata` has no `log_likelihood`.
    """

    def _drawn(self, number: int) -> Prior:
        shares, rows = self.run.sites["shares"][number], len(self.patterns)
        space, mean = self._space.as_mapping(), self.mean
        if isinstance(mean, CopulaPrior):
            table = self._space, self.patterns, shares
            latent = latent_correlations(*table, mean.orders)
            return CopulaPrior(space, marginals(*table), latent, mean.orders, mean.seed)
        if isinstance(mean, GaussianPrior):
            return fit_gaussian(self._space, self.patterns, shares)
        if isinstance(mean, RowsPrior) and mean.sources is not None:
            cases = shares * (len(self.place) if self.weights is None else self.weights.sum())
            codes, weights, *_ = filled_rows(self._space, self.patterns, cases, number)
            return RowsPrior(space, codes, weights)
        prior = RowsPrior(space, self.patterns, shares[:rows], shares[rows:].sum())
        return prior.with_dependence(0 if self.family == "independent" else 1)

    def _variables(self) -> dict[str, Variable]:
        """Over the known cells, each number's mean and each other marginal; any correlations."""
        sites, space, variables = self.run.tensors(), self._space, dict[str, Variable]()
        shares, imagined = sites["shares"].tensor_split([len(self.patterns)], 1)
        even = imagined.sum(1, keepdim=True)
        for feature, cells in zip(space, torch.tensor(self.patterns).long().T, strict=True):
            size = len(feature.values)
            places = cells.masked_fill(cells == OMITTED, size)
            counts = zeros(len(shares), size + 1).index_add_(1, places, shares)[:, :size]
            probs = (1 - even) * counts / counts.sum(1, keepdim=True) + even / size
            if feature.number:
                variables[f"mean_{feature.name}"] = probs @ real(feature.numbers), {}
            else:
                labels = {f"{feature.name}_value": [str(value) for value in feature.values]}
                variables[f"p_{feature.name}"] = probs, labels
        if "correlation" in sites and len(space) > 1:
            pairs = [f"{space[i].name}–{space[j].name}" for i, j in all_pairs(space)]
            variables["correlation"] = sites["correlation"], {"pair": pairs}
        return variables

    def _pointwise(self) -> dict[str, arviz_adapter.Pointwise]:
        return {name: f for name, f in super()._pointwise().items() if name != "log_likelihood"}
