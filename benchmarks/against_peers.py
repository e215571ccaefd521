"""Palter against pyAgrum, pgmpy, Pyro and memo, each on one thread and in its own environment.

Checks that all agree, and writes the table and the plot in docs/reference/benchmarks.md.
"""

import json
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from peers import job

import palter as pt

ROOT = Path(__file__).parent.parent
PEERS = {"pyAgrum": "pyagrum", "pgmpy": "pgmpy", "Pyro": "pyro-ppl", "memo": "memo-lang"}
SIZES = (6, 8, 10, 12)
#: How many times palter's time each peer must take for the sweep, with so many features.
TARGETS = (
    ("pyAgrum", 10, 8),
    ("pyAgrum", 12, 8),
    ("pgmpy", 10, 12),
    ("pgmpy", 12, 8),
    ("Pyro", 10, 1000),
    ("memo", 10, 300),
)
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


def sweep(k, rewards):
    names, table = [f"x{i}" for i in range(k)], job.prior_table(k)

    def work():
        task = pt.AcceptTask(names[:3], baseline=0.55)
        listener = pt.Listener(pt.TablePrior(names, table), epsilon=0.1, task=task)
        speaker = pt.NoisySpeaker(lie=job.LIE, omit=job.OMIT)
        options = {"rewards": rewards, "method": "exact", "progress": False}
        return (
            pt.sweep(listener, speaker, epsilon=job.EPSILONS, **options)["regret"].squeeze().values
        )

    return job.timed(work, 7 if k <= 10 else 4 if k <= 12 else 1)


def chain(k):
    names = [f"x{i}" for i in range(k)]
    fields, couplings, truths, said = job.chain(k)
    states = pd.DataFrame(truths == 1, columns=names)
    said = pd.DataFrame(said == 1, columns=names).astype("boolean").mask(said < 0)
    links = dict(zip(pairwise(names), couplings, strict=True))
    prior = pt.IsingPrior(dict(zip(names, fields, strict=True)), links)
    listener = pt.Listener(prior, epsilon=job.CHAIN_EPSILON)
    return job.timed(
        lambda: pt.score_table(listener, states, said, rewards="marginal")["marginal"].values, 7
    )


def bare_loop(k):
    """The `belief` sweep as plain mode products in torch."""
    prior, real = torch.tensor(job.prior_table(k)), torch.tensor(job.channel(job.LIE, job.OMIT))

    def products(table, matrix):
        for _ in range(k):
            table = table.reshape(2, -1).T @ matrix
        return table

    def regret(epsilon):
        heard = torch.tensor(job.channel(epsilon, 0.5))
        return prior @ prior - (products(prior**2, heard * real) / products(prior, heard)).sum()

    return job.timed(lambda: np.array([regret(each) for each in job.EPSILONS]), 7)


def peak_gigabytes(k, rewards):
    output = subprocess.check_output([sys.executable, __file__, str(k), *rewards])
    return float(output)


def main():
    times, cells, checks = {}, {}, []
    for k in SIZES:
        times["palter", k], wanted = sweep(k, "marginal")
        cells["palter", k] = f"{times['palter', k]:.2g}"
        for name in PEERS:
            times[name, k], scale = peer(name, "sweep", k, wanted)
            cells[name, k] = f"{float(f'{times[name, k]:.2g}'):,g}" + "*" * (scale > 1)

    def check(what, value, sign, target):
        checks.append((what, value, sign, target))

    for name, k, target in TARGETS:
        ratio = times[name, k] / times["palter", k]
        check(f"`marginal` sweep, k = {k}: {name} / palter", ratio, "≥", target)

    peer("Pyro", "rewards", 6, sweep(6, None)[1])
    ours, wanted = sweep(10, None)
    theirs, _ = peer("Pyro", "rewards", 10, wanted)
    check(f"all five rewards, k = 10 ({ours:.2g} s): Pyro* / palter", theirs / ours, "≥", 500)

    (bare, wanted), (ours, found) = bare_loop(12), sweep(12, "belief")
    np.testing.assert_allclose(found, wanted, atol=1e-9)
    check("`belief` sweep, k = 12: palter / a bare Kronecker loop", ours / bare, "≤", 1)
    check("all five rewards, k = 12: peak GB", peak_gigabytes(12, []), "≤", 1)
    check("`belief` sweep, k = 16: peak GB", peak_gigabytes(16, ["belief"]), "≤", 1)

    (short, wanted), (long, _) = chain(200), chain(2000)
    usual, tuned = (peer("Pyro", task, 200, wanted)[0] for task in ("chain", "chain_backward"))
    check(f"chain of 200 ({short:.2g} s): `compute_marginals` / palter", usual / short, "≥", 30)
    check("chain of 200: Pyro's backward pass / palter", tuned / short, "≥", 1)
    check("chain of 2,000 / chain of 200", long / short, "≤", 15)
    report(times, cells, checks)
    return all(met(*each[1:]) for each in checks)


def met(value, sign, target):
    return value >= target if sign == "≥" else value <= target


def report(times, cells, checks):
    tools = ["palter", *PEERS]
    lines = [
        "| CPU seconds | " + " | ".join(f"k = {k}" for k in SIZES) + " |",
        "|---" * (len(SIZES) + 1) + "|",
    ]
    lines += [f"| {tool} | " + " | ".join(cells[tool, k] for k in SIZES) + " |" for tool in tools]
    lines += ["", "| check | measured | target |", "|---|---|---|"]
    for what, value, sign, target in checks:
        missed = "" if met(value, sign, target) else " (missed)"
        lines.append(f"| {what} | {float(f'{value:.2g}'):,g}{missed} | {sign} {target:,} |")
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
    if len(sys.argv) == 1:
        sys.exit(not main())
    sweep(int(sys.argv[1]), sys.argv[2:] or None)
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak too
    print(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9)
