"""Palter's models under Pyro's own tools, and users' programs under palter's verbs."""

import math
import random

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO, config_enumerate
from scipy import integrate, stats

import palter as pt
from palter.models.tracing import integration, particles

import brute_force as bf
import zoo

SAID = [{"big": True, "roof": "slate"}, {"quiet": True}]


def sites(model, *args):
    trace = poutine.trace(model).get_trace(*args)
    return [name for name, node in trace.nodes.items() if node["type"] == "sample"]


@pytest.mark.parametrize("assumed", [None, "noisy", "population", "softmax"])
@pytest.mark.parametrize("prior", ["table", "independent"])
def test_pyro_finds_the_same_marginals_in_the_listeners_model(prior, assumed):
    how = {"assumes": zoo.SPEAKERS[assumed][0]} if assumed else {"epsilon": 0.2}
    listener = pt.Listener(zoo.PRIORS[prior][0], **how)
    marginals = TraceEnum_ELBO(max_plate_nesting=0).compute_marginals(
        config_enumerate(lambda: listener.model(*SAID)), lambda: None
    )
    belief = pt.posterior(listener, *SAID)
    for name, values in zoo.FEATURES.items():
        got = marginals[name].log_prob(torch.arange(len(values))).exp()
        np.testing.assert_allclose(got, [belief.prob({name: value}) for value in values], atol=1e-7)


def test_sites_are_named_as_documented():
    family = pt.SpeakerPopulation.from_family(pt.NoisySpeaker, lie=dist.Beta(1.0, 4.0), omit=0.3)
    listener = pt.Listener(zoo.PRIORS["pyro"][0], assumes=family)
    assert sites(listener.model, *SAID) == [
        "rich",
        *zoo.FEATURES,
        "speaker/lie",
        "said/0",
        "said/1",
    ]


def test_a_model_can_be_conditioned():
    prior, twin = zoo.PRIORS["table"]
    data = {"big": torch.tensor(1), "roof": torch.tensor(2), "quiet": torch.tensor(0)}
    model = poutine.condition(pt.Listener(prior, epsilon=0.2).model, data)
    density = poutine.trace(model).get_trace({"roof": "tile"}).log_prob_sum().exp()
    assert density == pytest.approx(
        bf.prob(twin, {"big": True, "roof": "slate", "quiet": False}) * 0.1
    )


@pytest.mark.parametrize("name", zoo.SPEAKERS)
def test_a_speakers_model_draws_from_its_likelihood(name):
    (speaker, twin), state, n = zoo.SPEAKERS[name], zoo.STATES[3], 400
    likeliest = max(zoo.UTTERANCES, key=lambda said: bf.likelihood(twin, state, said))
    p = bf.likelihood(twin, state, likeliest)
    assert speaker.prob(state, likeliest, features=zoo.FEATURES) == pytest.approx(p)
    with poutine.seed(rng_seed=0):
        hits = sum(speaker.model(state, features=zoo.FEATURES) == likeliest for _ in range(n))
    assert abs(hits / n - p) <= 4 * math.sqrt(p * (1 - p) / n)


def quality():
    q = pyro.sample("quality", dist.Normal(0.0, 1.0))
    pyro.sample("a", dist.Bernoulli(logits=2 * q))
    pyro.sample("b", dist.Bernoulli(logits=q - 1))


def quality_unbatched():
    q = float(pyro.sample("quality", dist.Normal(0.0, 1.0)))
    pyro.sample("a", dist.Bernoulli(logits=2 * q))
    pyro.sample("b", dist.Bernoulli(logits=q - 1))


def quality_mixing_particles():
    q = pyro.sample("halves", dist.Normal(torch.zeros(2), 0.5**0.5).to_event(1)).sum()
    pyro.sample("a", dist.Bernoulli(logits=2 * q))
    pyro.sample("b", dist.Bernoulli(logits=q - 1))


def quality_integral(state, times=lambda q: 1):
    def density(q):
        a, b = stats.logistic.cdf([2 * q, q - 1])
        return stats.norm.pdf(q) * [1 - a, a][state["a"]] * [1 - b, b][state["b"]] * times(q)

    return integrate.quad(density, -9, 9)[0]


PAIRS = bf.states({"a": [False, True], "b": [False, True]})
EXACT = pt.TablePrior(["a", "b"], [quality_integral(state) for state in PAIRS])


@pytest.mark.parametrize(
    ("model", "samples"),
    [(quality, None), (quality_unbatched, 400), (quality_mixing_particles, 400)],
)
def test_a_continuous_site_is_integrated_within_its_error(model, samples):
    prior = pt.PyroPrior(model, ["a", "b"], samples=samples)
    assert prior.approximate
    for state in PAIRS:
        assert abs(prior.prob(state) - EXACT.prob(state)) < 4.5 * prior.prob_se(state) < 0.1


