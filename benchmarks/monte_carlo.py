"""Monte Carlo on the Ames houses: ten times the samples, against time and peak memory."""

import resource
import sys
import time

import torch

import palter as pt


def measured(listener, samples, reduced):
    start = time.process_time()
    pt.expected_regret(
        listener,
        pt.NoisySpeaker(lie=0.1, omit=0.3),
        method="monte_carlo",
        samples=samples,
        progress=False,
        variance_reduction=reduced,
    )
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    torch.set_num_threads(1)
    task = pt.AcceptTask(["many_bedrooms", "big_lot", "quiet"], baseline=0.7)
    buyer = pt.Listener(pt.fit_prior(pt.datasets.ames()), epsilon=0.1, task=task)
    missed = False
    for reduced in (False, True):
        runs = (measured(buyer, n, reduced) for n in (10**6, 10**6, 10**7))
        _, (short, before), (long, after) = runs
        print(f"variance_reduction={reduced}: {short:.2f} s for a million samples")
        print(
            f"ten times as many: {long / short:.1f} times the time, {after / before:.2f} the memory"
        )
        missed |= not (long / short < 13 and after / before < 1.1)
    sys.exit(missed)
