"""A generated Bayesian network of ALARM's size: palter agrees with pgmpy, and builds no table."""

import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import torch
from against_peers import ONE_THREAD, ROOT
from peers import job

import palter as pt

FEATURES = 37
SIZES, TABLES, EVIDENCE = job.network(FEATURES)


def listener(**options):
    values = {name: list("abcd"[:size]) for name, size in SIZES.items()}
    return pt.Listener(pt.FactorPrior(values, TABLES), **options)


def marginals():
    said = {name: "abcd"[code] for name, code in EVIDENCE.items()}
    found = pt.posterior(listener(epsilon=0), said).marginals()
    return [p for label, p in found.items() if label.split("=")[0] not in said]


def pgmpy():
    python = ROOT / ".venv-pgmpy" / "bin" / "python"
    script = Path(__file__).parent / "peers" / "network_with_pgmpy.py"
    command = [python, script, "network", str(FEATURES)]
    found = json.loads(
        subprocess.check_output(command, env=os.environ | ONE_THREAD).splitlines()[-1]
    )
    return found["seconds"], found["values"]


def main():
    os.environ["PALTER_MEMORY_GB"] = "0.2"  # so a table over all the states would be refused
    print(f"{FEATURES} features, and {math.prod(SIZES.values()):.1e} states")
    buyer = listener(epsilon=0.1, task=pt.AcceptTask({"x3": "a", "x20": "b"}, baseline=0.4))
    speaker, state = pt.NoisySpeaker(lie=0.1, omit=0.5), buyer.prior.sample(1).iloc[0]
    verbs = {
        "score": lambda: pt.score(buyer, state, {"x30": "a"}),
        "sample": lambda: buyer.prior.sample(10_000),
        "correlations": buyer.prior.correlations,
        "expected_regret": lambda: pt.expected_regret(buyer, speaker, samples=1000, progress=False),
        "sweep": lambda: pt.sweep(buyer, speaker, epsilon=[0.1, 0.3], samples=1000, progress=False),
    }
    for name, work in verbs.items():
        print(f"{name}: {job.timed(work, 1)[0]:.2g} s")
    (ours, found), (theirs, wanted) = job.timed(marginals, 3), pgmpy()
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-10)
    gap = np.abs(np.subtract(found, wanted)).max()
    print(
        f"posterior marginals: within {gap:.0e} of pgmpy, and pgmpy / palter = {theirs / ours:.2g}"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
