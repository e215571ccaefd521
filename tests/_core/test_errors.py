"""Bad input gets an error that names the value and the fix."""

import math

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest

import palter as pt

import zoo

BUYER, HOUSES = zoo.ames_buyer(), pt.datasets.ames()
PRIOR, HOUSE, HONEST = BUYER.prior, HOUSES.iloc[8], pt.NoisySpeaker(omit=0.5)
CHERRY = BUYER.replace(assumes=pt.SelfServingSpeaker(prefers=True))
TALKER = BUYER.replace(vocabulary={"It is large": lambda state: state["large"]})


def wide(k):
    return pt.Listener(pt.IndependentPrior({f"f{i}": 0.5 for i in range(k)}), epsilon=0.1)


def refuses(kind, cases):
    """One test for each `{expected message: call}`."""

    @pytest.mark.parametrize("message", cases)
    def test(message):
        with pytest.raises(kind, match=message):
            cases[message]()

    return test


test_bad_numbers = refuses(
    pt.InputError,
    {
        r"'a' must be a number in \[0, 1\], not 1.2": lambda: pt.IndependentPrior({"a": 1.2}),
        "not nan": lambda: pt.IndependentPrior({"a": math.nan}),
        "but one is nan": lambda: pt.TablePrior(["a"], [math.nan, 1]),
        "but one is -0.5": lambda: pt.TablePrior(["a"], [-0.5, 1.5]),
        "they sum to 0.9": lambda: pt.TablePrior(["a"], [0.4, 0.5]),
        "each of the 4 states": lambda: pt.TablePrior(["a", "b"], [0.5, 0.5]),
        "epsilon must be.*-0.1": lambda: pt.Listener(PRIOR, epsilon=-0.1),
        "epsilon must be.*not 2": lambda: pt.sweep(BUYER, HONEST, epsilon=[0.1, 2]),
        "lie for 'a' must be": lambda: pt.NoisySpeaker(lie={"a": "0.1"}),
        "row 1 sums to 0.5": lambda: pt.ChannelSpeaker({"a": [[1, 0, 0], [0, 0.5, 0]]}),
        "baseline must be a finite": lambda: pt.AcceptTask(["a"], baseline=math.inf),
        "samples must be": lambda: pt.expected_regret(BUYER, HONEST, samples=0),
        "weights must be at least 0": lambda: pt.SpeakerPopulation([HONEST], [0]),
        "The quantity must be": lambda: BUYER.replace(task=pt.EstimateTask(lambda s: math.nan)),
        "The reward 'x' must be": lambda: pt.score(
            BUYER, HOUSE, {}, rewards=pt.Reward("x", lambda b, s: None)
        ),
        "highest utility is nan": lambda: wide(2).replace(
            assumes=pt.SoftmaxSpeaker(lambda s, u: math.nan)
        ),
        "must return True or False": lambda: BUYER.replace(vocabulary={"Hm": lambda s: None}),
    },
)

test_unknown_names = refuses(
    pt.UnknownNameError,
    {
        "'larg'. Did you mean 'large'": lambda: pt.posterior(BUYER, {"larg": True}),
        "'quite'. Did you mean 'quiet'": lambda: BUYER.replace(
            task=pt.AcceptTask(["quite"], baseline=0)
        ),
        "Did you mean 'modern'": lambda: BUYER.replace(task=pt.EstimateTask(lambda s: s["modem"])),
        "value of 'large': 'maybe'": lambda: PRIOR.prob({"large": "maybe"}),
        "Did you mean 'relevant'": lambda: pt.score(BUYER, HOUSE, {}, rewards="relevent"),
        "Did you mean 'kronecker'": lambda: pt.posterior(BUYER, {}, engine="kroneker"),
        "Did you mean 'monte_carlo'": lambda: pt.expected_regret(
            BUYER, HONEST, method="montecarlo"
        ),
        "Did you mean 'It is large'": lambda: pt.posterior(TALKER, "It's large"),
        "Did you mean 'table'": lambda: pt.fit_prior(HOUSES, family="tabel"),
        "site 'b'": lambda: pt.PyroPrior(lambda: pyro.sample("a", dist.Bernoulli(0.5)), ["b"]),
        "In row 1: Unknown value": lambda: pt.score_table(
            BUYER, HOUSES[:2], pd.DataFrame({"large": [1, 7]})
        ),
    },
)

