"""Two hierarchical fits to simulated data, against NumPyro's NUTS with its compiling.

Each side is measured in CPU seconds for each effective draw of its worst shared parameter, and the
posterior means are checked to agree.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import torch
from against_peers import ONE_THREAD, ROOT
from peers.job import timed
from peers.sales import CLAIMS, SALES, truth

import palter as pt


def listeners():
    """20 people, who each answer four times."""
    world, random = pt.fit_prior(pt.datasets.ames()), np.random.default_rng(0)
    said = pt.simulate(world, pt.NoisySpeaker(lie=0.1, omit=0.6), 80)[1]
    who, buyer = np.arange(80) // 4, pt.Listener(world, epsilon=0.1)
    epsilons = 1 / (1 + np.exp(random.normal(1.5, 0.7, 20)))
    exact = [pt.posterior(buyer, said.iloc[i], epsilon=epsilons[who[i]]) for i in range(80)]
    answers = random.normal([each.prob("large") for each in exact], 0.08).clip(0, 1)
    options = {"beliefs": pd.DataFrame({"large": answers}), "listener_id": who, "progress": False}
    codes = said.astype("Int64").fillna(-1).to_numpy(int)
    given = {"prior": world.table(), "said": codes, "who": who, "answers": answers}
    return lambda: pt.fit_listener(buyer, said, **options), given


def appeal():
    """500 pitches of up to two true claims, out of 77."""
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.6)
    buyer = pt.Listener(pt.fit_prior(SALES), epsilon=0.1, task=task, vocabulary=CLAIMS)
    limits = {"truthful": True, "budget": 2}
    states, said = pt.simulate(SALES, pt.StrategicSpeaker(buyer, rationality=10, **limits), 500)
    true = np.stack([truth(states.astype(SALES.dtypes), claim) for claim in said], 1).astype(bool)
    made = np.concatenate([said.eq(True).sum(), said.eq(False).sum()])
    given = {"true": np.hstack([true, ~true]).astype(float), "made": made}
    options = {"vocabulary": CLAIMS, "progress": False, **limits}
    return lambda: pt.fit_speaker(states, said, "appeal", **options), given


def measured(draws):
    """Each parameter's mean, that mean's error, and its effective sample size."""
    means = np.array([np.mean(each) for each in draws])
    sizes = np.array([float(az.ess(np.atleast_2d(each))) for each in draws])
    return means, np.array([np.std(each) for each in draws]) / np.sqrt(sizes), sizes


def compare(job):
    work, given = job()
    seconds, fit = timed(work, 1)
    script = Path(__file__).parent / "peers" / "with_numpyro.py"
    output = subprocess.check_output(
        [ROOT / ".venv-numpyro" / "bin" / "python", script, job.__name__],
        input=json.dumps({name: each.tolist() for name, each in given.items()}).encode(),
        env=os.environ | ONE_THREAD,
    )
    peer = json.loads(output.splitlines()[-1])
    ours = measured([fit.idata["posterior"][name].values for name in peer["draws"]])
    theirs = measured(list(peer["draws"].values()))
    np.testing.assert_array_less(abs(ours[0] - theirs[0]), 4 * np.hypot(ours[1], theirs[1]))
    ratio = seconds / ours[2].min() / (peer["seconds"] / theirs[2].min())
    print(
        f"{job.__name__}: {ours[2].min():.0f} effective draws in {seconds:.1f} s, and NumPyro "
        f"{theirs[2].min():.0f} in {peer['seconds']:.1f} s. Each takes {ratio:.2f} times as long"
    )
    return ratio <= 1


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(not min([compare(listeners), compare(appeal)]))
