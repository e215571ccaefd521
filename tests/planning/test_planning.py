"""Optimal speakers and plans, against exhaustive search in plain Python."""

import itertools
import math
import pickle

import numpy as np
import pytest

import palter as pt

import brute_force as bf
import zoo

GOALS = [("accept", None), *itertools.product(["max_regret", "min_regret"], ["task", "marginal"])]


def lies(state, said):
    return sum(state[name] != value for name, value in said.items())


def allowed(utterances, state, truthful, budget):
    short = [u for u in utterances if budget is None or len(u) <= budget]
    return [u for u in short if not (truthful and lies(state, u))]


def accepts(task, belief):
    return sum(p * task._share(s) for s, p in belief) > task.baseline + 1e-12


def worth(goal, reward, prior, belief, task, state):
    if goal == "accept":
        return float(accepts(task, belief))
    return (1 if goal == "max_regret" else -1) * bf.regrets(prior, belief, task, state)[reward]


def winners(values, state, options):
    best = [u for u, value in zip(options, values, strict=True) if value >= max(values) - 1e-12]
    least = min((lies(state, u), len(u)) for u in best)
    return [u for u in best if (lies(state, u), len(u)) == least]


@pytest.mark.parametrize(("goal", "reward"), GOALS)
@pytest.mark.parametrize(
    ("truthful", "budget"), [(False, None), (True, None), (False, 1), (True, 2)]
)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_best_speaker_is_exhaustive_search(goal, reward, truthful, budget, seed):
    (prior, twin), (task, twin_task) = zoo.table(seed), zoo.TASKS["accept"]
    listener, doubt = pt.Listener(prior, epsilon=0.2, task=task), bf.epsilon(zoo.FEATURES, 0.2)
    settings = {"goal": goal, "reward": reward, "truthful": truthful, "budget": budget}
    best, soft = (
        pt.best_speaker(listener, **settings),
        pt.best_speaker(listener, rationality=3, **settings),
    )
    assert isinstance(soft, pt.SoftmaxSpeaker)
    for state in zoo.STATES:
        options = allowed(zoo.UTTERANCES, state, truthful, budget)
        beliefs = (bf.posterior(twin, doubt, said) for said in options)
        values = [worth(goal, reward, twin, belief, twin_task, state) for belief in beliefs]
        wanted = winners(values, state, options)
        assert best.utterances(state) == wanted
        assert best.prob(state, wanted[0]) == pytest.approx(1 / len(wanted))
        assert soft.utility(state, options[-1]) == pytest.approx(values[-1])
        chance = math.exp(3 * values[-1]) / sum(math.exp(3 * value) for value in values)
        assert soft.prob(state, options[-1]) == pytest.approx(chance)


def test_equally_good_utterances_are_shared():
    prior = pt.IndependentPrior(dict.fromkeys("abc", 0.4))
    listener = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(list("abc"), baseline=0.5))
    speaker = pt.best_speaker(listener)
    assert speaker.prob(dict.fromkeys("abc", False), {"b": True}) == pytest.approx(1 / 3)
    assert speaker.utterances({"a": False, "b": True, "c": False}) == [{"b": True}]
    assert pickle.loads(pickle.dumps(speaker)) == speaker


@pytest.mark.parametrize("name", ["choice", "estimate"])
def test_a_payoff_of_ones_own(name):
    (prior, twin), doubt = zoo.table(2), bf.epsilon(zoo.FEATURES, 0.1)

    def act(belief):
        if name == "estimate":
            return sum(p * zoo.price(s) for s, p in belief)
        return max(zoo.ACTIONS, key=lambda a: sum(p * zoo.payoff(s, a) for s, p in belief))

    def payoff(state, action):
        number = action if name == "estimate" else zoo.ACTIONS.index(action)
        return -abs(number - 1 - state["quiet"])

    speaker = pt.best_speaker(pt.Listener(prior, epsilon=0.1, task=zoo.TASKS[name][0]), payoff)
    for state in zoo.STATES:
        values = [payoff(state, act(bf.posterior(twin, doubt, u))) for u in zoo.UTTERANCES]
        assert speaker.utterances(state) == winners(values, state, zoo.UTTERANCES)


def test_the_most_misleading_true_sentence():
    listener = pt.Listener(zoo.table(1)[0], epsilon=0.1, vocabulary=zoo.SENTENCES)
    speaker = pt.best_speaker(listener, "max_regret", truthful=True)
    for state in zoo.STATES:
        found = pt.misleading_truths(listener, state)["utterance"].tolist()
        assert speaker.utterances(state) == (found[:1] or [{}])


def test_each_level_assumes_the_one_below_and_is_not_deceived_by_it():
    levels = pt.level_k(
        pt.Listener(zoo.table(1)[0], epsilon=0.1, task=zoo.TASKS["accept"][0]), 2, rationality=4
    )
    for below, above in itertools.pairwise(levels):
        assert above.listener.assumes == below.speaker
        assert (pt.expected_regret(above.listener, below.speaker)["regret"] <= 1e-12).all()


