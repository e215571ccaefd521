"""Two wordings of one fact, against a vocabulary that has only one of them."""

import pandas as pd
import pytest

import palter as pt

ROWS = [(1.5, True)] * 40 + [(1.5, False)] * 10 + [(0.5, True)] * 10 + [(0.5, False)] * 40
TABLE = pd.DataFrame(ROWS, columns=["x", "y"]).assign(z=[0.2, 1.0, 1.7, 2.0] * 25)
TWINS = pt.Claims(["x >= 1", "z > 1", "x < 1", "not z <= 1"])
PLAIN = pt.Claims(["x >= 1", "z > 1"])
HIGH = {"x": 1.5, "y": False, "z": 0.2}


def buyer(vocabulary, epsilon=0.3):
    task = pt.AcceptTask(["y"], baseline=0.65)
    return pt.Listener(pt.fit_prior(TABLE), epsilon=epsilon, task=task, vocabulary=vocabulary)


@pytest.mark.parametrize(
    ("vocabulary", "said"),
    [
        (None, ["x >= 1", "not x < 1", "x > 1"]),
        (None, {"x < 1": False, "x >= 1": True}),
        (None, ["not (x < 1 and x + z > 0)", "x >= 1 or x + z < 0"]),
        (TWINS, ["not x < 1", "x >= 1"]),
        (TWINS, {"x < 1": False}),
    ],
)
def test_a_fact_is_one_piece_of_evidence(vocabulary, said):
    assert pt.posterior(buyer(vocabulary), said).prob("y") == pytest.approx(0.7 * 0.8 + 0.3 * 0.2)


def test_a_fact_that_is_repeated_in_another_turn_is_fresh_evidence():
    high = 0.7**2 / (0.7**2 + 0.3**2)
    found = pt.posterior(buyer(None), ["x >= 1"], ["not x < 1"]).prob("y")
    assert found == pytest.approx(0.2 + 0.6 * high)


@pytest.mark.parametrize("vocabulary", [None, TWINS])
def test_a_lie_in_two_wordings_is_one_lie(vocabulary):
    states = pd.DataFrame([HIGH] * 3)
    said = pd.DataFrame({"x >= 1": [False, None, None], "x < 1": [True, True, False]})
    found = pt.score_table(buyer(vocabulary), states, said, rewards="brier")
    assert found["lies"].tolist() == [1, 1, 0]
    assert found["brier"].tolist() == pytest.approx([0.38**2 - 0.25] * 2 + [0.62**2 - 0.25])


def test_a_contradiction_cancels_out():
    assert pt.posterior(buyer(TWINS), ["x >= 1", "x < 1"]).prob("x >= 1") == pytest.approx(
        buyer(TWINS).prior.prob("x >= 1")
    )
    found = pt.score(buyer(None), HIGH, ["x >= 1", "x < 1"], rewards="brier")
    assert (found["brier"], found.lies) == (pytest.approx(0), ("x < 1",))


@pytest.mark.parametrize(
    "speaker",
    [
        lambda listener: pt.NoisySpeaker(lie=0.2, omit=0.3),
        lambda listener: pt.best_speaker(listener, truthful=True),
        lambda listener: pt.StrategicSpeaker(listener, rationality=0, truthful=True, budget=2),
    ],
)
def test_a_second_wording_gives_a_speaker_nothing_more_to_say(speaker):
    twice, once = (
        pt.expected_regret(buyer(claims), speaker, rewards=["task", "brier"])["regret"].values
        for claims in (TWINS, PLAIN)
    )
    assert twice == pytest.approx(once)


def test_a_rule_a_rate_or_a_preference_may_use_either_wording():
    listener = buyer(TWINS, epsilon=0.1)
    banned = pt.best_speaker(listener, banned={"x < 1": False})
    assert pt.expected_pay(listener, banned) == 0
    forced = pt.best_speaker(listener, truthful=True, must_say=["x < 1"], budget=1)
    assert pt.expected_regret(listener, forced, rewards="brier")["regret"].item() == pytest.approx(
        0.8 * 0.26**2 + 0.2 * 0.74**2 - 0.25
    )
    doubting = listener.replace(epsilon={"x < 1": 0.3, "z > 1": 0.1})
    assert pt.posterior(doubting, ["x >= 1"]).prob("y") == pytest.approx(0.62)
    modest = pt.SelfServingSpeaker(prefers={"x < 1": True}, vocabulary=TWINS)
    assert modest.prob(HIGH | {"x": 0.5}, ["x < 1"], features=listener.prior.features) == 1


def test_the_claims_of_the_sales_state_fewer_facts():
    sales = pt.datasets.ames_sales().drop(columns="frontage")
    claims = pt.Claims.from_table(sales, without=["living_area"])
    listener = pt.Listener(pt.fit_prior(sales), epsilon=0.1, vocabulary=claims)
    assert (len(claims), len(pt.score(listener, sales.iloc[0], []).omissions)) == (77, 49)


def test_a_file_of_an_earlier_release_keeps_a_slot_for_each_wording(tmp_path, monkeypatch):
    path = tmp_path / "buyer.json"
    pt.save(buyer(TWINS), path)
    assert len(pt.score(pt.load(path), HIGH, []).omissions) == 2
    monkeypatch.setattr("palter.io.recipes._arguments", lambda noun: noun._fields())
    pt.save(TWINS, path)
    assert len(pt.score(buyer(pt.load(path)), HIGH, []).omissions) == 4
