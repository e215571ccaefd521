"""`palter score --by`: the speakers in a log, compared."""

import argparse
import textwrap
from pathlib import Path

import pandas as pd
import torch

from palter._core.errors import InputError, TooLargeError
from palter._tables import coding
from palter.findings.causes import PARTS, causes
from palter.findings.trials import mean_and_error
from palter.io.files import as_path, atomically, write_csv
from palter.io.saving import FORMAT_VERSION
from palter.models.listener import Listener
from palter.plots.causes import plot_causes

#: The most speakers that are compared, and the most of them that are plotted.
_MOST_SPEAKERS, _PLOTTED = 1000, 20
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
    if len(set(labels)) > _MOST_SPEAKERS:
        raise TooLargeError(
            f"{name!r} names {len(set(labels)):,} speakers, and the limit is {_MOST_SPEAKERS:,}. "
            "Give --by a column of groups."
        )
    speakers = pd.Series([*labels, _UNNAMED]).iloc[places].set_axis(log.index).rename(name)
    return log.drop(columns=name), speakers


def compare(
    listener: Listener,
    states: pd.DataFrame,
    utterances: pd.DataFrame,
    speakers: pd.Series,
    claims: list[str] | None,
) -> pd.DataFrame:
    """Each speaker's `causes`, averaged over its own rows, with the most harmful speaker first.

    The `claims` that could have been made are by default all those that anyone made.
    """
    in_claims = listener.vocabulary is None and not set(utterances) <= set(listener._space.names)
    stated = [name for name in utterances if name in listener._space.names]
    in_claims &= all(listener._space[listener._space.names[name]].yes_no for name in stated)
    pool = (
        "the claims of --claims"
        if claims
        else "the claims in the log"
        if in_claims
        else "all that can be said"
    )
    each = causes(
        listener, states, utterances, claims=claims or (list(utterances) if in_claims else None)
    )

    def means(rows: pd.DataFrame) -> dict[str, float]:
        found: dict[str, float] = {"pitches": len(rows)}
        for name in ("regret", *PARTS):
            found[name], found[f"{name}_se"] = mean_and_error(torch.tensor(rows[name].to_numpy()))
        return found

    groups = {label: means(rows) for label, rows in each.groupby(speakers)}
    result = pd.DataFrame.from_dict(groups, orient="index").rename_axis("speaker")
    result = result.sort_values("regret", ascending=False, kind="stable")
    result.attrs = each.attrs | {"pool": pool}
    return result


def write(compared: pd.DataFrame, options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    table, plot = outputs(options)
    write_csv(compared.assign(format_version=FORMAT_VERSION).reset_index(), table)
    shown = compared.head(_PLOTTED)
    figure = Figure(figsize=(7.2, 1.9 + 0.55 * len(shown)), layout="constrained")
    plot_causes(shown, ax=figure.subplots())
    with atomically(plot) as scratch:
        figure.savefig(scratch, format="png", dpi=160)


def as_text(compared: pd.DataFrame, options: argparse.Namespace) -> str:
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
    about = (
        f"Each speaker's mean {compared.attrs['reward']} regret, with its 95% interval. Above 0, "
        "listening did harm. It is the sum of what the lies did, what the selection of truths "
        "did, and what as many truths would do if an impartial witness picked them at random from "
        f"{compared.attrs['pool']}. "
        "Each speaker has rows of its own, so a difference may also come from what each had to "
        "sell."
    )
    files = " and ".join(map(str, outputs(options)))
    return f"\n{textwrap.fill(about, 96)}\n\n{table.to_string()}\n\nThis is also in {files}."