test_mistakes_of_structure = refuses(
    pt.InputError,
    {
        "incomplete: give a value for 'quiet'": lambda: pt.score(BUYER, HOUSE[:-1], {}),
        "epsilon is incomplete": lambda: BUYER.replace(epsilon={"large": 0.1}),
        "Duplicate feature 'a'": lambda: pt.TablePrior(["a", "a"], [0.25] * 4),
        "Duplicate column 'large'": lambda: pt.fit_prior(HOUSES[["large", "large"]]),
        "Give each pair once": lambda: pt.IsingPrior(
            {"a": 0, "b": 0}, {("a", "b"): 1, ("b", "a"): 1}
        ),
        "Duplicate utterance": lambda: pt.TableSpeaker(["a"], [{}, None], np.eye(2)),
        "exactly one of epsilon= and assumes=": lambda: pt.Listener(PRIOR),
        "has no ε to vary": lambda: pt.sweep(CHERRY, HONEST, epsilon=[0.1]),
        "one epsilon for each of the 2": lambda: pt.posterior(BUYER, {}, {}, epsilon=[0.1]),
        "needs a task": lambda: pt.expected_regret(wide(2), HONEST, rewards="task"),
        "must have the same features": lambda: pt.expected_regret(
            BUYER, HONEST, world=wide(2).prior
        ),
        "give the listener a vocabulary": lambda: pt.posterior(BUYER, "It is large"),
        "states features, but the listener hears": lambda: pt.expected_regret(
            TALKER, CHERRY.assumes
        ),
        "3 states but 2 utterances": lambda: pt.score_table(BUYER, HOUSES[:3], HOUSES[:2]),
        "different row labels": lambda: pt.score_table(BUYER, HOUSES[1:4], HOUSES[2:5]),
        "go together": lambda: pt.sweep(BUYER, HONEST, over={"x": [1]}),
        "is for AcceptTask": lambda: BUYER.replace(task=pt.EstimateTask(len), policy="majority"),
        "read_table": lambda: pt.fit_prior("houses.csv"),
        "'id' looks like an id": lambda: pt.fit_prior(HOUSES.assign(id=range(2930))),
        "'price' looks continuous": lambda: pt.fit_prior(
            HOUSES.assign(price=np.linspace(1, 2, 2930)), "table"
        ),
        r"empty cells in 'a' \(row 1\)": lambda: pt.fit_prior(
            pd.DataFrame({"a": [True, None, False]}), missing="refuse"
        ),
    },
)

test_impossible_utterances = refuses(
    pt.ImpossibleUtteranceError,
    {
        r"\{'large': False\} is impossible": lambda: pt.posterior(CHERRY, {"large": False}),
        r"\{'quiet': True\} \(turn 1": lambda: pt.score(CHERRY, HOUSE, {}, {"quiet": True}, {}),
        "in row 9 is": lambda: pt.score_table(CHERRY, HOUSES[8:10], [{}, {"large": False}]),
    },
)

test_work_past_the_limits = refuses(
    pt.TooLargeError,
    {
        "GB.*family='tree'": lambda: pt.fit_prior(
            pd.DataFrame(np.eye(40)).add_prefix("f").replace({"f0": {1: np.nan}}), missing="allow"
        ),
        "states of 60 features needs about": lambda: pt.posterior(wide(60), {}, engine="exact"),
        "states of 2000 features": lambda: pt.expected_regret(wide(2000), HONEST, method="exact"),
        "numbers.*method='monte_carlo'": lambda: pt.expected_regret(
            wide(21), HONEST, method="exact", engine="exact"
        ),
        "utterances by 16,384 states": lambda: wide(14).replace(
            assumes=pt.SoftmaxSpeaker(zoo.utility)
        ),
        "would be called": lambda: pt.expected_regret(
            wide(20).replace(task=pt.ChoiceTask(range(60), lambda s, a: sum(s.values()))), HONEST
        ),
        "Limit the number of statements": lambda: pt.misleading_truths(
            wide(22), wide(22).prior.sample(5000), method="exact"
        ),
    },
)


def test_every_error_is_a_value_error():
    errors = [getattr(pt, name) for name in pt.__all__ if name.endswith("Error")]
    assert all(issubclass(error, pt.PalterError) for error in errors)
    assert issubclass(pt.PalterError, ValueError)


def test_the_memory_limit_can_be_set(monkeypatch):
    monkeypatch.setenv("PALTER_MEMORY_GB", "1e-6")
    with pytest.raises(pt.TooLargeError, match="PALTER_MEMORY_GB"):
        pt.fit_prior(HOUSES).table()
