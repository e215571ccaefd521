"""Expected regret, summed exactly over the real states and utterances."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.likelihood import Likelihood
from palter._algebra.partition import Partition
from palter._algebra.rows import Rows
from palter._algebra.tensors import zeros
from palter._core.display import Advance
from palter._core.errors import TooLargeError
from palter._core.limits import require_time
from palter.inference.engines.decision_tails import DecisionTails
from palter.regret.cases import Averaged
from palter.regret.costs import can_survey, seconds_for_pairs, seconds_to_survey
from palter.regret.method import Method, Tally
from palter.regret.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Exact(Method):
    """Sums by utterance where it can, and otherwise takes each kind of state with each one."""

    name = "exact"
    speaker: Likelihood

    @cached_property
    def spoken(self) -> Likelihood:
        """The speaker, with just the utterances that it makes in this world."""
        if isinstance(self.world, MixtureJoint) or not self.world.space.fits_table(4):
            return self.speaker.used(lambda kinds: self.world.rows(kinds & self.kinds).states)
        return self.speaker.used()

    @cached_property
    def _tails(self) -> list[DecisionTails]:
        """For each reward, its tails as statistics. It is empty unless every reward has those."""
        scorer, listener = self.scorer, self.scorer.listener
        choices = [(rule.choice, rule.threshold) for rule in scorer.rules.values() if rule.choice]
        sure = listener.policy in ("best", "majority") and len(choices) == len(scorer.rules)
        if (
            not (self.tails and sure and listener._language.kinds.is_whole)
            or listener._space.has_numbers
        ):
            return []
        return [
            DecisionTails.of(
                stakes,
                scorer.before.decision(listener._policy, stakes),
                threshold,
                listener._language,
            )
            for stakes, threshold in choices
        ]

    @cached_property
    def _surveyor(self) -> Scorer:
        return replace(self.scorer, tails=True) if self.tails else self.scorer

    @cached_property
    def kinds(self) -> Partition:
        """The kinds of state that the speaker or a reward tells apart."""
        kinds = self.scorer.kinds
        return kinds if kinds.is_whole else kinds & self.speaker.told_apart

    @cached_property
    def rows(self) -> Rows:
        """A state of each kind that is possible, with its probability."""
        return self.world.rows(self.kinds)

    @cached_property
    def _plan(self) -> tuple[float, bool]:
        """The seconds that it takes, and whether it is by a survey."""
        plans = []
        with contextlib.suppress(TooLargeError):
            if (not self.tails or self._tails) and can_survey(
                self._surveyor, self.world, self.spoken
            ):
                plans.append((seconds_to_survey(self._surveyor, self.world, self.spoken), True))
        if not plans:
            return self._seconds_by_pairs(), False
        if self.spoken.computed or (plans[0][0] > 1 and self.speaker.language.of_claims):
            with contextlib.suppress(TooLargeError):
                plans.append((self._seconds_by_pairs(), False))
        return min(plans)

    def _seconds_by_pairs(self) -> float:
        speaker = self.spoken
        pairs = speaker.count_choices(self.rows.states)
        listing = (
            2e-8
            * pairs
            * speaker.members
            * max(len(speaker.channels), len(speaker.language.slots) // 2)
        )
        return seconds_for_pairs(self.scorer, pairs, speaker.size) + listing

    def seconds(self) -> float:
        return self._plan[0]

    def run(self, advance: Advance) -> Tally:
        tally, speaker = Tally(self.scorer, self.tails), self.spoken
        if self._plan[1]:
            for case in self._surveyor.survey(self.world, speaker):
                if self.tails:
                    tally.sums += torch.stack(list(self._tail_sums(case)), -1)
                else:
                    tally.sums[0] += self.scorer.regrets(case)[..., 0]
                for cell in case.after.posteriors.cells_with_impossible:
                    tally.impossible[cell] += case.survey.mass[case.after.impossible[cell]].sum()
                advance(case.after.shape[1] / speaker.size)
            return tally
        for rows, said, chances in self._pairs(advance):
            kept = (weights := self.rows.probs[rows] * chances) > 0
            tally.add(self.rows.states[rows[kept]], said[kept], weights[kept])
        return tally

    def _tail_sums(self, case: Averaged) -> Iterator[Tensor]:
        for tails, rule in zip(self._tails, self.scorer.rules.values(), strict=True):
            assert rule.choice is not None
            yield tails.sums(
                case.survey, case.after.decision(self.scorer.listener._policy, rule.choice)
            )

    def by_state(self, advance: Advance) -> Tensor:
        """The expected regret in each of the `rows`, as `[cell, reward, state]`."""
        states = self.rows.states
        require_time(self._seconds_by_pairs(), "The regret in each state", "Use fewer features.")
        found = zeros(self.scorer.assumed.cells, len(self.scorer.rules), len(states))
        for rows, said, chances in self._pairs(advance):
            rows, said, chances = (each[chances > 0] for each in (rows, said, chances))
            for scored in self.scorer.score(states[rows], said):
                found.index_add_(2, rows[scored.pairs], scored.regrets * chances[scored.pairs])
        return found

    def _pairs(self, advance: Advance) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Blocks of one of the `rows`, an utterance, and the probability of saying it there."""
        pairs = self.spoken.count_choices(self.rows.states)
        for block in self.spoken.choices(self.rows.states):
            yield block
            advance(len(block[0]) / pairs)
