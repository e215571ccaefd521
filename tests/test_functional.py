"""Expectations as tensors: their values against the labelled verbs, and their gradients."""

import itertools

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import palter as pt

NAMES = ["big", "quiet", "dry"]
SPREAD = pt.AcceptTask(["big", "dry"], baseline=(0, 1))
SALES = pt.datasets.ames_sales()[["living_area", "rooms", "bathrooms"]]
CLAIMS = pt.Claims(["rooms >= 7", "bathrooms >= 2"])


def tensor(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def nouns(epsilon, lie, logits, **options):
    listener = pt.Listener(pt.TablePrior(NAMES, logits.softmax(0)), epsilon=epsilon, **options)
    return listener, pt.SelfServingSpeaker(prefers=True, lie=lie, omit=0.4)


def inputs(epsilon=0.15):
    return tensor(epsilon), tensor(0.3), tensor(np.random.default_rng(0).normal(size=8))


@pytest.mark.parametrize("reward", ["task", "belief", "marginal", "relevant", "log", "brier"])
def test_gradients_reach_epsilon_the_lie_rate_and_the_prior(reward):
    def regret(*given):
        return pt.functional.regret(*nouns(*given, task=SPREAD), reward=reward)

    assert gradcheck(regret, inputs())
    labelled = pt.expected_regret(*nouns(*inputs(), task=SPREAD), rewards=reward)
    assert regret(*inputs()).item() == pytest.approx(labelled["regret"].item())


def test_gradients_hold_where_nothing_is_believed():
    assert gradcheck(lambda *given: pt.functional.regret(*nouns(*given, task=SPREAD)), inputs(0.5))


def test_the_pay_from_a_listener_who_decides_by_softmax():
    options = {"task": pt.AcceptTask(["big"], baseline=0.6), "policy": pt.SoftmaxPolicy(0.2)}
    assert gradcheck(lambda *given: pt.functional.pay(*nouns(*given, **options)), inputs())
    found = pt.functional.pay(*nouns(*inputs(), **options))
    assert found.item() == pytest.approx(pt.expected_pay(*nouns(*inputs(), **options)))


def test_each_features_epsilon_and_probability_has_its_own_gradient():
    def regret(epsilons, probs):
        prior = pt.IndependentPrior(dict(zip(NAMES, probs, strict=True)))
        listener = pt.Listener(prior, epsilon=dict(zip(NAMES, epsilons, strict=True)), task=SPREAD)
        return pt.functional.regret(listener, pt.NoisySpeaker(lie=0.1, omit=0.2))

    assert gradcheck(regret, (tensor([0.2, 0.2, 0.2]), tensor([0.3, 0.5, 0.6])))


@pytest.mark.parametrize(("dependence", "world"), [(1, None), (1, SALES), (0.5, None)])
def test_gradients_on_a_raw_table(dependence, world):
    prior = pt.fit_prior(SALES).with_dependence(dependence)
    task = pt.AcceptTask(["living_area >= 1500"], baseline=(0, 1))

    def regret(epsilon, lie):
        listener = pt.Listener(prior, epsilon=epsilon, task=task, vocabulary=CLAIMS)
        return pt.functional.regret(listener, pt.NoisySpeaker(lie=lie, omit=0.3), world=world)

    assert gradcheck(regret, inputs()[:2])


def test_gradients_over_many_features():
    names = [f"x{i}" for i in range(9)]
    prior = pt.IsingPrior(dict.fromkeys(names, 0.1), dict.fromkeys(itertools.pairwise(names), 0.5))

    def regret(epsilon, lie):
        listener = pt.Listener(prior, epsilon=epsilon)
        return pt.functional.regret(listener, pt.NoisySpeaker(lie=lie, omit=0.3))

    assert gradcheck(regret, inputs()[:2])


def test_a_speaker_who_never_lies_has_a_gradient_in_its_lie_rate():
    lie, listener = tensor(0.0), pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
    pt.functional.regret(listener, pt.NoisySpeaker(lie=lie)).backward()
    assert lie.grad.item() == pytest.approx(0.9**2 - 0.1**2)


def test_labelled_verbs_detach_and_leave_the_gradient_whole():
    given = inputs()
    listener, speaker = nouns(*given, task=SPREAD)
    plain = nouns(*(each.detach() for each in given), task=SPREAD)
    state = dict.fromkeys(NAMES, True)
    assert pt.score(listener, state, {"big": True}) == pt.score(plain[0], state, {"big": True})
    assert listener.prior.marginals().equals(plain[0].prior.marginals())
    assert pt.sweep(listener, speaker, epsilon=[0.1]).equals(pt.sweep(*plain, epsilon=[0.1]))
    found = torch.autograd.grad(pt.functional.regret(listener, speaker), given)
    again = inputs()
    fresh = torch.autograd.grad(pt.functional.regret(*nouns(*again, task=SPREAD)), again)
    torch.testing.assert_close(found, fresh)


@pytest.mark.parametrize("noun", ["task", "vocabulary", "speaker"])
def test_each_call_uses_what_a_function_returns_now(noun):
    column = ["big"]

    def reads(state):
        return bool(state[column[0]])

    def built():
        options = {
            "task": {"task": pt.AcceptTask(gain=lambda state: reads(state) - 0.5)},
            "vocabulary": {"vocabulary": pt.Claims({"so": reads})},
        }.get(noun, {})
        speaker = pt.SoftmaxSpeaker(lambda state, said: reads(state) * len(said))
        listener = nouns(0.1, 0.0, inputs()[2].detach(), **options)[0]
        return listener, speaker if noun == "speaker" else pt.NoisySpeaker(omit=0.5)

    kept = built()
    before = pt.expected_regret(*kept)
    column[0] = "dry"
    assert pt.expected_regret(*kept).equals(pt.expected_regret(*built()))
    assert not pt.expected_regret(*kept).equals(before)
