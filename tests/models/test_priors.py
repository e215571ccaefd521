import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import palter as pt

import brute_force as bf
import zoo

YES_NO = [False, True]


def test_ising_follows_its_equation():
    fields, couplings = {"a": 0.3, "b": -0.8, "c": 0.0}, {("c", "a"): 1.1, ("a", "b"): -0.4}

    def weight(state):
        x = {name: 1 if value else -1 for name, value in state.items()}
        energy = sum(h * x[name] for name, h in fields.items())
        return math.exp(energy + sum(j * x[a] * x[b] for (a, b), j in couplings.items()))

    expected = bf.normalised([(s, weight(s)) for s in bf.states(dict.fromkeys(fields, YES_NO))])
    np.testing.assert_allclose(pt.IsingPrior(fields, couplings).table(), [p for _, p in expected])


def test_ising_matches_the_moments_of_ames():
    houses = pt.datasets.ames()
    wanted = houses.corr()
    pairs = {(a, b): wanted.loc[a, b] for i, a in enumerate(houses) for b in houses.columns[:i]}
    prior = pt.IsingPrior.from_moments(houses.mean(), pairs)
    np.testing.assert_allclose(prior.marginals(), houses.mean(), atol=1e-9)
    np.testing.assert_allclose(prior.correlations(), wanted, atol=1e-9)


@pytest.mark.parametrize("rho", [-1, 0, 0.999, 1])
def test_ising_reaches_extreme_correlations(rho):
    prior = pt.IsingPrior.from_moments({"a": 0.5, "b": 0.5}, {("a", "b"): rho})
    assert prior.prob({"a": True, "b": True}) == pytest.approx((1 + rho) / 4, abs=1e-9)


def test_ising_says_when_no_distribution_has_the_moments():
    with pytest.raises(pt.InputError, match=r"No distribution.*must lie in \[-1, 0.1111\]"):
        pt.IsingPrior.from_moments({"a": 0.1, "b": 0.9}, {("a", "b"): 0.5})
    frustrated = dict.fromkeys([("a", "b"), ("b", "c"), ("a", "c")], -0.34)
    with pytest.raises(pt.InputError, match=r"No distribution.*contradict"):
        pt.IsingPrior.from_moments(dict.fromkeys("abc", 0.5), frustrated)


@pytest.mark.parametrize("name", zoo.PRIORS)
def test_summaries_agree_with_brute_force(name):
    prior, twin = zoo.PRIORS[name]
    partial = {"quiet": False, "roof": "slate"}
    assert prior.prob(partial) == pytest.approx(bf.prob(twin, partial))
    assert prior.prob({}) == pytest.approx(1)
    assert prior.marginals()["roof=tile"] == pytest.approx(bf.prob(twin, {"roof": "tile"}))
    apart = math.prod(bf.prob(twin, {name: value}) for name, value in partial.items())
    assert prior.independent().prob(partial) == pytest.approx(apart)
    columns = [[s["quiet"] for s, _ in twin], [s["roof"] == "slate" for s, _ in twin]]
    covariance = np.cov(columns, aweights=[p for _, p in twin])
    expected = covariance[0, 1] / np.sqrt(np.diag(covariance).prod())
    assert prior.correlations().loc["quiet", "roof=slate"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", zoo.PRIORS)
def test_samples_follow_the_prior(name):
    (prior, twin), n = zoo.PRIORS[name], 50_000
    shares = prior.sample(n, seed=1).value_counts(normalize=True)
    for state, p in twin:
        assert abs(shares.get(tuple(state.values()), 0) - p) <= 4.5 * math.sqrt(p * (1 - p) / n)


def test_fit_follows_the_smoothing_formula():
    frame = pd.DataFrame({"a": ["yes", "YES ", "n", "no"], "b": ["x", "z", "x", "x"]})
    table = pt.fit_prior(frame, pseudocount=2)
    np.testing.assert_allclose(table.table(), (np.array([2, 0, 1, 1]) + 2 / 4) / (4 + 2))
    twin = pt.fit_prior(frame, "independent", pseudocount=2)
    np.testing.assert_allclose(twin.table(), table.independent().table())


def test_an_independent_prior_needs_no_table():
    prior = pt.IndependentPrior({f"f{i}": 0.25 for i in range(200)})
    assert prior.prob({"f3": True, "f150": False}) == pytest.approx(0.25 * 0.75)
    assert prior.sample(5).shape == (5, 200)


NOUNS = {
    **{f"prior: {name}": pair[0] for name, pair in zoo.PRIORS.items()},
    **{f"speaker: {name}": pair[0] for name, pair in zoo.SPEAKERS.items()},
    **{f"task: {name}": pair[0] for name, pair in zoo.TASKS.items()},
    "ising": pt.IsingPrior({"a": 1, "b": 0}, {("a", "b"): 0.5}),
    "listener": zoo.ames_buyer(),
    "score": pt.score(zoo.ames_buyer(), pt.datasets.ames().iloc[8], {"quiet": False}),
}


@pytest.mark.parametrize("name", NOUNS)
def test_nouns_are_immutable_pickle_and_print_briefly(name):
    noun = NOUNS[name]
    assert pickle.loads(pickle.dumps(noun)) == noun == copy.deepcopy(noun)
    assert sum(noun == other for other in NOUNS.values()) == 1
    assert len(repr(noun)) < 700
    with pytest.raises(AttributeError, match="immutable"):
        noun.anything = 1


def test_a_prior_keeps_its_own_copy_of_a_table():
    probs = np.array([0.25, 0.75])
    prior = pt.TablePrior(["a"], probs)
    probs[:] = 0.5
    assert prior.prob({"a": True}) == pytest.approx(0.75)
    with pytest.raises(ValueError, match="read-only"):
        prior.probs[0] = 1


def test_beliefs_are_equal_only_if_they_weighed_the_same_words_alike():
    words = pt.Vocabulary({"one of them": lambda state: state["a"] != state["b"]})
    even = pt.IndependentPrior({"a": 0.5, "b": 0.5})
    listener = pt.Listener(even, epsilon=0.1, vocabulary=words)
    belief = pt.posterior(listener, "one of them")
    assert belief == pt.posterior(listener, "one of them", engine="exact")
    # The marginals are the same at any ε.
    assert belief != pt.posterior(listener, "one of them", epsilon=0.2)
    assert pt.posterior(listener, {}) != pt.posterior(listener, {}, questions=["a"])
