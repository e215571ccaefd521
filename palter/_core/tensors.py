"""Small tensor routines that know nothing of features."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.threads import PROCESS_LOCK

#: The entries of a working array that stay in a processor's cache.
BLOCK = 1 << 19
#: Values this close are equally good.
TIE = 1e-12
#: The rounding error of a sum, as a share of its largest term.
ROUNDING = 4e-15
#: The logarithm of the least probability that a float holds with all its digits, and some room.
LOG_TINY = -690.0
#: Stands for ln 0 in a matrix product, where 0 × −inf would be NaN.
NEVER = -1e200


def real(values: Any) -> Tensor:
    """A float64 tensor, whatever torch's default dtype. Palter never writes to the result."""
    if isinstance(values, Tensor):
        return values.double()
    if isinstance(values, np.ndarray) and not values.flags.writeable:
        values = values.astype(float)  # a copy, as torch has no read-only tensors
    return torch.as_tensor(values, dtype=torch.float64)


def zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)


def padded(tables: Sequence[Tensor], *shape: int) -> list[Tensor]:
    """The tables with their last axes filled out to `shape` by zeros."""

    def filled(table: Tensor) -> Tensor:
        lacking = [want - has for want, has in zip(shape[::-1], table.shape[::-1], strict=False)]
        return pad(table, [n for each in lacking for n in (0, each)]) if any(lacking) else table

    return [filled(table) for table in tables]


def concatenated(blocks: Iterable[Sequence[Tensor]]) -> list[Tensor]:
    """From blocks that each hold the same few tensors, each of those laid end to end."""
    return [torch.cat(each) for each in zip(*blocks, strict=True)]


def normal(*shape: int) -> Tensor:
    """Standard normal draws from torch's generator, for use under `seeded`."""
    return torch.randn(shape, dtype=torch.float64)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator for a while, as Pyro draws from no other, and then restore it."""
    with PROCESS_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def log_of(probs: Tensor) -> Tensor:
    """The logarithm. Under a gradient, 0 counts as a tiny number, or the gradient would be NaN."""
    return (probs + 1e-300 if probs.requires_grad and torch.is_grad_enabled() else probs).log()


def finite(logs: Tensor) -> Tensor:
    """Replace −inf by 0, for a logarithm that is to be subtracted or weighted by zero."""
    return logs.nan_to_num(math.nan, math.inf, 0.0)


def relative_weights(logs: Tensor) -> tuple[Tensor, Tensor]:
    """Weights over the greatest along the last axis, from their logs, and that greatest's log."""
    peak = finite(logs.detach().amax(-1, keepdim=True))
    # Powers of 2 are several times quicker than `exp`, above all where many weights are 0.
    return (logs - peak).div_(math.log(2)).exp2_(), peak


def weighted_log(mass: Tensor, logs: Tensor) -> Tensor:
    """mass · logs, with 0 · −inf = 0."""
    return torch.where(mass > 0, mass * logs, 0.0)


def logsumexp_by(logs: Tensor, groups: Tensor, n: int) -> Tensor:
    """Sum `[..., m]` log weights by their `[m]` groups, giving `[..., n]`, with −inf for none."""
    start = logs.new_zeros(*logs.shape[:-1], n)
    index = groups.expand_as(logs)
    peak = finite(start.scatter_reduce(-1, index, logs.detach(), "amax", include_self=False))
    return log_of(start.index_add(-1, groups, (logs - peak[..., groups]).exp())) + peak


def cumulative(probs: Tensor) -> Tensor:
    """Cumulative probabilities along the last axis, ending in exactly 1."""
    totals = probs.cumsum(-1)
    return totals / totals[..., -1:]


