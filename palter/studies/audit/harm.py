"""The audit's first question: does a seller who picks true claims harm the buyer on average?

Each row is scored by a buyer whose prior was fitted to other rows. The seller asserts the true
claims, one for each column, that most raise what she expects from buying.
"""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from palter._algebra.features import OMITTED
from palter._algebra.tensors import distinct_rows, real, zeros
from palter._core.display import progress_bar
from palter.findings.causes import Analysis, Inquiry
from palter.findings.pitches import Pitches
from palter.findings.speaker_comparison import summary
from palter.findings.trials import Trial, mean_and_error
from palter.models.listener import Listener
from palter.models.policies import SoftmaxPolicy
from palter.models.priors import Prior
from palter.models.speakers import Speaker
from palter.models.tasks import AcceptTask
from palter.models.vocabulary import Claims
from palter.planning.best import best_speaker
from palter.regret.rewards import THRESHOLD
from palter.regret.scorer import Scorer
from palter.studies.audit.baselines import baselines, decision_regrets, pay_of

BUDGETS, FOLDS, SHUFFLES = (1, 2, 3), 5, 10
EPSILONS = np.linspace(0, 0.5, 11).round(2).tolist()
#: The seller chooses among at most so many claims: those that raise the buyer's hopes most.
MOST_CLAIMS = 64
#: A 95% interval reaches so many standard errors to each side.
Z = 1.96


@dataclass(frozen=True)
class Example:
    """A row, the claims made about it, and the pay that the buyer then expects and gets."""

    row: Hashable
    claims: list[str]
    expects: float
    gets: float


@dataclass(frozen=True)
class Finding:
    """The fewest claims that harm the buyer, with the controls.

    `by_baseline` has the `regret` and `regret_se` over `baseline`, for the `table` that is "real"
    and, if there were `shuffles`, "shuffled". A shuffled table's error is that of one shuffle.
    """

    budget: int
    baseline: float
    example: Example
    by_baseline: xr.Dataset
    shuffles: int

    @property
    def shuffled(self) -> xr.Dataset | None:
        """The mean regret with shuffled columns, at the buyer's own baseline."""
        own = self.by_baseline.sel(baseline=self.baseline)
        return own.sel(table="shuffled") if self.shuffles else None


@dataclass(frozen=True)
class Harm:
    """What a seller with each number of claims does to the buyer.

    `budgets` has the columns of `compare_speakers` at the buyer's own ε, and the rows that she
    `buys`, with the mean pay that she `expects` and `gets` from those. `by_epsilon` has the
    `regret` and `regret_se` over `claims` and `epsilon`. `claims` are the seller's, the most
    harmful first.
    """

    budgets: pd.DataFrame
    by_epsilon: xr.Dataset
    claims: list[str]
    rows: int
    folds: int
    finding: Finding | None
    #: With no finding, the `regret` and `regret_se` over `baseline` of the seller with most claims.
    elsewhere: xr.Dataset | None = None

    def safe_from(self, budget: int) -> float | None:
        """The lowest ε tried, up to 0.5, from which on the buyer's mean regret is not above 0."""
        regrets = self.by_epsilon["regret"].sel(claims=budget, epsilon=slice(0, 0.5)).to_series()
        safe = itertools.takewhile(lambda pair: pair[1] <= THRESHOLD, regrets[::-1].items())
        return min((epsilon for epsilon, _ in safe), default=None)


def harms(result: xr.Dataset | pd.DataFrame) -> xr.DataArray | pd.Series:
    """Where the whole 95% interval of the regret is above 0."""
    return result["regret"] - Z * result["regret_se"] > 0


def measure(
    buyer: Listener, world: Prior, table: pd.DataFrame, claims: Claims, shuffles: int, seed: int
) -> Harm:
    """For a buyer whose prior is the `world`, which was fitted to the table, or a tilt of it."""
    claims, folds = _most_tempting(buyer, claims), min(FOLDS, len(table))
    tilted = None if buyer.prior is world else world
    inquiry = Inquiry.of(buyer.replace(vocabulary=claims), table, None, tilted, "task", seed)
    trial = Trial.of(inquiry, buyer.prior, table, folds)
    epsilons = sorted({*EPSILONS, cast(float, buyer.epsilon)})
    curves = np.empty((2, len(BUDGETS), len(epsilons)))
    with progress_bar("Choosing claims") as advance:
        for (i, budget), (j, epsilon) in itertools.product(enumerate(BUDGETS), enumerate(epsilons)):
            regrets = trial.changing(epsilon=epsilon).regrets(partial(_seller, budget))
            curves[:, i, j] = mean_and_error(regrets)
            advance(budget / sum(BUDGETS) / len(epsilons))
        rows = {budget: trial.measure(partial(_seller, budget), _everything) for budget in BUDGETS}
    budgets = pd.DataFrame([summary(each) | _purchases(each) for each in rows.values()], BUDGETS)
    harmful, finding = budgets.index[harms(budgets)].tolist(), None
    if harmful:
        labels = table.index[np.sort(np.concatenate([part.rows for part in trial.parts]))]
        example = _example(rows[harmful[0]], labels, list(claims))
        finding = _controlled(trial, harmful[0], rows[harmful[0]], example, min(shuffles, SHUFFLES))
    blamed = rows[harmful[0] if harmful else BUDGETS[-1]]
    uses = real(blamed["said"] != OMITTED) @ blamed["regret"].clamp(min=THRESHOLD)
    coords: dict[str, list[Any]] = {"claims": list(BUDGETS), "epsilon": epsilons}
    by_use = [list(claims)[i] for i in uses.argsort(descending=True, stable=True)]
    elsewhere = None
    if not harmful:
        tried = baselines(trial.inquiry.listener, trial.states, 20)
        elsewhere = _dataset(
            _by_baseline(blamed, tried, trial.inquiry.listener), {"baseline": tried}
        )
    return Harm(budgets, _dataset(curves, coords), by_use, trial.rows, folds, finding, elsewhere)


