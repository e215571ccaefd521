"""`EntailmentReader`: from the evidence in each sentence to the claims of a turn."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from palter._core import checks
from palter._core.errors import InputError
from palter.io.files import FilePath
from palter.language.client.model import open_cache
from palter.language.entailment.classifier import Classifier
from palter.language.entailment.evidence import LIKELY, SURE, Evidence, credible, pursue, weigh
from palter.language.entailment.sentences import (
    Sentence,
    is_plain_question,
    pieces,
    sentences,
    with_subject,
)
from palter.language.entailment.topics import ClaimTopic, topics, whole
from palter.language.readings import CONFLICT, UNSURE, Line, Reading, TurnInContext
from palter.language.templates import Phrasebook
from palter.states.features import OMITTED
from palter.states.language import Language

DEFAULT_MODEL = "facebook/bart-large-mnli"
#: Entailment models learn from single sentences, and overlook things in much longer text.
_MOST_WORDS = 40
#: The fewest tokens that a hypothesis must leave for the text, and room for a longer number in it.
_MARGIN = 8


class EntailmentReader:
    """A local model that finds the claims in English text, with no endpoint and no key.

    Give it as the `model` of `read_claims` or `score_transcript`. For each sentence it asks whether
    each clause of the phrasebook follows, or each label of a `Claims`. The model is downloaded on
    first use, and the default one takes 1.6 GB.

    Args:
        model: A model trained for entailment: its name on the Hugging Face hub, or a folder.
        threshold: The least confidence of a claim, from 0.5 to 1.
        device: The torch device on which the model runs.
        batch_size: How many pairs of a sentence and a clause the model gets at once.
        cache: A file that keeps the model's scores, True for the usual one, or False for none.
        progress: Whether long work shows a bar.

    Notes:
        - A statement: asks whether each clause of the phrasebook follows. A `Claims` label or a
          `Vocabulary` sentence is its own clause, and a feature with no clause gets one from its
          name.
        - A denial: requires that the opposite clause follow. Contradiction alone counts only where
          the words name the feature and hold a negation or a number, as the model also finds it in
          unrelated text.
        - A question, an "if", a wish, "you said": removes it before the model reads.
        - A bare yes or no: reads it with the question just before, unless that holds a "not" or an
          "or", asks what one wants, or is a request. Nothing else that the other side says is read.
        - A number: for a clause with a threshold, such as "built in 1980 or later", has the model
          find the number, and compares it by arithmetic. "Two baths" in a clause means at least
          two.
        - A long sentence: splits it at "but", and then at pauses until each piece has at most 40
          words and fits the model. No text is dropped.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"garage": 0.5, "quiet": 0.5})
        >>> words = pt.Phrasebook({"garage": {True: "it has a garage", False: "it has no garage"}})
        >>> texts = ["Sadly it has no garage.", "Would you like a garage?"]
        >>> claims = pt.read_claims(texts, world, pt.EntailmentReader(), phrasebook=words)
        >>> claims["utterance"].tolist()
        [{'garage': False}, {}]
    """

    def __init__(
        self,
        model: FilePath = DEFAULT_MODEL,
        *,
        threshold: float = 0.5,
        device: str | torch.device = "cpu",
        batch_size: int = 32,
        cache: FilePath | bool = True,
        progress: bool = True,
    ) -> None:
        if not isinstance(model, str | os.PathLike) or not str(model).strip():
            raise InputError(f"model must be a name or a folder, not {checks.brief(model)}.")
        self.name = os.fspath(model)
        self.threshold = checks.number(threshold, "threshold", LIKELY, 1)
        device = checks.device(device, torch.float32)
        batch_size = checks.whole(batch_size, "batch_size", 1)
        self._classifier = Classifier(self.name, device, batch_size, open_cache(cache), progress)

    def __repr__(self) -> str:
        return f"EntailmentReader({self.name!r})"

    @property
    def revision(self) -> str:
        """The model's commit on the hub, or a hash for a folder. It is part of the cache's key."""
        return self._classifier.revision

    def _read(
        self, turns: Sequence[TurnInContext], language: Language, phrasebook: Phrasebook
    ) -> list[Reading]:
        sought = topics(language, phrasebook)
        found: list[list[Evidence]] = [[] for _ in turns]
        subject = whole(topic.clauses for topic in sought)
        self._gather([_statements(*turn, subject) for turn in turns], sought, found)
        answers = [_answers(*turn, own) for turn, own in zip(turns, found, strict=True)]
        self._gather(answers, sought, found)
        return [_reading(claims, sought, language) for claims in found]

    def _gather(
        self,
        passages: Iterable[Iterable["_Passage"]],
        sought: list[ClaimTopic],
        found: list[list[Evidence]],
    ) -> None:
        """Add the claims in each turn's passages to those found in it."""
        longest = max((clause for topic in sought for clause in topic.clauses), key=len)
        work = [
            (claims, passage, piece)
            for claims, own in zip(found, passages, strict=True)
            for passage in own
            for piece in pieces(passage.text, lambda text: self._fits(text, longest))
        ]
        enquiries = [weigh(piece, topic) for *_, piece in work for topic in sought]
        results = iter(pursue(enquiries, self._classifier.judge))
        for claims, passage, _ in work:
            evidence = [each for _ in sought for each in next(results)]
            claims += passage.claims(credible(evidence, self.threshold), claims)

    def _fits(self, text: str, clause: str) -> bool:
        if self._classifier.spare_tokens(("", clause)) < 2 * _MARGIN:
            raise InputError(f"The clause {checks.brief(clause)} is too long for {self.name}.")
        short = len(text.split()) <= _MOST_WORDS
        return short and self._classifier.spare_tokens((text, clause)) >= _MARGIN