PAIR = {"a": [False, True], "b": [False, True]}
PAIR_STATES, PAIR_UTTERANCES = bf.states(PAIR), bf.utterances(PAIR)


class Type:
    """A random listener, and its twin."""

    def __init__(self, random, temperature):
        probs, epsilon = random.dirichlet(np.ones(4)), random.uniform(0.1, 0.9)
        wants, baseline = {"a": bool(random.integers(2)), "b": True}, random.uniform(0.3, 0.7)
        self.prior, self.task = (
            list(zip(PAIR_STATES, probs, strict=True)),
            bf.Accept(wants, baseline),
        )
        self.doubt, self.temperature = bf.epsilon(PAIR, epsilon), temperature
        policy = pt.SoftmaxPolicy(temperature) if temperature else "best"
        task = pt.AcceptTask(wants, baseline=baseline)
        self.listener = pt.Listener(
            pt.TablePrior(PAIR, probs), epsilon=epsilon, task=task, policy=policy
        )

    def belief(self, said, asked):
        belief = bf.posterior(self.prior, self.doubt, *said)
        for utterance, name in zip(said, asked, strict=False):
            if name and name not in utterance:
                good = self.task.wants[name]
                belief = bf.normalised(
                    [(s, p * (0.5 if s[name] == good else 1)) for s, p in belief]
                )
        return belief

    def accepts(self, belief):
        if not self.temperature:
            return float(accepts(self.task, belief))
        gain = sum(p * self.task._share(s) for s, p in belief) - self.task.baseline
        return 1 / (1 + math.exp(-gain / self.temperature))


def expectimax(types, weights, state, goal, asked, options, discount, summed, said=()):
    if len(said) == len(asked) or not sum(weights):
        return 0.0

    def value(utterance):
        heard = (*said, utterance)
        beliefs = [kind.belief(heard, asked) for kind in types]
        yes = np.array([kind.accepts(b) for kind, b in zip(types, beliefs, strict=True)])
        gains = (
            yes
            if goal == "accept"
            else [
                worth(goal, "marginal", k.prior, b, k.task, state)
                for k, b in zip(types, beliefs, strict=True)
            ]
        )
        rest = (state, goal, asked, options, discount, summed, heard)
        later = sum(expectimax(types, weights * seen, *rest) for seen in (yes, 1 - yes))
        return weights @ gains * (summed or len(heard) == len(asked)) + discount * later

    return max(map(value, options))


