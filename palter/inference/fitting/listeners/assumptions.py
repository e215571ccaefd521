"""What listeners may assume of the speaker, and their expectations as a function of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyro
import torch
from torch import Tensor

from palter._algebra.likelihood import Turn
from palter._algebra.rows import Rows
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import distinct_rows
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory, require_time
from palter.inference.engines.chooser import Chooser
from palter.inference.engines.engine import Job
from palter.inference.engines.tallies import Tallies, by_false_count, grouped_prior, most_rows
from palter.inference.fitting.parameters import LogLikelihood, Variable, of_one_person, one_by_one
from palter.inference.fitting.speakers.count_families import UNIFORM
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Problem, Sites
from palter.inference.sampling.interpolation import interpolated
from palter.models.listener import Listener
from palter.models.speakers import Speaker

#: From `[draw, ...]` parameters to expectations `[draw or 1, utterance, row]`. They are NaN after
#: an utterance that the listener thinks impossible.
Expectations = Callable[[Sites], Tensor]

#: What a fit takes for each pair of an utterance and a state, over all its evaluations.
_SECONDS_A_PAIR = 2e-4
_MOST_KEPT = 4_000_000


@dataclass(frozen=True, eq=False)
class Assumption(ABC):
    """How people with the prior of `template` weigh what they hear, given some parameters.

    A subclass supplies `problem`, the prior of those parameters; `expectations`, which a fit
    evaluates; and `listener`, the noun that has the same expectations.
    """

    template: Listener

    @staticmethod
    def of(template: Listener, assumes: Family | Speaker | None) -> "Assumption":
        if isinstance(assumes, Family):
            return UnknownSpeaker(template, assumes)
        if assumes is None:
            return UnknownEpsilon(template)
        return Known(template.replace(assumes=assumes))

    @abstractmethod
    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        """The prior of the parameters, together with this log likelihood."""

    @abstractmethod
    def expectations(self, said: Tensor, statistics: Sequence[Statistic]) -> Expectations:
        """Those of the statistics' rows, after each of the `[utterance, slot]` codes."""

    @abstractmethod
    def listener(self, sites: Sites) -> Listener:
        """The listener that one value of the parameters makes."""

    def report(self, sites: Sites) -> dict[str, Variable]:
        """The variables that a fit shows for these parameters."""
        return {name: (values, {}) for name, values in sites.items()}


class UnknownEpsilon(Assumption):
    """The paper's ε, which is uniform a priori."""

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        return Problem(lambda: {"epsilon": pyro.sample("epsilon", UNIFORM)}, log_likelihood)

    def expectations(self, said: Tensor, statistics: Sequence[Statistic]) -> Expectations:
        tallies = by_false_count(
            self.template.prior._joint, self.template._language, said, statistics
        )
        false = torch.arange(tallies.masses.shape[1])
        return lambda sites: tallies.means(sites["epsilon"].logit()[:, None, None] * false)

    def listener(self, sites: Sites) -> Listener:
        return self.template.replace(epsilon=float(sites["epsilon"]))


class Known(Assumption):
    """Just what `template` assumes, so there is nothing to learn."""

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        return Problem(dict, log_likelihood)

    def expectations(self, said: Tensor, statistics: Sequence[Statistic]) -> Expectations:
        prior, assumed = self.template.prior._joint, self.template._likelihood()
        job = Job(prior, assumed, len(said), statistics=tuple(statistics))
        job = replace(job, prior=Chooser().prior(job))
        blocks = [
            torch.cat([each.fill_impossible(each.mean(s), math.nan) for s in statistics], 1)
            for each in Chooser().condition(job, [Turn(assumed, said)])
        ]
        means = torch.cat(blocks, -1).mT
        return lambda sites: means

    def listener(self, sites: Sites) -> Listener:
        return self.template


