"""Palter against pyAgrum, pgmpy, Pyro and memo, each on one thread and in its own environment.

Checks that all agree, and writes the table and the plot in docs/reference/benchmarks.md.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from peers import job

import palter as pt

ROOT = Path(__file__).parent.parent
PEERS = {"pyAgrum": "pyagrum", "pgmpy": "pgmpy", "Pyro": "pyro-ppl", "memo": "memo-lang"}
SIZES = (6, 8, 10, 12)
#: How many times palter's time each peer must take, with so many features.
TARGETS = [(name, k, 5) for name in ("pyAgrum", "pgmpy") for k in (10, 12)]
TARGETS += [("Pyro", 10, 1000), ("memo", 10, 300)]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
ONE_THREAD["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


def peer(name, task, k, wanted):
    python = ROOT / f".venv-{PEERS[name]}" / "bin" / "python"
    script = Path(__file__).parent / "peers" / f"with_{name.lower()}.py"
    output = subprocess.check_output([python, script, task, str(k)], env=os.environ | ONE_THREAD)
    found = json.loads(output.splitlines()[-1])
    if found["scale"] == 1:
        finite = np.isfinite(wanted)
        np.testing.assert_allclose(
            np.array(found["values"])[finite], wanted[finite], rtol=0, atol=1e-9
        )
    return found["seconds"], found["scale"]


def sweep(k):
    names, table = [f"x{i}" for i in range(k)], job.prior_table(k)

    def work():
        task = pt.AcceptTask(names[:3], baseline=0.55)
        listener = pt.Listener(pt.TablePrior(names, table), epsilon=0.1, task=task)
        speaker = pt.NoisySpeaker(lie=job.LIE, omit=job.OMIT)
        options = {"rewards": "marginal", "method": "exact", "progress": False}
        return (
            pt.sweep(listener, speaker, epsilon=job.EPSILONS, **options)["regret"].squeeze().values
        )

    return job.timed(work, 7 if k <= 10 else 4 if k <= 12 else 1)


def main():
    times, cells = {}, {}
    for k in SIZES:
        times["palter", k], wanted = sweep(k)
        cells["palter", k] = f"{times['palter', k]:.2g}"
        for name in PEERS:
            times[name, k], scale = peer(name, "sweep", k, wanted)
            cells[name, k] = f"{float(f'{times[name, k]:.2g}'):,g}" + "*" * (scale > 1)

    report(times, cells)
    leads = [times[name, k] / times["palter", k] / target for name, k, target in TARGETS]
    return min(leads) >= 1


def report(times, cells):
    tools = ["palter", *PEERS]
    lines = [
        "| CPU seconds | " + " | ".join(f"k = {k}" for k in SIZES) + " |",
        "|---" * (len(SIZES) + 1) + "|",
    ]
    lines += [f"| {tool} | " + " | ".join(cells[tool, k] for k in SIZES) + " |" for tool in tools]
    print(text := "\n".join(lines))
    page = ROOT / "docs" / "reference" / "benchmarks.md"
    marked = f"<!-- peers -->\n{text}\n<!-- /peers -->"
    page.write_text(re.sub("<!-- peers -->.*<!-- /peers -->", marked, page.read_text(), flags=re.S))
    figure = Figure((5.5, 3.6), layout="constrained")
    ax = figure.subplots()
    for tool in tools:
        ax.semilogy(SIZES, [times[tool, k] for k in SIZES], "o-", label=tool)
    ax.set(
        xlabel="features",
        ylabel="CPU seconds",
        xticks=SIZES,
        title="An exact sweep over 21 values of ε",
    )
    ax.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "reference" / "scaling.png", dpi=110)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(not main())
