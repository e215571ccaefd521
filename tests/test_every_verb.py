"""Every verb works with every kind of noun, except for the pairs in `expected_refusals.py`.

A verb takes a `Cast`. Each entry of `NOUNS` changes the plain cast in one way, and each of `WRONG`
puts in something that a user might mistake for a noun, which a verb must either take or answer
with a `PalterError`. To cover a new verb or noun, add a line.
"""

import contextlib
import dataclasses
import functools
import inspect
import math

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import xarray as xr
from expected_refusals import REFUSALS

import palter as pt
from palter._algebra.joints import drawn

pytestmark = pytest.mark.filterwarnings("ignore::palter.PalterWarning")

NAMES = ["big", "quiet"]
WORLD = pt.TablePrior(NAMES, [0.4, 0.1, 0.2, 0.3])
TASK = pt.AcceptTask(["quiet"], baseline=0.6)
BUYER = pt.Listener(WORLD, epsilon=0.1, task=TASK)
NOISY = pt.NoisySpeaker(lie=0.2, omit=0.3)
WORDS = pt.Vocabulary({"Fine": lambda s: s["big"] or s["quiet"], "Small": lambda s: not s["big"]})
TALKER = pt.NoisySpeaker(lie=0.2, omit=0.3, vocabulary=WORDS)
CLAIMS = ["price > 1.7", "not big", "quiet"]
LOG = pt.simulate(WORLD, NOISY, 40)


@dataclasses.dataclass(frozen=True)
class Cast:
    listener: object = BUYER
    speaker: object = NOISY
    world: object = WORLD
    state: object = dataclasses.field(default_factory=lambda: {"big": True, "quiet": False})
    said: object = dataclasses.field(default_factory=lambda: {"big": True})
    rewards: object = None
    reward: object = None
    questions: object = None

    @property
    def talk(self):
        return self.listener, self.state, self.said

    @property
    def scoring(self):
        """The rewards and the questions. A list comes as an iterator, which can be read once."""
        given = {"rewards": self.rewards, "questions": self.questions}
        return {name: iter(v) if isinstance(v, list) else v for name, v in given.items()}

    @property
    def averaging(self):
        return {"world": self.world, "rewards": self.scoring["rewards"]}

    @property
    def prior(self):
        """The world, where a table cannot stand for it."""
        return self.listener.prior if isinstance(self.world, pd.DataFrame) else self.world

    @property
    def terse(self):
        """The listener, with just one of a wide table's claims, for the verbs that solve games."""
        wordy = getattr(self.listener, "vocabulary", None) == SPOKEN and not self.listener.assumes
        return self.listener.replace(vocabulary=pt.Claims(WIDE[2:3])) if wordy else self.listener

    @property
    def log(self):
        return pt.simulate(self.world, self.speaker, 30)

    def plan(self, **options):
        return pt.plan(self.listener, "max_regret", turns=2, reward=self.reward, **options)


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
    return {"listener": BUYER.replace(**changes)}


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
    world = SALES.assign(price=SALES["price"] + 1)
    return {"listener": listener, "speaker": speaker, "world": world, "state": state, "said": said}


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
    prior = pt.PyroPrior(workshop, ["skill", "faults", "quiet"], samples=100)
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
    }


def family():
    return pt.SpeakerPopulation.from_family(
        pt.NoisySpeaker, lie=dist.Beta(1.0, 4.0), omit=0.3, samples=10
    )


