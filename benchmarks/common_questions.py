"""The questions that users ask most, each as a ratio of CPU time to something plain.

Every pair of calls that should give the same numbers is checked to do so.
"""

import resource
import subprocess
import sys

import numpy as np
import torch
from peers import job

import palter as pt

NOISY = pt.NoisySpeaker(lie=job.LIE, omit=job.OMIT)
QUIET = {"progress": False}
TAILS = ["regret", "harm", "p_deceptive", "p_misleading_truth"]


def bare_tails(k):
    """The tails of the decision as mode products in NumPy, in O(3^k) for each ε."""
    prior, gain = job.prior_table(k), job.states(k)[:, :3].mean(1) - 0.55
    real = job.channel(job.LIE, job.OMIT)

    def products(table, matrix):
        for _ in range(k):
            table = table.reshape(2, -1).T @ matrix
        return table.ravel()

    accepts = prior @ gain > 0
    regret = gain if accepts else -gain
    totals = [products(prior * each, real) for each in (regret, regret.clip(0), regret > 0)]
    totals = np.stack([*totals, products(prior * (regret > 0), real * (job.channel(0, 0.5) > 0))])
    expected = (products(prior * gain, job.channel(each, 0.5)) for each in job.EPSILONS)
    return np.array([totals @ ((each > 0) != accepts) for each in expected]).T


def tails(k):
    names, table = [f"x{i}" for i in range(k)], job.prior_table(k)

    def work():
        task = pt.AcceptTask(names[:3], baseline=0.55)
        listener = pt.Listener(pt.TablePrior(names, table), epsilon=0.1, task=task)
        options = {"rewards": "task", "tails": True, "method": "exact"}
        return pt.sweep(listener, NOISY, epsilon=job.EPSILONS, **options, **QUIET)

    (ours, found), (bare, wanted) = job.timed(work, 9), job.timed(lambda: bare_tails(k), 9)
    np.testing.assert_allclose(found[TAILS].to_dataarray().squeeze(), wanted, rtol=0, atol=1e-9)
    return ours / bare


def learned():
    """A channel fit, and the regret of a buyer who assumes it, each against a plain sweep."""
    task = pt.AcceptTask(["large", "quiet"], baseline=0.7)
    buyer = pt.Listener(pt.fit_prior(pt.datasets.ames()), epsilon=0.1, task=task)
    log = pt.simulate(buyer.prior, pt.SelfServingSpeaker(prefers=True, lie=0.2, omit=0.6), 2000)
    options = {"rewards": ["task", "marginal"], **QUIET}
    plain, _ = job.timed(lambda: pt.sweep(buyer, NOISY, epsilon=job.EPSILONS, **options), 9)
    fits = []
    fitting, _ = job.timed(lambda: fits.append(pt.fit_speaker(*log, "channel", **QUIET)), 3)

    def wary(**more):
        speaker = fits[-1].speaker if more else fits.pop(0).speaker
        return pt.expected_regret(buyer.replace(assumes=speaker), NOISY, **options, **more)

    hearing, found = job.timed(wary, 2)
    np.testing.assert_allclose(found["regret"], wary(engine="exact")["regret"], rtol=0, atol=1e-9)
    return fitting / plain, hearing / plain


def setup(rho, baseline, epsilon=0.1):
    probs = {"a": 0.4, "b": 0.5, "c": 0.6}
    prior = pt.IsingPrior.from_moments(probs, {("a", "b"): rho, ("b", "c"): 0.3})
    task = pt.AcceptTask(["b", "c"], baseline=baseline)
    return {"listener": pt.Listener(prior, epsilon=epsilon, task=task)}


def sobol_indices():
    bounds = {"rho": (-0.5, 0.7), "baseline": (0.3, 0.8), "epsilon": (0, 0.5), "lie": (0, 0.5)}
    points = []

    def both(lie, **inputs):
        points.append(inputs | {"lie": lie})
        return setup(**inputs) | {"speaker": pt.NoisySpeaker(lie=lie, omit=job.OMIT)}

    ours, found = job.timed(lambda: pt.sensitivity(both, bounds, samples=128, **QUIET), 2)
    once = points[: found.attrs["points"]]
    return ours / job.timed(lambda: [both(**point) for point in once], 2)[0]


def small_problems():
    over = {"rho": np.linspace(-0.5, 0.7, 20), "baseline": np.linspace(0.31, 0.79, 20)}
    options = {"speakers": NOISY, "epsilon": job.EPSILONS, "tails": True, **QUIET}
    own, _ = job.timed(lambda: [setup(r, b) for r in over["rho"] for b in over["baseline"]], 3)
    ours, found = job.timed(lambda: pt.sweep(setup=setup, over=over, **options), 3)
    alone = pt.sweep(setup(over["rho"][3], over["baseline"][11])["listener"], **options)
    together = found.isel(rho=3, baseline=11)[TAILS].to_dataarray()
    np.testing.assert_allclose(together, alone[TAILS].to_dataarray(), rtol=0, atol=1e-9)
    return ours / own


def long_conversation():
    houses = pt.datasets.ames()
    task = pt.AcceptTask(["large", "quiet"], baseline=0.7)
    buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.4, task=task)
    said = [{name: True} for name in list(houses) * 25]
    short, long = (
        job.timed(lambda n=n: pt.score(buyer, houses.iloc[8], *said[:n]), 5)[0] for n in (20, 200)
    )
    return long / short


def starting():
    """`palter --help` against a bare start of Python that imports argparse."""

    def seconds(*arguments):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    calls = [("-m", "palter", "--help"), ("-c", "import argparse")]
    ours, bare = (min(seconds(*call) for _ in range(9)) for call in calls)
    return ours / bare


def main():
    fitting, hearing = learned()
    checks = [
        ("exact tails of the decision, k = 8, against a bare loop", tails(8), 20),
        ("exact tails of the decision, k = 12, against a bare loop", tails(12), 2),
        ("a channel fit, against a plain sweep", fitting, 20),
        ("a listener who assumes that fit, against a plain sweep", hearing, 50),
        ("400 small problems, against their own setup", small_problems(), 2),
        ("sensitivity, against its own setup", sobol_indices(), 2),
        ("200 turns, against 20", long_conversation(), 15),
        ("palter --help, against a bare start", starting(), 3),
    ]
    for what, ratio, target in checks:
        print(f"{what}: {ratio:.2g} times, with a target of at most {target}")
    return all(ratio <= target for _, ratio, target in checks)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(not main())