@pytest.mark.parametrize("seed", range(18))
def test_plans_are_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    types = [Type(random, 0.1 * (seed % 2)) for _ in range(1 + seed % 3)]
    weights, state = random.dirichlet(np.ones(len(types))), PAIR_STATES[seed % 4]
    goal = ["accept", "max_regret", "min_regret"][seed // 3 % 3]
    asked = [(None, None, None), ("a", None, "a"), ("b", "a")][random.integers(3)]
    truthful, budget = [(False, 1), (True, None)][random.integers(2)]
    discount, summed = random.choice([1, 0.7]), random.random() < 0.7
    found = pt.plan(
        [kind.listener for kind in types],
        goal,
        turns=len(asked),
        weights=weights,
        reward=None if goal == "accept" else "marginal",
        truthful=truthful,
        budget=budget,
        questions=asked,
        discount=discount,
        summed=summed,
    )
    options = allowed(PAIR_UTTERANCES, state, truthful, budget)
    wanted = expectimax(types, weights, state, goal, asked, options, discount, summed)
    assert found.value(state) == pytest.approx(wanted, abs=1e-10)


def test_with_one_type_the_pomdp_is_the_mdp_and_one_turn_is_the_best_speaker():
    listener = pt.Listener(
        zoo.table(1)[0], epsilon=0.2, task=zoo.TASKS["accept"][0], policy="softmax"
    )
    best = pt.best_speaker(listener, "max_regret")
    mdp, once = (pt.plan(listener, "max_regret", turns=n) for n in (2, 1))
    pomdp = pt.plan([listener, listener], "max_regret", turns=2, weights=[1, 3])
    for state in zoo.STATES[::3]:
        assert pomdp.value(state) == pytest.approx(mdp.value(state))
        assert once.say(state) in best.utterances(state)


def opposites(task):
    prior = pt.IndependentPrior({"a": 0.5})
    return {
        name: pt.Listener(prior, epsilon=e, task=task)
        for name, e in (("trusts", 0.1), ("inverts", 0.9))
    }


def test_a_plan_learns_whom_it_faces(tmp_path):
    listeners, state = opposites(pt.AcceptTask(["a"], baseline=0.6)), {"a": True}
    found = pt.plan(listeners, turns=3, summed=False, weights={"trusts": 0.6, "inverts": 0.4})
    assert found.value(state) == pytest.approx(1)
    assert found.say(state) == state
    assert found.say(state, ["decline"]) == {"a": False}
    assert found.table(state).query("turn == 1")["probability"].tolist() == pytest.approx(
        [0.4, 0.6]
    )
    talks = pt.simulate_conversations(listeners, found, 50)
    assert set(talks.xs(2, level="turn")["action"]) == {"accept"}
    with pytest.raises(pt.InputError, match="would have chosen 'decline'"):
        found.say(state, ["accept", "decline"])
    pt.save(found, tmp_path / "plan.nc")
    assert pt.load(tmp_path / "plan.nc") == found


def test_a_plan_learns_from_estimates_too():
    listeners = opposites(pt.EstimateTask(lambda state: 10 * state["a"]))
    found = pt.plan(listeners, lambda state, estimate: estimate, turns=3, summed=False)
    assert found.value({"a": True}) == pytest.approx((10 * 729 / 730 + 9) / 2)
    assert [found.say({"a": True}, [seen]) for seen in (9, 1)] == [{"a": True}, {"a": False}]


def test_a_plan_too_large_is_refused_with_its_size():
    with pytest.raises(
        pt.TooLargeError, match=f"6,561 utterances a turn, or {math.comb(6563, 3):,}"
    ):
        pt.plan(zoo.ames_buyer(), turns=3)


def test_a_dodge_is_bad_news(tmp_path):
    (prior, twin), doubt = zoo.table(1), bf.epsilon(zoo.FEATURES, 0.1)
    listener = pt.Listener(prior, epsilon=0.1, task=zoo.TASKS["accept"][0])
    heard = bf.posterior(twin, doubt, {"big": True})
    wanted = bf.normalised([(s, p * (0.2 if s["roof"] == "tile" else 1)) for s, p in heard])
    asked = [pt.Question("roof", suspicion=0.8)]
    for engine in ("exact", "kronecker", "pyro"):
        belief = pt.posterior(listener, {"big": True}, questions=asked, engine=engine)
        assert belief.table().tolist() == pytest.approx([p for _, p in wanted])
    pt.save(belief, tmp_path / "belief.nc")
    assert np.allclose(pt.load(tmp_path / "belief.nc").table(), belief.table())
    answered = pt.posterior(listener, {"roof": "flat"}, questions=asked)
    assert answered == pt.posterior(listener, {"roof": "flat"})


def test_simulated_conversations_match_enumeration():
    kind = Type(np.random.default_rng(5), 0)
    speakers = [pt.NoisySpeaker(lie=0, omit=0.5), pt.NoisySpeaker(lie=0.9, omit=0.1)]
    twin = bf.mixed((0.5, bf.noisy(PAIR, 0, 0.5)), (0.5, bf.noisy(PAIR, 0.9, 0.1)))
    asked, wanted = ["a", None], np.zeros((2, 5))
    for (state, p), *said in itertools.product(kind.prior, PAIR_UTTERANCES, PAIR_UTTERANCES):
        for turn in range(2):
            regrets = bf.regrets(kind.prior, kind.belief(said[: turn + 1], asked), kind.task, state)
            wanted[turn] += p * bf.likelihood(twin, state, *said) * np.array(list(regrets.values()))
    result = pt.conversation_regret(
        kind.listener,
        pt.SpeakerPopulation(speakers),
        questions=asked,
        discount=0.5,
        samples=200_000,
    )
    assert (abs(result["regret"] - wanted) <= 4 * result["regret_se"] + 1e-12).all()
    assert (
        abs(result["total"] - (wanted[0] + wanted[1] / 2)) <= 4 * result["total_se"] + 1e-12
    ).all()


def test_a_simulated_plan_earns_its_value():
    random = np.random.default_rng(3)
    listeners, world = (
        [Type(random, 0.1).listener for _ in range(2)],
        pt.TablePrior(PAIR, [0.25] * 4),
    )
    found = pt.plan(listeners, "max_regret", turns=3, budget=1)
    result = pt.conversation_regret(listeners, found, world=world, rewards="task").squeeze()
    assert (
        abs(result["total"] - np.mean([found.value(s) for s in PAIR_STATES]))
        < 4 * result["total_se"]
    )


def test_after_an_impossible_utterance_the_listener_keeps_its_belief():
    listener = pt.Listener(pt.IndependentPrior({"a": 0.5}), epsilon=0)
    with pytest.warns(pt.PalterWarning, match="kept its belief"):
        talks = pt.simulate_conversations(listener, pt.NoisySpeaker(lie=0.5), 40, turns=3)
    assert (talks["belief"].groupby("conversation").nunique() == 1).all()
    assert set(talks["belief"]) == {-0.5, 0.5}
