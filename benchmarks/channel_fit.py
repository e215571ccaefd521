"""A "channel" fit on a million rows, ArviZ container included, against pandas counting those rows.

The draws cost the same for any log, so all that grows is finding the log's distinct rows.
"""

import sys

import pandas as pd
import torch
from peers import job

import palter as pt

ROWS, TARGET = 1_000_000, 3.0

if __name__ == "__main__":
    torch.set_num_threads(1)
    world = pt.fit_prior(pt.datasets.ames())
    log = pt.simulate(world, pt.SelfServingSpeaker(prefers=True, lie=0.2, omit=0.5), ROWS)
    ours, idata = job.timed(lambda: pt.fit_speaker(*log, "channel", progress=False).idata, 3)
    assert idata["log_likelihood"]["said"].shape[-1] == ROWS
    table = pd.concat(log, axis=1, ignore_index=True)
    counting, _ = job.timed(lambda: table.value_counts(dropna=False, sort=False), 3)
    print(f"channel fit: {ours:.2f} s for {ROWS:,} rows, which pandas counts in {counting:.2f} s")
    print(f"ratio {ours / counting:.2f}, against a target of at most {TARGET:g}")
    sys.exit(ours / counting > TARGET)
