"""What a speaker may say under `per_feature=` and beside empty cells, against brute force."""

import functools
import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pyro
import pytest
from pyro.distributions import Bernoulli

import palter as pt

RANDOM, N = np.random.default_rng(1), 60
SIZE = RANDOM.normal(size=N)
TABLE = pd.DataFrame(
    {
        "rooms": (6 + 1.5 * SIZE + RANDOM.normal(size=N)).round(1),
        "baths": (3 + SIZE + RANDOM.normal(size=N)).round(1),
        "quiet": SIZE + RANDOM.normal(size=N) > 0,
        "large": SIZE > 0.3,
    }
)
#: The features that each claim is about.
ABOUT = {
    "rooms >= 6": ["rooms"],
    "rooms < 5": ["rooms"],
    "rooms >= 7": ["rooms"],
    "rooms > baths + 3": ["rooms", "baths"],
    "quiet": ["quiet"],
}
TRUTH = pd.DataFrame({claim: TABLE.eval(claim) for claim in ABOUT})
ROWS = TRUTH.drop_duplicates().index
SAID = [
    {claim: value for claim, value in zip(ABOUT, values, strict=True) if value is not None}
    for values in itertools.product([None, False, True], repeat=len(ABOUT))
]
BASELINE, CLAIMS = 0.72, pt.Claims(list(ABOUT))
TASK = pt.AcceptTask(["large"], baseline=BASELINE)
BUYER = pt.Listener(pt.fit_prior(TABLE, "rows"), epsilon=0.25, task=TASK, vocabulary=CLAIMS)
HOLDS = {claim: TRUTH[claim].to_numpy() for claim in ABOUT}
LIMITS = [
    {"budget": budget, "per_feature": per_feature, "truthful": truthful}
    for budget, per_feature in [(2, 1), (3, 2), (None, 1), (3, None)]
    for truthful in (True, False)
]
each_limit = pytest.mark.parametrize(
    "limits", LIMITS, ids="{budget}-{per_feature}-{truthful}".format_map
)


def lies(row, said):
    return sum(HOLDS[claim][row] != value for claim, value in said.items())


def allowed(row, budget, per_feature, truthful):
    def keeps(said):
        counts = Counter(name for claim in said for name in ABOUT[claim])
        return (
            len(said) <= (budget or len(ABOUT))
            and max(counts.values(), default=0) <= (per_feature or len(ABOUT))
            and not (truthful and lies(row, said))
        )

    return list(filter(keeps, SAID))


@functools.cache
def _belief(statements):
    weights = np.ones(N)
    for claim, value in statements:
        weights *= np.where(HOLDS[claim] == value, 0.75, 0.25)
    return np.average(TABLE.large, weights=weights)


def belief(*turns):
    return _belief(tuple(statement for said in turns for statement in said.items()))


def regret(row, said):
    return (belief(said) > BASELINE) * (BASELINE - TABLE.large[row])


def assert_expected_regret(seller, choices):
    """`choices(row)` gives each utterance with its probability."""
    expected = np.mean([sum(p * regret(row, u) for u, p in choices(row)) for row in range(N)])
    result = pt.expected_regret(BUYER, seller, rewards="task")
    assert result.attrs["method"] == "exact"
    assert result["regret"].item() == pytest.approx(expected, abs=1e-12)


@each_limit
@pytest.mark.parametrize("goal", ["accept", "max_regret"])
def test_the_best_speaker(goal, limits):
    def best(row):
        def rank(said):
            value = belief(said) > BASELINE if goal == "accept" else regret(row, said)
            return value, -lies(row, said), -len(said)

        options = allowed(row, **limits)
        top = max(map(rank, options))
        return [said for said in options if rank(said) == top]

    seller = pt.best_speaker(BUYER, goal, **limits)
    for row in ROWS:
        found = seller.utterances(TABLE.iloc[row])
        assert sorted(map(str, found)) == sorted(map(str, best(row)))
    assert_expected_regret(seller, lambda row: [(u, 1 / len(b)) for b in [best(row)] for u in b])


def test_the_limit_changes_what_the_best_speaker_achieves():
    sellers = (pt.best_speaker(BUYER, truthful=True, budget=3, per_feature=n) for n in (1, None))
    limited, free = (pt.expected_regret(BUYER, s, rewards="task")["regret"].item() for s in sellers)
    assert abs(limited - free) > 1e-3


@each_limit
def test_the_strategic_speaker(limits):
    def choices(row):
        options = allowed(row, **limits)
        utilities = [belief(u) - 0.2 * lies(row, u) - 0.05 * len(u) for u in options]
        weights = np.exp(4 * np.array(utilities))
        return list(zip(options, weights / weights.sum(), strict=True))

    seller = pt.StrategicSpeaker(BUYER, rationality=4, lie_cost=0.2, length_cost=0.05, **limits)
    expected = {str(said): p for said, p in choices(0)}
    for said in SAID[::7]:
        assert seller.prob(TABLE.iloc[0], said) == pytest.approx(expected.get(str(said), 0))
    assert_expected_regret(seller, choices)


