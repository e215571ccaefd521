"""`palter score`."""

import argparse
import difflib
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.limits import memory_limit
from palter._core.values import fold, is_missing
from palter.cli import by_speaker, table_options, transcript_options
from palter.cli.common import add_json_option, show, spare_files, warn_ignored
from palter.cli.table_options import file_options
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.fitting.priors.row_weights import weights_of
from palter.io.cell_types import typed
from palter.io.files import write_csv
from palter.io.saving import FORMAT_VERSION, load
from palter.io.tables import read_numbered
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.vocabulary import Claims
from palter.regret.rewards import bind_rewards
from palter.regret.score import score_table
from palter.states.claims.parser import is_claim, parse_claim
from palter.states.features import FeatureSpace
from palter.states.tables import coding, column_features

_PREFIX, _LIST = "said_", "said"
_SAID = re.compile("said[_ .]", re.IGNORECASE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "log",
        metavar="LOG",
        help=f"each feature's true value, and what was said of it in {_PREFIX}<feature>, or yes "
        f"or no in {_PREFIX}<claim>, or a list of claims in {_LIST}; an empty cell is an omission",
    )
    add("said", nargs="?", metavar="SAID", help="what was said, if that is a file of its own")
    add("--listener", metavar="FILE", help="a saved listener, in place of the next five options")
    add("--prior", metavar="TABLE", help="the cases to fit the prior to (default: the log's own)")
    table_options.add_task_options(parser, "what the listener wants, which gives it a task", "0.7")
    add("--epsilon", type=float, metavar="X", help="doubt of each statement (0.1)")
    add("--by", metavar="COLUMN", help="compare the speakers that this column names, and plot that")
    add(
        "--claims",
        type=table_options.claims,
        metavar="CLAIMS",
        help="with --by, all that could have been claimed (default: the claims in the log)",
    )
    add(
        "--resamples",
        type=int,
        default=200,
        metavar="N",
        help="with --by, reweightings of the rows for the errors (%(default)s)",
    )
    add("--out", default="palter-scores.csv", metavar="FILE", help="where to write (%(default)s)")
    add_json_option(parser)
    transcript_options.add_options(parser)
    table_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    inputs = (options.log, options.said, options.prior, options.listener)
    outputs = options.out, *by_speaker.outputs(options)
    spare_files(outputs, (*inputs, options.transcript, options.phrasebook), "The scores")
    log, said = _read(options)
    log, speakers = by_speaker.split(log, options)
    skipped: dict[str, str] = {}
    weights = None
    if options.weights and (options.weights in log or not options.prior):
        column = typed(coding.select(log, [options.weights]), options.decimal)
        weights = pd.Series(weights_of(column, column.columns[0]), log.index)
    if options.listener:
        listener = _saved(options)
    else:
        if options.prior:
            cases = table_options.read_states(options.prior, options)
        else:
            chosen = coding.select(log, table_options.with_weights(options))
            cases = table_options.as_states(chosen, options)
        listener, skipped = _built(cases, options), cases.skipped
    own = not (options.listener or options.prior)
    states = cases.table if own else _known_states(log, listener, options)
    if options.transcript:
        transcript_options.run(listener, states, options)
        return
    warn_ignored(options, transcript_options.OPTIONS, "without --transcript")
    utterances = _utterances(said.loc[states.index], log, listener, skipped, options)
    rules = bind_rewards(listener, None)
    scores = score_table(listener, states, utterances)
    write_csv(scores.assign(format_version=FORMAT_VERSION).reset_index(), options.out)
    regrets, weights = scores[list(rules)], None if weights is None else weights[scores.index]
    thresholds = pd.Series({name: rule.threshold for name, rule in rules.items()})
    deceptive = regrets > thresholds
    by_reward = pd.DataFrame(
        {
            "mean_regret": regrets.apply(np.average, weights=weights),
            "deceptive": deceptive.sum(),
            "true_but_misleading": deceptive[scores["lies"] == 0].sum(),
            "threshold": thresholds,
        }
    )
    summary = {"rows": len(scores), "left_out": len(states) - len(scores), **by_reward.to_dict()}
    formats = {"mean_regret": "{:.4f}".format, "threshold": "{:.2g}".format}
    texts = {"by_reward": by_reward.to_string(formatters=formats), "files": outputs[1:]}
    if speakers is not None:
        scored = scores.index
        compared = by_speaker.compare(
            listener, states.loc[scored], utterances.loc[scored], speakers[scored], weights, options
        )
        by_speaker.write(compared, options)
        summary["speakers"] = compared.to_dict("index")
        texts |= {"by_speaker": by_speaker.as_text(compared), "reward": compared.attrs["reward"]}
    show(options, "score", summary, **texts)


