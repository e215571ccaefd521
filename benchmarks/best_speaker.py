"""The best speaker for every state at k = 10, against the dense state-by-utterance table.

Both sides get one thread, start from the prior's table, and end with the best utterances of every
state, which are checked to agree.
"""

import functools
import itertools
import sys

import numpy as np
import torch
from peers.job import timed

import palter as pt

K, EPSILON, WANTS, BASELINE, TARGET = 10, 0.1, 3, 0.7, 50
NAMES = [f"x{i}" for i in range(K)]
PRIOR = np.random.default_rng(0).dirichlet(np.ones(2**K))
STATES = np.array(list(itertools.product([False, True], repeat=K)))


def with_palter():
    task = pt.AcceptTask(NAMES[:WANTS], baseline=BASELINE)
    speaker = pt.best_speaker(pt.Listener(pt.TablePrior(NAMES, PRIOR), epsilon=EPSILON, task=task))
    speaker.utterances(dict.fromkeys(NAMES, True))
    return speaker


def with_a_table():
    """`[utterance, state]`. A slot's options are silence, False and True."""
    weights = np.array([[1, 1], [1 - EPSILON, EPSILON], [EPSILON, 1 - EPSILON]])
    likelihood = functools.reduce(np.kron, [weights] * K)
    accepts = (
        likelihood @ (PRIOR * (STATES[:, :WANTS].mean(1) - BASELINE)) / (likelihood @ PRIOR) > 1e-12
    )
    each = np.array([[0, 0], [1, K + 2], [K + 2, 1]], np.int16)
    costs = np.zeros((1, 1), np.int16)
    for _ in range(K):
        costs = (each[:, None, :, None] + costs[:, None]).reshape(3 * len(costs), -1)
    costs[~accepts] += 1000
    return costs == costs.min(0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    (slow, table), (fast, speaker) = timed(with_a_table, 3), timed(with_palter, 20)
    options = list(itertools.product([None, False, True], repeat=K))
    for state, column in zip(STATES.tolist(), table.T, strict=True):
        found = speaker.utterances(dict(zip(NAMES, state, strict=True)))
        assert [tuple(map(u.get, NAMES)) for u in found] == [
            options[i] for i in column.nonzero()[0]
        ]
    print(f"best speaker, k = {K}: palter {1000 * fast:.1f} ms, dense table {1000 * slow:.0f} ms")
    print(f"{slow / fast:.0f} times faster (target: {TARGET})")
    sys.exit(slow / fast < TARGET)
