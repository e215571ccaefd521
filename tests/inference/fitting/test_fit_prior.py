import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from pyro.infer.inspect import get_dependencies
from scipy import optimize, stats

import palter as pt

import zoo
from posteriors import assert_moments, assert_recovers

HOUSES = pt.datasets.ames()
FAMILIES = ["table", "independent", "tree", "ising"]


def holed(table, share, seed=0):
    return table.astype(object).mask(np.random.default_rng(seed).random(table.shape) < share)


def mean_log_prob(prior, table):
    return np.log(prior.table().loc[list(table.itertuples(index=False))]).mean()


def test_the_tree_is_the_best_of_all_trees():
    table = HOUSES.iloc[:, :4].assign(rooms=HOUSES.iloc[:, 4:6].sum(axis=1))

    @functools.cache
    def entropy(*names):
        return stats.entropy(table.value_counts(list(names)))

    def fit(edges):
        gains = sum(entropy(a) + entropy(b) - entropy(a, b) for a, b in edges)
        return gains - sum(entropy(name) for name in table)

    def spans(edges):
        incidence = [[(name == a) - (name == b) for name in table] for a, b in edges]
        return np.linalg.matrix_rank(incidence) == 4

    trees = filter(spans, itertools.combinations(itertools.combinations(table, 2), 4))
    prior = pt.fit_prior(table, "tree", pseudocount=0)
    assert mean_log_prob(prior, table) == pytest.approx(max(map(fit, trees)))


def test_ising_keeps_every_pair_of_the_smoothed_table():
    table, ising = pt.fit_prior(HOUSES), pt.fit_prior(HOUSES, "ising")
    assert isinstance(ising, pt.IsingPrior)
    assert ising.marginals().to_numpy() == pytest.approx(table.marginals().to_numpy(), abs=1e-9)
    assert np.allclose(ising.correlations(), table.correlations(), atol=1e-9)


def test_ising_of_many_features_recovers_a_chain():
    names, n = [f"x{i}" for i in range(18)], 4000
    chain = dict.fromkeys(itertools.pairwise(names), 0.5)
    fitted = pt.fit_prior(pt.IsingPrior(dict.fromkeys(names, 0), chain).sample(n), "ising")
    errors = [value - chain.get(pair, 0) for pair, value in fitted.couplings.items()]
    assert np.abs(errors).max() < 4.5 * np.cosh(0.5) ** 4 / np.sqrt(n)


@pytest.mark.parametrize("family", FAMILIES)
def test_missing_cells_give_the_maximum_of_the_observed_likelihood(family):
    table = holed(HOUSES[["large", "many_bathrooms"]][:300], 0.3)
    rows = [row.dropna().to_dict() for _, row in table.iterrows()]
    states = pt.TablePrior(list(table), [0.25] * 4).table().index.to_frame().to_dict("records")
    fits = np.array([[row.items() <= state.items() for state in states] for row in rows])

    def probs(x):
        logits = np.array([0, x[0], x[1], x[0] + x[1] + x[2] * (family != "independent")])
        return np.exp(logits) / np.exp(logits).sum()

    best = optimize.minimize(lambda x: -np.log(fits @ probs(x)).sum(), np.zeros(3)).x
    with pytest.warns(pt.PalterWarning, match="empty cells in 'large'.*missing at random"):
        prior = pt.fit_prior(table, family, pseudocount=0)
    assert prior.table().to_numpy() == pytest.approx(probs(best), abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_a_bayesian_fit_is_a_prior_whose_draws_average_to_it(family):
    table = zoo.PRIORS["table"][0].sample(40)
    fit = pt.fit_prior(table, family, bayesian=True)
    assert fit.table().equals(pt.fit_prior(table, family).table())
    drawn = np.array([each.table() for each in fit.draws(500)])
    assert (abs(drawn.mean(0) - fit.table()) < 4.5 * drawn.std(0) / np.sqrt(500)).all()
    listener = pt.Listener(fit, epsilon=0.1)
    assert pt.expected_regret(listener, pt.NoisySpeaker(), world=fit.draws(3)).sizes["draw"] == 3


@pytest.mark.slow
def test_gibbs_matches_the_closed_form_when_one_column_has_holes():
    table = pd.DataFrame(
        {
            "a": [True] * 20 + [False] * 10,
            "b": [True] * 9 + [False] * 3 + [None] * 8 + [True, False] * 5,
        }
    )
    fit = pt.fit_prior(table, "tree", missing="allow", bayesian=True)
    beta = stats.beta(9.25, 3.25)
    assert fit.method == "gibbs"
    assert_moments(fit, "p_b[True, True]", beta.mean(), beta.std())


def test_bayesian_ising_recovers_its_weights_from_rows_with_holes():
    truth = pt.IsingPrior({"a": 0.3, "b": -0.2, "c": 0}, {("a", "b"): 0.6})
    table = holed(truth.sample(1000), 0.2, seed=1)  # the rows' own seed would pick holes by value
    fit = pt.fit_prior(table, "ising", missing="allow", bayesian=True)
    assert_recovers(fit, **{"field[a]": 0.3, "coupling[a–b]": 0.6, "coupling[b–c]": 0})
    assert fit.summary()["sd"].max() < 0.08


def test_refusals():
    with pytest.raises(pt.InputError, match="yes/no features, unlike 'roof'"):
        pt.fit_prior(zoo.PRIORS["table"][0].sample(40), "ising")
    empty = pd.DataFrame({f"x{i}": [True, False, None] for i in range(40)})
    with pytest.raises(pt.TooLargeError, match="ways to fill in"):
        pt.fit_prior(empty, "tree", missing="allow")
    assert pt.fit_prior(empty, "independent", missing="allow").prob({"x0": True}) == 0.5


@pytest.mark.parametrize(("family", "edges"), [("independent", 0), ("tree", 3)])
def test_a_fits_model_links_only_the_features_that_its_family_does(family, edges):
    fit = pt.fit_prior(HOUSES.iloc[:, :4], family, bayesian=True, draws=10, progress=False)
    found = get_dependencies(fit.model)["prior_dependencies"]
    links = {frozenset([a, b]) for a, above in found.items() for b in above if a != b}
    assert len(links) == edges
    assert links == set(map(frozenset, fit.parents.items()))
