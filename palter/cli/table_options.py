"""Reading tables of states, and wishes about them, from the command line."""

import argparse
import csv
import sys
from typing import Any

import pandas as pd

from palter._algebra import coding, column_features
from palter._algebra.features import FeatureSpace
from palter._core import checks
from palter._core.errors import InputError
from palter._core.values import tidy
from palter.io.cell_types import typed
from palter.io.tables import read_numbered


def names(text: str) -> list[str]:
    """A comma-separated list. An item with a comma in it goes in double quotes."""
    return [
        tidy(item) for item in next(csv.reader([text], skipinitialspace=True), []) if tidy(item)
    ]


def wants(items: list[str], space: FeatureSpace) -> dict[str, Any]:
    """Parse the items of --wants, such as "quiet" or "roof=flat", into `{feature: value}`."""
    if not items:
        raise InputError("Say what the buyer wants, as in --wants quiet,roof=flat.")
    found = []
    for item in items:
        name, _, value = (
            (item, "", "") if item in space.names or "=" not in item else item.rpartition("=")
        )
        feature = space[space.position(name.strip())]
        if name == item and not feature.yes_no:
            raise InputError(
                f"Say which value is wanted, as in --wants {name}={feature.values[0]}."
            )
        code = feature.required_code(True if name == item else value, "--wants")
        found.append((feature.name, feature.values[code]))
    checks.distinct((name for name, _ in found), "want")
    return dict(found)


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table")
    add = group.add_argument
    add("--columns", type=names, metavar="A,B", help="the columns to use (default: all)")
    add(
        "--categorical",
        type=names,
        default=[],
        metavar="A,B",
        help="keep these as features, however many values they have",
    )
    add("--drop-incomplete", action="store_true", help="leave out rows with an empty cell")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if in doubt")
    add_file_options(group)


def add_file_options(group: Any) -> None:
    add = group.add_argument
    add("--sheet", help="the sheet of a workbook")
    add("--encoding", help="the encoding, if not UTF-8, UTF-16 or Windows-1252")
    add(
        "--header",
        type=row_numbers,
        metavar="N",
        help="the row that holds the names, from 1; or 1,2,3 to leave out two more below it",
    )


def row_numbers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def read_cells(
    source: str | pd.DataFrame, options: argparse.Namespace, keep_blank_rows: bool = False
) -> pd.DataFrame:
    sheet, encoding = options.sheet, options.encoding
    return read_numbered(source, None, sheet, encoding, keep_blank_rows, options.header)


def read_states(source: str | pd.DataFrame, options: argparse.Namespace) -> pd.DataFrame:
    cells = read_numbered(
        source, options.columns, options.sheet, options.encoding, header=options.header
    )
    return check_states(cells, options)


def check_states(table: pd.DataFrame, options: argparse.Namespace) -> pd.DataFrame:
    """The typed table, once every column is known to be a feature and every cell to be filled."""
    table = typed(table, options.decimal)
    if not table.index.is_unique or table.index.nlevels > 1:
        table = table.reset_index(drop=True)
    declared = coding.select(table, options.categorical).columns
    table = table.astype(dict.fromkeys(declared, "category"))
    try:
        space = column_features.infer_space(table)
        if options.drop_incomplete:
            table = complete_rows(table)
            space = column_features.infer_space(table)
        coding.encode_states(table, space)
    except coding.NotFeaturesError as error:
        fix = "Choose the features with --columns, or keep one as it is with --categorical."
        raise InputError(f"{error.cause} {fix}") from None
    except coding.EmptyCellsError as error:
        fix = "Fill them in, or leave those rows out with --drop-incomplete."
        raise InputError(f"{error.cause} {fix}") from None
    return table


def complete_rows(table: pd.DataFrame) -> pd.DataFrame:
    complete = table.dropna()
    if len(complete) < len(table):
        print(f"palter: left out {len(table) - len(complete):,} incomplete rows", file=sys.stderr)
    return complete
