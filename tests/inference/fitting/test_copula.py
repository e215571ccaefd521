"""The copula and the other priors for raw tables, against closed forms and SciPy."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import plate, poutine
from pyro.infer.inspect import get_dependencies
from scipy import stats

import palter as pt
from palter.models.priors.copula import CopulaPrior

LATENT = np.array(
    [[1, 0.7, -0.4, 0.5], [0.7, 1, -0.2, 0.6], [-0.4, -0.2, 1, -0.3], [0.5, 0.6, -0.3, 1]]
)
GRADES, TOWNS = ["poor", "fair", "good"], ["west", "east", "south", "north"]


def simulated(n, gaps=0.0):
    random = np.random.default_rng(0)
    z = random.multivariate_normal(np.zeros(4), LATENT, n, method="cholesky").T
    table = pd.DataFrame(
        {
            "price": np.exp(z[0]).round(2),
            "big": pd.array(z[1] > 0.5, "boolean"),
            "grade": pd.Categorical.from_codes(np.digitize(z[2], [-1, 0.3]), GRADES, ordered=True),
            "town": np.array(TOWNS)[np.digitize(z[3], [-0.7, 0, 0.7])],
        }
    )
    return table.mask(random.random(table.shape) < gaps)


TABLE = simulated(300, gaps=0.1)
COPULA = pt.fit_prior(TABLE, "copula", missing="allow")
BOTH = ["price >= 1", "big"]


def coins(rho, seed=0):
    halves = {"a": [0.5, 0.5], "b": [0.5, 0.5]}
    return CopulaPrior(["a", "b"], halves, [[1, rho], [rho, 1]], seed=seed)


def orthant(rho):
    return 1 / 4 + math.asin(rho) / (2 * math.pi)


def test_the_latent_correlations_and_the_order_of_a_category_are_recovered():
    n = 20_000
    prior = pt.fit_prior(simulated(n, gaps=0.2), "copula", missing="allow")
    order = [prior.features["town"][i] for i in prior.orders["town"]]
    assert order in (TOWNS, TOWNS[::-1])
    signs = np.array([1, 1, 1, 1 if order == TOWNS else -1])
    # A pair is seen in 64% of the rows, and cutting both variables at most doubles the error.
    assert np.abs(prior.latent * np.outer(signs, signs) - LATENT).max() < 8 / math.sqrt(0.64 * n)


def test_two_yes_no_features_get_the_tetrachoric_correlation():
    counts = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 10, 10, 40]})
    prior = pt.fit_prior(counts, "copula", weights="n")
    assert orthant(prior.latent[0, 1]) == pytest.approx(0.4, abs=1e-5)


@pytest.mark.parametrize("t", [0, 0.4, 1, 3])
def test_the_marginals_are_the_weighted_tables_own(t):
    weights = pd.Series(np.random.default_rng(1).random(len(TABLE)))
    prior = pt.fit_prior(TABLE, "copula", weights=weights, missing="allow").with_dependence(t)
    for name, column in TABLE.items():
        totals = weights.groupby(column, observed=True).sum()
        for value, share in (totals / totals.sum())[:5].items():
            assert prior.prob({name: value}) == pytest.approx(share, abs=1e-12)
    assert prior.prob_se("price >= 1") < 1e-12


def test_the_particles_error_is_calibrated():
    priors = [coins(0.6, seed) for seed in range(60)]
    misses = np.array([prior.prob(["a", "b"]) - orthant(0.6) for prior in priors])
    errors = np.array([prior.prob_se(["a", "b"]) for prior in priors])
    # Each mean square is close to a χ² of 60 degrees or more, whose relative error is √(2/60).
    assert abs(np.log((misses**2).mean() / (errors**2).mean())) < 3.5 * math.sqrt(2 / 60)


@pytest.mark.parametrize(("t", "rho"), [(0.5, 0.3), (2, math.tanh(2 * math.atanh(0.6)))])
def test_dependence_changes_the_latent_correlation(t, rho):
    prior = coins(0.6).with_dependence(t)
    assert abs(prior.prob(["a", "b"]) - orthant(rho)) < 4.5 * prior.prob_se(["a", "b"]) < 0.01


def test_units_and_the_order_of_rows_and_columns_do_not_matter():
    other = TABLE.assign(price=1000 * TABLE["price"] + 7).iloc[::-1, ::-1]
    prior = pt.fit_prior(other, "copula", missing="allow")
    rest = ["big", "town == east", "grade >= fair"]
    expected = COPULA.prob(["price >= 1.005", *rest])
    assert prior.prob(["price >= 1012", *rest]) == pytest.approx(expected, abs=1e-12)


def test_the_pyro_model_draws_from_the_prior():
    n = 20_000
    with poutine.seed(rng_seed=0), plate("draws", n):
        drawn = COPULA.model()
    east = COPULA.features["town"].index("east")
    share = float(((drawn["town"] == east) & (drawn["big"] == 1)).double().mean())
    both = ["town == east", "big"]
    error = math.hypot(math.sqrt(share * (1 - share) / n), COPULA.prob_se(both))
    assert abs(share - COPULA.prob(both)) < 4.5 * error
    parents = get_dependencies(COPULA.model)["prior_dependencies"]
    assert all(set(parents[name]) == {name, "prior/factors"} for name in TABLE)


def test_whole_rows_have_the_probability_of_their_box():
    prior = CopulaPrior(list("abcd"), dict.fromkeys("abcd", (0.7, 0.3)), LATENT)
    rows, cut = np.array([[1, 0, 1, 1], [0, -1, 0, 1]]), stats.norm.ppf(0.7)
    low, high = np.where(rows == 1, cut, -9), np.where(rows == 0, cut, 9)
    normal = stats.multivariate_normal(cov=LATENT, seed=0)
    expected = [normal.cdf(b, lower_limit=a) for a, b in zip(low, high, strict=True)]
    np.testing.assert_allclose(np.exp(prior._log_probs(rows)), expected, rtol=0.02)


@pytest.mark.parametrize("epsilon", [0, 1e-200, 0.2])
def test_the_mixture_engine_agrees_with_the_whole_table(epsilon):
    listener = pt.Listener(COPULA, epsilon=epsilon)
    said = ["price >= 1", "grade < good"], ["price < 2"], ["price >= 0.5"], ["price >= 0.5"]
    got, expected = (pt.posterior(listener, *said, engine=e) for e in ("mixture", "exact"))
    torch.testing.assert_close(got._joint.marginals, expected._joint.marginals)
    got, expected = (
        pt.score(listener, TABLE.dropna().iloc[0], said[0], engine=e) for e in ("mixture", "exact")
    )
    assert got.marginal == pytest.approx(expected.marginal, abs=1e-12)


@pytest.mark.parametrize("family", ["rows", "copula", "independent"])
def test_the_bootstrap_gives_each_share_its_beta_posterior(family, tmp_path):
    fit = pt.fit_prior(TABLE, family, missing="allow", bayesian=True, draws=50, progress=False)
    assert fit.prob(BOTH) == pt.fit_prior(TABLE, family, missing="allow").prob(BOTH)
    beta = stats.beta(TABLE["big"].sum(), (~TABLE["big"]).sum())
    shares = fit.idata["posterior"]["p_big"].sel(big_value="True").values.ravel()
    assert stats.kstest(shares, beta.cdf).pvalue > 1e-3
    (drawn,) = fit.draws(1)
    assert drawn.prob("big") == pytest.approx(shares[100], abs=0.03 if family == "rows" else None)
    apart = drawn.prob(BOTH[0]) * drawn.prob(BOTH[1])
    assert (drawn.prob(BOTH) == pytest.approx(apart)) == (family == "independent")

    for number, prior in enumerate([fit.mean, fit.mean.with_dependence(0.5), fit]):
        pt.save(prior, path := tmp_path / f"{number}.nc")
        for again in pickle.loads(pickle.dumps(prior)), pt.load(path):
            assert again == prior
            assert (again.prob(BOTH), again.prob_se(BOTH)) == (
                prior.prob(BOTH),
                prior.prob_se(BOTH),
            )
    assert again.summary().equals(fit.summary())


@pytest.mark.parametrize("family", ["copula", "independent"])
def test_a_placebo_fits_the_same_family(family):
    prior = pt.fit_prior(TABLE, family, missing="allow")
    listener = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.5))
    found = pt.rank_claims(listener, TABLE.dropna(), ["price >= 1"], shuffles=9).iloc[0]
    assert found["p_value"] == 0.1 if family == "copula" else found["harm_if_shuffled"] < 1e-12


def test_an_independent_prior_keeps_the_order_of_a_category(tmp_path):
    table = TABLE[["big", "grade"]].dropna()
    pt.save(pt.fit_prior(table, "independent", pseudocount=0), tmp_path / "prior.nc")
    for prior in pt.load(tmp_path / "prior.nc"), pt.fit_prior(table, "rows").independent():
        assert prior.prob("grade >= fair") == pytest.approx((table["grade"] >= "fair").mean())


@pytest.mark.parametrize("width", [40, 200])
def test_a_table_of_too_many_states_is_its_rows_and_a_uniform_member(width):
    table = pd.DataFrame(np.random.default_rng(2).random((50, width)) < 0.4).add_prefix("x")
    prior, first = pt.fit_prior(table, pseudocount=3), table.iloc[0].to_dict()
    assert prior.prob(first) == pytest.approx((1 + 3 / 2**width) / 53)
    assert prior.prob(dict.fromkeys(table, True)) * 2**width == pytest.approx(3 / 53)
    few = pt.fit_prior(table[["x0", "x1", "x2"]], pseudocount=3)
    assert isinstance(few, pt.TablePrior)
    beliefs = (pt.posterior(pt.Listener(p, epsilon=0.1), ["x0", "not x1"]) for p in (prior, few))
    assert next(beliefs).prob("x2") == pytest.approx(next(beliefs).prob("x2"))
    fit = pt.fit_prior(table, pseudocount=3, bayesian=True, draws=10)
    assert fit.draws(1)[0].pseudocount == fit.run.sites["shares"][20, -1]


def test_what_a_family_cannot_do_is_said():
    for family in ["table", "tree", "ising"]:
        with pytest.raises(pt.InputError, match=r"'price'.*family='rows' or 'copula'"):
            pt.fit_prior(TABLE, family)
    for family in ["rows", "copula", "independent"]:
        with pytest.warns(pt.PalterWarning, match="pseudocount= has no effect"):
            pt.fit_prior(TABLE, family, pseudocount=1, missing="allow")


def test_copies_and_lone_columns_can_be_fitted():
    price = TABLE["price"].dropna()
    twins = pt.fit_prior(pd.DataFrame({"a": price, "b": price, "c": -price}), "copula")
    assert twins.prob(["a >= 1", "b < 1"]) < 0.02
    for name, bayesian in itertools.product(["price", "town"], [False, True]):
        lone = pt.fit_prior(TABLE[[name]].dropna(), "copula", bayesian=bayesian, draws=10)
        assert lone.table().to_numpy() == pytest.approx(
            TABLE[name].value_counts(normalize=True).sort_index().to_numpy()
        )
