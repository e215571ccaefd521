"""A "channel" fit on a million rows against one on ten thousand, ArviZ container included."""

import sys
import time

import palter as pt

TARGET = 3.0


def seconds(rows: int) -> float:
    world = pt.fit_prior(pt.datasets.ames())
    log = pt.simulate(world, pt.SelfServingSpeaker(prefers=True, lie=0.2, omit=0.5), rows)
    start = time.perf_counter()
    shape = pt.fit_speaker(*log, "channel", progress=False).idata["log_likelihood"]["said"].shape
    assert shape[-1] == rows
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds(100)  # pays for the imports
    small, large = seconds(10_000), seconds(1_000_000)
    print(f"channel fit: {small:.1f} s for 10,000 rows, {large:.1f} s for 1,000,000")
    print(f"ratio {large / small:.2f}, against a target of at most {TARGET:g}")
    sys.exit(large / small > TARGET)
