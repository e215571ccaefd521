"""Interpolation gives a function's own values, from few evaluations."""

import pytest
import torch

from palter._algebra.tensors import normal, seeded
from palter.inference.sampling.interpolation import interpolated


@pytest.mark.parametrize(
    ("function", "names", "most"),
    [
        (lambda x: x.sigmoid().log(), "x", 200),
        (lambda x, y: (x * y / 20).exp(), "xy", 300),
        (lambda x: (x - 0.3).abs(), "x", 600),
        (lambda x: x.clamp(min=0).log(), "x", 5000),
    ],
    ids=["smooth", "two numbers", "a kink", "impossible below 0"],
)
def test_the_values_are_the_functions_own(function, names, most):
    calls = []

    def counted(sites):
        calls.append(len(sites["x"]))
        return function(**sites)

    with seeded(0):
        sites = {name: normal(4000, 1) for name in names}
    torch.testing.assert_close(interpolated(counted)(sites), function(**sites), atol=1e-7, rtol=0)
    assert sum(calls) <= most
