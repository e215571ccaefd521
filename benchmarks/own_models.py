"""A step of training against bare torch, and a sweep over a Pyro posterior against one draw."""

import sys

import pyro
import pyro.distributions as dist
import torch
from peers.job import timed
from peers.sales import CLAIMS, SALES, truth

import palter as pt

STEPS, MOST_FOR_A_STEP, DRAWS, MOST_FOR_DRAWS = 20, 3, 200, 20
EPSILON, INPUTS = 0.1, ["living_area", "rooms", "price"]
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=(0, 1))


def steps():
    """Each side's gradient of the regret. Bare torch has its tables of truths ready."""
    seen = torch.tensor(SALES[INPUTS].to_numpy(float))
    layers = torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, len(CLAIMS))
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(3, momentum=1), *layers).double()
    network(seen)
    network.eval()
    true = torch.stack([torch.tensor(truth(SALES, claim).to_numpy(bool)) for claim in CLAIMS], 1)
    large = torch.tensor((SALES["living_area"] >= 1500).to_numpy(float))
    buyer = pt.Listener(pt.fit_prior(SALES), epsilon=EPSILON, task=TASK, vocabulary=CLAIMS)
    seller = pt.TorchSpeaker(network, INPUTS, CLAIMS, truthful=True)

    def bare():
        logits = torch.nn.functional.pad(network(seen).masked_fill(~true, -torch.inf), (0, 1))
        weights = EPSILON + (1 - 2 * EPSILON) * true.double()
        beliefs = torch.cat([large @ weights / weights.sum(0), large.mean()[None]])
        losses = (beliefs - large[:, None]) ** 2 / 2
        return (logits.softmax(1) * (losses - losses[:, -1:])).sum(1).mean()

    def gradient(regret):
        for _ in range(STEPS):
            network.zero_grad()
            regret().backward()
        return network[-1].weight.grad

    ours, found = timed(lambda: gradient(lambda: pt.functional.regret(buyer, seller)), 3)
    theirs, expected = timed(lambda: gradient(bare), 3)
    torch.testing.assert_close(found, expected)
    return ours / STEPS, theirs / STEPS


def laptop():
    slope = pyro.sample("slope", dist.Normal(1 / 30, 0.01))
    cycles = pyro.sample("cycles", dist.LogNormal(6.0, 0.5))
    pyro.sample("battery", dist.Normal(95 - slope * cycles, 5.0))


def sweeps():
    """The time to make so many draws, and to sweep ε with each of them as the world."""
    slopes = {"slope": dist.Normal(1 / 30, 0.003).sample([1000])}
    prior = pt.PyroPrior(laptop, ["cycles", "battery"], posterior_samples=slopes)
    claims = pt.Claims([f"cycles < {bound}" for bound in (300, 400, 550, 700)])
    task = pt.AcceptTask(["battery >= 82"], baseline=(0, 1))
    buyer = pt.Listener(prior, epsilon=0, task=task, vocabulary=claims)

    def picks(listener):
        return pt.best_speaker(listener, truthful=True, budget=1)

    def sweep(n):
        epsilons = [each / 20 for each in range(11)]
        options = {"world": prior.draws(n), "rewards": "task", "progress": False}
        return pt.sweep(buyer, picks, epsilon=epsilons, **options)

    return timed(lambda: sweep(DRAWS), 1)[0], timed(lambda: sweep(1), 3)[0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    ours, bare = steps()
    print(
        f"a step: palter {1e3 * ours:.1f} ms, torch {1e3 * bare:.1f} ms: "
        f"{ours / bare:.1f} times (at most {MOST_FOR_A_STEP})"
    )
    many, one = sweeps()
    print(
        f"a sweep: {DRAWS} draws {many:.2f} s, one draw {one:.2f} s: "
        f"{many / one:.1f} times (at most {MOST_FOR_DRAWS})"
    )
    sys.exit(ours / bare > MOST_FOR_A_STEP or many / one > MOST_FOR_DRAWS)
