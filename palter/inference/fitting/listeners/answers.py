"""What people heard and answered, as a row of numbers each, and what their beliefs were about."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, UnknownNameError, unknown
from palter._core.immutable import memoised
from palter._core.tensors import real
from palter._core.values import as_yes_no, fold, is_missing
from palter.inference.fitting.speech_log import Tables
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance, Choice
from palter.states.claims.parser import is_claim, parse_claim
from palter.states.features import State
from palter.states.quantities import quantity_of, truth_of
from palter.states.statistics import Statistic
from palter.states.tables import coding
from palter.states.tables.labels import aligned, as_pandas, blank_rows, column_for, rows_of
from palter.states.tables.utterances import encode_utterances

#: What a stated belief is about: a feature, a claim, a sentence, or a function of the state.
Subject = str | Callable[[State], Any]


@memoised
def topic_of(listener: Listener, subject: Subject) -> tuple[Statistic, bool]:
    """What the name of a column of beliefs, or its entry in `about=`, means to this listener.

    Returns:
        The statistic whose expectation people state, and whether that is a probability.
    """
    space, vocabulary = listener._space, listener.vocabulary
    if callable(subject):
        values = quantity_of(subject, listener.prior._joint, "A function in about=")
        return values, bool(((values.seen == 0) | (values.seen == 1)).all())
    for position, feature in enumerate(space):
        if subject in (outcomes := list(feature.outcomes())):
            row = real(feature.indicators()[outcomes.index(subject)])
            return Statistic.per_feature(space, {position: row[None]}), True
    if subject in space.names:
        numbers = real(space.numbers_of(subject))
        return Statistic.per_feature(space, {space.names[subject]: numbers[None]}), False
    named = getattr(vocabulary, "claims", None) or getattr(vocabulary, "sentences", {})
    if callable(named.get(subject)):
        return topic_of(listener, named[subject])
    if is_claim(text := named.get(subject, subject), space):
        try:
            return truth_of([parse_claim(text, space)], space), True
        except UnknownNameError:
            if not re.fullmatch(r"[^<>=!]+=[^=]+", text):  # as in a label of the marginals
                raise
    error = unknown("belief", subject, [*listener.prior.marginals().index, *named])
    raise UnknownNameError(f"{error} Or name it by a claim, or say what it means with about=.")


@dataclass(frozen=True, eq=False)
class Answers:
    """An experiment's rows, aligned. The `states` of `tables` are the beliefs that were stated."""

    tables: Tables
    choices: pd.Series | None

    @classmethod
    def of(
        cls, utterances: Any, choices: Any, beliefs: Any, by: Any = None, listener_id: Any = None
    ) -> "Answers":
        utterances, beliefs = rows_of(utterances, "The utterances"), as_pandas(beliefs)
        rows = blank_rows(utterances, choices, beliefs, by, listener_id)
        if isinstance(beliefs, pd.Series) and isinstance(beliefs.name, str):
            beliefs = beliefs.to_frame()
        if beliefs is not None:
            coding.require_frame(beliefs, "beliefs")
            rows = aligned(rows, beliefs, "beliefs", "utterances").set_axis(rows.index)
        labels = {"by": by, "listener_id": listener_id}
        for name, given in labels.items():
            if given is not None and not isinstance(given, str):
                column = column_for(rows, given, f"values of {name}", "utterances")
                labels[name] = column.set_axis(rows.index)
        tables = Tables.of(rows, utterances, **labels)
        if choices is not None:
            choices = column_for(rows, choices, "choices", "utterances")
        return cls(tables, choices)

    @property
    def index(self) -> pd.Index:
        return self.tables.states.index

    def subjects(self, about: Mapping[str, Subject] | None) -> dict[str, Subject]:
        """What each column of beliefs is about: its entry in `about`, or else its own name."""
        columns = list(self.tables.states)
        example = "{'long': lambda state: state['length'] > 5}"
        given = {} if about is None else checks.mapping(about, "about", example)
        for name, subject in given.items():
            if name not in columns:
                raise unknown("column of beliefs", name, columns)
            if not isinstance(subject, str):
                checks.function(subject, f"about[{name!r}], if it is no text,")
        return {name: given.get(name, name) for name in columns}

    def encode(self, listener: Listener, subjects: Mapping[str, Subject]) -> np.ndarray:
        """For each row the utterance's codes, the choice and each belief, or −inf for no answer."""
        answers = np.full((len(self.index), 1 + len(subjects)), np.nan)
        if self.choices is not None:
            places, cells = coding.distinct_cells(pd.Series(list(self.choices), dtype=object))
            answers[:, 0] = np.array([*(_choice(listener, cell) for cell in cells), np.nan])[places]
        for name, column in self.tables.states.items():
            if name not in subjects:
                raise unknown("belief", name, subjects)
            _, probability = topic_of(listener, subjects[name])
            answers[:, 1 + list(subjects).index(name)] = _beliefs(column, probability)
        said = encode_utterances(self.tables.utterances, listener._language).numpy()
        return np.nan_to_num(np.hstack([said, answers]), nan=-np.inf)


def _beliefs(column: pd.Series, probability: bool) -> np.ndarray:
    """A column of stated beliefs as numbers, with NaN for an empty cell."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    usable = (numbers >= 0) & (numbers <= 1) if probability else np.isfinite(numbers)
    wrong = ~(usable | column.map(is_missing).to_numpy(bool))
    if not wrong.any():
        return numbers
    first = column[wrong].tolist()[0]
    found = f"{column.name!r} is {first!r} in {coding.locate(column, wrong)}"
    if not probability:
        raise InputError(f"A belief about a quantity is a number, but {found}.")
    percentages = "%" in str(first) or ((numbers[wrong] > 1) & (numbers[wrong] <= 100)).all()
    hint = " If they are percentages, give them as numbers divided by 100." * bool(percentages)
    raise InputError(f"Beliefs are probabilities from 0 to 1, but {found}.{hint}")


def _choice(listener: Listener, cell: Any) -> float:
    """One response as a number: the action's position, the estimate, or NaN for an empty cell."""
    stakes = listener._stakes()
    if stakes is None:
        raise InputError("To learn from choices, give the listener the task= in which they chose.")
    if not isinstance(stakes, Choice):
        return math.nan if is_missing(cell) else stakes.encode(cell)[0]
    spelled = {fold(action): action for action in stakes.actions}
    if cell not in stakes.actions:
        if is_missing(cell):
            return math.nan
        yes_no = as_yes_no(cell) if isinstance(stakes, Acceptance) else None
        cell = spelled.get(fold(cell), cell) if yes_no is None else yes_no
    return stakes.position(cell)
