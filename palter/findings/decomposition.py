"""The four regrets into which a pitch's is split, and its slant, for each row of a split table."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from palter._core.display import progress_bar
from palter._core.immutable import memoised
from palter._core.limits import require_work
from palter._core.tensors import TIE, distinct_rows, first_of, real, runs_of, zeros
from palter.findings.cause_settings import CauseSettings, Log
from palter.findings.random_truths import RandomTruthSpeaker
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance, Estimate
from palter.models.vocabulary import Vocabulary
from palter.regret.bound_reward import BoundReward
from palter.regret.expectation import Adapting
from palter.regret.resampling.batch import batchable, scorer_for, stackable
from palter.regret.resampling.errors import difference
from palter.regret.resampling.pitches import Block, Pitches, adapted
from palter.regret.resampling.splits import Split
from palter.regret.rewards import Reward
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED
from palter.states.statistics import Statistic
from palter.states.tables import coding
from palter.states.tables.utterances import encode_utterances

#: The causes of regret, which sum to it.
PARTS = ("prior", "lies", "selection", "impartial")
#: Where pitches come from: a log, or a function that makes a speaker for a listener.
Source = Log | Adapting


def decompose(
    settings: CauseSettings, split: Split, source: Source, details: bool = False
) -> dict[str, Tensor]:
    """The `regret` and each of its `PARTS` in the rows of a split, as `[cell, row]`.

    For a split with one cell, `details` adds these, of which only the last has a row for each of
    an approximate listener's replicas:

    - `statements`, and how many of them are `false`;
    - `impossible`, the probability of a pitch that the listener thinks so;
    - `variance`, that of `impartial` where it is sampled, and `drawn`, 1 where the pitches are;
    - `ranked`, the probability of a pitch that has a slant, and `slant` times that;
    - `replicas`, the regret again.
    """
    batched = batchable(settings.scorer) and (not split.priors[1:] or stackable(split.prior._joint))
    states, found = split.table.states, []
    if isinstance(source, Log):
        pitches = Pitches.of_log(states, source.said[split.table.places])
        for part in split.in_batches(batched):
            analysis = _Analysis(settings, part, source.listener, source.topics)
            work = 3 * analysis.heard.work(len(states), analysis.heard.assumed.most_utterances)
            require_work(work, f"Scoring {len(states):,} rows", "Give a sample of the rows.")
            found.append(analysis.of(pitches, details))
    else:
        for part, speaker in adapted(settings.listener, source, split, batched):
            listener = bind(settings.listener, speaker=speaker)
            analysis = _Analysis(settings, part, listener, tuple(listener._space.names))
            kinds = analysis.heard.kinds & analysis.corrected.kinds
            pitches = Pitches.of_speaker(speaker, listener._language, states, kinds, settings.seed)
            found.append(analysis.of(pitches, details))
    return {name: torch.cat([each[name] for each in found]) for name in found[0]}


@dataclass(frozen=True, eq=False)
class _Analysis:
    """The listeners of a split, who are ready for some pitches about these `topics`."""

    settings: CauseSettings
    split: Split
    listener: Listener
    topics: tuple[str, ...]

    @cached_property
    def heard(self) -> Scorer:
        return scorer_for(self.listener, self.split.priors, self.settings.reward)

    @cached_property
    def corrected(self) -> Scorer:
        """The scorer of the same listeners, had their priors been the world."""
        worlds = self.split.worlds
        return scorer_for(self.listener, worlds, self.settings.reward) if worlds else self.heard

    @cached_property
    def _witness(self) -> RandomTruthSpeaker:
        vocabulary = self.listener.vocabulary
        return _witness(self.split, self.settings, vocabulary, () if vocabulary else self.topics)

    @cached_property
    def _expecting(self) -> list[Scorer]:
        """Scorers of what the listener expects: after the pitches, and after random truths."""
        hearers = self.listener, self._witness.scorer.listener
        return [scorer_for(each, self.split.priors, RiseInExpectation()) for each in hearers]

    def of(self, pitches: Pitches, details: bool) -> dict[str, Tensor]:
        sums: dict[Any, Tensor] = defaultdict(zeros)
        with progress_bar("Finding the causes") as advance:
            for block in pitches.blocks():
                for name, values in self._of_block(block, pitches, details).items():
                    sums[name] = sums[name] + values
                advance(float(block.probs[0].sum()) / len(pitches.states))
        found = {name: values[..., pitches.kind] for name, values in sums.items()}
        impartial = variance = zeros()
        for length in [name for name in found if isinstance(name, int)]:
            chances, (regret, spread) = found.pop(length), self._witness.regret(length)
            impartial = impartial + (chances * regret).masked_fill_(chances == 0, 0.0)
            variance = variance + chances**2 * spread
        heard, corrected, truthful = map(found.pop, ("heard", "corrected", "truthful"))
        steps = (heard, corrected), (corrected, truthful), (truthful, impartial)
        parts = torch.broadcast_tensors(heard, *(difference(*each) for each in steps), impartial)
        if details:
            found |= {"variance": variance, "drawn": torch.full_like(variance, pitches.drawn)}
        return dict(zip(("regret", *PARTS), parts, strict=True)) | found

    def _of_block(self, block: Block, pitches: Pitches, details: bool) -> dict[Any, Tensor]:
        """Sums by state. A whole number names the probability of so many statements not false."""
        language, states = self.listener._language, pitches.states

        def scored(pairs: Block, scorer: Scorer) -> Tensor:
            return pairs.total(*pairs.score(scorer, states), len(states))

        def summed(*values: Tensor) -> Tensor:
            each = real(torch.stack(values))[:, None]
            return block.total(each, torch.arange(len(block.rows)), len(states))

        def counted(statements: Tensor) -> Tensor:
            return pair[statements].bincount(minlength=len(block.rows))

        # Each statement of each pair, as most of an utterance's slots are empty.
        filled, truths = block.options != OMITTED, block
        pair, entry = runs_of(filled.sum(1), block.option)
        slots, codes = filled.nonzero()[entry, 1], block.options[filled][entry]
        false, unknown = language.judge(states, block.rows[pair], slots, codes)
        heard, impossible = scored(block, self.heard)
        corrected = truthful = scored(block, self.corrected)[0] if self.split.worlds else heard
        if false.any():
            said = block.options[block.option]
            said[pair[false], slots[false]] = OMITTED
            options, option = distinct_rows(said)
            truths = block._replace(options=options, option=option)
            truthful = scored(truths, self.corrected)[0]
        lengths, lies = counted(~false), counted(false)
        found: dict[Any, Tensor] = {"heard": heard, "corrected": corrected, "truthful": truthful}
        found |= {each: summed(lengths == each)[0] for each in lengths.unique().tolist()}
        if not details:
            return found
        slant = self._slant(truths, pitches, lengths.where(lengths > counted(unknown), 0))
        counts = summed(lengths + lies, lies, ~slant.isnan(), slant.nan_to_num())
        found |= dict(zip(("statements", "false", "ranked", "slant"), counts, strict=True))
        replicas = [scored(block, each)[0] for each in self.heard.replicas]
        return found | {"impossible": impossible, "replicas": torch.cat([heard[:0], *replicas])}

    def _slant(self, truths: Block, pitches: Pitches, lengths: Tensor) -> Tensor:
        """Each pair's slant, or NaN where it has none."""
        slant, stakes = zeros(len(lengths)).fill_(torch.nan), self.listener._stakes()
        if not isinstance(stakes, Acceptance | Estimate) or not lengths.any():
            return slant
        own, at_random = self._expecting
        values, which = truths.score(own, pitches.states)
        rows, tie = first_of(pitches.kind)[truths.rows], TIE * _hoped_for(stakes).magnitude
        for length in lengths[lengths > 0].unique().tolist():
            some = lengths == length
            expected = values[0, 0, which[some]]
            slant[some] = self._witness.share_below(at_random, length, rows[some], expected, tie)
        return slant


