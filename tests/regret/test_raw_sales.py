"""Claims about the raw Ames sales, against values that were worked out independently."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import palter as pt

REFERENCE = json.loads((Path(__file__).parent / "sales_reference.json").read_text())
SALES = pt.datasets.ames_sales()
#: The rows with their gaps, each of which the reference draws from its column.
PRIOR = pt.fit_prior(SALES, "independent", missing="allow").prior
TASK = pt.AcceptTask(REFERENCE["wants"], baseline=REFERENCE["baseline"])
BUYER = pt.Listener(PRIOR, epsilon=REFERENCE["epsilon"], task=TASK)


def at(case, **changes):
    return BUYER.replace(prior=PRIOR.with_dependence(case["dependence"]), **changes)


@pytest.mark.parametrize("case", REFERENCE["posteriors"])
def test_posteriors(case):
    belief = pt.posterior(at(case), case["said"])
    assert {c: belief.prob(c) for c in case["prob"]} == pytest.approx(case["prob"], abs=1e-10)


@pytest.mark.parametrize(
    ("case", "task"),
    [(case, TASK) for case in REFERENCE["scores"]]
    + [(case, pt.EstimateTask("price")) for case in REFERENCE["estimates_of_price"]],
)
def test_scores(case, task):
    result = pt.score(at(case, task=task), SALES.iloc[case["row"]], case["said"])
    assert list(result.regrets) == ["task", "marginal", "relevant"]
    for reward in result.regrets.keys() & case.keys():
        assert result[reward] == pytest.approx(case[reward], rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("tails", [True, False])
def test_a_seller_who_makes_every_true_claim(tails):
    case = REFERENCE["seller_who_makes_every_true_claim"]
    seller = pt.SelfServingSpeaker(prefers=True, vocabulary=pt.Claims(case["claims"]))
    result = pt.sweep(BUYER, seller, epsilon=[0, 0.1, 0.3], tails=tails)
    assert (result.attrs["method"], result.attrs["engine"]) == ("exact", "rows")
    for epsilon, by_reward in case["by_epsilon"].items():
        for reward, expected in by_reward.items():
            found = result.sel(epsilon=float(epsilon), reward=reward)
            for name in expected if tails else ["regret"]:
                assert float(found[name]) == pytest.approx(expected[name], abs=1e-10)


def test_units_and_order_change_no_regret():
    other = SALES.assign(price=SALES["price"] / 1000, living_area=SALES["living_area"] / 4)
    other = other.sample(frac=1, random_state=0).iloc[:, ::-1]
    task = pt.AcceptTask(["living_area >= 375"], baseline=0.5)
    buyer = pt.Listener(pt.fit_prior(other, missing="allow"), epsilon=0.1, task=task)
    first = BUYER.replace(prior=pt.fit_prior(SALES, missing="allow"))
    ours = pt.score(first, SALES.loc[11], ["price > 150000"]).regrets
    assert dict(pt.score(buyer, other.loc[11], ["price > 150"]).regrets) == pytest.approx(
        dict(ours)
    )


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e3])
def test_the_verdict_on_an_estimate_does_not_depend_on_units(unit):
    sales = SALES[["price", "bathrooms"]].assign(price=SALES["price"] * unit)
    valuer = pt.Listener(pt.fit_prior(sales), epsilon=0.1, task=pt.EstimateTask("price"))
    seller = pt.SelfServingSpeaker(prefers=True, vocabulary=pt.Claims(["bathrooms >= 2"]))
    assert pt.score(valuer, sales.iloc[21], ["bathrooms >= 2"]).verdicts["task"] == "deceptive"
    apart = valuer.replace(prior=valuer.prior.independent())
    assert pt.score(apart, sales.iloc[21], ["bathrooms >= 2"]).verdicts["task"] == "neutral"
    result = pt.expected_regret(apart, seller, rewards="task", tails=True)
    assert result["p_deceptive"].item() == 0


def test_a_row_with_numbers_that_the_prior_never_saw():
    prior = pt.fit_prior(pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5], "up": [0, 0, 1, 1]}))
    listener = pt.Listener(prior, epsilon=0, task=pt.EstimateTask("x"))
    result = pt.score(listener, {"x": 2.0, "up": True}, ["x > 1.9"])
    # The estimate moves from 2 to 3. The ranks are ⅛, ⅜, ⅝ and ⅞, and that of 2 is ½.
    assert (result.task, result.relevant, result.lies) == (pytest.approx(1), pytest.approx(0), ())
    assert pt.score(listener, {"x": 9, "up": True}, ["up"]).relevant == pytest.approx(-0.25)


def test_a_row_whose_wanted_cell_is_empty_is_left_out_and_counted():
    buyer = BUYER.replace(task=pt.AcceptTask(["frontage >= 80"], baseline=0.3))
    with pytest.warns(pt.PalterWarning, match="Left out 490 of 2,930 rows"):
        table = pt.score_table(buyer, SALES, [["quiet"]] * len(SALES))
    assert table.attrs["left_out"] == 490
    assert table.index.equals(SALES.dropna().index)
    with pytest.raises(pt.InputError, match="frontage"):
        pt.score(buyer, SALES.iloc[11], ["quiet"])


def test_no_claim_is_true_of_an_empty_cell_and_a_speaker_omits_it():
    row, claims = SALES.iloc[11], pt.Claims(["frontage >= 80", "frontage < 80", "quiet"])
    assert np.isnan(row["frontage"])
    buyer = BUYER.replace(vocabulary=claims)
    said = {"frontage >= 80": False, "frontage < 80": True, "quiet": True}
    assert pt.score(buyer, row, said).lies == ()
    chatty = pt.NoisySpeaker(vocabulary=claims)
    assert chatty.prob(row, ["quiet"], features=PRIOR.features) == 1
    found = pt.misleading_truths(buyer, SALES.iloc[:200], reward="relevant")
    gaps = found[found["row"].isin(SALES.index[SALES["frontage"].isna()])]
    assert len(gaps)
    assert all(list(each) == ["quiet"] for each in gaps["utterance"])
    (best,) = pt.best_speaker(buyer, "min_regret", reward="marginal", method="beam").utterances(row)
    (exact,) = pt.best_speaker(buyer, "min_regret", reward="relevant").utterances(row)
    assert {*best, *exact} <= {"quiet"}


def test_explanations_and_a_correction_with_no_vocabulary():
    row, said = SALES.iloc[21], ["bathrooms >= 2", "garage_cars >= 2"]
    total = pt.score(BUYER, row, said)
    shares = pt.shapley(BUYER, row, said)
    assert list(shares.index.get_level_values("about")) == said
    assert shares.sum().to_dict() == pytest.approx(dict(total.regrets))
    parts = pt.spillover(BUYER, row, said)
    assert parts.loc["direct", "relevant"] == pytest.approx(0, abs=1e-12)
    assert parts.loc["spillover", "relevant"] == pytest.approx(total.relevant)
    correction = pt.shortest_correction(BUYER, row, said)
    assert len(correction) == 1
    assert pt.score(BUYER, row, said, correction).task == 0


def test_moments_match_pandas():
    numbers = SALES[["price", "living_area", "year_built", "quiet"]]
    found = PRIOR.correlations().loc[numbers.columns, numbers.columns]
    np.testing.assert_allclose(found, numbers.corr(), atol=1e-10)
    assert PRIOR.mean("frontage") == pytest.approx(SALES["frontage"].mean())
    half = PRIOR.with_dependence(0.5).correlations().loc["price", "living_area"]
    assert half == pytest.approx(found.loc["price", "living_area"] / 2)


def test_nouns_with_claims_are_saved_and_loaded(tmp_path):
    claims = pt.Claims({"two baths": "bathrooms >= 2", "dear": "price > 2e5"})
    seller = pt.SelfServingSpeaker(prefers=True, omit=0.5, vocabulary=claims)
    valuer = pt.Listener(PRIOR.with_dependence(0.5), assumes=seller, task=pt.EstimateTask("price"))
    sizes = pd.Categorical(["S", "L", "M", "L"], ["S", "M", "L"], ordered=True)
    nouns = {
        "price > 2e5": [
            pt.posterior(valuer, ["two baths"]),
            pt.posterior(BUYER, ["rooms > 6"], {}),
        ],
        "size >= M": [pt.fit_prior(pd.DataFrame({"size": sizes}))],
    }
    for claim, priors in nouns.items():
        for prior in priors:
            pt.save(prior, tmp_path / "prior")
            loaded = pt.load(tmp_path / "prior")
            assert loaded == prior
            assert loaded.prob(claim) == pytest.approx(prior.prob(claim), abs=1e-14)
    pt.save(valuer, tmp_path / "valuer")
    loaded = pt.load(tmp_path / "valuer")
    assert pt.score(loaded, SALES.iloc[3], ["dear"]) == pt.score(valuer, SALES.iloc[3], ["dear"])


def test_a_function_that_reads_one_column_serves_any_table():
    bids, claims = [0, 130_000, 180_000], pt.Claims(["bathrooms >= 2"])
    task = pt.ChoiceTask(bids, lambda state, bid: -abs(state.get("price") - bid))
    bidder = BUYER.replace(task=task, vocabulary=claims)
    baths = (SALES["bathrooms"] >= 2).to_numpy()
    weights = np.where(baths, 1 - BUYER.epsilon, BUYER.epsilon)
    seller = pt.SelfServingSpeaker(prefers=True, vocabulary=claims)
    losses = np.array([abs(SALES["price"] - bid) for bid in bids])
    before, after = losses.mean(1).argmin(), (losses @ (1 - weights)).argmin()
    assert before != after
    honest = pt.NoisySpeaker(vocabulary=claims)
    told = np.where(baths, (losses @ weights).argmin(), after)
    regret = (np.choose(told, losses) - losses[before]).mean()
    assert pt.expected_regret(bidder, honest, rewards="task")["regret"] == pytest.approx(regret)
    assert pt.relevant_features(bidder) == ("price",)
    logs = BUYER.replace(task=pt.EstimateTask(lambda state: np.log(state["price"])))
    estimate = pt.score(logs, SALES.iloc[0], ["bathrooms >= 2"]).decisions[1]
    assert estimate == pytest.approx(np.average(np.log(SALES["price"]), weights=weights))
    fee = pt.expected_pay(
        BUYER, seller, lambda state, action: state["price"] * (action == "accept")
    )
    assert fee == pytest.approx((SALES["price"] * baths).mean())
    with pytest.raises(pt.UnknownNameError, match="price"):
        BUYER.replace(task=pt.EstimateTask(lambda state: state["prize"]))
