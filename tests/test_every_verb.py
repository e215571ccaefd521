"""Each verb gives the right value for each kind of noun that it reads, and refuses a wrong noun.

A verb is a call, and a check of its result by another route. The call's parameters name the parts
of a `Cast` that it reads, so no verb is tried with a noun that it never sees. The verbs that the
others are built on meet every noun, and the rest meet those in `MAIN`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pyro.distributions import Distribution
from scipy import optimize, special

import palter as pt
from palter.states.joints import drawn

from casts import BUYER, BY_PART, LOG, NOISY, NOUNS, SALES, WHOLE, WORLD, Cast, cast, paid
from expected_refusals import REFUSALS
from reckoning import (
    error,
    is_possible,
    ledger,
    ledger_of,
    mean,
    pitches_of,
    regret,
    regrets,
    states_of,
    truths,
)

pytestmark = pytest.mark.filterwarnings("ignore::palter.PalterWarning")

#: A noun for each route through the core.
MAIN = [
    *("plain", "Pyro prior", "copula", "one feature of mixed values", "choice", "estimate"),
    *("softmax policy", "learned epsilon", "assumed speaker", "vocabulary", "Pyro speaker"),
    *("best speaker", "particles", "adapting speaker", "world in another order", "table as world"),
    *("own reward", "question", "row of a table", "raw table", "claims", "wide table, gain"),
    *("continuous Pyro prior", "fit as world"),
]
#: The parts of a cast that are made from others.
MADE_FROM = {
    "log": {"world", "speaker"},
    "prior": {"world"},
    "rewards": {"reward"},
    "terse": {"listener"},
}


class Verb(NamedTuple):
    call: Callable
    check: Callable
    tried: list[str]

    @property
    def parts(self):
        return list(inspect.signature(self.call).parameters)

    @property
    def nouns(self):
        read = {each for part in self.parts for each in MADE_FROM.get(part, [part])}
        seen = set(WHOLE).union(*(BY_PART.get(part, ()) for part in read))
        return [noun for noun in self.tried if noun in seen]

    def __call__(self, given):
        return self.call(*(getattr(given, part) for part in self.parts))


VERBS = {}


def verb(name, call, nouns=MAIN):
    """Lists a verb. The decorated function checks its result, given that and the cast."""

    def listed(check):
        VERBS[name] = Verb(call, check, list(nouns))
        return check

    return listed


def close(expected, within=0.0):
    return pytest.approx(expected, abs=within + 1e-8)


def is_refused(name, noun):
    return any(name in each.verbs and noun in each.nouns for each in REFUSALS)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """A prior with too many rows to list is sampled, and both routes use the same sample."""
    monkeypatch.setattr(drawn, "_DRAWS", 20 * drawn.GROUPS)


# Beliefs and scores


def every_noun_but(*left_out):
    return [noun for noun in NOUNS if noun not in left_out]


@verb(
    "posterior",
    lambda listener, said: pt.posterior(listener, said),
    # These assume a speaker, on states that cannot be listed. `score_table` meets them.
    every_noun_but("raw assumed speaker", "wide table, softmax", "wide table, Pyro speaker"),
)
@verb("posterior by Pyro", lambda listener, said: pt.posterior(listener, said, engine="pyro"))
def follows_bayes_rule(belief, c):
    """Of the statement that was made, the odds are the prior's times the likelihood ratio."""
    prior, listener = c.listener.prior, c.listener
    if listener.assumes is not None:
        rows = states_of(prior)
        weights = [p * listener.assumes.prob(s, c.said) for s, p in rows]
        assert [belief.prob(state) for state, _ in rows] == close(np.divide(weights, sum(weights)))
        return
    event = listener.vocabulary.sentences[c.said] if isinstance(c.said, str) else c.said
    epsilon, others, within = listener.epsilon, 1, 0
    if isinstance(event, dict) and event:
        (name,) = event
        others = len(prior.features[name]) - 1
        epsilon = epsilon[name] if isinstance(epsilon, Mapping) else epsilon
    if isinstance(epsilon, Distribution):  # which palter holds on a grid
        epsilon, within = epsilon.mean.item(), 0.002
    before = prior.prob(event)
    true, false = before * (1 - epsilon), (1 - before) * epsilon / others
    assert belief.prob(event) == close(true / (true + false), within + 4 * belief.prob_se(event))


