import functools
import json
import math
import os

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import xarray as xr
from pyro import poutine

import palter as pt

import zoo
from stored import TESTS

SAVED = TESTS / "saved"
WORLD = zoo.PRIORS["table"][0]
LISTENER = pt.Listener(
    WORLD, epsilon=0.1, task=zoo.TASKS["accept"][0], policy=pt.SoftmaxPolicy(0.3)
)
FAMILY = pt.SpeakerPopulation.from_family(
    pt.NoisySpeaker, lie=dist.Beta(1, 9), omit=0.2, samples=10
)
UNSAVED = {"pyro", *zoo.EXTENSIONS}
NOUNS = {
    **{name: prior for name, (prior, _) in zoo.PRIORS.items() if name not in UNSAVED},
    **{
        f"{n} speaker": zoo.SPEAKERS[n][0]
        for n in (*zoo.PER_FEATURE, "table", "population")
        if n not in UNSAVED
    },
    "ising": pt.IsingPrior({"a": 0.1, "b": 0}, {("a", "b"): 0.5}),
    "tree": pt.fit_prior(WORLD.sample(50), "tree"),
    "odd values": pt.IndependentPrior({"é/=": {(1, 2): 0.2, 2.5: 0.3, "1": 0.1, 1: 0.4}}),
    "family": FAMILY,
    "strategic": pt.StrategicSpeaker(LISTENER, goal="big", rationality=math.inf, lie_cost=1),
    "listener": LISTENER,
    "doubting listener": pt.Listener(WORLD, epsilon=dist.Beta(1, 9)),
    "belief about a speaker": pt.posterior(pt.Listener(WORLD, assumes=FAMILY), {"big": True}, {}),
    "draws": pt.Draws([WORLD, WORLD]),
}


def namesake():
    def holds(state):
        return True

    return holds


def pay(state, action, price=0.5):
    return (action == "buy") * (state["big"] - price)


def is_big(state):
    return state["big"]


def wordy(state, utterance):
    return len(utterance)


def coin():
    return {"big": pyro.sample("big", dist.Bernoulli(0.3)).bool()}


def boaster(state):
    return {"big": True} if pyro.sample("speaks", dist.Bernoulli(0.4)) else {}


def liar():
    return pt.NoisySpeaker(lie=pyro.sample("lie", dist.Beta(1.0, 3.0)), omit=0.5)


FUNCTIONS = [pay, is_big, wordy, coin, boaster, liar]


def round_trip(thing, folder):
    """What is left of a thing after it is saved and loaded twice."""
    for _ in range(2):
        pt.save(thing, folder / "thing.nc")
        thing = pt.load(folder / "thing.nc", functions=FUNCTIONS)
    return thing


def fits():
    """Small fits of every kind. Their few steps are no posterior worth reading."""
    states, said = pt.simulate(WORLD, pt.NoisySpeaker(lie=0.2, omit=0.3), 12)
    states.index = said.index = list("abcdefghijkl")
    few = {
        "chains": 2,
        "draws": 10,
    }
    yield pt.fit_speaker(states, said, speaker_id=list("xy") * 6, method="importance", **few)
    yield pt.fit_speaker(said, said, "strategic", listener=LISTENER, prior=WORLD, **few)
    yield pt.fit_speaker(states, said, "neural", steps=100, **few)
    yield pt.fit_speaker(states, said, "table", chains=2, draws=10)
    yield pt.fit_speaker(states, said, "channel", by=[0, 1] * 6, **few)
    yield pt.fit_prior(states, "tree", bayesian=True, chains=2, draws=10)
    yield pt.fit_listener(LISTENER, said, choices=[True, False] * 6, **few)


def fingerprint(thing):
    """A number that depends on all that the thing holds."""
    if isinstance(thing, pt.Draws):
        return sum(map(fingerprint, thing))
    if hasattr(thing, "idata"):
        return float(np.mean([each.mean() for each in thing.idata["log_likelihood"].values()]))
    if isinstance(thing, pt.Prior):
        return float((thing.table() ** 2).sum())
    listener, speaker = LISTENER, pt.NoisySpeaker(lie=0.1)
    listener, speaker = (thing, speaker) if isinstance(thing, pt.Listener) else (listener, thing)
    return float(pt.expected_regret(listener, speaker).to_dataarray().sum())


@pytest.mark.parametrize("name", NOUNS)
def test_nouns_come_back_equal(name, tmp_path):
    loaded = round_trip(NOUNS[name], tmp_path)
    assert loaded == NOUNS[name]
    assert fingerprint(loaded) == pytest.approx(fingerprint(NOUNS[name]), abs=1e-12)


def test_a_family_keeps_its_pyro_model(tmp_path):
    trace = poutine.trace(round_trip(FAMILY, tmp_path).model).get_trace({"a": True})
    assert "speaker/lie" in trace.nodes


