"""Which inputs a finding depends on, and in how much of their range it holds."""

import inspect
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.calls import verb
from palter._core.errors import InputError, warn
from palter._core.limits import count, require_memory
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.regret.bound_reward import THRESHOLD
from palter.regret.expectation import Adapting, Options, World
from palter.regret.method import QUANTITIES
from palter.regret.rewards import Reward, bind_rewards, one_reward
from palter.regret.sweeps.study import Study, arguments_of, describe, require_resumable

_RESAMPLES = 400
#: Roughly the 8-byte words that the nouns of one point take.
_POINT_WORDS = 2000


@verb
def sensitivity(
    setup: Callable[..., Mapping[str, Any]],
    bounds: Mapping[str, tuple[float, float]],
    *,
    listener: Listener | None = None,
    speaker: Speaker | Adapting | None = None,
    world: World = None,
    reward: str | Reward | None = None,
    variable: str = "regret",
    samples: int = 512,
    seed: int | None = 0,
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    checkpoint_tag: str | None = None,
) -> xr.Dataset:
    """How much of an expected regret's variance each input explains, by Sobol's indices.

    The inputs are independent, and even over their bounds. An input's `first_order` index is the
    share that it explains alone, and its `total` includes its interactions with the others.

    Args:
        setup: As for `sweep`: it takes a value for each input, and returns arguments of
            `expected_regret`, such as `{"listener": ..., "speaker": ...}`.
        bounds: `{name: (low, high)}`. If "epsilon" is one, and `setup` has no such parameter, it
            replaces the listener's ε.
        listener: Who hears, unless `setup` says.
        speaker: Who really speaks, or a function of the listener, unless `setup` says.
        world: How states really arise, unless `setup` says. By default, as the listener believes.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        variable: "regret", "harm", "p_deceptive" or "p_misleading_truth".
        samples: Rounded up to a power of 2. `setup` is called samples × (inputs + 2) times.
        seed: Fixes the points, the intervals and any Monte Carlo. `None` takes a fresh seed.
        client: A `dask.distributed.Client` to run the points on.
        checkpoint: A file that keeps each finished point, so that the same call can resume.
        checkpoint_tag: A name for this version of your own functions. A cell that holds one is
            taken from the checkpoint only under the same tag, and never without one.
        progress: Whether to show a bar once the work proves long.

    Returns:
        `first_order` and `total` over `input`, each with the ends `_low` and `_high` of a 95%
        bootstrap interval, and `share_positive`: the share of settings where the variable exceeds
        1e-9. `outcome` is the variable at each `point` of an even sample, and `value` the inputs.

    Notes:
        It calls `setup` at samples × (inputs + 2) points of a scrambled Sobol sequence, and uses
        SciPy's estimator (Saltelli and others, 2010), which can fall a little outside 0 to 1. The
        intervals come from 400 resamples of the points, and tend to be too wide. They leave out any
        Monte Carlo error in the outcomes, which share their random numbers. If the outcome never
        varies, the indices are 0, with a warning.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> def setup(lie, unused):
        ...     return {"listener": listener, "speaker": pt.NoisySpeaker(lie=lie)}
        >>> result = pt.sensitivity(setup, {"lie": (0, 1), "unused": (0, 1)}, samples=64)
        >>> result["total"].round(1).values.tolist(), round(result["share_positive"].item(), 1)
        ([1.0, 0.0], 0.7)
    """
    checks.function(setup, "setup")
    checks.choice(variable, "variable", QUANTITIES)
    require_resumable(checkpoint, seed)
    ranges, seed = _ranges(bounds), checks.seed(seed)
    n = 1 << (checks.whole(samples, "samples", 2) - 1).bit_length()
    total = n * (len(ranges) + 2)
    require_memory(_POINT_WORDS * total, f"Setting up {count(total)} points", "Use fewer samples.")
    design = _design(ranges, n, seed)
    points = [dict(zip(ranges, row, strict=True)) for row in design.reshape(total, -1).tolist()]
    nouns = {"listener": listener, "speaker": speaker, "world": world}
    own = "epsilon" in ranges and not _takes(setup, "epsilon")
    returned = [_at(setup, point, own, nouns) for point in points]
    first: Any = (nouns | returned[0])["listener"]
    checks.instance(first, Listener, "The listener", "Return one from setup.")
    options = Options(rewards=one_reward(first, reward), tails=variable != "regret", seed=seed)
    (rule,) = bind_rewards(first, options.rewards).values()
    least = rule.threshold if variable in {"regret", "harm"} else THRESHOLD
    study = Study.of(options, nouns, returned)
    if study.axes:
        raise InputError(f"sensitivity takes one {next(iter(study.axes))} at each point.")
    outcomes, attrs = study.run(client, checkpoint, checkpoint_tag, progress)
    if any(len(each.rewards) > 1 or variable not in each.variables for each in outcomes):
        raise InputError("Choose the outcome with reward= and variable=, and not in setup.")
    values = np.array([each.variables[variable].item() for each in outcomes])
    if not (finite := np.isfinite(values)).all():
        where = describe(points[finite.argmin()])
        raise InputError(f"The {variable} is infinite at {where}. Narrow the bounds.")
    even = values[: 2 * n]
    indices = _indices(values.reshape(-1, n), variable, least, seed)
    variables: dict[str, Any] = {name: ("input", each) for name, each in indices.items()}
    variables["share_positive"] = (even > least).mean()
    variables["outcome"] = "point", even
    variables["value"] = ("point", "input"), np.vstack([*design[:2]])
    attrs |= {"reward": outcomes[0].rewards[0], "variable": variable, "points": total}
    return xr.Dataset(variables, {"input": list(ranges)}, attrs)


