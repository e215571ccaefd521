"""`palter score`."""

import argparse
import difflib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.limits import memory_limit
from palter._core.values import fold, is_missing
from palter.cli import by_speaker, table_options, transcript_options
from palter.cli.common import add_json_option, show, spare_files, warn_ignored
from palter.cli.table_options import file_options
from palter.findings.speaker_comparison import compare_speakers
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.fitting.priors.row_weights import weights_of
from palter.io.cell_types import spelled_alike, typed
from palter.io.files import write_csv
from palter.io.saving import FORMAT_VERSION, load
from palter.io.tables import read_numbered
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.regret.rewards import bind_rewards
from palter.regret.score import score_table
from palter.states.claims.parser import split_claims
from palter.states.features import FeatureSpace
from palter.states.language import spoken
from palter.states.tables import coding, column_features

_PREFIX, _LIST = "said_", "said"
_SAID = re.compile("said[_ .]", re.IGNORECASE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    forms = f"{_PREFIX}<feature>, or yes or no in {_PREFIX}<claim>, or a list of claims in {_LIST}"
    columns = f"each feature's true value, and what was said of it in {forms}"
    add("log", metavar="LOG", help=f"{columns}; an empty cell is an omission")
    add("said", nargs="?", metavar="SAID", help="what was said, if that is a file of its own")
    add("--listener", metavar="FILE", help="a saved listener, in place of the next five options")
    add("--prior", metavar="TABLE", help="the cases to fit the prior to (default: the log's own)")
    table_options.add_task_options(parser, "what the listener wants, which gives it a task", "0.7")
    add("--epsilon", type=float, help="doubt of each statement (0.1)")
    add("--by", metavar="COLUMN", help="compare the speakers that this column names, and plot that")
    vocabulary = "with --by, all that could have been claimed (default: the claims in the log)"
    add("--claims", type=split_claims, metavar="CLAIMS", help=vocabulary)
    add("--resamples", type=int, default=200, help="with --by, reweightings for the errors")
    add("--out", default="palter-scores.csv", metavar="FILE", help="where to write")
    add_json_option(parser)
    transcript_options.add_options(parser)
    table_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    tables = (options.log, options.said, options.prior, options.phrasebook, options.transcript)
    files = by_speaker.outputs(options)
    spare_files([options.out, *files], [*tables, options.listener], "The scores")
    log, said = _read(options)
    coding.select(log, [options.by] if options.by else [])
    listener, states = _listener_and_states(log, options)
    if options.transcript:
        transcript_options.run(listener, states, options)
        return
    warn_ignored(options, transcript_options.OPTIONS, "without --transcript")
    said = said.loc[states.index]
    if [fold(name) for name in said] == [_LIST] and said.columns[0] not in listener._space.names:
        utterances = _lists_of_claims(said.iloc[:, 0], bind(listener, world=states))
    else:
        utterances = _statements(said, log, listener._space, options)
    scores, weights = score_table(listener, states, utterances), None
    rows = scores.index
    if options.weights and (options.weights in log or not options.prior):
        column = typed(coding.select(log.loc[rows], [options.weights]), options.decimal)
        weights = weights_of(column, options.weights)
    write_csv(scores.assign(format_version=FORMAT_VERSION).reset_index(), options.out)
    rules = bind_rewards(listener, None)
    thresholds = pd.Series({name: rule.threshold for name, rule in rules.items()})
    regrets = scores[list(rules)]
    by_reward = regrets.apply(np.average, weights=weights).to_frame("mean_regret")
    by_reward["deceptive"] = (regrets > thresholds).sum()
    by_reward["true_but_misleading"] = (regrets > thresholds)[scores["lies"] == 0].sum()
    by_reward["threshold"] = thresholds
    summary = {"rows": len(scores), "left_out": len(states) - len(scores), **by_reward.to_dict()}
    formats = {"mean_regret": "{:.4f}".format, "threshold": "{:.2g}".format}
    texts = {"by_reward": by_reward.to_string(formatters=formats), "files": files}
    if options.by:
        by = spelled_alike(log[options.by])[rows].fillna("(empty)").map(str)
        logged: dict[Any, Any] = {"the log": utterances.loc[rows]}
        compared = compare_speakers(
            listener,
            states.loc[rows],
            logged,
            by=by,
            claims=options.claims,
            weights=weights,
            resamples=options.resamples,
        )
        compared = compared.droplevel(0).sort_values("regret", ascending=False, kind="stable")
        by_speaker.write(compared, *files)
        summary["speakers"] = compared.to_dict("index")
        texts |= {"by_speaker": by_speaker.as_text(compared), "reward": compared.attrs["reward"]}
    show(options, "score", summary, **texts)


def _read(options: argparse.Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells of the states and of the statements, which only the features can give meaning."""
    if options.claims and not options.by:
        raise InputError("--claims is for a comparison of speakers, so add --by COLUMN.")
    log = table_options.read_cells(options.log, options, whole=True)
    if log.empty:
        raise InputError(f"{options.log} has no rows.")
    columns = [name for name in log if _SAID.match(name)]
    if options.transcript:
        if options.said or options.by:
            raise InputError("SAID and --by are for a log, so leave them out with --transcript.")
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


def _listener_and_states(
    log: pd.DataFrame, options: argparse.Namespace
) -> tuple[Listener, pd.DataFrame]:
    """The listener, and the log's true states. It does not see the column of speakers."""
    if options.listener:
        listener = _saved(options)
    elif options.prior:
        listener, _ = _fitted(table_options.read_cells(options.prior, options), options)
    else:
        return _fitted(log.drop(columns=options.by or []), options)
    names = list(listener._space.names)
    listener._space.require_all(log.columns, options.log)
    states = _as_numbers(log[names], listener._space, options)
    if options.drop_incomplete:
        states = table_options.complete_rows(states, names)
    return listener, states


def _as_numbers(
    cells: pd.DataFrame, space: FeatureSpace, options: argparse.Namespace
) -> pd.DataFrame:
    """Type the columns of features whose values are numbers, where "$1,000" is one of them."""
    numeric = [f.name for f in space if all(type(value) in (int, float) for value in f.values)]
    numbers = typed(cells.filter(numeric), options.decimal)
    cells = cells.assign(**numbers)
    cells.attrs |= numbers.attrs  # their units
    return cells


def _lists_of_claims(cells: pd.Series, listener: Listener) -> pd.Series:
    """The claims in each cell. They are checked here, so that an error can give the line."""

    def read(cell: Any) -> list[str]:
        claims = [] if is_missing(cell) else split_claims(str(cell))
        if listener.vocabulary is None:
            spoken(claims, listener._space)
        else:
            listener._language.encode(claims)
        return claims

    places, lists = coding.read_distinct(cells, read)
    return pd.Series([*lists, []]).take(places).set_axis(cells.index)


def _statements(
    said: pd.DataFrame, log: pd.DataFrame, space: FeatureSpace, options: argparse.Namespace
) -> pd.DataFrame:
    """What was said, as `score_table` takes it, with a column for each feature or claim."""
    known = {fold(name): name for name in log} | {name: name for name in log}
    names = [c[len(_PREFIX) :] if _SAID.match(c) and c not in log else c for c in said]
    said = said.set_axis([known.get(name) or known.get(fold(name), name) for name in names], axis=1)
    checks.distinct(said.columns, "column of statements about")
    for name in (name for name in space.names if name not in said):
        _warn_if_misnamed(name, log.columns.difference([name, *said]))
    left_out = log.columns.difference(options.columns) if options.columns else []
    return _as_numbers(said.drop(columns=left_out, errors="ignore"), space, options)


def _warn_if_misnamed(feature: str, columns: Iterable[str]) -> None:
    """Point out a column such as siad_quiet, quiet_said or told_quiet."""
    others, name = {fold(each): each for each in columns}, fold(feature)
    near = [each for each in others if each.endswith(f"_{name}")]
    for spelling in (_PREFIX + name, f"{name}_said"):
        near += difflib.get_close_matches(spelling, others, 1, 0.8)
    if near:
        warn(f"Nothing is said of {feature!r}. Is {others[near[0]]!r} meant as {_PREFIX}{feature}?")


def _saved(options: argparse.Namespace) -> Listener:
    for name in ("prior", "wants", "gain", "baseline", "epsilon"):
        if getattr(options, name) is not None:
            raise InputError(f"A saved listener has its own settings, so leave out --{name}.")
    warn_ignored(options, ["categorical"], "as a saved listener has its own features")
    listener = load(options.listener)
    checks.instance(listener, Listener, f"What {options.listener} holds")
    return listener


def _fitted(cells: pd.DataFrame, options: argparse.Namespace) -> tuple[Listener, pd.DataFrame]:
    """A listener whose prior is fitted to some cells, and the states that those hold."""
    table, space, _ = table_options.as_states(cells, options)
    features = table[list(space.names)]
    plain = not (features.isna().any(axis=None) or column_features.is_raw(features))
    family = "table" if plain and 8 * space.size() <= memory_limit() else "rows"
    prior, task = fit_prior(table, family, weights=options.weights, missing="allow"), None
    if options.wants is not None or options.gain or options.baseline is not None:
        task = table_options.task(options.wants, options, space, 0.7)
    epsilon = checks.probability(0.1 if options.epsilon is None else options.epsilon, "--epsilon")
    return Listener(prior, epsilon=epsilon, task=task), table
