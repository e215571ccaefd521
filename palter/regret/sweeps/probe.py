"""What the user's functions in a cell return, so that a checkpoint can tell when that changes.

Most are tabulated before a cell runs, and those tables are compared whole. A function of a belief
has no table, nor has a speaker over very many states, so these are tried on the cell's own cases.
"""

import dataclasses
import types
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.distributions import Distribution

from palter._algebra.computed_channels import ComputedChannel
from palter._algebra.formula import Formula
from palter._algebra.joints.sampled import SampledJoint
from palter._algebra.likelihood import Likelihood
from palter._core.fingerprint import fingerprint
from palter._core.immutable import Immutable
from palter._core.threads import PROCESS_LOCK
from palter.models.belief import Belief
from palter.regret.expectation import Cell, Options
from palter.regret.method import Method
from palter.regret.monte_carlo import MonteCarlo, seconds_to_speak

#: An exact cell that is quoted less than this for each ε is tried in full, and others on a sample.
_QUICK_SECONDS, _SAMPLES = 0.05, 256


def needs_probe(thing: Any) -> bool:
    """Whether a cell, or a part of one, holds something that its arguments do not pin down."""
    if isinstance(thing, Cell | Options):
        return needs_probe(vars(thing))
    if isinstance(thing, Immutable):
        return not _ours(type(thing)) or isinstance(thing, Belief) or needs_probe(thing._fields())
    if isinstance(thing, Mapping):
        return any(map(needs_probe, thing.items()))
    if isinstance(thing, list | tuple):
        return any(map(needs_probe, thing))
    if isinstance(thing, Distribution):
        return not thing.arg_constraints
    return not isinstance(thing, int | float | str | np.generic | np.ndarray | Tensor | None)


def probe(cell: Cell) -> str:
    """A hash that changes when the cell's functions give other answers."""
    with PROCESS_LOCK, warnings.catch_warnings(action="ignore"):  # The cell itself gives them.
        method = cell.method()
        scorer, listener = method.scorer, method.scorer.listener
        heard = (scorer.prior, scorer.assumed, listener._language, listener._stakes(), scorer.rules)
        answers = list(_numbers((heard, method.world, method.speaker), {}))
        if not _all_tabulated(method):
            answers.append(_trial(method, cell.options.seed).run(lambda done: None).sums)
    return fingerprint(answers)


def _all_tabulated(method: Method) -> bool:
    scorer, policy = method.scorer, method.scorer.listener._policy
    return (
        isinstance(method.speaker, Likelihood)
        and scorer.listener._space.listable
        and not seconds_to_speak(method.speaker)
        and not (scorer.pointwise or policy._calls)
        and all(map(_ours, [type(policy), *(rule.regret for rule in scorer.rules.values())]))
    )


def _trial(method: Method, seed: int) -> Method:
    samples = _SAMPLES
    if isinstance(method, MonteCarlo):
        samples = min(samples, method.samples)
    elif method.seconds() < _QUICK_SECONDS * method.scorer.assumed.cells:
        return method
    return MonteCarlo(method.scorer, method.world, method.speaker, True, samples, seed, None)


def _numbers(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The tables and numbers that a piece of algebra was built from, without what it has cached."""
    if isinstance(thing, Tensor | np.ndarray | int | float):
        yield thing
    elif id(thing) not in seen:
        seen[id(thing)] = thing
        for part in _pieces(thing):
            yield from _numbers(part, seen)


def _pieces(thing: Any) -> Any:
    if isinstance(thing, SampledJoint):
        return *thing.factors, *thing.gibbs.settings._fields().values()
    if isinstance(thing, ComputedChannel):
        cheap = thing.language.space.listable and not getattr(thing, "seconds", 0)
        return [thing.whole] if cheap else ()
    if isinstance(thing, Formula):
        return [thing.table] if thing.kinds.space.listable else ()
    if dataclasses.is_dataclass(thing):
        return [getattr(thing, f.name) for f in dataclasses.fields(thing) if f.name != "replicas"]
    if isinstance(thing, types.FunctionType) and _ours(thing):
        return [each.cell_contents for each in thing.__closure__ or ()]
    if isinstance(thing, Mapping):
        return thing.values()
    return thing if isinstance(thing, list | tuple) else ()


def _ours(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "palter"
