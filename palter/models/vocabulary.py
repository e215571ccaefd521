"""What may be said in place of statements of features: sentences, or claims."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.calls import memoised_for_call
from palter._core.errors import InputError, listing, warn
from palter._core.immutable import FrozenDict, Immutable
from palter.states.claims.claim import claim_of_function, twins_among
from palter.states.claims.parser import claim_in, speaks_of
from palter.states.claims.proposals import propose, restates, why_unclaimed
from palter.states.features import FeatureSpace, State
from palter.states.language import Language, Slot
from palter.states.tables import coding
from palter.states.tables.column_features import features_of, reasons


class Vocabulary(Immutable):
    """Sentences that can be said in place of statements of features, and when each is true.

    Args:
        sentences: `{sentence: function}`, where `function(state)` says whether the sentence is
            true.

    Example:
        >>> import palter as pt
        >>> words = pt.Vocabulary({"It has a virtue": lambda s: s["big"] or s["quiet"]})
        >>> prior = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> listener = pt.Listener(prior, epsilon=0, vocabulary=words)
        >>> round(pt.posterior(listener, "It has a virtue").prob({"big": True}), 3)
        0.667
    """

    def __init__(self, sentences: Mapping[str, Callable[[State], bool]]) -> None:
        given = checks.mapping(sentences, "A vocabulary", "{'It is big': lambda s: s['large']}")
        if not given:
            raise InputError("A vocabulary needs at least one sentence.")
        for sentence, truth in given.items():
            if not isinstance(sentence, str) or not sentence.strip():
                raise InputError(f"A sentence must be non-empty text, not {sentence!r}.")
            checks.function(truth, f"The truth condition of {sentence!r}")
        self.sentences = FrozenDict(given)

    def __repr__(self) -> str:
        return f"Vocabulary({listing(self.sentences, 4)})"

    @memoised_for_call
    def _language(self, space: FeatureSpace) -> Language:
        claims = {text: claim_of_function(f, space, text) for text, f in self.sentences.items()}
        return Language(space, (Slot.of_sentences(space, claims),))


class Claims(Vocabulary):
    """A vocabulary in which a speaker asserts, denies or omits each claim.

    A claim is text such as `price < 200000`, `20 <= mpg < 30`, `building in (duplex, terrace)`,
    `not quiet`, `price / living_area < 110` or `quiet and rooms > bedrooms + 3`. It is parsed, and
    never evaluated. An utterance is `{label: True or False}`, or a list of the labels asserted.
    Claims that state one fact, such as `x < 1` and `x >= 1`, count as one statement.

    Args:
        claims: A list of claims, each of which is its own label, or `{label: claim}`. A labelled
            claim may also be a function that says whether it is true of a state.

    Example:
        >>> import palter as pt
        >>> prior = pt.fit_prior(pt.datasets.ames_sales(), missing="allow")
        >>> claims = pt.Claims({"two baths": "bathrooms >= 2"})
        >>> buyer = pt.Listener(prior, epsilon=0.1, vocabulary=claims)
        >>> round(pt.posterior(buyer, ["two baths"]).prob("living_area >= 1500"), 3)
        0.65
    """

    claims: Mapping[str, Any]
    #: Whether claims that state one fact share a slot. In files of earlier releases they do not.
    _merges = False

    def __init__(self, claims: Iterable[str] | Mapping[str, str | Callable[[State], bool]]) -> None:
        if isinstance(claims, Claims):
            claims = claims.claims
        if not isinstance(claims, Mapping):
            listed = [claims] if isinstance(claims, str) else checks.sequence(claims, "claims")
            claims = {text: text for text in checks.distinct(map(_text, listed), "claim")}
        if not claims:
            raise InputError("Give at least one claim, such as 'price < 200000'.")
        checked = {_text(label): c if callable(c) else _text(c) for label, c in claims.items()}
        self.claims = FrozenDict(checked)
        self._merges = True

    @classmethod
    def from_table(cls, table: pd.DataFrame, *, without: Iterable[str] = ()) -> "Claims":
        """The claims that a seller might make about a table's rows.

        A column with an order gets round thresholds near its quartiles, in both directions. One
        that is not a measurement gets each value that fills at least 5% of it, and a yes/no column
        is claimed both ways. Codes and postcodes get no thresholds. A warning names each column
        that gets no claim, such as an id, dates or survey weights, with the reason.

        Args:
            table: A row for each case.
            without: Columns to leave out, such as those that the listener wants. A rank or a
                rescaled copy of one goes with it.

        Example:
            >>> import palter as pt
            >>> sales = pt.datasets.ames_sales()
            >>> list(pt.Claims.from_table(sales[["price", "quiet"]], without=["quiet"]))[:3]
            ['price >= 130000', 'price < 130000', 'price >= 160000']
        """
        coding.require_frame(table, "The table")
        unwanted = coding.select(table, [without] if isinstance(without, str) else without).columns
        found = features_of(coding.select(table, None), raw=True)
        named = {name: values for name, values in found.items() if isinstance(name, str) and name}
        features = {n: v for n, v in named.items() if not isinstance(v, str) and len(v) > 1}
        texts: list[str] = []
        skipped = {n: why for n, why in found.items() if isinstance(why, str) and n not in unwanted}
        if features:
            space = FeatureSpace.of(features)
            codes = (coding.encode_column(table[each.name], each).numpy() for each in space)
            columns = dict(enumerate(codes))
            left_out = [space.names[name] for name in unwanted if name in space.names]
            texts, unclaimed = proposed_claims(space, columns, left_out)
            skipped |= unclaimed
        if not texts:
            causes = reasons(skipped)
            raise InputError(f"No column is left to make a claim about{causes and ': '}{causes}.")
        warn_unclaimed(skipped)
        return cls(texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.claims)

    def __len__(self) -> int:
        return len(self.claims)

    def __repr__(self) -> str:
        return f"Claims({listing(self.claims, 4)})"

    @memoised_for_call
    def _language(self, space: FeatureSpace) -> Language:
        """Yes/no features named by the labels may stand in for the features that are claimed of."""
        renamed = {c: name for name, c in self.claims.items() if isinstance(c, str) and c != name}
        labelled = list(space.names) == list(self.claims) and all(f.yes_no for f in space)
        if labelled and not any(speaks_of(text, space) for text in renamed):
            return Language(space)
        parsed = {label: claim_in(space, c, label) for label, c in self.claims.items()}
        # A user's function is never called to find out whether it has a twin.
        texts = {label: c for label, c in parsed.items() if isinstance(self.claims[label], str)}
        twins = twins_among(texts) if self._merges else {}
        slots = (Slot.of_claim(label, c) for label, c in parsed.items() if label not in twins)
        labels = {c: n for c, n in renamed.items() if c not in self.claims}
        return Language(space, tuple(slots), labels, twins=twins)


def proposed_claims(
    space: FeatureSpace, columns: Mapping[int, np.ndarray], without: Collection[int] = ()
) -> tuple[list[str], dict[str, str]]:
    """The claims about columns of codes, by position, and the reason for each that gets none.

    The columns `without` get none, and nor does any that restates one of them.
    """
    texts, unclaimed = list[str](), {}
    for i in (i for i in columns if i not in without):
        same = [space[j].name for j in without if restates(space, {i: columns[i], j: columns[j]})]
        texts += (found := [] if same else propose(space, i, columns[i]))
        if not found:
            why = f"restates {listing(same)}" if same else why_unclaimed(space[i], columns[i])
            unclaimed[space[i].name] = why
    return texts, unclaimed


def warn_unclaimed(causes: Mapping[str, str]) -> None:
    if causes:
        warn(f"Some columns get no claim: {reasons(causes)}.")


def _text(text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(
            f"A claim or its label is text such as 'price < 200000', not {checks.brief(text)}."
        )
    return str(text)


def optional_vocabulary(vocabulary: Any) -> Vocabulary | None:
    """Check a `vocabulary=` argument. A plain mapping of sentences will do."""
    if vocabulary is None or isinstance(vocabulary, Vocabulary):
        return vocabulary
    if isinstance(vocabulary, list | tuple):
        raise InputError("For a vocabulary of claims, write vocabulary=Claims([...]).")
    return Vocabulary(vocabulary)


def language_of(space: FeatureSpace, vocabulary: Vocabulary | None) -> Language:
    return Language(space) if vocabulary is None else vocabulary._language(space)
