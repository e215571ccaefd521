"""Many small cells of a sweep that have one shape, computed as one.

For a few features, the calls that set up a computation cost far more than its arithmetic. Here each
problem gives only its dense tables. Problems and their values of ε then share the `cell` axis, so
the usual rewards and policies serve them all at once.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from palter._algebra.joints.joint import Joint
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.rows import Rows
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import BLOCK, real
from palter._core.immutable import memoised
from palter.inference.engines.full_table import ExactEngine, log_likelihood
from palter.inference.engines.rows import BatchPosteriors
from palter.models.binding import bind
from palter.models.epsilon import epsilon_likelihood
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.rates import per_slot
from palter.models.speakers import Speaker
from palter.models.stakes import Acceptance, Choice
from palter.models.table_speaker import every_utterance
from palter.regret.cases import After, Before, Case
from palter.regret.exact import Exact
from palter.regret.expectation import Cell, Outcome
from palter.regret.method import QUANTITIES
from palter.regret.rewards import BUILT_IN, bind_rewards

#: With more pairs of a state and an utterance than this, a problem is worth its own engine.
_MOST_PAIRS = 2048


@dataclass(frozen=True, eq=False)
class Small:
    """A cell that is small, exact and has only built-in rewards, with its nouns bound."""

    cell: Cell
    listener: Listener
    world: Joint
    speaker: Likelihood

    @classmethod
    def of(cls, cell: Cell) -> "Small | None":
        """`None` for any other cell, and for one whose nouns are not what they should be."""
        options, listener, speaker = cell.options, cell.listener, cell.speaker
        plain = (options.engine, options.device) == ("auto", "cpu")
        if not (plain and options.method != "monte_carlo" and _built_in(options.rewards)):
            return None
        if not (isinstance(listener, Listener) and isinstance(speaker, Speaker)):
            return None
        listener, world = bind(listener, speaker=speaker), cell.world
        world = listener.prior if world is None else world
        if not (isinstance(world, Prior) and _simple(listener, cell.epsilons is not None)):
            return None
        joint, spoken = (
            world._joint.on(listener._space, "The world"),
            speaker._speech(listener._language),
        )
        return None if joint.replicas or spoken.replicas else cls(cell, listener, joint, spoken)

    @cached_property
    def shape(self) -> Hashable:
        """What problems must share to be computed together."""
        listener, options, stakes = self.listener, self.cell.options, self.listener._stakes()
        task: Hashable = None
        if isinstance(stakes, Acceptance) and stakes.matches is not stakes.payoffs:
            task = *listener.task.wants.items(), *stakes.shares.tolist()  # type: ignore[union-attr]
        elif isinstance(stakes, Choice):
            task = stakes.actions, stakes.relevant, math.frexp(stakes.tie)[1]
        sizes = (
            stakes and stakes.payoffs.rows,
            len(self.epsilons),
            options.tails,
            listener._assumed is None,
        )
        return listener._language, listener._policy, task, repr(options.rewards), sizes

    @property
    def epsilons(self) -> Sequence[Any]:
        """The sweep's values of ε, or else the listener's own."""
        return self.cell.epsilons or [self.listener.epsilon]

    @property
    def most_together(self) -> int:
        """How many such problems keep the working arrays in the cache."""
        return max(1, BLOCK // 4 // (len(self.epsilons) * _pairs(self.listener._language)))


def _built_in(rewards: object) -> bool:
    listed = rewards if isinstance(rewards, list | tuple) else [rewards]
    return rewards is None or all(isinstance(each, str) and each in BUILT_IN for each in listed)


def _simple(listener: Listener, varies_epsilon: bool) -> bool:
    """Whether a listener is small and exact, and decides by its expectations alone."""
    prior, stakes = listener.prior._joint, listener._stakes()
    if prior.replicas or prior.space.has_numbers or _pairs(listener._language) > _MOST_PAIRS:
        return False
    if listener._policy._calls or not (stakes is None or isinstance(stakes, Choice)):
        return False
    return listener._assumed is None or not (varies_epsilon or listener._likelihood().replicas)


def _pairs(language: Language) -> int:
    return language.space.size() * math.prod(size + 1 for size in language.slots.shape)


def evaluate_together(problems: Sequence[Small]) -> list[Outcome]:
    """The outcome of each of some problems that have one `shape`."""
    first, stack = problems[0], _Stack(problems)
    rules = bind_rewards(first.listener, first.cell.options.rewards)
    posteriors = BatchPosteriors(stack.priors, stack.log_likelihoods(), stack.values)
    case = _EveryPair(After(_Before(stack), posteriors), stack)
    weights = stack.weights.flatten(1)[:, :, None]
    honest = torch.cat([weights, weights * stack.true[:, None]], -1)
    found = []
    for rule in rules.values():
        regrets = rule.regret(case).unflatten(0, (len(problems), -1))
        if regrets.isinf().any():
            regrets = regrets.where(weights.mT > 0, 0.0)
        found.append([regrets @ weights])
        if first.cell.options.tails:
            found[-1] += [regrets.clamp_(min=0) @ weights, regrets.gt_(rule.threshold) @ honest]
    sums = torch.stack([torch.cat(each, -1) for each in found], 2).add_(0.0).numpy()
    lost = real(case.after.impossible).unflatten(0, (len(problems), -1))
    impossible = (lost @ stack.weights.sum(2, keepdim=True))[..., 0].numpy()
    outcomes = []
    for values, never in zip(sums, impossible, strict=True):
        variables: dict[str, np.ndarray] = {}
        for name, each in zip(QUANTITIES, values.transpose(2, 0, 1), strict=False):
            variables |= {name: each, f"{name}_se": np.zeros_like(each)}
        variables["impossible"] = never
        outcomes.append(Outcome(variables, tuple(rules), Exact.name, (ExactEngine.name,), 0, False))
    return outcomes


class _Stack:
    """The problems' tables. `cell` runs over the problems, and within each over its values of ε."""

    def __init__(self, problems: Sequence[Small]) -> None:
        self.problems, self.listener = problems, problems[0].listener
        language = self.listener._language
        self.said, self.each = _every(language), len(problems[0].epsilons)
        worlds = torch.stack([problem.world.table for problem in problems])
        #: The real probability of each pair, as `[problem, utterance, state]`.
        self.weights = torch.stack([_table(p.speaker)[0].exp() for p in problems]) * worlds[:, None]
        #: Whether the utterance of each pair is true.
        self.true = _truth(language)
        priors = torch.stack([problem.listener.prior._joint.log_table for problem in problems])
        #: The priors, in a batch of `[cell, 1]`.
        self.priors = Rows(language.space.states(), priors.repeat_interleave(self.each, 0)[:, None])

    def log_likelihoods(self) -> Tensor:
        """What each listener assumes, as `[cell, utterance, state]`."""
        language, problems = self.listener._language, self.problems
        if self.listener._assumed is not None:
            return torch.cat([_table(problem.listener._likelihood()) for problem in problems])
        grid = problems[0].cell.epsilons
        if grid is not None and all(problem.cell.epsilons == grid for problem in problems):
            return _doubts(language, tuple(grid)).repeat(len(problems), 1, 1)
        rates = (each for problem in problems for each in problem.epsilons)
        epsilons = real([per_slot(each, language, "epsilon") for each in rates])
        return _table(epsilon_likelihood(language, epsilons))

    @memoised
    def values(self, statistic: Statistic) -> Tensor:
        """A statistic of the first problem, as it is in each, as `[cell or 1, row, state]`."""
        stakes = self.listener._stakes()
        if stakes is None or statistic is not stakes.payoffs:
            return statistic.table[None]
        tables = [problem.listener._stakes().payoffs.table for problem in self.problems]  # type: ignore[union-attr]
        return torch.stack(tables).repeat_interleave(self.each, 0)


