"""How the time of a market grows with its sellers, and that of an audience with its members."""

import sys

import numpy as np
import torch
from peers.job import timed
from peers.sales import CLAIMS, SALES

import palter as pt

MOST_GROWTH, PRIOR = 15, pt.fit_prior(SALES)


def buyer(epsilon=0.0):
    task = pt.AcceptTask(["living_area >= 1500"], baseline=(0, 1))
    return pt.Listener(PRIOR, epsilon=epsilon, task=task, vocabulary=CLAIMS)


def market(n):
    """No two sellers are alike, as each is tuned to another doubt."""
    sellers = [pt.best_speaker(buyer(e), truthful=True, budget=1) for e in np.linspace(0, 0.4, n)]
    return pt.market(buyer(), sellers)


def audience(n):
    crowd = pt.Audience([buyer(epsilon) for epsilon in np.linspace(0, 0.4, n)])
    seller = pt.best_speaker(crowd, truthful=True, budget=1)
    return pt.expected_regret(crowd, seller, rewards="task")


if __name__ == "__main__":
    torch.set_num_threads(1)
    missed = False
    for job, few in ((market, 2), (audience, 5)):
        small, large = (timed(lambda n=n, job=job: job(n), 3)[0] for n in (few, 10 * few))
        print(
            f"{job.__name__} of {10 * few}: {large:.2f} s, {large / small:.1f} times one of {few}"
        )
        missed |= large / small > MOST_GROWTH
    sys.exit(missed)
