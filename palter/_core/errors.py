"""The errors and warnings that palter raises."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parent.parent)


class PalterError(ValueError):
    """The base of every error that palter raises on purpose."""


class InputError(PalterError):
    """An argument or a cell holds a value that cannot be used."""


class UnknownNameError(InputError):
    """A feature, value, sentence, reward or option does not exist."""


class ImpossibleUtteranceError(PalterError):
    """The listener gives probability zero to what it heard."""


class TooLargeError(PalterError):
    """The work asked for is past a stated limit. Nothing was allocated."""


class FileError(PalterError):
    """A file cannot be read or written."""


class ModelError(PalterError):
    """A language model is not set up, cannot be reached, or gave no answer."""


class SpendingCapError(ModelError):
    """The next call of a language model could cost more than is left."""


class MissingExtraError(PalterError, ImportError):
    """An optional dependency is not installed."""


class PalterWarning(UserWarning):
    """A result was returned, but needs care."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote items for a message, leaving out all but the first `most`."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A question that offers the nearest of the `known` names, or "" if none is near."""
    by_text = {str(item).casefold(): item for item in known}
    close = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    return f" Did you mean {by_text[close[0]]!r}?" if close else ""


def unknown(kind: str, name: object, known: Iterable[object]) -> UnknownNameError:
    """Build the error for a name that is not among `known`, with the nearest as a suggestion."""
    known = list(known)
    hint = suggestion(name, known)
    return UnknownNameError(f"Unknown {kind} {name!r}.{hint} Choose from {listing(known)}.")


def warn(message: str) -> None:
    """Warn at the first caller outside palter."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, PalterWarning, stacklevel=level)


def warn_unused(argument: str, why: str) -> None:
    """Warn that an argument was given in a mode that has no use for it."""
    warn(f"{argument}= has no effect, as {why}.")
