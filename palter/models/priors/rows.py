"""The prior that draws one of a table's rows."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from palter._core import checks
from palter._core.errors import InputError
from palter._core.tensors import real
from palter.models.priors.prior import Prior
from palter.states.features import Features, FeatureSpace
from palter.states.joints.mixture import MixtureJoint


class RowsPrior(Prior):
    """Draw a row, and draw any empty cell from its column. `fit_prior` builds it.

    Args:
        features: `{name: values}`.
        codes: For each row and feature, the position of its value, or −1 for an empty cell.
        weights: How many cases each row stands for. By default, one each.
        pseudocount: How many imagined rows are spread evenly over all states.
        sources: Which row of the fitted table each row came from, where `fit_prior` has replaced a
            row that had empty cells by several complete ones. By default, each is its own.
    """

    #: Where `fit_prior` has filled empty cells, the table's row behind each cell of those columns.
    _donors: np.ndarray | None = None
    _member_site = "prior/row"

    def __init__(
        self,
        features: Features,
        codes: ArrayLike,
        weights: ArrayLike | None = None,
        pseudocount: float = 0.0,
        sources: ArrayLike | None = None,
    ) -> None:
        space = FeatureSpace.of(features)
        self.codes = np.array(codes, np.int32).reshape(-1, len(space))
        self.codes.flags.writeable = False
        self.weights = None if weights is None else checks.array(weights, "weights")
        self.pseudocount = checks.number(pseudocount, "pseudocount", 0)
        counts = np.ones(len(self.codes)) if self.weights is None else self.weights
        self.sources = None if sources is None else np.array(sources, np.int32).reshape(len(counts))
        smoothed = self.pseudocount > 0
        logs = real(np.append(counts, [self.pseudocount] * smoothed)).log()
        self._joint = MixtureJoint.of_rows(space, torch.tensor(self.codes), logs, smoothed)

    def _reweighted(self, factors: np.ndarray) -> "RowsPrior":
        """The prior if each row of the fitted table weighed so many times as much as it did.

        It shares its rows with this one. The fillings of a row keep their donors, and share the
        row's new weight as those donors now weigh (Kim and Fuller's fractional hot deck).
        """
        weights = np.ones(len(self.codes)) if self.weights is None else self.weights
        if self._donors is None or self.sources is None:
            weights = weights * factors
        else:
            given = (np.log(factors)[self._donors] * (self._donors != self.sources[:, None])).sum(1)
            shares = weights * np.exp(given)
            wanted = np.bincount(self.sources, weights) * factors
            weights = shares * (wanted / np.bincount(self.sources, shares))[self.sources]
        logs = real(np.append(weights, [self.pseudocount] * (self.pseudocount > 0))).log()
        joint = replace(cast(MixtureJoint, self._joint), log_weights=logs.log_softmax(0))
        return self._with(weights=weights, _joint=joint, _record=None)

    def _at_dependence(self, t: float) -> Prior:
        if t > 1:
            raise InputError(
                "The rows of a table cannot be given a dependence above 1. That needs a copula, "
                "or a prior that has a table: use fit_prior(table, 'copula')."
            )
        return super()._at_dependence(t)

    def _fields(self) -> dict[str, Any]:
        return {"features": self._space.as_written()} | super()._fields()

    def __repr__(self) -> str:
        rows = len(self.codes) if self.sources is None else self.sources.max() + 1
        return f"RowsPrior({rows:,} rows × {len(self._space)} features)"
