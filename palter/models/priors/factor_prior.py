"""A prior that is a product of small tables, such as a Bayesian network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, memoised
from palter._core.tensors import real, zeros
from palter.models.priors.prior import Prior
from palter.states.factors import Factor, tabulate
from palter.states.features import Features, FeatureSpace
from palter.states.joints.bucket_tree import Elimination
from palter.states.joints.building import joint_of
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.networks import Conditional, network_as_written
from palter.states.tables.labels import Axis, arranged


class FactorPrior(Prior):
    """p(s) ∝ a product of factors, each a table over a few features.

    It is solved exactly, by variable elimination, so a sparse network may have any number of
    features. If the factors are the conditional tables of a Bayesian network, `.model` draws that
    network.

    Args:
        features: A list of yes/no names, or `{name: values}`. One that is in no factor is uniform.
        factors: `{tuple of names: array}`. An array has an axis for each name, in the order of the
            tuple, and each axis follows that feature's values (False before True). Entries are
            finite and at least 0, and need not sum to 1. A Series, DataFrame or DataArray is read
            by its labels.

    Example:
        >>> import palter as pt
        >>> prior = pt.FactorPrior(
        ...     ["rain", "wet"],
        ...     {("rain",): [0.8, 0.2], ("rain", "wet"): [[0.9, 0.1], [0.0, 1.0]]},
        ... )
        >>> belief = pt.posterior(pt.Listener(prior, epsilon=0), {"wet": True})
        >>> round(belief.prob({"rain": True}), 3)
        0.714
    """

    _joint: FactoredJoint

    def __init__(self, features: Features, factors: Mapping[tuple[str, ...], ArrayLike]) -> None:
        space = FeatureSpace.of(features)
        given = checks.mapping(factors, "factors", "{('rain', 'wet'): [[0.9, 0.1], [0, 1]]}")
        self.factors = FrozenDict((n, _checked(n, table, space)) for n, table in given.items())
        logs = [_log_factor(names, table, space) for names, table in self.factors.items()]
        covered = {position for factor in logs for position in factor.scope}
        logs += [Factor((i,), zeros(n)) for i, n in enumerate(space.shape) if i not in covered]
        _require_solvable(space, logs)
        self._joint = joint_of(space, logs)

    def _fields(self) -> dict[str, Any]:
        return {"features": self._space.as_written(), "factors": self.factors}

    @memoised
    def _conditionals(self) -> Sequence[Conditional]:
        return network_as_written(self._space, self._joint.factors) or super()._conditionals()


def _checked(names: Any, table: Any, space: FeatureSpace) -> NDArray[np.float64]:
    """A read-only copy of one factor's array, once its names, shape and entries are checked."""
    if not isinstance(names, tuple) or not names:
        raise InputError(
            f"A factor's key must be a tuple of names, such as ({space[0].name!r},), not {names!r}."
        )
    shape = tuple(space.shape[space.position(name)] for name in names)
    what = f"The factor {names!r}"
    if len(set(names)) < len(names):
        raise InputError(f"{what} names a feature twice. Give each once.")
    axes = [Axis.of_feature(space[space.position(name)]) for name in names]
    array = checks.array(arranged(table, axes, what), what)
    if array.shape != shape:
        raise InputError(
            f"{what} needs an axis for each name, with an entry for each of its values, so the "
            f"shape {shape}, not {array.shape}."
        )
    wrong = ~(np.isfinite(array) & (array >= 0))
    if wrong.any():
        raise InputError(f"{what} must hold finite numbers of at least 0, not {array[wrong][0]}.")
    array.flags.writeable = False
    return array


def _log_factor(names: tuple[str, ...], table: NDArray[np.float64], space: FeatureSpace) -> Factor:
    """The logarithm of an array, with its axes put in the order of the features."""
    positions = [space.position(name) for name in names]
    ordered = table.transpose(np.argsort(positions)).flatten()
    return Factor(tuple(sorted(positions)), real(ordered).log())


def _require_solvable(space: FeatureSpace, factors: Sequence[Factor]) -> None:
    """Refuse factors that are too dense to sum over, or whose product is 0 in every state."""
    elimination = Elimination.of(space, factors)
    if elimination is None or elimination.cost >= space.size():
        what = "These factors are too dense for variable elimination, and a table"
        space.require_table(4, what, "Use fewer or smaller factors.")
    log_total = elimination.log_z if elimination else tabulate(factors, space).logsumexp(0)
    if log_total.isneginf():
        raise InputError(
            "The product of the factors is 0 in every state: their zeros rule out everything."
        )
