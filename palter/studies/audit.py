"""The audit of a table: which true statements mislead a buyer, and how much at each ε."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from palter._algebra import coding
from palter._algebra.features import FeatureSpace
from palter._algebra.tensors import distinct_rows, real, zeros
from palter.inference.fitting.learn_prior import fit_prior
from palter.models.channel_speakers import NoisySpeaker, SelfServingSpeaker
from palter.models.listener import Listener
from palter.models.speakers import Speaker
from palter.models.tasks import AcceptTask
from palter.planning.misleading import misleading_truths, true_utterances
from palter.regret.rewards import BUILT_IN, THRESHOLD, TaskReward
from palter.regret.score import score
from palter.regret.scorer import Scorer
from palter.regret.sweeps.grid import sweep

#: The rewards for which the worst statements are listed.
LISTED = ("task", "relevant")
_EXAMPLES = 5
_BASELINES = np.linspace(0.1, 0.9, 9).round(1).tolist()
_EPSILONS = np.linspace(0, 0.5, 21).round(3).tolist()


@dataclass(frozen=True)
class Audit:
    """What an audit found: how often, and how badly, true statements mislead a buyer.

    `misled` and `by_baseline` count rows, under the fitted prior and its independent twin.

    `worst` has each row's worst true statement, and `examples` the worst few different ones.
    """

    table: pd.DataFrame
    buyer: Listener
    task: AcceptTask
    epsilon: float
    max_statements: int | None
    misled: pd.DataFrame
    by_baseline: pd.DataFrame
    worst: pd.DataFrame
    examples: pd.DataFrame
    sellers: dict[str, Speaker]
    sweep: xr.Dataset


def audit(
    table: pd.DataFrame, task: AcceptTask, epsilon: float, max_statements: int | None = None
) -> Audit:
    prior = fit_prior(table)
    buyer = Listener(prior, epsilon=epsilon, task=task)
    baselines = sorted({*_BASELINES, task.baseline})
    counts = pd.DataFrame(
        {
            name: _rows_misled(buyer.replace(prior=each), task, table, baselines, max_statements)
            for name, each in {"fitted": prior, "independent": prior.independent()}.items()
        }
    )
    worst = pd.concat(
        misleading_truths(buyer, table, reward=reward, max_statements=max_statements, top=1).assign(
            reward=reward
        )
        for reward in LISTED
    )
    worst = worst.assign(statement=worst["utterance"].map(in_words)).reset_index(drop=True)
    sellers = _sellers(prior._space, task)
    return Audit(
        table,
        buyer,
        task,
        epsilon,
        max_statements,
        counts.iloc[: len(BUILT_IN)].set_axis(pd.Index(BUILT_IN, name="reward")),
        counts.iloc[len(BUILT_IN) :].set_axis(pd.Index(baselines, name="baseline")),
        worst,
        _examples(buyer, task, table, worst),
        sellers,
        sweep(buyer, sellers, epsilon=sorted({*_EPSILONS, epsilon})),
    )


def in_words(statements: Mapping[str, Hashable]) -> str:
    """Features and values as a phrase, such as "fireplace, not quiet, roof: flat"."""
    return ", ".join(
        name if value is True else f"not {name}" if value is False else f"{name}: {value}"
        for name, value in statements.items()
    )


def _rows_misled(
    buyer: Listener, task: AcceptTask, table: pd.DataFrame, baselines: list[float], most: int | None
) -> list[int]:
    """How many rows some truth makes worse: for each built-in reward, then at each baseline."""
    variants = [
        TaskReward(str(baseline), AcceptTask(task.wants, baseline=baseline, weights=task.weights))
        for baseline in baselines
    ]
    scorer = Scorer.of(buyer, [*BUILT_IN, *variants], "auto")
    states, place = distinct_rows(coding.encode_states(table, buyer._space))
    misleading = zeros(len(scorer.rules), len(states))
    for rows, _, regrets in true_utterances(scorer, states, most):
        misleading.index_add_(1, rows, real(regrets > THRESHOLD))
    return ((misleading > 0) * torch.bincount(place)).sum(-1).tolist()


def _sellers(space: FeatureSpace, task: AcceptTask) -> dict[str, Speaker]:
    """Good news is what the buyer wants, and "yes" for any other yes/no feature."""
    good: dict[str, Any] = {feature.name: True for feature in space if feature.yes_no}
    good |= task.wants
    return {
        "honest": NoisySpeaker(lie=0, omit=0.5),
        "cherry-picking": SelfServingSpeaker(prefers=good, lie=0, omit=1),
        "lying": SelfServingSpeaker(prefers=good, lie=0.8, omit=0.25),
    }


def _examples(
    buyer: Listener, task: AcceptTask, table: pd.DataFrame, worst: pd.DataFrame
) -> pd.DataFrame:
    examples = worst.drop_duplicates(["reward", "statement"]).groupby("reward").head(_EXAMPLES)
    space, truths, decisions = buyer._space, [], []
    for row, utterance in zip(examples["row"], examples["utterance"], strict=True):
        state = space.decode(space.encode(table.loc[row]).tolist())
        truths.append(in_words({name: state[name] for name in task.wants}))
        decisions.append(score(buyer, state, utterance, rewards="task").decisions)
    return examples.assign(truth=truths, decisions=pd.Series(decisions, examples.index, object))
