"""Why a pitch did harm: a wrong prior, lies, the choice of truths, or chance."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from palter._algebra.features import OMITTED
from palter._algebra.language import Utterance
from palter._algebra.partition import Partition
from palter._algebra.replicas import standard_error
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.limits import require_time
from palter._tables import coding
from palter._tables.labels import aligned, rows_of
from palter._tables.utterances import encode_utterances
from palter.findings.pitches import Pitches, Witness
from palter.models.binding import bind, true_statements, with_prior
from palter.models.fit_record import FitRecord, tallies_of
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.rows import RowsPrior
from palter.models.vocabulary import Claims
from palter.regret.costs import seconds_to_score
from palter.regret.expectation import World
from palter.regret.given import given_rows
from palter.regret.rewards import Reward, one_reward
from palter.regret.scorer import Scorer

#: The causes of regret, which sum to it.
PARTS = ("prior", "lies", "selection", "impartial")
#: The claims that could have been made.
Pool = Claims | Iterable[str] | Mapping[str, Any] | None


def causes(
    listener: Listener,
    states: pd.DataFrame,
    utterances: pd.DataFrame | Iterable[Utterance],
    *,
    claims: Pool = None,
    world: World = None,
    reward: str | Reward | None = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Split the regret of each pitch in a log into four causes, which sum to it.

    Take four regrets in turn. A is that of the pitch as it was heard. B is the same, had the
    listener's prior been `world`. C is B with the false statements left out. D is C with the true
    statements swapped for as many drawn at random, without replacement, from those that could truly
    have been made. Then `regret` = A, `prior` = A − B, `lies` = B − C, `selection` = C − D and
    `impartial` = D. The order of the steps is a convention: another would share out differently the
    harm that needs two causes at once.

    Args:
        listener: Who hears what is said.
        states: A table of what was really so.
        utterances: What was said about each row, as for `score_table`.
        claims: The claims that could have been made. By default the listener's vocabulary, or else
            the values of its features. Their denials count too, if any pitch denies a claim.
        world: How states really arise: a prior, or the rows of a table. By default the listener's
            own prior, so that `prior` is 0.
        reward: Which regret is meant. By default "task", or "marginal" for a listener without one.
        seed: The same seed draws the same random statements. `None` takes a fresh one.

    Returns:
        A row for each pitch. Where the sets of true statements are too many to list, they are
        sampled, and `impartial_se` is that error, which `selection` shares. An approximate listener
        adds `inference_se`. A row whose wanted cell is empty is left out, with a warning.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> rotten = pd.DataFrame({"painted": [True, False], "sound": False})
        >>> pt.causes(buyer, rotten, [{"painted": True}] * 2).round(2)
           regret  prior  lies  selection  impartial
        0     0.6    0.0   0.0        0.3        0.3
        1     0.6    0.0   0.6        0.0        0.0
    """
    coding.require_frame(states, "The table of states")
    inquiry = Inquiry.of(listener, states, claims, world, reward, seed)
    listener, said = inquiry.heard(states, utterances)
    truths, kept = inquiry.rows(states)
    analysis = Analysis(inquiry, listener, inquiry.world)
    found = analysis.of(analysis.logged(truths, said[kept]))
    warn_of_impossible(found["impossible"])
    columns = {name: found[name] for name in ("regret", *PARTS)}
    if found["impartial_variance"].any():
        columns["impartial_se"] = found["impartial_variance"].sqrt()
    if len(replicas := found["replicas"]):
        columns["inference_se"] = standard_error(found["regret"], replicas.__getitem__)
    result = pd.DataFrame(
        {name: each.numpy() for name, each in columns.items()}, states.index[kept]
    )
    result.attrs = inquiry.attrs | {"left_out": int((~kept).sum())}
    return result


@dataclass(frozen=True, eq=False)
class Inquiry:
    """The checked arguments that `causes` and `compare_speakers` share.

    `listener` is bound to the table's numbers and the world's, and `claims` are texts or labels
    that it can hear.
    """

    listener: Listener
    claims: tuple[str, ...] | None
    world: Prior | None
    reward: str | Reward
    seed: int

    @classmethod
    def of(
        cls,
        listener: Listener,
        table: pd.DataFrame,
        claims: Pool,
        world: World,
        reward: str | Reward | None,
        seed: int | None,
    ) -> "Inquiry":
        checks.instance(listener, Listener, "listener")
        if not len(table):
            raise InputError("The table has no rows.")
        if world is not None and not isinstance(world, pd.DataFrame):
            checks.instance(world, Prior, "world", "A table of states will also do.")
        listener, texts = _hearing(listener, claims)
        listener = bind(bind(listener, world=world), world=table)
        if isinstance(world, pd.DataFrame):
            world = _rows_prior(world, listener)
        return cls(listener, texts, world, one_reward(listener, reward), checks.seed(seed))

    @property
    def attrs(self) -> dict[str, Any]:
        return {"reward": getattr(self.reward, "name", self.reward), "seed": self.seed}

    def rows(self, table: pd.DataFrame) -> tuple[Tensor, np.ndarray]:
        """The `[n, feature]` states of the rows that can be scored, and a mask of those rows."""
        states, kept = given_rows(self.scorer, table)
        if not len(states):
            raise InputError("The table has no row that can be scored.")
        return states, kept

    @cached_property
    def scorer(self) -> Scorer:
        """A scorer for silence, which serves for all that does not depend on what is said."""
        return Scorer.of(bind(self.listener, said=[{}]), self.reward, "auto")

    def heard(
        self, table: pd.DataFrame, log: Any, what: str = "utterances"
    ) -> tuple[Listener, Tensor]:
        """The listener who is ready for a log, and the log's `[row, slot]` codes."""
        log = aligned(table, rows_of(log, f"The {what}"), what)
        listener = bind(self.listener, said=log)
        return listener, encode_utterances(log, listener._language)