def test_the_particles_error_is_calibrated():
    priors = [pt.PyroPrior(quality, ["a", "b"], samples=500, seed=seed) for seed in range(60)]
    misses = np.array([prior.prob(PAIRS[3]) - EXACT.prob(PAIRS[3]) for prior in priors])
    errors = np.array([prior.prob_se(PAIRS[3]) for prior in priors])
    # Each mean square is close to a χ² of 60 degrees or more, whose relative error is √(2/60).
    assert abs(np.log((misses**2).mean() / (errors**2).mean())) < 3.5 * math.sqrt(2 / 60)


def test_a_gaussian_copula():
    def copula():
        z = pyro.sample(
            "z", dist.MultivariateNormal(torch.zeros(2), torch.tensor([[1, 0.6], [0.6, 1]]))
        )
        return {
            name: pyro.deterministic(name, (z[..., i] > 0).float()) for i, name in enumerate("ab")
        }

    prior = pt.PyroPrior(copula)
    expected = 1 / 4 + math.asin(0.6) / (2 * math.pi)
    assert abs(prior.prob(PAIRS[3]) - expected) < 4.5 * prior.prob_se(PAIRS[3]) < 0.03


def test_hidden_vectors_plates_and_observations_are_summed_exactly():
    def model():
        with pyro.plate("faults", 3):
            faults = pyro.sample("fault", dist.Bernoulli(0.2))
        pyro.sample("survey", dist.Bernoulli(0.5 if faults[0] else 0.0), obs=torch.tensor(1.0))
        pyro.deterministic("sound", faults.sum() < 2)

    prior = pt.PyroPrior(model, ["sound"])
    assert not prior.approximate
    assert prior.prob({"sound": True}) == pytest.approx(0.8**2, abs=1e-12)
    assert (prior.hidden(50)["fault[0]"] == 1).all()


def test_a_belief_knows_the_hidden_site():
    listener = pt.Listener(pt.PyroPrior(quality, ["a", "b"]), epsilon=0)
    draws = pt.posterior(listener, PAIRS[3]).hidden(4000)["quality"]
    expected = quality_integral(PAIRS[3], lambda q: q) / quality_integral(PAIRS[3])
    # Both the draws and the 20,000 weighted particles behind them add error.
    assert abs(draws.mean() - expected) < 4.5 * draws.std() * math.sqrt(2 / 4000)


def moody(state):
    candour = pyro.sample("candour", dist.Beta(3.0, 1.0))
    return {n: v for n, v in state.items() if pyro.sample(f"tells {n}", dist.Bernoulli(candour))}


def test_programs_with_continuous_sites_go_through_every_verb():
    """E[c²] = 0.6, E[c(1-c)] = 0.15 and E[(1-c)²] = 0.1 for c ~ Beta(3, 1)."""
    said = bf.utterances(EXACT.features)
    table = [[[0.1, 0.15, 0.6][len(u)] * bf.is_true(s, u) for u in said] for s in PAIRS]
    speakers = pt.PyroSpeaker(moody), pt.TableSpeaker(["a", "b"], said, table)
    task = pt.AcceptTask(["b"], baseline=0.4)
    priors = pt.PyroPrior(quality, ["a", "b"]), EXACT
    rough, exact = (pt.Listener(prior, epsilon=0.1, task=task) for prior in priors)

    def assert_close(got, error, expected):
        assert np.all(abs(np.array(got) - np.array(expected)) <= 4.5 * np.array(error) + 1e-12)
        assert 0 < np.max(error) < 0.05

    for engine in ["exact", "pyro"]:
        got = pt.sweep(rough, speakers[0], epsilon=[0.1, 0.3], engine=engine)
        expected = pt.sweep(exact, speakers[1], epsilon=[0.1, 0.3])
        assert_close(got["regret"], got["inference_se"].values, expected["regret"])
    assert "inference_se" not in expected
    got, expected = (
        pt.score(listener.replace(assumes=speaker), PAIRS[2], {"a": True})
        for listener, speaker in zip((rough, exact), speakers, strict=True)
    )
    assert_close(got.log, got.inference_se["log"], expected.log)
    states = pd.DataFrame(PAIRS)
    got, expected = (pt.score_table(each, states, states[["a"]]) for each in (rough, exact))
    assert_close(got["log"], got["log_inference_se"], expected["log"])
    got, expected = (pt.misleading_truths(e, states, reward="relevant") for e in (rough, exact))
    assert_close(got["regret"], got["inference_se"], expected["regret"])
    assert "approximate" in repr(pt.posterior(rough, {"a": True}))


