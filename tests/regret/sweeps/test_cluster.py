"""Checkpoints, and sweeps on real worker processes on loopback."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import xarray as xr
from distributed import Client, LocalCluster

import palter as pt
from palter.regret.sweeps import points as cells

from stored import TESTS

PRIOR = pt.IsingPrior({"a": 0.2, "b": -0.1}, {("a", "b"): 0.5})
LISTENER = pt.Listener(PRIOR, epsilon=0.1)


def run(reward=None, **options):
    settings = {"method": "monte_carlo", "samples": 500, "epsilon": [0.1, 0.2], "progress": False}
    return pt.sweep(
        LISTENER,
        setup=lambda lie: {"speaker": pt.NoisySpeaker(lie=lie, omit=0.3)},
        over={"lie": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]},
        rewards=["log", reward or "marginal"],
        **settings | options,
    )


def finished(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(
            "SELECT count(*) FROM entries WHERE key NOT LIKE '%settings'"
        ).fetchone()[0]


def test_a_long_cell_is_cut_without_changing_a_number(monkeypatch, tmp_path):
    whole = run()
    monkeypatch.setattr(cells, "_PIECE", 1)
    xr.testing.assert_allclose(run(checkpoint=tmp_path / "sweep.db"), whole, rtol=1e-13)
    assert finished(tmp_path / "sweep.db") == 12
    monkeypatch.undo()
    monkeypatch.setattr(
        cells, "evaluate", None
    )  # The pieces serve however a cell would be cut now.
    xr.testing.assert_allclose(run(checkpoint=tmp_path / "sweep.db"), whole, rtol=1e-13)


def test_a_checkpoint_refuses_other_settings(tmp_path):
    path = tmp_path / "sweep.db"
    xr.testing.assert_identical(run(checkpoint=path), run(checkpoint=path))
    for other in (
        {"seed": 1},
        {"samples": 501},
        {"epsilon": [0.1]},
        {"world": PRIOR.independent()},
        {"reward": "belief"},
    ):
        with pytest.raises(pt.FileError, match="other settings"):
            run(**other, checkpoint=path)
    (tmp_path / "notes.txt").write_text("not a database, and not to be lost")
    with pytest.raises(pt.FileError, match="Cannot use"):
        run(checkpoint=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text().endswith("lost")


def test_a_checkpoint_of_every_format_version_still_resumes(tmp_path, monkeypatch):
    wanted = run()
    monkeypatch.setattr(cells, "evaluate", None)
    saved = sorted(TESTS.glob("saved/*/checkpoint.db"))
    assert saved
    for path in saved:
        (tmp_path / "copy.db").write_bytes(path.read_bytes())
        xr.testing.assert_allclose(run(checkpoint=tmp_path / "copy.db"), wanted)


def drive(path, address, stall):
    """A sweep whose last cell waits for as long as the file `stall` exists."""

    def value(belief, state):
        return belief.prob(state)

    def stalling(belief, state):
        while Path(stall).exists():
            time.sleep(0.05)
        return belief.prob(state)

    def setup(lie):
        reward = pt.Reward("own", stalling if lie > 0.35 else value)
        return {"speaker": pt.NoisySpeaker(lie=lie), "rewards": reward}

    options = {"checkpoint_tag": "one"} | ({"client": Client(address)} if address else {})
    return pt.sweep(
        LISTENER, setup=setup, over={"lie": [0.1, 0.2, 0.3, 0.4]}, checkpoint=path, **options
    )


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.slow
def test_killing_a_worker_changes_no_number(client, tmp_path):
    marker, driver = tmp_path / "killed", os.getpid()

    def value(belief, state):
        if os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return belief.prob(state)

    reward = pt.Reward("own", value)
    xr.testing.assert_identical(run(reward, client=client), run(reward))
    assert marker.exists()


@pytest.mark.slow
@pytest.mark.parametrize("on_cluster", [False, True])
def test_killing_the_driver_loses_no_finished_cell(on_cluster, request, tmp_path, monkeypatch):
    path, stall = str(tmp_path / "sweep.db"), tmp_path / "stall"
    stall.touch()
    address = request.getfixturevalue("client").scheduler.address if on_cluster else None
    code = f"import sys; sys.path.append({str(TESTS)!r}); import test_cluster; "
    code += f"test_cluster.drive({path!r}, {address!r}, {str(stall)!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent) as driver:
        deadline = time.monotonic() + 180
        while driver.poll() is None and time.monotonic() < deadline:
            if Path(path).exists() and Path(path).stat().st_size and finished(path) == 3:
                break
            time.sleep(0.2)
        driver.kill()
    stall.unlink()
    evaluated, evaluate = [], cells.evaluate
    monkeypatch.setattr(cells, "evaluate", lambda *job: evaluated.append(job) or evaluate(*job))
    resumed = drive(path, None, str(stall))
    assert len(evaluated) == 1
    xr.testing.assert_identical(resumed, drive(None, None, str(stall)))
