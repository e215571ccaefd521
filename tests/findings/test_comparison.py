"""`compare_priors`, against counting by hand."""

import numpy as np
import pandas as pd
import pytest

import palter as pt

SALES = pt.datasets.ames_sales()[["living_area", "bathrooms", "price"]][::10]
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)


def test_leaving_one_out_matches_counting():
    table = pt.datasets.ames().iloc[:30, :3]
    found = pt.compare_priors(table, ["independent", "table", "rows"], folds=30, progress=False)
    whole = np.log((table.groupby(list(table)).transform("size") - 1 + 1 / 8) / 30)
    apart = sum(np.log((table.groupby(name).transform("size") - 1 + 1 / 2) / 30) for name in table)
    logs = pd.DataFrame({"table": whole, "rows": whole, "independent": apart})[found.index]
    gaps = logs.sub(logs[logs.mean().idxmax()], axis=0)
    expected = np.array([logs.mean(), logs.sem(), gaps.mean(), gaps.sem()]).T
    np.testing.assert_allclose(found.iloc[:, :4], expected, atol=1e-12)


def test_an_empty_cell_is_summed_over():
    table = pd.DataFrame({"a": [True, True, False, True], "b": [True, None, False, True]})
    found = pt.compare_priors(table, ["independent", "rows"], folds=4, progress=False)
    apart = [2.5 / 4 * 1.5 / 3, 2.5 / 4, 0.5 / 4 * 0.5 / 3, 2.5 / 4 * 1.5 / 3]
    rows = [2.25 / 4, 2.5 / 4, 0.25 / 4, 2.25 / 4]
    expected = {"independent": np.log(apart).mean(), "rows": np.log(rows).mean()}
    assert found["log_likelihood"].to_dict() == pytest.approx(expected)


def test_harms_are_those_of_a_ranking():
    families = ["independent", "tree", "rows", "copula"]
    found = pt.compare_priors(SALES, families, task=TASK, top=3, progress=False)
    harms = pd.DataFrame(found.attrs["harms"])
    for family in ["rows", "copula"]:
        listener = pt.Listener(pt.fit_prior(SALES, family), epsilon=0.1, task=TASK)
        ranking = pt.rank_claims(listener, SALES, shuffles=0)
        np.testing.assert_allclose(harms[family], ranking["harm"][harms.index])
    assert found.index[-1] == "independent"
    assert found.loc["independent", "harm_shift"] == pytest.approx(harms.iloc[:, 0].max())
    assert 0.5 < found.loc["tree", "harm"] / found.loc["rows", "harm"] < 1.5


def test_units_and_order_do_not_matter():
    other = SALES.assign(price=SALES["price"] ** 0.5).iloc[::-1, ::-1]
    found = [
        pt.compare_priors(t, claims=["bathrooms >= 2"], progress=False) for t in (SALES, other)
    ]
    pd.testing.assert_frame_equal(*found, atol=1e-12)


def test_refusals():
    with pytest.raises(pt.UnknownNameError, match="Did you mean 'copula'"):
        pt.compare_priors(SALES, ["copulas"])
    with pytest.raises(pt.InputError, match="5 folds need"):
        pt.compare_priors(SALES[:3])
