"""Where a progress bar goes."""

import io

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
