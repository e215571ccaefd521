"""Fonts for the characters that matplotlib's own font lacks, such as Chinese ones."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from palter._core.errors import listing, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = ParamSpec("P")
Drawn = TypeVar("Drawn")

#: Draws a box for any character. Naming it keeps matplotlib from warning about each one.
_BOXES = "Last Resort"


def legible(plot: Callable[P, Drawn]) -> Callable[P, Drawn]:
    """Make a function that returns axes, or an array of them, end with `choose_fonts`."""

    @functools.wraps(plot)
    def plotting(*args: P.args, **kwargs: P.kwargs) -> Drawn:
        drawn: Any = plot(*args, **kwargs)
        choose_fonts(np.ravel(drawn)[0].figure)
        return drawn

    return plotting


def choose_fonts(figure: "Figure") -> None:
    """Give each text the installed fonts that it needs, and warn once if there are none."""
    from matplotlib import font_manager, text

    boxes = sorted({f.name for f in font_manager.fontManager.ttflist if f.name.startswith(_BOXES)})
    unreadable = {}
    for label in figure.findobj(text.Text):
        if label.get_text().isascii():
            continue
        families = list(label.get_fontfamily())
        lacking = frozenset(filter(str.isprintable, label.get_text()))
        for family in families:
            font = font_manager.findfont(font_manager.FontProperties(family=[family]))
            lacking -= _drawn_by(font, lacking)
        found, lacking = _families_for(lacking)
        if lacking:
            unreadable[" ".join(label.get_text().split())] = True
        if found or lacking:
            label.set_fontweight("normal")  # as such a font may have no bold
        label.set_fontfamily([*families, *found, *(boxes if lacking else ())])
    if unreadable:
        warn(
            f"No installed font has all the characters of {listing(unreadable, 3)}, so the plot "
            "shows boxes for them. Install a font that does, such as Noto Sans CJK for Chinese, "
            "Japanese and Korean, and start Python again."
        )


@functools.lru_cache(maxsize=1024)
def _families_for(characters: frozenset[str]) -> tuple[tuple[str, ...], frozenset[str]]:
    """The fewest installed families that draw these characters, and those that none draws."""
    chosen = []
    while characters:
        drawn = {name: _drawn_by(file, characters) for name, file in _installed().items()}
        if not drawn[best := max(drawn, key=lambda name: len(drawn[name]))]:
            break
        chosen.append(best)
        characters -= drawn[best]
    return tuple(chosen), characters


@functools.cache
def _installed() -> dict[str, str]:
    """A file of each family, including those installed since matplotlib made its list."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # not a font that it can draw
            manager.addfont(file)
    fonts = sorted(manager.ttflist, key=lambda font: ("Sans" not in font.name, font.name))
    return {font.name: font.fname for font in fonts if not font.name.startswith(_BOXES)}


def _drawn_by(file: str, characters: frozenset[str]) -> frozenset[str]:
    from matplotlib import font_manager

    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):  # it was removed after matplotlib listed it
        return frozenset()
    return frozenset(each for each in characters if font.get_char_index(ord(each)))
