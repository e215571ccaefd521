"""Default "noisy" and "strategic" fits against NumPyro, in effective draws for a second of CPU.

Palter's time is the whole call, from the two tables. NumPyro's is its compiled sampler alone. The
two posteriors are checked to agree. Give the path of NumPyro's Python if it is not the Makefile's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import torch
from against_peers import ONE_THREAD, ROOT
from peers import job

import palter as pt

#: The least ratio, with NumPyro's compiling counted.
TARGET = 10
DRAWS = 1000


def measured(draws):
    """Each parameter's mean, that mean's error, and its effective sample size."""
    means = np.array([np.mean(each) for each in draws])
    sizes = np.array([float(az.ess(np.atleast_2d(each))) for each in draws])
    return means, np.array([np.std(each) for each in draws]) / np.sqrt(sizes), sizes


def beside_numpyro(fit, log, given, python):
    """Both posteriors as `measured`, which must agree, and all that the peer printed."""
    states, said = (each.astype("Int64").fillna(-1).to_numpy(int).tolist() for each in log)
    output = subprocess.check_output(
        [python, Path(__file__).parent / "peers" / "with_numpyro.py"],
        input=json.dumps(given | {"states": states, "said": said, "draws": DRAWS}).encode(),
        env=os.environ | ONE_THREAD,
    )
    peer = json.loads(output.splitlines()[-1])
    ours = measured([fit.idata["posterior"][name].values for name in peer["draws"]])
    theirs = measured(list(peer["draws"].values()))
    np.testing.assert_array_less(abs(ours[0] - theirs[0]), 4 * np.hypot(ours[1], theirs[1]))
    return ours, theirs, peer


def compare(family, python):
    world = pt.fit_prior(pt.datasets.ames())
    log = pt.simulate(world, pt.SelfServingSpeaker(prefers=True, lie=0.2, omit=0.6), 2000)
    options = {"draws": DRAWS // 4, "progress": False}
    if family == "strategic":
        listener = pt.Listener(world, epsilon=job.CHAIN_EPSILON)
        options |= {"listener": listener, "goal": next(iter(world.features))}
    seconds, fit = job.timed(lambda: pt.fit_speaker(*log, family, **options), 7)

    given = {"prior": world.table().tolist(), "family": family, "repeats": 3}
    ours, theirs, peer = beside_numpyro(fit, log, given, python)
    gain = ours[2].min() / seconds / theirs[2].min()
    ratios = gain * peer["seconds"], gain * (peer["seconds"] + peer["compiling"])
    print(
        f"{family}: {fit.method} gives {ours[2].min():.0f} effective draws in {seconds:.3f} s, and "
        f"NumPyro {theirs[2].min():.0f} in {peer['seconds']:.3f} s after {peer['compiling']:.1f} s "
        f"of compiling. That is {ratios[0]:.1f} times as many a second, or {ratios[1]:.0f} times "
        f"with compiling, against a floor of {TARGET}"
    )
    return ratios[1] >= TARGET


if __name__ == "__main__":
    torch.set_num_threads(1)
    python = sys.argv[1] if sys.argv[1:] else ROOT / ".venv-numpyro" / "bin" / "python"
    passed = [compare(family, python) for family in ("noisy", "strategic")]
    sys.exit(not all(passed))
