"""Each `.model` shows Pyro the dependencies that the thing really has."""

import pyro.distributions as dist
import pytest
from pyro.infer.inspect import get_dependencies, get_model_relations

import palter as pt
from palter.models.priors.tree import TreePrior

import zoo

APART = pt.IndependentPrior({"a": 0.3, "b": 0.6, "c": 0.5})


def parents(model, *arguments):
    found = get_model_relations(lambda: model(*arguments))["sample_sample"]
    return {name: set(each) for name, each in found.items()}


def edges(model):
    return {frozenset([child, p]) for child, each in parents(model).items() for p in each}


def test_independent_features_have_no_edges():
    assert not edges(APART.model)
    assert not edges(zoo.PRIORS["table"][0].independent().model)
    assert not edges(pt.posterior(pt.Listener(APART, epsilon=0.1), {"a": True}).model)
    found = get_dependencies(APART.model)["prior_dependencies"]
    assert {name: set(each) for name, each in found.items()} == {n: {n} for n in "abc"}


def test_a_full_table_has_every_edge():
    assert len(edges(zoo.PRIORS["table"][0].model)) == 3


@pytest.mark.parametrize("pairs", [["ab", "bc", "cd"], ["ad", "bd", "cd"], ["ca", "db"]])
def test_a_chain_or_tree_has_only_its_edges(pairs):
    prior = pt.IsingPrior(dict.fromkeys("abcd", 0.2), {tuple(pair): 0.7 for pair in pairs})
    assert edges(prior.model) == set(map(frozenset, pairs))


def test_a_tree_prior_has_its_parents():
    flip = [[0.8, 0.2], [0.2, 0.8]]
    probs = {"a": flip, "b": flip, "c": [[0.3, 0.7]]}
    prior = TreePrior(list("abc"), {"a": "c", "b": "a"}, probs)
    assert parents(prior.model) == {"a": {"c"}, "b": {"a"}, "c": set()}


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({"epsilon": 0.1}, {"b"}),
        ({"epsilon": dist.Beta(1.0, 9.0)}, {"b", "speaker/epsilon"}),
        ({"assumes": pt.NoisySpeaker(lie=0.1, omit=0.3)}, {"b"}),
        ({"assumes": pt.SelfServingSpeaker(prefers=True, lie=0.2, omit=0.5)}, {"a", "b", "c"}),
        (
            {"assumes": pt.SpeakerPopulation([pt.NoisySpeaker(lie=x, omit=0.3) for x in (0, 0.2)])},
            {"b", "speaker/member"},
        ),
    ],
)
def test_what_is_heard_depends_on_the_features_that_it_tells_of(how, expected):
    assert parents(pt.Listener(APART, **how).model, {"b": True})["said/0"] == expected


def test_a_sentence_depends_on_the_features_that_make_it_true():
    vocabulary = {"a or c": lambda s: s["a"] or s["c"], "b": lambda s: s["b"]}
    found = parents(pt.Listener(APART, epsilon=0.1, vocabulary=vocabulary).model, "a or c", "b")
    assert (found["said/0"], found["said/1"]) == ({"a", "c"}, {"b"})


def test_a_speaker_depends_on_the_features_that_it_speaks_of():
    speaker = pt.NoisySpeaker(omit={"a": 0.2, "b": 1, "c": 0.2})
    assert parents(lambda: speaker.model(APART.model()))["said/0"] == {"a", "c"}


@pytest.mark.parametrize("name", ["channel", "table", "population", "pyro"])
def test_speakers_depend_on_the_state_and_their_own_sites(name):
    prior, speaker = zoo.PRIORS["independent"][0], zoo.SPEAKERS[name][0]
    found = parents(lambda: speaker.model(prior.model(), features=zoo.FEATURES))
    assert found["said/0"] == set(found) - {"said/0"}


def test_a_fitted_prior_has_a_graph_too():
    fit = pt.fit_prior(APART.sample(40), "independent", bayesian=True)
    assert set(parents(fit.model)) == {"a", "b", "c"}
