"""Making a statistic of a user's function, an expression or some claims.

Each takes the form that engines serve best: a sum over single features if it can, or a table if the
states are few, or else a formula that is worked out in the states that occur.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.limits import require_calls, require_memory
from palter._core.tensors import real
from palter.states.claims.claim import TRUE, UNKNOWN, Claim, FeatureClaim
from palter.states.claims.expressions import parse_expression
from palter.states.claims.texts import describe_states
from palter.states.factors import Factor
from palter.states.features import OMITTED, FeatureSpace, Scope, State
from palter.states.formula import Formula
from palter.states.functions import UserFunction, on_each
from palter.states.joints.drawn import possible_states
from palter.states.joints.joint import Joint
from palter.states.partition import Partition
from palter.states.statistics import Additive, Computed, Statistic, Tabulated, dependence

#: The most states in which a feature's value is changed, to see whether a statistic depends on it.
_TRIALS = 4096


def statistic_of(
    function: Callable[[State], list[Any]], prior: Joint, what: str, rows: int = 1
) -> Statistic:
    """The statistic of a user's function that gives `rows` finite numbers for a state."""
    evaluate = functools.partial(on_each, functools.partial(_checked, function, what))
    user = UserFunction(evaluate, prior.space, what, rows)
    require_calls(rows * user.kinds.size if prior.space.listable else 0, what)
    return _best_form(Formula(user.kinds, (rows,), functools.partial(_values, user, rows)), prior)


def _checked(function: Callable[[State], list[Any]], what: str, state: State) -> list[float]:
    values = function(state)
    return [checks.number(float(v) if isinstance(v, np.bool_) else v, what) for v in values]


def _values(user: UserFunction[list[float] | None], rows: int, states: Tensor) -> Tensor:
    found, place = user(states)
    return real([each or [math.nan] * rows for each in found]).reshape(-1, rows).T[:, place]


def indicators_of(function: Callable[[State], Hashable], prior: Joint, what: str) -> Statistic:
    """A row for each value that a user's function takes under a prior, which is 1 where it does."""
    space = prior.space
    user = UserFunction(functools.partial(on_each, lambda state: (function(state),)), space, what)
    states = user.kinds.states() if space.listable else possible_states(prior, user.kinds)
    values = [each[0] for each in user(states)[0] if each]
    if not all(isinstance(value, Hashable) and value == value for value in values):
        raise InputError(f"{what} must be hashable, and never NaN.")
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    job = f"{what}, with {len(places):,} values,"
    require_memory(4 * len(places) * len(states), job, "Use fewer.")

    def indicators(states: Tensor) -> Tensor:
        found, place = user(states)
        codes = real([math.nan if each is None else places.get(each[0], -1) for each in found])
        return (real(codes == torch.arange(len(places))[:, None]) + 0 * codes)[:, place]

    return _best_form(Formula(user.kinds, (len(places),), indicators), prior)


def quantity_of(quantity: str | Callable[[State], Any], prior: Joint, what: str) -> Statistic:
    """The statistic of one number: a feature's name, an expression, or a function of the state."""
    space = prior.space
    if callable(quantity):
        return statistic_of(functools.partial(_one, quantity), prior, what)
    if isinstance(quantity, str) and quantity in space.names:
        numbers = real(space.numbers_of(quantity))
        return Statistic.per_feature(space, {space.names[quantity]: numbers[None]})
    expression = parse_expression(quantity, space)
    terms = expression.terms()
    if all(len(term.scope) <= 1 for term in terms):
        places = [(term.scope or expression.scope)[0] for term in terms]
        values = (Partition.whole(space, [i]).states() for i in places)
        tables = [term(each)[None] for term, each in zip(terms, values, strict=True)]
        if all(table.isfinite().all() for table in tables):
            return Statistic.per_feature(space, zip(places, tables, strict=True)).summed()
    kinds = Partition.whole(space, expression.scope)
    formula = Formula(kinds, (1,), functools.partial(_stacked, [expression]))
    states = possible_states(prior, kinds)
    if not (defined := (seen := formula.function(states))[0].isfinite()).all():
        (where,) = describe_states(states[~defined][:1], kinds)
        raise InputError(
            f"{what}, {quantity}, divides by zero or overflows where {where}. Leave such rows out "
            "before you fit the prior, or change the divisor."
        )
    return Computed(space, formula, seen)


