"""Which family of priors fits a table best, and how much the choice matters to a finding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr
from torch import Tensor

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, listing
from palter._core.tensors import distinct_rows, real, zeros
from palter.findings.ranking import rank_claims
from palter.inference.fitting.priors import prior_families, row_weights
from palter.inference.fitting.priors.gaussian_family import continuous_space, moments
from palter.inference.fitting.priors.learn_prior import (
    FAMILIES,
    FOR_NUMBERS,
    keeps_marginals,
    point_estimate,
)
from palter.models.listeners.listener import Listener
from palter.models.listeners.tasks import Task
from palter.models.priors.copula import CopulaPrior
from palter.models.priors.fit_record import FitRecord
from palter.models.priors.prior import Prior
from palter.models.vocabulary import Claims
from palter.regret.resampling.splits import deal
from palter.states.features import OMITTED, Feature, FeatureSpace, Ordered
from palter.states.joints.columns import Column
from palter.states.joints.mixture import MixtureJoint
from palter.states.tables import coding, column_features

#: The draws that carry a prior over bins back to the numbers themselves.
_DRAWS = 20_000


def compare_priors(
    table: pd.DataFrame,
    families: Iterable[str] = FOR_NUMBERS,
    *,
    task: Task | None = None,
    epsilon: float = 0.1,
    claims: Claims | Iterable[str] | Mapping[str, str] | None = None,
    top: int = 5,
    folds: int = 5,
    bins: int = 4,
    seed: int | None = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Compare families of priors by how they predict held-out rows, and by the harms they find.

    A probability of a price means nothing beside a density, so all families are put on one footing.
    Each number is cut into `bins` bins of about equal count, and each family is fitted to the bins,
    with one imagined row spread evenly over all states. A Gaussian prior is fitted to the numbers,
    and then cut at the same bins. A held-out row is scored by the probability
    of its filled cells. Harms come from the whole table, with its numbers as they are.

    Args:
        table: A row for each case. Empty cells are taken to be missing at random.
        families: Names of `fit_prior`'s families. One that takes no numbers is fitted to the bins
            for its harms too, and each number is then drawn from its bin, in 20,000 particles.
        task: What the listener wants. Harm is in the "brier" reward.
        epsilon: How far the listener doubts each claim.
        claims: As for `rank_claims`.
        top: How many claims to follow: those that do the most harm in all, under any family.
        folds: Into how many parts the rows are dealt. Each part is held out once.
        bins: Into how many bins a number is cut.
        seed: The seed of the folds and of any particles. `None` takes a fresh one.
        progress: Whether to show a progress bar.

    Returns:
        A row for each family, the best first. `log_likelihood` is the mean for a held-out row, in
        nats, and `se` its standard error. `difference` is that less the best family's, with an
        error `difference_se` that is paired by row. `harm` is the top claims' mean harm, and
        `harm_shift` the most that any of theirs differs from its harm under the best family.
        `pd.DataFrame(result.attrs["harms"])` has each top claim's harm under each family.

    Notes:
        For a copula or a Gaussian prior, a row's probability is simulated along 256 paths (the GHK
        simulator). That understates its log a little: by 0.01 on the Ames sales, against 2,048
        paths.

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales()[["living_area", "bathrooms", "price"]]
        >>> task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
        >>> found = pt.compare_priors(sales, ["independent", "rows"], task=task, progress=False)
        >>> found[["log_likelihood", "difference", "harm"]].round(2)
                     log_likelihood  difference  harm
        family
        rows                  -2.97        0.00  0.06
        independent           -3.59       -0.62  0.00
    """
    coding.require_frame(table, "The table")
    names = [families] if isinstance(families, str) else checks.sequence(families, "families")
    names = checks.distinct((checks.choice(name, "family", FAMILIES) for name in names), "family")
    if not names:
        raise InputError(f"Give at least one family, of {listing(FAMILIES)}.")
    top, folds = checks.whole(top, "top", 1), checks.whole(folds, "folds", 2)
    bins, seed = checks.whole(bins, "bins", 2), checks.seed(seed)
    if len(table) < folds:
        raise InputError(f"{folds} folds need at least {folds} rows, not {len(table)}.")
    row_weights.warn_of_counts(table)
    data = _Binned.of(table, bins, seed)
    if "ising" in names:
        prior_families.require_yes_no(data.coarse)

    logs, rankings = {}, {}
    with progress_bar("Comparing priors", progress) as advance:
        for family in names:
            listener = Listener(data.prior(family), epsilon=epsilon, task=task)
            rankings[family] = rank_claims(listener, table, claims, shuffles=0, progress=False)
            logs[family] = np.empty(len(table))
            for out in data.folds(folds):
                logs[family][out] = data.held_out(family, torch.tensor(out))
                advance(1 / (folds * len(names)))

    scores = pd.DataFrame(logs)
    scores = scores[scores.mean().round(12).sort_values(ascending=False, kind="stable").index]
    harms = pd.DataFrame({family: rankings[family]["harm"] for family in scores})
    totals = (harms.max(axis=1) * rankings[names[0]]["true_of"]).round(9).sort_index()
    harms = harms.loc[totals.nlargest(top).index]
    gaps = scores.sub(scores.iloc[:, 0], axis=0)
    columns = {"log_likelihood": scores.mean(), "se": scores.sem()}
    columns |= {"difference": gaps.mean(), "difference_se": gaps.sem(), "harm": harms.mean()}
    columns["harm_shift"] = harms.sub(harms.iloc[:, 0], axis=0).abs().max()
    result = pd.DataFrame(columns).rename_axis("family")
    settings = {"reward": "brier", "folds": folds, "bins": bins, "seed": seed}
    result.attrs = settings | {"harms": harms.to_dict()}
    return result


