"""An audit as text, JSON, a web page and files of numbers."""

import base64
import html
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core.version import __version__
from palter.inference.posterior import posterior
from palter.io.files import atomically, write_csv
from palter.io.saving import FORMAT_VERSION, save
from palter.plots.beliefs import plot_belief, plot_correlations
from palter.plots.canvas import text
from palter.plots.sweeps import plot_sweep
from palter.studies.audit import LISTED, Audit, in_words

FILES = ("report.html", "sweep.nc", "sweep.csv", "rows_misled.csv", "worst_truths.csv")

_MEANINGS = {
    "task": "the decision",
    "belief": "belief in the whole state",
    "marginal": "beliefs about each feature",
    "relevant": "beliefs about the wants",
    "log": "log belief in the whole state",
}
_SHOWN_EPSILONS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: white; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem } img { max-width: min(100%, 29rem); vertical-align: top }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .75rem; border-bottom: 1px solid #ddd; text-align: left;
  overflow-wrap: normal }
"""


@dataclass(frozen=True)
class _Section:
    """One part of the report, for both the terminal and the page. Plots are by description."""

    title: str
    text: str
    table: pd.DataFrame | None = None
    plots: tuple[tuple[str, Callable[..., Any]], ...] = ()


def _sections(audit: Audit, source: str) -> Iterator[_Section]:
    rows, task, buyer = len(audit.table), audit.task, audit.buyer
    limit = audit.max_statements
    yield _Section(
        f"Audit of {source}",
        f"{rows:,} rows and {audit.table.shape[1]} features. The buyer wants "
        f"{in_words(task.wants)}, accepts if it expects more than {task.baseline:g} of that, and "
        f"doubts each statement by ε = {audit.epsilon:g}. Regret is what it loses by listening."
        + ("" if limit is None else f" Only truths of up to {limit} statements are searched."),
        plots=(("The prior's correlations", partial(plot_correlations, buyer.prior)),),
    )
    for reward in LISTED:
        yield _worst(audit, reward)
    misled = _counts(audit.misled)
    misled.insert(1, "what gets worse", misled["reward"].map(_MEANINGS))
    yield _Section(
        f"Rows that some true statement makes worse, of {rows:,}",
        "The independent twin has the same marginals and no correlation, so what remains under it "
        "is cherry-picking alone. For ε up to ½, a truth never harms belief in the whole state.",
        misled,
    )
    yield _Section(
        "Rows where the decision can be made worse, by baseline",
        "The baseline is what the buyer gets by declining.",
        _counts(audit.by_baseline),
    )
    yield _sweep(audit)


def _worst(audit: Audit, reward: str) -> _Section:
    title = f"The worst true statements for {_MEANINGS[reward]} ({reward} regret)"
    examples = audit.examples[audit.examples["reward"] == reward]
    if examples.empty:
        return _Section(title, "No true statement makes this worse for any row.")
    label = audit.table.index.name or "row"
    table = pd.DataFrame(
        {
            "regret": examples["regret"].map("{:+.3f}".format),
            label: examples["row"].map(str),
            "the seller says": examples["statement"],
            "in truth": examples["truth"],
            "decision": examples["decisions"].map(lambda d: " → ".join(dict.fromkeys(d))),
        }
    )
    first = examples.iloc[0]
    belief = posterior(audit.buyer, first["utterance"])
    plot = partial(plot_belief, belief, audit.table.loc[first["row"]])
    return _Section(title, "", table, ((f"Belief about {label} {first['row']}", plot),))


def _counts(counts: pd.DataFrame) -> pd.DataFrame:
    named = counts.rename(columns={"fitted": "fitted prior", "independent": "independent twin"})
    return named.map("{:,}".format).rename(index=str).reset_index()


def _sweep(audit: Audit) -> _Section:
    result = audit.sweep
    shown = sorted({*_SHOWN_EPSILONS, audit.epsilon})
    table = result["regret"].sel(reward="task", epsilon=shown).to_pandas().T
    table = table.map(lambda x: f"{round(x, 4) + 0.0:+.4f}").rename(index="{:g}".format)
    error = float(result["regret_se"].sel(reward="task").max())
    method = f"Monte Carlo, with standard errors up to {error:.1g}" if error else "exact"
    return _Section(
        f"Expected task regret at each ε ({method})",
        "The honest seller states half the features, at random. The cherry-picking seller states "
        "only good news. The lying seller states all good news, and calls 60% of the bad good.",
        table.rename_axis(index="ε", columns=None).reset_index(),
        tuple(
            (f"Expected {reward} regret", partial(plot_sweep, result, reward=reward))
            for reward in _MEANINGS
        ),
    )


def as_text(audit: Audit, source: str) -> str:
    blocks = []
    for section in _sections(audit, source):
        lines = [section.title, *textwrap.wrap(section.text, 96)]
        if section.table is not None:
            cells = [list(section.table.columns), *section.table.to_numpy().tolist()]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        # A table's text must not be able to send commands to the terminal.
        blocks.append("\n".join("".join(filter(str.isprintable, line)) for line in lines))
    return "\n\n".join(blocks)


def as_html(audit: Audit, source: str) -> str:
    body = []
    for number, section in enumerate(_sections(audit, source)):
        level = 2 if number else 1
        body.append(f"<h{level}>{html.escape(section.title)}</h{level}>")
        body.append(f"<p>{html.escape(section.text)}</p>" if section.text else "")
        if section.table is not None:
            with pd.option_context("display.max_colwidth", None):
                body.append(section.table.to_html(index=False, border=0, justify="left"))
        body += [_image(title, plot) for title, plot in section.plots]
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Audit of {html.escape(source)}</title>\n<style>{_STYLE}</style>\n"
        + "\n".join(body)
        + f"\n<p><small>palter {__version__}</small></p>\n</html>\n"
    )


def _image(title: str, plot: Callable[..., Any]) -> str:
    from matplotlib.figure import Figure

    figure, png = Figure(figsize=(5.8, 4.4), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        # A name in another script, or a very long one, spoils a label but not the report.
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        plot(ax=figure.subplots())
        figure.suptitle(text(title))
        figure.savefig(png, format="png", dpi=140)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{html.escape(title)}" src="data:image/png;base64,{data}">'


def as_json(audit: Audit) -> dict[str, Any]:
    """Plain values only. JSON has no infinity, so that is the text "inf"."""
    here = audit.sweep.sel(epsilon=audit.epsilon)

    def by_seller(variable: str) -> dict[str, Any]:
        table = here[variable].to_pandas().astype(object)
        return table.map(lambda x: x if math.isfinite(x) else str(x)).to_dict("index")

    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "rows": len(audit.table),
        "features": list(audit.table.columns),
        "wants": dict(audit.task.wants),
        "baseline": audit.task.baseline,
        "epsilon": audit.epsilon,
        "max_statements": audit.max_statements,
        "rows_with_misleading_truth": audit.misled["fitted"].to_dict(),
        "rows_with_misleading_truth_independent": audit.misled["independent"].to_dict(),
        "by_baseline": audit.by_baseline.reset_index().to_dict("records"),
        "worst_truths": audit.examples[["reward", "utterance", "regret"]].to_dict("records"),
        "method": audit.sweep.attrs["method"],
        "expected_regret": by_seller("regret"),
        "expected_regret_se": by_seller("regret_se"),
    }


def write(audit: Audit, source: str, folder: Path) -> None:
    """Write `FILES` into a folder that exists."""
    report, netcdf, sweep, misled, worst = (folder / name for name in FILES)
    page = as_html(audit, source)
    with atomically(report) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    save(audit.sweep, netcdf)
    others = audit.misled.drop("task").reset_index().assign(baseline=audit.task.baseline)
    counts = pd.concat([audit.by_baseline.reset_index().assign(reward="task"), others])
    truths = audit.worst[["reward", "row", "statement", "statements", "regret"]]
    tables = {
        sweep: audit.sweep.to_dataframe(["speaker", "epsilon", "reward"]).reset_index(),
        misled: counts[["reward", "baseline", "fitted", "independent"]],
        worst: truths.rename(columns={"row": audit.table.index.name or "row"}),
    }
    for path, table in tables.items():
        write_csv(table.assign(format_version=FORMAT_VERSION), path)
