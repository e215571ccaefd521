"""The model that `fit_listener` fits: what people assume, who is literal, and how they answer."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor

from palter._core.errors import ImpossibleUtteranceError, InputError, listing
from palter._core.tensors import distinct_rows, seeded, zeros
from palter.inference.fitting.listeners.answers import Subject, topic_of
from palter.inference.fitting.listeners.assumptions import Assumed, expectations, fixed_expectations
from palter.inference.fitting.listeners.responses import Action, Response
from palter.inference.fitting.parameters import LogLikelihood, pick
from palter.inference.fitting.speakers.family import UNIFORM, Family
from palter.inference.fitting.speech_log import tally
from palter.inference.sampling.density import Density, Problem, Sites, unvalidated
from palter.inference.sampling.run import Variable
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Choice, Estimate
from palter.models.listeners.policies import SoftmaxPolicy

SHARE = "literal_share"


@dataclass(frozen=True, eq=False)
class ListenerModel:
    """A prior over parameters, and the likelihood of patterns as `Answers.encode` writes them.

    There is one type of listener, or in a `mixture` two, of which `template` is the second.
    """

    template: Listener
    assumes: Assumed
    #: The response in each column of answers that anyone filled. Column 0 holds the choices.
    responses: Mapping[int, Response]
    bias: bool
    mixture: bool

    @property
    def family(self) -> Family | None:
        return self.assumes if isinstance(self.assumes, Family) else None

    @cached_property
    def priors(self) -> dict[str, Any]:
        """The prior of each parameter but those of what people assume."""
        priors = {each.noise: each.noise_prior() for each in self.responses.values()}
        if self.bias:
            priors |= {each.bias: each.bias_prior() for each in self.responses.values()}
        return priors | ({SHARE: UNIFORM} if self.mixture else {})

    def _assumption(self) -> Sites:
        """The Pyro program that draws the parameters of what people assume."""
        if self.family:
            return self.family.prior()
        return {"epsilon": pyro.sample("epsilon", UNIFORM)} if self.assumes is None else {}

    def _prior(self) -> Sites:
        return self._assumption() | {n: pyro.sample(n, each) for n, each in self.priors.items()}

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        """What a sampler needs: the prior of all the parameters, and this log likelihood."""
        start = {each.noise: each.noise_prior().loc.exp() for each in self.responses.values()}
        if not self.family:
            return Problem(self._prior, log_likelihood, start)
        base = self.family.problem(log_likelihood)
        return replace(base, prior=self._prior, start={**base.start, **start})

    def __post_init__(self) -> None:
        """Refuse two parameters with one name."""
        names = [each.noise for each in self.responses.values() if not each.probability]
        names += {each.noise for each in self.responses.values() if each.probability}
        with unvalidated(), seeded(0):
            names += [*self._assumption(), *self.priors.keys() - set(names)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(
                f"The fit needs the name {listing(twice)} for a parameter of the answers. Rename "
                "that site of your family, or that column of beliefs."
            )

    def split(self, sites: Sites) -> tuple[Sites, Sites]:
        """The parameters of the assumption, and all the others."""
        own = {name: value for name, value in sites.items() if name not in self.priors}
        return own, {name: value for name, value in sites.items() if name in self.priors}

    def centres(self, said: Tensor) -> Callable[[Sites], list[Tensor]]:
        """Each response's `[draw, type, utterance, row]` centres, for `[utterance, slot]` codes."""
        responses = list(self.responses.values())
        statistics = [each.statistic for each in responses]
        types = [expectations(self.template, self.assumes, said, statistics)]
        if self.mixture:
            types.append(fixed_expectations(self.template, said, statistics))

        def centres(sites: Sites) -> list[Tensor]:
            own, others = self.split(sites)
            draws = len(others[responses[0].noise])
            expected = torch.stack([each(own).expand(draws, -1, -1) for each in types], 1)
            parts = expected.split([each.rows for each in statistics], -1)
            return [r.centres(part, others) for r, part in zip(responses, parts, strict=True)]

        self._require_possible(said, centres)
        return centres

    def _require_possible(self, said: Tensor, centres: Callable[[Sites], list[Tensor]]) -> None:
        with unvalidated(), seeded(0), torch.no_grad():
            density = Density(self.problem(lambda sites: zeros(1)))
            tries = density.point(density.problem.start) + torch.randn(3, density.size) / 2
            never = centres(density.values(tries))[0].isnan().any(-1).all(0)
        if never.any():
            kind, utterance = never.nonzero()[0].tolist()
            heard = self.template._language.decode(said[utterance].tolist())
            who = "The literal listener" if kind else "A listener who assumes such a speaker"
            raise ImpossibleUtteranceError(
                f"{who} thinks {heard!r} impossible, so has no belief after it. Allow for lies and "
                "omissions wherever people heard them, or widen the prior."
            )

    def heard(self, patterns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct utterances of some patterns, which of them each has, and its answers."""
        slots = len(self.template._language.slots)
        return *distinct_rows(patterns[:, :slots].long()), patterns[:, slots:]

    def log_likelihood(self, patterns: Tensor) -> LogLikelihood:
        """The log likelihood of each pattern's answers, as `[draw, pattern]`."""
        by_type = self._by_type(patterns)
        return lambda sites: self._mixed(by_type(sites), sites)

    def total(self, patterns: Tensor, place: Tensor, who: Tensor | None) -> LogLikelihood:
        """The log likelihood `[draw]` of all rows, from `[draw, person, ...]` sites."""
        if who is not None:
            each = self.by_person(patterns, place, who)
            return lambda sites: each(sites)[0].sum(1)
        score, counts = self.log_likelihood(patterns), tally(place, len(patterns))
        return lambda sites: score(pick(sites, slice(None), 0)) @ counts

    def by_person(
        self, patterns: Tensor, place: Tensor, who: Tensor
    ) -> Callable[[Sites], tuple[Tensor, Tensor]]:
        """For people who each give several rows, of the patterns `place`, and keep one type.

        From `[draw, person, ...]` sites it gives two log likelihoods: that of all of each person's
        answers, `[draw, person]`, and that of each row given its person's others, `[draw, row]`.
        """
        by_type, people = self._by_type(patterns), int(who.max()) + 1

        def score(sites: Sites) -> tuple[Tensor, Tensor]:
            draws, each = len(next(iter(sites.values()))), max(v.shape[1] for v in sites.values())
            flat = {k: v.expand(draws, each, *v.shape[2:]).flatten(0, 1) for k, v in sites.items()}
            logs = by_type(flat).unflatten(0, (draws, each)).transpose(1, 2)
            rows = logs[:, :, who.clamp(max=each - 1), place]
            totals = zeros(*rows.shape[:2], people).index_add(2, who, rows)
            shared = {name: value[:, 0] for name, value in sites.items()}
            whole = self._mixed(totals, shared)
            return whole, whole[:, who] - self._mixed(totals[:, :, who] - rows, shared)

        return score

    def personal(self, site: str) -> bool:
        """Whether a parameter differs between people: what they assume, and any bias."""
        if site in self.priors:
            return site.endswith("_bias")
        return self.family is None or self.family.personal(site)

    def _mixed(self, logs: Tensor, sites: Sites) -> Tensor:
        """`[draw, type, n]` log likelihoods, summed over the types."""
        if not self.mixture:
            return logs[:, 0]
        return (logs + self._shares(sites).log()[..., None]).logsumexp(1)

    def _by_type(self, patterns: Tensor) -> LogLikelihood:
        """The log likelihood of each pattern's answers, as `[draw, type, pattern]`."""
        said, which, answers = self.heard(patterns)
        centres = self.centres(said)
        rows = [answers[:, column].isfinite().nonzero()[:, 0] for column in self.responses]

        def score(sites: Sites) -> Tensor:
            found = centres(sites)
            logs = zeros(*found[0].shape[:2], len(patterns))
            parts = zip(self.responses.items(), found, rows, strict=True)
            for (column, each), centre, row in parts:
                part = each.log_prob(answers[row, column], centre[:, :, which[row]], sites)
                logs = logs.index_add(2, row, part)
            return logs

        return score

    def means(self, said: Tensor) -> Callable[[Sites], Tensor]:
        """The mean answers of a new person, as `[draw, utterance, label]`."""
        centres = self.centres(said)

        def means(sites: Sites) -> Tensor:
            pairs = zip(self.responses.values(), centres(sites), strict=True)
            by_type = torch.cat([each.mean(centre, sites) for each, centre in pairs], -1)
            return (by_type * self._shares(sites)[..., None, None]).sum(1)

        return means

    def _shares(self, sites: Sites) -> Tensor:
        """How common each type of listener is, as `[draw or 1, type]`."""
        if not self.mixture:
            return zeros(1, 1) + 1
        return torch.stack([1 - sites[SHARE], sites[SHARE]], -1)

    def listener(self, sites: Sites, *, literal: bool = False) -> Listener:
        """The listener that one value of the parameters makes."""
        own, others = self.split(sites)
        if literal:
            listener = self.template
        elif self.assumes is None:
            listener = self.template.replace(epsilon=float(own["epsilon"]))
        else:
            speaker = self.family.speaker(own) if self.family else self.assumes
            listener = self.template.replace(assumes=speaker)
        if "temperature" in others:
            return listener.replace(policy=SoftmaxPolicy(float(others["temperature"])))
        return listener

    def report(self, sites: Sites) -> dict[str, Variable]:
        """The variables that a fit shows for these parameters."""
        own, others = self.split(sites)
        dims = {each.bias: each.dims() for each in self.responses.values()}
        if self.family is None:
            return {name: (values, dims.get(name, {})) for name, values in sites.items()}
        shown = {k: v for k, v in self.family.report(own).items() if k not in self.family.unheard()}
        return shown | {name: (values, dims.get(name, {})) for name, values in others.items()}


def responses_in(
    patterns: np.ndarray, listener: Listener, subjects: Mapping[str, Subject]
) -> dict[int, Response]:
    """The response in each column of answers that some pattern fills."""
    filled = np.isfinite(patterns[:, len(listener._language.slots) :]).any(0)
    if not filled.any():
        raise InputError("Give choices=, beliefs= or both, with at least one answer.")
    responses = {0: _choosing(listener)} if filled[0] else {}
    for column, (name, subject) in enumerate(subjects.items(), 1):
        if filled[column]:
            responses[column] = _stating(listener, name, subject)
    return responses


def _choosing(listener: Listener) -> Response:
    stakes = listener._stakes()
    if isinstance(stakes, Choice):
        return Action.of(stakes)
    assert isinstance(stakes, Estimate)
    scale = stakes.quantity.magnitude or 1.0
    return Response("estimate", stakes.quantity, scale, ["estimate"], origin=stakes.centre)


def _stating(listener: Listener, name: str, subject: Subject) -> Response:
    statistic, probability = topic_of(listener, subject)
    if probability:
        return Response("belief", statistic, 1.0, [name], probability=True)
    spread = math.sqrt(listener.prior._joint.variance(statistic))
    return Response(str(name), statistic, 4 * spread or 1.0, [name])
