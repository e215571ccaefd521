"""An audit as text, JSON, a web page and files of numbers."""

import base64
import html
import io
import textwrap
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from palter._core.version import __version__
from palter.io.files import atomically, write_csv
from palter.io.saving import FORMAT_VERSION, save
from palter.plots.canvas import text
from palter.studies.audit.analysis import Audit
from palter.studies.audit.background_sections import worst_examples
from palter.studies.audit.harm import harms
from palter.studies.audit.ranges import runs
from palter.studies.audit.rules import Defences
from palter.studies.audit.section import Plot, Source
from palter.studies.audit.sections import sections

FILES = (
    "report.html",
    "claims.csv",
    "sweep.nc",
    "sweep.csv",
    "rows_misled.csv",
    "worst_truths.csv",
    "harm.csv",
)
#: A table with so many columns gives its first one a line of its own on a narrow screen.
_MANY_COLUMNS = 5
#: A plot is shown at between so many pixels to the inch, so its text is at least 10 pixels high.
_LEAST_SCALE, _MOST_SCALE = 72, 96

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: white; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.25rem; margin-top: 2.5rem } p { max-width: 46rem }
h1 + p { font-size: 1.25rem; line-height: 1.4; padding-left: 1rem; border-left: 4px solid #0072b2 }
img { width: 100%; vertical-align: top }
pre { white-space: pre-wrap; padding: .75rem; background: #f3f3f3 }
.scroll { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .75rem .25rem 0; border-bottom: 1px solid #ddd; text-align: left;
  overflow-wrap: normal }
@media (min-width: 40rem) { th, td { padding-right: 1.75rem } }
@media (max-width: 40rem) {
  table { font-size: .8125rem }
  .many, .many thead, .many tbody { display: block }
  .many tr { display: flex; flex-wrap: wrap; padding: .25rem 0; border-bottom: 1px solid #ddd }
  .many th, .many td { flex: 1 1 0; min-width: 0; padding: 0 .25rem 0 0; border: 0;
    overflow-wrap: anywhere }
  .many th { font-weight: normal; color: #555 }
  .many tr > :first-child { flex-basis: 100%; font-weight: 600 }
}
"""


def as_text(audit: Audit, source: Source) -> str:
    blocks = []
    for section in sections(audit, source):
        lines = [section.title]
        lines += [line for each in section.paragraphs for line in textwrap.wrap(each, 96)]
        if section.table is not None:
            cells = [list(section.table.columns), *section.table.to_numpy().tolist()]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        if section.command:
            lines.append(f"  {section.command}")
        # A table's text must not be able to send commands to the terminal.
        blocks.append("\n".join("".join(filter(str.isprintable, line)) for line in lines))
    return "\n\n".join(blocks)


def as_html(audit: Audit, source: Source) -> str:
    body = []
    for number, section in enumerate(sections(audit, source)):
        level = 2 if number else 1
        body.append(f"<h{level}>{html.escape(section.title)}</h{level}>")
        body += [f"<p>{html.escape(each)}</p>" for each in section.paragraphs]
        if section.table is not None:
            with pd.option_context("display.max_colwidth", None):
                kind = "many" if section.table.shape[1] >= _MANY_COLUMNS else "few"
                table = section.table.to_html(index=False, border=0, justify="left", classes=kind)
            body.append(f'<div class="scroll">{table}</div>')
        if section.command:
            body.append(f"<pre>{html.escape(section.command)}</pre>")
        if section.plots:
            body.append(f'<div class="scroll">{"".join(map(_image, section.plots))}</div>')
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Audit of {html.escape(source.name)}</title>\n<style>{_STYLE}</style>\n"
        + "\n".join(body)
        + f"\n<p><small>palter {__version__}</small></p>\n</html>\n"
    )


def _image(plot: Plot) -> str:
    from matplotlib.figure import Figure

    title, draw, size = plot
    figure, png = Figure(figsize=size, layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        # A name in another script, or a very long one, spoils a label but not the report.
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        draw(ax=figure.subplots())
        figure.suptitle(text(title))
        figure.savefig(png, format="png", dpi=160)
    data = base64.b64encode(png.getvalue()).decode()
    style = f"min-width: {size[0] * _LEAST_SCALE:.0f}px; max-width: {size[0] * _MOST_SCALE:.0f}px"
    return f'<img style="{style}" alt="{html.escape(title)}" src="data:image/png;base64,{data}">'


def as_json(audit: Audit, source: Source) -> dict[str, Any]:
    """The audit's numbers, as plain values."""
    truths, here = audit.truths, audit.sweep.sel(epsilon=audit.settings.epsilon)
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "rows": len(audit.table),
        "rows_left_out": int((~audit.scored).sum()),
        "features": list(audit.table.columns),
        "skipped": dict(source.skipped),
        "wants": dict(audit.task.wants),
        "gain": audit.task.gain,
        "baseline": audit.task.baseline,
        **asdict(audit.settings),
        "max_statements": audit.max_statements,
        "command": source.command,
        "believes": [
            dict(zip(("event", "given"), (key, None) if isinstance(key, str) else key, strict=True))
            | {"probability": probability}
            for key, probability in audit.beliefs.items()
        ],
        "harm_on_average": _harm_on_average(audit),
        "harm_by_epsilon": _harm_by_epsilon(audit).to_dict("records"),
        "finding": audit.finding and audit.finding.claim,
        "finding_holds": {name: _range(cut) for name, cut in audit.ranges.items()} or None,
        "claims": _ranking(audit).to_dict("records"),
        "defences": _defences(audit.defences),
        "misleading_truth_threshold": truths.threshold,
        "rows_with_misleading_truth": truths.misled["fitted"].to_dict(),
        "rows_with_misleading_truth_independent": truths.misled["independent"].to_dict(),
        "by_baseline": truths.by_baseline.reset_index().to_dict("records"),
        "worst_truths": worst_examples(audit)[["reward", "utterance", "regret"]].to_dict("records"),
        "method": audit.sweep.attrs["method"],
        "expected_regret": pd.DataFrame(here["regret"].to_pandas()).to_dict("index"),
        "expected_regret_se": pd.DataFrame(here["regret_se"].to_pandas()).to_dict("index"),
    }


def _harm_on_average(audit: Audit) -> dict[str, Any] | None:
    if (found := audit.harm.finding) is None:
        return None
    real, shuffled = found.by_baseline.sel(table="real"), found.shuffled
    return {
        "budget": found.budget,
        **audit.harm.budgets.astype(object).loc[found.budget].to_dict(),
        "regret_if_shuffled": None if shuffled is None else shuffled["regret"].item(),
        "example": asdict(found.example),
        "safe_from_epsilon": audit.harm.safe_from(found.budget),
        "holds_for_baselines": list(map(list, runs(harms(real)))),
    }


def _harm_by_epsilon(audit: Audit) -> pd.DataFrame:
    return audit.harm.by_epsilon.rename(claims="budget").to_dataframe().reset_index()


def _range(cut: xr.Dataset) -> dict[str, Any]:
    tried = cut.reset_coords(drop=True).to_dataframe().reset_index()
    return {"ranges": list(map(list, runs(cut["holds"]))), "tried": tried.to_dict("records")}


def _defences(found: Defences) -> dict[str, Any]:
    return vars(found) | {"rules": found.rules.reset_index().to_dict("records")}


def _ranking(audit: Audit) -> pd.DataFrame:
    return audit.claims.rename_axis(index="claim").reset_index()


def write(audit: Audit, source: Source, folder: Path) -> None:
    """Write `FILES` into a folder that exists."""
    report, claims, netcdf, sweep, misled, worst, harm = (folder / name for name in FILES)
    page, truths = as_html(audit, source), audit.truths
    with atomically(report) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    save(audit.sweep, netcdf)
    others = truths.misled.drop("task").reset_index().assign(baseline=audit.task.baseline)
    counts = pd.concat([truths.by_baseline.reset_index().assign(reward="task"), others])
    each_row = truths.worst[["reward", "row", "statement", "statements", "regret"]]
    tables = {
        claims: _ranking(audit).assign(min_regret=audit.settings.min_regret),
        sweep: audit.sweep.to_dataframe(["speaker", "epsilon", "reward"]).reset_index(),
        misled: counts[["reward", "baseline", "fitted", "independent"]].assign(
            threshold=truths.threshold
        ),
        worst: each_row.rename(columns={"row": audit.table.index.name or "row"}),
        harm: _harm_by_epsilon(audit),
    }
    for path, table in tables.items():
        write_csv(table.assign(format_version=FORMAT_VERSION), path)
