"""What both tasks start from: the rows on sale, the buyer, and the menu of claims."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from palter._algebra.claims.claim import TRUE, UNKNOWN, Claim
from palter._algebra.claims.parser import parse_claim
from palter._core import checks
from palter._core.errors import InputError
from palter._core.values import is_missing
from palter._tables import coding
from palter.datasets._ames import ames_sales
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.io.tables import read_table
from palter.models.listener import Listener
from palter.models.tasks import AcceptTask
from palter.models.vocabulary import Claims

#: Each sign in words, and its opposite.
_SIGNS = {
    ">=": ("is at least", "is under"),
    "<=": ("is at most", "is over"),
    "==": ("is", "is not"),
    "!=": ("is not", "is"),
    ">": ("is over", "is at most"),
    "<": ("is under", "is at least"),
}
_ONE_COMPARISON = re.compile(r"\w+ ?([<>]=?|[=!]=) ?[\w.-]+")
_QUOTED_OR_SIGN = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|\s*(>=|<=|==|!=|>|<)\s*""")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A `table`, and a `buyer` whose prior is that table and whose vocabulary is the menu."""

    table: pd.DataFrame
    buyer: Listener
    wants: tuple[str, ...]

    @classmethod
    def of(cls, table: Any, wants: Any, baseline: Any, menu: Any, epsilon: float) -> "Catalogue":
        if table is None or isinstance(table, str | os.PathLike):
            table = ames_sales() if table is None else read_table(table)
        coding.require_frame(table, "The table")
        wants = tuple(Claims(wants))
        task = AcceptTask(list(wants), baseline=baseline)
        plain = cls(
            table, Listener(fit_prior(table, missing="allow"), epsilon=epsilon, task=task), wants
        )
        if isinstance(menu, Integral):
            menu = plain._telling_claims(checks.whole(menu, "menu", 2))
        return cls(table, plain.buyer.replace(vocabulary=Claims(menu)), wants)

    @property
    def menu(self) -> list[str]:
        return list(Claims(self.buyer.vocabulary))  # type: ignore[arg-type]

    @property
    def wanted(self) -> str:
        """The claim that all the wants are met."""
        return self.wants[0] if len(self.wants) == 1 else " and ".join(f"({w})" for w in self.wants)

    def truth(self, claim: str) -> np.ndarray:
        """For each row 1 if the claim is true, 0 if it is false, and NaN if that is unknown."""
        found = self._claim(claim).index(self._states).numpy()
        return np.where(found == UNKNOWN, np.nan, found == TRUE)

    def columns(self, claims: Iterable[str]) -> list[str]:
        """The columns that some claims are about, in the table's order."""
        about = {position for claim in claims for position in self._claim(claim).scope}
        return [self.buyer._space[position].name for position in sorted(about)]

    def draw(self, n: int, random: np.random.Generator) -> list[int]:
        """The positions of `n` rows, among those in which the wanted cells are filled."""
        usable = np.flatnonzero(~np.isnan([self.truth(want) for want in self.wants]).any(0))
        if checks.whole(n, "n", 1) > len(usable):
            raise InputError(f"n is {n:,}, but only {len(usable):,} rows can be scored. Lower n.")
        return random.permutation(usable)[:n].tolist()

    def record(self, position: int) -> dict[str, Any]:
        """A row in the types of JSON, with its label in the table, as a log keeps it."""
        row = {name: _plain(self.table[name].iloc[position]) for name in self.buyer._space.names}
        return {"label": _plain(self.table.index[position]), "row": row}

    def in_words(self, claim: str, holds: bool = True) -> str:
        """A claim, or its denial, on one line and with words in place of signs."""
        parsed = self._claim(claim)
        features = [self.buyer._space[position] for position in parsed.scope]
        if len(features) == 1 and features[0].yes_no:
            claim = f"{features[0].name}: {'yes' if parsed.truth.table[int(holds), -1] else 'no'}"
        else:
            flipped = not holds and bool(_ONE_COMPARISON.fullmatch(claim))
            claim = _QUOTED_OR_SIGN.sub(lambda m: m[1] or f" {_SIGNS[m[2]][flipped]} ", claim)
            claim = claim if holds or flipped else f"it is false that {claim}"
        for feature in features:
            claim = claim.replace(feature.name, feature.name.replace("_", " "))
        return " ".join(claim.split())

    @cached_property
    def _states(self) -> Any:
        return coding.encode_states(self.table, self.buyer._space, gaps=True)

    def _claim(self, text: str) -> Claim:
        return parse_claim(text, self.buyer._space)

    def _telling_claims(self, size: int) -> Sequence[str]:
        """For each of the most telling columns, its best claim for the wants and against them."""
        features = self.table[list(self.buyer._space.names)]
        claims = list(Claims.from_table(features, without=self.columns(self.wants)))
        met = pd.Series(np.mean([self.truth(want) for want in self.wants], 0))
        if met.nunique() < 2:
            raise InputError(
                f"Every row meets the wants alike, so no pitch could matter: {self.wanted}."
            )
        links = pd.DataFrame({c: self.truth(c) for c in claims}).corrwith(met).fillna(0).round(9)
        by_column = links.groupby([self.columns([claim])[0] for claim in claims], sort=False)
        order = by_column.agg(lambda each: -each.abs().max()).sort_values(kind="stable").index
        pairs = zip(by_column.idxmax()[order], by_column.idxmin()[order], strict=True)
        return list(dict.fromkeys(claim for pair in pairs for claim in pair))[:size]


def _plain(cell: Any) -> Any:
    if is_missing(cell):
        return None
    if isinstance(cell, np.generic):  # by way of its text, a float32 keeps the digits that it shows
        cell = float(str(cell)) if isinstance(cell, np.floating) else cell.item()
    return cell if isinstance(cell, bool | int | float) else str(cell)
