"""The jobs that palter and its peers all do. Only NumPy is needed.

The sweep: the exact expected `marginal` regret at 21 values of ε, with a dense random prior and a
speaker who may say anything.
"""

import itertools
import json
import sys
import time

import numpy as np

EPSILONS = np.linspace(0, 0.5, 21)
LIE, OMIT = 0.1, 0.3


def prior_table(k):
    return np.random.default_rng(0).dirichlet(np.ones(2**k))


def states(k):
    return np.array(list(itertools.product([0.0, 1.0], repeat=k)))


def channel(lie, omit):
    """`[true, said]`, where what is said is nothing, False or True."""
    told = (1 - omit) * np.array([[1 - lie, lie], [lie, 1 - lie]])
    return np.hstack([np.full((2, 1), omit), told])


def regrets(k, joints):
    """The sweep, given `joints(k, channel)`: P(feature, utterance) for each feature."""
    before = prior_table(k) @ states(k)
    signs = [(yes - no) / (yes.sum() + no.sum()) for no, yes in joints(k, channel(LIE, OMIT))]
    found = []
    for epsilon in EPSILONS:
        parts = zip(joints(k, channel(epsilon, 0.5)), before, signs, strict=True)
        found.append(np.mean([(p - yes / (no + yes)) @ sign for (no, yes), p, sign in parts]))
    return found


def timed(work, repeats):
    """The least CPU time of a few runs, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def serve(jobs):
    """Run the job named on the command line. It gives its seconds, its values, and its scaling."""
    seconds, values, scale = jobs[sys.argv[1]](int(sys.argv[2]))
    print(
        json.dumps(
            {"seconds": seconds * scale, "scale": scale, "values": np.asarray(values).tolist()}
        )
    )
