"""Expected regret, summed exactly over the real states and utterances."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.display import Advance
from palter._core.errors import InputError, TooLargeError
from palter.inference.kernels.decision_tails import DecisionTails
from palter.regret.cases import After, Averaged
from palter.regret.method import Method, Tally
from palter.states.joints.mixture import MixtureJoint
from palter.states.likelihoods.computed_channels import Listed
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.partition import Partition
from palter.states.rows import Rows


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
        by_state = listener._language.kinds.is_whole and not listener._space.has_numbers
        if not (self.tails and sure and by_state):
            return []
        decide = functools.partial(scorer.before.decision, listener._policy)
        return [
            DecisionTails.of(stakes, decide(stakes), threshold, listener._language)
            for stakes, threshold in choices
        ]

    @cached_property
    def kinds(self) -> Partition:
        """The kinds of state that the speaker or a reward tells apart."""
        kinds = self.scorer.kinds
        return kinds if kinds.is_whole else kinds & self.speaker.state_partition

    @cached_property
    def rows(self) -> Rows:
        """A state of each kind that is possible, with its probability."""
        return self.world.rows(self.kinds)

    @cached_property
    def _survey_work(self) -> int | None:
        """What summing by utterance takes, or `None` if it must be done by pairs.

        Pairs also suit a speaker who lists its choices, as it makes few in each state.
        """
        scorer, listed = self.scorer, isinstance(self.speaker.channels[0], Listed)
        if not (listed or scorer.pointwise or self.world.gaps or (self.tails and not self._tails)):
            with contextlib.suppress(InputError, TooLargeError):
                job = scorer.job(self.spoken.size, self.world, self.spoken)
                work = scorer.chooser.survey_work(job, self.tails or job.statistics is None)
                return work and work + scorer.listener._policy._calls * scorer.work(job.n)
        return None

    def pairs_work(self) -> int:
        speaker = self.spoken
        pairs = int(speaker.count_choices(self.rows.states))
        listing = 3 * pairs * speaker.members * len(speaker.language.slots)
        return listing + self.scorer.work(pairs, speaker.size)

    def work(self) -> int:
        return self._survey_work or self.pairs_work()

    def run(self, advance: Advance) -> Tally:
        scorer, tally = self.scorer, Tally(self.scorer, self.tails)
        if not self._survey_work:
            for rows, said, chances in self.pairs(advance):
                kept = (weights := self.rows.probs[rows] * chances) > 0
                tally.add(self.rows.states[rows[kept]], said[kept], weights[kept])
            return tally
        for survey in scorer.chooser.survey(scorer.job(self.spoken.size, self.world, self.spoken)):
            after = After(scorer.before, survey.posteriors)
            if self.tails:
                decide = functools.partial(after.decision, scorer.listener._policy)
                sums = [each.sums(survey, decide(each.stakes)) for each in self._tails]
                tally.sums[..., 0] += torch.stack(sums, -1)
            else:
                tally.sums[0] += scorer.regrets(Averaged(after, survey))
            for cell in after.posteriors.cells_with_impossible:
                tally.impossible[cell] += survey.mass.detach()[after.impossible[cell]].sum()
            advance(after.shape[1] / self.spoken.size)
        return tally

    def by_state(self, states: Tensor, advance: Advance = float) -> Tally:
        """The expected regret in each of some states, which are the tally's last axis."""
        tally, pairs = Tally(self.scorer, False, len(states)), self.spoken.count_choices(states)
        for rows, said, chances in self.spoken.choices(states):
            advance(len(rows) / pairs)
            rows, said, chances = (each[chances > 0] for each in (rows, said, chances))
            tally.add(states[rows], said, chances, rows)
        return tally

    def pairs(self, advance: Advance) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Blocks of one of the `rows`, an utterance, and the probability of saying it there."""
        pairs = self.spoken.count_choices(self.rows.states)
        for block in self.spoken.choices(self.rows.states):
            yield block
            advance(len(block[0]) / pairs)
