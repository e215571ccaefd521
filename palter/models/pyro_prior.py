"""A prior written as a Pyro program."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from torch import Tensor

from palter._algebra.features import Features, FeatureSpace, Numbers
from palter._algebra.joints.building import as_factored
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.replicas import GROUPS
from palter._algebra.tensors import distinct_rows, real, seeded
from palter._core import checks
from palter._core.errors import InputError, PalterError, unknown, warn
from palter._core.immutable import FrozenDict
from palter._core.limits import count
from palter._core.threads import isolated
from palter._core.values import YES_NO
from palter.models.priors import Prior
from palter.models.programs import depending_on
from palter.models.tracing.integration import Paths, integrate
from palter.models.tracing.particles import StatesAreFewer, mixture_of, together
from palter.models.tracing.paths import Path
from palter.models.tracing.unread import SiteWasRead

T = TypeVar("T")

_BATCH = 20_000
#: Stands for the values of a site that cannot list them, until the particles show what they are.
_UNLISTED = Numbers((0, 1))


class PyroPrior(Prior):
    """The distribution that a Pyro program gives to some of its sites.

    A feature's site holds the position of its value, and may be a `pyro.deterministic`. A
    continuous site or a count is a number instead, about which claims give thresholds and ranges.
    Other sites are hidden. Discrete ones are summed out exactly. Continuous ones are integrated by
    weighted particles, and results then carry that error as `inference_se`. A feature whose value
    the program never reads is kept as its distribution, so there may be hundreds of such features.

    Args:
        model: The program, which takes no arguments.
        features: The names of the sites that are features, or `{name: values}`. By default, the
            keys of the dict that the program returns.
        samples: The number of particles. By default 20,000, or fewer if they cannot run as a batch.
        seed: The seed of the random numbers, or `None` for a fresh one.

    Example:
        >>> import palter as pt
        >>> import pyro
        >>> from pyro.distributions import Bernoulli
        >>> def house():
        ...     rich = pyro.sample("rich", Bernoulli(0.25))
        ...     pyro.sample("big", Bernoulli(0.8 if rich else 0.4))
        >>> round(pt.PyroPrior(house, ["big"]).prob({"big": True}), 3)
        0.5
    """

    def __init__(
        self,
        model: Callable[[], Any],
        features: Features | None = None,
        *,
        samples: int | None = None,
        seed: int | None = 0,
    ) -> None:
        self.program = checks.function(model, "model")
        self.samples = None if samples is None else checks.whole(samples, "samples", 2 * GROUPS)
        self.seed = checks.seed(seed)
        space = FeatureSpace.of(features if isinstance(features, Mapping) else self._find(features))
        self._unread, mixture = self._explore(space)
        space = mixture.space
        small = not space.has_numbers and space.fits_table(3 * GROUPS)
        if mixture.replicas and not space.has_numbers:
            _warn_of_unreached(mixture, small)
        exact_table = small and not mixture.replicas
        self._joint = as_factored(mixture) if exact_table else mixture

    def _explore(self, space: FeatureSpace) -> tuple[Mapping[str, int], MixtureJoint]:
        """The features that the program never reads, and the mixture in which they do not branch.

        Each feature is taken to be unread until a run shows otherwise.
        """
        unread = {f.name: len(f.values) for f in space if not f.number}
        while True:
            try:
                return FrozenDict(unread), self._run(unread, lambda found: mixture_of(found, space))
            except SiteWasRead as read:
                del unread[read.name]
            except PalterError:
                raise
            except (Exception, StatesAreFewer):
                # A stand-in for a value can make a program fail in any way at all. If the fault is
                # the program's own, it will fail again without them.
                if not unread:
                    raise
                unread = {}

    def _run(self, unread: Mapping[str, int], collect: Callable[[Paths], T]) -> T:
        what = "the prior's program"
        return integrate([self.program], collect, what, self.samples, _BATCH, self.seed, unread)

    def model(self) -> dict[str, Tensor]:
        """The user's own program, hidden sites and all. It returns the features' sites.

        For a number it returns the position of the nearest value that a particle has.
        """
        nodes = poutine.trace(self.program).get_trace().nodes
        values = {name: nodes[name]["value"] for name in self._space.names}
        for feature in (feature for feature in self._space if feature.number):
            numbers = real(feature.numbers)
            nearest = torch.searchsorted(
                (numbers[1:] + numbers[:-1]) / 2, real(values[feature.name]).detach()
            )
            values[feature.name] = depending_on(nearest, [values[feature.name]])
        return values

    def _fields(self) -> dict[str, Any]:
        particles = {"samples": self.samples, "seed": self.seed} if self.approximate else {}
        return {"model": self.program, "features": self._space.as_written(), **particles}

    def _find(self, names: Features | None) -> dict[str, tuple[Any, ...]]:
        """The values of the named sites, from one run. By default, of the sites it returns."""
        with isolated(), seeded(self.seed):
            nodes = poutine.trace(self.program).get_trace().nodes
        sites = {name: node["fn"] for name, node in nodes.items() if node["type"] == "sample"}
        if names is None:
            names = nodes["_RETURN"]["value"]
            if not isinstance(names, Mapping):
                raise InputError("Name the sites that are features, as in features=['large'].")
        found: dict[str, tuple[Any, ...]] = {}
        for name in FeatureSpace.of(list(names) if isinstance(names, Mapping) else names).names:
            if name not in sites:
                raise unknown("site", name, sites)
            if sites[name].has_enumerate_support:
                size = len(sites[name].enumerate_support(expand=False))
                found[name] = YES_NO if size == 2 else tuple(range(size))
            else:
                found[name] = _UNLISTED
        return found

    def _hidden(self, states: Joint, n: int, seed: int) -> pd.DataFrame:
        """Draw the states, and then the hidden sites given each, of which words tell no more."""
        uniforms = np.random.default_rng([seed, 1]).random((n, len(self._space)))
        drawn, place = distinct_rows(states.sample(real(uniforms)))
        rows_of = place.argsort(stable=True).split(place.bincount().tolist())

        def resample(paths: Paths) -> pd.DataFrame:
            """Each path takes over each row of a state with its share of that state's weight."""
            random, totals = np.random.default_rng(seed), np.full(len(drawn), -np.inf)
            columns: dict[str, np.ndarray] = {}
            for _, path in paths:
                chosen = np.full(n, -1)
                for state, logs in together(path, self._space, drawn):
                    if (peak := float(logs.max())) == -np.inf:
                        continue
                    sums, mine = (logs - peak).exp().cumsum(0).numpy(), rows_of[state].numpy()
                    weight = peak + np.log(sums[-1])
                    totals[state] = np.logaddexp(totals[state], weight)
                    mine = mine[random.random(len(mine)) < np.exp(weight - totals[state])]
                    chosen[mine] = sums.searchsorted(random.random(len(mine)) * sums[-1], "right")
                if not len(rows := np.flatnonzero(chosen >= 0)):
                    continue
                for column in columns.values():
                    column[rows] = np.nan
                for name, values in _hidden_columns(path, chosen[rows], self._space).items():
                    columns.setdefault(name, np.full(n, np.nan))[rows] = values
            return pd.DataFrame(columns)

        draws = self._run(self._unread, resample)
        if draws.empty:
            raise InputError("Every site of this PyroPrior is a feature, so none is hidden.")
        return draws


def _hidden_columns(path: Path, chosen: np.ndarray, space: FeatureSpace) -> dict[str, np.ndarray]:
    """The chosen particles' hidden values, with a column for each element of a vector."""
    columns = {}
    for name in (name for name in path.latent if name not in space.names):
        values = path.of_particle(path.latent[name], chosen).double().numpy()
        for element in np.ndindex(values.shape[1:]):
            label = f"{name}{list(element)}" if element else name
            columns[label] = values[(slice(None), *element)]
    return columns


def _warn_of_unreached(mixture: MixtureJoint, small: bool) -> None:
    """Warn if some states have no particle. They are counted only if they are few."""
    full = torch.stack([column.ways == column.size for column in mixture.columns])
    if full.all(0).any() or (small and mixture.log_table.isfinite().all()):
        return
    some = f"{int(mixture.log_table.isneginf().sum()):,}" if small else "perhaps most"
    warn(
        f"No particle reached {some} of the {count(mixture.space.size())} states, so they get "
        "probability 0, though they may only be rare. If they are possible, raise "
        "samples=, or draw each feature from a Bernoulli or Categorical site."
    )
