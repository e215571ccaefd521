"""The results of `fit_speaker`."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.errors import InputError, unknown, warn_unused
from palter._core.immutable import memoised
from palter.inference.fitting.by_condition import Fits
from palter.inference.fitting.fit import Fit, in_blocks, log_predictive
from palter.inference.fitting.parameters import pick
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speakers.pooling import (
    personal_sites,
    pooled_variables,
)
from palter.inference.fitting.speech_log import Cases, Tables
from palter.inference.sampling.density import Sites
from palter.inference.sampling.run import Run, Variable
from palter.models.draws import Draws
from palter.models.priors.prior import Prior
from palter.models.speakers.population import SpeakerPopulation
from palter.models.speakers.speaker import Speaker
from palter.states.language import Utterance

Utterances: TypeAlias = pd.DataFrame | Iterable[Utterance]

#: `.speaker` has as many members as this many probabilities allow, within these bounds.
_ROOM, _FEWEST, _MOST = 20_000_000, 20, 200


class SpeakerFit(Fit):
    """A posterior over speakers. `fit_speaker` builds it.

    With `speaker_id=`, `.speaker` and `.draws` stand for a new person from the same group.

    Args:
        family: The kind of speaker that was fitted.
        run: The posterior draws of its parameters.
        prior: The prior under which unknown states were summed over, if any.
        patterns: The log's distinct rows, as codes for the person, the state and the utterance.
        place: Which pattern each row of the log has.
        rows: The labels of the log's rows, or `None` if they go by position.
        speaker_ids: The people in the log, if it told them apart.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> states = pd.DataFrame({"quiet": [False] * 200 + [True] * 200})
        >>> said = pd.DataFrame({"quiet": [False] * 140 + [True] * 260})
        >>> fit = pt.fit_speaker(states, said, "channel")
        >>> round(fit.speaker.prob({"quiet": False}, {"quiet": True}), 1)  # 60 lies in 200
        0.3
        >>> fit.draws(20)
        Draws(20 × ChannelSpeaker)
    """

    _observed = "said"

    def __init__(
        self,
        family: Family,
        run: Run,
        prior: Prior | None,
        patterns: np.ndarray,
        place: np.ndarray,
        rows: np.ndarray | None,
        speaker_ids: Iterable[Hashable],
    ) -> None:
        self.family, self.run, self.prior = family, run, prior
        self.patterns, self.place, self.rows = patterns, place, rows
        self.speaker_ids = tuple(speaker_ids)

    @property
    def speaker(self) -> SpeakerPopulation:
        """The posterior as a population of its draws, for use as the real or assumed speaker."""
        return self._population(-1)

    def speaker_of(self, speaker_id: Hashable) -> SpeakerPopulation:
        """The posterior for one of the people in the log, as a population of its draws.

        Args:
            speaker_id: One of the labels that `fit_speaker` was given as `speaker_id`.
        """
        return self._population(self._person(speaker_id))

    def draws(self, n: int = 100, *, speaker_id: Hashable = None) -> Draws[Speaker]:
        """Speakers drawn from the posterior, which give a sweep a `draw` dimension.

        Args:
            n: How many, up to the number of draws in the fit.
            speaker_id: The person in the log whom they stand for. By default, a new person.
        """
        return Draws(self._speakers(n, -1 if speaker_id is None else self._person(speaker_id)))

    def log_likelihood(
        self, states: pd.DataFrame | None, utterances: Utterances, *, speaker_id: Any = None
    ) -> pd.Series:
        """ln P(utterance | state) of each row, averaged over the posterior as a probability.

        Args:
            states: The states, as for `fit_speaker`. Rows held out of the fit test it fairly.
            utterances: What was said in each.
            speaker_id: Who spoke, as a column's name or a label for each row. A row whose speaker
                is not given, or was not in the log, counts as from a new person.
        """
        tables = Tables.of(states, utterances, speaker_id=speaker_id)
        return self._score(tables, np.arange(len(tables.states))).set_axis(tables.states.index)

    def _score(self, tables: Tables, rows: np.ndarray) -> pd.Series:
        """The log likelihood of some new rows. Anyone who was not in the log is a new person."""
        known = {name: person for person, name in enumerate(self.speaker_ids)}
        who = torch.full((len(tables.states),), len(known))
        if "speaker_id" in tables.labels:
            if not known:
                warn_unused("speaker_id", "this fit was made without one, and has one speaker")
            places, names = tables.groups("speaker_id")
            who = torch.tensor([known.get(name, len(known)) for name in names])[places]
        cases, place = self.family.cases(tables, self.prior, who)[rows].distinct()
        logs = log_predictive(self.family.log_likelihood(cases), self._people)
        return pd.Series(logs[place].numpy(), name="log_likelihood")

    def _person(self, speaker_id: Hashable) -> int:
        if not self.speaker_ids:
            raise InputError("This fit has only one speaker. Fit with speaker_id= to get several.")
        if speaker_id not in self.speaker_ids:
            raise unknown("speaker", speaker_id, self.speaker_ids)
        return self.speaker_ids.index(speaker_id)

    def _speakers(self, n: int, person: int) -> list[Speaker]:
        return [self.family.speaker(pick(self._people, i, person)) for i in self.run.spaced(n)]

    @memoised
    def _population(self, person: int) -> SpeakerPopulation:
        n = min(max(_ROOM // self.family.table_size(), _FEWEST), _MOST, self.run.total)
        family, n = self.family, n // 10 * 10
        sites = pick(self._people, self.run.spaced(n), person)
        if (likelihood := family.speech(sites)) is None:
            return SpeakerPopulation._of_particles(self._speakers(n, person))
        return SpeakerPopulation._of_batch(likelihood, lambda i: family.speaker(pick(sites, i)))

    @property
    @memoised
    def _cases(self) -> Cases:
        language, patterns = self.family.language, torch.tensor(self.patterns).long()
        who, states, said = patterns.split([1, len(language.space), len(language.slots)], -1)
        prior = self.family.joint(self.prior, language.space)
        return Cases(language, prior, who[:, 0], states, said)

    @property
    @memoised
    def _people(self) -> Sites:
        return personal_sites(self.run.tensors())

    def _variables(self) -> dict[str, Variable]:
        return pooled_variables(self.run.tensors(), self.family.report, "speaker", self.speaker_ids)

    def _watched(self) -> dict[str, Variable]:
        watched = {*self.run.sites, "appeal"}
        return {name: each for name, each in self._variables().items() if name in watched}

    def _log_likelihoods(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        needed, place = np.unique(self.place[rows], return_inverse=True)
        score = self.family.log_likelihood(self._cases[needed.astype(np.int64)])
        return torch.cat(list(in_blocks(score, self._people, draws))).numpy()[:, place]

    def _cases_of(self, rows: np.ndarray) -> Cases:
        return self._cases[self.place[rows].astype(np.int64)]

    def _columns(self) -> dict[str, list[Any]]:
        return {"about": list(self.family.language.slots.names)}

    def _data(self, rows: np.ndarray) -> np.ndarray:
        """The position of each stated value, and −1 for an omission."""
        return self._cases.said.numpy().astype(np.int16)[self.place[rows]]

    def _simulator(self, rows: np.ndarray) -> Callable[[int, Tensor], Tensor]:
        cases, simulate = self._cases_of(rows), self.family.simulate
        return lambda number, uniforms: simulate(pick(self._people, number), cases, uniforms).said

    def _title(self) -> str:
        people = f" by {len(self.speaker_ids):,} speakers" * bool(self.speaker_ids)
        return f"The {self.family.name!r} family, fitted to {len(self.place):,} rows{people}"


class SpeakerFits(Fits[SpeakerFit]):
    """A mapping from each condition to its own `SpeakerFit`. `fit_speaker(by=...)` builds it.

    Args:
        fits: The fit for each condition.
        condition: For each row of the log, the position of its condition among `fits`.
        rows: The labels of the log's rows, or `None` if they go by position.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> states = pd.DataFrame({"quiet": [False, True] * 200})
        >>> said = pd.DataFrame({"quiet": [False, True] * 100 + [True, True] * 100})
        >>> pay = ["salary"] * 200 + ["commission"] * 200
        >>> fits = pt.fit_speaker(states, said, "channel", by=pay)
        >>> lie = {"quiet": False}, {"quiet": True}
        >>> {name: round(fit.speaker.prob(*lie), 1) for name, fit in fits.items()}
        {'commission': 1.0, 'salary': 0.0}
    """

    def log_likelihood(
        self,
        states: pd.DataFrame | None,
        utterances: Utterances,
        *,
        by: Any,
        speaker_id: Any = None,
    ) -> pd.Series:
        """ln P(utterance | state) of each row, under the fit for its condition.

        Args:
            states: The states, as for `fit_speaker`.
            utterances: What was said in each.
            by: Each row's condition, as a column's name or a label for each row.
            speaker_id: Who spoke, as for `SpeakerFit.log_likelihood`.
        """
        tables = Tables.of(states, utterances, by=by, speaker_id=speaker_id)
        return self._by_condition(tables, lambda fit, rows: fit._score(tables, rows))
