"""How a listener turns a belief into a decision."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, Immutable
from palter._core.tensors import real
from palter.models.listeners.payoffs import BeliefBatch, Payoffs, SpreadAcceptance
from palter.models.listeners.tasks import AcceptTask, ChoiceTask, Task

#: In a game, actions are equally good if their pays differ by less than this share of the stakes.
INDIFFERENCE = 1e-9


class Policy(Immutable):
    """How a listener turns its belief into a decision. The base of the policies.

    A subclass must supply:

    - `_decide(stakes, outlook)`, which makes a whole batch of decisions at once, because a sweep
      needs one for every utterance at every ε.
    - `_tasks`, if it can decide only some kinds of task, so that a listener refuses the others when
      it is built.
    - `_calls = True`, if each decision calls a user's function, so that the work is counted
      rightly.
    """

    _tasks: ClassVar[tuple[type[Task], ...]] = (Task,)
    #: Whether each decision takes a call of the user's function.
    _calls: ClassVar[bool] = False

    @abstractmethod
    def _decide(self, stakes: Any, outlook: BeliefBatch) -> Tensor:
        """A decision `[cell, ·, n]` for each belief in the outlook, in the form of `stakes`."""


class SoftmaxPolicy(Policy):
    """Decide at random, with P(action) ∝ exp(expected pay / temperature).

    Regret averages over the action.

    Args:
        temperature: A number above 0, in units of pay. The lower it is, the more surely the best
            action is taken.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> unsure = buyer.replace(policy=pt.SoftmaxPolicy(0.1))
        >>> round(pt.score(unsure, {"big": False}, {"big": True}).task, 2)
        0.41
    """

    _tasks = (AcceptTask, ChoiceTask)

    def __init__(self, temperature: float = 1.0) -> None:
        self.temperature = checks.positive(temperature, "temperature")

    def _decide(self, stakes: Any, outlook: BeliefBatch) -> Tensor:
        return stakes.softmax(outlook, self.temperature)


class _Best(Policy):
    """Take the action with the best expected pay."""

    def _decide(self, stakes: Payoffs, outlook: BeliefBatch) -> Tensor:
        return stakes.best(outlook)


class TieBreakingPolicy(Policy):
    """Take the best action, and where several are as good, do as agreed for what was last said.

    `probs` has a row for each of the `utterances`, and a column for each action. In a game's
    solution the listener is often exactly indifferent, and rounding must not decide what it does.
    """

    _tasks, _calls, hears = (AcceptTask, ChoiceTask), True, True

    def __init__(self, utterances: Iterable[Any], probs: ArrayLike) -> None:
        self.utterances = tuple(FrozenDict(u) if isinstance(u, Mapping) else u for u in utterances)
        self.probs = checks.distribution(probs, "The probabilities of the actions")
        self._agreed = dict(zip(self.utterances, self.probs.tolist(), strict=True))

    def _decide(self, stakes: Any, outlook: BeliefBatch) -> Tensor:
        if self.probs.shape[1] != len(stakes.actions) or isinstance(stakes, SpreadAcceptance):
            raise InputError("This policy is for another task's actions. Give policy='best'.")
        decisions, gains = stakes.best(outlook).clone(), stakes.gains(outlook)
        good = gains.amax(1) - stakes.margin(INDIFFERENCE)
        for cell, i in ((gains >= good[:, None]).sum(1) > 1).nonzero().tolist():
            for last in outlook.said(i)[-1:]:
                agreed = self._agreed.get(last if isinstance(last, str) else _as_mapping(last))
                if agreed and real(agreed) @ gains[cell, :, i] >= good[cell, i]:
                    decisions[cell, :, i] = real(agreed[1:])
        return decisions


def _as_mapping(utterance: Any) -> FrozenDict[str, Any]:
    listed = isinstance(utterance, list)
    return FrozenDict(dict.fromkeys(utterance, True) if listed else utterance)


class _Majority(Policy):
    """Accept if most of the wants, by weight, are more likely met than not."""

    _tasks = (AcceptTask,)

    def _decide(self, stakes: Any, outlook: BeliefBatch) -> Tensor:
        return stakes.majority(outlook)


class _Own(Policy):
    """Ask the user's function for each decision. `hears` is whether it takes the utterances."""

    _calls = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        parameters = inspect.signature(function).parameters.values()
        # A second parameter with a default is a setting, such as `cut=0.5`, unless it is `said`.
        self.hears = any(
            p.name == "said" or (i == 1 and p.default is p.empty and p.kind < p.VAR_POSITIONAL)
            for i, p in enumerate(parameters)
        )

    def _decide(self, stakes: Payoffs, outlook: BeliefBatch) -> Tensor:
        def answer(cell: int, i: int) -> Any:
            said = [outlook.said(i)] if self.hears else []
            return self.function(outlook.belief(cell, i), *said)

        cells, n = outlook.shape
        rows = [[stakes.encode(answer(cell, i)) for i in range(n)] for cell in range(cells)]
        return real(rows).transpose(1, 2)


_NAMED: dict[str, Policy] = {"best": _Best(), "majority": _Majority(), "softmax": SoftmaxPolicy()}


def resolve_policy(policy: Any, task: Task | None) -> Policy:
    """The policy for a `policy=` argument, once it is known to suit the task."""
    if isinstance(policy, Policy):
        found = policy
    elif callable(policy):
        found = _Own(policy)
    else:
        found = _NAMED[checks.choice(policy, "policy", _NAMED)]
    if task is None and policy != "best":
        raise InputError("A policy needs something to decide. Give the listener a task=.")
    if isinstance(found, _Majority) and getattr(task, "gain", None) is not None:
        raise InputError("The policy 'majority' counts wants, and this task has a gain instead.")
    if task is not None and not isinstance(task, found._tasks):
        kinds = " or ".join(kind.__name__ for kind in found._tasks)
        raise InputError(f"The policy {policy!r} is for {kinds}, not {type(task).__name__}.")
    return found
