import os
import re
import warnings
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import palter as pt
from palter.language.entailment.classifier import Classifier

from scripted import LiteralModel, ScriptedServer, any_model

matplotlib.use("agg")


def pytest_itemcollected(item):
    if isinstance(item, pytest.DoctestItem) and "fit_detector(" in item.dtest.docstring:
        item.add_marker(pytest.mark.slow)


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


@pytest.fixture
def literal_model(monkeypatch):
    """Puts a `LiteralModel` in place of the network of every `EntailmentReader`."""
    model = LiteralModel()
    monkeypatch.setattr(Classifier, "revision", property(lambda _: model.revision))
    monkeypatch.setattr(Classifier, "spare_tokens", lambda _, pair: model.spare_tokens(pair))
    monkeypatch.setattr(Classifier, "_run", lambda _, pairs: model.run(pairs))
    return model


@pytest.fixture(autouse=True)
def what_an_example_needs(request, monkeypatch, tmp_path, no_endpoint_or_cache_of_the_users):
    """A docstring's example runs in an empty folder, with any model or data that it calls for."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    source = "".join(example.source for example in request.node.dtest.examples)
    if re.search(
        r"datasets\.(deal_or_no_deal|diplomacy|exam_framing|honesty|weak_evidence)", source
    ):
        request.getfixturevalue("public_data")
        monkeypatch.setenv("PALTER_DATA", str(Path(os.environ["PALTER_DATA"]).resolve()))
    if "LanguageModel(" in source:
        request.getfixturevalue("server").answer = any_model
        # The scripted words claim nothing, so `reword` keeps the template's and says so.
        warnings.filterwarnings("ignore", r"Of \d+ wordings", pt.PalterWarning)
    if "EntailmentReader(" in source:
        request.getfixturevalue("literal_model")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("PALTER_DATA"):
        pytest.skip(
            "Set PALTER_DATA to a folder of the public data: see docs/reference/files-and-limits.md"
        )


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
