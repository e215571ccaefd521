"""`causes` and `compare_speakers`, against worked values, plain loops and planted causes."""

import itertools
import json

import numpy as np
import pandas as pd
import pyro
import pytest
from pyro.distributions import Bernoulli, Normal

import palter as pt
from palter.findings.decomposition import PARTS
from palter.regret.resampling.splits import deal

from stored import TESTS

REFERENCE = json.loads((TESTS / "pitches_reference.json").read_text())
SALES = pt.datasets.ames_sales().drop(columns="frontage")
PRIOR = pt.fit_prior(SALES, "rows")
LARGE = "living_area >= 1500"
TASK = pt.AcceptTask([LARGE], baseline=0.6)
CLAIMS = REFERENCE["causes"]["claims"]
BUYER = pt.Listener(PRIOR, epsilon=0.05, task=TASK, vocabulary=pt.Claims(CLAIMS))
HOUSES = pt.datasets.ames()[["large", "many_bedrooms", "fireplace", "quiet"]][:400]
SMALL = pt.Listener(pt.fit_prior(HOUSES), epsilon=0.1, task=pt.AcceptTask(["large"], baseline=0.6))


def picks(listener):
    return pt.best_speaker(listener, truthful=True, budget=1)


def test_the_reference_values():
    expected, truths = REFERENCE["causes"], np.array([SALES.eval(c) for c in CLAIMS[:4]]).T
    log = [
        list(itertools.compress(CLAIMS, true))[:2] + CLAIMS[:1] * (row % 5 == 0)
        for row, true in enumerate(truths)
    ]
    believing = PRIOR.tilted({(LARGE, "bathrooms >= 2"): 0.85, LARGE: 0.45})
    buyer = pt.Listener(believing, epsilon=0.05, task=TASK)
    found = pt.causes(buyer, SALES, log, claims=CLAIMS, world=PRIOR).drop(columns="slant")
    assert found.mean().to_dict() == pytest.approx(expected["mean"], abs=1e-6)
    for row, values in expected["rows"].items():
        assert found.loc[int(row)].to_dict() == pytest.approx(values, abs=1e-6)
    np.testing.assert_allclose(found[list(PARTS)].sum(axis=1), found["regret"], atol=1e-12)
    for listener, world in ((buyer, PRIOR), (BUYER.replace(prior=believing), SALES)):
        means = pt.compare_speakers(
            listener, SALES, {"log": log}, claims=CLAIMS, world=world, resamples=0
        )
        for name, mean in expected["mean"].items():
            own = means.loc["log", [name, f"{name}_se"]].tolist()
            assert own == pytest.approx([mean, expected["se"][name]], abs=1e-6)


@pytest.mark.parametrize("reward", ["task", "brier", "log", "marginal"])
def test_statements_of_features_match_a_plain_loop(reward):
    states, said = pt.simulate(SMALL.prior, pt.NoisySpeaker(lie=0.3, omit=0.4), 8)
    wrong = SMALL.replace(prior=SMALL.prior.with_dependence(2))
    found = pt.causes(wrong, states, said, claims=list(HOUSES), world=SMALL.prior, reward=reward)
    for row, state in states.to_dict("index").items():

        def regret(listener, pitch, state=state):
            return pt.score(listener, state, dict(pitch), rewards=reward)[reward]

        pitch = said.loc[row].dropna().to_dict()
        truths = {name: value for name, value in pitch.items() if state[name] == value}
        a, b, c = regret(wrong, pitch), regret(SMALL, pitch), regret(SMALL, truths)
        d = np.mean([regret(SMALL, s) for s in itertools.combinations(state.items(), len(truths))])
        own, *others = (
            pt.posterior(wrong, dict(each)).prob("large")
            for each in (truths, *itertools.combinations(state.items(), len(truths)))
        )
        slant = np.mean(np.sign((own - np.array(others)).round(12)) + 1) / 2 if truths else np.nan
        expected = [a, a - b, b - c, c - d, d, slant]
        assert found.loc[row].tolist() == pytest.approx(expected, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("vocabulary", "other"),
    [(["bathrooms >= 2", "rooms >= 7"], []), (None, ["rooms >= 7"]), (None, ["rooms < 7"])],
)
def test_each_claim_or_its_denial_could_have_been_said(vocabulary, other):
    buyer = BUYER.replace(vocabulary=vocabulary and pt.Claims(vocabulary))
    rows = SALES.query("bathrooms >= 2 and rooms < 7")[:3]
    asserted, denied = (
        pt.score(BUYER, rows.iloc[0], [said], rewards="brier").brier
        for said in ("bathrooms >= 2", "rooms < 7")
    )
    twin = [] if vocabulary else ["bathrooms < 2"]  # which is no further fact
    found = pt.causes(buyer, rows, [["bathrooms >= 2"], other, twin], reward="brier")
    assert found["impartial"].iloc[0] == pytest.approx((asserted + denied) / 2)
    assert found["slant"].iloc[0] == 0.75