def test_a_speaker_too_large_to_tabulate_is_run_instead(monkeypatch):
    monkeypatch.setattr(integration, "MAX_RUNS", 10)
    listener = pt.Listener(zoo.PRIORS["table"][0], epsilon=0.1)
    speaker = pt.PyroSpeaker(zoo.pitch_program)
    result = pt.expected_regret(listener, speaker, samples=2000)
    assert result.attrs["method"] == "monte_carlo"
    with pytest.raises(pt.TooLargeError, match="runs"):
        listener.replace(assumes=speaker)
    monkeypatch.undo()
    exact = pt.expected_regret(listener, speaker, method="exact")
    assert (abs(result["regret"] - exact["regret"]) < 4.5 * result["regret_se"]).all()


@pytest.mark.parametrize("stray", [random.random, lambda: torch.rand(()).item()])
def test_randomness_outside_sites_is_refused(stray):
    with pytest.raises(pt.InputError, match=r"outside pyro\.sample"):
        pt.PyroPrior(lambda: pyro.sample("a", dist.Bernoulli(stray())), ["a"])


def test_nothing_global_is_touched():
    def snapshot():
        legacy = np.random.get_state()  # noqa: NPY002
        generators = (
            torch.get_rng_state().tolist(),
            legacy[1].tolist(),
            legacy[2],
            random.getstate(),
        )
        flags = torch.get_default_dtype(), torch.is_grad_enabled(), dist.is_validation_enabled()
        return generators, flags, list(pyro.get_param_store())

    before = snapshot()
    family = pt.SpeakerPopulation.from_family(pt.NoisySpeaker, lie=dist.Beta(1.0, 4.0), samples=20)
    listener = pt.Listener(pt.PyroPrior(quality, ["a", "b"], samples=100), epsilon=0.1)
    for speaker in [family, pt.PyroSpeaker(moody, samples=100)]:
        pt.expected_regret(listener, speaker, method="monte_carlo", samples=100, engine="pyro")
    assert snapshot() == before


SLOPES = np.linspace(0.5, 2, 50)


def many_signs():
    q = pyro.sample("quality", dist.Normal(0.0, 1.0))
    return {
        f"x{i}": pyro.sample(f"x{i}", dist.Bernoulli(logits=a * q)) for i, a in enumerate(SLOPES)
    }


def test_fifty_signs_of_one_quality_match_quadrature():
    prior = pt.PyroPrior(many_signs, samples=4000)
    said = {f"x{i}": i % 4 > 0 for i in range(20)}
    q = np.linspace(-8, 8, 2001)
    yes = stats.logistic.cdf(SLOPES[:, None] * q)
    true = np.array([yes[i] if v else 1 - yes[i] for i, v in enumerate(said.values())])
    density = stats.norm.pdf(q) * (0.1 + 0.8 * true).prod(0)
    density /= density.sum()

    belief = pt.posterior(pt.Listener(prior, epsilon=0.1), said)
    last = {"x49": True}
    assert abs(belief.prob(last) - density @ yes[49]) < 4.5 * belief.prob_se(last) < 0.03
    draws = belief.hidden(500)["quality"]
    assert abs(draws.mean() - density @ q) < 4.5 * draws.std() * math.sqrt(1 / 500 + 1 / 1000)


READINGS = {
    "if": lambda a: 1.0 if a else 0.0,
    "arithmetic": lambda a: 1 - (1 - a),
    "comparison": lambda a: float(a == 1),
    "method": lambda a: a.float(),
    "torch": lambda a: torch.stack([a, a]).mean(),
    "constructor": lambda a: torch.tensor([a])[0],
    "numpy": lambda a: float(np.asarray(a)),
    "type": lambda a: a if torch.is_tensor(a) else 0.5,
    "text": lambda a: float("1" in f"{a}"),
    "repr": lambda a: float("1." in repr(a)),
}


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
def test_a_feature_that_the_program_reads_keeps_its_effect(read):
    def model():
        a = pyro.sample("a", dist.Bernoulli(0.25))
        pyro.sample("b", dist.Bernoulli(0.25 + 0.5 * read(a)))

    table = pt.PyroPrior(model, ["a", "b"]).table()
    np.testing.assert_allclose(table, np.array([9, 3, 1, 3]) / 16)


@pytest.mark.parametrize("many", [200_000, 10])
@pytest.mark.parametrize("engine", ["exact", "kronecker", "elimination", "mixture", "pyro"])
def test_particles_with_a_feature_that_depends_on_another(engine, many, monkeypatch):
    monkeypatch.setattr(particles, "_MANY", many)

    def model():
        q = pyro.sample("quality", dist.Beta(2.0, 2.0))
        a = pyro.sample("a", dist.Bernoulli(q))
        pyro.sample("b", dist.Bernoulli(q if a else 0.25))

    listener = pt.Listener(pt.PyroPrior(model, ["a", "b"], samples=1000), epsilon=0)
    belief = pt.posterior(listener, {"b": True}, engine=engine)
    # E[q²] = 0.3, and E[1 − q] / 4 = 0.125.
    assert abs(belief.prob({"a": True}) - 0.3 / 0.425) < 4.5 * belief.prob_se({"a": True}) < 0.1
