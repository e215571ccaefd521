"""Integrating users' Pyro programs: exactly if they are discrete, and otherwise by particles."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import torch
from torch import Tensor

from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError
from palter._core.limits import count
from palter._core.replicas import GROUPS
from palter._core.tensors import seeded
from palter._core.threads import isolated
from palter.models.tracing.paths import STRAY, NeedsParticles, Path, PathSearch, Program, replay

T = TypeVar("T")
#: Each path, with the number of the program that it belongs to.
Paths = Iterator[tuple[int, Path]]

#: The most runs of a program that one table may take.
MAX_RUNS = 500_000
#: The runs after which their total can be projected.
_PILOT_RUNS = 1000
#: The runs to aim for, if particles must be run one at a time.
_SLOW_RUNS = 40_000
#: The draws to take from a posterior, each with a batch of its own, if they cannot share one.
_DRAWS = 200
#: How deep the plates of a program may be nested, if it is to run on a batch.
_MOST_PLATES = 2
#: Of the runs with one particle, the first so many are repeated, and then one in so many.
_REPEATED = 32


def integrate(
    programs: Sequence[Program],
    collect: Callable[[Paths], T],
    what: str,
    samples: int | None,
    batch: int,
    seed: int,
    unread: Mapping[str, int] | None = None,
) -> T:
    """Hand every weighted path to `collect`, which may be called again to start afresh.

    `samples=None` is `batch` particles if they can run as one batch. `unread` holds the sites to
    keep as distributions, as for `PathSearch`.
    """
    if len(programs) > MAX_RUNS:
        raise _too_many(what, len(programs))
    paths = functools.partial(_paths, programs, what, unread)
    with isolated(), seeded(seed):
        with suppress(NeedsParticles):
            return collect(paths([None]))
        every = torch.arange(samples or batch)
        parts = every.tensor_split(max(1, min(_DRAWS, len(every)) // GROUPS))
        by_group = [part[group::GROUPS] for part in parts for group in range(GROUPS)]
        for batches, padding in itertools.product([[every], by_group], range(_MOST_PLATES + 1)):
            try:
                return collect(paths(batches, padding))
            except TooLargeError:
                raise
            except Exception:
                # A program written for one particle can fail on a batch in any way at all. If the
                # fault is its own, it will fail again below, where the traceback makes sense.
                pass
        return collect(paths(torch.arange(samples or _affordable(programs, unread)).split(1)))


def _affordable(programs: Sequence[Program], unread: Mapping[str, int] | None) -> int:
    """How many particles to take, if they must be run one at a time."""
    search = PathSearch(torch.tensor([0]), unread=unread)
    pilot = itertools.islice(search.paths(programs[0]), _SLOW_RUNS)
    runs = len(programs) * max(1, sum(1 + len(path.unread) for path in pilot))
    return GROUPS * min(max(_SLOW_RUNS // (GROUPS * runs), 20), 500)


def _paths(
    programs: Sequence[Program],
    what: str,
    unread: Mapping[str, int] | None,
    batches: Sequence[Tensor | None],
    padding: int = 0,
) -> Paths:
    runs, done = 0, 0.0
    with progress_bar(f"Running {what}") as advance:
        for (number, program), particles in itertools.product(enumerate(programs), batches):
            for path in PathSearch(particles, None, unread, padding).paths(program):
                if len(path.particles) > 1:
                    _verify(program, path, max(1, 16 >> runs))
                elif (runs < _REPEATED or runs % _REPEATED == 0) and not _repeats(program, path, 0):
                    raise InputError(STRAY)
                share = path.share / (len(programs) * len(batches))
                runs, done = runs + 1, done + share
                if runs >= _PILOT_RUNS and runs > MAX_RUNS * done:
                    raise _too_many(what, round(runs / max(done, 1e-300)))
                advance(share)
                yield number, path


def _too_many(what: str, runs: int) -> TooLargeError:
    return TooLargeError(
        f"Tabulating {what} would take about {count(runs)} runs, and the limit is "
        f"{count(MAX_RUNS)}. Use fewer discrete sites. With continuous sites, lower samples=, "
        "or let the program take a batch of particles, as with z[..., 0] in place of z[0]."
    )


def _verify(program: Program, path: Path, times: int) -> None:
    """Require that particles run alone do what they did in the batch.

    Code such as `z.sum()` runs on a batch without complaint, and mixes the particles up.
    """
    alive = (path.log_weight > -math.inf).nonzero()[:, 0]
    chosen = alive[torch.randint(len(alive), (times,))].tolist()
    if not all(_repeats(program, path, index) for index in chosen):
        raise RuntimeError("The program does not broadcast over particles.")


def _repeats(program: Program, path: Path, index: int) -> bool:
    """Whether one particle of a path, run again by itself, does just what it did."""
    try:
        alone = replay(program, path, index)
    except NeedsParticles:
        return False
    if alone is None or alone.sites.keys() != path.sites.keys():
        return False
    if len(path.particles) == 1 and not path.unread and repr(alone.result) != repr(path.result):
        return False
    pairs = [(alone.log_weight[0], path.log_weight[index])]
    pairs += [(logs[0], path.unread[name][index]) for name, logs in alone.unread.items()]
    pairs += [(v, path.of_particle(path.sites[name], index)) for name, v in alone.sites.items()]
    close = functools.partial(torch.allclose, rtol=1e-4, atol=1e-4, equal_nan=True)
    if not all(not a.numel() or (a.shape == b.shape and close(a, b)) for a, b in pairs):
        return False
    mine = {name: path.of_particle(logs, index) for name, logs in path.densities.items()}
    return all(close(v.sum(), mine[name].sum(), atol=1e-2) for name, v in alone.densities.items())
