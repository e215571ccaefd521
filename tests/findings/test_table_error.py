"""The error of a table, against worked values, plain loops and repeated samples."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import palter as pt
from palter.regret.resampling.errors import Resampled
from palter.regret.resampling.splits import deal

from stored import TESTS

pytestmark = pytest.mark.filterwarnings("ignore:The listener thought")

REFERENCE = json.loads((TESTS / "findings/crowds_reference.json").read_text())
SALES = pt.datasets.ames_sales().drop(columns="frontage")
CLAIMS = pt.Claims(REFERENCE["claims"])
HOUSES = pt.datasets.ames()[["large", "many_bedrooms", "fireplace", "quiet"]][::30]
SIGNS = pt.Claims(["many_bedrooms", "fireplace", "quiet"])


def buyer_of(table, baseline=(0, 1), epsilon=0, claims=CLAIMS):
    task = pt.AcceptTask(["living_area >= 1500"], baseline=baseline)
    return pt.Listener(pt.fit_prior(table), epsilon=epsilon, task=task, vocabulary=claims)


def small_buyer(prior):
    task = pt.AcceptTask(["large"], baseline=(0.3, 0.8))
    return pt.Listener(prior, epsilon=0.1, task=task, vocabulary=SIGNS)


def picks(listener):
    return pt.best_speaker(listener, truthful=True, budget=1)


@pytest.mark.parametrize("case", REFERENCE["picks"], ids=lambda case: str(case["baseline"]))
def test_the_reference_regrets_and_errors(case):
    buyer = buyer_of(SALES, case["baseline"], case["epsilon"])
    found = pt.compare_speakers(buyer, SALES, {"picks": picks}).loc["picks"]
    assert found["regret"] == pytest.approx(case["regret"], abs=1e-8)
    assert found["regret_se"] == pytest.approx(case["regret_se_roughly"], rel=0.3)


def test_the_reference_slant():
    buyer = buyer_of(SALES, 0.6)
    true = pd.DataFrame(
        {
            c: pt.score_table(buyer, SALES, [[c]] * len(SALES), rewards="task")["lies"] == 0
            for c in list(CLAIMS)[:8]
        }
    )
    assert true.any(axis=1).all()
    log = [[first] for first in true.idxmax(axis=1)]
    expected = pytest.approx(REFERENCE["slant"]["mean"], abs=1e-8)
    assert pt.causes(buyer, SALES, log)["slant"].mean() == expected
    assert pt.compare_speakers(buyer, SALES, {"log": log}, resamples=0)["slant"].item() == expected


def dirichlet(rows, resamples):
    weights = np.random.default_rng([0, 2]).standard_gamma(np.ones(rows), (resamples, rows))
    return weights * rows / weights.sum(1, keepdims=True)


def error_of(own, again, gap):
    widened = stats.t(len(again)).ppf(0.975) / 1.96
    return np.hypot(np.quantile([abs(each - own) for each in again], 0.95, 0) * widened, gap) / 1.96


@pytest.mark.parametrize("resamples", [1, 3, 10, 200])
def test_a_few_resamples_still_cover_a_normal_estimate(resamples):
    draws = torch.from_numpy(np.random.default_rng(0).standard_normal((4000, 1 + resamples)))
    own = draws[:, :1]
    error = Resampled(own, own, own + draws[:, 1:]).error
    assert 0.85 < (own[:, 0].abs() < 1.96 * error).double().mean() < 0.97


def by_hand(regret, rows, resamples):
    """The error, from `regret(weights of the fit, weights of the mean)`."""
    ones, weights = np.ones(rows), dirichlet(rows, resamples)
    own, again = regret(ones, ones), np.array([regret(each, each) for each in weights])
    held_out = sum(regret(1 - out, out) * out.mean() for out in deal(ones, 5, 0))
    return error_of(own, again, held_out - own)


def flatters(listener):
    """A speaker who reads the listener's prior, and so is another one in some resamples."""
    often = listener.prior.prob("large") > HOUSES["large"].mean()
    return pt.SelfServingSpeaker(prefers=True, lie=0.5 * often, omit=0.5, vocabulary=SIGNS)


