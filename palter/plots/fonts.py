"""Fonts for the characters that matplotlib's own font lacks, such as Chinese ones."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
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

    found = figure.findobj(text.Text)
    labels = {each: set(filter(str.isprintable, each.get_text())) for each in found}
    usual = font_manager.findfont(font_manager.FontProperties())
    if not (lacking := _not_in(usual, set().union(*labels.values()))):
        return
    needy = [label for label, characters in labels.items() if characters & lacking]
    gaps, families = {name: _not_in(file, lacking) for name, file in _installed().items()}, []
    for name in sorted(gaps, key=lambda name: len(gaps[name])):
        if lacking - gaps[name] and not name.startswith(_BOXES):
            families.append(name)
            lacking &= gaps[name]
    if lacking:
        families += [name for name in gaps if name.startswith(_BOXES)]
        unreadable = dict.fromkeys(each.get_text() for each in needy if labels[each] & lacking)
        warn(
            f"No installed font has all the characters of {listing(unreadable, 3)}, so the plot "
            "shows boxes for them. Install a font that does, such as Noto Sans CJK for Chinese, "
            "Japanese and Korean, and start Python again."
        )
    for label in needy:  # such a font may have no bold
        label.set(fontfamily=[*label.get_fontfamily(), *families], fontweight="normal")


@functools.cache
def _installed() -> dict[str, str]:
    """A file of each family, including those installed since matplotlib made its list."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # not a font that it can draw
            manager.addfont(file)
    fonts = sorted(manager.ttflist, key=lambda font: ("Sans" not in font.name, font.name))
    return {font.name: font.fname for font in fonts if Path(font.fname).exists()}


def _not_in(file: str, characters: set[str]) -> set[str]:
    from matplotlib import font_manager

    font = font_manager.get_font(file)
    return {each for each in characters if not font.get_char_index(ord(each))}
