"""Expressions and compound claims, against pandas and its three-valued logic."""

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter.states.claims.claim import TRUE
from palter.states.claims.parser import parse_claim
from palter.states.tables.coding import encode_frame

RANDOM, N = np.random.default_rng(0), 200
FULL = pd.DataFrame(
    {
        "protein": RANDOM.integers(0, 24, N) / 2,
        "fat": RANDOM.integers(0, 12, N) / 2,
        "net carbs": RANDOM.integers(-8, 8, N) / 4,
        "fried": RANDOM.random(N) < 0.4,
        "kind": RANDOM.choice(["fish and chips", "soup", "salad"], N),
    }
).convert_dtypes()
GAPPY = FULL.mask(RANDOM.random(FULL.shape) < 0.15)
PRIOR = pt.fit_prior(FULL, "rows")


def over(top, bottom):
    return top / bottom.mask(bottom == 0)


EXPRESSIONS = {
    "protein - fat - 1": lambda t: t.protein - t.fat - 1,
    "protein - (fat - 1)": lambda t: t.protein - t.fat + 1,
    "2 + protein * fat": lambda t: 2 + t.protein * t.fat,
    "(2 + protein) * fat": lambda t: (2 + t.protein) * t.fat,
    "protein / 4 / 2": lambda t: t.protein / 8,
    "protein / (fat + 1) * 3": lambda t: 3 * t.protein / (t.fat + 1),
    "-protein * -2 - -fat": lambda t: 2 * t.protein + t.fat,
    "(protein - fat) * (1 + 2) / (5 - 1)": lambda t: 0.75 * (t.protein - t.fat),
    "1_000 * net carbs + .5e1*`net carbs`": lambda t: 1005 * t["net carbs"],
    "protein × fat − 1": lambda t: t.protein * t.fat - 1,
    "fat * fat": lambda t: t.fat**2,
    "3 * fried + fat": lambda t: 3 * t.fried + t.fat,
}
CLAIMS = {
    "protein > fat": lambda t: t.protein > t.fat,
    "protein == fat": lambda t: t.protein == t.fat,
    "protein != 2 * fat": lambda t: t.protein != 2 * t.fat,
    "net carbs < fat <= protein": lambda t: ((t["net carbs"] < t.fat) & (t.fat <= t.protein)).mask(
        (t["net carbs"] + t.fat + t.protein).isna()
    ),
    "(protein + fat) / 2 >= 4": lambda t: t.protein + t.fat >= 8,
    "protein / fat < 2": lambda t: over(t.protein, t.fat) < 2,
    "not protein / fat < 2": lambda t: over(t.protein, t.fat) >= 2,
    "1 / fat > 0.3": lambda t: over(1, t.fat) > 0.3,
    "fried or protein / fat < 2": lambda t: t.fried | (over(t.protein, t.fat) < 2),
    "fried and fat > 2": lambda t: t.fried & (t.fat > 2),
    "fried or fat > 2": lambda t: t.fried | (t.fat > 2),
    "fat < 1 or fat > 4": lambda t: (t.fat < 1) | (t.fat > 4),
    "not fried and fat > 2": lambda t: ~t.fried & (t.fat > 2),
    "not (fried and fat > 2)": lambda t: ~(t.fried & (t.fat > 2)),
    "fried or fat > 2 and protein < 5": lambda t: t.fried | ((t.fat > 2) & (t.protein < 5)),
    "(fried or fat > 2) and protein < 5": lambda t: (t.fried | (t.fat > 2)) & (t.protein < 5),
    "kind == fish and chips and fried": lambda t: (t.kind == "fish and chips") & t.fried,
    "kind in (soup, salad) or not (protein > fat)": lambda t: (
        (t.kind != "fish and chips") | (t.protein <= t.fat)
    ),
}


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_the_mean_of_an_expression(text):
    values = EXPRESSIONS[text](FULL)
    assert PRIOR.mean(text) == pytest.approx(values.mean(), abs=1e-9)
    belief = pt.posterior(pt.Listener(PRIOR, epsilon=0.2), ["protein > fat"])
    weights = np.where(FULL.protein > FULL.fat, 0.8, 0.2)
    assert belief.mean(text) == pytest.approx(np.average(values, weights=weights), abs=1e-9)


