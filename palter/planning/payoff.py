"""A speaker's own pay, from the function that a user wrote for it."""

import inspect
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.limits import require_calls
from palter._core.tensors import real, zeros
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance, Choice, Estimate, Payoffs
from palter.models.speakers.constraints import SpeechConstraints
from palter.states.features import State
from palter.states.functions import VisibleColumns, naming_features
from palter.states.joints.joint import Joint
from palter.states.language import Language
from palter.states.partition import Partition
from palter.states.quantities import statistic_of
from palter.states.statistics import Statistic

_WHAT = "The speaker's payoff"


@dataclass(frozen=True, eq=False)
class Payoff:
    """`function(state, action)`, or `function(state, action, said)` if it `hears`."""

    function: Callable[..., float]
    language: Language
    stakes: Payoffs
    prior: Joint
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
            goal = _accepted
        if stakes is None:
            raise InputError("A payoff is paid for the listener's action, so give it a task=.")
        return cls(goal, listener._language, stakes, listener.prior._joint, takes_utterance(goal))

    @property
    def by_state_alone(self) -> bool:
        """Whether it pays for one of a list of actions, whatever is said."""
        return isinstance(self.stakes, Choice) and not self.hears

    @property
    def sees(self) -> bool:
        """Whether it depends on the state."""
        return bool(self.kinds.scope)

    @cached_property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which it pays the same."""
        if not self.by_state_alone:
            return self._visible.kinds
        classes = self.by_action.kinds.classes
        return Partition(self.language.space, {i: c for i, c in classes.items() if c.any()})

    @cached_property
    def _visible(self) -> VisibleColumns:
        """What it reads with each action or a few estimates, and with each statement alone."""
        if isinstance(stakes := self.stakes, Estimate):
            low, high = map(float, stakes.quantity.bounds())
            trials = [(np.linspace(low, high, 9) + stakes.centre).tolist()]
        else:
            trials = [list(cast(Choice, stakes).actions)]
        if self.hears:
            said = SpeechConstraints(False, 1).menu(self.language).said().tolist()
            trials.append(list(map(self.language.decode, said)))
        cases = list(itertools.product(*trials))

        def try_all(state: State) -> None:
            for case in cases:
                with suppress(Exception):
                    self.function(state, *case)

        return VisibleColumns.of(try_all, self.language.space, len(cases), shows_gaps=True)

    @cached_property
    def by_action(self) -> Statistic:
        """The pay for each action of a choice, if what is said does not matter."""
        assert isinstance(self.stakes, Choice)
        actions = self.stakes.actions

        def pays(state: State) -> list[float]:
            return [self.function(state, action) for action in actions]

        return statistic_of(pays, self.prior, _WHAT, len(actions))

    def at(self, acts: Tensor, states: Tensor, said: Tensor | None) -> Tensor:
        """The expected pay in `n` interactions, for `[n, ·]` actions as `Payoffs.acts` gives them.

        The states are `[n, feature]`. What was `said` is needed only if it `hears`.
        """
        said = said if self.hears else None
        if not isinstance(self.stakes, Choice):
            return self._call(acts[:, 0].tolist(), states, said)
        if said is None:
            return (acts * self.by_action.at(states).T).sum(1)
        rows, taken = acts.nonzero(as_tuple=True)
        actions = [self.stakes.actions[i] for i in taken.tolist()]
        values = self._call(actions, states[rows], said[rows])
        return zeros(len(acts)).index_add_(0, rows, values * acts[rows, taken])

    def anywhere(self, acts: Tensor, said: Tensor | None) -> Tensor:
        """`at`, for a payoff that does not depend on the state."""
        state = torch.zeros(1, len(self.language.space), dtype=torch.long)
        if self.by_state_alone:
            return acts @ self.by_action.at(state)[:, 0]
        return self.at(acts, state.expand(len(acts), -1), said)

    def _call(self, actions: list[Any], states: Tensor, said: Tensor | None) -> Tensor:
        require_calls(len(actions), _WHAT, "Set a budget=, or use fewer features.")
        views = self._visible.views(states[:, list(self.kinds.scope)].tolist())
        arguments: list[Any] = [views, actions]
        if said is not None:
            arguments.append(map(self.language.decode, said.tolist()))
        with naming_features(self.language.space):
            values = [self.function(*each) for each in zip(*arguments, strict=True)]
        return real([checks.number(value, _WHAT) for value in values])


def _accepted(state: State, action: str) -> bool:
    return action == "accept"


@dataclass(frozen=True, eq=False)
class RegretPayoff:
    """The task regret times `sign`, in the form of a `Payoff`. `before` is the prior's decision."""

    stakes: Payoffs
    before: Tensor
    sign: float
    sees, hears = True, False

    def at(self, acts: Tensor, states: Tensor, said: Tensor | None) -> Tensor:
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
