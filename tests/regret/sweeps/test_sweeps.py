"""Monte Carlo, and grids."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import palter as pt
from palter.regret import monte_carlo

import zoo

BUYER = zoo.ames_buyer()
SELLER = pt.SelfServingSpeaker(prefers=True, lie=0.8, omit=0.25)
SAMPLED = {"method": "monte_carlo", "samples": 2000}


@pytest.mark.slow
def test_the_95_percent_interval_covers_the_exact_value():
    speaker = pt.SpeakerPopulation([SELLER, pt.NoisySpeaker(lie=0.1, omit=0.5)], [0.7, 0.3])
    exact = pt.expected_regret(BUYER, speaker, method="exact", tails=True)
    runs = [pt.expected_regret(BUYER, speaker, seed=s, tails=True, **SAMPLED) for s in range(200)]
    runs = xr.concat(runs, "seed")
    low, high = stats.binom.interval(0.9999, 200, 0.95)
    for name in ["regret", "harm", "p_deceptive"]:
        covered = (abs(runs[name] - exact[name]) <= 1.96 * runs[f"{name}_se"]).sum("seed")
        # An error that is held up by what a sample could have missed never varies, and covers more.
        at_floor = runs[f"{name}_se"].std("seed") < 1e-12
        assert ((low <= covered) & ((covered <= high) | at_floor)).all(), covered.values


def test_a_seed_fixes_the_result_whatever_the_batch(monkeypatch):
    first = pt.expected_regret(BUYER, SELLER, seed=None, **SAMPLED)
    monkeypatch.setattr(monte_carlo, "_BATCH_ENTRIES", 5000)
    xr.testing.assert_allclose(pt.expected_regret(BUYER, SELLER, seed=first.seed, **SAMPLED), first)
    assert not first.equals(pt.expected_regret(BUYER, SELLER, seed=first.seed + 1, **SAMPLED))


def test_cells_share_their_random_numbers():
    def setup(lie):
        return {"speaker": pt.NoisySpeaker(lie=lie, omit=0.5)}

    grid = {"setup": setup, "over": {"lie": [0.2, 0.201]}, "epsilon": [0.1, 0.2]}
    result = pt.sweep(BUYER, **grid, **SAMPLED)
    alone = pt.expected_regret(BUYER.replace(epsilon=0.2), **setup(0.2), **SAMPLED)
    np.testing.assert_allclose(result["regret"].sel(lie=0.2, epsilon=0.2), alone["regret"])
    gap = result["regret"].diff("lie") - pt.sweep(BUYER, **grid)["regret"].diff("lie")
    assert (abs(gap) < 0.5 * result["regret_se"]).all()


def test_sampling_stops_at_the_target_error():
    result = pt.expected_regret(BUYER, SELLER, method="monte_carlo", rewards="task", target_se=1e-3)
    assert 0.7e-3 < result["regret_se"].item() <= 1e-3
    with pytest.warns(pt.PalterWarning, match="Raise samples"):
        pt.expected_regret(BUYER, SELLER, target_se=1e-6, **SAMPLED)


def test_an_infinite_regret_has_no_sampling_error():
    log = pt.expected_regret(BUYER.replace(epsilon=0), SELLER, **SAMPLED).sel(reward="log")
    assert (log["regret"], log["regret_se"]) == (np.inf, 0)


@pytest.mark.parametrize("method", ["exact", "monte_carlo"])
def test_impossible_utterances_are_counted_with_one_warning(method):
    listener = pt.Listener(pt.IndependentPrior({"a": 1.0}), epsilon=0)
    speakers = {"a": pt.NoisySpeaker(lie=1), "b": pt.NoisySpeaker(lie=1)}
    with pytest.warns(pt.PalterWarning, match="impossible") as caught:
        result = pt.sweep(listener, speakers, epsilon=[0, 0.1], method=method)
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_allclose(result["impossible"], [[1, 0], [1, 0]])
    np.testing.assert_allclose(result["regret"], 0, atol=1e-12)


def test_a_grid_is_its_points():
    def setup(rho, cost):
        world = pt.IsingPrior.from_moments({"baths": 0.5, "beds": 0.5}, {("baths", "beds"): rho})
        task = pt.AcceptTask(wants={"beds": True}, baseline=cost)
        return {"listener": pt.Listener(world, epsilon=0.1, task=task)}

    over = {"rho": np.linspace(0, 0.9, 3), "cost": {"low": 0.2, "high": 0.6}}
    speakers = {"liar": SELLER, "honest": pt.NoisySpeaker(omit=0.5)}
    result = pt.sweep(speakers=speakers, setup=setup, over=over, epsilon=[0.1, 0.3], tails=True)
    assert result["harm"].dims == ("rho", "cost", "speaker", "epsilon", "reward")
    assert result.attrs["method"] == "exact"
    assert result.attrs["version"] == pt.__version__
    alone = pt.expected_regret(setup(0.45, 0.6)["listener"], speakers["honest"], tails=True)
    point = result.sel(rho=0.45, cost="high", speaker="honest", epsilon=0.1, drop=True)
    xr.testing.assert_allclose(point, alone)


def test_auto_samples_when_exact_is_out_of_reach():
    listener = pt.Listener(pt.IndependentPrior({f"f{i}": 0.5 for i in range(21)}), epsilon=0.1)
    speaker = pt.NoisySpeaker(lie=0.1, omit=0.5)
    result = pt.expected_regret(listener, speaker, samples=3, engine="exact")
    assert result.attrs["method"] == "monte_carlo"
    assert result["reward"].values.tolist() == ["marginal", "log"]
    with pytest.warns(pt.PalterWarning, match="Past 20 features"):
        pt.expected_regret(listener, speaker, samples=2, rewards="belief", engine="exact")


def test_long_work_shows_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("palter._core.display._QUIET_SECONDS", 0)
    pt.expected_regret(BUYER, SELLER)  # to a file
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    pt.expected_regret(BUYER, SELLER, progress=False)
    assert not capsys.readouterr().err
    pt.expected_regret(BUYER, SELLER)
    assert "Expected regret" in capsys.readouterr().err


def test_importing_palter_loads_nothing_heavy_or_optional():
    heavy = {"arviz", "matplotlib", "openpyxl", "pooch"}
    code = f"import sys, palter; print(*{heavy} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()
