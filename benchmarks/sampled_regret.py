"""A Monte Carlo sweep on the sales against bare NumPy, which draws its own samples."""

import sys

import numpy as np
import torch
from peers.job import timed
from peers.sales import CLAIMS, SALES, truth

import palter as pt

EPSILONS, LIE, OMIT = np.linspace(0.01, 0.5, 21), 0.1, 0.5
BASELINE, MOST_RATIO = 0.6, 3
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=BASELINE)
BUYER = pt.Listener(pt.fit_prior(SALES), epsilon=0.1, task=TASK)
SAMPLING = {"method": "monte_carlo", "progress": False}


def spoken(true, random):
    """What a noisy speaker says of each truth: 1 for yes, −1 for no, and 0 for nothing."""
    draws = random.random(true.shape)
    return np.where(draws < OMIT, 0, (2 * true - 1) * np.where(draws > 1 - LIE * (1 - OMIT), -1, 1))


def sales(samples=2000):
    seller = pt.NoisySpeaker(lie=LIE, omit=OMIT, vocabulary=CLAIMS)

    facts = pt.simulate(SALES, seller, 1)[1].columns  # a claim and its opposite are one

    def bare():
        random, n = np.random.default_rng(0), len(SALES)
        true = np.stack([truth(SALES, claim).to_numpy(np.float32) for claim in facts], 1)
        large, rows = (
            (SALES["living_area"] >= 1500).to_numpy(float),
            random.integers(n, size=samples),
        )
        said = spoken(true[rows], random).astype(np.float32)
        false = ((abs(said).sum(1)[:, None] - said @ (2 * true.T - 1)) / 2).astype(np.int64)
        distance = np.zeros((samples, n), np.float32)
        for _, column in SALES.items():
            if column.dtype.kind in "if" and column.nunique() > 12:
                ranks = column.rank().to_numpy(np.float32) / n
                distance += abs(ranks[rows, None] - ranks)
            else:
                codes = column.factorize()[0].astype(np.int8)
                distance += codes[rows, None] != codes
        size = false.max() + 1
        cells = (false + size * np.arange(samples)[:, None]).ravel()
        odds = (EPSILONS / (1 - EPSILONS)) ** np.arange(size)[:, None]
        mass, wanted, apart = (
            np.bincount(cells, each, samples * size).reshape(samples, size) @ odds
            for each in (None, np.tile(large, samples), distance.ravel())
        )
        task = (wanted / mass > BASELINE) * (BASELINE - large[rows, None])
        marginal = (apart / mass - distance.mean(1, keepdims=True)) / SALES.shape[1]
        relevant = (wanted / mass - large.mean()) * (1 - 2 * large[rows, None])
        return np.stack([task, marginal, relevant], -1).mean(0)

    return lambda: pt.sweep(BUYER, seller, epsilon=EPSILONS, samples=samples, **SAMPLING), bare


if __name__ == "__main__":
    torch.set_num_threads(1)
    (ours, found), (bare, expected) = (timed(each, 3) for each in sales())
    np.testing.assert_array_less(abs(found["regret"] - expected), 6 * found["regret_se"] + 1e-6)
    print(f"77 claims and 21 values of ε: {ours:.2f} s, {ours / bare:.1f} times NumPy")
    sys.exit(ours / bare > MOST_RATIO)
