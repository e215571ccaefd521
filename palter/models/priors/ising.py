"""The Ising prior: yes/no features with pairwise couplings."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter._core.moments import zero_mean_tilt
from palter._core.tensors import real, zeros
from palter.models.priors.prior import Prior
from palter.states.factors import Factor
from palter.states.features import FeatureSpace, Scope
from palter.states.joints.building import joint_of

Pair = tuple[str, str]


class IsingPrior(Prior):
    """A prior over yes/no features that are coupled in pairs.

    p(s) ∝ exp(Σ hᵢ·xᵢ + Σ Jᵢⱼ·xᵢ·xⱼ), with x = +1 for True and −1 for False.

    Args:
        fields: `{name: h}` for every feature. Above 0 favours True.
        couplings: `{(a, b): J}`, with each pair once. Above 0 makes the two tend to agree.

    Example:
        >>> import palter as pt
        >>> prior = pt.IsingPrior({"big": 0, "quiet": 0}, {("big", "quiet"): 0.5})
        >>> round(float(prior.correlations().loc["big", "quiet"]), 3)
        0.462
    """

    def __init__(
        self, fields: Mapping[str, float], couplings: Mapping[Pair, float] | None = None
    ) -> None:
        given = checks.mapping(fields, "fields", "{'large': 0.2}")
        space = FeatureSpace.of(list(given))
        checked = {name: checks.number(h, f"The field of {name!r}") for name, h in given.items()}
        self.fields = FrozenDict(checked)
        self.couplings = _by_pair(couplings, space, "coupling", math.inf)
        spin = real([-1, 1])
        pairs = {_scope(pair, space): j for pair, j in self.couplings.items() if j}
        singles = real(list(self.fields.values())).outer(spin)
        doubles = real(list(pairs.values())).outer(spin.outer(spin).flatten())
        factors = [Factor((i,), table) for i, table in enumerate(singles.unbind())]
        factors += map(Factor, pairs, doubles.unbind())
        self._joint = joint_of(space, factors)

    @classmethod
    def from_moments(
        cls, probs: Mapping[str, float], correlations: Mapping[Pair, float] | None = None
    ) -> "IsingPrior":
        """The distribution of greatest entropy with these P(True) and Pearson correlations.

        A pair that is left out gets no coupling, which is not the same as no correlation.
        """
        given = checks.mapping(probs, "probs", "{'large': 0.4}")
        space = FeatureSpace.of(list(given))
        p = {n: checks.probability(v, f"The probability of {n!r}") for n, v in given.items()}
        for name, value in p.items():
            if value in (0, 1):
                raise InputError(
                    f"An IsingPrior cannot give {name!r} the probability {value:g}. "
                    "Use a TablePrior for a feature that is certain."
                )
        rhos = _by_pair(correlations, space, "correlation", 1.0)
        target = [2 * value - 1 for value in p.values()]
        target += [_product_moment(pair, p, rho) for pair, rho in rhos.items()]
        products = spin_products(space, [_scope(pair, space) for pair in rhos])
        solution = match_moments(products, real(target)).tolist()
        fields, couplings = solution[: len(p)], solution[len(p) :]
        return cls(dict(zip(p, fields, strict=True)), dict(zip(rhos, couplings, strict=True)))


def spin_products(space: FeatureSpace, pairs: list[Scope]) -> Tensor:
    """Each xᵢ and then each pair's xᵢ·xⱼ, as `[state, term]`."""
    space.require_table(3 * (len(space) + len(pairs)), "Solving for an Ising prior")
    spins = 2 * real(space.states()) - 1
    return torch.cat([spins, *(spins[:, list(pair)].prod(-1, keepdim=True) for pair in pairs)], -1)


def _scope(pair: Pair, space: FeatureSpace) -> Scope:
    return tuple(sorted(map(space.position, pair)))


def _by_pair(given: Any, space: FeatureSpace, kind: str, bound: float) -> FrozenDict[Pair, float]:
    pairs = checks.mapping({} if given is None else given, f"{kind}s", "{('a', 'b'): 0.5}")
    seen = set()
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(f"A {kind} belongs to a pair of different features, not {pair!r}.")
        if _scope(pair, space) in seen:
            raise InputError(f"The pair {pair!r} has two {kind}s. Give each pair once.")
        seen.add(_scope(pair, space))
    checked = {p: checks.number(v, f"The {kind} of {p!r}", -bound, bound) for p, v in pairs.items()}
    return FrozenDict(checked)


def _product_moment(pair: Pair, probs: Mapping[str, float], rho: float) -> float:
    """E[x·x′], once the correlation is known to lie within Fréchet's bounds."""
    p, q = (probs[name] for name in pair)
    spread = math.sqrt(p * (1 - p) * q * (1 - q))
    low, high = ((both - p * q) / spread for both in (max(0, p + q - 1), min(p, q)))
    if not low - 1e-12 <= rho <= high + 1e-12:
        raise InputError(
            f"No distribution has these moments: with probabilities {p:g} and {q:g}, the "
            f"correlation of {pair!r} must lie in [{low:.4g}, {high:.4g}], not {rho:g}."
        )
    return 4 * rho * spread + (2 * p - 1) * (2 * q - 1)


def match_moments(products: Tensor, target: Tensor) -> Tensor:
    """The weights of `[state, term]` products under which those have the `target` means."""
    if (weights := zero_mean_tilt((products - target).T, zeros(len(products)), 1e-11)) is not None:
        return weights
    raise InputError(
        "No distribution has these moments: each correlation is possible alone, but they "
        "contradict one another. Move them towards 0."
    )
