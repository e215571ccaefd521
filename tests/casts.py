"""The nouns of `test_every_verb.py`. Each changes the plain `Cast` in one way."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist

import palter as pt

NAMES = ["big", "quiet"]
WORLD = pt.TablePrior(NAMES, [0.4, 0.1, 0.2, 0.3])
TASK = pt.AcceptTask(["quiet"], baseline=0.6)
BUYER = pt.Listener(WORLD, epsilon=0.1, task=TASK)
NOISY = pt.NoisySpeaker(lie=0.2, omit=0.3)
WORDS = pt.Vocabulary({"Fine": lambda s: s["big"] or s["quiet"], "Small": lambda s: not s["big"]})
TALKER = pt.NoisySpeaker(lie=0.2, omit=0.3, vocabulary=WORDS)
CLAIMS = ["price > 1.7", "not big", "quiet"]
LOG = pt.simulate(WORLD, NOISY, 40)


@dataclasses.dataclass(frozen=True, eq=False)
class Cast:
    listener: object = BUYER
    speaker: object = NOISY
    world: object = WORLD
    state: object = dataclasses.field(default_factory=lambda: {"big": False, "quiet": True})
    said: object = dataclasses.field(default_factory=lambda: {"big": False})
    reward: object = "relevant"
    questions: object = None

    @property
    def rewards(self):
        """An iterator, which a verb can read only once."""
        return iter([self.reward])

    @property
    def name(self):
        return getattr(self.reward, "name", self.reward)

    @property
    def prior(self):
        """The world, where a table cannot stand for it."""
        return self.listener.prior if isinstance(self.world, pd.DataFrame) else self.world

    @property
    def terse(self):
        """The listener, with just one of a wide table's claims, for the verbs that solve games."""
        wordy = getattr(self.listener, "vocabulary", None) == SPOKEN and not self.listener.assumes
        return self.listener.replace(vocabulary=pt.Claims(WIDE[2:3])) if wordy else self.listener

    @functools.cached_property
    def log(self):
        return pt.simulate(self.world, self.speaker, 12)


def house():
    big = pyro.sample("big", dist.Bernoulli(pyro.sample("share", dist.Beta(2.0, 2.0))))
    pyro.sample("quiet", dist.Bernoulli(0.3 + 0.4 * big))


def pitch(state):
    return {"big": True} if pyro.sample("bluffs", dist.Bernoulli(0.3)) else state


def paid(state, action, said):
    return (action if isinstance(action, float) else action in {"accept", 2}) - len(said) / 100


def over(prior, **changes):
    return {"listener": BUYER.replace(prior=prior), "world": prior, **changes}


def buyer(**changes):
    """A change to how the listener decides shows only in the reward of its task."""
    reward = "task" if changes.get("task") or "policy" in changes else "relevant"
    return {"listener": BUYER.replace(**changes), "reward": reward}


def alone(values, value):
    """A cast with one feature."""
    prior = pt.IndependentPrior({"quiet": dict.fromkeys(values, 1 / len(values))})
    listener = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask({"quiet": value}, baseline=0.6))
    said = {"quiet": value}
    return {"listener": listener, "world": prior, "state": said, "said": said}


def raw(claims=None, speaker=lambda listener: NOISY, **changes):
    """A cast on a table with numbers and gaps. The state has a price that the table lacks."""
    table = pd.DataFrame({"price": [1.5, 2.5, 4, 4, None], "big": [0, 0, 1, None, 1]})
    prior = pt.fit_prior(table.assign(quiet=[1, 0, 1, 1, 0]), missing="allow")
    given = {"epsilon": 0.1, "task": pt.AcceptTask(["price < 3"], baseline=0.6)}
    listener = pt.Listener(prior, **given, vocabulary=claims and pt.Claims(claims))
    state, listener = {"price": 2, "big": None, "quiet": True}, listener.replace(**changes)
    cast = {"listener": listener, "world": prior, "speaker": speaker(listener)}
    cast["reward"] = "task" if "task" in changes else "relevant"
    return cast | {"state": state, "said": ["price > 1.7"]}


