"""The checked arguments that the verbs about a log of pitches share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, listing
from palter.inference.fitting.priors.row_weights import weights_of
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.priors.fit_record import FitRecord
from palter.models.priors.prior import Prior
from palter.models.vocabulary import Claims
from palter.regret.coded_table import CodedTable, Refit
from palter.regret.expectation import World
from palter.regret.given import given_rows
from palter.regret.resampling.splits import Split
from palter.regret.rewards import Reward, one_reward
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED
from palter.states.tables import coding
from palter.states.tables.labels import aligned, rows_of
from palter.states.tables.utterances import encode_utterances

#: The claims that could have been made.
Pool = Claims | Iterable[str] | Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Log:
    """A log's `[row, slot]` codes, and the listener who is ready to hear them.

    `topics` are the features and claims that could have been spoken of, if nothing else says.
    """

    listener: Listener
    said: Tensor
    topics: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class CauseSettings:
    """`listener` is bound to the numbers of the table and of the world.

    `claims` are texts or labels that it can hear. `whole` holds the table, the prior and the world.
    """

    listener: Listener
    claims: tuple[str, ...] | None
    whole: Split
    reward: str | Reward
    seed: int

    @classmethod
    def of(
        cls,
        listener: Listener,
        frame: pd.DataFrame,
        claims: Pool,
        world: World,
        reward: str | Reward | None,
        seed: int | None,
        weights: Any = None,
    ) -> "CauseSettings":
        checks.instance(listener, Listener, "listener")
        if not len(frame):
            raise InputError("The table has no rows.")
        if world is not None and not isinstance(world, pd.DataFrame):
            checks.instance(world, Prior, "world", "A table of states will also do.")
        prior, (listener, texts) = listener.prior, _hearing(listener, claims)
        listener = bind(bind(listener, world=world), world=frame)
        if isinstance(world, pd.DataFrame):
            if not len(world):
                raise InputError("The world's table has no rows.")
            rows = CodedTable.read(world, listener._space, prior).counted
            world = Refit(prior, FitRecord("rows", 0.0, None, ())).prior(rows)
        table = CodedTable.read(frame, listener._space, prior, world)
        if weights is not None:
            table = CodedTable.of(table.space, table.states, weights_of(frame, weights))
        whole = Split.of(table, prior, world)
        settings = cls(listener, texts, whole, one_reward(listener, reward), checks.seed(seed))
        if not len(given_rows(settings.scorer, frame)[0]):
            raise InputError("The table has no row that can be scored.")
        return settings

    @property
    def attrs(self) -> dict[str, Any]:
        return {"reward": getattr(self.reward, "name", self.reward), "seed": self.seed}

    @cached_property
    def scorer(self) -> Scorer:
        """A scorer for silence, which serves for all that does not depend on what is said."""
        return Scorer.of(bind(self.listener, said=[{}]), self.reward, "auto")

    def log(self, frame: pd.DataFrame, utterances: Any, what: str = "utterances") -> Log:
        """What was said about each row of the table."""
        coding.require_frame(frame, "The table")
        utterances = aligned(frame, rows_of(utterances, f"The {what}"), what)
        listener = bind(self.listener, said=utterances)
        said = encode_utterances(utterances, listener._language)
        spoken = zip(listener._language.slots.names, (said != OMITTED).any(0), strict=True)
        return Log(listener, said, tuple(name for name, ever in spoken if ever))


def _hearing(listener: Listener, claims: Pool) -> tuple[Listener, tuple[str, ...] | None]:
    """A listener who can hear these claims, and the texts or labels by which it knows them."""
    if claims is None:
        return listener, None
    given, own = Claims(claims).claims, listener.vocabulary
    if own is None:
        labelled = any(label != claim for label, claim in given.items())
        return listener.replace(vocabulary=Claims(given)) if labelled else listener, tuple(given)
    known = own.claims if isinstance(own, Claims) else own.sentences
    labels = {claim: label for label, claim in known.items()} | {label: label for label in known}
    if strange := [label for label, claim in given.items() if claim not in labels]:
        raise InputError(
            f"The listener's vocabulary lacks {listing(strange)}. It has {listing(known)}."
        )
    return listener, tuple(labels[claim] for claim in given.values())
