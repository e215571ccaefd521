"""The best two of ten scores: a sweep against bare NumPy, and the memory for 100 scores."""

import resource
import sys

import numpy as np
import torch
from peers.job import EPSILONS, timed

import palter as pt

DRAWS, CORRELATION, MOST_RATIO, MOST_GB = 100_000, 0.2, 5, 1


def covariances(k):
    return CORRELATION + (1 - CORRELATION) * np.eye(k)


def with_palter(k):
    names = [f"score{i}" for i in range(k)]
    prior = pt.GaussianPrior(dict.fromkeys(names, 0), covariances(k))
    reader = pt.Listener(prior, epsilon=0, task=pt.EstimateTask(f"({' + '.join(names)}) / {k}"))
    options = {"rewards": "task", "samples": DRAWS, "progress": False}
    found = pt.sweep(reader, pt.BestOfSpeaker(2), epsilon=EPSILONS, **options)
    return found["regret"].values.ravel(), found["regret_se"].values.ravel()


def with_numpy(k):
    """It takes any covariances, as palter does."""
    cov = covariances(k)
    scores = np.random.default_rng(1).standard_normal((DRAWS, k)) @ np.linalg.cholesky(cov).T
    i, j = best = np.argpartition(scores, -2)[:, -2:].T
    (x, y), (a, b), r = scores[np.arange(DRAWS), best], cov.mean(0)[best], cov[i, j]
    both = (a * (x - r * y) + b * (y - r * x)) / (1 - r**2)
    ratio = np.exp(r * (2 * x * y - r * (x**2 + y**2)) / (2 * (1 - r**2))) / np.sqrt(1 - r**2)
    truth, regrets = scores.mean(1), []
    for e in EPSILONS:
        one, two = e * (1 - e), (1 - e) ** 2 * ratio
        estimate = (one * (a * x + b * y) + two * both) / (e**2 + 2 * one + two)
        regrets.append(np.mean((estimate - truth) ** 2 - truth**2))
    return np.array(regrets)


if __name__ == "__main__":
    torch.set_num_threads(1)
    (ours, (found, errors)), (bare, expected) = (
        timed(lambda job=job: job(10), 5) for job in (with_palter, with_numpy)
    )
    assert (np.abs(found - expected) < 5 * errors).all()
    print(f"21 values of ε, ten scores: {ours:.2f} s, {ours / bare:.1f} times NumPy")
    seconds, _ = timed(lambda: with_palter(100), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"100 scores: {seconds:.1f} s, {peak:.2f} GB")
    sys.exit(ours / bare > MOST_RATIO or peak > MOST_GB)
