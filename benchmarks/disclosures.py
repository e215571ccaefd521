"""How the time of `rank_disclosures` grows from 12 claims to 47."""

import sys

import torch
from peers.job import timed
from peers.sales import CLAIMS, SALES

import palter as pt

MOST_GROWTH = 8


def rules(claims):
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.6)
    vocabulary = pt.Claims(list(CLAIMS)[:claims])
    buyer = pt.Listener(pt.fit_prior(SALES), epsilon=0.1, task=task, vocabulary=vocabulary)
    return pt.rank_disclosures(buyer, budget=2)


if __name__ == "__main__":
    torch.set_num_threads(1)
    few, many = (timed(lambda n=n: rules(n), 3)[0] for n in (12, 47))
    print(f"47 claims: {many:.1f} s, {many / few:.1f} times as long as 12")
    sys.exit(many / few > MOST_GROWTH)
