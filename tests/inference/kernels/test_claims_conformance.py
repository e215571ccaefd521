"""Claims and mixtures in every engine, against brute force on a small table with gaps."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import palter as pt

import brute_force as bf

TABLE = pd.DataFrame(
    {
        "price": [1.5, 2.5, 2.5, 7.0, None, 4.0, 1.5],
        "roof": ["flat", "tile", None, "slate", "tile", "tile", "flat"],
        "quiet": [False, True, True, True, False, None, True],
    }
)
WEIGHTS = [1, 2, 1, 3, 1, 0.5, 1]
VALUES = {name: sorted(TABLE[name].dropna().unique()) for name in TABLE}
STATES = bf.states(VALUES)
TRUTHS = {
    "price > 2": lambda s: s["price"] > 2,
    "quiet": lambda s: s["quiet"],
    "2 < price <= 4": lambda s: 2 < s["price"] <= 4,
}
CLAIMS, SAID = pt.Claims(list(TRUTHS)), bf.utterances(dict.fromkeys(TRUTHS, (False, True)))
ENGINES = ["exact", "kronecker", "elimination", "rows", "mixture", "pyro"]
TASK = pt.AcceptTask(["roof != flat", "price < 5"], baseline=0.62)


def twin(dependence):
    rows, keep = TABLE.to_dict("records"), math.sqrt(dependence)

    def share(name, value):
        return np.dot(WEIGHTS, TABLE[name] == value) / np.dot(WEIGHTS, TABLE[name].notna())

    def cell(row, name, value):
        kept = share(name, value) if pd.isna(row[name]) else row[name] == value
        return keep * kept + (1 - keep) * share(name, value)

    def weight(state):
        return np.dot(WEIGHTS, [math.prod(cell(r, *each) for each in state.items()) for r in rows])

    return bf.normalised([(state, weight(state)) for state in STATES])


def of_claims(speaker):
    """A brute-force speaker of yes/no features, as one who speaks the claims."""

    def seeing(member):
        return lambda s, u: member({label: holds(s) for label, holds in TRUTHS.items()}, u)

    return [(weight, seeing(member)) for weight, member in speaker]


YES_NO = dict.fromkeys(TRUTHS, (False, True))
NOISY = pt.NoisySpeaker(lie=0.2, omit=0.3), bf.noisy(YES_NO, 0.2, 0.3)
SELLER = (
    pt.SelfServingSpeaker(prefers=True, lie=0.3, omit=0.6),
    bf.self_serving(dict.fromkeys(TRUTHS, True), 0.3, 0.6),
)
BOTH = pt.SpeakerPopulation([NOISY[0], SELLER[0]], [1, 3])
ASSUMED = {
    "ε": ({"epsilon": 0.15}, bf.epsilon(YES_NO, 0.15)),
    "seller": ({"assumes": SELLER[0]}, SELLER[1]),
    "population": ({"assumes": BOTH}, bf.mixed((0.25, NOISY[1]), (0.75, SELLER[1]))),
}


def listener_of(dependence, assumed):
    with_gaps = pt.fit_prior(TABLE, "independent", weights=WEIGHTS, missing="allow").prior
    prior = with_gaps.with_dependence(dependence)
    how, speaker = ASSUMED[assumed]
    return pt.Listener(prior, task=TASK, vocabulary=CLAIMS, **how), of_claims(speaker)


def regrets(prior, belief, state):
    """The task, marginal and relevant regrets, in a state whose empty cells are None."""
    wants = [lambda s: s["roof"] != "flat", lambda s: s["price"] < 5]

    def mean(weighted, function):
        return sum(p * function(s) for s, p in weighted)

    def rank(x):
        return mean(prior, lambda s: (s["price"] < x) + (s["price"] == x) / 2)

    ranks = {x: rank(x) for x in VALUES["price"]}

    def accuracy(s):
        each = [s[n] == state[n] for n in ("roof", "quiet") if state[n] is not None]
        return np.mean([*each, 1 - abs(ranks[s["price"]] - ranks[state["price"]])])

    def pay(s):
        return np.mean([want(s) for want in wants])

    def rewards(b):
        right = mean(b, lambda s: np.mean([want(s) == want(state) for want in wants]))
        return np.array([pay(state) if mean(b, pay) > 0.62 else 0.62, mean(b, accuracy), right])

    return rewards(prior) - rewards(belief)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("assumed", ASSUMED)
@pytest.mark.parametrize("dependence", [1, 0.36])
def test_posteriors_and_scores(dependence, assumed, engine):
    (listener, speaker), prior = listener_of(dependence, assumed), twin(dependence)
    talks = [[said] for said in SAID[1::7]] + [[SAID[5], SAID[20]]] * (engine != "kronecker")
    for talk in talks:
        expected = bf.posterior(prior, speaker, *talk)
        found = pt.posterior(listener, *talk, engine=engine).table()
        np.testing.assert_allclose(found, [p for _, p in expected], atol=1e-12)
        for state in (STATES[9], STATES[20] | {"quiet": None}):
            found = pt.score(listener, state, *talk, engine=engine).regrets.values()
            np.testing.assert_allclose(list(found), regrets(prior, expected, state), atol=1e-12)


@pytest.mark.parametrize(("dependence", "assumed"), [(1, "ε"), (0.36, "seller"), (1, "population")])
def test_expected_regret(dependence, assumed):
    (listener, speaker), prior = listener_of(dependence, assumed), twin(dependence)
    real, mean, harm = of_claims(SELLER[1]), 0, 0
    for said in SAID:
        belief = bf.posterior(prior, speaker, said)
        for state, p in prior:
            if weight := p * bf.likelihood(real, state, said):
                each = regrets(prior, belief, state)
                mean, harm = mean + weight * each, harm + weight * each.clip(0)
    for engine, tails in itertools.product(ENGINES, [False, True]):
        found = pt.expected_regret(listener, SELLER[0], engine=engine, tails=tails, method="exact")
        np.testing.assert_allclose(found["regret"], mean, atol=1e-12)
        np.testing.assert_allclose(found.get("harm", harm), harm, atol=1e-12)
    found = pt.expected_regret(listener, SELLER[0], method="monte_carlo", samples=20_000)
    assert (abs(found["regret"] - mean) <= 4.5 * found["regret_se"]).all()


def test_the_probability_of_the_known_cells_is_the_belief_reward():
    listener, speaker = listener_of(0.36, "ε")
    prior, known = twin(0.36), {"price": 2.5, "roof": "tile"}
    before, after = (bf.prob(b, known) for b in (prior, bf.posterior(prior, speaker, SAID[8])))
    found = pt.score(listener, known | {"quiet": None}, SAID[8], rewards=["belief", "log"])
    assert (found.belief, found.log) == pytest.approx((before - after, math.log(before / after)))


def test_mcmc_hears_claims_about_yes_no_features():
    prior = pt.IsingPrior({"a": 0.2, "b": -0.1}, {("a", "b"): 0.8})
    listener = pt.Listener(prior, epsilon=0.2, vocabulary=pt.Claims({"fine": "not a"}))
    belief = pt.posterior(listener, ["fine"], engine="mcmc")
    exact = pt.posterior(listener.replace(vocabulary=None), {"a": False}).prob("b")
    assert abs(belief.prob("b") - exact) <= 4.5 * belief.prob_se("b") + 1e-9
