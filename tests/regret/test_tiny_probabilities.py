"""A probability too small for a float is still not zero."""

import math

import pyro
import pyro.distributions as dist
import pytest
import torch

import palter as pt

PAIR = pt.IndependentPrior({"a": 0.5, "b": 0.5})
#: Silence costs $5,000, and $2 more where `a` holds, so it has odds of 1 to e² for `a`.
AFTER_SILENCE = 1 / (1 + math.exp(2))
SILENCE_LAST = [{"a": True}, {}]


def dollars(state, said):
    return 0.0 if said else -5000.0 - 2 * state["a"]


def reticent(state):
    silent = pyro.sample("silent", dist.Bernoulli(logits=torch.tensor(dollars(state, {}))))
    return {} if silent else {"a": True}


SOFTMAX = pt.SoftmaxSpeaker(dollars, utterances=SILENCE_LAST)
SPEAKERS = {
    "softmax": SOFTMAX,
    "program": pt.PyroSpeaker(reticent),
    "twins": pt.SpeakerPopulation([SOFTMAX, SOFTMAX]),
    "beside one who is never silent": pt.SpeakerPopulation([SOFTMAX, pt.NoisySpeaker()]),
}


@pytest.mark.parametrize("engine", ["auto", "exact", "pyro"])
@pytest.mark.parametrize("speaker", SPEAKERS)
def test_pay_in_dollars_makes_no_utterance_impossible(speaker, engine):
    listener = pt.Listener(PAIR, assumes=SPEAKERS[speaker])
    belief = pt.posterior(listener, {}, engine=engine)
    assert belief.prob({"a": True}) == pytest.approx(AFTER_SILENCE)
    result = pt.expected_regret(listener, pt.NoisySpeaker(omit=1), rewards="log", engine=engine)
    expected = -math.log(2) - math.log(AFTER_SILENCE * (1 - AFTER_SILENCE)) / 2
    assert result["regret"].item() == pytest.approx(expected)


def test_a_question_keeps_the_logarithms():
    belief = pt.posterior(pt.Listener(PAIR, assumes=SOFTMAX), {}, questions=["a"])
    assert belief.prob({"a": True}) == pytest.approx(1 / (1 + 2 * math.exp(2)))


def test_a_very_rational_speaker_heard_in_another_order():
    gullible = pt.Listener(PAIR, epsilon=0.1)
    speaker = pt.StrategicSpeaker(gullible, goal="a", rationality=1e4, lie_cost=1e-4)
    listener = pt.Listener(pt.IndependentPrior({"b": 0.5, "a": 0.5}), assumes=speaker)
    # Where a is false, the best utterance is a lie and this one is not: e¹ each way.
    belief = pt.posterior(listener, {"a": False})
    assert belief.prob({"a": True}) == pytest.approx(AFTER_SILENCE)


def test_a_population_that_hardly_ever_lies():
    careful = [pt.NoisySpeaker(lie=lie) for lie in (1e-200, 2e-200)]
    prior = pt.TablePrior(list("abcd"), [1] + [0] * 15)
    listener = pt.Listener(prior, assumes=pt.SpeakerPopulation(careful))
    belief = pt.posterior(listener, dict.fromkeys("abcd", True), engine="exact")
    assert belief.speaker.weights.tolist() == pytest.approx([1 / 17, 16 / 17])


def test_the_speaker_in_a_state_that_is_all_but_ruled_out():
    careful = [pt.NoisySpeaker(lie=lie) for lie in (1e-200, 2e-200)]
    listener = pt.Listener(PAIR, assumes=pt.SpeakerPopulation(careful))
    belief = pt.posterior(listener, {"a": True, "b": True})
    # This state takes two lies, which the second speaker is four times as likely to tell.
    speaker = belief.speaker_if({"a": False, "b": False})
    assert speaker.weights.tolist() == pytest.approx([1 / 5, 4 / 5])


def test_a_program_keeps_its_least_likely_state():
    prior = pt.PyroPrior(lambda: {"a": pyro.sample("a", dist.Bernoulli(logits=-2000.0))})
    assert pt.posterior(pt.Listener(prior, epsilon=0), {"a": True}).prob({"a": True}) == 1


def test_a_state_that_no_particle_reached_is_reported():
    def flood():
        pyro.deterministic("flood", (pyro.sample("rain", dist.Normal(0.0, 1.0)) > 6).float())

    with pytest.warns(pt.PalterWarning, match="No particle reached 1 of the 2 states"):
        prior = pt.PyroPrior(flood, ["flood"])
    with pytest.raises(pt.ImpossibleUtteranceError, match="too rare for the particles"):
        pt.posterior(pt.Listener(prior, epsilon=0), {"flood": True})
