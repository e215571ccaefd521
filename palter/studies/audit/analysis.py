"""The audit of a table: whether true claims harm a buyer on average, and which of them mislead."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from palter._algebra.claims.claim import FeatureClaim
from palter._algebra.claims.parser import parse_claim
from palter._algebra.features import OMITTED, FeatureSpace
from palter._core.errors import InputError, PalterWarning, warn
from palter._tables import coding, column_features
from palter.findings.placebo import Placebo
from palter.findings.ranking import rank_claims
from palter.findings.refitting import Refit
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.posterior import posterior
from palter.models.channel_speakers import NoisySpeaker, SelfServingSpeaker
from palter.models.listener import Listener
from palter.models.priors import Beliefs
from palter.models.speakers import Speaker
from palter.models.tasks import AcceptTask
from palter.models.vocabulary import Claims
from palter.regret.score import score, score_table
from palter.regret.sweeps.grid import sweep
from palter.studies.audit import harm as audit_harm
from palter.studies.audit import ranges as audit_ranges
from palter.studies.audit import rules as audit_rules
from palter.studies.audit import truths as audit_truths

#: A claim with a corrected p-value up to this is a finding.
SIGNIFICANT = 0.05
#: The counts of rows with any regret cover so many of the first ranked claims.
SEARCHED_CLAIMS = 200
_EPSILONS = np.linspace(0, 0.5, 21).round(3).tolist()
#: Every set of true statements is searched only up to so many states, and, unless their length is
#: limited, so many pairs of a distinct row and a set.
_MOST_STATES, _MOST_PAIRS = 2**22, 2**25
#: Sellers who make claims speak of so many wants, and of so many other columns.
_SELLERS_WANTS, _SELLERS_CLAIMS = 3, 3


@dataclass(frozen=True)
class Settings:
    """What an audit depends on, besides its table and the buyer's task."""

    epsilon: float = 0.1
    max_statements: int | None = None
    min_regret: float = 0.05
    shuffles: int = 200
    seed: int = 0

    @property
    def epsilons(self) -> list[float]:
        """The values of ε that the audit tries, among which is its own."""
        return sorted({*_EPSILONS, self.epsilon})


@dataclass(frozen=True)
class Finding:
    """The first claim that beats its shuffles, and the row that it misleads most.

    `beliefs` has, for each want, whether that row meets it, and its probability before and after.
    """

    claim: str
    row: Hashable
    cells: dict[str, Any]
    regret: float
    beliefs: pd.DataFrame
    decisions: tuple[str, ...]


@dataclass(frozen=True)
class Audit:
    """What an audit found.

    `harm` is what a seller who picks true claims does on average, and `claims` is the table of
    `rank_claims`. `scored` marks the rows with no wanted cell empty, and
    `idle_wants` says which wants all of them meet, or none. With `by_claims`, `truths` covers the
    ranked claims and the `sellers` make claims; otherwise both deal in statements of features.
    `elsewhere` has what the finding's claim does at each ε and baseline, and `defences` what each
    rule on the seller does.
    """

    table: pd.DataFrame
    buyer: Listener
    task: AcceptTask
    settings: Settings
    beliefs: Beliefs
    scored: np.ndarray
    idle_wants: list[str]
    harm: audit_harm.Harm
    claims: pd.DataFrame
    finding: Finding | None
    elsewhere: xr.Dataset | None
    by_claims: bool
    truths: audit_truths.Truths
    good_news: dict[str, Any]
    sellers: dict[str, Speaker]
    sweep: xr.Dataset
    defences: audit_rules.Defences

    @property
    def max_statements(self) -> int | None:
        """The most statements or claims in any utterance that was searched."""
        return self.settings.max_statements or (1 if self.by_claims else None)

    @property
    def ranges(self) -> dict[str, xr.Dataset]:
        """The cuts through `elsewhere` that each vary one of the audit's settings."""
        if self.elsewhere is None:
            return {}
        by_epsilon = self.elsewhere.sel(baseline=self.task.baseline)
        return {
            "belief_by_epsilon": by_epsilon.sel(reward="relevant"),
            "decision_by_epsilon": by_epsilon.sel(reward="task"),
            "decision_by_baseline": self.elsewhere.sel(
                reward="task", epsilon=self.settings.epsilon
            ),
        }


