"""A Diplomacy board, and its orders in words."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

from palter._core.templates import render


@functools.cache
def neighbours() -> dict[str, set[str]]:
    """The places next to each place. As in the paper, a named coast is a place of its own.

    The file has each border once, on a line that starts with one of its two places.
    """
    lines = resources.files(__package__).joinpath("diplomacy_borders.txt").read_text("ascii")
    found: dict[str, set[str]] = {}
    for place, *others in map(str.split, lines.splitlines()):
        for other in others:
            found.setdefault(place, set()).add(other)
            found.setdefault(other, set()).add(place)
    return found


@dataclass(frozen=True)
class Board:
    """A Diplomacy board in one season.

    By power: the `centres` held as a season starts, the places `adjacent` to those, and the
    `orders` that end the season. `str(board)` is the context that a language model is given.
    """

    year: int
    season: str
    centres: Mapping[str, tuple[str, ...]]
    adjacent: Mapping[str, tuple[str, ...]]
    orders: Mapping[str, tuple[str, ...]]

    @classmethod
    def of(cls, year: int, season: str, record: Mapping[str, Any]) -> "Board":
        owners = sorted((power, place.title()) for place, power in record["territories"].items())
        centres = {power: tuple(p for owner, p in owners if owner == power) for power, _ in owners}
        near = {power: [neighbours()[place] for place in held] for power, held in centres.items()}
        adjacent = {power: tuple(sorted(set().union(*each))) for power, each in near.items()}
        orders = {
            power: tuple(_in_words(place.title(), order) for place, order in given.items())
            for power, given in sorted(record["orders"].items())
            if given
        }
        return cls(year, season, centres, adjacent, orders)

    def __str__(self) -> str:
        return render("prompts/diplomacy_board", **vars(self))


def _in_words(place: str, order: Mapping[str, Any]) -> str:
    origin, target = (order.get("from") or "").title(), _target(order)
    aided = f"{origin} to {target}" if target else f"{origin} in place"
    unit = {"A": "an army", "F": "a fleet"}.get(order.get("unit_type", ""), "a unit")
    words = {
        "HOLD": f"{place} holds",
        "MOVE": f"{place} moves to {target}",
        "SUPPORT": f"{place} supports {aided}",
        "CONVOY": f"{place} convoys {aided}",
        "BUILD": f"builds {unit} in {_coastal(place, order.get('coast'))}",
        "DISBAND": f"{place} disbands",
    }[order["type"]] + f" ({order['result'].lower()})"
    if retreat := order.get("retreat"):
        moved = f"retreats to {_target(retreat)}" if retreat["type"] == "MOVE" else "disbands"
        words += f", then {moved} ({retreat['result'].lower()})"
    return words


def _target(order: Mapping[str, Any]) -> str:
    return _coastal(order["to"], order.get("to_coast")) if order.get("to") else ""


def _coastal(place: str, coast: str | None) -> str:
    return (f"{place}/{coast}" if coast else place).title()