NOUNS = {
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
    "prior that rules out the truth": lambda: buyer(prior=pt.TablePrior(NAMES, [0.5, 0, 0, 0.5])),
    "world in another order": lambda: {"world": pt.IndependentPrior({"quiet": 0.2, "big": 0.7})},
    "one yes/no feature": lambda: alone([False, True], True),
    "one feature of mixed values": lambda: alone([2, "5+", (1, 2)], "5+"),
    "no task": lambda: buyer(task=None),
    "choice": lambda: buyer(task=pt.ChoiceTask([0, 1, 2], lambda s, a: -abs(a - sum(s.values())))),
    "estimate": lambda: buyer(task=pt.EstimateTask(lambda s: 3 * s["quiet"])),
    "constant estimate": lambda: buyer(task=pt.EstimateTask(lambda s: 1)),
    "majority": lambda: buyer(policy="majority"),
    "softmax policy": lambda: buyer(policy=pt.SoftmaxPolicy(0.3)),
    "own policy": lambda: buyer(policy=lambda belief, said: "accept" if any(said) else "decline"),
    "no doubt": lambda: buyer(epsilon=0),
    "only doubt": lambda: buyer(epsilon=1),
    "epsilon by feature": lambda: buyer(epsilon={"big": 0.1, "quiet": 0.3}),
    "learned epsilon": lambda: buyer(epsilon=dist.Beta(1.0, 4.0)),
    "assumed speaker": lambda: buyer(assumes=NOISY),
    "assumed speaker who never omits": lambda: buyer(assumes=pt.NoisySpeaker(lie=0.1)),
    "assumed silence": lambda: buyer(assumes=pt.NoisySpeaker(omit=1)),
    "assumed population": lambda: buyer(assumes=family()),
    "vocabulary": lambda: buyer(vocabulary=WORDS) | {"speaker": TALKER, "said": "Fine"},
    "one sentence": lambda: buyer(vocabulary={"Big": lambda s: s["big"]}) | {"said": "Big"},
    "only the speaker has a vocabulary": lambda: {"speaker": TALKER},
    "silent speaker": lambda: {"speaker": pt.NoisySpeaker(omit=1), "said": {}},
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
    "row of a table": lambda: {"state": LOG[0].iloc[0], "said": LOG[1].iloc[0]},
    "log reward": lambda: {"rewards": ["log", "task"], "reward": "log"},
    "own reward": lambda: dict.fromkeys(
        ["rewards", "reward"], pt.Reward("odds", lambda belief, state: belief.prob(state) ** 2)
    ),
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
        wide()
        | dict.fromkeys(
            ["rewards", "reward"], pt.Reward.belief_in("band", lambda s: s["price"] // 1e5)
        )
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
    "table as world": lambda: {"world": LOG[0]},
    "adapting speaker": lambda: {"speaker": pt.best_speaker},
    "question": lambda: {"questions": ["quiet"]},
}

WRONG = {
    "draws of listeners": lambda: {"listener": pt.Draws([BUYER] * 2)},
    "draws of speakers": lambda: {"speaker": pt.Draws([NOISY] * 2)},
    "draws of worlds": lambda: {"world": pt.Draws([WORLD] * 2)},
    "speakers by label": lambda: {"speaker": {"noisy": NOISY}},
    "plan as speaker": lambda: {"speaker": pt.plan(BUYER, turns=1)},
    "fit as speaker": lambda: {"speaker": pt.fit_speaker(*LOG, "table", draws=10)},
    "fit as world": lambda: {"world": pt.fit_prior(LOG[0], bayesian=True, draws=10)},
    "world of other features": lambda: {"world": pt.IndependentPrior({"dry": 0.5})},
    "prior as listener": lambda: {"listener": WORLD},
    "swapped nouns": lambda: {"listener": NOISY, "speaker": BUYER},
    "no nouns": lambda: {"listener": None, "speaker": None, "world": None},
    "classes as nouns": lambda: {"speaker": pt.NoisySpeaker, "rewards": pt.Reward},
    "tables as one row": lambda: {"state": LOG[0], "said": LOG[1]},
    "lists as rows": lambda: {"state": [True, False], "said": ["big"]},
    "sentence with no vocabulary": lambda: {"said": "Fine"},
    "one question, not in a list": lambda: {"questions": pt.Question("big")},
    "several rewards for one": lambda: {"reward": ["task", "log"]},
}

VERBS = {
    "posterior": lambda c: pt.posterior(c.listener, c.said, questions=c.questions).marginals(),
    "posterior by Pyro": lambda c: pt.posterior(c.listener, c.said, engine="pyro").marginals(),
    "score": lambda c: pt.score(*c.talk, **c.scoring).by_turn,
    "score_belief": lambda c: pt.score_belief(c.listener, c.state, c.prior, rewards=c.rewards),
    "score_table": lambda c: pt.score_table(c.listener, *c.log, rewards=c.scoring["rewards"]),
    "shapley": lambda c: pt.shapley(*c.talk, **c.scoring),
    "spillover": lambda c: pt.spillover(*c.talk, **c.scoring),
    "relevant_features": lambda c: pt.relevant_features(c.listener),
    "shortest_correction": lambda c: pt.shortest_correction(
        *c.talk, reward=c.reward, questions=c.scoring["questions"]
    ),
    "misleading_truths": lambda c: pt.misleading_truths(c.listener, c.state, reward=c.reward),
    "rank_claims": lambda c: pt.rank_claims(c.listener, c.log[0], reward=c.reward, shuffles=2),
    "expected_regret": lambda c: pt.expected_regret(c.listener, c.speaker, **c.averaging),
    "sweep": lambda c: pt.sweep(
        c.listener, {"a": c.speaker}, epsilon=[0, 0.3], tails=True, **c.averaging
    ),
    "best_speaker": lambda c: pt.best_speaker(c.listener, truthful=True).utterances(c.state),
    "plan": lambda c: c.plan(budget=1).table(c.state),
    "conversation_regret": lambda c: pt.conversation_regret(
        c.listener, c.speaker, turns=1, samples=10, world=c.world, **c.scoring
    ),
}

SLOW_VERBS = {
    "simulate": lambda c: len(c.log),
    "expected_regret by sampling": lambda c: pt.expected_regret(
        c.listener, c.speaker, method="monte_carlo", samples=50, **c.averaging
    ),
    "misleading_truths by beam": lambda c: pt.misleading_truths(c.listener, c.state, method="beam"),
    "best_speaker by beam": lambda c: pt.best_speaker(
        c.listener, "min_regret", reward=c.reward, method="beam"
    ).utterances(c.state),
    "level_k": lambda c: pt.level_k(c.listener, 1, "max_regret", reward=c.reward, rationality=2),
    "simulate_conversations": lambda c: pt.simulate_conversations(
        c.listener, c.speaker, 5, turns=1, world=c.world, **c.scoring
    ),
    "simulate_conversations by a plan": lambda c: pt.simulate_conversations(
        c.listener, c.plan(truthful=True), 5, world=c.world
    ),
    "turning_points": lambda c: pt.turning_points(
        c.listener, c.speaker, world=c.world, within=(0.2, 0.201)
    ),
    "sensitivity": lambda c: pt.sensitivity(
        lambda: {},
        {"epsilon": (0.1, 0.4)},
        listener=c.listener,
        speaker=c.speaker,
        world=c.world,
        samples=4,
    ),
    "worst_case": lambda c: pt.worst_case(
        c.listener, c.speaker, radius=[0, 0.1], reward=c.reward, world=c.world
    ),
    "expected_pay": lambda c: pt.expected_pay(c.listener, c.speaker, paid, world=c.world),
    "persuade": lambda c: pt.persuade(c.listener, "min_regret").table(),
    "equilibrium": lambda c: pt.equilibrium(c.terse, paid, truthful=True).table(),
    "rank_disclosures": lambda c: pt.rank_disclosures(
        c.terse, "max_regret", budget=1, reward=c.reward, world=c.world, progress=False
    ),
    "safest_epsilon": lambda c: pt.safest_epsilon(
        c.listener, c.speaker, world=c.world, within=(0.2, 0.201)
    ),
    "causes": lambda c: pt.causes(c.listener, *c.log, reward=c.reward),
    "compare_speakers": lambda c: pt.compare_speakers(
        c.listener,
        LOG[0] if callable(c.speaker) else c.log[0],
        {"a": c.speaker},
        reward=c.reward,
        world=c.world,
    ),
    "learning_curve": lambda c: pt.learning_curve(
        c.listener, *c.log, "noisy", sizes=[10], repeats=1, prior=c.prior, draws=10, warmup=20
    ),
    "fit_prior": lambda c: pt.fit_prior(c.log[0]).marginals(),
    "fit_speaker": lambda c: pt.fit_speaker(
        *c.log, "noisy", listener=c.listener, prior=c.prior, draws=10, warmup=20
    ).log_likelihood(*c.log),
    "fit_listener": lambda c: (
        pt.fit_listener(
            c.listener,
            [c.said] * 4,
            beliefs=pd.DataFrame({"quiet": [0.4, 0.5] * 2}),
            draws=10,
            warmup=20,
        ).listener
    ),
    "fit_listener with a family": lambda c: pt.fit_listener(
        c.listener,
        [c.said] * 4,
        beliefs=pd.DataFrame({"quiet": [0.4, 0.5] * 2}),
        assumes="noisy",
        mixture=True,
        draws=10,
        warmup=20,
    ).predict([c.said]),
    "plot_belief": lambda c: pt.plot_belief(pt.posterior(c.listener, c.said), c.state),
    "plot_correlations": lambda c: pt.plot_correlations(c.prior),
}


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """A prior with too many rows to list is sampled, and no test here needs a precise answer."""
    monkeypatch.setattr(drawn, "_DRAWS", 20 * drawn.GROUPS)


@functools.cache
def cast(noun):
    return Cast(**(NOUNS | WRONG)[noun]())


def has_nan(result):
    if isinstance(result, xr.Dataset):
        return any(each.isnull().any() for each in result.values())
    if isinstance(result, pd.Series | pd.DataFrame):
        return pd.DataFrame(result).select_dtypes("number").isna().any(axis=None)
    return isinstance(result, float) and math.isnan(result)


def use(verb, given):
    assert not has_nan((VERBS | SLOW_VERBS)[verb](given))


each_verb = pytest.mark.parametrize(
    "verb", [*VERBS, *(pytest.param(v, marks=pytest.mark.slow) for v in SLOW_VERBS)]
)


@pytest.mark.quick_share(4)
@pytest.mark.parametrize("noun", NOUNS)
@each_verb
def test_a_verb_works_unless_its_refusal_is_expected(verb, noun):
    given = cast(noun)
    expected = [each for each in REFUSALS if verb in each.verbs and noun in each.nouns]
    if not expected:
        use(verb, given)
        return
    (refusal,) = expected
    with pytest.raises(pt.PalterError, match=refusal.message):
        use(verb, given)


@pytest.mark.quick_share(4)
@pytest.mark.parametrize("noun", WRONG)
@each_verb
def test_a_wrong_noun_raises_nothing_but_a_palter_error(verb, noun):
    given = cast(noun)
    with contextlib.suppress(pt.PalterError):
        use(verb, given)


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda each: each.message)
def test_an_expected_refusal_names_verbs_and_nouns_that_are_tried(refusal):
    assert set(refusal.verbs) <= set(VERBS | SLOW_VERBS)
    assert set(refusal.nouns) <= set(NOUNS) - {"plain"}


def test_every_verb_that_takes_a_listener_or_a_speaker_is_listed():
    listed = {name.split()[0] for name in VERBS | SLOW_VERBS}
    for name in pt.__all__:
        if inspect.isfunction(verb := getattr(pt, name)):
            takes = set(inspect.signature(verb).parameters)
            if takes & {"listener", "listeners", "speaker", "speakers"} and "model" not in takes:
                assert name in listed or name.endswith("_widget")


@pytest.mark.slow
@pytest.mark.parametrize("noun", ["wide table, sentences", "wide table, no vocabulary"])
def test_a_speaker_is_recovered_from_a_wide_log_with_new_numbers(noun, tmp_path):
    given, rows = cast(noun), 4000
    world = given.world.dropna().query("rooms > 6 and frontage <= 70")
    log = pt.simulate(world, given.speaker, rows)
    fit = pt.fit_speaker(*log, listener=given.listener, prior=given.prior)
    for rate in ("lie", "omit"):
        expected = getattr(given.speaker, rate)
        error = math.sqrt(expected * (1 - expected) / (rows * (1 - given.speaker.omit)))
        found = getattr(fit.draws(1)[0], rate)
        assert found == pytest.approx(expected, abs=6 * error)