def audit(
    table: pd.DataFrame, task: AcceptTask, settings: Settings, beliefs: Beliefs | None = None
) -> Audit:
    """Audit a table, each of whose columns is a feature. Any `beliefs` tilt the buyer's prior."""
    by_claims = task.gain is not None or not _searchable(table, settings.max_statements)
    prior = fit_prior(table, "rows" if by_claims else "table", missing="allow")
    buyer = Listener(
        prior.tilted(beliefs) if beliefs else prior, epsilon=settings.epsilon, task=task
    )
    wants = task._claims(prior._space)
    met = _truth(wants, table, prior._space)
    scored = (met != OMITTED).all(1)
    if not scored.any():
        raise InputError("Every row has an empty cell among the wants. Want fewer columns.")
    idle = [
        f"The want {want!r} is {'always' if column[0] else 'never'} met."
        for want, column in zip(wants, met[scored].T, strict=True)
        if (column == column[0]).all()
    ]
    for message in idle:
        warn(message)
    proposed = _proposed(table, wants, prior._space)
    claims = rank_claims(
        buyer,
        table,
        proposed,
        max_statements=(by_claims and settings.max_statements) or 1,
        min_regret=settings.min_regret,
        shuffles=settings.shuffles,
        seed=settings.seed,
    )
    pitches = [*claims.attrs["claims"].values()][:SEARCHED_CLAIMS] if by_claims else None
    truths = audit_truths.search(buyer, task, table[scored], settings.max_statements, pitches)
    good = _good_claims(buyer, wants, claims) if by_claims else _good_values(task, prior._space)
    sellers = _sellers(good, Claims(list(good)) if by_claims else None)
    with warnings.catch_warnings():
        # At ε = 0 a lie can fit no row. The report says so in its own words.
        warnings.filterwarnings("ignore", "The listener thought", PalterWarning)
        warnings.filterwarnings("ignore", "Left out|The want", PalterWarning)  # told already
        harm = audit_harm.measure(buyer, prior, table, proposed, settings.shuffles, settings.seed)
        curves = sweep(
            buyer,
            sellers,
            world=prior,
            epsilon=settings.epsilons,
            rewards=audit_truths.LISTED if by_claims else None,
            seed=settings.seed,
            variance_reduction=True,
        )

    finding, elsewhere = _finding(buyer, wants, table[scored], claims), None
    if finding is not None:
        elsewhere = audit_ranges.measure(
            buyer,
            table,
            claims.attrs["claims"][finding.claim],
            wants,
            [event for key in beliefs or () for event in ([key] if isinstance(key, str) else key)],
            epsilons=settings.epsilons,
            min_regret=settings.min_regret,
            seed=settings.seed,
        )
    placebo = Placebo(cast(Refit, Refit.of(buyer.prior)), None, settings.seed)
    shuffles = min(settings.shuffles, audit_ranges.SHUFFLES)
    defences = audit_rules.measure(buyer, harm.claims, wants, placebo, shuffles)
    return Audit(
        table,
        buyer,
        task,
        settings,
        beliefs or {},
        scored,
        idle,
        harm,
        claims,
        finding,
        elsewhere,
        by_claims,
        truths,
        good,
        sellers,
        curves,
        defences,
    )


def _searchable(table: pd.DataFrame, max_statements: int | None) -> bool:
    """Whether the table is plain and small enough to try every set of true statements."""
    if table.isna().any(axis=None) or column_features.is_raw(table):
        return False
    pairs = len(table.drop_duplicates()) * 2 ** table.shape[1]
    few_states = column_features.infer_space(table).size() <= _MOST_STATES
    return few_states and (max_statements is not None or pairs <= _MOST_PAIRS)


