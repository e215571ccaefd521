"""Monte Carlo against bare NumPy versions, and what variance reduction gains.

Each bare version draws its own samples, so the two must agree within their sampling error.
"""

import itertools
import sys

import numpy as np
import torch
from peers.job import timed
from raw_seller import BASELINE, CLAIMS, SALES, TASK, truth

import palter as pt

EPSILONS, LIE, OMIT = np.linspace(0.01, 0.5, 21), 0.1, 0.5
BUYER = pt.Listener(pt.fit_prior(SALES), epsilon=0.1, task=TASK)
SAMPLING = {"method": "monte_carlo", "progress": False}


def spoken(true, random):
    """What a noisy speaker says of each truth: 1 for yes, −1 for no, and 0 for nothing."""
    draws = random.random(true.shape)
    return np.where(draws < OMIT, 0, (2 * true - 1) * np.where(draws > 1 - LIE * (1 - OMIT), -1, 1))


def sales(samples=2000):
    seller = pt.NoisySpeaker(lie=LIE, omit=OMIT, vocabulary=CLAIMS)

    def bare():
        random, n = np.random.default_rng(0), len(SALES)
        true = np.stack([truth(SALES, claim).to_numpy(np.float32) for claim in CLAIMS], 1)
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


def ising(couplings, samples, **options):
    """Palter's job: three wants, and the `task` and `marginal` regrets."""
    names = [f"x{i}" for i in range(len(couplings))]
    pairs = zip(*np.triu(couplings).nonzero(), strict=True)
    links = {(names[i], names[j]): couplings[i, j] for i, j in pairs}
    task = pt.AcceptTask(names[:3], baseline=BASELINE)
    listener = pt.Listener(pt.IsingPrior(dict.fromkeys(names, 0), links), epsilon=0.1, task=task)
    options |= {"samples": samples, "rewards": ["task", "marginal"], **SAMPLING}
    return lambda: pt.sweep(listener, pt.NoisySpeaker(lie=LIE, omit=OMIT), **options)


def regrets(means, spins):
    """From the posterior means and the truths of ±1 features, which come first."""
    task = (means[:3].mean(0) > 2 * BASELINE - 1) * (BASELINE - (1 + spins[:3].mean(0)) / 2)
    return np.stack([task.mean(-1), -(means * spins).mean((0, -1)) / 2], -1)


def chain(size=200, samples=2000, coupling=0.5):
    def bare():
        """Forward and backward, on the odds of each feature."""
        random, link = np.random.default_rng(0), np.exp(2 * coupling)
        spins = np.where(random.random((size, samples)) < link / (1 + link), 1, -1).cumprod(0)
        spins = spins * random.choice([-1, 1], samples)
        said = spoken((spins + 1) // 2, random) + 1
        table = ((1 - EPSILONS) / EPSILONS)[:, None] ** np.arange(-1, 2)
        odds, message = np.empty((size, len(EPSILONS), samples)), 1.0
        for i in range(size):
            odds[i] = own = table[:, said[i]] * message
            message = (link * own + 1) / (own + link)
        message = 1.0
        for i in reversed(range(size)):
            both, own = odds[i] * message, table[:, said[i]] * message
            odds[i], message = (both - 1) / (both + 1), (link * own + 1) / (own + link)
        return regrets(odds, spins[:, None])

    return ising(coupling * np.eye(size, k=1), samples, epsilon=EPSILONS), bare


def dense(size=50, samples=1000):
    upper = np.triu(np.random.default_rng(0).normal(0, 0.07, (size, size)), 1)
    couplings = (upper + upper.T).astype(np.float32)

    def gibbs(fields, sweeps, random):
        """The last draw of each chain, and its mean over the later half."""
        spins, total = np.sign(random.normal(size=fields.shape)).astype(np.float32), 0
        for sweep in range(sweeps):
            uniforms = random.random(fields.shape, np.float32).clip(1e-7)
            noisy = fields + np.log(uniforms / (1 - uniforms)) / 2
            for i in range(size):
                spins[i] = np.sign(noisy[i] + couplings[i] @ spins)
            if sweep >= sweeps // 2:
                total = total + np.tanh(fields + couplings @ spins) / (sweeps // 2)
        return spins, total

    def bare():
        random = np.random.default_rng(0)
        spins = gibbs(np.zeros((size, samples), np.float32), 100, random)[0]
        fields = (spoken((spins + 1) // 2, random) * np.log(9) / 2).astype(np.float32)
        means = gibbs(np.tile(fields, 10), 40, random)[1].reshape(size, 10, -1).mean(1)
        return regrets(means, spins)

    return ising(upper, samples), bare


def against_numpy(name, jobs, target):
    (ours, found), (bare, expected) = (timed(each, 3) for each in jobs)
    np.testing.assert_array_less(abs(found["regret"] - expected), 6 * found["regret_se"] + 1e-6)
    print(
        f"{name}: {ours:.2f} s, and NumPy {bare:.2f} s: {ours / bare:.1f} times (at most {target})"
    )
    return ours / bare <= target


def reduction(claims, rewards, seeds=400):
    """The variance times the time, without variance reduction over with it.

    The plain variance is known closely from each run's own error. The reduced one is the spread
    over the seeds, whose standard error is √(2 / seeds) of it.
    """
    seller = pt.NoisySpeaker(lie=LIE, omit=OMIT, vocabulary=pt.Claims(claims))

    def run(seed, reduced):
        options = {"rewards": rewards, "samples": 2048, "variance_reduction": reduced, **SAMPLING}
        return timed(lambda: pt.expected_regret(BUYER, seller, seed=seed, **options), 1)

    plain, reduced = [], []
    for seed in range(seeds):
        reduced.append(run(seed, True))
        if seed % 10 == 0:
            plain.append(run(seed, False))
    less = np.mean([found["regret_se"].item() ** 2 for _, found in plain]) / np.var(
        [found["regret"].item() for _, found in reduced], ddof=1
    )
    gain = less * np.median([s for s, _ in plain]) / np.median([s for s, _ in reduced])
    print(
        f"{len(claims)} claims, {rewards}: {less:.1f} times less variance, or {gain:.1f} for the "
        "same time (at least 3)"
    )
    return gain >= 3


if __name__ == "__main__":
    torch.set_num_threads(1)
    every = list(CLAIMS)
    passed = [
        against_numpy("the sales, 77 claims, 21 ε", sales(), 3),
        against_numpy("a chain of 200, 21 ε", chain(), 3),
        against_numpy("a dense prior of 50", dense(), 5),
        *itertools.starmap(reduction, itertools.product([every[::7], every], ["task", "relevant"])),
    ]
    sys.exit(not all(passed))