MORE_SALES = pt.datasets.ames_sales().iloc[::25].rename(columns={"central_air": "big"})
SALES = MORE_SALES.iloc[::3]
WIDE = ["rooms >= 7", "frontage >= 70", "price / living_area < 110", "quiet or big"]
SPOKEN = pt.Claims(WIDE)


def wide(claims=WIDE, speaker=None, prior=None, **changes):
    """A cast on 16 columns with numbers and gaps. The state has a gap, and a price that is new."""
    prior = prior or pt.fit_prior(SALES, missing="allow")
    vocabulary = pt.Claims(claims) if isinstance(claims, list) else claims
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
    listener = pt.Listener(prior, epsilon=0.1, task=task, vocabulary=vocabulary).replace(**changes)
    spoken = vocabulary or SPOKEN
    speaker = (
        speaker(listener) if speaker else pt.NoisySpeaker(lie=0.1, omit=0.3, vocabulary=spoken)
    )
    state = SALES[SALES["frontage"].isna()].iloc[0].to_dict() | {"price": 123_456}
    said = WIDE[:1] if isinstance(spoken, pt.Claims) else "Roomy"
    world = SALES.assign(price=SALES["price"] + 1).iloc[:5]
    cast = {"listener": listener, "speaker": speaker, "world": world, "state": state, "said": said}
    return cast | {"reward": "task" if "task" in changes else "marginal"}


def surplus(state, action):
    return (action == "accept") * (120 * state["living_area"] - state["price"])


def boast(state):
    roomy = state["rooms"] >= 7 or pyro.sample("bluffs", dist.Bernoulli(0.3))
    return WIDE[:2] if roomy else []


def assumed(make):
    """A wide cast whose listener assumes the speaker that it really hears."""
    cast = wide(speaker=make)
    return cast | {"listener": cast["listener"].replace(assumes=cast["speaker"])}


def workshop():
    skill = pyro.sample("skill", dist.Normal(0.0, 1.0))
    pyro.sample("faults", dist.Poisson((-skill).exp()))
    pyro.sample("quiet", dist.Bernoulli(logits=2 * skill))


def continuous():
    prior = pt.PyroPrior(workshop, ["skill", "faults", "quiet"], samples=40)
    claims, task = pt.Claims(["faults < 1", "quiet"]), pt.AcceptTask(["skill > 0"], baseline=0.6)
    listener = pt.Listener(prior, epsilon=0.1, task=task, vocabulary=claims)
    state, speaker = (
        {"skill": -0.3, "faults": 0, "quiet": True},
        pt.NoisySpeaker(omit=0.4, vocabulary=claims),
    )
    return {
        "listener": listener,
        "speaker": speaker,
        "world": prior,
        "state": state,
        "said": ["quiet"],
        "reward": "task",
    }


def family():
    return pt.SpeakerPopulation.from_family(
        pt.NoisySpeaker, lie=dist.Beta(1.0, 4.0), omit=0.3, samples=10
    )


