"""What a planning speaker wants."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, warn_unused
from palter._core.tensors import TIE, real, zeros
from palter.models.listeners.listener import Listener
from palter.planning.payoff import Payoff, RegretPayoff, takes_utterance
from palter.regret.bound_reward import THRESHOLD, BoundReward
from palter.regret.cases import RewardInputs
from palter.regret.rewards import Reward, bind_rewards, one_reward
from palter.regret.scorer import Scorer
from palter.states.statistics import Tabulated

#: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action[, said])`.
Goal = str | Callable[..., float]
GOALS = ("accept", "max_regret", "min_regret")


def warn_of_unused_reward(goal: Goal, reward: str | Reward | None) -> None:
    """Warn of a `reward` beside a goal that is no regret."""
    if reward is not None and (callable(goal) or goal == "accept"):
        warn_unused("reward", "it is for the goals 'max_regret' and 'min_regret'")


class Objective(Reward):
    """A speaker's goal, written as a `Reward` so that the code for regrets can compute its
    value.
    """

    def __init__(self, goal: Goal, reward: str | Reward | None) -> None:
        self.name, self.reward = "value", reward
        self.goal = goal if callable(goal) else checks.choice(goal, "goal", GOALS)

    def scorer(self, listener: Listener) -> Scorer:
        return Scorer.of(listener, self, "auto")

    def by_decision(self, listener: Listener) -> bool:
        """Whether an utterance matters only through the decision that it leads to."""
        if self.goal in GOALS[1:]:
            return one_reward(listener, self.reward) == "task"
        return not takes_utterance(self.goal)

    def payoff(self, scorer: Scorer) -> Payoff | RegretPayoff:
        """The goal as a function of what the listener does, whatever it believes."""
        listener = scorer.listener
        if self.goal not in GOALS[1:]:
            return Payoff.of(listener, self.goal)
        if (stakes := listener._stakes()) is None or not self.by_decision(listener):
            raise InputError(
                "In a game the speaker is paid for what the listener does, so the goal "
                f"{self.goal!r} needs a listener with a task=, and reward='task'."
            )
        return RegretPayoff(stakes, scorer.before.decision(listener._policy, stakes), self._sign)

    def tie(self, scorer: Scorer, values: Tensor) -> Tensor:
        """How far apart two of these values may be and still count as equal, in any units."""
        sizes = values.nan_to_num(0.0, 0.0, 0.0).abs()
        regret = self.goal in GOALS[1:]
        unit = float(scorer.thresholds[0]) / THRESHOLD if regret else sizes.max().clamp(max=1)
        return TIE * (unit + sizes)

    @property
    def _sign(self) -> float:
        return 1.0 if self.goal == "max_regret" else -1.0

    def _bind(self, listener: Listener) -> BoundReward:
        if self.goal in GOALS[1:]:
            (rule,) = bind_rewards(listener, one_reward(listener, self.reward)).values()
            sign = self._sign
            return replace(rule, regret=lambda case: sign * rule.regret(case), choice=None)
        payoff = Payoff.of(listener, self.goal)
        stakes, policy = payoff.stakes, listener._policy

        def heard(case: RewardInputs) -> tuple[Tensor, Tensor | None]:
            """What the listener does after each conversation, and the last thing said in it.

            The conversations of all the cells lie end to end.
            """
            decisions = case.after.decision(policy, stakes)
            said = case.after.turns[-1].said.repeat(len(decisions), 1) if payoff.hears else None
            return stakes.acts(decisions.mT.flatten(0, 1)), said

        def by_conversation(case: RewardInputs) -> Tensor:
            return case.of_conversation(payoff.anywhere(*heard(case)).reshape(case.after.shape))

        def by_pair(case: Any) -> Tensor:
            acts, said = heard(case)
            said = None if said is None else said[case.which]
            return payoff.at(acts[case.which], case.states, said)[None]

        # The decision needs the listener's own payoffs, which may be a table of all states.
        decides = (stakes.payoffs,) if isinstance(stakes.payoffs, Tabulated) else ()
        if not payoff.sees:
            return BoundReward(by_conversation, reads=decides)
        if not payoff.by_state_alone:
            return BoundReward(by_pair, pointwise=True, reads=decides, sees=payoff.kinds)
        table = payoff.by_action

        def by_action(case: RewardInputs) -> Tensor:
            return case.paid(heard(case)[0].T[None], table)

        return BoundReward(by_action, (table, *decides), (table,), extreme=table.magnitude)


def best_of(groups: Tensor, *criteria: Tensor, tie: Tensor | float = TIE) -> Tensor:
    """Which items are highest in their group, by each criterion in turn.

    Counts must be equal to tie, and other values within `tie` of each other.
    """
    best = torch.ones(len(groups), dtype=torch.bool)
    lowest = zeros(int(groups.max()) + 1) - math.inf
    for criterion in criteria:
        values = real(criterion).where(best, -math.inf)
        margin = tie if criterion.is_floating_point() else 0
        best &= values >= lowest.scatter_reduce(0, groups, values, "amax")[groups] - margin
    return best
