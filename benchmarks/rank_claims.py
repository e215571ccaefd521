"""`rank_claims`: how it grows with a simulated table, and its cost beside a bare NumPy loop."""

import json
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import palter as pt

#: Linear growth with room for noise, the most gigabytes, and the most times a bare loop.
GROWTH, GIGABYTES, OVERHEAD = 13, 2, 5
EPSILON, SHUFFLES = 0.1, 200


def simulated(rows, columns):
    """One hidden quality drives measurements, prices, counts, grades and yes/no columns."""
    random = np.random.default_rng(0)
    quality, table = random.normal(size=rows), {}
    for number in range(columns):
        x = quality + random.normal(size=rows)
        grades = np.array(list("pqrstuv"))[x.round().clip(-3, 3).astype(int)]
        kinds = (x, (1e5 * np.exp(x / 3)).round(-2), x.round().clip(-2, 2) + 2, grades, x > 0)
        table[f"x{number}"] = pd.Series(kinds[number % 5])
        if number % 5 == 1:
            table[f"x{number}"] = table[f"x{number}"].mask(random.random(rows) < 0.1)
    return pd.DataFrame(table)


def peak():
    """The most gigabytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def fit_and_rank(table):
    task = pt.AcceptTask(["x0 >= 0"], baseline=0.5)
    listener = pt.Listener(pt.fit_prior(table, missing="allow"), epsilon=EPSILON, task=task)
    return pt.rank_claims(listener, table, shuffles=SHUFFLES)


def measure(rows, columns):
    """CPU seconds, and the gigabytes in all and beyond those that a tiny table takes."""
    fit_and_rank(simulated(100, 5))
    idle, table, start = peak(), simulated(rows, columns), time.process_time()
    fit_and_rank(table)
    return time.process_time() - start, peak(), peak() - idle


def in_a_new_process(rows, columns):
    command = [sys.executable, __file__, str(rows), str(columns)]
    seconds, total, added = json.loads(subprocess.check_output(command))
    print(f"{rows:,} rows × {columns} columns: {seconds:.2f} s, {total:.2f} GB ({added:.3f} added)")
    return np.array([seconds, total, added])


def bare(want, truths, shuffles=SHUFFLES):
    """The ranking's numbers. `truths` has a `[row, claim]` array for each column, NaN if empty."""
    random, prior, harms = np.random.default_rng(0), want.mean(), []
    true = [np.nan_to_num(each) for each in truths]
    filled = [np.where(np.isnan(each), np.nanmean(each, 0), each) for each in truths]
    columns = [
        np.hstack([t, EPSILON + (1 - 2 * EPSILON) * f]) for t, f in zip(true, filled, strict=True)
    ]
    sizes = np.hstack([each.sum(0).reshape(2, -1) for each in columns])
    for shuffle in range(1 + shuffles):
        # To shuffle the want against each column in turn is to shuffle each column, but cheaper.
        sums = [(random.permutation(want) if shuffle else want) @ each for each in columns]
        met, weighed = np.hstack([each.reshape(2, -1) for each in sums])
        shift, unmet = weighed / sizes[1] - prior, sizes[0] - met
        harms.append((unmet * shift.clip(0) + met * (-shift).clip(0)) / sizes[0])
        if not shuffle:
            misled = unmet * (shift > 0.05) + met * (shift < -0.05)
            regret = (unmet - met) * shift / sizes[0]
    harms = np.array(harms)
    z = (harms - harms.mean(0)) / harms.std(0)
    p = (1 + (z[1:].max(1)[:, None] >= z[0]).sum(0)) / (1 + shuffles)
    return np.array([sizes[0], misled, harms[0], regret, harms[1:].mean(0), p]).T


def truth_of(claim, sales):
    """The column that one of the default claims is about, and its truth in each row."""
    name, sign, value = [*claim.removeprefix("not ").split(" ", 2), "==", "True"][:3]
    cells = sales[name]
    if sign == "==" and cells.dtype.kind not in "if":
        true = (cells.astype(str) == value) != claim.startswith("not ")
    else:
        true = {">=": cells.ge, "<": cells.lt, "==": cells.eq}[sign](float(value))
    return name, true.astype(float).mask(cells.isna())


def quickest(job):
    times = []
    for _ in range(5):
        start, result = time.process_time(), job()
        times.append(time.process_time() - start)
    return min(times), result


def against_a_bare_loop():
    sales = pt.datasets.ames_sales()
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
    buyer = pt.Listener(pt.fit_prior(sales, missing="allow"), epsilon=EPSILON, task=task)
    ours, ranking = quickest(lambda: pt.rank_claims(buyer, sales, shuffles=SHUFFLES))
    claims, by_column = list(pt.Claims.from_table(sales, without=["living_area"])), {}
    for name, true in (truth_of(claim, sales) for claim in claims):
        by_column.setdefault(name, []).append(true)
    truths = [np.column_stack(each) for each in by_column.values()]
    theirs, numbers = quickest(lambda: bare((sales["living_area"] >= 1500).to_numpy(float), truths))
    found = ranking.loc[claims].to_numpy()
    np.testing.assert_allclose(found[:, :4], numbers[:, :4], atol=1e-9)
    np.testing.assert_allclose(found[:, 4], numbers[:, 4], rtol=0.4)  # other shuffles
    print(f"{len(claims)} claims about the sales: {ours:.3f} s, and a bare loop {theirs:.3f} s")
    return ours / theirs


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(print(json.dumps(measure(*map(int, sys.argv[1:])))))
    large = in_a_new_process(100_000, 50)
    rows, columns = large / in_a_new_process(10_000, 50), large / in_a_new_process(100_000, 5)
    results = {
        "ten times the rows, time": (rows[0], GROWTH),
        "ten times the rows, memory added": (rows[2], GROWTH),
        "ten times the columns, time": (columns[0], GROWTH),
        "ten times the columns, memory added": (columns[2], GROWTH),
        "100,000 × 50, GB": (large[1], GIGABYTES),
        "against a bare loop": (against_a_bare_loop(), OVERHEAD),
    }
    for name, (measured, target) in results.items():
        print(f"{name}: {measured:.2f}, against a target of at most {target}")
    sys.exit(any(measured > target for measured, target in results.values()))
