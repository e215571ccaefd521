"""What listeners may assume of the speaker, and their expectations as a function of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from palter._core.limits import count, require_memory, require_work
from palter._core.tensors import distinct_rows, real
from palter.inference.fitting.parameters import of_one_person
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speakers.softmax_family import SoftmaxFamily
from palter.inference.fitting.speech_log import Cases
from palter.inference.kernels.chooser import Chooser
from palter.inference.kernels.query import InferenceQuery
from palter.inference.kernels.tallies import Tallies, by_false_count, grouped_prior, most_rows
from palter.inference.sampling.density import Sites
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.states.features import OMITTED
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.rows import Rows
from palter.states.statistics import Statistic

#: From `[draw, ...]` parameters to expectations `[draw or 1, utterance, row]`. They are NaN after
#: an utterance that the listener thinks impossible.
Expectations = Callable[[Sites], Tensor]

#: What people are taken to assume: a speaker of some family, a given speaker, or else an ε.
Assumed = Family | Speaker | None

#: About how many numbers a fit works out for each pair of an utterance and a state.
_WORK_A_PAIR = 30_000
#: The logits of ε at which stated numbers are heard.
_STEP = 0.125
_LOGITS = real(torch.arange(-10, 10, _STEP))


def expectations(
    template: Listener, assumes: Assumed, said: Tensor, statistics: Sequence[Statistic]
) -> Expectations:
    """Those of the statistics' rows, after each of the `[utterance, slot]` codes."""
    if isinstance(assumes, Family):
        return _under_family(template, assumes, said, statistics)
    if assumes is not None:
        return fixed_expectations(template.replace(assumes=assumes), said, statistics)
    if template.prior._joint.latent and (said[:, template._language.numbers] != OMITTED).any():
        return _on_a_grid(template, said, statistics)
    tallies = by_false_count(template.prior._joint, template._language, said, statistics)
    false = torch.arange(tallies.masses.shape[1])
    return lambda sites: tallies.means(sites["epsilon"].logit()[:, None, None] * false)


def fixed_expectations(
    listener: Listener, said: Tensor, statistics: Sequence[Statistic]
) -> Expectations:
    """`expectations` for a listener as it is, who has nothing to learn."""
    means = _means(listener, listener._likelihood(), said, statistics)
    return lambda sites: means


def _on_a_grid(template: Listener, said: Tensor, statistics: Sequence[Statistic]) -> Expectations:
    """Interpolated between values of ε, as a number's weight depends on more than its truth."""
    grid = template.replace(epsilon=0.5)._likelihood_at(_LOGITS.sigmoid().tolist())
    means = _means(template, grid, said, statistics)

    def expect(sites: Sites) -> Tensor:
        place = (sites["epsilon"].logit().clamp(*_LOGITS[[0, -2]]) - _LOGITS[0]) / _STEP
        return means[place.long()].lerp(means[place.long() + 1], place.frac()[:, None, None])

    return expect


def _means(
    listener: Listener, assumed: Likelihood, said: Tensor, statistics: Sequence[Statistic]
) -> Tensor:
    job = InferenceQuery(listener.prior._joint, assumed, len(said), statistics=tuple(statistics))
    job = replace(job, prior=Chooser().prior(job))
    blocks = [
        torch.cat([after.fill_impossible(after.mean(each), math.nan) for each in statistics], 1)
        for after in Chooser().condition(job, [Turn(assumed, said)])
    ]
    return torch.cat(blocks, -1).mT


def _under_family(
    template: Listener, family: Family, said: Tensor, statistics: Sequence[Statistic]
) -> Expectations:
    """Over groups of states in which the family makes an utterance as likely."""
    states, probs, values = _states_as_seen(template, family, len(said), statistics)
    heard, state = torch.cartesian_prod(torch.arange(len(said)), torch.arange(len(states))).T
    cases = Cases(family.language, None, torch.zeros_like(heard), states[state], said[heard])
    if isinstance(family, SoftmaxFamily):
        return family.expectations(cases, Rows(states, probs.log()), values)
    examples, like = family.alike(cases)
    groups, group = distinct_rows(torch.stack([heard, like], -1))
    # Each utterance's groups fill a row from the left. The rest of the row has no mass.
    owner = groups[:, 0].contiguous()
    column = torch.arange(len(groups)) - torch.searchsorted(owner, owner)
    example = torch.zeros(len(said), int(column.max()) + 1, dtype=torch.long)
    example[owner, column] = groups[:, 1]
    tallies = Tallies.of(probs, values, column[group].reshape(len(said), -1), example.shape[1])
    score = of_one_person(family.log_likelihood(examples[example.flatten()]))
    return lambda sites: tallies.means(score(sites).unflatten(1, example.shape))


def _states_as_seen(
    template: Listener, family: Family, utterances: int, statistics: Sequence[Statistic]
) -> tuple[Tensor, Tensor, Tensor]:
    """The possible states as a speaker sees them, their probabilities, and the `[row, state]`
    means of the statistics in each.
    """
    prior = template.prior._joint
    language = Language(prior.space) if family.raw else template._language
    size = min(most_rows(prior, language.kinds), language.seen.space.size(), 10**100)
    what = f"Weighing {count(utterances)} different utterances in {count(size)} states"
    instead = "Use fewer features, or speak in a few claims, with vocabulary=Claims([...])."
    width = len(language.seen.space) + len(language.slots) + sum(s.rows for s in statistics)
    require_memory(3 * utterances * size * width, what, instead)
    require_work(_WORK_A_PAIR * utterances * size, what, instead)
    rows, values = grouped_prior(prior, language, statistics)
    heeded = [language.seen.space.position(name) for name in family.language.space.names]
    seen, which = distinct_rows(language.as_seen(rows.states)[:, heeded])
    grouped = Tallies.of(rows.probs, values, which[None], len(seen))
    return seen, grouped.masses[0], grouped.sums[0] / grouped.masses
