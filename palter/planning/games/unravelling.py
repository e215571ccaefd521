"""The equilibrium in which the best news is told first.

It is for a speaker who, in every state, wants one expectation of the listener's to be high: that of
each state's `merit`. The states that can make the best case make it, and leave the game, and so on.
Several utterances may have to share one pool of states, each taking a part with the same mean.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from palter._core.tensors import real
from palter.planning.games.game import Game, Play
from palter.planning.games.programs import grouping, maximise, maximise_mixed

#: Means that differ by less than this share of the range of merits are equal.
_SAME = 1e-11


@dataclass(frozen=True)
class _Pool:
    """Some utterances, all the remaining types that can say any of them, and their mean merit."""

    utterances: np.ndarray
    types: np.ndarray
    mean: float


class _Market:
    """The types of speaker, each of which is all the states that allow the same utterances."""

    def __init__(self, game: Game) -> None:
        allowed, self.type_of = game.allowed.unique(dim=0, return_inverse=True)
        self.can, types, probs = allowed.numpy(), self.type_of.numpy(), game.probs.numpy()
        merit = game.merit.numpy()
        self.mass = np.bincount(types, probs)
        merit = (merit - merit.min()) / (np.ptp(merit) or 1)
        self.merit = np.bincount(types, probs * merit) / self.mass
        self._can = sparse.csr_matrix(self.can.T, dtype=float)

    def pool(self, utterances: np.ndarray, left: np.ndarray) -> _Pool:
        types = np.flatnonzero(left & self.can[:, utterances].any(1))
        return _Pool(utterances, types, np.average(self.merit[types], weights=self.mass[types]))

    def best_single(self, left: np.ndarray) -> _Pool:
        """The pool of one utterance with the highest mean. Of equal ones, it is the shortest."""
        mass, total = (self._can @ (left * self.mass * each) for each in (1.0, self.merit))
        means = np.divide(total, mass, out=np.full(len(mass), -1.0), where=mass > 0)
        return self.pool(np.flatnonzero(means >= means.max() - _SAME)[:1], left)

    def best_within(self, pool: _Pool, left: np.ndarray) -> _Pool:
        """The part of a pool with the highest mean, by Dinkelbach's method."""
        can = sparse.csr_matrix(self.can[np.ix_(pool.types, pool.utterances)], dtype=float)
        (types, said), best = can.shape, pool
        # The variables are whether each type joins, and then whether each utterance is said.
        # A type joins only if it can say one, and must join if it can.
        row, column = can.nonzero()
        forced = [grouping(row, types).T, -grouping(column, said).T]
        matrix = sparse.bmat([[-sparse.eye(types), can], forced])
        whole = np.arange(types + said) >= types
        while True:
            surplus = self.mass[pool.types] * (self.merit[pool.types] - best.mean)
            chosen = maximise_mixed(np.pad(surplus, (0, said)), matrix, 0, np.inf, whole)[whole]
            if chosen.max() < 0.5:
                return best
            if (other := self.pool(pool.utterances[chosen > 0.5], left)).mean <= best.mean + _SAME:
                return best
            best = other

    def shares(self, pool: _Pool) -> np.ndarray:
        """P(utterance | type) within a pool, such that each utterance has the pool's mean."""
        can = self.can[np.ix_(pool.types, pool.utterances)]
        if len(pool.utterances) == 1:
            return can
        (row, column), (types, said) = can.nonzero(), can.shape
        surplus = self.mass[pool.types] * (self.merit[pool.types] - pool.mean)
        balance = grouping(column, said, surplus[row] / (np.abs(surplus).max() or 1))
        # The surpluses sum to 0, so if none is below 0 then all are 0.
        found = maximise(-1.0 * column, balance, grouping(row, types), np.ones(types))
        shares = np.zeros(can.shape)
        shares[row, column] = 1.0 if found is None else found * (found > 1e-12)
        return shares / shares.sum(1, keepdims=True)


def unravel(game: Game) -> Play:
    """The play in which each state joins the pool with the highest mean merit that it can."""
    market, pools = _Market(game), list[_Pool]()
    left = np.ones(len(market.mass), bool)
    while left.any():
        pool = market.best_single(left)
        # A pool that is better than an earlier one would draw states from it, so they merge.
        while pools and pool.mean > pools[-1].mean + _SAME:
            earlier = pools.pop()
            left[earlier.types] = True
            both = market.pool(np.union1d(earlier.utterances, pool.utterances), left)
            pool = market.best_within(both, left)
        pools.append(pool)
        left[pool.types] = False
    speech = np.zeros(market.can.shape)
    for pool in pools:
        speech[np.ix_(pool.types, pool.utterances)] = market.shares(pool)
    return game.play(real(torch.from_numpy(speech))[market.type_of])
