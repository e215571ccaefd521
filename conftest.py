import os

import matplotlib
import pytest
from matplotlib import pyplot

import palter as pt

from scripted import ScriptedServer

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def no_figure_left_open():
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def no_endpoint_or_cache_of_the_users(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PALTER_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_MODEL", "scripted")
        yield running


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("PALTER_DATA"):
        pytest.skip("Set PALTER_DATA to a folder of the public data: see docs/files-and-limits.md")


@pytest.fixture(scope="session")
def exams(public_data):
    """The wideShort statements, and a listener who takes them at face value."""
    rows = pt.datasets.exam_framing().query("array_size_condition == 'wideShort'")
    classes = rows["row_number"].unique()
    listener = pt.Listener(
        pt.IndependentPrior({"row_number": dict.fromkeys(classes, 1 / len(classes))}),
        epsilon=0,
        task=pt.EstimateTask(lambda state: sum(state["row_number"]) / 60),
        vocabulary=pt.datasets.exam_vocabulary(12),
    )
    return rows, listener