@pytest.mark.filterwarnings("ignore:SVI was still improving")
def test_fits_come_back_equal(tmp_path):
    for fit in fits():
        loaded = round_trip(fit, tmp_path)
        assert loaded == fit
        assert fingerprint(loaded) == fingerprint(fit)
        if isinstance(fit, pt.SpeakerFit):
            assert round_trip(fit.speaker, tmp_path) == loaded.speaker


@pytest.mark.parametrize(
    "build",
    [
        lambda: LISTENER.replace(task=pt.ChoiceTask(["no", "buy"], pay)),
        lambda: pt.Listener(pt.PyroPrior(coin, ["big"]), epsilon=0.2),
        lambda: pt.PyroSpeaker(boaster),
        lambda: pt.SoftmaxSpeaker(wordy),
    ],
)
def test_a_noun_comes_back_with_its_functions(build, tmp_path):
    loaded = round_trip(noun := build(), tmp_path)
    assert loaded == noun
    assert fingerprint(loaded) == pytest.approx(fingerprint(noun), abs=1e-12)


def test_sentences_and_a_partial_come_back(tmp_path):
    words = pt.Vocabulary({"It is big": is_big})
    task = pt.ChoiceTask(["no", "buy"], functools.partial(pay, price=0.7))
    assert round_trip(words, tmp_path) == words
    assert round_trip(task, tmp_path).payoff({"big": True}, "buy") == pytest.approx(0.3)


@pytest.mark.slow
def test_a_fit_needs_its_function_by_name(tmp_path):
    said, beliefs = [{"big": True}, {"big": False}] * 4, pd.DataFrame({"big": [0.8, 0.3] * 4})
    fit = pt.fit_listener(LISTENER, said, beliefs=beliefs, assumes=liar, chains=2, draws=20)
    pd.testing.assert_frame_equal(round_trip(fit, tmp_path).predict(said), fit.predict(said))
    for functions, message in [([pay], "needs your function 'liar'"), (liar, "must be a list")]:
        with pytest.raises(pt.InputError, match=message):
            pt.load(tmp_path / "thing.nc", functions=functions)


def test_a_sweep_comes_back_identical(tmp_path):
    result = pt.sweep(LISTENER, {"é": pt.NoisySpeaker(lie=0.1)}, epsilon=[0, 0.1], tails=True)
    xr.testing.assert_identical(round_trip(result, tmp_path), result)


@pytest.mark.parametrize("folder", sorted(SAVED.glob("format-*")), ids=lambda path: path.name)
def test_every_format_version_still_opens(folder):
    expected = json.loads((folder / "expected.json").read_text())
    found = [fingerprint(thing) for thing in pt.load(folder / "nouns-and-fits.nc")]
    assert found == pytest.approx(expected["fingerprints"], rel=1e-6)
    assert float(pt.load(folder / "sweep.nc")["regret"].sum()) == expected["regret"]


def test_a_saved_speaker_with_a_row_for_each_kind_of_state_still_loads(tmp_path):
    found = pt.load(SAVED / "format-2/equilibrium.nc")
    for each in (found, round_trip(found, tmp_path)):
        regrets = pt.expected_regret(each.listener, each.speaker)["regret"].values
        assert [each.pay, *regrets] == pytest.approx(
            [0.29209979209979187, -0.041580041580041555, -0.22649164432375823, -0.12099292387620605]
        )


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (
            pt.EstimateTask(lambda state: 1),
            "EstimateTask.quantity is a function with no name",
        ),
        (pt.Vocabulary({"one": namesake(), "two": namesake()}), "two functions named 'holds'"),
        (xr.Dataset(attrs={"by": namesake}), "a label or an attribute is"),
        ("file.nc", r"save\(thing, path\) takes"),
    ],
)
def test_what_cannot_be_saved_says_so_and_spares_the_old_file(thing, message, tmp_path):
    pt.save(WORLD, tmp_path / "old.nc")
    with pytest.raises(pt.InputError, match=message):
        pt.save(thing, tmp_path / "old.nc")
    assert pt.load(tmp_path / "old.nc") == WORLD


def test_an_interrupted_write_spares_the_old_file(tmp_path, monkeypatch):
    def interrupted(descriptor):
        raise KeyboardInterrupt

    pt.save(WORLD, tmp_path / "old.nc")
    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pt.save(LISTENER, tmp_path / "old.nc")
    assert [pt.load(path) for path in tmp_path.iterdir()] == [WORLD]


def test_damaged_newer_and_foreign_files_are_refused(tmp_path):
    path = tmp_path / "thing.nc"
    pt.save(LISTENER, path)
    whole, saved = path.read_bytes(), xr.load_dataset(path)
    for size in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(pt.FileError, match="damaged"):
            pt.load(path)
    for message, dataset in {
        "Upgrade palter": saved.assign_attrs(format_version=99),
        "did not save it": saved.drop_attrs(),
        "damaged": saved.drop_vars("float64"),
    }.items():
        dataset.to_netcdf(path)
        with pytest.raises(pt.FileError, match=message):
            pt.load(path)
