"""Whole fits at their default settings, on simulated logs and on real statements."""

import functools

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import palter as pt
from palter._core.arviz_adapter import flat

from posteriors import assert_recovers

pytestmark = pytest.mark.slow

WORLD = pt.IsingPrior({"a": 0.3, "b": -0.2, "c": 0.1}, {("a", "b"): 0.6, ("b", "c"): 0.4})
LISTENER = pt.Listener(WORLD, epsilon=0.1)


def noisy(random, **options):
    """Each of these draws a truth from the prior, and gives it with a fit to its simulated data."""
    rates = {"lie": random.random(), "omit": random.random()}
    log = pt.simulate(WORLD, pt.NoisySpeaker(**rates), 30, seed=options["seed"])
    return rates, pt.fit_speaker(*log, **options)


def hidden(random, **options):
    """With one truth known, a liar sounds much like an honest speaker, so there are two modes."""
    rates = {"lie": random.random(), "omit": random.random()}
    states, said = pt.simulate(WORLD, pt.NoisySpeaker(**rates), 30, seed=options["seed"])
    states = states.astype("boolean")
    states.iloc[1:] = pd.NA
    return rates, pt.fit_speaker(states, said, prior=WORLD, **options)


def channel(random, **options):
    tables = {name: random.dirichlet([1, 1, 1], 2) for name in WORLD.features}
    truths = {
        "channel[a, True, False]": tables["a"][1, 0],
        "channel[c, False, (omitted)]": tables["c"][0, 2],
    }
    log = pt.simulate(WORLD, pt.ChannelSpeaker(tables), 30, seed=options["seed"])
    return truths, pt.fit_speaker(*log, "channel", **options)


def strategic(random, **options):
    push, lie, length = random.normal(0, [5, 10, 5])
    chance = WORLD.prob({"b": True})
    rationality = abs(push) / np.sqrt(chance * (1 - chance))
    costs = {"lie_cost": lie / rationality, "length_cost": length / rationality}
    speaker = pt.StrategicSpeaker(
        LISTENER, goal="b", rationality=rationality, direction=np.sign(push), **costs
    )
    log = pt.simulate(WORLD, speaker, 30, seed=options["seed"])
    truths = {"push": push, "lie_penalty": lie, "length_penalty": length}
    return truths, fitted(log, "strategic", **options)


def budgeted(random, **options):
    push, length = random.normal(0, 5, 2)
    chance = WORLD.prob({"b": True})
    rationality, limits = (
        abs(push) / np.sqrt(chance * (1 - chance)),
        {"budget": 2, "truthful": True},
    )
    own = {
        "rationality": rationality,
        "direction": np.sign(push),
        "length_cost": length / rationality,
    }
    speaker = pt.StrategicSpeaker(LISTENER, goal="b", **own, **limits)
    log = pt.simulate(WORLD, speaker, 30, seed=options["seed"])
    return {"push": push, "length_penalty": length}, fitted(log, "strategic", **limits, **options)


def appeal(random, **options):
    """The log is drawn here by the family's formula: one true statement, or silence."""
    mean, sd = random.normal(0, 5), abs(random.normal(0, 2))
    appeals = random.normal(mean, sd, (3, 2))
    states, said = WORLD.sample(30, seed=options["seed"]), []
    for row in states.to_numpy(int):
        place = np.argmax(np.append(appeals[range(3), row], 0) + random.gumbel(size=4))
        said.append({} if place == 3 else {"abc"[place]: bool(row[place])})
    fit = pt.fit_speaker(states, said, "appeal", prior=WORLD, budget=1, truthful=True, **options)
    return {"mean_appeal": mean, "appeal_sd": sd, "appeal[a]": appeals[0, 1]}, fit


def listener(random, **options):
    """Under an even prior, one who is told `a` gives it the probability 1 − ε."""
    truths = {"epsilon": random.random(), "belief_noise": random.lognormal(np.log(0.1), 1.5)}
    reports = random.normal(1 - truths["epsilon"], truths["belief_noise"], 30).clip(0, 1)
    even = pt.Listener(pt.IndependentPrior({"a": 0.5}), epsilon=0.1)
    beliefs = pd.DataFrame({"a": reports})
    return truths, pt.fit_listener(even, [{"a": True}] * 30, beliefs=beliefs, **options)


def ising(random, **options):
    a, b, coupling = random.normal(size=3)
    table = pt.IsingPrior({"a": a, "b": b}, {("a", "b"): coupling}).sample(30, seed=options["seed"])
    truths = {"field[a]": a, "coupling[a–b]": coupling}
    return truths, pt.fit_prior(table, "ising", bayesian=True, **options)


@pytest.mark.filterwarnings("ignore:The sampler may not", "ignore:This log cannot")
@pytest.mark.parametrize(
    ("model", "method", "runs"),
    [
        (noisy, "importance", 200),
        (noisy, "nuts", 80),
        (hidden, "importance", 120),
        (channel, "exact", 200),
        (strategic, "importance", 120),
        (budgeted, "importance", 100),
        (appeal, "importance", 100),
        (listener, "importance", 120),
        (ising, "importance", 120),
    ],
)
def test_simulation_based_calibration(model, method, runs):
    """If the posterior is right, the truth's rank among its draws is uniform.

    All but NUTS are reached by default, so the runs that fall back on NUTS count too.
    """
    random, ranks, methods = np.random.default_rng(0), [], []
    options = {"chains": 8, "draws": 10, "warmup": 20}
    options |= {"method": method} if method == "nuts" else {}
    for seed in range(runs):
        truths, fit = model(random, seed=seed, **options)
        draws = flat(fit.run.dataset(fit._variables()))[1::2]
        ranks.append([(draws[name] < truth).sum() for name, truth in truths.items()])
        methods.append(fit.method)
    assert methods.count(method) > 0.8 * runs
    for uniform in ((np.array(ranks) + random.random(np.shape(ranks))) / 41).T:
        assert stats.kstest(uniform, "uniform").pvalue > 0.002
        assert stats.kstest(abs(2 * uniform - 1), "uniform").pvalue > 0.002


