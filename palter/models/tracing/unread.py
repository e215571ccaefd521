"""A stand-in for the value of a site, which finds out whether the program ever looks at it."""

from collections.abc import Iterator
from typing import Any, NoReturn

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_USES = (
    *("bool", "int", "float", "index", "round", "neg", "pos", "abs", "invert", "format"),
    *("str", "repr"),
    *("eq", "ne", "lt", "le", "gt", "ge", "hash", "len", "iter", "getitem", "setitem", "getattr"),
    *(side + name for name in _OPERATORS.split() for side in ("", "r")),
)


class SiteWasRead(BaseException):
    """The program used a site's value. This is no `Exception`, so the program cannot catch it."""

    def __init__(self, name: str) -> None:
        self.name = name


class Unread:
    """What `pyro.sample` returns in place of a value. Any use of it raises `SiteWasRead`.

    It is not a tensor, so a use that is not foreseen here fails too, and never gives a number.
    """

    def __init__(self, name: str) -> None:
        self._site = name

    def _read(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise SiteWasRead(self._site)

    # `isinstance(value, Tensor)` asks for this, and the program may act on the answer.
    __class__ = property(_read)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return next(_stand_ins([args, list((kwargs or {}).values())]))._read()


for _use in _USES:
    setattr(Unread, f"__{_use}__", Unread._read)


def _stand_ins(value: Any) -> Iterator[Unread]:
    if type(value) is Unread:
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _stand_ins(item)
