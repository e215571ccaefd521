"""The model that `fit_listener` fits: what people assume, who is literal, and how they answer."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyro
import torch
from torch import Tensor

from palter._algebra.tensors import distinct_rows, seeded, zeros
from palter._core.errors import ImpossibleUtteranceError, InputError, listing
from palter.inference.fitting.listeners.answers import Subject, topic_of
from palter.inference.fitting.listeners.assumptions import Assumption, Known, UnknownSpeaker
from palter.inference.fitting.listeners.responses import Action, Probability, Quantity, Response
from palter.inference.fitting.parameters import LogLikelihood, Variable
from palter.inference.fitting.speakers.count_families import UNIFORM
from palter.inference.fitting.speakers.family import Family
from palter.inference.sampling.density import Density, Problem, Sites, latent_sites, unvalidated
from palter.models.listener import Listener
from palter.models.policies import SoftmaxPolicy
from palter.models.speakers import Speaker
from palter.models.stakes import Choice, Estimate

SHARE = "literal_share"


@dataclass(frozen=True, eq=False)
class ListenerModel:
    """A prior over parameters, and the likelihood of patterns as `Answers.encode` writes them.

    There is one type of listener, or with `literal` two, of which that is the second.
    """

    assumption: Assumption
    literal: Known | None
    #: The response in each column of answers that anyone filled. Column 0 holds the choices.
    responses: Mapping[int, Response]
    bias: bool

    @classmethod
    def of(
        cls,
        template: Listener,
        patterns: Tensor,
        assumes: Family | Speaker | None,
        subjects: Mapping[str, Subject],
        *,
        bias: bool,
        mixture: bool,
    ) -> "ListenerModel":
        filled = patterns[:, len(template._language.slots) :].isfinite().any(0).tolist()
        if not any(filled):
            raise InputError("Give choices=, beliefs= or both, with at least one answer.")
        responses = {0: _choosing(template)} if filled[0] else {}
        for column, (name, subject) in enumerate(subjects.items(), 1):
            if filled[column]:
                responses[column] = _stating(template, name, subject)
        literal = Known(template) if mixture else None
        return cls(Assumption.of(template, assumes), literal, responses, bias)

    @cached_property
    def priors(self) -> dict[str, Any]:
        """The prior of each parameter that is not the assumption's."""
        priors = {each.noise: each.noise_prior() for each in self.responses.values()}
        if self.bias:
            priors |= {each.bias: each.bias_prior() for each in self.responses.values()}
        return priors | ({SHARE: UNIFORM} if self.literal else {})

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        """What a sampler needs: the prior of all the parameters, and this log likelihood."""
        base = self.assumption.problem(log_likelihood)

        def prior() -> Sites:
            return base.prior() | {n: pyro.sample(n, each) for n, each in self.priors.items()}

        medians = {each.noise: each.noise_prior().loc.exp() for each in self.responses.values()}
        return replace(base, prior=prior, start={**base.start, **medians})

    def check_names(self) -> None:
        """Refuse two parameters with one name."""
        names = [r.noise for r in self.responses.values() if not isinstance(r, Probability)]
        names += {r.noise for r in self.responses.values() if isinstance(r, Probability)}
        if not isinstance(self.assumption, Known):
            with unvalidated(), seeded(0):
                own = latent_sites(self.assumption.problem(lambda sites: zeros(1)).prior)
            names += [*own, *self.priors.keys() - set(names)]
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
        types = [self.assumption, *([self.literal] if self.literal else [])]
        expectations = [each.expectations(said, statistics) for each in types]

        def centres(sites: Sites) -> list[Tensor]:
            own, others = self.split(sites)
            draws = len(others[responses[0].noise])
            expected = torch.stack([each(own).expand(draws, -1, -1) for each in expectations], 1)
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
            heard = self.assumption.template._language.decode(said[utterance].tolist())
            who = "The literal listener" if kind else "A listener who assumes such a speaker"
            raise ImpossibleUtteranceError(
                f"{who} thinks {heard!r} impossible, so has no belief after it. Allow for lies and "
                "omissions wherever people heard them, or widen the prior."
            )

    def heard(self, patterns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct utterances of some patterns, which of them each has, and its answers."""
        slots = len(self.assumption.template._language.slots)
        return *distinct_rows(patterns[:, :slots].long()), patterns[:, slots:]

    def log_likelihood(self, patterns: Tensor) -> LogLikelihood:
        """The log likelihood of each pattern's answers, as `[draw, pattern]`."""
        by_type = self._by_type(patterns)
        return lambda sites: self._mixed(by_type(sites), sites)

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
        return not isinstance(self.assumption, UnknownSpeaker) or self.assumption.family.personal(
            site
        )

    def _mixed(self, logs: Tensor, sites: Sites) -> Tensor:
        """`[draw, type, n]` log likelihoods, summed over the types."""
        if self.literal is None:
            return logs[:, 0]
        return (logs + self._shares(sites).log()[..., None]).logsumexp(1)

    def _by_type(self, patterns: Tensor) -> LogLikelihood:
        """The log likelihood of each pattern's answers, as `[draw, type, pattern]`."""
        said, which, answers = self.heard(patterns)
        centres = self.centres(said)
        rows = [answers[:, column].isfinite().nonzero()[:, 0] for column in self.responses]

        def score(sites: Sites) -> Tensor:
            others, found = self.split(sites)[1], centres(sites)
            logs = zeros(*found[0].shape[:2], len(patterns))
            for (column, each), centre, row in zip(
                self.responses.items(), found, rows, strict=True
            ):
                part = each.log_prob(answers[row, column], centre[:, :, which[row]], others)
                logs = logs.index_add(2, row, part)
            return logs

        return score

    def means(self, said: Tensor) -> Callable[[Sites], Tensor]:
        """The mean answers of a new person, as `[draw, utterance, label]`."""
        centres = self.centres(said)

        def means(sites: Sites) -> Tensor:
            others, pairs = (
                self.split(sites)[1],
                zip(self.responses.values(), centres(sites), strict=True),
            )
            by_type = torch.cat([each.mean(centre, others) for each, centre in pairs], -1)
            return (by_type * self._shares(others)[..., None, None]).sum(1)

        return means

    def _shares(self, sites: Sites) -> Tensor:
        """How common each type of listener is, as `[draw or 1, type]`."""
        if self.literal is None:
            return zeros(1, 1) + 1
        return torch.stack([1 - sites[SHARE], sites[SHARE]], -1)

    def listener(self, sites: Sites, *, literal: bool = False) -> Listener:
        """The listener that one value of the parameters makes."""
        own, others = self.split(sites)
        listener = self.assumption.listener(own)
        if literal and self.literal is not None:
            listener = self.literal.template
        if "temperature" in others:
            return listener.replace(policy=SoftmaxPolicy(float(others["temperature"])))
        return listener

    def report(self, sites: Sites) -> dict[str, Variable]:
        """The variables that a fit shows for these parameters."""
        own, others = self.split(sites)
        dims = {each.bias: each.dims() for each in self.responses.values()}
        return self.assumption.report(own) | {k: (v, dims.get(k, {})) for k, v in others.items()}


def _choosing(listener: Listener) -> Response:
    stakes = listener._stakes()
    if isinstance(stakes, Choice):
        return Action.of(stakes)
    assert isinstance(stakes, Estimate)
    scale = stakes.quantity.magnitude or 1.0
    return Quantity("estimate", stakes.quantity, scale, ["estimate"], stakes.centre)


def _stating(listener: Listener, name: str, subject: Subject) -> Response:
    topic = topic_of(listener, subject)
    if topic.probability:
        return Probability("belief", topic.statistic, 1.0, [name])
    spread = math.sqrt(listener.prior._joint.variance(topic.statistic))
    return Quantity(str(name), topic.statistic, 4 * spread or 1.0, [name])
