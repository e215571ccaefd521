"""The cheapest way to bring about each decision, for every state at once.

An utterance's cost in lies and statements is a sum over features. So its minimum over a set of
utterances is a Kronecker product in the (min, +) algebra: O(3^k) where the table has 6^k entries.
"""

import math
from collections.abc import Sequence

import numpy as np


class Cheapest:
    """Finds the utterances with the fewest lies and statements that lead to each decision.

    `members[decision, utterance]` says which of all utterances, in order, lead to each.
    """

    def __init__(self, members: np.ndarray, shape: Sequence[int], truthful: bool) -> None:
        lie = math.inf if truthful else len(shape) + 1
        #: For each feature, the cost `[value, option]`. One lie outweighs all statements.
        self._costs = [
            np.hstack([np.zeros((n, 1)), np.where(np.eye(n), 1, 1 + lie)]).astype(np.float32)
            for n in shape
        ]
        #: The least cost before each step: `[decision and values so far, option, later options]`.
        self._tables = []
        table = np.where(members, np.float32(0), np.float32(math.inf))
        for cost in self._costs:
            table = table.reshape(len(table), cost.shape[1], -1)
            self._tables.append(table)
            silent, claims = table[:, :1], table[:, 1:]
            table = np.minimum(
                np.minimum(silent, claims.min(1, keepdims=True) + 1 + lie), claims + 1
            )
            table = table.reshape(-1, table.shape[2])
        #: `[decision, state]`, and inf where the decision is out of reach.
        self.least = table.reshape(len(members), -1)

    def utterances(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the chosen `[decision, state]` cells, each state and `[slot]` utterance that ties."""
        row = np.flatnonzero(chosen)
        state, owed = row % chosen.shape[1], self.least.ravel()[row]
        later = np.zeros_like(row)
        for cost, table in zip(self._costs[::-1], self._tables[::-1], strict=True):
            row, value = np.divmod(row, len(cost))
            rest = table[row, :, later]
            kept, option = np.nonzero(rest + cost[value] == owed[:, None])
            row, state, owed = row[kept], state[kept], rest[kept, option]
            later = later[kept] + option * table.shape[2]
        options = [cost.shape[1] for cost in self._costs]
        return state, np.stack(np.unravel_index(later, options), -1) - 1
