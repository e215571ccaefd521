"""Which true claims about a table's rows mislead, and how surely."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError, listing, warn
from palter._core.limits import count, require_memory
from palter.findings.harms import Harms
from palter.findings.significance import p_values
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.vocabulary import Claims, proposed_claims, warn_unclaimed
from palter.regret.coded_table import CodedTable, Refit
from palter.regret.given import given_rows
from palter.regret.resampling.splits import Split, check_repeats, resample
from palter.regret.rewards import Reward, one_reward
from palter.states.claims.claim import Claim, FeatureClaim, twins_among
from palter.states.claims.parser import claim_in, parse_claim
from palter.states.tables import coding
from palter.states.tables.column_features import reasons

#: The most claims and conjunctions in one ranking.
_MOST_RANKED = 100_000


@verb
def rank_claims(
    listener: Listener,
    table: pd.DataFrame,
    claims: Claims | Iterable[str] | Mapping[str, str] | None = None,
    *,
    reward: str | Reward = "brier",
    max_statements: int = 1,
    min_regret: float = 0.05,
    shuffles: int = 200,
    seed: int | None = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Rank claims by the harm that they do where they are true, beside a placebo.

    Each claim is said, by itself, about each row of which it is true. The placebo shuffles each
    column on its own, which removes every correlation, and fits the prior again.

    Args:
        listener: Who hears the claims.
        table: A row for each case. No claim is true of an empty cell, and a row whose wanted cell
            is empty is left out. It need not be the table that the prior was fitted to. If it is,
            any weights of the fit weigh its rows.
        claims: A list of claims, `{label: claim}`, or `Claims`. By default the listener's own, or
            else those of `Claims.from_table`, without the columns that its task depends on.
        reward: Which regret is meant. The default is proper, so a claim that is heard rightly does
            no harm on average.
        max_statements: Above 1, conjunctions of up to so many claims are ranked too, but for those
            that are true of no row, or in which one claim implies another.
        min_regret: A row counts as misled if its regret is above this, in the reward's units.
        shuffles: How many shuffles make the placebo, at most 10,000. The least p-value is
            1 / (1 + shuffles).
        seed: The same seed gives the same shuffles. `None` takes a fresh one.
        progress: Whether to show a progress bar.

    Returns:
        A row for each claim, sorted by `true_of` × `harm`. `true_of` counts the rows of which it is
        true, and `misled` those misled. `harm` is their mean of max(regret, 0), and `regret` their
        mean regret. `harm_if_shuffled` is the placebo's mean harm, and `p_value` tests the harm
        against it, corrected for the number of claims. Those two are absent if `shuffles=0` or the
        prior did not come from `fit_prior`. With particles, as in a copula, `inference_se` is their
        error in `harm`. `.attrs` holds the settings, the `rows` scored, those `left_out`, and
        under `claims` the texts that each label stands for.

    Notes:
        `min_regret` is in the reward's units, which for the `task` reward of an
        `EstimateTask("price")` are squared dollars. A claim that is true of no row has a harm of 0.
        So has one that the listener thinks impossible, with a warning.

        With no `claims`, those of each kind of column are:

        - A number: `>=` and `<` near each quartile, at the roundest bound that moves at most 5% of
          the cells across it.
        - A few numbers, or ordered categories: `>=` and `<` at the splits nearest the quartiles,
          and `==` each common value.
        - Other categories: `==` each common value, which is one that fills at least 5% of the
          cells.
        - Yes/no: both ways.
        - An id, a constant, or anything else that is no feature: none.

        If `table` is not what the prior was fitted to, each of the two is shuffled by itself.
        Counts act as repeated rows, and a Bayesian fit is refitted as its point estimate. For this
        a fitted prior remembers, and saves, its settings and how often each column had each value.
        The order of rows and columns changes no result.

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales()
        >>> task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
        >>> buyer = pt.Listener(pt.fit_prior(sales, missing="allow"), epsilon=0.1, task=task)
        >>> pt.rank_claims(buyer, sales, ["bathrooms >= 2"]).round(3)
                        true_of  misled   harm  regret  harm_if_shuffled  p_value
        claim
        bathrooms >= 2     1600     486  0.067   -0.06             0.003    0.005
    """
    checks.instance(listener, Listener, "listener")
    reward = one_reward(listener, reward)
    max_statements = checks.whole(max_statements, "max_statements", 1)
    min_regret = checks.number(min_regret, "min_regret", 0)
    shuffles, seed = check_repeats(shuffles, "shuffles"), checks.seed(seed)
    coding.require_frame(table, "The table")
    prior, listener = listener.prior, bind(listener, world=table)
    coded = CodedTable.read(table, listener._space, prior)
    if not len(states := coded.states):
        raise InputError("The table has no rows.")

    texts = _texts(listener, states, claims)
    parsed = {t: parse_claim(t, listener._space) for t in texts.values() if isinstance(t, str)}
    if functions := {label: f for label, f in texts.items() if callable(f)}:
        # A listener can hear a function only by its label, in a vocabulary.
        listener = listener if listener.vocabulary else listener.replace(vocabulary=Claims(texts))
        labels = {f: label for label, f in cast(Claims, listener.vocabulary).claims.items()}
        texts |= {label: labels[f] for label, f in functions.items()}
        parsed |= {labels[f]: claim_in(listener._space, f, label) for label, f in functions.items()}
    named = _conjunctions(texts, parsed, max_statements)
    harms = Harms(listener, reward, parsed, list(named.values()), min_regret)
    if (left_out := int((~given_rows(harms.scorer, table)[1]).sum())) == len(table):
        raise InputError("In every row, a cell that the listener's task depends on is empty.")
    shuffles, coded = shuffles if Refit.of(prior) else 0, coded.counted
    require_memory(4 * shuffles * len(named), "The placebo", "Use fewer shuffles or claims.")

    with progress_bar("Ranking claims", progress) as advance:
        batches = list(harms.batches(len(coded)))
        totals = harms.totals(batches, coded)
        true_of, misled, harm, regret, impossible = totals.numpy()
        if unheard := list(itertools.compress(named, impossible)):
            warn(
                f"The listener thinks that {listing(unheard, 4)} cannot be said, so it keeps its "
                "prior and the regret is 0. Assume a speaker who may say so, or widen the prior."
            )
        rows, whole = true_of.clip(1e-300), not (coded.weights % 1).any()
        counts = {"true_of": true_of, "misled": misled}
        columns = {name: each.astype(int if whole else float) for name, each in counts.items()}
        columns |= {"harm": harm / rows, "regret": regret / rows}
        if harms.scorer.replicas:
            columns["inference_se"] = harms.standard_error(totals[2], batches, coded).numpy() / rows
        if shuffles:
            shuffled = np.empty((shuffles, len(named)))
            controls = resample(Split.of(coded, prior), shuffles=shuffles, seed=seed)
            for number, control in enumerate(controls):
                sums = harms.totals(harms.believing(control.prior, batches), control.table)
                shuffled[number] = sums[2] / sums[0].clamp(min=1e-300)
                advance(1 / shuffles)
            columns["harm_if_shuffled"] = shuffled.mean(0)
            columns["p_value"] = p_values(columns["harm"], shuffled)

    # Harms that differ only by rounding are ties, which go by name.
    order = np.lexsort((list(named), -harm.astype(np.float32)))
    possible = (true_of > 0) | (np.arange(len(named)) < len(texts))
    ranking = pd.DataFrame(columns, pd.Index(named, name="claim")).iloc[order[possible[order]]]
    ranking.attrs = {
        "reward": reward if isinstance(reward, str) else reward.name,
        "max_statements": max_statements,
        "min_regret": min_regret,
        "shuffles": shuffles,
        "seed": seed,
        "rows": len(states) - left_out,
        "left_out": left_out,
        "claims": {label: list(named[label]) for label in ranking.index},
    }
    return ranking


