"""Every kind of prior, speaker and task, each beside its brute-force twin."""

import importlib
import math
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import torch

import palter as pt

import brute_force as bf

FEATURES = {"big": [False, True], "roof": ["flat", "tile", "slate"], "quiet": [False, True]}
STATES, UTTERANCES = bf.states(FEATURES), bf.utterances(FEATURES)
EXTENSIONS = sorted(f.stem for f in (Path(__file__).parent / "extensions").glob("[!_]*.py"))
PREFERS = {"big": True, "roof": "slate", "quiet": True}


def ames_buyer(prior=None):
    task = pt.AcceptTask(
        wants={"many_bedrooms": True, "big_lot": True, "quiet": True}, baseline=0.7
    )
    return pt.Listener(prior or pt.fit_prior(pt.datasets.ames()), epsilon=0.1, task=task)


def table(seed, zeros=0):
    probs = np.random.default_rng(seed).dirichlet(np.ones(len(STATES)))
    probs[1 : 1 + zeros] = 0
    probs /= probs.sum()
    return pt.TablePrior(FEATURES, probs), list(zip(STATES, probs, strict=True))


def independent():
    roof = {"flat": 0.2, "tile": 0.45, "slate": 0.35}
    twin = [(s, [0.7, 0.3][s["big"]] * roof[s["roof"]] * [0.39, 0.61][s["quiet"]]) for s in STATES]
    return pt.IndependentPrior({"big": 0.3, "roof": roof, "quiet": 0.61}), twin


def house_program():
    rich = pyro.sample("rich", dist.Bernoulli(0.3))
    big = pyro.sample("big", dist.Bernoulli(0.8 if rich else 0.25))
    pyro.sample(
        "roof", dist.Categorical(torch.tensor([0, 0.25, 0.75] if rich else [0.5, 0.375, 0.125]))
    )
    pyro.sample("quiet", dist.Bernoulli(logits=1.5 * big - 0.5))


def programmed():
    def joint(s, rich):
        big = 0.8 if rich else 0.25
        roof = [0, 0.25, 0.75] if rich else [0.5, 0.375, 0.125]
        quiet = 1 / (1 + math.exp(0.5 - 1.5 * s["big"]))
        return (
            (big if s["big"] else 1 - big)
            * roof[FEATURES["roof"].index(s["roof"])]
            * (quiet if s["quiet"] else 1 - quiet)
        )

    twin = [(s, 0.3 * joint(s, True) + 0.7 * joint(s, False)) for s in STATES]
    return pt.PyroPrior(house_program, features=FEATURES), twin


def believed():
    prior, twin = table(5)
    belief = pt.posterior(pt.Listener(prior, epsilon=0.2), {"roof": "tile"})
    return belief, bf.posterior(twin, bf.epsilon(FEATURES, 0.2), {"roof": "tile"})


def factored():
    link, own = np.array([[2.0, 0.0], [1.0, 3.0], [0.5, 1.5]]), np.array([[1.0, 4.0], [2.0, 0.7]])
    weights = [
        link[FEATURES["roof"].index(s["roof"]), int(s["big"])] * own[int(s["quiet"]), int(s["big"])]
        for s in STATES
    ]
    prior = pt.FactorPrior(FEATURES, {("roof", "big"): link, ("quiet", "big"): own})
    return prior, bf.normalised(list(zip(STATES, weights, strict=True)))


def extensions(kind):
    """The examples in the files of extensions/ that have this `KIND`, by the file's name."""
    modules = {name: importlib.import_module(f"extensions.{name}") for name in EXTENSIONS}
    return {name: m.example(FEATURES) for name, m in modules.items() if kind == m.KIND}


REWARDS = extensions("reward")
PRIORS = {
    "table": table(1),
    "table with zeros": table(2, zeros=5),
    "independent": independent(),
    "pyro": programmed(),
    "belief": believed(),
    "factors": factored(),
    **extensions("prior"),
}


def channel():
    random = np.random.default_rng(3)
    tables = {n: random.dirichlet(np.ones(len(v) + 1), len(v)) for n, v in FEATURES.items()}

    def each(name, true, said):
        return tables[name][FEATURES[name].index(true), [*FEATURES[name], None].index(said)]

    return pt.ChannelSpeaker(tables), bf.per_feature(each)


