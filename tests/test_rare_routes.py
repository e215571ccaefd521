"""Routes that only large or unusual jobs take, each held to a value that is found another way."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine

import palter as pt

RANDOM = np.random.default_rng(0)
SIZE = RANDOM.normal(size=80)
#: Simulated flats, in which the rent, the area and the rooms rise together.
FLATS = pd.DataFrame(
    {
        "rent": (900 + 200 * SIZE + RANDOM.normal(0, 90, 80)).round(),
        "area": (60 + 15 * SIZE).round(1),
        "rooms": (3 + SIZE + RANDOM.normal(0, 0.6, 80)).round().clip(1, 5).astype(int),
        "quiet": RANDOM.random(80) < 0.5,
        "side": RANDOM.choice(["north", "south", "east", "west"], 80),
    }
)
CLAIMS = pt.Claims(["rent >= 900", "rooms >= 4", "quiet"])
TENANT = pt.Listener(
    pt.fit_prior(FLATS),
    epsilon=0.1,
    task=pt.AcceptTask(["area >= 60"], baseline=0.6),
    vocabulary=CLAIMS,
)


def chain(n, task=None):
    names = [f"x{i}" for i in range(n)]
    prior = pt.IsingPrior(dict.fromkeys(names, 0.1), dict.fromkeys(itertools.pairwise(names), 0.6))
    return pt.Listener(prior, epsilon=0.2, task=task)


def test_kronecker_sums_in_several_blocks_are_the_dense_ones(monkeypatch):
    monkeypatch.setattr("palter.states.likelihoods.kronecker_sums.BLOCK", 200)
    listener, speaker = chain(5), pt.NoisySpeaker(lie=0.2, omit=0.3)
    found, dense = (
        pt.sweep(listener, speaker, epsilon=[0, 0.3], engine=engine)["regret"]
        for engine in ("kronecker", "exact")
    )
    np.testing.assert_allclose(found, dense, atol=1e-12)


def test_elimination_weighs_a_want_about_two_features():
    want = "x3 and not x20"
    listener = chain(30, pt.AcceptTask([want], baseline=0.5))
    said, state = {"x4": True, "x19": False}, dict.fromkeys(listener.prior.features, True)
    before, after = listener.prior.prob(want), pt.posterior(listener, said).prob(want)
    assert pt.score(listener, state, said, rewards="brier").brier == pytest.approx(
        after**2 - before**2
    )


@pytest.mark.parametrize("rules", [{}, {"must_say": ["x0"], "banned": ["x1"]}])
def test_a_search_by_pairs_finds_what_a_scan_does(monkeypatch, rules):
    listener = chain(4)

    def choices():
        seller = pt.best_speaker(listener, "max_regret", reward="log", truthful=True, **rules)
        states = listener.prior.table().index.to_frame().to_dict("records")
        return [sorted(map(str, seller.utterances(state))) for state in states]

    scanned = choices()
    monkeypatch.setattr("palter.planning.search._FEW_VALUES", 0)
    monkeypatch.setattr("palter.planning.search.Search._by_scan", None)
    monkeypatch.setattr("palter.models.speakers.constraints.SpeechConstraints.count", lambda *_: 1)
    assert choices() == scanned


@pytest.mark.parametrize(
    "listener",
    [
        TENANT.replace(assumes=pt.NoisySpeaker(lie=0.1, omit=0.5)),
        TENANT.replace(prior=TENANT.prior.tilted({("area >= 60", "quiet"): 0.8})),
        TENANT.replace(prior=pt.fit_prior(FLATS.mask(np.eye(80, 5, dtype=bool)), missing="allow")),
    ],
    ids=["assumed speaker", "tilted", "gaps"],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_resamples_in_a_batch_are_those_taken_one_by_one(monkeypatch, listener):
    def error():
        def seller(buyer):
            return pt.best_speaker(buyer, truthful=True, budget=2)

        return pt.expected_regret(listener, seller, rewards="task", resamples=6)["table_se"].item()

    together = error()
    monkeypatch.setattr("palter.regret.resampling.expectations.batchable", lambda _: False)
    assert 0 < together == pytest.approx(error())


@pytest.mark.parametrize("as_table", [False, True])
def test_a_speaker_of_features_omits_an_empty_cell(as_table):
    listener = chain(2)
    truths = [{"x0": a, "x1": b} for a in (False, True) for b in (False, True)]
    table = pt.TableSpeaker(["x0", "x1"], truths, np.eye(4))
    world = pd.DataFrame({"x0": [True, False, None], "x1": [False, None, True]})
    said = [{"x0": True, "x1": False}, {"x0": False}, {"x1": True}]
    found = pt.expected_regret(
        listener, table if as_table else pt.NoisySpeaker(), world=world, rewards="marginal"
    )
    expected = pt.score_table(listener, world, said, rewards="marginal")["marginal"].mean()
    assert found["regret"].item() == pytest.approx(expected)


def test_a_game_on_a_raw_table_is_played_in_the_buyers_want():
    found = pt.equilibrium(TENANT.replace(vocabulary=None), truthful=True)
    assert list(found.listener.vocabulary) == ["area >= 60"]
    assert found.pay == pytest.approx((FLATS["area"] >= 60).mean())
    assert "The speaker is paid" in repr(found)


def test_a_large_game_serves_the_states_that_its_prior_rules_out(monkeypatch):
    listed = pt.equilibrium(TENANT, truthful=True)
    monkeypatch.setattr("palter.planning.games.equilibria.MOST_PAIRS", 0)
    found = pt.equilibrium(TENANT, truthful=True)
    states = [
        {"rent": rent, "area": area, "rooms": rooms, "quiet": quiet, "side": "east"}
        for rent, area, rooms, quiet in itertools.product([500, 1200], [40, 90], [1, 5], [0, 1])
    ]
    pays = [
        pt.expected_pay(e.listener, e.speaker, world=pd.DataFrame(states)) for e in (listed, found)
    ]
    assert pays[0] == pytest.approx(pays[1])


def test_the_program_of_a_rows_prior_draws_its_rows():
    prior = TENANT.prior
    trace = poutine.trace(
        poutine.condition(prior.model, {"prior/row": torch.tensor(7)})
    ).get_trace()
    drawn = {name: values[trace.nodes[name]["value"]] for name, values in prior.features.items()}
    assert drawn == FLATS.iloc[7].to_dict()
    assert trace.log_prob_sum().item() == pytest.approx(-np.log(80))


def test_a_belief_that_a_reward_was_shown_can_be_saved(tmp_path):
    listener, shown = chain(2).replace(epsilon={"x0": 0.1, "x1": 0.3}), []
    keep = pt.Reward("kept", lambda belief, state: shown.append(belief) or 0)
    pt.score_table(listener, pd.DataFrame({"x0": [1], "x1": [0]}), [{"x1": True}], rewards=keep)
    pt.save(shown[-1], tmp_path / "belief.nc")
    expected = pt.posterior(listener, {"x1": True}).marginals()
    pd.testing.assert_series_equal(pt.load(tmp_path / "belief.nc").marginals(), expected)


def test_a_claim_may_be_ranked_as_a_function():
    def dear(flat):
        return flat["rent"] >= 900

    listener = TENANT.replace(vocabulary=None)
    by_function, by_text = (
        pt.rank_claims(listener, FLATS, {"dear": claim}, shuffles=3)
        for claim in (dear, "rent >= 900")
    )
    pd.testing.assert_frame_equal(by_function, by_text)


def test_a_majority_turns_where_a_sweep_changes_its_sign():
    task = pt.AcceptTask(["x0", "x1", "x2"], baseline=0.75)
    listener = chain(3, task).replace(policy="majority")
    liar = pt.SelfServingSpeaker(prefers=True, lie=0.3, omit=0)
    turns = pt.turning_points(listener, liar)
    assert len(turns)
    signs = {"altruistic": -1, "neutral": 0, "deceptive": 1}
    for turn in turns.itertuples():
        around = [turn.epsilon - 1e-4, turn.epsilon + 1e-4]
        regrets = pt.sweep(listener, liar, epsilon=around, rewards="task")["regret"].values.ravel()
        assert np.sign(regrets.round(9)).tolist() == [signs[turn.below], signs[turn.above]]


def test_a_strategic_speaker_pushes_an_estimate_or_an_ordered_goal():
    prior = pt.IndependentPrior({"grade": dict.fromkeys(["low", "fair", "high"], 1 / 3)})
    ranks = {"low": 0, "fair": 1, "high": 2}
    valuer = pt.Listener(prior, epsilon=0, task=pt.EstimateTask(lambda s: 10 + ranks[s["grade"]]))
    by_task = pt.StrategicSpeaker(valuer)
    by_rank = pt.StrategicSpeaker(valuer, goal="grade", ordered=["grade"], lie_cost=0.25)
    assert by_task.utility({"grade": "low"}, {"grade": "high"}) == pytest.approx(12)
    assert by_rank.utility({"grade": "low"}, {"grade": "high"}) == pytest.approx(2 - 2 * 0.25)


def test_the_direct_regret_on_rows_is_that_of_two_independent_halves():
    table = pd.DataFrame({"a": FLATS["rent"] >= 900, "b": FLATS["area"] >= 60, "c": FLATS["quiet"]})
    hiding = pt.SelfServingSpeaker(prefers=True)
    found, listed = (
        pt.spillover(
            pt.Listener(prior, assumes=hiding), table.iloc[0], {"a": True}, rewards="marginal"
        )
        for prior in (pt.fit_prior(table, "rows"), pt.fit_prior(table, "table", pseudocount=0))
    )
    pd.testing.assert_frame_equal(found, listed)


def test_kinds_of_state_are_named_by_claims_that_pick_them_out():
    claims = pt.Claims(["800 <= rent < 1000", "side in (north, west)"])
    worst = pt.worst_case(TENANT.replace(vocabulary=claims), pt.NoisySpeaker(), radius=0)
    for kind, share in worst["centre"].to_series().items():
        assert TENANT.prior.prob(kind) == pytest.approx(share)


@pytest.mark.parametrize("text", ["", ",", " , "])
def test_a_text_with_no_claim_is_no_event(text):
    with pytest.raises(pt.InputError):
        TENANT.prior.prob(text)


def test_a_sampled_prior_has_the_correlations_of_the_exact_one():
    listener = chain(3)
    exact, sampled = (pt.posterior(listener, {"x0": True}, engine=e) for e in ("exact", "mcmc"))
    draws = 20 * 100
    np.testing.assert_allclose(sampled.correlations(), exact.correlations(), atol=4 / draws**0.5)


def test_sentences_with_one_wording_must_have_one_meaning():
    listener = chain(2).replace(vocabulary={"It is good": lambda state: state["x0"]})
    same, other = (
        pt.NoisySpeaker(vocabulary={"It is good": lambda state, name=name: state[name]})
        for name in ("x0", "x1")
    )
    assert pt.expected_regret(listener, same).equals(
        pt.expected_regret(listener, pt.NoisySpeaker())
    )
    with pytest.raises(pt.PalterError, match="disagree on when a sentence is true"):
        pt.expected_regret(listener, other)
