"""Where a progress bar goes."""

import io
import re

import pandas as pd
import pytest

import palter as pt
from palter._core.display import progress_bar


def test_a_notebook_gets_its_bar_on_standard_output(monkeypatch, capsys):
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr("palter._core.display._QUIET_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", cell)
        with progress_bar("Counting") as advance:
            advance(1)
    assert "Counting" in cell.getvalue()
    assert not capsys.readouterr().err


def _bars_of(job, monkeypatch):
    """The labels of the bars that a job draws on a terminal, if no delay holds them back."""
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("palter._core.display._QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", terminal)
    job()
    return set(re.findall(r"\r([A-Z][^:\r]*):", terminal.getvalue()))


ROWS = pd.DataFrame({"a": [True, True, False, False] * 5, "b": [True, False, False, False] * 5})
BUYER = pt.Listener(pt.fit_prior(ROWS), epsilon=0.1, task=pt.AcceptTask(["b"], baseline=0.4))
STATE = {"a": True, "b": False}


@pytest.mark.parametrize(
    ("job", "label"),
    [
        (lambda: pt.market(BUYER, [pt.NoisySpeaker()] * 2, resamples=5), "Resampling the table"),
        (lambda: pt.causes(BUYER, ROWS, ROWS[["a"]]), "Finding the causes"),
        (lambda: pt.shapley(BUYER, STATE, {"a": True}), "Scoring"),
        (lambda: pt.best_speaker(BUYER).utterances(STATE), "Weighing utterances"),
        (lambda: pt.plan(BUYER, turns=2).value(STATE), "Planning turn 2"),
    ],
)
def test_a_job_that_can_be_long_has_a_bar(job, label, monkeypatch):
    assert label in _bars_of(job, monkeypatch)


@pytest.mark.parametrize(("progress", "bars"), [(True, {"Comparing speakers"}), (False, set())])
def test_the_steps_of_a_job_draw_no_bars_of_their_own(progress, bars, monkeypatch):
    def job():
        pt.compare_speakers(BUYER, ROWS, {"a": pt.best_speaker}, resamples=5, progress=progress)

    assert _bars_of(job, monkeypatch) == bars
