"""Persuasion and equilibria, against the textbooks and against a check in plain Python."""

import functools
import itertools

import numpy as np
import pytest

import palter as pt


def price(state, action):
    return action


def valuer(probs, **more):
    prior = pt.IndependentPrior({"quality": dict(enumerate(probs))})
    return pt.Listener(prior, epsilon=0, task=pt.EstimateTask("quality"), **more)


def every(features, omit=False):
    rows = itertools.product(*([None] * omit + list(values) for values in features.values()))
    return [{n: v for n, v in zip(features, row, strict=True) if v is not None} for row in rows]


def check_equilibrium(found, goal, truthful=False, budget=9):
    """Each side best answers the other, as seen through `posterior`, `score` and `prob` alone."""
    listener, prior, task = found.listener, found.listener.prior, found.listener.task
    states, utterances = every(prior.features), every(prior.features, omit=True)
    utterances = [said for said in utterances if len(said) <= budget]
    acts, pay = [], 0.0
    for said in utterances:
        belief = pt.posterior(listener, said)
        beliefs = np.array([belief.prob(state) for state in states])
        joint = np.array([prior.prob(s) * found.speaker.prob(s, said) for s in states])
        assert not joint.any() or beliefs == pytest.approx(joint / joint.sum(), abs=1e-9)
        assert not truthful or not said or belief.prob(said) == pytest.approx(1)
        act = pt.score(listener, states[0], said, rewards="task").decisions[1]
        acts.append(act if isinstance(act, dict) else {act: 1.0})
        if isinstance(task, pt.ChoiceTask):
            gains = {a: beliefs @ [task.payoff(s, a) for s in states] for a in task.actions}
            assert sum(p * gains[a] for a, p in acts[-1].items()) > max(gains.values()) - 1e-7
    for state in states:
        values = [
            sum(p * goal(state, a, u) for a, p in act.items())
            for u, act in zip(utterances, acts, strict=True)
        ]
        allowed = [not truthful or said.items() <= state.items() for said in utterances]
        probs = np.array([found.speaker.prob(state, said) for said in utterances])
        assert probs[allowed].sum() == pytest.approx(1)
        assert max(np.array(values)[allowed]) - probs @ values <= found.gap + 1e-9
        pay += prior.prob(state) * (probs @ values)
    assert found.pay == pytest.approx(pay, abs=1e-9)
    assert found.gap < 1e-6


def random_game(seed, features=("a", "b")):
    """A listener with two or three actions, and the table of a speaker's pay."""
    random = np.random.default_rng(seed)
    size, actions = 2 ** len(features), 2 + seed % 2
    prior = pt.TablePrior(list(features), random.dirichlet(np.ones(size)))
    whole = seed % 3 == 0  # Whole numbers make ties.
    mine, yours = (
        random.integers(0, 4, (2, size, actions)) if whole else random.random((2, size, actions))
    )

    def index(state):
        return sum(2**i * state[name] for i, name in enumerate(features))

    task = pt.ChoiceTask(range(actions), lambda state, action: yours[index(state), action])
    blind = seed % 4 == 1
    goal = (lambda s, a: mine[0, a]) if blind else (lambda s, a: mine[index(s), a])
    return pt.Listener(prior, epsilon=0.1, task=task), goal


def test_the_prosecutor():
    prior = pt.IndependentPrior({"guilty": 0.3})
    judge = pt.Listener(prior, epsilon=0, task=pt.AcceptTask(["guilty"], baseline=0.5))
    found = pt.persuade(judge)
    assert found.pay == pytest.approx(0.6, abs=1e-12)
    assert pt.expected_pay(found.listener, found.speaker) == found.pay
    convicted = found.table().query("action == 'accept'").set_index("state")["probability"]
    assert convicted.to_dict() == pytest.approx({"not guilty": 3 / 7, "guilty": 1})
    assert pt.equilibrium(judge).pay == 0
    assert pt.equilibrium(judge, truthful=True).pay == pytest.approx(0.3)


@pytest.mark.parametrize("seed", range(12))
def test_persuasion_matches_the_greedy_solution(seed):
    random, names = np.random.default_rng(seed), ["a", "b", "c", "d"]
    probs, baseline = (
        random.dirichlet(np.ones(16) / 2),
        [random.uniform(0.4, 1), 1, 2 / 3][seed % 3],
    )
    task = pt.AcceptTask(names[:3], baseline=baseline)
    found = pt.persuade(pt.Listener(pt.TablePrior(names, probs), epsilon=0.1, task=task))
    gains = np.array([np.mean(row[:3]) for row in itertools.product([0, 1], repeat=4)]) - baseline
    credit = pay = 0.0
    for gain, prob in sorted(zip(gains, probs, strict=True), reverse=True):
        taken = prob if gain > -1e-12 else min(prob, credit / -gain)
        credit, pay = credit + taken * gain, pay + taken
    assert found.pay == pytest.approx(pay, abs=1e-9)


