"""Which speakers leave a listener worse off on average, why, and whether that holds up."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import Advance, progress_bar
from palter._core.errors import InputError, TooLargeError, unknown
from palter._core.immutable import Immutable
from palter._core.replicas import Z, standard_error
from palter._core.tensors import real, zeros
from palter.findings.cause_settings import CauseSettings, Log, Pool
from palter.findings.decomposition import PARTS, Source, decompose
from palter.findings.significance import p_values
from palter.models.listeners.audience import Audience, Hearer, members_of
from palter.models.speakers.speaker import Speaker
from palter.regret.audiences import for_members, refit_like
from palter.regret.coded_table import CodedTable, Refit
from palter.regret.expectation import World
from palter.regret.given import scorable
from palter.regret.method import warn_of_impossible
from palter.regret.resampling import errors
from palter.regret.resampling.errors import Resampled, Sums, difference, error_over_rows
from palter.regret.resampling.expectations import regret_sums
from palter.regret.resampling.splits import Split, check_repeats, resample
from palter.regret.rewards import Reward
from palter.states.tables import coding
from palter.states.tables.labels import column_for

_REGRETS = ("regret", *PARTS)
#: The most groups of rows that are compared.
_MOST_GROUPS = 1000


@verb
def compare_speakers(
    listener: Hearer,
    table: pd.DataFrame,
    speakers: Mapping[Hashable, Any],
    *,
    claims: Pool = None,
    world: World = None,
    reward: str | Reward | None = None,
    against: Hashable | None = None,
    by: Any = None,
    weights: Any = None,
    folds: int | None = None,
    shuffles: int = 0,
    resamples: int = 200,
    seed: int | None = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Each speaker's mean regret over a table's rows, split into the four `causes`.

    A positive `regret` means that the listener would have done better not to listen.

    A table is a sample, so the whole analysis is repeated on `resamples` reweightings of its rows.
    Each fits the prior again, if it was fitted to this table, and makes each adapting speaker
    again. An error is then hypot(h, g) / 1.96. Here h is the distance from the estimate that holds
    95% of the resampled estimates, and g is the gap between the estimate on the table's own rows
    and that over five held-out folds, which covers a listener who has memorised rows.

    Args:
        listener: Who hears the speakers. An `Audience` adds the index level `listener`.
        table: A row for each case.
        speakers: `{label: speaker}`. A value may also be a function from a listener to a speaker,
            or a log with one utterance for each row. A speaker is averaged over its utterances
            about each row, or over a sample of them if they are very many.
        claims: The claims that could have been made, as for `causes`.
        world: How states really arise, as for `causes`. If it was fitted to this table, it is
            fitted again whenever the prior is.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        against: A label. Every figure becomes a paired difference from that speaker's.
        by: A column's name, or a value for each row. Each group of rows then gets its own line, as
            when the sellers in one log spoke about different rows.
        weights: How many cases each row stands for, as for `fit_prior`. By default they are those
            with which the prior was fitted, if this is its table or has their column.
        folds: Score each row by a listener whose prior was fitted to the other folds, for whom a
            function makes its speaker afresh. This moves the estimates, and not their errors. The
            prior must have come from `fit_prior`.
        shuffles: How many times to repeat the analysis with each column shuffled on its own, which
            leaves no correlation but chance. A fitted prior is fitted again, and any other is
            replaced by `prior.independent()`. At most 10,000.
        resamples: At most 10,000. With 0, an error is only the rows' standard deviation over √n,
            which takes the listener as given.
        seed: The same seed gives the same folds, shuffles, resamples and draws. `None` takes a
            fresh one.
        progress: Whether to show a bar once the work proves long.

    Returns:
        A row for each speaker. `regret`, `prior`, `lies`, `selection`, `impartial` and `slant` are
        the means of what `causes` gives, each with a standard error in `<name>_se`. That of `slant`
        is over the rows. `statements` is the mean number in a pitch, and `false_share` the share of
        them that are false. `shuffles` adds the mean `regret_if_shuffled`, and the `p_value` of the
        regret among the shuffles', corrected for the number of speakers. Both are empty for a log.
        `by` adds the number of `pitches`, and an approximate listener adds `inference_se`.

        With fewer than 10 rows the errors are infinite, and a warning says so.

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales().drop(columns="frontage")
        >>> claims = pt.Claims.from_table(sales, without=["living_area"])
        >>> task = pt.AcceptTask(["living_area >= 1500"], baseline=(0, 1))
        >>> buyer = pt.Listener(pt.fit_prior(sales), epsilon=0, task=task, vocabulary=claims)
        >>> def picks(listener):
        ...     return pt.best_speaker(listener, truthful=True, budget=1)
        >>> result = pt.compare_speakers(buyer, sales, {"picks one truth": picks})
        >>> result[["regret", "regret_se", "lies", "selection", "impartial", "slant"]].round(3)
                         regret  regret_se  lies  selection  impartial  slant
        speaker
        picks one truth   0.013      0.001   0.0      0.024     -0.011   0.99
    """
    coding.require_frame(table, "The table")
    given = checks.mapping(speakers, "speakers", "{'honest': NoisySpeaker(lie=0)}")
    if not given:
        raise InputError("Give at least one speaker, as in {'honest': NoisySpeaker(lie=0)}.")
    if against is not None and (not isinstance(against, Hashable) or against not in given):
        raise unknown("speaker", against, given)
    shuffles, resamples = check_repeats(shuffles, "shuffles"), check_repeats(resamples, "resamples")
    if shuffles and by is not None:
        raise InputError("A shuffle mixes the groups of by=. Leave one of the two out.")
    seed = checks.seed(seed)
    hearers = members_of(listener)
    members = [CauseSettings.of(m, table, claims, world, reward, seed, weights) for m in hearers]
    # The table is resampled for one member, and the priors of the others follow.
    settings = next((each for each in members if Refit.of(each.whole.prior)), members[0])
    whole = settings.whole.only(settings.whole.table.weights > 0)
    folds = None if folds is None else _folds(folds, whole)
    groups, names = _groups(table, by)
    base = None if against is None else list(given).index(against)

    with progress_bar("Comparing speakers", progress) as advance:
        share = 1 / (1 + (folds or 0) + shuffles + (errors.FOLDS + resamples) * bool(resamples))
        sources = _sources(listener, members, table, given)
        comparison = _Comparison(
            listener, settings, sources, base, groups, lambda n: advance(n * share)
        )
        labels = pd.Index(list(given), name="speaker", tupleize_cols=False)
        if isinstance(listener, Audience):
            levels = [labels, listener._labels]
            labels = pd.MultiIndex.from_product(levels, names=["speaker", "listener"])
        parts = resample(whole, folds=folds, seed=settings.seed) if folds else [whole]
        rows, scored = comparison.rows(parts)
        for label, impossible in zip(labels, rows["impossible"], strict=True):
            mean = np.average(impossible[0], weights=scored.weights)
            warn_of_impossible(mean, f"the pitches of {label!r}")
        table_se = None
        if resamples:
            known = {None: "own", errors.FOLDS: "held_out"}.get(folds)
            sums = {known: comparison.summed(rows, Split.of(scored, whole.prior))} if known else {}
            table_se = Resampled.of(comparison.sums, whole, resamples, settings.seed, **sums).error
        lines = {}
        for group in np.unique(groups[scored.places]):
            inside = groups[scored.places] == group
            some = {name: values[..., inside] for name, values in rows.items()}
            own = None if table_se is None else table_se[:, :, group]
            lines[names[group]] = comparison.summary(some, scored.only(inside), whole, own)
        if by is None:
            result = lines[None].set_axis(labels).drop(columns="pitches")
        else:
            lines = {name: each.set_axis(labels) for name, each in lines.items()}
            result = pd.concat(lines, names=[by if isinstance(by, str) else "group"])
            result = result.reorder_levels([*range(1, result.index.nlevels), 0])
        if shuffles:
            result = result.assign(**comparison.shuffled(whole, shuffles, folds, result["regret"]))
    count = len(np.unique(scored.places))
    result.attrs = settings.attrs | {
        "against": against,
        "folds": folds,
        "shuffles": shuffles,
        "resamples": resamples,
        "rows": count,
        "left_out": len(table) - count,
    }
    return result


