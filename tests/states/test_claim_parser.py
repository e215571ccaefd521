"""Claims against pandas, and the errors for those that are wrong."""

import pandas as pd
import pytest

import palter as pt

CARS = pd.DataFrame(
    {
        "mpg": [18.5, 20, 25.5, 30, 31.5, 20],
        "top speed": [0.5, 1, 1.5, -2, 1e6, 1],
        "a < b": [True, False, True, True, False, False],
        "made in": ["New York", "Köln, DE", "in (x)", "New York", "Köln, DE", "New York"],
        "size": pd.Categorical([*"SMLLMS"], [*"SML"], ordered=True),
        "doors": [2, 4, 4, 5, 2, 4],
    }
)
PRIOR = pt.fit_prior(CARS)
CLAIMS = {
    "mpg < 25.5": CARS["mpg"] < 25.5,
    "mpg<=25.5": CARS["mpg"] <= 25.5,
    "mpg ≥ 21": CARS["mpg"] >= 21,
    "mpg == 20": CARS["mpg"] == 20,
    "mpg != 21": CARS["mpg"] != 21,
    "20 <= mpg < 30": CARS["mpg"].between(20, 30, "left"),
    "30 >= mpg > 20": CARS["mpg"].between(20, 30, "right"),
    "25 < mpg": CARS["mpg"] > 25,
    "not mpg < 20": CARS["mpg"] >= 20,
    "top speed > -1.5e0": CARS["top speed"] > -1.5,
    "`top speed` >= 1_000": CARS["top speed"] >= 1000,
    "a < b": CARS["a < b"],
    "not a < b": ~CARS["a < b"],
    "a < b == no": ~CARS["a < b"],
    "made in == new york": CARS["made in"] == "New York",
    "'made in' in ('Köln, DE', \"in (x)\")": CARS["made in"] != "New York",
    "made in not in [New York]": CARS["made in"] != "New York",
    "doors NOT IN (2, 5)": CARS["doors"] == 4,
    "size >= M": CARS["size"] >= "M",
    "S < size <= M": CARS["size"] == "M",
    "doors > 2.5": CARS["doors"] > 2.5,
    "doors in (2, 5)": CARS["doors"].isin([2, 5]),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_claim_is_true_of_the_rows_that_pandas_finds(claim):
    assert PRIOR.prob(claim) == pytest.approx(CLAIMS[claim].mean())
    lies = pt.score_table(pt.Listener(PRIOR, epsilon=0.1), CARS, [[claim]] * len(CARS))["lies"]
    assert (lies == 0).tolist() == CLAIMS[claim].tolist()


@pytest.mark.parametrize(
    ("claim", "cause", "marks"),
    [
        ("mgp < 20", "Did you mean 'mpg'", "^^^"),
        ("10 < mgp < 20", "Did you mean 'mpg'", "     ^^^"),
        ("made in == New Yrok", "Did you mean 'New York'", "           ^^^^^^^^"),
        ("made in > Paris", "no order", "          ^^^^^"),
        ("mpg < 20 mpg", "not one", "      ^^^^^^"),
        ("mpg < 2,000", "not one", "      ^^^^^"),
        ("mpg <", "missing", "     ^"),
        ("10 < mpg > 20", "one way", "         ^"),
        ("mpg => 20", "<= or >=", "     ^^^^"),
        ("doors in (2, 4", "closing bracket", "              ^"),
        ("mpg", "not yes/no", "^^^"),
        ("mpg < exit()", "not one", "      ^^^^^^"),
    ],
)
def test_an_error_points_at_the_place(claim, cause, marks):
    with pytest.raises(pt.InputError, match=cause) as caught:
        PRIOR.prob(claim)
    assert str(caught.value).splitlines()[-2:] == [f"    {claim}", f"    {marks}"]


@pytest.mark.parametrize(("want", "word"), [("mpg > 0", "always"), ("mpg > 99", "never")])
def test_a_want_that_cannot_differ_is_named(want, word):
    with pytest.warns(pt.PalterWarning, match=f"'{want}' is {word}"):
        pt.Listener(PRIOR, epsilon=0.1, task=pt.AcceptTask([want], baseline=0.5))


def test_constant_and_empty_columns_are_named_and_ids_refused():
    with pytest.warns(pt.PalterWarning, match="'wheels' is always 4; 'notes' is empty"):
        assert pt.fit_prior(CARS.assign(wheels=4, notes=None)) == PRIOR
    with pytest.raises(pt.InputError, match="'name' has another value in every row"):
        pt.fit_prior(CARS.assign(name=[*"uvwxyz"]))
    with pytest.raises(pt.InputError, match="'x' mixes numbers with 'ask'"):
        pt.fit_prior(pd.DataFrame({"x": [*range(0, 60, 2), "ask", 4], "y": [0.5, 1.5] * 16}))
