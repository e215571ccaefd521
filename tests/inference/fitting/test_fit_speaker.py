import pickle
import random

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import palter as pt

import brute_force as bf
import zoo
from posteriors import assert_moments, assert_recovers, grid_moments

WORLD, TWIN = zoo.PRIORS["table"]
STATES, SAID = pt.simulate(WORLD, pt.NoisySpeaker(lie=0.2, omit=0.3), 300)
QUICK = {"draws": 120, "warmup": 40}
SMALL = pt.IndependentPrior({"a": 0.8})


@pytest.fixture(scope="module")
def noisy():
    return pt.fit_speaker(STATES, SAID)


def exact(states=STATES, said=SAID, **options):
    return pt.fit_speaker(states, said, "channel", method="exact", **options)


@pytest.mark.parametrize(("method", "ran"), [("auto", "importance"), ("nuts", "nuts")])
def test_noisy_is_the_conjugate_posterior(method, ran):
    noisy = pt.fit_speaker(STATES, SAID, method=method, **QUICK)
    omitted = SAID.isna().to_numpy().sum()
    lies = (SAID.astype(object).fillna(STATES.astype(object)) != STATES).to_numpy().sum()
    for name, yes, of in (("omit", omitted, 900), ("lie", lies, 900 - omitted)):
        beta = stats.beta(1 + yes, 1 + of - yes)
        assert_moments(noisy, name, beta.mean(), beta.std())
    assert noisy.method == ran
    assert not noisy.idata["sample_stats"]["diverging"].any()


@pytest.mark.parametrize(("method", "ran"), [("auto", "exact"), ("nuts", "nuts")])
def test_channel_is_the_conjugate_posterior(method, ran):
    fit = pt.fit_speaker(STATES, SAID, "channel", method=method, **QUICK)
    assert fit.method == ran
    assert fit.summary()["r_hat"].max() < 1.05
    assert not fit.idata["sample_stats"]["diverging"].any()
    for feature, true, label, options in (
        ("big", True, "channel[big, True, False]", 3),
        ("roof", "tile", "channel_roof[tile, flat]", 4),
    ):
        said = SAID[feature][STATES[feature] == true]
        yes = (said == zoo.FEATURES[feature][0]).sum()
        beta = stats.beta(1 + yes, options - 1 + len(said) - yes)
        assert_moments(fit, label, beta.mean(), beta.std())


def test_svi_on_request(noisy):
    fit = pt.fit_speaker(STATES, SAID, method="svi", steps=400)
    assert fit.method == "svi"
    gap = (fit.summary() - noisy.summary()).abs()
    assert (gap[["mean", "sd"]].max(axis=1) < 0.35 * noisy.summary()["sd"]).all()


def test_unknown_states_are_summed_over():
    states, said = pt.simulate(SMALL, pt.NoisySpeaker(lie=0.2, omit=0.3), 200)
    states = states.astype("boolean").mask(states.index.to_series() >= 10, axis=0)
    fit = pt.fit_speaker(states, said, prior=SMALL, **QUICK)
    lie, logs = np.linspace(0.001, 0.999, 999), 0
    for true, stated in zip(states["a"], said["a"], strict=True):
        if stated is not pd.NA:
            agrees = (0.8 if stated else 0.2) if true is pd.NA else float(true == stated)
            logs += np.log(agrees * (1 - lie) + (1 - agrees) * lie)
    assert_moments(fit, "lie", *grid_moments(lie, logs))


@pytest.mark.parametrize(
    ("family", "prior", "reason"),
    [
        ("channel", SMALL, "2 of its 4 degrees"),
        ("noisy", pt.IndependentPrior({"a": 0.5}), "1 of its 2 degrees"),
        ("noisy", pt.IsingPrior({"a": 0, "b": 0}, {("a", "b"): 1}), "the opposite"),
        ("neural", SMALL, "mimic any prior"),
    ],
)
def test_a_log_that_cannot_identify_the_family_warns(family, prior, reason):
    said = pt.simulate(prior, pt.NoisySpeaker(lie=0.2, omit=0.3), 100)[1]
    with pytest.raises(pt.PalterWarning, match=reason):
        pt.fit_speaker(None, said, family, prior=prior)