@dataclass(frozen=True, eq=False)
class UnknownSpeaker(Assumption):
    """A speaker of some family, with the family's own prior."""

    family: Family

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        return self.family.problem(log_likelihood)

    def expectations(self, said: Tensor, statistics: Sequence[Statistic]) -> Expectations:
        if self.family.broadcasts:
            return self._by_groups(said, statistics)
        heard = tuple(map(tuple, said.tolist()))
        return _draw_by_draw(self.family, self.template, heard, tuple(statistics))

    def _by_groups(self, said: Tensor, statistics: Sequence[Statistic]) -> Expectations:
        """Over groups of states in which the family makes an utterance as likely."""
        states, probs, values = self._seen(len(said), statistics)
        if (factored := self.family.factored(said, states)) is not None:
            prior = Rows(states, probs.log())

            def by_factors(sites: Sites) -> Tensor:
                of_states, shares = factored.factors({k: v[:, None] for k, v in sites.items()})
                return prior.reweight(of_states).means_after(factored.tables, shares, values)

            return by_factors
        heard, state = torch.cartesian_prod(torch.arange(len(said)), torch.arange(len(states))).T
        cases = Cases(
            self.family.language, None, torch.zeros_like(heard), states[state], said[heard]
        )
        examples, like = self.family.alike(cases)
        groups, group = distinct_rows(torch.stack([heard, like], -1))
        # Each utterance's groups fill a row from the left. The rest of the row has no mass.
        owner = groups[:, 0].contiguous()
        column = torch.arange(len(groups)) - torch.searchsorted(owner, owner)
        example = torch.zeros(len(said), int(column.max()) + 1, dtype=torch.long)
        example[owner, column] = groups[:, 1]
        tallies = Tallies.of(probs, values, column[group].reshape(len(said), -1), example.shape[1])
        score = of_one_person(self.family.log_likelihood(examples))

        def expect(sites: Sites) -> Tensor:
            return tallies.means(
                score(sites).index_select(1, example.flatten()).view(-1, *example.shape)
            )

        return expect

    def _seen(
        self, utterances: int, statistics: Sequence[Statistic]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The possible states as a speaker sees them, their probabilities, and the `[row, state]`
        means of the statistics in each.
        """
        language, prior = self.template._language, self.template.prior._joint
        size = min(most_rows(prior, language.kinds), language.seen.space.size(), 10**100)
        what = f"Weighing {count(utterances)} different utterances in {count(size)} states"
        instead = "Use fewer features, or speak in a few claims, with vocabulary=Claims([...])."
        width = len(language.seen.space) + len(language.slots) + sum(s.rows for s in statistics)
        require_memory(3 * utterances * size * width, what, instead)
        require_time(_SECONDS_A_PAIR * utterances * size, what, instead)
        rows, values = grouped_prior(prior, language, statistics)
        heeded = [language.seen.space.position(name) for name in self.family.language.space.names]
        seen, which = distinct_rows(language.as_seen(rows.states)[:, heeded])
        grouped = Tallies.of(rows.probs, values, which[None], len(seen))
        return seen, grouped.masses[0], grouped.sums[0] / grouped.masses

    def listener(self, sites: Sites) -> Listener:
        return self.template.replace(assumes=self.family.speaker(sites))

    def report(self, sites: Sites) -> dict[str, Variable]:
        unheard = self.family.unheard()
        return {k: v for k, v in self.family.report(sites).items() if k not in unheard}


@memoised
def _draw_by_draw(
    family: Family, template: Listener, said: Any, statistics: tuple[Statistic, ...]
) -> Expectations:
    """Expectations that are kept on the family, where each draw builds a speaker of its own.

    A fit's predictions and its pointwise likelihood come back to the draws that it has weighed.
    """
    expect = UnknownSpeaker(template, family)._by_groups(torch.tensor(said), statistics)
    kept: dict[bytes, Tensor] = {}

    def one(sites: Sites) -> Tensor:
        if any(each.requires_grad for each in sites.values()):
            return expect(sites)
        key = b"".join(sites[name].numpy().tobytes() for name in sorted(sites))
        found = kept[key] if key in kept else expect(sites)
        if len(kept) * (found.numel() + 100) < _MOST_KEPT:
            kept[key] = found
        return found

    return interpolated(lambda sites: torch.cat([one(each) for each in one_by_one(sites)]))
