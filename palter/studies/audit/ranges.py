"""The values of ε and of the baseline at which an audit's finding holds.

It holds where its claim misleads at least one row, and does more harm than in every one of a few
shuffles. Only the claimed and the wanted columns bear on that, so no others are shuffled or fitted.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from palter._algebra.claims.parser import parse_claim
from palter._algebra.features import OMITTED, Feature, FeatureSpace, Numbers
from palter._algebra.partition import Partition
from palter._algebra.tensors import distinct_rows, real, zeros
from palter._tables import coding
from palter.findings.placebo import Placebo, as_states
from palter.findings.refitting import Refit
from palter.models.fit_record import tallies_of
from palter.models.listener import Listener
from palter.models.vocabulary import Claims
from palter.regret.given import unscorable
from palter.regret.rewards import THRESHOLD
from palter.regret.scorer import Scorer
from palter.studies.audit.baselines import baselines, decision_regrets, pay_of
from palter.studies.audit.truths import truth_values

#: A claim that does only chance harm beats so many shuffles at most one time in 20.
SHUFFLES = 19


def measure(
    buyer: Listener,
    table: pd.DataFrame,
    pitch: list[str],
    wants: list[str],
    believed: list[str],
    *,
    epsilons: Sequence[float],
    min_regret: float,
    seed: int,
) -> xr.Dataset:
    """What a pitch does where it is true, over `reward`, `epsilon` and `baseline`.

    The buyer's prior was fitted to `table`, and `wants` are those of its task, as claims.
    `believed` are the claims in any beliefs by which the prior was tilted. The variables are
    `misled` and `harm`, as in `rank_claims`, `most_harm_if_shuffled` and `holds`.
    """
    fitted = Refit.of(buyer.prior)
    assert fitted is not None
    space, states = _as_told_apart(table, buyer, [*pitch, *wants, *believed])
    record = replace(fitted.record, tallies=tallies_of(states, space))
    refit = Refit(space, record, fitted.steps)
    buyer = buyer.replace(prior=refit.prior(states))
    # What accepting pays settles every baseline.
    share, tried = pay_of(buyer), baselines(buyer, states, 50)
    sizes = len(epsilons), len(tried)

    def tally(regrets: Tensor, counts: Tensor) -> Tensor:
        return torch.stack([real(regrets > min_regret + THRESHOLD), regrets.clamp(min=0)]) @ counts

    def effects(codes: Tensor) -> np.ndarray:
        """The rows misled and the harm, as `[2, reward, epsilon, baseline]`."""
        rows, place = distinct_rows(codes)
        counts = real(place.bincount())
        prior = replace(refit, record=replace(record, weights=counts.numpy())).prior(rows)
        listener = buyer.replace(prior=prior, vocabulary=Claims(pitch))
        scorer = Scorer.of(listener, "relevant", "auto", epsilons)
        said = truth_values(pitch, rows, space)
        true = (said == 1).all(-1) & ~unscorable(scorer, rows)
        rows, said, counts, sums = rows[true], said[true], counts[true], zeros(2, 2, *sizes)
        for block in scorer.score(rows, said):
            weights, outlooks = counts[block.pairs], (block.case.before, block.case.after)
            before, after = (each.mean(share) for each in outlooks)
            shares, which = share.at(rows[block.pairs])[0].unique(return_inverse=True)
            sums[:, 0] += tally(block.regrets, weights)
            regrets = decision_regrets(before, after, shares, tried, share.magnitude)
            sums[:, 1] += tally(regrets, which.bincount(weights))
        sums[1] /= counts.sum().clamp(min=1)
        return sums.numpy()

    misled, harm = effects(states)
    shuffles = Placebo(refit, None, seed).shuffles(SHUFFLES, space.everything)
    chance = np.max([effects(as_states(columns))[1] for columns, _ in shuffles], 0)
    variables = {
        "misled": misled.astype(int),
        "harm": harm,
        "most_harm_if_shuffled": chance,
        "holds": (misled > 0) & (harm > chance + THRESHOLD),
    }
    coords = {"reward": ["relevant", "task"], "epsilon": list(epsilons), "baseline": tried}
    return xr.Dataset({name: (list(coords), each) for name, each in variables.items()}, coords)


def _as_told_apart(
    table: pd.DataFrame, buyer: Listener, claims: list[str]
) -> tuple[FeatureSpace, Tensor]:
    """The features that the claims and the buyer's pay are about, and their `[row, feature]` codes.

    Neighbouring numbers that neither tells apart become one value, so few rows are distinct.
    """
    space = buyer._space
    parsed = [parse_claim(claim, space) for claim in claims]
    states, features, columns = coding.encode_states(table, space, gaps=True), [], []
    kinds = Partition.of_all(space, [pay_of(buyer).kinds, *(claim.kinds for claim in parsed)])
    for position in kinds.scope:
        feature, cells = space[position], states[:, position]
        if feature.number:
            starts = torch.cat([torch.tensor([True]), kinds.classes[position].diff() != 0])
            starts[-1] = True  # a feature needs two values, even if a want is always met
            values = Numbers(itertools.compress(feature.values, starts.tolist()))
            feature = Feature(feature.name, values)
            cells = (starts.cumsum(0) - 1)[cells].masked_fill(cells == OMITTED, OMITTED)
        features.append(feature)
        columns.append(cells)
    return FeatureSpace(tuple(features)), torch.stack(columns, 1)


def runs(holds: xr.DataArray) -> list[tuple[float, float]]:
    """The first and last value of each unbroken run over which the finding holds."""
    values = holds.to_series()
    groups = itertools.groupby(values.index.tolist(), values.__getitem__)
    return [(run[0], run[-1]) for run in (list(each) for held, each in groups if held)]
