"""`palter score` on CSV logs of 10⁵ and 10⁶ rows, from reading to writing, without imports."""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import palter as pt
from palter.cli import main

#: Linear growth, with room for noise.
TARGET = 13


def seconds(rows, folder):
    world = pt.fit_prior(pt.datasets.ames())
    states, said = pt.simulate(world, pt.NoisySpeaker(lie=0.1, omit=0.5), rows)
    states.join(said.add_prefix("said_")).to_csv(folder / "log.csv", index=False)
    command = [
        "score",
        str(folder / "log.csv"),
        "--wants",
        "quiet,big_lot",
        "--out",
        str(folder / "out.csv"),
    ]
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(command) == 0
    return time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _, small, large = (seconds(rows, Path(scratch)) for rows in (100, 10**5, 10**6))
    print(f"palter score: {small:.1f} s for 100,000 rows, {large:.1f} s for 1,000,000")
    print(f"ratio {large / small:.1f}, against a target of at most {TARGET}")
    sys.exit(large / small > TARGET)
