"""What a speaker earns on average."""

import math
from typing import Any

from palter._core import checks
from palter._core.calls import verb
from palter._core.errors import InputError, warn
from palter._core.tensors import TIE
from palter.models.draws import Draws
from palter.models.listeners.audience import EVERYONE, Audience, Hearer, members_of
from palter.models.speakers.speaker import Speaker
from palter.planning.objective import Goal, Objective, warn_of_unused_reward
from palter.regret.expectation import Adapting, World, adapts
from palter.regret.rewards import Reward
from palter.regret.sweeps.grid import expected_regret


@verb
def expected_pay(
    listener: Hearer,
    speaker: Speaker | Adapting,
    goal: Goal = "accept",
    *,
    world: World = None,
    reward: str | Reward | None = None,
    **options: Any,
) -> float:
    """The speaker's own pay, averaged over the world's states and its utterances.

    If the number is not exact, a warning gives its standard error.

    Args:
        listener: Who hears what is said, and acts. For an `Audience`, the pay is the mean.
        speaker: Who really speaks, or a function that makes the speaker from the listener.
        goal: What pays the speaker, as in `best_speaker`.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        reward: Which regret the goals "max_regret" and "min_regret" mean.
        **options: `method`, `samples`, `seed` and the other settings of `expected_regret`.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.4})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> round(pt.expected_pay(buyer, pt.NoisySpeaker(lie=0.25)), 3)
        0.45
    """
    warn_of_unused_reward(goal, reward)
    pay, error = pay_and_error(listener, speaker, Objective(goal, reward), world, **options)
    if error > TIE * abs(pay):
        warn(f"The expected pay of {pay:.4g} is an estimate, with a standard error of {error:.2g}.")
    return pay


def pay_and_error(
    listener: Hearer,
    speaker: Speaker | Adapting,
    objective: Objective,
    world: World,
    **options: Any,
) -> tuple[float, float]:
    """`expected_pay`, and its standard error from sampling and from any particles."""
    members_of(listener)
    if not adapts(speaker):
        checks.instance(speaker, Speaker, "speaker")
    if isinstance(world, Draws):
        raise InputError("A speaker's pay is one number, so it takes one world and not draws.")
    found = expected_regret(listener, speaker, world=world, rewards=objective, **options)
    found = found.sel(listener=EVERYONE) if isinstance(listener, Audience) else found
    errors = (found[name].item() for name in ("regret_se", "inference_se") if name in found)
    return found["regret"].item(), math.hypot(*errors)
