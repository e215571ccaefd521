"""How an audit's report opens: whether a seller who picks true claims does harm on average."""

from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from palter.plots.sweeps import plot_sweep
from palter.studies.audit.analysis import Audit
from palter.studies.audit.harm import BUDGETS, Finding, Z, harms
from palter.studies.audit.ranges import runs
from palter.studies.audit.section import (
    Plot,
    Section,
    Source,
    aim,
    pay,
    quoted_list,
    row_word,
    signed,
    spans,
)


def opening(audit: Audit, source: Source) -> Section:
    found, rows = audit.harm.finding, audit.harm.budgets
    paragraphs = [
        _no_harm(audit) if found is None else _headline(audit, found),
        _buyer(audit),
        _seller(audit),
    ]
    if found is not None:
        paragraphs += [_example(audit, found), _controls(audit, found)]
    table = {
        "the seller picks": [_claims(budget, "up to ") for budget in rows.index],
        "her regret": rows["regret"].map(signed),
        "95% interval": rows.apply(_interval, axis=1),
        "if picked at random": rows["impartial"].map(signed),
        "rows bought": rows["buys"].map("{:,}".format),
    }
    return Section(f"Audit of {source.name}", (*paragraphs, *audit.idle_wants), pd.DataFrame(table))


def _headline(audit: Audit, found: Finding) -> str:
    row = audit.harm.budgets.loc[found.budget]
    expects, gets = pay(audit, row["expects"]), pay(audit, row["gets"])
    if audit.task.gain is not None:
        outcome = f"expecting to gain {expects} from each, and gains {gets}"
    elif len(audit.task.wants) == 1:
        outcome = f"expecting {expects} of them to be what she wants, and {gets} are"
    else:
        outcome = f"expecting them to meet {expects} of her wants, and they meet {gets}"
    bought = f"She buys {row['buys']:,.0f} of the {audit.harm.rows:,} rows, {outcome}. "
    return (
        f"A seller who never lies, but picks {_claims(found.budget, 'just ', ' true')}, leaves the "
        f"buyer worse off on average than if she had not listened. {bought if row['buys'] else ''}"
        f"Her regret is {signed(row['regret'])} (95% interval {_interval(row)})."
    )


def _no_harm(audit: Audit) -> str:
    rows = audit.harm.budgets
    worst = rows.loc[rows["regret"].idxmax()]
    text = (
        f"No harm on average was found. A seller who picks up to {max(BUDGETS)} true claims does "
        "not leave the buyer clearly worse off than if she had not listened. Her highest regret "
        f"is {signed(worst['regret'])} (95% interval {_interval(worst)}, from {audit.harm.rows:,} "
        "rows)."
    )
    if worst["regret"] > 0:
        text += " That is no all-clear: these rows are too few to tell whether she is harmed."
    if audit.harm.elsewhere is not None and (others := runs(harms(audit.harm.elsewhere))):
        text += (
            f" Another buyer may be harmed: the whole interval is above 0 "
            f"{spans(others, 'baselines')}. "
            "Many were tried, so check one with --baseline, which also runs the controls."
        )
    return text


def _buyer(audit: Audit) -> str:
    task, epsilon = audit.task, audit.settings.epsilon
    least = pay(audit, task.baseline)
    if task.gain is not None:
        rule = f"she expects to gain more than {least}"
    elif len(task.wants) == 1:
        rule = f"she puts the chance of that above {least}"
    else:
        rule = f"she expects more than {least} of her wants to be met"
    knows = "She knows how the table's columns go together, but cannot see the row on offer."
    if audit.beliefs:
        beliefs = [
            f"{key if isinstance(key, str) else ' given '.join(key)} = {probability:g}"
            for key, probability in audit.beliefs.items()
        ]
        knows += f" She also holds these probabilities, right or wrong: {quoted_list(beliefs)}."
    doubt = (
        f"She doubts each claim as if it had a chance of ε = {epsilon:g} of being false"
        if epsilon
        else "She believes each claim fully (her doubt, called ε, is 0)"
    )
    return (
        f"The buyer is a model, not a person. She {aim(audit)}, and buys if {rule}, which is her "
        f"baseline: what declining pays. {knows} {doubt}, and she does not "
        "ask why the seller chose it. Her regret is what she would have got by ignoring the "
        "seller, less what she gets by listening. Above 0, listening did harm."
    )


def _seller(audit: Audit) -> str:
    harm = audit.harm
    return (
        f"The seller sees the row. From {len(harm.claims)} claims such as “{harm.claims[0]}”, he "
        "picks the true ones that most raise her hopes, at most one about each column. The figures "
        f"are for held-out rows: the table is cut into {harm.folds} parts, and each is sold to a "
        "buyer who learned from the others."
    )


