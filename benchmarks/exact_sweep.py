"""The exact 21-value ε sweep of all five rewards, against plated Pyro enumeration.

Both sides get one thread and are timed in CPU seconds. Pyro is timed on a random sample of the
utterances and of ε, and scaled up. At k = 5 it does the whole job, to show that the two agree.
"""

import itertools
import resource
import subprocess
import sys
import time

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import TraceEnum_ELBO

import palter as pt

EPSILONS = np.linspace(0, 0.5, 21)
LIE, OMIT, WANTS, BASELINE = 0.1, 0.3, 3, 0.55
SPEEDUP, MEMORY_GB = 500, 1.0
PLATE = 500


def prior_table(k):
    return np.random.default_rng(0).dirichlet(np.ones(2**k))


def with_palter(k):
    names = [f"f{i}" for i in range(k)]
    task = pt.AcceptTask(names[:WANTS], baseline=BASELINE)
    listener = pt.Listener(pt.TablePrior(names, prior_table(k)), epsilon=0.1, task=task)
    result = pt.sweep(
        listener, pt.NoisySpeaker(lie=LIE, omit=OMIT), epsilon=EPSILONS, progress=False
    )
    assert result.attrs["method"] == "exact"
    return result["regret"].to_numpy()


class WithPyro:
    """A site for each feature, one fused factor, and a plate of utterances.

    One backward pass gives every posterior table, which is far quicker than `compute_marginals`.
    """

    def __init__(self, k):
        self.k, self.prior = k, torch.tensor(prior_table(k))
        self.half = torch.tensor(0.5, dtype=torch.float64)
        self.states = torch.tensor(list(itertools.product([0.0, 1.0], repeat=k))).double()
        self.utterances = torch.tensor(list(itertools.product([-1, 0, 1], repeat=k)))

    def model(self, log_likelihood):
        with pyro.plate("utterances", len(log_likelihood)) as row:
            index = 0
            for i in range(self.k):
                bit = pyro.sample(
                    f"f{i}", dist.Bernoulli(self.half), infer={"enumerate": "parallel"}
                )
                index = 2 * index + bit.long()
            pyro.factor("fused", self.prior.log()[index] + log_likelihood[row, index])

    def regrets(self, said, epsilon):
        """The part of each expected regret that these utterances contribute."""
        states, prior = self.states, self.prior
        stated = (said >= 0).double().sum(-1, keepdim=True)
        true = (said == 1).double() @ states.T + (said == 0).double() @ (1 - states).T
        false = stated - true
        logs = (true * np.log1p(-epsilon) + torch.xlogy(false, epsilon)).requires_grad_()
        loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(
            lambda: self.model(logs), lambda: None
        )
        (belief,) = torch.autograd.grad(-loss, logs)
        chances = true * np.log((1 - OMIT) * (1 - LIE)) + false * np.log((1 - OMIT) * LIE)
        mass = prior * (chances + (self.k - stated) * np.log(OMIT)).exp()
        shift, sign = (belief - prior) @ states, mass @ (2 * states - 1)
        gain = states[:, :WANTS].mean(-1) - BASELINE
        changed = (prior @ gain > 1e-12).double() - (belief @ gain > 1e-12).double()
        each = -(shift * sign).sum(0)
        whole, log = (mass * (prior - belief)).sum(), (mass * (prior / belief).log()).sum()
        return torch.stack([changed @ mass @ gain, whole, each.mean(), each[:WANTS].mean(), log])

    def sweep(self, utterances, epsilons):
        blocks = utterances.split(PLATE)
        return np.array([sum(self.regrets(said, e) for said in blocks) for e in epsilons])


def cpu_seconds(work, repeats):
    """The least of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak_gigabytes(k):
    subprocess.run([sys.executable, __file__, str(k)], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def main():
    memory = peak_gigabytes(12)
    small = WithPyro(5)
    np.testing.assert_allclose(with_palter(5), small.sweep(small.utterances, EPSILONS), atol=1e-9)
    peer, some_epsilons = WithPyro(10), EPSILONS[2::8]
    sample = peer.utterances[np.random.default_rng(0).choice(3**10, 10 * PLATE, replace=False)]
    scale = 3**10 / len(sample) * len(EPSILONS) / len(some_epsilons)
    slow = scale * cpu_seconds(lambda: peer.sweep(sample, some_epsilons), 3)
    fast, larger = (cpu_seconds(lambda k=k: with_palter(k), 5) for k in (10, 12))
    print(f"k = 10: palter {fast:.3f} s, Pyro {slow:.0f} s (scaled from 1/{scale:.0f} of the job)")
    print(f"        {slow / fast:.0f} times faster (target: {SPEEDUP})")
    print(f"k = 12: palter {larger:.2f} s, {memory:.2f} GB with imports (target: {MEMORY_GB:g})")
    return slow / fast >= SPEEDUP and memory < MEMORY_GB


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) > 1:
        with_palter(int(sys.argv[1]))
    else:
        sys.exit(not main())
