"""The paths through a prior's program, as the members of a mixture of products."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.errors import InputError, unknown, warn
from palter._core.limits import memory_limit, require_memory
from palter._core.replicas import GROUPS
from palter._core.tensors import BLOCK, distinct_rows, logsumexp_by, real, zeros
from palter._core.values import YES_NO
from palter.models.programs import nearest
from palter.models.tracing.integration import Paths
from palter.models.tracing.paths import Path
from palter.states.features import Continuous, Feature, FeatureSpace, Numbers, number_feature
from palter.states.joints.columns import Column
from palter.states.joints.mixture import MixtureJoint

_FEW_PARTICLES = 50
#: The members past which whole states, which merge, are tried in place of distributions.
_MANY = 200_000


class StatesAreFewer(BaseException):
    """The members outnumber the states by far, so it is better to branch on every feature."""


@dataclass(frozen=True)
class _Members:
    """Some members, with each feature's `[member]` values or `[member, value]` distributions."""

    log_weights: Tensor
    groups: Tensor
    cells: list[Tensor]

    @classmethod
    def of(cls, path: Path, space: FeatureSpace) -> "_Members":
        cells = [path.unread[f.name] if f.name in path.unread else _codes(path, f) for f in space]
        return cls(path.log_weight, path.particles % GROUPS, cells)

    def merged(self) -> "_Members":
        """The possible members. If all are whole states, those of one group and state are one."""
        if len(self.groups) == 1:
            return self
        if any(each.dim() > 1 or each.is_floating_point() for each in self.cells):
            return self._possible()
        rows, place = distinct_rows(torch.stack([self.groups, *self.cells], 1))
        groups, *cells = rows.T
        return _Members(logsumexp_by(self.log_weights, place, len(rows)), groups, cells)._possible()

    def _possible(self) -> "_Members":
        if (alive := self.log_weights.isfinite()).all():
            return self
        return _Members(self.log_weights[alive], self.groups[alive], [c[alive] for c in self.cells])


def mixture_of(paths: Paths, space: FeatureSpace, rounded: bool = False) -> MixtureJoint:
    """The distribution of the features, which has replicas if particles are behind it.

    Numbers take the values that are found, or are `rounded` to the nearest that the space has.
    """
    parts, members, numbers, by_particle = list[_Members](), 0, 0, zeros(0)
    for _, path in paths:
        parts.append(_Members.of(path, space).merged())
        members += len(parts[-1].groups)
        numbers += sum(each.numel() for each in parts[-1].cells)
        costly = len(parts) > 1 or 3 * 8 * numbers > memory_limit()
        if path.unread and costly and members > max(_MANY, GROUPS * space.size()):
            raise StatesAreFewer
        require_memory(3 * numbers, "Keeping the prior's particles", "Lower samples=.")
        if (missing := int(path.particles[-1]) + 1 - len(by_particle)) > 0:
            by_particle = pad(by_particle, (0, missing), value=-math.inf)
        by_particle[path.particles] = by_particle[path.particles].logaddexp(path.log_weight)
    if not parts:
        raise InputError("The Pyro program gives its own observations probability zero.")
    effective = 1 / float(by_particle.softmax(0).square().sum())
    if effective < min(_FEW_PARTICLES, len(by_particle) / 2):
        warn(
            f"The prior's {len(by_particle):,} particles are worth only {effective:.0f}, as its "
            "observations favour so few. Raise samples=, or the error will be understated."
        )
    whole = _joined(parts, space)
    if rounded:
        pairs = zip(space, whole.cells, strict=True)
        whole = replace(whole, cells=[nearest(f, each) if f.number else each for f, each in pairs])
    else:
        space, whole = _with_numbers(space, whole)
    whole = whole if space.has_numbers else whole.merged()
    columns = tuple(
        Column.of_logs(cells) if cells.dim() > 1 else Column.certain(cells, zeros(0, size))
        for cells, size in zip(whole.cells, space.shape, strict=True)
    )
    if not whole.groups.any():
        return MixtureJoint(space, whole.log_weights.log_softmax(0), columns)
    found = MixtureJoint.of_particles(space, whole.log_weights, columns, whole.groups)
    return replace(found, sampled=space.has_numbers)


