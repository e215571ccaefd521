"""Saving and loading, in versioned netCDF."""

import xarray as xr

from palter._core import checks
from palter._core.errors import FileError
from palter.io.files import FilePath, as_path, atomically, reading

#: The version of the format that is written. Every earlier one must still load.
FORMAT_VERSION = 1


def save(result: xr.Dataset, path: FilePath) -> None:
    """Save the result of `sweep` or `expected_regret`. The write is atomic."""
    checks.instance(result, xr.Dataset, "What is saved")
    with atomically(path) as scratch:
        result.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(scratch, engine="h5netcdf")


def load(path: FilePath) -> xr.Dataset:
    """Load what `save` wrote, with this or any earlier version of palter."""
    path = as_path(path)
    with reading(path), path.open("rb") as file:
        try:
            result = xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError) as error:
            raise FileError(f"{path} is damaged, or is not a palter file: {error}") from None
    version = result.attrs.pop("format_version", None)
    if version is None:
        raise FileError(f"{path} is netCDF, but palter did not save it. Open it with xarray.")
    if version > FORMAT_VERSION:
        raise FileError(
            f"{path} has format version {version}, and this palter reads up to {FORMAT_VERSION}. "
            "Upgrade palter."
        )
    return result
