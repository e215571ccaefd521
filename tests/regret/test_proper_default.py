"""The `brier` reward for listeners with no wants, against its definition in NumPy."""

import numpy as np
import pandas as pd
import pytest

import palter as pt

RANDOM = np.random.default_rng(0)
SIZE = RANDOM.normal(size=60).round(1)
TABLE = pd.DataFrame(
    {
        "size": SIZE,
        "big": SIZE + RANDOM.normal(size=60) > 0,
        "kind": np.where(SIZE > 0.8, "villa", RANDOM.choice(["flat", "house"], 60)),
    }
)
PRIOR = pt.fit_prior(TABLE)


def loss(column, weights, truth):
    """Half the Brier score, or for a number the ranked probability score in mid-ranks."""
    probs = pd.Series(weights / weights.sum()).groupby(TABLE[column]).sum()
    if column != "size":
        return ((probs - (probs.index == truth)) ** 2).sum() / 2
    shares = TABLE[column].value_counts(normalize=True).sort_index()
    steps = np.diff(shares.cumsum() - shares / 2)
    return steps @ ((probs.cumsum() - (probs.index >= truth)) ** 2).to_numpy()[:-1]


def right(state, columns):
    """The regret of hearing "big" at ε = 0.2."""
    before, after = np.ones(len(TABLE)), np.where(TABLE["big"], 0.8, 0.2)
    return np.mean([loss(c, after, state[c]) - loss(c, before, state[c]) for c in columns])


@pytest.mark.parametrize(
    ("task", "columns"),
    [
        (None, ["size", "big", "kind"]),
        (pt.EstimateTask("size"), ["size"]),
        (pt.AcceptTask(gain="size + big"), ["size", "big"]),
    ],
)
def test_brier_scores_the_relevant_features_or_all(task, columns):
    listener = pt.Listener(PRIOR, epsilon=0.2, task=task)
    found = pt.score_table(listener, TABLE, [["big"]] * len(TABLE), rewards="brier")
    expected = [right(state, columns) for _, state in TABLE.iterrows()]
    assert found["brier"].tolist() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("empty", ["size", "kind"])
def test_brier_leaves_out_an_empty_cell(empty):
    state = TABLE.iloc[0].to_dict() | {empty: None}
    found = pt.score(pt.Listener(PRIOR, epsilon=0.2), state, ["big"], rewards="brier")
    assert found["brier"] == pytest.approx(right(state, TABLE.columns.drop(empty)), abs=1e-12)


def test_the_exact_expectation_is_the_mean_over_rows():
    claims = pt.Claims(["big"])
    listener = pt.Listener(PRIOR, epsilon=0.2, vocabulary=claims)
    found = pt.expected_regret(listener, pt.NoisySpeaker(vocabulary=claims), rewards="brier")
    rows = pt.score_table(listener, TABLE, [{"big": big} for big in TABLE["big"]], rewards="brier")
    assert found["regret"].item() == pytest.approx(rows["brier"].mean(), abs=1e-12)


def test_by_default_no_claim_harms_a_listener_whose_beliefs_are_right():
    rows = [(1,) * 13] * 20 + [(1,) + (0,) * 12] * 60 + [(0,) * 13] * 1920
    table = pd.DataFrame(rows, columns=["a", *(f"y{i}" for i in range(12))]).astype(bool)
    listener = pt.Listener(pt.fit_prior(table, pseudocount=0), epsilon=0)
    said = [["a"] if a else [] for a in table["a"]]
    assert pt.causes(listener, table, said, claims=["a"], reward="marginal")["regret"].mean() > 0
    # Where it is said, the mean regret is minus the mean square of the shifts in belief.
    expected = -0.04 * (0.96**2 + 12 * 0.24**2) / 13
    found = pt.causes(listener, table, said, claims=["a"])["regret"].mean()
    assert found == pytest.approx(expected, abs=1e-12)
