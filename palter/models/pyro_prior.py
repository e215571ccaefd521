"""A prior written as a Pyro program."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from torch import Tensor

from palter._algebra.features import Features, FeatureSpace
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.table import TableJoint
from palter._algebra.replicas import GROUPS
from palter._algebra.tensors import finite, logsumexp_by, seeded, zeros
from palter._core import checks
from palter._core.errors import InputError, unknown, warn
from palter._core.threads import isolated
from palter._core.values import YES_NO
from palter.models.priors import Prior
from palter.models.tracing.integration import Integration, Paths, Scale, with_replicas
from palter.models.tracing.paths import Path

_BATCH = 20_000
_FEW_PARTICLES = 50


class PyroPrior(Prior):
    """The distribution that a Pyro program gives to some of its sites.

    A feature's site holds the position of its value, and may be a `pyro.deterministic`. Other sites
    are hidden. Discrete ones are summed out exactly. Continuous ones are integrated by weighted
    particles, and results then carry that error as `inference_se`.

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
        space.require_table(3 * GROUPS, "A PyroPrior's table")
        totals = self._integration.run([model], lambda paths: _tabulate(paths, space))
        table, replicas = with_replicas(totals)
        if table.isneginf().all():
            raise InputError("The Pyro program gives its own observations probability zero.")
        if replicas and (unreached := int(table.isneginf().sum())):
            warn(
                f"No particle reached {unreached:,} of the {space.size():,} states, so they get "
                "probability 0, though they may only be rare. If they are possible, raise "
                "samples=, or draw each feature from a Bernoulli or Categorical site."
            )
        others = tuple(TableJoint.of_table(space, each) for each in replicas)
        self._joint = TableJoint.of_table(space, table, others)

    def model(self) -> dict[str, Tensor]:
        """The user's own program, hidden sites and all. It returns the features' sites."""
        nodes = poutine.trace(self.program).get_trace().nodes
        return {name: nodes[name]["value"] for name in self._space.names}

    def _fields(self) -> dict[str, Any]:
        particles = {"samples": self.samples, "seed": self.seed} if self.approximate else {}
        return {"model": self.program, "features": self._space.as_written(), **particles}

    @property
    def _integration(self) -> Integration:
        return Integration("the prior's program", self.samples, _BATCH, self.seed)

    def _find(self, names: Features | None) -> dict[str, tuple[Any, ...]]:
        """The values of the named sites, from one run. By default, of the sites it returns."""
        with isolated(), seeded(self.seed):
            nodes = poutine.trace(self.program).get_trace().nodes
        sites = {name: node["fn"] for name, node in nodes.items() if node["type"] == "sample"}
        if names is None:
            names = nodes["_RETURN"]["value"]
            if not isinstance(names, Mapping):
                raise InputError("Name the sites that are features, as in features=['large'].")
        found = {}
        for name in FeatureSpace.of(list(names) if isinstance(names, Mapping) else names).names:
            if name not in sites:
                raise unknown("site", name, sites)
            discrete = sites[name].has_enumerate_support
            size = len(sites[name].enumerate_support(expand=False)) if discrete else 2
            found[name] = YES_NO if size == 2 else tuple(range(size))
        return found

    def _hidden(self, states: Joint, n: int, seed: int) -> pd.DataFrame:
        tilt = states.log_table - finite(self._joint.log_table)

        def resample(paths: Paths) -> pd.DataFrame:
            """Each path takes over each of the `n` rows with its share of the weight so far."""
            random, scale, total = np.random.default_rng(seed), Scale(), zeros()
            columns: dict[str, np.ndarray] = {}
            for _, path in paths:
                logs = path.log_weight + tilt[_state_index(path, self._space)]
                if logs.max() == -np.inf:
                    continue
                weights = scale.weights(logs, total)
                total += weights.sum()
                rows = np.flatnonzero(random.random(n) < float(weights.sum() / total))
                if not len(rows):
                    continue
                chosen = random.choice(len(weights), len(rows), p=(weights / weights.sum()).numpy())
                for column in columns.values():
                    column[rows] = np.nan
                for name, values in _hidden_columns(path, chosen, self._space).items():
                    columns.setdefault(name, np.full(n, np.nan))[rows] = values
            return pd.DataFrame(columns)

        draws = self._integration.run([self.program], resample)
        if draws.empty:
            raise InputError("Every site of this PyroPrior is a feature, so none is hidden.")
        return draws


def _tabulate(paths: Paths, space: FeatureSpace) -> Tensor:
    """The log of each state's total weight, as `[group, state]`."""
    totals, scale, by_particle = zeros(GROUPS * space.size()) - torch.inf, Scale(), zeros(1)
    for _, path in paths:
        weights = scale.weights(path.log_weight, by_particle)
        places = path.particles % GROUPS * space.size() + _state_index(path, space)
        places, groups = places.unique(return_inverse=True)
        logs = logsumexp_by(path.log_weight, groups, len(places))
        totals[places] = torch.logaddexp(totals[places], logs)
        if (missing := int(path.particles[-1]) + 1 - len(by_particle)) > 0:
            by_particle = torch.cat([by_particle, zeros(missing)])
        by_particle.index_add_(0, path.particles, weights)
    effective = float(by_particle.sum() ** 2 / (by_particle**2).sum())
    if effective < min(_FEW_PARTICLES, len(by_particle) / 2):
        warn(
            f"The prior's {len(by_particle):,} particles are worth only {effective:.0f}, as its "
            "observations favour so few. Raise samples=, or the error will be understated."
        )
    return totals.reshape(GROUPS, -1)


def _state_index(path: Path, space: FeatureSpace) -> Tensor:
    """Each particle's place in a table over the states."""
    index = torch.zeros_like(path.particles)
    for feature in space:
        if feature.name not in path.sites:
            raise unknown("site", feature.name, path.sites)
        value, size = path.sites[feature.name].reshape(-1), len(feature.values)
        code = value.long()
        if (
            len(code) not in {1, len(index)}
            or ((code != value) | (code < 0) | (code >= size)).any()
        ):
            raise InputError(
                f"The site {feature.name!r} is a feature with {size} values, so it must hold one "
                f"whole number from 0 to {size - 1}, not {checks.brief(value.tolist())}."
            )
        index = index * size + code
    return index


def _hidden_columns(path: Path, chosen: np.ndarray, space: FeatureSpace) -> dict[str, np.ndarray]:
    """The chosen particles' hidden values, with a column for each element of a vector."""
    columns = {}
    for name in (name for name in path.latent if name not in space.names):
        values = path.of_particle(path.latent[name], chosen).double().numpy()
        for element in np.ndindex(values.shape[1:]):
            label = f"{name}{list(element)}" if element else name
            columns[label] = values[(slice(None), *element)]
    return columns
