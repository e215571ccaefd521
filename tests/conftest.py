import os

import matplotlib
import pytest
from matplotlib import pyplot

import palter as pt

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def no_figure_left_open():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def exams():
    """The wideShort statements, and a listener who takes them at face value."""
    if not os.environ.get("PALTER_DATA"):
        pytest.skip("Set PALTER_DATA to a folder with the exam data: see docs/files-and-limits.md")
    rows = pt.datasets.exam_framing().query("array_size_condition == 'wideShort'")
    classes = rows["row_number"].unique()
    listener = pt.Listener(
        pt.IndependentPrior({"row_number": dict.fromkeys(classes, 1 / len(classes))}),
        epsilon=0,
        task=pt.EstimateTask(lambda state: sum(state["row_number"]) / 60),
        vocabulary=pt.datasets.exam_vocabulary(12),
    )
    return rows, listener
