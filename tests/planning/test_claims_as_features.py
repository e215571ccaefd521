"""Speakers, searches and fits treat claims as they do a table of those claims' truth values."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import palter as pt

pytestmark = pytest.mark.filterwarnings("ignore:The listener thought")

SALES = pt.datasets.ames_sales()
TEXTS = {"baths": "bathrooms >= 2", "dear": "price > 200000", "large": "living_area >= 1500"}
CLAIMS, TRUTHS = pt.Claims(TEXTS), pd.DataFrame({k: SALES.eval(v) for k, v in TEXTS.items()})
RAW = pt.Listener(
    pt.fit_prior(SALES, missing="allow"),
    epsilon=0.2,
    task=pt.AcceptTask([TEXTS["large"]], baseline=0.6),
    vocabulary=CLAIMS,
)
CUT = pt.Listener(
    pt.fit_prior(TRUTHS, pseudocount=0), epsilon=0.2, task=pt.AcceptTask(["large"], baseline=0.6)
)
REWARDS = {"rewards": ["task", "relevant"]}
CHANNEL = {True: {True: 0.9, None: 0.1}, False: {True: 0.3, False: 0.1, None: 0.6}}
NOISY = pt.NoisySpeaker(lie=0.2, omit=0.4)
SPEAKERS = {
    "channel": lambda _: pt.ChannelSpeaker(dict.fromkeys(TEXTS, CHANNEL)),
    "table": lambda _: pt.TableSpeaker(
        list(TEXTS), [{}, {"dear": True}], np.random.default_rng(0).dirichlet([1, 1], 8)
    ),
    "best": lambda buyer: pt.best_speaker(buyer, truthful=True),
    "worst": lambda buyer: pt.best_speaker(buyer, "max_regret", reward="relevant", budget=2),
    "soft": lambda buyer: pt.best_speaker(buyer, rationality=2),
    "strategic": lambda buyer: pt.StrategicSpeaker(buyer, rationality=4, lie_cost=0.3),
    "level 1": lambda buyer: pt.level_k(buyer, 1, truthful=True, rationality=3)[1].speaker,
    "mixed": lambda buyer: pt.SpeakerPopulation([NOISY, pt.best_speaker(buyer)]),
}


@pytest.mark.parametrize("name", SPEAKERS)
def test_speakers_real_and_assumed(name):
    def results(buyer):
        speaker = SPEAKERS[name](buyer)
        return [
            pt.expected_regret(listener, speaker, tails=tails, **REWARDS)
            for listener in (buyer, buyer.replace(assumes=speaker))
            for tails in (False, True)
        ]

    for raw, cut in zip(results(RAW), results(CUT), strict=True):
        assert raw.attrs["method"] == "exact"
        xr.testing.assert_allclose(raw, cut, atol=1e-10)


@pytest.mark.parametrize(
    "verb",
    [
        lambda buyer, rows: sorted(
            pt.misleading_truths(buyer, rows.iloc[:30]).round(10).astype(str).to_numpy().tolist()
        ),
        lambda buyer, rows: pt.misleading_truths(buyer, rows.iloc[21], method="beam").shape,
        lambda buyer, rows: pt.best_speaker(buyer, truthful=True).utterances(rows.iloc[21]),
        lambda buyer, rows: pt.plan(buyer, turns=2, truthful=True).table(rows.iloc[21]).to_dict(),
        lambda buyer, rows: pt.shortest_correction(buyer, rows.iloc[21], ["baths"]),
        lambda buyer, rows: (
            pt.shapley(buyer, rows.iloc[21], ["baths", "dear"], **REWARDS).round(10).to_dict()
        ),
        lambda buyer, rows: round(
            pt.score(buyer, rows.iloc[21], ["baths"], questions=["dear"]).relevant, 10
        ),
        lambda buyer, _: pt.turning_points(buyer, NOISY, within=(0.1, 0.9)).round(6).to_dict(),
    ],
)
def test_searches_and_explanations(verb):
    assert verb(RAW, SALES) == verb(CUT, TRUTHS)


def test_conversations_with_a_plan():
    raw, cut = (
        pt.conversation_regret(b, pt.plan(b, turns=2, truthful=True), samples=2000, **REWARDS)
        for b in (RAW, CUT)
    )
    error = np.hypot(raw["total_se"], cut["total_se"])
    assert (abs(raw["total"] - cut["total"]) <= 4.5 * error).all()


@pytest.mark.filterwarnings("ignore::palter.PalterWarning")
@pytest.mark.parametrize("family", ["noisy", "channel", "table", "strategic", "neural"])
@pytest.mark.slow
def test_fits(family, tmp_path):
    states, said = pt.simulate(RAW.prior, NOISY, 200, vocabulary=CLAIMS)
    truths = pd.DataFrame({k: states.astype({"bathrooms": int}).eval(v) for k, v in TEXTS.items()})
    quick = {"method": "svi", "steps": 100, "chains": 2, "draws": 10, "progress": False}
    given = {"listener": RAW} if family == "strategic" else {"vocabulary": CLAIMS}
    raw = pt.fit_speaker(states, said, family, **given, **quick)
    cut = pt.fit_speaker(truths, said, family, listener=CUT, **quick)
    pt.save(raw, tmp_path / "fit")
    raw = pt.load(tmp_path / "fit")
    held_out = raw.log_likelihood(SALES.iloc[:200], said)
    np.testing.assert_allclose(held_out, cut.log_likelihood(TRUTHS.iloc[:200], said), atol=1e-6)
    ours, theirs = (
        pt.expected_regret(buyer.replace(assumes=fit.speaker), NOISY, **REWARDS)["regret"]
        for buyer, fit in ((RAW, raw), (CUT, cut))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_listener_is_fitted_to_claims():
    heard, choices = [[TEXTS["baths"]], [TEXTS["dear"]]] * 10, ["accept", "accept", "decline"] * 7
    quick = {"choices": choices[:20], "method": "svi", "steps": 100, "progress": False}
    raw = pt.fit_listener(RAW.replace(vocabulary=None), heard, **quick)
    cut = pt.fit_listener(CUT, [["baths"], ["dear"]] * 10, **quick)
    assert raw.listener.epsilon == pytest.approx(cut.listener.epsilon, abs=1e-6)


def test_a_listener_who_assumes_a_speaker_takes_nothing_from_claims_that_were_not_made():
    wary = RAW.replace(
        assumes=pt.SelfServingSpeaker(prefers=True, lie=0.5, omit=0.5), vocabulary=None
    )
    said = [["bathrooms >= 2"], ["price > 200000"]]
    together = pt.score_table(wary, SALES.iloc[:2], said)["relevant"]
    apart = [pt.score(wary, SALES.iloc[i], each).relevant for i, each in enumerate(said)]
    np.testing.assert_allclose(together, apart, atol=1e-12)
    share = TRUTHS["baths"].mean()
    believed = pt.posterior(wary, said[0]).prob("bathrooms >= 2")
    assert believed == pytest.approx(share / (share + 0.25 * (1 - share)))
