"""Simulated data from fits of listeners and priors, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import palter as pt
from palter.findings.predictive import check_answers, check_table

PRIOR = pt.IndependentPrior({"quiet": 0.5})
BUYER = pt.Listener(PRIOR, epsilon=0.1, task=pt.AcceptTask(["quiet"], baseline=0.6))
HEARD = [{"quiet": True}, {"quiet": False}] * 100
RANDOM = np.random.default_rng(0)
BELIEFS = pd.DataFrame({"quiet": RANDOM.normal([0.8, 0.2] * 100, 0.15).clip(0, 1)})
CHOICES = RANDOM.random(200) < [0.7, 0.1] * 100
QUICK = {"chains": 2, "draws": 50, "progress": False}
SALES = pt.datasets.ames_sales()[["living_area", "rooms", "quiet", "frontage"]][:600]


def outside(table):
    return ~table["observed"].between(table["2.5%"], table["97.5%"])


def test_a_listeners_replicates_have_the_means_that_it_predicts():
    beliefs = BELIEFS.mask(BELIEFS.index.to_series() == 3, axis=0)
    fit = pt.fit_listener(BUYER, HEARD, beliefs=beliefs, choices=CHOICES, **QUICK)
    observed = fit.idata["observed_data"]["response"]
    np.testing.assert_array_equal(observed, np.stack([CHOICES, beliefs["quiet"]], 1))
    drawn = fit.idata["posterior_predictive"]["response"]
    assert (drawn.isnull() == observed.isnull()).all()
    first, expected = drawn.isel(row=slice(0, None, 2)), fit.predict(HEARD[:1]).iloc[0]
    for answer, label in (("choice", "accept"), ("quiet", "quiet")):
        values = first.sel(answer=answer).values
        assert abs(values.mean() - expected[label]) < 4 * stats.sem(values, None)
    assert pt.plot_predictive(fit).has_data()


def test_estimates_are_given_in_their_own_units():
    stars = pt.IndependentPrior({"stars": {101: 0.5, 103: 0.5}})
    valuer = pt.Listener(stars, epsilon=0.1, task=pt.EstimateTask("stars"))
    estimates = np.random.default_rng(0).normal(102.6, 0.1, 100)
    fit = pt.fit_listener(valuer, [{"stars": 103}] * 100, choices=estimates, **QUICK)
    np.testing.assert_allclose(fit.idata["observed_data"]["response"][:, 0], estimates)
    drawn = fit.idata["posterior_predictive"]["response"].mean(["row", "answer"])
    assert abs(drawn.mean() - estimates.mean()) < drawn.std()


def test_a_check_shows_answers_that_the_model_cannot_give():
    fits = [pt.fit_listener(BUYER, HEARD, beliefs=b, **QUICK) for b in (BELIEFS, BELIEFS**3)]
    right, wrong = map(check_answers, fits)
    assert right["observed"].iloc[0] == pytest.approx(BELIEFS["quiet"][1::2].mean())
    assert not outside(right).any()
    assert outside(wrong).any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::palter.PalterWarning")
def test_a_person_keeps_one_type_in_a_replicate():
    who = np.arange(200) // 10
    means = np.where(who % 2, [0.9, 0.1] * 100, [0.6, 0.4] * 100)
    beliefs = pd.DataFrame({"quiet": np.random.default_rng(0).normal(means, 0.01)})
    options = {"mixture": True, "listener_id": who, "by": who // 10, "method": "svi", "steps": 200}
    fit = pt.fit_listener(BUYER, HEARD, beliefs=beliefs, **options, **QUICK)
    drawn = fit.idata["posterior_predictive"]["response"].values[..., ::2, 0].reshape(-1, 20, 5)
    assert drawn.std(2).mean() < 0.2 * drawn.std((1, 2)).mean()


def test_a_priors_replicates_are_beta_binomial():
    houses = pd.DataFrame({"large": [True] * 30 + [False] * 70})
    fit = pt.fit_prior(houses, "independent", bayesian=True, progress=False)
    assert fit.idata["observed_data"]["state"].sum() == 30
    counts = fit.idata["posterior_predictive"]["state"].sum(["row", "feature"]).values.ravel()
    exact = stats.betabinom(100, 30.5, 70.5)
    assert abs(counts.mean() - exact.mean()) < 4 * stats.sem(counts)
    assert abs(np.log(counts.std() / exact.std())) < 4 / np.sqrt(2 * len(counts))


@pytest.mark.parametrize("family", ["rows", "copula"])
def test_a_bootstrap_simulates_numbers_and_keeps_the_empty_cells(family):
    fit = pt.fit_prior(SALES, family, bayesian=True, missing="allow", chains=2, draws=10)
    np.testing.assert_array_equal(fit.idata["observed_data"]["state"], SALES.astype(float))
    drawn = fit.idata["posterior_predictive"]["state"][0, 0].to_pandas()
    assert drawn.isna().values.tolist() == SALES.isna().values.tolist()
    assert (abs(drawn.mean() - SALES.mean()) < 4 * 2**0.5 * SALES.astype(float).sem()).all()


def test_a_check_of_a_prior_shows_a_dependence_that_it_lacks():
    prior = pt.fit_prior(SALES, "independent", missing="allow")
    table = check_table(prior, SALES)
    assert table["observed"]["quiet"] == pytest.approx(SALES["quiet"].mean())
    low, high = stats.binom(600, SALES["quiet"].mean()).ppf([0.015, 0.035]) / 600
    assert low <= table["2.5%"]["quiet"] <= high
    assert outside(table).any()
    assert all(" and " in label for label in table.index[outside(table)])
    assert pt.plot_predictive(prior, pt.datasets.ames_sales()[600:900]).has_data()
    with pytest.raises(pt.InputError, match="with a table"):
        pt.plot_predictive(prior)