@verb(
    "score",
    lambda listener, state, said, rewards, questions: pt.score(
        listener, state, said, rewards=rewards, questions=questions and iter(questions)
    ),
    every_noun_but("own policy"),  # which acts on the words, and not on the belief
)
def scores_the_posterior(found, c):
    """A belief has no entry for a number that is new, so such a state is scored as a row."""
    if any(v not in (None, *c.listener.prior.features[k]) for k, v in c.state.items()):
        expected = regrets(c.listener, [c.state], [c.said], c.reward)[0]
        assert found.by_turn.iloc[0, 0] == close(expected)
        return
    belief = pt.posterior(c.listener, c.said, questions=c.questions)
    expected = pt.score_belief(c.listener, c.state, belief, rewards=c.rewards)
    assert found.by_turn.iloc[0, 0] == close(expected[c.name])


@verb(
    "score_belief",
    lambda listener, state, prior: pt.score_belief(
        listener, state, prior.independent(), rewards="belief"
    ),
    ["plain", "Pyro prior", "copula", "one feature of mixed values", "row of a table"],
)
def is_the_fall_in_the_truths_probability(found, c):
    prior, state = c.listener.prior, dict(c.state)
    after = math.prod(prior.prob({name: value}) for name, value in state.items())
    assert found["belief"] == close(prior.prob(state) - after)


@verb(
    "score_table",
    lambda listener, log, rewards: pt.score_table(listener, *log, rewards=rewards),
    every_noun_but("raw table, new numbers"),  # where one row may name another row's new number
)
def scores_each_row(found, c):
    pairs = zip(c.log[0][:3].to_dict("records"), pitches_of(c.log[1][:3]), strict=True)
    assert [*found[c.name][:3]] == close(
        [regret(c.listener, *pair, reward=c.reward) for pair in pairs]
    )


def own_regret(c):
    return regret(c.listener, c.state, c.said, reward=c.reward, questions=c.questions)


@verb(
    "shapley",
    lambda listener, state, said, rewards, questions: pt.shapley(
        listener, state, said, rewards=rewards, questions=questions
    ),
)
def shares_out_the_regret(found, c):
    assert found[c.name].sum() == close(own_regret(c))


@verb(
    "spillover",
    lambda listener, state, said, rewards, questions: pt.spillover(
        listener, state, said, rewards=rewards, questions=questions
    ),
)
def splits_the_regret(found, c):
    assert found[c.name][["direct", "spillover"]].sum() == close(own_regret(c))


@verb(
    "relevant_features",
    lambda listener: pt.relevant_features(listener),
    ["plain", "copula", "choice", "estimate", "constant estimate", "claims", "wide table, gain"],
)
def names_what_the_task_reads(found, c):
    read = {
        cast("choice"): {"big", "quiet"},
        cast("constant estimate"): set(),
        cast("claims"): {"price"},
        cast("wide table, gain"): {"price", "living_area"},
    }
    assert set(found) == read.get(c, {"quiet"})


@verb(
    "shortest_correction",
    lambda listener, state, said, reward: pt.shortest_correction(
        listener, state, said, reward=reward
    ),
)
def is_the_shortest_truth_that_undoes_the_harm(found, c):
    if own_regret(c) < 1e-9:
        assert found == {}
        return
    enough = [
        said
        for said in truths(c.listener, c.state)
        if regret(c.listener, c.state, c.said, said, reward=c.reward) < 1e-9
    ]
    if enough:
        assert found in enough
        assert isinstance(found, str) or len(found) == min(map(len, enough))
    else:
        assert found is None


def regrets_of_truths(c, budget=math.inf):
    state = dict(c.state)
    said = [u for u in truths(c.listener, state) if isinstance(u, str) or len(u) <= budget]
    said = [each for each in said if is_possible(c.listener, state, each)]
    return regrets(c.listener, [state] * len(said), said, c.reward)