def _texts(
    listener: Listener, states: Tensor, claims: Claims | Iterable[str] | Mapping[str, str] | None
) -> dict[str, Any]:
    """The text or the function of each claim to rank, by its label."""
    own, space, stakes = listener.vocabulary, listener._space, listener._stakes()
    if own is not None and not isinstance(own, Claims):
        raise InputError(
            "This listener's vocabulary is of sentences, so it cannot hear claims. Give it "
            "vocabulary=None or Claims(...), or search its sentences with misleading_truths."
        )
    if claims is None and own is None:
        wanted = () if stakes is None else stakes.relevant
        claims, unclaimed = proposed_claims(space, dict(enumerate(states.T.numpy())), wanted)
        if not claims:
            causes = f": {reasons(unclaimed)}" if unclaimed else ""
            raise InputError(
                "There is no claim to propose, as no column gives one apart from those that the "
                f"listener's task depends on{causes}. Pass claims=[...]."
            )
        warn_unclaimed(unclaimed)
    given = Claims(own or () if claims is None else claims).claims
    if own is None:
        return dict(given)
    texts = {label: own.claims.get(text, text) for label, text in given.items()}
    if strange := [text for text in texts.values() if text not in own.claims.values()]:
        raise InputError(
            f"The listener's vocabulary lacks {listing(strange)}. It has {listing(own)}. A "
            "listener with no vocabulary hears any claim."
        )
    return texts


def _conjunctions(
    texts: Mapping[str, str], parsed: Mapping[str, Claim], most: int
) -> dict[str, tuple[str, ...]]:
    """The texts of each set of up to `most` claims, by its label. Single claims come first."""
    sizes = range(1, min(most, len(texts)) + 1)
    if (total := sum(math.comb(len(texts), size) for size in sizes)) > _MOST_RANKED:
        raise TooLargeError(
            f"{len(texts):,} claims make {count(total)} utterances, and the limit is "
            f"{_MOST_RANKED:,}. Give fewer claims, or lower max_statements."
        )
    every = (each for size in sizes for each in itertools.combinations(texts, size))
    facts = {text: text for text in parsed} | {t: f for t, (f, _) in twins_among(parsed).items()}
    distinct = (each for each in every if len({facts[texts[c]] for c in each}) == len(each))
    sets = [each for each in distinct if not _repeats([parsed[texts[c]] for c in each])]
    labels = checks.distinct(map(" and ".join, sets), "label")
    return {label: tuple(map(texts.__getitem__, s)) for label, s in zip(labels, sets, strict=True)}


def _repeats(claims: list[Claim]) -> bool:
    """Whether one claim implies another, so that the two together say nothing new."""
    simple = [claim for claim in claims if isinstance(claim, FeatureClaim)]
    return any(
        one.position == other.position and not (one.holds & ~other.holds).any()
        for one, other in itertools.permutations(simple, 2)
    )
