"""The whole audit of the sales, report included, and how its time grows with the rows."""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import torch
from raw_seller import SALES, larger

from palter.cli import main

MOST_SECONDS, TIMES, MOST_GROWTH = 60, 4, 5


def seconds(table):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        table.to_csv(path := Path(folder, "sales.csv"), index=False)
        options = ["--wants", "living_area >= 1500", "--out", folder]
        start = time.process_time()
        assert main(["audit", str(path), *options]) == 0
        return time.process_time() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    once, more = seconds(SALES), seconds(larger(TIMES))
    print(f"the sales: {once:.0f} CPU seconds (target: at most {MOST_SECONDS})")
    print(f"{TIMES} times the rows: {more / once:.1f} times as long (at most {MOST_GROWTH})")
    sys.exit(once > MOST_SECONDS or more / once > MOST_GROWTH)