def _with_numbers(space: FeatureSpace, members: _Members) -> tuple[FeatureSpace, _Members]:
    """The features with the values that each number took, and the members with their positions.

    A site that is only ever 0 or 1 is a yes/no feature.
    """
    features, cells = list(space), list(members.cells)
    for position, feature in enumerate(space):
        if feature.number:
            values, cells[position] = cells[position].unique(return_inverse=True)
            if set(values.tolist()) <= {0, 1}:
                features[position] = Feature(feature.name, YES_NO)
                cells[position] = values.long()[cells[position]]
            else:
                fractions = (values % 1).any() and len(values) > len(members.groups) / 100 > 1
                kind = Continuous if fractions else Numbers
                features[position] = number_feature(feature.name, values.numpy(), kind)
    return FeatureSpace(tuple(features)), replace(members, cells=cells)


def together(path: Path, space: FeatureSpace, states: Tensor) -> Iterator[tuple[int, Tensor]]:
    """The number of each state that the path can reach, and each particle's log weight with it."""
    members, fits = _Members.of(path, space), torch.ones(len(states), dtype=torch.bool)
    columns = []
    for feature, cells, codes in zip(space, members.cells, states.T, strict=True):
        wanted = real(feature.numbers)[codes] if feature.number else codes
        fits &= cells.isfinite().any(0)[codes] if cells.dim() > 1 else torch.isin(wanted, cells)
        columns.append((cells, wanted))
    for some in fits.nonzero()[:, 0].split(max(1, BLOCK // len(path.particles))):
        found = members.log_weights.repeat(len(some), 1)
        for cells, wanted in columns:
            if cells.dim() > 1:
                found += cells.T[wanted[some]]
            else:
                found.masked_fill_(wanted[some, None] != cells, -torch.inf)
        yield from zip(some.tolist(), found, strict=True)


def _joined(parts: list[_Members], space: FeatureSpace) -> _Members:
    columns = []
    for position, size in enumerate(space.shape):
        cells = [part.cells[position] for part in parts]
        spread = any(each.dim() > 1 for each in cells)
        columns.append(torch.cat([_dense(each, size) if spread else each for each in cells]))
    logs, groups = zip(*((part.log_weights, part.groups) for part in parts), strict=True)
    return _Members(torch.cat(logs), torch.cat(groups), columns)


def _dense(cells: Tensor, size: int) -> Tensor:
    """A feature's values or distributions, as `[member, value]` log probabilities."""
    return cells if cells.dim() > 1 else real(cells[:, None] == torch.arange(size)).log()


def _codes(path: Path, feature: Feature) -> Tensor:
    """The position of each particle's value of a feature, or for a number the value itself."""
    if feature.name not in path.sites:
        raise unknown("site", feature.name, [*path.sites, *path.unread])
    value, size = path.sites[feature.name].reshape(-1), len(feature.values)
    if feature.number:
        if len(value) not in (1, len(path.particles)) or not value.isfinite().all():
            raise InputError(
                f"The site {feature.name!r} is a feature, so it must hold one finite number, not "
                f"{checks.brief(value.tolist())}."
            )
        return value.double().expand(len(path.particles))
    code = value.long()
    if len(code) == 1:
        valid = value.item() in range(size)
    else:
        wrong = (code != value) | (code < 0) | (code >= size)
        valid = len(code) == len(path.particles) and not wrong.any()
    if not valid:
        raise InputError(
            f"The site {feature.name!r} is a feature with {size} values, so it must hold one "
            f"whole number from 0 to {size - 1}, not {checks.brief(value.tolist())}."
        )
    return code.expand(len(path.particles))
