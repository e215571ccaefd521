"""The seller who picks the best true claims about the raw sales, against bare NumPy.

Both sides get one thread, start from the table, and end with the buyer's expected task regret,
which is checked to agree. The bare version finds only whether some pitch sells each house, where
palter also lists every pitch that ties.
"""

import operator
import sys

import numpy as np
import pandas as pd
import torch
from peers.job import timed

import palter as pt

SALES = pt.datasets.ames_sales().drop(columns="frontage")
CLAIMS = pt.Claims.from_table(SALES, without=["living_area"])
EPSILON, BASELINE = 0.1, 0.6
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=BASELINE)
SIGNS = {">=": operator.ge, "<": operator.lt, "==": operator.eq}
MOST_RATIO, MOST_GROWTH, MOST_FITTED = 5, 13, 8


def with_palter(table, budget):
    buyer = pt.Listener(pt.fit_prior(table, "rows"), epsilon=EPSILON, task=TASK, vocabulary=CLAIMS)
    seller = pt.best_speaker(buyer, truthful=True, budget=budget)
    return pt.expected_regret(buyer, seller, rewards="task", progress=False)["regret"].item()


def truth(table, claim):
    if " " not in claim.removeprefix("not "):
        return table[claim.removeprefix("not ")] != claim.startswith("not ")
    name, sign, value = claim.split(" ", 2)
    return SIGNS[sign](table[name], float(value) if value[0].isdigit() else value)


def with_numpy(table, budget):
    true = np.stack([truth(table, claim).to_numpy(bool) for claim in CLAIMS])
    true = np.stack([~true, true], 1).reshape(-1, len(table))  # each claim denied and asserted
    gain = (table["living_area"].to_numpy() >= 1500) - BASELINE
    weights, can_say = np.where(true, 1 - EPSILON, EPSILON), true.astype(np.float32)
    claim = np.arange(len(true)) // 2
    sold = true[weights @ gain > 0].any(0)

    def sold_by_two_more(first, gains, rows):
        sells = (weights[first:] * gains) @ weights[first:].T > 0
        sells &= claim[first:, None] < claim[first:]
        said = can_say[first:, rows]
        return ((sells.astype(np.float32) @ said) * said).any(0)

    if budget >= 2:
        sold[~sold] = sold_by_two_more(0, gain, ~sold)
    for one in range(len(true)) if budget >= 3 else ():
        rows = ~sold & true[one]
        sold[rows] = sold_by_two_more(2 * claim[one] + 2, gain * weights[one], rows)
    return -(gain * sold).mean()


def larger(times):
    """The sales many times over, with each number moved a little so that no row repeats."""
    table, random = pd.concat([SALES] * times, ignore_index=True), np.random.default_rng(0)
    for name in ("price", "living_area", "lot_area", "basement_area"):
        table[name] = (table[name] * random.uniform(0.8, 1.2, len(table))).round()
    return table


def assuming_a_fit(table):
    """The seconds for a buyer who assumes a fitted seller of three claims, and for a known one."""
    claims, prior = pt.Claims(list(CLAIMS)[:6:2]), pt.fit_prior(table, "rows")
    seller = pt.NoisySpeaker(lie=0.1, omit=0.3, vocabulary=claims)
    fit = pt.fit_speaker(*pt.simulate(prior, seller, 500), "channel", vocabulary=claims)

    def regret(assumed):
        buyer = pt.Listener(pt.fit_prior(table, "rows"), assumes=assumed, task=TASK)
        return pt.expected_regret(buyer, seller, progress=False)

    return timed(lambda: regret(fit.speaker), 2)[0], timed(lambda: regret(seller), 2)[0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    missed = False
    for budget in (1, 2, 3):
        (ours, found), (bare, expected) = (
            timed(lambda each=each, budget=budget: each(SALES, budget), 5)
            for each in (with_palter, with_numpy)
        )
        assert abs(found - expected) < 1e-10
        missed |= ours / bare > MOST_RATIO
        print(f"budget {budget}: palter {ours:.3f} s, NumPy {bare:.3f} s, {ours / bare:.1f} times")
    once, ten = (timed(lambda t=t: with_palter(t, 2), 2)[0] for t in (larger(2), larger(20)))
    print(f"ten times the rows: {ten / once:.1f} times as long (target: at most {MOST_GROWTH})")
    fitted, known = assuming_a_fit(larger(7))
    print(f"assuming a fit, 20,510 rows: {fitted:.2f} s, {fitted / known:.1f} times a known seller")
    print(f"targets: at most {MOST_RATIO} times NumPy, and {MOST_FITTED} times a known seller")
    sys.exit(missed or ten / once > MOST_GROWTH or fitted / known > MOST_FITTED)
