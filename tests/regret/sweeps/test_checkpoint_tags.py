"""A cell that holds a user's function is taken from a checkpoint only under the same tag."""

import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import xarray as xr

import palter as pt
from palter.regret.sweeps import points as cells


class Settings:
    """What the functions read. Nothing about the functions shows when it changes."""

    level = 0.2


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
def test_a_cell_is_run_again_unless_its_tag_is_the_same(name, tmp_path, monkeypatch):
    def run(**options):
        return pt.sweep(**{"listener": hearing(), "speakers": NOISY} | SWEEPS[name](), **options)

    path = tmp_path / "sweep.db"
    before = run(checkpoint=path, checkpoint_tag="first")
    monkeypatch.setattr(Settings, "level", 0.8)
    after = run()
    assert not after.equals(before)
    with pytest.warns(pt.PalterWarning, match="checkpoint_tag="):
        xr.testing.assert_identical(run(checkpoint=path), after)
    xr.testing.assert_identical(run(checkpoint=path, checkpoint_tag="second"), after)
    monkeypatch.setattr(cells, "evaluate", None)
    xr.testing.assert_identical(run(checkpoint=path, checkpoint_tag="first"), before)


def test_dates_are_told_apart(tmp_path):
    days = pd.date_range("2024", periods=3)
    prior = pt.IndependentPrior({"day": dict(zip(days, [0.2, 0.3, 0.5], strict=True))})
    first, second = (hearing(prior, task=pt.AcceptTask({"day": d}, baseline=0.4)) for d in days[:2])
    pt.sweep(first, NOISY, checkpoint=tmp_path / "sweep.db")
    with pytest.raises(pt.FileError, match="other settings"):
        pt.sweep(second, NOISY, checkpoint=tmp_path / "sweep.db")
