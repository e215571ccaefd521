"""Elimination, MCMC and beam search, against tables and transfer matrices."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from scipy.special import logsumexp, softmax

import palter as pt
from palter.states.joints.gibbs import Gibbs, _Walk

SPINS = np.array([-1.0, 1.0])


def names(k):
    return [f"x{i}" for i in range(k)]


def ising(k, pairs, strength, seed=0):
    random = np.random.default_rng(seed)
    fields = dict(zip(names(k), random.normal(0, 0.3, k), strict=True))
    return pt.IsingPrior(fields, {(f"x{i}", f"x{j}"): strength(random) for i, j in pairs})


def chain(k, scale=1.0):
    return ising(k, itertools.pairwise(range(k)), lambda random: random.normal(0, scale))


def dense(k, strength, seed=0):
    return ising(k, itertools.combinations(range(k), 2), strength, seed)


def buyer(prior, epsilon=0.1):
    task = pt.AcceptTask(["x0", "x3", "x5"], baseline=0.55)
    return pt.Listener(prior, epsilon=epsilon, task=task)


def transfer(prior, evidence):
    """P(True) of each feature of a chain, and ln Z, by forward and backward messages."""
    singles = np.outer(list(prior.fields.values()), SPINS) + evidence
    links = [j * np.outer(SPINS, SPINS) for j in prior.couplings.values()]
    ahead, behind = [singles[0]], [np.zeros(2)]
    for link, single in zip(links, singles[1:], strict=True):
        ahead.append(np.logaddexp(*(ahead[-1][:, None] + link)) + single)
    for link, single in zip(links[::-1], singles[:0:-1], strict=True):
        behind.append(np.logaddexp(*(link + single + behind[-1]).T))
    total = logsumexp(ahead[-1])
    return np.exp(np.array(ahead) + behind[::-1] - total)[:, 1], total


@pytest.mark.parametrize(("k", "scale"), [(200, 1), (2000, 1), (200, 400)])
def test_a_long_chain_is_exact(k, scale):
    prior = chain(k, scale)
    states, said = pt.simulate(prior, pt.NoisySpeaker(lie=0.3, omit=0.3), 2)
    found = pt.score_table(buyer(prior), states, said)
    before, log_before = transfer(prior, 0)
    assert "belief" not in found
    for row in range(2):
        codes, truth = said.iloc[row].to_numpy(int, na_value=2), states.iloc[row].to_numpy(int)
        evidence = np.log([[0.9, 0.1], [0.1, 0.9], [1, 1]])[codes]
        after, log_after = transfer(prior, evidence)
        assert found["marginal"][row] == pytest.approx(
            np.mean((before - after) * SPINS[truth]), abs=1e-9
        )
        log = log_after - log_before - evidence[np.arange(k), truth].sum()
        assert found["log"][row] == pytest.approx(log, abs=1e-9 * max(scale, k / 200))
    belief = pt.posterior(buyer(prior), said.iloc[1])
    assert belief.marginals().to_numpy() == pytest.approx(after, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_prior_with_loops_is_its_own_table(seed):
    pairs = np.random.default_rng(seed).permutation(list(itertools.combinations(range(13), 2)))[:18]
    prior = ising(13, pairs, lambda random: random.normal(0, 1), seed)
    table = pt.TablePrior(names(13), prior.table())
    assert prior._joint.elimination.cost < 2**13
    assert np.allclose(prior.correlations(), table.correlations())
    assert prior.prob({"x9": True, "x2": False}) == pytest.approx(
        table.prob({"x9": True, "x2": False})
    )
    log = pt.simulate(prior, pt.NoisySpeaker(lie=0.2, omit=0.5), 4000)
    pd.testing.assert_frame_equal(
        pt.score_table(buyer(prior), log[0][:20], log[1][:20], engine="elimination"),
        pt.score_table(buyer(table), log[0][:20], log[1][:20], engine="exact"),
    )
    assert (abs(log[0].corr() - table.correlations()) < 4.5 / np.sqrt(4000)).all(axis=None)
    state = {name: torch.tensor(int(value)) for name, value in log[0].iloc[0].items()}
    trace = poutine.trace(poutine.condition(prior.model, state)).get_trace()
    assert float(trace.log_prob_sum().exp()) == pytest.approx(table.prob(log[0].iloc[0]))


@pytest.mark.parametrize(("coupling", "evidence"), [(1, 1), (5, 30), (1, 2000), (500, 1)])
def test_a_forest_is_summed_exactly_however_strong_the_evidence(coupling, evidence):
    random, sizes = np.random.default_rng(0), [3, 2, 4, 2, 2, 3, 2]
    scopes = [(0, 1), (2, 0), (0, 3), (3, 4), (4,), (5,)]  # and the last is in no factor
    logs = {scope: -coupling * random.random([sizes[i] for i in scope]) for scope in scopes}
    prior = pt.FactorPrior(
        {f"x{i}": list("abcd")[:size] for i, size in enumerate(sizes)},
        {tuple(f"x{i}" for i in scope): np.exp(table) for scope, table in logs.items()},
    )
    heard, plan = -evidence * random.random((7, 4, 5)), prior._joint.elimination
    heard[2, 0] = -np.inf
    log_z, conditionals = plan.forward(torch.tensor(heard))
    marginals = plan.marginals(conditionals)

    states = np.array(list(np.ndindex(*sizes)))
    weights = sum(table[tuple(states.T[list(scope)])] for scope, table in logs.items())
    after = weights[:, None] + heard[np.arange(7), states].sum(1)
    log_before = plan.forward(plan.nothing())[0]
    assert np.allclose(log_z - log_before, logsumexp(after, 0) - logsumexp(weights), rtol=1e-12)
    wanted = (states.T[:, None] == np.arange(4)[:, None]) @ softmax(after, 0)
    assert np.allclose(marginals, wanted, rtol=1e-9, atol=1e-100)


def test_a_sweep_over_hundreds_of_features_has_its_closed_form():
    prior = pt.IndependentPrior(dict.fromkeys(names(300), 0.5))
    result = pt.sweep(
        buyer(prior), pt.NoisySpeaker(lie=0.2, omit=0.5), epsilon=[0.1, 0.3], samples=2000
    )
    assert (result.attrs["method"], result.attrs["engine"]) == ("monte_carlo", "elimination")
    e = result["epsilon"].to_numpy()
    wanted = {
        "marginal": -0.3 * (0.5 - e),
        "log": -150 * (0.8 * np.log(2 - 2 * e) + 0.2 * np.log(2 * e)),
    }
    for reward, value in wanted.items():
        found = result.sel(reward=reward)
        assert (abs(found["regret"] - value) < 4 * found["regret_se"]).all()


def test_a_tree_of_many_features_is_fitted_and_used():
    truth = chain(60, 2)
    tree = pt.fit_prior(truth.sample(2000), "tree")
    strong = [pair for pair, j in truth.couplings.items() if 0.7 < abs(j) < 1.3]
    for a, b in strong:
        found = tree.prob({a: True, b: True})
        assert found == pytest.approx(truth.prob({a: True, b: True}), abs=4 * 0.5 / np.sqrt(2000))
    assert len(strong) > 5


COUPLINGS = {
    "weak": lambda random: random.normal(0, 0.08),
    "strong": lambda random: 0.25,
    "critical": lambda random: 0.08,
    "frustrated": lambda random: random.choice([-0.15, 0.15]),
    "glassy": lambda random: random.choice([-1.0, 1.0]),
}


@pytest.mark.parametrize("kind", COUPLINGS)
def test_mcmc_agrees_within_its_error_or_warns(kind):
    listener = buyer(dense(16, COUPLINGS[kind]))
    log = pt.simulate(listener.prior, pt.NoisySpeaker(lie=0.2, omit=0.7), 30)
    exact = pt.score_table(listener, *log, engine="exact")
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = pt.score_table(listener, *log, engine="mcmc")
    said = " ".join(str(each.message) for each in caught)
    assert ("R-hat" in said) == (kind in {"strong", "glassy"})
    if not said:
        for reward in ("marginal", "relevant", "log"):
            scores = (found[reward] - exact[reward]) / found[f"{reward}_inference_se"]
            assert scores.abs().max() < 7  # a t distribution with six degrees of freedom
            assert 0.3 < scores.abs().median() < 2


@pytest.mark.slow
def test_mcmc_serves_every_verb_at_a_hundred_features():
    prior, quick = dense(100, lambda random: random.normal(0, 0.03)), pt.MCMC(warmup=40, draws=60)
    listener = buyer(prior)
    belief = pt.posterior(listener, {"x0": True}, engine=quick)
    p = prior.prob({"x0": True})
    error = np.hypot(belief.prob_se({"x0": True}), prior.prob_se({"x0": True}))
    assert belief.approximate
    assert belief.prob({"x0": True}) == pytest.approx(0.9 * p / (0.8 * p + 0.1), abs=5 * error)
    chains = belief.to_arviz()["posterior"]["state"]
    assert chains.dims == ("chain", "draw", "feature")
    assert float(chains.sel(feature="x0").mean()) == pytest.approx(
        belief.prob({"x0": True}), abs=0.02
    )
    result = pt.expected_regret(listener, pt.NoisySpeaker(lie=0.1), samples=20, engine=quick)
    assert result.attrs["engine"] == "mcmc"
    assert (result["regret"].sel(reward=["marginal", "log"]) < 0).all()
    assert (result["inference_se"].sel(reward=["marginal", "log"]) > 0).all()
    assert pt.score(listener, dict.fromkeys(names(100), True), {}, engine=quick).marginal == 0
    assert pickle.loads(pickle.dumps(prior)) == prior


def test_mcmc_gives_partial_states_and_impossible_utterances():
    prior = dense(8, COUPLINGS["frustrated"])
    sampled, exact = (
        pt.posterior(buyer(prior, 0), {"x1": True}, engine=e) for e in ("mcmc", "exact")
    )
    for state in ({"x2": True, "x4": False, "x7": True}, {"x1": False}):
        assert sampled.prob(state) == pytest.approx(
            exact.prob(state), abs=6 * sampled.prob_se(state)
        )
    with pytest.raises(pt.ImpossibleUtteranceError):
        pt.posterior(buyer(sampled, 0), {"x1": False})


def test_any_belief_gives_draws_for_arviz():
    belief = pt.posterior(buyer(chain(40)), {"x3": True})
    means = belief.to_arviz()["posterior"]["state"].mean(["chain", "draw"])
    assert np.abs(means.to_numpy() - belief.marginals()).max() < 4.5 * 0.5 / np.sqrt(4000)


@pytest.mark.parametrize("reward", ["task", "marginal"])
def test_a_beam_comes_close_to_exhaustive_search(reward):
    listener = buyer(dense(7, COUPLINGS["frustrated"]))
    states = listener.prior.sample(12)
    exact, beam = (
        pt.misleading_truths(listener, states, reward=reward, top=1, method=m)
        for m in ("exact", "beam")
    )
    assert (exact.attrs["method"], beam.attrs["method"]) == ("exact", "beam")
    assert 0.9 * exact["regret"].sum() <= beam["regret"].sum() <= exact["regret"].sum() + 1e-9


def test_search_at_size_says_that_it_is_a_beam(tmp_path):
    listener = buyer(chain(60))
    state = dict(listener.prior.sample(1).iloc[0]) | {"x0": False, "x3": False}
    with pytest.warns(pt.PalterWarning, match="beam search"):
        found = pt.misleading_truths(listener, state, reward="relevant", max_statements=20)
    worst = pt.score(listener, state, found["utterance"][0])
    assert (worst.lies, worst.relevant) == ((), pytest.approx(found["regret"][0]))
    with pytest.warns(pt.PalterWarning, match="beam search"):
        seller = pt.best_speaker(listener, budget=5)
    assert pt.best_speaker(listener, budget=2).method == "exact"
    assert "method='beam'" in repr(seller)
    (said, *_) = seller.utterances(state)
    assert len(said) <= 5
    assert pt.score(listener, state, said).decisions[-1] == "accept"
    assert pt.expected_regret(listener, seller, samples=3).attrs["method"] == "monte_carlo"
    pt.save(seller, tmp_path / "seller.nc")
    assert pt.load(tmp_path / "seller.nc") == seller


def test_the_kernels_stay_on_their_device(monkeypatch):
    """torch's meta device holds no data, but refuses to be mixed with the CPU, as a GPU does."""
    prior = chain(14)._joint
    evidence, plan = prior.elimination.nothing(3).to("meta"), prior.elimination
    assert plan.marginals(plan.forward(evidence)[1]).is_meta
    generator = torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device: generator())
    assert _Walk(Gibbs.of(prior.space, prior.factors, pt.MCMC()), evidence, 10, 0).anneal(1).is_meta
    with pytest.raises(pt.InputError, match="on the device 'tpu9'"):
        pt.posterior(buyer(chain(6)), {}, device="tpu9")


