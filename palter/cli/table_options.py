"""Reading tables of states, and wishes about them, from the command line."""

import argparse
import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, UnknownNameError
from palter._core.values import as_number, tidy
from palter.io.cell_types import typed
from palter.io.tables import read_numbered
from palter.models.listeners.tasks import AcceptTask
from palter.states.claims.expressions import parse_expression
from palter.states.claims.parser import is_claim, parse_claim, split_claims
from palter.states.features import FeatureSpace
from palter.states.tables import coding, column_features

#: The options of `add_options`, which say how a table is read.
OPTIONS = ("columns", "categorical", "weights", "drop_incomplete", "decimal")
OPTIONS += ("sheet", "encoding", "header")  # type: ignore[assignment]


def names(text: str) -> list[str]:
    """A comma-separated list. An item with a comma in it goes in double quotes."""
    items = next(csv.reader([text], skipinitialspace=True), [])
    return [tidy(item) for item in items if tidy(item)]


def claims(text: str) -> list[str]:
    """A comma-separated list of claims, which may hold commas inside brackets or quotes."""
    return [tidy(item) for item in split_claims(text)]


def as_list(items: list[Any], read: Callable[[str], list[str]]) -> str:
    """The text that `read`, which is `names` or `claims`, splits into these items."""
    if read(plain := ",".join(map(str, items))) == items:
        return plain
    written = io.StringIO()
    csv.writer(written, lineterminator="").writerow(items)
    return written.getvalue()


def add_task_options(parser: argparse.ArgumentParser, wants_help: str, usual: str) -> None:
    add = parser.add_argument
    add("--wants", type=claims, metavar="CLAIMS", help=wants_help)
    add(
        "--gain",
        metavar="EXPRESSION",
        help='in place of --wants, what buying pays, such as "120 * living_area - price"',
    )
    add(
        "--baseline",
        type=baselines,
        metavar="X[,Y]",
        help="the pay for declining, or a range such as 0.4,0.8 for buyers who differ in it "
        f"({usual}; with --gain, 0)",
    )


def baselines(text: str) -> float | tuple[float, ...]:
    """One number, or the ends of a range, as in "0.4,0.8", "0.4-0.8" or "(0.4, 0.8)"."""
    ends = tuple(map(float, re.split(r",|:|\.\.|(?<=\d)-", text.strip("()[] "))))
    return ends if ends[1:] else ends[0]


def task(
    wanted: list[str] | None, options: argparse.Namespace, states: "States", usual: Any
) -> AcceptTask:
    """The buyer's task, from its wants or --gain, and --baseline or the `usual` one for wants."""
    baseline = options.baseline
    if options.gain is None:
        baseline = usual if baseline is None else baseline
        for end in baseline if isinstance(baseline, tuple) else [baseline]:
            checks.probability(end, "--baseline")
        return AcceptTask(_wants(wanted or [], states.space, states.skipped), baseline=baseline)
    if wanted is not None:
        raise InputError("Give --wants or --gain, and not both.")
    if options.gain not in states.space.names:
        try:
            parse_expression(options.gain, states.space)
        except InputError:
            refuse_skipped(options.gain, states.skipped)
            raise
    return AcceptTask(gain=options.gain, baseline=baseline or 0.0)


def _wants(items: list[str], space: FeatureSpace, skipped: Mapping[str, str]) -> dict[str, Any]:
    """The items of --wants, for `AcceptTask`. `skipped` says why a column is no feature."""
    if not items:
        raise InputError('Say what the buyer wants, as in --wants "quiet,roof=flat,price < 9000".')
    found = []
    for item in items:
        try:
            found.append(_want(item, space))
        except UnknownNameError:
            refuse_skipped(item, skipped)
            raise
    checks.distinct((name for name, _ in found), "want")
    return dict(found)


def _want(item: str, space: FeatureSpace) -> tuple[str, Any]:
    """`quiet` and `roof=flat` give a feature and its value. Any other claim is to be true."""
    name, _, value = (part.strip() for part in item.rpartition("="))
    if item not in space.names and name in space.names:
        feature = space[space.position(name)]
        if not feature.number and not value.startswith(('"', "'")):
            return name, feature.values[feature.required_code(value, "--wants")]
    if not is_claim(item, space):
        space.position(item)
    parse_claim(item, space)
    return item, True


