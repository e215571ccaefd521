"""Running the cells of a sweep, here or on a Dask cluster.

A long cell is cut along ε by its quoted cost alone, so the pieces, and so the numbers, are the same
wherever they run.
"""

import copy
import functools
import math
import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from palter._core.display import Advance
from palter._core.errors import InputError, PalterWarning
from palter._core.fingerprint import fingerprint
from palter._core.optional import require
from palter.regret.expectation import Options, Outcome, evaluate, prepare
from palter.regret.method import Method
from palter.regret.sweeps.checkpoint import Checkpoint

_PIECE_SECONDS = 5.0
#: Pyro's handlers and torch's generator belong to the process, so its threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Cell:
    """One expectation, at each of some values of ε."""

    listener: Any
    speaker: Any
    world: Any
    epsilons: Sequence[float] | None
    options: Options

    def method(self) -> Method:
        return prepare(self.listener, self.speaker, self.world, self.epsilons, self.options)


@dataclass(frozen=True)
class _Piece:
    key: str
    share: float
    cell: Cell
    #: Set if the piece is the whole cell, which has been prepared already.
    method: Method | None


def run_cells(cells: Sequence[Cell], client: Any, path: Any, advance: Advance) -> list[Outcome]:
    """The outcome of each cell."""
    checkpoint = Checkpoint(
        path, "" if path is None else fingerprint(list(map(fingerprint, cells)))
    )
    uses = Counter(id(cell.speaker) for cell in cells)
    keys: list[list[str]] = [[] for _ in cells]

    def remaining() -> Iterator[_Piece]:
        for number, cell in enumerate(cells):
            for piece in _pieces(
                number, cell, 1 / len(cells), uses[id(cell.speaker)] == 1 and len(cells) > 8
            ):
                keys[number].append(piece.key)
                if piece.key in checkpoint:
                    advance(piece.share)
                else:
                    yield piece

    if client is None:
        for piece in remaining():
            method = piece.method or piece.cell.method()
            checkpoint.add(piece.key, _run(method, piece.cell.options, advance, piece.share))
    else:
        for piece, outcome in _on_cluster(client, remaining()):
            checkpoint.add(piece.key, outcome)
            advance(piece.share)
    return [_joined([checkpoint[key] for key in each]) for each in keys]


def _pieces(number: int, cell: Cell, share: float, frugal: bool) -> Iterator[_Piece]:
    if frugal:  # bound tables are kept on the speaker, so a copy lets them be freed
        cell = replace(cell, speaker=copy.copy(cell.speaker))
    method, epsilons = cell.method(), cell.epsilons or []
    parts = (
        min(len(epsilons), math.floor(method.seconds() / _PIECE_SECONDS))
        if len(epsilons) > 1
        else 1
    )
    if parts <= 1 or cell.options.target_se is not None:
        yield _Piece(str(number), share, cell, method)
        return
    options = replace(cell.options, method=method.name, samples=getattr(method, "samples", None))
    for part in np.array_split(np.arange(len(epsilons)), parts):
        piece = replace(cell, epsilons=[epsilons[i] for i in part], options=options)
        yield _Piece(f"{number}/{part[0]}-{part[-1]}", share / parts, piece, None)


def _run(method: Method, options: Options, advance: Advance, share: float) -> Outcome:
    """Palter's warnings go into the outcome, so that they reach the user from anywhere."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PalterWarning)
        outcome = evaluate(method, options, advance, share)
    for other in (each for each in caught if each.category is not PalterWarning):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    ours = (str(each.message) for each in caught if each.category is PalterWarning)
    return replace(outcome, warnings=tuple(dict.fromkeys(ours)))


def _remotely(cell: Cell) -> Outcome:
    with _ONE_AT_A_TIME:
        return _run(cell.method(), cell.options, lambda share: None, 1.0)


def _on_cluster(client: Any, pieces: Iterator[_Piece]) -> Iterator[tuple[_Piece, Outcome]]:
    distributed = require("distributed", "A sweep on a cluster")
    if not isinstance(client, distributed.Client):
        raise InputError(
            f"client must be a dask.distributed.Client, not a {type(client).__name__}."
        )
    waiting = {}
    try:
        for piece in pieces:
            # As a partial, the cell is opaque to Dask, which would otherwise rebuild its parts.
            task = functools.partial(_remotely, piece.cell)
            future = client.submit(task, key=f"palter-{uuid.uuid4().hex}")
            waiting[future] = replace(piece, cell=None, method=None)  # type: ignore[arg-type]
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            yield waiting.pop(future), future.result()
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))


def _joined(parts: Sequence[Outcome]) -> Outcome:
    first = parts[0]
    return replace(
        first,
        variables={n: np.concatenate([p.variables[n] for p in parts]) for n in first.variables},
        engines=tuple(sorted({engine for part in parts for engine in part.engines})),
        warnings=tuple(message for part in parts for message in part.warnings),
    )