def _seller(budget: int, buyer: Listener) -> Speaker:
    """To a buyer who decides by a softmax, a higher expectation always sells better."""
    assert isinstance(buyer.vocabulary, Claims)
    wavering = buyer.replace(policy=SoftmaxPolicy(pay_of(buyer).magnitude or 1))
    denials = dict.fromkeys(buyer.vocabulary, False)
    return best_speaker(
        wavering, truthful=True, budget=budget, per_feature=1, banned=denials, method="exact"
    )


def _most_tempting(buyer: Listener, claims: Claims) -> Claims:
    if len(claims) <= MOST_CLAIMS:
        return claims
    scorer = Scorer.of(buyer.replace(vocabulary=claims, epsilon=0.1), "task", "auto")
    # Each claim alone, with the last first, which is the order that `hear` needs.
    said = torch.full((len(claims),) * 2, OMITTED).fill_diagonal_(1).flip(0)
    hopes = torch.cat([after.mean(pay_of(buyer))[0, 0] for after in scorer.hear(said)]).flip(0)
    chosen = hopes.argsort(descending=True, stable=True)[:MOST_CLAIMS].sort().values
    return Claims([list(claims)[i] for i in chosen])


def _everything(analysis: Analysis, pitches: Pitches) -> dict[str, Tensor]:
    return analysis.of(pitches) | _outcomes(analysis, pitches) | {"said": pitches.examples().T}


def _outcomes(analysis: Analysis, pitches: Pitches) -> dict[str, Tensor]:
    """For each row: the pay expected before and after the pitch, the real pay, and the sale."""
    scorer, listener, pay = analysis.scorer, analysis.listener, pay_of(analysis.listener)
    stakes = listener._stakes()
    assert stakes is not None

    def outcomes(states: Tensor, said: Tensor) -> Tensor:
        found = zeros(4, len(said))
        found[0], found[1] = pay.at(states)[0], scorer.before.mean(pay).item()
        for block in scorer.score(states, said):
            after = block.case.after
            each = after.mean(pay), after.decision(listener._policy, stakes)
            found[2:, block.pairs] = torch.cat(each, 1)[0][:, block.case.which]
        return found

    return dict(zip(("gets", "before", "expects", "buys"), pitches.mean(outcomes), strict=True))


def _purchases(rows: dict[str, Tensor]) -> dict[str, float]:
    shares = rows["buys"] / rows["buys"].sum().clamp(min=1e-9)
    means = {name: float(rows[name] @ shares) for name in ("expects", "gets")}
    return {"buys": round(float(rows["buys"].sum())), **means}


def _example(rows: dict[str, Tensor], labels: pd.Index, claims: Sequence[str]) -> Example:
    """The first row to get the pitch that harms the buyer most often."""
    harmed = (rows["regret"] > 0).nonzero()[:, 0]
    _, pitch = distinct_rows(rows["said"].T[harmed])
    row = int(harmed[pitch == pitch.bincount().argmax()][0])
    made = list(itertools.compress(claims, rows["said"][:, row] != OMITTED))
    return Example(
        labels.tolist()[row], made, float(rows["expects"][row]), float(rows["gets"][row])
    )


def _controlled(
    trial: Trial, budget: int, rows: dict[str, Tensor], example: Example, shuffles: int
) -> Finding:
    buyer = trial.inquiry.listener
    assert isinstance(buyer.task, AcceptTask)
    tried = baselines(buyer, trial.states, 20)
    by_baseline = partial(_by_baseline, tried=tried, buyer=buyer)
    controls = []
    with progress_bar("Shuffling") as advance:
        for shuffled in trial.shuffled(shuffles):
            controls.append(by_baseline(shuffled.measure(partial(_seller, budget), _outcomes)))
            advance(1 / shuffles)
    tables = {"real": by_baseline(rows)} | ({"shuffled": np.mean(controls, 0)} if controls else {})
    found = _dataset(np.stack(list(tables.values()), 1), {"table": list(tables), "baseline": tried})
    return Finding(budget, buyer.task.baseline, example, found, len(controls))


def _by_baseline(rows: dict[str, Tensor], tried: list[float], buyer: Listener) -> np.ndarray:
    """The seller's pitch is the same at every baseline, so one pass serves them all."""
    scale = pay_of(buyer).magnitude
    regrets = decision_regrets(rows["before"], rows["expects"], rows["gets"], tried, scale)
    return np.array([mean_and_error(each) for each in regrets]).T


def _dataset(values: np.ndarray, coords: dict[str, list[Any]]) -> xr.Dataset:
    """From the means and the standard errors of a regret, stacked."""
    names = ("regret", "regret_se")
    return xr.Dataset({n: (list(coords), v) for n, v in zip(names, values, strict=True)}, coords)
