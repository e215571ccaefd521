"""The equilibrium that is reached, if one is, when each side in turn best answers the other."""

import math

import torch
from torch.nn.functional import one_hot

from palter._core.tensors import TIE, real
from palter.planning.games.game import Game, Play

_ROUNDS = 200


def best_replies(game: Game) -> Play:
    """Start from a listener who takes every utterance as true, and stop where a round repeats.

    A speaker keeps its utterance while that is among the best, and otherwise prefers true and then
    short ones. A listener keeps its belief about an utterance that has fallen out of use.
    """
    beliefs, seen = game.believe(game.true & game.allowed), set()
    speech = torch.zeros_like(beliefs)
    for _ in range(_ROUNDS):
        pay = game.pay(game.answer(beliefs))
        best = pay >= pay.amax(1, keepdim=True) - TIE * game.scale
        chosen = (2 * speech + game.true).where(best, -math.inf).argmax(1)
        if (key := chosen.numpy().tobytes()) in seen:
            break
        seen.add(key)
        speech = real(one_hot(chosen, len(game.said)))
        beliefs = game.believe(speech).where(speech.any(0), beliefs)
    return Play(speech, beliefs, game.answer(beliefs))
