"""A Pyro program under a fitted posterior, with vector sites, and under Pyro's own handlers."""

import functools
import math
import random

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, TraceEnum_ELBO, config_enumerate
from pyro.infer.autoguide import AutoNormal
from pyro.optim import ClippedAdam
from scipy import stats

import palter as pt
from palter._core.tensors import seeded

DATA = torch.tensor([0.3, 1.9, 1.2, 0.8, 1.4])
# The conjugate posterior of `mu` is normal.
MEAN, SD = DATA.sum().item() / 6, 6**-0.5


def conjugate(data=None):
    mu = pyro.sample("mu", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", 1 if data is None else len(data)):
        pyro.sample("x", dist.Normal(mu, 1.0), obs=data)


def exact_samples(n=4000, seed=0):
    return {"mu": np.random.default_rng(seed).normal(MEAN, SD, n)}


def assert_predicts(prior, mean=MEAN, sd=SD):
    for bound in (0, 2):
        event, expected = f"x >= {bound}", stats.norm.sf(bound, mean, math.hypot(1, sd))
        assert abs(prior.prob(event) - expected) < 4.5 * prior.prob_se(event) < 0.08


@pytest.fixture
def store():
    with pyro.get_param_store().scope(), seeded(0):
        yield pyro.get_param_store()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_a_conjugate_model_gives_its_predictive_and_its_spread(method, store):
    if method == "svi":
        guide, elbo = AutoNormal(conjugate), Trace_ELBO(num_particles=200, vectorize_particles=True)
        svi = SVI(conjugate, guide, ClippedAdam({"lr": 0.1, "lrd": 0.992}), elbo)
        for _ in range(600):
            svi.step(DATA)
        fitted = {"guide": guide}
    else:
        mcmc = MCMC(NUTS(conjugate), 1000, 100, disable_progbar=True)
        mcmc.run(DATA)
        fitted = {"posterior_samples": mcmc.get_samples()}
    before = {name: value.clone() for name, value in store.items()}
    prior = pt.PyroPrior(conjugate, ["x"], **fitted)
    assert_predicts(prior)
    means = np.array([each.mean("x") for each in prior.draws(100)])
    assert abs(math.log(means.std(ddof=1) / SD)) < 4 / math.sqrt(2 * 100)
    torch.testing.assert_close(dict(store.items()), before, rtol=0, atol=0)


def test_the_error_includes_that_of_the_posterior_samples():
    def tight():
        pyro.sample("x", dist.Normal(pyro.sample("mu", dist.Normal(0.0, 1.0)), 0.01))

    priors = [
        pt.PyroPrior(tight, ["x"], posterior_samples=exact_samples(50, seed), samples=1000)
        for seed in range(20)
    ]
    errors = np.array([each.prob_se(f"x >= {MEAN}") for each in priors])
    assert abs(np.log((errors**2).mean() / (0.25 / 50))) < 4 * math.sqrt(2 / 100)


def test_each_draw_is_the_program_at_that_draw():
    samples = {"mu": [-1.0, 0.5, 2.0]}
    drawn = pt.PyroPrior(conjugate, ["x"], posterior_samples=samples).draws(3)
    for prior, mu in zip(drawn, samples["mu"], strict=True):
        assert_predicts(prior, mu, 0)
    task = pt.AcceptTask(["x >= 1"], baseline=0.5)
    buyer = pt.Listener(drawn[1], epsilon=0, task=task, vocabulary=pt.Claims(["x >= 1"]))
    found = pt.expected_regret(buyer, pt.NoisySpeaker(), world=drawn, rewards="task").squeeze()
    expected = -0.5 * stats.norm.sf(1, samples["mu"])
    assert (abs(found["regret"] - expected) < 4.5 * found["inference_se"]).all()


def test_data_that_the_program_still_observes_are_not_counted_twice():
    def both():
        mu = pyro.sample("mu", dist.Normal(0.0, 1.0).mask(False))
        with pyro.plate("rows", len(DATA)):
            pyro.sample("seen", dist.Normal(mu, 1.0), obs=DATA)
        pyro.sample("x", dist.Normal(mu, 1.0))

    assert_predicts(pt.PyroPrior(both, ["x"], posterior_samples=exact_samples()))


def grouped():
    with pyro.plate("groups", 2):
        means = pyro.sample("means", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", 1):
        group = pyro.sample("group", dist.Categorical(torch.ones(2)))
        own = pyro.sample("own", dist.Normal(0.0, 0.6))
        pyro.sample("x", dist.Normal(means[group] + own, 0.8))


@pytest.mark.slow
def test_a_site_of_each_old_row_is_drawn_afresh_and_groups_may_be_indexed():
    means = np.stack([exact_samples(seed=seed)["mu"] for seed in (0, 1)], 1)
    samples = {"means": means.astype("f4"), "own": np.full((len(means), 7), 50.0)}
    prior = pt.PyroPrior(grouped, ["x"], posterior_samples=samples)
    assert_predicts(prior)
    assert list(prior.posterior_samples) == ["means"]
    assert len(prior.features["x"]) > 20_000  # so the particles ran in batches


def vectors():
    cov = torch.tensor([[1, 0.6], [0.6, 1]])
    mu = pyro.sample("mu", dist.Normal(0.0, 1.0))
    pyro.sample("x", dist.MultivariateNormal(mu[..., None] * torch.tensor([1.0, -1]), cov))
    pyro.sample("faults", dist.Bernoulli(torch.tensor([0.1, 0.3])).to_event(1))
    pyro.sample("kind", dist.Categorical(torch.ones(2)))


def test_a_vector_site_is_several_features(tmp_path):
    features = {"x": ["hp", "mpg"], "faults": ["rust", "leak"], "kind": ["van", "suv"]}
    prior = pt.PyroPrior(vectors, features, posterior_samples={"mu": [0.0]}, samples=2000)
    assert list(prior.features) == ["hp", "mpg", "rust", "leak", "kind"]
    assert prior.prob({"rust": False, "leak": True, "kind": "van"}) == pytest.approx(0.135)
    both, expected = "hp > 0 and mpg > 0", 1 / 4 + math.asin(0.6) / (2 * math.pi)
    assert abs(prior.prob(both) - expected) < 4.5 * prior.prob_se(both) < 0.08
    assert list(prior.model()) == list(prior.features)
    pt.save(prior, tmp_path / "prior.nc")
    assert pt.load(tmp_path / "prior.nc", functions=[vectors]).prob(both) == prior.prob(both)


def truncated():
    conjugate()
    pyro.factor("positive", -pyro.sample("y", dist.Normal(0.0, 1.0)).abs())


def own_guide():
    pyro.sample("mu", dist.Normal(pyro.param("loc", torch.tensor(0.0)), SD))


REFUSED = {
    r"has 'nu\[\]', and the model has 'mu\[\]'": {"posterior_samples": {"nu": [0.0]}},
    r"A draw has 'mu\[5\]'": {"posterior_samples": {"mu": np.zeros((4, 5))}},
    "as many draws": {"posterior_samples": {"mu": [0.0], "x": [0.0, 1.0]}},
    "not all finite": {"posterior_samples": {"mu": [np.nan]}},
    "not both": {"posterior_samples": {"mu": [0.0]}, "guide": own_guide},
    "Run SVI first": {"guide": AutoNormal(conjugate)},
    "no fitted parameters": {"guide": own_guide},
    "takes no arguments": {"guide": lambda data: None},
    "the model itself": {"model": Predictive(conjugate, num_samples=1)},
    "Neither is a Predictive": {"guide": Predictive(conjugate, num_samples=1)},
    "'positive' depends on": {"model": truncated, "posterior_samples": {"mu": [0.0]}},
    "array of numbers": {"posterior_samples": {"mu": ["high", "low"]}},
    "must take no arguments": {"model": lambda data: None},
    "holds 2 numbers": {"model": vectors},
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named(message, store):
    with pytest.raises(pt.InputError, match=message):
        pt.PyroPrior(**{"model": conjugate, "features": ["x"]} | REFUSED[message])
    assert not list(store)


def with_parameter():
    scale = pyro.param("scale", torch.tensor(1.0), constraint=dist.constraints.positive)
    pyro.sample("x", dist.Normal(pyro.sample("mu", dist.Normal(0.0, 1.0)), scale))


def test_a_prior_keeps_its_parameters_when_the_store_changes_and_in_a_file(store, tmp_path):
    store["scale"] = torch.tensor(3.0)
    prior = pt.PyroPrior(with_parameter, ["x"], posterior_samples={"mu": [1.0, 1.0]})
    pt.save(prior, tmp_path / "prior.nc")
    store.clear()
    loaded = pt.load(tmp_path / "prior.nc", functions=[with_parameter])
    assert loaded == prior
    for each in (prior, loaded, *prior.draws(1)):
        assert abs(each.prob("x >= 4") - stats.norm.sf(1)) < 4.5 * each.prob_se("x >= 4") < 0.03
    assert not list(store)


def bluff(state):
    if state["big"]:
        return state
    return {"big": bool(pyro.sample("lies", dist.Bernoulli(pyro.param("lie", torch.tensor(0.2)))))}


def test_a_saved_speaker_keeps_parameters_that_it_has_not_yet_read(store, tmp_path):
    store["lie"], lie = torch.tensor(0.7), ({"big": False}, {"big": True})
    speaker = pt.PyroSpeaker(bluff)
    pt.save(speaker, tmp_path / "speaker.nc")
    loaded = pt.load(tmp_path / "speaker.nc", functions=[bluff])
    assert loaded == speaker
    store.clear()
    assert loaded.prob(*lie) == pytest.approx(0.7)
    assert loaded != speaker
    assert not list(store)
    assert speaker.prob(*lie) == pytest.approx(0.2)
    assert pt.PyroSpeaker(bluff, parameters={"lie": 1.0}).model(lie[0]) == lie[1]
    assert list(speaker._fields()) == ["program", "vocabulary", "samples", "seed"]


def test_a_prior_keeps_the_weights_of_a_pyro_module(store, tmp_path):
    layer = torch.nn.Linear(1, 1)

    def house():
        logit = pyro.module("layer", layer)(torch.zeros(1))[0]
        return {"big": pyro.sample("big", dist.Bernoulli(logits=logit))}

    store["layer$$$bias"] = torch.tensor([5.0])  # of an earlier layer
    torch.nn.init.constant_(layer.bias, math.log(3))
    pt.save(pt.PyroPrior(house), tmp_path / "prior.nc")
    torch.nn.init.zeros_(layer.bias)
    assert pt.load(tmp_path / "prior.nc", functions=[house]).prob("big") == pytest.approx(0.75)
    assert layer.bias.item() == 0


def test_values_that_the_program_cannot_use_are_named(store):
    def groups():
        mu = pyro.sample("mu", dist.Normal(0.0, 1.0))
        effects = pyro.sample("effects", dist.Normal(mu[..., None], torch.ones(3)).to_event(1))
        pyro.sample("x", dist.Normal(effects[..., 0], 1.0))

    with pytest.warns(pt.PalterWarning, match=r"'effects' is left out.*\[4\].*\[3\]"):
        pt.PyroPrior(groups, ["x"], posterior_samples={"mu": [0.0], "effects": np.zeros((1, 4))})
    with pytest.warns(pt.PalterWarning, match="no pyro.param named 'scael'"):
        pt.PyroPrior(with_parameter, ["x"], parameters={"scael": 2.0})
    with pytest.raises(pt.InputError, match="one argument, the state"):
        pt.PyroSpeaker(groups)


def test_a_prior_without_a_posterior_has_no_draws():
    with pytest.raises(pt.InputError, match="guide="):
        pt.PyroPrior(chain, ["c"]).draws(2)


def chain(weigh=lambda a: None):
    a = pyro.sample("a", dist.Bernoulli(0.3))
    b = pyro.sample("b", dist.Bernoulli(0.2 + 0.5 * a))
    weigh(a)
    return {"c": pyro.sample("c", dist.Bernoulli(0.1 + 0.3 * a + 0.4 * b))}


def seen(a, site=lambda each: each):
    pyro.sample("seen", site(dist.Bernoulli(0.2 + 0.6 * a)), obs=torch.tensor(1.0))


ONE = torch.tensor(1.0)
HANDLED = {
    "condition": poutine.condition(chain, {"b": ONE}),
    "do": poutine.do(chain, {"b": ONE}),
    "condition after do": poutine.condition(poutine.do(chain, {"b": ONE}), {"b": 0 * ONE}),
    "mask": functools.partial(chain, poutine.mask(seen, False)),
    ".mask": functools.partial(chain, lambda a: seen(a, lambda each: each.mask(False))),
    "factor": functools.partial(chain, lambda a: pyro.factor("f", 1.5 * a)),
}


def by_pyro(program):
    elbo = TraceEnum_ELBO(max_plate_nesting=0)
    return elbo.compute_marginals(config_enumerate(program), lambda: None)["c"].probs.item()


def assert_says(program, expected):
    """As a prior, as a speaker that is summed out, and as one that is run on a raw table."""
    assert pt.PyroPrior(program, ["c"]).prob("c") == pytest.approx(expected, abs=1e-6)
    speaker = pt.PyroSpeaker(lambda state: {"big": bool(program()["c"])})
    assert speaker.prob({"big": True}, {"big": True}) == pytest.approx(expected, abs=1e-6)
    rows = pt.datasets.ames_sales()[["price"]][:40].assign(big=[True, False] * 20)
    said = pt.simulate(rows, speaker, 300)[1]["big"]
    assert abs(said.mean() - expected) < 4 * math.sqrt(expected * (1 - expected) / 300)


@pytest.mark.parametrize("name", HANDLED)
def test_a_handler_has_the_effect_that_it_has_in_pyro(name):
    assert_says(HANDLED[name], by_pyro(HANDLED[name]))


def test_a_scaled_observation_counts_so_many_times():
    twice = by_pyro(lambda: chain(lambda a: pyro.factor("f", 2 * (0.2 + 0.6 * a).log())))
    assert_says(functools.partial(chain, poutine.scale(seen, 2.0)), twice)


def test_the_log_density_of_a_delta_counts():
    weighed = functools.partial(chain, lambda a: pyro.sample("d", dist.Delta(a, 3 * a)))
    assert_says(weighed, by_pyro(lambda: chain(lambda a: pyro.factor("f", 3 * a))))


@pytest.mark.parametrize("value", [ONE, 1])
def test_an_intervention_sets_a_feature_and_leaves_its_causes(value):
    prior = pt.PyroPrior(poutine.do(chain, {"b": value}), ["a", "b", "c"])
    assert prior.marginals().tolist() == pytest.approx([0.3, 1, 0.59])
    assert prior.model()["b"] == 1


@pytest.mark.parametrize(
    "site",
    [
        dist.Bernoulli(0.3).mask(False),
        dist.Normal(0.0, 1.0).mask(False),
        dist.Normal(torch.zeros(2), 1.0).mask(torch.tensor([True, False])).to_event(1),
    ],
)
def test_a_latent_site_with_a_mask_of_its_own_is_refused(site):
    program = functools.partial(chain, lambda a: pyro.sample("z", site))
    with pytest.raises(pt.InputError, match="'z' is not observed"):
        pt.PyroPrior(program)
    with pytest.raises(pt.InputError, match="'z' is not observed"):
        pt.PyroSpeaker(lambda state: program() and {}).prob({"big": True}, {})


def subsampled():
    with pyro.plate("data", 4, subsample_size=1) as rows:
        return rows.item() / 4


STRAYS = [random.random, subsampled, np.random.default_rng(0).random]


@pytest.mark.parametrize("stray", STRAYS, ids=["global", "plate", "generator"])
@pytest.mark.parametrize("first", [dist.Bernoulli(0.5), dist.Normal(0.0, 1.0)], ids=str)
def test_outside_randomness_is_noticed_on_a_later_path(first, stray):
    def program(state=None):
        late = pyro.sample("z", first) > 0.9
        return {"big": bool(pyro.sample("big", dist.Bernoulli(stray() if late else 0.5)))}

    with pytest.raises(pt.InputError, match=r"outside pyro\.sample"):
        pt.PyroPrior(program, samples=100)
    with pytest.raises(pt.InputError, match=r"outside pyro\.sample"):
        pt.PyroSpeaker(program, samples=100).prob({"big": True}, {})


def test_a_number_that_mixes_up_the_particles_is_run_one_at_a_time():
    def program():
        halves = pyro.sample("halves", dist.Normal(torch.zeros(2), 1.0).to_event(1))
        pyro.sample("x", dist.Normal(halves.mean(), 0.1))

    prior = pt.PyroPrior(program, ["x"], samples=400)
    expected = stats.norm.sf(0.5, 0, 0.51**0.5)
    assert abs(prior.prob("x > 0.5") - expected) < 4.5 * math.sqrt(expected * (1 - expected) / 400)


@pytest.mark.parametrize("speaker", [pt.NoisySpeaker(lie=0.2, omit=0.3), pt.best_speaker])
def test_draws_that_are_swept_together_give_what_each_gives_alone(speaker):
    prior = pt.PyroPrior(conjugate, ["x"], posterior_samples=exact_samples(), samples=500)
    task, claims = pt.AcceptTask(["x >= 1"], baseline=(0, 1)), pt.Claims(["x >= 0", "x >= 2"])
    buyer, worlds = pt.Listener(prior, epsilon=0.1, task=task, vocabulary=claims), prior.draws(3)
    options = {"epsilon": [0.1, 0.3], "rewards": ["task", "brier"]}
    together = pt.sweep(buyer, speaker, world=worlds, **options)
    for number, world in enumerate(worlds):
        for name, values in pt.sweep(buyer, speaker, world=world, **options).items():
            np.testing.assert_allclose(together[name].sel(draw=number), values, atol=1e-12)
