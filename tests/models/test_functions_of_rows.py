"""Functions and expressions that read several columns of the raw sales, against pandas."""

import numpy as np
import pytest

import palter as pt

SALES = pt.datasets.ames_sales().drop(columns="frontage")
PRIOR = pt.fit_prior(SALES, "rows")
CLAIM, TRUE = "bathrooms >= 2", (SALES.bathrooms >= 2).to_numpy()
CLAIMS = pt.Claims([CLAIM])
#: Asserts the claim where it is true, and denies it elsewhere.
HONEST = pt.NoisySpeaker(vocabulary=CLAIMS)
BUYER = pt.Listener(PRIOR, epsilon=0.1, vocabulary=CLAIMS)
GAIN = "120 * living_area - price"


def gain(state):
    return 120 * state["living_area"] - state["price"]


def is_cheap(state):
    return state["price"] / state["living_area"] < 110


def mean_after(values, holds):
    return np.average(values, weights=np.where(holds, 0.9, 0.1))


def believed(values):
    """The buyer's posterior mean in each row, having heard the honest seller."""
    return np.where(TRUE, mean_after(values, TRUE), mean_after(values, ~TRUE))


def assert_task_regrets(task, expected):
    buyer = BUYER.replace(task=task)
    assert expected.any()
    found = pt.score_table(buyer, SALES, [{CLAIM: each} for each in TRUE], rewards="task")
    np.testing.assert_allclose(found["task"], expected, rtol=1e-9, atol=1e-6)
    result = pt.expected_regret(buyer, HONEST, rewards="task")
    assert result.attrs["method"] == "exact"
    assert result["regret"].item() == pytest.approx(expected.mean(), rel=1e-9)


def test_the_probability_and_the_mean_of_a_function():
    belief = pt.posterior(BUYER, [CLAIM])
    assert PRIOR.prob(is_cheap) == pytest.approx(is_cheap(SALES).mean())
    assert PRIOR.prob_se(is_cheap) == 0
    assert PRIOR.mean(gain) == pytest.approx(gain(SALES).mean())
    assert belief.prob(is_cheap) == pytest.approx(mean_after(is_cheap(SALES), TRUE))
    assert belief.mean(gain) == pytest.approx(mean_after(gain(SALES), TRUE))


def test_a_function_that_reads_a_column_in_only_one_row():
    def rarely(state):
        return state["lot_area"] if state["price"] == SALES.price.max() else 0

    assert PRIOR.mean(rarely) == pytest.approx(SALES.lot_area[SALES.price.idxmax()] / len(SALES))


@pytest.mark.parametrize("given", [GAIN, gain])
@pytest.mark.parametrize("baseline", [None, 500])
def test_accepting_pays_the_gain(given, baseline):
    pay = gain(SALES).to_numpy() - (baseline or 0)
    expected = pay * (int(pay.mean() > 0) - (believed(pay) > 0))
    assert_task_regrets(pt.AcceptTask(gain=given, baseline=baseline), expected)


@pytest.mark.parametrize("given", [GAIN, gain])
def test_the_columns_of_a_gain_are_its_relevant_features(given):
    buyer = BUYER.replace(task=pt.AcceptTask(gain=given))
    assert set(pt.relevant_features(buyer)) == {"living_area", "price"}


def test_a_task_takes_wants_or_a_gain():
    with pytest.raises(pt.InputError, match="not both"):
        pt.AcceptTask(["quiet"], baseline=0.5, gain=GAIN)
    with pytest.raises(pt.InputError, match="give a gain="):
        pt.AcceptTask()


@pytest.mark.parametrize("given", ["price / living_area", lambda s: s["price"] / s["living_area"]])
def test_an_estimate_of_two_columns(given):
    value = (SALES.price / SALES.living_area).to_numpy()
    expected = (believed(value) - value) ** 2 - (value.mean() - value) ** 2
    assert_task_regrets(pt.EstimateTask(given), expected)


def test_a_payoff_of_two_columns():
    def payoff(state, action):
        return [0 * state["price"], gain(state), 0.3 * state["price"] - 55_000][action]

    pays = np.stack([payoff(SALES, action) for action in range(3)])
    chosen = np.argmax([believed(pay) for pay in pays], 0)
    expected = pays[pays.mean(1).argmax()] - pays[chosen, np.arange(len(SALES))]
    assert_task_regrets(pt.ChoiceTask(range(3), payoff), expected)


