"""Running the cells of a sweep, here or on a Dask cluster.

A large cell is cut along ε by its size, which does not depend on the machine. So the numbers are
the same wherever the cells run.
"""

import copy
import functools
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from palter._core import checks
from palter._core.display import Advance
from palter._core.errors import PalterWarning
from palter._core.optional import require
from palter._core.threads import PROCESS_LOCK
from palter.inference.kernels.tallies import counts_false
from palter.regret.expectation import Outcome, SweepPoint, adapts, evaluate
from palter.regret.method import Method
from palter.regret.sweeps.checkpoint import Checkpoint

#: A cell is cut into pieces that each work out about so many numbers.
_PIECE = 10**9


def run_cells(
    cells: Sequence[SweepPoint], client: Any, checkpoint: Checkpoint, advance: Advance
) -> list[Outcome]:
    """The outcome of each cell, taken from the checkpoint where it is there already."""
    uses = Counter(id(cell.speaker) for cell in cells)
    keys: list[list[str]] = [[] for _ in cells]
    shares: dict[str, float] = {}

    def unfinished() -> Iterator[tuple[str, SweepPoint, Method | None]]:
        """Each piece that the checkpoint lacks, with its method if that is chosen already."""
        for number, cell in enumerate(cells):
            if uses[id(cell.speaker)] == 1 and len(cells) > 1:
                # A speaker keeps its tables, so working on a copy lets them be freed.
                cell = replace(cell, speaker=copy.copy(cell.speaker))
            method, name = None, checkpoint.name(number, cell)
            if adapts(cell.speaker):
                pieces = {f"{name}/{i}": each for i, each in enumerate(cell.at_each_epsilon())}
            else:
                pieces = _pieces(name, cell, method := cell.method(), checkpoint)
            keys[number] += pieces
            for key, piece in pieces.items():
                shares[key] = 1 / (len(cells) * len(pieces))
                if key in checkpoint:
                    advance(shares[key])
                else:
                    yield key, piece, method if piece is cell else None

    if client is None:
        for key, piece, method in unfinished():
            checkpoint.add(key, _run(piece, method, advance, shares[key]))
    else:
        # As a partial, a cell is opaque to Dask, which would otherwise rebuild its parts.
        tasks = {key: functools.partial(_run, piece) for key, piece, _ in unfinished()}
        for key, outcome in _on_cluster(client, tasks):
            checkpoint.add(key, outcome)
            advance(shares[key])
    return [joined([checkpoint[key] for key in each]) for each in keys]


def _pieces(
    name: str, cell: SweepPoint, method: Method, checkpoint: Checkpoint
) -> dict[str, SweepPoint]:
    """The cell cut along ε, by the pieces' keys. A piece that is finished keeps its ends."""
    epsilons, first, pieces = cell.epsilons or [], 0, {}
    if len(epsilons) <= 1 or cell.options.target_se is not None or name in checkpoint:
        return {name: cell}
    step = max(1, len(epsilons) * _PIECE // method.work())
    if counts_false(method.scorer.job(1)):  # so the values of ε share their work
        step = len(epsilons)
    options = replace(cell.options, method=method.name, samples=getattr(method, "samples", None))
    while first < len(epsilons):
        ends = range(first, len(epsilons))
        last = next((e for e in ends if f"{name}/{first}-{e}" in checkpoint), ends[:step][-1])
        piece = replace(cell, epsilons=epsilons[first : last + 1], options=options)
        pieces[f"{name}/{first}-{last}"], first = piece, last + 1
    return pieces if len(pieces) > 1 else {name: cell}


def _run(
    cell: SweepPoint,
    method: Method | None = None,
    advance: Advance = lambda _: None,
    share: float = 1.0,
) -> Outcome:
    """Evaluate a cell. Its warnings go into the outcome, so they reach the user from anywhere."""
    method = method or cell.method()
    with PROCESS_LOCK, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PalterWarning)
        outcome = evaluate(method, cell.options, advance, share)
    for other in (each for each in caught if each.category is not PalterWarning):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    ours = (str(each.message) for each in caught if each.category is PalterWarning)
    return replace(outcome, warnings=tuple(dict.fromkeys(ours)))


def _on_cluster(
    client: Any, tasks: Mapping[str, Callable[[], Outcome]]
) -> Iterator[tuple[str, Outcome]]:
    """Run tasks on a Dask cluster, and give each one's key and outcome as it finishes."""
    distributed = require("distributed", "A sweep on a cluster")
    checks.instance(client, distributed.Client, "client", "Make one with dask.distributed.")
    waiting = {}
    try:
        for key, task in tasks.items():
            waiting[client.submit(task, key=f"palter-{uuid.uuid4().hex}")] = key
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            yield waiting.pop(future), future.result()
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))


def joined(parts: Sequence[Outcome]) -> Outcome:
    """The outcome of a cell, from those of its pieces."""
    first = parts[0]
    return replace(
        first,
        variables={n: np.concatenate([p.variables[n] for p in parts]) for n in first.variables},
        engines=tuple(sorted({engine for part in parts for engine in part.engines})),
        warnings=tuple(message for part in parts for message in part.warnings),
    )
