"""Finding the best allowed utterances in each state, by whichever exact way is cheapest."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised, memoised_recently
from palter._core.limits import count, require_memory, require_work
from palter._core.tensors import ByContent, concatenated, real
from palter.models.speakers.constraints import SpeechConstraints
from palter.planning.beam import Beam
from palter.planning.objective import Objective, best_of
from palter.planning.permissions import Permissions
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED
from palter.states.joints.drawn import listable
from palter.states.joints.mixture import MixtureJoint
from palter.states.language import Language
from palter.states.likelihoods.computed_channels import Choices
from palter.states.partition import Partition

#: Up to this many values of an utterance in a type of state, no other way is worth a thought.
_FEW_VALUES = 1 << 21
SMALLER = "Set a budget= or truthful=True, or use fewer features."


@dataclass(frozen=True, eq=False)
class Search:
    """The choice of a speaker with this objective and these rules, facing the scorer's listener.

    Ties in value go to fewer lies, then to fewer statements, and are then shared equally.
    """

    scorer: Scorer
    objective: Objective
    rules: SpeechConstraints

    @property
    def language(self) -> Language:
        return self.scorer.listener._language

    def work(self) -> int:
        """About how many numbers `exact` works out, in all the states that the listener allows."""
        prior = self.scorer.prior

        def states(kinds: Partition) -> Tensor:
            listed = listable(prior, kinds) if isinstance(prior, MixtureJoint) else prior
            return listed.rows(kinds).states

        types = states(self.scorer.rewarded)
        few = len(types) * self.rules.count_utterances(self.language) <= _FEW_VALUES
        return self._plan(types if few else states(self.scorer.kinds))[0]

    def exact(self, states: Tensor) -> Choices:
        """The best utterances in each of `[n, feature]` states."""
        if self.scorer.cells > 1:
            return self._by_scan(states)
        work, way = self._plan(states)
        require_work(work, f"Weighing every utterance in {count(len(states))} states", SMALLER)
        return way(states)

    @property
    def can_scan(self) -> bool:
        """Whether the menu is short enough to value for a batch of listeners."""
        values = self.rules.count_utterances(self.language) * self.scorer.rewarded.size
        return values <= _FEW_VALUES

    def by_beam(self, states: Tensor) -> Choices:
        """The best that a beam search comes across."""
        what = f"A beam search in each of {count(len(states))} states"
        require_work(len(states) * self.beam.work(), what, "Use method='monte_carlo'.")
        found = [self._searched(tuple(codes)) for codes in states.tolist()]
        rows = torch.repeat_interleave(torch.tensor([len(each) for each in found]))
        return _shared(rows, torch.cat(found))

    @cached_property
    def beam(self) -> Beam:
        return Beam(self.scorer, self.objective, self.rules)

    @memoised
    def _searched(self, codes: tuple[int, ...]) -> Tensor:
        truth = torch.tensor([codes])
        if self.rules.stuck(self.language, truth):
            return torch.full((1, len(self.language.slots)), OMITTED)
        said, values, _ = self.beam.search(truth[0])
        return self._winners(truth, torch.zeros(len(said), dtype=torch.long), said, values)[1]

    def _plan(self, states: Tensor) -> tuple[int, Callable[[Tensor], Choices]]:
        listed = self.rules.count_utterances(self.language)
        types = len(self.scorer.rewarded.group(states)[0])
        with suppress(TooLargeError):
            values = types * listed
            if values <= _FEW_VALUES or values <= self.rules.count(self.language, states):
                longest = self.rules.longest(self.language)
                require_memory(4 * listed * (types + longest), "The menu", SMALLER)
                return self.scorer.work(listed) + 10 * types * listed, self._by_scan
        pairs = self.rules.count(self.language, states)
        return self.scorer.work(pairs, listed), self._by_pairs

    def _winners(
        self, states: Tensor, rows: Tensor, said: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        near = best_of(rows, values, tie=self.objective.tie(self.scorer, values))
        rows, said = rows[near], said[near]
        lies = self.language.lies(states[rows], said).sum(-1)
        best = best_of(rows, -lies, -(said != OMITTED).sum(-1))
        return rows[best], said[best]

    def _by_pairs(self, states: Tensor) -> Choices:
        """Score every allowed utterance in every state."""
        parts = []
        with progress_bar("Planning") as advance:
            for rows, said in self.rules.allowed(self.language, states):
                values = self.scorer.score_all(states[rows], said)[0][0]
                parts.append(self._winners(states, rows, said, values))
                advance(len(rows.unique()) / len(states))
        return _shared(*concatenated(parts))

    def values(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The value of all the menu in each type of state, `[type, u]`, and each state's type."""
        examples, kind = self.scorer.rewarded.group(states)
        return self._values(ByContent(examples))[0], kind

    @memoised_recently
    def _values(self, examples: ByContent) -> Tensor:
        return self.scorer.score_menu(self.rules.menu(self.language), examples.tensor)

    def allowed_values(self, places: Tensor, states: Tensor) -> Tensor:
        """The value of some of the menu in each state, `[u, n]`, and −inf where it is forbidden."""
        values, kind, permissions = self._on(ByContent(states))
        found = values[:, places].T[:, kind].masked_fill_(~permissions.allows(places), -math.inf)
        if found.isposinf().any():
            raise InputError("Some utterance has an infinite value. Use rationality=inf.")
        return found

    @memoised_recently
    def _on(self, states: ByContent) -> tuple[Tensor, Tensor, Permissions]:
        menu = self.rules.menu(self.language)
        return *self.values(states.tensor), Permissions.of(self.rules, menu, states.tensor)

    def _by_scan(self, states: Tensor) -> Choices:
        """Score each utterance once, and let each state take the first that it may, best first."""
        menu, (examples, kind) = self.rules.menu(self.language), self.scorer.rewarded.group(states)
        permissions = Permissions.of(self.rules, menu, states)
        of_type = np.split(kind.argsort().numpy(), kind.bincount().cumsum(0)[:-1].tolist())
        permitted, found = [permissions.only(rows) for rows in of_type], []
        scorers = self.scorer.in_batches(_FEW_VALUES // (len(menu) * len(examples)) + 16)
        for values in (cell for each in scorers for cell in each.score_menu(menu, examples)):
            ties, pairs = self.objective.tie(self.scorer, values).numpy(), []
            for row, tie, rows, each in zip(values.numpy(), ties, of_type, permitted, strict=True):
                falling = row[order := (-row).argsort()]
                steps = np.append(0, (falling[:-1] > falling[1:] + tie[order[1:]]).cumsum())
                among, places = each.best(order, steps)
                pairs.append((rows[among], places))
            found.append(tuple(map(np.concatenate, zip(*pairs, strict=True))))
        keys = np.concatenate([rows * len(menu) + places for rows, places in found])
        pair, distinct = pd.factorize(keys, sort=True)
        used, which = torch.from_numpy(distinct % len(menu)).unique(return_inverse=True)
        logs = np.full((len(found), len(distinct)), -math.inf)
        ends = np.cumsum([len(rows) for rows, _ in found])[:-1]
        for cell, (rows, _), places in zip(logs, found, np.split(pair, ends), strict=True):
            cell[places] = -np.log(np.bincount(rows).clip(1))[rows]
        in_state = torch.from_numpy(distinct // len(menu))
        return Choices.of(in_state, menu.said(used), real(logs), which)


def _shared(rows: Tensor, said: Tensor) -> Choices:
    """The choices in which each state shares equally among its utterances."""
    return Choices.of(rows, said, -real(rows.bincount()).log()[rows])
