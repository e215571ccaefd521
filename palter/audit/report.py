"""An audit as text, JSON, a web page and files of numbers."""

import base64
import io
import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core.replicas import Z
from palter._core.version import __version__
from palter.audit.analysis import Audit
from palter.audit.settings import SIGNIFICANT
from palter.audit.wording import pay, render
from palter.io.files import atomically, write_csv
from palter.io.saving import FORMAT_VERSION
from palter.plots.canvas import COLOURS, open_frame
from palter.regret.resampling.errors import FEWEST_CASES

FILES = ("report.html", "claims.csv", "harm.csv", "baselines.csv")
#: A paragraph takes at most so many lines of a terminal, of so many characters.
_LINES, _WIDTH = 6, 80


_HEADINGS = {"found": "What was found", "losers": "Who loses", "protection": "What protects her"}


def as_text(audit: Audit, name: str) -> str:
    paragraphs = [f"{title}. {text}" for title, text in _summary(audit).items()]
    blocks = [f"Audit of {name}", *paragraphs]
    # A table's text must not be able to send commands to the terminal.
    printable = ("".join(filter(str.isprintable, block)) for block in blocks)
    return "\n\n".join(textwrap.fill(block, _WIDTH, max_lines=_LINES) for block in printable)


def as_html(audit: Audit, name: str, command: str, skipped: Mapping[str, str]) -> str:
    """The report. `command` audits the table again, and `skipped` says why a column is unused."""
    source = {"name": name, "command": command, "skipped": skipped, "version": __version__}
    return _filled("report.html", audit, summary=_summary(audit), plot=_plot(audit), **source)


def _summary(audit: Audit) -> dict[str, str]:
    """A paragraph of plain text under each heading."""
    return {title: " ".join(_filled(part, audit).split()) for part, title in _HEADINGS.items()}


def _filled(template: str, audit: Audit, **more: Any) -> str:
    more |= {"fewest_rows": FEWEST_CASES, "fewest_shuffles": round(1 / SIGNIFICANT) - 1, "z": Z}
    more |= {"audit": audit, "settings": audit.market.settings, "infinity": math.inf}
    return render(f"audit/{template}", **vars(audit), **more)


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
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: pay(value, audit.task)))
    open_frame(ax)
    figure.savefig(png, format="png", dpi=220)
    return base64.b64encode(png.getvalue()).decode()


def as_json(audit: Audit, command: str, skipped: Mapping[str, str]) -> dict[str, Any]:
    """The audit's numbers, as plain values."""
    market, rules = audit.market, audit.defences
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "rows": len(market.table),
        "rows_left_out": int(market.pay.isna().sum()),
        "features": list(market.buyer.prior.features),
        "skipped": dict(skipped),
        "wants": dict(audit.task.wants),
        "gain": audit.task.gain,
        "baseline": audit.task.baseline,
        **asdict(market.settings),
        "command": command,
        "believes": [
            dict(zip(("event", "given"), (key, None) if isinstance(key, str) else key, strict=True))
            | {"probability": probability}
            for key, probability in audit.beliefs.items()
        ],
        "harm_on_average": _harm_on_average(audit),
        "harm_by_budget": _records(audit.harm.budgets.reset_index()),
        "harm_by_baseline": _records(audit.by_baseline),
        "harm_by_epsilon": _records(_by_epsilon(audit)),
        "regret_with_second_seller": audit.second_seller["regret"],
        "regret_with_second_seller_se": audit.second_seller["regret_se"],
        "finding": audit.finding,
        "claims": _records(audit.claims.reset_index()),
        "defences": rules and rules | {"rules": _records(rules["rules"].reset_index())},
    }


def _records(table: pd.DataFrame) -> list[Any]:
    return table.to_dict("records")


def _harm_on_average(audit: Audit) -> dict[str, Any] | None:
    if not audit.harm.found:
        return None
    return {
        "budget": audit.harm.budget,
        **audit.harm.line.to_dict(),
        "example": audit.example,
        "safe_from_epsilon": audit.safe_from,
        "holds_for_baselines": audit.losing_baselines,
    }


def _by_epsilon(audit: Audit) -> pd.DataFrame:
    """Each budget that was tried at the buyer's own ε, and a harmful one at every ε."""
    own = audit.harm.budgets.reset_index().assign(epsilon=audit.market.settings.epsilon)
    both = pd.concat([own[["budget", "epsilon", "regret", "regret_se"]], audit.by_epsilon])
    return both.drop_duplicates(["budget", "epsilon"]).sort_values(["budget", "epsilon"])


def write(audit: Audit, page: str, folder: Path) -> None:
    """Write `FILES`, of which the first is the `page`, into a folder that exists."""
    report, *paths = (folder / name for name in FILES)
    with atomically(report) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    ranking = audit.claims.reset_index().assign(min_regret=audit.market.settings.min_regret)
    for path, table in zip(paths, (ranking, _by_epsilon(audit), audit.by_baseline), strict=True):
        write_csv(table.assign(format_version=FORMAT_VERSION), path)
