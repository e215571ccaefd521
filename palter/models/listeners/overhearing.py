"""The language of a listener who has no vocabulary: just what it is about to hear."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import memoised_recently
from palter.states.claims.claim import twins_among
from palter.states.claims.parser import is_claim, parse_claim, unjoined
from palter.states.features import OMITTED, FeatureSpace
from palter.states.language import Language, Slot, spoken, wording_of
from palter.states.tables import coding


def overheard(
    space: FeatureSpace,
    utterances: Any,
    asked: Iterable[str],
    by_epsilon: bool,
    normal: bool = False,
) -> Language | None:
    """The language of just these utterances, or `None` if statements of features will do.

    They always do for a `normal` prior, which needs no table of the numbers that may be said.
    """
    said: dict[str, list[Any]] = {name: [] for name in asked}
    if isinstance(utterances, pd.DataFrame):
        coding.require_frame(utterances, "The table of utterances")
        said |= {name: [] for name in utterances}
    else:
        for utterance in _distinct(checks.sequence(utterances, "The utterances")):
            for name, value in _readable(utterance, space).items():
                said.setdefault(name, []).append(value)
    claims = [name for name in said if name not in space.names]
    if not (claims or (space.wide and by_epsilon and not normal)):
        return None
    if claims and all(space[space.names[name]].yes_no for name in said if name in space.names):
        return _language(space, tuple(said), None)
    if not by_epsilon:
        raise InputError(
            f"A listener who assumes a speaker cannot hear the claim {claims[0]!r} beside "
            "statements of features. Write them all as claims."
        )
    if isinstance(utterances, pd.DataFrame):
        said |= {name: coding.distinct_cells(cells)[1] for name, cells in utterances.items()}
    stated = (
        frozenset({*map(f.code, said.get(f.name, ()))} - {OMITTED})
        if f.wide
        else range(len(f.values))
        for f in space
    )
    return _language(space, tuple(claims), tuple(stated))


@memoised_recently
def _language(
    space: FeatureSpace, claims: tuple[str, ...], stated: tuple[Any, ...] | None
) -> Language:
    """Slots for some claims, and before them for the `stated` values of each feature, if any."""
    slots = [Slot.of_statement(space, i, codes or {0}) for i, codes in enumerate(stated or ())]
    parsed = {text: parse_claim(text, space) for text in claims}
    slots += [Slot.of_claim(text, claim) for text, claim in parsed.items()]
    numbers = any(codes for f, codes in zip(space, stated or (), strict=False) if f.number)
    twins = twins_among(parsed)
    return Language(space, tuple(slots), overheard=True, twins=twins, has_numbers=numbers)


def _distinct(utterances: Iterable[Any]) -> Iterable[Any]:
    """The utterances, without any list of claims that has come before."""
    keys = ((wording_of(each), each) for each in utterances)
    return {i if key is None else key: each for i, (key, each) in enumerate(keys)}.values()


def _readable(utterance: Any, space: FeatureSpace) -> Mapping[str, Any]:
    """What an utterance says under each name or claim. `Language` explains a bare sentence."""
    utterance = unjoined(utterance, space)
    if isinstance(utterance, str) and not is_claim(utterance, space):
        return {}
    said = spoken(utterance, space)
    if isinstance(utterance, Mapping | pd.Series):
        for name in (name for name in said if not is_claim(name, space)):
            space.position(name)
    return said
