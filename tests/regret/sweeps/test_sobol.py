"""Sobol indices against closed forms."""

import numpy as np
import pytest
import xarray as xr

import palter as pt

LISTENER = pt.Listener(pt.IndependentPrior({"a": 0.5, "b": 0.5}), epsilon=0.1)
UNIT = (0, 1)


def covers(result, name, expected):
    low, high = result[f"{name}_low"] - 1e-12, result[f"{name}_high"] + 1e-12
    return bool(((low <= expected) & (expected <= high)).all() and (high - low < 0.45).all())


def test_an_additive_case_and_an_idle_input():
    # The brier regret is 0.4 (x + y) − 0.24, and the variance of y is a quarter of that of x.
    def setup(x, y, idle):
        return {"speakers": pt.NoisySpeaker(lie={"a": x, "b": y})}

    bounds = {"x": UNIT, "y": (0, 0.5), "idle": UNIT}
    result = pt.sensitivity(setup, bounds, listener=LISTENER, samples=200)
    np.testing.assert_allclose(result["outcome"], 0.4 * result["value"][:, :2].sum("input") - 0.24)
    assert covers(result, "first_order", [0.8, 0.2, 0])
    assert covers(result, "total", [0.8, 0.2, 0])
    assert result["total"].sel(input="idle") == pytest.approx(0, abs=1e-20)
    assert result["share_positive"] == pytest.approx(0.65, abs=4 * np.sqrt(0.65 * 0.35 / 512))
    assert result.attrs["points"] == 256 * 5


def test_an_interaction_with_epsilon_as_an_input():
    # The regret is (½ − ε)(2 lie − 1): a product of even numbers on (0, ½) and on (−1, 1).
    def setup(lie):
        return {"speaker": pt.NoisySpeaker(lie=lie)}

    bounds = {"epsilon": (0, 0.5), "lie": UNIT}
    result = pt.sensitivity(setup, bounds, listener=LISTENER, reward="marginal", samples=256)
    assert covers(result, "first_order", [0, 0.75])
    assert covers(result, "total", [0.25, 1])


def sole(lie):
    return {"listener": LISTENER, "speaker": pt.NoisySpeaker(lie=lie)}


def test_a_sole_input_and_a_checkpoint(tmp_path, monkeypatch):
    options = {"variable": "harm", "samples": 64, "checkpoint": tmp_path / "points.db"}
    options["reward"] = "marginal"
    result = pt.sensitivity(sole, {"lie": UNIT}, **options)
    assert covers(result.assign(total_low=result["total_low"].clip(0.8)), "total", 1)
    monkeypatch.setattr("palter.regret.sweeps.points.evaluate", None)
    xr.testing.assert_identical(pt.sensitivity(sole, {"lie": UNIT}, **options), result)
    pt.save(result, tmp_path / "result.nc")
    xr.testing.assert_equal(pt.load(tmp_path / "result.nc"), result)


def test_an_outcome_that_never_varies():
    with pytest.warns(pt.PalterWarning, match="is 0.56 throughout"):
        result = pt.sensitivity(lambda x: sole(1), {"x": UNIT}, samples=8)
    assert (result["total"].item(), result["share_positive"].item()) == (0, 1)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"lie": (0.5, 0.1)}, "bounds of 'lie'"),
        ({"lie": (0.5, 0.5)}, "bounds of 'lie'"),
        ({"lie": ()}, "bounds of 'lie'"),
        ({"lie": (0, np.inf)}, "bound of 'lie'"),
        ({}, "bounds is empty"),
        ({"lie": (0, 2)}, r"setup failed at lie=1\.\d+, with InputError"),
        ({"lye": UNIT}, "setup failed at lye="),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(pt.InputError, match=message):
        pt.sensitivity(sole, bounds, samples=8)
