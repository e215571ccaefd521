"""Claims as people write them, about tables as people keep them."""

import itertools
import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter.audit.analysis import audit
from palter.audit.settings import AuditSettings

SIGNS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt}
RANDOM = np.random.default_rng(5)
HOMES = pd.DataFrame(
    {
        "rent": RANDOM.integers(40, 90, 60) * 10,
        "area": RANDOM.normal(70, 15, 60).round(1),
        "roof": RANDOM.choice(["flat", "tile"], 60),
        "quiet": RANDOM.random(60) < 0.5,
    }
)
TASK = pt.AcceptTask(["rent < 650"], baseline=0.5)
BUYER = pt.Listener(pt.fit_prior(HOMES), epsilon=0.1, task=TASK)


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize(
    ("left", "right", "gap"),
    [
        ("a + b", "3.3", lambda a, b: a + b - Fraction("3.3")),
        ("a / b", "3", lambda a, b: a / b - 3),
        ("a * 3", "b", lambda a, b: 3 * a - b),
        ("(a + 1000000) - 1000000", "b", lambda a, b: a - b),
        ("a + 0.000000000001", "b", lambda a, b: a + Fraction(1, 10**12) - b),
    ],
)
def test_arithmetic_is_that_of_decimals(left, right, gap, sign):
    tenths = list(itertools.product([1, 2, 3, 7, 11, 21, 22, 33], repeat=2))
    prior = pt.fit_prior(pd.DataFrame(tenths, columns=["a", "b"]) / 10)
    holds = [SIGNS[sign](gap(Fraction(a, 10), Fraction(b, 10)), 0) for a, b in tenths]
    assert prior.prob(f"{left} {sign} {right}") == pytest.approx(np.mean(holds))


def test_large_whole_numbers_stay_apart_and_a_decimal_zero_divides_nothing():
    starts = np.arange(20) * 7 + 4 * 10**15
    prior = pt.fit_prior(pd.DataFrame({"a": starts, "b": starts + 1, "c": [0.1, 0.7] * 10}))
    assert prior.prob("b > a") == pytest.approx(1)
    assert prior.prob("1 / (c + 0.2 - 0.3) > 0") == pytest.approx(0.5)


@pytest.mark.parametrize(
    "name", ["`2020`", "'2020'", '"2020"', "0_19", "20_64", "2020 sales", "007"]
)
def test_a_name_of_digits_is_a_column(name):
    other = HOMES["area"].to_numpy()[::-1]
    prior = pt.fit_prior(HOMES[["area"]].assign(**{name.strip("`'\""): other}))
    for claim in (f"area > {name}", f"{name} < area", f"area - {name} > 0"):
        assert prior.prob(claim) == pytest.approx((HOMES["area"] > other).mean())


def test_bare_digits_that_name_a_column_are_never_read_in_silence():
    table = HOMES[["area"]].assign(**{"2020": HOMES["rent"], "66": HOMES["rent"] + 1})
    prior = pt.fit_prior(table)
    for claim in ("area > 2020", "2020 > area", "2020 / area > 9"):
        with pytest.raises(pt.InputError, match=r"Write `2020` for the column, or 2020\.0"):
            prior.prob(claim)
    with pytest.warns(pt.PalterWarning, match="read as the number"):
        assert prior.prob("area >= 66") == prior.prob("area >= 66.0")
    assert prior.mean("2020") == pytest.approx(HOMES["rent"].mean())
    assert "area >= 66.0" in list(pt.Claims.from_table(table))
    with pytest.raises(pt.UnknownNameError):
        prior.prob("area + 0_19 > 70")


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("place", HOMES["rent"].rank(method="min", ascending=False), "restates 'rent'"),
        ("in pounds", HOMES["rent"] * 0.87, "restates 'rent'"),
        ("hundreds", HOMES["rent"] // 100, "restates 'rent'"),
        ("final_wt", (HOMES["area"] / HOMES["area"].mean()).round(3), "looks like survey weights"),
        ("sampling weight", HOMES["area"] * 30, "looks like survey weights"),
        ("StreetCode", np.arange(60) ** 2, "holds codes"),
        ("account no", np.arange(60) ** 2, "holds codes"),
    ],
)
def test_some_numbers_are_no_matter_for_claims(name, cells, why):
    with pytest.warns(pt.PalterWarning, match=f"'{name}' {why}"):
        found = pt.Claims.from_table(HOMES.assign(**{name: cells}), without=["rent"])
    assert list(found) == list(pt.Claims.from_table(HOMES, without=["rent"]))


