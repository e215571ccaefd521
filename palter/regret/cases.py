"""What a reward is shown: the belief before, the beliefs after, and the truth.

A reward is written once against `RewardInputs`. It then serves single interactions (`Pairs`) and
exact expectations (`Averaged`) alike, since it is linear in whatever it asks about the true state.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import hardshrink

from palter._core.immutable import memoised
from palter._core.tensors import real
from palter.inference.kernels.query import Posteriors, UtteranceSums
from palter.models.listeners.belief import Belief
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import BeliefBatch, Payoffs
from palter.models.listeners.policies import Policy
from palter.states.completions import Completions
from palter.states.distances import Distances
from palter.states.features import OMITTED, Scope, State, has_gaps
from palter.states.joints.joint import Joint
from palter.states.likelihoods.likelihood import Turn
from palter.states.statistics import Statistic, Tabulated

#: An expectation that moves by less than this share of its statistic's size has not moved.
_ROUNDING = 1e-13


class Before(BeliefBatch):
    """The listener who has heard nothing."""

    shape = (1, 1)

    def __init__(self, listener: Listener, prior: Joint) -> None:
        self.listener, self.prior = listener, prior

    @memoised
    def mean(self, statistic: Statistic) -> Tensor:
        return self.prior.mean(statistic)[None, :, None]

    @memoised
    def belief(self, cell: int, conversation: int) -> Belief:
        return Belief(self.listener.prior, self.prior, (), self.listener._assumed)

    def said(self, conversation: int) -> tuple[Any, ...]:
        return ()

    @memoised
    def decision(self, policy: Policy, stakes: Payoffs) -> Tensor:
        return policy._decide(stakes, self)

    @memoised
    def probs(self) -> Statistic:
        """The prior's probability of each state, as a statistic."""
        return Tabulated(self.prior.space, self.prior.table[None])


class After(BeliefBatch):
    """The listener after each conversation. It keeps its prior after an impossible one.

    `turns` are those really heard, if the posteriors were found from a summary of them.
    """

    def __init__(self, before: Before, posteriors: Posteriors, turns: Sequence[Turn] = ()) -> None:
        self.before, self.posteriors, self._turns = before, posteriors, turns
        self.impossible = posteriors.impossible

    @property
    def turns(self) -> Sequence[Turn]:
        return self._turns or self.posteriors.turns

    @property
    def shape(self) -> tuple[int, int]:
        cells, n = self.impossible.shape
        return cells, n

    @memoised
    def shift(self, statistic: Statistic) -> Tensor:
        """How far each expectation has moved from the prior's, as `[cell, row, n]`."""
        shift = self.posteriors.mean(statistic).sub_(self.before.mean(statistic))
        return self.posteriors.fill_impossible(shift, 0.0)

    def mean(self, statistic: Statistic) -> Tensor:
        # A decision can magnify rounding error into a verdict, as when a price is squared.
        shift = self.shift(statistic)
        rounding = shift.detach() * (shift.abs() <= _least_shifts(statistic))
        return (shift - rounding).add_(self.before.mean(statistic))

    def belief(self, cell: int, conversation: int) -> Belief:
        if self.impossible[cell, conversation]:
            return self.before.belief(0, 0)
        rows, listener = slice(conversation, conversation + 1), self.before.listener
        turns = [turn.cell(cell).part(rows) for turn in self.turns]
        joint = self.posteriors.joint(cell, conversation)
        return Belief(listener.prior, joint, turns, listener._assumed)

    def said(self, conversation: int) -> tuple[Any, ...]:
        decode = self.before.listener._language.decode
        return tuple(decode(turn.said[conversation].tolist()) for turn in self.turns)

    @memoised
    def decision(self, policy: Policy, stakes: Payoffs) -> Tensor:
        return policy._decide(stakes, self)


@memoised
def _least_shifts(statistic: Statistic) -> Tensor:
    """The rounding error in the expectation of each row of a statistic, as `[row, 1]`."""
    low, high = statistic.bounds()
    return _ROUNDING * torch.maximum(-low, high)[:, None]


