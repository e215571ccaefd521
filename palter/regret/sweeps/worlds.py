"""Cells that differ only in their worlds, as the draws of a prior do, summed all at once.

A regret is linear in the world. So it is worked out once in each kind of state, and every world
then only weighs those kinds.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from palter._core.replicas import REPLICAS, standard_error
from palter._core.tensors import distinct_rows, finite, zeros
from palter.regret.exact import Exact
from palter.regret.expectation import Outcome, SweepPoint, adapts
from palter.regret.sweeps.points import joined
from palter.states.joints.mixture import MixtureJoint
from palter.states.partition import Partition

#: A state of each kind, and each world's places among those, with `[replica, place]` weights.
_Weighed = tuple[Tensor, list[tuple[Tensor, Tensor]]]


def over_worlds(cells: Sequence[SweepPoint]) -> dict[int, Outcome]:
    """The outcomes, by position, of those cells that can share their work."""
    groups, found = defaultdict[Any, list[int]](list), dict[int, Outcome]()
    for number, cell in enumerate(cells):
        joint = getattr(cell.world, "_joint", None)
        if isinstance(joint, MixtureJoint) and not (joint.gaps or cell.options.tails):
            parts = cell.listener, cell.speaker, cell.options, joint.space
            groups[tuple(map(id, parts))].append(number)
    for numbers in (each for each in groups.values() if len(each) > 1):
        first = cells[numbers[0]]
        worlds = [cast(Any, cells[number].world)._joint for number in numbers]
        weigh = functools.cache(functools.partial(_weighed, worlds))
        pieces = first.at_each_epsilon() if adapts(first.speaker) else [first]
        outcomes = [_at_once(each, worlds, weigh) for each in pieces]
        if all(outcomes):
            found |= zip(numbers, map(joined, zip(*outcomes, strict=True)), strict=True)
    return found


def _weighed(worlds: Sequence[MixtureJoint], kinds: Partition) -> _Weighed:
    states, weights = [], []
    for world in worlds:
        parts, parent, own = world.split(kinds)
        logs = torch.stack([each.log_weights for each in (world, *world.replicas)])  # type: ignore[attr-defined]
        probs = (logs[:, parent] + parts.log_weights - finite(logs[0])[parent]).exp()
        examples, kind = kinds.group(own)
        states.append(examples)
        weights.append(zeros(len(logs), len(examples)).index_add_(1, kind, probs))
    every, places = distinct_rows(torch.cat(states))
    return every, list(zip(places.split(list(map(len, states))), weights, strict=True))


def _at_once(
    cell: SweepPoint, worlds: Sequence[MixtureJoint], weigh: Callable[[Partition], _Weighed]
) -> list[Outcome]:
    """The cell's outcome in each world. There is none if each must be summed by itself."""
    method = cell.method()
    if not isinstance(method, Exact) or method.world is not worlds[0]:
        return []
    if not all(each.can_split(method.kinds) for each in worlds):
        return []
    states, weights = weigh(method.kinds)
    every_kind = MixtureJoint.of_rows(worlds[0].space, states, zeros(len(states)))
    pooled = replace(method, world=every_kind)
    tallies = [pooled.by_state(states)]
    if tallies[0].impossible.any() or not tallies[0].sums.isfinite().all():
        return []
    again = range(REPLICAS * pooled.approximate)
    tallies += [pooled.on_replica(number, 0).by_state(states) for number in again]
    outcomes, scorer = [], method.scorer
    for places, probs in weights:
        runs = range(max(len(tallies), len(probs)))
        regrets = (tallies[i % len(tallies)].sums[0][..., places] for i in runs)
        mean, *others = (each @ probs[i % len(probs)] for i, each in enumerate(regrets))
        values = {"regret": mean, "regret_se": torch.zeros_like(mean)}
        values |= {"inference_se": standard_error(mean, others.__getitem__)} if others else {}
        arrays = {k: v.numpy() for k, v in (values | {"impossible": zeros(len(mean))}).items()}
        engines = tuple(sorted(scorer.chooser.used))
        outcomes.append(Outcome(arrays, tuple(scorer.rules), method.name, engines, 0, False))
    return outcomes
