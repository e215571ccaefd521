"""The feature space, and the coding of states as integers.

Inside palter a state is an integer tensor `[..., feature]` of positions among each feature's
values. In a flat table the first feature varies slowest.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, UnknownNameError, listing, unknown, warn
from palter._core.immutable import FrozenDict, PicklesItsFields
from palter._core.limits import count, memory_limit, require_memory
from palter._core.values import (
    YES_NO,
    all_quantities,
    as_quantity,
    as_yes_no,
    fold,
    is_missing,
    is_yes_no,
    meaning,
    plain,
    says_no_number,
    units_of,
)

#: A state as users write it and as their functions receive it.
State = Mapping[str, Any]
#: Features as users write them: the names of yes/no features, or `{name: values}`.
Features = Iterable[str] | Mapping[str, Iterable[Hashable]]
#: Positions of features, in increasing order.
Scope = tuple[int, ...]

#: The code of an omitted feature or an empty cell.
OMITTED = -1
#: Past this many values, nothing may take room for every pair of a feature's values.
WIDE = 64
#: Words after a number that are more likely part of it than its unit.
_MULTIPLES = {"k", "thousand", "lakh", "crore", "million", "bn", "billion"}


class Values(tuple[Any, ...]):
    """A feature's values, with the `unit` in which its table wrote them, if any."""

    unit = ""


def in_unit(values: tuple[Any, ...], unit: str) -> tuple[Any, ...]:
    """The same values, marked with a unit."""
    if not unit:
        return values
    marked = type(values)(values) if isinstance(values, Values) else Values(values)
    marked.unit = unit
    return marked


class Grown(Values):
    """A category's values, among which are some that its prior never saw."""


class Ordered(Values):
    """A feature's values, lowest first, so that claims can compare them."""


class Numbers(Ordered):
    """The values of a measurement such as a price, lowest first. Others may yet be seen."""

    def __repr__(self) -> str:
        return f"Numbers({len(self):,} values from {self[0]!r} to {self[-1]!r})"


class Continuous(Numbers):
    """The values that were drawn for a continuous quantity. No one of them has any probability."""


