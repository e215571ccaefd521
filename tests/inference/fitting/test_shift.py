"""The family of speakers who shade a reported value."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import palter as pt
from palter.inference.fitting.speakers.shift_family import ShiftFamily
from palter.inference.fitting.speech_log import Tables

VALUES = np.arange(61)


def channel(lie, shift, spread, clipped=False):
    """P(said | true) as `[true, said]`, with exponential tails about the shifted value."""
    line = np.arange(-200, 260) if clipped else VALUES
    weights = np.exp(-abs(line - VALUES[:, None] - shift) / spread)
    shaded = np.stack([np.bincount(line.clip(0, 60), row / row.sum()) for row in weights])
    return (1 - lie) * np.eye(61) + lie * shaded


def reports(table, n, seed=0):
    random = np.random.default_rng(seed)
    true = random.integers(61, size=n)
    said = (table[true].cumsum(1) < random.random((n, 1))).sum(1)
    return pd.DataFrame({"k": true}), pd.DataFrame({"k": said})


def test_the_family_is_a_rounded_laplace_on_uneven_and_unsorted_values():
    features = {"price": [4.0, 1.0, 2.0, 8.0], "grade": ["low", "mid", "high"]}
    family = ShiftFamily(features, ordered=["grade"])
    given = {"lie": 0.6, "omit": 0.2, "to_bound": 0.3, "shift_in_tenths": [3, -2], "spread": [2, 1]}
    sites = {name: torch.tensor(value, dtype=torch.float64) for name, value in given.items()}

    def by_hand(edges, true, said, centre, spread):
        if said is None:
            return 0.2
        cdf = stats.laplace(centre, spread).cdf(edges)
        clipped = np.diff([0, *cdf[1:-1], 1])[said]
        redrawn = np.diff(cdf)[said] / (cdf[-1] - cdf[0])
        return 0.8 * (0.4 * (said == true) + 0.6 * (0.3 * clipped + 0.7 * redrawn))

    prices, grades = sorted(features["price"]), features["grade"]
    rows = [(p, q, g, h) for p in range(4) for q in [None, *range(4)] for g, h in [(0, 2), (2, 2)]]
    wanted = [
        by_hand([0.5, 1.5, 3, 6, 10], p, q, prices[p] + 2.1, 2)
        * by_hand([-0.5, 0.5, 1.5, 2.5], g, h, g - 0.4, 1)
        for p, q, g, h in rows
    ]
    states = [{"price": prices[p], "grade": grades[g]} for p, _, g, _ in rows]
    said = [{"price": None if q is None else prices[q], "grade": grades[h]} for _, q, _, h in rows]
    speaker = family.speaker(sites)
    assert list(map(speaker.prob, states, said)) == pytest.approx(wanted)
    cases = family.cases(Tables.of(pd.DataFrame(states), said), None, None)
    logs = family.log_likelihood(cases)({name: each[None, None] for name, each in sites.items()})
    assert logs[0].exp().tolist() == pytest.approx(wanted)


@pytest.mark.parametrize("clipped", [False, True])
def test_it_comes_near_the_true_channel_and_beats_the_free_one(clipped):
    true = channel(0.4, 9, 4, clipped)
    log, held_out = reports(true, 1500), reports(true, 3000, seed=1)
    options = {"features": {"k": VALUES}, "draws": 50, "progress": False}
    fit, free = (pt.fit_speaker(*log, family, **options) for family in ("shift", "channel"))
    best = np.log(true[held_out[0]["k"], held_out[1]["k"]]).mean()
    assert best - 0.05 < fit.log_likelihood(*held_out).mean()
    assert free.log_likelihood(*held_out).mean() < best - 0.5
    summary = fit.summary()
    for name, value in {"lie": 0.4, "shift": 9, "spread": 4}.items():
        assert abs(summary.loc[name, "mean"] - value) < 4 * summary.loc[name, "sd"]
    assert (summary.loc["to_bound", "mean"] > 0.5) == clipped


def test_it_can_be_assumed_and_saved(tmp_path):
    true = channel(0.7, 10, 2)
    fit = pt.fit_speaker(*reports(true, 1500), "shift", draws=50, progress=False)
    pt.save(fit, tmp_path / "fit.nc")
    prior = pt.IndependentPrior({"k": dict.fromkeys(range(61), 1 / 61)})
    listener = pt.Listener(prior, assumes=pt.load(tmp_path / "fit.nc").speaker)
    # The estimate is 40 − lie × shift, whose standard error is 0.14 from 1,500 reports.
    found = pt.posterior(listener, {"k": 40}).mean("k")
    assert found == pytest.approx(np.average(VALUES, weights=true[:, 40]), abs=0.6)


@pytest.mark.slow
def test_it_pools_over_speakers():
    shifts = [2, 6, 10, 14]
    logs = [reports(channel(0.6, shift, 2), 150, shift) for shift in shifts]
    states, said = (pd.concat(each, ignore_index=True) for each in zip(*logs, strict=True))
    options = {"speaker_id": np.repeat(range(4), 150), "method": "svi", "progress": False}
    found = pt.fit_speaker(states, said, "shift", **options).idata["posterior"]["shift_by_speaker"]
    # Each person shades 90 reports, which give its shift a standard error of 2 / √90.
    assert found.mean(["chain", "draw"]).values == pytest.approx(shifts, abs=4 * 2 / 90**0.5)


@pytest.mark.slow
def test_values_need_an_order():
    grades = pd.DataFrame({"grade": ["low", "mid", "high"] * 20})
    with pytest.raises(pt.InputError, match=r"needs ordered values, but 'grade'.*pd.Categorical"):
        pt.fit_speaker(grades, grades, "shift")
    with pytest.raises(pt.InputError, match="needs ordered values"):
        pt.fit_speaker(grades == "low", grades == "low", "shift")
    with pytest.raises(pt.TooLargeError, match="at most 500"):
        pt.fit_speaker(*reports(np.eye(61), 10), "shift", features={"k": range(1000)})
    ordered = grades.astype(pd.CategoricalDtype(["low", "mid", "high"], ordered=True))
    fit = pt.fit_speaker(ordered, grades.replace("low", "mid"), "shift", method="svi", steps=300)
    assert fit.summary().loc["shift", "mean"] > 0
