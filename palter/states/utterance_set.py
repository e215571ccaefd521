"""Every utterance within a budget, each held as a short list of its statements.

A hundred claims make a million utterances of three. As `[utterance, slot]` codes they would be
nearly all omissions, and sums over them would not share the work on their common beginnings.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.limits import count, require_memory
from palter._core.tensors import BLOCK, runs_of
from palter.states.features import OMITTED
from palter.states.language import Language

#: So many parents make a matrix product efficient, and their products still fit in the cache.
_PARENTS, _FEW_ROWS = 40, 16


@dataclass(frozen=True, eq=False)
class UtteranceSet:
    """Utterances, shortest first. Each but silence, the first, adds a statement to its parent.

    Statement i puts `codes[i]` in `slots[i]`. `items` lists each utterance's statements, as
    `[utterance, budget]`, and is filled out with `OMITTED`.
    """

    language: Language
    slots: Tensor
    codes: Tensor
    items: Tensor
    parents: Tensor
    lengths: Tensor

    @classmethod
    def of(
        cls, language: Language, usable: Tensor, budget: int, per_feature: int | None
    ) -> "UtteranceSet":
        """All utterances of up to `budget` usable statements, `per_feature` about any feature."""
        slots, codes = language.statements
        total = count_within(language, usable, budget)
        what = f"Weighing {count(total)} utterances"
        require_memory(total * (2 * budget + 6), what, "Set a lower budget=, or use fewer claims.")
        about = language.about()[slots].float() if per_feature else None
        items, parents = [torch.zeros(1, 0, dtype=torch.long)], [torch.tensor([0])]
        first, last_slots = 0, torch.tensor([-1])
        for length in range(budget):
            # Parents are sorted by their last slot, so those that a statement may follow come
            # first.
            followed = torch.searchsorted(last_slots, slots) * usable
            added, parent = runs_of(followed, torch.arange(len(slots)))
            parent = parent - (followed.cumsum(0) - followed)[added]
            if about is not None and per_feature and length >= per_feature:
                full = (about[items[-1]].sum(1) >= per_feature).float()
                allowed = (full @ about.T == 0)[parent, added]
                added, parent = added[allowed], parent[allowed]
            parents.append(first + parent)
            first, last_slots = first + len(items[-1]), slots[added]
            items.append(torch.cat([items[-1][parent], added[:, None]], 1))
        lengths = torch.repeat_interleave(torch.tensor([len(each) for each in items]))
        width = max(budget, 1)
        filled = [pad(each, (0, width - each.shape[1]), value=OMITTED) for each in items]
        return cls(language, slots, codes, torch.cat(filled), torch.cat(parents), lengths)

    def __len__(self) -> int:
        return len(self.items)

    def said(self, which: Tensor | slice = slice(None)) -> Tensor:
        """Some of the utterances, as `[utterance, slot]` codes."""
        items, width = self.items[which], len(self.language.slots)
        said = torch.full((len(items), width + 1), OMITTED)
        slots, codes = pad(self.slots, (0, 1), value=width), pad(self.codes, (0, 1))
        said.scatter_(1, slots[items], codes[items])
        return said[:, :width]

    def find(self, said: Tensor) -> Tensor:
        """The place of each of `[n, slot]` utterances, or `OMITTED` if it is not listed."""
        first = torch.searchsorted(self.slots, torch.arange(said.shape[1]))
        statements = (first + said).masked_fill(said == OMITTED, len(self.slots))
        width = self.items.shape[1]
        place = torch.zeros(len(said), dtype=torch.long)
        keys, order = self._keys
        for added in statements.topk(min(width + 1, said.shape[1]), largest=False).values.T:
            wanted = place * len(self.slots) + added
            at = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
            longer = order[at].where((keys[at] == wanted) & (place != OMITTED), OMITTED)
            place = place.where(added == len(self.slots), longer)
        return place

    @cached_property
    def _last(self) -> Tensor:
        """Each utterance's last statement."""
        return self.items.gather(1, (self.lengths[:, None] - 1).clamp(min=0))[:, 0]

    @cached_property
    def _keys(self) -> tuple[Tensor, Tensor]:
        return (self.parents * len(self.slots) + self._last).sort()

    def total(self, values: Tensor, which: Tensor | slice = slice(None)) -> Tensor:
        """The sum of `[statement, n]` values over each utterance's statements, as `[u, n]`."""
        table = np.pad(values.numpy(), ((0, 1), (0, 0)))
        first, *others = self.items[which].T.numpy()
        found = table[first]
        for each in others:
            found += table[each]
        return torch.from_numpy(found)

    def sum_of_products(self, factors: Tensor, weights: Tensor) -> Tensor:
        """Σ_n weights[row, n] · Π factors[statement, n] for each utterance, as `[row, utterance]`.

        Each parent's product is found once, and a matrix product then adds every last statement.
        With many rows it is quicker to finish each product first, and then weigh it.
        """
        found = weights.new_empty(len(weights), len(self))
        found[:, 0] = weights.sum(-1)
        for items, least, children, parent, last in self._blocks:
            products = factors[items.to(factors.device)].prod(1)
            if len(weights) <= _FEW_ROWS:
                sums = ((weights[:, None] * products) @ factors[least:].T)[:, parent, last]
            else:
                step = max(1, BLOCK // 4 // factors.shape[1])
                pairs = zip(parent.split(step), last.split(step), strict=True)
                parts = [products[a].mul_(factors[least + b]) @ weights.T for a, b in pairs]
                sums = torch.cat(parts).T
            found[:, children] = sums
        return found

    @cached_property
    def _blocks(self) -> list[tuple[Tensor, int, Tensor, Tensor, Tensor]]:
        """A few parents of one length at a time: their items, the first statement that any of their
        children adds, and for each child its place, its parent's and its last statement's.
        """
        children = self._keys[1][1:]
        parents, which = self.parents[children].unique_consecutive(return_inverse=True)
        blocks, lengths = [], self.lengths[parents]
        for length in lengths.unique().tolist():
            for some in (lengths == length).nonzero()[:, 0].split(_PARENTS):
                low, high = torch.searchsorted(which, torch.stack([some[0], some[-1] + 1])).tolist()
                last = self._last[children[low:high]]
                items, least = self.items[parents[some], :length], int(last.min())
                parent = which[low:high] - some[0]
                blocks.append((items, least, children[low:high], parent, last - least))
        return blocks


def count_within(language: Language, usable: Tensor, budget: int) -> int:
    """How many utterances have at most `budget` statements, all of them among the `usable`."""
    ways = [1] + [0] * budget
    for size in language.statements[0][usable].bincount().tolist():
        ways = [1, *(more + size * fewer for fewer, more in itertools.pairwise(ways))]
    return sum(ways)
