"""The pickles in `saved/pickles` are from three releases, with the numbers that each gave."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest

import palter as pt
from palter.cli import main

from stored import TESTS

PICKLES = TESTS / "saved/pickles"
CLAIMS = pt.Claims({"roomy": "rooms >= 7", "detached": "building == detached"})
TEXTS = ["trust me, friend", "I hold", "I move north", "I need help", "trust me, I hold"] * 24
MESSAGES = pd.DataFrame({"sender": list("ABCDEF") * 20, "text": TEXTS})
MESSAGES["score_gap"] = np.arange(120) % 7 - 3
MESSAGES["lie"] = MESSAGES["text"].str.contains("trust") ^ (np.arange(120) % 11 == 0)


def liar():
    return pt.NoisySpeaker(lie=pyro.sample("lie", dist.Beta(1.0, 3.0)), omit=0.5)


def claimer():
    lie = pyro.sample("lie", dist.Beta(1.0, 3.0))
    return pt.NoisySpeaker(lie=lie, omit=0.5, vocabulary=CLAIMS)


def by_size(state, action):
    return (action == "buy") * (1.0 if state["large"] else -1.0)


def numbers(thing):
    if isinstance(thing, pt.detection.Detector):
        return [*thing.predict(MESSAGES)["probability"][:12], *thing.held_out["probability"][:3]]
    fit = thing["b"] if isinstance(thing, pt.ListenerFits) else thing
    said = [{"roomy": True}] if fit.template.vocabulary else [{"large": True}]
    return [*fit.summary()["mean"], *fit.predict(said).iloc[0]]


@pytest.mark.parametrize(
    "old", sorted(PICKLES.glob("*/*.pkl")), ids=lambda path: f"{path.parent.name} {path.stem}"
)
def test_an_old_pickle_gives_its_old_numbers(old, tmp_path):
    expected = json.loads(old.with_name("expected.json").read_text())[old.stem]
    assert main(["migrate", str(old), str(tmp_path / "new.nc")]) == 0
    loaded = pt.load(tmp_path / "new.nc", functions=[liar, claimer, by_size])
    assert numbers(loaded) == pytest.approx(expected, abs=1e-9)
    pt.save(loaded, tmp_path / "again.nc")
    assert pt.load(tmp_path / "again.nc", functions=[liar, claimer, by_size]) == loaded


def test_a_pickle_runs_nothing_that_it_names(tmp_path, capsys):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (old := tmp_path / "old.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    assert main(["migrate", str(old), str(tmp_path / "new.nc")]) == 2
    assert "not a detector or listener fit" in capsys.readouterr().err
    with pytest.raises(pt.FileError, match="palter migrate"):
        pt.load(old)
    assert list(tmp_path.iterdir()) == [old]


def test_a_damaged_pickle_and_a_file_in_the_way_are_refused(tmp_path, capsys):
    whole = min(PICKLES.glob("*/detector.pkl"))
    (old := tmp_path / "old.pkl").write_bytes(whole.read_bytes()[:500])
    assert main(["migrate", str(old), str(tmp_path / "new.nc")]) == 2
    assert "is damaged" in capsys.readouterr().err
    assert main(["migrate", str(whole), str(old)]) == 2
    assert "exists" in capsys.readouterr().err
    assert old.stat().st_size == 500