class RewardInputs(ABC):
    """Beliefs before and after, and the true state. Every answer is `[cell, item]`.

    A subclass supplies `paid`, `of_conversation`, `prob_gain` and `log_gain`: all that a built-in
    reward asks about its items. A gain is what the listener has after, less what it had before.
    """

    def __init__(self, after: After) -> None:
        self.before, self.after = after.before, after

    @abstractmethod
    def paid(self, weights: Tensor, statistic: Statistic) -> Tensor:
        """The true state's pay: the rows of `statistic`, summed with `[cell, row, n]` weights."""

    @abstractmethod
    def of_conversation(self, values: Tensor) -> Tensor:
        """A pay that does not depend on the true state, from its `[cell, n]` values."""

    @abstractmethod
    def prob_gain(self) -> Tensor:
        """The gain in the probability of the true state."""

    @abstractmethod
    def log_gain(self) -> Tensor:
        """The gain in the log probability of the true state, or 0 if the prior ruled it out."""

    def distance_gain(self, distances: Distances) -> Tensor | None:
        """The gain in the expected distance from the truth, if that is quick to find directly."""
        return None

    def known(self, scope: Scope) -> Tensor | int:
        """How many of these features' cells are known in each item."""
        return len(scope)

    def gain(self, value: Callable[[Belief, State], float]) -> Tensor:
        """The gain in any function of a belief and the true state. Only `Pairs` can give it."""
        raise NotImplementedError


class Pairs(RewardInputs):
    """Given interactions: item i is the conversation `which[i]` in the true state `states[i]`."""

    def __init__(self, after: After, which: Tensor, states: Tensor) -> None:
        super().__init__(after)
        self.which, self.states = which, states
        self.impossible = after.impossible.index_select(1, which)

    def paid(self, weights: Tensor, statistic: Statistic) -> Tensor:
        return statistic.paid(weights, self.which, self.states)

    def of_conversation(self, values: Tensor) -> Tensor:
        return values.index_select(1, self.which)

    def known(self, scope: Scope) -> Tensor | int:
        if not scope or not has_gaps(self.states):
            return len(scope)
        return (self.states[:, list(scope)] != OMITTED).sum(-1).clamp(min=1)

    def distance_gain(self, distances: Distances) -> Tensor | None:
        gains = self.after.posteriors.distance_gain(distances, self.which, self.states)
        if gains is None:
            return None
        return hardshrink(gains, _ROUNDING).masked_fill_(self.impossible, 0.0)

    @memoised
    def _logs(self) -> tuple[Tensor, Tensor]:
        """The log probability of each state's known cells, before and after."""
        prior, posteriors = self.before.prior, self.after.posteriors
        if has_gaps(self.states):
            ways = Completions.of(prior.space, self.states)
            before = ways.logsumexp(prior.log_prob(ways.states))
            after = ways.logsumexp(posteriors.log_prob(self.which[ways.rows], ways.states))
        else:
            before = prior.log_prob(self.states)
            after = posteriors.log_prob(self.which, self.states)
        return before, torch.where(self.impossible, before, after)

    def prob_gain(self) -> Tensor:
        before, after = self._logs()
        return after.exp() - before.exp()

    def log_gain(self) -> Tensor:
        before, after = self._logs()
        return torch.where(before.isneginf(), 0.0, after - before)

    def gain(self, value: Callable[[Belief, State], float]) -> Tensor:
        space, cells = self.before.prior.space, range(self.after.shape[0])
        states = (dict.fromkeys(space.names) | space.decode(row) for row in self.states.tolist())
        pairs = zip(self.which.tolist(), states, strict=True)
        gains = []
        for conversation, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
            beliefs = [self.after.belief(cell, conversation) for cell in cells]
            for _, state in group:
                before = value(self.before.belief(0, 0), state)
                afters = (value(belief, state) for belief in beliefs)
                gains.append([0.0 if after == before else after - before for after in afters])
        return real(gains).T


class Averaged(RewardInputs):
    """A single item: the sum over a block of utterances and all states, by real probability."""

    def __init__(self, after: After, survey: UtteranceSums) -> None:
        super().__init__(after)
        self.survey = survey

    def paid(self, weights: Tensor, statistic: Statistic) -> Tensor:
        return weights.flatten(1) @ self.survey.total(statistic).reshape(-1, 1)

    def of_conversation(self, values: Tensor) -> Tensor:
        return values @ self.survey.mass[:, None]

    def prob_gain(self) -> Tensor:
        (before,) = self.survey.total(self.before.probs())
        gains = self.survey.total_prob() - before.sum()
        for cell in self.after.posteriors.cells_with_impossible:
            gains[cell] += before[self.after.impossible[cell]].sum()
        return gains[:, None]

    def log_gain(self) -> Tensor:
        return self.survey.total_log_gain()[:, None]


class Conditioned(Pairs):
    """`Pairs` in which what is paid is averaged over the true state, given the utterance.

    `truth` gives a statistic's real `[1, row, n]` means after the same conversations. A reward is
    linear in its pay, so this leaves its mean as it is and lowers its variance (Rao and Blackwell).
    """

    def __init__(self, pairs: Pairs, truth: Mapping[Statistic, Tensor]) -> None:
        super().__init__(pairs.after, pairs.which, pairs.states)
        self._truth = truth

    def paid(self, weights: Tensor, statistic: Statistic) -> Tensor:
        return (weights * self._truth[statistic]).sum(1).index_select(1, self.which)