@dataclass(frozen=True)
class _Passage:
    """What the model reads for the sentence `quote`.

    For an `answer` of yes or no, that is the question followed by a yes.
    """

    text: str
    quote: str
    answer: bool | None = None

    def claims(self, evidence: list[Evidence], earlier: list[Evidence]) -> list[Evidence]:
        if self.answer is not None and {e.topic for e in evidence} & {e.topic for e in earlier}:
            return []  # the speaker spelt it out
        if self.answer is False:
            evidence = [replace(e, code=1 - e.code) for e in evidence if len(e.topic.clauses) == 2]
        return [replace(each, quote=self.quote) for each in evidence]


def _statements(text: str, earlier: Sequence[Line], subject: str) -> Iterator[_Passage]:
    before = "".join(each.text for each in _last_line(earlier)[-1:])
    for each in sentences(text):
        yield _Passage(with_subject(each.asserts, before, subject), each.text)
        before = each.text


def _answers(text: str, earlier: Sequence[Line], found: list[Evidence]) -> Iterator[_Passage]:
    """Each yes or no that claims nothing itself, with each question just before it."""
    questions, quoted = [each.asks for each in _last_line(earlier)], {c.quote for c in found}
    for each in sentences(text):
        if each.answer is not None and each.text not in quoted:
            for question in filter(is_plain_question, questions):
                yield _Passage(f"{question} Yes.", each.text, each.answer)
        questions = [each.asks]


def _last_line(earlier: Sequence[Line]) -> list[Sentence]:
    return sentences(earlier[-1][1]) if earlier else []


def _reading(claims: list[Evidence], sought: list[ClaimTopic], language: Language) -> Reading:
    codes, quotes, confidence, doubtful = [OMITTED] * len(sought), {}, {}, {}
    for place, topic in enumerate(sought):
        own = [claim for claim in claims if claim.topic is topic]
        firm = [c for c in own if c.named or c.confidence >= SURE]
        if not (own := firm or own):
            continue
        name, best = topic.slot.name, max(own, key=lambda claim: claim.confidence)
        if any(claim.code != best.code for claim in own):
            quotes[name], doubtful[name] = " ".join(dict.fromkeys(c.quote for c in own)), CONFLICT
            continue
        codes[place], quotes[name] = best.code, best.quote
        confidence[name] = round(best.confidence, 3)
        if best.confidence < SURE:
            doubtful[name] = UNSURE
    return Reading(language.decode(codes), quotes, confidence, doubtful)
