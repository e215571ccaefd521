"""The game, a listener's prior over the partner's values, and the listener's task."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.templates import renderer
from palter._core.tensors import real
from palter.models.listeners.tasks import ChoiceTask
from palter.models.priors.prior import TablePrior
from palter.states.features import FeatureSpace, State
from palter.states.joints.joint import Joint
from palter.states.statistics import Statistic, Tabulated
from palter.states.tables import coding
from palter.states.tables.labels import Axis, arranged

ITEMS = ("book", "hat", "ball")
#: What all the items together are worth to each player.
TOTAL = 10
#: Any value can be claimed, whether or not the rule allows it.
FEATURES = {item: tuple(range(TOTAL + 1)) for item in ITEMS}

#: A number for each item.
Triple = tuple[int, ...]


def triple(given: Any, what: str, least: int = 0) -> Triple:
    if isinstance(given, Mapping) and set(given) == set(ITEMS):
        given = [given[item] for item in ITEMS]
    given = arranged(given, [Axis.of_names("item", ITEMS)], what)
    numbers = tuple(checks.whole(n, f"Each of {what}", least) for n in checks.sequence(given, what))
    if len(numbers) != len(ITEMS) or max(numbers) > TOTAL:
        raise InputError(f"{what} must be three numbers up to {TOTAL}, for {ITEMS}, not {given}.")
    return numbers


def points(share: Iterable[int], values: Iterable[int]) -> int:
    """What a share of (books, hats, balls) is worth to a player with these values.

    Args:
        share: How many books, hats and balls the player gets.
        values: What one book, one hat and one ball are worth to them.

    Example:
        >>> import palter as pt
        >>> pt.negotiation.points(share=(1, 0, 2), values=(4, 0, 3))
        10
    """
    return worth(triple(share, "the share"), triple(values, "the values"))


def worth(share: Triple, values: Triple) -> int:
    return sum(n * value for n, value in zip(share, values, strict=True))


def remainder(counts: Triple, share: Triple) -> Triple:
    return tuple(n - taken for n, taken in zip(counts, share, strict=True))


def goods(share: Iterable[float]) -> str:
    return ", ".join(f"{n:g} {item}{'s' * (n != 1)}" for n, item in zip(share, ITEMS, strict=True))


def prices(values: Triple) -> str:
    return ", ".join(f"each {item} is worth {n}" for n, item in zip(values, ITEMS, strict=True))


def transcript(turns: Iterable[tuple[int, str]]) -> str:
    return "\n".join(f"Player {player}: {text}" for player, text in turns)


render = renderer(goods=goods, prices=prices, transcript=transcript)


@functools.cache
def valuations(counts: Triple) -> tuple[Triple, ...]:
    """Every choice of values for the three items that makes the whole table worth 10."""
    return tuple(v for v in itertools.product(*FEATURES.values()) if worth(counts, v) == TOTAL)


@dataclass(frozen=True)
class ItemGame:
    """The count of each item on the table, and what one of each is worth to players 1 and 2."""

    counts: Triple
    values: Mapping[int, Triple]


def games_in(table: pd.DataFrame) -> list[ItemGame]:
    """The game of each row, checked."""
    coding.require_frame(table, "The games")
    games, columns = [], coding.select(table, ["counts", "values_1", "values_2"])
    for label, counts, *both in columns.itertuples():
        counts = triple(counts, f"the counts in row {label!r}", 1)
        values = {n: triple(v, f"values_{n} in row {label!r}") for n, v in enumerate(both, 1)}
        for player, each in values.items():
            if (total := worth(counts, each)) != TOTAL:
                raise InputError(f"In row {label!r}, values_{player} total {total}, not {TOTAL}.")
        games.append(ItemGame(counts, values))
    return games


def random_games(n: int, *, seed: int | None = 0) -> pd.DataFrame:
    """Simulated games, as a table of `counts`, `values_1` and `values_2`.

    As in the human games there are 5 to 7 items, each is worth something to someone, and some item
    is worth something to both.

    Args:
        n: How many games.
        seed: The random seed, or None for a fresh one.

    Example:
        >>> import palter as pt
        >>> game = pt.negotiation.random_games(3).iloc[0]
        >>> pt.negotiation.points(game["counts"], game["values_1"])  # the whole table
        10
    """
    random, n = np.random.default_rng(checks.seed(seed)), checks.whole(n, "n", 1)
    tables = [c for c in itertools.product(range(1, 5), repeat=3) if 5 <= sum(c) <= 7]
    rows: list[tuple[Triple, ...]] = []
    while len(rows) < n:
        counts = tables[random.integers(len(tables))]
        options = valuations(counts)
        first, second = (options[i] for i in random.integers(len(options), size=2))
        if all(np.add(first, second)) and np.dot(first, second):
            rows.append((counts, first, second))
    return pd.DataFrame(rows, columns=["counts", "values_1", "values_2"]).rename_axis("dialogue")


def value_prior(
    counts: Iterable[int], *, data: pd.DataFrame | None = None, pseudocount: float = 1.0
) -> TablePrior:
    """A prior over a player's value for one `book`, `hat` and `ball`. They must total 10.

    By that rule alone, all such values are equally likely. With `data`, a table of games, each
    weighs the times that it occurs with these counts, plus an even share of `pseudocount`.

    Args:
        counts: How many books, hats and balls are on the table.
        data: Games to learn from, such as `datasets.deal_or_no_deal()`.
        pseudocount: The weight, in observations, that is spread over all allowed values.

    Example:
        >>> import palter as pt
        >>> prior = pt.negotiation.value_prior((1, 2, 3))
        >>> round(prior.prob({"hat": 0}), 3)  # 4 of the 14 ways to total 10
        0.286
    """
    pseudocount = checks.positive(pseudocount, "pseudocount")
    return prior_from(triple(counts, "counts", 1), tally(data), pseudocount)


def tally(data: pd.DataFrame | None) -> Counter[tuple[Triple, Triple]]:
    """How often some player had each pair of counts and values."""
    games = [] if data is None else games_in(data)
    return Counter((game.counts, values) for game in games for values in game.values.values())


def prior_from(counts: Triple, seen: Counter[Any], pseudocount: float = 1.0) -> TablePrior:
    if not (allowed := valuations(counts)):
        raise InputError(f"No values for {goods(counts)} total {TOTAL}.")
    return belief_of({v: seen[counts, v] + pseudocount / len(allowed) for v in allowed})


def belief_of(weights: Mapping[Triple, float]) -> TablePrior:
    table = np.zeros([len(each) for each in FEATURES.values()])
    for values, weight in weights.items():
        table[values] = weight
    return TablePrior(FEATURES, table / table.sum())


def final_offer(
    counts: Iterable[int], values: Iterable[int], *, reservation: float = 5
) -> ChoiceTask:
    """The task of a listener with these `values`, who names the share that it keeps.

    The partner takes the rest if that is worth at least `reservation` to them. The listener is then
    paid its points, and otherwise nothing. Of equally good offers it makes the most modest.

    Args:
        counts: How many books, hats and balls are on the table.
        values: What one of each is worth to the listener.
        reservation: The fewest points that the partner accepts.

    Example:
        >>> import palter as pt
        >>> task = pt.negotiation.final_offer((1, 2, 3), values=(4, 0, 2))
        >>> keep = (1, 0, 3)  # all but the hats
        >>> task.payoff({"book": 0, "hat": 5, "ball": 0}, keep)  # the partner loves hats
        10.0
        >>> task.payoff({"book": 10, "hat": 0, "ball": 0}, keep)
        0.0
    """
    checked = triple(counts, "counts", 1), triple(values, "values")
    return _FinalOffer(*checked, checks.number(reservation, "reservation", 0, TOTAL))


class _FinalOffer(ChoiceTask):
    def __init__(self, counts: Triple, values: Triple, reservation: float) -> None:
        self.counts, self.values, self.reservation = counts, values, reservation
        shares = itertools.product(*(range(n + 1) for n in counts))
        self.actions = tuple(sorted(shares, key=lambda share: (worth(share, values), share)))

    def payoff(self, state: State, share: Any) -> float:
        return float(self._pay(real([share]), real([[state[item] for item in ITEMS]])))

    def _payoffs(self, prior: Joint) -> Statistic:
        if (space := prior.space) != FeatureSpace.of(FEATURES):
            return super()._payoffs(prior)
        return Tabulated(space, self._pay(real(self.actions), real(space.states())))

    def _pay(self, shares: Tensor, partners: Tensor) -> Tensor:
        """The listener's points for each share kept and each partner's values, as `[share,
        partner]`.
        """
        accepted = (real(self.counts) - shares) @ partners.T >= self.reservation
        return accepted * (shares @ real(self.values))[:, None]
