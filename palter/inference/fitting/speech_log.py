"""A log of what was said, reduced to its distinct patterns so that a fit never sees the rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.errors import InputError, unknown
from palter._core.immutable import memoised
from palter._core.tensors import distinct_rows, first_of, real, zeros
from palter._core.values import as_number, as_yes_no, is_missing
from palter.models.vocabulary import Claims
from palter.states.claims.parser import is_claim
from palter.states.completions import Completions
from palter.states.features import OMITTED, FeatureSpace
from palter.states.joints.joint import Joint
from palter.states.language import Language
from palter.states.tables import coding, column_features
from palter.states.tables.labels import aligned, blank_rows, column_for, rows_of
from palter.states.tables.utterances import encode_utterances


@dataclass(frozen=True, eq=False)
class Cases:
    """A log as codes: `who` spoke `[n]`, in which `states` `[n, feature]`, and `said` `[n, slot]`.

    A cell of a state is `OMITTED` if its truth is unknown, and is then summed over under `prior`.
    With no prior, the speaker did not know it either.
    """

    language: Language
    prior: Joint | None
    who: Tensor
    states: Tensor
    said: Tensor

    def __len__(self) -> int:
        return len(self.who)

    def __getitem__(self, which: Any) -> "Cases":
        parts = (self.who[which], self.states[which], self.said[which])
        return Cases(self.language, self.prior, *parts)

    @cached_property
    def latent(self) -> Tensor:
        """Whether each case's state has a cell that is to be summed over."""
        return (self.states == OMITTED).any(-1) & (self.prior is not None)

    @property
    def codes(self) -> Tensor:
        """A row for each case: the person, then the state, then the utterance."""
        return torch.cat([self.who[:, None], self.states, self.said], -1)

    def distinct(self) -> tuple["Cases", Tensor]:
        """The distinct cases, and the place of each case among them."""
        _, place = distinct_rows(self.codes)
        return self[first_of(place)], place

    def completed(self) -> tuple["Cases", Completions, Tensor]:
        """A case for each way to fill in each state, and its log probability given the rest."""
        ways = Completions.of(self.language.space, self.states)
        whole = Cases(self.language, None, self.who[ways.rows], ways.states, self.said[ways.rows])
        if self.prior is None:
            return whole, ways, zeros(len(whole))
        logs = ways.log_softmax(self.prior.log_weight(ways.states))
        return whole, ways, logs.where(self.latent[ways.rows], 0.0)

    def imagined(self, uniforms: Tensor) -> Tensor:
        """The states, with their unknown cells drawn from the prior. Each case uses one uniform."""
        if self.prior is None or not self.latent.any():
            return self.states
        ways, place, logs = self._unknowns
        states = self.states.clone()
        states[self.latent] = ways.states[ways.draw(logs, place, uniforms[self.latent])]
        return states

    def log_known(self) -> Tensor:
        """The prior's log weight on the known cells, for each case that has an unknown one."""
        ways, place, logs = self._unknowns
        return ways.logsumexp(logs)[place]

    @cached_property
    def _unknowns(self) -> tuple[Completions, Tensor, Tensor]:
        """The ways to fill in the distinct partial states, each case's place among those states,
        and the prior's log weight on each way.
        """
        assert self.prior is not None
        partial, place = distinct_rows(self.states[self.latent])
        ways = Completions.of(self.language.space, partial)
        return ways, place, self.prior.log_weight(ways.states)


def tally(place: Tensor, size: int) -> Tensor:
    """How many rows fall on each of `size` cases, where `place` gives each row's case."""
    return real(place.bincount(minlength=size))


