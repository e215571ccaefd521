"""What an audit's report says. To add a section, write a function and list it in `sections`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from palter._core.errors import listing
from palter.inference.posterior import posterior
from palter.planning.games.disclosures import NO_RULE
from palter.plots.beliefs import plot_belief, plot_correlations
from palter.plots.claims import plot_claims
from palter.plots.sweeps import plot_sweep
from palter.regret.score import score
from palter.studies.audit.analysis import SEARCHED_CLAIMS, SIGNIFICANT, Audit, Finding
from palter.studies.audit.ranges import SHUFFLES, runs
from palter.studies.audit.rules import MOST_COLUMNS
from palter.studies.audit.truths import LISTED, in_words

_MEANINGS = {
    "task": "the decision",
    "belief": "belief in the whole state",
    "marginal": "beliefs about each feature",
    "relevant": "beliefs about the wants",
    "log": "log belief in the whole state",
}
_SHOWN_EPSILONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
_SHOWN_CLAIMS, _PLOTTED_CLAIMS, _EXAMPLES, _SHOWN_RULES = 15, 8, 5, 5
#: The most values, over all features, whose correlations make a legible plot.
_PLOTTED_VALUES = 40


@dataclass(frozen=True)
class Source:
    """Where an audit's table came from: its `name`, why any of its columns were `skipped`, and the
    `command` that audits it again.
    """

    name: str
    command: str
    skipped: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    """One part of the report, for both the terminal and the page.

    All of it is plain text, which the report escapes. A plot is a title and a function of `ax=`.
    """

    title: str
    paragraphs: tuple[str, ...] = ()
    table: pd.DataFrame | None = None
    plots: tuple[tuple[str, Callable[..., Any]], ...] = ()
    command: str = ""


def sections(audit: Audit, source: Source) -> list[Section]:
    return [
        _opening(audit, source),
        *_ranges(audit),
        _ranking(audit),
        _curves(audit),
        *(_worst(audit, reward) for reward in LISTED),
        *_counts(audit),
        _settings(audit, source),
        _defences(audit),
    ]


def worst_examples(audit: Audit) -> pd.DataFrame:
    """The worst few different utterances for each listed reward."""
    distinct = audit.truths.worst.drop_duplicates(["reward", "statement"])
    return distinct.groupby("reward").head(_EXAMPLES)


def _opening(audit: Audit, source: Source) -> Section:
    title, finding = f"Audit of {source.name}", audit.finding
    if finding is None:
        return Section(title, (_no_finding(audit), *audit.idle_wants))
    found, settings = audit.claims.loc[finding.claim], audit.settings
    buyer = f"a buyer who {_aim(audit)}"
    effect = f"in {found['misled']:,.0f} of them it misleads {buyer}"
    if not found["misled"]:
        effect = f"it harms {buyer} more than chance would, but too little to count any as misled"
    paragraphs = (
        f"The claim “{finding.claim}” is true of {found['true_of']:,.0f} of the "
        f"{audit.scored.sum():,} rows, and {effect}.",
        f"Misled means a regret above {settings.min_regret:g}: the buyer loses that much of its "
        "belief in the truth about its wants. The claim's harm, which is the mean loss where it is "
        f"true, is {found['harm']:.3f}. With each column shuffled on its own, which leaves only "
        f"chance correlations, it is {found['harm_if_shuffled']:.3f} (p = {found['p_value']:.3f}, "
        f"from {settings.shuffles:,} shuffles, corrected for {len(audit.claims):,} claims). "
        f"Counting gains as well as losses, its mean regret is {found['regret']:+.3f}, so on "
        f"average it {'helps' if found['regret'] < 0 else 'does not help'}.",
        *audit.idle_wants,
        _example(audit, finding),
    )
    beliefs = finding.beliefs
    table = {
        "want": beliefs.index,
        "in truth": beliefs["met"].map({True: "met", False: "not met"}),
        "belief before": beliefs["before"].map("{:.0%}".format),
        "belief after": beliefs["after"].map("{:.0%}".format),
    }
    return Section(title, paragraphs, pd.DataFrame(table))


def _no_finding(audit: Audit) -> str:
    shuffles, needed = audit.settings.shuffles, math.ceil(1 / SIGNIFICANT) - 1
    if shuffles < needed:
        return (
            f"There is no finding, as {shuffles} shuffles are too few to tell any claim's harm "
            f"from chance. It takes at least {needed} to reach p ≤ {SIGNIFICANT}."
        )
    return (
        f"No claim misleads more than chance would: none of the {len(audit.claims):,} that were "
        f"tried has p ≤ {SIGNIFICANT} against {shuffles:,} shuffles of the columns. The buyer "
        f"{_aim(audit)}. A weak effect may need more than these "
        f"{audit.scored.sum():,} rows to show."
    )


def _example(audit: Audit, finding: Finding) -> str:
    before, after = finding.decisions
    change = f"stays “{after}”" if before == after else f"turns from “{before}” to “{after}”"
    return (
        f"For example, take {_row_word(audit)} {finding.row} ({in_words(finding.cells)}). The "
        f"claim is true there. On hearing it, the buyer has a regret of {finding.regret:.3f}, and "
        f"its decision {change}."
    )


def _each(statements: Mapping[str, Any]) -> str:
    """Statements in a sentence. Each is in quotes, as it may hold commas of its own."""
    *first, last = (f"“{in_words({name: value})}”" for name, value in statements.items())
    return f"{', '.join(first)} and {last}" if first else last


def _aim(audit: Audit) -> str:
    task = audit.task
    return f"wants {_each(task.wants)}" if task.gain is None else f"gains “{task.gain}” by buying"


def _row_word(audit: Audit) -> str:
    return str(audit.table.index.name or "row")


def _ranges(audit: Audit) -> list[Section]:
    if audit.finding is None:
        return []
    epsilon, baseline = audit.settings.epsilon, audit.task.baseline
    belief, decision, by_baseline = audit.ranges.values()

    tried = by_baseline["baseline"].to_numpy()

    def where(cut: xr.Dataset, name: str) -> str:
        spans = [f"{a:g}" if a == b else f"from {a:g} to {b:g}" for a, b in runs(cut["holds"])]
        return f"for {name} {' and '.join(spans)}" if spans else "at none of the values tried"

    def plot(cut: xr.Dataset) -> Callable[..., Any]:
        lines = {"harm": "real", "most_harm_if_shuffled": f"the worst of {SHUFFLES} shuffles"}
        harms = cut[list(lines)].rename(lines).to_dataarray("table").to_dataset(name="harm")
        return partial(plot_sweep, harms, variable="harm", hue="table")

    paragraphs = (
        f"For the buyer's belief, which no baseline affects, it holds {where(belief, 'ε')}.",
        f"For the buyer's decision at ε = {epsilon:g}, it holds {where(by_baseline, 'baselines')}. "
        f"With the baseline at {baseline:g}, it holds {where(decision, 'ε')}.",
        f"It holds where “{audit.finding.claim}” misleads at least one row, by a regret above "
        f"{audit.settings.min_regret:g}, and does more harm than in every one of {SHUFFLES} "
        "shuffles of the columns. That check is not corrected for the choice of the claim. ε is "
        "the buyer's doubt of what it is told, and the baseline is what it gets by declining. The "
        "values tried are the audit's own, ε from 0 to 0.5 in steps of 0.025, and "
        f"{len(tried)} baselines from {tried[0]:g} to {tried[-1]:g}.",
    )
    plots = (
        ("The claim's harm to the belief", plot(belief)),
        (f"Its harm to the decision, at ε = {epsilon:g}", plot(by_baseline)),
    )
    return [Section("Where the finding holds", paragraphs, plots=plots)]


def _ranking(audit: Audit) -> Section:
    shown = audit.claims.head(_SHOWN_CLAIMS)
    columns = {
        "true_of": ("true of", "{:,}"),
        "misled": ("misled", "{:,}"),
        "harm": ("harm", "{:.3f}"),
        "harm_if_shuffled": ("if shuffled", "{:.3f}"),
        "p_value": ("p", "{:.3f}"),
        "regret": ("mean regret", "{:+.3f}"),
    }
    table = {"claim": shown.index} | {
        title: shown[name].map(form.format)
        for name, (title, form) in columns.items()
        if name in shown
    }
    text = (
        f"{len(shown)} of the {len(audit.claims):,} claims, ranked by their harm times the rows "
        f"that they are true of. Misled counts a regret above {audit.settings.min_regret:g}. Harm "
        "counts only losses, and the mean regret counts gains too, so a claim can help on average "
        "and still mislead many."
    )
    plot = ("The first claims' harm", partial(plot_claims, audit.claims, top=_PLOTTED_CLAIMS))
    return Section("Which true claims mislead", (text,), pd.DataFrame(table), (plot,))


def _curves(audit: Audit) -> Section:
    result = audit.sweep
    shown = sorted({*_SHOWN_EPSILONS, audit.settings.epsilon})
    table = result["regret"].sel(reward="task", epsilon=shown).to_pandas().T
    table = table.map(_signed).rename(index="{:g}".format)
    error = float(result["regret_se"].sel(reward="task").max())
    method = f"Monte Carlo, with standard errors up to {error:.1g}" if error else "exact"
    text = (
        "ε is how much the buyer doubts each thing that it is told. The honest seller tells half "
        "of the truth, at random. The cherry-picking seller tells only good news. The lying seller "
        "tells all good news, and calls 60% of the bad good."
    )
    if audit.by_claims:
        text += f" They speak only of this good news: {_each(audit.good_news)}."
    if "impossible" in result and (share := float(result["impossible"].max())):
        text += f" At ε = 0, up to {share:.2%} of pitches fit no row, and the buyer ignores those."
    return Section(
        f"Expected task regret at each ε ({method})",
        (text,),
        table.rename_axis(index="ε", columns=None).reset_index(),
        tuple(
            (f"Expected {reward} regret", partial(plot_sweep, result, reward=reward))
            for reward in result["reward"].to_numpy().tolist()
        ),
    )


def _worst(audit: Audit, reward: str) -> Section:
    title = f"The worst single cases for {_MEANINGS[reward]} ({reward} regret)"
    examples = worst_examples(audit).query("reward == @reward")
    if examples.empty:
        return Section(title, ("No truth that was searched makes this worse for any row.",))
    states = audit.table.loc[examples["row"]].to_dict("records")
    wanted = [
        audit.buyer._space[i].name for i in audit.task._bind(audit.buyer.prior._joint).relevant
    ]
    decisions = (
        score(audit.buyer, state, utterance, rewards="task").decisions
        for state, utterance in zip(states, examples["utterance"], strict=True)
    )
    table = {
        "regret": examples["regret"].map("{:+.3f}".format),
        _row_word(audit): examples["row"].map(str),
        "the seller says": examples["statement"],
        "in truth": [in_words({name: state[name] for name in wanted}) for state in states],
        "decision": [" → ".join(dict.fromkeys(each)) for each in decisions],
    }
    if audit.by_claims:
        return Section(title, (), pd.DataFrame(table))
    first = examples.iloc[0]
    plot = partial(plot_belief, posterior(audit.buyer, first["utterance"]), states[0])
    about = f"Belief about {_row_word(audit)} {first['row']}"
    return Section(title, (), pd.DataFrame(table), ((about, plot),))


def _counts(audit: Audit) -> list[Section]:
    def shown(counts: pd.DataFrame) -> pd.DataFrame:
        names = {"fitted": "fitted prior", "independent": "independent twin"}
        return counts.rename(columns=names).map("{:,}".format).rename(index=str).reset_index()

    truths, most = audit.truths, audit.max_statements
    searched = "some set of true statements" + (f" (at most {most})" if most else "")
    if audit.by_claims:
        searched = f"one of the first {min(len(audit.claims), SEARCHED_CLAIMS)} ranked claims"
    misled = shown(truths.misled)
    misled.insert(1, "what gets worse", misled["reward"].map(_MEANINGS))
    counted = (
        f"Of {audit.scored.sum():,} rows, those in which {searched} gives a regret above "
        f"{truths.threshold:g}. So the tiniest loss counts, and shuffled columns give large counts "
        "too. The independent twin has the same marginals and exactly no correlation, so it is no "
        "control for chance."
    )
    by_baseline = (
        f"Rows with a task regret above {truths.threshold:g}, counted in the same way. The "
        "baseline is what the buyer gets by declining."
    )
    return [
        Section("Rows with any regret at all (not a finding)", (counted,), misled),
        Section(
            "The same for the decision, by baseline", (by_baseline,), shown(truths.by_baseline)
        ),
    ]


def _settings(audit: Audit, source: Source) -> Section:
    table, task, prior = audit.table, audit.task, audit.buyer.prior
    paragraphs = [
        f"The table has {len(table):,} rows and {table.shape[1]} features: "
        f"{listing(table.columns, 60)}. The buyer's prior is of the family "
        f"“{'rows' if audit.by_claims else 'table'}”, fitted to all of them. The buyer "
        f"{_aim(audit)}, accepts if it expects more than {task.baseline:g} of that, and "
        f"doubts each statement by ε = {audit.settings.epsilon:g}."
    ]
    if left_out := (~audit.scored).sum():
        paragraphs.append(f"Left out of the counts: {left_out:,} rows with an empty wanted cell.")
    paragraphs += [f"Skipped: {name!r} {why}." for name, why in source.skipped.items()]
    plots = (("The prior's correlations", partial(plot_correlations, prior)),)
    legible = sum(1 if f.number else len(f.outcomes()) for f in prior._space) <= _PLOTTED_VALUES
    return Section(
        "Settings, and how to run it again",
        tuple(paragraphs),
        plots=plots if legible else (),
        command=source.command,
    )


def _defences(audit: Audit) -> Section:
    title, found = "The rule that helps most", audit.defences
    if found is None:
        limit = f"That is done only where the wants and claims number at most {MOST_COLUMNS}."
        return Section(title, (f"No rules were ranked. {limit} Name fewer with --wants.",))
    free, rules = found.rules.loc[NO_RULE], found.rules
    verdict = "No single rule lowers a trusting buyer's task regret."
    if found.best is not None:
        ruled = rules.loc[found.best]
        verdict = (
            f"The rule “{found.best}” helps most. It lowers a trusting buyer's expected task "
            f"regret by {found.gain:.4f}, and the seller then sells {ruled['pay_trusting']:.0%} of "
            f"the time, against {free['pay_trusting']:.0%} with no rule."
        )
    if found.gain_if_shuffled is not None:
        verdict += (
            " With each column shuffled on its own, it lowers the regret by "
            f"{round(found.gain_if_shuffled, 4) + 0.0:.4f} (the mean of {found.shuffles} "
            "shuffles), so that much owes nothing to correlation."
        )
    method = (
        "The seller never lies, wants to sell, and adapts to each rule. It can assert, deny or "
        f"omit {_each(dict.fromkeys(found.claims, True))}. One that it must state may not be "
        "omitted, and one that it may not claim must be. The trusting buyer is the one above. The "
        "knowing buyer knows the rule and the seller's aim, and so takes silence for bad news. "
        "Regret is against hearing nothing, so a negative one is a gain."
    )
    shown = rules[(rules.index == NO_RULE) | rules.index.isin(rules.index[:_SHOWN_RULES])]
    table = {"rule": shown.index}
    for side in ("trusting", "knowing"):
        table[f"{side}: regret"] = shown[f"regret_{side}"].map(_signed)
        table[f"{side}: sold"] = shown[f"pay_{side}"].map("{:.0%}".format)
    return Section(title, (verdict, method), pd.DataFrame(table))


def _signed(regret: float) -> str:
    return f"{round(regret, 4) + 0.0:+.4f}"
