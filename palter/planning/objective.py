"""What a planning speaker wants, and what it may say."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from palter._algebra.calls import naming_features, statistic_of
from palter._algebra.features import State
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import TIE, real, zeros
from palter._algebra.utterances import Language
from palter._core import checks
from palter._core.errors import InputError, warn_unused
from palter.models.epsilon import epsilon_likelihood
from palter.models.listener import Listener
from palter.models.stakes import Acceptance, Choice
from palter.regret.cases import Case
from palter.regret.rewards import Reward, Rule, bind_rewards, one_reward
from palter.regret.scorer import Scorer

#: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action)`.
Goal = str | Callable[[State, Any], float]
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
        return self.goal not in GOALS[1:] or one_reward(listener, self.reward) == "task"

    def _bind(self, listener: Listener) -> Rule:
        if self.goal in GOALS[1:]:
            (rule,) = bind_rewards(listener, one_reward(listener, self.reward)).values()
            sign = 1.0 if self.goal == "max_regret" else -1.0
            return replace(rule, regret=lambda case: sign * rule.regret(case), choice=None)
        stakes, goal = listener._stakes(), self.goal
        if not callable(goal):
            if not isinstance(stakes, Acceptance):
                raise InputError(
                    "goal='accept' needs a listener with an AcceptTask. For another task, give "
                    "the speaker's payoff(state, action) as the goal."
                )
            return Rule(lambda case: _decisions(case, listener)[:, 0], reads=())
        if stakes is None:
            raise InputError("A payoff is paid for the listener's action, so give it a task=.")
        if not isinstance(stakes, Choice):
            return Rule(lambda case: _each(case, listener, goal), pointwise=True)
        actions = stakes.actions
        payoffs = statistic_of(
            lambda state: [goal(state, action) for action in actions],
            listener._space,
            "The speaker's payoff",
            len(actions),
        )

        def paid(case: Case) -> Tensor:
            others = case.after.decision(listener._policy, stakes)
            return case.paid(torch.cat([1 - others.sum(1, keepdim=True), others], 1), payoffs)

        return Rule(paid, payoffs.rows, reads=(payoffs,), needs=(payoffs,))


def _decisions(case: Any, listener: Listener) -> Tensor:
    """The listener's decision for each pair of a state and an utterance: `[cell, ·, pair]`."""
    return case.after.decision(listener._policy, listener._stakes()).index_select(2, case.which)


def _each(case: Any, listener: Listener, payoff: Callable[[State, Any], float]) -> Tensor:
    """Call the speaker's payoff on each pair, as the possible estimates cannot be listed."""
    stakes, space = listener._stakes(), listener._space
    assert stakes is not None
    pairs = zip(case.states.tolist(), _decisions(case, listener)[0].T.tolist(), strict=True)
    with naming_features(space):
        values = [payoff(space.decode(state), stakes.decode(each)) for state, each in pairs]
    return real([[checks.number(value, "The speaker's payoff") for value in values]])


@dataclass(frozen=True)
class Rules:
    """What may be said in one turn."""

    truthful: bool
    budget: int | None

    @classmethod
    def of(cls, truthful: bool, budget: int | None) -> "Rules":
        return cls(bool(truthful), None if budget is None else checks.whole(budget, "budget"))

    def count(self, language: Language, states: Tensor) -> float:
        """How many pairs of these states and an allowed utterance there are."""
        ways = self._support(language).count_possible(states, self._most(language))
        return float(ways.sum().nan_to_num(1e300).clamp(max=1e300))

    def allowed(self, language: Language, states: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each allowed pair, a block of states at a time: its row of `states`, and its
        utterance.
        """
        return self._support(language).possible(states, self._most(language))

    def _support(self, language: Language) -> Likelihood:
        return epsilon_likelihood(language, [0.0 if self.truthful else 0.5])

    def _most(self, language: Language) -> int | None:
        return None if self.budget is None or self.budget >= len(language.slots) else self.budget


def best_of(groups: Tensor, *criteria: Tensor) -> Tensor:
    """Which items are highest in their group, by each criterion in turn. Near values tie."""
    best = torch.ones(len(groups), dtype=torch.bool)
    lowest = zeros(int(groups.max()) + 1) - math.inf
    for criterion in criteria:
        values = real(criterion).where(best, -math.inf)
        best &= values >= lowest.scatter_reduce(0, groups, values, "amax")[groups] - TIE
    return best
