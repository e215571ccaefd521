"""The whole audit command on four tables, against the start of Python with its libraries."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from against_peers import ONE_THREAD
from peers.sales import SALES, simulated

#: The command, and then its own peak memory, as getrusage would count the parent's too.
AUDIT = """
import re, sys
from palter.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run(*arguments):
    """The CPU seconds of a new Python process, and what it printed."""
    before = sum(os.times()[2:4])
    output = subprocess.check_output(
        [sys.executable, "-c", *arguments], env=os.environ | ONE_THREAD
    )
    return sum(os.times()[2:4]) - before, output


def audit(table, want="x0 >= 100"):
    """Its CPU seconds, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        seconds, output = run(AUDIT, "audit", path, "--wants", want, "--out", Path(folder, "out"))
    return seconds, int(output.split()[-1]) * 1024 / 1e9


if __name__ == "__main__":
    start = min(run("import torch, pandas, matplotlib.pyplot")[0] for _ in range(3))
    sales = audit(SALES, "living_area >= 1500")
    jobs = [
        ("the sales", sales, "the start", start, 6),
        ("40 × 6", audit(simulated(40, 6)), "the start", start, 3),
        ("3,000 × 60", audit(simulated(3000, 60)), "the sales", sales[0], 4),
        ("4,400 × 20", audit(simulated(4400, 20)), "the sales", sales[0], 4),
    ]
    for name, (seconds, peak), other, base, most in jobs:
        print(
            f"{name}: {seconds:.1f} s, {peak:.2f} GB, {seconds / base:.1f} times {other} ({most})"
        )
    sys.exit(any(seconds > most * base or peak > 1 for _, (seconds, peak), _, base, most in jobs))
