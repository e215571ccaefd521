import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
from scipy import integrate, stats

import palter as pt

import brute_force as bf
import zoo
from posteriors import assert_recovers

WORLD, TWIN = zoo.PRIORS["table"]
QUICK = {"draws": 120, "warmup": 40}
SAID = np.random.default_rng(0).choice(zoo.UTTERANCES, 900).tolist()


def believed(epsilon):
    doubt = bf.epsilon(zoo.FEATURES, epsilon)
    beliefs = [bf.posterior(TWIN, doubt, said) for said in zoo.UTTERANCES]
    return [beliefs[zoo.UTTERANCES.index(said)] for said in SAID]


def softmax(belief, temperature):
    pays = [sum(p * zoo.payoff(s, action) for s, p in belief) for action in zoo.ACTIONS]
    return np.exp(np.array(pays) / temperature) / np.exp(np.array(pays) / temperature).sum()


def test_choices_give_epsilon_and_temperature():
    random = np.random.default_rng(1)
    choices = [random.choice(zoo.ACTIONS, p=softmax(each, 0.2)) for each in believed(0.25)]
    listener = pt.Listener(WORLD, epsilon=0.1, task=zoo.TASKS["choice"][0])
    fit = pt.fit_listener(listener, SAID, choices=[c.upper() for c in choices], **QUICK)
    assert_recovers(fit, epsilon=0.25, temperature=0.2)
    assert fit.summary()["sd"].max() < 0.05
    drawn = fit.idata["posterior"].sel(chain=0, draw=0)
    chances = [softmax(b, float(drawn["temperature"])) for b in believed(float(drawn["epsilon"]))]
    wanted = [np.log(p[zoo.ACTIONS.index(c)]) for p, c in zip(chances, choices, strict=True)]
    assert fit.idata["log_likelihood"]["response"][0, 0].values == pytest.approx(wanted)
    assert fit.listener.policy.temperature == np.median(fit.run.sites["temperature"])
    assert pt.expected_regret(fit.draws(3), pt.NoisySpeaker()).sizes["draw"] == 3


def test_reports_and_estimates_give_epsilon():
    random, beliefs = np.random.default_rng(2), believed(0.05)
    parts = {"big": {"big": True}, "roof=tile": {"roof": "tile"}}
    table = pd.DataFrame({k: [bf.prob(b, part) for b in beliefs] for k, part in parts.items()})
    table = (table + random.normal(0, 0.2, table.shape)).clip(0, 1)
    estimates = [sum(p * zoo.price(s) for s, p in b) + random.normal(0, 0.5) for b in beliefs]
    listener = pt.Listener(WORLD, epsilon=0.1, task=zoo.TASKS["estimate"][0])
    reports = table.mask(random.random(table.shape) < 0.3)
    fit = pt.fit_listener(listener, SAID, choices=estimates, beliefs=reports, **QUICK)
    assert_recovers(fit, epsilon=0.05, belief_noise=0.2, estimate_noise=0.5)


@pytest.mark.parametrize(
    ("message", "answers"),
    [
        ("Give choices=, beliefs=", {}),
        ("Did you mean 'accept'", {"choices": ["acept", "no"]}),
        ("2 utterances but 1 choices", {"choices": ["yes"]}),
        ("'big' is 70 in row 1", {"beliefs": pd.DataFrame({"big": [1, 70]})}),
        ("Did you mean 'roof=flat'", {"beliefs": pd.DataFrame({"roof=flot": [1, 0]})}),
    ],
)
def test_bad_answers_are_named(message, answers):
    listener = pt.Listener(WORLD, epsilon=0.1, task=zoo.TASKS["accept"][0])
    with pytest.raises(pt.InputError, match=message):
        pt.fit_listener(listener, SAID[:2], **answers)


def test_a_prior_on_epsilon_is_updated_together_with_the_state():
    said = [{"big": True, "roof": "flat"}, {"big": False}, {"big": True, "roof": "tile"}]
    listener = pt.Listener(WORLD, epsilon=dist.Beta(2.0, 6.0))
    belief = pt.posterior(listener, *said)

    def mass(part, power=0):
        def density(e):
            weights = [
                (s, p * bf.likelihood(bf.epsilon(zoo.FEATURES, e), s, *said)) for s, p in TWIN
            ]
            return e**power * stats.beta.pdf(e, 2, 6) * bf.prob(weights, part)

        return integrate.quad(density, 0, 1)[0]

    error = belief.prob_se({"big": True})
    assert 0 < error < 0.01
    assert belief.prob({"big": True}) == pytest.approx(
        mass({"big": True}) / mass({}), abs=4 * error
    )
    for part in ({}, {"big": False}):
        table = belief.speaker_if(part).summary()
        mean = table["weight"] @ table["epsilon"]
        error = np.sqrt(table["weight"] ** 2 @ (table["epsilon"] - mean) ** 2)
        assert mean == pytest.approx(mass(part, 1) / mass(part), abs=3 * error)
    with pytest.raises(pt.InputError, match="cannot speak"):
        pt.expected_regret(listener, belief.speaker)