@verb(
    "misleading_truths",
    lambda listener, state, reward: pt.misleading_truths(listener, state, reward=reward),
)
def lists_each_harmful_truth(found, c):
    each = regrets_of_truths(c)
    assert [*found["regret"]] == close(sorted(each[each > 1e-9], reverse=True))


@verb(
    "misleading_truths by beam",
    lambda listener, state, reward: pt.misleading_truths(
        listener, state, reward=reward, method="beam"
    ),
)
def finds_the_worst_truth(found, c):
    assert max(found["regret"], default=0) == close(max(regrets_of_truths(c).max(), 0))


@verb(
    "rank_claims",
    lambda listener, log, reward: pt.rank_claims(listener, log[0], reward=reward, shuffles=2),
    ["plain", "Pyro prior", "copula", "estimate", "assumed speaker", "own reward", "claims"],
)
def averages_over_the_rows_where_a_claim_is_true(found, c):
    claim = found.index[0]
    rows = c.log[0].query(claim).to_dict("records")
    each = regrets(c.listener, rows, [[claim]] * len(rows), c.reward)
    expected = [len(rows), each.mean(), each.clip(lower=0).mean()]
    assert [*found.loc[claim, ["true_of", "regret", "harm"]]] == close(expected)


# Averages over a world and a speaker


@verb("simulate", lambda world, speaker: pt.simulate(world, speaker, 500))
def draws_from_the_world_and_the_speaker(log, c):
    table = ledger_of(c)
    rows, said = log[0].to_dict("records"), pitches_of(log[1])
    found = regrets(c.listener, rows, said, c.reward).mean()
    assert found == close(mean(table), 4 * error(table, 500))


@verb(
    "expected_regret",
    lambda listener, speaker, world, rewards: pt.expected_regret(
        listener, speaker, world=world, rewards=rewards
    ),
    NOUNS,
)
def is_the_sum_over_states_and_pitches(found, c):
    assert found["regret"].item() == close(mean(ledger_of(c)))


@verb(
    "expected_regret by sampling",
    lambda listener, speaker, world, rewards: pt.expected_regret(
        listener, speaker, world=world, rewards=rewards, method="monte_carlo", samples=4000
    ),
    NOUNS,
)
@verb(
    "conversation_regret",
    lambda listener, speaker, world, rewards: pt.conversation_regret(
        listener, speaker, turns=1, samples=4000, world=world, rewards=rewards
    ),
)
def is_near_the_sum_over_states_and_pitches(found, c):
    table = ledger_of(c)
    assert found["regret"].item() == close(mean(table), 4 * error(table, 4000))


@verb(
    "sweep",
    lambda listener, speaker, world, rewards: pt.sweep(
        listener, {"a": speaker}, epsilon=[0, 0.3], tails=True, world=world, rewards=rewards
    ),
)
def is_the_sum_at_each_epsilon(found, c):
    for epsilon in (0, 0.3):
        table, point = ledger_of(c, epsilon), found.sel(epsilon=epsilon)
        assert point["regret"].item() == close(mean(table))
        assert point["harm"].item() == close(mean(table[table["regret"] > 0]))


@verb(
    "simulate_conversations",
    lambda listener, speaker, world, rewards: pt.simulate_conversations(
        listener, speaker, 2, turns=1, world=world, rewards=rewards
    ),
)
@verb(
    "simulate_conversations by a plan",
    lambda listener, world, reward: pt.simulate_conversations(
        listener,
        pt.plan(listener, "max_regret", turns=2, reward=reward, truthful=True),
        2,
        world=world,
        rewards=[reward],
    ),
)
def scores_each_conversation(found, c):
    for conversation in (0, 1):
        talk = found.loc[conversation]
        expected = regret(c.listener, talk["state"].iloc[0], *talk["utterance"], reward=c.reward)
        assert talk[c.name].iloc[-1] == close(expected)


#: A search over ε takes the expected regret some hundreds of times.
SEARCHED = ["plain", "copula", "estimate", "vocabulary", "particles", "table as world", "claims"]