@pytest.mark.parametrize("cost", [0.25, 2.0])
def test_persuasion_where_a_lie_costs(cost):
    """With no silence to hide behind, the innocent are called guilty only if that pays."""

    def goal(state, action, said):
        return (action == "accept") - cost * (said != state)

    prior = pt.IndependentPrior({"guilty": 0.3})
    judge = pt.Listener(prior, epsilon=0, task=pt.AcceptTask(["guilty"], baseline=0.5))
    assert pt.persuade(judge, goal).pay == pytest.approx(0.3 + 0.3 * max(1 - cost, 0))


@pytest.mark.parametrize("sign", [1, -1])
def test_unravelling(sign):
    goal = price if sign == 1 else lambda state, action: -action
    found = pt.equilibrium(valuer([0.02, 0.5, 0.08, 0.1, 0.3]), goal, truthful=True)
    assert pt.posterior(found.listener, {}).prob({"quality": 2 - 2 * sign}) == pytest.approx(1)
    assert found.method == "unravelling"
    check_equilibrium(found, lambda state, action, said: sign * action, truthful=True)


def test_unused_utterances_meet_the_most_sceptical_belief():
    prior = pt.TablePrior(["a", "b"], [0.1, 0.2, 0.3, 0.4])
    listener = pt.Listener(prior, epsilon=0, task=pt.EstimateTask(lambda s: 2 * s["a"] + s["b"]))
    found = pt.equilibrium(listener, price, truthful=True, silence=False, must_say=["b"])
    unused = [
        u
        for u in every(prior.features, True)
        if "b" in u and not any(found.speaker.prob(s, u) for s in every(prior.features))
    ]
    assert unused == [{"a": False, "b": False}, {"a": False, "b": True}]
    cheap = pt.equilibrium(listener, price)
    assert cheap.pay == pytest.approx(2)
    assert pt.posterior(cheap.listener, {"a": True}).prob({"a": False, "b": False}) == 1


def test_dyes_seller():
    qualities = np.arange(21)
    prior = pt.IndependentPrior({"quality": dict.fromkeys(range(21), 1 / 21), "informed": 0.5})
    words = {f"It is {q}": lambda s, q=q: s["informed"] and s["quality"] == q for q in range(21)}
    buyer = pt.Listener(prior, epsilon=0, task=pt.EstimateTask("quality"), vocabulary=words)
    found = pt.equilibrium(buyer, price, truthful=True)
    threshold = 10.0
    for _ in range(50):
        threshold = np.average(qualities, weights=1 + (qualities < threshold))
    assert threshold == pytest.approx(20 * (2**0.5 - 1), abs=0.1)
    assert pt.posterior(found.listener, {}).mean("quality") == pytest.approx(threshold)
    silent = [found.speaker.prob({"quality": q, "informed": True}, {}) for q in range(21)]
    assert silent == (qualities < threshold).tolist()
    assert found.gap < 1e-9


def test_a_cost_of_disclosure_stops_the_unravelling():
    """Verrecchia: the marginal quality gains just the cost by leaving the silent pool."""

    def goal(state, action, said):
        return action - 1.2 * len(said)

    found = pt.equilibrium(valuer([0.125] * 8), goal, truthful=True)
    check_equilibrium(found, goal, truthful=True)
    assert pt.posterior(found.listener, {}).mean("quality") == pytest.approx(1)


def test_a_cost_of_lying_gives_a_mixed_equilibrium():
    def goal(state, action, said):
        return action - 0.7 * (said != state)

    found = pt.equilibrium(valuer([0.6, 0.4]), goal, silence=False)
    assert found.gap < 1e-8
    assert pt.posterior(found.listener, {"quality": 1}).mean("quality") == pytest.approx(0.7)
    assert found.speaker.prob({"quality": 0}, {"quality": 1}) == pytest.approx(2 / 7)


def test_crawford_and_sobels_partition():
    """With a bias of 0.1 on [0, 1], the best equilibrium has two parts, which meet at 0.3."""

    def goal(state, action):
        return -((action - state["quality"] - 0.1 * 40) ** 2)

    table = pt.equilibrium(valuer([1 / 40] * 40), goal).table()
    shares = table.groupby("action")["prior"].sum().tolist()
    assert shares == pytest.approx([0.3, 0.7], abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_a_budget_makes_states_share_their_pools(seed):
    random = np.random.default_rng(seed)
    prior, weights = pt.TablePrior(list("abc"), random.dirichlet(np.ones(8))), random.random(3)
    task = pt.EstimateTask(lambda state: weights @ list(state.values()))
    found = pt.equilibrium(pt.Listener(prior, epsilon=0, task=task), price, truthful=True, budget=1)
    assert found.method == "unravelling"
    check_equilibrium(found, lambda state, action, said: action, truthful=True, budget=1)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 60))]
)
def test_commitment_pays_at_least_an_equilibrium_and_knowing_never_hurts(seed):
    listener, goal = random_game(seed)
    best = pt.persuade(listener, goal)
    found = [pt.equilibrium(listener, goal, truthful=each) for each in (False, True)]
    for truthful, each in enumerate(found):
        check_equilibrium(each, lambda state, action, said: goal(state, action), truthful)
        assert best.pay >= each.pay - 1e-9
    for each in (best, *found):
        assert pt.expected_pay(each.listener, each.speaker, goal) == each.pay
        assert pt.expected_regret(each.listener, each.speaker, rewards="task")["regret"] < 1e-9


