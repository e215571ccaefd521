"""The worst case against a general solver, and the forms that a sweep's nouns may take."""

import numpy as np
import pytest
import xarray as xr
from scipy import optimize, special

import palter as pt

import brute_force as bf
import zoo

PRIOR, TWIN = zoo.PRIORS["table"]
SPEAKER, SPOKEN = zoo.SPEAKERS["lying"]
LISTENER = pt.Listener(PRIOR, epsilon=0.15, task=zoo.TASKS["accept"][0])
SALES = pt.datasets.ames_sales()
CLAIMS = pt.Claims(["bathrooms >= 2", "frontage >= 80"])
BUYER = pt.Listener(
    pt.fit_prior(SALES, missing="allow"),
    epsilon=0.1,
    task=pt.AcceptTask(["living_area >= 1500"], baseline=0.5),
    vocabulary=CLAIMS,
)
SELLER = pt.SelfServingSpeaker(prefers=True)


@pytest.mark.parametrize("reward", ["task", "marginal"])
def test_against_a_convex_solver(reward):
    twins = TWIN, bf.epsilon(zoo.FEATURES, 0.15), zoo.TASKS["accept"][1]
    each = [bf.expected(*twins, [(s, 1)], SPOKEN, zoo.UTTERANCES) for s in zoo.STATES]
    regrets = np.array([one["regret"][reward] for one in each])
    world, twin = zoo.PRIORS["independent"]
    centre, radii = np.array([p for _, p in twin]), [0, 0.01, 0.1, 0.5, 20, np.inf]
    result = pt.worst_case(LISTENER, SPEAKER, radius=radii, reward=reward, world=world)
    np.testing.assert_allclose(result["state_regret"], regrets, atol=1e-12)
    np.testing.assert_allclose(
        result["regret"][[0, 4, 5]], [centre @ regrets, *[regrets.max()] * 2]
    )
    for radius in radii[1:4]:
        limits = [
            {"type": "eq", "fun": lambda q: q.sum() - 1},
            {"type": "ineq", "fun": lambda q, r=radius: r - special.rel_entr(q, centre).sum()},
        ]
        options = {"bounds": [(1e-12, 1)] * len(centre), "constraints": limits, "tol": 1e-12}
        solved = optimize.minimize(lambda q: -q @ regrets, centre, method="SLSQP", **options)
        assert result["regret"].sel(radius=radius) == pytest.approx(-solved.fun, abs=1e-6)
        worst = result["world"].sel(radius=radius).values
        assert special.rel_entr(worst, centre).sum() == pytest.approx(radius)
    assert result["roof"].values.tolist() == [state["roof"] for state in zoo.STATES]


def test_the_worst_rows_of_a_raw_table(tmp_path):
    result = pt.worst_case(BUYER, SELLER, radius=np.linspace(0, 3, 13), world=SALES)
    assert (result["regret"].diff("radius") >= 0).all()
    assert result["regret"][-1] == pytest.approx(0.5)
    state = "living_area <= 1499, frontage is empty, bathrooms >= 2"
    rows = SALES.query("living_area < 1500 and bathrooms >= 2")["frontage"].isna()
    assert result["centre"].sel(state=state) == pytest.approx(rows.sum() / len(SALES))
    pt.save(result, tmp_path / "worst.nc")
    xr.testing.assert_equal(pt.load(tmp_path / "worst.nc"), result)


def test_a_negative_radius():
    with pytest.raises(pt.InputError, match=r"radius.*-0.1"):
        pt.worst_case(LISTENER, SPEAKER, radius=[0, -0.1])


def test_a_table_as_the_world_is_the_mean_over_its_rows():
    rows = SALES.iloc[:300].assign(price=SALES["price"] + 1)
    said = [[c for c in CLAIMS if true[c]] for _, true in rows.pipe(truths).iterrows()]
    scored = pt.score_table(BUYER, rows, said)[["task", "marginal", "relevant"]]
    exact = pt.expected_regret(BUYER, SELLER, world=rows, tails=True)
    np.testing.assert_allclose(exact["regret"], scored.mean(), atol=1e-12)
    np.testing.assert_allclose(exact["p_misleading_truth"], (scored > 1e-9).mean(), atol=1e-12)
    sampled = pt.expected_regret(BUYER, SELLER, world=rows, method="monte_carlo", samples=5000)
    assert (abs(sampled["regret"] - exact["regret"]) <= 4.5 * sampled["regret_se"]).all()
    wide = BUYER.replace(task=pt.AcceptTask(["frontage >= 70"], baseline=0.6))
    with pytest.warns(pt.PalterWarning, match="Left out 490"):
        assert pt.expected_regret(wide, SELLER, world=SALES).attrs["left_out"] == 490


def truths(rows):
    return rows[[]].assign(**{claim: rows.eval(claim) for claim in CLAIMS})


def adapting(listener):
    return pt.best_speaker(listener, "max_regret", truthful=True)


def test_a_speaker_made_afresh_for_each_listener_and_epsilon(tmp_path):
    listeners = {"fitted": LISTENER, "naive": LISTENER.replace(prior=PRIOR.independent())}
    options = {"world": PRIOR, "tails": True}
    grid = {"epsilon": [0.05, 0.2, 0.4], "checkpoint": tmp_path / "sweep.db", **options}
    grid["checkpoint_tag"] = "first"
    result = pt.sweep(listeners, {"adapting": adapting, "fixed": SPEAKER}, **grid)
    assert result["regret"].dims == ("listener", "speaker", "epsilon", "reward")
    for label, listener in listeners.items():
        for epsilon in grid["epsilon"]:
            hearing = listener.replace(epsilon=epsilon)
            found = result.sel(listener=label, speaker="adapting", epsilon=epsilon, drop=True)
            xr.testing.assert_allclose(
                found, pt.expected_regret(hearing, adapting(hearing), **options)
            )
    again = pt.sweep(listeners, {"adapting": adapting, "fixed": SPEAKER}, **grid)
    xr.testing.assert_identical(again, result)
    with pytest.raises(pt.InputError, match="function returns"):
        pt.sweep(LISTENER, lambda listener: None, epsilon=[0.1])
