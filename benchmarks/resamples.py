"""`compare_speakers` for a seller who picks one truth, with 200 resamples, against bare NumPy.

Both sides start from the table, and end with the regret and its error. They draw different weights,
so the errors need only agree within 30%. Palter also gives the causes and the slant.
"""

import sys

import numpy as np
import torch
from peers.job import timed
from peers.sales import SALES, simulated, truth

import palter as pt

RESAMPLES, FOLDS, MOST_GROWTH = 200, 5, 13


def picks(listener):
    return pt.best_speaker(listener, truthful=True, budget=1)


def with_palter(table, want, claims):
    task = pt.AcceptTask([want], baseline=(0, 1))
    buyer = pt.Listener(pt.fit_prior(table), epsilon=0, task=task, vocabulary=claims)
    found = pt.compare_speakers(buyer, table, {"picks": picks}, resamples=RESAMPLES)
    return found[["regret", "regret_se"]].to_numpy()[0]


def with_numpy(table, want, claims):
    true = np.stack([truth(table, claim).to_numpy(bool) for claim in claims], 1)
    true = np.unique(np.hstack([true, ~true, np.ones((len(table), 1), bool)]), axis=1)
    ones, wanted, random = (
        true.astype(float),
        truth(table, want).to_numpy(),
        np.random.default_rng(0),
    )

    def regrets(weights):
        beliefs = (weights * wanted) @ ones / (weights @ ones)
        order = beliefs.argsort()[::-1]
        best = beliefs[order][true[:, order].argmax(1)]
        return ((best - wanted) ** 2 - (np.average(wanted, weights=weights) - wanted) ** 2) / 2

    own = regrets(np.ones(len(table))).mean()
    again = [each @ regrets(each) for each in random.dirichlet(np.ones(len(table)), RESAMPLES)]
    fold = random.permutation(len(table)) % FOLDS
    held_out = sum(regrets(1.0 * (fold != each))[fold == each].sum() for each in range(FOLDS))
    spread = np.quantile(np.abs(np.array(again) - own), 0.95)
    return own, np.hypot(spread, held_out / len(table) - own) / 1.96


def compare(name, table, want="x0 >= 100"):
    job = table, want, pt.Claims.from_table(table, without=[want.split()[0]])
    (ours, found), (bare, expected) = (
        timed(lambda way=way: way(*job), 1 if len(table) > 5000 else 3)
        for way in (with_palter, with_numpy)
    )
    np.testing.assert_allclose(found[0], expected[0], atol=1e-9)
    np.testing.assert_allclose(found[1], expected[1], rtol=0.3)
    print(f"{name}: {ours:.1f} s, {ours / bare:.1f} times NumPy")
    return ours, ours / bare


if __name__ == "__main__":
    torch.set_num_threads(1)
    _, on_sales = compare("the sales", SALES, "living_area >= 1500")
    (small, _), (large, ratio) = (compare(f"{n:,} × 60", simulated(n, 60)) for n in (3000, 30_000))
    print(f"Ten times the rows take {large / small:.1f} times as long")
    sys.exit(on_sales > 10 or ratio > 5 or large / small > MOST_GROWTH)
