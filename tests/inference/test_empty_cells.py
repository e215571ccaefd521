"""Gaps in a "rows" prior, against the complete table, and claims about empty cells."""

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter.models.priors.rows import RowsPrior

RANDOM = np.random.default_rng(0)
SALES = pt.datasets.ames_sales().drop(columns="frontage")


def fit(table, **options):
    return pt.fit_prior(table, "rows", missing="allow", **options)


def blanked(table, share, *columns):
    """The table with these columns empty, together, in a random share of its rows."""
    blank = np.random.default_rng(1).random(len(table)) < share
    return table.assign(**{name: table[name].mask(blank) for name in columns})


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_the_harm_of_a_chosen_truth_survives_empty_cells(share):
    buyer = pt.Listener(
        fit(blanked(SALES, share, "living_area")),
        epsilon=0,
        task=pt.AcceptTask(["living_area >= 1500"], baseline=0.6),
        vocabulary=pt.Claims.from_table(SALES, without=["living_area"]),
    )
    seller = pt.best_speaker(buyer, truthful=True, budget=1)
    found = pt.expected_regret(buyer, seller, world=SALES, rewards="task")["regret"].item()
    assert 0.055 <= found <= 0.07  # with no empty cell, it is 0.059


def test_a_gap_takes_the_values_of_its_ten_nearest_rows():
    x = np.arange(201) + 0.5
    prior = fit(pd.DataFrame({"x": x, "y": np.where(x == 100.5, np.nan, 2 * x + 0.1)}))
    filled = np.array(prior.features["y"])[prior.codes[prior.sources == 100, 1]]
    assert filled == pytest.approx(2 * x[np.r_[95:100, 101:106]] + 0.1)
    assert prior.weights[prior.sources == 100] == pytest.approx(0.1)
    assert np.bincount(prior.sources, prior.weights) == pytest.approx(1)


def test_cells_that_are_empty_together_still_agree():
    x, y, noise = RANDOM.normal(size=(3, 2000))
    table = pd.DataFrame({"x": x, "y": y, "z": y + 0.3 * noise})
    prior = fit(blanked(table, 0.5, "y", "z"))
    for claim in ("y > 0 and z > 0", "x > 0 and y > 0"):
        assert prior.prob(claim) == pytest.approx(table.eval(claim).mean(), abs=0.025)


def test_a_category_is_filled_and_fills_others():
    kind = RANDOM.choice(["flat", "house", "villa"], 600)
    size = pd.Series(kind).map({"flat": 1, "house": 3, "villa": 2}) + RANDOM.random(600) / 2
    for column in ("kind", "size"):
        prior = fit(blanked(pd.DataFrame({"kind": kind, "size": size}), 0.4, column))
        assert prior.prob("kind == house and size >= 3") / prior.prob("size >= 3") > 0.98


def test_counts_act_as_repeated_rows_in_any_order():
    counts = pd.DataFrame(
        {"a": [1, 1, 1, 0, 0, 0], "y": [1, 0, None] * 2, "n": [30, 10, 40, 5, 45, 10]}
    )
    rows = counts.loc[counts.index.repeat(counts["n"]), ["y", "a"]].sample(frac=1, random_state=0)
    for prior in (
        fit(counts, weights="n"),
        fit(rows),
        fit(counts[["a", "y"]], weights=counts["n"] / 140),
    ):
        assert prior.prob("a and y") == pytest.approx(0.75 * 80 / 140, abs=1e-3)
        assert prior.prob("y and not a") == pytest.approx(0.1 * 60 / 140, abs=1e-3)


def test_the_bootstrap_fills_the_gaps_of_each_draw(tmp_path):
    table = pd.DataFrame({"x": [1.5, -1.5] * 50, "y": [1.5, -1.5] * 25 + [np.nan] * 50})
    pt.save(fit(table, bayesian=True, draws=10, progress=False), tmp_path / "fit.json")
    draws = pt.load(tmp_path / "fit.json").draws(4)
    assert [each.prob("x > 0 and y < 0") for each in draws] == [0] * 4
    assert len({each.prob("x > 0") for each in draws}) == 4


def test_rows_that_were_saved_with_gaps_keep_them(tmp_path):
    pt.save(RowsPrior(["x", "y"], [[0, 0], [1, 1], [1, -1], [1, -1]]), tmp_path / "rows.json")
    assert pt.load(tmp_path / "rows.json").prob("x and y") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("vocabulary", "said"),
    [
        (None, [["y > 1"], ["y > 1"], ["y < 1"]]),
        (None, [{"y": 2.5}] * 3),
        (pt.Claims(["y > 1"]), [["y > 1"], ["y > 1"], ["not y > 1"]]),
        (pt.Vocabulary({"High": lambda state: state["y"] > 1}), ["High"] * 3),
    ],
)
def test_a_statement_about_an_empty_cell_is_neither_true_nor_a_lie(vocabulary, said):
    table = pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [0.5, 2.5, np.nan]})
    listener = pt.Listener(fit(table), epsilon=0.1, vocabulary=vocabulary)
    assert pt.score_table(listener, table, said)["lies"].tolist() == [1, 0, 0]
    found = pt.score(listener, table.iloc[2], said[2])
    assert set(found.statements["kind"]) - {"omission"} == {"unknown"}