def if_a_then_hush(state, said):
    """A habit that spans features: with `a`, speak of `b` and hide `c`; without it, the reverse."""
    told, hidden = ("b", "c") if state["a"] else ("c", "b")
    return 2 * ((told in said) - (hidden in said)) - 3 * sum(state[n] != v for n, v in said.items())


SPEAKERS = {
    "noisy": pt.NoisySpeaker(lie=0.15, omit=0.3),
    "channel": pt.SelfServingSpeaker(prefers={"a": True, "b": False}, lie=0.3, omit=0.6),
    "strategic": pt.StrategicSpeaker(
        LISTENER, goal="b", rationality=6, direction=-1, lie_cost=0.4, length_cost=0.05
    ),
    "neural": pt.SoftmaxSpeaker(if_a_then_hush),
}


def fitted(log, family, **options):
    strategy = {"listener": LISTENER, "goal": "b"} if family == "strategic" else {}
    return pt.fit_speaker(*log, family, **strategy, **options)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("truth", SPEAKERS)
def test_loo_picks_the_family_that_made_the_data(truth):
    log = pt.simulate(WORLD, SPEAKERS[truth], 1500)
    fits = {family: fitted(log, family) for family in SPEAKERS}
    if truth == "noisy":  # which is also a strategic speaker, with no push
        assert_recovers(fits.pop("strategic"), push=0)
    assert az.compare({name: fit.idata for name, fit in fits.items()}).index[0] == truth
    if truth == "noisy":
        assert_recovers(fits[truth], lie=0.15, omit=0.3)
    if truth == "channel":
        assert_recovers(fits[truth], **{"channel[a, False, True]": 0.12})
    if truth == "strategic":
        assert_recovers(fits[truth], rationality=6, lie_cost=0.4, length_cost=0.05)
        assert fits[truth].summary()["mean"]["direction"] == -1


@pytest.mark.parametrize("family", ["table", "neural"])
def test_flexible_families_recover_the_likelihood(family):
    """With d free parameters and n rows, the expected divergence from the truth is about d / 2n."""
    speaker, n = SPEAKERS["neural"], 20_000
    fit = fitted(pt.simulate(WORLD, speaker, n), family)
    states, said = pt.simulate(WORLD, speaker, 20_000, seed=1)
    pairs = zip(states.to_dict("records"), said.to_dict("records"), strict=True)
    prob = functools.cache(lambda state, words: speaker.prob(dict(state), dict(words)))
    truth = np.log([prob(tuple(state.items()), tuple(words.items())) for state, words in pairs])
    gaps = truth - fit.log_likelihood(states, said)
    assert gaps.mean() < 8 * 26 / (2 * n) + 4 * gaps.sem()


@pytest.mark.parametrize("family", ["channel", "strategic"])
def test_recovery_when_most_truths_are_unknown(family):
    states, said = pt.simulate(WORLD, SPEAKERS[family], 3000)
    states = states.astype("boolean")
    states.iloc[200:] = pd.NA
    fit = fitted((states, said), family, prior=WORLD)
    truths = {"channel": {"channel[a, False, True]": 0.12}, "strategic": {"rationality": 6}}
    assert_recovers(fit, **truths[family])


@pytest.mark.parametrize("family", ["channel", "table", "neural"])
@pytest.mark.filterwarnings("ignore:The sampler may not")
def test_pooling_tells_people_apart(family):
    world, lies = pt.IndependentPrior({"a": 0.5}), [0.05, 0.1, 0.5, 0.6]
    logs = [
        pt.simulate(world, pt.NoisySpeaker(lie=lie, omit=0.2), 400, seed=i)
        for i, lie in enumerate(lies)
    ]
    log = [pd.concat(each, ignore_index=True) for each in zip(*logs, strict=True)]
    fit = fitted(log, family, speaker_id=np.repeat(range(4), 400))
    for person, lie in enumerate(lies):
        found = fit.speaker_of(person).prob({"a": True}, {"a": False})
        assert found == pytest.approx(0.8 * lie, abs=4 * np.sqrt(0.8 * lie * (1 - 0.8 * lie) / 200))


def test_a_learned_listener_reads_exam_statements_of_unseen_speakers(exams):
    rows, listener = exams
    errors = []
    for fold in range(5):
        held = rows["id"] % 5 == fold
        train = rows[~held]
        fit = pt.fit_speaker(
            train[["row_number"]],
            train["sentence"],
            "table",
            listener=listener,
            by=train["condition"],
        )
        for (condition, sentence), part in rows[held].groupby(["condition", "sentence"]):
            learned = listener.replace(assumes=fit[condition].speaker)
            state = {"row_number": part["row_number"].iloc[0]}
            estimate = pt.score(learned, state, sentence, rewards="task").decisions[-1]
            errors += list(part["row_number"].map(sum) / 60 - estimate)
    assert len(errors) == 1472
    assert np.sqrt(np.mean(np.square(errors))) <= 0.15
