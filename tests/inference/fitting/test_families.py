"""Each family's likelihood and sampler, against the speaker it stands for and brute force."""

import itertools
import math

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import optimize, stats

import palter as pt
from palter._core.tensors import seeded
from palter.inference.fitting.speakers.appeal_family import AppealFamily
from palter.inference.fitting.speakers.count_families import ChannelFamily, NoisyFamily, TableFamily
from palter.inference.fitting.speakers.incentive_family import StrategicFamily
from palter.inference.fitting.speakers.network_family import NeuralFamily
from palter.inference.fitting.speakers.program_family import OwnFamily
from palter.inference.fitting.speech_log import Tables

import brute_force as bf
import zoo

PRIOR, TWIN = zoo.PRIORS["table"]
VOCABULARY = pt.Vocabulary(zoo.SENTENCES)
LISTENER = pt.Listener(PRIOR, epsilon=0.2)


def two_kinds():
    share = pyro.sample("share", dist.Beta(2.0, 2.0))
    lie = pyro.sample("lie", dist.Beta(2.0, 2.0))
    kinds = [
        pt.SelfServingSpeaker(prefers=zoo.PREFERS, lie=lie, omit=0.5),
        pt.NoisySpeaker(lie=0.1, omit=lie),
    ]
    return pt.SpeakerPopulation(kinds, [share, 1 - share])


FAMILIES = {
    "noisy": NoisyFamily(zoo.FEATURES),
    "channel": ChannelFamily(zoo.FEATURES),
    "table": TableFamily(zoo.FEATURES, pseudocount=30),
    "strategic": StrategicFamily(LISTENER, zoo.price, ["roof"]),
    "appeal": AppealFamily(zoo.FEATURES),
    "neural": NeuralFamily(zoo.FEATURES),
    "own": OwnFamily(zoo.FEATURES, None, two_kinds),
    "noisy sentences": NoisyFamily(zoo.FEATURES, VOCABULARY),
    "table sentences": TableFamily(zoo.FEATURES, VOCABULARY, 5),
    "strategic sentences": StrategicFamily(LISTENER.replace(vocabulary=VOCABULARY), "big"),
    "neural sentences": NeuralFamily(zoo.FEATURES, VOCABULARY),
}


def two_people(family):
    """Sites as [person, ...], and the speaker that each person is."""
    with seeded(1):
        people = [{k: v.double() for k, v in family.prior().items()} for _ in range(2)]
    if family.name in {"strategic", "appeal", "neural"}:
        people = [{k: v / 4 for k, v in person.items()} for person in people]
    people[1] |= {k: v for k, v in people[0].items() if not family.personal(k)}
    sites = {k: torch.stack([p[k] for p in people[: 1 + family.personal(k)]]) for k in people[0]}
    return sites, [family.speaker(person) for person in people]


def sayable(family):
    return [{}, *zoo.SENTENCES] if family.vocabulary else zoo.UTTERANCES


