"""A speaker's own pay, from the function that a user wrote for it."""

import dis
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from palter._algebra.functions import naming_features, statistic_of
from palter._algebra.language import Language
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import real, zeros
from palter._core import checks
from palter._core.errors import InputError
from palter._core.limits import require_calls
from palter.models.listener import Listener
from palter.models.stakes import Acceptance, Choice, Estimate, Stakes

_WHAT = "The speaker's payoff"


@dataclass(frozen=True, eq=False)
class Payoff:
    """`function(state, action)`, or `function(state, action, said)` if it `hears`.

    `sees` is false if it never looks at the state. It then needs no list of the states, and so it
    serves a table of any size.
    """

    function: Callable[..., float]
    language: Language
    stakes: Stakes
    sees: bool
    hears: bool

    @classmethod
    def of(cls, listener: Listener, goal: Callable[..., float] | str) -> "Payoff":
        """For the goal "accept", or a user's function."""
        stakes = listener._stakes()
        if isinstance(goal, str):
            if not isinstance(stakes, Acceptance):
                raise InputError(
                    "goal='accept' needs a listener with an AcceptTask. For another task, give "
                    "the speaker's payoff(state, action) as the goal."
                )
            return cls(
                lambda _, action: action == "accept", listener._language, stakes, False, False
            )
        if stakes is None:
            raise InputError("A payoff is paid for the listener's action, so give it a task=.")
        return cls(goal, listener._language, stakes, _uses_state(goal), takes_utterance(goal))

    @cached_property
    def by_action(self) -> Statistic:
        """The pay for each action of a choice, if what is said does not matter."""
        assert isinstance(self.stakes, Choice)
        actions, space = self.stakes.actions, self.language.space
        return statistic_of(
            lambda state: [self.function(state, each) for each in actions],
            space,
            _WHAT,
            len(actions),
        )

    def at(self, acts: Tensor, states: Tensor | None, said: Tensor | None) -> Tensor:
        """The expected pay in `n` interactions, for `[n, ·]` actions as `Stakes.acts` gives them.

        The `[n, feature]` states are needed only if it `sees`, and `said` only if it `hears`.
        """
        states, said = states if self.sees else None, said if self.hears else None
        if not isinstance(self.stakes, Choice):
            return self._call(acts[:, 0].tolist(), states, said)
        actions = self.stakes.actions
        if states is None and said is None:
            return acts @ self._call(list(actions), None, None)
        if states is not None and said is None:
            return (acts * self.by_action.at(states).T).sum(1)
        rows, taken = acts.nonzero(as_tuple=True)
        picked = (None if each is None else each[rows] for each in (states, said))
        values = self._call([actions[i] for i in taken.tolist()], *picked)
        return zeros(len(acts)).index_add_(0, rows, values * acts[rows, taken])

    def _call(self, actions: list[Any], states: Tensor | None, said: Tensor | None) -> Tensor:
        require_calls(len(actions), _WHAT, "Set a budget=, or use fewer features.")
        space = self.language.space
        seen = [{}] * len(actions) if states is None else map(space.decode, states.tolist())
        arguments = [seen, actions]
        if said is not None:
            arguments.append(map(self.language.decode, said.tolist()))
        with naming_features(space):
            values = [self.function(*each) for each in zip(*arguments, strict=True)]
        return real([checks.number(value, _WHAT) for value in values])


@dataclass(frozen=True, eq=False)
class RegretPayoff:
    """The task regret times `sign`, in the form of a `Payoff`. `before` is the prior's decision."""

    stakes: Stakes
    before: Tensor
    sign: float
    sees, hears = True, False

    def at(self, acts: Tensor, states: Tensor | None, said: Tensor | None) -> Tensor:
        assert states is not None
        stakes = self.stakes
        after = acts - stakes.centre if isinstance(stakes, Estimate) else acts[:, 1:]
        lost = stakes.weights(self.before) - stakes.weights(after.T[None])
        return self.sign * (lost[0] * stakes.payoffs.at(states)).sum(0)


def takes_utterance(goal: Any) -> bool:
    """Whether a goal has a third required parameter, which is for what was said."""
    try:
        parameters = inspect.signature(goal).parameters.values()
    except (TypeError, ValueError):
        return False
    return sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters) >= 3


def _uses_state(goal: Callable[..., float]) -> bool:
    """False only for a plain function whose code never mentions its first parameter."""
    if not inspect.isfunction(goal) or not goal.__code__.co_argcount:
        return True
    steps = (step.argval for step in dis.get_instructions(goal))
    mentioned = [name for each in steps for name in (each if type(each) is tuple else [each])]
    return any(
        name in mentioned for name in (goal.__code__.co_varnames[0], "locals", "vars", "eval")
    )
