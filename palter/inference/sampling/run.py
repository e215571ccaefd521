"""The draws from one run of a sampler."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from torch import Tensor

from palter._core import arviz_adapter, checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, Immutable
from palter._core.tensors import real
from palter._core.version import __version__
from palter.inference.sampling.density import Sites
from palter.inference.sampling.settings import Settings

#: A reported variable: its values `[..., *dims]`, and the labels along each of those dimensions.
Variable = tuple[Tensor, dict[str, list[Any]]]

#: A pointwise log-likelihood of up to this many numbers is computed with the container.
_EAGER = 5_000_000


class Run(Immutable):
    """The draws that a fit keeps, as NumPy arrays that can be saved.

    `sites` and the sampler's `stats` are `[chain × draw, ...]`. `attrs` says how it was run.
    """

    def __init__(
        self,
        sites: Mapping[str, np.ndarray],
        stats: Mapping[str, np.ndarray],
        attrs: Mapping[str, Any],
    ) -> None:
        self.sites, self.stats, self.attrs = map(FrozenDict, (sites, stats, attrs))

    @classmethod
    def of(
        cls, method: str, sites: Sites, settings: Settings, diverging: Any = False, **found: float
    ) -> "Run":
        """The run that drew these sites. What it `found` out about itself joins the `attrs`."""
        attrs = {"method": method, "chains": settings.chains, "draws": settings.draws}
        attrs |= {"seed": settings.seed, "version": __version__, **found}
        stats = {"diverging": np.full(settings.total, diverging)}
        return cls({name: each.detach().numpy() for name, each in sites.items()}, stats, attrs)

    @property
    def shape(self) -> tuple[int, int]:
        return self.attrs["chains"], self.attrs["draws"]

    @property
    def total(self) -> int:
        return self.shape[0] * self.shape[1]

    def tensors(self) -> Sites:
        return {name: real(values) for name, values in self.sites.items()}

    def spaced(self, n: int) -> list[int]:
        """The numbers of `n` draws that are spread evenly through all chains."""
        if checks.whole(n, "n", 1) > self.total:
            raise InputError(
                f"The fit has {self.total:,} draws, not {n:,}. Fit again with more draws=."
            )
        return [(2 * i + 1) * self.total // (2 * int(n)) for i in range(int(n))]

    def dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        """A Dataset with the dimensions `(chain, draw, …)`, from `[chain × draw, ...]` values."""
        arrays, labelled = {}, dict[str, Any](self.coords)

        def free(dim: str, labels: Any) -> str:
            """Users' names may clash with ours, so a dimension gets "_" until its name is free."""
            while dim in variables or list(labelled.setdefault(dim, labels)) != list(labels):
                dim += "_"
            return dim

        for name, (values, dims) in variables.items():
            dims = dims or numbered_dims(name, values.shape[1:])
            dims = {free(dim, labels): labels for dim, labels in dims.items()}
            data = np.asarray(values).copy().reshape(*self.shape, *values.shape[1:])
            arrays[name] = xr.DataArray(data, self.coords | dims, ["chain", "draw", *dims])
        return xr.Dataset(arrays, attrs={"inference_library": "pyro", **self.attrs})

    @property
    def coords(self) -> dict[str, list[Any]]:
        return {"chain": list(range(self.shape[0])), "draw": list(range(self.shape[1]))}

    def pointwise(
        self, compute: arviz_adapter.Pointwise, dims: Mapping[str, Any], dtype: Any = float
    ) -> xr.DataArray:
        """An array with a value for each chain, draw and row. A large one is computed when read."""
        shape = (*self.shape, *map(len, dims.values()))
        data = arviz_adapter.on_demand(compute, shape, dtype)
        array = xr.DataArray(xr.Variable(["chain", "draw", *dims], data), self.coords | dict(dims))
        return array.load() if dtype is float and array.size <= _EAGER else array


def numbered_dims(name: str, shape: Sequence[int]) -> dict[str, list[Any]]:
    """The dimensions of a variable that has no labels, named as ArviZ names them."""
    return {f"{name}_dim_{i}": list(range(n)) for i, n in enumerate(shape)}
