"""Running the cells of a sweep, here or on a Dask cluster.

A long cell is cut along ε by its quoted cost alone, so the pieces, and so the numbers, are the same
wherever they run.
"""

import copy
import functools
import math
import uuid
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from palter._core.display import Advance
from palter._core.errors import InputError, PalterWarning
from palter._core.optional import require
from palter._core.threads import PROCESS_LOCK
from palter.regret.expectation import Cell, Options, Outcome, evaluate
from palter.regret.method import Method
from palter.regret.sweeps.checkpoint import Checkpoint
from palter.regret.sweeps.probe import probe

_PIECE_SECONDS = 5.0


def run_cells(cells: Sequence[Cell], client: Any, path: Any, advance: Advance) -> list[Outcome]:
    """The outcome of each cell, taken from the checkpoint at `path` where it is there already."""
    checkpoint = Checkpoint(path, cells)
    uses = Counter(id(cell.speaker) for cell in cells)
    keys: list[list[str]] = [[] for _ in cells]
    shares: dict[str, float] = {}

    def unfinished() -> Iterator[tuple[str, Cell, Method | None]]:
        """Each piece's key and cell, with its method if that has been chosen already."""
        for number, cell in enumerate(cells):
            if uses[id(cell.speaker)] == 1 and len(cells) > 8:
                # A speaker keeps its tables, so working on a copy lets them be freed.
                cell = replace(cell, speaker=copy.copy(cell.speaker))
            method = cell.method()
            pieces = _pieces(str(number), cell, method)
            keys[number] += pieces
            for key, piece in pieces.items():
                shares[key] = 1 / (len(cells) * len(pieces))
                if checkpoint.has(key, piece):
                    advance(shares[key])
                else:
                    yield key, piece, method if piece is cell else None

    if client is None:
        for key, cell, method in unfinished():
            outcome = _run(method or cell.method(), cell.options, advance, shares[key])
            checkpoint.add(key, outcome, probe(cell) if checkpoint.probes(cell) else None)
    else:
        tasks = (
            # As a partial, the cell is opaque to Dask, which would otherwise rebuild its parts.
            (key, functools.partial(_remotely, cell, checkpoint.probes(cell)))
            for key, cell, _ in unfinished()
        )
        for key, (outcome, probed) in _on_cluster(client, tasks):
            checkpoint.add(key, outcome, probed)
            advance(shares[key])
    return [_joined([checkpoint[key] for key in each]) for each in keys]


def _pieces(key: str, cell: Cell, method: Method) -> dict[str, Cell]:
    """The cell cut along ε into pieces of a few seconds each, by their keys in a checkpoint."""
    epsilons = cell.epsilons or []
    if len(epsilons) <= 1 or cell.options.target_se is not None:
        return {key: cell}
    parts = min(len(epsilons), math.floor(method.seconds() / _PIECE_SECONDS))
    if parts <= 1:
        return {key: cell}
    options = replace(cell.options, method=method.name, samples=getattr(method, "samples", None))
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


def _remotely(cell: Cell, probes: bool) -> tuple[Outcome, str | None]:
    outcome = _run(cell.method(), cell.options, lambda share: None, 1.0)
    return outcome, probe(cell) if probes else None


def _on_cluster(client: Any, tasks: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Run tasks on a Dask cluster, and give each one's key and result as it finishes."""
    distributed = require("distributed", "A sweep on a cluster")
    if not isinstance(client, distributed.Client):
        raise InputError(
            f"client must be a dask.distributed.Client, not a {type(client).__name__}."
        )
    waiting = {}
    try:
        for key, task in tasks:
            future = client.submit(task, key=f"palter-{uuid.uuid4().hex}")
            waiting[future] = key
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            yield waiting.pop(future), future.result()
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
