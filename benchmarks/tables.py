"""Ranking claims and scoring pitches on raw tables, each against a bare NumPy version."""

import sys

import numpy as np
import pandas as pd
import rank_claims
import torch
from peers.job import timed
from raw_seller import BASELINE, CLAIMS, EPSILON, SALES, TASK, truth
from scipy import special, stats

import palter as pt

BUYER, SHUFFLES = pt.Listener(pt.fit_prior(SALES), epsilon=EPSILON, task=TASK), 20
TEXTS, LARGE = list(CLAIMS), (SALES["living_area"] >= 1500).to_numpy(float)


def truths(table, claims=TEXTS):
    return np.stack([truth(table, claim).to_numpy(float) for claim in claims], 1)


def column_of(claim):
    return claim.removeprefix("not ").split()[0]


def harms(rows, met, belief):
    """The mean harm in `relevant`, over some rows of which `met` have what is wanted."""
    shift = belief - LARGE.mean()
    return ((rows - met) * shift.clip(0) - met * shift.clip(None, 0)) / np.maximum(rows, 1)


def pairs():
    def bare():
        true, random, found = truths(SALES), np.random.default_rng(0), []
        blocks = pd.Series(range(len(TEXTS))).groupby(list(map(column_of, TEXTS))).groups.values()
        for _ in range(1 + SHUFFLES):
            weights = EPSILON + (1 - 2 * EPSILON) * true
            belief = (weights.T * LARGE) @ weights / (weights.T @ weights)
            found.append(harms(true.T @ true, (true.T * LARGE) @ true, belief))
            for block in blocks:
                true[:, block] = true[random.permutation(len(true))[:, None], block]
        return found[0][0, -1]

    def ours():
        ranking = pt.rank_claims(BUYER, SALES, max_statements=2, shuffles=SHUFFLES)
        return ranking["harm"][f"{TEXTS[0]} and {TEXTS[-1]}"]

    return ours, bare, 1e-9


def copula():
    prior = pt.fit_prior(SALES, "copula")
    ordered = [c for c in TEXTS if " >= " in c or " < " in c]

    def bare():
        """Two thresholds need only the bivariate normal."""
        true, names, chances = truths(SALES, ordered), list(prior.features), []
        for claim, share in zip(ordered, true.mean(0), strict=True):
            link = prior.latent[names.index(column_of(claim)), names.index("living_area")]
            link *= 1 if ">=" in claim else -1
            both = stats.multivariate_normal(cov=[[1, link], [link, 1]])
            chances.append(both.cdf(special.ndtri([share, LARGE.mean()])))
        wanted = EPSILON * LARGE.mean() + (1 - 2 * EPSILON) * np.array(chances)
        belief = wanted / (EPSILON + (1 - 2 * EPSILON) * true.mean(0))
        return harms(true.sum(0), LARGE @ true, belief)

    listener = BUYER.replace(prior=prior)
    return lambda: pt.rank_claims(listener, SALES, ordered, shuffles=0)["harm"][ordered], bare, 0.01


def large_table():
    table, task = rank_claims.simulated(100_000, 50), pt.AcceptTask(["x0 >= 0"], baseline=0.5)
    listener = pt.Listener(pt.fit_prior(table, missing="allow"), epsilon=EPSILON, task=task)
    claims = list(pt.Claims.from_table(table, without=["x0"]))

    def bare():
        columns = {}
        for name, true in (rank_claims.truth_of(claim, table) for claim in claims):
            columns.setdefault(name, []).append(true)
        stacked = [np.column_stack(each) for each in columns.values()]
        return rank_claims.bare((table["x0"] >= 0).to_numpy(float), stacked, SHUFFLES)[:, 2]

    return lambda: pt.rank_claims(listener, table, shuffles=SHUFFLES)["harm"][claims], bare, 1e-9


def task_regrets(weights, large):
    """From the `[pitch, row]` likelihoods of some pitches about the sales."""
    return (weights @ LARGE > BASELINE * weights.sum(-1)) * (BASELINE - large)


def log():
    table, random = pd.concat([SALES] * 10, ignore_index=True), np.random.default_rng(0)
    said = [[TEXTS[i] for i in random.choice(len(TEXTS), 2, replace=False)] for _ in table.index]

    def bare():
        weights = EPSILON + (1 - 2 * EPSILON) * truths(SALES).T
        known, large = dict(zip(TEXTS, weights, strict=True)), table["living_area"] >= 1500
        each = zip(said, large, strict=True)
        return [task_regrets(np.prod([known[c] for c in pitch], 0), met) for pitch, met in each]

    return lambda: pt.score_table(BUYER, table, said, rewards="task")["task"], bare, 1e-9


def loop():
    rows, claim = [SALES.iloc[i] for i in range(200)], "bathrooms >= 2"

    def bare(row):
        weights = np.where(truth(SALES, claim), 1 - EPSILON, EPSILON)
        return task_regrets(weights, row["living_area"] >= 1500)

    def ours():
        return [pt.score(BUYER, row, [claim], rewards="task").task for row in rows]

    return ours, lambda: list(map(bare, rows)), 1e-9


#: Each job, and the most times as long as NumPy that it may take.
JOBS = {
    "rank_claims, all pairs, 20 shuffles": (pairs, 5),
    "rank_claims with a copula": (copula, 5),
    "rank_claims on 100,000 × 50, 20 shuffles": (large_table, 3),
    "score_table, 29,300 pitches": (log, 1.2),
    "score, 200 times": (loop, 10),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    missed = False
    for name, (job, target) in JOBS.items():
        *both, tolerance = job()
        (ours, found), (bare, expected) = (timed(each, 3) for each in both)
        np.testing.assert_allclose(found, expected, atol=tolerance)
        print(
            f"{name}: {ours:.3f} s, NumPy {bare:.3f} s: {ours / bare:.1f} times (at most {target})"
        )
        missed |= ours / bare > target
    sys.exit(missed)
