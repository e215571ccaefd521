"""The cells of a sweep or of a sensitivity analysis: one for each point and each cast of nouns."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, unknown, warn, warn_unused
from palter._core.values import plain
from palter._core.version import __version__
from palter.models.draws import Draws
from palter.models.listeners.audience import Audience
from palter.models.speakers.speaker import Speaker
from palter.regret.audiences import member_cells, resampled_for_members, with_everyone
from palter.regret.expectation import USUAL_SAMPLES, Options, Outcome, SweepPoint, adapts
from palter.regret.method import warn_of_impossible
from palter.regret.sweeps.checkpoint import Checkpoint
from palter.regret.sweeps.points import run_cells
from palter.regret.sweeps.worlds import over_worlds

#: The labels along each dimension.
Axes = dict[str, list[Any]]

_NOUNS = ("listener", "speaker", "speakers", "world")


@dataclass(frozen=True)
class Study:
    """Distinct `cells`, the cell at each of the `places`, and the `axes` within each point."""

    cells: list[SweepPoint]
    places: list[int]
    axes: Axes

    @classmethod
    def of(
        cls,
        usual: Options,
        nouns: dict[str, Any],
        returned: Iterable[Any],
        epsilons: list[float] | None = None,
    ) -> "Study":
        """What `setup` has `returned` at each point replaces some of the nouns and settings."""
        cells: list[SweepPoint] = []
        places, axes = [], None
        for changes in map(arguments_of, returned):
            given = nouns | changes
            options = replace(usual, **{name: changes[name] for name in changes.keys() - nouns})
            labels, casts = _cast(given["listener"], given["speaker"], given["world"])
            if axes is not None and labels != axes:
                raise InputError("setup must return the same speaker labels and draws everywhere.")
            axes, seen = labels, dict[tuple[int, ...], int]()
            for cast in casts:
                places.append(seen.setdefault(tuple(map(id, cast)), len(cells)))
                if places[-1] == len(cells):
                    cells.append(SweepPoint(*cast, epsilons, options))
        if all(cell.options.method == "exact" for cell in cells):
            for name in ("samples", "target_se"):
                if getattr(options, name) is not None:
                    warn_unused(name, "method='exact' draws no samples")
        by_epsilon = {} if epsilons is None else {"epsilon": epsilons}
        return cls(cells, places, (axes or {}) | by_epsilon)

    def run(
        self, client: Any, checkpoint: Any, tag: str | None, progress: bool, resamples: int = 0
    ) -> tuple[list[Outcome], dict[str, Any]]:
        """The outcome at each place, and the attributes that say how they were obtained."""
        groups = list(map(member_cells, self.cells))
        cells = [each for group in groups for each in group]
        with progress_bar("Expected regret", progress) as advance:
            shared = over_worlds(cells) if client is None and checkpoint is None else {}
            rest = [cell for number, cell in enumerate(cells) if number not in shared]
            ran = iter(run_cells(rest, client, Checkpoint(checkpoint, tag, rest), advance))
            done = [shared.get(number) or next(ran) for number in range(len(cells))]
        attrs, waiting = _provenance(done, cells[-1].options.seed), iter(done)
        by_cell = [
            with_everyone(cell.listener, list(itertools.islice(waiting, len(group))))
            for cell, group in zip(self.cells, groups, strict=True)
        ]
        if resamples:
            attrs["resamples"] = resamples
            with progress_bar("Resampling the table", progress) as advance:
                for cell, outcomes in zip(self.cells, by_cell, strict=True):
                    found = resampled_for_members(cell, resamples, advance, 1 / len(by_cell))
                    for outcome, error in zip(outcomes, found.error, strict=True):
                        outcome.variables["table_se"] = error.numpy()
        _warn(done, attrs["samples"])
        _warn_of_few_samples(cells, done)
        if left_out := max(outcome.left_out for outcome in done):
            attrs["left_out"] = left_out
        return [each for place in self.places for each in by_cell[place]], attrs


def require_resumable(checkpoint: Any, seed: int | None) -> None:
    if checkpoint is not None and seed is None:
        raise InputError("A sweep with a checkpoint needs a fixed seed, or it could never resume.")


def describe(point: Mapping[str, Any]) -> str:
    """The arguments of `setup` at one point, for a message."""
    return ", ".join(f"{name}={checks.brief(plain(value))}" for name, value in point.items())


def labels_of(values: Sequence[Any], name: str) -> list[Any]:
    """Coordinates that can be selected and saved: all numbers, or else all text."""
    if not values:
        raise InputError(f"There are no values of {name!r} to sweep over.")
    labels = [plain(value) for value in values]
    if not all(isinstance(label, Real) for label in labels):
        labels = [str(label) for label in labels]
    return list(checks.distinct(labels, f"value of {name!r}:"))


def arguments_of(returned: Any) -> dict[str, Any]:
    """Check what `setup` returned."""
    example = "{'listener': ..., 'speaker': ...}"
    given = checks.mapping(returned, "What setup returns", example)
    for name in given:
        if name not in (known := [*_NOUNS, *Options.__annotations__]):
            raise unknown("argument from setup:", name, known)
    return {name.replace("speakers", "speaker"): value for name, value in given.items()}


def _cast(listeners: Any, speakers: Any, world: Any) -> tuple[Axes, list[tuple[Any, Any, Any]]]:
    """The `listener`, `speaker` and `draw` dimensions, if any, and the nouns at each place."""
    if not (isinstance(speakers, Mapping | Draws) or adapts(speakers)):
        hint = "Label several, as in {'honest': ...}. Of a fit, give fit.speaker or fit.draws(n)."
        checks.instance(speakers, Speaker, "speakers", hint)
    given = {"listener": listeners, "speaker": speakers}
    axes = {name: labels_of(list(v), name) for name, v in given.items() if isinstance(v, Mapping)}
    hearing, speaking = (list(v.values()) if name in axes else [v] for name, v in given.items())
    lengths = {len(noun) for noun in (world, *hearing, *speaking) if isinstance(noun, Draws)}
    if len(lengths) > 1:
        raise InputError(f"Draws are paired, so take as many of each, not {sorted(lengths)}.")
    if lengths:
        axes["draw"] = list(range(*lengths))
    if isinstance(listeners, Audience):
        axes["listener"] = listeners._labels
    elif any(isinstance(each, Audience) for each in hearing):
        raise InputError("A sweep takes one Audience. To compare several, use setup= and over=.")

    def at(noun: Any, draw: int) -> Any:
        return noun[draw] if isinstance(noun, Draws) else noun

    places = itertools.product(hearing, speaking, axes.get("draw", [0]))
    return axes, [(at(one, draw), at(other, draw), at(world, draw)) for one, other, draw in places]


def _provenance(outcomes: Sequence[Outcome], seed: int) -> dict[str, Any]:
    return {
        "method": ", ".join(sorted({outcome.method for outcome in outcomes})),
        "engine": ", ".join(sorted(set().union(*(outcome.engines for outcome in outcomes)))),
        "samples": max(outcome.samples for outcome in outcomes),
        "seed": seed,
        "version": __version__,
    }


def _warn(outcomes: Sequence[Outcome], samples: int) -> None:
    def largest(name: str) -> float:
        return float(np.concatenate([each.variables[name].ravel() for each in outcomes]).max())

    kinds = {text.partition(":")[0]: text for outcome in outcomes for text in outcome.warnings}
    for message in kinds.values():
        warn(message)
    warn_of_impossible(largest("impossible"))
    if any(outcome.off_target for outcome in outcomes):
        warn(
            f"regret_se is still {largest('regret_se'):.3g} after "
            f"{samples:,} samples. Raise samples= to reach target_se."
        )


def _warn_of_few_samples(cells: Sequence[SweepPoint], outcomes: Sequence[Outcome]) -> None:
    free = (not (cell.options.samples or cell.options.target_se) for cell in cells)
    chosen = [each.samples for each in itertools.compress(outcomes, free) if each.samples]
    if (fewest := min(chosen, default=USUAL_SAMPLES)) < USUAL_SAMPLES:
        warn(
            f"Monte Carlo drew {fewest:,} samples, as the usual {USUAL_SAMPLES:,} would take "
            f"minutes. "
            "Look at regret_se. To lower it, set samples=, or variance_reduction=True."
        )