def cases(family, states, said, who):
    tables = Tables.of(pd.DataFrame(states, columns=list(zoo.FEATURES)), said)
    return tables.cases(family.language, PRIOR._joint, torch.tensor(who))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_likelihood_is_the_speakers_own_summed_over_what_is_unknown(name):
    family, random = FAMILIES[name], np.random.default_rng(0)
    sites, speakers = two_people(family)
    known, said = (random.choice(each, 60).tolist() for each in (zoo.UTTERANCES, sayable(family)))
    who = random.integers(2, size=60).tolist()

    def expected(part, utterance, person):
        fitting = bf.normalised([(s, p) for s, p in TWIN if bf.is_true(s, part)])
        speak = speakers[person].prob
        return math.log(sum(p * speak(s, utterance, features=zoo.FEATURES) for s, p in fitting))

    wanted = [expected(*row) for row in zip(known, said, who, strict=True)]
    log, batch = cases(family, known, said, who), {k: v[None] for k, v in sites.items()}
    assert 0 < log.latent.sum() < 60
    assert family.log_likelihood(log)(batch)[0].tolist() == pytest.approx(wanted, abs=1e-9)
    counts = torch.arange(60.0).double()
    assert float(family.total_log_likelihood(log, counts)(batch)) == pytest.approx(
        counts.numpy() @ wanted
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_predictive_draws_follow_the_speaker(name):
    family, n, state = FAMILIES[name], 20_000, zoo.STATES[9]
    sites, speakers = two_people(family)
    log = cases(family, [state], [{}], [1])[torch.zeros(n, dtype=torch.long)]
    uniforms = torch.tensor(np.random.default_rng(0).random((n, 1 + log.said.shape[1])))
    drawn = [family.language.decode(row) for row in family.sample(sites, log, uniforms).tolist()]
    for utterance in sayable(family):
        p = speakers[1].prob(state, utterance, features=zoo.FEATURES)
        assert stats.binomtest(drawn.count(utterance), n, p).pvalue > 1e-5


def test_a_strategic_speaker_is_a_softmax_over_its_stated_utility():
    doubt = bf.epsilon(zoo.FEATURES, 0.2)
    beliefs = [bf.posterior(TWIN, doubt, said) for said in zoo.UTTERANCES]

    def utility(state, said):
        expected = sum(p * zoo.price(s) for s, p in beliefs[zoo.UTTERANCES.index(said)])
        steps = (
            zoo.FEATURES[n].index(v) - zoo.FEATURES[n].index(state[n]) for n, v in said.items()
        )
        return -expected - 0.4 * sum(map(abs, steps)) - 0.1 * len(said)

    costs = {"lie_cost": 0.4, "length_cost": 0.1, "ordered": ["roof"]}
    speaker = pt.StrategicSpeaker(LISTENER, goal=zoo.price, rationality=3, direction=-1, **costs)
    assert isinstance(speaker, pt.SoftmaxSpeaker)
    for state, said in itertools.product(zoo.STATES[::3], zoo.UTTERANCES[::4]):
        total = sum(math.exp(3 * utility(state, other)) for other in zoo.UTTERANCES)
        assert speaker.utility(state, said) == pytest.approx(utility(state, said))
        assert speaker.prob(state, said) == pytest.approx(
            math.exp(3 * utility(state, said)) / total
        )


def test_numeric_values_are_ordered_by_size():
    prior = pt.IndependentPrior({"rooms": {3: 0.3, 1: 0.3, 2: 0.4}})
    speaker = pt.StrategicSpeaker(pt.Listener(prior, epsilon=0.1), goal="rooms", lie_cost=1)
    costs = [speaker.utility({"rooms": true}, {"rooms": 3}) for true in (3, 2, 1)]
    assert np.diff(costs) == pytest.approx([-1, -1])


@pytest.mark.parametrize("name", ["strategic", "neural", "channel", "table"])
def test_a_fitted_speaker_serves_a_listener_who_orders_things_otherwise(name):
    speaker = two_people(FAMILIES[name])[1][0]
    features = {"roof": ["slate", "flat", "tile"], "quiet": [False, True], "big": [False, True]}
    reordered = pt.TablePrior(features, [PRIOR.prob(s) for s in bf.states(features)])
    results = [
        pt.expected_regret(pt.Listener(prior, assumes=speaker), speaker)["regret"].to_numpy()
        for prior in (PRIOR, reordered)
    ]
    assert results[0] == pytest.approx(results[1])


def test_a_neural_speaker_is_sampled_without_a_table():
    speaker = two_people(FAMILIES["neural"])[1][0]
    exact, sampled = (
        pt.expected_regret(LISTENER, speaker, method=m) for m in ("exact", "monte_carlo")
    )
    assert (abs(exact["regret"] - sampled["regret"]) < 4 * sampled["regret_se"]).all()


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: pt.NoisySpeaker(lie=a, omit=b),
        lambda a, b: pt.SelfServingSpeaker(prefers=zoo.PREFERS, lie=a, omit=b),
        lambda a, b: pt.StrategicSpeaker(LISTENER, goal="big", rationality=a, lie_cost=b, budget=2),
        lambda a, b: pt.StrategicSpeaker(
            LISTENER, goal="big", rationality=a, length_cost=b, truthful=True
        ),
        lambda a, b: pt.SoftmaxSpeaker(lambda state, said: b * len(said), rationality=a),
    ],
    ids=["noisy", "self-serving", "strategic", "truthful", "softmax"],
)
def test_gradients_reach_a_speakers_parameters(build):
    language, state, said = LISTENER._language, zoo.STATES[0], {"big": False}
    codes = language.space.encode(state)[None], torch.tensor([language.encode(said)])
    at = torch.tensor([0.3, 0.6], dtype=torch.float64, requires_grad=True)
    (slopes,) = torch.autograd.grad(build(*at)._bind(language).log_prob(*codes).sum(), at)

    def log_prob(point):
        return math.log(build(*point).prob(state, said, features=zoo.FEATURES))

    wanted = optimize.approx_fprime([0.3, 0.6], log_prob)
    assert slopes.tolist() == pytest.approx(wanted, abs=1e-5)
    assert slopes.any()


def test_fits_work_with_gradients_switched_off():
    states, said = pt.simulate(PRIOR, pt.NoisySpeaker(lie=0.2, omit=0.3), 60)
    beliefs = pd.DataFrame({"big": np.linspace(0.6, 0.9, 10)})
    short = {"chains": 2, "draws": 10, "progress": False}
    pooled = {"speaker_id": [0, 1] * 30, "method": "svi", "steps": 100}

    def fits():
        return [
            pt.fit_speaker(states, said, **short),
            pt.fit_speaker(states, said, **pooled, **short),
            pt.fit_listener(LISTENER, [{"big": True}] * 10, beliefs=beliefs, **short),
        ]

    with torch.no_grad():
        found = fits()
    assert found == fits()