@verb(
    "turning_points",
    lambda listener, speaker, world, reward: pt.turning_points(
        listener, speaker, world=world, reward=reward, within=(0.3, 0.8)
    ),
    SEARCHED,
)
def changes_the_verdict_where_the_sum_changes_sign(found, c):
    edges = [0.3, *found["epsilon"], 0.8]
    signs = [np.sign(round(mean(ledger_of(c, e)), 9)) for e in np.convolve(edges, [0.5, 0.5])[1:-1]]
    ends = [np.sign(round(mean(ledger_of(c, e)), 9)) for e in (0.3, 0.8)]
    assert ends == [signs[0], signs[-1]]
    assert all(np.diff(signs))
    assert [mean(ledger_of(c, e)) for e in found["epsilon"]] == close([0] * len(found), 1e-4)


@verb(
    "safest_epsilon",
    lambda listener, speaker, world, reward: pt.safest_epsilon(
        listener, speaker, world=world, reward=reward, within=(0.3, 0.8)
    ),
    SEARCHED,
)
def has_the_least_regret(found, c):
    assert found.regret == close(mean(ledger_of(c, found.epsilon)))
    assert found.regret <= min(mean(ledger_of(c, e)) for e in (0.3, 0.8)) + 1e-5


@verb(
    "sensitivity",
    lambda listener, speaker, world, reward: pt.sensitivity(
        lambda: {},
        {"epsilon": (0.1, 0.4)},
        listener=listener,
        speaker=speaker,
        world=world,
        reward=reward,
        samples=4,
    ),
    [*SEARCHED, "adapting speaker"],
)
def is_the_sum_at_each_point(found, c):
    point = found.isel(point=0)
    assert point["outcome"].item() == close(mean(ledger_of(c, point["value"].item())))


@verb(
    "worst_case",
    lambda listener, speaker, world, reward: pt.worst_case(
        listener, speaker, radius=[0, 0.1], reward=reward, world=world
    ),
)
def solves_the_dual(found, c):
    """The worst mean within a radius r is the least, over t > 0, of t r + t log E exp(x / t)."""
    by_state = ledger_of(c).groupby("row")
    chances = by_state["chance"].sum()
    each = by_state[["chance", "regret"]].apply(mean) / chances

    def bound(log_t):
        return math.exp(log_t) * (0.1 + special.logsumexp(each / math.exp(log_t), b=chances))

    worst = optimize.minimize_scalar(bound, bounds=(-25, 25), options={"xatol": 1e-9}).fun
    assert [*found["regret"].values] == pytest.approx([mean(ledger_of(c)), worst], 1e-6, 1e-6)


def pay(listener, table):
    decided = zip(table["state"], table["said"], strict=True)
    each = [paid(s, pt.score(listener, s, u, rewards="task").decisions[-1], u) for s, u in decided]
    return mean(table.assign(pay=each), "pay")


#: The pay is worked out from decisions, so these listeners each take their best action.
DECIDERS = ["plain", "Pyro prior", "choice", "learned epsilon", "assumed speaker", "claims"]


@verb(
    "expected_pay",
    lambda listener, speaker, world: pt.expected_pay(listener, speaker, paid, world=world),
    [*DECIDERS, "estimate", "Pyro speaker", "best speaker", "particles", "table as world"],
)
def is_the_mean_pay(found, c):
    assert found == close(pay(c.listener, ledger_of(c)))


@verb(
    "market",
    lambda listener, speaker, world: pt.market(listener, [speaker], world=world),
    ["plain", "Pyro prior", "assumed speaker", "claims", "Pyro speaker", "table as world"],
)
def is_the_regret_with_one_seller(found, c):
    alone = pt.expected_regret(c.listener, c.speaker, world=c.world, rewards="task")
    assert found["regret"].item() == close(alone["regret"].item())


# Speakers who choose


@verb(
    "best_speaker",
    lambda listener, state, reward: pt.best_speaker(
        listener, "max_regret", reward=reward, truthful=True
    ).utterances(state),
    every_noun_but("wide table, no vocabulary"),  # which has 2¹⁵ truths
)
@verb(
    "best_speaker by beam",
    lambda listener, state, reward: pt.best_speaker(
        listener, "max_regret", reward=reward, truthful=True, method="beam"
    ).utterances(state),
)
def says_the_worst_truth(found, c):
    state = dict(c.state)
    every = truths(c.listener, state)
    worst = regrets(c.listener, [state] * len(every), every, c.reward).max()
    assert regrets(c.listener, [state] * len(found), found, c.reward).min() == close(worst)


