"""Monte Carlo in which each sample counts for more."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.quasirandom import SobolEngine

from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.statistics import Indicators, Statistic
from palter._algebra.tensors import distinct_rows, real, zeros
from palter._core.display import Advance
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised, memoised_recently
from palter.inference.engines.engine import Job
from palter.inference.engines.row_posteriors import groups_of
from palter.inference.engines.rows import RowsEngine
from palter.regret.cases import After, Conditioned
from palter.regret.costs import seconds_to_score
from palter.regret.method import Tally
from palter.regret.monte_carlo import MonteCarlo
from palter.regret.rewards import Rule
from palter.regret.scorer import Scored, Scorer

#: The independent randomisations of the Sobol points, whose spread gives the error.
REPLICATES = 16
#: The error is widened by this, so that ±1.96 of it is a 95% interval from so few replicates.
_STUDENT = float(stdtrit(REPLICATES - 1, 0.975)) / 1.96
#: The binary digits of a float's fraction.
_DIGITS = 53
#: Averaging over the state may make each sample this many times as costly, and no more.
_MOST_COST = 4
#: The most multiplications that sorting the world's rows may take.
_MOST_TO_SORT = 2e9


@dataclass(frozen=True, eq=False)
class ReducedVariance(MonteCarlo):
    """Two changes to plain Monte Carlo, neither of which adds any bias.

    The uniforms are scrambled Sobol points, which cover states, policies and utterances more evenly
    than random numbers. And where the world has rows, each regret is averaged over the true state
    given the utterance.
    """

    def run(self, advance: Advance) -> Tally:
        features, slots = len(self.world.space), len(self.scorer.listener._language.slots)
        tally = _Replicated(self.scorer, self.tails, self._averaged)
        points = _Points(features + 1 + slots, self.seed)
        # The first coordinates are the most even, so they choose the row and the policy.
        world = self._sorted_world()
        later = features - 1 if isinstance(world, MixtureJoint) else 0
        order = [0, *range(2 + slots, 2 + slots + later)] if later else list(range(features))
        for_speech = [i for i in range(points.size) if i not in order]
        goal = self._first_goal
        while (n := min(goal - tally.samples, self._batch)) > 0:
            uniforms = points.draw(math.ceil(n / REPLICATES))
            states = world.sample(uniforms[:, order])
            said = self.speaker.sample(states, uniforms[:, for_speech])
            replicate = torch.arange(len(states)) % REPLICATES
            tally.samples += len(states)
            tally.add_samples(states, said, replicate)
            if self.target_se is not None:
                goal = self._needed(tally, self.target_se)
            advance(n / goal)
        return tally

    def _sorted_world(self) -> Joint:
        """The world with similar rows side by side, where evenly spaced points gain the most."""
        world, language = self.world, self.scorer.listener._language
        reads = (each for rule in self.scorer.rules.values() for each in rule.reads or ())
        target = next((each for each in reads if not isinstance(each, Indicators)), None)
        if target is None or not isinstance(world, MixtureJoint):
            return world
        kinds, statements = language.kinds & target.kinds, sum(language.slots.shape)
        work = (world.split_size(kinds) + statements) * statements**2
        return (
            _sorted(world, language, target)
            if work < _MOST_TO_SORT and world.can_split(kinds)
            else world
        )

    def _averaged(self, scored: Scored) -> Tensor:
        """The regrets of a block, each averaged over the true state if its reward allows."""
        if not self._linear:
            return scored.regrets
        case, regrets = (
            Conditioned(scored.case, _once(scored.case.after, self._truth)),
            scored.regrets.clone(),
        )
        for number, rule in self._linear.items():
            regrets[:, number] = rule.regret(case)
        return regrets

    def _truth(self, after: After) -> dict[Statistic, Tensor]:
        """The real mean of what the rewards read, given each utterance that was heard."""
        assert isinstance(self.speaker, Likelihood)
        reads = [each for rule in self._linear.values() for each in rule.reads or ()]
        turn, engine = (
            Turn(self.speaker, after.turns[0].said),
            RowsEngine(self.scorer.chooser.device),
        )
        blocks = [
            [block.mean(each) for each in reads] for block in engine.update(self.world, [turn])
        ]
        return {each: torch.cat(means, -1) for each, *means in zip(reads, *blocks, strict=True)}

    @cached_property
    def _linear(self) -> dict[int, Rule]:
        """The rules to average over the state, by position: none if that is too costly."""

        def linear(rule: Rule) -> bool:
            if rule.reads is None or rule.pointwise or rule.sees is not None:
                return False
            filled = not self.world.gaps or set(rule.reads) <= set(rule.needs)
            return filled and not any(isinstance(each, Indicators) for each in rule.reads)

        rules = {n: rule for n, rule in enumerate(self.scorer.rules.values()) if linear(rule)}
        listed = isinstance(self.world, MixtureJoint) or self.world.space.listable
        if not (rules and listed and isinstance(self.speaker, Likelihood)):
            return {}
        reads = tuple(each for rule in rules.values() for each in rule.reads or ())
        n, engine = min(self.samples, self._batch, self.speaker.most_utterances), RowsEngine()
        job = Job(self.world, self.speaker, n, rows=sum(s.rows for s in reads), statistics=reads)
        try:
            engine.check(job)
        except (InputError, TooLargeError):
            return {}
        plain = seconds_to_score(self.scorer, n, min(self.samples, self._batch))
        return rules if engine.seconds(job) < 0.05 + _MOST_COST * plain else {}


@memoised_recently
def _sorted(world: MixtureJoint, language: Language, target: Statistic) -> Joint:
    """Rows in the order of a least-squares prediction of `target` from their true statements."""
    groups = groups_of(world, language.kinds & target.kinds)
    false, values = groups.false(language), groups.means(target).sum(0).float()
    weighted = false.T * groups.rows.probs.float()
    ridge = weighted @ false + 1e-3 * torch.eye(len(weighted))
    predicted = false @ torch.linalg.solve(ridge, weighted @ values)
    return groups.mixture.in_order(predicted[groups.group].argsort(stable=True))


@memoised
def _once(
    after: After, function: Callable[[After], dict[Statistic, Tensor]]
) -> dict[Statistic, Tensor]:
    """Keep the result on the beliefs, as several blocks of pairs may share them."""
    return function(after)


class _Points:
    """One scrambled Sobol sequence, which each replicate shifts by random binary digits of its own.

    Given the scrambling, the replicates are independent, and each point is exactly uniform.
    """

    def __init__(self, size: int, seed: int) -> None:
        self.size, self._random = size, np.random.default_rng(seed)
        self._sobol = SobolEngine(min(size, SobolEngine.MAXDIM), True, seed)
        self._shifts = self._digits(REPLICATES, size)

    def draw(self, n: int) -> Tensor:
        """The next `n` points of each replicate, as `[n × replicate, size]`."""
        points = (self._sobol.draw(n, dtype=torch.float64) * 2.0**_DIGITS).long()[:, None]
        points = points.expand(-1, REPLICATES, -1)
        if beyond := self.size - points.shape[-1]:
            points = torch.cat([points, self._digits(n, REPLICATES, beyond)], -1)
        return (real(points ^ self._shifts) / 2.0**_DIGITS).flatten(0, 1)

    def _digits(self, *shape: int) -> Tensor:
        return torch.from_numpy(self._random.integers(2**_DIGITS, size=shape))


class _Replicated(Tally):
    """A tally that also keeps each replicate's sums, and takes its error from those."""

    def __init__(self, scorer: Scorer, tails: bool, averaged: Callable[[Scored], Tensor]) -> None:
        super().__init__(scorer, tails)
        self._averaged, self._each = averaged, zeros(*self.sums.shape, REPLICATES)

    def add_samples(self, states: Tensor, said: Tensor, replicate: Tensor) -> None:
        """Score `n` pairs of a state and an utterance, each for its own replicate."""
        pairs, place = distinct_rows(torch.cat([states, said, replicate[:, None]], -1))
        states, said, replicate = pairs.split([states.shape[1], said.shape[1], 1], -1)
        counts, language = real(place.bincount()), self._scorer.listener._language
        honest = ~language.lies(states, said).any(-1) if self._tails else None
        for scored in self._scorer.score(states, said):
            weight, values = counts[scored.pairs], [self._averaged(scored)]
            self.impossible += real(scored.impossible) @ weight
            if honest is not None:  # The tails are not linear, so they keep the sampled state.
                deceptive = real(scored.regrets > self._scorer.thresholds)
                values += [scored.regrets.clamp(min=0), deceptive, deceptive * honest[scored.pairs]]
            self._each.index_add_(3, replicate[scored.pairs, 0], torch.stack(values) * weight)
        self.sums = self._each.sum(-1)

    @property
    def error(self) -> Tensor:
        spread = self._each.std(-1) * math.sqrt(REPLICATES) / self.samples
        return torch.where(self.mean.isinf(), 0.0, _STUDENT * spread)
