"""Bayes' rule over a conversation."""

from collections.abc import Sequence

from palter._core import checks
from palter._core.errors import ImpossibleUtteranceError
from palter._core.joint import Joint
from palter._core.language import Utterance
from palter._core.likelihood import Turn
from palter._core.replicas import REPLICAS, replica
from palter.inference.engine import Job, Posteriors
from palter.inference.planner import check_engine, plan
from palter.models.belief import Belief
from palter.models.listener import Epsilons, Listener
from palter.models.questions import Questions


def posterior(
    listener: Listener,
    *utterances: Utterance,
    epsilon: Epsilons = None,
    questions: Questions = None,
    engine: str = "auto",
) -> Belief:
    """What the listener believes after the utterances. A repeated statement is fresh evidence.

    `epsilon` replaces the listener's own, for the whole conversation or for each utterance.
    `questions` holds what was asked before each: a `Question`, a feature's name, or `None`.
    """
    checks.instance(listener, Listener, "listener")
    check_engine(engine)
    turns, joint = listener._turns(utterances, epsilon, questions), listener.prior._joint
    if not turns:
        return Belief(listener.prior, joint, turns, listener._assumed)
    updated = update_one(joint, turns, engine)
    if updated.impossible.any():
        raise impossible(joint, turns)

    def again(number: int) -> Joint:
        prior = replica(joint, number)
        redone = update_one(prior, [replica(turn, number) for turn in turns], engine)
        return prior if redone.impossible.any() else redone.joint(0, 0)

    approximate = bool(joint.replicas or turns[0].replicas)
    others = tuple(again(number) for number in range(REPLICAS * approximate))
    believed = Joint(joint.space, updated.joint(0, 0).factors, others)
    return Belief(listener.prior, believed, turns, listener._assumed)


def update_one(prior: Joint, turns: Sequence[Turn], engine: str) -> Posteriors:
    """The posterior after a single conversation."""
    chosen, _ = plan(engine, Job(prior, turns[0].likelihood, 1, len(turns)))
    return next(chosen.update(prior, turns))


def impossible(prior: Joint, turns: Sequence[Turn], where: str = "") -> ImpossibleUtteranceError:
    """The error for an impossible conversation, naming the utterance that made it so."""
    last = next(
        (
            n
            for n in range(len(turns))
            if update_one(prior, turns[: n + 1], "auto").impossible.any()
        ),
        len(turns) - 1,
    )
    likelihood = turns[last].likelihood
    utterance = likelihood.language.decode(turns[last].said[0].tolist())
    reason = (
        "its assumed speaker never says this in a state that it believes possible. Assume a "
        "speaker who sometimes does, or widen the prior"
        if likelihood.normalised
        else "at this epsilon it rules out every state that it believed possible. Use an epsilon "
        "strictly between 0 and 1, or widen the prior"
    )
    context = f" (turn {last}, given the turns before)" if last else ""
    return ImpossibleUtteranceError(
        f"The listener thinks that the utterance {utterance!r}{where}{context} is impossible: "
        f"{reason}."
    )
