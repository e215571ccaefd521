"""The equilibrium at the end of a path along which both sides stop choosing at random.

At the noise level t, each side maximises (1 − t) × its pay + t × a weighted sum of the logarithms
of its probabilities. At t = 1 that has one solution. In almost every game, a curve of solutions
leads from there to an equilibrium at t = 0, and so this finds the mixed ones that other ways miss.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from palter._core.display import Advance, progress_bar
from palter._core.tensors import real, zeros
from palter.planning.games.game import Game, Play

#: The most probabilities that the two sides may have between them.
_MOST_UNKNOWNS = 600
#: The log odds of the noise level at each end of the path, and where rounding may start to stop it.
_START, _END, _NEAR_END = 6.0, -28.0, -20.0
_MOST_STEPS, _NEWTON_STEPS, _SHORTEST_STEP = 1000, 8, 1e-6
#: A probability below this is what remains of the noise.
_NEVER = 1e-9


def follow_trembles(game: Game) -> Play | None:
    """The play at the end of the path, or as far as it could be followed. `None` if too large."""
    actions = 0 if game.estimates else game.gains.shape[1]
    if game.allowed.sum() + len(game.said) * actions > _MOST_UNKNOWNS:
        return None
    noisy = _NoisyGame(game)
    with progress_bar("Seeking an equilibrium") as advance:
        speech, beliefs, acts = noisy.play(_follow(noisy.residuals, noisy.start, advance))
    rare = speech < _NEVER
    speech = speech.where(~(rare & (rare.all(0) | (beliefs < _NEVER))), 0.0)
    speech = speech / speech.sum(1, keepdim=True)
    beliefs = game.believe(speech).where(speech.any(0), beliefs)
    if game.estimates:
        return Play(speech, beliefs, game.answer(beliefs))
    acts = acts * (acts >= _NEVER)
    return Play(speech, beliefs, acts / acts.sum(1, keepdim=True))


class _NoisyGame:
    """The conditions that a point of the path meets.

    A point holds the log probability of each allowed utterance in each state, then that of each
    action after each utterance, and last the log odds of the noise level.
    """

    def __init__(self, game: Game) -> None:
        self.game, self._spoken = game, int(game.allowed.sum())
        actions = 0 if game.estimates else game.gains.shape[1]
        # Uneven weights keep the curve from forking where a game is symmetric.
        generator = torch.Generator().manual_seed(0)
        speech, acts = (
            1 + torch.rand(shape, generator=generator, dtype=torch.float64)
            for shape in (game.allowed.shape, (len(game.said), actions))
        )
        self._weights = [w / w.sum(1, keepdim=True) for w in (speech * game.allowed, acts)]
        logs = self._weights[0][game.allowed].log(), self._weights[1].flatten().log()
        self.start = torch.cat([*logs, real([_START])])
        self._gains = game.gains / (game.gains.abs().max() or 1.0)

    def play(self, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The speech, the beliefs and the acts at a point."""
        game = self.game
        logs = (zeros(*game.allowed.shape) - math.inf).masked_scatter(game.allowed, point)
        beliefs = game.prior.reweight(logs.T).probs.T
        if game.estimates:
            return logs.exp(), beliefs, beliefs.T @ game.gains
        return logs.exp(), beliefs, point[self._spoken : -1].exp().reshape(len(game.said), -1)

    def residuals(self, point: Tensor) -> Tensor:
        game, (speech, beliefs, acts) = self.game, self.play(point)
        speech = speech.where(game.allowed, 1.0)
        pay = self._pay(acts).where(game.allowed, 0.0) / game.scale
        found = [_imbalance(speech, self._weights[0], pay, point[-1])[game.allowed]]
        if not game.estimates:
            found.append(_imbalance(acts, self._weights[1], beliefs.T @ self._gains, point[-1]))
        return torch.cat([each.flatten() for each in found])

    def _pay(self, acts: Tensor) -> Tensor:
        """The speaker's pay, with a gradient even where it comes from a user's function."""
        game, fixed = self.game, acts.detach()
        if not game.estimates:
            return game.pay(acts)
        if not acts.requires_grad:
            return game.pay(fixed)
        low, high = game.gains.aminmax()
        below, above = ((fixed + side * 1e-5 * (high - low)).clamp(low, high) for side in (-1, 1))
        slope = ((game.pay(above) - game.pay(below)) / (above - below).T).nan_to_num(0.0)
        return game.pay(fixed) + slope * (acts - fixed).T


def _imbalance(probs: Tensor, weights: Tensor, pay: Tensor, log_odds: Tensor) -> Tensor:
    """How far each choice's marginal worth is from its row's mean. It is 0 at the noisy optimum."""
    shares = probs * (weights > 0)
    total = shares.sum(1, keepdim=True)
    gain = pay - (shares * pay).sum(1, keepdim=True) / total
    return (-log_odds).sigmoid() * gain + log_odds.sigmoid() * (weights / probs - 1) + (1 - total)


def _follow(residuals: Callable[[Tensor], Tensor], point: Tensor, advance: Advance) -> Tensor:
    """Follow the curve where the residuals are 0, by steps along its tangent and back to it."""
    tangent, last = -real(torch.arange(len(point)) == len(point) - 1), len(point) - 1
    length = 0.0  # The first step only finds the curve.
    for _ in range(_MOST_STEPS):
        if found := _corrected(residuals, point + length * tangent, tangent):
            ahead, system = found
            turned = torch.linalg.solve_ex(system, real(torch.arange(len(point)) == last))[0]
            turned = turned / turned.norm()
            if not length or turned @ tangent > 0.9:
                advance(float(point[-1] - ahead[-1]) / (_START - _END))
                point, tangent, length = ahead, turned, 1.5 * length or 1.0
                if point[-1] < _END:
                    break
                length = min(length, 2 / float(tangent.abs().max()))
                continue
        if (length := length / 2) < (0.1 if point[-1] < _NEAR_END else _SHORTEST_STEP):
            break
    return point


def _corrected(
    residuals: Callable[[Tensor], Tensor], point: Tensor, tangent: Tensor
) -> tuple[Tensor, Tensor] | None:
    """Newton's method across the tangent: a point of the curve, and the linear system there."""
    for _ in range(_NEWTON_STEPS):
        jacobian = torch.autograd.functional.jacobian(residuals, point, vectorize=True)
        system, error = torch.cat([jacobian, tangent[None]]), residuals(point)
        if error.abs().max() < max(1e-5 * float(point[-1].sigmoid()), 1e-14):
            return point, system
        step = torch.linalg.solve_ex(system, torch.cat([error, zeros(1)]))[0]
        if not step.abs().max() < 0.5:
            break
        point = point - step
    return None
