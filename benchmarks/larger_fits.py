"""Fits of a seller who has 77 claims and a budget, beside NumPyro, and fits of listeners.

A listener's fit is set against that of the "noisy" family to the same answers.
"""

import sys

import numpy as np
import pandas as pd
import torch
from against_peers import ROOT
from peers import job
from raw_seller import CLAIMS, SALES, TASK, truth
from small_fits import beside_numpyro

import palter as pt

#: The most CPU seconds for each budget, and for a fit of listeners.
MOST_SECONDS, MOST_FOR_LISTENERS = {1: 2, 2: 20}, 6


def seller(budget, python):
    buyer = pt.Listener(
        pt.fit_prior(SALES), epsilon=job.CHAIN_EPSILON, task=TASK, vocabulary=CLAIMS
    )
    speaker = pt.StrategicSpeaker(
        buyer, rationality=10, lie_cost=0.3, length_cost=0.4, budget=budget
    )
    states, said = pt.simulate(SALES, speaker, 2000)
    options = {"listener": buyer, "budget": budget, "progress": False}
    seconds, fit = job.timed(lambda: pt.fit_speaker(states, said, "strategic", **options), 2)

    def truths(table, *more):
        return pd.DataFrame({claim: truth(table, claim) for claim in (*CLAIMS, *more)}, dtype=bool)

    prior = truths(SALES, "living_area >= 1500").to_numpy(int).tolist()
    given = {"prior": prior, "family": "budgeted", "repeats": 1}
    ours, theirs, peer = beside_numpyro(
        fit, (truths(states.astype(SALES.dtypes)), said), given, python
    )
    print(
        f"budget {budget}: {ours[2].min():.0f} effective draws in {seconds:.1f} s (at most "
        f"{MOST_SECONDS[budget]}), and NumPyro {theirs[2].min():.0f} in {peer['seconds']:.1f} s "
        f"after {peer['compiling']:.1f} s of compiling"
    )
    return seconds <= MOST_SECONDS[budget]


def listeners():
    world, wants = pt.fit_prior(pt.datasets.ames()), ["many_bedrooms", "big_lot", "quiet"]
    buyer = pt.Listener(world, epsilon=0.1, task=pt.AcceptTask(wants, baseline=0.7))
    speaker = pt.StrategicSpeaker(buyer, rationality=4, lie_cost=0.4, length_cost=0.05)
    said, wise = pt.simulate(world, speaker, 200)[1], buyer.replace(assumes=speaker)
    exact = [pt.posterior(wise, row).marginals()[wants] for _, row in said.iterrows()]
    beliefs = pd.DataFrame(np.random.default_rng(0).normal(exact, 0.08).clip(0, 1), columns=wants)

    def seconds(assumes):
        options = {"beliefs": beliefs, "assumes": assumes, "progress": False}
        return job.timed(lambda: pt.fit_listener(buyer, said, **options), 2)[0]

    ours, plain = seconds("strategic"), seconds("noisy")
    print(
        f"listeners, strategic: {ours:.1f} s (at most {MOST_FOR_LISTENERS}), or "
        f"{ours / plain:.1f} times noisy"
    )
    return ours <= MOST_FOR_LISTENERS


if __name__ == "__main__":
    torch.set_num_threads(1)
    python = sys.argv[1] if sys.argv[1:] else ROOT / ".venv-numpyro" / "bin" / "python"
    passed = [listeners(), *(seller(b, python) for b in (1, 2))]
    sys.exit(not all(passed))
