"""Running the cells of a sweep, here or on a Dask cluster.

Slow cells are split by ε, using the estimated time, and small ones of the same shape are stacked.
Neither step depends on the machine, so the numbers are the same wherever the cells run.
"""

import copy
import functools
import math
import uuid
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from palter._core.display import Advance
from palter._core.errors import InputError, PalterWarning
from palter._core.optional import require
from palter._core.threads import PROCESS_LOCK
from palter.regret.expectation import Cell, Options, Outcome, adapts, evaluate
from palter.regret.method import Method
from palter.regret.sweeps.batches import Small, evaluate_together
from palter.regret.sweeps.checkpoint import Checkpoint
from palter.regret.sweeps.probe import needs_probe, probe

_PIECE_SECONDS = 5.0
#: Past this many cells, small ones are stacked.
_MANY = 8

#: Each piece's outcome and the probe of its functions, by its key in a checkpoint.
Results = dict[str, tuple[Outcome, str | None]]


def run_cells(cells: Sequence[Cell], client: Any, path: Any, advance: Advance) -> list[Outcome]:
    """The outcome of each cell, taken from the checkpoint at `path` where it is there already."""
    checkpoint = Checkpoint(path, cells)
    uses = Counter(id(cell.speaker) for cell in cells)
    keys: list[list[str]] = [[] for _ in cells]
    shares: dict[str, float] = {}

    def wanted(number: int, pieces: dict[str, Cell]) -> Iterator[tuple[str, Cell]]:
        """Note a cell's pieces, and give those that the checkpoint lacks."""
        keys[number] += pieces
        for key, piece in pieces.items():
            shares[key] = 1 / (len(cells) * len(pieces))
            if checkpoint.has(key, piece):
                advance(shares[key])
            else:
                yield key, piece

    def unfinished() -> Iterator[_Work]:
        stacks: dict[Hashable, dict[str, Small]] = defaultdict(dict)
        for number, cell in enumerate(cells):
            if uses[id(cell.speaker)] == 1 and len(cells) > _MANY:
                # A speaker keeps its tables, so working on a copy lets them be freed.
                cell = replace(cell, speaker=copy.copy(cell.speaker))
            if len(cells) > _MANY and (small := Small.of(cell)):
                stack = stacks[small.shape]
                stack.update((key, small) for key, _ in wanted(number, {str(number): cell}))
                if len(stack) >= small.most_together:
                    yield _Work.of_stack(stacks.pop(small.shape))
                continue
            if adapts(cell.speaker):
                afresh = {f"{number}/{i}": each for i, each in enumerate(cell.at_each_epsilon())}
                yield from (_Work({key: piece}) for key, piece in wanted(number, afresh))
                continue
            method = cell.method()
            for key, piece in wanted(number, _pieces(str(number), cell, method)):
                yield _Work({key: piece}, method if piece is cell else None)
        yield from map(_Work.of_stack, filter(None, stacks.values()))

    if client is None:
        for work in unfinished():
            share = sum(shares[key] for key in work.cells)
            for key, result in work.run(checkpoint.probes, advance, share).items():
                checkpoint.add(key, *result)
    else:
        # As a partial, the cells are opaque to Dask, which would otherwise rebuild their parts.
        tasks = (
            functools.partial(
                _remotely, w.cells, bool(w.stack), any(map(checkpoint.probes, w.cells.values()))
            )
            for w in unfinished()
        )
        for results in _on_cluster(client, tasks):
            for key, result in results.items():
                checkpoint.add(key, *result)
                advance(shares[key])
    return [_joined([checkpoint[key] for key in each]) for each in keys]


@dataclass(frozen=True)
class _Work:
    """A piece of a cell, with its `method` if that is chosen, or a `stack` of small cells."""

    cells: dict[str, Cell]
    method: Method | None = None
    stack: Sequence[Small] = ()

    @classmethod
    def of_stack(cls, stack: dict[str, Small]) -> "_Work":
        return cls({key: small.cell for key, small in stack.items()}, None, list(stack.values()))

    def run(self, probes: Callable[[Cell], bool], advance: Advance, share: float) -> Results:
        if self.stack:
            outcomes = evaluate_together(self.stack)
            advance(share)
        else:
            (cell,) = self.cells.values()
            outcomes = [_run(self.method or cell.method(), cell.options, advance, share)]
        return {
            key: (outcome, probe(cell) if probes(cell) else None)
            for (key, cell), outcome in zip(self.cells.items(), outcomes, strict=True)
        }


def _pieces(key: str, cell: Cell, method: Method) -> dict[str, Cell]:
    """The cell cut along ε into pieces of a few seconds each, by their keys in a checkpoint."""
    epsilons = cell.epsilons or []
    if len(epsilons) <= 1 or cell.options.target_se is not None:
        return {key: cell}
    parts = min(len(epsilons), math.floor(method.seconds() / _PIECE_SECONDS))
    if parts <= 1:
        return {key: cell}
    options = replace(cell.options, method=method.name, samples=getattr(method, "samples", None))
    first = replace(cell, epsilons=epsilons[: -(-len(epsilons) // parts)], options=options)
    if parts * first.method().seconds() > 3 * method.seconds():  # the values of ε share their work
        return {key: cell}
    return {
        f"{key}/{part[0]}-{part[-1]}": replace(
            cell, epsilons=[epsilons[i] for i in part], options=options
        )
        for part in np.array_split(np.arange(len(epsilons)), parts)
    }


def _run(method: Method, options: Options, advance: Advance, share: float) -> Outcome:
    """Evaluate a method. Its warnings go into the outcome, so they reach the user from anywhere."""
    with PROCESS_LOCK, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PalterWarning)
        outcome = evaluate(method, options, advance, share)
    for other in (each for each in caught if each.category is not PalterWarning):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    ours = (str(each.message) for each in caught if each.category is PalterWarning)
    return replace(outcome, warnings=tuple(dict.fromkeys(ours)))


def _remotely(cells: dict[str, Cell], stacked: bool, probes: bool) -> Results:
    stack = [small for cell in cells.values() if stacked and (small := Small.of(cell))]
    work = _Work(cells, None, stack)
    return work.run(lambda cell: probes and needs_probe(cell), lambda share: None, 1.0)


def _on_cluster(client: Any, tasks: Iterator[Callable[[], Results]]) -> Iterator[Results]:
    """Run tasks on a Dask cluster, and give each one's result as it finishes."""
    distributed = require("distributed", "A sweep on a cluster")
    if not isinstance(client, distributed.Client):
        raise InputError(
            f"client must be a dask.distributed.Client, not a {type(client).__name__}."
        )
    waiting = set()
    try:
        for task in tasks:
            waiting.add(client.submit(task, key=f"palter-{uuid.uuid4().hex}"))
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            waiting.remove(future)
            yield future.result()
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))


def _joined(parts: Sequence[Outcome]) -> Outcome:
    """The outcome of a cell, from those of its pieces."""
    first = parts[0]
    return replace(
        first,
        variables={n: np.concatenate([p.variables[n] for p in parts]) for n in first.variables},
        engines=tuple(sorted({engine for part in parts for engine in part.engines})),
        warnings=tuple(message for part in parts for message in part.warnings),
    )
