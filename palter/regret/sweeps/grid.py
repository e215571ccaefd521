"""Expected regret, at one point or over a grid."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.calls import verb
from palter._core.errors import InputError, listing
from palter.inference.kernels.chooser import Device, EngineChoice
from palter.models.draws import Draws
from palter.models.listeners.audience import Hearer
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.models.speakers.speaker import Speaker
from palter.regret.expectation import Adapting, Options, Outcome, World
from palter.regret.method import QUANTITIES
from palter.regret.resampling.splits import check_repeats
from palter.regret.rewards import Rewards
from palter.regret.sweeps.study import Axes, Study, describe, labels_of, require_resumable

OneSpeaker = Speaker | Adapting | Draws[Speaker]
OneListener = Hearer | Draws[Listener]


def expected_regret(
    listener: OneListener,
    speaker: OneSpeaker,
    *,
    world: World | Draws[Prior] = None,
    method: str = "auto",
    engine: EngineChoice = "auto",
    rewards: Rewards = None,
    tails: bool = False,
    samples: int | None = None,
    seed: int | None = 0,
    target_se: float | None = None,
    device: Device = "cpu",
    progress: bool = True,
    variance_reduction: bool = False,
    resamples: int = 0,
) -> xr.Dataset:
    """The listener's regret, averaged over the world's states and the speaker's utterances.

    A fit's `.draws(n)` in place of the listener, the speaker or the world adds a `draw` dimension.

    Args:
        listener: Who hears what is said: one listener, or an `Audience`.
        speaker: Who really speaks, or a function that makes the speaker from the listener.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        method: "exact", "monte_carlo", or "auto" for exact whenever that is quick.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        tails: Whether to add `harm`, `p_deceptive` and `p_misleading_truth`.
        samples: How many conversations Monte Carlo draws: by default 100,000, or fewer, with a
            warning, if that would take minutes. With `target_se` it is the most to draw, by default
            10 million.
        seed: Fixes Monte Carlo's draws. `None` takes a fresh seed, which the result records.
        target_se: Stop Monte Carlo as soon as every `regret_se` is this small.
        device: The torch device on which the engine sums.
        progress: Whether to show a bar once the work proves long.
        variance_reduction: Whether Monte Carlo uses scrambled Sobol points, and averages over the
            true state given each utterance where the world has rows. The error is then smaller for
            the same time. It comes from 16 replicates, so `samples` is rounded up to a multiple of
            16.
        resamples: The regret is that of the prior as given. Above 0, this adds `table_se`, its
            error if the table behind the prior or the world is a sample. It is found as in
            `compare_speakers`, from so many reweightings of the rows. 200 is enough, and the limit
            is 10,000.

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
    for name, noun in (("speaker", speaker), ("listener", listener)):
        if isinstance(noun, Mapping):
            raise InputError(f"expected_regret takes one {name}. Give several to sweep.")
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
        variance_reduction=variance_reduction,
        resamples=resamples,
    )


