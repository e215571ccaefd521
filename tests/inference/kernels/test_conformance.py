"""Every prior, speaker and engine against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest

import palter as pt

import brute_force as bf
import zoo

pytestmark = pytest.mark.filterwarnings("ignore:The listener thought")

ENGINES = ["exact", "kronecker", "elimination", "rows", "mixture", "pyro"]
EPSILONS = {"ε = 0": 0.0, "ε = 0.15": 0.15, "ε by feature": {"big": 0.1, "roof": 0.8, "quiet": 1.0}}
FACTORED = [*EPSILONS, *zoo.PER_FEATURE]
ASSUMED = [*EPSILONS, *zoo.SPEAKERS]


def listener_of(prior, assumed, task="accept"):
    """A listener, and the brute-force twins of its prior, likelihood and task."""
    (prior, prior_twin), (task, task_twin) = zoo.PRIORS[prior], zoo.TASKS[task]
    if assumed in EPSILONS:
        how, twin = {"epsilon": EPSILONS[assumed]}, bf.epsilon(zoo.FEATURES, EPSILONS[assumed])
    else:
        how, twin = {"assumes": zoo.SPEAKERS[assumed][0]}, zoo.SPEAKERS[assumed][1]
    return pt.Listener(prior, task=task, **how), (prior_twin, twin, task_twin)


def assert_matches(result, expected, variables):
    for name in variables:
        got = result[name].to_series().to_dict()
        assert got == pytest.approx(expected[name], abs=1e-10), name
    assert float(result["impossible"]) == pytest.approx(expected["impossible"], abs=1e-12)


@pytest.mark.parametrize(
    "assumed", [pytest.param(each, marks=[pytest.mark.slow] * (each == "pyro")) for each in ASSUMED]
)
@pytest.mark.parametrize("prior", zoo.PRIORS)
def test_posteriors(prior, assumed):
    listener, (twin, likelihood, _) = listener_of(prior, assumed)
    singles = [(said,) for said in zoo.UTTERANCES[::5]]
    longer = [({"big": True}, {"big": True}), ({"quiet": True}, {"roof": "slate"}, {"big": False})]
    for said, engine in itertools.product(singles + longer, ENGINES):
        if engine == "kronecker" and (assumed not in [*FACTORED, "population"] or len(said) > 1):
            with pytest.raises(pt.InputError, match="Kronecker"):
                pt.posterior(listener, *said, engine=engine)
        elif engine == "elimination" and assumed not in [*FACTORED, "population"]:
            with pytest.raises(pt.InputError, match="per-feature"):
                pt.posterior(listener, *said, engine=engine)
        elif (expected := bf.posterior(twin, likelihood, *said)) is None:
            with pytest.raises(pt.ImpossibleUtteranceError):
                pt.posterior(listener, *said, engine=engine)
        else:
            table = pt.posterior(listener, *said, engine=engine).table()
            np.testing.assert_allclose(table, [p for _, p in expected], atol=1e-12)


@pytest.mark.parametrize("speaker", zoo.SPEAKERS)
@pytest.mark.parametrize("assumed", ASSUMED)
def test_expected_regret(assumed, speaker):
    # The priors, worlds and tasks rotate, so that each meets every speaker in both roles.
    turn = ASSUMED.index(assumed) + list(zoo.SPEAKERS).index(speaker)
    priors = list(zoo.PRIORS)
    listener, twins = listener_of(priors[turn % len(priors)], assumed, list(zoo.TASKS)[turn % 3])
    world, world_twin = zoo.PRIORS[priors[(turn + turn // len(priors)) % len(priors)]]
    real, real_twin = zoo.SPEAKERS[speaker]
    expected = bf.expected(*twins, world_twin, real_twin, zoo.UTTERANCES)
    for engine, tails in itertools.product(ENGINES, [False, True]):
        surveyed = assumed in FACTORED and speaker in [*zoo.PER_FEATURE, "population"]
        factored = surveyed or (tails and assumed in [*FACTORED, "population"])
        able = {"kronecker": factored, "elimination": assumed in [*FACTORED, "population"]}
        if able.get(engine, True):
            options = {"world": world, "method": "exact", "engine": engine, "tails": tails}
            result = pt.expected_regret(listener, real, **options)
            assert result.attrs["engine"] == engine
            assert_matches(result, expected, list(expected)[: 4 if tails else 1])


@pytest.mark.parametrize("task", ["accept", "choice"])
@pytest.mark.parametrize("assumed", ["ε = 0", "ε by feature", "population", "softmax"])
@pytest.mark.parametrize("speaker", ["noisy", "population", "softmax"])
def test_the_tails_of_a_decision_and_marginals_by_utterance(speaker, assumed, task):
    for prior, world in itertools.permutations(["table", "pyro"]):
        listener, twins = listener_of(prior, assumed, task)
        (world, world_twin), (real, real_twin) = zoo.PRIORS[world], zoo.SPEAKERS[speaker]
        expected = bf.expected(*twins, world_twin, real_twin, zoo.UTTERANCES)
        for engine in ["exact", "kronecker"][: 1 if "softmax" in (speaker, assumed) else 2]:
            for reward, tails in (("task", True), ("marginal", False)):
                options = {"world": world, "engine": engine, "rewards": reward, "tails": tails}
                found = pt.expected_regret(listener, real, **options)
                for name in list(expected)[: 4 if tails else 1]:
                    assert found[name].item() == pytest.approx(expected[name][reward], abs=1e-10)


@pytest.mark.parametrize("assumed", ["ε = 0.15", "population", "mixed population"])
def test_each_turn_of_a_long_conversation(assumed):
    listener, (twin, likelihood, task) = listener_of("table", assumed)
    said, state = [zoo.UTTERANCES[i * 7 % 36] for i in range(25)], zoo.STATES[3]
    found = pt.score(listener, state, *said).by_turn
    for turn in range(0, 25, 4):
        expected = bf.regrets(twin, bf.posterior(twin, likelihood, *said[: turn + 1]), task, state)
        assert found.loc[turn].to_dict() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("prior", zoo.PRIORS)
def test_every_prior_is_a_belief_and_a_world_in_a_sweep(prior):
    """The rotation above has only so many turns, and this misses no prior."""
    listener, twins = listener_of(prior, "ε = 0.15")
    speakers = {name: zoo.SPEAKERS[name][0] for name in zoo.PER_FEATURE}
    found = pt.sweep(listener, speakers, epsilon=[0.15], method="exact")["regret"]
    for name, (_, twin) in zoo.PER_FEATURE.items():
        expected = bf.expected(*twins, twins[0], twin, zoo.UTTERANCES)["regret"]
        got = found.sel(speaker=name).squeeze().to_series().to_dict()
        assert got == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", zoo.REWARDS)
def test_rewards_defined_elsewhere(name, engine):
    listener, (twin, likelihood, _) = listener_of("table", "ε = 0.15")
    (reward, value), (speaker, spoken) = zoo.REWARDS[name], zoo.SPEAKERS["noisy"]

    def regret(state, said):
        return value(twin, state) - value(bf.posterior(twin, likelihood, said), state)

    for pair in list(itertools.product(zoo.STATES, zoo.UTTERANCES))[::41]:
        found = pt.score(listener, *pair, rewards=reward, engine=engine).regrets[reward.name]
        assert found == pytest.approx(regret(*pair))
    expected = sum(
        p * bf.likelihood(spoken, state, said) * regret(state, said)
        for (state, p), said in itertools.product(twin, zoo.UTTERANCES)
    )
    swept = pt.sweep(listener, speaker, epsilon=[0.15], rewards=reward, engine=engine)
    assert swept["regret"].item() == pytest.approx(expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task", zoo.TASKS)
@pytest.mark.parametrize("prior", zoo.PRIORS)
def test_scores(prior, task, engine):
    listener, (twin, likelihood, task_twin) = listener_of(prior, "ε = 0.15", task)
    pairs = list(itertools.product(zoo.STATES, zoo.UTTERANCES))[::7]
    expected = [bf.regrets(twin, bf.posterior(twin, likelihood, u), task_twin, s) for s, u in pairs]
    states, said = (pd.DataFrame(column) for column in zip(*pairs, strict=True))
    table = pt.score_table(listener, states, said, engine=engine)
    np.testing.assert_allclose(table[bf.BUILT_IN], pd.DataFrame(expected), atol=1e-10)
    for pair, regrets in list(zip(pairs, expected, strict=True))[::9]:
        assert dict(pt.score(listener, *pair, engine=engine).regrets) == pytest.approx(regrets)


@pytest.mark.parametrize("speaker", zoo.SPEAKERS)
def test_monte_carlo(speaker):
    listener, twins = listener_of("table", "ε = 0.15")
    (world, world_twin), (real, real_twin) = zoo.PRIORS["pyro"], zoo.SPEAKERS[speaker]
    expected = bf.expected(*twins, world_twin, real_twin, zoo.UTTERANCES)
    result = pt.expected_regret(listener, real, world=world, method="monte_carlo", tails=True)
    for name in list(expected)[:4]:
        gap = abs(result[name] - list(expected[name].values()))
        assert (gap <= 4.5 * result[f"{name}_se"] + 1e-12).all(), name


@pytest.mark.parametrize("engine", ["exact", "pyro"])
def test_sentences(engine):
    def true(state, said):
        return said == {} or zoo.SENTENCES[said](state)

    def doubted(state, said):
        return 1 if said == {} else 0.8 if true(state, said) else 0.2

    def spoken(state, said):
        if said == {}:
            return 0.25
        alike = sum(true(state, other) == true(state, said) for other in zoo.SENTENCES)
        share = 1 if alike == len(zoo.SENTENCES) else 0.9 if true(state, said) else 0.1
        return 0.75 * share / alike

    (prior, twin), (task, task_twin) = zoo.PRIORS["table"], zoo.TASKS["choice"]
    sayable = [{}, *zoo.SENTENCES]
    world = bf.normalised([(s, p * any(true(s, u) for u in zoo.SENTENCES)) for s, p in twin])
    options = {"world": pt.TablePrior(zoo.FEATURES, [p for _, p in world]), "engine": engine}
    speaker = pt.NoisySpeaker(lie=0.1, omit=0.25, vocabulary=pt.Vocabulary(zoo.SENTENCES))
    expected = bf.expected(twin, [(1, doubted)], task_twin, world, [(1, spoken)], sayable, true)
    listener = pt.Listener(prior, epsilon=0.2, task=task)
    assert_matches(pt.expected_regret(listener, speaker, **options), expected, ["regret"])
    result = pt.expected_regret(listener, speaker, tails=True, **options)
    assert_matches(result, expected, list(expected)[:4])


@pytest.mark.parametrize("engine", ENGINES)
def test_misleading_truths(engine):
    listener, (twin, likelihood, task) = listener_of("table", "ε = 0.15")
    expected = {
        (row, str(said)): bf.regrets(twin, bf.posterior(twin, likelihood, said), task, state)[
            "task"
        ]
        for (row, state), said in itertools.product(enumerate(zoo.STATES), zoo.UTTERANCES)
        if bf.is_true(state, said)
    }
    found = pt.misleading_truths(listener, pd.DataFrame(zoo.STATES), engine=engine)
    got = {(row.row, str(row.utterance)): row.regret for row in found.itertuples()}
    assert got
    assert got == pytest.approx({key: value for key, value in expected.items() if value > 1e-9})


def test_kronecker_blocks_agree_with_the_table():
    """Enough features and cells that utterances come in many blocks, with mixed sizes."""
    features = {f"f{i}": range(3) if i % 3 == 0 else [False, True] for i in range(7)}
    probs = np.random.default_rng(0).dirichlet(np.full(27 * 16, 0.3), 2)
    prior, world = (pt.TablePrior(features, each) for each in probs)
    listener = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask({"f0": 2, "f5": 1}, baseline=0.4))
    speaker = pt.SpeakerPopulation(
        [pt.NoisySpeaker(lie=0.1, omit=0.3), pt.SelfServingSpeaker(prefers=1, lie=0.5, omit=0.5)]
    )
    grid = {"epsilon": np.linspace(0, 1, 13), "world": world}
    for method, samples in [("exact", None), ("monte_carlo", 3000)]:
        grid["samples"] = samples
        fast, slow = (
            pt.sweep(listener, speaker, method=method, engine=engine, **grid)["regret"]
            for engine in ["kronecker", "exact"]
        )
        np.testing.assert_allclose(fast, slow, atol=1e-10)


def sentences_about(values, count):
    return {f"at least {v}": lambda s, v=v: s["n"] >= v for v in values[:count]}


@pytest.mark.parametrize("sentences", [1, 2, 5])
@pytest.mark.parametrize("probs", [[1.0, 0.0], [0.3, 0.7], [0.1, 0.2, 0.3, 0.15, 0.25]])
def test_the_smallest_shapes(probs, sentences):
    """One feature, with perhaps one possible value and one sentence, and a log of one row."""
    values = list(range(3, 3 + len(probs)))
    words, twin = (
        sentences_about(values, sentences),
        [({"n": v}, p) for v, p in zip(values, probs, strict=True)],
    )

    def true(state, said):
        return said == {} or words[said](state)

    def spoken(state, said):
        return 0.25 if said == {} else 0.75 * true(state, said) / sum(true(state, u) for u in words)

    def doubted(state, said):
        return 1 if said == {} else 0.8 if true(state, said) else 0.2

    prior, wants = pt.TablePrior({"n": values}, probs), {"n": values[1]}
    listener = pt.Listener(prior, epsilon=0.2, task=pt.AcceptTask(wants, baseline=0.25))
    speaker, task = pt.NoisySpeaker(omit=0.25, vocabulary=words), bf.Accept(wants, 0.25)
    expected = bf.expected(twin, [(1, doubted)], task, twin, [(1, spoken)], [{}, *words], true)
    assert_matches(pt.expected_regret(listener, speaker), expected, ["regret"])
    sampled = pt.expected_regret(listener, speaker, method="monte_carlo", samples=4000)
    gap = abs(sampled["regret"] - list(expected["regret"].values()))
    assert (gap <= 4.5 * sampled["regret_se"] + 1e-12).all()
    states, said = pt.simulate(prior, speaker, 200)
    assert set(said["sentence"].dropna()) == {u for u in words for s, p in twin if p and true(s, u)}
    hearing = listener.replace(vocabulary=words)
    assert not pt.score_table(hearing, states, said)["lies"].any()
    first = pt.score_table(hearing, states[:1], ["at least 3"])[bf.BUILT_IN]
    np.testing.assert_allclose(first, [[0.0] * 5], atol=1e-12)
