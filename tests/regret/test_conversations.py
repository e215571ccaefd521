"""Many turns, policies, rewards and what a score reports."""

import math

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest

import palter as pt

import brute_force as bf
import zoo

PRIOR, TWIN = zoo.PRIORS["table"]
TASK, TASK_TWIN = zoo.TASKS["accept"]
LISTENER = pt.Listener(PRIOR, epsilon=0.15, task=TASK)
DOUBT = bf.epsilon(zoo.FEATURES, 0.15)
STATE = {"big": True, "roof": "flat", "quiet": False}
SAID = [{"big": True}, {"roof": "tile", "big": True}, {"roof": "tile"}]
SELLER, SELLER_TWIN = zoo.SPEAKERS["lying"]


def test_each_utterance_can_have_its_own_epsilon():
    expected = TWIN
    for said, epsilon in zip(SAID, [0.1, 0.4, 0.7], strict=True):
        expected = bf.posterior(expected, bf.epsilon(zoo.FEATURES, epsilon), said)
    belief = pt.posterior(LISTENER, *SAID, epsilon=[0.1, 0.4, 0.7])
    np.testing.assert_allclose(belief.table(), [p for _, p in expected])


def test_a_long_conversation_does_not_underflow():
    listener = pt.Listener(pt.IndependentPrior({"a": 0.5}), epsilon=0.01)
    belief = pt.posterior(listener, *[{"a": True}] * 401, *[{"a": False}] * 400)
    assert belief.prob({"a": True}) == pytest.approx(0.99)


def test_a_score_reports_each_turn():
    score = pt.score(LISTENER, STATE, *SAID)
    expected = pd.DataFrame(
        bf.regrets(TWIN, bf.posterior(TWIN, DOUBT, *SAID[: n + 1]), TASK_TWIN, STATE)
        for n in range(3)
    )
    np.testing.assert_allclose(score.by_turn, expected, atol=1e-12)
    np.testing.assert_allclose(score.total(discount=0.5), [1, 0.5, 0.25] @ expected, atol=1e-12)
    assert score.log == score["log"] == pytest.approx(expected["log"].iloc[-1])
    assert score.verdicts["log"] == "deceptive"
    assert (score.lies, score.omissions) == (("roof",), ("quiet",))
    assert score.statements["kind"].tolist()[3:6] == ["truth", "lie", "omission"]
    assert len(score.decisions) == 4
    assert "<table" in score._repr_html_()


def test_without_a_task_its_rewards_are_absent():
    score = pt.score(LISTENER.replace(task=None), STATE, {})
    assert dict(score.verdicts) == dict.fromkeys(["belief", "marginal", "log"], "neutral")
    assert not hasattr(score, "task")


def test_log_regret_when_the_truth_is_ruled_out():
    trusting = LISTENER.replace(epsilon=0)
    assert pt.score(trusting, STATE, {"big": False}).log == math.inf
    blind = trusting.replace(prior=zoo.PRIORS["table with zeros"][0])
    assert pt.score(blind, zoo.STATES[1], {"big": True}).log == 0


def test_a_listener_learns_who_is_speaking():
    population, twin = zoo.SPEAKERS["population"]
    belief = pt.posterior(LISTENER.replace(assumes=population), *SAID)
    evidence = [sum(p * bf.likelihood([member], s, *SAID) for s, p in TWIN) for member in twin]
    np.testing.assert_allclose(belief.speaker.weights, np.array(evidence) / sum(evidence))


@pytest.mark.parametrize("engine", ["exact", "pyro"])
def test_a_conversation_can_go_on_from_a_belief(engine):
    population, twin = zoo.SPEAKERS["population"]
    belief = PRIOR
    for said in SAID:
        belief = pt.posterior(pt.Listener(belief, assumes=population), said, engine=engine)
    np.testing.assert_allclose(belief.table(), [p for _, p in bf.posterior(TWIN, twin, *SAID)])


def test_a_family_matches_its_closed_form():
    """With lie ~ Beta(2, 6), hearing "a" twice has E[(1-lie)²] = 42/72 against E[lie²] = 6/72."""
    family = pt.SpeakerPopulation.from_family(pt.NoisySpeaker, lie=dist.Beta(2.0, 6.0), omit=0.2)
    listener = pt.Listener(pt.IndependentPrior({"a": 0.5}), assumes=family)
    belief = pt.posterior(listener, {"a": True}, {"a": True})
    assert 0 < belief.prob_se({"a": True}) < 0.005
    assert abs(belief.prob({"a": True}) - 42 / 48) < 4 * belief.prob_se({"a": True})
    summary = belief.speaker.summary()
    assert summary["weight"] @ summary["lie"] < 2 / 8


def test_weighted_wants():
    task = pt.AcceptTask(zoo.WANTS, baseline=0.6, weights={"roof": 3})
    score = pt.score(LISTENER.replace(task=task), STATE, {"roof": "tile", "quiet": False})
    assert score.decisions == ("decline", "accept")
    assert score.task == pytest.approx(0.6 - 1 / 4)