def _example(audit: Audit, found: Finding) -> str:
    example = found.example
    says = f"says {quoted_list(example.claims)}, with no lie" if example.claims else "is silent"
    expects, gets = pay(audit, example.expects), pay(audit, example.gets)
    outcome = f"She then expects {expects}, where the truth is {gets}."
    if len(audit.task.wants) == 1:
        outcome = (
            f"She then puts the chance of {quoted_list(audit.task.wants)} at {expects}. In truth "
            f"it is {'so' if example.gets else 'not so'}."
        )
    return f"For example, about {row_word(audit)} {example.row} he {says}. {outcome}"


def _controls(audit: Audit, found: Finding) -> str:
    row, shuffled = audit.harm.budgets.loc[found.budget], found.shuffled
    text = ""
    if audit.beliefs:
        text = (
            f"Her own beliefs account for {signed(row['prior'])} of her regret, so without them it "
            f"would be {signed(row['regret'] - row['prior'])}. Still without them: "
        )
    text += (
        f"{'as' if text else 'As'} many true claims picked at random give a regret of "
        f"{signed(row['impartial'])}, so the seller's choice costs her {signed(row['selection'])}."
    )
    if shuffled is None:
        return f"{text} No columns were shuffled, so chance has not been ruled out as the cause."
    text += (
        " With each column shuffled on its own, which breaks the links between columns, the same "
        f"seller gives {signed(shuffled['regret'].item())} (the mean of {found.shuffles} shuffles)."
    )
    if not _explained_by_chance(shuffled, row["regret"]):
        return f"{text} So the harm comes from the way that the columns go together."
    means = "her own beliefs" if audit.beliefs else "chance patterns in the table"
    return (
        f"{text} Shuffled columns give harm too, so correlation is not the cause, or not the only "
        f"one: {means} are enough to tip a buyer whose baseline is near what she expects anyway."
    )


def doubt(audit: Audit) -> Section:
    harm = audit.harm
    safe = {budget: harm.safe_from(budget) for budget in BUDGETS}
    verdicts = [
        f"Against {_claims(budget)} she is safe "
        f"{f'from ε = {epsilon:g}' if epsilon else 'at any ε'}."
        for budget, epsilon in safe.items()
    ]
    text = (
        "ε is her doubt. At 0 she believes every claim, and at 0.5 she ignores them all. Safe "
        "means that her mean regret is not above 0 there, or at any higher ε that was tried, up "
        "to 0.5."
    )
    labelled = harm.by_epsilon.assign_coords(claims=[_claims(budget) for budget in BUDGETS])
    table = labelled["regret"].to_pandas().T.map(signed).rename(index="{:g}".format)
    plot = Plot(
        "Her regret, with 95% intervals", partial(_curves, labelled, "claims", "her doubt, ε")
    )
    shown = table.rename_axis(index="ε", columns=None).reset_index()
    return Section("How much doubt keeps her safe", (" ".join(verdicts), text), shown, (plot,))


def other_baselines(audit: Audit) -> list[Section]:
    if (found := audit.harm.finding) is None:
        return []
    result, tried = found.by_baseline, found.by_baseline["baseline"].to_numpy()
    text = (
        f"With {_claims(found.budget)} and ε = {audit.settings.epsilon:g}, the finding holds "
        f"{spans(runs(harms(result.sel(table='real'))), 'baselines')}: there the whole 95% "
        f"interval of her regret is above 0. Her own baseline is {found.baseline:g}, and "
        f"{len(tried)} were tried, from {tried[0]:g} to {tried[-1]:g}."
    )
    real = result["regret"].sel(table="real")
    if found.shuffles and (
        chance := runs(_explained_by_chance(result.sel(table="shuffled"), real))
    ):
        text += (
            f" Shuffled columns give harm too {spans(chance, 'baselines')}, so there correlation "
            "is not the cause."
        )
    plot = Plot("Her regret at other baselines", partial(_curves, result, "table", "her baseline"))
    return [Section("Whether a choosier buyer is harmed too", (text,), plots=(plot,))]


def _curves(result: xr.Dataset, hue: str, across: str, ax: Any) -> None:
    plot_sweep(result, hue=hue, ax=ax).set(xlabel=across, ylabel="mean regret (above 0 is harm)")


def _claims(budget: int, before: str = "", kind: str = "") -> str:
    return f"{before}{budget}{kind} claim{'s' * (budget > 1)}"


def _interval(row: pd.Series) -> str:
    margin = Z * row["regret_se"]
    return f"{signed(row['regret'] - margin)} to {signed(row['regret'] + margin)}"


def _explained_by_chance(shuffled: xr.Dataset, real: Any) -> xr.DataArray:
    """Where shuffled columns give half of the real harm, or surely give harm and a tenth of it."""
    regret = shuffled["regret"]
    return ((regret > real / 2) & (real > 0)) | (harms(shuffled) & (regret > real / 10))
