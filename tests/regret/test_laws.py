"""The design's laws, on seeded random problems."""

import math

import numpy as np
import pandas as pd
import pytest

import palter as pt

import brute_force as bf

pytestmark = pytest.mark.parametrize("seed", range(20))


class Problem:
    def __init__(self, seed, most_values=3):
        self.random = random = np.random.default_rng(seed)
        sizes = random.integers(2, most_values + 1, random.integers(2, 5))
        self.features = {
            f"f{i}": [False, True] if size == 2 else list("abc") for i, size in enumerate(sizes)
        }
        self.states, self.utterances = bf.states(self.features), bf.utterances(self.features)
        self.probs = random.dirichlet(np.full(len(self.states), 0.5))
        self.prior = pt.TablePrior(self.features, self.probs)
        wants = dict(list(self.pick(self.states).items())[:2])
        self.task = pt.AcceptTask(wants, baseline=random.uniform(0.2, 0.8))
        self.listener = pt.Listener(self.prior, epsilon=random.uniform(0, 0.5), task=self.task)

    def pick(self, items):
        return items[self.random.integers(len(items))]


def test_a_truth_never_harms_belief_in_the_whole_state(seed):
    problem = Problem(seed)
    for reward in ["belief", "log"]:
        found = pt.misleading_truths(problem.listener, pd.DataFrame(problem.states), reward=reward)
        assert found.empty


def test_more_truth_never_hurts_beliefs_about_independent_features(seed):
    problem = Problem(seed)
    listener = problem.listener.replace(prior=problem.prior.independent())
    state = problem.pick(problem.states)
    names = problem.random.permutation(list(state)).tolist()
    growing = [{name: state[name] for name in names[:n]} for n in range(len(names) + 1)]
    table = pt.score_table(listener, pd.DataFrame([state] * len(growing)), growing)
    assert (np.diff(table[["belief", "marginal", "relevant", "log"]], axis=0) <= 1e-12).all()


def test_silence_has_no_regret(seed):
    problem = Problem(seed)
    states = pd.DataFrame(problem.states)
    table = pt.score_table(problem.listener, states, [{}] * len(states))
    np.testing.assert_allclose(table[bf.BUILT_IN], 0, atol=1e-12)


def test_nothing_is_learned_at_epsilon_one_half(seed):
    problem = Problem(seed, most_values=2)
    states = pd.DataFrame([problem.pick(problem.states) for _ in problem.utterances])
    table = pt.score_table(problem.listener.replace(epsilon=0.5), states, problem.utterances)
    np.testing.assert_allclose(table[bf.BUILT_IN], 0, atol=1e-12)


def test_a_listener_who_is_right_gains_the_mutual_information(seed):
    problem = Problem(seed)
    table = problem.random.dirichlet(np.full(8, 0.4), len(problem.states))
    speaker = pt.TableSpeaker(problem.features, problem.utterances[:8], table)
    regret = pt.expected_regret(problem.listener.replace(assumes=speaker), speaker)["regret"]
    information = (problem.probs[:, None] * table * np.log(table / (problem.probs @ table))).sum()
    assert (regret <= 1e-12).all()
    assert math.isclose(regret.sel(reward="log"), -information, abs_tol=1e-10)


def test_order_changes_no_belief(seed):
    problem = Problem(seed)
    said = [problem.pick(problem.utterances) for _ in range(3)]
    speaker = pt.SpeakerPopulation([pt.NoisySpeaker(lie=p, omit=p) for p in (0.1, 0.6)])
    table = problem.probs.reshape([len(values) for values in problem.features.values()])
    mirrored = pt.TablePrior(dict(reversed(problem.features.items())), table.T)
    forwards = pt.posterior(pt.Listener(problem.prior, assumes=speaker), *said)
    backwards = pt.posterior(pt.Listener(mirrored, assumes=speaker), *reversed(said))
    for state in problem.states:
        assert forwards.prob(state) == pytest.approx(backwards.prob(state), abs=1e-12)
    listener = problem.listener
    same = [pt.expected_regret(listener, speaker, world=w)["regret"] for w in (None, mirrored)]
    np.testing.assert_allclose(*same, atol=1e-12)