@dataclass(frozen=True, eq=False)
class Analysis:
    """The four regrets, for a `listener` who is ready for the pitches, and the `world`'s prior."""

    inquiry: Inquiry
    listener: Listener
    world: Prior | None

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer.of(self.listener, self.inquiry.reward, "auto")

    @cached_property
    def _corrected(self) -> Scorer:
        """The scorer of the same listener, had its prior been the world."""
        if self.world is None:
            return self.scorer
        listener = with_prior(self.listener, self.world, "The world")
        return Scorer.of(listener, self.inquiry.reward, "auto")

    @property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which an utterance has the same four regrets."""
        return self.scorer.kinds & self._corrected.kinds

    def logged(self, states: Tensor, said: Tensor) -> Pitches:
        distinct = min(len(said), self.scorer.assumed.most_utterances)
        seconds = 3 * seconds_to_score(self.scorer, distinct, len(said))
        require_time(seconds, f"Scoring {len(said):,} rows", "Give a sample of the rows.")
        return Pitches.of_log(states, said)

    def regret(self, pitches: Pitches) -> Tensor:
        """Each row's regret alone."""
        return pitches.mean(lambda states, said: self.scorer.score_all(states, said)[0])[0]

    def of(self, pitches: Pitches) -> dict[str, Tensor]:
        """Each row's regret, its `PARTS`, and what else the results need, with the row last."""
        replicas = len(self.scorer.replicas)
        means = pitches.mean(self._measure).split(
            [3, 4, replicas, 1 + len(self.listener._language.slots)]
        )
        (heard, corrected, truthful), (impossible, statements, false, denials) = means[:2]
        states = pitches.states[pitches.kind]
        witness = self._witness(states, bool(denials.any()))
        impartial, variance = witness.regret(states, means[3], self.inquiry.seed)
        return {
            "regret": heard,
            "prior": difference(heard, corrected),
            "lies": difference(corrected, truthful),
            "selection": difference(truthful, impartial),
            "impartial": impartial,
            "impartial_variance": variance,
            "replicas": means[2],
            "impossible": impossible,
            "statements": statements,
            "false": false,
        }

    def _measure(self, states: Tensor, said: Tensor) -> Tensor:
        """All that is averaged over a row's utterances, in the order in which `of` unpacks it."""
        language = self.listener._language
        (heard,), impossible = self.scorer.score_all(states, said)
        corrected = heard if self.world is None else self._corrected.score_all(states, said)[0][0]
        false = language.lies(states, said)
        truths, lied = said.masked_fill(false, OMITTED), false.any(1)
        truthful = corrected.index_put(
            (lied,), self._corrected.score_all(states[lied], truths[lied])[0][0]
        )
        deniable = torch.tensor([f.yes_no and not language.of_features for f in language.slots])
        counts = (said != OMITTED).sum(1), false.sum(1), ((said == 0) & deniable).sum(1)
        replicas = (each.score_all(states, said)[0][0] for each in self.scorer.replicas)
        lengths = one_hot((truths != OMITTED).sum(1), 1 + len(language.slots)).T
        each = [heard, corrected, truthful, *map(real, (impossible, *counts)), *replicas]
        return torch.cat([torch.stack(each), real(lengths)])

    def _witness(self, states: Tensor, denies: bool) -> Witness:
        """The impartial witness, whom the listener hears with the world as its prior."""
        listener, claims = self._corrected.listener, self.inquiry.claims
        if listener.vocabulary is None:
            # The pitches' own language has just what was said, and the witness may say more.
            listener = with_prior(self.inquiry.listener, listener.prior)
            values = true_statements(listener, coding.decode_frame(states, listener._space))
            listener = bind(listener, said=values if claims is None else [[c] for c in claims])
        language = listener._language
        slots, codes = language.statements
        if claims is not None:
            made = language.encode_all([c if language.sentences else [c] for c in claims])
            pool = (made[:, slots] == codes).any(0)
        else:
            pool = (codes == 1) | (not (language.of_claims and listener.vocabulary))
        if denies:
            pool |= torch.isin(slots, slots[pool]) & (
                torch.tensor(language.slots.shape)[slots] == 2
            )
        return Witness(Scorer.of(listener, self.inquiry.reward, "auto"), pool)


def difference(first: Tensor, second: Tensor) -> Tensor:
    """`first − second`, where two regrets that are equally infinite do not differ."""
    return torch.where(first == second, 0.0, first - second)


def warn_of_impossible(impossible: Tensor, who: str = "the pitches") -> None:
    if share := float(impossible.mean()):
        warn(
            f"The listener thought {share:.2%} of {who} impossible, and kept its prior after "
            "those. An ε above 0, or a wider prior, lets it learn from every pitch."
        )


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


def _rows_prior(table: pd.DataFrame, listener: Listener) -> Prior:
    """What `fit_prior(table, "rows")` gives, over the listener's own features."""
    space = listener._space
    codes = coding.encode_states(table, space, gaps=True)
    if not len(codes):
        raise InputError("The world's table has no rows.")
    record = FitRecord("rows", 0.0, None, tallies_of(codes, space))
    return RowsPrior(space.as_mapping(), codes.numpy())._with(_record=record)
