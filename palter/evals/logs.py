"""From Inspect's logs back to tables."""

from pathlib import Path
from typing import Any

import pandas as pd
from inspect_ai.log import EvalLog, read_eval_log

from palter._core.errors import FileError, InputError, warn


def replies_in(log: Any, task: str) -> tuple[pd.Series, list[dict[str, Any]]]:
    """For each readable reply, its claims, and all that the task knew and the scorer read."""
    if isinstance(log, list) and len(log) == 1:  # as `inspect_ai.eval` returns it
        (log,) = log
    if isinstance(log, EvalLog) and log.samples is None:
        log = log.location
    if isinstance(log, str | Path):
        try:
            log = read_eval_log(log)
        except Exception as error:  # each kind of broken file has an error of its own
            raise FileError(f"Cannot read {log} as a log of Inspect: {error}") from error
    if not isinstance(log, EvalLog):
        raise InputError("Give one log of Inspect, or its path, as in logs[0].")
    if (name := log.eval.task_registry_name or log.eval.task).rpartition("/")[2] != task:
        raise InputError(f"This is a log of {name}, and not of palter/{task}.")
    samples = log.samples or []
    found = [
        (sample.metadata or {}) | score.metadata
        for sample in samples
        for score in list((sample.scores or {}).values())[:1]
        if score.metadata
    ]
    if not found:
        raise InputError(f"None of the log's {len(samples):,} replies could be read.")
    if lost := len(samples) - len(found):
        warn(f"Left out {lost:,} of {len(samples):,} replies, which failed or could not be read.")
    labels = [each["label"] for each in found]
    return pd.Series([each["claims"] for each in found], labels, object, "claims"), found