PRIORS = {
    "rows": lambda weights: pt.fit_prior(HOUSES, "rows", weights=weights),
    "table": lambda weights: pt.fit_prior(HOUSES, weights=weights),
    "tilted tree": lambda w: pt.fit_prior(HOUSES, "tree", weights=w).tilted({"quiet": 0.5}),
}


@pytest.mark.parametrize(
    ("prior", "speaker", "reward"),
    [
        ("rows", picks, "task"),
        ("table", picks, "log"),
        ("tilted tree", picks, "brier"),
        ("rows", flatters, "task"),
        ("rows", lambda b: pt.best_speaker(b, "max_regret", budget=2), "marginal"),
        ("table", lambda b: pt.StrategicSpeaker(b, rationality=5, truthful=True), "task"),
        ("rows", lambda b: pt.StrategicSpeaker(b, rationality=0, truthful=True), "task"),
    ],
)
def test_a_batch_gives_what_a_loop_of_refits_gives(prior, speaker, reward):
    def regret(fitted, scored):
        world = pt.fit_prior(HOUSES, "rows", weights=scored)
        buyer = small_buyer(PRIORS[prior](fitted))
        return pt.expected_regret(buyer, speaker, world=world, rewards=reward)["regret"].item()

    buyer, expected = small_buyer(PRIORS[prior](None)), by_hand(regret, len(HOUSES), 6)
    found = pt.compare_speakers(buyer, HOUSES, {"": speaker}, reward=reward, resamples=6)
    assert found["regret_se"].item() == pytest.approx(expected)
    swept = pt.expected_regret(buyer, speaker, world=HOUSES, rewards=reward, resamples=6)
    assert swept["table_se"].item() == pytest.approx(expected)


def test_each_part_and_each_paired_difference_has_its_error():
    logs = {"all": [list(SIGNS)] * len(HOUSES), "hearth": HOUSES[["fireplace"]]}
    parts = ["regret", "prior", "lies", "selection", "impartial"]

    def differences(fitted, scored):
        world = PRIORS["rows"](fitted)
        buyer = small_buyer(world.with_dependence(0.5))
        one, other = (pt.causes(buyer, HOUSES, log, world=world)[parts] for log in logs.values())
        return np.average(one - other, 0, scored)

    buyer = small_buyer(PRIORS["rows"](None).with_dependence(0.5))
    options = {"world": HOUSES, "against": "hearth", "resamples": 5}
    for folds in (None, 3, 5):
        found = pt.compare_speakers(buyer, HOUSES, logs, folds=folds, **options)
        errors = found.loc["all", [f"{part}_se" for part in parts]].tolist()
        assert errors == pytest.approx(by_hand(differences, len(HOUSES), 5))


def test_a_world_that_is_a_model_of_the_table_is_fitted_again():
    def regret(fitted, scored=None, **options):
        buyer = small_buyer(pt.fit_prior(HOUSES, "tree", weights=fitted))
        world = None if scored is None else pt.fit_prior(HOUSES, "rows", weights=scored)
        return pt.sweep(buyer, picks, epsilon=[0.1, 0.4], world=world, rewards="task", **options)

    weights = dirichlet(len(HOUSES), 4)
    own, *again = (regret(each)["regret"] for each in (None, *weights))
    ones = np.ones(len(HOUSES))
    held_out = sum(regret(1 - out, out)["regret"] * out.mean() for out in deal(ones, 5, 0))
    gap = held_out - regret(ones, ones)["regret"]
    expected = error_of(own, again, gap)
    found = regret(None, resamples=4)
    np.testing.assert_allclose(found["table_se"], expected)
    (band,) = pt.plot_sweep(found).collections
    lowest = band.get_paths()[0].vertices[:, 1].min()
    assert lowest == pytest.approx((own - 1.96 * expected).min())


