"""A task's arguments, as they come from Python or from Inspect's `-T`.

Inspect splits a `-T` value at every comma, and leaves a number such as 1e-3 as text.
"""

import os
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import pandas as pd

from palter._core import checks
from palter.datasets._ames import ames_sales
from palter.io.tables import read_table
from palter.models.vocabulary import Claims, Vocabulary
from palter.states.claims.parser import speaks_of
from palter.states.features import FeatureSpace
from palter.states.tables import coding


def table(given: Any) -> pd.DataFrame:
    if isinstance(given, list):
        given = ",".join(map(str, given))
    if given is None or isinstance(given, str | os.PathLike):
        return ames_sales() if given is None else read_table(given)
    given = given.frame if isinstance(given, SimpleNamespace) else given
    coding.require_frame(given, "The table")
    return given


def number(given: Any) -> Any:
    """The number that a text spells, or the list of them. Anything else is left as it is."""
    if isinstance(given, list):
        return [number(each) for each in given]
    with suppress(ValueError):
        return float(given.strip("() ")) if isinstance(given, str) else given
    return given


def claims(given: Any, space: FeatureSpace) -> Claims:
    """Any vocabulary as claims. The pieces of a claim that was split at its commas are joined."""
    if isinstance(given, Vocabulary) and not isinstance(given, Claims):
        return Claims(given.sentences)
    if not isinstance(given, list):
        return Claims(given)
    pieces, joined = list(map(str, given)), []
    whole = all(speaks_of(each, space) for each in pieces)
    while pieces:
        runs = (k for k in range(len(pieces), 1, -1) if speaks_of(",".join(pieces[:k]), space))
        length = 1 if whole else next(runs, 1)
        joined.append(",".join(pieces[:length]).strip())
        del pieces[:length]
    return Claims(joined)


def counts(budget: Any, n: Any, seed: Any) -> dict[str, Any]:
    least = {"budget": (budget, 1), "n": (n, 1), "seed": (seed, 0)}
    return {name: checks.whole(number(given), name, low) for name, (given, low) in least.items()}