def _one(function: Callable[[State], Any], state: State) -> list[Any]:
    return [function(state)]


def _stacked(functions: Sequence[Callable[[Tensor], Tensor]], states: Tensor) -> Tensor:
    return torch.stack([function(states) for function in functions])


def truth_of(claims: Sequence[Claim], space: FeatureSpace) -> Statistic:
    """A row for each claim, which is 1 where it is true and otherwise 0."""
    simple = [claim for claim in claims if isinstance(claim, FeatureClaim)]
    if len(simple) == len(claims):
        return Statistic.per_feature(space, [(c.position, real(c.holds)[None]) for c in simple])
    kinds = Partition.of_all(space, (claim.kinds for claim in claims))
    each = [functools.partial(_indicator, claim) for claim in claims]
    formula = Formula(kinds, (len(claims),), functools.partial(_stacked, each))
    return Computed(space, formula, real([0, 1]).expand(len(claims), 2))


def _indicator(claim: Claim, states: Tensor) -> Tensor:
    """A claim that divides by zero is not true, and one that needs an empty cell has no value."""
    truth = claim.index(states)
    lacking = (truth == UNKNOWN) & (states[:, list(claim.scope)] == OMITTED).any(-1)
    return real(truth == TRUE).masked_fill_(lacking, math.nan)


def _best_form(formula: Formula, prior: Joint) -> Statistic:
    space, scope = prior.space, formula.kinds.scope or (0,)
    if len(scope) == 1:
        values = formula.function(Partition.whole(space, scope).states())
        return Statistic.per_feature(space, {scope[0]: values})
    if space.listable:
        return Tabulated(space, formula.table)
    seen = formula.function(states := possible_states(prior, formula.kinds))
    linear = _as_linear(space, scope, states, seen) if prior.latent and prior.latent.exact else None
    return linear or Computed(space, formula, seen)


def _as_linear(space: FeatureSpace, scope: Scope, states: Tensor, seen: Tensor) -> Additive | None:
    """The weighted sums of numbers that have these `[row, n]` values, if there are any.

    Under a Gaussian prior they have exact means, where any other function needs many calls.
    """
    numbers = [real(space[i].numbers) for i in scope]
    numbers = [(each - each.mean()) / each.std() for each in numbers]
    columns = [each[states[:, i]] for i, each in zip(scope, numbers, strict=True)]
    design = torch.stack([torch.ones_like(columns[0]), *columns], 1)
    start, *slopes = weights = torch.linalg.lstsq(design, seen.nan_to_num().T).solution
    if not (design @ weights - seen.T).abs().max() <= 1e-11 * seen.abs().max():
        return None
    terms = Statistic.per_feature(space, zip(scope, (each[None] for each in numbers), strict=True))
    return terms.combined(torch.stack(slopes, 1), start)


def depends_on(statistic: Statistic, prior: Joint, scale: float) -> Scope:
    """The features on which a statistic depends, beyond the rounding of `scale`."""
    if not isinstance(statistic, Computed):
        if not isinstance(statistic, Additive):
            whole = Factor(statistic.space.everything, statistic.table)
            return dependence(whole, statistic.space, scale)
        summed = statistic.combined(real(torch.eye(statistic.rows)))
        tables = (Factor((i,), values) for i, (_, values) in summed.by_feature.items())
        return tuple(i for table in tables for i in dependence(table, statistic.space, scale))
    states = possible_states(prior, statistic.kinds)
    states = states[torch.linspace(0, len(states) - 1, min(len(states), _TRIALS)).long()]
    before, random = statistic.at(states), np.random.default_rng(0)

    def matters(position: int) -> bool:
        changed, size = states.clone(), statistic.space.shape[position]
        changed[:, position] += torch.from_numpy(random.integers(1, size, len(states)))
        changed[:, position] %= size
        try:
            return bool((statistic.at(changed) - before).abs().max() > 1e-14 * scale)
        except Exception:
            # The function fails only in a state that cannot occur, as the value matters.
            return True

    return tuple(filter(matters, statistic.scope))
