"""Every notebook runs to its end, with short fits. `make notebooks` runs them in full."""

import os
import sys
from pathlib import Path

import nbformat
import pytest

from stored import TESTS

NOTEBOOKS = sorted((TESTS.parent / "notebooks").glob("*.ipynb"))


def marks(path):
    return [pytest.mark.real_model] if "EntailmentReader(" in path.read_text("utf-8") else []


@pytest.mark.slow
@pytest.mark.parametrize("path", [pytest.param(p, id=p.stem, marks=marks(p)) for p in NOTEBOOKS])
def test_a_notebook_runs_and_draws_the_figures_that_it_shows(path, public_data, monkeypatch):
    def figures():
        return [
            sum("image/png" in output.get("data", {}) for output in cell.get("outputs", []))
            for cell in cells
        ]

    notebook = nbformat.read(path, as_version=4)
    cells = list(notebook.cells)
    shown = figures()
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import few_draws"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    monkeypatch.setenv("PALTER_DATA", str(Path(os.environ["PALTER_DATA"]).resolve()))
    pytest.importorskip("nbclient").execute(notebook, cwd=path.parent, timeout=900)
    assert figures() == shown
