"""The end of an audit's report: other sellers, single cases, raw counts and the settings."""

from functools import partial

import pandas as pd

from palter._core.errors import listing
from palter.inference.posterior import posterior
from palter.plots.beliefs import plot_belief, plot_correlations
from palter.plots.sweeps import plot_sweep
from palter.regret.score import score
from palter.studies.audit.analysis import SEARCHED_CLAIMS, Audit
from palter.studies.audit.section import Plot, Section, Source, aim, quoted_list, row_word, signed
from palter.studies.audit.truths import in_words

_MEANINGS = {
    "task": "the decision",
    "belief": "belief in the whole state",
    "marginal": "beliefs about each feature",
    "relevant": "beliefs about the wants",
    "log": "log belief in the whole state",
}
_SHOWN_EPSILONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
_EXAMPLES = 5
#: The most values, over all features, whose correlations make a legible plot.
_PLOTTED_VALUES = 40


def other_sellers(audit: Audit) -> Section:
    result = audit.sweep
    shown = sorted({*_SHOWN_EPSILONS, audit.settings.epsilon})
    table = result["regret"].sel(reward="task", epsilon=shown).to_pandas().T
    table = table.map(partial(signed, digits=4)).rename(index="{:g}".format)
    error = float(result["regret_se"].sel(reward="task").max())
    method = f"Monte Carlo, with standard errors up to {error:.1g}" if error else "exact"
    text = (
        "These sellers follow fixed habits, and may speak of the wants. The honest seller tells "
        "half of the truth, at random. The cherry-picking seller tells only good news. The lying "
        "seller tells all good news, and calls 60% of the bad good."
    )
    if audit.by_claims:
        text += f" They speak only of this good news: {quoted_list(audit.good_news)}."
    if "impossible" in result and (share := float(result["impossible"].max())):
        text += f" At ε = 0, up to {share:.2%} of pitches fit no row, and the buyer ignores those."
    return Section(
        f"Her regret with three other sellers ({method})",
        (text,),
        table.rename_axis(index="ε", columns=None).reset_index(),
        tuple(
            Plot(f"Regret in {_MEANINGS[reward]}", partial(plot_sweep, result, reward=reward))
            for reward in result["reward"].to_numpy().tolist()
        ),
    )


def worst_examples(audit: Audit) -> pd.DataFrame:
    """The worst few different utterances for each listed reward."""
    distinct = audit.truths.worst.drop_duplicates(["reward", "statement"])
    return distinct.groupby("reward").head(_EXAMPLES)


def worst_cases(audit: Audit, reward: str) -> Section:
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
        "regret": examples["regret"].map(signed),
        row_word(audit): examples["row"].map(str),
        "the seller says": examples["statement"],
        "in truth": [in_words({name: state[name] for name in wanted}) for state in states],
        "decision": [" → ".join(dict.fromkeys(each)) for each in decisions],
    }
    text = "Each of these is one row, picked because it is the worst. " + (
        "No claim beat its shuffles, so put them down to chance."
        if audit.finding is None
        else "Shuffled columns give such cases too, so they are no finding."
    )
    if audit.by_claims:
        return Section(title, (text,), pd.DataFrame(table))
    first = examples.iloc[0]
    plot = partial(plot_belief, posterior(audit.buyer, first["utterance"]), states[0])
    about = f"Belief about {row_word(audit)} {first['row']}"
    return Section(title, (text,), pd.DataFrame(table), (Plot(about, plot, (6.4, 4.6)),))


def counts(audit: Audit) -> list[Section]:
    def shown(counts: pd.DataFrame) -> pd.DataFrame:
        names = {"fitted": "this buyer", "independent": "a buyer who sees no links"}
        return counts.rename(columns=names).map("{:,}".format).rename(index=str).reset_index()

    truths, most = audit.truths, audit.max_statements
    searched = "some set of true statements" + (f" (at most {most})" if most else "")
    if audit.by_claims:
        searched = f"one of the first {min(len(audit.claims), SEARCHED_CLAIMS)} ranked claims"
    misled = shown(truths.misled)
    misled.insert(1, "what gets worse", misled["reward"].map(_MEANINGS))
    counted = (
        f"Of {audit.scored.sum():,} rows, those in which {searched} gives any regret beyond "
        "rounding error. The tiniest loss counts, so shuffled columns give large counts too. The "
        "second buyer knows each column by itself, and thinks that none tells anything about "
        "another. She is no control for chance."
    )
    by_baseline = "Rows in which her decision gets worse, counted in the same way."
    return [
        Section("Rows with any regret at all (not a finding)", (counted,), misled),
        Section(
            "The same for the decision, by baseline", (by_baseline,), shown(truths.by_baseline)
        ),
    ]


def settings(audit: Audit, source: Source) -> Section:
    table, prior = audit.table, audit.buyer.prior
    paragraphs = [
        f"The table has {len(table):,} rows and {table.shape[1]} features: "
        f"{listing(table.columns, 60)}. The buyer's prior, which is what she believes before she "
        f"hears anything, is of the family “{'rows' if audit.by_claims else 'table'}”. She "
        f"{aim(audit)}, her baseline is {audit.task.baseline:g}, and ε = "
        f"{audit.settings.epsilon:g}. From the ranking on, her prior is fitted to all the rows, "
        "and none is held out."
    ]
    if left_out := (~audit.scored).sum():
        paragraphs.append(f"Left out of the counts: {left_out:,} rows with an empty wanted cell.")
    paragraphs += [f"Skipped: {name!r} {why}." for name, why in source.skipped.items()]
    plot = Plot(
        "How she thinks the columns go together", partial(plot_correlations, prior), (8.0, 6.4)
    )
    legible = sum(1 if f.number else len(f.outcomes()) for f in prior._space) <= _PLOTTED_VALUES
    return Section(
        "Settings, and how to run it again",
        tuple(paragraphs),
        plots=(plot,) if legible else (),
        command=source.command,
    )