def test_a_tie_with_the_baseline_declines():
    prior = pt.IndependentPrior({"a": 0.1, "b": 0.2, "c": 0.6})
    listener = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["a", "b", "c"], baseline=0.3))
    assert pt.score(listener, dict.fromkeys("abc", True), {}).decisions == ("decline", "decline")


def test_silence_is_neutral_however_large_the_quantity():
    task = pt.EstimateTask(lambda state: 1e9 + 3e8 * zoo.price(state))
    table = pt.score_table(LISTENER.replace(task=task), pd.DataFrame(zoo.STATES), [{}] * 12)
    assert (table["task"] == 0).all()


def expected_task_regret(policy, pay):
    """Palter's value, and the brute-force one for a listener paid `pay(belief, state)`."""
    twin = bf.Accept(zoo.WANTS, 0.47)
    twin.pay = pay
    expected = bf.expected(TWIN, DOUBT, twin, TWIN, SELLER_TWIN, zoo.UTTERANCES)["regret"]["task"]
    result = pt.expected_regret(LISTENER.replace(policy=policy), SELLER, rewards="task")
    assert expected != 0
    return result["regret"].item(), expected


def share(state):
    return ((state["roof"] == "tile") + (not state["quiet"])) / 2


def test_majority_policy():
    def pay(belief, state):
        likely = sum(bf.prob(belief, {name: value}) > 0.5 for name, value in zoo.WANTS.items())
        return share(state) if likely > 1 else 0.47

    got, expected = expected_task_regret("majority", pay)
    assert got == pytest.approx(expected)


def test_softmax_policy():
    def pay(belief, state):
        accepts = 1 / (1 + math.exp((0.47 - sum(p * share(s) for s, p in belief)) / 0.1))
        return accepts * share(state) + (1 - accepts) * 0.47

    got, expected = expected_task_regret(pt.SoftmaxPolicy(temperature=0.1), pay)
    assert got == pytest.approx(expected)


def test_own_policy():
    def policy(belief):
        return {"accept": belief.prob({"big": True}), "decline": belief.prob({"big": False})}

    def pay(belief, state):
        return 0.47 + bf.prob(belief, {"big": True}) * (share(state) - 0.47)

    got, expected = expected_task_regret(policy, pay)
    assert got == pytest.approx(expected)


def test_a_policy_can_see_what_was_said():
    heard = []

    def policy(belief, said):
        heard.append(said)
        return bool(said)

    score = pt.score(LISTENER.replace(policy=policy), STATE, {"big": True})
    assert heard == [(), ({"big": True},)]
    assert score.task == pytest.approx(0.47 - 0.5)


@pytest.mark.parametrize("engine", ["exact", "kronecker"])
def test_own_rewards_match_the_built_in_ones_they_restate(engine):
    rewards = [
        *bf.BUILT_IN,
        pt.Reward("own", lambda belief, state: belief.prob(state)),
        pt.Reward.weighted("both", {"task": 1, "belief": 0.5}),
        pt.Reward.belief_in("whole", lambda state: tuple(state.values())),
    ]
    result = pt.sweep(LISTENER, SELLER, epsilon=[0.1, 0.3], rewards=rewards, engine=engine)
    regret = result["regret"].to_pandas()
    np.testing.assert_allclose(regret["own"], regret["belief"])
    np.testing.assert_allclose(regret["whole"], regret["belief"])
    np.testing.assert_allclose(regret["both"], regret["task"] + 0.5 * regret["belief"])


def test_belief_in_a_band():
    band = pt.Reward.belief_in("band", lambda state: zoo.price(state) > 1)
    after = bf.posterior(TWIN, DOUBT, SAID[1])
    expected = bf.prob(TWIN, {"big": True}) - bf.prob(after, {"big": True})
    assert pt.score(LISTENER, STATE, SAID[1], rewards=band)["band"] == pytest.approx(expected)


def test_sentences_are_scored_from_one_column():
    listener = LISTENER.replace(vocabulary=pt.Vocabulary(zoo.SENTENCES))
    states = pd.DataFrame([STATE] * 3, index=list("xyz"))
    said = pd.Series(["It is big", "it has a proper roof ", None], index=list("xyz"))
    table = pt.score_table(listener, states, said)
    assert table[["lies", "omissions"]].to_dict("list") == {
        "lies": [0, 1, 0],
        "omissions": [0, 0, 1],
    }
    score = pt.score(listener, STATE, "It has a proper roof")
    assert table.loc["y", "log"] == pytest.approx(score.log)
    assert score.lies == ("It has a proper roof",)


def test_misleading_truths_are_ordered_and_limited():
    houses, buyer = pt.datasets.ames().iloc[5:12], zoo.ames_buyer()
    everything = pt.misleading_truths(buyer, houses, reward="relevant")
    assert everything["regret"].round(12).is_monotonic_decreasing
    short = pt.misleading_truths(buyer, houses, reward="relevant", max_statements=2)
    expected = everything[everything["statements"] <= 2].reset_index(drop=True)
    pd.testing.assert_frame_equal(short, expected)
    top = pt.misleading_truths(buyer, houses, reward="relevant", top=2)
    pd.testing.assert_frame_equal(top, everything.groupby("row").head(2).reset_index(drop=True))
    assert pt.misleading_truths(buyer, houses.iloc[:0]).columns.equals(everything.columns)
