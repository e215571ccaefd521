"""How an axis says, in words, what a result calls by a short name."""

from typing import Any

from palter.plots.canvas import text

#: A pair of braces takes the name of the reward.
_WORDS = {
    "regret": "expected {}regret",
    "harm": "expected {}harm",
    "p_deceptive": "chance of deception, by {}regret",
    "p_misleading_truth": "chance of a misleading truth, by {}regret",
    "regret_se": "standard error of the {}regret",
    "state_regret": "each state's expected {}regret",
    "impossible": "share of utterances thought impossible",
    "pitches": "past pitches learned from",
    "epsilon": "the listener's ε",
    "radius": "radius of the worlds (KL, in nats)",
    "lying_f1": "F1 score on lies",
    "macro_f1": "mean F1 score on lies and truths",
}


def in_words(name: Any, reward: str | None = None) -> str:
    """The label for a variable, a dimension or a metric."""
    return text(_WORDS[name].format(f"{reward} " if reward else "") if name in _WORDS else name)
