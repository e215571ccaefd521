"""A game's solution, as the speaker and the listener whom every verb takes."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.claims.texts import describe_states
from palter._algebra.features import OMITTED
from palter._algebra.tensors import distinct_rows, zeros
from palter._core.display import Tabular
from palter._core.immutable import Immutable
from palter.models.listener import Listener
from palter.models.policies import INDIFFERENCE, TieBreakingPolicy
from palter.models.speakers import Speaker
from palter.models.table_speakers import KindTableSpeaker, TableSpeaker
from palter.planning.games.game import Game, Play
from palter.regret.scorer import Scorer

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
        kinds = speech.told_apart
        states, priors = listener.prior._joint.kinds(kinds)
        rows, said = (torch.cat(each) for each in zip(*speech.possible(states), strict=True))
        distinct, which = distinct_rows(said)
        decisions = [
            stakes.decode(each)
            for after in Scorer.of(listener, "task", "auto").hear(distinct)
            for each in after.decision(listener._policy, stakes)[0].T.tolist()
        ]
        columns = {
            "state": describe_states(states[rows], kinds),
            "prior": priors[rows].numpy(),
            "utterance": [language.decode(each) for each in said.tolist()],
            "probability": speech.log_prob(states[rows], said)[0].exp().numpy(),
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


def speaker_of(game: Game, kinds: Tensor, said: Tensor, probs: Tensor) -> Speaker:
    """The speaker who says each of `[n, slot]` utterances in a kind of state, with `[n]` probs.

    It is silent in any kind that is not listed.
    """
    listener, partition = game.listener, game.kinds
    unlisted = (kinds.bincount(minlength=partition.size) == 0).nonzero()[:, 0]
    options, place = distinct_rows(pad(said, (0, 0, 0, len(unlisted)), value=OMITTED))
    table = zeros(partition.size, len(options))
    table[torch.cat([kinds, unlisted]), place] = pad(probs, (0, len(unlisted)), value=1.0)
    space, vocabulary = listener._space, listener.vocabulary
    utterances = [listener._language.decode(each) for each in options.tolist()]
    if partition.is_whole:
        return TableSpeaker(space.as_written(), utterances, table.numpy(), vocabulary=vocabulary)
    classes = {space[i].name: partition.classes[i].numpy() for i in partition.scope}
    return KindTableSpeaker(
        space.as_written(), classes, utterances, table.numpy(), vocabulary=vocabulary
    )


def entries(game: Game, speech: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A `[state, utterance]` table as the arguments of `speaker_of`."""
    rows, columns = speech.nonzero(as_tuple=True)
    return game.kinds.index(game.states)[rows], game.said[columns], speech[rows, columns]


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
    margin = 2 * INDIFFERENCE * game.payoff.stakes.payoffs.magnitude
    tied = heard & ((expected >= expected.amax(1, keepdim=True) - margin).sum(1) > 1)
    if not tied.any():
        return listener
    utterances = map(listener._language.decode, game.said[tied].tolist())
    return listener.replace(policy=TieBreakingPolicy(utterances, play.acts[tied].numpy()))
