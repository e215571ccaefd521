"""`palter score`."""

import argparse
from typing import Any

import pandas as pd

from palter._algebra import coding
from palter._core import checks
from palter._core.errors import InputError
from palter.cli import table_options
from palter.cli.common import add_json_option, new_command, print_json, spare_inputs
from palter.inference.fitting.learn_prior import fit_prior
from palter.io.files import write_csv
from palter.io.saving import FORMAT_VERSION, load
from palter.io.tables import read_numbered
from palter.models.listener import Listener
from palter.models.tasks import AcceptTask
from palter.regret.rewards import THRESHOLD
from palter.regret.score import score_table

_PREFIX = "said_"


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
    states, said = _read(options)
    listener = _saved(options) if options.listener else None
    if listener is not None or options.prior:
        listener = listener or _built(table_options.read_states(options.prior, options), options)
        listener._space.require_all(states.columns, options.log)
        states = states[list(listener._space.names)]
        states = states.dropna() if options.drop_incomplete else states
    else:
        states = table_options.check_states(coding.select(states, options.columns), options)
        listener = _built(states, options)
    if options.columns:
        said = said[[name for name in said if name in options.columns]]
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
    log = read_numbered(options.log, None, options.sheet, options.encoding)
    log = log if log.index.is_unique and log.index.nlevels == 1 else log.reset_index(drop=True)
    if log.empty:
        raise InputError(f"{options.log} has no rows.")
    if options.said:
        said = read_numbered(options.said, None, options.sheet, options.encoding, True)
        if len(said) != len(log):
            raise InputError(
                f"{options.log} has {len(log):,} rows but {options.said} has {len(said):,}, where "
                "a blank row counts as silence. Give one row for each."
            )
        return log, said.set_axis(log.index)
    columns = {name: name[len(_PREFIX) :] for name in log if name.lower().startswith(_PREFIX)}
    if not columns:
        raise InputError(
            f"{options.log} has no columns named {_PREFIX}<feature>. Add those, or give what was "
            "said as a second file."
        )
    return log.drop(columns=list(columns)), log[list(columns)].rename(columns=columns)


def _saved(options: argparse.Namespace) -> Listener:
    for name in ("prior", "wants", "baseline", "epsilon"):
        if getattr(options, name) is not None:
            raise InputError(f"A saved listener has its own settings, so leave out --{name}.")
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
