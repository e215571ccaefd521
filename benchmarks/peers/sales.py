"""The tables and claims of the benchmarks, for palter and for bare NumPy."""

import operator

import numpy as np
import pandas as pd

import palter as pt

SALES = pt.datasets.ames_sales().drop(columns="frontage")
CLAIMS = pt.Claims.from_table(SALES, without=["living_area"])
SIGNS = {">=": operator.ge, "<": operator.lt, "==": operator.eq}


def truth(table, claim):
    if " " not in claim.removeprefix("not "):
        return table[claim.removeprefix("not ")] != claim.startswith("not ")
    name, sign, value = claim.split(" ", 2)
    return SIGNS[sign](table[name], float(value) if value[0].isdigit() else value)


def simulated(rows, columns):
    """A table of measurements `x0`, `x1` and so on, any two of which have a correlation of 0.5."""
    random = np.random.default_rng(0)
    scores = random.standard_normal((rows, 1)) + random.standard_normal((rows, columns))
    return pd.DataFrame((100 + 10 * scores).round(1)).add_prefix("x")
