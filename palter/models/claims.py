"""Claims about single features, as a vocabulary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import pandas as pd

from palter._algebra.claim_slots import ClaimSlots, Overheard
from palter._algebra.claims.parser import is_claim, speaks_of
from palter._algebra.claims.proposals import propose
from palter._algebra.features import FeatureSpace
from palter._algebra.language import Language, Statements, spoken
from palter._core import checks
from palter._core.errors import InputError, listing
from palter._core.immutable import FrozenDict, memoised
from palter._tables import coding
from palter._tables.column_features import features_of, reasons
from palter.models.vocabulary import Vocabulary


class Claims(Vocabulary):
    """A vocabulary in which a speaker asserts, denies or omits each claim.

    A claim is text about one feature: `price < 200000`, `20 <= mpg < 30`, `building in (duplex,
    terrace)`, `quiet` or `not quiet`. It is parsed, and never evaluated. An utterance is
    `{label: True or False}`, or a list of the labels that are asserted.

    Args:
        claims: A list of claims, each of which is its own label, or `{label: claim}`.

    Example:
        >>> import palter as pt
        >>> prior = pt.fit_prior(pt.datasets.ames_sales(), missing="allow")
        >>> claims = pt.Claims({"two baths": "bathrooms >= 2"})
        >>> buyer = pt.Listener(prior, epsilon=0.1, vocabulary=claims)
        >>> round(pt.posterior(buyer, ["two baths"]).prob("living_area >= 1500"), 3)
        0.65
    """

    claims: Mapping[str, str]

    def __init__(self, claims: Iterable[str] | Mapping[str, str]) -> None:
        if isinstance(claims, Claims):
            claims = claims.claims
        if not isinstance(claims, Mapping):
            listed = [claims] if isinstance(claims, str) else checks.sequence(claims, "claims")
            claims = {text: text for text in checks.distinct(map(_text, listed), "claim")}
        if not claims:
            raise InputError("Give at least one claim, such as 'price < 200000'.")
        self.claims = FrozenDict({_text(label): _text(text) for label, text in claims.items()})

    @classmethod
    def from_table(cls, table: pd.DataFrame, *, without: Iterable[str] = ()) -> "Claims":
        """The claims that a seller might make about a table's rows.

        A column with an order gets round thresholds near its quartiles, in both directions. One
        that is not a measurement gets each value that fills at least 5% of it, and a yes/no column
        is claimed both ways. A column that is no feature, such as an id, is skipped.

        Args:
            table: A row for each case.
            without: Columns to leave out, such as those that the listener wants.

        Example:
            >>> import palter as pt
            >>> sales = pt.datasets.ames_sales()
            >>> list(pt.Claims.from_table(sales[["price", "quiet"]], without=["quiet"]))[:3]
            ['price >= 130000', 'price < 130000', 'price >= 160000']
        """
        coding.require_frame(table, "The table")
        unwanted = coding.select(table, [without] if isinstance(without, str) else without).columns
        found = features_of(table, raw=True)
        features = {
            name: values
            for name, values in found.items()
            if isinstance(name, str) and name and not isinstance(values, str) and len(values) > 1
        }
        texts = []
        for position, feature in enumerate(space := FeatureSpace.of(features) if features else ()):
            if feature.name not in unwanted:
                codes = coding.encode_column(table[feature.name], feature).numpy()
                texts += propose(cast(FeatureSpace, space), position, codes)
        if not texts:
            causes = reasons({name: why for name, why in found.items() if isinstance(why, str)})
            raise InputError(f"No column is left to make a claim about{causes and ': '}{causes}.")
        return cls(texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.claims)

    def __len__(self) -> int:
        return len(self.claims)

    def __repr__(self) -> str:
        return f"Claims({listing(self.claims, 4)})"

    @memoised
    def _language(self, space: FeatureSpace) -> Language:
        """Yes/no features named by the labels may stand in for the features that are claimed of."""
        if list(space.names) == list(self.claims) and all(feature.yes_no for feature in space):
            renamed = (text for label, text in self.claims.items() if text != label)
            if not any(speaks_of(text, space) for text in renamed):
                return Statements(space)
        return ClaimSlots.of(space, self.claims)


def _text(text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(
            f"A claim or its label is text such as 'price < 200000', not {checks.brief(text)}."
        )
    return str(text)


class Hearsay(Vocabulary):
    """The stand-in vocabulary of a listener who has none: just what it is about to hear.

    `said` holds all that is said under each feature's name or claim's text. With `stating`, those
    under a name are statements of that feature.
    """

    def __init__(self, said: Mapping[str, Sequence[Any]], stating: bool) -> None:
        self.said, self.stating = FrozenDict(said), stating

    @classmethod
    def of(
        cls, space: FeatureSpace, utterances: Any, asked: Iterable[str], by_epsilon: bool
    ) -> "Hearsay | None":
        """The vocabulary for a list or a table of utterances, or `None` if statements will do."""
        said: dict[str, list[Any]] = {name: [] for name in asked}
        if isinstance(utterances, pd.DataFrame):
            coding.require_frame(utterances, "The table of utterances")
            said |= {name: [] for name in utterances}
        else:
            for utterance in checks.sequence(utterances, "The utterances"):
                for name, value in _readable(utterance, space).items():
                    said.setdefault(name, []).append(value)
        claims = [name for name in said if name not in space.names]
        stated = [space[space.names[name]] for name in said if name in space.names]
        if not (claims or (space.wide and by_epsilon)):
            return None
        if isinstance(utterances, pd.DataFrame):
            said |= {name: coding.distinct_cells(cells)[1] for name, cells in utterances.items()}
        stating = not claims or not all(feature.yes_no for feature in stated)
        if stating and not by_epsilon:
            raise InputError(
                f"A listener who assumes a speaker cannot hear the claim {claims[0]!r} beside "
                "statements of features. Write them all as claims."
            )
        return cls(said, stating)

    def __repr__(self) -> str:
        return f"Hearsay({listing(self.said, 4)})"

    @memoised
    def _language(self, space: FeatureSpace) -> Overheard:
        return Overheard.hearing(space, self.said, self.stating)


def _readable(utterance: Any, space: FeatureSpace) -> Mapping[str, Any]:
    """What an utterance says under each name or claim. `Statements` explains a bare sentence."""
    if isinstance(utterance, str) and not is_claim(utterance, space):
        return {}
    said = spoken(utterance, space)
    if isinstance(utterance, Mapping | pd.Series):
        for name in (name for name in said if not is_claim(name, space)):
            space.position(name)
    return said
