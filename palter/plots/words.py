"""How an axis says, in words, what a result calls by a short name."""

from typing import Any

from palter.plots.canvas import text

QUANTITIES = {
    "regret": "expected {}regret",
    "harm": "expected {}harm",
    "p_deceptive": "chance of deception, by {}regret",
    "p_misleading_truth": "chance of a misleading truth, by {}regret",
}
_OTHER_VARIABLES = {
    "regret_se": "standard error of the {}regret",
    "state_regret": "each state's expected {}regret",
    "impossible": "share of utterances thought impossible",
    "world": "probability in the worst world",
}
_DIMENSIONS = {
    "pitches": "past pitches learned from",
    "epsilon": "the listener's ε",
    "radius": "radius of the worlds (KL, in nats)",
}
_METRICS = {"lying_f1": "F1 score on lies", "macro_f1": "mean F1 score on lies and truths"}


def quantity_name(variable: str, reward: str | None) -> str:
    pattern = (QUANTITIES | _OTHER_VARIABLES).get(variable)
    return variable if pattern is None else pattern.format(f"{reward} " if reward else "")


def dimension_name(dim: Any) -> str:
    return _DIMENSIONS.get(dim, text(dim))


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, text(metric).replace("_", " "))
