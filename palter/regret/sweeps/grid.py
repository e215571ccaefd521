"""Expected regret, at one point or over a grid."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, listing, unknown, warn, warn_unused
from palter._core.values import plain
from palter._core.version import __version__
from palter.inference.engines.chooser import Device, EngineChoice
from palter.models.draws import Draws
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.speakers import Speaker
from palter.regret.expectation import Cell, Options, Outcome
from palter.regret.method import QUANTITIES
from palter.regret.rewards import Rewards
from palter.regret.sweeps.cells import run_cells

Speakers = Speaker | Draws[Speaker] | Mapping[str, Speaker | Draws[Speaker]]
Axes = dict[str, list[Any]]

_NOUNS = ("listener", "speaker", "speakers", "world")


def expected_regret(
    listener: Listener | Draws[Listener],
    speaker: Speaker | Draws[Speaker],
    *,
    world: Prior | Draws[Prior] | None = None,
    method: str = "auto",
    engine: EngineChoice = "auto",
    rewards: Rewards = None,
    tails: bool = False,
    samples: int | None = None,
    seed: int | None = 0,
    target_se: float | None = None,
    device: Device = "cpu",
    progress: bool = True,
) -> xr.Dataset:
    """The listener's regret, averaged over the world's states and the speaker's utterances.

    A fit's `.draws(n)` in place of the listener, the speaker or the world adds a `draw` dimension.

    Args:
        listener: Who hears what is said.
        speaker: Who really speaks.
        world: How states really arise. By default, as the listener's prior says.
        method: "exact", "monte_carlo", or "auto" for exact whenever that is quick.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        tails: Whether to add `harm`, `p_deceptive` and `p_misleading_truth`.
        samples: How many conversations Monte Carlo draws: by default 100,000, or fewer if that
            would take minutes. With `target_se` it is the most to draw, by default 10 million.
        seed: Fixes Monte Carlo's draws. `None` takes a fresh seed, which the result records.
        target_se: Stop Monte Carlo as soon as every `regret_se` is this small.
        device: The torch device on which the engine sums.
        progress: Whether to show a bar once the work proves long.

    Returns:
        `regret`, its sampling error `regret_se`, and the share of utterances that were `impossible`
        to the listener. If particles stand behind a noun, `inference_se` gives their error.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> result = pt.expected_regret(listener, pt.NoisySpeaker(lie=0.75), tails=True)
        >>> belief = result.sel(reward="belief")
        >>> round(belief["regret"].item(), 3), round(belief["p_deceptive"].item(), 3)
        (0.2, 0.75)
    """
    if isinstance(speaker, Mapping):
        raise InputError("expected_regret takes one speaker. Give several to sweep.")
    return sweep(
        listener,
        speaker,
        world=world,
        method=method,
        engine=engine,
        rewards=rewards,
        tails=tails,
        samples=samples,
        seed=seed,
        target_se=target_se,
        device=device,
        progress=progress,
    )


def sweep(
    listener: Listener | Draws[Listener] | None = None,
    speakers: Speakers | None = None,
    *,
    epsilon: Iterable[float] | None = None,
    setup: Callable[..., Mapping[str, Any]] | None = None,
    over: Mapping[str, Iterable[Any] | Mapping[Any, Any]] | None = None,
    world: Prior | Draws[Prior] | None = None,
    method: str = "auto",
    engine: EngineChoice = "auto",
    rewards: Rewards = None,
    tails: bool = False,
    samples: int | None = None,
    seed: int | None = 0,
    target_se: float | None = None,
    device: Device = "cpu",
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """`expected_regret` over a grid, with the same random numbers in every cell.

    Args:
        listener: Who hears what is said.
        speakers: Who really speaks: one speaker, or `{label: speaker}`.
        epsilon: Values for the listener's ε.
        setup: Takes one value for each name in `over`, and returns arguments of `expected_regret`
            to replace those given here.
        over: Any other grid, as `{name: values}` or `{name: {label: value}}`.
        world: How states really arise. By default, as the listener's prior says.
        method: "exact", "monte_carlo", or "auto" for exact whenever that is quick.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        tails: Whether to add `harm`, `p_deceptive` and `p_misleading_truth`.
        samples: How many conversations Monte Carlo draws: by default 100,000, or fewer if that
            would take minutes. With `target_se` it is the most to draw, by default 10 million.
        seed: Fixes Monte Carlo's draws. `None` takes a fresh seed, which the result records.
        target_se: Stop Monte Carlo as soon as every `regret_se` is this small.
        device: The torch device on which the engine sums.
        client: A `dask.distributed.Client` to run the cells on.
        checkpoint: A file that keeps each finished cell, so that the same call can resume.
        progress: Whether to show a bar once the work proves long.

    Returns:
        The variables of `expected_regret`. Their dimensions are those of `over`, and then
        `speaker`, `draw`, `epsilon` and `reward`.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> speakers = {"honest": pt.NoisySpeaker(), "liar": pt.NoisySpeaker(lie=1)}
        >>> result = pt.sweep(listener, speakers, epsilon=[0.1, 0.3])
        >>> result["regret"].sel(reward="belief", speaker="liar").round(3).values.tolist()
        [0.4, 0.2]
    """
    rewards = checks.reusable(rewards)
    settings: dict[str, Any] = {"method": method, "engine": engine, "rewards": rewards}
    settings |= {
        "tails": tails,
        "samples": samples,
        "seed": checks.seed(seed),
        "target_se": target_se,
        "device": device,
    }
    epsilons = None if epsilon is None else _epsilons(epsilon)
    axes, points = _grid(setup, over)
    if checkpoint is not None and seed is None:
        raise InputError("A sweep with a checkpoint needs a fixed seed, or it could never resume.")
    cells: dict[tuple[int, ...], Cell] = {}
    places, inner = [], None
    for number, point in enumerate(points):
        given: dict[str, Any] = settings | {
            "listener": listener,
            "speaker": speakers,
            "world": world,
        }
        given |= {} if setup is None else _arguments(setup(**point), settings)
        options = Options.of(**{name: given[name] for name in settings})
        labels, cast = _cast(given["listener"], given["speaker"], given["world"])
        if inner is not None and labels != inner:
            raise InputError("setup must return the same speaker labels and draws everywhere.")
        inner = labels
        for nouns in cast:
            places.append((number, *map(id, nouns)))
            cells[places[-1]] = Cell(*nouns, epsilons, options)
    within = (inner or {}) | ({} if epsilons is None else {"epsilon": epsilons})
    if clash := set(axes) & set(within):
        raise InputError(f"{listing(clash)} is a dimension already. Rename it in over=.")
    if all(cell.options.method == "exact" for cell in cells.values()):
        for name in ("samples", "target_se"):
            if getattr(options, name) is not None:
                warn_unused(name, "method='exact' draws no samples")
    with progress_bar("Expected regret", progress) as advance:
        done = dict(
            zip(cells, run_cells(list(cells.values()), client, checkpoint, advance), strict=True)
        )
    outcomes = [done[place] for place in places]
    result = _assemble(outcomes, axes | within)
    result.attrs = _provenance(outcomes, options.seed)
    _warn(result, outcomes)
    return result


def _epsilons(epsilon: Any) -> list[float]:
    given = [epsilon] if isinstance(epsilon, Real) else checks.sequence(epsilon, "epsilon")
    return _labels([checks.probability(each, "epsilon") for each in given], "epsilon")


def _labels(values: Sequence[Any], name: str) -> list[Any]:
    """Coordinates that can be selected and saved: all numbers, or else all text."""
    if not values:
        raise InputError(f"There are no values of {name!r} to sweep over.")
    labels = [plain(value) for value in values]
    if not all(isinstance(label, Real) for label in labels):
        labels = [str(label) for label in labels]
    return list(checks.distinct(labels, f"value of {name!r}:"))


def _grid(setup: Any, over: Any) -> tuple[Axes, list[dict[str, Any]]]:
    """The labels along each dimension of `over`, and the arguments of `setup` at each point."""
    if (setup is None) != (over is None):
        raise InputError("setup= and over= go together: over lists the values that setup takes.")
    if setup is None:
        return {}, [{}]
    checks.function(setup, "setup")
    axes, values = {}, {}
    for name, given in checks.mapping(over, "over", "{'rho': [0, 0.5]}").items():
        if name in {"reward", "impossible", *QUANTITIES} or str(name).endswith("_se"):
            raise InputError(f"The result needs the name {name!r}. Rename it in over=.")
        listed = checks.sequence(given, f"over[{name!r}]")
        axes[name] = _labels(listed, name)
        values[name] = list(given.values()) if isinstance(given, Mapping) else listed
    points = itertools.product(*values.values())
    return axes, [dict(zip(values, point, strict=True)) for point in points]


def _arguments(returned: Any, settings: Iterable[str]) -> dict[str, Any]:
    example = "{'listener': ..., 'speaker': ...}"
    given = checks.mapping(returned, "What setup returns", example)
    for name in given:
        if name not in (known := [*_NOUNS, *settings]):
            raise unknown("argument from setup:", name, known)
    return {name.replace("speakers", "speaker"): value for name, value in given.items()}


def _cast(listener: Any, speakers: Any, world: Any) -> tuple[Axes, list[tuple[Any, Any, Any]]]:
    """The `speaker` and `draw` dimensions, if any, and the three nouns at each place along them."""
    axes: Axes = {}
    if isinstance(speakers, Mapping):
        axes["speaker"] = _labels(list(speakers), "speaker")
    elif not isinstance(speakers, Draws):
        hint = "Label several, as in {'honest': ...}. Of a fit, give fit.speaker or fit.draws(n)."
        checks.instance(speakers, Speaker, "speakers", hint)
    each = list(speakers.values()) if axes else [speakers]
    lengths = {len(noun) for noun in (listener, world, *each) if isinstance(noun, Draws)}
    if len(lengths) > 1:
        raise InputError(f"Draws are paired, so take as many of each, not {sorted(lengths)}.")
    if lengths:
        axes["draw"] = list(range(*lengths))

    def at(noun: Any, draw: int) -> Any:
        return noun[draw] if isinstance(noun, Draws) else noun

    return axes, [
        (at(listener, draw), at(speaker, draw), at(world, draw))
        for speaker in each
        for draw in axes.get("draw", [0])
    ]


def _assemble(outcomes: Sequence[Outcome], axes: Axes) -> xr.Dataset:
    first = outcomes[0]
    if any(
        o.rewards != first.rewards or ("harm" in o.variables) != ("harm" in first.variables)
        for o in outcomes
    ):
        raise InputError("Every point of a sweep needs the same rewards and tails. Pass rewards=.")
    coords = axes | {"reward": list(first.rewards)}
    examples = {name: v for outcome in outcomes for name, v in outcome.variables.items()}
    variables = {}
    for name, example in examples.items():
        dims = list(coords if example.ndim == 2 else axes)
        # Only an inference error can be absent, from a point that is exact.
        values = np.stack([o.variables.get(name, np.zeros_like(example)) for o in outcomes])
        variables[name] = (dims, values.reshape([len(coords[dim]) for dim in dims]))
    return xr.Dataset(variables, coords)


def _provenance(outcomes: Sequence[Outcome], seed: int) -> dict[str, Any]:
    return {
        "method": ", ".join(sorted({outcome.method for outcome in outcomes})),
        "engine": ", ".join(sorted(set().union(*(outcome.engines for outcome in outcomes)))),
        "samples": max(outcome.samples for outcome in outcomes),
        "seed": seed,
        "version": __version__,
    }


def _warn(result: xr.Dataset, outcomes: Sequence[Outcome]) -> None:
    kinds = {text.partition(":")[0]: text for outcome in outcomes for text in outcome.warnings}
    for message in kinds.values():
        warn(message)
    if most := float(result["impossible"].max()):
        warn(
            f"The listener thought up to {100 * most:.3g}% of the utterances impossible, and kept "
            "its prior after those. See result['impossible']."
        )
    if any(outcome.off_target for outcome in outcomes):
        warn(
            f"regret_se is still {float(result['regret_se'].max()):.3g} after "
            f"{result.attrs['samples']:,} samples. Raise samples= to reach target_se."
        )
