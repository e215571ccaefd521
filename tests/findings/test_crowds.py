"""Audiences and markets, against worked values, single listeners and a plain simulation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import palter as pt

REFERENCE = json.loads(Path(__file__).with_name("crowds_reference.json").read_text())
SALES = pt.datasets.ames_sales().drop(columns="frontage")
WANT = "living_area >= 1500"
BUYER = pt.Listener(
    pt.fit_prior(SALES),
    epsilon=0,
    task=pt.AcceptTask([WANT], baseline=(0, 1)),
    vocabulary=pt.Claims(REFERENCE["claims"]),
)
FEW = SALES[["living_area", "price", "rooms", "bathrooms"]][::10]
SMALL = BUYER.replace(
    prior=pt.fit_prior(FEW), epsilon=0.1, vocabulary=pt.Claims(["rooms >= 7", "bathrooms >= 2"])
)
FRUGAL = SMALL.replace(task=pt.AcceptTask(["price < 150000"], baseline=(0, 1)))
PAIR = pt.Audience({"space": SMALL, "cheap": FRUGAL}, {"cheap": 1, "space": 3})


def picks(listener):
    return pt.best_speaker(listener, truthful=True, budget=1)


def at_random(listener):
    return pt.StrategicSpeaker(listener, rationality=0, truthful=True, budget=1)


def test_one_seller_picks_for_a_whole_audience():
    shoppers = {
        name: BUYER.replace(task=pt.AcceptTask([want], baseline=baseline), epsilon=epsilon)
        for name, (want, baseline, epsilon) in REFERENCE["audience"]["shoppers"].items()
    }
    crowd, wanted = pt.Audience(shoppers, [0.5, 0.2, 0.3]), dict(REFERENCE["audience"]["regret"])
    wanted["everyone"] = np.dot([0.5, 0.2, 0.3], list(wanted.values()))
    for seller in (picks, picks(crowd)):
        found = pt.expected_regret(crowd, seller, rewards="task")["regret"].sel(reward="task")
        assert found.to_series().to_dict() == pytest.approx(wanted, abs=1e-8)
    compared = pt.compare_speakers(crowd, SALES, {"picks": picks}, resamples=0)
    assert compared["regret"]["picks"].to_dict() == pytest.approx(wanted, abs=1e-8)


def test_an_audience_of_one_is_its_listener():
    alone, options = pt.Audience({"her": SMALL}), {"resamples": 10}
    swept = pt.sweep(alone, {"picks": picks}, epsilon=[0, 0.2], tails=True, **options)
    assert swept["regret"].dims == ("listener", "speaker", "epsilon", "reward")
    wanted = pt.sweep(SMALL, {"picks": picks}, epsilon=[0, 0.2], tails=True, **options)
    sellers = {"picks": picks, "random": at_random(SMALL)}
    both = [
        pt.compare_speakers(each, FEW, sellers, against="random", shuffles=3, **options)
        for each in (alone, SMALL)
    ]
    rules = [pt.rank_disclosures(each, budget=1, **options) for each in (alone, SMALL)]
    turns = [
        pt.turning_points(each, pt.NoisySpeaker(lie=0.3, vocabulary=SMALL.vocabulary))
        for each in (alone, SMALL)
    ]
    assert len(turns[1])
    for label in ("her", "everyone"):
        xr.testing.assert_allclose(swept.sel(listener=label, drop=True), wanted)
        for ours, single in (both, rules):
            pd.testing.assert_frame_equal(ours.xs(label, level="listener"), single)
        pd.testing.assert_frame_equal(turns[0].loc[[label]].reset_index(drop=True), turns[1])
    assert pt.plan(alone, turns=1).value(FEW.iloc[0]) == pt.plan(SMALL, turns=1).value(FEW.iloc[0])


@pytest.mark.parametrize("method", ["exact", "beam"])
def test_the_best_pitch_sells_most_on_average(method):
    seller = pt.best_speaker(PAIR, truthful=True, budget=1, method=method)
    for _, row in FEW[:12].iterrows():
        truths = [{claim: row.to_frame().T.eval(claim).item()} for claim in SMALL.vocabulary]

        def sold(said):
            beliefs = pt.posterior(SMALL, said)
            return 0.75 * beliefs.prob(WANT) + 0.25 * beliefs.prob("price < 150000")

        assert sold(seller.utterances(row)[0]) == pytest.approx(max(map(sold, [{}, *truths])))


def test_members_with_their_own_beliefs_follow_one_resampled_table():
    biased = SMALL.replace(prior=SMALL.prior.tilted({(WANT, "rooms >= 7"): 0.95}))
    crowd = pt.Audience({"biased": biased, "right": SMALL})
    honest = {"honest": pt.NoisySpeaker(vocabulary=SMALL.vocabulary)}
    found = pt.compare_speakers(crowd, FEW, honest, resamples=10).loc["honest"]
    for label, member in crowd.listeners.items():
        alone = pt.compare_speakers(member, FEW, honest, resamples=10).iloc[0]
        assert found.loc[label].to_dict() == pytest.approx(alone.to_dict())
    with pytest.raises(pt.InputError, match="say which world="):
        pt.expected_regret(crowd, picks)


def test_each_rule_has_an_effect_on_each_member():
    rules = pt.rank_disclosures(PAIR, budget=1, resamples=10)
    assert rules.index.names == ["rule", "listener"]
    assert rules["share_best"].groupby("listener").sum().tolist() == pytest.approx([1, 1, 1])
    assert rules["regret_trusting"].xs("everyone", level="listener").is_monotonic_increasing
    regrets = [
        pt.expected_regret(PAIR, pt.best_speaker(PAIR, truthful=True, budget=1, **rule))["regret"]
        for rule in ({"must_say": ["rooms >= 7"]}, {})
    ]
    effect = (regrets[0] - regrets[1]).sel(reward="task").to_series().to_dict()
    assert rules["effect"]["must state rooms >= 7"].to_dict() == pytest.approx(effect)


@pytest.mark.parametrize("case", REFERENCE["market"], ids=lambda case: "+".join(case["sellers"]))
def test_markets_on_the_sales(case):
    found = pt.market(BUYER, [{"picks": picks, "random": at_random}[s] for s in case["sellers"]])
    assert found["regret"].item() == pytest.approx(case["regret"], abs=1e-8)
    assert found["sold"].values == pytest.approx(case["sold"], abs=1e-8)


def test_a_market_of_one_seller_is_the_expected_regret():
    found = pt.market(SMALL, [picks], resamples=20)
    wanted = pt.expected_regret(SMALL, picks, rewards="task", resamples=20)
    for name in ("regret", "table_se"):
        assert found[name].item() == pytest.approx(wanted[name].item())
    assert found["sold"].item() == pytest.approx(pt.expected_pay(SMALL, picks))


def test_a_market_with_lies_and_ties_agrees_with_a_simulation():
    prior = pt.TablePrior(["painted", "sound"], [0.35, 0.15, 0.1, 0.4])
    buyer = pt.Listener(prior, epsilon=0.2, task=pt.AcceptTask(["sound"], baseline=0.5))
    liar = pt.SelfServingSpeaker(prefers=True, lie=0.6, omit=0.5)
    sellers, n = [liar, pt.NoisySpeaker(lie=0.1, omit=0.4), liar], 40_000
    beliefs, sound = [], []
    for seed, seller in enumerate(sellers):
        states, said = pt.simulate(prior, seller, n, seed=seed)
        codes = said.astype(float).fillna(-1).to_numpy()
        weights = np.array([0.35, 0.15, 0.1, 0.4]) * np.ones((n, 1))
        for column, truth in zip(codes.T, ([0, 0, 1, 1], [0, 1, 0, 1]), strict=True):
            weights *= np.where(
                column[:, None] < 0, 1, np.where(column[:, None] == truth, 0.8, 0.2)
            )
        beliefs.append(weights[:, 1::2].sum(1) / weights.sum(1))
        sound.append(states["sound"].to_numpy())
    chosen = (np.round(beliefs, 9) + 1e-11 * np.random.default_rng(0).random((3, n))).argmax(0)
    buys = np.choose(chosen, beliefs) > 0.5
    regrets = 0.55 - np.where(buys, np.choose(chosen, sound), 0.5)
    found = pt.market(buyer, sellers)
    assert abs(found["regret"] - regrets.mean()) < 4 * regrets.std() / n**0.5
    assert (abs(found["sold"] - np.bincount(chosen, buys) / n) < 4 * 0.5 / n**0.5).all()


BAD = {
    "one vocabulary, but 'b'": lambda: pt.Audience(
        {"a": SMALL, "b": SMALL.replace(vocabulary=None)}
    ),
    "same features in order, unlike 'b'": lambda: pt.Audience({"a": SMALL, "b": BUYER}),
    "'everyone' is kept": lambda: pt.Audience({"everyone": SMALL}),
    "one weight for each of the 1": lambda: pt.Audience({"a": SMALL}, [1, 2]),
    "same labels": lambda: pt.Audience({"a": SMALL}, {"b": 1}),
    "at least one seller": lambda: pt.market(SMALL, []),
    "Give it an AcceptTask": lambda: pt.market(SMALL.replace(task=None), [picks]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause(message):
    with pytest.raises(pt.InputError, match=message):
        BAD[message]()


def test_the_nutrition_claims_are_as_the_law_words_them():
    foods, claims = pt.datasets.foods(), pt.datasets.nutrition_claims().claims
    prior = pt.fit_prior(foods)
    assert prior.prob(claims["high fibre"]) == pytest.approx((foods["fibre"] >= 6).mean())
    share = (9 * foods["saturates"] / foods["energy"]).fillna(0).round(9)
    low = (foods["saturates"] <= 1.5) & (share <= 0.1)
    assert prior.prob(claims["low saturated fat"]) == pytest.approx(low.mean())