@dataclass(frozen=True, eq=False)
class _Comparison:
    """Some speakers, less the one numbered `base`, within each of the table's `groups` of rows.

    `sources` has each speaker's for each member of the `hearer`. Results have a line for each of
    those, and in an audience one more for everyone. `settings` are those of the splits.
    """

    hearer: Hearer
    settings: CauseSettings
    sources: list[list[tuple[CauseSettings, Source]]]
    base: int | None
    groups: np.ndarray
    advance: Advance

    def _less_base(self, values: Tensor) -> Tensor:
        if self.base is None:
            return values
        by_speaker = values.unflatten(0, (len(self.sources), -1))
        return difference(by_speaker, by_speaker[self.base]).flatten(0, 1)

    def _lines(self, values: Tensor) -> Tensor:
        """Values for each of the `sources` as those for each line."""
        if not isinstance(self.hearer, Audience):
            return values
        by_speaker = values.unflatten(0, (len(self.sources), -1))
        return self.hearer._with_everyone(by_speaker, 1).flatten(0, 1)

    def _for(self, member: CauseSettings, split: Split) -> Split:
        """A split with the priors that a member would have."""
        if member is self.settings:
            return split
        old = self.settings.whole.prior
        priors = (refit_like(member.whole.prior, old, new) for new in split.priors)
        return replace(split, priors=list(priors))

    def _decomposed(self, split: Split, details: bool) -> tuple[dict[str, Tensor], Split]:
        """What `decompose` gives, as `[line, cell, row]`, and the rows that can be scored."""
        for member, _ in self.sources[0]:
            split = split.only(scorable(member.scorer, split.table.states))
        pairs = [pair for each in self.sources for pair in each]
        if not len(split.table):
            return dict.fromkeys(_REGRETS, self._lines(zeros(len(pairs), 1, 0))), split
        each = [decompose(m, self._for(m, split), source, details) for m, source in pairs]
        self.advance(len(split.weights))
        by_name = {name: torch.broadcast_tensors(*(e[name] for e in each)) for name in each[0]}
        return {name: self._lines(torch.stack(values)) for name, values in by_name.items()}, split

    def rows(self, splits: Iterable[Split]) -> tuple[dict[str, Tensor], CodedTable]:
        """All the details of the rows of some splits, which lie end to end, and those rows."""
        found = [each for split in splits if len((each := self._decomposed(split, True))[1].table)]
        rows = {name: torch.cat([each[name] for each, _ in found], -1) for name in found[0][0]}
        return rows, CodedTable.stacked([split.table for _, split in found])

    def sums(self, split: Split) -> Sums:
        return self.summed(*self._decomposed(split, False))

    def summed(self, rows: dict[str, Tensor], split: Split) -> Sums:
        """The regret and its parts, as `[part, speaker, group, cell]`."""
        terms = torch.stack([self._less_base(rows[name]) for name in _REGRETS]) * split.weights
        groups, size = torch.from_numpy(self.groups[split.table.places]), self.groups.max() + 1
        values, weights = (
            zeros(*each.shape[:-1], size).scatter_add_(-1, groups.expand_as(each), each).mT
            for each in (terms, split.weights)
        )
        return Sums(values, weights)

    def summary(
        self, rows: dict[str, Tensor], table: CodedTable, whole: Split, table_se: Tensor | None
    ) -> pd.DataFrame:
        """A line for each speaker, from one group's rows and any `[part, speaker]` errors."""
        shares, cases = real(table.weights / table.weights.sum()), table.cases.sum()
        means = {name: values @ shares for name, values in rows.items()}
        regrets = torch.stack([self._less_base(rows[name][:, 0]) for name in _REGRETS])
        spread = error_over_rows(regrets, table)
        if errors.is_population(whole):  # which leaves only the error of what was sampled
            sampled = (means["drawn"] + means["variance"] * real([0, 0, 0, 1, 1])).T > 0
            spread *= sampled if self.base is None else sampled.any(1, keepdim=True)
        elif table_se is not None:
            spread = self._never_certain(table_se, means["statements"][:, 0] > 0, whole, cases)
        found: dict[str, Any] = {"pitches": int(cases)}
        for name, mean, error in zip(_REGRETS, regrets @ shares, spread, strict=True):
            found |= {name: mean, f"{name}_se": error}
        slant = (means["slant"] / means["ranked"])[:, 0]
        residuals = (rows["slant"][:, 0] - slant[:, None] * rows["ranked"][:, 0]) / means["ranked"]
        slant_se = error_over_rows(self._less_base(residuals), table).where(~slant.isnan(), slant)
        false = means["false"] / means["statements"].clamp(min=1e-300)
        found |= {
            "slant": self._less_base(slant),
            "slant_se": slant_se * (not errors.is_population(whole)),
            "statements": self._less_base(means["statements"][:, 0]),
            "false_share": self._less_base(false[:, 0]),
        }
        if (again := self._less_base(means["replicas"]).T).numel():
            found["inference_se"] = standard_error(found["regret"], again.__getitem__)
        return pd.DataFrame({name: np.asarray(each)[()] for name, each in found.items()})

    def _never_certain(self, error: Tensor, speaks: Tensor, whole: Split, cases: float) -> Tensor:
        """Errors that allow for what so few cases could have missed.

        If no row and no resample shows any regret, up to 3 in `cases` of other rows still may.
        """
        if errors.too_small(whole, cases):
            return torch.full_like(error, math.inf)
        (rule,) = self.settings.scorer.rules.values()
        blind = (error[0] == 0) & speaks & (self.base is None)
        least = 3 * rule.extreme / cases / Z
        return torch.cat([error[:1].masked_fill(blind, least), error[1:]])

    def shuffled(
        self, whole: Split, shuffles: int, folds: int | None, regrets: pd.Series
    ) -> dict[str, np.ndarray]:
        """Each speaker's mean regret over shuffled tables, and the p-value of its real one."""
        seed, pairs = self.settings.seed, [pair for each in self.sources for pair in each]
        found = zeros(len(pairs), shuffles).fill_(math.nan)
        made = [(i, m, make) for i, (m, make) in enumerate(pairs) if not isinstance(make, Log)]
        shuffled = resample(whole, shuffles=shuffles * bool(made), seed=seed)
        for number, control in enumerate(shuffled):
            parts = list(resample(control, folds=folds, seed=seed)) if folds else [control]
            for place, m, make in made:
                own = (self._for(m, part) for part in parts)
                sums = (regret_sums(m.listener, make, m.reward, each, seed) for each in own)
                found[place, number] = Sums.pooled(sums).mean.item()
            self.advance(1)
        controls = self._less_base(self._lines(found)).T.numpy()
        controls = controls[~np.isnan(controls).all(1)]
        means, chances = np.full((2, len(regrets)), math.nan)
        if len(controls):
            means, tested = controls.mean(0), ~np.isnan(controls).any(0)
            chances[tested] = p_values(regrets.to_numpy()[tested], controls[:, tested])
        return {"regret_if_shuffled": means, "p_value": chances}


