"""Pickles made by a release still open, wherever their classes have moved."""

import gzip
import importlib
import pickle

import numpy as np
import pytest

import palter as pt
from palter._core import moved

import old_pickles
from stored import TESTS

PICKLES = pickle.loads(gzip.decompress((TESTS / "saved/format-1/pickles.gz").read_bytes()))
OF_CLAIMS = pickle.loads(gzip.decompress((TESTS / "saved/format-2/pickles.gz").read_bytes()))


def numbers(thing, listener):
    """What was stored beside each pickle, as the release computed it."""
    state = {"a": True, "b": False, "c": True}
    if isinstance(thing, pt.Prior):
        return thing.marginals()
    if isinstance(thing, pt.Listener):
        return list(pt.score(thing, state, {"b": True}).regrets.values())
    if isinstance(thing, pt.Speaker):
        return pt.expected_regret(listener, thing)["regret"]
    if isinstance(thing, pt.Plan):
        return thing.value(state)
    if isinstance(thing, pt.Reward):
        return pt.score(listener, state, {"b": True}, rewards=thing)[thing.name]
    return thing.by_turn if isinstance(thing, pt.Score) else thing.summary()["mean"]


@pytest.mark.parametrize("name", PICKLES)
def test_an_old_pickle_gives_its_old_numbers(name):
    data, expected = PICKLES[name]
    got = numbers(pickle.loads(data), pickle.loads(PICKLES["listener"][0]))
    np.testing.assert_allclose(np.ravel(got), expected, atol=1e-9)


@pytest.mark.parametrize("name", OF_CLAIMS)
def test_an_old_pickle_about_a_raw_table_gives_its_old_numbers_and_pickles_again(name):
    data, expected = OF_CLAIMS[name]
    thing, buyer = pickle.loads(data), pickle.loads(OF_CLAIMS["listener"][0])
    for each in (thing, pickle.loads(pickle.dumps(thing))):
        np.testing.assert_allclose(np.ravel(old_pickles.numbers(each, buyer)), expected, atol=1e-9)


def test_a_saved_speaker_with_a_row_for_each_kind_of_state_still_loads(tmp_path):
    found = pt.load(TESTS / "saved/format-2/equilibrium.nc")
    pt.save(found, tmp_path / "again.nc")
    for each in (found, pt.load(tmp_path / "again.nc")):
        assert old_pickles.numbers(each, None) == pytest.approx(OF_CLAIMS["equilibrium"][1])


def test_the_table_leads_only_to_modules_that_exist():
    for places in moved._MODULES.values():
        for place in places.split():
            assert importlib.import_module(f"palter.{place}").__file__
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("palter._core.never_was")
