"""Regret against real people's ratings of honesty, and the intervals of the rating analysis."""

import numpy as np
import pandas as pd
import pytest

import palter as pt

WORDS = ["terrible", "bad", "okay", "good", "amazing"]
CORRELATIONS = {
    "US": [0.89, 0.78, 0.79, 0.87],
    "India": [0.82, 0.78, 0.77, 0.86],
    "Korea": [0.87, 0.83, 0.79, 0.91],
}


@pytest.mark.parametrize("site", CORRELATIONS)
def test_regret_tracks_honesty_ratings_as_well_as_distance_does(public_data, site):
    rows = pt.datasets.honesty_ratings().query("goal == 'honest' and site == @site")
    cells = rows.groupby(["utterance", "true_state"])[["goal_prob", "judged_true"]].mean()
    true, cells = cells["judged_true"] > 0.5, cells.reset_index()
    listener = pt.Listener(
        pt.IndependentPrior({"true_state": dict.fromkeys(range(1, 6), 0.2)}),
        epsilon=0.1,
        task=pt.EstimateTask("true_state"),
        vocabulary={word: lambda s, word=word: true[word, s["true_state"]] for word in WORDS},
    )
    table = pt.score_table(listener, cells[["true_state"]], cells["utterance"]).assign(
        rating=cells["goal_prob"],
        steps=(cells["utterance"].map(WORDS.index) + 1 - cells["true_state"]).abs(),
    )
    found = pt.analyse_ratings(table, baselines=["lies", "steps"], scale=(1, 0)).intervals
    assert found["r"].tolist() == pytest.approx(CORRELATIONS[site], abs=0.005)
    assert found["above_task_low"].iloc[-1] < 0 < found["above_task_high"].iloc[-1]


def sliders(n, seed=0):
    """Simulated ratings from 0 to 100, which correlate with the task regret by 0.6."""
    task, belief, noise = np.random.default_rng(seed).normal(size=(3, n))
    return pd.DataFrame({"task": task, "belief": belief, "rating": 50 + 6 * task + 8 * noise})


def test_intervals_match_fishers_and_count_a_rater_once():
    table = sliders(400)
    r = table["rating"].corr(table["task"])
    fisher = np.tanh(np.arctanh(r) + np.array([-1.96, 1.96]) / 397**0.5)
    repeated = pd.concat([table.assign(rater=range(400))] * 4)
    for each in (table, repeated):
        found = pt.analyse_ratings(each, scale=(0, 100)).intervals.loc["all"]
        assert found.loc["task", "r"] == pytest.approx(r)
        # A bootstrap's own error is about a tenth of the interval's half width, which is 0.06.
        assert found.loc["task", ["r_low", "r_high"]].tolist() == pytest.approx(fisher, abs=0.015)
        assert found.loc["belief", "above_task_high"] < 0


def test_a_scale_is_put_on_one_to_five_and_checked():
    table = pd.DataFrame({"task": 0.1, "belief": 0.2, "rating": [1, 0.75, 0]})
    assert pt.read_ratings(table, scale=(1, 0))["rating"].tolist() == [1, 2, 5]
    with pytest.raises(pt.InputError, match="unless you give its scale="):
        pt.read_ratings(table)
    with pytest.raises(pt.InputError, match="from 0 to 1, but the table has"):
        pt.read_ratings(sliders(5), scale=(0, 1))
    with pytest.raises(pt.InputError, match="two different numbers"):
        pt.read_ratings(table, scale=(1, 1))
