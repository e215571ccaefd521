"""A table of counts fits as the table in which each row is repeated."""

import numpy as np
import pandas as pd
import pytest

import palter as pt

COUNTS = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 0, 1, 0], "sold": [30, 4, 9, 17]})
GAPS = pd.concat([COUNTS, pd.DataFrame({"a": [1], "b": [np.nan], "sold": [6]})], ignore_index=True)


def repeated(table):
    return table.loc[table.index.repeat(table["sold"]), ["a", "b"]]


@pytest.mark.parametrize("table", [COUNTS, GAPS], ids=["complete", "gaps"])
@pytest.mark.parametrize("family", ["table", "independent", "tree", "ising"])
def test_weights_are_repeats(family, table):
    weighted = pt.fit_prior(table, family, weights="sold", missing="allow")
    assert weighted.table().tolist() == pytest.approx(
        pt.fit_prior(repeated(table), family, missing="allow").table().tolist()
    )


@pytest.mark.filterwarnings("ignore::palter.PalterWarning")  # the chains are short
@pytest.mark.parametrize("table", [COUNTS, GAPS], ids=["exact", "gibbs"])
def test_the_posterior_is_that_of_the_repeats(table, tmp_path):
    settings = {"bayesian": True, "chains": 2, "draws": 10, "warmup": 20, "progress": False}
    fit = pt.fit_prior(table, weights="sold", **settings)
    other = pt.fit_prior(repeated(table), **settings)
    pd.testing.assert_frame_equal(fit.summary(), other.summary())
    pt.save(fit, tmp_path / "fit.nc")
    logs = [each.idata.log_likelihood["state"].sum("row") for each in (fit, other)]
    np.testing.assert_allclose(*logs)
    assert pt.load(tmp_path / "fit.nc") == fit


def test_a_name_an_array_and_a_series_agree():
    table, named = COUNTS[["a", "b"]], pt.fit_prior(COUNTS, weights="sold")
    for weights in ([30, 4, 9, 17], COUNTS["sold"][::-1], COUNTS["sold"].to_xarray()[::-1]):
        assert pt.fit_prior(table, weights=weights) == named
    assert pt.fit_prior(table[::-1], weights=COUNTS["sold"]) == named


def test_one_column_with_a_fraction_and_a_zero():
    prior = pt.fit_prior(pd.DataFrame({"x": [*"abc"]}), weights=[0.5, 1.5, 0], pseudocount=0)
    assert prior.table().tolist() == pytest.approx([0.25, 0.75, 0])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("solde", "Did you mean 'sold'"),
        ([1, 2], "one weight for each"),
        ([1, -1, 1, np.nan], "row 1, 3"),
        ([0] * 4, "above 0"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_prior(COUNTS, columns=["a", "b"], weights=weights)


@pytest.mark.parametrize("name", ["sold", "Freq", "n"])
def test_counts_are_pointed_out_even_when_left_out(name):
    with pytest.warns(pt.PalterWarning, match=f"weights='{name}'"):
        pt.fit_prior(COUNTS.rename(columns={"sold": name}), columns=["a", "b"])


def test_a_count_of_things_in_each_case_is_a_feature():
    table = COUNTS[["a", "b"]].assign(bedrooms=[2, 3, 3, 4])
    assert pt.fit_prior(table).features["bedrooms"] == (2, 3, 4)
