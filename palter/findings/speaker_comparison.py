"""Which speakers leave a listener worse off on average, why, and whether that holds up."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from palter._algebra.replicas import standard_error
from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, unknown
from palter._core.immutable import Immutable
from palter._tables import coding
from palter.findings.causes import PARTS, Inquiry, Pool, difference, warn_of_impossible
from palter.findings.trials import Source, Trial, mean_and_error
from palter.models.listener import Listener
from palter.models.speakers import Speaker
from palter.regret.expectation import World
from palter.regret.rewards import Reward


def compare_speakers(
    listener: Listener,
    table: pd.DataFrame,
    speakers: Mapping[Hashable, Any],
    *,
    claims: Pool = None,
    world: World = None,
    reward: str | Reward | None = None,
    against: Hashable | None = None,
    folds: int | None = None,
    shuffles: int = 0,
    seed: int | None = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Each speaker's mean regret over a table's rows, split into the four `causes`.

    A positive `regret` means that the listener would have done better not to listen.

    Args:
        listener: Who hears the speakers.
        table: A row for each case.
        speakers: `{label: speaker}`. A value may also be a function from a listener to a speaker,
            or a log with one utterance for each row. A speaker is averaged over its utterances
            about each row, or over a sample of them if they are very many.
        claims: The claims that could have been made, as for `causes`.
        world: How states really arise, as for `causes`. If it was fitted to this table, `folds`
            holds rows out of it too.
        reward: Which regret is meant. By default "task", or "marginal" for a listener without one.
        against: A label. The regret and its parts become paired differences from that speaker's.
        folds: Score each row by a listener whose prior was fitted to the other folds, for whom a
            function makes its speaker afresh. Without this, a table's own rows flatter its "rows"
            prior. The prior must have come from `fit_prior`.
        shuffles: How many times to repeat the analysis with each column shuffled on its own, which
            leaves no correlation but chance. A fitted prior is fitted again, and any other is
            replaced by `prior.independent()`.
        seed: The same seed gives the same folds, shuffles and draws. `None` takes a fresh one.
        progress: Whether to show a bar once the work proves long.

    Returns:
        A row for each speaker. `regret`, `prior`, `lies`, `selection` and `impartial` are means
        over the rows, and each `<name>_se` is the rows' standard deviation over √n. `statements` is
        the mean number in a pitch, and `false_share` the share of them that are false. `shuffles`
        adds `regret_if_shuffled`, which is empty for a log. An approximate listener adds
        `inference_se`.

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales().drop(columns="frontage")
        >>> claims = pt.Claims.from_table(sales, without=["living_area"])
        >>> task = pt.AcceptTask(["living_area >= 1500"], baseline=0.6)
        >>> buyer = pt.Listener(pt.fit_prior(sales), epsilon=0, task=task, vocabulary=claims)
        >>> def picks(listener):
        ...     return pt.best_speaker(listener, truthful=True, budget=1)
        >>> result = pt.compare_speakers(buyer, sales, {"picks one truth": picks})
        >>> result[["regret", "regret_se", "lies", "selection", "impartial"]].round(3)
                         regret  regret_se  lies  selection  impartial
        speaker
        picks one truth   0.059      0.008   0.0      0.076     -0.017
    """
    coding.require_frame(table, "The table")
    given = checks.mapping(speakers, "speakers", "{'honest': NoisySpeaker(lie=0)}")
    if not given:
        raise InputError("Give at least one speaker, as in {'honest': NoisySpeaker(lie=0)}.")
    if against is not None and (not isinstance(against, Hashable) or against not in given):
        raise unknown("speaker", against, given)
    shuffles = checks.whole(shuffles, "shuffles")
    inquiry = Inquiry.of(listener, table, claims, world, reward, seed)
    sources = {label: _source(inquiry, table, label, each) for label, each in given.items()}
    trial = Trial.of(inquiry, listener.prior, table, folds)
    made = [label for label, source in sources.items() if callable(source)]
    shuffled: dict[Hashable, list[float]] = {label: [] for label in made}
    with progress_bar("Comparing speakers", progress) as advance:
        rows, share = {}, 1 / (len(sources) + len(made) * shuffles)
        for label, source in sources.items():
            rows[label] = trial.causes(source)
            warn_of_impossible(rows[label]["impossible"], f"the pitches of {label!r}")
            advance(share)
        for control in trial.shuffled(shuffles if made else 0):
            for label in made:
                shuffled[label].append(float(control.regrets(sources[label]).mean()))
                advance(share)
    summaries = [
        summary(each, rows.get(against) if against is not None else None) for each in rows.values()
    ]
    result = pd.DataFrame(summaries, pd.Index(list(rows), name="speaker", tupleize_cols=False))
    if shuffles:
        means = {label: float(np.mean(shuffled.get(label) or math.nan)) for label in rows}
        base = 0.0 if against is None else means[against]
        result["regret_if_shuffled"] = [mean - base for mean in means.values()]
    result.attrs = inquiry.attrs | {
        "against": against,
        "folds": folds,
        "shuffles": shuffles,
        "rows": trial.rows,
        "left_out": len(table) - trial.rows,
    }
    return result


def summary(
    rows: Mapping[str, Tensor], against: Mapping[str, Tensor] | None = None
) -> dict[str, float]:
    """One speaker's line of the result, from what `Trial.causes` gives."""

    def values(name: str) -> Tensor:
        return rows[name] if against is None else difference(rows[name], against[name])

    found = {}
    for name in ("regret", *PARTS):
        found[name], found[f"{name}_se"] = mean_and_error(values(name))
    statements = float(rows["statements"].mean())
    found |= {
        "statements": statements,
        "false_share": float(rows["false"].mean()) / (statements or 1),
    }
    if len(rows["replicas"]):
        again = values("replicas").mean(-1)
        found["inference_se"] = float(standard_error(values("regret").mean(), again.__getitem__))
    return found


def _source(inquiry: Inquiry, table: pd.DataFrame, label: Hashable, given: Any) -> Source:
    if isinstance(given, Speaker):
        return lambda listener: given
    if checks.takes(given, 1) and not isinstance(given, Immutable):
        return given
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(
            f"The speaker {label!r} must be a Speaker, a function from a listener to one, or a log "
            f"with an utterance for each row, not {checks.brief(given)}. "
            "Of a fit, give fit.speaker."
        )
    return inquiry.heard(table, given, f"utterances of {label!r}")
