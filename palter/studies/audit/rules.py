"""The audit's last question: which single rule on the seller helps the buyer most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from palter._algebra.features import FeatureSpace, Numbers
from palter._core.values import YES_NO
from palter._tables import coding
from palter.models.listener import Listener
from palter.models.rows import RowsPrior
from palter.models.tasks import AcceptTask
from palter.models.vocabulary import Claims
from palter.planning.best import best_speaker
from palter.planning.games.disclosures import NO_RULE, rank_disclosures
from palter.regret.rewards import THRESHOLD
from palter.regret.sweeps.grid import expected_regret

#: The most wants and claims, together, for which the rules are ranked.
MOST_COLUMNS = 9


@dataclass(frozen=True)
class Defences:
    """The table of `rank_disclosures` for a seller who can make these `claims`.

    `best` is the rule that lowers the trusting buyer's regret most, if any does, by `gain`.
    `gain_if_shuffled` is that rule's mean gain over so many `shuffles` of each column on its own.
    """

    claims: tuple[str, ...]
    rules: pd.DataFrame
    best: str | None = None
    gain: float = 0.0
    gain_if_shuffled: float | None = None
    shuffles: int = 0


def rank_rules(
    truths: pd.DataFrame,
    claims: list[str],
    task: AcceptTask,
    epsilon: float,
    shuffles: int,
    seed: int,
) -> Defences | None:
    """Rank the rules, or give `None` if there are too many columns.

    `truths` has a yes/no column for each claim and each of the task's wants, named by its text,
    and a column for the task's gain if it has one. Nothing else can matter.
    """
    if truths.shape[1] > MOST_COLUMNS:
        return None

    values = {name: np.unique(cells.dropna()).tolist() for name, cells in truths.items()}
    space = FeatureSpace.of(
        {n: YES_NO if truths[n].dtype == "boolean" else Numbers(v) for n, v in values.items()}
    )
    real = coding.encode_frame(truths, space).numpy()

    def buyer_of(codes: np.ndarray) -> Listener:
        counts = pd.DataFrame(codes).value_counts().sort_index()
        prior = RowsPrior(space.as_mapping(), counts.index.to_frame(), counts.to_numpy())
        return Listener(prior, epsilon=epsilon, task=task, vocabulary=Claims(claims))

    rules = rank_disclosures(buyer_of(real), progress=False)
    best, regrets = rules.index[0], rules["regret_trusting"]
    if (gain := regrets[NO_RULE] - regrets[best]) <= THRESHOLD:
        return Defences(tuple(claims), rules)
    random = np.random.default_rng(seed)
    shuffled = (buyer_of(random.permuted(real, axis=0)) for _ in range(shuffles))
    gains = [_regret(b, {}) - _regret(b, rules.attrs["rules"][best]) for b in shuffled]
    control = float(np.mean(gains)) if gains else None
    return Defences(tuple(claims), rules, best, float(gain), control, shuffles)


def _regret(buyer: Listener, rule: dict[str, Any]) -> float:
    seller = best_speaker(buyer, truthful=True, **rule)
    return expected_regret(buyer, seller, rewards="task", progress=False)["regret"].item()