def _ranges(bounds: Any) -> dict[str, tuple[float, float]]:
    given = checks.mapping(bounds, "bounds", "{'baseline': (0.4, 0.8)}")
    if not given:
        raise InputError("bounds is empty. Name at least one input, as in {'epsilon': (0, 0.5)}.")
    ranges = {}
    for name, pair in given.items():
        listed = checks.sequence(pair, f"The bounds of {name!r}")
        ends = [checks.number(end, f"A bound of {name!r}") for end in listed]
        if not isinstance(name, str) or len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(
                f"The bounds of {name!r} must be (low, high) with low below high, not {pair!r}."
            )
        ranges[name] = ends[0], ends[1]
    return ranges


def _design(ranges: dict[str, tuple[float, float]], n: int, seed: int) -> np.ndarray:
    """Saltelli's `[set, point, input]`: two sets, then the first with each input of the second."""
    from scipy import stats  # which is slow to import

    width = len(ranges)
    points = stats.qmc.Sobol(2 * width, seed=seed).random_base2(int(math.log2(n)))
    first, second = np.hsplit(points, 2)
    mixed = np.where(np.eye(width, dtype=bool)[:, None], second, first)
    low, high = np.transpose(list(ranges.values()))
    return low + (high - low) * np.concatenate([[first, second], mixed])


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _at(
    setup: Callable[..., Any], point: dict[str, float], sets_epsilon: bool, nouns: dict[str, Any]
) -> dict[str, Any]:
    """The arguments that `setup` gives at one point."""
    try:
        inputs = {name: v for name, v in point.items() if not (sets_epsilon and name == "epsilon")}
        given = arguments_of(setup(**inputs))
        if sets_epsilon:
            listener = (nouns | given)["listener"]
            checks.instance(listener, Listener, "The listener")
            listener._require_epsilon()
            given["listener"] = listener.replace(epsilon=point["epsilon"])
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"setup failed at {describe(point)}, with {cause}") from error
    return given


def _indices(values: np.ndarray, variable: str, least: float, seed: int) -> dict[str, np.ndarray]:
    """Each index and the ends of its interval, from the design's `[set, point]` outcomes."""
    inputs, n = len(values) - 2, values.shape[1]
    spread = np.ptp(values[:2])
    if spread <= 1e-12 * max(least / THRESHOLD, abs(values[0, 0])):
        warn(
            f"The {variable} is {values[0, 0]:.3g} throughout these bounds, so it never varies and "
            "every index is 0. Widen them, or choose another reward= or variable=."
        )
        found = np.zeros((2, inputs, 1 + _RESAMPLES))
    else:
        from scipy import stats

        again = np.random.default_rng(seed).integers(n, size=(_RESAMPLES, n))
        # SciPy takes the sample and each resample as so many outputs of one function.
        sets = (values / spread)[:, np.vstack([np.arange(n), again])]
        result = stats.sobol_indices(func={"f_A": sets[0], "f_B": sets[1], "f_AB": sets[2:]}, n=n)
        found = np.reshape([result.first_order, result.total_order], (2, -1, inputs)).swapaxes(1, 2)
    indices: dict[str, np.ndarray] = {}
    for name, each in zip(("first_order", "total"), found, strict=True):
        low, high = np.quantile(each[:, 1:], [0.025, 0.975], axis=1)
        indices[name] = each[:, 0]
        indices[f"{name}_low"] = np.minimum(low, each[:, 0])
        indices[f"{name}_high"] = np.maximum(high, each[:, 0])
    return indices
