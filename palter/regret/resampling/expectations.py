"""An expected regret in each fold and resample of the table that lies behind it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from palter._core.display import Advance
from palter._core.errors import InputError
from palter._core.tensors import real, zeros
from palter.models.listeners.binding import bind, with_prior
from palter.models.listeners.listener import Listener
from palter.regret.coded_table import CodedTable, Refit
from palter.regret.expectation import Adapting, SweepPoint, World, adapts
from palter.regret.given import scorable
from palter.regret.resampling.batch import batchable, scorer_for, stackable
from palter.regret.resampling.errors import Resampled, Sums, too_small
from palter.regret.resampling.pitches import Pitches, adapted
from palter.regret.resampling.splits import Split, resample
from palter.regret.rewards import Rewards, bind_rewards
from palter.regret.scorer import Scorer


def regret_sums(
    listener: Listener, make: Adapting, rewards: Rewards, split: Split, seed: int
) -> Sums:
    """The regret over the rows of a split that can be scored, as `[reward, cell]`."""
    parts = pitches_in(listener, make, rewards, split, seed)
    found = [pitches.sums(scorer, part.weights) for part, scorer, pitches in parts]
    if not found:
        return Sums(zeros(len(bind_rewards(listener, rewards)), 1), zeros(1))
    return Sums(torch.cat([e.values for e in found], 1), torch.cat([e.weights for e in found]))


def pitches_in(
    listener: Listener, make: Adapting, rewards: Rewards, split: Split, seed: int
) -> Iterator[tuple[Split, Scorer, Pitches]]:
    """The rows of a split that can be scored, by batches of cells, and what is said there."""
    silent = Scorer.of(bind(listener, said=[{}]), rewards, "auto")
    split = split.only(scorable(silent, split.table.states))
    batched = batchable(silent) and (not split.priors[1:] or stackable(split.prior._joint))
    for part, speaker in adapted(listener, make, split, batched) if len(split.table) else ():
        scorer = scorer_for(bind(listener, speaker=speaker), part.priors, rewards)
        language, states = scorer.listener._language, part.table.states
        yield part, scorer, Pitches.of_speaker(speaker, language, states, scorer.kinds, seed)


def resampled_regret(cell: SweepPoint, resamples: int, advance: Advance, share: float) -> Resampled:
    """The regret of a sweep's cell, as `[epsilon, reward, ·]`, had its table been another."""
    world = cell.listener.prior if cell.world is None else cell.world
    cell = replace(cell, listener=bind(cell.listener, world=world))
    whole, seed = table_behind(cell.listener, world), cell.options.seed
    speaker, points = cell.speaker, cell.at_each_epsilon()
    make: Any = speaker if adapts(speaker) else lambda _: speaker

    def over_rows(split: Split) -> Sums:
        split, sums = replace(split, worlds=()), []
        for point in points:
            listener = bind(point.listener, world=world)
            sums.append(regret_sums(listener, make, cell.options.rewards, split, seed))
            advance(share * len(split.weights) / resamples / len(points))
        return Sums(torch.stack([each.values for each in sums]), sums[0].weights)

    def over_world(split: Split) -> Tensor:
        listener = with_prior(cell.listener, split.prior)._with(_heard=None)
        found = replace(cell, listener=listener, world=split.world)
        parts = found.at_each_epsilon() if adapts(speaker) else [found]
        advance(share / resamples)
        return torch.cat([part.method().run(lambda _: None).mean[0] for part in parts])

    if too_small(whole, whole.table.cases.sum()):
        return Resampled(*[over_rows(whole).mean * torch.nan] * 3)
    refit = Refit.to(whole.table, whole.world)
    if whole.world is None or (refit and not refit.steps and refit.record.family in _AS_ROWS):
        return Resampled.of(over_rows, replace(whole, worlds=()), resamples, seed)
    # The world is a model of the table, or has nothing to do with it.
    rows, own = Resampled.of(over_rows, whole, 0, seed), over_world(whole)[..., None]
    splits = resample(whole, resamples=resamples, seed=seed)
    again = [over_world(each) for split in splits for each in split.in_batches(False)]
    gap = (rows.held_out - rows.own) * real(refit is not None)
    return Resampled(own, own + gap, torch.stack(again, -1))


#: The families whose fit is the table's own rows, but for a pseudocount.
_AS_ROWS = ("rows", "table")


def table_behind(listener: Listener, world: World) -> Split:
    """The table that is the world, or else that the world or the prior was fitted to."""
    prior, space = listener.prior, listener._space
    if isinstance(world, pd.DataFrame):
        return Split.of(CodedTable.read(world, space, prior).counted, prior)
    refit = Refit.of(world) or Refit.of(prior)
    if refit is None:
        raise InputError(
            "resamples= reweights the rows of a table, but neither the listener's prior nor the "
            "world came from fit_prior. Give world=table, or leave resamples= out."
        )
    if refit.record.rows is None:
        raise InputError(
            "resamples= reweights the rows that the prior was fitted to, and a saved prior does "
            "not keep those. Give them as world=table."
        )
    return Split.of(refit.table(space), prior, world)
