"""The jobs that palter and its peers all do. Only NumPy is needed.

The sweep: the exact expected `marginal` regret at 21 values of ε, with a dense random prior and a
speaker who may say anything. The chain: each of 1,000 utterances' `marginal` regret.
"""

import itertools
import json
import sys
import time

import numpy as np

EPSILONS = np.linspace(0, 0.5, 21)
LIE, OMIT, CHAIN_EPSILON = 0.1, 0.3, 0.1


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


def chain(k):
    """Fields, couplings, `[row, feature]` states, and utterances with −1 for an omission."""
    random = np.random.default_rng(0)
    truths = random.integers(2, size=(1000, k))
    said = np.where(random.random(truths.shape) < LIE, 1 - truths, truths)
    said[random.random(said.shape) < OMIT] = -1
    return random.normal(0, 0.3, k), random.normal(0, 1, k - 1), truths, said


def network(k):
    """A random Bayesian network: `{name: size}`, `{(*parents, child): table}`, and evidence.

    Like ALARM's, its features have 2 to 4 values and at most 4 parents.
    """
    random = np.random.default_rng(0)
    sizes, tables = {f"x{i}": int(random.integers(2, 5)) for i in range(k)}, {}
    for i, child in enumerate(sizes):
        number = min(i, random.choice(5, p=[0.2, 0.35, 0.35, 0.05, 0.05]))
        parents = [f"x{j}" for j in random.choice(i, number, replace=False)] if number else []
        shape = [sizes[parent] for parent in parents]
        tables[(*parents, child)] = random.dirichlet(np.ones(sizes[child]), shape)
    return sizes, tables, {f"x{i}": 1 for i in range(k - 1, 0, -6)}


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
