"""Goals that see the utterance, rules on what is said, and the speaker's pay."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import palter as pt

NAMES = ["a", "b", "c"]
PRIOR = pt.TablePrior(NAMES, np.random.default_rng(3).dirichlet(np.ones(8)))
BUYER = pt.Listener(PRIOR, epsilon=0.15, task=pt.AcceptTask(["a", "b"], baseline=0.55))
STATES = [dict(zip(NAMES, row, strict=True)) for row in itertools.product([False, True], repeat=3)]
UTTERANCES = [
    {name: value for name, value in zip(NAMES, row, strict=True) if value is not None}
    for row in itertools.product([None, False, True], repeat=3)
]
ACTIONS = [pt.score(BUYER, STATES[0], said).decisions[1] for said in UTTERANCES]


def lies(state, said):
    return sum(state[name] != value for name, value in said.items())


def accepted(state, action, said):
    return action == "accept"


def costly(state, action, said):
    return (action == "accept") * (1 + state["c"]) - 0.7 * lies(state, said) - 0.1 * len(said)


def wordy(state, action, said):
    return (action == "accept") + 0.3 * ("c" in said)


RULES = [
    ({}, lambda state, said: True),
    ({"must_say": ["a"]}, lambda state, said: "a" in said),
    ({"must_say": "not b"}, lambda state, said: state["b"] or said.get("b") is False),
    ({"banned": ["a", "c"]}, lambda state, said: said.keys() <= {"b"}),
    ({"banned": {"b": True}}, lambda state, said: not said.get("b")),
    ({"silence": False}, lambda state, said: said != {}),
    ({"must_say": ["c"], "budget": 2}, lambda state, said: "c" in said and len(said) <= 2),
]


def best_by_hand(state, goal, truthful, permits):
    ranks = {
        i: (round(goal(state, ACTIONS[i], said), 9), -lies(state, said), -len(said))
        for i, said in enumerate(UTTERANCES)
        if permits(state, said) and not (truthful and lies(state, said))
    }
    return [UTTERANCES[i] for i, rank in ranks.items() if rank == max(ranks.values())]


@pytest.mark.parametrize("truthful", [False, True])
@pytest.mark.parametrize(("rules", "permits"), RULES)
def test_the_best_speaker_under_rules_matches_brute_force(rules, permits, truthful):
    for given, goal in [("accept", accepted), (costly, costly), (wordy, wordy)]:
        speaker = pt.best_speaker(BUYER, given, truthful=truthful, **rules)
        pay = 0.0
        for state in STATES:
            best = best_by_hand(state, goal, truthful, permits)
            assert sorted(map(str, speaker.utterances(state))) == sorted(map(str, best))
            pay += PRIOR.prob(state) * goal(state, ACTIONS[UTTERANCES.index(best[0])], best[0])
        assert pt.expected_pay(BUYER, speaker, given) == pytest.approx(pay, abs=1e-12)


@pytest.mark.parametrize(("rules", "permits"), RULES[1:])
def test_a_beam_and_a_softmax_keep_the_rules(rules, permits):
    beam = pt.best_speaker(BUYER, method="beam", **rules)
    soft = pt.best_speaker(BUYER, rationality=1, **rules)
    for state in STATES[::3]:
        assert all(permits(state, said) for said in beam.utterances(state))
        allowed = [permits(state, said) for said in UTTERANCES]
        assert [soft.prob(state, said) > 0 for said in UTTERANCES] == allowed
        assert [soft.utility(state, said) > -np.inf for said in UTTERANCES] == allowed


def test_only_a_third_required_parameter_is_given_the_utterance():
    def bonus(state, action, size=2):
        return size * (action == "accept")

    speaker = pt.NoisySpeaker(lie=0.1, omit=0.3)
    assert pt.expected_pay(BUYER, speaker, bonus) == pytest.approx(
        2 * pt.expected_pay(BUYER, speaker)
    )
    assert pt.expected_pay(BUYER, speaker, lambda s, a, said: len(said)) == pytest.approx(2.1)


def test_a_plan_pays_for_what_is_said_in_each_turn():
    plan = pt.plan(BUYER, lambda state, action, said: said == {"c": True}, turns=2, budget=1)
    assert plan.value(STATES[0]) == 2


def test_pay_in_another_world_and_by_sampling():
    speaker, rows = pt.NoisySpeaker(lie=0.2, omit=0.3), [STATES[1], STATES[6]]
    wanted = sum(
        speaker.prob(state, said) * costly(state, action, said) / 2
        for state in rows
        for said, action in zip(UTTERANCES, ACTIONS, strict=True)
    )
    world = pd.DataFrame(rows)
    assert pt.expected_pay(BUYER, speaker, costly, world=world) == pytest.approx(wanted)
    with pytest.warns(pt.PalterWarning, match="standard error of") as caught:
        found = pt.expected_pay(
            BUYER, speaker, costly, world=world, method="monte_carlo", samples=2000
        )
    assert abs(found - wanted) < 4 * float(str(caught[0].message).split()[-1].rstrip("."))


def test_rational_speech_acts():
    things = ["blue square", "blue circle", "green square"]
    words = {w: lambda s, w=w: w in s["thing"] for w in ["blue", "green", "square", "circle"]}
    prior = pt.IndependentPrior({"thing": dict.fromkeys(things, 1 / 3)})
    literal = pt.Listener(prior, epsilon=0, vocabulary=words)
    options = {"reward": "log", "truthful": True, "silence": False, "rationality": 1}
    pragmatic = pt.level_k(literal, 1, "min_regret", **options)[1].listener
    belief = pt.posterior(pragmatic, "blue")
    assert [belief.prob({"thing": each}) for each in things] == pytest.approx([0.6, 0.4, 0])


def test_rules_on_sentences():
    words = {"Fine": lambda s: s["a"] or s["b"], "Damp": lambda s: not s["a"]}
    listener = BUYER.replace(vocabulary=words)
    told = pt.best_speaker(listener, truthful=True, must_say=["Damp"])
    assert all((told.utterances(state) == ["Damp"]) != state["a"] for state in STATES)
    gagged = pt.best_speaker(listener, banned=["Fine"], silence=False)
    assert all(gagged.utterances(state) == ["Damp"] for state in STATES)


def test_rules_on_claims_name_a_label_a_text_or_a_feature():
    sales = pt.datasets.ames_sales()[["living_area", "bathrooms", "rooms"]]
    claims = pt.Claims({"two baths": "bathrooms >= 2", "roomy": "rooms >= 7"})
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
    buyer = pt.Listener(pt.fit_prior(sales), epsilon=0.1, task=task, vocabulary=claims)
    house = {"living_area": 1200, "bathrooms": 2, "rooms": 5}
    assert pt.best_speaker(buyer, truthful=True).utterances(house) == [{"two baths": True}]
    for name in ["two baths", "bathrooms >= 2", "bathrooms"]:
        assert pt.best_speaker(buyer, truthful=True, banned=[name]).utterances(house) == [{}]
    bound = pt.best_speaker(buyer, truthful=True, must_say=["roomy"])
    assert bound.utterances(house) == [{"roomy": False}]
    assert bound.utterances(house | {"rooms": None}) == [{"two baths": True}]
    with pytest.raises(pt.InputError, match="Nothing that can be said states 'living_area'"):
        pt.best_speaker(buyer, must_say=["living_area"])


@pytest.mark.parametrize("verb", [pt.best_speaker, pt.equilibrium])
def test_rules_that_leave_nothing_to_say_name_the_state(verb):
    banned = dict.fromkeys(NAMES, True)
    with pytest.raises(pt.InputError, match="nothing to say in the state where a, b, c"):
        verb(BUYER, truthful=True, silence=False, banned=banned)
    with pytest.raises(pt.InputError, match=r"where not a, not b, not c.*budget=1"):
        verb(BUYER, must_say=["a", "b"], budget=1)
    with pytest.raises(pt.UnknownNameError, match="aa"):
        verb(BUYER, banned=["aa"])


def test_a_state_that_the_prior_rules_out_may_have_nothing_to_say():
    buyer = BUYER.replace(prior=pt.TablePrior(NAMES, [1 / 7] * 7 + [0]))
    speaker = pt.best_speaker(
        buyer, truthful=True, silence=False, banned=dict.fromkeys(NAMES, True)
    )
    assert 0 <= pt.expected_pay(buyer, speaker) <= 1
    with pytest.raises(pt.InputError, match="nothing to say"):
        speaker.utterances(STATES[-1])


def test_rules_are_saved_pickled_and_compared(tmp_path):
    speaker = pt.best_speaker(BUYER, must_say=["a"], banned={"b": True}, silence=False)
    pt.save(speaker, tmp_path / "speaker.nc")
    assert pt.load(tmp_path / "speaker.nc") == speaker == pickle.loads(pickle.dumps(speaker))
    assert speaker != pt.best_speaker(BUYER)