LISTENERS = {
    "prior that rules out the truth": lambda: buyer(prior=pt.TablePrior(NAMES, [0.5, 0, 0, 0.5])),
    "no task": lambda: buyer(task=None) | {"reward": "marginal"},
    "choice": lambda: buyer(task=pt.ChoiceTask([0, 1, 2], lambda s, a: -abs(a - sum(s.values())))),
    "estimate": lambda: buyer(task=pt.EstimateTask(lambda s: 3 * s["quiet"])),
    "constant estimate": lambda: buyer(task=pt.EstimateTask(lambda s: 1)),
    "majority": lambda: buyer(policy="majority"),
    "softmax policy": lambda: buyer(policy=pt.SoftmaxPolicy(0.3)),
    "own policy": lambda: buyer(policy=lambda belief, said: "accept" if any(said) else "decline"),
    "no doubt": lambda: buyer(epsilon=0),
    "only doubt": lambda: buyer(epsilon=1) | {"reward": "log"},
    "epsilon by feature": lambda: buyer(epsilon={"big": 0.1, "quiet": 0.3}),
    "learned epsilon": lambda: buyer(epsilon=dist.Beta(1.0, 4.0)),
    "assumed speaker": lambda: buyer(assumes=NOISY),
    "assumed speaker who never omits": lambda: buyer(assumes=pt.NoisySpeaker(lie=0.1)),
    "assumed silence": lambda: buyer(assumes=pt.NoisySpeaker(omit=1)),
    "assumed population": lambda: buyer(assumes=family()),
}

SPEAKERS = {
    "only the speaker has a vocabulary": lambda: {"speaker": TALKER},
    "self-serving speaker": lambda: {"speaker": pt.SelfServingSpeaker(prefers=True)},
    "channel speaker": lambda: {"speaker": pt.ChannelSpeaker(dict.fromkeys(NAMES, np.eye(2, 3)))},
    "table speaker": lambda: {"speaker": pt.TableSpeaker(NAMES, [{"big": True}], np.ones((4, 1)))},
    "softmax speaker": lambda: {"speaker": pt.SoftmaxSpeaker(lambda state, said: len(said))},
    "Pyro speaker": lambda: {"speaker": pt.PyroSpeaker(pitch)},
    "strategic speaker": lambda: {"speaker": pt.StrategicSpeaker(BUYER, lie_cost=0.5)},
    "best speaker": lambda: {"speaker": pt.best_speaker(BUYER, truthful=True)},
    "soft best speaker": lambda: {"speaker": pt.best_speaker(BUYER, rationality=2)},
    "population": lambda: {"speaker": pt.SpeakerPopulation([NOISY, pt.PyroSpeaker(pitch)], [1, 0])},
    "particles": lambda: {"speaker": family()},
    "adapting speaker": lambda: {"speaker": pt.best_speaker},
}

WORLDS = {
    "fit as world": lambda: {"world": pt.fit_prior(LOG[0], bayesian=True, draws=10)},
    "world in another order": lambda: {"world": pt.IndependentPrior({"quiet": 0.2, "big": 0.7})},
    "table as world": lambda: {"world": LOG[0]},
}

REWARDS = {
    "log reward": lambda: {"reward": "log"},
    "task reward": lambda: {"reward": "task"},
    "own reward": lambda: {"reward": pt.Reward("odds", lambda belief, s: belief.prob(s) ** 2)},
}