@memoised
def _every(language: Language) -> Tensor:
    return every_utterance(language)


@memoised
def _truth(language: Language) -> Tensor:
    return _doubts(language, (0.0,)).isfinite().flatten()


@memoised
def _doubts(language: Language, epsilons: tuple[float, ...]) -> Tensor:
    return _table(epsilon_likelihood(language, epsilons))


@memoised
def _table(likelihood: Likelihood) -> Tensor:
    """The log probability of every utterance in every state, as `[cell, utterance, state]`."""
    turn = Turn(likelihood, _every(likelihood.language))
    return log_likelihood([turn], likelihood.language.space, torch.device("cpu"))


class _Before(Before):
    def __init__(self, stack: _Stack) -> None:
        super().__init__(stack.listener, stack.listener.prior._joint)
        self._stack = stack

    @memoised
    def mean(self, statistic: Statistic) -> Tensor:
        return self._stack.priors.mean(self._stack.values(statistic)).mT


class _EveryPair(Case):
    """An item for each utterance in each state."""

    def __init__(self, after: After, stack: _Stack) -> None:
        super().__init__(after)
        assert isinstance(after.posteriors, BatchPosteriors)
        self._stack, self._rows = stack, after.posteriors.rows

    def paid(self, weights: Tensor, statistic: Statistic) -> Tensor:
        return (weights.mT @ self._stack.values(statistic)).flatten(1)

    def of_conversation(self, values: Tensor) -> Tensor:
        return values.repeat_interleave(self._stack.weights.shape[2], 1)

    def prob_gain(self) -> Tensor:
        return (self._rows.probs - self._stack.priors.probs).flatten(1)

    def log_gain(self) -> Tensor:
        before, after = (
            self._stack.priors.log_weights,
            self._rows.log_weights - self._rows.log_total[..., None],
        )
        return (after - before).masked_fill_(before.isneginf(), 0.0).flatten(1)