@dataclass(frozen=True, eq=False)
class Tables:
    """A log as the user gave it: aligned, and with any columns of labels taken out."""

    states: pd.DataFrame
    utterances: Any
    labels: dict[str, pd.Series]

    @classmethod
    def of(cls, states: Any, utterances: Any, **labels: Any) -> "Tables":
        """Check and align a log. Each of `labels` is `None`, a column's name, or a column."""
        utterances = rows_of(utterances, "The utterances")
        if states is None:
            states = blank_rows(utterances, *labels.values())
        coding.require_frame(states, "The table of states")
        utterances = aligned(states, utterances, "utterances")
        if not len(states):
            raise InputError("The log has no rows.")
        frames = [each for each in (states, utterances) if isinstance(each, pd.DataFrame)]
        found = {k: _column(v, k, states, frames) for k, v in labels.items() if v is not None}
        taken = [label for label in labels.values() if isinstance(label, str)]
        if isinstance(utterances, pd.DataFrame):
            utterances = utterances.drop(columns=taken, errors="ignore")
        return cls(states.drop(columns=taken, errors="ignore"), utterances, found)

    @memoised
    def groups(self, label: str) -> tuple[Tensor, tuple[Hashable, ...]]:
        """Group the rows by "by" or "speaker_id": each row's group number, and the labels."""
        column = self.labels[label]
        places, cells = coding.distinct_cells(column)
        meant = coding.spellings(places, cells)
        if (empty := np.array([each is None for each in meant] + [True])[places]).any():
            raise InputError(f"{label} is empty in {coding.locate(column, empty)}. Fill it in.")
        meant = [each if isinstance(each, str) else as_number(each) for each in meant]
        names = sorted(set(meant), key=lambda each: (type(each).__name__, each))
        order = {name: place for place, name in enumerate(names)}
        return torch.tensor([order[each] for each in meant])[places], tuple(names)

    def people(self, label: str, rows: np.ndarray) -> tuple[Tensor, tuple[Hashable, ...]]:
        """Who is behind each of some rows, and those people's labels. With no labels, it is one."""
        if label not in self.labels:
            return torch.zeros(len(rows), dtype=torch.long), ()
        everyone, names = self.groups(label)
        present, who = everyone[rows].unique(return_inverse=True)
        return who, tuple(names[i] for i in present.tolist())

    def claims(self, space: FeatureSpace) -> Claims | None:
        """The vocabulary of a table of utterances whose columns are claims about these features."""
        names = list(self.utterances) if isinstance(self.utterances, pd.DataFrame) else []
        others = (name for name in names if isinstance(name, str) and name not in space.names)
        return Claims(names) if any(is_claim(name, space) for name in others) else None

    def columns(self) -> FeatureSpace:
        """Every column of the states that can be a feature of a raw table."""
        found = column_features.features_of(self.states, weighted=True, raw=True)
        return FeatureSpace.of({n: v for n, v in found.items() if not isinstance(v, str)})

    def including_numbers(self, space: FeatureSpace, counts: bool = True) -> FeatureSpace:
        """The features, with each number of the log that they lack, and perhaps each count."""
        for table in (self.states, self.utterances):
            space = space.including(coding.numbers_in(table, space), counts)
        return space

    def as_claims(self, space: FeatureSpace, claims: Claims) -> "Tables":
        """The log with a yes/no column for each claim, in the states and in what was said."""
        numbers = coding.numbers_in(self.states, space)
        language = claims._language(space.including(numbers, counts=True))
        said = coding.decode_frame(encode_utterances(self.utterances, language), language.slots)
        states = self.states
        if len(states.columns) and not holds_truths(states, claims):
            truth = language.as_seen(coding.encode_frame(states, language.space))
            coding.select(states, [language.space[i].name for i in language.kinds.scope])
            states = coding.decode_frame(truth, language.slots).set_axis(states.index)
        return Tables(states, said, self.labels)

    def cases(
        self, language: Language, prior: Joint | None, who: Tensor | None, gaps: bool = False
    ) -> Cases:
        """Encode every row. Unless `gaps` may stay, they need a `prior` to be summed over."""
        space = language.space
        if prior is None:
            try:
                states = coding.encode_states(self.states, space, gaps)
            except coding.EmptyCellsError as error:
                fix = "To sum over what is unknown, give a prior=. Or leave those rows out."
                raise InputError(f"{error.cause} {fix}") from None
        else:
            if len(self.states.columns):
                space.require_all(self.states.columns, "The table of states")
            states = coding.encode_frame(self.states, space)
        who = torch.zeros(len(states), dtype=torch.long) if who is None else who
        cases = Cases(language, prior, who, states, encode_utterances(self.utterances, language))
        if cases.latent.any() and (ruled_out := cases.log_known().isneginf()).any():
            where = coding.locate(self.states[cases.latent.numpy()], ruled_out.numpy())
            raise InputError(f"The prior rules out what is known of {where}. Widen the prior.")
        return cases


def holds_truths(states: pd.DataFrame, claims: Claims) -> bool:
    """Whether a table has a yes/no column under each claim's label."""
    cells = (cell for label in claims for cell in states[label].drop_duplicates())
    listed = all(label in states for label in claims)
    return listed and all(as_yes_no(cell) is not None or is_missing(cell) for cell in cells)


def _column(given: Any, what: str, states: pd.DataFrame, frames: Sequence[Any]) -> pd.Series:
    if isinstance(given, str):
        for frame in frames:
            if given in frame.columns:
                return frame[given]
        raise unknown("column", given, dict.fromkeys(n for frame in frames for n in frame.columns))
    return column_for(states, given, f"values of {what}")
