"""Saving and loading, in versioned netCDF."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.errors import FileError, InputError, listing
from palter._core.immutable import Immutable
from palter._core.version import __version__
from palter.io import netcdf, recipes
from palter.io.files import FilePath, as_path, atomically, require_version, trying_to

#: The version of the format that is written. Every earlier one must still load.
FORMAT_VERSION = 2
#: The attribute that marks a noun or a fit, and the variable that holds its JSON.
_RECIPE = "palter_recipe"
#: The attribute that lists the names of its functions.
_FUNCTIONS = "palter_functions"


def save(thing: Any, path: FilePath) -> None:
    """Save a prior, speaker, listener, fit, lie detector or sweep. The write is atomic.

    No code is ever stored. Of each of your functions the file holds the name, so it must be made
    with `def`, and `load` must be given it again. Of a torch module it holds the name of the class,
    and the weights.

    Args:
        thing: What to save.
        path: The file to write.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.3})
        >>> pt.save(prior, "prior.palter")
        >>> round(pt.load("prior.palter").prob({"big": True}), 3)
        0.3
    """
    if isinstance(thing, Immutable | recipes.Recipe):
        kind = thing.kind if isinstance(thing, recipes.Recipe) else type(thing).__name__
        functions: recipes.Functions = {}
        tree, arrays = recipes.write(thing, kind, functions)
        arrays[_RECIPE] = np.frombuffer(json.dumps(tree, allow_nan=False).encode(), np.uint8)
        variables = {name: (f"{name}_place", values) for name, values in arrays.items()}
        attrs = {_RECIPE: kind, _FUNCTIONS: json.dumps(list(functions)), "version": __version__}
        thing = xr.Dataset(variables, attrs=attrs)
    elif isinstance(thing, xr.Dataset):
        thing = netcdf.pack(thing)
    else:
        raise InputError(
            "save(thing, path) takes a prior, speaker, listener, fit, lie detector or the Dataset "
            f"of a sweep, not {checks.brief(thing)}."
        )
    numeric = (n for n, v in thing.items() if v.ndim and v.size and v.dtype.kind in "biuf")
    checksums = {name: {"fletcher32": True, "zlib": True, "complevel": 1} for name in numeric}
    # HDF5 ends the process if one of its writes fails, so it writes to memory alone.
    marked = thing.assign_attrs(format_version=FORMAT_VERSION)
    contents = marked.to_netcdf(engine="h5netcdf", encoding=checksums)
    with atomically(path) as scratch:
        scratch.write_bytes(contents)


def load(path: FilePath, functions: Iterable[Callable[..., Any]] = ()) -> Any:
    """Load what `save` wrote, with this or any earlier version of palter.

    It runs no code from the file. Convert a pickle with `palter migrate OLD.pkl NEW.nc`.

    Args:
        path: The file to read.
        functions: Your functions that the saved thing held. They are matched by name. For a torch
            module, give one of the same class and shape. It is not changed: a copy gets the saved
            weights.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.3})
        >>> pt.save(prior, "prior.palter")
        >>> round(pt.load("prior.palter").prob({"big": True}), 3)
        0.3
        >>> def size(state):
        ...     return 90 + 60 * state["big"]
        >>> pt.save(pt.EstimateTask(size), "task.palter")
        >>> pt.load("task.palter", functions=[size]) == pt.EstimateTask(size)
        True
    """
    own = [checks.function(f, "Each of functions") for f in checks.sequence(functions, "functions")]
    names = checks.distinct((checks.name_of(f) or repr(f) for f in own), "function")
    given, saved = dict(zip(names, own, strict=True)), _open(path := as_path(path))
    version = saved.attrs.pop("format_version", None)
    if not isinstance(version, int | np.integer):
        raise FileError(f"{path} is netCDF, but palter did not save it. Open it with xarray.")
    require_version(int(version), FORMAT_VERSION, path)
    needed = json.loads(saved.attrs.get(_FUNCTIONS, "[]"))
    if missing := [name for name in needed if name not in given]:
        raise InputError(
            f"{path} holds no code, and needs your function {listing(missing)}. Pass it, as in "
            f"load(path, functions=[{', '.join(needed)}])."
        )
    try:
        if _RECIPE not in saved.attrs:
            return netcdf.unpack(saved)
        arrays = {str(name): variable.to_numpy() for name, variable in saved.data_vars.items()}
        return recipes.read(json.loads(arrays[_RECIPE].tobytes()), arrays, given)
    except Exception as error:  # a damaged recipe can fail in any way
        changed = ", or was saved with other functions of these names" if needed else ""
        raise FileError(
            f"{path} is damaged, or holds what this palter does not know{changed}: {error}. "
            f"It was saved by palter {saved.attrs.get('version')}."
        ) from error


def _open(path: Path) -> xr.Dataset:
    with trying_to("read", path), path.open("rb") as file:
        if file.peek(1).startswith(b"\x80"):
            raise FileError(f"{path} is a pickle. Convert it with: palter migrate OLD.pkl NEW.nc")
        try:
            return xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise FileError(f"{path} is damaged, or is not a palter file: {error}") from None