def test_poor_mixing_warns():
    with pytest.warns(pt.PalterWarning, match="effective sample size.*Raise warmup="):
        pt.fit_speaker(STATES, SAID, method="nuts", draws=10, warmup=20)


def test_the_speaker_is_a_population_that_serves_in_either_role(noisy):
    speaker = noisy.speaker
    assert isinstance(speaker, pt.SpeakerPopulation)
    assert speaker.summary()["lie"].std() == pytest.approx(noisy.summary()["sd"]["lie"], rel=0.25)
    result = pt.expected_regret(pt.Listener(WORLD, assumes=speaker), speaker)
    assert (result["regret"] < 0).all()
    assert (result["inference_se"] > 0).all()


@pytest.mark.parametrize("family", ["noisy", "channel", "table"])
def test_a_batch_of_draws_is_the_population_of_its_members(family):
    fit = pt.fit_speaker(STATES, SAID, family, draws=10)
    batch, seller = fit.speaker, pt.NoisySpeaker(lie=0.1, omit=0.2)
    found = pt.expected_regret(pt.Listener(WORLD, assumes=batch), seller)
    assert repr(batch).startswith("SpeakerPopulation(40 × ")
    assert "speakers" not in vars(batch)
    listed = pt.SpeakerPopulation._of_particles(fit.draws(40).items)
    wanted = pt.expected_regret(pt.Listener(WORLD, assumes=listed), seller)
    for name in ("regret", "inference_se"):
        assert found[name].values == pytest.approx(wanted[name].values, abs=1e-9)
    backwards = pt.fit_prior(STATES[STATES.columns[::-1]])
    ours, theirs = (
        pt.posterior(pt.Listener(backwards, assumes=each), {"big": True})
        for each in (batch, listed)
    )
    assert ours.prob({"roof": "tile"}) == pytest.approx(theirs.prob({"roof": "tile"}))
    assert ours.speaker == theirs.speaker
    assert pickle.loads(pickle.dumps(batch)) == batch == listed


def test_the_method_and_its_diagnostic_are_shown_and_saved(noisy, tmp_path):
    pt.save(noisy, tmp_path / "fit.nc")
    loaded = pt.load(tmp_path / "fit.nc")
    assert loaded.method == "importance"
    assert loaded.idata["posterior"].attrs["pareto_k"] == noisy.run.attrs["pareto_k"] < 0.7
    assert "importance, 4 × 250 draws, Pareto k = " in repr(loaded)


def test_held_out_rows_average_the_likelihood_over_the_posterior(noisy):
    states, said = pt.simulate(WORLD, pt.NoisySpeaker(lie=0.5, omit=0.5), 5, seed=9)
    states.index = said.index = list("abcde")
    draws = zip(noisy.run.sites["lie"], noisy.run.sites["omit"], strict=True)
    twins = [bf.noisy(zoo.FEATURES, *rates) for rates in draws]
    for label, value in noisy.log_likelihood(states, said).items():
        row = states.loc[label].to_dict(), said.loc[label].dropna().to_dict()
        assert value == pytest.approx(np.log(np.mean([bf.likelihood(t, *row) for t in twins])))


def test_a_table_is_smoothed_counts():
    vocabulary = pt.Vocabulary({"yes": lambda s: s["a"], "maybe": lambda s: True})
    states = pd.DataFrame({"a": [True] * 4 + [False]})
    said = pd.Series(["yes", "yes", "maybe", None, "maybe"])
    fit = pt.fit_speaker(states, said, "table", vocabulary=vocabulary, pseudocount=3)
    beta = stats.beta(3, 4)
    assert_moments(fit, "table[{'a': True}, yes]", beta.mean(), beta.std())
    assert pt.posterior(pt.Listener(SMALL, assumes=fit.speaker), "yes").prob({"a": True}) > 0.8


@pytest.mark.slow
def test_a_family_of_ones_own():
    def family():
        lie = pyro.sample("lie", dist.Beta(2.0, 5.0))
        return pt.ChannelSpeaker({"a": {True: {True: 1}, False: {True: lie, None: 1 - lie}}})

    states, said = pt.simulate(SMALL, pt.SelfServingSpeaker(prefers=True, lie=1, omit=0.6), 200)
    fit = pt.fit_speaker(states, said, family, chains=2, draws=200, warmup=40)
    bad = said["a"][~states["a"]]
    beta = stats.beta(2 + bad.notna().sum(), 5 + bad.isna().sum())
    assert_moments(fit, "lie", beta.mean(), beta.std())
    assert isinstance(fit.draws(1)[0], pt.ChannelSpeaker)


