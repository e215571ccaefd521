"""`palter score --by`: the speakers in a log, compared."""

import argparse
from pathlib import Path

import pandas as pd

from palter._core.errors import InputError
from palter.findings.speaker_comparison import compare_speakers
from palter.io.files import as_path, atomically, write_csv
from palter.io.saving import FORMAT_VERSION
from palter.models.listeners.listener import Listener
from palter.plots.causes import plot_causes
from palter.states.tables import coding

#: The most speakers that are plotted.
_PLOTTED = 20
_UNNAMED = "(empty)"


def outputs(options: argparse.Namespace) -> list[Path]:
    """The table and the plot that --by writes, beside the scores."""
    out = as_path(options.out)
    names = [] if options.by is None else [f"{out.stem}-by-speaker.{end}" for end in ("csv", "png")]
    return [out.parent / name for name in names]


def split(log: pd.DataFrame, options: argparse.Namespace) -> tuple[pd.DataFrame, pd.Series | None]:
    """The log without the column of speakers, which the listener does not see, and that column."""
    if options.by is None:
        if options.claims:
            raise InputError("--claims is for a comparison of speakers, so add --by COLUMN.")
        return log, None
    if options.transcript:
        raise InputError("--by compares the speakers of a log, so leave out --transcript.")
    (name,) = coding.select(log, [options.by]).columns
    places, cells = coding.distinct_cells(log[name])
    labels = [_UNNAMED if each is None else str(each) for each in coding.spellings(places, cells)]
    speakers = pd.Series([*labels, _UNNAMED]).iloc[places].set_axis(log.index).rename(name)
    return log.drop(columns=name), speakers


def compare(
    listener: Listener,
    states: pd.DataFrame,
    utterances: pd.DataFrame,
    speakers: pd.Series,
    weights: pd.Series | None,
    options: argparse.Namespace,
) -> pd.DataFrame:
    """Each speaker's causes of regret over its own rows, with the most harmful speaker first."""
    result = compare_speakers(
        listener,
        states,
        {"the log": utterances},
        by=speakers,
        claims=options.claims,
        weights=weights,
        resamples=options.resamples,
    )
    result = result.droplevel(0).rename_axis("speaker")
    return result.sort_values("regret", ascending=False, kind="stable")


def write(compared: pd.DataFrame, options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    table, plot = outputs(options)
    write_csv(compared.assign(format_version=FORMAT_VERSION).reset_index(), table)
    shown = compared.head(_PLOTTED)
    figure = Figure(figsize=(7.2, 1.9 + 0.55 * len(shown)), layout="constrained")
    plot_causes(shown, ax=figure.subplots())
    with atomically(plot) as scratch:
        figure.savefig(scratch, format="png", dpi=160, metadata={"Software": "palter"})


def as_text(compared: pd.DataFrame) -> str:
    """The table for a terminal, with a 95% margin beside each mean."""
    names = ("regret", "lies", "selection", "impartial")
    cells = {
        name: [
            f"{mean:+.3f} ± {1.96 * error:.3f}"
            for mean, error in compared[[name, f"{name}_se"]].to_numpy()
        ]
        for name in names
    }
    labels = ["".join(filter(str.isprintable, label)) for label in compared.index]
    table = pd.DataFrame({"pitches": compared["pitches"].to_numpy(), **cells}, labels)
    if compared["slant"].notna().any():
        table["slant"] = compared["slant"].map("{:.2f}".format).to_numpy()
    return table.to_string()