def test_a_game_with_no_equilibrium_gives_its_gap():
    """The low type lies if silence, which pools with the high type, is taken for less than 0.7."""

    def goal(state, action, said):
        return (action > 0.7) - 0.5 * (said != state)

    with pytest.warns(pt.PalterWarning, match="gains up to .* gap"):
        found = pt.equilibrium(valuer([0.6, 0.4]), goal, silence=False)
    assert found.gap > 0.01


def test_the_goal_may_be_a_regret():
    listener, _ = random_game(2)
    honest = pt.expected_regret(listener.replace(epsilon=0), pt.NoisySpeaker(), rewards="task")
    for verb in (pt.persuade, pt.equilibrium):
        assert verb(listener, "min_regret").pay == pytest.approx(-honest["regret"].item())


def test_games_that_are_too_large_or_ill_posed_say_so():
    wide = pt.IndependentPrior({f"x{i}": 0.4 for i in range(30)})
    buyer = pt.Listener(wide, epsilon=0.1, task=pt.AcceptTask(["x0"], baseline=0.5))
    for verb in (pt.equilibrium, functools.partial(pt.rank_disclosures, knowing=True)):
        with pytest.raises(pt.TooLargeError, match=r"limit is 5,000,000.*budget="):
            verb(buyer)
    assert pt.persuade(buyer).pay == pytest.approx(0.8)
    with pytest.raises(pt.InputError, match="ChoiceTask whose actions"):
        pt.persuade(valuer([0.5, 0.5]), price)
    with pytest.raises(pt.InputError, match="policy='best'"):
        pt.equilibrium(buyer.replace(policy="majority"))


@pytest.fixture(scope="module")
def sales_buyer():
    prior = pt.fit_prior(pt.datasets.ames_sales(), missing="allow")
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
    claims = pt.Claims(["bathrooms >= 2", "rooms >= 7"])
    return pt.Listener(prior, epsilon=0.1, task=task, vocabulary=claims)


def test_games_on_a_raw_table_are_solved_and_saved(sales_buyer, tmp_path):
    large = sales_buyer.prior.prob("living_area >= 1500")
    assert pt.persuade(sales_buyer.replace(vocabulary=None)).pay == pytest.approx(2 * large)
    found = pt.persuade(sales_buyer)
    pt.save(found, tmp_path / "found.nc")
    loaded = pt.load(tmp_path / "found.nc")
    assert pt.expected_pay(loaded.listener, loaded.speaker) == pytest.approx(2 * large)
    priced = pt.equilibrium(
        sales_buyer.replace(task=pt.EstimateTask("price")), price, truthful=True
    )
    assert priced.pay == pytest.approx(sales_buyer.prior.mean("price"))
    assert priced.gap < 1e-6


def test_disclosures_match_a_loop_over_the_rules(sales_buyer):
    ranked = pt.rank_disclosures(sales_buyer, knowing=True)
    assert len(ranked) == 5
    assert ranked["regret_trusting"].round(12).is_monotonic_increasing
    assert ranked.attrs["rules"]["may not claim rooms >= 7"] == {"banned": ["rooms >= 7"]}
    sales = pt.datasets.ames_sales()
    for label, rule in ranked.attrs["rules"].items():
        seller = pt.best_speaker(sales_buyer, truthful=True, **rule)
        regret = pt.expected_regret(sales_buyer, seller, rewards="task")["regret"].item()
        assert ranked.loc[label, "regret_trusting"] == pytest.approx(regret)
    # One who knows the game learns every claim that may be made, and acts on that share of rows.
    large = sales["living_area"] >= 1500
    for label, known in [("no rule", [2, 7]), ("may not claim rooms >= 7", [2, 0])]:
        share = large.groupby(
            [sales["bathrooms"] >= known[0], sales["rooms"] >= known[1]]
        ).transform("mean")
        assert ranked.loc[label, "pay_knowing"] == pytest.approx((share > 0.5).mean())
        assert ranked.loc[label, "regret_knowing"] == pytest.approx(-(share - 0.5).clip(0).mean())


def test_a_rule_that_leaves_nothing_to_say_is_left_out():
    prior = pt.IndependentPrior({"dry": 0.5})
    buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["dry"], baseline=0.6))
    with pytest.warns(pt.PalterWarning, match="may not claim dry"):
        assert len(pt.rank_disclosures(buyer, silence=False)) == 2
