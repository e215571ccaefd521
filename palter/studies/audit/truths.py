"""The audit's search of true utterances: how many rows each reward suffers in, and the worst.

Any regret above rounding error counts here, so a shuffled table gives large counts too. They are
background to the ranking of claims, which has a control.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from palter._algebra.claims.parser import parse_claim
from palter._algebra.features import FeatureSpace
from palter._algebra.language import Language, Slot
from palter._algebra.tensors import distinct_rows, real, zeros
from palter.models.listener import Listener
from palter.models.tasks import AcceptTask
from palter.models.vocabulary import Claims
from palter.planning.misleading import misleading_truths, true_utterances
from palter.regret.given import given_rows
from palter.regret.rewards import TaskReward, default_rewards
from palter.regret.scorer import Scorer
from palter.studies.audit.baselines import baselines

#: The rewards for which the worst utterances are listed. Their cost does not grow with the columns.
LISTED = ("task", "relevant")


@dataclass(frozen=True)
class Truths:
    """What a search found.

    `misled` and `by_baseline` count the rows that some truth gives a regret above `threshold`,
    under the fitted prior and its independent twin. `worst` has each row's worst true utterance.
    """

    misled: pd.DataFrame
    by_baseline: pd.DataFrame
    worst: pd.DataFrame
    threshold: float


def search(
    buyer: Listener,
    task: AcceptTask,
    table: pd.DataFrame,
    max_statements: int | None,
    pitches: Sequence[list[str]] | None,
) -> Truths:
    """Search these `pitches`, which are lists of claims, or else every set of true statements."""
    # A listener with no vocabulary is ready for every value of every number, which may be too many.
    hearer = buyer.replace(vocabulary=Claims(pitches[0])) if pitches else buyer
    scorer = Scorer.of(hearer, LISTED, "auto")
    states, kept = given_rows(scorer, table)
    rewards = default_rewards(buyer) if pitches is None else list(LISTED)
    tried = baselines(buyer, states, 10)
    variants = [TaskReward(str(each), task._with(baseline=each)) for each in tried]
    distinct, place = distinct_rows(states)
    threshold = float(scorer.thresholds.max())

    def rows_misled(listener: Listener) -> list[int]:
        scored: Iterator[tuple[Tensor, Tensor]]
        counting: list[str | TaskReward] = [*rewards, *variants]
        if pitches is None:
            blocks = true_utterances(
                Scorer.of(listener, counting, "auto"), distinct, max_statements
            )
            scored = ((rows, regrets) for rows, _, regrets in blocks)
        else:
            scored = _true_pitches(listener, counting, distinct, pitches)
        misleading = zeros(len(counting), len(distinct))
        for rows, regrets in scored:
            misleading.index_add_(1, rows, real(regrets > threshold))
        return ((misleading > 0) * place.bincount()).sum(-1).tolist()

    twin = buyer.replace(prior=buyer.prior.independent())
    counts = pd.DataFrame({"fitted": rows_misled(buyer), "independent": rows_misled(twin)})
    if pitches is None:
        worst = [
            misleading_truths(buyer, table, reward=reward, max_statements=max_statements, top=1)
            for reward in LISTED
        ]
    else:
        worst = _worst_pitches(buyer, states, table.index[kept], pitches, threshold)
    both = pd.concat(each.assign(reward=name) for name, each in zip(LISTED, worst, strict=True))
    return Truths(
        counts.iloc[: len(rewards)].set_axis(pd.Index(rewards, name="reward")),
        counts.iloc[len(rewards) :].set_axis(pd.Index(tried, name="baseline")),
        both.assign(statement=both["utterance"].map(in_words)).reset_index(drop=True),
        threshold,
    )


def in_words(statements: Mapping[str, Hashable]) -> str:
    """Features or claims, and their values, as a phrase such as "not quiet, roof: flat"."""
    return ", ".join(
        name if value is True else f"not {name}" if value is False else f"{name}: {value}"
        for name, value in statements.items()
    )


def truth_values(claims: list[str], states: Tensor, space: FeatureSpace) -> Tensor:
    """`[row, claim]`: 1 where it is true, 0 where it is false, and `OMITTED` for an empty cell."""
    return Language(space, tuple(Slot.of_claim(c, parse_claim(c, space)) for c in claims)).as_seen(
        states
    )


def _true_pitches(
    buyer: Listener,
    rewards: Sequence[str | TaskReward],
    states: Tensor,
    pitches: Sequence[list[str]],
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each pitch, the rows of `states` of which it is true, and their `[reward, n]` regrets."""
    for pitch in pitches:
        listener = buyer.replace(vocabulary=Claims(pitch))
        truth = truth_values(pitch, states, buyer._space)
        rows = (truth == 1).all(-1).nonzero()[:, 0]
        yield rows, Scorer.of(listener, rewards, "auto").score_all(states[rows], truth[rows])[0]


def _worst_pitches(
    buyer: Listener, states: Tensor, labels: pd.Index, pitches: Sequence[list[str]], least: float
) -> list[pd.DataFrame]:
    """For each listed reward, each row's worst pitch, in the form of `misleading_truths`."""
    highest = zeros(len(LISTED), len(states))
    which = torch.zeros_like(highest, dtype=torch.long)
    for number, (rows, regrets) in enumerate(_true_pitches(buyer, LISTED, states, pitches)):
        which[:, rows] = which[:, rows].masked_fill(regrets > highest[:, rows] + least, number)
        highest[:, rows] = highest[:, rows].maximum(regrets)
    said = pd.Series([dict.fromkeys(pitch, True) for pitch in pitches], dtype=object)
    tables = []
    for regrets, numbers in zip(highest.numpy(), which.numpy(), strict=True):
        misled = regrets > least
        utterances = said.to_numpy()[numbers[misled]]
        found = {"row": labels[misled], "utterance": utterances, "regret": regrets[misled]}
        table = pd.DataFrame(found).assign(statements=[len(each) for each in utterances])
        tables.append(table.sort_values("regret", ascending=False, kind="stable"))
    return tables
