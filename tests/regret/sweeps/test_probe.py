"""A checkpoint is used while a user's functions answer as they did, and no longer."""

import sqlite3
from contextlib import closing

import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import xarray as xr

import palter as pt
from palter.regret.sweeps import cells


class Settings:
    """What the functions read. A hash of their source sees only this class's name."""

    level = 0.2
    calls = 0


PRIOR = pt.TablePrior(["a", "b"], [0.1, 0.2, 0.3, 0.4])
TASK = pt.AcceptTask(["a"], baseline=0.6)
NOISY = pt.NoisySpeaker(lie=0.2, omit=0.3)


def hearing(prior=PRIOR, **options):
    return pt.Listener(prior, epsilon=0.2, **options)


def worth(state):
    return state["a"] - 3 * Settings.level * state["b"]


def holds(state):
    return bool(state["a" if Settings.level < 0.5 else "b"])


def world():
    return {name: pyro.sample(name, dist.Bernoulli(Settings.level)) for name in "ab"}


def talk(state):
    return {"a": state["a"]} if pyro.sample("tells", dist.Bernoulli(Settings.level)) else {}


def softmax():
    return pt.SoftmaxSpeaker(lambda state, said: worth(state) * len(said))


def scaled(belief, state):
    return Settings.level * belief.prob(state)


def goal(state, action):
    return (action == "accept") * (Settings.level - 0.5)


SWEEPS = {
    "payoff": lambda: {"listener": hearing(task=pt.ChoiceTask([0, 1], lambda s, n: n * worth(s)))},
    "quantity": lambda: {"listener": hearing(task=pt.EstimateTask(worth))},
    "truth": lambda: {"speakers": pt.NoisySpeaker(vocabulary={"so": holds, "any": lambda s: True})},
    "utility": lambda: {"speakers": softmax()},
    "member": lambda: {"speakers": pt.SpeakerPopulation([NOISY, softmax()])},
    "assumed": lambda: {"listener": pt.Listener(PRIOR, assumes=softmax())},
    "prior": lambda: {"listener": hearing(pt.PyroPrior(world))},
    "world": lambda: {"world": pt.PyroPrior(world)},
    "program": lambda: {"speakers": pt.PyroSpeaker(talk)},
    "policy": lambda: {
        "listener": hearing(task=TASK, policy=lambda b: b.prob({"a": True}) > Settings.level)
    },
    "reward": lambda: {"rewards": pt.Reward("own", scaled)},
    "part": lambda: {"rewards": pt.Reward.weighted("sum", {pt.Reward.belief_in("it", holds): 2})},
    "strategy": lambda: {"speakers": pt.StrategicSpeaker(hearing(), goal=worth)},
    "best": lambda: {"speakers": pt.best_speaker(hearing(task=TASK), goal)},
}


@pytest.mark.parametrize("name", SWEEPS)
def test_a_cell_is_run_again_only_when_a_function_answers_otherwise(name, tmp_path, monkeypatch):
    def run(**options):
        return pt.sweep(**{"listener": hearing(), "speakers": NOISY} | SWEEPS[name](), **options)

    path = tmp_path / "sweep.db"
    before = run(checkpoint=path)
    monkeypatch.setattr(Settings, "level", 0.8)
    after = run()
    assert not after.equals(before)
    xr.testing.assert_identical(run(checkpoint=path), after)
    monkeypatch.setattr(cells, "evaluate", None)
    xr.testing.assert_identical(run(checkpoint=path), after)


def test_dates_are_told_apart(tmp_path):
    days = pd.date_range("2024", periods=3)
    prior = pt.IndependentPrior({"day": dict(zip(days, [0.2, 0.3, 0.5], strict=True))})
    for day in days[:2]:
        listener = hearing(prior, task=pt.AcceptTask({"day": day}, baseline=0.4))
        resumed = pt.sweep(listener, NOISY, checkpoint=tmp_path / "sweep.db")
        xr.testing.assert_identical(resumed, pt.sweep(listener, NOISY))


def test_a_cell_that_was_stored_without_a_probe_is_not_trusted(tmp_path, monkeypatch):
    def run(**options):
        return pt.sweep(hearing(), softmax(), **options)

    run(checkpoint=tmp_path / "old.db")
    with closing(sqlite3.connect(tmp_path / "old.db")) as database, database:
        database.execute(
            "UPDATE entries SET key = '0', value = json_remove(value, '$.probe') "
            "WHERE key != 'settings'"
        )
    monkeypatch.setattr(Settings, "level", 0.8)
    xr.testing.assert_identical(run(checkpoint=tmp_path / "old.db"), run())


def test_a_probe_needs_no_table_of_states_and_few_calls(tmp_path, monkeypatch):
    listener = hearing(pt.IndependentPrior({f"f{i}": 0.5 for i in range(40)}))

    def speak(state):
        Settings.calls += 1
        return {"f0": state["f0"]} if Settings.level < 0.5 else {}

    def run():
        monkeypatch.setattr(Settings, "calls", 0)
        options = {"rewards": "marginal", "samples": 3000, "checkpoint": tmp_path / "sweep.db"}
        return pt.sweep(listener, pt.PyroSpeaker(speak), **options)["regret"].item()

    assert run() == run() < 0
    assert Settings.calls <= 256
    monkeypatch.setattr(Settings, "level", 0.8)
    assert run() == 0
