"""Correlated standard normal variables, one behind each feature, and conditioning on their values.

A Gaussian prior and a copula are both of this kind. A stated number is true with probability 1 − ε,
and is otherwise a draw from its own marginal. So after k numbers the posterior is a mixture of
normal distributions, with a component for each set of them that may be the true ones.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.special import log_ndtr, ndtr, ndtri

from palter._core.immutable import PicklesItsFields, memoised_recently
from palter._core.tensors import BLOCK, LOG_TINY, concatenated, finite, padded, real, zeros
from palter.states.features import OMITTED, Feature, FeatureSpace
from palter.states.statistics import Additive, Indicators, Statistic

#: A variable with less variance left than this is known.
_KNOWN = 1e-13
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Scale:
    """How a feature's values lie along its normal variable.

    Between each two of the rising `cuts` the feature has one of the `codes`. A stated value puts
    the variable between its two `[2, value]` `ends`, which are equal if it is known exactly.
    """

    cuts: Tensor
    codes: Tensor
    ends: Tensor

    def codes_at(self, variable: Tensor) -> Tensor:
        """The codes at some values of the variable. An even grid spares most of them a search."""
        steps = 1 << min(11, (variable.numel() // 64).bit_length())  # in each unit from −4 to 4
        below = torch.bucketize(real(torch.arange(-4 * steps, 4 * steps)) / steps, self.cuts)
        below[0], step = 0, (variable * steps).floor_().long().add_(4 * steps)
        places = below.take(step.clamp_(0, len(below) - 1))
        next_cuts = pad(self.cuts, (0, 1), value=math.inf).take(places)
        later = (next_cuts < variable).nonzero(as_tuple=True)
        places[later] = torch.bucketize(variable[later], self.cuts)
        return self.codes.take(places)


@dataclass(frozen=True, eq=False)
class Latent(PicklesItsFields):
    """The variables' correlations, and for each feature's name what gives its `Scale`.

    It is `exact` if each number is its variable, but for a change of units. `heard` holds the name,
    the value and the ε of each number that has been stated already.
    """

    correlation: Tensor
    scales: Mapping[str, Callable[[Feature], Scale]]
    exact: bool
    heard: tuple[tuple[str, float, float], ...] = ()

    @memoised_recently
    def on(self, space: FeatureSpace) -> "Normals":
        """The variables in the order of a space, which may have further numbers."""
        places = {name: i for i, name in enumerate(self.scales)}
        order = [places[name] for name in space.names]
        scales = tuple(self.scales[feature.name](feature) for feature in space)
        return Normals(self, space, self.correlation[order][:, order], scales)


@dataclass(frozen=True, eq=False)
class Normals:
    """A `Latent` over the features of one space."""

    latent: Latent
    space: FeatureSpace
    correlation: Tensor
    scales: tuple[Scale, ...]

    @cached_property
    def ends(self) -> Tensor:
        """The scales' ends as `[2, feature, value]`. A last feature stands for `OMITTED`."""
        each = padded([scale.ends for scale in self.scales], 2, max(self.space.shape))
        return pad(torch.stack(each, 1), (0, 0, 0, 1))

    def codes_at(self, variables: Tensor) -> Tensor:
        """The states at `[..., feature]` values of the variables."""
        columns = zip(self.scales, variables.movedim(-1, 0).contiguous(), strict=True)
        return torch.stack([scale.codes_at(z) for scale, z in columns], -1)

    def given(self, features: Tensor, codes: Tensor, epsilons: Tensor) -> "NormalMixture":
        """The posteriors after `[k, n]` statements with `[cell, k, n or 1]` ε, and any before.

        A conversation with fewer statements has the feature `OMITTED` in the other places.
        """
        for name, value, epsilon in self.latent.heard:
            position = self.space.names[name]
            features = pad(features, (0, 0, 0, 1), value=position)
            codes = pad(codes, (0, 0, 0, 1), value=self.space[position].code(value))
            epsilons = pad(epsilons, (0, 0, 0, 1), value=epsilon)
        # Chance never draws one number twice, so a number that is repeated is true.
        for j in range(1, len(features)):
            same = (features[:j] == features[j]) & (codes[:j] == codes[j]) & (features[j] >= 0)
            if same.any():
                epsilons = epsilons.expand(-1, *features.shape)
                first, second = epsilons[:, :j], epsilons[:, j, None]
                both = first.minimum(second) * (first.maximum(second) == 1)
                epsilons = torch.cat([both.where(same, first), epsilons[:, j:]], 1)
                features = features.clone()
                features[j, same.any(0)] = OMITTED
        return NormalMixture(self, features, codes.clamp(min=0), epsilons)

    @memoised_recently
    def linear(self, statistic: Additive) -> tuple[Tensor, Tensor, list[tuple[int, int, Tensor]]]:
        """A statistic as `[row]` intercepts, `[row, feature]` slopes and steps, if it is `exact`.

        Each term that is not linear in its variable gives its row, its feature and its jumps.
        """
        intercepts, slopes = zeros(statistic.rows), zeros(statistic.rows, len(self.space))
        steps = []
        for position, (rows, values) in statistic.by_feature.items():
            z = self.scales[position].ends[0]
            low, high = (int((z - each).abs().argmin()) for each in (-1, 1))
            slope = (values[:, high] - values[:, low]) / (z[high] - z[low])
            start = values[:, low] - slope * z[low]
            off = (start[:, None] + slope[:, None] * z - values).abs()
            straight = (off <= 1e-10 * (values.abs() + slope.abs()[:, None])).all(1)
            intercepts.index_add_(0, rows, start.where(straight, values[:, 0]))
            slopes[:, position].index_add_(0, rows, slope * straight)
            bent = zip(rows[~straight].tolist(), values[~straight], strict=True)
            steps += [(row, position, each.diff()) for row, each in bent]
        return intercepts, slopes, steps


