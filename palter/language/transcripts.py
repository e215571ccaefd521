"""From text to utterances, by a model, and so to regrets."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, listing, unknown, warn, warn_unused
from palter._core.values import fold, is_missing, meaning
from palter.language.chat_reader import MEMORY, ChatReader
from palter.language.client.model import LanguageModel
from palter.language.client.replies import OK, Reply, report_failures
from palter.language.entailment.reader import EntailmentReader
from palter.language.entailment.sentences import sentences
from palter.language.readings import CONFLICT, Line, TurnInContext, subject
from palter.language.templates import Phrasebook
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.regret.rewards import Rewards
from palter.regret.score import score
from palter.states.features import State
from palter.states.tables import coding


def read_claims(
    texts: str | Iterable[str],
    about: Prior | Listener,
    model: LanguageModel | EntailmentReader,
    *,
    phrasebook: Phrasebook | None = None,
    setting: str = "",
) -> pd.DataFrame:
    """Have a model find the utterance in each text.

    Args:
        texts: One text, or several that are read separately.
        about: The prior or listener whose features, or sentences, can be spoken of.
        model: An `EntailmentReader`, or a `LanguageModel` to ask.
        phrasebook: Words for the features, which tell the model what they mean.
        setting: A sentence that tells a `LanguageModel` who is talking, and about what.

    Returns:
        A row for each text, with its `utterance`, the `quotes` that support it, and a `status`. A
        quote must be in the text. Where the status is not "ok", the utterance is missing. An
        `EntailmentReader` adds each claim's `confidence`, and which are `doubtful`: "unsure", or
        "conflicting" for a feature that was both asserted and denied, and so is left out.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> model = pt.LanguageModel()
        >>> claims = pt.read_claims(["It is a huge house.", "Come and see!"], world, model)
        >>> len(claims), list(claims)
        (2, ['text', 'status', 'utterance', 'quotes'])
    """
    given = [texts] if isinstance(texts, str) else checks.sequence(texts, "texts")
    table = _read([(_text(each), ()) for each in given], about, model, phrasebook, setting)
    report_failures(table["status"], "readings", "They have no utterance.")
    return table.set_axis(texts.index) if isinstance(texts, pd.Series) else table


def score_transcript(
    listener: Listener,
    state: State,
    transcript: str | Iterable[str] | Iterable[Line] | pd.DataFrame,
    model: LanguageModel | EntailmentReader,
    *,
    speaker: Hashable | None = None,
    phrasebook: Phrasebook | None = None,
    setting: str = "",
    rewards: Rewards = None,
) -> pd.DataFrame:
    """Read the claims in each of a speaker's turns, and score the listener's regret so far.

    The model never sees the state. From a turn that cannot be read onwards, the regrets are
    missing.

    Args:
        listener: Who hears the speaker.
        state: The truth, as `{feature: value}`.
        transcript: A list of that speaker's texts, or of everyone's `(speaker, text)`, or a table
            with those two columns. Names that differ only in case or spacing are one speaker. One
            text, such as a listing, is scored sentence by sentence.
        model: An `EntailmentReader`, or a `LanguageModel` to ask.
        speaker: Whose turns to score, if the transcript has several speakers.
        phrasebook: Words for the features, which tell the model what they mean.
        setting: A sentence that tells a `LanguageModel` who is talking, and about what.
        rewards: The rewards to score, as in `score`.

    Returns:
        The table of `read_claims`, with each turn's `lies` and a column for each regret.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> model = pt.LanguageModel()
        >>> buyer, house = pt.Listener(world, epsilon=0.1), {"big": False, "quiet": True}
        >>> talk = [("buyer", "Is it big?"), ("seller", "It is huge.")]
        >>> turns = pt.score_transcript(buyer, house, talk, model, speaker="seller")
        >>> turns["text"].tolist(), "belief" in turns
        (['It is huge.'], True)
    """
    checks.instance(listener, Listener, "listener")
    lines = _lines_of(transcript)
    rewards = checks.reusable(rewards)
    names = list(score(listener.replace(epsilon=0.5), state, {}, rewards=rewards).regrets)
    if nameless := [n for n, (who, _) in enumerate(lines) if pd.isna(who) is True]:
        warn(f"The transcript names no speaker for turn {listing(nameless, 3)}, counting from 0.")
    voices = {meaning(who): who for who, _ in lines}
    if speaker is None and len(voices) > 1:
        cause, last = "Say whose turns to score, as in", repr(lines[-1][0])
        raise InputError(coding.Advice.of(cause, f"speaker={last}.", f"--speaker {last}."))
    if speaker is not None and meaning(speaker) not in voices:
        raise unknown("speaker", speaker, voices.values())
    scored_voice = meaning(lines[0][0] if speaker is None else speaker)
    turns = [n for n, (who, _) in enumerate(lines) if meaning(who) == scored_voice]
    spoken = [(lines[n][1], lines[max(n - MEMORY, 0) : n]) for n in turns]
    table = _read(spoken, listener, model, phrasebook, setting)
    report_failures(table["status"], "turns", "There are no regrets from the first of them on.")
    regrets = pd.DataFrame(columns=["lies", *names])
    if said := table["utterance"][(table["status"] == OK).cummin()].tolist():
        scored = score(listener, state, *said, rewards=rewards)
        lies = scored.statements.query("kind == 'lie'")["turn"].value_counts()
        regrets = scored.by_turn.assign(lies=lies).fillna({"lies": 0})[regrets.columns]
    kinds = dict.fromkeys(names, "Float64") | {"lies": "Int64"}
    return table.join(regrets).astype(kinds).set_axis(pd.Index(turns, name="turn"))


def _read(
    turns: Sequence[TurnInContext], about: Any, model: Any, words: Any, setting: str
) -> pd.DataFrame:
    """A row for each turn, with what either kind of model finds in it."""
    columns = ["utterance", "quotes"]
    if isinstance(model, EntailmentReader):
        if setting:
            warn_unused("setting", "an EntailmentReader takes no instructions")
        readings = model._read(turns, *subject(about, words))
        if names := {n for each in readings for n, why in each.doubtful.items() if why == CONFLICT}:
            warn(
                f"A turn says conflicting things of {listing(sorted(names), 3)}. Those claims are "
                "left out, and marked in the column 'doubtful'."
            )
        found = [Reply(OK, "", _value=each) for each in readings]
        columns += ["confidence", "doubtful"]
    else:
        hint = "Make one with pt.LanguageModel(), or use pt.EntailmentReader()."
        checks.instance(model, LanguageModel, "model", hint)
        reader = ChatReader(model, about, words, setting)
        found = model.map(lambda turn: reader.read(*turn), turns)
    table = {"text": [text for text, _ in turns], "status": [reply.status for reply in found]}
    for name in columns:  # What was not read is NA, as None would pass for silence.
        table[name] = [getattr(reply.value, name) if reply.ok else pd.NA for reply in found]
    return pd.DataFrame(table, dtype=object)


def _lines_of(transcript: Any) -> list[Line]:
    """Each turn of any form of transcript that `score_transcript` takes."""
    if isinstance(transcript, str):
        transcript = [each.text for each in sentences(transcript)] or [transcript]
    if isinstance(transcript, pd.DataFrame):
        table = coding.select(transcript.rename(columns=fold), ["speaker", "text"])
        # A spreadsheet holds a turn such as "350" as a number.
        texts = [meaning(c) if isinstance(c, Real) and pd.notna(c) else c for c in table["text"]]
        transcript = zip(table["speaker"], texts, strict=True)
    lines = []
    for line in checks.sequence(transcript, "The transcript"):
        pair = ("Speaker", line) if isinstance(line, str) else checks.sequence(line, "A turn")
        if len(pair) != 2 or isinstance(line, dict):
            raise InputError(f"A turn is text or (speaker, text), not {checks.brief(line)}.")
        lines.append((pair[0], _text(pair[1])))
    if not lines:
        raise InputError("The transcript is empty.")
    return lines


def _text(cell: Any) -> str:
    if not isinstance(cell, str) and not is_missing(cell):
        raise InputError(f"Expected text, not {checks.brief(cell)}.")
    return cell if isinstance(cell, str) else ""