#: These change several parts of the cast at once.
WHOLE = {
    "plain": lambda: {},
    "independent prior": lambda: over(WORLD.independent()),
    "Ising prior": lambda: over(pt.IsingPrior({"big": 0, "quiet": 0}, {("big", "quiet"): 0.5})),
    "factor prior": lambda: over(pt.FactorPrior(NAMES, {("quiet", "big"): [[1, 2], [0, 3]]})),
    "Pyro prior": lambda: over(pt.PyroPrior(house, NAMES, samples=200)),
    "fitted prior": lambda: over(pt.fit_prior(LOG[0])),
    "copula": lambda: over(pt.fit_prior(LOG[0], "copula")),
    "stereotype": lambda: over(WORLD.with_dependence(2)),
    "belief as prior": lambda: over(pt.posterior(BUYER, {"quiet": True})),
    "certain prior": lambda: over(pt.TablePrior(NAMES, [0, 0, 1, 0])),
    "one yes/no feature": lambda: alone([False, True], True),
    "one feature of mixed values": lambda: alone([2, "5+", (1, 2)], "5+"),
    "vocabulary": lambda: buyer(vocabulary=WORDS) | {"speaker": TALKER, "said": "Fine"},
    "one sentence": lambda: buyer(vocabulary={"Big": lambda s: s["big"]}) | {"said": "Big"},
    "silent speaker": lambda: {"speaker": pt.NoisySpeaker(omit=1), "said": {}},
    "raw table": raw,
    "raw estimate": lambda: raw(task=pt.EstimateTask("price")),
    "raw choice": lambda: raw(task=pt.ChoiceTask([1, 2, 4], lambda s, a: -abs(s["price"] - a))),
    "raw table, new numbers": lambda: (
        raw()
        | {"world": pd.DataFrame({"price": [1.25, 2.5, 3.5], "big": [0, 1, 1], "quiet": [1, 0, 1]})}
    ),
    "raw assumed speaker": lambda: raw(assumes=NOISY),
    "claims": lambda: raw(CLAIMS, lambda _: pt.NoisySpeaker(lie=0.1, vocabulary=pt.Claims(CLAIMS))),
    "best claims": lambda: raw(CLAIMS, pt.best_speaker, epsilon=dist.Beta(1.0, 4.0)),
    "wide table": wide,
    "wide table, no vocabulary": lambda: wide(None),
    "wide table, loosened": lambda: wide(  # whose rows are too many to list, and are sampled
        prior=pt.fit_prior(MORE_SALES, missing="allow").with_dependence(0.5)
    ),
    "wide table, sentences": lambda: wide(
        pt.Vocabulary({"Roomy": lambda s: s["rooms"] > 6, "Wide": lambda s: s["frontage"] > 70})
    ),
    "wide table, claims by function": lambda: wide(
        pt.Claims(
            {WIDE[0]: lambda s: s["rooms"] > 6, "airy": lambda s: s["frontage"] > 10 * s["rooms"]}
        )
    ),
    "wide table, payoff": lambda: wide(task=pt.ChoiceTask(["decline", "accept"], surplus)),
    "wide table, gain": lambda: wide(task=pt.AcceptTask(gain="120 * living_area - price")),
    "wide table, ratio": lambda: wide(task=pt.EstimateTask("price / living_area")),
    "wide table, compared wants": lambda: wide(
        task=pt.AcceptTask(["bathrooms >= bedrooms", "quiet"], baseline=0.6)
    ),
    "wide table, band": lambda: (
        wide() | {"reward": pt.Reward.belief_in("band", lambda s: s["price"] // 1e5)}
    ),
    "wide table, softmax": lambda: assumed(
        lambda b: pt.SoftmaxSpeaker(lambda s, u: len(u) * (s["rooms"] > 6), vocabulary=b.vocabulary)
    ),
    "wide table, Pyro speaker": lambda: assumed(
        lambda b: pt.SpeakerPopulation(
            [pt.PyroSpeaker(boast, vocabulary=b.vocabulary), pt.NoisySpeaker(lie=0.2, omit=0.5)]
        )
    ),
    "wide table, strategic": lambda: wide(
        speaker=lambda b: pt.StrategicSpeaker(
            b, rationality=5, budget=2, truthful=True, per_feature=1
        )
    ),
    "wide table, best": lambda: wide(
        speaker=lambda b: pt.best_speaker(b, lambda s, a, said: surplus(s, a) * len(said), budget=2)
    ),
    "continuous Pyro prior": continuous,
}

#: The nouns, by the part of the cast that a verb must read for them to make a difference.
BY_PART = {
    "listener": LISTENERS,
    "speaker": SPEAKERS,
    "world": WORLDS,
    "reward": REWARDS,
    "state": {"row of a table": lambda: {"state": LOG[0].iloc[0], "said": LOG[1].iloc[0]}},
    "questions": {"question": lambda: {"questions": ["quiet"]}},
}
NOUNS = WHOLE | {name: make for nouns in BY_PART.values() for name, make in nouns.items()}


@functools.cache
def cast(noun):
    return Cast(**NOUNS[noun]())