@memoised
def _witness(
    split: Split, settings: CauseSettings, vocabulary: Vocabulary | None, topics: tuple[str, ...]
) -> RandomTruthSpeaker:
    """Who speaks at random to the listeners of a split, which have the world as their prior."""
    listener, states = settings.listener, split.table.states
    if listener.vocabulary is None and vocabulary is not None:
        listener = listener.replace(vocabulary=vocabulary)
    sayable: Any = None
    if settings.claims is not None:
        sayable = [each if listener._language.sentences else [each] for each in settings.claims]
    elif vocabulary is None:
        names, sayable = listener._space.names, coding.decode_frame(states, listener._space)
        claims = {topic: True for topic in topics if topic not in names}
        sayable = sayable[[topic for topic in topics if topic in names]].assign(**claims)
    listener = bind(listener, said=sayable)
    language = listener._language
    slots, codes = language.statements
    pool = torch.ones(len(slots), dtype=torch.bool)
    if sayable is not None:
        made, names = encode_utterances(sayable, language), language.slots.names
        facts = {language.fact(name)[0] for name in compress(names, (made != OMITTED).any(0))}
        spoken = torch.tensor([name in facts for name in names])
        pool = (made == codes).any(0) if language.sentences else spoken[slots]
    scorer = scorer_for(listener, split.worlds or split.priors, settings.reward)
    return RandomTruthSpeaker(scorer, pool, states, len(settings.whole.table), settings.seed)


def _hoped_for(stakes: Acceptance | Estimate) -> Statistic:
    """What the listener may expect more or less of."""
    return stakes.quantity if isinstance(stakes, Estimate) else stakes.gain


class RiseInExpectation(Reward):
    """How far what was said has raised the listener's expectation, written as a reward."""

    def __init__(self) -> None:
        self.name = "expectation"

    def _bind(self, listener: Listener) -> BoundReward:
        stakes = listener._stakes()
        assert isinstance(stakes, Acceptance | Estimate)
        hoped = _hoped_for(stakes)
        return BoundReward(lambda c: c.of_conversation(c.after.shift(hoped)[:, 0]), reads=(hoped,))
