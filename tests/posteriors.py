"""Checks of posterior draws, with tolerances from their Monte Carlo error."""

import numpy as np
import pytest


def assert_moments(fit, name, mean, sd):
    row = fit.summary().loc[name]
    error = sd / np.sqrt(min(row.get("ess", np.inf), fit.run.total))
    assert row["mean"] == pytest.approx(mean, abs=4.5 * error)
    # NUTS explores squares more slowly than means.
    assert row["sd"] == pytest.approx(sd, abs=4.5 * 1.5 * error)


def assert_recovers(fit, **truths):
    summary = fit.summary()
    for name, truth in truths.items():
        assert abs(summary.loc[name, "mean"] - truth) < 4 * summary.loc[name, "sd"], name


def grid_moments(values, logs):
    weights = np.exp(logs - logs.max())
    mean = (weights * values).sum() / weights.sum()
    return mean, np.sqrt((weights * (values - mean) ** 2).sum() / weights.sum())