def test_a_log_of_only_good_news_shows_its_selection():
    """y is even, and each of three cues agrees with it three times in four."""
    cases = [
        (y, *cues)
        for y, *cues in itertools.product((False, True), repeat=4)
        for _ in range(3 ** cues.count(y))
    ]
    table = pd.DataFrame(cases, columns=list("yabc"))
    cues = table[list("abc")]
    said = [
        [first] if row.any() else []
        for first, row in zip(cues.idxmax(axis=1), cues.values, strict=True)
    ]
    task = pt.AcceptTask(["y"], baseline=0.6)
    buyer = pt.Listener(pt.fit_prior(table, pseudocount=0), epsilon=0, task=task)
    # She buys on any good news. A random truth is bad news as often as a row's cues are.
    right = ((0.6 - table["y"]) * cues.any(axis=1) * (1 - cues.mean(axis=1))).mean()
    assert round(right, 3) == 0.052
    assert pt.causes(buyer, table, said)["selection"].mean() == pytest.approx(right)


def test_slant_is_a_half_for_a_fair_speaker_and_needs_a_more_or_less():
    fair = pt.StrategicSpeaker(BUYER, rationality=0, truthful=True, budget=2)
    found = pt.compare_speakers(BUYER, SALES, {"fair": fair, "picks": picks}, resamples=0)
    assert found.loc["fair", "slant"] == pytest.approx(0.5)
    assert found.loc["picks", "slant"] > 0.7
    rows, said = SALES.query("rooms >= 7")[:1], [["rooms >= 7"]]
    slants = [
        pt.causes(BUYER.replace(task=task), rows, said)["slant"].item()
        for task in (pt.EstimateTask("rooms"), pt.EstimateTask("0 - rooms"), None)
    ]
    assert slants == pytest.approx([7 / 8, 1 / 8, np.nan], nan_ok=True)


def test_sentences_are_swapped_for_true_sentences():
    words = {
        "Cosy": lambda s: s["fireplace"],
        "Calm": lambda s: s["quiet"],
        "Big": lambda s: s["large"],
    }
    buyer, row = (
        SMALL.replace(vocabulary=words),
        HOUSES.query("fireplace and quiet and not large")[:1],
    )
    cosy, calm = (pt.score(buyer, row.iloc[0], each).relevant for each in ("Cosy", "Calm"))
    found = pt.causes(buyer, row, ["Cosy"], reward="relevant")
    assert found["impartial"].item() == pytest.approx((cosy + calm) / 2)
    assert pt.causes(buyer, row, ["Cosy"], claims=["Calm"], reward="relevant")[
        "impartial"
    ].item() == pytest.approx(calm)


def test_many_sets_are_sampled_with_their_error():
    names = [f"f{i}" for i in range(30)]
    probs = np.linspace(0.1, 0.9, 30)
    buyer = pt.Listener(pt.IndependentPrior(dict(zip(names, probs, strict=True))), epsilon=0)
    state = pd.DataFrame([dict.fromkeys(names, True)])
    said = [dict.fromkeys(names[:10], True)]
    (found,) = pt.causes(buyer, state, said, claims=names, reward="marginal").itertuples()
    # Each feature is among the ten with a chance of a third, and then gains 1 − p.
    assert 0 < found.impartial_se < 0.001
    assert abs(found.impartial + (1 - probs).mean() / 3) < 4 * found.impartial_se


def test_planted_causes_are_found():
    random, truths = np.random.default_rng(0), np.array([SALES.eval(c) for c in CLAIMS]).T
    at_random = [
        random.choice(list(itertools.compress(CLAIMS, t)), 2, False).tolist() for t in truths
    ]
    liar = pt.SelfServingSpeaker(prefers=dict.fromkeys(CLAIMS[:2], True), lie=0.8, omit=0.2)
    speakers = {"random": at_random, "picks": picks, "liar": liar}
    found = pt.compare_speakers(BUYER, SALES, speakers, world=PRIOR, resamples=0)
    assert (found["prior"] == 0).all()
    assert found["lies"].tolist()[:2] == found["false_share"].tolist()[:2] == [0, 0]
    assert abs(found.loc["random", "selection"]) < 3 * found.loc["random", "selection_se"]
    assert found.loc["random", "statements"] == pytest.approx(2)
    assert found.loc["picks", "selection"] > 5 * found.loc["picks", "selection_se"]
    assert found.loc["liar", "lies"] > 5 * found.loc["liar", "lies_se"]
    for label, speaker in (("picks", picks(BUYER)), ("liar", liar)):
        exact = pt.expected_regret(BUYER, speaker, world=SALES, rewards="task", method="exact")
        assert found.loc[label, "regret"] == pytest.approx(exact["regret"].item())