def _folds(folds: Any, whole: Split) -> int:
    if (count := checks.whole(folds, "folds", 2)) > (cases := int(whole.table.cases.sum())):
        raise InputError(f"{count} folds need as many rows, but there are {cases}.")
    if Refit.of(whole.prior) is None:
        raise InputError(
            f"folds= fits the listener's prior again, but this {type(whole.prior).__name__} did "
            "not come from fit_prior. Leave folds= out, or fit the prior to the table."
        )
    return check_repeats(count, "folds")


def _groups(table: pd.DataFrame, by: Any) -> tuple[np.ndarray, list[Any]]:
    """The number of each row's group, and the groups' names."""
    if by is None:
        return np.zeros(len(table), int), [None]
    values = coding.select(table, [by]).iloc[:, 0] if isinstance(by, str) else by
    groups, names = pd.factorize(column_for(table, values, "values of by"), use_na_sentinel=False)
    if len(names) > _MOST_GROUPS:
        raise TooLargeError(
            f"by= makes {len(names):,} groups, and the limit is {_MOST_GROUPS:,}. Give a column "
            "with fewer values."
        )
    return groups, list(names)


def _sources(
    hearer: Hearer, members: list[CauseSettings], table: pd.DataFrame, given: dict[Any, Any]
) -> list[list[tuple[CauseSettings, Source]]]:
    """Each speaker's source for each member. What one log speaks of, the others could have too."""
    sources = []
    for label, speaker in given.items():
        speaker = checks.reusable(speaker)
        theirs = zip(members, for_members(hearer, speaker), strict=True)
        sources.append([(m, _source(m, table, label, each)) for m, each in theirs])
    logs = [source for (_, source), *_ in sources if isinstance(source, Log)]
    topics = tuple(dict.fromkeys(topic for log in logs for topic in log.topics))
    return [
        [(m, replace(s, topics=topics) if isinstance(s, Log) else s) for m, s in each]
        for each in sources
    ]


def _source(settings: CauseSettings, table: pd.DataFrame, label: Hashable, given: Any) -> Source:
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
    return settings.log(table, given, f"utterances of {label!r}")
