"""Exact expectations as tensors, to differentiate and optimise.

Gradients reach a speaker's parameters, a listener's ε and a prior's probabilities. Give a tensor
that requires a gradient in place of the number, and build the noun again after each step, as you
would a torch distribution. None reaches into the program of a `PyroSpeaker` or a `PyroPrior`.

A choice at one baseline has no gradient in the belief. Baselines that are spread over a range have
one, and so does a `SoftmaxPolicy`.
"""

from dataclasses import replace
from typing import Any

from torch import Tensor

from palter._core import checks
from palter._core.calls import one_call
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.planning.objective import Goal, Objective
from palter.regret.exact import Exact
from palter.regret.expectation import Options, SweepPoint, World
from palter.regret.method import warn_of_impossible
from palter.regret.rewards import Reward, one_reward
from palter.states.joints.factored import FactoredJoint

__all__ = ["pay", "regret"]


def regret(
    listener: Listener, speaker: Speaker, *, world: World = None, reward: str | Reward | None = None
) -> Tensor:
    """The listener's exact expected regret, as a tensor with no dimensions.

    Args:
        listener: Who hears the speaker.
        speaker: Who really speaks.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        reward: Which regret. By default "task", or "brier" for a listener without a task.

    Example:
        >>> import palter as pt
        >>> import torch
        >>> lie = torch.tensor(0.2, requires_grad=True)
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> regret = pt.functional.regret(listener, pt.NoisySpeaker(lie=lie))
        >>> regret.backward()
        >>> round(regret.item(), 2), round(lie.grad.item(), 2)
        (-0.08, 0.8)
    """
    checks.instance(listener, Listener, "listener")
    return _expectation(listener, speaker, world, one_reward(listener, reward))


def pay(
    listener: Listener, speaker: Speaker, goal: Goal = "accept", *, world: World = None
) -> Tensor:
    """The speaker's exact expected pay, as a tensor with no dimensions.

    Args:
        listener: Who hears the speaker.
        speaker: Who really speaks.
        goal: What pays the speaker, as in `best_speaker`.
        world: How states really arise, as for `regret`.

    Example:
        >>> import palter as pt
        >>> import torch
        >>> lie = torch.tensor(0.2, requires_grad=True)
        >>> task = pt.AcceptTask(["dry"], baseline=0.6)
        >>> buyer = pt.Listener(pt.IndependentPrior({"dry": 0.3}), epsilon=0.1, task=task)
        >>> sold = pt.functional.pay(buyer, pt.NoisySpeaker(lie=lie))
        >>> sold.backward()
        >>> round(sold.item(), 2), round(lie.grad.item(), 2)
        (0.38, 0.4)
    """
    checks.instance(listener, Listener, "listener")
    return _expectation(listener, speaker, world, Objective(goal, None))


def _expectation(listener: Listener, speaker: Speaker, world: World, reward: Any) -> Tensor:
    if (prior := _afresh(listener.prior)) is not listener.prior:
        listener = listener._with(prior=prior)
    with one_call():
        options = Options(method=Exact.name, rewards=reward)
        point = SweepPoint(listener, speaker, _afresh(world), None, options)
        tally = point.method().run(lambda _: None)
    warn_of_impossible(float(tally.impossible))
    return tally.mean.reshape(())


def _afresh(prior: Any) -> Any:
    """A prior that is being trained, without the tables that it has made with no gradient."""
    joint = getattr(prior, "_joint", None)
    if isinstance(joint, FactoredJoint) and any(each.table.requires_grad for each in joint.factors):
        return prior._with(_joint=replace(joint))
    return prior
