"""The audit's first question: does a seller who picks true claims harm the buyer, and whom?"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from palter._core.replicas import Z
from palter.audit.settings import SIGNIFICANT, AuditSettings
from palter.findings import market as markets
from palter.findings.speaker_comparison import compare_speakers
from palter.models.listeners.listener import Listener
from palter.models.listeners.tasks import AcceptTask
from palter.models.priors.prior import Prior
from palter.models.speakers.speaker import Speaker
from palter.planning.best import best_speaker
from palter.regret.bound_reward import THRESHOLD
from palter.regret.resampling.splits import MOST_REPEATS
from palter.regret.rewards import TaskReward
from palter.regret.score import score
from palter.regret.sweeps.grid import expected_regret, sweep
from palter.states.tables import coding

#: The most claims in a pitch, and the most pitches among which a seller chooses.
_MOST_CLAIMS, _MOST_PITCHES = 3, 200_000
_EPSILONS = np.linspace(0, 0.5, 6).round(2).tolist()
#: The most resamples at each of those values of ε, and for a second seller.
_FEW_RESAMPLES = 50
#: Buyers are sorted by their baseline into so many bands.
_BANDS = 20
#: So many of the worst rows are searched for an example.
_EXAMPLES = 20


@dataclass(frozen=True)
class SalesTable:
    """The rows on sale, and a buyer whose vocabulary holds the claims that can be made.

    `world` is the fitted prior if the buyer has beliefs of her own, and `pay` is what buying each
    row pays her, or NaN where that is unknown.
    """

    table: pd.DataFrame
    buyer: Listener
    world: Prior | None
    pay: pd.Series
    settings: AuditSettings

    @classmethod
    def of(
        cls, table: pd.DataFrame, buyer: Listener, world: Prior | None, settings: AuditSettings
    ) -> "SalesTable":
        task = cast(AcceptTask, buyer.task)
        pays = task._with(baseline=0.0)._bind(buyer.prior._joint).payoffs
        states = coding.encode_states(table, buyer._space, gaps=True)
        pay = pays.at(states)[0].masked_fill(pays.undefined(states), math.nan)
        return cls(table, buyer, world, pd.Series(pay.numpy(), table.index), settings)

    def task(self, low: float, high: float) -> AcceptTask:
        """The task of buyers like this one, with baselines spread over a range."""
        return cast(AcceptTask, self.buyer.task)._with(baseline=(float(low), float(high)))

    @property
    def pays(self) -> tuple[float, float]:
        """The least and the most that buying can pay."""
        if cast(AcceptTask, self.buyer.task).gain is None:
            return 0.0, 1.0
        return self.pay.min(), max(self.pay.max(), self.pay.min() + 1)

    def seller(self, budget: int) -> Callable[[Listener], Speaker]:
        """One who picks the truths that most raise a buyer's hopes, whatever her baseline."""
        anyone = self.task(*self.pays)

        def picks(buyer: Listener) -> Speaker:
            hearer = buyer if buyer.task == anyone else buyer.replace(task=anyone)
            return best_speaker(hearer, truthful=True, budget=budget, per_feature=1, method="exact")

        return picks

    def compare(self, speakers: dict[Any, Any], **options: Any) -> pd.DataFrame:
        options |= {"world": self.world, "seed": self.settings.seed}
        return compare_speakers(self.buyer, self.table, speakers, **options)

    def resampling(self, most: int = MOST_REPEATS) -> dict[str, Any]:
        """The options with which a verb gives the table's regret and its error."""
        resamples = min(self.settings.resamples, most)
        return {"world": self.table, "resamples": resamples, "seed": self.settings.seed}


@dataclass(frozen=True)
class Harm:
    """What a seller who picks true claims does to the buyer.

    `budgets` has the columns of `compare_speakers` for each number of claims that was tried, of the
    `planned` ones. `found` says whether the last of them does harm.
    """

    budgets: pd.DataFrame
    planned: int
    found: bool

    @property
    def budget(self) -> int:
        """The number of claims that does harm, or else that comes nearest."""
        return int(self.budgets.index[-1] if self.found else self.budgets["regret"].idxmax())

    @property
    def line(self) -> pd.Series:
        return self.budgets.loc[self.budget]


def above_zero(found: Any, tests: int = 1) -> Any:
    """Where the whole 95% interval of the regret is above 0, allowing for so many tests."""
    reach = Z if tests == 1 else -ndtri(SIGNIFICANT / 2 / tests)
    return found["regret"] - reach * found["regret_se"] > THRESHOLD


