"""Reading tables of states, and wishes about them, from the command line."""

import argparse
import csv
import sys
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.values import is_missing, tidy
from palter.io.cell_types import typed
from palter.io.tables import read_numbered
from palter.models.listeners.tasks import AcceptTask
from palter.states.claims.parser import parse_claim, split_claims
from palter.states.features import FeatureSpace
from palter.states.tables import coding, column_features


def names(text: str) -> list[str]:
    """A comma-separated list. An item with a comma in it goes in double quotes."""
    items = next(csv.reader([text], skipinitialspace=True), [])
    return [tidy(item) for item in items if tidy(item)]


def add_task_options(parser: argparse.ArgumentParser, wants_help: str, usual: str) -> None:
    add = parser.add_argument
    add("--wants", type=split_claims, metavar="CLAIMS", help=wants_help)
    gain = 'in place of --wants, what buying pays, such as "120 * living_area - price"'
    add("--gain", metavar="EXPRESSION", help=gain)
    pay = "the pay for declining, or a range such as 0.4,0.8 for buyers who differ in it"
    add("--baseline", type=baselines, metavar="X[,Y]", help=f"{pay} ({usual}; with --gain, 0)")


def baselines(text: str) -> float | tuple[float, ...]:
    """One number, or the ends of a range, as in "0.4,0.8"."""
    ends = tuple(map(float, text.split(",")))
    return ends if ends[1:] else ends[0]


def task(
    wanted: list[str], options: argparse.Namespace, space: FeatureSpace, usual: Any
) -> AcceptTask:
    """The buyer's task, from its wants or --gain, and --baseline or the `usual` one for wants."""
    if bool(wanted) == bool(options.gain):
        raise InputError('Give --wants or --gain, and not both. For example: --wants "price < 90".')
    if options.gain:
        return AcceptTask(gain=options.gain, baseline=options.baseline)
    baseline = usual if options.baseline is None else options.baseline
    for end in baseline if isinstance(baseline, tuple) else [baseline]:
        checks.probability(end, "--baseline")
    wants = [_want(item, space) for item in wanted]
    checks.distinct((name for name, _ in wants), "want")
    return AcceptTask(dict(wants), baseline=baseline)


def _want(item: str, space: FeatureSpace) -> tuple[str, Any]:
    """`quiet` and `roof=flat` give a feature and its value. Any other claim is to be true."""
    name, _, value = (part.strip() for part in item.rpartition("="))
    if item not in space.names and name in space.names:
        feature = space[space.position(name)]
        if not feature.number and not value.startswith(('"', "'")):
            return name, feature.values[feature.required_code(value, "--wants")]
    parse_claim(item, space)
    return item, True


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table")
    add = group.add_argument
    add("--columns", type=names, metavar="A,B", help="the columns to use (default: all)")
    add("--categorical", type=names, default=[], metavar="A,B", help="keep these as features")
    add("--weights", metavar="COLUMN", help="how many cases each row stands for")
    add("--drop-incomplete", action="store_true", help="leave out rows with an empty cell")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if in doubt")
    add_file_options(group)


def add_file_options(group: Any) -> None:
    add = group.add_argument
    add("--sheet", help="the sheet of a workbook")
    add("--encoding", help="the encoding of a text file that is not Unicode")
    rows = "the row that holds the names, from 1; or 1,2,3 to leave out two more below it"
    add("--header", type=row_numbers, metavar="N", help=rows)


def row_numbers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def file_options(options: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_file_options`, as each reader of files takes them."""
    return {"sheet": options.sheet, "encoding": options.encoding, "header": options.header}


def read_cells(source: Any, options: argparse.Namespace, whole: bool = False) -> pd.DataFrame:
    """The cells as they were written, of --columns and --weights or else of the `whole` table."""
    chosen = None
    if options.columns and not whole:
        chosen = dict.fromkeys(filter(None, [*options.columns, options.weights]))
    cells = read_numbered(source, columns=chosen, **file_options(options))
    if cells.index.is_unique and cells.index.nlevels == 1:
        return cells
    return cells.reset_index(drop=True)


def as_states(
    cells: pd.DataFrame, options: argparse.Namespace
) -> tuple[pd.DataFrame, FeatureSpace, dict[str, str]]:
    """Type the cells, and skip each column that is no feature, unless --columns asked for it.

    It gives the table of the features and any weights, their space, and why each other column is
    skipped.
    """
    weights = [options.weights] if options.weights else []
    names = [name for name in options.columns or cells if name not in weights]
    table = typed(coding.select(cells, names + weights), options.decimal)
    table = table.astype(dict.fromkeys(coding.select(table, options.categorical), "category"))
    if options.drop_incomplete:
        table = complete_rows(table, list(column_features.usable_features(table[names])[0]))
    features, skipped = column_features.usable_features(table[names])
    if skipped and (options.columns or not features):
        raise InputError(
            f"Not every column is a feature: {column_features.reasons(skipped)}. Choose the "
            "features with --columns, or keep one as it is with --categorical."
        )
    if skipped:
        told = "; ".join(f"skipped {name!r}, which {why}" for name, why in skipped.items())
        print(f"palter: {told}. To keep a column, name it in --categorical.", file=sys.stderr)
    return table[[*features, *weights]], FeatureSpace.of(features), skipped


def complete_rows(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    if (incomplete := table[columns].map(is_missing).any(axis=1)).any():
        print(f"palter: left out {incomplete.sum():,} incomplete rows", file=sys.stderr)
    return table[~incomplete]