@pytest.mark.parametrize("method", ["importance", pytest.param("auto", marks=pytest.mark.slow)])
def test_pooling_matches_integration_on_a_grid(method):
    lies = [0, 1, 3, 9]
    said = pd.DataFrame({"a": [row >= n for n in lies for row in range(12)]})
    states = pd.DataFrame({"a": True, "who": np.repeat(list("pqrs"), 12)})
    fit = pt.fit_speaker(states, said, speaker_id="who", method=method, draws=150, warmup=50)
    assert fit.method == method.replace("auto", "nuts")
    centre, spread, own = np.meshgrid(
        np.linspace(-9, 9, 91), np.linspace(0.04, 8, 100), np.linspace(-5, 5, 101), indexing="ij"
    )
    rate, offsets = special.expit(centre + spread * own), stats.norm.pdf(own)
    each = [stats.binom.pmf(n, 12, rate) * offsets for n in lies]
    shared = stats.logistic.logpdf(centre) + stats.halfnorm.logpdf(spread, scale=2)
    logs = (
        shared + sum(np.log(e.sum(-1, keepdims=True)) for e in each[:3]) + np.log(each[3] + 1e-300)
    )
    assert_moments(fit, "lie_spread", *grid_moments(spread, logs))
    assert_moments(fit, "lie_by_speaker[s]", *grid_moments(rate, logs))
    means = [fit.speaker_of(name).summary()["lie"].mean() for name in "ps"]
    assert 0 < means[0] < fit.speaker.summary()["lie"].mean() < means[1] < 9 / 12
    as_stranger = fit.log_likelihood(states, said).sum()
    assert fit.log_likelihood(states, said, speaker_id="who").sum() > as_stranger
    assert fit.log_likelihood(states, said, speaker_id=["new"] * 48).sum() == as_stranger


def test_conditions_are_fitted_apart():
    logs = [pt.simulate(SMALL, pt.NoisySpeaker(lie=lie), 300) for lie in (0.1, 0.6)]
    states, said = (pd.concat(each, ignore_index=True) for each in zip(*logs, strict=True))
    states = states.assign(pay=np.repeat(["flat", "bonus"], 300)).sample(frac=1, random_state=0)
    said = said.loc[states.index]
    fit = exact(states, said, by="pay")
    assert list(fit) == ["bonus", "flat"]
    assert_recovers(fit["flat"], **{"channel[a, True, False]": 0.1})
    assert_recovers(fit["bonus"], **{"channel[a, True, False]": 0.6})
    rows = states["pay"] == "flat"
    whole = fit.log_likelihood(states, said, by="pay")
    assert whole[rows].equals(fit["flat"].log_likelihood(states[rows], said[rows]))
    with pytest.raises(pt.UnknownNameError, match="Did you mean 'flat'"):
        fit["flot"]
    with pytest.raises(AttributeError, match="Pick a condition"):
        _ = fit.speaker


def test_draws_add_a_dimension(noisy):
    listener, draws = pt.Listener(WORLD, epsilon=0.1), noisy.draws(5)
    result = pt.sweep(listener, {"fitted": draws, "honest": pt.NoisySpeaker()}, epsilon=[0.1, 0.2])
    assert result["regret"].dims == ("speaker", "draw", "epsilon", "reward")
    third = pt.expected_regret(listener, draws[2])["regret"].to_numpy()
    assert result["regret"].sel(speaker="fitted", draw=2, epsilon=0.1).values == pytest.approx(
        third
    )
    assert pt.expected_regret(listener, draws)["regret"].dims == ("draw", "reward")
    with pytest.raises(pt.InputError, match="paired"):
        pt.sweep(listener, {"a": draws, "b": draws[:2]})
    ax = pt.plot_sweep(result)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    shown = result["regret"].sel(speaker="fitted", reward="marginal").values
    assert [band.min(), band.max()] == pytest.approx([shown.min(), shown.max()])


