"""The audit of a table: whether true claims harm a buyer, who loses, and what protects her."""

import itertools
import warnings
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from palter._core.errors import InputError, PalterWarning, warn
from palter.audit.harm import (
    Harm,
    SalesTable,
    above_zero,
    by_baseline,
    by_epsilon,
    example,
    find_harm,
    with_second_seller,
)
from palter.audit.rules import find_rule
from palter.audit.settings import SIGNIFICANT, AuditSettings
from palter.findings.ranking import rank_claims
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.fitting.priors.row_weights import copies_in
from palter.models.listeners.listener import Listener
from palter.models.listeners.tasks import AcceptTask
from palter.models.priors.prior import Beliefs, Prior
from palter.models.vocabulary import Claims
from palter.regret.bound_reward import THRESHOLD
from palter.states.claims.parser import parse_claim


@dataclass(frozen=True)
class Audit:
    """What an audit found.

    `claims` is the table of `rank_claims`, and `by_baseline` says who loses. The last three are
    looked for only where there is harm.
    """

    market: SalesTable
    task: AcceptTask
    beliefs: Beliefs
    claims: pd.DataFrame
    harm: Harm
    by_baseline: pd.DataFrame
    #: The buyer's `regret` if there were two sellers, and its error.
    second_seller: dict[str, float]
    by_epsilon: pd.DataFrame | None = None
    example: dict[str, Any] | None = None
    defences: dict[str, Any] | None = None

    @property
    def finding(self) -> str | None:
        """The first claim whose harm stands out from that of the shuffles."""
        chances = self.claims.get("p_value", pd.Series(dtype=float))
        return next(iter(chances.index[chances <= SIGNIFICANT]), None)

    @property
    def losing_baselines(self) -> list[list[float]]:
        """Each unbroken range of baselines at which the regret is surely above 0, of all tried."""
        bands = self.by_baseline.assign(loses=above_zero(self.by_baseline, len(self.by_baseline)))
        runs = itertools.groupby(bands.itertuples(), lambda band: band.loses)
        losing = [list(run) for loses, run in runs if loses]
        return [[run[0].low, run[-1].high] for run in losing]

    @property
    def safe_from(self) -> float | None:
        """The lowest ε tried, up to 0.5, from which on the buyer's regret is not above 0."""
        if self.by_epsilon is None:
            return None
        tried = self.by_epsilon.query("epsilon <= 0.5")[::-1].itertuples()
        safe = itertools.takewhile(lambda each: each.regret <= THRESHOLD, tried)
        return min((each.epsilon for each in safe), default=None)


def audit(
    table: pd.DataFrame,
    task: AcceptTask,
    settings: AuditSettings,
    beliefs: Beliefs | None = None,
    weights: str | None = None,
) -> Audit:
    """Audit a table, each of whose columns is a feature, but for any that holds `weights`."""
    if weights is None:
        table, weights = _without_copies(table)
    market = market_of(table, task, settings, beliefs, weights)
    claims = rank_claims(
        market.buyer,
        table,
        max_statements=settings.max_statements,
        min_regret=settings.min_regret,
        shuffles=settings.shuffles,
        seed=settings.seed,
    )
    with warnings.catch_warnings():
        # At ε = 0 a held-out pitch can fit no row. The rest has been told already.
        warnings.filterwarnings("ignore", "The listener thought|Left out|The want", PalterWarning)
        harm = find_harm(market)
        losers, rivals = by_baseline(market, harm.budget), with_second_seller(market, harm.budget)
        found = Audit(market, task, beliefs or {}, claims, harm, losers, rivals)
        if not harm.found:
            return found
        ranked = [claim for each in claims.attrs["claims"].values() for claim in each]
        return replace(
            found,
            by_epsilon=by_epsilon(market, harm),
            example=example(market, harm.budget),
            defences=find_rule(market, ranked),
        )


def _without_copies(table: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
    """Each copied row once, as one case, and the name of a column that weighs it by its copies."""
    if (copies := copies_in(table)) is None:
        return table, None
    first = copies > 0
    cause = f"{(~first).sum():,} rows repeat others, so the errors rest on {first.sum():,} cases."
    warn(f"{cause} If each row is a case, give --weights a column of counts, or of ones.")
    name = "copies" + "_" * max(map(len, table.columns))  # which no column has
    return table[first].assign(**{name: copies[first] / copies[first].mean()}), name


def market_of(
    table: pd.DataFrame,
    task: AcceptTask,
    settings: AuditSettings,
    beliefs: Beliefs | None = None,
    weights: str | None = None,
) -> SalesTable:
    """A buyer who knows the table, but for any `beliefs`, and hears claims about its rows."""
    fitted = fit_prior(table, "rows", weights=weights, missing="allow", seed=settings.seed)
    wants = task._claims(fitted._space)
    buyer = Listener(
        fitted.tilted(beliefs) if beliefs else fitted,
        epsilon=settings.epsilon,
        task=task,
        vocabulary=_claims(table, fitted, wants),
    )
    market = SalesTable.of(table, buyer, fitted if beliefs else None, settings)
    if market.pay.isna().all():
        raise InputError("Every row has an empty cell among the wants. Want fewer columns.")
    for want in wants:
        if (share := round(fitted.prob(want), 12)) in (0, 1):
            warn(f"The want {want!r} is {'always' if share else 'never'} met.")
    return market


def _claims(table: pd.DataFrame, prior: Prior, wants: list[str]) -> Claims:
    """Claims about the columns that are not wanted, if any of them varies."""
    space, features = prior._space, table[list(prior.features)]
    wanted = {space[i].name for want in wants for i in parse_claim(want, space).scope}
    others = features.drop(columns=list(wanted))
    unclaimed = sorted(wanted) if (others.nunique() > 1).any() else ()
    return Claims.from_table(features, without=unclaimed)