def _truth(claims: list[str], table: pd.DataFrame, space: FeatureSpace) -> np.ndarray:
    """`audit_truths.truth_values`, for the rows of a table."""
    states = coding.encode_states(table, space, gaps=True)
    return audit_truths.truth_values(claims, states, space).numpy()


def _columns(claims: Iterable[str], space: FeatureSpace) -> list[str]:
    """The columns that some claims are about."""
    return list(
        dict.fromkeys(space[i].name for claim in claims for i in parse_claim(claim, space).scope)
    )


def _proposed(table: pd.DataFrame, wants: list[str], space: FeatureSpace) -> Claims:
    """The claims to rank: those about the columns that are not wanted, if any of them varies."""
    others = table.drop(columns=_columns(wants, space))
    return Claims.from_table(others if (others.nunique() > 1).any() else table)


def _finding(
    buyer: Listener, wants: list[str], table: pd.DataFrame, claims: pd.DataFrame
) -> Finding | None:
    if "p_value" not in claims or not (beating := claims["p_value"] <= SIGNIFICANT).any():
        return None
    claim, space = claims.index[beating][0], buyer._space
    parts = claims.attrs["claims"][claim]
    true_of = table[(_truth(parts, table, space) == 1).all(1)]
    said = pd.DataFrame(True, true_of.index, parts)
    regrets = score_table(buyer, true_of, said, rewards="relevant")["relevant"].round(12)
    row = true_of.loc[[regrets.idxmax()]]
    state, after = row.to_dict("records")[0], posterior(buyer, parts)
    beliefs = {
        "met": _truth(wants, row, space)[0] == 1,
        "before": [buyer.prior.prob(want) for want in wants],
        "after": [after.prob(want) for want in wants],
    }
    return Finding(
        claim,
        row.index.tolist()[0],
        {name: state[name] for name in _columns([*parts, *wants], space)},
        float(regrets.max()),
        pd.DataFrame(beliefs, pd.Index(wants, name="want")),
        score(buyer, state, parts, rewards="task").decisions,
    )


def _good_values(task: AcceptTask, space: FeatureSpace) -> dict[str, Any]:
    """Good news is what the buyer wants, and "yes" for any other yes/no feature."""
    good: dict[str, Any] = {feature.name: True for feature in space if feature.yes_no}
    for want, value in task.wants.items():
        if want in space.names:
            good[want] = value
        elif isinstance(claim := parse_claim(want, space), FeatureClaim):
            feature = space[claim.position]
            good[feature.name] = feature.values[int(claim.holds.int().argmax())]
    return good


def _good_claims(buyer: Listener, wants: list[str], claims: pd.DataFrame) -> dict[str, Any]:
    """Good news is that one of the first wants is met, or, for the top claim about each of a few
    other columns, whichever of its sides makes the wants likelier.
    """
    good = dict.fromkeys(wants[:_SELLERS_WANTS], True)
    texts = pd.Index([text for parts in claims.attrs["claims"].values() for text in parts]).unique()
    columns = texts.map(lambda claim: str(_columns([claim], buyer._space)))
    trusting = buyer.replace(epsilon=0.1)
    for claim in texts[~columns.duplicated()][:_SELLERS_CLAIMS]:
        after = posterior(trusting, [claim])
        good.setdefault(claim, sum(after.prob(w) - buyer.prior.prob(w) for w in wants) > 0)
    return good


def _sellers(good: Mapping[str, Any], claims: Claims | None) -> dict[str, Speaker]:
    return {
        "honest": NoisySpeaker(lie=0, omit=0.5, vocabulary=claims),
        "cherry-picking": SelfServingSpeaker(prefers=good, lie=0, omit=1, vocabulary=claims),
        "lying": SelfServingSpeaker(prefers=good, lie=0.8, omit=0.25, vocabulary=claims),
    }