def test_plots_show_the_habits_and_the_misfit(noisy):
    ax = pt.plot_speaker(noisy)
    omissions = next(line for line in ax.lines if line.get_label() == "omission").get_xdata()
    assert np.asarray(omissions) == pytest.approx(noisy.summary()["mean"]["omit"], abs=0.05)
    log = pt.simulate(SMALL, pt.SelfServingSpeaker(prefers=True), 300)
    for fit, misfit in (
        (pt.fit_speaker(*log, draws=25), True),
        (exact(*log, draws=25), False),
    ):
        labels = [line.get_label() for line in pt.plot_predictive(fit).lines]
        assert ("outside" in labels) == misfit


def test_fits_leave_no_trace_and_do_not_affect_each_other():
    def state():
        flags = pyro.distributions.is_validation_enabled(), dist.Normal._validate_args
        generators = torch.get_rng_state().tolist(), random.getstate()
        return flags, generators, torch.get_default_dtype(), dict(pyro.get_param_store())

    with pyro.get_param_store().scope():
        pyro.param("AutoNormal.locs.z", torch.tensor(7.0))
        before = state()
        first = pt.fit_speaker(STATES, SAID, method="svi", steps=100, seed=3)
        pt.fit_speaker(STATES[:50], SAID[:50], "channel", method="svi", steps=100)
        assert pt.fit_speaker(STATES, SAID, method="svi", steps=100, seed=3) == first
        assert state() == before
    assert pickle.loads(pickle.dumps(first)) == first


def lossy():
    return pt.NoisySpeaker(lie=pyro.sample("lie", dist.Beta(1.0, 1.0)).item(), omit=0.3)


def never_lies():
    return pt.NoisySpeaker(omit=pyro.sample("omit", dist.Beta(1.0, 1.0)))


def discrete():
    return pt.NoisySpeaker(lie=0.5 * pyro.sample("liar", dist.Bernoulli(0.5)))


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("Did you mean 'channel'", {"family": "chanel"}),
        ("300 states but 299", {"utterances": SAID[1:]}),
        ("no rows", {"states": STATES[:0], "utterances": SAID[:0]}),
        ("give a prior=", {"states": None}),
        ("empty cells in 'big'.*give a prior=", {"states": STATES.assign(big=SAID["big"])}),
        ("needs the listener=", {"family": "strategic"}),
        ("Give a goal=", {"family": "strategic", "listener": pt.Listener(WORLD, epsilon=0.1)}),
        ("goal= is for", {"goal": "big"}),
        ("vocabulary=", {"utterances": ["It is big"] * 300}),
        ("Unknown column 'who'", {"speaker_id": "who"}),
        ("by is empty in row 0", {"by": [None] + ["x"] * 299}),
        ("chains must be", {"chains": 1}),
        ("method='exact' is for", {"method": "exact"}),
        ("needs a posterior with a peak", {"family": "neural", "method": "importance"}),
        ("gradient does not reach the site 'lie'", {"family": lossy}),
        ("No speaker of this family says", {"family": never_lies}),
        ("'liar' is discrete", {"family": discrete}),
        ("takes no arguments", {"family": lambda state: {}}),
        ("rules out what is known", {"prior": zoo.PRIORS["table with zeros"][0], "states": SAID}),
    ],
)
def test_bad_input_is_named(message, changes):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_speaker(**{"states": STATES, "utterances": SAID} | changes)


def test_a_table_too_large_is_refused():
    houses = pt.datasets.ames()
    with pytest.raises(pt.TooLargeError, match="1,679,616 parameters"):
        pt.fit_speaker(houses, houses, "table")


def test_a_learned_channel_undoes_cherry_picking():
    buyer, seller = zoo.ames_buyer(), pt.SelfServingSpeaker(prefers=True)
    fit = pt.fit_speaker(*pt.simulate(buyer.prior, seller, 2000), "channel", **QUICK)
    naive, learned, knowing = (
        float(pt.expected_regret(listener, seller, rewards="task")["regret"][0])
        for listener in (buyer, buyer.replace(assumes=fit.speaker), buyer.replace(assumes=seller))
    )
    assert naive == pytest.approx(0.025, abs=5e-4)
    assert knowing - 1e-12 <= learned < min(0, knowing + 0.005)
