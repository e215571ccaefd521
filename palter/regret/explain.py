"""Why one conversation has the regret that it has, and what would undo it."""

import itertools
import math
from dataclasses import replace

import pandas as pd
import torch

from palter._core import checks
from palter._core.calls import verb
from palter._core.errors import InputError, TooLargeError, listing
from palter._core.limits import count, require_memory, require_work
from palter._core.tensors import real
from palter.inference.kernels.numbers import hears_numbers
from palter.inference.kernels.rows import groups_of
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Choice
from palter.models.listeners.questions import Questions, questions_for
from palter.models.priors.prior import Prior
from palter.regret.given import given_state
from palter.regret.rewards import Rewards
from palter.regret.score import score
from palter.regret.scorer import Scorer
from palter.states.factors import Factor
from palter.states.features import OMITTED, State
from palter.states.joints.columns import Column
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.normal import NormalJoint
from palter.states.joints.table import TableJoint
from palter.states.language import Utterance
from palter.states.partition import Partition
from palter.states.quantities import depends_on, truth_of
from palter.states.statistics import Tabulated

_MOST_STATEMENTS, _FEW_KINDS = 18, 256
SILENCE = "(silence)"


@verb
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
    listener = bind(listener, world=state, said=utterances, questions=questions)
    scorer = Scorer.of(listener, rewards, "auto").asking(questions_for(questions, len(utterances)))
    language, truth = listener._language, given_state(scorer, state)[0]
    said = language.encode_all(utterances)
    turns, slots = (said != OMITTED).nonzero(as_tuple=True)
    if (n := len(turns)) > _MOST_STATEMENTS:
        raise TooLargeError(
            f"{n} statements have {count(2**n)} subsets, and the limit is {_MOST_STATEMENTS} "
            "statements. Explain a part of the conversation."
        )
    require_work(scorer.work(2**n), f"Scoring {count(2**n)} subsets", "Explain a part.")
    subsets = torch.arange(2**n)
    present = subsets[:, None] >> torch.arange(n) & 1
    partial = torch.full((2**n, *said.shape), OMITTED)
    partial[:, turns, slots] = said[turns, slots].where(present == 1, OMITTED)
    regrets = scorer.score_all(truth.expand(2**n, -1), partial.flatten(1))[0]
    if endless := list(itertools.compress(scorer.rules, regrets.isinf().any(1))):
        raise InputError(f"The {listing(endless)} regret is infinite. Choose other rewards=.")
    weights = real([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    shares = {}
    for i, (turn, slot) in enumerate(zip(turns.tolist(), slots.tolist(), strict=True)):
        without = subsets[present[:, i] == 0]
        slot_name = language.slots[slot].name
        about = language.decode(said[turn].tolist()) if language.sentences else slot_name
        gains = regrets[:, without + 2**i] - regrets[:, without]
        shares[turn, about] = gains @ weights[present[without].sum(-1)]
    if not n or (regrets[:, :1].abs() > scorer.thresholds / 1000).any():
        shares[0, SILENCE] = regrets[:, 0]
    index = pd.MultiIndex.from_tuples(list(shares), names=["turn", "about"])
    return pd.DataFrame(torch.stack(list(shares.values())).numpy(), index, list(scorer.rules))


@verb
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
    heard = bind(listener, world=state, said=utterances, questions=questions)
    language, space = heard._language, heard._space
    given = filter(None, questions_for(questions, len(utterances)))
    asked = (question._with_good_value(language, heard.task) for question in given)
    spoken = {i for question in asked for i in question._good_news(language)[1].scope}
    scorer = Scorer.of(heard, rewards, "auto")
    said = language.encode_all(utterances)
    for turn, slot in (said != OMITTED).nonzero().tolist():
        if language.sentences:
            holds = truth_of([language.each[0].claims[said[turn, 0]]], space)
            holds = Tabulated(space, holds.table) if space.listable else holds
            spoken.update(depends_on(holds, scorer.prior, 1.0))
        else:
            spoken.update(language.each[slot].scope)
    apart = _apart(scorer, spoken)
    control = listener.replace(prior=Prior()._with(_joint=apart))
    direct = score(control, state, *utterances, rewards=rewards, questions=questions).regrets
    rest = {n: 0.0 if total[n] == part else total[n] - part for n, part in direct.items()}
    return pd.DataFrame([dict(direct), rest, dict(total)], ["direct", "spillover", "total"])


def _apart(scorer: Scorer, spoken: set[int]) -> Joint:
    """The prior in which the `spoken` features are independent of the rest."""
    joint, space, job = scorer.prior, scorer.prior.space, scorer.job(1)
    if (latent := joint.latent) and hears_numbers(joint, scorer.assumed):
        side = torch.tensor([space.names[name] in spoken for name in latent.scales])
        apart = replace(latent, correlation=latent.correlation * (side[:, None] == side))
        if isinstance(joint, MixtureJoint) and not latent.exact:
            return replace(joint, latent=apart, replicas=())
        return NormalJoint(space, apart)
    marginals = job.statistics is not None and not job.kinds.scope
    if not isinstance(joint, MixtureJoint) or (space.listable and not marginals):
        scopes = tuple(sorted(spoken)), tuple(i for i in space.everything if i not in spoken)
        return TableJoint(space, tuple(Factor(s, joint.marginal(s).log()) for s in scopes if s))
    # On each side, only what the likelihood or a reward tells apart needs to stay together.
    whole = job.statistics is None
    kinds = Partition.whole(space) if whole else job.kinds & scorer.assumed.state_partition
    if scorer.listener.assumes is None and marginals:
        left, right = joint, _summary(joint, Partition(space, {}))
    else:
        said = {i: classes for i, classes in kinds.classes.items() if i in spoken}
        unsaid = {i: classes for i, classes in kinds.classes.items() if i not in spoken}
        left, right = (_summary(joint, Partition(space, side)) for side in (said, unsaid))
    size = 8 * len(left) * len(right) * len(space)
    require_memory(size, "The control", "Speak of fewer features.")
    first, second = torch.cartesian_prod(torch.arange(len(left)), torch.arange(len(right))).T
    pairs = enumerate(zip(left.columns, right.columns, strict=True))
    columns = tuple(a.members(first) if i in spoken else b.members(second) for i, (a, b) in pairs)
    return MixtureJoint(space, left.log_weights[first] + right.log_weights[second], columns)


def _summary(joint: MixtureJoint, kinds: Partition) -> MixtureJoint:
    """A member for each kind of state, with each feature's distribution given that kind."""
    groups = groups_of(joint, kinds)
    if len(groups.rows) > _FEW_KINDS:
        return groups.mixture
    shares = groups.shares[:, None] * (groups.group[:, None] == torch.arange(len(groups.rows)))
    parts = torch.arange(len(groups.rows))
    own = groups.mixture.columns
    columns = (Column.certain(parts + each.size, each.mix(shares).T.log()) for each in own)
    return MixtureJoint(joint.space, groups.rows.log_weights, tuple(columns))


@verb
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
