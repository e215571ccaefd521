"""Scenarios, sheets and the rating analysis. Every rating here is simulated."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import palter as pt


@pytest.fixture(scope="module")
def interactions():
    return pt.scenarios.housing().interactions(priors=[0.2, 0.7])


def test_nutrition_has_a_lie_that_helps():
    scenario = pt.scenarios.nutrition()
    result = pt.score(
        scenario.listener({"protein": 0.2}, ["protein"]), scenario.state, {"protein": False}
    )
    assert result.lies == ("protein",)
    assert result.task == pytest.approx(-0.7)
    assert result.belief == pytest.approx((0.2 - 0.18 / 0.26) / 4)


def test_friend_has_an_omission_that_changes_the_decision_and_not_the_belief():
    scenario = pt.scenarios.friend()
    result = pt.score(scenario.listener({"photography": 0.2}, ["photography"]), scenario.state, {})
    assert result.decisions == ("decline", "accept")
    assert (result.task, result.belief) == pytest.approx((0.3, 0), abs=1e-12)


def test_all_interactions_are_listed_and_told(interactions):
    assert len(interactions) == interactions["text"].nunique() == 2**3 * 7 * 27
    scenario, row = pt.scenarios.housing(), interactions.iloc[1000]
    result = pt.score(
        scenario.listener(row["prior"], row["wants"]), scenario.state, row["utterance"]
    )
    assert (row["task"], row["belief"]) == pytest.approx((result.task, result.belief))
    assert f"says: “{scenario.phrasebook.say(row['utterance'])}”" in row["text"]


def test_the_sample_is_even(interactions):
    buckets = pd.cut(interactions["belief"], 5)
    sample = pt.sample_evenly(interactions, 50, by="belief")
    assert sample.index.is_unique
    assert buckets[sample.index].value_counts().tolist() == [10] * 5
    assert buckets.value_counts().max() > 5 * buckets.value_counts().min()


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_goes_to_raters_and_comes_back(interactions, suffix, tmp_path):
    sample, path = pt.sample_evenly(interactions, 6).copy(), tmp_path / f"sheet.{suffix}"
    sample.iloc[0, sample.columns.get_loc("text")] = "=1+1"
    key = pt.export_sheet(sample, path)
    sheet = pd.read_csv(path) if suffix == "csv" else pd.read_excel(path)
    assert list(sheet) == ["id", "text", "question", "rating", "rater"]
    assert sheet["text"][0] == "'=1+1" or openpyxl.load_workbook(path).active["B2"].data_type == "s"
    filled = sheet.assign(rating=[1, " 2 ", "Neutral", "4 - agree", 5.0, None])[::-1]
    filled.to_csv(tmp_path / "kim.csv", sep=";", index=False, encoding="utf-16")
    with pytest.warns(pt.PalterWarning, match="Left out 1 of the 6"):
        ratings = pt.read_ratings(tmp_path / "kim.csv", key=key)
    assert ratings["rating"].tolist() == [5, 4, 3, 2, 1]
    assert ratings["belief"].tolist() == pytest.approx(sample["belief"][:5][::-1].tolist())
    assert set(ratings["rater"]) == {"kim"}
    with pytest.raises(pt.FileError, match="exists"):
        pt.export_sheet(sample[1:], path)
    for message, changes in {
        "'6' in line": {"rating": 6},
        "not the key": {"id": "x", "rating": 1},
    }.items():
        sheet.assign(**changes).to_csv(tmp_path / "bad.csv", index=False)
        with pytest.raises(pt.InputError, match=message):
            pt.read_ratings(tmp_path / "bad.csv", key=key)


def test_the_analysis_recovers_known_coefficients_and_says_they_are_simulated(interactions):
    ratings = pt.simulate_ratings(interactions, raters=300, intercept=3, task=0.6, belief=1.8)
    analysis = pt.analyse_ratings(ratings)
    both = analysis.regression.loc["housing", "both"]
    assert (abs(both["estimate"] - [3, 0.6, 1.8]) < 4 * both["se"]).all()
    line, alone = (
        stats.linregress(ratings["task"], ratings["rating"]),
        analysis.regression.loc["housing", "task", "task"],
    )
    assert alone[["estimate", "se", "p"]].tolist() == pytest.approx(
        [line.slope, line.stderr, line.pvalue]
    )
    table = analysis.correlations.loc["housing"]
    assert table.loc["task", "in_sample"] == pytest.approx(line.rvalue)
    assert table["in_sample"].idxmax() == "both"
    assert (table["cross_validated"] < table["in_sample"]).all()
    for shown in (analysis, analysis.regression, analysis.classifier):
        assert "simulated" in shown._repr_html_()
    assert analysis.flag({"task": 0.3, "belief": 0.5})
    assert (
        analysis.flag(pd.DataFrame({"task": [0, -0.7], "belief": [0, -0.3]})).tolist()
        == [False] * 2
    )
    chance = analysis.probability({"task": 0, "belief": 0})
    assert chance == pytest.approx(5 / 16, abs=4 * np.sqrt(0.25 / len(ratings)))


def test_cross_validation_leaves_raters_out(interactions):
    ratings = pt.simulate_ratings(interactions, raters=5, each=8)
    predicted = pd.concat(
        np.polyval(
            np.polyfit(*ratings.drop(rows.index)[["belief", "rating"]].T.to_numpy(), 1),
            rows["belief"],
        )
        + 0 * rows["belief"]
        for _, rows in ratings.groupby("rater")
    )
    found = pt.analyse_ratings(ratings, clustered=True).correlations.loc["housing", "belief"]
    assert found["cross_validated"] == pytest.approx(predicted.corr(ratings["rating"]))


def test_a_regret_that_never_varies_is_left_out(interactions):
    ratings = pt.simulate_ratings(interactions).assign(task=0.0)
    with pytest.warns(pt.PalterWarning, match="does not vary"):
        assert list(pt.analyse_ratings(ratings).correlations.index) == [("housing", "belief")]
