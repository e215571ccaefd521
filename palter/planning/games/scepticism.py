"""What a listener believes after an utterance that an equilibrium never uses."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from palter._core.tensors import TIE, real, zeros
from palter.planning.games.game import Game, Play
from palter.planning.games.programs import maximise

#: How many estimates are tried between the lowest and the highest.
_ESTIMATES = 33


def with_sceptical_beliefs(game: Game, play: Play) -> Play:
    """The play, with the belief after each unused utterance that least tempts the speaker to it.

    Each belief is over the states that allow the utterance. They are tried from the worst for the
    speaker upwards. If its pay depends on the state, the first that tempts no state is kept.
    """
    pay = game.pay(play.acts)
    earned, margin = game.earned(play.speech, pay)[:, None], TIE * game.scale
    beliefs, acts = play.beliefs.clone(), play.acts.clone()
    least, unsettled = zeros(len(game.said)) + math.inf, ~play.used
    doubter = _Estimator(game) if game.estimates else _Chooser(game)
    for tried in doubter.acts(play):
        if not unsettled.any():
            break
        temptation = (game.pay(tried) - earned).amax(0)
        better, found = doubter.beliefs(tried, unsettled & (temptation < least - margin))
        beliefs[:, better], acts[better], least[better] = found, tried[better], temptation[better]
        if game.payoff.sees:
            unsettled &= least > margin
    own = (pay - earned).amax(0) < least - margin
    kept = play.used | (unsettled & own)
    acts = play.acts.where(kept[:, None], acts)
    return Play(play.speech, play.beliefs.where(kept, beliefs), acts)


def _lowest(game: Game, values: Tensor, among: Tensor) -> Tensor:
    """For each column of `[state, ·]` masks, the prior within its states of the lowest value."""
    masked = values[:, None].where(among, math.inf)
    joint = game.probs[:, None] * (masked <= masked.amin(0) + TIE * values.abs().max())
    return joint / joint.sum(0)


class _Estimator:
    """The estimates that a listener could give after each utterance, and a belief behind each."""

    def __init__(self, game: Game) -> None:
        self.game, quantity = game, game.gains[:, 0]
        self._ends = [_lowest(game, sign * quantity, game.allowed) for sign in (1, -1)]
        self._low, self._high = (game.answer(each) for each in self._ends)

    def acts(self, play: Play) -> Iterator[Tensor]:
        low, high = self.game.gains.aminmax()
        grid = torch.linspace(low, high, _ESTIMATES, dtype=torch.float64)
        rising = self.game.liking[1] >= self.game.liking[0]
        for estimate in [*(grid if rising else grid.flip(0)), play.acts[play.used][0]]:
            yield estimate.clamp(self._low, self._high)

    def beliefs(self, acts: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the wanted utterances have a belief that leads to their act, and those."""
        share = ((acts - self._low) / (self._high - self._low))[wanted, 0].nan_to_num(0.0)
        return wanted, torch.lerp(self._ends[0][:, wanted], self._ends[1][:, wanted], share)


class _Chooser:
    """The actions that a listener could take after each utterance, and a belief behind each."""

    def __init__(self, game: Game) -> None:
        self.game, self._solved = game, dict[tuple[int, bytes], np.ndarray | None]()

    def acts(self, play: Play) -> Iterator[Tensor]:
        for act in self.game.extremes[self.game.liking.argsort(stable=True)]:
            yield act.expand(len(self.game.said), -1)

    def beliefs(self, acts: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the wanted utterances have a belief that leads to their act, and those."""
        game, action = self.game, int(acts[0].argmax())
        suited = game.allowed & game.best(game.gains)[:, [action]]
        beliefs, found = _lowest(game, game.merit, suited), wanted & suited.any(0)
        if game.gains.shape[1] > 2:  # An action that is best in no state may be best in doubt.
            for utterance in (wanted & ~found).nonzero()[:, 0].tolist():
                states = game.allowed[:, utterance]
                if (mixed := self._mixed(action, states)) is not None:
                    beliefs[:, utterance] = zeros(len(states)).masked_scatter(states, real(mixed))
                    found[utterance] = True
        return found, beliefs[:, found]

    def _mixed(self, action: int, states: Tensor) -> np.ndarray | None:
        """A belief over some states under which an action is best, if there is one."""
        key, gains = (action, states.numpy().tobytes()), self.game.gains[states].T.numpy()
        leads = (gains[action] - gains) / (np.abs(gains).max() or 1.0)
        if key not in self._solved and (leads.max(1) >= 0).all():
            self._solved[key] = maximise(leads.min(0), leads, np.ones_like(leads[:1]), [1])
        return self._solved.get(key)
