"""The harms of utterances in a table and in its shuffles, from cross-tables alone."""

import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from palter._algebra.claims.claim import FeatureClaim
from palter._algebra.features import OMITTED
from palter._algebra.statistics import Local
from palter._algebra.tensors import BLOCK
from palter.findings.harms import Harms
from palter.findings.placebo import Placebo
from palter.inference.engines.cross_tables import Columns, CrossTables
from palter.models.priors import DependencePrior
from palter.regret.cases import After
from palter.regret.given import unscorable

#: The most kinds of row that several wanted columns may make.
_MOST_KINDS = 1 << 12


def can_count(harms: Harms, placebo: Placebo) -> bool:
    """Whether claims about single features go to a listener with one ε, whose prior counts rows."""
    record, steps = placebo.refit.record, placebo.refit.steps
    listener, reads = harms.listener, harms.rule.reads
    gaps = any(tally[0] for tally in record.tallies)
    if not (
        (record.family == "rows" or (record.family == "table" and not gaps))
        and record.weights is None
        and all(isinstance(step, DependencePrior) and step.dependence <= 1 for step in steps)
        and all(isinstance(claim, FeatureClaim) for claim in harms.claims.values())
        and isinstance(listener.epsilon, float)
        and not listener._policy._calls
        and reads
        and all(isinstance(statistic, Local) for statistic in reads)
    ):
        return False
    scopes = ({i for text in each for i in harms.claims[text].scope} for each in harms.utterances)
    several, wanted = set().union(*(each for each in scopes if len(each) > 1)), harms.kinds
    few = len(wanted.scope) < 2 or math.prod(n + 1 for n in wanted.shape) <= _MOST_KINDS
    return few and not (several & set(wanted.scope) or (several and steps))


class Counted:
    """`Harms.totals`, for tables of which only some columns are given."""

    def __init__(self, harms: Harms, placebo: Placebo) -> None:
        self._harms, self._fitted_in = harms, placebo.refit.space
        record, scorer = placebo.refit.record, harms.scorer
        self._rows = int(record.tallies[0].sum())
        settings = (
            record.pseudocount if record.family == "table" else 0.0,
            math.prod(cast(DependencePrior, step).dependence for step in placebo.refit.steps),
        )
        claims: list[Any] = [[harms.claims[text] for text in each] for each in harms.utterances]
        step = max(1, BLOCK // math.prod(n + 1 for n in harms.kinds.shape))
        self._parts = [
            CrossTables(
                scorer.prior,
                cast(float, harms.listener.epsilon),
                claims[i : i + step],
                harms.kinds,
                *settings,
            )
            for i in range(0, len(claims), step)
        ]
        self.positions = set[int]().union(*(part.positions for part in self._parts))
        self._scorable = ~unscorable(scorer, self._parts[0].examples)

    def totals(self, fitted: Columns, scored: Columns) -> tuple[Tensor, Tensor]:
        """For the prior that is made of one table, over the rows of another or of the same."""
        harms, sums, impossible = self._harms, [], []
        in_prior = (
            fitted if scored is fitted else {i: self._recoded(i, fitted[i]) for i in self.positions}
        )
        for part in self._parts:
            counts = part.count(in_prior)
            after = After(harms.scorer.before, part.posteriors(counts, self._rows))
            true_of = part.true_of(counts if scored is fitted else part.count(scored))
            sums.append(harms.sums(harms.rule, after, true_of * self._scorable, part.examples))
            impossible.append(after.impossible[0])
        return torch.cat(sums, 1), torch.cat(impossible)

    def _recoded(self, position: int, cells: np.ndarray) -> np.ndarray:
        """A column of the fitted table, among values to which the scored table may have added."""
        now, then = self._harms.listener._space[position], self._fitted_in[position]
        if len(now.values) == len(then.values):
            return cells
        return np.append(
            np.searchsorted(np.array(now.values), np.array(then.values)), OMITTED
        ).take(cells)