@verb
def sweep(
    listener: OneListener | Mapping[str, OneListener] | None = None,
    speakers: OneSpeaker | Mapping[str, OneSpeaker] | None = None,
    *,
    epsilon: Iterable[float] | None = None,
    setup: Callable[..., Mapping[str, Any]] | None = None,
    over: Mapping[str, Iterable[Any] | Mapping[Any, Any]] | None = None,
    world: World | Draws[Prior] = None,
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
    variance_reduction: bool = False,
    resamples: int = 0,
    checkpoint_tag: str | None = None,
) -> xr.Dataset:
    """`expected_regret` over a grid, with the same random numbers in every cell.

    Args:
        listener: Who hears what is said: one listener, `{label: listener}`, or an `Audience`.
        speakers: Who really speaks: one speaker, or `{label: speaker}`. A speaker may be a function
            of the listener, and is then made afresh at each ε.
        epsilon: Values for the listener's ε.
        setup: Takes one value for each name in `over`, and returns arguments of `expected_regret`
            to replace those given here.
        over: Any other grid, as `{name: values}` or `{name: {label: value}}`.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        method: "exact", "monte_carlo", or "auto" for exact whenever that is quick.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        tails: Whether to add `harm`, `p_deceptive` and `p_misleading_truth`.
        samples: How many conversations Monte Carlo draws: by default 100,000, or fewer, with a
            warning, if that would take minutes. With `target_se` it is the most to draw, by default
            10 million.
        seed: Fixes Monte Carlo's draws. `None` takes a fresh seed, which the result records.
        target_se: Stop Monte Carlo as soon as every `regret_se` is this small.
        device: The torch device on which the engine sums.
        client: A `dask.distributed.Client` to run the cells on.
        checkpoint: A file that keeps each finished cell, so that the same call can resume.
        checkpoint_tag: A name for this version of your own functions. A cell that holds one is
            taken from the checkpoint only under the same tag, and never without one.
        progress: Whether to show a bar once the work proves long.
        variance_reduction: Whether Monte Carlo uses scrambled Sobol points, and averages over the
            true state given each utterance where the world has rows. The error is then smaller for
            the same time. It comes from 16 replicates, so `samples` is rounded up to a multiple of
            16.
        resamples: The regret is that of the prior as given. Above 0, this adds `table_se`, its
            error if the table behind the prior or the world is a sample. It is found as in
            `compare_speakers`, from so many reweightings of the rows. 200 is enough, and the limit
            is 10,000.

    Returns:
        The variables of `expected_regret`. Their dimensions are those of `over`, and then
        `listener`, `speaker`, `draw`, `epsilon` and `reward`.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> speakers = {"honest": pt.NoisySpeaker(), "liar": pt.NoisySpeaker(lie=1)}
        >>> result = pt.sweep(listener, speakers, epsilon=[0.1, 0.3])
        >>> result["regret"].sel(reward="belief", speaker="liar").round(3).values.tolist()
        [0.4, 0.2]
    """
    options = Options(
        method, engine, rewards, tails, samples, seed, target_se, device, variance_reduction
    )
    epsilons = None if epsilon is None else _epsilons(epsilon)
    resamples = check_repeats(resamples, "resamples")
    axes, points = _grid(setup, over)
    require_resumable(checkpoint, seed)
    nouns = {"listener": listener, "speaker": speakers, "world": world}
    returned = [{}] if setup is None else (_at(setup, point) for point in points)
    study = Study.of(options, nouns, returned, epsilons)
    if clash := set(axes) & set(study.axes):
        raise InputError(f"{listing(clash)} is a dimension already. Rename it in over=.")
    outcomes, attrs = study.run(client, checkpoint, checkpoint_tag, progress, resamples)
    first = [*axes, *study.axes.keys() & {"listener"}]
    return _assemble(outcomes, axes | study.axes).transpose(*first, ...).assign_attrs(attrs)


def _at(setup: Callable[..., Any], point: dict[str, Any]) -> Any:
    try:
        return setup(**point)
    except Exception as error:
        error.add_note(f"setup failed at {describe(point)}.")
        raise


def _epsilons(epsilon: Any) -> list[float]:
    given = [epsilon] if isinstance(epsilon, Real) else checks.sequence(epsilon, "epsilon")
    return labels_of([checks.probability(each, "epsilon") for each in given], "epsilon")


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
        axes[name] = labels_of(listed, name)
        values[name] = list(given.values()) if isinstance(given, Mapping) else listed
    points = itertools.product(*values.values())
    return axes, [dict(zip(values, point, strict=True)) for point in points]


def _assemble(outcomes: Sequence[Outcome], axes: Axes) -> xr.Dataset:
    first = outcomes[0]
    if len({(each.rewards, "harm" in each.variables) for each in outcomes}) > 1:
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
