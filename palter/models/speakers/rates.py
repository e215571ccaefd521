"""Rates given as one number for all features, or as `{name: rate}`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter.states.language import Language
from palter.states.tables.labels import as_pandas

Rate = float | Mapping[str, float]


def rate(value: Any, what: str) -> Rate:
    """Check a rate."""
    if not isinstance(value := as_pandas(value), Mapping | pd.Series):
        return checks.probability(value, what)
    given = checks.mapping(value, what, "{'large': 0.1}")
    return FrozenDict({n: checks.probability(p, f"{what} for {n!r}") for n, p in given.items()})


def per_slot(value: Rate, language: Language, what: str) -> list[float]:
    """The rate for each slot of an utterance. A claim that is not named takes its feature's."""
    slots, space = language.slots, language.space
    if not isinstance(value, Mapping):
        return [value] * len(slots)
    if language.sentences:
        raise InputError(f"With a vocabulary, {what} must be one number, not one for each feature.")
    for name in (name for name in value if name not in space.names):
        language.wordings.position(name)
    value = {language.fact(name)[0]: each for name, each in value.items()} | dict(value)
    if not language.of_features:
        simple = (slot for slot in language.each if len(slot.scope) == 1)
        pairs = ((slot.fillings.name, space[slot.scope[0]].name) for slot in simple)
        value = {label: value[name] for label, name in pairs if name in value} | dict(value)
    slots.require_all(value, what)
    return [value[name] for name in slots.names]