@verb(
    "best_speaker to be accepted",
    lambda listener, state: pt.best_speaker(listener, truthful=True).utterances(state),
    ["plain", "copula", "claims", "continuous Pyro prior"],
)
def is_accepted_if_any_truth_is(found, c):
    def accepted(said):
        return pt.score(c.listener, c.state, said).decisions[-1] == "accept"

    assert set(map(accepted, found)) == {any(map(accepted, truths(c.listener, c.state)))}


@verb(
    "plan",
    lambda listener, state, reward: pt.plan(
        listener, "max_regret", turns=1, reward=reward, truthful=True, budget=1
    ).value(state),
)
def is_worth_the_worst_truth(found, c):
    assert found == close(regrets_of_truths(c, budget=1).max())


@verb(
    "level_k",
    lambda listener, reward: pt.level_k(
        listener, 1, "max_regret", reward=reward, rationality=2, truthful=True
    ),
)
def starts_from_a_softmax_of_the_regrets(levels, c):
    state, features = c.listener.prior.sample(1).to_dict("records")[0], c.listener.prior.features
    every = truths(c.listener, state)
    expected = special.softmax(2 * regrets(c.listener, [state] * len(every), every, c.reward))
    for speaker in (levels[0].speaker, levels[1].listener.assumes):
        assert [speaker.prob(state, said, features=features) for said in every] == close(expected)


@verb("persuade", lambda listener: pt.persuade(listener, "min_regret"), DECIDERS)
def a_friend_tells_all_that_matters(found, c):
    honest = pt.NoisySpeaker()
    informed = pt.Listener(c.listener.prior, assumes=honest, task=c.listener.task)
    assert found.pay == close(-mean(ledger(informed, honest, informed.prior, "task")))


@verb("equilibrium", lambda terse: pt.equilibrium(terse, paid, truthful=True), DECIDERS)
def the_speaker_gains_nothing_by_deviating(found, c):
    def worth(state, said):
        return paid(state, pt.score(found.listener, state, said).decisions[-1], said)

    states = states_of(c.listener.prior)
    best = [p * max(worth(s, said) for said in truths(c.listener, s)) for s, p in states]
    assert found.pay == close(sum(best))


@verb(
    "rank_disclosures",
    lambda terse, world, reward: pt.rank_disclosures(
        terse, paid, budget=1, reward=reward, world=world, progress=False
    ),
    ["plain", "vocabulary", "world in another order", "wide table, gain"],
)
def meets_the_best_speaker_under_each_rule(found, c):
    for name in found.index[[0, 1, -1]]:
        rule = found.attrs["rules"][name]
        speaker = pt.best_speaker(c.terse, paid, **{"truthful": True, "budget": 1} | rule)
        expected = mean(ledger(c.terse, speaker, c.world, c.reward))
        assert found.loc[name, "regret_trusting"] == close(expected)


# Findings and fits


def regrets_of_log(c):
    rows, said = c.log[0].to_dict("records"), pitches_of(c.log[1])
    return regrets(c.listener, rows, said, c.reward)


@verb("causes", lambda listener, log, reward: pt.causes(listener, *log, reward=reward))
def sum_to_each_rows_regret(found, c):
    parts = found[["prior", "lies", "selection", "impartial"]].sum(axis=1)
    assert [*parts] == close([*regrets_of_log(c)])


@verb(
    "compare_speakers",
    lambda listener, speaker, world, reward: pt.compare_speakers(
        listener, table_of(world), {"a": speaker}, reward=reward, world=world
    ),
)
def is_the_sum_over_the_tables_rows(found, c):
    expected = mean(ledger(c.listener, c.speaker, table_of(c.world), c.reward))
    assert found.loc["a", "regret"] == close(expected)


def table_of(world):
    """A few rows of the world. What is no world at all gets those of the plain one."""
    if isinstance(world, pd.DataFrame):
        return world[:5]
    return world.sample(5) if isinstance(world, pt.Prior) else LOG[0]