@dataclass(frozen=True)
class Feature:
    """A name and its possible values."""

    name: str
    values: tuple[Hashable, ...]

    @cached_property
    def yes_no(self) -> bool:
        return is_yes_no(self.values)

    @property
    def number(self) -> bool:
        """Whether it is a measurement, for which being near the truth counts."""
        return isinstance(self.values, Numbers)

    @cached_property
    def counts(self) -> bool:
        """Whether it is no measurement, but has a few whole numbers in order, as bedrooms have."""
        whole = not self.number and all(type(value) is int for value in self.values)
        return whole and len(self.values) > 2 and bool((np.diff(np.array(self.values)) > 0).all())

    @property
    def wide(self) -> bool:
        """Whether it has too many values for a table of every pair of them."""
        return self.number or len(self.values) > WIDE

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The values as an array, or `None` unless each is a number. Yes is 1, and "8GB" is 8."""
        if self.number or all(isinstance(value, Real) for value in self.values):
            return np.array(self.values, float)
        read = [as_quantity(value)[0] for value in self.values] if self.unit else [None]
        return None if None in read else np.array(read, float)

    @cached_property
    def unit(self) -> str:
        """The one unit of its values, or "" if none is known."""
        units = [] if self.number else units_of(self.values)
        return units[0] if len(units) == 1 else getattr(self.values, "unit", "")

    def number_in(self, cell: Any) -> Any:
        """The number in a cell, which may repeat this feature's unit, or `None` if it has none."""
        number, unit = as_quantity(self._untensored(cell))
        if not unit or fold(unit) == fold(self.unit):
            return number
        if self.unit:
            raise UnknownNameError(
                f"{self.name!r} is in {self.unit!r}, unlike {cell!r}. Units are not converted."
            )
        if fold(unit) in _MULTIPLES:
            return None
        warn(f"No unit is known for {self.name!r}, so its values are taken to be in {unit!r}.")
        return number

    def _untensored(self, cell: Any) -> Any:
        """A measurement that comes as a float tensor is the number itself, and no position."""
        itself = self.number and isinstance(cell, Tensor) and cell.is_floating_point()
        return cell.numpy(force=True).flat[0] if itself and cell.numel() == 1 else cell

    def including(self, seen: np.ndarray) -> "Feature":
        """This number or count, with any of the `seen` values that it lacks."""
        assert self.numbers is not None
        seen = seen[np.isfinite(seen)]
        if len(seen) == 1 and seen[0] in self._positions:
            return self
        values = np.union1d(self.numbers, seen if self.number else seen[seen % 1 == 0])
        if len(values) == len(self.values):
            return self
        return number_feature(self.name, values, type(self.values), self.unit)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {value: i for i, value in enumerate(self.values)}

    @cached_property
    def _spellings(self) -> dict[Hashable, int]:
        """Each value's position, under the looser spellings that no other value shares."""
        positions: dict[Hashable, int] = {}
        for key_of in (as_quantity, as_yes_no, meaning, fold):
            keys = [key_of(value) for value in self.values]
            times = Counter(keys)
            positions |= {key: i for i, key in enumerate(keys) if times[key] == 1}
        return positions

    def code(self, value: Any) -> int:
        """The position of a value, or `OMITTED` for an empty one.

        Any other tensor than a measurement's is a position already, as Pyro's sites hold those.
        """
        if isinstance(value := self._untensored(value), Tensor):
            if value.numel() == 1 and value.item() in range(len(self.values)):
                return int(value.item())
        elif value is None or value is pd.NA:
            return OMITTED
        else:
            exact = tuple(value) if isinstance(value, list) else plain(value)
            if isinstance(exact, bool) and self.yes_no:
                return int(exact)
            if isinstance(exact, Hashable) and exact in self._positions:
                return self._positions[exact]
            # A column of only "yes" and "no" arrives as booleans, even if "partly" is a value too.
            answer = as_yes_no(meaning(exact)) if self.yes_no or isinstance(exact, bool) else None
            for key in (fold(value), meaning(exact), answer):
                if key is not None and key in self._spellings:
                    return self._spellings[key]
            if is_missing(value) or (says_no_number(value) and all_quantities(self.values)):
                return OMITTED
            quantity = as_quantity(exact)
            if quantity[1] and quantity in self._spellings:
                return self._spellings[quantity]
            if self.numbers is not None and (number := self.number_in(exact)) is not None:
                for position in np.flatnonzero(self.numbers == number).tolist():
                    return position
        if self.number:
            raise UnknownNameError(
                f"{plain(value)!r} is not among the values of {self.name!r}, which are "
                f"{self.values!r}. To speak of a range, use a claim such as "
                f"'{self.name} >= {self.values[len(self.values) // 2]}'."
            )
        raise unknown(f"value of {self.name!r}:", plain(value), self.values)

    def has(self, value: Any) -> bool:
        """Whether `code` knows a value."""
        try:
            self.code(value)
        except UnknownNameError:
            return False
        return True

    def required_code(self, value: Any, what: str) -> int:
        """The position of a value that may not be empty."""
        code = self.code(value)
        if code == OMITTED:
            raise InputError(f"{what} needs a value for {self.name!r}, not {value!r}.")
        return code

    def by_value(self, probs: Sequence[float]) -> float | dict[Hashable, float]:
        """This feature's distribution as users write it: P(True), or `{value: probability}`."""
        return probs[1] if self.yes_no else dict(zip(self.values, probs, strict=True))

    def outcomes(self) -> dict[str, slice]:
        """The events worth reporting, each with the values that make it.

        They are "yes", each value of a category, or the upper half of a number's values.
        """
        if self.yes_no or self.number:
            middle = len(self.values) // 2
            least = self.values[middle]
            if isinstance(self.values, Continuous):  # whose own values have endless digits
                quartiles = np.array(self.values[middle // 2 :: middle][:2])
                digits = 1 - int(np.log10(np.ptp(quartiles) or 1) // 1)
                least = round(cast(float, least), digits) + 0
                middle = int(np.searchsorted(cast(np.ndarray, self.numbers), least))
            label = self.name if self.yes_no else f"{self.name} >= {least}"
            return {label: slice(middle, len(self.values))}
        return {f"{self.name}={value}": slice(i, i + 1) for i, value in enumerate(self.values)}

    def indicators(self) -> Tensor:
        """Which values make each of the `outcomes`, as `[outcome, value]` ones and zeros."""
        rows = torch.zeros(len(outcomes := self.outcomes()), len(self.values), dtype=torch.float64)
        for row, values in zip(rows, outcomes.values(), strict=True):
            row[values] = 1.0
        return rows


@dataclass(frozen=True)
class FeatureSpace(PicklesItsFields):
    """The ordered features of a problem."""

    features: tuple[Feature, ...]

    @classmethod
    def of(cls, features: Features) -> "FeatureSpace":
        """Check and read features as users write them."""
        if isinstance(features, Mapping):
            given = list(features.items())
        else:
            given = [(name, YES_NO) for name in checks.sequence(features, "features")]
        if not given:
            raise InputError("Give at least one feature.")
        checks.distinct((name for name, _ in given), "feature")
        return cls(tuple(_feature(name, values) for name, values in given))

    def __len__(self) -> int:
        return len(self.features)

    def __hash__(self) -> int:
        return hash((len(self), self[0].name, self[-1].name))

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __getitem__(self, position: int) -> Feature:
        return self.features[position]

    @cached_property
    def names(self) -> dict[str, int]:
        """Each feature's position, by name."""
        return {feature.name: i for i, feature in enumerate(self)}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(feature.values) for feature in self)

    @cached_property
    def everything(self) -> Scope:
        return tuple(range(len(self)))

    @cached_property
    def listable(self) -> bool:
        """Whether a user's function is worth calling on every state, however few can occur."""
        return not self.has_numbers and len(self) <= 20 and self.size() <= 2**20

    @cached_property
    def ordered(self) -> tuple[str, ...]:
        """The names of the features whose values are listed lowest first."""
        return tuple(feature.name for feature in self if isinstance(feature.values, Ordered))

    @cached_property
    def has_numbers(self) -> bool:
        return any(feature.number for feature in self)

    @cached_property
    def wide(self) -> bool:
        return any(feature.wide for feature in self)

    def including(self, seen: Mapping[str, np.ndarray], counts: bool = False) -> "FeatureSpace":
        """The space whose numbers also have the values `seen`, by name.

        With `counts`, so have a raw table's few-valued counts. That suits a language of claims, but
        not one of features, in which each further value would change how likely each lie is.
        """
        counts = counts and self.has_numbers
        open_ended = {
            f.name for f in self if f.name in seen and (f.number or (counts and f.counts))
        }
        grown = [f.including(seen[f.name]) if f.name in open_ended else f for f in self]
        same = all(new is old for new, old in zip(grown, self, strict=True))
        return self if same else FeatureSpace(tuple(grown))

    def size(self, scope: Iterable[int] | None = None) -> int:
        """The number of states, or of combinations of the features in `scope`."""
        return math.prod(self.shape if scope is None else (self.shape[i] for i in scope))

    def as_mapping(self) -> FrozenDict[str, tuple[Hashable, ...]]:
        return FrozenDict((feature.name, feature.values) for feature in self)

    def as_written(self) -> Features:
        """The shortest way to write these features: just their names if all are yes/no."""
        return tuple(self.names) if all(f.yes_no for f in self) else self.as_mapping()

    def position(self, name: object) -> int:
        if not isinstance(name, str) or name not in self.names:
            raise unknown("feature", name, self.names)
        return self.names[name]

    def numbers_of(self, name: object) -> np.ndarray:
        """The values of a feature that must hold numbers."""
        feature = self[self.position(name)]
        if feature.numbers is None:
            raise InputError(f"{name!r} holds {listing(feature.values, 3)}, and not numbers.")
        return feature.numbers

    def require_all(self, names: Iterable[object], what: str) -> None:
        """Require that `names` covers every feature."""
        given = set(names)
        if absent := [name for name in self.names if name not in given]:
            raise InputError(f"{what} is incomplete: give a value for {listing(absent)}.")

    def fits_table(self, copies: int = 1) -> bool:
        """Whether `copies` tables over all states would fit in memory."""
        return 8 * copies * self.size() <= memory_limit()

    def require_table(
        self, copies: int = 1, what: str = "A table", instead: str = "Use fewer features."
    ) -> None:
        """Refuse `copies` tables over all states if they would not fit in memory."""
        what += f" over the {count(self.size())} states of {len(self)} features"
        require_memory(copies * self.size(), what, instead)

    def encode_partial(self, values: Any, what: str) -> list[int]:
        """Code a mapping of some features, with `OMITTED` for the others."""
        codes = [OMITTED] * len(self)
        for name, value in checks.mapping(values, what, f"{{{self[0].name!r}: True}}").items():
            position = self.position(name)
            codes[position] = self[position].code(value)
        return codes

    def encode(self, state: Any, gaps: bool = False) -> Tensor:
        """Code a whole state as `[feature]`. A row of a table may carry other columns too.

        With `gaps`, a cell that is there but empty is `OMITTED`.
        """
        if isinstance(state, pd.Series):
            state = state[state.index.isin(self.names)]
        codes = self.encode_partial(state, "The state")
        stated = (name for name, code in zip(self.names, codes, strict=True) if code != OMITTED)
        self.require_all(state.keys() if gaps else stated, "The state")
        return torch.tensor(codes)

    def decode(self, codes: Iterable[int]) -> dict[str, Any]:
        """The mapping for a row of codes, without the omitted features."""
        return {f.name: f.values[c] for f, c in zip(self, codes, strict=True) if c != OMITTED}

    def index(self, states: Tensor, scope: Scope | None = None) -> Tensor:
        """The place of `[..., feature]` states in a flat table over `scope`, as `[...]`."""
        scope = self.everything if scope is None else scope
        if len(scope) == 1:
            return states[..., scope[0]]
        chosen = states if len(scope) == len(self) else states[..., list(scope)]
        return (chosen * strides_of([self.shape[i] for i in scope])).sum(-1)

    def states(self, index: Tensor | None = None) -> Tensor:
        """The `[..., feature]` states at places in a flat table; by default all of them."""
        if index is None:
            self.require_table(len(self))
            index = torch.arange(self.size())
        return unravel(index, self.shape)

    def each_state(self) -> Iterator[dict[str, Any]]:
        """Every state as a fresh dict, in table order."""
        for values in itertools.product(*(feature.values for feature in self)):
            yield dict(zip(self.names, values, strict=True))

    def matching(self, other: "FeatureSpace", what: str) -> list[tuple[int, list[int]]]:
        """For each feature here, its position in `other` and the positions there of its values.

        A number, a count or a `Grown` category may have more values here than there. Their position
        is `OMITTED`.
        """
        if differing := sorted(set(self.names) ^ set(other.names)):
            raise InputError(
                f"{what} and the listener's prior must have the same features, "
                f"but only one of them has {listing(differing)}."
            )
        matches = []
        for feature in self:
            position = other.names[feature.name]
            theirs = other[position].values
            ours = set(feature.values)
            grows = feature.number or feature.counts or isinstance(feature.values, Grown)
            if set(theirs) != ours and not (grows and ours.issuperset(theirs)):
                raise InputError(
                    f"{what} gives {feature.name!r} the values {listing(theirs)}, "
                    f"but the listener's prior gives it {listing(feature.values)}."
                )
            places = other[position]._positions
            matches.append((position, [places.get(value, OMITTED) for value in feature.values]))
        return matches


def has_gaps(states: Tensor) -> bool:
    """Whether any cell of some given states is empty."""
    return bool(states.numel()) and int(states.numpy().min()) == OMITTED


def strides_of(shape: Sequence[int]) -> Tensor:
    """How far apart neighbouring values of each axis lie in a flat table."""
    return torch.tensor([math.prod(shape[i + 1 :]) for i in range(len(shape))], dtype=torch.long)


def unravel(index: Tensor, shape: Sequence[int]) -> Tensor:
    """Turn `[...]` places in a flat table into `[..., axis]` positions."""
    return index[..., None] // strides_of(shape) % torch.tensor(shape, dtype=torch.long)


@dataclass(frozen=True)
class _Listed:
    """One tuple of values, known by its identity, so that it takes no time to look up."""

    identity: int
    values: tuple[Any, ...] = field(compare=False)


@lru_cache(maxsize=32)
def _remembered(name: str, listed: _Listed) -> Feature:
    return _checked(name, listed.values)


def _feature(name: object, values: Any) -> Feature:
    """A long tuple is checked once, as a fit of a user's family gives it thousands of times."""
    if isinstance(name, str) and isinstance(values, tuple) and len(values) > WIDE:
        return _remembered(name, _Listed(id(values), values))
    return _checked(name, values)


def _checked(name: object, values: Any) -> Feature:
    if not isinstance(name, str) or not name:
        raise InputError(f"A feature's name must be non-empty text, not {name!r}.")
    unit = values.unit if isinstance(values, Values) else ""
    if isinstance(values, Numbers):
        numbers = checks.array(values, f"The values of {name!r}")
        return number_feature(name, numbers, type(values), unit)
    listed = map(plain, checks.sequence(values, f"The values of {name!r}"))
    feature = Feature(str(name), checks.distinct(listed, f"value of {name!r}:"))
    if len(feature.values) < 2:
        raise InputError(f"Feature {name!r} needs at least two values, not {feature.values!r}.")
    if any(is_missing(value) for value in feature.values if not isinstance(value, str)):
        raise InputError(f"None and NaN mean an omission, so they cannot be values of {name!r}.")
    if feature.yes_no and feature.values != YES_NO:
        raise InputError(f"List the values of {name!r} as False, True: False always comes first.")
    ordered = isinstance(values, Ordered) and not feature.yes_no
    checked = Ordered(feature.values) if ordered else feature.values
    return Feature(feature.name, in_unit(checked, unit))


def number_feature(name: str, values: np.ndarray, kind: type = Numbers, unit: str = "") -> Feature:
    """A measurement with these values, which must be finite and rising."""
    if len(values) < 2 or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
        raise InputError(f"The number {name!r} needs at least two finite values, lowest first.")
    whole = not (values % 1).any() and np.abs(values).max() < 2**53
    numbers = (values.astype(np.int64) if whole else values).tolist()
    return Feature(name, in_unit(kind(numbers), unit))