def _read(options: argparse.Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells of the states and of the statements, which only the features can give meaning."""
    log = read_numbered(options.log, **file_options(options))
    log = log if log.index.is_unique and log.index.nlevels == 1 else log.reset_index(drop=True)
    if log.empty:
        raise InputError(f"{options.log} has no rows.")
    columns = [name for name in log if _SAID.match(name)]
    if options.transcript:
        if options.said:
            raise InputError("Give what was said as SAID or as --transcript, and not as both.")
        if len(log) == 1 and not (options.prior or options.listener):
            raise InputError(f"{options.log} has one row, so give a --prior or a --listener.")
        return log.drop(columns=columns), log[[]]
    if options.said:
        if columns:
            warn(f"What was said is read from {options.said}, and not from {listing(columns)}.")
        said = read_numbered(options.said, keep_blank_rows=True, **file_options(options))
        if len(said) != len(log):
            raise InputError(
                f"{options.log} has {len(log):,} rows but {options.said} has {len(said):,}, where "
                "a blank row counts as silence. Give one row for each."
            )
        return log, said.set_axis(log.index)
    listed = [name for name in log if fold(name) == _LIST]
    if columns and listed:
        warn(f"What was said is read from {listing(columns)}, and not from {listed[0]!r}.")
    if not (columns := columns or listed):
        raise InputError(
            f"{options.log} has no columns named {_PREFIX}<feature> or {_PREFIX}<claim>, and no "
            f"column {_LIST!r} that lists claims. Add those, or give what was said as a "
            "second file, or as text with --transcript."
        )
    return log.drop(columns=columns), log[columns]


def _known_states(
    log: pd.DataFrame, listener: Listener, options: argparse.Namespace
) -> pd.DataFrame:
    """The log's states, read as values of the features that the listener already has."""
    names = list(listener._space.names)
    listener._space.require_all(log.columns, options.log)
    coding.select(log, options.columns)
    cells = _as_numbers(log[names], listener._space, options)
    space = bind(listener, world=cells)._space
    states = coding.decode_frame(coding.encode_frame(cells, space), space).set_axis(log.index)
    return table_options.complete_rows(states, names) if options.drop_incomplete else states


def _as_numbers(
    cells: pd.DataFrame, space: FeatureSpace, options: argparse.Namespace
) -> pd.DataFrame:
    """Type the columns of features whose values are numbers, where "$1,000" is one of them."""
    numeric = [f.name for f in space if all(type(value) in (int, float) for value in f.values)]
    numbers = typed(cells.filter(numeric), options.decimal)
    cells = cells.assign(**numbers)
    cells.attrs |= numbers.attrs  # their units
    return cells


def _utterances(
    said: pd.DataFrame,
    log: pd.DataFrame,
    listener: Listener,
    skipped: Mapping[str, str],
    options: argparse.Namespace,
) -> pd.DataFrame:
    """What was said, with a column for each feature or claim that is ever spoken of."""
    space = listener._space
    if [fold(name) for name in said] == [_LIST] and said.columns[0] not in space.names:
        return _asserted(said.iloc[:, 0], listener, skipped)
    said = _statements(said, log, listener, options)
    for name in said:
        if name not in space.names and not _is_label(name, listener):
            _check_claim(name, space, skipped, "In the header")
    return _as_numbers(said, space, options)


def _asserted(lists: pd.Series, listener: Listener, skipped: Mapping[str, str]) -> pd.DataFrame:
    """From a cell of claims for each row, a column for each claim: true, or empty if not made."""
    places, cells = coding.distinct_cells(lists)
    made: dict[str, np.ndarray] = {}
    for place, cell in enumerate(cells):
        for claim in [] if is_missing(cell) else table_options.claims(str(cell)):
            if claim not in made:
                if not _is_label(claim, listener):
                    where = f"In {coding.locate(lists, places == place)}"
                    _check_claim(claim, listener._space, skipped, where)
                made[claim] = np.zeros(len(cells) + 1, bool)
            made[claim][place] = True
    columns = {c: pd.arrays.BooleanArray(m[places], ~m[places]) for c, m in made.items()}
    return pd.DataFrame(columns, index=lists.index)


def _is_label(name: str, listener: Listener) -> bool:
    """Whether the listener's vocabulary has a claim of this name."""
    return isinstance(listener.vocabulary, Claims) and name in listener.vocabulary.claims


def _check_claim(claim: str, space: FeatureSpace, skipped: Mapping[str, str], where: str) -> None:
    try:
        parse_claim(claim, space)
    except InputError as error:
        table_options.refuse_skipped(claim, skipped)
        raise InputError(f"{where}: {error}") from None


def _statements(
    said: pd.DataFrame, log: pd.DataFrame, listener: Listener, options: argparse.Namespace
) -> pd.DataFrame:
    """The columns under their features' names or claims, with a warning for any misnamed one."""
    features = listener._space.names
    known = {fold(name): name for name in log} | {name: name for name in log}
    names = {}
    for column in said:
        prefixed = column not in log and _SAID.match(column)
        name = column[len(_PREFIX) :] if prefixed else column
        names[column] = known.get(name) or known.get(fold(name), name)
    checks.distinct(names.values(), "column of statements about")
    claims = {
        name
        for name in names.values()
        if _is_label(name, listener) or (name not in log and is_claim(name, listener._space))
    }
    if strange := [c for c, name in names.items() if name not in log and name not in claims]:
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
    return said[[name for name in said if name in claims or name in (options.columns or log)]]


def _saved(options: argparse.Namespace) -> Listener:
    for name in ("prior", "wants", "gain", "baseline", "epsilon"):
        if getattr(options, name) is not None:
            raise InputError(f"A saved listener has its own settings, so leave out --{name}.")
    warn_ignored(options, ["categorical"], "as a saved listener has its own features")
    listener = load(options.listener)
    checks.instance(listener, Listener, f"What {options.listener} holds")
    return listener


def _built(cases: table_options.States, options: argparse.Namespace) -> Listener:
    features = cases.table[list(cases.space.names)]
    plain = not (features.isna().any(axis=None) or column_features.is_raw(features))
    family = "table" if plain and 8 * cases.space.size() <= memory_limit() else "rows"
    prior, task = fit_prior(cases.table, family, weights=cases.weights, missing="allow"), None
    if options.wants is not None or options.gain is not None:
        task = table_options.task(options.wants, options, cases, 0.7)
    elif options.baseline is not None:
        raise InputError("--baseline needs --wants or --gain.")
    epsilon = checks.probability(0.1 if options.epsilon is None else options.epsilon, "--epsilon")
    return Listener(prior, epsilon=epsilon, task=task)
