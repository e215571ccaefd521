"""Bayes' rule over a conversation."""

import bisect
from collections.abc import Sequence

from palter._core import checks
from palter._core.calls import verb
from palter._core.errors import ImpossibleUtteranceError
from palter._core.replicas import REPLICAS, replica
from palter.inference.kernels.chooser import Chooser, Device, EngineChoice
from palter.inference.kernels.query import InferenceQuery, Posteriors
from palter.models.listeners.belief import Belief
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Epsilons, Listener
from palter.models.listeners.questions import Questions
from palter.models.listeners.tasks import AcceptTask
from palter.states.joints.joint import Joint
from palter.states.language import Utterance
from palter.states.likelihoods.likelihood import Turn


@verb
def posterior(
    listener: Listener,
    *utterances: Utterance,
    epsilon: Epsilons = None,
    questions: Questions = None,
    engine: EngineChoice = "auto",
    device: Device = "cpu",
) -> Belief:
    """What the listener believes after the utterances. A repeated one is fresh evidence.

    Args:
        listener: Who hears what is said.
        *utterances: What is said at each turn: `{feature: value}`, a list of claims, a sentence,
            or `{}` for silence.
        epsilon: Replaces the listener's own ε, for the whole conversation or for each utterance.
        questions: What was asked before each utterance: a `Question`, a feature's name, or `None`.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        device: The torch device on which the engine sums.

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> task = pt.AcceptTask(["many_bedrooms", "big_lot", "quiet"], baseline=0.7)
        >>> buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.1, task=task)
        >>> round(buyer.prior.prob({"large": True}), 2)
        0.45
        >>> round(pt.posterior(buyer, {"fireplace": True}).prob({"large": True}), 2)
        0.59
    """
    chooser = Chooser.of(engine, device)
    questions = checks.reusable(questions)
    listener = bind(listener, said=utterances, questions=questions)
    turns = listener._turns(utterances, epsilon, questions)
    heard = turns[0].likelihood if turns else listener._likelihood()
    joint = chooser.prior(InferenceQuery(listener.prior._joint, heard, 1))
    how: dict[str, object] = {"_engine": engine, "_vocabulary": listener.vocabulary}
    if isinstance(listener.task, AcceptTask) and not callable(listener.task.gain):
        how["_task"] = listener.task
    how["_quantity"] = getattr(listener.task, "quantity", None)
    if not turns:
        return Belief(listener.prior, joint, turns, listener._assumed)._with(**how)
    updated = update_one(joint, turns, chooser)
    if updated.impossible.any():
        raise impossible(joint, turns)

    def again(number: int) -> Joint:
        prior = replica(joint, number)
        redone = update_one(prior, [replica(turn, number) for turn in turns], chooser)
        return prior if redone.impossible.any() else redone.joint(0, 0)

    believed = updated.joint(0, 0)
    if not believed.replicas and (joint.replicas or turns[0].replicas):
        believed = believed.with_replicas(map(again, range(REPLICAS)))
    if believed.replicas:
        _ = believed.marginals  # so that a sampler runs, and warns, here
    return Belief(listener.prior, believed, turns, listener._assumed)._with(**how)


def update_one(prior: Joint, turns: Sequence[Turn], chooser: Chooser) -> Posteriors:
    """The posterior after a single conversation."""
    return next(chooser.condition(InferenceQuery(prior, turns[0].likelihood, 1, len(turns)), turns))


def impossible(prior: Joint, turns: Sequence[Turn], where: str = "") -> ImpossibleUtteranceError:
    """The error for an impossible conversation, naming the utterance that made it so."""

    def is_ruled_out(turn: int) -> bool:
        return bool(update_one(prior, turns[: turn + 1], Chooser()).impossible.any())

    last = bisect.bisect(range(len(turns) - 1), False, key=is_ruled_out)
    likelihood = turns[last].likelihood
    utterance = likelihood.language.decode(turns[last].said[0].tolist())
    reason = (
        "its assumed speaker never says this in a state that it believes possible. Assume a "
        "speaker who sometimes does, or widen the prior"
        if likelihood.normalised
        else "at this epsilon it rules out every state that it believed possible. Use an epsilon "
        "strictly between 0 and 1, or widen the prior"
    )
    if prior.replicas or likelihood.replicas:
        reason += ". It may only be too rare for the particles: then raise samples="
    context = f" (turn {last}, given the turns before)" if last else ""
    return ImpossibleUtteranceError(
        f"The listener thinks that the utterance {utterance!r}{where}{context} is impossible: "
        f"{reason}."
    )
