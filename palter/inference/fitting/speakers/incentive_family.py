"""The family of `StrategicSpeaker`s."""

import math
from collections.abc import Iterable

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.factors import Factor, halves
from palter._algebra.features import OMITTED, FeatureSpace, Scope, unravel
from palter._algebra.tensors import cumulative, draw, real, zeros
from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter.inference.fitting.parameters import LogLikelihood, Variable, per_case
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.incentives import Incentives, Quantity, in_order
from palter.inference.sampling.density import Sites
from palter.inference.strategic_speaker import StrategicSpeaker
from palter.models.listener import Listener
from palter.models.rules import Rules
from palter.models.speakers import Speaker

_SCALES = {"push": 5.0, "lie_penalty": 10.0, "length_penalty": 5.0}
_PRIORS = {name: dist.Normal(real(0.0), real(scale)) for name, scale in _SCALES.items()}


class StrategicFamily(Family):
    """logit(u | s) = push·shift(u) − lie_penalty·distance(s, u) − length_penalty·|u|.

    The shift is in standard deviations of the goal. These three weights are what the data pin
    down, and are normal a priori. The speaker's own parameters are ratios of them.
    """

    name = "strategic"

    def __init__(
        self, listener: Listener, goal: Quantity = None, ordered: Iterable[str] = ()
    ) -> None:
        self._space, self.vocabulary = listener._language.seen.space, listener.vocabulary
        self.listener, self.goal, self.ordered = listener, goal, tuple(ordered)
        if not self._incentives.shifts.abs().max() > 1e-9 * self._incentives.goal.magnitude:
            raise InputError("Nothing that can be said moves this listener's view of the goal.")

    @property
    def _incentives(self) -> Incentives:
        return Incentives.of(
            self.listener, self.goal, in_order(self.listener, self.ordered), Rules(False, None)
        )

    @property
    @memoised
    def _grid(self) -> Tensor:
        """The shifts, with an axis for each slot's options."""
        shape = [size + 1 for size in self.language.slots.shape]
        said = unravel(torch.arange(math.prod(shape)), shape) + OMITTED
        return self._incentives.shifts[self._incentives.menu.find(said)].reshape(shape)

    @property
    def _given_space(self) -> FeatureSpace:
        return self.listener._space

    def _fields(self) -> dict[str, object]:
        return {"listener": self.listener, "goal": self.goal, "ordered": self.ordered}

    def prior(self) -> Sites:
        return {name: pyro.sample(name, prior) for name, prior in _PRIORS.items()}

    def report(self, sites: Sites) -> dict[str, Variable]:
        return super().report(self._parameters(sites) | sites)

    def speaker(self, sites: Sites) -> Speaker:
        given = {name: float(value) for name, value in self._parameters(sites).items()}
        return StrategicSpeaker(self.listener, goal=self.goal, ordered=self.ordered, **given)  # type: ignore[arg-type]

    def _parameters(self, sites: Sites) -> Sites:
        """The arguments of `StrategicSpeaker`, from the three weights that are sampled."""
        rationality = sites["push"].abs() / self._incentives.spread
        return {
            "rationality": rationality,
            "direction": sites["push"].sign(),
            "lie_cost": sites["lie_penalty"] / rationality,
            "length_cost": sites["length_penalty"] / rationality,
        }

    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        """Draw the first half of each utterance, and then the second given the first."""
        left, middle, right, _ = (t[0] for t in self._parts({k: v[None] for k, v in sites.items()}))
        first, second = (self._space.index(cases.states, scope) for scope in self._scopes())
        who, rows = cases.who, torch.arange(len(cases))
        weights = left[who, :, first] * (middle @ right)[who, :, second]
        start = draw(cumulative(weights), rows, uniforms[:, 0])
        end = draw(cumulative(middle[who, start] * right[who, :, second]), rows, uniforms[:, 1])
        return unravel(start * right.shape[1] + end, self._grid.shape) + OMITTED

    def total_log_likelihood(self, cases: Cases, counts: Tensor) -> LogLikelihood:
        """With known states, it needs only each person's sum of each term, and count of states."""
        if cases.latent.any():
            return super().total_log_likelihood(cases, counts)
        sums = {
            name: cases.who.bincount(term * counts) for name, term in self._terms(cases).items()
        }
        places, which = self._places(cases).unique(return_inverse=True)
        visits = which.bincount(counts)

        def total(sites: Sites) -> Tensor:
            logits = sum((sites[name] * each).sum(1) for name, each in sums.items())
            return logits - self._normalisers(sites, places) @ visits

        return total

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        terms, places = self._terms(cases), self._places(cases)

        def score(sites: Sites) -> Tensor:
            logits = sum(per_case(sites[name], cases.who) * term for name, term in terms.items())
            return logits - self._normalisers(sites, places)

        return score

    def _terms(self, cases: Cases) -> Sites:
        """What each weight multiplies in each case's logit."""
        incentives = self._incentives
        return {
            "push": incentives.shifts[incentives.menu.find(cases.said)] / incentives.spread,
            "lie_penalty": -sum(
                (
                    gap.at(cases.states, self._space)[
                        cases.said[:, slot] - OMITTED, torch.arange(len(cases))
                    ]
                    for slot, gap in enumerate(self._gaps())
                ),
                zeros(),
            ),
            "length_penalty": -real((cases.said != OMITTED).sum(-1)),
        }

    def _places(self, cases: Cases) -> Tensor:
        """Each case's place among all pairs of a person and a state."""
        return cases.who * self._space.size() + self._space.index(cases.states)

    def _normalisers(self, sites: Sites, places: Tensor) -> Tensor:
        """ln Σ exp(logit) over the utterances, as `[draw, place]`."""
        left, middle, right, peak = self._parts(sites)
        return ((left.mT @ middle @ right).log() + peak).flatten(1).index_select(1, places)

    def _parts(self, sites: Sites) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Factor exp(logit) into tables over the two halves of the utterance u and the state s.

        exp(logit) = left[u₁, s₁] · middle[u₁, u₂] · right[u₂, s₂] · exp(peak). That makes the
        normalisers of all states two matrix products.
        """
        push, lie, length = (sites[name][..., None, None] for name in _PRIORS)
        left, right = ((lie * gap + length * size).exp() for gap, size in self._costs())
        shifts = self._grid.reshape(left.shape[-2], -1)
        weight = push / self._incentives.spread
        peak = torch.maximum(*(weight.detach() * end for end in shifts.aminmax()))
        return left, (weight * shifts).sub_(peak).exp_(), right, peak

    def _scopes(self) -> tuple[Scope, Scope]:
        """The features on which the truth of each half of an utterance depends."""
        sentences = self.language.sentences
        return ((), self._space.everything) if sentences else halves(self._space)

    @memoised
    def _gaps(self) -> list[Factor]:
        """For each slot, the distance of each option from the truth: `[option, combination]`."""
        pairs = zip(self.language.each, self._incentives.steps, strict=True)
        tables = ((s.truth.scope, ~s.truth.table if steps is None else steps) for s, steps in pairs)
        return [Factor(scope, pad(real(table), (0, 0, 1, 0))) for scope, table in tables]

    @memoised
    def _costs(self) -> list[tuple[Tensor, Tensor]]:
        """For each half of an utterance, its distance from the truth and its length, both negated.

        They are `[option, combination]` and `[option, 1]`.
        """
        costs = []
        for slots in halves(self.language.slots):
            distance, length = zeros(1, 1), zeros(1)
            for slot in slots:
                gap = self._gaps()[slot].table
                distance = (distance[:, None, :, None] + gap[:, None]).flatten(2).flatten(0, 1)
                length = (length[:, None] + (torch.arange(len(gap)) > 0)).flatten()
            costs.append((-distance, -length[:, None]))
        return costs
