"""Counting and listing the utterances of each state, where each part is filled independently."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.limits import count, require_memory
from palter._core.tensors import BLOCK, zeros
from palter.states.features import OMITTED


class Fillings(NamedTuple):
    """What may fill some slots in each of `n` states.

    `options` are `[option, slot]` codes, `allowed` is `[option, column]`, and `column` is `[n]`.
    """

    options: Tensor
    allowed: Tensor
    column: Tensor


def count_utterances(parts: Sequence[Fillings], most: int | None = None) -> Tensor:
    """How many utterances of at most `most` statements each state has, as floats."""
    ways = pad(zeros(len(parts[0].column), 1) + 1, (0, most or 0))  # [state, statements so far]
    for options, allowed, column in parts:
        lengths = (options != OMITTED).sum(-1) * (most is not None)
        grown = torch.zeros_like(ways)
        for length in lengths[lengths < ways.shape[1]].unique().tolist():
            choices = allowed[lengths == length].sum(0)[column, None]
            grown[:, length:] += ways[:, : ways.shape[1] - length] * choices
        ways = grown
    return ways.sum(-1)


def list_utterances(
    parts: Sequence[Fillings],
    most: int | None = None,
    keep: Callable[[Tensor], Tensor] | None = None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Those utterances, in blocks of whole states: `[n]` rows, and `[n, slot]` codes.

    `keep` may rule out some, by the codes of their first slots.
    """
    counts, width = count_utterances(parts, most), sum(part.options.shape[1] for part in parts)
    what = f"Listing the {count(int(counts.max()))} utterances of one state"
    require_memory(4 * width * int(counts.max()), what, "Use fewer features or fewer statements.")
    widest = max(len(part.options) for part in parts)
    size = BLOCK // 2 // max(1, width // 16)
    block = (counts.clamp(min=widest // 8).cumsum(0) // size).long()
    for rows in torch.arange(len(counts)).split(block.unique(return_counts=True)[1].tolist()):
        said, lengths = torch.empty(len(rows), 0, dtype=torch.long), torch.zeros_like(rows)
        for options, allowed, column in parts:
            possible, added = allowed.T[column[rows]], (options != OMITTED).sum(-1)
            if most is not None:
                possible &= lengths[:, None] + added <= most
            parent, option = possible.nonzero(as_tuple=True)
            rows, said = rows[parent], torch.cat([said[parent], options[option]], -1)
            lengths = lengths[parent] + added[option]
            if keep is not None:
                kept = keep(said)
                rows, said, lengths = rows[kept], said[kept], lengths[kept]
        yield rows, said
