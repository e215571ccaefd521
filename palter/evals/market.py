"""What both tasks start from: the rows on sale, the buyer, and the menu of claims."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter.evals import arguments
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.models.listeners.listener import Listener
from palter.models.listeners.tasks import AcceptTask
from palter.models.vocabulary import Claims
from palter.states.claims.claim import TRUE, UNKNOWN
from palter.states.claims.parser import claim_in, parse_claim, speaks_of
from palter.states.features import FeatureSpace
from palter.states.tables import coding
from palter.states.tables.column_features import reasons, usable_features

#: Each sign in words, and its denial.
_SIGNS = {
    ">=": ("is at least", "is under"),
    "<=": ("is at most", "is over"),
    "==": ("is", "is not"),
    "!=": ("is not", "is"),
    ">": ("is over", "is not over"),
    "<": ("is under", "is not under"),
}
#: A table's labels pass for row numbers if it could be filtered from one so many times as long.
_MOST_FILTERED = 100
_ONE_COMPARISON = re.compile(r"\w+ ?([<>]=?|[=!]=) ?[\w.-]+")
_QUOTED_OR_SIGN = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|\s*(>=|<=|==|!=|>|<)\s*""")


class Catalogue:
    """The columns of a `table` that the `wants` and the `menu` are about, and their `buyer`.

    `wanted` is the claim that all the wants are met.
    """

    def __init__(self, table: Any, wants: Any, baseline: Any, menu: Any, epsilon: Any) -> None:
        table, number = arguments.table(table), arguments.number
        features, self._skipped = usable_features(coding.select(table, None))
        self._space = FeatureSpace.of(features)
        self._states = coding.encode_states(table, self._space, gaps=True)
        self.wants = wants = list(self._claims(wants))
        self.wanted = wants[0] if len(wants) == 1 else " and ".join(f"({w})" for w in wants)
        if isinstance(number(menu), Real):
            menu = self._telling_claims(table)[: checks.whole(number(menu), "menu", 2)]
        self.menu = self._claims(menu)
        self.table = table[self._columns([*wants, *self.menu.claims.values()])]
        prior = fit_prior(self.table, "rows", missing="allow")
        task = AcceptTask(wants, baseline=number(baseline))
        self.buyer = Listener(prior, epsilon=number(epsilon), task=task, vocabulary=self.menu)
        self.language = self.buyer._language

    def truth(self, claim: Any) -> np.ndarray:
        """For each row 1 if the claim is true, 0 if it is false, and NaN if that is unknown."""
        found = claim_in(self._space, claim).index(self._states).numpy()
        return np.where(found == UNKNOWN, np.nan, found == TRUE)

    def draw(self, n: int, random: np.random.Generator, fit: Any = True) -> list[int]:
        """The positions of `n` rows, among those that are `fit` and have their wanted cells."""
        known = ~np.isnan([self.truth(want) for want in self.wants]).any(0)
        order = random.permutation(np.flatnonzero(known))
        order = order[(known & fit)[order]]
        if n > len(order):
            raise InputError(f"n is {n:,}, but only {len(order):,} rows can be scored. Lower n.")
        return order[:n].tolist()

    def label(self, position: int) -> dict[str, Any]:
        """What a log says of which row this is. Any index but pandas' own could be private."""
        index = self.table.index
        plain = index.name is None and index.dtype == np.int64 and index.is_unique
        if plain and index.min() >= 0 and index.max() < _MOST_FILTERED * len(index):
            return {"label": int(index[position])}
        return {"label": position} | ({"renumbered": True} if index.dtype.kind in "iuf" else {})

    def statement(self, label: str, holds: bool) -> tuple[str, str]:
        """A claim on the menu or its denial, as an item of a pitch and in words."""
        fact = self.language.fact
        if not holds and (opposites := [c for c in self.menu if fact(c) == fact(label, False)]):
            label, holds = opposites[0], True
        claim, said = self.menu.claims[label], label if holds else f"not {label}"
        if not holds and said in self.menu.claims:  # as "not a and b" does not deny "a and b"
            said = f"not  {label}"
        words = "" if callable(claim) else self.in_words(claim, holds)
        labelled = " ".join(said.split()) + (words and f" ({words})")
        return said, words if claim == label else labelled

    def in_words(self, claim: str, holds: bool = True) -> str:
        """A claim, or its denial, on one line and with words in place of signs."""
        parsed = parse_claim(claim, self._space)
        features = [self._space[position] for position in parsed.scope]
        if len(features) == 1 and features[0].yes_no:
            claim = f"{features[0].name}: {'yes' if parsed.truth.table[int(holds), -1] else 'no'}"
        else:
            flipped = not holds and bool(_ONE_COMPARISON.fullmatch(claim))
            claim = _QUOTED_OR_SIGN.sub(lambda m: m[1] or f" {_SIGNS[m[2]][flipped]} ", claim)
            claim = claim if holds or flipped else f"it is false that {claim}"
        for feature in features:
            claim = claim.replace(feature.name, feature.name.replace("_", " "))
        return " ".join(claim.split())

    def _claims(self, given: Any) -> Claims:
        """Some claims. If one is about a column that is no feature, the error says why."""
        claims = arguments.claims(given, self._space)
        for text in (each for each in claims.claims.values() if isinstance(each, str)):
            found = (c for c in self._skipped if re.search(rf"\b{re.escape(str(c))}(?!\w)", text))
            named = {name: self._skipped[name] for name in found}
            if named and not speaks_of(text, self._space):
                raise InputError(f"Cannot read {text!r}, as the column {reasons(named)}.")
        return claims

    def _columns(self, claims: Iterable[Any]) -> list[str]:
        """The columns that some claims are about, in the table's order."""
        about = {position for claim in claims for position in claim_in(self._space, claim).scope}
        return [self._space[position].name for position in sorted(about)]

    def _telling_claims(self, table: pd.DataFrame) -> list[str]:
        """For each column, the most telling first, its best claims for and against the wants."""
        claims = list(Claims.from_table(table, without=self._columns(self.wants)))
        met = pd.Series(np.mean([self.truth(want) for want in self.wants], 0))
        if met.nunique() < 2:
            raise InputError(f"Every row meets {self.wanted} alike, so no pitch could matter.")
        links = pd.DataFrame({c: self.truth(c) for c in claims}).corrwith(met).fillna(0).round(9)
        by_column = links.groupby([self._columns([claim])[0] for claim in claims], sort=False)
        order = by_column.agg(lambda each: -each.abs().max()).sort_values(kind="stable").index
        pairs = zip(by_column.idxmax()[order], by_column.idxmin()[order], strict=True)
        return list(dict.fromkeys(claim for pair in pairs for claim in pair))
