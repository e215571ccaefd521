"""Work in threads gives what it gives alone, and leaves the process as it was."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pyro
import pyro.distributions as dist
import pytest
import torch

import palter as pt

BUYER = pt.Listener(pt.IndependentPrior({"big": 0.3, "quiet": 0.6}), epsilon=0.2)


def house():
    pyro.sample("big", dist.Bernoulli(pyro.sample("share", dist.Beta(2.0, 3.0))))


def family(seed):
    lies = dist.Beta(2.0, 5.0)
    people = pt.SpeakerPopulation.from_family(pt.NoisySpeaker, lie=lies, samples=100, seed=seed)
    return [each.lie for each in people.speakers]  # not by pandas, which swaps the warning filters


def program(seed):
    return pt.PyroPrior(house, ["big"], samples=500, seed=seed).prob({"big": True})


def enumerated(seed):
    return pt.posterior(BUYER, {"big": True}, epsilon=seed / 20, engine="pyro").prob({"big": True})


def sampled(seed):
    options = {"method": "monte_carlo", "samples": 200, "seed": seed}
    return pt.expected_regret(BUYER, pt.NoisySpeaker(lie=0.3), **options).regret.values.tolist()


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_threads_agree_with_one_thread(frequent_switches):
    jobs = [(work, seed) for seed in range(6) for work in (family, program, enumerated, sampled)]
    alone = [work(seed) for work, seed in jobs]
    generator, filters = torch.get_rng_state(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: job[0](job[1]), jobs)) == alone
    assert torch.equal(torch.get_rng_state(), generator)
    assert warnings.filters == filters