@pytest.mark.slow
def test_a_speaker_with_too_much_to_say_is_sampled():
    names = [f"f{i}" for i in range(25)]
    buyer = pt.Listener(pt.IndependentPrior(dict.fromkeys(names, 0.5)), epsilon=0.2)
    speaker = pt.NoisySpeaker(lie=0.3, omit=0.5)
    (found,) = pt.compare_speakers(buyer, buyer.prior.sample(50), {"noisy": speaker}).itertuples()
    assert abs(found.regret - 0.5 * (0.3 - 0.7 + 0.3) * 0.3) < 4 * found.regret_se
    assert abs(found.lies - 0.5 * 0.3 * (0.3 + 0.3**2)) < 4 * found.lies_se


@pytest.mark.parametrize("family", ["table", "rows", "tree", "independent", "ising"])
def test_folds_match_a_plain_loop(family):
    def buyer_of(rows):
        prior = pt.fit_prior(rows, family).tilted({("large", "fireplace"): 0.8})
        return SMALL.replace(prior=prior)

    log, options = HOUSES[["fireplace"]], {"reward": "brier"}
    parts = [
        pt.causes(buyer_of(HOUSES[~out]), HOUSES[out], log[out], world=HOUSES[~out], **options)
        for out in np.array(list(deal(np.ones(len(HOUSES)), 3, 7)), bool)
    ]
    found = pt.compare_speakers(
        buyer_of(HOUSES),
        HOUSES,
        {"log": log},
        world=HOUSES,
        folds=3,
        seed=7,
        resamples=0,
        **options,
    )
    expected = pd.concat(parts)
    assert found.loc["log", expected.columns].tolist() == pytest.approx(expected.mean().tolist())


@pytest.mark.filterwarnings("ignore:The listener thought")
def test_one_chosen_truth_harms_on_held_out_rows_and_not_if_shuffled():
    buyer = BUYER.replace(epsilon=0, vocabulary=pt.Claims(REFERENCE["claims"]))
    speakers = {"picks": picks, "silent": [[]] * len(SALES)}
    found = pt.compare_speakers(buyer, SALES, speakers, folds=5, shuffles=3)
    regret, error, shuffled = found.loc["picks", ["regret", "regret_se", "regret_if_shuffled"]]
    assert regret > 3 * error > 0.03
    assert abs(shuffled) < error
    assert found.loc["picks", "p_value"] == 1 / 4
    assert np.isnan(found.loc["silent", "regret_if_shuffled"])


def test_against_gives_paired_differences():
    logs = {"hearth": HOUSES[["fireplace"]], "rooms": HOUSES[["many_bedrooms"]]}
    found = pt.compare_speakers(SMALL, HOUSES, logs, against="rooms", reward="brier", resamples=0)
    options = {"reward": "brier", "claims": ["fireplace", "many_bedrooms"]}
    one, other = (pt.causes(SMALL, HOUSES, log, **options) for log in logs.values())
    assert found.loc["hearth", one.columns].tolist() == pytest.approx((one - other).mean().tolist())
    assert found.loc["hearth", "regret_se"] == pytest.approx((one - other)["regret"].sem())
    assert not found.loc["rooms"].any()


def test_against_leaves_no_figure_undifferenced():
    speakers = {"Ann": pt.NoisySpeaker(lie=0.2), "Bob": pt.NoisySpeaker(lie=0.5, omit=0.25)}
    found = pt.compare_speakers(SMALL, HOUSES, speakers, against="Ann").loc["Bob"]
    assert found[["false_share", "statements"]].tolist() == pytest.approx([0.3, -1])


def test_each_group_of_rows_gets_its_own_line():
    log, table = HOUSES[["fireplace"]], HOUSES.assign(seller=["Ann", "Bob", "Bob", "Bob"] * 100)
    rows = pt.causes(SMALL, table, log, claims=list(HOUSES)).groupby(table["seller"])
    found = pt.compare_speakers(
        SMALL, table, {"log": log}, claims=list(HOUSES), by="seller", resamples=0
    ).loc["log"]
    pd.testing.assert_frame_equal(found[rows.mean().columns], rows.mean())
    assert found["regret_se"].tolist() == pytest.approx(rows["regret"].sem().tolist())
    assert found["pitches"].tolist() == [100, 300]


@pytest.mark.slow
def test_intervals_for_paired_differences_cover():
    speakers = {"honest": pt.NoisySpeaker(lie=0, omit=0.5), "picks": picks(SMALL)}
    honest, picking = (
        pt.expected_regret(SMALL, each, rewards="task")["regret"].item()
        for each in speakers.values()
    )
    tables, covered = 150, 0
    for seed in range(tables):
        table = SMALL.prior.sample(200, seed=seed)
        found = pt.compare_speakers(SMALL, table, speakers, against="honest", resamples=0).loc[
            "picks"
        ]
        covered += abs(found["regret"] - (picking - honest)) < 1.96 * found["regret_se"]
    assert abs(covered / tables - 0.95) < 3 * np.sqrt(0.95 * 0.05 / tables)


