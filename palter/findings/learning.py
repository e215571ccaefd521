"""How many past pitches a listener needs before a speaker stops hurting it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError
from palter.findings.cause_settings import CauseSettings
from palter.inference.fitting.speakers.learn_speaker import fit_speaker
from palter.inference.fitting.speakers.speaker_results import Utterances
from palter.models.listeners.binding import with_claims_of
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.regret.coded_table import CodedTable
from palter.regret.given import scorable
from palter.regret.method import warn_of_impossible
from palter.regret.resampling.errors import error_over_rows
from palter.regret.resampling.splits import check_repeats
from palter.regret.rewards import Reward
from palter.regret.scorer import Scorer
from palter.states.tables import coding
from palter.states.tables.labels import aligned, column_for, rows_of

_SIZES = (10, 30, 100, 300, 1000)


def learning_curve(
    listener: Listener,
    table: pd.DataFrame,
    utterances: Utterances,
    family: str | Callable[[], Speaker],
    *,
    sizes: Iterable[int] | None = None,
    repeats: int = 3,
    reward: str | Reward | None = None,
    seed: int | None = 0,
    progress: bool = True,
    **fit_options: Any,
) -> xr.Dataset:
    """A listener's regret, against the number of past pitches from which it learned the speaker.

    For each size, the family is fitted to that many random rows of the log. The other rows are then
    scored, as heard by a listener who assumes the fit. `plot_sweep` draws the result.

    Args:
        listener: Who hears the pitches. At 0 pitches it is taken as it is, and after that its ε or
            assumed speaker is replaced. It is also the one whom a "strategic" speaker pushes.
        table: A row for each case.
        utterances: What was said about each row, as for `score_table`.
        family: What to fit, as for `fit_speaker`.
        sizes: The numbers of pitches to learn from. 0 is always added. By default they are 10, 30,
            100, 300 and 1,000, as far as half of the log.
        repeats: How many random orders of the log to average over, at most 10,000.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        seed: The same seed gives the same orders and fits. `None` takes a fresh one.
        progress: Whether to show a bar once the work proves long.
        **fit_options: Those of `fit_speaker`, such as `budget=` and `truthful=`.

    Returns:
        `regret` and `regret_se` over `pitches`. The error is that of the scored rows, together with
        the spread between repeats.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> log = pt.simulate(prior, pt.SelfServingSpeaker(prefers=True), 400)
        >>> curve = pt.learning_curve(pt.Listener(prior, epsilon=0.1), *log, "channel", sizes=[200])
        >>> curve["regret"].to_series().round(2).to_dict()  # it learns that silence is bad news
        {0: -0.12, 200: -0.25}
    """
    coding.require_frame(table, "The table")
    if "by" in fit_options:
        raise InputError(
            "A learning curve is for one fit. In place of by=, make one for each group."
        )
    utterances = aligned(table, rows_of(utterances, "The utterances"), "utterances")
    repeats, people = check_repeats(repeats, "repeats", 1), fit_options.pop("speaker_id", None)
    if people is not None:
        people = coding.select(table, [people])[people] if isinstance(people, str) else people
        people = column_for(table, people, "values of speaker_id").to_numpy()
    checks.instance(listener, Listener, "listener")
    if (vocabulary := fit_options.pop("vocabulary", None)) is not None:
        listener = listener.replace(vocabulary=vocabulary)
    listener = with_claims_of(listener, utterances, by_epsilon=False)
    settings = CauseSettings.of(listener, table, None, None, reward, seed)
    told, coded = settings.log(table, utterances), settings.whole.table.counted
    coded = coded.only(scorable(settings.scorer, coded.states))
    heard, said, states, rows = told.listener, told.said[coded.places], coded.states, coded.places
    sizes = _sizes(sizes, len(rows))
    log = coding.decode_frame(said, heard._language.slots)
    truths = table.iloc[rows].reset_index(drop=True)

    def regrets(hearer: Listener, scored: np.ndarray) -> torch.Tensor:
        scorer = Scorer.of(hearer, settings.reward, "auto")
        (found,), impossible = scorer.score_all(states[scored], said[scored])
        warn_of_impossible(float(impossible.double().mean()))
        return found

    random = np.random.default_rng(settings.seed)
    found = torch.full((len(sizes), repeats, len(rows)), torch.nan, dtype=torch.float64)
    found[0] = regrets(heard, np.arange(len(rows)))
    with progress_bar("Learning", progress) as advance:
        for repeat in range(repeats):
            order = random.permutation(len(rows))
            for place, size in enumerate(sizes[1:], 1):
                past, rest = np.sort(order[:size]), order[size:]
                labels = table.index[rows[past]]
                options: dict[str, Any] = {"listener": listener, "progress": False}
                options["seed"] = int(random.integers(2**31))
                options |= {} if people is None else {"speaker_id": people[rows[past]]}
                were, pitches = (each.iloc[past].set_axis(labels) for each in (truths, log))
                fit = fit_speaker(were, pitches, family, **options | fit_options)
                taught = settings.listener.replace(assumes=fit.speaker)
                found[place, repeat, rest] = regrets(taught, rest)
                advance(1 / repeats / (len(sizes) - 1))
    means, errors = np.array([_summary(each, coded) for each in found]).T
    variables = {"regret": ("pitches", means), "regret_se": ("pitches", errors)}
    return xr.Dataset(variables, {"pitches": sizes}, settings.attrs | {"repeats": repeats})


def _sizes(given: Iterable[int] | None, rows: int) -> list[int]:
    if given is None:
        given = [size for size in _SIZES if size <= rows / 2] or [rows // 2]
    sizes = sorted({0, *(checks.whole(size, "A size") for size in checks.sequence(given, "sizes"))})
    if sizes[-1] >= rows:
        raise InputError(
            f"Learning from {sizes[-1]:,} pitches leaves none of the {rows:,} to score."
        )
    return sizes


def _summary(regrets: torch.Tensor, table: CodedTable) -> tuple[float, float]:
    """The mean and its error, from `[repeat, row]` regrets that are NaN where a row was learned."""
    weights, by_row = torch.from_numpy(table.weights), regrets.nanmean(0)
    by_repeat = (regrets * weights).nansum(1) / (~regrets.isnan() * weights).sum(1)
    error = error_over_rows(by_row[~by_row.isnan()], table.only(~by_row.isnan().numpy()))
    between = float(by_repeat.std()) / len(by_repeat) ** 0.5 if len(by_repeat) > 1 else 0.0
    return float(by_repeat.mean()), float(np.hypot(float(error), np.nan_to_num(between)))