FITTED = ["plain", "Pyro prior", "one feature of mixed values", "vocabulary", "claims"]
FITTED += ["raw table", "wide table, gain"]
FEW = {"draws": 50, "warmup": 20, "progress": False}


@verb(
    "learning_curve",
    lambda listener, log, prior, reward: pt.learning_curve(
        listener, *log, "noisy", sizes=[6], repeats=1, prior=prior, reward=reward, **FEW
    ),
    FITTED,
)
def starts_from_the_listener_as_it_is(found, c):
    assert found["regret"].sel(pitches=0).item() == close(regrets_of_log(c).mean())


@verb("fit_prior", lambda log: pt.fit_prior(log[0], "independent", pseudocount=0), FITTED)
def has_the_tables_shares(found, c):
    for name, column in c.log[0].dropna(axis=1).items():
        value = column.iloc[0]
        assert found.prob({name: value}) == close((column == value).mean())


@verb(
    "fit_speaker",
    lambda listener, world, speaker, prior: pt.fit_speaker(
        *pt.simulate(world, speaker, 400), "noisy", listener=listener, prior=prior, **FEW
    ),
    FITTED,
)
def recovers_the_rates(fit, c):
    table = fit.summary()
    for rate in ("lie", "omit"):
        assert table.loc[rate, "sd"] < 0.05
        assert table.loc[rate, "mean"] == close(getattr(c.speaker, rate), 4 * table.loc[rate, "sd"])


#: What a listener with this ε believes is reported by 40 people, each 0.01 too high or too low.
DOUBT = 0.25


def fitted(listener, said, prior, **options):
    beliefs = pd.DataFrame({"quiet": reported(prior, listener, said) + np.tile([-0.01, 0.01], 20)})
    return pt.fit_listener(listener, [said] * 40, beliefs=beliefs.clip(0, 1), **options, **FEW)


def reported(prior, listener, said):
    vocabulary = getattr(listener, "vocabulary", None)
    doubter = pt.Listener(prior, epsilon=DOUBT, vocabulary=vocabulary)
    return pt.posterior(doubter, said).prob({"quiet": prior.features["quiet"][-1]})


ASKED = ["plain", "Pyro prior", "copula", "vocabulary", "raw table", "claims"]


@verb("fit_listener", lambda listener, said, prior: fitted(listener, said, prior), ASKED)
@verb(
    "fit_listener with a family",
    lambda listener, said, prior: fitted(listener, said, prior, assumes="noisy", mixture=True),
    ASKED,
)
def predicts_the_answers(fit, c):
    expected = reported(c.prior, c.listener, c.said)
    assert fit.predict([c.said])["quiet"].item() == close(expected, 4 * 0.01 / math.sqrt(40))


@verb(
    "plot_belief", lambda listener, said, state: pt.plot_belief(pt.posterior(listener, said), state)
)
def draws_the_marginals(ax, c):
    lengths = [bar.get_width() for bar in ax.patches]
    for belief in (c.listener.prior, pt.posterior(c.listener, c.said)):
        shown = belief.prob({"quiet": "5+" if c.state["quiet"] == "5+" else True})
        assert close(shown) in lengths


@verb(
    "plot_correlations",
    lambda prior: pt.plot_correlations(prior),
    ["plain", "Pyro prior", "copula", "world in another order"],
)
def draws_the_correlations(ax, c):
    states, chances = zip(*states_of(c.prior), strict=True)
    covariance = np.cov(pd.DataFrame(states).to_numpy(float).T, aweights=chances)
    expected = covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])
    assert ax.images[0].get_array()[0, 1] == close(expected)


@pytest.mark.parametrize(
    ("noun", "name"),
    [
        (noun, name)
        for noun in NOUNS
        for name, each in VERBS.items()
        if noun in each.nouns and not is_refused(name, noun)
    ],
)
def test_a_verb_gives_the_right_value(noun, name):
    VERBS[name].check(VERBS[name](cast(noun)), cast(noun))


@pytest.mark.parametrize(
    ("name", "refusal"),
    [pytest.param(v, each, id=f"{v}-{each.message}") for each in REFUSALS for v in each.verbs],
)
def test_a_verb_refuses_a_question_that_it_cannot_answer(name, refusal):
    for noun in refusal.nouns:
        with pytest.raises(pt.PalterError, match=refusal.message):
            VERBS[name](cast(noun))