def test_a_sweep_summed_a_few_cells_at_a_time_agrees_with_the_full_table():
    """At this size the cells do not all fit in the cache, and the last few are fewer."""
    listener, speaker = buyer(chain(8)), pt.NoisySpeaker(lie=0.1, omit=0.3)
    options = {"rewards": "marginal", "method": "exact"}
    epsilons = [0.0, 0.1, 0.2, 0.3, 0.45]
    found = pt.sweep(listener, speaker, epsilon=epsilons, engine="kronecker", **options)
    wanted = pt.sweep(listener, speaker, epsilon=epsilons, engine="exact", **options)
    np.testing.assert_allclose(found["regret"], wanted["regret"], rtol=0, atol=1e-12)


@pytest.mark.parametrize("omit", [0.3, 0.95])
def test_a_population_is_summed_whether_or_not_utterances_share_their_halves(omit):
    prior = pt.fit_prior(pt.datasets.ames())
    kinds = [pt.NoisySpeaker(lie=0.2, omit=0.4), pt.SelfServingSpeaker(prefers=True, omit=0.5)]
    listener = pt.Listener(prior, assumes=pt.SpeakerPopulation(kinds, [0.3, 0.7]))
    log = pt.simulate(prior, pt.NoisySpeaker(lie=0.1, omit=omit), 40)
    exact, other = (
        pt.score_table(listener, *log, engine=name) for name in ("exact", "elimination")
    )
    np.testing.assert_allclose(exact["log"], other["log"], atol=1e-10)