@dataclass(frozen=True, eq=False)
class _Binned:
    """A table's `[row, feature]` codes in `space`, and in `coarse`, whose numbers are in bins.

    `bin_of` gives the bin of each value of each feature.
    """

    space: FeatureSpace
    codes: Tensor
    coarse: FeatureSpace
    binned: Tensor
    bin_of: list[Tensor]
    seed: int

    @classmethod
    def of(cls, table: pd.DataFrame, bins: int, seed: int) -> "_Binned":
        space = column_features.infer_space(table, raw=True)
        codes, features, bin_of = coding.encode_frame(table, space), [], []
        for feature, cells in zip(space, codes.T, strict=True):
            places = torch.arange(len(feature.values))
            if feature.number:
                counts = cells[cells != OMITTED].bincount()
                by_midrank = bins * (2 * counts.cumsum(0) - counts) // (2 * counts.sum())
                used, places = by_midrank.unique(return_inverse=True)
                feature = Feature(feature.name, Ordered(range(len(used))))
            features.append(feature)
            bin_of.append(places)
        binned = torch.stack([each[cells] for each, cells in zip(bin_of, codes.T, strict=True)], 1)
        binned = binned.masked_fill(codes == OMITTED, OMITTED)
        return cls(space, codes, FeatureSpace(tuple(features)), binned, bin_of, seed)

    def folds(self, n: int) -> list[np.ndarray]:
        """A mask of each fold. Rows are sorted before they are dealt, so their order is moot."""
        by_name = torch.tensor(np.argsort(list(self.space.names)))
        ranks = distinct_rows(self.codes[:, by_name])[1].argsort(stable=True).argsort().numpy()
        return [held[ranks] > 0 for held in deal(np.ones(len(ranks)), n, self.seed)]

    def held_out(self, family: str, out: Tensor) -> np.ndarray:
        """The log probability of each row that is `out`, under a fit to the others."""
        rows, seen = self.binned[out], int((~out).sum())
        if family == "gaussian":
            logs = _log_probs(self._gaussian_bins(~out), rows)
        else:
            logs = _log_probs(self._fit(family, self.coarse, self.binned[~out]), rows)
        if family in {"rows", "copula", "gaussian"}:
            even = -real(rows != OMITTED) @ real(self.coarse.shape).log()
            logs = torch.logaddexp(logs + np.log(seen), even) - np.log(seen + 1)
        return logs.numpy()

    def _gaussian_bins(self, rows: Tensor) -> Prior:
        """The chance of each bin, under a Gaussian prior that is fitted to some rows' numbers."""
        continuous_space(self.space)  # which refuses text
        mean, cov = moments(self.space, self.codes[rows].numpy(), np.ones(int(rows.sum())))
        spreads, probs = np.sqrt(cov.diagonal()), {}
        for i, name in enumerate(self.space.names):
            numbers = self.space.numbers_of(name)
            last = self.bin_of[i].diff().nonzero()[:, 0].numpy()
            cuts = ((numbers[last] + numbers[last + 1]) / 2 - mean[i]) / spreads[i]
            probs[name] = np.diff(ndtr(cuts), prepend=0, append=1)
        latent = cov / np.outer(spreads, spreads)
        return CopulaPrior(self.coarse.as_mapping(), probs, latent, seed=self.seed)

    def prior(self, family: str) -> Prior:
        """The fit to all rows, as a prior over the numbers themselves."""
        if family == "gaussian":
            space = continuous_space(self.space)
            table = coding.decode_frame(self.codes, self.space)
            return self._fit(family, space, coding.encode_frame(table, space))
        if family in FOR_NUMBERS or not self.space.has_numbers:
            return self._fit(family, self.space, self.codes)
        uniforms = np.random.default_rng(self.seed).random((_DRAWS, len(self.space)))
        drawn = self._fit(family, self.coarse, self.binned)._joint.sample(real(uniforms))
        columns = []
        by_feature = zip(self.space, self.codes.T, self.bin_of, drawn.T, strict=True)
        for feature, cells, bin_of, parts in by_feature:
            size = len(feature.values)
            if feature.number:
                inside = bin_of == torch.arange(int(bin_of.max()) + 1)[:, None]
                spreads = real(inside * cells[cells != OMITTED].bincount()).log().log_softmax(1)
                columns.append(Column.certain(parts + size, spreads))
            else:
                columns.append(Column.certain(parts, zeros(0, size)))
        members = MixtureJoint(self.space, zeros(_DRAWS).log_softmax(0), tuple(columns))
        return Prior()._with(_joint=members)

    def _fit(self, family: str, space: FeatureSpace, codes: Tensor) -> Prior:
        pseudocount = 0.0 if keeps_marginals(family, space) else 1.0
        return point_estimate(FitRecord(family, pseudocount, None, (), self.seed), space, codes)


def _log_probs(prior: Prior, rows: Tensor) -> Tensor:
    """The log probability of the filled cells of each row."""
    joint, (patterns, place) = prior._joint, distinct_rows(rows)
    if isinstance(prior, CopulaPrior):
        return real(prior._log_probs(patterns.numpy()))[place]
    if isinstance(joint, MixtureJoint):
        return joint.log_prob(rows)
    logs = joint.log_prob(patterns.clamp(min=0)).clone()
    for number in (patterns == OMITTED).any(1).nonzero()[:, 0].tolist():
        cells = enumerate(patterns[number].tolist())
        filled = {i: torch.arange(joint.space.shape[i]) == c for i, c in cells if c != OMITTED}
        logs[number] = joint.prob(filled).log()
    return logs[place]
