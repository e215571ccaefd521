"""Exact planning over several turns: the paper's communication MDP and POMDP.

A node is what has been said, together with the speaker's belief about which listener it faces. With
one listener that belief never moves, and the POMDP is the MDP. Nodes that differ only in the order
of utterances are merged, wherever the order cannot matter.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, Immutable, memoised
from palter._core.limits import count, require_memory, require_work
from palter._core.tensors import concatenated, distinct_rows, real, zeros
from palter.models.listeners.audience import Listeners, types_of_listener
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Choice, Estimate, SpreadAcceptance
from palter.models.listeners.questions import Questions, questions_for
from palter.models.speakers.constraints import SpeechConstraints
from palter.models.speakers.population import with_weights
from palter.planning.objective import Goal, Objective, best_of, warn_of_unused_reward
from palter.regret.cases import Pairs
from palter.regret.given import given_state
from palter.regret.rewards import Reward
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED, State
from palter.states.language import Language, Utterance
from palter.states.partition import Partition

_SMALLER = "Use fewer turns, a smaller budget=, or truthful=True."
_NOTHING_TO_SAY = "In this state, the listener thinks all that may be said impossible."
#: Estimates that differ by less than this share of their size look the same to the speaker.
_SAME = 1e-9


@verb
def plan(
    listeners: Listeners,
    goal: Goal = "accept",
    *,
    turns: int,
    weights: ArrayLike | Mapping[str, float] | None = None,
    reward: str | Reward | None = None,
    truthful: bool = False,
    budget: int | None = None,
    questions: Questions = None,
    discount: float = 1.0,
    summed: bool = True,
    per_feature: int | None = None,
    denials: bool = True,
) -> "Plan":
    """The best way to hold a conversation, for a speaker who knows the state.

    The listener acts after each turn, and the speaker sees that. It maximises Σ discountᵗ · (its
    goal after turn t). A plan never says what a listener whom it may be facing thinks impossible.

    Args:
        listeners: One listener, or several types as an `Audience`, a list or `{label: listener}`.
        goal: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action)`.
        turns: How many turns the conversation has.
        weights: How common each type of listener is. They are equal by default.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        truthful: Whether it may say only what is true.
        budget: The most statements that it may make in each turn.
        questions: For each turn, a `Question`, a feature's name or `None`.
        discount: Turn t counts for discountᵗ.
        summed: Whether every turn counts, or only the last.
        per_feature: The most statements about any one feature in each turn.
        denials: Whether it may deny a claim, or say that a yes/no feature is not so.

    Notes:
        Ties go to fewer expected lies, then to fewer statements, then to the first utterance. It
        never says what a possible listener thinks impossible.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> house = {"painted": True, "sound": False}
        >>> pt.plan(buyer, turns=2, truthful=True).value(house)  # accepted after both turns
        2.0
    """
    warn_of_unused_reward(goal, reward)
    audience = types_of_listener(listeners, weights)
    asked = questions_for(questions, checks.whole(turns, "turns", 1))
    return Plan(
        audience.listeners,
        audience.weights,
        goal,
        reward=reward,
        truthful=truthful,
        budget=budget,
        questions=asked,
        discount=discount,
        summed=summed,
        per_feature=per_feature,
        denials=denials,
    )


@dataclass(frozen=True)
class PlannedTurn:
    """One turn of a solved plan: each node's option, and where each observation then leads."""

    #: `[node]`.
    option: Tensor
    #: `[node, observation]`: the next node, and the probability of getting there.
    successor: Tensor
    chance: Tensor
    #: `[node, observation]`: the estimate that each observation stands for, if the task has any.
    estimates: Tensor | None


@dataclass(frozen=True)
class SolvedPlan:
    """A plan for one state: the `[option, slot]` utterances allowed, each turn, and its value."""

    options: Tensor
    steps: list[PlannedTurn]
    value: float


class Plan(Immutable):
    """A speaker's strategy, as `plan` returns it. Each state is solved when first needed.

    Args:
        listeners: `{label: listener}` for each type that it may be facing.
        weights: The probability of each type.
        goal: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action)`.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        truthful: Whether it may say only what is true.
        budget: The most statements that it may make in each turn.
        questions: For each turn, a `Question`, a feature's name or `None`.
        discount: Turn t counts for discountᵗ.
        summed: Whether every turn counts, or only the last.
        per_feature: The most statements about any one feature in each turn.
        denials: Whether it may deny a claim, or say that a yes/no feature is not so.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> house = {"painted": True, "sound": False}
        >>> strategy = pt.plan(buyer, turns=2, truthful=True)
        >>> strategy.say(house), strategy.say(house, ["accept"])
        ({'painted': True}, {})
    """

    per_feature: int | None = None
    denials = True

    def __init__(
        self,
        listeners: Mapping[str, Listener],
        weights: ArrayLike,
        goal: Goal,
        reward: str | Reward | None = None,
        truthful: bool = False,
        budget: int | None = None,
        questions: Sequence[Any] = (None,),
        discount: float = 1.0,
        summed: bool = True,
        per_feature: int | None = None,
        denials: bool = True,
    ) -> None:
        self._audience = types_of_listener(listeners, weights)
        self._rules = SpeechConstraints.of(
            truthful, budget, per_feature=per_feature, denials=denials
        )
        self.listeners = FrozenDict(listeners)
        _, weights = with_weights(listeners, weights, "listeners")
        self.weights = checks.distribution(weights, "weights")
        self.goal, self.reward = goal, reward
        self.truthful, self.budget = self._rules.truthful, self._rules.budget
        vars(self).update(self._rules.restrictions)
        self.questions, self.summed = tuple(questions), bool(summed)
        self.discount = checks.probability(discount, "discount")
        stakes = (member._stakes() for member in self._audience._members)
        if self.turns > 1 and any(isinstance(each, SpreadAcceptance) for each in stakes):
            raise InputError(
                "A plan reacts to what one listener does, and a range of baselines stands for "
                "many. Give a list of listeners with one baseline each."
            )
        self._require_small(torch.zeros(1, len(self._language.space)).long())

    @property
    def turns(self) -> int:
        """How many turns the conversation has."""
        return len(self.questions)

    def value(self, state: State) -> float:
        """The speaker's expected total. For "min_regret" it is minus the regret."""
        return self._solved(state)[0].value

    def say(self, state: State, actions: Iterable[Any] = ()) -> Utterance:
        """What to say next, having followed the plan and seen the listener take these actions."""
        (solution, language), node = self._solved(state), 0
        seen = checks.sequence(actions, "actions")
        if len(seen) >= self.turns:
            raise InputError(f"The plan has {self.turns} turns, so nothing follows {len(seen)}.")
        for step, action in zip(solution.steps, seen, strict=False):
            possible = list(self._observations(step, node))
            size = max((abs(label) for _, label in possible if isinstance(label, float)), default=0)
            matches = (i for i, v in possible if v is None or v == action or _near(v, action, size))
            if (observation := next(matches, None)) is None:
                raise InputError(f"No listener whom the plan expects would have chosen {action!r}.")
            node = int(step.successor[node, observation])
        option = solution.steps[len(seen)].option[node]
        return language.decode(solution.options[option].tolist())

    def table(self, state: State) -> pd.DataFrame:
        """What is said at each `turn`, `after` each run of actions, and its `probability`."""
        (solution, language), rows = self._solved(state), []
        branches: list[tuple[tuple[Any, ...], int, float]] = [((), 0, 1.0)]
        for turn, step in enumerate(solution.steps):
            require_memory(100 * len(branches), "A table of every branch", "Use .say().")
            for seen, node, chance in branches:
                said = solution.options[step.option[node]].tolist()
                rows.append((turn, seen, chance, language.decode(said)))
            branches = [
                ((*seen, label), int(step.successor[node, o]), chance * float(step.chance[node, o]))
                for seen, node, chance in branches
                for o, label in self._observations(step, node)
            ]
        return pd.DataFrame(rows, columns=["turn", "after", "probability", "utterance"])

    def _observations(self, step: PlannedTurn, node: int) -> Iterator[tuple[int, Any]]:
        stakes = self._audience._members[0]._stakes()
        for o in step.chance[node].nonzero()[:, 0].tolist():
            if step.estimates is not None:
                yield o, float(step.estimates[node, o])
            else:
                yield o, stakes.actions[o] if isinstance(stakes, Choice) else None

    def _facing(self, world: Any) -> "Plan":
        """The plan whose listeners know of any new numbers in a state, a table or a prior."""
        shown = {label: bind(each, world=world) for label, each in self.listeners.items()}
        if all(shown[label] is each for label, each in self.listeners.items()):
            return self
        arguments: dict[str, Any] = self._fields() | {"listeners": shown}
        return Plan(**arguments)

    def _solved(self, state: State) -> tuple[SolvedPlan, Language]:
        """The plan for a given state, which may hold new numbers, and the language of its codes."""
        plan = self._facing(state)
        codes = [given_state(scorer, state) for scorer in plan._scorers()]
        return plan._solve(tuple(codes[0][0].tolist())), plan._language

    @property
    def _language(self) -> Language:
        return self._audience._members[0]._language

    @property
    def _kinds(self) -> Partition:
        """The kinds of state that the plan depends on."""
        return Partition.of_all(self._language.space, (s.kinds for s in self._scorers()))

    @property
    @memoised
    def _objective(self) -> Objective:
        return Objective(self.goal, self.reward)

    @memoised
    def _scorers(self) -> list[Scorer]:
        return [self._objective.scorer(listener) for listener in self._audience._members]

    @memoised
    def _alike(self) -> list[int]:
        """For each turn, the earliest turn whose utterance could be swapped with its own
        unnoticed.
        """
        ordered = any(getattr(each._policy, "hears", False) for each in self._audience._members)
        return [t if ordered else self.questions.index(q) for t, q in enumerate(self.questions)]

    def _require_small(self, truth: Tensor) -> int:
        """Refuse a state that is too large to solve, or else say how much work it will take."""
        options = int(min(self._rules.count(self._language, truth), 1e300))
        total = math.prod(math.comb(options + n - 1, n) for n in Counter(self._alike()).values())
        what = f"A plan among {count(options)} utterances a turn, or {count(total)} conversations,"
        require_memory(8 * total * self.turns * (self.turns + len(self.weights)), what, _SMALLER)
        work = sum(2 * scorer.asking(self.questions).work(total) for scorer in self._scorers())
        require_work(work, what, _SMALLER)
        return work

    @memoised
    def _solve(self, codes: tuple[int, ...]) -> SolvedPlan:
        language, truth = self._language, torch.tensor([codes])
        self._require_small(truth)
        options = distinct_rows(next(self._rules.allowed(language, truth))[1])[0]
        lies = language.lies(truth.expand(len(options), -1), options).sum(-1)
        costs = real(torch.stack([lies, (options != OMITTED).sum(-1)]))
        histories, beliefs = torch.zeros(1, 0, dtype=torch.long), real(self._audience.weights)[None]
        history, layers = torch.tensor([0]), []
        for turn in range(self.turns):
            histories, child = self._extend(histories, len(options))
            values, acts, estimates = self._outcomes(truth, options, histories)
            edges = len(history) * len(options) * acts.shape[1] * (len(self.weights) + 1)
            require_memory(5 * edges, f"Turn {turn}, with {count(edges)} branches,", _SMALLER)
            after, present = child[history], beliefs[:, None] > 0
            gains = (values[after] * beliefs[:, None]).where(present, 0.0).sum(-1)
            gains = gains * (self.summed or turn == self.turns - 1)
            barred = (values[after].isnan() & present).any(-1)
            joint = acts[after] * beliefs[:, None, None]
            chance = joint.sum(-1) * ~barred[..., None]
            if barred.all():
                raise InputError(_NOTHING_TO_SAY)
            successor = torch.zeros(chance.shape, dtype=torch.long)
            if turn < self.turns - 1:
                history, beliefs, successor[chance > 0] = _merged(after, joint, chance)
            layers.append((gains, barred, chance, successor, after, estimates))
        return self._backwards(options, costs, layers)

    def _extend(self, histories: Tensor, options: int) -> tuple[Tensor, Tensor]:
        """The distinct histories one turn longer, and where each `[history, option]` leads."""
        added = torch.arange(options).repeat(len(histories))[:, None]
        longer = torch.cat([histories.repeat_interleave(options, 0), added], 1)
        alike = self._alike()[: longer.shape[1]]
        columns = [turn for turn, first in enumerate(alike) if first == alike[-1]]
        longer[:, columns] = longer[:, columns].sort(1).values
        distinct, place = distinct_rows(longer)
        return distinct, place.reshape(-1, options)

    def _outcomes(
        self, truth: Tensor, options: Tensor, histories: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """What each history leads to, for each type of listener.

        That is the speaker's values `[history, type]`, NaN if impossible; the probabilities of what
        it then sees, `[history, observation, type]`; and the estimates, if the task has any.
        """
        outcomes = []
        with progress_bar(f"Planning turn {histories.shape[1]}") as advance:
            for scorer in self._scorers():
                scorer, blocks = scorer.asking(self.questions[: histories.shape[1]]), []
                for after in scorer.hear(options[histories].flatten(1)):
                    n = after.shape[1]
                    case = Pairs(after, torch.arange(n), truth.expand(n, -1))
                    value = scorer.regrets(case)[0, 0].masked_fill(after.impossible[0], math.nan)
                    blocks.append((value, scorer.acts(after)))
                    advance(n / len(histories) / len(self.weights))
                outcomes.append(concatenated(blocks))
        values, table = (torch.stack(each, -1) for each in zip(*outcomes, strict=True))
        if not isinstance(self._audience._members[0]._stakes(), Estimate):
            return values, table, None
        # The observation is the first type that gives the same estimate.
        same = (table[:, 0, :, None] - table).abs() <= _SAME * table.abs().max()
        return values, real(same & (same.cumsum(1) == 1)), table[:, 0]

    def _backwards(self, options: Tensor, costs: Tensor, layers: list[Any]) -> SolvedPlan:
        """Choose each node's utterance by backward induction, from the last turn to the first.

        Ties go to fewer expected lies, then to fewer statements, then to the first utterance.
        """
        future, steps = zeros(4, 1), []  # each node's value, lies, statements and dead ends
        for gains, barred, chance, successor, after, estimates in reversed(layers):
            onward = (future[:, successor] * chance).where(chance > 0, 0.0).sum(-1)
            value = gains + (self.discount * onward[0] if self.discount else 0.0)
            totals = torch.stack([value, *(onward[1:3] + costs[:, None]), onward[3] + barred])
            nodes = torch.arange(len(gains))
            value, lies, lengths, stuck = totals.flatten(1)
            groups = nodes.repeat_interleave(len(options))
            value = value.nan_to_num(-math.inf, math.inf, -math.inf)
            tie = self._objective.tie(self._scorers()[0], value)
            best = best_of(groups, stuck == 0, value, tie=tie)
            best = best_of(groups, best, -lies, -lengths)
            option = best.reshape(len(nodes), -1).int().argmax(-1)
            future, chosen = totals[:, nodes, option], (nodes, option)
            seen = None if estimates is None else estimates[after[chosen]]
            steps.append(PlannedTurn(option, successor[chosen], chance[chosen], seen))
        if future[3, 0]:
            raise InputError(_NOTHING_TO_SAY)
        return SolvedPlan(options, steps[::-1], float(future[0, 0]))


def _merged(after: Tensor, joint: Tensor, chance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The next turn's distinct nodes, as histories and beliefs, and each branch's node."""
    taken = chance > 0
    history = after[..., None].expand_as(taken)[taken]
    beliefs = joint[taken] / chance[taken][:, None]
    keys = torch.cat([history[:, None], (beliefs * 2**44).ceil().long()], 1)
    _, first, place = np.unique(keys.numpy(), axis=0, return_index=True, return_inverse=True)
    return history[first], beliefs[first], torch.from_numpy(place.ravel())


def _near(label: Any, action: Any, size: float) -> bool:
    return isinstance(label, float) and math.isclose(label, action, abs_tol=1e-6 * size)