@pytest.mark.parametrize("name", ["weight", "lines_of_code", "close to the rent"])
def test_other_numbers_keep_their_claims(name):
    table = HOMES.assign(**{name: HOMES["rent"] + np.arange(60) % 4 * 11})
    assert any(c.startswith(f"{name} >=") for c in pt.Claims.from_table(table, without=["rent"]))


def test_a_fit_points_out_survey_weights():
    with pytest.warns(pt.PalterWarning, match="survey weights.*weights='weight'"):
        pt.fit_prior(HOMES.assign(weight=HOMES["area"] / HOMES["area"].mean()))


def test_copies_of_rows_add_no_certainty():
    copied, settings = (
        pd.concat([HOMES] * 8, ignore_index=True),
        AuditSettings(shuffles=3, resamples=0),
    )
    with pytest.warns(pt.PalterWarning, match="420 of 480 rows repeat others"):
        pt.rank_claims(BUYER, copied, ["quiet"], shuffles=0)
    with pytest.warns(pt.PalterWarning, match="the errors rest on 60 cases"):
        found = audit(copied, TASK, settings)
    expected = audit(HOMES, TASK, settings)
    pd.testing.assert_frame_equal(found.claims, expected.claims)
    pd.testing.assert_frame_equal(found.harm.budgets, expected.harm.budgets)


def test_rows_that_repeat_by_chance_are_cases():
    table = pd.DataFrame({"rent": RANDOM.integers(40, 90, 900) * 10, "quiet": [True, False] * 450})
    table = table.assign(place=table["rent"].rank(), yearly=12 * table["rent"])
    buyer = pt.Listener(pt.fit_prior(table), epsilon=0.1, task=TASK)
    assert pt.rank_claims(buyer, table, ["quiet"], shuffles=0)["true_of"].item() == 450


@pytest.mark.parametrize("vocabulary", [None, pt.Claims(["quiet", "roof == flat"])])
def test_held_out_rows_may_have_a_new_category(vocabulary):
    later = HOMES[40:].assign(roof=["thatch", "flat"] * 10)
    declared = pd.CategoricalDtype(["flat", "tile", "thatch"])

    def results(first):
        buyer = BUYER.replace(prior=pt.fit_prior(first), vocabulary=vocabulary)
        log = {"log": [["roof == flat"]] * 20}
        return (
            pt.rank_claims(buyer, later, ["quiet", "roof == flat"], shuffles=3),
            pt.compare_speakers(buyer, later, log, resamples=3),
        )

    with pytest.warns(pt.PalterWarning, match="never saw 'thatch' in 'roof'"):
        found = results(HOMES[:40])
    for one, other in zip(found, results(HOMES[:40].astype({"roof": declared})), strict=True):
        pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("family", ["table", "tree", "independent"])
def test_a_prior_that_cannot_take_a_new_category_says_what_to_do(family):
    homes = HOMES[["roof", "quiet"]].assign(roof=[*HOMES["roof"][:59], "thatch"])

    def scores(table):
        buyer = pt.Listener(pt.fit_prior(table[:40], family), epsilon=0.1)
        return pt.score_table(buyer, table[40:], [["roof == flat"]] * 20)

    with pytest.raises(pt.UnknownNameError, match=r"'thatch' in 'roof' \(row 59\).*'category'"):
        scores(homes)
    assert scores(homes.astype({"roof": "category"})).loc[59, "lies"] == 1


@pytest.mark.parametrize("listed", [False, True])
def test_claims_may_be_joined_by_commas(listed):
    claims = ["quiet", "roof in (flat, tile)", "area >= 70"]
    buyer = BUYER.replace(vocabulary=pt.Claims(claims)) if listed else BUYER
    lists = [claims, claims[1:2], [], claims[:2]] * 15
    found = pt.score_table(buyer, HOMES, pd.Series(map(", ".join, lists)))
    pd.testing.assert_frame_equal(found, pt.score_table(buyer, HOMES, lists))
    with pytest.raises(pt.InputError):
        pt.posterior(buyer, "rent < 1,200")
