"""Why one conversation has the regret that it has, and what would undo it."""

import math

import pandas as pd
import torch

from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED, State
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.joints.table import TableJoint
from palter._algebra.language import Sentences, Utterance
from palter._algebra.statistics import dependence
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import InputError, TooLargeError, listing
from palter._core.limits import count, require_time
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.questions import Questions, questions_for
from palter.models.stakes import Choice
from palter.regret.rewards import Rewards
from palter.regret.score import score
from palter.regret.scorer import Scorer

_MOST_STATEMENTS = 18
SILENCE = "(silence)"


def shapley(
    listener: Listener,
    state: State,
    *utterances: Utterance,
    rewards: Rewards = None,
    questions: Questions = None,
) -> pd.DataFrame:
    """Each statement's Shapley share of the regret: its mean effect, over all their orders.

    Args:
        listener: Who hears what is said.
        state: What is really so: `{feature: value}`, or a row of a table.
        *utterances: What is said at each turn: `{feature: value}`, a list of claims, a sentence,
            or `{}` for silence.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        questions: What was asked before each utterance: a `Question`, a feature's name, or `None`.

    Returns:
        A row for each turn and feature or sentence. Each reward's column sums to its regret. If
        silence alone has a regret, as when the listener assumes a speaker, that gets a row too.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5, "warm": 0.5}), epsilon=0.1)
        >>> shares = pt.shapley(listener, {"dry": True, "warm": False}, {"dry": True, "warm": True})
        >>> shares["marginal"].round(3).to_dict()
        {(0, 'dry'): -0.2, (0, 'warm'): 0.2}
    """
    rewards, questions = checks.reusable(rewards), checks.reusable(questions)
    score(listener, state, *utterances, rewards=rewards, questions=questions)
    listener = listener._shown(state)._told(utterances, questions)
    scorer = Scorer.of(listener, rewards, "auto").asking(questions_for(questions, len(utterances)))
    language, truth = listener._language, scorer.state(state)[0]
    said = language.encode_all(utterances)
    turns, slots = (said != OMITTED).nonzero(as_tuple=True)
    if (n := len(turns)) > _MOST_STATEMENTS:
        raise TooLargeError(
            f"{n} statements have {count(2**n)} subsets, and the limit is {_MOST_STATEMENTS} "
            "statements. Explain a part of the conversation."
        )
    require_time(scorer.seconds(2**n, 2**n), f"Scoring {count(2**n)} subsets", "Explain a part.")
    subsets = torch.arange(2**n)
    present = subsets[:, None] >> torch.arange(n) & 1
    partial = torch.full((2**n, *said.shape), OMITTED)
    partial[:, turns, slots] = said[turns, slots].where(present == 1, OMITTED)
    regrets = scorer.score_all(truth.expand(2**n, -1), partial.flatten(1))[0]
    if endless := [
        name for name, row in zip(scorer.rules, regrets, strict=True) if row.isinf().any()
    ]:
        raise InputError(f"The {listing(endless)} regret is infinite. Choose other rewards=.")
    weights = real([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    shares = {}
    for i, (turn, slot) in enumerate(zip(turns.tolist(), slots.tolist(), strict=True)):
        without = subsets[present[:, i] == 0]
        about = (
            language.decode(said[turn].tolist())
            if isinstance(language, Sentences)
            else language.slots[slot].name
        )
        gains = regrets[:, without + 2**i] - regrets[:, without]
        shares[turn, about] = gains @ weights[present[without].sum(-1)]
    if not n or (regrets[:, :1].abs() > scorer.thresholds / 1000).any():
        shares[0, SILENCE] = regrets[:, 0]
    index = pd.MultiIndex.from_tuples(list(shares), names=["turn", "about"])
    return pd.DataFrame(torch.stack(list(shares.values())).numpy(), index, list(scorer.rules))


def spillover(
    listener: Listener,
    state: State,
    *utterances: Utterance,
    rewards: Rewards = None,
    questions: Questions = None,
) -> pd.DataFrame:
    """The regret split into what is `direct` and the `spillover` through correlations.

    The direct part is the regret of a listener for whom the features spoken or asked of are
    independent of the rest. For an `epsilon` listener's `marginal`, it is those features' share.

    Args:
        listener: Who hears what is said.
        state: What is really so: `{feature: value}`, or a row of a table.
        *utterances: What is said at each turn: `{feature: value}`, a list of claims, a sentence,
            or `{}` for silence.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        questions: What was asked before each utterance: a `Question`, a feature's name, or `None`.

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> task = pt.AcceptTask(["many_bedrooms", "big_lot", "quiet"], baseline=0.7)
        >>> buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.1, task=task)
        >>> pt.spillover(buyer, houses.iloc[8], {"fireplace": True})["task"].round(3).to_dict()
        {'direct': 0.0, 'spillover': 0.367, 'total': 0.367}
    """
    rewards, questions = checks.reusable(rewards), checks.reusable(questions)
    total = score(listener, state, *utterances, rewards=rewards, questions=questions).regrets
    heard = listener._shown(state)._told(utterances, questions)
    language, space = heard._language, heard._space
    asked = (
        q._with_good_value(language, heard.task)
        for q in questions_for(questions, len(utterances))
        if q
    )
    spoken = {question._good_news(language)[1] for question in asked}
    said = language.encode_all(utterances)
    for turn, slot in (said != OMITTED).nonzero().tolist():
        truth = language.truths[slot]
        if len(truth.scope) == 1:
            spoken.update(truth.scope)
        else:
            holds = Factor(truth.scope, real(truth.table[said[turn, slot], None]))
            spoken.update(dependence(holds, space, 1.0))
    apart = _apart(Scorer.of(heard, rewards, "auto"), spoken)
    control = listener.replace(prior=Prior()._with(_joint=apart))
    direct = score(control, state, *utterances, rewards=rewards, questions=questions).regrets
    rest = {
        name: 0.0 if total[name] == part else total[name] - part for name, part in direct.items()
    }
    return pd.DataFrame([dict(direct), rest, dict(total)], ["direct", "spillover", "total"])


def _apart(scorer: Scorer, spoken: set[int]) -> Joint:
    """The prior in which the `spoken` features are independent of the rest."""
    joint, space = scorer.prior, scorer.prior.space
    if (
        isinstance(joint, MixtureJoint)
        and scorer.listener.assumes is None
        and scorer.needs == "marginals"
    ):
        # Nothing is heard of the rest, and only their marginals count, so they may stand alone.
        alone = (each.members(torch.zeros(len(joint)).long()) for each in joint.loosened(0).columns)
        pairs = enumerate(zip(joint.columns, alone, strict=True))
        columns = tuple(own if i in spoken else other for i, (own, other) in pairs)
        return MixtureJoint(space, joint.log_weights, columns)
    scopes = (tuple(i for i in space.everything if (i in spoken) == side) for side in (True, False))
    return TableJoint(space, tuple(Factor(s, joint.marginal(s).log()) for s in scopes if s))


def relevant_features(listener: Listener) -> tuple[str, ...]:
    """The features about which another belief could change the listener's pay (appendix C.3).

    These are the ones that the `relevant` reward covers, unless one action is best in every state.

    Args:
        listener: A listener with a task.

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> task = pt.AcceptTask(["many_bedrooms", "big_lot", "quiet"], baseline=0.7)
        >>> buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.1, task=task)
        >>> pt.relevant_features(buyer)
        ('many_bedrooms', 'big_lot', 'quiet')
    """
    checks.instance(listener, Listener, "listener")
    stakes = listener._stakes()
    if stakes is None:
        raise InputError("Relevance is relevance to a decision. Give the listener a task=.")
    if isinstance(stakes, Choice) and listener.policy == "best" and stakes.foregone():
        return ()
    return tuple(listener._space[position].name for position in stakes.relevant)