@pytest.mark.slow
def test_an_honest_speaker_does_not_surely_help_on_noise():
    claims, helped = pt.Claims([f"x{i} >= 0" for i in range(6)]), []
    for seed in range(20):
        cells = np.random.default_rng(seed).normal(size=(100, 7)).round(2)
        table = pd.DataFrame(cells, columns=["y", *(f"x{i}" for i in range(6))])
        task = pt.AcceptTask(["y >= 0"], baseline=(0, 1))
        buyer = pt.Listener(pt.fit_prior(table), epsilon=0.1, task=task, vocabulary=claims)
        honest = {"honest": pt.NoisySpeaker(vocabulary=claims)}
        each = (pt.compare_speakers(buyer, table, honest, resamples=n).iloc[0] for n in (0, 100))
        helped.append([found["regret"] + 1.96 * found["regret_se"] < 0 for found in each])
    over_rows, over_tables = np.sum(helped, 0)
    assert over_tables <= 2 < 18 <= over_rows


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* rows repeat others")  # as they are drawn with replacement
@pytest.mark.parametrize("rows", [150, 1500])
def test_intervals_cover_the_regret_of_the_population(rows):
    population = SALES.astype({"neighbourhood": "category", "building": "category"})
    truth, samples, covered = REFERENCE["picks"][1]["regret"], 60, 0
    for seed in range(samples):
        table = population.sample(rows, replace=True, random_state=seed, ignore_index=True)
        found = pt.compare_speakers(buyer_of(table), table, {"picks": picks}, seed=seed).iloc[0]
        covered += abs(found["regret"] - truth) <= 1.96 * found["regret_se"]
    assert covered / samples >= 0.9


def test_resamples_allow_for_the_filling_of_empty_cells():
    random = np.random.default_rng(0)
    sign = random.normal(size=400)
    table = pd.DataFrame({"sign": sign, "size": sign + random.normal(size=400)})
    table.loc[100:, "size"] = np.nan
    log = pd.DataFrame({"sign >= 0": table["sign"] >= 0})

    def listener(rows):
        prior = pt.fit_prior(rows, missing="allow")
        return pt.Listener(prior, epsilon=0, task=pt.AcceptTask(["size >= 0"], baseline=(0, 1)))

    chances = []

    def watches(buyer):
        chances.append(pt.posterior(buyer, ["sign >= 0"]).prob("size >= 0"))
        return pt.NoisySpeaker(vocabulary=pt.Claims(list(log)))

    with pytest.warns(pt.PalterWarning, match="Left out 300"):
        pt.compare_speakers(listener(table), table, {"": watches})
    # Only the known cells tell of the link, however many rows are filled in from them.
    known = table.dropna().query("sign >= 0")["size"] >= 0
    assert np.std(chances[-200:]) == pytest.approx(known.sem(), rel=0.25)


COUNTS = HOUSES.value_counts().reset_index(name="sales")


@pytest.mark.parametrize("weights", ["sales", np.append(COUNTS["sales"], 0)], ids=["name", "array"])
def test_counts_act_as_repeated_rows(weights):
    counts = pd.concat([COUNTS, COUNTS[:1].assign(sales=0)], ignore_index=True)
    if not isinstance(weights, str):
        counts = counts.drop(columns="sales")
    buyer, plain = (
        small_buyer(pt.fit_prior(counts, "rows", weights=weights)),
        small_buyer(pt.fit_prior(HOUSES, "rows")),
    )
    reordered = counts.iloc[np.roll(np.arange(len(counts)), -3)]
    for resamples, tolerance in ((0, 1e-9), (400, 0.3)):
        found, expected = (
            pt.compare_speakers(*each, {"picks": picks}, resamples=resamples)
            for each in ((buyer, reordered), (plain, HOUSES))
        )
        pd.testing.assert_frame_equal(found, expected, rtol=tolerance)
    exact = pt.expected_regret(buyer, picks, world=reordered, rewards="task")["regret"].item()
    assert exact == pytest.approx(expected["regret"].item())


def test_survey_weights_are_no_more_rows():
    errors = [
        pt.compare_speakers(small_buyer(PRIORS["rows"](weights)), HOUSES, {"": picks})[
            "regret_se"
        ].item()
        for weights in (None, np.full(len(HOUSES), 1000.5))
    ]
    assert errors[0] == pytest.approx(errors[1])