def draw(cdf: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
    """Invert `[row, outcome]` cumulative probabilities, at `[n]` rows and uniforms in [0, 1).

    Inversion is what makes random numbers common: nearby distributions turn the same uniforms
    into nearly the same draws. The search is binary, so no `[n, outcome]` table is gathered.
    """
    outcomes = cdf.shape[-1]
    if outcomes == 2:
        return (cdf[:, 0][rows] <= uniforms).long()
    flat, first = cdf.reshape(-1), rows * outcomes
    found = torch.zeros_like(rows)
    for bit in reversed(range((outcomes - 1).bit_length())):
        probe = (found + (1 << bit) - 1).clamp_(max=outcomes - 1)
        found += (flat[first + probe] <= uniforms) * (1 << bit)
    return found


def distinct_rows(codes: Tensor) -> tuple[Tensor, Tensor]:
    """The sorted distinct rows of `[n, column]` codes ≥ −1, and each row's place among them.

    The same as `torch.unique(dim=0)`, but far faster, by packing rows into single integers.
    """
    if not codes.numel():
        return codes[:1], torch.zeros(len(codes), dtype=torch.long)
    table, place = codes.numpy(), np.zeros(len(codes), np.int64)
    bits = (int(table.max()) + 1).bit_length() or 1
    room = (63 - len(codes).bit_length()) // bits  # leaving space for the places found so far
    width = max(1, room if table.shape[1] * bits > 62 else 62)
    for part in np.split(table, range(width, table.shape[1], width), 1):
        units = 1 << np.arange(part.shape[1])[::-1] * bits
        keys = np.einsum("ij,j", part, units) + units.sum() + (place << part.shape[1] * bits)
        kept, place = np.unique(keys, return_inverse=True)
        if len(kept) == len(codes):
            break
    example = np.empty_like(kept)
    example[place] = np.arange(len(codes))
    return torch.from_numpy(table.take(example, 0)), torch.from_numpy(place)


def places_among(known: Tensor, codes: Tensor) -> Tensor:
    """The place of each row of `codes` among the distinct rows of `known`, or −1 if absent."""
    both, place = distinct_rows(torch.cat([known, codes]))
    found = torch.full((len(both),), -1)
    found[place[: len(known)]] = torch.arange(len(known))
    return found[place[len(known) :]]


def runs_of(lengths: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The items of some runs that lie end to end: each one's place in `chosen`, and its index."""
    copies = lengths[chosen]
    owner = torch.repeat_interleave(copies)
    starts = (lengths.cumsum(0) - lengths)[chosen] - (copies.cumsum(0) - copies)
    return owner, torch.arange(len(owner)) + starts[owner]


def draw_within(probs: Tensor, groups: Tensor, wanted: Tensor, uniforms: Tensor) -> Tensor:
    """An item from each `wanted` group, of the sorted groups 0, 1, … that each sum to 1."""
    found = torch.searchsorted(probs.cumsum(0), wanted + uniforms, right=True)
    first, last = (torch.searchsorted(groups, wanted, right=side) for side in (False, True))
    return found.clamp(first, last - 1)


class ByContent:
    """A tensor as the key of a cache: equal to any other that holds the same numbers."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __hash__(self) -> int:
        return hash(self.tensor.shape)

    def __eq__(self, other: Any) -> bool:
        return self.tensor is other.tensor or torch.equal(self.tensor, other.tensor)


def tie_among(values: Tensor, dim: int = -1) -> Tensor:
    """How near the highest of some values, in any units, another must be to count as equal."""
    sizes = values.detach().nan_to_num(0.0, 0.0, 0.0).abs().amax(dim, keepdim=True)
    highest = values.detach().amax(dim, keepdim=True).nan_to_num(0.0, 0.0, 0.0)
    return TIE * (sizes.clamp(max=1) + highest.abs())


def first_of(groups: Tensor) -> Tensor:
    """The first item of each of the groups 0, 1, …, given each item's group."""
    places, size = torch.arange(len(groups)), int(groups.max()) + 1 if len(groups) else 0
    return places.new_empty(size).scatter_reduce_(0, groups, places, "amin", include_self=False)


def typical_size(pay: Tensor) -> float:
    """The size against which differences between the `[choice, n]` pays of some choices are judged.

    It is the largest difference, unless that dwarfs most others, as a forbidding penalty does.
    """
    largest = float((pay.amax(0) - pay.amin(0)).max())
    steps = pay.sort(0).values.diff(dim=0).numpy()
    steps = steps[steps > ROUNDING * largest]
    usual = float(np.quantile(steps, 0.25, method="lower")) if len(steps) else 0.0
    return min(largest, 1e3 * usual)
