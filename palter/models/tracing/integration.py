"""Integrating users' Pyro programs: exactly if they are discrete, and otherwise by particles."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import torch
from torch import Tensor

from palter._algebra.replicas import GROUPS
from palter._algebra.tensors import seeded
from palter._core.display import progress_bar
from palter._core.errors import TooLargeError
from palter._core.limits import count
from palter._core.threads import isolated
from palter.models.tracing.paths import NeedsParticles, Path, PathSearch, Program, replay

T = TypeVar("T")
#: Each path, with the number of the program that it belongs to.
Paths = Iterator[tuple[int, Path]]

#: The most runs of a program that one table may take.
MAX_RUNS = 500_000
#: The runs after which their total can be projected.
_PILOT_RUNS = 1000
#: The runs to aim for, if particles must be run one at a time.
_SLOW_RUNS = 40_000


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
        try:
            return collect(paths([torch.arange(samples or batch)]))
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
) -> Paths:
    runs, done = 0, 0.0
    with progress_bar(f"Running {what}") as advance:
        for (number, program), particles in itertools.product(enumerate(programs), batches):
            for path in PathSearch(particles, unread=unread).paths(program):
                if len(path.particles) > 1:
                    _verify(program, path, max(1, 16 >> runs))
                elif runs == 0:
                    replay(program, path, 0)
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
    close = functools.partial(torch.allclose, rtol=1e-4, atol=1e-4)
    for index in alive[torch.randint(len(alive), (times,))].tolist():
        alone = replay(program, path, index)
        if alone is None or not close(alone.log_weight, path.log_weight[index]):
            raise RuntimeError("The program does not broadcast over particles.")
        for name, logs in path.unread.items():
            if name not in alone.unread or not close(alone.unread[name][0], logs[index]):
                raise RuntimeError("The program does not broadcast over particles.")
        for name, value in alone.sites.items():
            batched = path.of_particle(path.sites[name], index)
            if value.numel() and not (value.shape == batched.shape and close(value, batched)):
                raise RuntimeError("The program does not broadcast over particles.")