@pytest.mark.parametrize("text", CLAIMS)
def test_a_claim_is_true_false_or_unknown_as_in_pandas(text):
    claim, expected = parse_claim(text, PRIOR._space), CLAIMS[text](GAPPY)
    states = encode_frame(GAPPY, PRIOR._space)
    assert expected.isna().any()
    for each, holds in ((claim, expected), (claim.denied(), ~expected)):
        assert (each.index(states) == TRUE).tolist() == holds.fillna(False).tolist()


@pytest.mark.parametrize("text", CLAIMS)
def test_a_claim_is_one_statement(text):
    holds = CLAIMS[text](FULL).fillna(False).to_numpy(bool)
    assert PRIOR.prob(text) == pytest.approx(holds.mean())
    belief = pt.posterior(pt.Listener(PRIOR, epsilon=0.2), [text])
    expected = np.average(FULL.protein, weights=np.where(holds, 0.8, 0.2))
    assert belief.mean("protein") == pytest.approx(expected)


def test_a_ranking_counts_only_the_rows_of_which_a_claim_is_known_to_be_true():
    table = GAPPY.assign(good=RANDOM.random(N) < 0.5)
    task = pt.AcceptTask(["good"], baseline=0.5)
    listener = pt.Listener(pt.fit_prior(table, "rows", missing="allow"), epsilon=0.1, task=task)
    found = pt.rank_claims(listener, table, list(CLAIMS), shuffles=0)["true_of"]
    assert found.to_dict() == {text: holds(table).sum() for text, holds in CLAIMS.items()}


def test_a_mean_that_divides_by_zero_is_refused():
    with pytest.raises(pt.InputError, match="zero"):
        PRIOR.mean("protein / fat")


def underlined(error):
    """The place and the text of what an error points at."""
    line, marks = (each[4:] for each in str(error).splitlines()[-2:])
    return marks.index("^"), line[marks.index("^") : len(marks)]


@pytest.mark.parametrize(
    ("verb", "text", "cause", "place"),
    [
        ("mean", "protein + * fat", "missing", (10, "*")),
        ("mean", "protein +", "missing", (9, "")),
        ("mean", "protein ** 2", "missing", (9, "*")),
        ("mean", "2 * protein fat", "is needed", (12, "fat")),
        ("mean", "2 * (protein + fat", "never closed", (4, "(")),
        ("mean", "protein + fat)", "is needed", (13, ")")),
        ("mean", "fat + protien", "'protein'", (6, "protien")),
        ("mean", "2 * abs(fat)", "brackets", (4, "abs")),
        ("mean", "1 + 2", "names no column", (0, "1 + 2")),
        ("mean", "fat + 2 * kind", "not numbers", (10, "kind")),
        ("prob", "fat / protien < 2", "'protein'", (6, "protien")),
        ("prob", "fried and protien > 2", "'protein'", (10, "protien")),
        ("prob", "fried or kind * 2 > fat", "not numbers", (9, "kind")),
        ("prob", "fried and (fat > 2 or protein > 2", "never closed", (10, "(")),
        ("prob", "fried and fat + 1", "compares two things", (10, "fat + 1")),
        ("prob", "fat < 2 * protein > 1", "one way", (18, ">")),
        ("prob", "fried or 1 + 1 < 3", "names no column", (9, "1 + 1 < 3")),
    ],
)
def test_an_error_points_at_the_place(verb, text, cause, place):
    with pytest.raises(pt.InputError, match=cause) as raised:
        getattr(PRIOR, verb)(text)
    assert underlined(raised.value) == place


def test_the_limit_on_length():
    total = "fat+" * 2499 + "fat "
    assert len(total) == 10_000
    assert PRIOR.mean(total) == pytest.approx(2500 * FULL.fat.mean())
    assert PRIOR.prob("protein > fat".ljust(10_000)) == pytest.approx(PRIOR.prob("protein > fat"))
    for verb, text in ((PRIOR.mean, total), (PRIOR.prob, "protein > fat")):
        with pytest.raises(pt.InputError, match="at most 10,000 characters, not 10,001"):
            verb(text.ljust(10_001))


@pytest.mark.parametrize(
    ("verb", "before", "text", "after"),
    [
        ("mean", "(", "fat + 1", ")"),
        ("mean", "-", "fat", ""),
        ("prob", "(", "fried or fat > 2", ")"),
    ],
)
def test_the_limit_on_depth(verb, before, text, after):
    ask = getattr(PRIOR, verb)
    assert ask(before * 50 + text + after * 50) == pytest.approx(ask(text))
    for depth in (51, 2000):
        with pytest.raises(pt.InputError, match="more than 50 deep"):
            ask(before * depth + text + after * depth)
