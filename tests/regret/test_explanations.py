import itertools

import numpy as np
import pytest

import palter as pt

import brute_force as bf
import zoo

PRIOR, TWIN = zoo.PRIORS["table"]
TASK, TWIN_TASK = zoo.TASKS["accept"]
LISTENER = pt.Listener(PRIOR, epsilon=0.1, task=TASK)
BAD_NEWS = {"roof": "flat", "quiet": True}
STATE = zoo.STATES[3]
SAID = [{"big": True, "roof": "tile"}, {"quiet": False, "big": True}]


@pytest.mark.parametrize("assumed", [None, "channel"])
def test_shapley_values_average_over_orders_and_sum_to_the_regret(assumed):
    listener = LISTENER.replace(assumes=zoo.SPEAKERS[assumed][0]) if assumed else LISTENER
    twin = zoo.SPEAKERS[assumed][1] if assumed else bf.epsilon(zoo.FEATURES, 0.1)
    players = [(turn, name) for turn, said in enumerate(SAID) for name in said]

    def regrets(present):
        said = [{n: v for n, v in u.items() if (t, n) in present} for t, u in enumerate(SAID)]
        return np.array(
            [*bf.regrets(TWIN, bf.posterior(TWIN, twin, *said), TWIN_TASK, STATE).values()]
        )

    found = pt.shapley(listener, STATE, *SAID)
    for player in players:
        before = [order[: order.index(player)] for order in itertools.permutations(players)]
        wanted = np.mean([regrets((*some, player)) - regrets(some) for some in before], 0)
        assert found.loc[player].tolist() == pytest.approx(wanted)
    assert found.sum().to_dict() == pytest.approx(dict(pt.score(listener, STATE, *SAID).regrets))
    assert len(found) == 4 + bool(assumed)


def test_shapley_refuses_an_infinite_regret():
    with pytest.raises(pt.InputError, match="'log' regret is infinite"):
        pt.shapley(LISTENER.replace(epsilon=0), STATE, {"big": True})


def test_spillover_is_the_share_of_the_features_not_spoken_of():
    said = {"roof": "slate"}
    belief = bf.posterior(TWIN, bf.epsilon(zoo.FEATURES, 0.1), said)
    loss = {n: (bf.prob(TWIN, {n: v}) - bf.prob(belief, {n: v})) / 3 for n, v in STATE.items()}
    found = pt.spillover(LISTENER, STATE, said)["marginal"]
    assert found.tolist() == pytest.approx(
        [loss["roof"], loss["big"] + loss["quiet"], sum(loss.values())]
    )
    control = pt.spillover(LISTENER.replace(prior=PRIOR.independent()), STATE, said)
    assert control.loc["spillover"].tolist() == pytest.approx([0] * 5, abs=1e-12)
    ames = pt.spillover(zoo.ames_buyer(), pt.datasets.ames().iloc[8], {"fireplace": True})["task"]
    assert ames.tolist() == pytest.approx([0, 0.367, 0.367], abs=1e-3)


def test_relevance():
    assert pt.relevant_features(LISTENER) == ("roof", "quiet")
    assert pt.relevant_features(LISTENER.replace(task=zoo.TASKS["choice"][0])) == ("big", "roof")
    assert pt.relevant_features(LISTENER.replace(task=pt.AcceptTask(zoo.WANTS, baseline=1))) == ()


@pytest.mark.parametrize("reward", ["task", "marginal"])
def test_the_shortest_correction_is_exhaustive_search(reward):
    doubt, lengths = bf.epsilon(zoo.FEATURES, 0.1), set()
    for state, said in itertools.product(
        zoo.STATES, [SAID[:1], SAID * 2, [BAD_NEWS], [BAD_NEWS] * 3]
    ):

        def regret(addition, state=state, said=said):
            belief = bf.posterior(TWIN, doubt, *said, addition)
            return bf.regrets(TWIN, belief, TWIN_TASK, state)[reward]

        enough = [u for u in zoo.UTTERANCES if bf.is_true(state, u) and regret(u) <= 1e-9]
        wanted = min(enough, key=lambda u: (len(u), round(regret(u), 12)), default=None)
        assert pt.shortest_correction(LISTENER, state, *said, reward=reward) == wanted
        lengths.add(None if wanted is None else len(wanted))
    assert {None, 0} < lengths


def test_turning_points_in_closed_form():
    """A claim is accepted while 0.3·(1 − ε) > 0.7·ε, and a denial once 0.3·ε > 0.7·(1 − ε)."""
    listener = pt.Listener(
        pt.IndependentPrior({"a": 0.3}), epsilon=0.1, task=pt.AcceptTask(["a"], baseline=0.5)
    )
    found = pt.turning_points(listener, pt.NoisySpeaker())
    assert found["epsilon"].tolist() == pytest.approx([0.3, 0.7], abs=1e-7)
    assert found[["below", "above"]].to_numpy().tolist() == [
        ["altruistic", "neutral"],
        ["neutral", "deceptive"],
    ]
    (smooth,) = (
        pt.turning_points(listener, pt.NoisySpeaker(), reward="marginal").to_numpy().tolist()
    )
    assert smooth == [pytest.approx(0.5, abs=1e-6), "altruistic", "deceptive"]


def test_a_stretch_narrower_than_the_grid_is_found():
    prior = pt.IndependentPrior({"a": 0.3012, "b": 0.3014})
    task = pt.ChoiceTask(["no", "a", "b"], lambda state, act: state.get(act, 0.5))
    speaker = pt.TableSpeaker(
        ["a", "b"], [{"a": True}, {"b": True}, {}], [[0, 0.1, 0.9], *[[1, 0, 0]] * 3]
    )
    found = pt.turning_points(pt.Listener(prior, epsilon=0.1, task=task), speaker, within=(0, 0.5))
    assert found["epsilon"].tolist() == pytest.approx([0.3012, 0.3014], abs=1e-7)
    assert found["above"].tolist() == ["deceptive", "neutral"]


def test_the_safest_epsilon():
    speakers = {"sloppy": pt.NoisySpeaker(lie=0.2), "worse": pt.NoisySpeaker(lie=0.3)}
    listener = pt.Listener(pt.IndependentPrior({"a": 0.3, "b": 0.6}), epsilon=0.1)
    assert pt.safest_epsilon(listener, speakers, reward="log").epsilon == pytest.approx(
        0.3, abs=1e-5
    )
    speakers = {name: zoo.SPEAKERS[name][0] for name in ("lying", "noisy")}
    found = pt.safest_epsilon(LISTENER, speakers)
    grid = pt.sweep(
        LISTENER, speakers, epsilon=[*np.linspace(0.001, 0.999, 500), found.epsilon], rewards="task"
    )
    worst = grid["regret"].max("speaker").to_numpy().ravel()
    assert found.regret == pytest.approx(worst[-1])
    assert found.regret <= worst.min() + 1e-12
