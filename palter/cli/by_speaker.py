"""`palter score --by`: the speakers in a log, compared."""

import argparse
from pathlib import Path

import pandas as pd

from palter._core.replicas import Z
from palter.io.files import as_path, atomically, write_csv
from palter.io.saving import FORMAT_VERSION
from palter.plots.causes import plot_causes

#: The most speakers that are plotted.
_PLOTTED = 20


def outputs(options: argparse.Namespace) -> list[Path]:
    """The table and the plot that --by writes, beside the scores."""
    out = as_path(options.out)
    names = [] if options.by is None else [f"{out.stem}-by-speaker.{end}" for end in ("csv", "png")]
    return [out.parent / name for name in names]


def write(compared: pd.DataFrame, table: Path, plot: Path) -> None:
    from matplotlib.figure import Figure

    write_csv(compared.assign(format_version=FORMAT_VERSION).reset_index(names="speaker"), table)
    shown = compared.head(_PLOTTED)
    figure = Figure(figsize=(7.2, 1.9 + 0.55 * len(shown)), layout="constrained")
    plot_causes(shown, ax=figure.subplots())
    with atomically(plot) as scratch:
        figure.savefig(scratch, format="png", dpi=160, metadata={"Software": "palter"})


def as_text(compared: pd.DataFrame) -> str:
    """The table for a terminal, with a 95% margin beside each mean."""
    table = compared[["pitches"]].rename_axis(None)
    for name in ("regret", "lies", "selection", "impartial"):
        margins = (Z * compared[f"{name}_se"]).map(" ± {:.3f}".format)
        table[name] = compared[name].map("{:+.3f}".format) + margins
    table = table.join(compared[["slant"]].dropna(axis=1, how="all").round(2))
    # A table's text must not be able to send commands to the terminal.
    return table.rename(lambda label: "".join(filter(str.isprintable, label))).to_string()
