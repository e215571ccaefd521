"""Saving and loading, in versioned netCDF."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from palter._core import checks
from palter._core.errors import FileError, InputError
from palter._core.immutable import Immutable
from palter._core.version import __version__
from palter.io import netcdf, recipes
from palter.io.files import FilePath, as_path, atomically, reading, require_version

#: The version of the format that is written. Every earlier one must still load.
FORMAT_VERSION = 2
#: The attribute that marks a noun or a fit, and the variable that holds its JSON.
_RECIPE = "palter_recipe"


def save(thing: Any, path: FilePath) -> None:
    """Save a prior, speaker, listener, fit or sweep. The write is atomic.

    Anything that holds one of your functions is refused, since no code is ever stored.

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
    if isinstance(thing, Immutable):
        tree, arrays = recipes.write(thing, type(thing).__name__)
        arrays[_RECIPE] = np.frombuffer(json.dumps(tree, allow_nan=False).encode(), np.uint8)
        variables = {name: (f"{name}_place", values) for name, values in arrays.items()}
        thing = xr.Dataset(variables, attrs={_RECIPE: type(thing).__name__, "version": __version__})
    elif isinstance(thing, xr.Dataset):
        thing = netcdf.pack(thing)
    else:
        raise InputError(
            "save(thing, path) takes a prior, speaker, listener, fit or the Dataset of a sweep, "
            f"not {checks.brief(thing)}."
        )
    checksums = {
        name: {"fletcher32": True, "zlib": True, "complevel": 1}
        for name, variable in thing.data_vars.items()
        if variable.ndim and variable.size and variable.dtype.kind in "biuf"
    }
    # HDF5 ends the process if one of its writes fails, so it writes to memory alone.
    marked = thing.assign_attrs(format_version=FORMAT_VERSION)
    contents = marked.to_netcdf(engine="h5netcdf", encoding=checksums)
    with atomically(path) as scratch:
        scratch.write_bytes(contents)


def load(path: FilePath) -> Any:
    """Load what `save` wrote, with this or any earlier version of palter.

    Args:
        path: The file to read.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.3})
        >>> pt.save(prior, "prior.palter")
        >>> round(pt.load("prior.palter").prob({"big": True}), 3)
        0.3
    """
    path = as_path(path)
    saved = _open(path)
    version = saved.attrs.pop("format_version", None)
    if not isinstance(version, int | np.integer):
        raise FileError(f"{path} is netCDF, but palter did not save it. Open it with xarray.")
    require_version(int(version), FORMAT_VERSION, path)
    try:
        if _RECIPE not in saved.attrs:
            return netcdf.unpack(saved)
        arrays = {str(name): variable.to_numpy() for name, variable in saved.data_vars.items()}
        return recipes.read(json.loads(arrays[_RECIPE].tobytes()), arrays)
    except (
        LookupError,
        TypeError,
        ValueError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as error:
        raise FileError(
            f"{path} is damaged, or holds something that this palter does not know: {error}. "
            f"It was saved by palter {saved.attrs.get('version')}."
        ) from error


def _open(path: Path) -> xr.Dataset:
    with reading(path), path.open("rb") as file:
        try:
            return xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise FileError(f"{path} is damaged, or is not a palter file: {error}") from None