def test_a_claim_may_be_a_function():
    claims, cheap = pt.Claims({"cheap": is_cheap, "baths": CLAIM}), is_cheap(SALES)
    buyer = BUYER.replace(vocabulary=claims)
    weights = np.where(cheap, 0.1, 0.9) * np.where(TRUE, 0.9, 0.1)
    belief = pt.posterior(buyer, {"cheap": False, "baths": True})
    assert belief.mean("rooms") == pytest.approx(np.average(SALES.rooms, weights=weights))
    lies = pt.score_table(buyer, SALES, [["cheap"]] * len(SALES))["lies"]
    assert lies.tolist() == (~cheap).astype(int).tolist()


def test_a_sentence_may_read_two_columns():
    belief = pt.posterior(BUYER.replace(vocabulary={"A bargain": is_cheap}), "A bargain")
    assert belief.mean("rooms") == pytest.approx(mean_after(SALES.rooms, is_cheap(SALES)))


@pytest.mark.parametrize("goal", [GAIN, gain, lambda state: gain(state)])
def test_a_strategic_goal_of_two_columns(goal):
    seller = pt.StrategicSpeaker(BUYER, goal=goal, rationality=1e-3, lie_cost=500)
    value, row = gain(SALES), SALES[TRUE].iloc[0]
    utilities = np.array([value.mean(), mean_after(value, TRUE), mean_after(value, ~TRUE) - 500])
    weights = np.exp(1e-3 * utilities)
    found = [seller.prob(row, said) for said in ({}, {CLAIM: True}, {CLAIM: False})]
    np.testing.assert_allclose(found, weights / weights.sum())


def commission(state, action):
    return (action == "accept") * gain(state)


@pytest.mark.parametrize("goal", [commission, lambda state, action: commission(state, action)])
@pytest.mark.slow
def test_a_best_speakers_goal_of_two_columns(goal):
    buyer = BUYER.replace(task=pt.AcceptTask(["living_area >= 1500"], baseline=0.6))
    result = pt.expected_regret(buyer, pt.best_speaker(buyer, goal, truthful=True), rewards="task")
    # Only asserting the claim sells, and the seller does so where that is true and pays.
    sold = TRUE & (gain(SALES) > 0)
    assert result.attrs["method"] == "exact"
    assert result["regret"].item() == pytest.approx(
        (sold * (0.6 - (SALES.living_area >= 1500))).mean()
    )


class UsersOwnError(Exception):
    pass


def regret(speaker=HONEST, **changes):
    return pt.expected_regret(BUYER.replace(**changes), speaker)


USES = {
    "prob": PRIOR.prob,
    "mean": PRIOR.mean,
    "gain": lambda f: regret(task=pt.AcceptTask(gain=f)),
    "quantity": lambda f: regret(task=pt.EstimateTask(f)),
    "payoff": lambda f: regret(task=pt.ChoiceTask(["a", "b"], lambda s, a: f(s) * (a == "a"))),
    "claim": lambda f: pt.posterior(BUYER.replace(vocabulary=pt.Claims({"c": f})), ["c"]),
    "sentence": lambda f: pt.posterior(BUYER.replace(vocabulary={"c": f}), "c"),
    "strategic goal": lambda f: regret(pt.StrategicSpeaker(BUYER, goal=f)),
    "best goal": lambda f: regret(
        pt.best_speaker(BUYER.replace(task=pt.AcceptTask(gain=GAIN)), lambda s, a: f(s))
    ),
    "utility": lambda f: regret(pt.SoftmaxSpeaker(lambda s, u: float(f(s)), vocabulary=CLAIMS)),
}


@pytest.mark.parametrize("use", USES)
def test_a_users_exception_reaches_the_user(use):
    def faulty(state):
        if state["price"] > 500_000 and state["living_area"] > 3000:
            raise UsersOwnError
        return is_cheap(state)

    with pytest.raises(UsersOwnError):
        USES[use](faulty)
    with pytest.raises(pt.UnknownNameError, match="Did you mean 'price'"):
        USES[use](lambda state: state["living_area"] > state["prise"])