def beliefs(items: list[str], states: "States") -> dict[Any, float]:
    """The items of --believes, as `prior.tilted` takes them."""
    found = []
    for item in items:
        text, _, value = item.rpartition("=")
        number = as_number(value.strip())
        if not isinstance(number, int | float) or not text.strip() or text[-1] in "<>=!":
            raise InputError(
                f'--believes ends with a probability, as in "large given garden = 0.8", '
                f"not {item!r}."
            )
        probability = checks.probability(number, f"The probability in --believes {item!r}")
        found.append((_events(tidy(text), states), probability))
    checks.distinct((key for key, _ in found), "belief")
    return dict(found)


def _events(text: str, states: "States") -> str | tuple[str, str]:
    """A claim, or the two on either side of "given", which a column's name may also hold."""
    cuts = [(text[: at.start()], text[at.end() :]) for at in re.finditer(" given ", text)]
    refusals = []
    for claims in [*cuts, (text,)]:
        try:
            for claim in claims:
                parse_claim(claim, states.space)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return (claims[0], claims[1]) if len(claims) > 1 else text
    refuse_skipped(text.replace(" given ", " and "), states.skipped)
    raise refusals[0]


def refuse_skipped(claim: str, skipped: Mapping[str, str]) -> None:
    """For a claim that could not be read, blame the skipped column that it names, if any."""
    for name in sorted(skipped, key=len, reverse=True):
        before, after = r"^|\b(not|and|or) |[<>=(*/+-] *", r"$|[<>=!≤≥≠)*/+-]| (in|not|and|or)\b"
        if re.search(rf"({before})[\"'`]?{re.escape(name)}[\"'`]? *({after})", claim):
            raise InputError(
                f"{claim!r} is about a skipped column: {name!r} {skipped[name]}. "
                "If it holds categories, keep it with --categorical."
            )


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
    add(
        "--weights",
        metavar="COLUMN",
        help="the column that says how many cases each row stands for",
    )
    add("--drop-incomplete", action="store_true", help="leave out rows with an empty cell")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if in doubt")
    add_file_options(group)


def add_file_options(group: Any) -> None:
    add = group.add_argument
    add("--sheet", help="the sheet of a workbook")
    add("--encoding", help="the encoding of a text file that is not Unicode")
    add(
        "--header",
        type=row_numbers,
        metavar="N",
        help="the row that holds the names, from 1; or 1,2,3 to leave out two more below it",
    )


def row_numbers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def file_options(options: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_file_options`, as each reader of files takes them."""
    return {"sheet": options.sheet, "encoding": options.encoding, "header": options.header}


@dataclass(frozen=True)
class States:
    """A table's columns that are features, their `space`, and why each other one is `skipped`.

    The table also has any column of `weights`.
    """

    table: pd.DataFrame
    space: FeatureSpace
    skipped: dict[str, str]
    weights: str | None = None


def read_states(source: str | pd.DataFrame, options: argparse.Namespace) -> States:
    cells = read_numbered(source, columns=with_weights(options), **file_options(options))
    return as_states(cells, options)


def with_weights(options: argparse.Namespace) -> list[str] | None:
    """The columns to read, or `None` for all."""
    if not options.columns or options.weights in (None, *options.columns):
        return options.columns
    return [*options.columns, options.weights]


def as_states(cells: pd.DataFrame, options: argparse.Namespace) -> States:
    """Type the cells, and skip each column that is no feature, unless --columns asked for it."""
    table = typed(cells, options.decimal)
    if not table.index.is_unique or table.index.nlevels > 1:
        table = table.reset_index(drop=True)
    weights = coding.select(table, [options.weights] if options.weights else [])
    table = table.drop(columns=weights.columns)
    declared = coding.select(table, options.categorical).columns
    table = table.astype(dict.fromkeys(declared, "category"))
    found = column_features.features_of(table, raw=True)
    if options.drop_incomplete:
        table = complete_rows(table, [n for n, each in found.items() if not isinstance(each, str)])
        found = column_features.features_of(table, raw=True)
    skipped = {name: why for name, why in found.items() if isinstance(why, str)}
    if skipped and (options.columns or len(skipped) == len(found)):
        raise InputError(
            f"Not every column is a feature: {column_features.reasons(skipped)}. Choose the "
            "features with --columns, or keep one as it is with --categorical."
        )
    if skipped:
        told = (f"skipped {name!r}, which {why}" for name, why in skipped.items())
        print(f"palter: {'; '.join(told)}", file=sys.stderr)
    space = FeatureSpace.of({name: each for name, each in found.items() if name not in skipped})
    table = table[list(space.names)].assign(**{name: weights[name] for name in weights})
    return States(table, space, skipped, next(iter(weights), None))


def complete_rows(table: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    complete = table.dropna(subset=list(columns))
    if len(complete) < len(table):
        print(f"palter: left out {len(table) - len(complete):,} incomplete rows", file=sys.stderr)
    return complete
