"""Any Dataset as one that netCDF holds faithfully, and back.

A name, label or attribute that netCDF would refuse or change gets a readable stand-in, and the real
one goes in a JSON attribute. An ordinary sweep needs none.
"""

import json
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from palter.io import recipes

_ORIGINALS = "palter_originals"
_NAME = re.compile(r"[^\W_]([\w .()%-]*[\w)%])?")
_TEXT = re.compile("[^\0\ud800-\udfff]*")
#: Attributes that palter, HDF5 or xarray would act on when the file is read.
_RESERVED = re.compile(
    "format_version|palter_.*|[A-Z_]+|coordinates|dtype|units|calendar|bounds|scale_factor"
    "|add_offset|missing_value|least_significant_digit"
)


def pack(dataset: xr.Dataset) -> xr.Dataset:
    """A Dataset of numbers and text alone, without the encodings of a file that it came from."""
    indexes = {dim: index for dim, index in dataset.indexes.items() if dim in dataset.dims}
    stacked = {dim: tuple(i.names) for dim, i in indexes.items() if isinstance(i, pd.MultiIndex)}
    dataset = dataset.reset_index(list(stacked))
    names = _stand_ins(dataset)
    variables, values, types, attrs = {}, {}, dict[str, Any](), {}
    for name, variable in dataset.variables.items():
        data = variable.to_numpy()
        if not isinstance(variable.dtype, np.dtype):  # one of pandas' own types, such as bins
            data = np.asarray(variable.to_index_variable().to_index().astype(object))
        dtype = dataset.indexes.get(name, variable).dtype
        if isinstance(dtype, pd.CategoricalDtype):
            types[names[name]] = {"categories": dtype.categories.tolist(), "ordered": dtype.ordered}
        elif not isinstance(dtype, np.dtype | pd.StringDtype):
            types[names[name]] = None
        if not _native(data):
            values[names[name]] = data
        if data.dtype.kind not in "biuf" or names[name] in values:
            data = np.array([_legible(each) for each in data.flat], str).reshape(data.shape)
        kept, attrs[names[name]] = _sorted_out(variable.attrs)
        variables[names[name]] = xr.Variable([names[dim] for dim in variable.dims], data, kept)
    kept, own = _sorted_out(dataset.attrs)
    originals = {
        "names": {new: old for old, new in names.items() if new != old},
        "values": values,
        "pandas": types,
        "attrs": {name: each for name, each in attrs.items() if each},
        "own": own,
        "stacked": stacked,
    }
    if any(originals.values()):
        tree, arrays = recipes.write(originals, "a label or an attribute")
        kept[_ORIGINALS] = json.dumps([tree, {n: each.tolist() for n, each in arrays.items()}])
    return xr.Dataset(variables, attrs=kept).set_coords([names[name] for name in dataset.coords])


def unpack(packed: xr.Dataset) -> xr.Dataset:
    """The Dataset that `pack` was given."""
    packed = packed.drop_encoding()
    if _ORIGINALS not in packed.attrs:
        return packed
    tree, lists = json.loads(packed.attrs.pop(_ORIGINALS))
    arrays = {dtype: np.array(each, dtype) for dtype, each in lists.items()}
    originals = recipes.read(tree, arrays, {})

    def real(name: Hashable) -> Hashable:
        return originals["names"].get(name, name)

    def data(name: Hashable) -> Any:
        values = originals["values"].get(name, packed.variables[name].data)
        if name not in originals["pandas"]:
            return values
        if dtype := originals["pandas"][name]:
            return pd.CategoricalIndex(values, list(dtype["categories"]), dtype["ordered"])
        return pd.Index(values.tolist())

    variables = {}
    for name, variable in packed.variables.items():
        attrs = variable.attrs | originals["attrs"].get(name, {})
        variables[real(name)] = xr.Variable(list(map(real, variable.dims)), data(name), attrs)
    dataset = xr.Dataset(variables, attrs=packed.attrs | originals["own"])
    dataset = dataset.set_coords([real(name) for name in packed.coords])
    stacked: dict[Hashable, Any] = {dim: list(each) for dim, each in originals["stacked"].items()}
    return dataset.set_index(stacked)


def _stand_ins(dataset: xr.Dataset) -> dict[Hashable, str]:
    """The name in the file of each variable and dimension."""
    names: dict[Hashable, str] = {}
    every = dict.fromkeys([*dataset.variables, *dataset.dims])
    for name in every:
        # netCDF lists the coordinates that are not dimensions with spaces between them.
        listed = name in dataset.coords and name not in dataset.dims
        if isinstance(name, str) and _NAME.fullmatch(name) and not (listed and " " in name):
            names[name] = name
            continue
        new = re.sub(r"\W", "_", str(name)).strip("_") or "unnamed"
        while new in every or new in names.values():
            new += "_"
        names[name] = new
    return names


def _native(data: np.ndarray) -> bool:
    if data.dtype.kind in "OUT":
        return all(isinstance(each, str) and _TEXT.fullmatch(each) for each in data.flat)
    return data.dtype.kind in "biu" or data.dtype in (np.float32, np.float64)


def _legible(value: Any) -> str:
    return str(value) if _TEXT.fullmatch(str(value)) else ascii(str(value))


def _sorted_out(attrs: Mapping[Any, Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The attributes that netCDF gives back as they were, and the others."""

    def native(name: Any, value: Any) -> bool:
        if not isinstance(name, str) or not _NAME.fullmatch(name) or _RESERVED.fullmatch(name):
            return False
        if isinstance(value, str):
            return bool(value and _TEXT.fullmatch(value))
        whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        return isinstance(value, float) or (whole and abs(value) < 2**63)

    kept = {name: value for name, value in attrs.items() if native(name, value)}
    return kept, {name: value for name, value in attrs.items() if name not in kept}
