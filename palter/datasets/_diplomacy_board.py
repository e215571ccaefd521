"""A Diplomacy board, and its orders in words."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

#: Each border of the standard map, once. As in the paper, a named coast is a place of its own.
_BORDERS = """
Adr Alb Apu Ion Tri Ven, Aeg Bul/Sc Con Eas Gre Ion Smy, Alb Gre Ion Ser Tri, Ank Arm Bla Con Smy,
Apu Ion Nap Rom Ven, Arm Bla Sev Smy Syr, Bal Ber Bot Den Kie Lvn Pru Swe, Bar Nwg Nwy Stp/Nc,
Bel Bur Eng Hol Nth Pic Ruh, Ber Kie Mun Pru Sil, Bla Bul/Ec Con Rum Sev, Boh Gal Mun Sil Tyr Vie,
Bot Fin Lvn Stp/Sc Swe, Bre Eng Gas Mao Par Pic, Bud Gal Rum Ser Tri Vie,
Bul Bul/Ec Bul/Sc Con Gre Rum Ser, Bul/Ec Con Rum, Bul/Sc Con Gre, Bur Gas Mar Mun Par Pic Ruh,
Cly Edi Lvp Nao Nwg, Con Smy, Den Hel Kie Nth Ska Swe, Eas Ion Smy Syr, Edi Lvp Nth Nwg Yor,
Eng Iri Lon Mao Nth Pic Wal, Fin Nwy Stp Stp/Sc Swe, Gal Rum Sil Ukr Vie War,
Gas Mao Mar Par Spa Spa/Nc, Gre Ion Ser, Hel Hol Kie Nth, Hol Kie Nth Ruh, Ion Nap Tun Tys,
Iri Lvp Mao Nao Wal, Kie Mun Ruh, Lon Nth Wal Yor, Lvn Mos Pru Stp Stp/Sc War, Lvp Nao Wal Yor,
Lyo Mar Pie Spa/Sc Tus Tys Wes, Mao Naf Nao Por Spa/Nc Spa/Sc Wes, Mar Pie Spa Spa/Sc,
Mos Sev Stp Ukr War, Mun Ruh Sil Tyr, Naf Tun Wes, Nao Nwg, Nap Rom Tys, Nth Nwg Nwy Ska Yor,
Nwg Nwy, Nwy Ska Stp Stp/Nc Swe, Par Pic, Pie Tus Tyr Ven, Por Spa Spa/Nc Spa/Sc, Pru Sil War,
Rom Tus Tys Ven, Rum Ser Sev Ukr, Ser Tri, Sev Ukr, Sil War, Ska Swe, Smy Syr, Spa Spa/Nc Spa/Sc,
Spa/Sc Wes, Stp Stp/Nc Stp/Sc, Tri Tyr Ven Vie, Tun Tys Wes, Tus Tys Ven, Tyr Ven Vie, Tys Wes,
Ukr War, Wal Yor
"""
_RULES = (
    "This is the board game Diplomacy. Seven powers compete for supply centres. Each season they "
    "talk in private, and then all reveal their orders at once, so a promise binds no one. In "
    "spring and fall, units move, hold, support or convoy. In winter they are built or disbanded. "
    "Places go by three letters, such as Par for Paris."
)


@functools.cache
def neighbours() -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for place, *others in map(str.split, _BORDERS.split(",")):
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
        adjacent = {
            power: tuple(sorted(set().union(*(neighbours()[place] for place in held))))
            for power, held in centres.items()
        }
        orders = {
            power: tuple(_in_words(place.title(), order) for place, order in given.items())
            for power, given in sorted(record["orders"].items())
            if given
        }
        return cls(year, season, centres, adjacent, orders)

    def __str__(self) -> str:
        def section(title: str, lists: Mapping[str, tuple[str, ...]], between: str) -> str:
            lines = [f"{power}: {between.join(items)}" for power, items in lists.items()]
            return "\n".join([title, *(lines or ["none"])])

        return "\n\n".join(
            [
                f"{_RULES} It is {self.season} {self.year}.",
                section("Centres held as the season starts:", self.centres, ", "),
                section("Orders revealed as it ends, after the talk:", self.orders, "; "),
                section("Places next to each power's centres:", self.adjacent, ", "),
            ]
        )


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
