"""The README's comparison with 200 resamples, against bare NumPy.

Both sides start from the table, and end with the regret and its error. They draw different weights,
so the errors need only agree within 30%.
"""

import sys

import numpy as np
import torch
from peers.job import timed
from raw_seller import CLAIMS, SALES, truth

import palter as pt

RESAMPLES, FOLDS, MOST_RATIO = 200, 5, 10
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=(0, 1))


def picks(listener):
    return pt.best_speaker(listener, truthful=True, budget=1)


def with_palter():
    buyer = pt.Listener(pt.fit_prior(SALES), epsilon=0, task=TASK, vocabulary=CLAIMS)
    found = pt.compare_speakers(buyer, SALES, {"picks": picks}, resamples=RESAMPLES)
    return found[["regret", "regret_se"]].to_numpy()[0]


def with_numpy():
    true = np.stack([truth(SALES, claim).to_numpy(bool) for claim in CLAIMS], 1)
    true = np.hstack([true, ~true, np.ones((len(SALES), 1), bool)])  # asserted, denied, silence
    large, random = (SALES["living_area"] >= 1500).to_numpy(), np.random.default_rng(0)

    def regrets(weights):
        beliefs = (weights * large) @ true / (weights @ true)
        best = np.where(true, beliefs, 0).max(1)
        return ((best - large) ** 2 - (beliefs[-1] - large) ** 2) / 2

    own = regrets(np.ones(len(SALES))).mean()
    again = [each @ regrets(each) for each in random.dirichlet(np.ones(len(SALES)), RESAMPLES)]
    fold = random.permutation(len(SALES)) % FOLDS
    held_out = sum(regrets(1.0 * (fold != each))[fold == each].sum() for each in range(FOLDS))
    spread = np.quantile(np.abs(np.array(again) - own), 0.95)
    return own, np.hypot(spread, held_out / len(SALES) - own) / 1.96


if __name__ == "__main__":
    torch.set_num_threads(1)
    (ours, found), (bare, expected) = timed(with_palter, 3), timed(with_numpy, 3)
    np.testing.assert_allclose(found[0], expected[0], atol=1e-9)
    np.testing.assert_allclose(found[1], expected[1], rtol=0.3)
    print(
        f"palter {ours:.2f} s, NumPy {bare:.2f} s: {ours / bare:.1f} times (at most {MOST_RATIO})"
    )
    sys.exit(ours / bare > MOST_RATIO)
