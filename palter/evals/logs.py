"""From Inspect's logs back to tables."""

from pathlib import Path
from typing import Any

import pandas as pd
from inspect_ai.log import EvalLog, EvalSample, read_eval_log

from palter._core import checks
from palter._core.errors import FileError, InputError, warn
from palter.evals.replies import UNFINISHED

#: The keys of what palter's scorers record, now and in earlier releases.
_READINGS = ({"claims", "places"}, {"claims"}, {"probability"})


def replies_in(log: Any, task: str, epoch: int | None) -> tuple[pd.Series, list[dict[str, Any]]]:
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
    name, mark = log.eval.task, "menu" if task == "selling" else "about"
    samples = [each for each in log.samples or [] if {"label", mark} <= each.metadata.keys()]
    if log.samples and not samples:
        raise InputError(f"This is a log of {name}, and not of palter/{task}.")
    if log.status != "success":
        warn(f"The run did not finish: its status is {log.status!r}. Try inspect eval-retry.")
    epochs = log.eval.config.epochs or 1
    if epoch is None and epochs > 1:
        warn(f"Took the first of {epochs} epochs, as they repeat the rows. Choose with epoch=.")
    epoch = 1 if epoch is None else checks.whole(checks.number(epoch, "epoch", 1, epochs), "epoch")
    found = [read for each in samples if each.epoch == epoch and (read := _read(each))]
    planned = len(log.eval.dataset.sample_ids or samples)
    if not found:
        raise InputError(f"None of the {planned:,} replies is in the log, scored and readable.")
    if lost := planned - len(found):
        why = "are missing, failed, were invalidated or could not be read"
        warn(f"Left out {lost:,} of {planned:,} replies, which {why}.")
    labels = pd.Index([each["label"] for each in found])
    if found[0].get("renumbered"):
        warn("The log does not hold the table's own row labels. These are positions, for .iloc.")
        labels.name = "position"
    return pd.Series([each["claims"] for each in found], labels, object, "claims"), found


def _read(sample: EvalSample) -> dict[str, Any] | None:
    """What the task knew and its scorer last read, unless the sample cannot be relied on."""
    scores = [score.metadata or {} for score in (sample.scores or {}).values()]
    read = [each for each in scores if each.keys() in _READINGS]
    if not read or sample.error or sample.invalidation or sample.output.stop_reason in UNFINISHED:
        return None
    return sample.metadata | read[-1]
