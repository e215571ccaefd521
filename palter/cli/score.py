"""`palter score`."""

import argparse
import difflib
import re
from typing import Any

import pandas as pd

from palter._algebra import coding
from palter._algebra.features import FeatureSpace
from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.values import fold
from palter.cli import table_options
from palter.cli.common import add_json_option, new_command, print_json, spare_inputs, warn_ignored
from palter.inference.fitting.learn_prior import fit_prior
from palter.io.cell_types import typed
from palter.io.files import write_csv
from palter.io.saving import FORMAT_VERSION, load
from palter.models.listener import Listener
from palter.models.tasks import AcceptTask
from palter.regret.rewards import THRESHOLD
from palter.regret.score import score_table

_PREFIX = "said_"
_SAID = re.compile("said[_ .]", re.IGNORECASE)


def add_command(commands: Any) -> None:
    summary = "give the regret of every row of a log"
    parser = new_command(commands, "score", summary, run)
    add = parser.add_argument
    add(
        "log",
        metavar="LOG",
        help=f"each feature's true value, and what was said of it in {_PREFIX}<feature>; "
        "an empty cell is an omission",
    )
    add("said", nargs="?", metavar="SAID", help="what was said, if that is a file of its own")
    add("--listener", metavar="FILE", help="a saved listener, in place of the next four options")
    add("--prior", metavar="TABLE", help="the cases to fit the prior to (default: the log's own)")
    add("--wants", type=table_options.names, metavar="A,B,C=no", help="gives the listener a task")
    add("--baseline", type=float, metavar="X", help="the pay for declining (0.7)")
    add("--epsilon", type=float, metavar="X", help="doubt of each statement (0.1)")
    add("--out", default="palter-scores.csv", metavar="FILE", help="where to write (%(default)s)")
    add_json_option(parser)
    table_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    inputs = (options.log, options.said, options.prior, options.listener)
    spare_inputs(options.out, inputs, "The scores")
    log, said = _read(options)
    listener = _saved(options) if options.listener else None
    if listener is not None or options.prior:
        listener = listener or _built(table_options.read_states(options.prior, options), options)
        states = _known_states(log, listener._space, options)
    else:
        states = table_options.check_states(coding.select(log, options.columns), options)
        listener = _built(states, options)
    said = _as_numbers(_statements(said, log, list(states), options), listener._space, options)
    scores = score_table(listener, states, said.loc[states.index])
    write_csv(scores.assign(format_version=FORMAT_VERSION).reset_index(), options.out)
    regrets = scores[[name for name in scores if name not in {"lies", "omissions"}]]
    deceptive = regrets > THRESHOLD
    summary = {
        "mean_regret": regrets.mean(),
        "deceptive": deceptive.sum(),
        "true_but_misleading": deceptive[scores["lies"] == 0].sum(),
    }
    if options.json:
        found = {
            name: each.replace(float("inf"), "inf").to_dict() for name, each in summary.items()
        }
        print_json({"rows": len(scores), **found})
    else:
        print(f"{len(scores):,} rows. A regret above 0 is deceptive.\n")
        print(pd.DataFrame(summary).to_string(float_format="{:.4f}".format))
        print(f"\nEach row's regrets are in {options.out}.")


def _read(options: argparse.Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells of the states and of the statements, which only the features can give meaning."""
    log = table_options.read_cells(options.log, options)
    log = log if log.index.is_unique and log.index.nlevels == 1 else log.reset_index(drop=True)
    if log.empty:
        raise InputError(f"{options.log} has no rows.")
    columns = [name for name in log if _SAID.match(name)]
    if options.said:
        if columns:
            warn(f"What was said is read from {options.said}, and not from {listing(columns)}.")
        said = table_options.read_cells(options.said, options, keep_blank_rows=True)
        if len(said) != len(log):
            raise InputError(
                f"{options.log} has {len(log):,} rows but {options.said} has {len(said):,}, where "
                "a blank row counts as silence. Give one row for each."
            )
        return log, said.set_axis(log.index)
    if not columns:
        raise InputError(
            f"{options.log} has no columns named {_PREFIX}<feature>. Add those, or give what was "
            "said as a second file."
        )
    return log.drop(columns=columns), log[columns]


def _known_states(
    log: pd.DataFrame, space: FeatureSpace, options: argparse.Namespace
) -> pd.DataFrame:
    space.require_all(log.columns, options.log)
    coding.select(log, options.columns)
    codes = coding.encode_frame(_as_numbers(log[list(space.names)], space, options), space)
    states = coding.decode_frame(codes, space).set_axis(log.index)
    return table_options.complete_rows(states) if options.drop_incomplete else states


def _as_numbers(
    cells: pd.DataFrame, space: FeatureSpace, options: argparse.Namespace
) -> pd.DataFrame:
    """Type the columns of features whose values are numbers, where "$1,000" is one of them."""
    numeric = [f.name for f in space if all(type(value) in (int, float) for value in f.values)]
    return cells.assign(**typed(cells.filter(numeric), options.decimal))


def _statements(
    said: pd.DataFrame, log: pd.DataFrame, features: list[str], options: argparse.Namespace
) -> pd.DataFrame:
    """The statements under their features' names, with a warning for any that seem misnamed."""
    known = {fold(name): name for name in log} | {name: name for name in log}
    names = {}
    for column in said:
        prefixed = column not in log and _SAID.match(column)
        name = column[len(_PREFIX) :] if prefixed else column
        names[column] = known.get(name) or known.get(fold(name), name)
    checks.distinct(names.values(), "column of statements about")
    if strange := [column for column, name in names.items() if name not in log]:
        problem = f"{listing(strange)} is about none of the columns {listing(log)}"
        if not options.columns:
            raise InputError(f"{problem}. Rename it.")
        warn(f"{problem}, so it is left out.")
    unspoken = [name for name in features if name not in names.values()]
    others = {fold(name): name for name in log if name not in names.values()}
    for name in unspoken:
        spellings = (fold(_PREFIX + name), fold(f"{name}_said"))
        rest = sorted(others.keys() - {fold(name)})
        near = [each for one in spellings for each in difflib.get_close_matches(one, rest, 1, 0.8)]
        near += [each for each in rest if each.endswith(f"_{fold(name)}")]  # such as told_<name>
        if near:
            warn(f"Nothing is said of {name!r}. Is {others[near[0]]!r} meant as {_PREFIX}{name}?")
    said = said.rename(columns=names)
    return said[[name for name in said if not options.columns or name in options.columns]]


def _saved(options: argparse.Namespace) -> Listener:
    for name in ("prior", "wants", "baseline", "epsilon"):
        if getattr(options, name) is not None:
            raise InputError(f"A saved listener has its own settings, so leave out --{name}.")
    warn_ignored(options, ["categorical"], "as a saved listener has its own features")
    listener = load(options.listener)
    checks.instance(listener, Listener, f"What {options.listener} holds")
    return listener


def _built(cases: pd.DataFrame, options: argparse.Namespace) -> Listener:
    prior, task = fit_prior(cases), None
    if options.wants is not None:
        baseline = checks.probability(
            0.7 if options.baseline is None else options.baseline, "--baseline"
        )
        task = AcceptTask(table_options.wants(options.wants, prior._space), baseline=baseline)
    elif options.baseline is not None:
        raise InputError("--baseline needs --wants.")
    epsilon = checks.probability(0.1 if options.epsilon is None else options.epsilon, "--epsilon")
    return Listener(prior, epsilon=epsilon, task=task)
