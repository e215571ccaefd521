"""An audit as text, JSON, a web page and files of numbers."""

import base64
import io
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from palter._core.version import __version__
from palter.io.files import atomically, write_csv
from palter.io.saving import FORMAT_VERSION
from palter.plots.canvas import COLOURS, open_frame
from palter.regret.resampling.errors import Z
from palter.studies.audit import summary as words
from palter.studies.audit.analysis import Audit

FILES = ("report.html", "claims.csv", "harm.csv", "baselines.csv")
#: A paragraph takes at most so many lines of a terminal, of so many characters.
_LINES, _WIDTH = 5, 80


@dataclass(frozen=True)
class Source:
    """Where an audit's table came from: its `name`, why any of its columns were `skipped`, and the
    `command` that audits it again.
    """

    name: str
    command: str
    skipped: Mapping[str, str] = field(default_factory=dict)


def as_text(audit: Audit, source: Source) -> str:
    paragraphs = [f"{title}. {text}" for title, text in words.summary(audit).items()]
    blocks = [f"Audit of {source.name}", *paragraphs]
    # A table's text must not be able to send commands to the terminal.
    printable = ("".join(filter(str.isprintable, block)) for block in blocks)
    return "\n\n".join(textwrap.fill(block, _WIDTH, max_lines=_LINES) for block in printable)


def as_html(audit: Audit, source: Source) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {
        "signed": words.signed,
        "interval": words.interval,
        "quoted": words.quoted,
        "in_words": words.in_words,
        "plural": words.plural,
        "pay": partial(words.pay, audit),
    }
    return templates.get_template("report.html.jinja").render(
        **vars(audit),
        source=source,
        settings=audit.market.settings,
        summary=words.summary(audit),
        first_claim=words.first_claim(audit),
        plot=_plot(audit),
        version=__version__,
    )


def _plot(audit: Audit) -> str:
    """The regret against the baseline, as a PNG in base 64 that is legible on a phone."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter

    figure, png = Figure(figsize=(4.6, 2.3), layout="constrained"), io.BytesIO()
    ax, bands = figure.subplots(), audit.by_baseline
    middles, regret = (bands["low"] + bands["high"]) / 2, bands["regret"]
    margin = Z * bands["regret_se"].where(bands["regret_se"] < float("inf"))
    ax.fill_between(middles, regret - margin, regret + margin, color=COLOURS[0], alpha=0.25, lw=0)
    ax.plot(middles, regret, color=COLOURS[0], marker="o", markersize=3)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlabel="the buyer's baseline", ylabel="her regret\n(above 0, she loses)")
    ax.locator_params(nbins=5)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: words.pay(audit, value)))
    open_frame(ax)
    figure.savefig(png, format="png", dpi=220)
    return base64.b64encode(png.getvalue()).decode()


def as_json(audit: Audit, source: Source) -> dict[str, Any]:
    """The audit's numbers, as plain values."""
    market, rules = audit.market, audit.defences
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "rows": len(market.table),
        "rows_left_out": int(market.pay.isna().sum()),
        "features": list(market.buyer.prior.features),
        "skipped": dict(source.skipped),
        "wants": dict(audit.task.wants),
        "gain": audit.task.gain,
        "baseline": audit.task.baseline,
        **asdict(market.settings),
        "command": source.command,
        "believes": [
            dict(zip(("event", "given"), (key, None) if isinstance(key, str) else key, strict=True))
            | {"probability": probability}
            for key, probability in audit.beliefs.items()
        ],
        "harm_on_average": _harm_on_average(audit),
        "harm_by_budget": _records(audit.harm.budgets.reset_index()),
        "harm_by_baseline": _records(audit.by_baseline),
        "harm_by_epsilon": _records(_by_epsilon(audit)),
        "finding": audit.finding,
        "claims": _records(audit.claims.reset_index()),
        "defences": rules and vars(rules) | {"rules": _records(rules.rules.reset_index())},
    }


def _records(table: pd.DataFrame) -> list[Any]:
    return table.to_dict("records")


def _harm_on_average(audit: Audit) -> dict[str, Any] | None:
    if not audit.harm.found:
        return None
    return {
        "budget": audit.harm.budget,
        **audit.harm.line.to_dict(),
        "example": audit.example and asdict(audit.example),
        "safe_from_epsilon": audit.safe_from,
        "holds_for_baselines": words.losing_baselines(audit),
    }


def _by_epsilon(audit: Audit) -> pd.DataFrame:
    """Each budget that was tried at the buyer's own ε, and a harmful one at every ε."""
    own = audit.harm.budgets.reset_index().assign(epsilon=audit.market.settings.epsilon)
    both = pd.concat([own[["budget", "epsilon", "regret", "regret_se"]], audit.by_epsilon])
    return both.drop_duplicates(["budget", "epsilon"]).sort_values(["budget", "epsilon"])


def write(audit: Audit, source: Source, folder: Path) -> None:
    """Write `FILES` into a folder that exists."""
    report, *paths = (folder / name for name in FILES)
    page = as_html(audit, source)
    with atomically(report) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    ranking = audit.claims.reset_index().assign(min_regret=audit.market.settings.min_regret)
    for path, table in zip(paths, (ranking, _by_epsilon(audit), audit.by_baseline), strict=True):
        write_csv(table.assign(format_version=FORMAT_VERSION), path)
