"""The greatest expected regret over all worlds near a given one."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import torch
import xarray as xr
from scipy import optimize, special
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import InputError
from palter._core.limits import count, require_memory, require_work
from palter._core.replicas import standard_error
from palter._core.version import __version__
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.regret.exact import Exact
from palter.regret.expectation import Adapting, Options, SweepPoint, World
from palter.regret.rewards import Reward, one_reward
from palter.states.claims.texts import describe_states
from palter.states.tables.coding import decode_frame


@verb
def worst_case(
    listener: Listener,
    speaker: Speaker | Adapting,
    *,
    radius: float | Iterable[float],
    reward: str | Reward | None = None,
    world: World = None,
    progress: bool = True,
) -> xr.Dataset:
    """The greatest expected regret over all worlds q with KL(q ‖ world) ≤ radius.

    The listener keeps its prior, and the speaker its policy. The worst world is an exponential tilt
    of the given one by each state's expected regret, so the answer is exact.

    Args:
        listener: Who hears what is said.
        speaker: Who really speaks, or a function that makes the speaker from the listener.
        radius: One radius or several, in nats. At 0 the result is the expected regret.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        world: The centre: a prior, or the rows of a table. By default, the listener's prior.
        progress: Whether to show a bar once the work proves long.

    Returns:
        `regret` over `radius`, and the worst `world` over `radius` and `state`. Each possible state
        also has its `state_regret`, and its probability in the `centre`. With claims, a state is a
        kind that nothing tells apart any further.

    Notes:
        The worst world is q(s) ∝ world(s) · exp(β r(s)), where r is a state's expected regret and β
        makes KL(q ‖ world) the radius. From a radius of −ln P(the worst states) on, it has only
        those. A state that the world rules out stays ruled out.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> boaster = pt.SelfServingSpeaker(prefers=True, lie=1, omit=0)
        >>> result = pt.worst_case(listener, boaster, radius=[0, 0.1, 1])
        >>> result["regret"].round(2).values.tolist()
        [0.16, 0.34, 0.56]
        >>> result["world"].sel(radius=0.1).to_series().round(2).to_dict()
        {'not dry': 0.72, 'dry': 0.28}
    """
    checks.instance(listener, Listener, "listener")
    given = [radius] if isinstance(radius, Real) else checks.sequence(radius, "radius")
    radii = [math.inf if r == math.inf else checks.number(r, "radius", 0) for r in given]
    if not checks.distinct(radii, "radius"):
        raise InputError("Give at least one radius.")
    options = Options(method=Exact.name, rewards=one_reward(listener, reward))
    method = SweepPoint(listener, speaker, world, None, options).method()
    assert isinstance(method, Exact)
    states, centre = method.rows.states, method.rows.probs
    what = f"A world over {count(len(states))} states for each radius"
    require_memory((len(radii) + 40 * states.shape[1]) * len(states), what, "Use fewer features.")
    require_work(method.pairs_work(), "The regret in each state", "Use fewer features.")
    with progress_bar("Worst case", progress) as advance:
        by_state = method.by_state(states, advance).sums[0, 0, 0].numpy()
    worlds = _worst_worlds(centre.numpy(), by_state, radii)
    regrets = _means(worlds, by_state)
    variables: dict[str, Any] = {
        "regret": ("radius", regrets.numpy()),
        "world": (("radius", "state"), worlds),
        "centre": ("state", centre.numpy()),
        "state_regret": ("state", by_state),
    }

    def again(number: int) -> Tensor:
        other = method.on_replica(number, 0)
        each = other.by_state(other.rows.states).sums[0, 0, 0].numpy()
        return _means(_worst_worlds(other.rows.probs.numpy(), each, radii), each)

    if method.approximate:
        variables["inference_se"] = "radius", standard_error(regrets, again).numpy()
    coords: dict[str, Any] = {"radius": radii, "state": describe_states(states, method.kinds)}
    if method.kinds.is_whole and not method.world.gaps:
        for name, column in decode_frame(states, method.world.space).items():
            if name not in variables and name not in coords:
                values = np.asarray(column)
                if values.dtype == object:  # one at a time, as a value may be a tuple
                    values = np.array([str(value) for value in values])
                coords[name] = "state", values
    (name,) = method.scorer.rules
    attrs = {"reward": name, "method": Exact.name, "version": __version__}
    left_out = getattr(method.world, "left_out", 0)
    return xr.Dataset(variables, coords, attrs | ({"left_out": left_out} if left_out else {}))


def _means(worlds: np.ndarray, regrets: np.ndarray) -> Tensor:
    return torch.from_numpy((worlds * np.where(worlds > 0, regrets, 0.0)).sum(1))


def _worst_worlds(centre: np.ndarray, regrets: np.ndarray, radii: list[float]) -> np.ndarray:
    """For each radius, the probability of each state in the worst world."""
    if np.isnan(regrets).any() or np.isneginf(regrets).any():
        raise InputError("The regret is -inf in some state. Choose another reward=.")
    if np.isinf(regrets).any() or not np.ptp(regrets) > 1e-13 * np.abs(regrets).max():
        return np.tile(centre, (len(radii), 1))  # No other world is any worse.
    gaps = (regrets - regrets.max()) / np.ptp(regrets)
    gaps[gaps > -1e-13] = 0.0
    logs, worst = np.log(centre), centre * (gaps == 0)

    def tilted(log_strength: float) -> np.ndarray:
        return special.softmax(logs + math.exp(log_strength) * gaps)

    def excess(log_strength: float, radius: float) -> float:
        return special.kl_div(tilted(log_strength), centre).sum() - radius

    def world(radius: float) -> np.ndarray:
        if not radius or excess(-40, radius) >= 0:
            return centre
        if excess(40, radius) <= 0:
            return worst / worst.sum()
        return tilted(optimize.brentq(excess, -40, 40, (radius,), xtol=1e-13, maxiter=500))

    return np.stack([world(radius) for radius in radii])
