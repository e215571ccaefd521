"""Which pairs to put to the model for one piece of text and one topic, and what the answers show.

An `Enquiry` yields each pair only when the verdicts so far call for it, and `pursue` runs many of
them side by side, so that the model still gets large batches.
"""

import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from palter.language.entailment.classifier import Pair, Verdict
from palter.language.entailment.numbers import has_number
from palter.language.entailment.sentences import has_negation, phrases
from palter.language.entailment.topics import ClaimTopic
from palter.language.templates import sentence

T = TypeVar("T")
Enquiry = Generator[Pair, Verdict, T]
#: A value's code, and the confidence that the text states it.
Support = tuple[int, float]
#: Below this no further pair is tried. It is apart from the reader's threshold, so that a change of
#: that needs no new pass.
LIKELY = 0.5
#: The confidence from which a claim needs no other support, and is not flagged.
SURE = 0.92


@dataclass(frozen=True)
class Evidence:
    """That these `words` give a topic the value with this `code`.

    `quote` is the sentence, as it was written, that they come from.
    """

    topic: ClaimTopic
    code: int
    confidence: float
    words: str
    quote: str = ""

    @property
    def named(self) -> bool:
        return self.topic.named_in(self.words)


def pursue(
    enquiries: Sequence[Enquiry[T]], judge: Callable[[Iterable[Pair]], Mapping[Pair, Verdict]]
) -> list[T]:
    """The result of each enquiry."""
    results: dict[int, T] = {}
    answers: dict[int, Verdict | None] = dict.fromkeys(range(len(enquiries)))
    while answers:
        asked = {}
        for place, answer in answers.items():
            try:
                asked[place] = enquiries[place].send(answer)  # type: ignore[arg-type]
            except StopIteration as ended:
                results[place] = ended.value
        verdicts = judge(asked.values())
        answers = {place: verdicts[pair] for place, pair in asked.items()}
    return [results[place] for place in range(len(enquiries))]


def weigh(text: str, topic: ClaimTopic) -> Enquiry[list[Evidence]]:
    """What a text says of a topic, traced to its phrases where it has several."""
    parts = [each for each in phrases(text) if each != text]
    # The rest of a sentence only distracts from a phrase that names the topic.
    if found := (yield from _each(filter(topic.named_in, parts), topic)):
        return found
    found = yield from _each([text], topic)
    if found and not found[0].named and found[0].confidence < SURE:
        narrow = yield from _each(parts, topic)
        return [each for each in narrow if each.code == found[0].code] or found
    return found


def credible(evidence: Sequence[Evidence], threshold: float) -> list[Evidence]:
    """Drop what a text only suggests, as "a spacious home" does a big lot.

    A claim that does not name its topic must be sure, unless it is the best that its words make.
    Words that are exactly a clause claim nothing else.
    """
    exact = {each.words for each in evidence if each.confidence == 1}

    def outdone(one: Evidence) -> bool:
        rivals = (e for e in evidence if e.words in one.words or one.words in e.words)
        return any(rival.named or rival.confidence > one.confidence for rival in rivals)

    enough = (e for e in evidence if e.confidence >= (1 if e.words in exact else threshold))
    return [each for each in enough if each.named or each.confidence >= SURE or not outdone(each)]


def _each(texts: Iterable[str], topic: ClaimTopic) -> Enquiry[list[Evidence]]:
    found = []
    for text in texts:
        code, confidence = yield from _support(text, topic)
        if confidence >= LIKELY:
            found.append(Evidence(topic, code, confidence, text))
    return found


def _support(text: str, topic: ClaimTopic) -> Enquiry[Support]:
    for code, clause in enumerate(topic.clauses):
        if _words(clause) == _words(text):
            return code, 1.0
    if not topic.slot.yes_no:
        return (yield from _one_of(text, topic.clauses))
    no, yes = topic.clauses
    if topic.threshold:
        threshold, code = topic.threshold
        found = [(0, 0.0)]
        for clause, passes in threshold.instances(text):
            verdict = yield _pair(text, clause)
            found.append((code if passes else 1 - code, verdict.entailed))
        if (best := max(found, key=lambda each: each[1]))[1] >= LIKELY:
            return best
        if not re.search(r"\d{4}", text):
            no, yes = threshold.vaguely(code == 0) or no, threshold.vaguely(code == 1) or yes
    named = topic.named_in(text)
    support = yield from _yes_or_no(text, no, yes, named)
    if support[1] < LIKELY and (others := topic.by_name(text)):
        no, yes = others
        return (yield from _yes_or_no(text, no, yes, named))
    return support


def _yes_or_no(text: str, no: str, yes: str, named: bool) -> Enquiry[Support]:
    """A model calls much that is merely unrelated a contradiction.

    So ruling out one clause counts for the other only if the text names the topic and has a number
    or a negation, and only as far as it leaves the other standing.
    """
    first = yield _pair(text, yes)
    if first.entailed >= SURE or not (named or first.contradicted >= LIKELY):
        return 1, first.entailed
    second = yield _pair(text, no)
    options = [(1, first.entailed), (0, second.entailed)]
    definite = named and (has_number(text) or has_negation(text))
    if definite and max(first.contradicted, second.contradicted) >= SURE:
        gap = second.contradicted - first.contradicted
        options.append((int(gap > 0), abs(gap)))
    return max(options, key=lambda each: each[1])


def _one_of(text: str, clauses: Sequence[str]) -> Enquiry[Support]:
    """Of several clauses that follow from the text, the one that says most of what it says."""
    likely = {}
    for code, clause in enumerate(clauses):
        if (verdict := (yield _pair(text, clause))).entailed >= LIKELY:
            likely[code] = verdict.entailed
    fit = dict(likely)
    for code in likely if len(likely) > 1 else ():
        fit[code] *= (yield _pair(text, clauses[code])[::-1]).entailed
    best = max(fit, key=fit.__getitem__, default=0)
    return best, likely.get(best, 0.0)


def _pair(text: str, clause: str) -> Pair:
    return text, sentence(clause.rstrip("."))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