#: What a user might mistake for a noun, and the part that it is given as.
WRONG = {
    "draws of listeners": ("listener", lambda: pt.Draws([BUYER] * 2)),
    "prior as listener": ("listener", lambda: WORLD),
    "speaker as listener": ("listener", lambda: NOISY),
    "no listener": ("listener", lambda: None),
    "draws of speakers": ("speaker", lambda: pt.Draws([NOISY] * 2)),
    "speakers by label": ("speaker", lambda: {"noisy": NOISY}),
    "plan as speaker": ("speaker", lambda: pt.plan(BUYER, turns=1)),
    "fit as speaker": ("speaker", lambda: pt.fit_speaker(*LOG, "table", draws=10)),
    "listener as speaker": ("speaker", lambda: BUYER),
    "class as speaker": ("speaker", lambda: pt.NoisySpeaker),
    "no speaker": ("speaker", lambda: None),
    "draws of worlds": ("world", lambda: pt.Draws([WORLD] * 2)),
    "world of other features": ("world", lambda: pt.IndependentPrior({"dry": 0.5})),
    "table as state": ("state", lambda: LOG[0]),
    "list as state": ("state", lambda: [True, False]),
    "table as utterance": ("said", lambda: LOG[1]),
    "sentence with no vocabulary": ("said", lambda: "Fine"),
    "class as reward": ("reward", lambda: pt.Reward),
    "several rewards for one": ("reward", lambda: ["task", "log"]),
}
#: The verbs for which one of those is no mistake.
AVERAGES = {"expected_regret", "expected_regret by sampling", "sweep"}
TAKEN = {
    "draws of listeners": AVERAGES
    | {"plan", "conversation_regret", "simulate_conversations", "simulate_conversations by a plan"},
    "no listener": {"fit_speaker"},
    "draws of speakers": AVERAGES | {"safest_epsilon"},
    "speakers by label": {"safest_epsilon"},
    "plan as speaker": {"conversation_regret", "simulate_conversations"},
    "draws of worlds": AVERAGES,
    "world of other features": {"simulate"},
    "table as state": {"misleading_truths", "misleading_truths by beam"},
}


@pytest.mark.parametrize("noun", WRONG)
def test_a_wrong_noun_is_refused(noun):
    part, make = WRONG[noun]
    given, accepted = Cast(**{part: make()}), set()
    for name, each in VERBS.items():
        if {part, {"listener": "terse", "reward": "rewards"}.get(part)} & set(each.parts):
            try:
                each(given)
            except pt.PalterError:
                continue
            accepted.add(name)
    assert accepted == TAKEN.get(noun, set())


def test_every_verb_that_takes_a_listener_or_a_speaker_is_listed():
    listed = {name.split()[0] for name in VERBS}
    for name in pt.__all__:
        if inspect.isfunction(function := getattr(pt, name)):
            takes = set(inspect.signature(function).parameters)
            if takes & {"listener", "listeners", "speaker", "speakers"} and "model" not in takes:
                assert name in listed or name.endswith("_widget")


def test_every_noun_that_a_verb_lists_exists():
    assert {noun for each in VERBS.values() for noun in each.tried} == set(NOUNS)


@pytest.mark.slow
@pytest.mark.parametrize("noun", ["wide table, sentences", "wide table, no vocabulary"])
def test_a_speaker_is_recovered_from_a_wide_log_with_new_numbers(noun):
    given, rows = cast(noun), 4000
    world = SALES.assign(price=SALES["price"] + 1).dropna().query("rooms > 6 and frontage <= 70")
    log = pt.simulate(world, given.speaker, rows)
    fit = pt.fit_speaker(*log, listener=given.listener, prior=given.prior)
    for rate in ("lie", "omit"):
        expected = getattr(given.speaker, rate)
        error = math.sqrt(expected * (1 - expected) / (rows * (1 - given.speaker.omit)))
        found = getattr(fit.draws(1)[0], rate)
        assert found == pytest.approx(expected, abs=6 * error)