def test_a_pyro_prior_carries_its_error_and_is_shuffled_to_independence():
    def house():
        skill = pyro.sample("skill", Normal(0.0, 1.0))
        for name in ("painted", "sound"):
            pyro.sample(name, Bernoulli(logits=3 * skill))

    prior = pt.PyroPrior(house, ["painted", "sound"], samples=500)
    buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
    table, speaker = prior.sample(100), pt.NoisySpeaker(lie=0, omit={"painted": 0, "sound": 1})
    (found,) = pt.compare_speakers(
        buyer, table, {"paint": speaker}, reward="brier", shuffles=2
    ).itertuples()
    assert found.regret < 0 < found.inference_se
    assert found.regret_if_shuffled == pytest.approx(0, abs=1e-12)
    rows = pt.causes(buyer, table, table[["painted"]], reward="brier")
    scores = pt.score_table(buyer, table, table[["painted"]], rewards="brier")
    np.testing.assert_allclose(rows["inference_se"], scores["brier_inference_se"])


def test_rows_with_no_wanted_cell_are_left_out_and_empty_cells_are_never_claimed():
    table = pd.DataFrame({"area": [1.5, 2.5, None, 3.5], "lot": [None, 1.5, 2.5, 4.5]})
    task = pt.AcceptTask(["area > 2"], baseline=0.7)
    buyer = pt.Listener(pt.fit_prior(table, missing="allow"), epsilon=0.1, task=task)
    with pytest.warns(pt.PalterWarning, match="Left out 1 of 4"):
        found = pt.causes(buyer, table, [["area < 3"]] * 4, claims=["lot > 0"], reward="brier")
    assert found.index.tolist() == [0, 1, 3]
    assert found.loc[0, "impartial"] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"speakers": {"short": [{}] * 3}}, "400 states but 3 utterances of 'short'"),
        ({"against": "honets"}, "Unknown speaker 'honets'. Did you mean 'honest'"),
        (
            {"folds": 3, "listener": SMALL.replace(prior=SMALL.prior.independent())},
            "from fit_prior",
        ),
        ({"folds": 1}, "folds must be"),
        ({"folds": 401}, "401 folds need as many rows"),
        ({"resamples": 10**6}, "resamples is 1,000,000, and the limit is 10,000"),
        ({"shuffles": 10**12}, "the limit is 10,000"),
        ({"weights": np.arange(400) - 1}, "A weight must be a number of at least 0"),
        ({"by": "large", "shuffles": 1}, "mixes the groups"),
        ({"speakers": {}}, "at least one speaker"),
        ({"speakers": {"odd": 3}}, "The speaker 'odd' must be"),
        ({"speakers": {"odd": pt.NoisySpeaker}}, "The speaker 'odd' must be"),
        ({"speakers": {"odd": lambda: pt.NoisySpeaker()}}, "The speaker 'odd' must be"),
        ({"speakers": {"odd": lambda listener: 3}}, "What a function in speakers returns"),
        ({"listener": BUYER, "table": SALES, "claims": ["quiet"]}, "vocabulary lacks 'quiet'"),
        ({"table": HOUSES[:0]}, "no rows"),
    ],
)
def test_bad_input(changes, message):
    given = {"listener": SMALL, "table": HOUSES, "speakers": {"honest": pt.NoisySpeaker(lie=0)}}
    with pytest.raises(pt.PalterError, match=message):
        pt.compare_speakers(**given | changes)


def test_the_plot_stacks_each_part_from_zero():
    parts = {"prior": [0.1], "lies": [-0.2], "selection": [0.3], "impartial": [-0.05]}
    ax = pt.plot_causes(pd.DataFrame({"regret": [0.15], "regret_se": [0.1], **parts}, ["$a$"]))
    spans = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches]
    np.testing.assert_allclose(spans, [(0, 0.1), (0, -0.2), (0.1, 0.4), (-0.2, -0.25)])
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 0], [-0.046, 0.346])


def test_an_empty_cell_in_a_column_of_claims_is_silence():
    table = pd.DataFrame({"rooms": [3.5, 8, 9, 4], "large": [False, True, True, False]})
    buyer = pt.Listener(
        pt.fit_prior(table), epsilon=0.1, task=pt.AcceptTask(["large"], baseline=0.6)
    )
    said = pd.Series(["rooms >= 3, rooms >= 7", None, "rooms >= 7", None]).str.split(", ")
    assert pt.causes(buyer, table, said)["regret"].tolist() == pytest.approx([0.6, 0, -0.4, 0])
