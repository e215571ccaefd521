"""`palter migrate`: from a pickle of an earlier release to a file that `load` reads.

The pickle is read with a short list of NumPy's, pandas' and torch's own constructors. Every other
name in it, such as one of palter's classes or a user's function, becomes a `PickledObject`, which
runs nothing and only keeps what it is given. Those are written as recipes, so today's constructors
first see them in `load`.
"""

import argparse
import functools
import inspect
import io
import pickle
import pkgutil
from typing import Any

import torch

import palter.language.detection  # noqa: F401  (its classes join the kinds that a file can hold)
from palter._core.errors import FileError, PalterError
from palter.io.files import as_path, trying_to
from palter.io.recipes import DISTRIBUTIONS, Recipe, builder_of
from palter.io.saving import save
from palter.states.features import Numbers, Ordered

#: All that a pickle may call, by the module that holds it today.
_CONSTRUCTORS = {
    "builtins": "bytearray complex frozenset range set slice",
    "collections": "OrderedDict",
    "_codecs": "encode",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "pandas": "DataFrame DatetimeIndex Index Interval MultiIndex Period RangeIndex StringDtype",
    "pandas.arrays": "ArrowStringArray DatetimeArray StringArray",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas._libs.internals": "_unpickle_block",
    "pandas._libs.tslibs.timestamps": "_unpickle_timestamp",
    "pandas.core.indexes.base": "_new_Index",
    "pandas.core.indexes.datetimes": "_new_DatetimeIndex",
    "pandas.core.internals.managers": "BlockManager",
    "pyarrow.lib": "_restore_array py_buffer type_for_alias",
    "torch": "Size",
    "torch._utils": "_rebuild_tensor_v2",
}
_TUPLES = {"Numbers": Numbers, "Continuous": Numbers, "Ordered": Ordered, "Values": tuple}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.pkl", help="a pickled lie detector or listener fit")
    parser.add_argument("new", metavar="NEW.nc", help="the file to write, which must not exist")


def run(options: argparse.Namespace) -> None:
    old, new = as_path(options.old), as_path(options.new)
    if new.exists():
        raise FileError(f"{new} exists. Give another name.")
    with trying_to("read", old):
        data = old.read_bytes()
    try:
        found = _Unpickler(io.BytesIO(data)).load()
        if (kind := type(found).__name__) not in {"Detector", "ListenerFit", "ListenerFits"}:
            raise FileError(f"{old} holds a {kind}, not a detector or listener fit.")
        recipe = _converted(found)
    except PalterError:
        raise
    except Exception as error:  # a damaged pickle can fail in any way
        raise FileError(f"{old} is damaged, or is no pickle of palter's: {error!r}.") from None
    save(recipe, new)
    print(f"Wrote {new}. Read it with palter.load, and give any functions of yours as functions=.")


class PickledObject:
    """Stands for any class or function that is not allowed, and for its instances."""

    package = ""
    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any, **_: Any) -> "PickledObject":
        made = super().__new__(cls)
        made.args = args
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @functools.cached_property
    def today(self) -> Any:
        """What `save` takes in its place. Being kept, a shared noun is written once."""
        return _today(self)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        for place, names in _CONSTRUCTORS.items():
            if place.partition(".")[0] == package and name in names.split():
                return pkgutil.resolve_name(f"{place}:{name}")
        if package in {"torch", "pyro"} and name in DISTRIBUTIONS:
            return getattr(torch.distributions, name)
        if (package, name) == ("torch", "_load_from_bytes"):  # torch's own would unpickle anything
            return lambda data: torch.load(io.BytesIO(data), weights_only=True)
        return _stand_in(module, name)


@functools.cache
def _stand_in(module: str, name: str) -> type[PickledObject]:
    return type(name.rpartition(".")[2], (PickledObject,), {"package": module.partition(".")[0]})


def _converted(value: Any) -> Any:
    """A value with a recipe for each noun. A function's stand-in has its name, and so stays."""
    if isinstance(value, PickledObject):
        return value.today
    if isinstance(value, dict):
        return {key: _converted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_converted, value))
    return value


def _today(old: PickledObject) -> Any:
    kind, state = type(old).__name__, old.state
    if (old.package, kind) == ("functools", "partial"):
        function, args, keywords, _ = _converted(state)
        return functools.partial(function, *args, **(keywords or {}))
    if old.package != "palter" or kind == "Belief":
        raise FileError(
            f"The pickle holds a {kind} from {old.package}, which a saved file cannot hold. Open "
            "it with the release that made it, or fit it again."
        )
    if kind in _TUPLES:
        return _TUPLES[kind](_converted(old.args[0]))
    if kind == "FrozenDict":
        return _converted(state["_items"])
    kind = "CueDesign" if kind == "_Design" else kind
    taken = set(inspect.signature(builder_of(kind)).parameters)
    if "limits" in taken:
        taken |= {"budget", "truthful", "per_feature"}
    found = _candidates(kind, state)
    if kind == "KindTableSpeaker":
        taken |= {name for name in found if not name.startswith("_")}
    arguments = {name: _converted(value) for name, value in found.items() if name in taken}
    record = state.get("_record")
    return Recipe(kind, arguments, record and record.state)


def _candidates(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """An object's attributes, and under their own names the arguments that it kept elsewhere."""
    found = dict(state)
    if "_rules" in state:
        found = state["_rules"].state | found
    if "_joint" in state:
        features = _space_in(state["_joint"]).state["features"]
        found["features"] = {each.state["name"]: each.state["values"] for each in features}
    if "program" in state:
        found["model"] = state["program"]
    if kind == "SpeakerPopulation":
        speakers = dict(zip(state["labels"], state["speakers"], strict=True))
        found |= {"speakers": speakers, "groups": state["_groups"], "family": None}
    if kind == "Detector":
        held_out = state["held_out"]["probability"]
        found |= {"design": state["_design"], "text": state["_text"], "held_out": held_out}
    if kind == "TextScore":
        vectoriser = state["vectoriser"].state
        places, tfidf = vectoriser["vocabulary_"], vectoriser["_tfidf"].state
        # Before 1.5, scikit-learn kept these as a sparse diagonal matrix.
        idf = tfidf["idf_"] if "idf_" in tfidf else tfidf["_idf_diag"].state["data"].ravel()
        found |= {"terms": sorted(places, key=places.get), "idf": idf}
    return found


def _space_in(joint: PickledObject) -> PickledObject:
    """The features of a prior, which each way of holding one keeps in a place of its own."""
    parts = [joint]
    for part in parts:  # which grows, so the nearest is found first
        if type(part).__name__ == "FeatureSpace":
            return part
        if isinstance(part, PickledObject):
            parts += [*part.args, *(part.state.values() if isinstance(part.state, dict) else ())]
    raise LookupError("a prior has no features")
