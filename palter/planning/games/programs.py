"""SciPy's linear and integer programs, with the precision that games need."""

from typing import Any

import numpy as np
from scipy import optimize, sparse

_PRECISE = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def maximise(gains: np.ndarray, at_least_zero: Any, sums: Any, totals: Any) -> np.ndarray | None:
    """The vertex x ≥ 0 with the highest `gains @ x`, or `None` if there is no such x.

    Its constraints are `at_least_zero @ x ≥ 0` and `sums @ x = totals`.
    """
    zero = np.zeros(at_least_zero.shape[0])
    found = optimize.linprog(-gains, -at_least_zero, zero, sums, totals, options=_PRECISE)
    return found.x.clip(min=0) if found.success else None


def maximise_mixed(gains: np.ndarray, matrix: Any, low: Any, high: Any, whole: Any) -> np.ndarray:
    """The x in [0, 1] with the highest `gains @ x`, given that `low ≤ matrix @ x ≤ high`.

    Where `whole` is true, x is 0 or 1. There must be such an x.
    """
    # The solver stops within an absolute gap of 1e-6, so the gains are made large.
    found = optimize.milp(
        -1e4 * gains / (np.abs(gains).max() or 1.0),
        constraints=optimize.LinearConstraint(matrix, low, high),
        integrality=whole,
        bounds=(0, 1),
        options={"mip_rel_gap": 0},
    )
    return found.x


def grouping(groups: np.ndarray, size: int, weights: Any = 1.0) -> Any:
    """The sparse matrix that adds up variables by their `groups`, each times its weight."""
    entries = np.broadcast_to(weights, groups.shape), (groups, np.arange(len(groups)))
    return sparse.csr_matrix(entries, shape=(size, len(groups)))


def balanced(rows: np.ndarray) -> np.ndarray:
    """Constraints scaled one by one, as the solver takes any entry below 1e-9 for 0.

    A row's largest entry becomes 1, unless that would leave its smallest too near to that limit.
    """
    sizes = np.abs(rows)
    largest, smallest = sizes.max(1), sizes.min(1, initial=np.inf, where=sizes > 0)
    scale = np.maximum(np.minimum(largest, 1e4 * smallest), 1e-11 * largest)
    return rows / np.where(largest > 0, scale, 1.0)[:, None]
