"""A cell is read in the light of its column, its table and its feature."""

import numpy as np
import pandas as pd
import pytest

import palter as pt


def column(*cells, **options):
    return pt.read_table(pd.DataFrame({"x": cells}, dtype=object), **options)["x"].tolist()


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,200.5", "950", "2,000"], [1200.5, 950, 2000]),
        (["1.200,5", "950", "2.000"], [1200.5, 950, 2000]),
        (["1\u00a0200,5", "0,367"], [1200.5, 0.367]),
        (["1'200", "3"], [1200, 3]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["$215,000", "-$950", "($20)"], [215000, -950, -20]),
        (["12,50 €", "1.000 €"], [12.5, 1000]),
        (["1.234", "2.5e-3", ".5"], [1.234, 0.0025, 0.5]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["0.5", "inf", "-Inf"], [0.5, np.inf, -np.inf]),
        (["3.5-", "n/a", 2], [-3.5, np.nan, 2]),
    ],
)
def test_amounts(cells, numbers):
    np.testing.assert_array_equal(column(*cells), numbers)


@pytest.mark.parametrize("cells", [["007", "12"], ["$5", "€5"], ["2", "2-"], ["1st", "2nd"], ["f"]])
def test_codes_stay_text(cells):
    assert column(*cells) == cells


def test_a_comma_that_can_be_read_two_ways():
    with pytest.warns(pt.PalterWarning, match="may mean 1250 or 1.25.*decimal="):
        assert column("1,250", "7") == ["1,250", "7"]
    assert column("1,250", "7", decimal=".") == [1250, 7]
    assert column("1,250", "7", decimal=",") == [1.25, 7]


def test_points_between_semicolons(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("price;area\n215.000;80,5\n950;70\n")
    assert pt.read_table(path)["price"].tolist() == [215000, 950]
    path.write_text("price;area\n215.000;80\n950;70\n")
    with pytest.warns(pt.PalterWarning, match="may mean 215 or 215000"):
        pt.read_table(path)


@pytest.mark.parametrize("read", [pt.read_table, pd.DataFrame.copy, lambda t: t.astype("category")])
@pytest.mark.parametrize(
    ("cells", "shares"),
    [
        ([*"nnnf"], [0.25, 0.75]),
        ([*"yyyt"], [0.25, 0.75]),
        ([*"ttfn"], [0.25, 0.25, 0.5]),
        ([2, "2", "2", "3+"], [0.25, 0.75]),
        (["0", "1", "1", "2+"], [0.25, 0.25, 0.5]),
    ],
)
def test_distinct_values_stay_apart_and_equal_ones_meet(read, cells, shares):
    prior = pt.fit_prior(read(pd.DataFrame({"x": cells})), pseudocount=0)
    assert sorted(prior.table().tolist()) == pytest.approx(shares)


@pytest.mark.parametrize(
    ("values", "cells", "meant"),
    [
        (["yes", "no", "maybe"], ["no", "yes"], ["no", "yes"]),
        (["0", "1", "2+"], ["1", "0"], ["1", "0"]),
        (["2", "3", "4+"], [3.0, 2.0], ["3", "2"]),
        (["a", "f", "n"], ["n", "n"], ["n", "n"]),
        ([1, 2, 3], ["1", "1"], [1, 1]),
    ],
)
def test_a_typed_cell_finds_its_features_value(values, cells, meant):
    listener = pt.Listener(pt.IndependentPrior({"x": dict.fromkeys(values, 1 / 3)}), epsilon=0.1)
    said = pt.read_table(pd.DataFrame({"x": cells}))
    assert pt.score_table(listener, pd.DataFrame({"x": meant}), said)["lies"].tolist() == [0, 0]


def test_a_speaker_says_when_it_takes_a_digit_for_yes_or_no():
    speaker = pt.NoisySpeaker(lie=0.2)
    with pytest.warns(pt.PalterWarning, match="pass features="):
        assert speaker.prob({"k": 1}, {"k": 0}) == pytest.approx(0.2)
    assert speaker.prob({"k": 1}, {"k": 0}, features={"k": [0, 1, 2]}) == pytest.approx(0.1)


def test_ratings_from_a_spreadsheet_with_decimal_commas(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("rater;rating;task;belief\nJo;1;1,125;0\nJO;2;0,5;1\nJo ;3;-2,250;0\n")
    assert pt.read_ratings(path).to_dict("list") == {
        "rater": ["Jo"] * 3,
        "rating": [1, 2, 3],
        "task": [1.125, 0.5, -2.25],
        "belief": [0, 1, 0],
    }


def test_ratings_take_the_options_that_their_warnings_name(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("rating;task;belief\nHow bad?;Cost;Error\n1;1,125;0\n", "utf-16")
    ratings = pt.read_ratings(path, header=[1, 2], decimal=",", encoding="utf-16")
    assert ratings["task"].tolist() == [1.125]


@pytest.mark.parametrize(("cells", "gaps"), [(["(2)", "1,5"], [-2, 1.5]), (["0", "1"], [0, 1])])
def test_a_messages_score_gap_is_a_number(cells, gaps):
    talk = pd.DataFrame({"sender": "Jo", "text": "Hi", "score_gap": cells})
    found = pt.detection.read_messages(talk)["score_gap"]
    assert (found.tolist(), found.dtype.kind in "if") == (gaps, True)