def test_a_population_has_no_error():
    buyer = small_buyer(pt.fit_prior(HOUSES[:8], "rows", population=True))
    found = pt.compare_speakers(buyer, HOUSES[:8], {"picks": picks})
    assert not found.filter(like="_se").any(axis=None)
    assert not pt.expected_regret(buyer, picks, resamples=10)["table_se"].any()


def test_a_table_too_small_to_tell_never_gives_zero_error():
    with pytest.warns(pt.PalterWarning, match="only 4 rows to score, too few"):
        found = pt.compare_speakers(small_buyer(PRIORS["rows"](None)), HOUSES[:4], {"": picks})
    assert found["regret_se"].item() == np.inf
    alike = HOUSES[:30].assign(large=False)
    honest = {"": pt.NoisySpeaker(vocabulary=SIGNS)}
    found = pt.compare_speakers(small_buyer(pt.fit_prior(alike, "rows")), alike, honest).iloc[0]
    assert found["regret"] == 0 < found["regret_se"]


def test_a_saved_prior_keeps_no_rows_and_asks_for_them(tmp_path):
    buyer = small_buyer(pt.fit_prior(HOUSES, "tree"))
    pt.save(buyer, tmp_path / "buyer.nc")
    loaded = pt.load(tmp_path / "buyer.nc")
    with pytest.raises(pt.InputError, match="Give them as world=table"):
        pt.expected_regret(loaded, picks, resamples=5)
    errors = (
        pt.expected_regret(b, picks, world=HOUSES, rewards="task", resamples=5)
        for b in (buyer, loaded)
    )
    assert len({each["table_se"].item() for each in errors}) == 1
    with pytest.raises(pt.InputError, match="neither the listener's prior nor the world"):
        pt.expected_regret(buyer.replace(prior=buyer.prior.independent()), picks, resamples=5)


def test_the_search_over_epsilon_takes_a_seller_who_adapts():
    table = SALES[::3]
    buyer = buyer_of(table, (0.4, 0.8), claims=pt.Claims(REFERENCE["claims"][:14]))
    options = {"within": (0, 0.4), "resamples": 20}
    (turn,) = (
        pt.turning_points(buyer, picks, **options).query("below == 'deceptive'")[-1:].itertuples()
    )
    around = [turn.low, turn.epsilon - 1e-4, turn.epsilon + 1e-4, turn.high]
    found = pt.sweep(buyer, picks, epsilon=around, rewards="task", resamples=20).squeeze()
    assert np.sign(found["regret"]).values.tolist() == [1, 1, -1, -1]
    assert abs(found["regret"][-1]) > 1.96 * found["table_se"][-1]
    assert turn.epsilon != pt.turning_points(buyer, picks(buyer))["epsilon"][0]


@pytest.mark.slow
def test_the_safest_epsilon_against_a_seller_who_adapts():
    buyer = small_buyer(PRIORS["rows"](None))
    grid = np.linspace(0.001, 0.499, 25)
    curve = pt.sweep(buyer, picks, epsilon=grid, rewards="task")["regret"].squeeze()
    found = pt.safest_epsilon(buyer, picks, within=(0, 0.5), resamples=10)
    assert found.regret <= curve.min() + 1e-9
    assert found.epsilon == pytest.approx(curve.idxmin().item(), abs=0.03)
    assert found.interval[0] < found.epsilon < found.interval[1]
    assert f"interval={found.interval}" in repr(found)


def test_each_rule_has_the_error_of_its_seller():
    buyer = small_buyer(PRIORS["rows"](None))
    found = pt.rank_disclosures(buyer, resamples=5)
    ruled = {"": lambda b: pt.best_speaker(b, truthful=True, must_say=["fireplace"])}
    expected = pt.compare_speakers(buyer, HOUSES, ruled, resamples=5).iloc[0]
    own = found.loc["must state fireplace", ["regret_trusting", "table_se"]]
    assert own.tolist() == pytest.approx(expected[["regret", "regret_se"]].tolist())