def tabled():
    said = UTTERANCES[::-5]
    probs = np.random.default_rng(4).dirichlet(np.ones(len(said)), len(STATES))
    twin = [(1, lambda s, u: probs[STATES.index(s), said.index(u)] if u in said else 0.0)]
    return pt.TableSpeaker(FEATURES, said, probs), twin


def utility(state, said):
    if said.get("quiet", state["quiet"]) != state["quiet"]:
        return -math.inf
    return sum((v == PREFERS[n]) - 0.9 * (v != state[n]) - 0.2 for n, v in said.items())


def softmax():
    totals = [sum(math.exp(2 * utility(s, u)) for u in UTTERANCES) for s in STATES]
    twin = [(1, lambda s, u: math.exp(2 * utility(s, u)) / totals[STATES.index(s)])]
    return pt.SoftmaxSpeaker(utility, rationality=2), twin


def pitch_program(state):
    if pyro.sample("bluffs", dist.Bernoulli(0.1 if state["big"] else 0.4)):
        return {"big": True, "roof": "slate"}
    name = list(state)[pyro.sample("topic", dist.Categorical(torch.ones(3)))]
    return {name: state[name]}


def pitching():
    def twin(s, u):
        bluffs = 0.1 if s["big"] else 0.4
        one_truth = len(u) == 1 and bf.is_true(s, u)
        return bluffs * (u == {"big": True, "roof": "slate"}) + (1 - bluffs) / 3 * one_truth

    return pt.PyroSpeaker(pitch_program), [(1, twin)]


def population(*weighted):
    speaker = pt.SpeakerPopulation([pair[0] for _, pair in weighted], [w for w, _ in weighted])
    return speaker, bf.mixed(*((w, pair[1]) for w, pair in weighted))


def noisy(lie, omit):
    return pt.NoisySpeaker(lie=lie, omit=omit), bf.noisy(FEATURES, lie, omit)


def self_serving(lie, omit):
    speaker = pt.SelfServingSpeaker(prefers=PREFERS, lie=lie, omit=omit)
    return speaker, bf.self_serving(PREFERS, lie, omit)


PER_FEATURE = {
    "noisy": noisy({"big": 0.1, "roof": 0.3, "quiet": 0.0}, 0.4),
    "cherry-picking": self_serving(0, 1),
    "lying": self_serving(0.7, 0.2),
    "channel": channel(),
    **extensions("per-feature speaker"),
}
SPEAKERS = PER_FEATURE | {
    "population": population((0.3, noisy(0.05, 0.5)), (0.7, self_serving(0.6, 0.3))),
    "table": tabled(),
    "softmax": softmax(),
    "pyro": pitching(),
    **extensions("speaker"),
    "mixed population": population(
        (0.5, pitching()), (0.5, population((0.2, tabled()), (0.8, noisy(0.2, 0.3))))
    ),
}


def payoff(state, action):
    roof = FEATURES["roof"].index(state["roof"])
    return 5 * state["quiet"] + {"rent": 0.93, "buy": roof, "build": 2.1 * state["big"]}[action]


def price(state):
    return 1.3 * state["big"] + 0.7 * (state["roof"] == "slate")


WANTS, ACTIONS = {"roof": "tile", "quiet": False}, ["rent", "buy", "build"]
TASKS = {
    "accept": (pt.AcceptTask(WANTS, baseline=0.47), bf.Accept(WANTS, 0.47)),
    "choice": (pt.ChoiceTask(ACTIONS, payoff), bf.Choose(ACTIONS, payoff, ["big", "roof"])),
    "estimate": (pt.EstimateTask(price), bf.Estimate(price, ["big", "roof"])),
}

SENTENCES = {
    "It is big": lambda s: s["big"],
    "It has a proper roof": lambda s: s["roof"] != "flat",
    "It is big or quiet": lambda s: s["big"] or s["quiet"],
    "It is not slate": lambda s: s["roof"] != "slate",
}
