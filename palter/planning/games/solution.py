"""A game's solution, as a speaker and a listener who assumes a speaker."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.display import Tabular
from palter._core.immutable import Immutable
from palter._core.tensors import concatenated, distinct_rows, zeros
from palter.models.listeners.listener import Listener
from palter.models.listeners.policies import TieBreakingPolicy
from palter.models.speakers.kinds import Kinds
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.table_speaker import TableSpeaker
from palter.planning.games.game import Game, Play, wanted
from palter.regret.scorer import Scorer
from palter.states.claims.texts import describe_states
from palter.states.features import OMITTED
from palter.states.joints.drawn import listable

#: A listener gets its belief about an unused utterance by thinking it this likely a slip.
_SLIP = 1e-30


class Solution(Tabular, Immutable):
    """The `speaker` and `listener` who solve a game, and the speaker's expected `pay`."""

    def __init__(self, speaker: Speaker, listener: Listener, pay: float) -> None:
        self.speaker, self.listener, self.pay = speaker, listener, pay

    def table(self) -> pd.DataFrame:
        """What is said in each kind of state, with what `probability`, and the `action` it meets.

        `prior` is the probability of the state.
        """
        listener, language = self.listener, self.listener._language
        speech, stakes = self.speaker._speech(language), listener._stakes()
        assert stakes is not None
        kinds = speech.state_partition & language.kinds
        prior = listable(listener.prior._joint, kinds).rows(kinds)
        states = prior.states
        rows, said, chances = concatenated(speech.choices(states))
        distinct, which = distinct_rows(said)
        decisions = [
            stakes.decode(each)
            for after in Scorer.of(listener, "task", "auto").hear(distinct)
            for each in after.decision(listener._policy, stakes)[0].T.tolist()
        ]
        columns = {
            "state": describe_states(states[rows], kinds),
            "prior": prior.probs[rows].numpy(),
            "utterance": [language.decode(each) for each in said.tolist()],
            "probability": chances.numpy(),
            "action": [decisions[i] for i in which.tolist()],
        }
        return pd.DataFrame(columns)

    def _title(self) -> str:
        return f"A speaker who commits, and is paid {self.pay:.6g}"

    def _display(self) -> tuple[str, pd.DataFrame]:
        return self._title(), self.table().set_index("state")


class Equilibrium(Solution):
    """A `Solution` with the `gap` by which it misses being an equilibrium, and its `method`."""

    def __init__(
        self, speaker: Speaker, listener: Listener, pay: float, gap: float, method: str
    ) -> None:
        super().__init__(speaker, listener, pay)
        self.gap, self.method = gap, method

    def _title(self) -> str:
        return f"The speaker is paid {self.pay:.6g}, with a gap of {self.gap:.2g} ({self.method})"


def speaker_of(
    game: Game,
    states: Tensor,
    rows: Tensor,
    said: Tensor,
    probs: Tensor,
    otherwise: Speaker | None = None,
) -> Speaker:
    """The speaker who says each of `[n, slot]` utterances in one of the `states`, with `[n]` probs.

    The states are one of each kind. It is silent in any other kind, unless told `otherwise`.
    """
    listener, space = game.listener, game.listener._space
    if whole := game.kinds.classes.is_whole and not space.has_numbers and otherwise is None:
        rows = space.index(states)[rows]
    size = space.size() if whole else len(states)
    unlisted = (rows.bincount(minlength=size) == 0).nonzero()[:, 0]
    options, place = distinct_rows(pad(said, (0, 0, 0, len(unlisted)), value=OMITTED))
    table = zeros(size, len(options))
    table[torch.cat([rows, unlisted]), place] = pad(probs, (0, len(unlisted)), value=1.0)
    utterances = [listener._language.decode(each) for each in options.tolist()]
    classes = {space[i].name: each.numpy() for i, each in game.kinds.classes.classes.items()}
    kinds = None if whole else Kinds(classes, states.numpy(), wanted(listener), otherwise)
    features, vocabulary = space.as_written(), listener.vocabulary
    return TableSpeaker(features, utterances, table.numpy(), vocabulary=vocabulary, kinds=kinds)


def entries(game: Game, speech: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A `[state, utterance]` table as the arguments of `speaker_of`."""
    rows, columns = speech.nonzero(as_tuple=True)
    return game.states, rows, game.said[columns], speech[rows, columns]


def listener_of(game: Game, play: Play, assumes: Speaker | None = None) -> Listener:
    """The listener who holds the beliefs of a play, and breaks its ties as the play does."""
    heard = play.used
    if assumes is None:
        odds = play.beliefs / game.probs[:, None]
        speech = play.speech.where(play.used, _SLIP * odds / odds.amax(0))
        assumes, heard = speaker_of(game, *entries(game, speech)), torch.ones_like(heard)
    listener = game.listener.replace(assumes=assumes)
    if game.estimates:
        return listener
    expected = play.beliefs.T @ game.gains
    margin = 2 * game.indifference
    tied = heard & ((expected >= expected.amax(1, keepdim=True) - margin).sum(1) > 1)
    if not tied.any():
        return listener
    utterances = map(listener._language.decode, game.said[tied].tolist())
    return listener.replace(policy=TieBreakingPolicy(utterances, play.acts[tied].numpy()))