@dataclass(frozen=True, eq=False)
class NormalMixture:
    """The posteriors after `n` conversations of `k` stated numbers, as `Normals.given` makes them.

    `weights`, `mean` and `normal` are in closed form, and serve only where the `Latent` is exact.
    """

    normals: Normals
    features: Tensor
    codes: Tensor
    epsilons: Tensor

    @cached_property
    def _components(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For each set of true statements, found by adding one statement at a time.

        They are: which are `[component, k]` true; the `[component, k, k, n]` inverse of their
        correlations, with 0 for the others; minus half of its log determinant; and the `[cell,
        component, n]` log probability of that set.
        """
        (k, n), cells = self.features.shape, len(self.epsilons)
        among = pad(self.normals.correlation, (0, 1, 0, 1))[self.features[:, None], self.features]
        true, inverse = zeros(1, k), zeros(1, k, k, n)
        scale, chance = zeros(1, n), zeros(cells, 1, self.epsilons.shape[2])
        for j, epsilon in enumerate(self.epsilons.unbind(1)):
            weights = (inverse * among[j]).sum(2)
            left = 1 - (weights * among[j]).sum(1)
            weights[:, j] = -1
            update = weights[:, None] * (weights / left.clamp(min=_KNOWN)[:, None])[:, :, None]
            shrunk = left.where(left > _KNOWN, math.inf).log() / 2
            if_true = true + real(torch.arange(k) == j), inverse + update, scale - shrunk
            likely = chance + torch.log1p(-epsilon)[:, None]
            if not epsilon.any():
                (true, inverse, scale), chance = if_true, likely
                continue
            true, inverse, scale = concatenated([(true, inverse, scale), if_true])
            chance = torch.cat([chance + epsilon.log()[:, None], likely], 1)
        return true, inverse, scale, chance

    def _at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """For `[k, n, m]` stated variables, the inverses times them, and `[c, n, m]` log densities.

        A density is taken against the product of the marginal densities, which has no units.
        """
        true, inverse, scale, _ = self._components
        pulls = zeros(len(true), *points.shape)
        for column, point in zip(inverse.unbind(2), points, strict=True):
            pulls.addcmul_(column[..., None], point)
        squares = (points * (true[..., None, None] * points - pulls)).sum(1)
        return pulls, scale[..., None] + squares / 2

    @cached_property
    def _exact(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The pulls, the weights as `[cell, c, n or 1]` times `[c, n]`, and the log of their unit.

        The two factors stay apart, so that all cells share the second, unless one might underflow.
        """
        points = self.normals.ends[0][self.features, self.codes][..., None]
        pulls, fits = (each[..., 0] for each in self._at(points))
        chances, unit = self._components[3], finite(fits.amax(0))
        if finite(chances).min() + finite(fits - unit).min() > LOG_TINY:
            return pulls, chances.exp(), (fits - unit).exp_(), unit
        unit = finite((logs := chances + fits).amax(1))
        return pulls, logs.sub_(unit[:, None]).exp_(), torch.ones_like(fits), unit

    @cached_property
    def _total(self) -> Tensor:
        return torch.einsum("ecn,cn->en", *self._exact[1:3])

    @property
    def weights(self) -> Tensor:
        """The probability of each component, as `[cell, component, n]`."""
        return (self._exact[1] * self._exact[2]).div_(self._total[:, None]).nan_to_num_(0.0)

    @property
    def log_total(self) -> Tensor:
        return self._total.log().add_(self._exact[3])

    def _sums(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        """For `[row, feature]` sums of the variables, their covariances with each statement's
        variable, and their means in each component: `[row, k, n]` and `[component, row, n]`."""
        links = pad(slopes @ self.normals.correlation, (0, 1))[:, self.features]
        return links, (self._exact[0][:, None] * links).sum(2)

    def normal(self, position: int) -> tuple[Tensor, Tensor]:
        """One variable's mean and standard deviation in each component, as `[component, n]`."""
        (links,), means = self._sums(real(torch.arange(len(self.normals.space)) == position)[None])
        explained = ((self._components[1] * links).sum(2) * links).sum(1)
        return means[:, 0], (1 - explained).clamp(min=_TINY).sqrt()

    def mixed(self, values: Tensor) -> Tensor:
        """The means `[cell, row, n]` of the components' own `[component, row, n]` means."""
        sums = torch.einsum("ecn,crn->ern", self._exact[1], values * self._exact[2][:, None])
        return sums.div_(self._total[:, None]).nan_to_num_(0.0)

    def mean(self, statistic: Statistic) -> Tensor:
        """The expectations `[cell, row, n]` of a statistic that is a sum over single features."""
        if isinstance(statistic, Indicators):
            mean, spread = self.normal(statistic.position)
            cuts = pad(self.normals.scales[statistic.position].cuts, (1, 0), value=-math.inf)
            above = ndtr((mean[:, None] - cuts[:, None]) / spread[:, None])
            return self.mixed(-pad(above, (0, 0, 0, 1)).diff(dim=1))
        assert isinstance(statistic, Additive)
        intercepts, slopes, steps = self.normals.linear(statistic)
        found = self._sums(slopes)[1] + intercepts[:, None]
        for row, position, jumps in steps:
            (mean, spread), cuts = self.normal(position), self.normals.scales[position].cuts
            for some in jumps.nonzero()[:, 0].split(max(1, BLOCK // mean.numel())):
                above = ndtr((mean[..., None] - cuts[some]) / spread[..., None])
                found[:, row] += above @ jumps[some]
        return self.mixed(found)

    def draws(
        self, uniforms: Tensor, limits: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        """From `[m, feature]` uniforms, `[c, n, m, feature]` states and `[cell, c, n, m]` logs.

        `limits` are `[feature]` signs, and the `[n, feature]` most that a variable times its sign
        can be. Each is then drawn within its limit, given those before it, and the weight gains
        the chance of that (the simulator of Geweke, Hajivassiliou and Keane).
        """
        normals, (true, inverse, _, chance) = self.normals, self._components
        points, high = normals.ends[:, self.features, self.codes, None]
        if not normals.latent.exact:
            within = torch.lerp(ndtr(points), ndtr(high), uniforms.T[self.features])
            points = ndtri(within.clamp(_TINY, 1 - 2**-53))
        pulls, logs = self._at(points)
        links = pad(normals.correlation, (0, 0, 0, 1))[self.features.T]
        means = pulls.permute(0, 2, 3, 1) @ links
        stated = real(self.features.T[..., None] == torch.arange(len(normals.space)))
        known = (true[:, None, :, None] * stated).sum(2)
        left = normals.correlation - links.mT @ inverse.permute(0, 3, 1, 2) @ links
        root = torch.linalg.cholesky_ex(left + torch.diag_embed(known))[0]
        noise = ndtri(uniforms).expand(*known.shape[:2], -1, -1).clone()
        for i in limits[1].isfinite().any(0).nonzero()[:, 0].tolist() if limits else ():
            assert limits is not None
            sign, moved = limits[0][i], noise[..., :i] @ root[..., i, :i, None]
            centre = means[..., i] + moved[..., 0]
            room = (limits[1][:, i, None] - sign * centre) / root[..., i, i, None]
            logs = logs + (inside := log_ndtr(room))
            drawn = ndtri(inside.exp_().mul_(uniforms[:, i]).clamp_(min=_TINY))
            noise[..., i] = sign * drawn.minimum(room)
        states = normals.codes_at(means + noise @ root.mT)
        heard = true[:, None, :, None] * stated * self.codes.T[..., None]
        codes = heard.amax(2) if len(true.T) else known
        states = states.where(known[:, :, None] == 0, codes[:, :, None].long())
        return states, (chance[..., None] + logs).expand(-1, -1, -1, len(uniforms))

    def sample(self, uniforms: Tensor, components: Tensor) -> Tensor:
        """For a single conversation, the variables in some components, as `[m, feature]`."""
        correlation, inverse = self.normals.correlation, self._components[1][..., 0]
        links, found = pad(correlation, (0, 0, 0, 1))[self.features[:, 0]], ndtri(uniforms)
        found = found.clamp_(-9, 9) @ torch.linalg.cholesky(correlation).T
        # Matheron's rule moves a draw from the prior by its distance from what was stated.
        gaps = self.normals.ends[0][self.features, self.codes].T - found[:, self.features[:, 0]]
        for each in components.unique() if len(links) else ():
            found[components == each] += gaps[components == each] @ inverse[each] @ links
        return found