@pytest.mark.parametrize("limits", LIMITS[:3], ids=str)
def test_a_plan_keeps_to_the_limit_in_each_turn(limits):
    strategy = pt.plan(BUYER, turns=2, **limits)
    for row in ROWS:
        options = allowed(row, **limits)
        best = max(
            int(belief(first) > BASELINE) + int(belief(first, second) > BASELINE)
            for first, second in itertools.product(options, repeat=2)
        )
        assert strategy.value(TABLE.iloc[row]) == pytest.approx(best)
        assert strategy.say(TABLE.iloc[row]) in options


@pytest.mark.parametrize("bad", [0, -1, 1.5, "one"])
def test_a_limit_is_a_positive_whole_number(bad):
    for make in (pt.best_speaker, pt.StrategicSpeaker, functools.partial(pt.plan, turns=1)):
        with pytest.raises(pt.InputError, match="per_feature"):
            make(BUYER, per_feature=bad)


GAPPY = TABLE.convert_dtypes().mask((RANDOM.random(TABLE.shape) < 0.3) & (TABLE.columns != "large"))
UNKNOWN = pd.DataFrame({claim: GAPPY[names].isna().any(axis=1) for claim, names in ABOUT.items()})
EVERYTHING = dict.fromkeys(ABOUT, True)
WARY = BUYER.replace(prior=pt.fit_prior(GAPPY, "rows", missing="allow"), epsilon=0.05)
SPEAKERS = {
    "noisy": lambda: pt.NoisySpeaker(lie=0.3, vocabulary=CLAIMS),
    "self-serving": lambda: pt.SelfServingSpeaker(prefers=True, lie=0.8, omit=0, vocabulary=CLAIMS),
    "population": lambda: pt.SpeakerPopulation([SPEAKERS["noisy"](), SPEAKERS["softmax"]()]),
    "softmax": lambda: pt.SoftmaxSpeaker(lambda _, said: len(said), vocabulary=CLAIMS),
    "program": lambda: pt.PyroSpeaker(
        lambda _: EVERYTHING if pyro.sample("boasts", Bernoulli(0.9)) else {}, vocabulary=CLAIMS
    ),
    "table": lambda: pt.TableSpeaker(
        list(ABOUT), [EVERYTHING], np.ones((32, 1)), vocabulary=CLAIMS
    ),
    "strategic": lambda: pt.StrategicSpeaker(WARY),
    "strategic within a budget": lambda: pt.StrategicSpeaker(WARY, budget=2, truthful=True),
    "best": lambda: pt.best_speaker(WARY),
    "best and truthful": lambda: pt.best_speaker(WARY, truthful=True),
    "soft best": lambda: pt.best_speaker(WARY, rationality=2, budget=2),
    "beam": lambda: pt.best_speaker(WARY, method="beam"),
    "fitted": lambda: (
        pt.fit_speaker(
            *pt.simulate(TABLE, SPEAKERS["noisy"](), 100), "channel", vocabulary=CLAIMS
        ).speaker
    ),
}


@pytest.mark.parametrize("name", SPEAKERS)
def test_no_speaker_says_a_claim_whose_truth_is_unknown(name):
    states, said = pt.simulate(GAPPY, SPEAKERS[name](), 300)
    unknown = pd.DataFrame({c: states[names].isna().any(axis=1) for c, names in ABOUT.items()})
    assert unknown.any().all()
    assert said.notna().any(axis=None)
    assert not (said.notna() & unknown).any(axis=None)


def test_no_plan_says_a_claim_whose_truth_is_unknown():
    strategy = pt.plan(WARY, turns=1, budget=3)
    said = {row: strategy.say(GAPPY.iloc[row]) for row in UNKNOWN.drop_duplicates().index}
    assert any(said.values())
    assert not any(UNKNOWN[claim][row] for row in said for claim in said[row])


@pytest.mark.parametrize("lie", [0, 0.5])
def test_no_speaker_says_a_claim_that_divides_by_zero(lie):
    table = pd.DataFrame({"price": [1.5, 2.5, 4.5, 8.5], "area": [0, 0.5, 0, 4.5]})
    speaker = pt.NoisySpeaker(lie=lie, vocabulary=pt.Claims({"cheap": "price / area < 3"}))
    states, said = pt.simulate(table, speaker, 50)
    assert said["cheap"].isna().tolist() == (states["area"] == 0).tolist()
