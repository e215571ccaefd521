"""Downloads, against a server on loopback."""

import functools
import hashlib
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

import palter as pt
from palter.datasets import _download

EXAMS = "data/data_experiment2/cleaned_data_1and2.csv"
SIMULATED = (
    b"id,condition,array_size_condition,row_number,response\n"
    b"""7,1,narrowShort,"[6, 6, 0, 0, 0]","['some', 'all', 'right']"\n"""
)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that the server holds."""
    source = _download.DOWNLOADS["exam_framing"]
    path = tmp_path / "site" / source["repository"] / source["commit"] / EXAMS
    path.parent.mkdir(parents=True)
    path.write_bytes(SIMULATED)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(_download, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(source["files"], EXAMS, hashlib.sha256(SIMULATED).hexdigest())
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("PALTER_DATA", raising=False)
        yield path
        server.shutdown()


def test_a_file_is_downloaded_once(served):
    row = pt.datasets.exam_framing().iloc[0]
    assert row["sentence"] == "some of the students got all of the questions right"
    assert pt.datasets.exam_vocabulary(row["questions"]).sentences[row["sentence"]](row)
    served.unlink()
    assert pt.datasets.exam_framing()["row_number"].tolist() == [(6, 6, 0, 0, 0)]


def test_a_changed_or_missing_download_is_refused(served):
    served.write_bytes(SIMULATED + b"more")
    with pytest.raises(pt.FileError, match=r"does not match.*PALTER_DATA"):
        pt.datasets.exam_framing()
    served.unlink()
    with pytest.raises(pt.FileError, match=r"404.*PALTER_DATA"):
        pt.datasets.exam_framing()


def test_a_local_folder_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("PALTER_DATA", str(tmp_path))
    with pytest.raises(pt.FileError, match="does not exist"):
        pt.datasets.exam_framing()
    path = tmp_path / "exam_framing" / EXAMS
    path.parent.mkdir(parents=True)
    path.write_bytes(SIMULATED)
    with pytest.raises(pt.FileError, match="checksum"):
        pt.datasets.exam_framing()


def test_the_exam_data_are_whole(exams):
    table = pt.datasets.exam_framing()
    assert (len(table), table["id"].nunique()) == (3607, 186)
    truths = {n: pt.datasets.exam_vocabulary(n).sentences for n in (6, 12)}
    assert all(truths[row["questions"]][row["sentence"]](row) for row in table.to_dict("records"))
