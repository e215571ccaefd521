"""The true states that a user gives, as one row, a table or a world, and which can be scored."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.tensors import real
from palter.inference.fitting.priors.row_weights import warn_of_counts_in_world
from palter.models.priors.prior import Prior
from palter.regret.coded_table import CodedTable
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED, has_gaps
from palter.states.joints.given import GivenRows
from palter.states.joints.joint import Joint
from palter.states.statistics import Computed, Statistic
from palter.states.tables import coding


def unscorable(scorer: Scorer, states: Tensor) -> Tensor:
    """Which of `[n, feature]` states have an empty cell that a reward cannot do without."""
    return _undefined([each for rule in scorer.rules.values() for each in rule.needs], states)


def scorable(scorer: Scorer, states: Tensor) -> np.ndarray:
    """Which of a table's `[row, feature]` states count, whichever built-in rewards are asked for.

    Those that do not are blank, or leave the listener's task with no pay.
    """
    stakes = scorer.listener._stakes()
    unpaid = unscorable(scorer, states) | _undefined([stakes.payoffs] if stakes else [], states)
    return ~(unpaid | (states == OMITTED).all(-1)).numpy()


def _undefined(statistics: Iterable[Statistic], states: Tensor) -> Tensor:
    found = torch.zeros(len(states), dtype=torch.bool)
    for each in statistics:
        if isinstance(each, Computed) or has_gaps(states):
            found |= each.undefined(states)
    return found


def given_state(scorer: Scorer, state: Any) -> Tensor:
    """One given state, as `[1, feature]`. Cells that the rewards do not need may be empty."""
    space = scorer.listener._space
    codes = space.encode(state, gaps=True)[None]
    if unscorable(scorer, codes):
        if not has_gaps(codes):
            raise InputError(
                "The listener's task divides by zero in this state, so it has no regret."
            )
        empty = [feature.name for feature, code in zip(space, codes[0], strict=True) if code < 0]
        raise InputError(
            f"The state is incomplete: give a value for {listing(empty)}. The listener's task "
            "depends on an empty cell, so it has no regret there."
        )
    return codes


def given_rows(scorer: Scorer, table: pd.DataFrame) -> tuple[Tensor, np.ndarray]:
    """The `[n, feature]` states of the rows that are `scorable`, and a mask of those rows.

    A warning says how many are left out.
    """
    codes = coding.encode_states(table, scorer.listener._space, gaps=True)
    out = ~scorable(scorer, codes)
    if out.any():
        unpaid = torch.from_numpy(out) & (codes != OMITTED).any(-1)
        needed = "a cell that the listener's task depends on is empty"
        cause = needed if unpaid.any() else "every cell is empty"
        cause += " or is a zero divisor" * bool((unpaid & (codes != OMITTED).all(-1)).any())
        warn(
            f"Left out {out.sum():,} of {len(out):,} rows, in which {cause} "
            f"({coding.locate(table, out)})."
        )
        codes = codes[~out]
    return codes, ~out


def given_world(scorer: Scorer, world: Prior | pd.DataFrame) -> Joint:
    """How states really arise, over the listener's features. A table means its rows."""
    if not isinstance(world, pd.DataFrame):
        checks.instance(world, Prior, "world", "A table of states will also do.")
        return world._joint.on(scorer.listener._space, "The world")
    kept, prior = given_rows(scorer, world)[1], scorer.listener.prior
    space, rows = scorer.listener._space, CodedTable.read(world, scorer.listener._space, prior)
    if not rows.weighted:
        warn_of_counts_in_world(world, space.names)
    if not len(rows := rows.only(kept).counted):
        raise InputError("The world's table has no row that can be scored.")
    return GivenRows.of(space, rows.states, int((~kept).sum()), real(rows.weights).log())
