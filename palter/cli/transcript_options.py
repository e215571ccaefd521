"""The part of `palter score` that reads a listing or a transcript with an `EntailmentReader`."""

import argparse
import re
from typing import Any

import pandas as pd

from palter._core.errors import InputError
from palter._core.values import YES_NO, fold, is_missing, tidy
from palter.cli.common import show
from palter.io.files import as_path, write_csv
from palter.io.grids import read_text
from palter.io.saving import FORMAT_VERSION
from palter.io.tables import read_numbered
from palter.language.entailment.reader import DEFAULT_MODEL, EntailmentReader
from palter.language.readings import Line
from palter.language.templates import Phrasebook
from palter.language.transcripts import score_transcript
from palter.models.listeners.listener import Listener
from palter.models.vocabulary import Claims
from palter.states.claims.parser import parse_claim
from palter.states.features import Feature
from palter.states.tables import coding

#: The options that have no use without --transcript.
OPTIONS = ("row", "speaker", "phrasebook", "reader", "device")
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_SPOKEN = re.compile(r"\s*(\w[\w .'-]{0,24}):(?:\s+|$)(.*)", re.DOTALL)
_ROLES = {"buyer", "seller", "agent", "customer", "user", "assistant"}


def add_options(parser: argparse.ArgumentParser) -> None:
    method = "A local model reads the claims, and LOG holds the truth."
    add = parser.add_argument_group("scoring text", method).add_argument
    forms = "plain text, lines of 'Name: words', or a table with the columns speaker and text"
    add("--transcript", "--listing", metavar="FILE", help=forms)
    add("--row", type=int, help="the line of LOG that it is about, the header being 1")
    add("--speaker", metavar="NAME", help="whose turns to score")
    add("--phrasebook", metavar="TABLE", help="the columns feature (or a claim), value and clause")
    add("--reader", default=DEFAULT_MODEL, metavar="MODEL", help="a name or folder")
    add("--device", default="cpu", help="where the model runs")


def run(listener: Listener, states: pd.DataFrame, options: argparse.Namespace) -> None:
    state, talk = _state(states, options), _transcript(options)
    clauses = _clauses(options.phrasebook, listener, options.encoding) if options.phrasebook else {}
    if listener.vocabulary is None:
        listener = _with_claims(listener, list(clauses))
    reader = EntailmentReader(options.reader, device=options.device)
    turns = score_transcript(
        listener, state, talk, reader, speaker=options.speaker, phrasebook=Phrasebook(clauses)
    )
    regrets = turns.loc[:, "lies":].iloc[:, 1:].astype(float)
    claims = list(map(_claims, turns["utterance"], turns["confidence"]))
    doubtful = turns["doubtful"].map(_pairs)
    table = turns[["text"]].assign(claims=claims, doubtful=doubtful, lies=turns["lies"])
    written = table.join(regrets).assign(quotes=turns["quotes"].map(_pairs))
    write_csv(written.assign(format_version=FORMAT_VERSION).reset_index(), options.out)
    summary = {"reader": reader.name, "revision": reader.revision}
    summary["regret"] = regrets.iloc[-1].to_dict()
    summary["turns"] = turns.astype(object).reset_index().to_dict("records")
    so_far = table[["lies"]].join(regrets).to_string(float_format="{:.4f}".format)
    show(options, "transcript", summary, table=table, so_far=so_far)


def _state(states: pd.DataFrame, options: argparse.Namespace) -> pd.Series:
    if options.row is None and len(states) == 1:
        return states.iloc[0]
    if options.row not in states.index:
        raise InputError(
            f"Say which row of {options.log} the text is about, with a --row from "
            f"{states.index.min()} to {states.index.max()} that holds a case."
        )
    return states.astype(object).loc[options.row]


def _transcript(options: argparse.Namespace) -> str | pd.DataFrame | list[Line]:
    """`(speaker, text)` for each turn, or the text of a listing."""
    path = as_path(options.transcript)
    if path.suffix.lower() in _TABLES:
        return read_numbered(path, encoding=options.encoding)
    text = read_text(path, options.encoding)
    lines = [(_SPOKEN.match(line), line) for line in text.splitlines()]
    names = [fold(match[1]) for match, _ in lines if match]
    # A listing may have lines such as "Bedrooms: 3", but no such name comes twice.
    if not (options.speaker or len(set(names)) < len(names) or _ROLES.intersection(names)):
        return text
    turns: list[list[str]] = []
    for match, line in lines:
        if match:
            turns.append([match[1], match[2]])
        elif turns:
            turns[-1][1] += f"\n{line}"
        elif line.strip():
            raise InputError(f"{path} must open with a speaker, as in 'Seller: It is big.'")
    return [(who, words.strip()) for who, words in turns]


def _clauses(path: str, listener: Listener, encoding: str | None) -> dict[str, dict[Any, str]]:
    """A phrasebook's table, as `Phrasebook` takes it."""
    table = read_numbered(path, encoding=encoding).rename(columns=fold)
    clauses: dict[str, dict[Any, str]] = {}
    rows = coding.select(table, ["feature", "value", "clause"])
    for line, name, value, clause in rows.itertuples():
        try:
            if is_missing(name) or is_missing(clause):
                raise InputError("The feature or the clause is empty.")
            slot = _slot(tidy(str(name)), listener)
            code = slot.required_code(value, "A clause")
        except InputError as error:
            raise InputError(f"In line {line} of {path}: {error}") from None
        clauses.setdefault(slot.name, {})[slot.values[code]] = tidy(str(clause))
    return clauses


def _with_claims(listener: Listener, topics: list[str]) -> Listener:
    """The listener, with a phrasebook's topics as its vocabulary if some of them are claims."""
    space = listener._space
    if set(topics) - set(space.names):
        if stated := [each.name for each in space if each.name in topics and not each.yes_no]:
            raise InputError(f"Beside claims, write {stated[0]!r} as claims too, one for a value.")
        return listener.replace(vocabulary=Claims(topics))
    if numbers := [feature.name for feature in space if feature.number]:
        raise InputError(
            f"{numbers[0]!r} is a number, so give a --phrasebook of the claims to look for. A row "
            "of it might be: bathrooms >= 2, yes, it has at least two bathrooms"
        )
    return listener


def _slot(name: str, listener: Listener) -> Feature:
    """What a phrasebook's row is about: a feature, a claim, or a label of the listener's own."""
    if listener.vocabulary is None and name not in listener._space.names:
        parse_claim(name, listener._space)
        return Feature(name, YES_NO)
    slots = listener._language.slots
    return slots[slots.position(name)]


def _claims(said: dict[str, Any], confidence: dict[str, float]) -> str:
    shown = {n: ("no", "yes")[v] if isinstance(v, bool) else v for n, v in said.items()}
    return _pairs({name: f"{value} ({confidence[name]:.2f})" for name, value in shown.items()})


def _pairs(found: dict[str, Any]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in found.items())
