"""In which states a speaker may make each utterance of a menu, held as one bit for each state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from palter._core.tensors import BLOCK
from palter.models.speakers.constraints import SpeechConstraints
from palter.states.utterance_set import UtteranceSet


@dataclass(frozen=True, eq=False)
class Permissions:
    """Booleans whose last axis is the state.

    They say which statements are `allowed`, which of those are `false`, which slots are `required`,
    and where the speaker may be `silent`.
    """

    menu: UtteranceSet
    allowed: np.ndarray
    false: np.ndarray
    required: np.ndarray
    silent: np.ndarray

    @classmethod
    def of(cls, rules: SpeechConstraints, menu: UtteranceSet, states: Tensor) -> "Permissions":
        allowed, required = rules._allowed(menu.language, states)
        false = allowed & ~menu.language.truths(states)[0]
        silent = (~required.any(0) & rules.silence) | rules.stuck(menu.language, states)
        return cls(menu, *(each.numpy() for each in (allowed, false, required, silent)))

    def only(self, rows: np.ndarray) -> "Permissions":
        """The permissions in some of the states."""
        parts = self.allowed, self.false, self.required, self.silent
        return Permissions(self.menu, *(each.take(rows, -1) for each in parts))

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray], np.ndarray]:
        """The same as bits. A last statement, which is allowed and true, stands for `OMITTED`."""
        everywhere = np.ones((1, len(self.silent)), bool)
        allowed, false = np.vstack([self.allowed, everywhere]), np.vstack([self.false, ~everywhere])
        required = {int(i): _bits(self.required[i]) for i in np.flatnonzero(self.required.any(1))}
        return _bits(allowed), _bits(false), required, _bits(self.silent)

    def _where(self, places: np.ndarray, lies: np.ndarray | None) -> np.ndarray:
        """`[utterance, word]` bits, for the states that allow it with so many lies."""
        (allowed, false, required, silent), items = self._packed, self.menu.items.numpy()[places]
        found = allowed[items[:, 0]]
        for each in items.T[1:]:
            found &= allowed[each]
        for slot, states in required.items():
            found[~((self.menu.slots.numpy()[items] == slot) & (items >= 0)).any(1)] &= ~states
        found[places == 0] = silent
        if lies is None:
            return found
        exactly = np.zeros((lies.max() + 1, *found.shape), found.dtype)
        exactly[0] = found
        for lie in (false[each] for each in items.T):
            exactly[1:] = (exactly[1:] & ~lie) | (exactly[:-1] & lie)
            exactly[0] &= ~lie
        return exactly[lies, np.arange(len(lies))]

    def allows(self, places: Tensor) -> Tensor:
        """Whether each of some utterances is allowed in each state, as `[utterance, state]`."""
        bits = self._where(places.numpy(), None).view(np.uint8)
        return torch.from_numpy(np.unpackbits(bits, 1, len(self.silent)).view(bool))

    @cached_property
    def _most_lies(self) -> int:
        return self.menu.items.shape[1] * bool(self.false.any())

    def best(self, order: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a state, and an utterance that is among the best of those that it allows.

        The utterances are in `order` of their values, and `steps` counts the falls in value. Ties
        go to fewer lies, and then to fewer statements.
        """
        base, lengths = self.menu.items.shape[1] + 1, self.menu.lengths.numpy()[order]
        lies, entries = np.nonzero(np.arange(self._most_lies + 1)[:, None] <= lengths)
        ranks = (steps[entries] * base + lies) * base + lengths[entries]
        by_rank = ranks.argsort(kind="stable")
        ranks, places, lies = ranks[by_rank], order[entries[by_rank]], lies[by_rank]
        # The states that some utterance so far would suit, and those that a better rank has taken.
        seen = taken = ~self._packed[0][-1]
        found, start, most = [], 0, max(1, BLOCK // 16 // len(seen))
        while start < len(ranks) and (~taken).any():
            some = slice(start, start + min(most, 256 + start))
            bits = self._where(places[some], lies[some] if self._most_lies else None)
            earlier = np.bitwise_or.accumulate(np.vstack([taken, seen, bits]))
            before = earlier[(ranks.searchsorted(ranks[some]) - start).clip(-1) + 1]
            seen, taken = earlier[-1], before[-1]
            entry, word = np.nonzero(bits := bits & ~before)
            unpacked = np.unpackbits(bits[entry, word].view(np.uint8)).view(bool)
            hit, bit = np.divmod(np.flatnonzero(unpacked), 64)
            found.append((64 * word[hit] + bit, places[some][entry[hit]]))
            start = some.stop
        rows, said = map(np.concatenate, zip(*found, strict=True))
        return rows, said


def _bits(truths: np.ndarray) -> np.ndarray:
    """Booleans, with the last axis packed into words of 64."""
    widths = [(0, 0)] * (truths.ndim - 1) + [(0, -truths.shape[-1] % 64)]
    return np.ascontiguousarray(np.packbits(np.pad(truths, widths), -1)).view(np.uint64)