def find_harm(market: SalesTable) -> Harm:
    """The fewest claims whose regret is surely above 0, and stands out from that of shuffles."""
    facts, settings = len(market.buyer._language.slots), market.settings
    pitches = {n: math.comb(facts, n) * 2**n for n in range(2, _MOST_CLAIMS + 1)}
    budgets = [1, *(n for n in pitches if 0 < pitches[n] <= _MOST_PITCHES)]
    lines, found = {}, False
    for budget in budgets:
        seller = {"seller": market.seller(budget)}
        line = market.compare(seller, resamples=settings.resamples).iloc[0]
        control = {"regret_if_shuffled": math.nan, "p_value": math.nan}
        if above_zero(line) and settings.controls:
            shuffled = market.compare(seller, resamples=0, shuffles=settings.controls).iloc[0]
            chance = min(1.0, shuffled["p_value"] * len(budgets))  # Bonferroni's correction
            control = {"regret_if_shuffled": shuffled["regret_if_shuffled"], "p_value": chance}
        lines[budget] = line.to_dict() | control
        if found := bool(control["p_value"] <= SIGNIFICANT + 1e-12):
            break
    return Harm(pd.DataFrame.from_dict(lines, "index").rename_axis("budget"), len(budgets), found)


def by_baseline(market: SalesTable, budget: int) -> pd.DataFrame:
    """The regret of the buyers in each band of baselines, from `low` to `high`."""
    low, high = market.pays
    if cast(AcceptTask, market.buyer.task).gain is not None:
        middle = market.pay.quantile([0.05, 0.95]).tolist()
        low, high = middle if middle[0] < middle[1] else (low, high)
    bands = list(itertools.pairwise(np.linspace(low, high, _BANDS + 1).round(12)))
    rewards = [TaskReward(f"band {i}", market.task(*band)) for i, band in enumerate(bands)]
    seller = market.seller(budget)
    found = expected_regret(market.buyer, seller, rewards=rewards, **market.resampling())
    return pd.DataFrame(bands, columns=["low", "high"]).assign(**_with_error(found))


def by_epsilon(market: SalesTable, harm: Harm) -> pd.DataFrame:
    """The regret at each ε, of a buyer to whose doubt the seller adapts."""
    options, budget, own = market.resampling(_FEW_RESAMPLES), harm.budget, market.settings.epsilon

    def at(epsilons: list[float]) -> pd.DataFrame:
        seller = market.seller(budget)
        found = sweep(market.buyer, seller, epsilon=epsilons, rewards="task", **options)
        return pd.DataFrame({"budget": budget, "epsilon": epsilons, **_with_error(found)})

    known = harm.budgets.loc[[budget], ["regret", "regret_se"]].reset_index().assign(epsilon=own)
    found = pd.concat([at([each for each in _EPSILONS if each != own]), known], ignore_index=True)
    losing = found["epsilon"][(found["regret"] > THRESHOLD) & found["epsilon"].isin(_EPSILONS[:-1])]
    if len(losing) and (halfway := round(losing.max() + 0.05, 2)) != own:
        found = pd.concat([found, at([halfway])])
    return found.sort_values("epsilon", ignore_index=True)


def with_second_seller(market: SalesTable, budget: int) -> dict[str, float]:
    """The buyer's `regret` if she chooses between two such sellers, each with a row of his own."""
    sellers = [market.seller(budget)] * 2
    found = markets.market(market.buyer, sellers, **market.resampling(_FEW_RESAMPLES))
    return {"regret": float(found["regret"]), "regret_se": float(found.get("table_se", math.nan))}


def example(market: SalesTable, budget: int) -> dict[str, Any] | None:
    """Of some rows that pay the buyer least, the `row` whose `claims` give her most `regret`."""
    seller, found = market.seller(budget)(market.buyer), list[dict[str, Any]]()
    for label in market.pay.nsmallest(_EXAMPLES).index:
        state = market.table.loc[label, list(market.buyer.prior.features)]
        said = cast(Any, seller).utterances(state)[0]
        claims = [claim if holds else denial(claim) for claim, holds in said.items()]
        regret = score(market.buyer, state, said, rewards="task").task
        found.append({"row": label, "claims": claims, "regret": regret})
    worst = max(found, key=lambda each: each["regret"])
    return worst if worst["regret"] > THRESHOLD and worst["claims"] else None


def denial(claim: str) -> str:
    return claim.removeprefix("not ") if claim.startswith("not ") else f"not {claim}"


def _with_error(found: Any) -> dict[str, np.ndarray]:
    error = found["table_se"] if "table_se" in found else found["regret_se"] * math.nan
    return {"regret": found["regret"].to_numpy().ravel(), "regret_se": error.to_numpy().ravel()}
