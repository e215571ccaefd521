"""The stick contest of Barnett, Griffiths and Hawkins, through the public nouns alone."""

import functools
import itertools
from collections import Counter

import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import palter as pt

TENTHS = range(1, 10)
HANDS = Counter(tuple(sorted(hand)) for hand in itertools.product(TENTHS, repeat=5))
PRIOR = pt.IndependentPrior({"sticks": {hand: n / 9**5 for hand, n in HANDS.items()}})
WORDS = pt.Vocabulary({str(k / 10): lambda state, k=k: k in state["sticks"] for k in TENTHS})
HELD = torch.tensor([[hand.count(k) for k in TENTHS] for hand in HANDS], dtype=torch.float64)


def showing(weights):
    odds = HELD * weights
    probs = odds / odds.sum(1, keepdim=True)
    return pt.TableSpeaker(PRIOR.features, WORDS.sentences, probs, vocabulary=WORDS)


def beliefs_of(speaker):
    listener, long = pt.Listener(PRIOR, assumes=speaker), [sum(hand) >= 25 for hand in HANDS]
    return torch.tensor([pt.posterior(listener, u).table()[long].sum() for u in WORDS.sentences])


def test_the_literal_and_the_sceptical_beliefs():
    literal = beliefs_of(showing(1))
    sceptical = beliefs_of(showing(literal**2))
    assert literal[5:].tolist() == pytest.approx([0.6104, 0.6799, 0.7439, 0.8011], abs=5e-5)
    assert sceptical[5:].tolist() == pytest.approx([0.5101, 0.5888, 0.6642, 0.7338], abs=5e-5)


def test_a_weak_stick_backfires_on_those_who_expect_the_longest(public_data):
    weak = pt.datasets.weak_evidence().query("agent1stick == 0.6")
    beliefs = weak.groupby(weak["firstStick"] == 0.9)["belief"]
    assert beliefs.size().tolist() == [120, 250]
    assert beliefs.mean().tolist() == pytest.approx([0.498, 0.345], abs=5e-4)


@pytest.mark.slow
def test_the_held_out_error_of_a_fitted_mixture(public_data):
    people, literal = pt.datasets.weak_evidence(), beliefs_of(showing(1))
    shown, listener = people["agent1stick"].astype(str), pt.Listener(PRIOR, assumes=showing(1))

    def persuader():
        return showing(literal ** pyro.sample("slant", dist.Normal(0.0, 10.0)))

    about, expecting = {"belief": lambda s: sum(s["sticks"]) >= 25}, people["firstStick"] == 0.9
    mixed, grouped = [], []
    for fold in range(5):
        train = people.index % 5 != fold
        data = {"beliefs": people["belief"][train], "about": about, "draws": 50}
        fit = functools.partial(pt.fit_listener, listener, shown[train], **data)
        model = {"assumes": fit(assumes=persuader).listener.assumes, "bias": True, "mixture": True}
        mixed.append(fit(**model).predict(shown[~train]))
        groups = fit(**model, by=expecting[train])
        grouped.append(groups.predict(shown[~train], by=expecting[~train]))
    errors = (pd.concat(each)["belief"] - people["belief"] for each in (mixed, grouped))
    whole, by_group = ((each**2).mean() ** 0.5 for each in errors)
    assert whole <= 0.223
    assert by_group <= 0.221
