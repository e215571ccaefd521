"""What the "strategic" and "appeal" families share: a softmax over the allowed utterances.

In both, logit(u | s) = score(u) − lie_penalty · distance(u, s). The normaliser of every state is
then a matrix product for each distance, of the scores with a table of where that distance holds.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping

import pandas as pd
import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter._core.tensors import BLOCK, distinct_rows, real, zeros
from palter.inference.fitting.parameters import (
    LogLikelihood,
    per_case,
    weighted_sums,
    with_axis,
)
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.models.priors.prior import Prior
from palter.models.speakers.constraints import Limited, SpeechConstraints, denials_in
from palter.models.speakers.softmax_speaker import ScoresLessLies, lie_sizes
from palter.models.vocabulary import Claims, language_of
from palter.states.features import OMITTED, FeatureSpace
from palter.states.joints.joint import Joint
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.rows import Rows
from palter.states.tables import coding
from palter.states.utterance_set import UtteranceSet

#: About how many different states a listener's prior has, for the size of a speaker's table.
_USUAL_STATES = 2000
_INSTEAD = "Set a lower budget=, or truthful=True, or use fewer claims or rows."


class SoftmaxFamily(Limited, Family):
    """A subclass supplies, besides its `prior` and `speaker`:

    - `_terms` and `_weights`, whose products sum to the score of any utterance of a log;
    - `_scores`, the same for the whole menu, which the normaliser needs.

    It may override `_steps`, and `_normalisers` where it has a quicker way.
    """

    takes_gaps = True

    @abstractmethod
    def _scores(self, sites: Sites) -> Tensor:
        """The score of each utterance of the menu, as `[..., u]`, for sites with those axes."""

    @abstractmethod
    def _terms(self, said: Tensor) -> Tensor:
        """What the weights multiply in the score of each utterance, as `[n, term]`."""

    @abstractmethod
    def _weights(self, sites: Sites) -> Tensor:
        """The `[..., term]` weights, for sites with those axes."""

    @property
    def _steps(self) -> Mapping[int, Tensor]:
        """How far apart the values of some slots are, as for `lie_sizes`."""
        return {}

    @property
    @memoised
    def _spoken(self) -> Language:
        """The language over the user's features, which knows what each claim is about."""
        return language_of(self._given_space, self.vocabulary)

    @property
    def _usable(self) -> Tensor:
        return self._rules.usable(self._spoken)

    @property
    def _menu(self) -> UtteranceSet:
        return self._rules.menu(self._spoken)

    def joint(self, prior: Prior | None, space: FeatureSpace) -> Joint | None:
        """With too many claims to sum over, an empty cell is unknown to the speaker too."""
        too_many = isinstance(self.vocabulary, Claims) and not self._space.fits_table(4)
        return None if too_many else super().joint(prior, space)

    def check(self, cases: Cases, index: pd.Index) -> None:
        require_allowed(self._rules, self._spoken, cases, index)

    def unidentified(self, cases: Cases) -> Iterator[str]:
        lengths = (cases.said != OMITTED).sum(1)
        if not lengths.any():
            yield "every pitch is silence, so nothing shows what the speaker prefers to say"
        elif not self.truthful and not self.language.lies(cases.states, cases.said).any():
            yield (
                "no statement is false, so lie_penalty has a lower bound and no upper one. "
                "Pass truthful=True if the speaker cannot lie"
            )

    def _penalty(self, sites: Sites) -> Tensor:
        """`lie_penalty`, with the sites' leading axes. A truthful speaker's is 0."""
        if self.truthful:
            return zeros(*self._weights(sites).shape[:-1])
        return sites["lie_penalty"]

    def _distances(self, states: Tensor) -> Tensor:
        """How far each `[n, statement]` is from the truth, or infinity if it may not be made."""
        sizes = lie_sizes(self.language, self.truthful, self._steps, states)
        return sizes.where(self._usable, math.inf)

    def _statistics(self, cases: Cases) -> tuple[Tensor, Tensor]:
        """The `[case, term + 1]` terms and distance of each case, and whether it is allowed."""
        made = self.language.made(cases.said)
        distances = self._distances(cases.states).where(made, 0.0).sum(1, keepdim=True)
        allowed = ~torch.stack([*faults(self._rules, self._spoken, cases).values()]).any(0)
        return torch.cat([self._terms(cases.said), distances.nan_to_num(posinf=0)], 1), allowed

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        statistics, allowed = self._statistics(cases)
        pairs, which = distinct_rows(torch.cat([cases.who[:, None], cases.states], 1))
        normalisers, ruled_out = self._normalisers(pairs[:, 0], pairs[:, 1:]), real(allowed).log()

        def score(sites: Sites) -> Tensor:
            weights = torch.cat([self._weights(sites), -self._penalty(sites)[..., None]], -1)
            logits = weighted_sums(weights, cases.who, statistics)
            return logits - normalisers(sites).index_select(1, which) + ruled_out

        return score

    def expectations(self, cases: Cases, prior: Rows, values: Tensor) -> Callable[[Sites], Tensor]:
        """A listener's `[draw, utterance, row]` expectations of `[row, state]` values.

        The `cases` pair each utterance with each of the prior's states. An utterance's own score
        cancels from a belief, which leaves only its distance and each state's normaliser.
        """
        statistics, allowed = self._statistics(cases)
        distances = statistics[:, -1].unique()
        tables = real((statistics[:, -1] == distances[:, None]) & allowed)
        tables = tables.unflatten(1, (-1, len(prior)))
        normalisers = self._normalisers(torch.zeros(len(prior), dtype=torch.long), prior.states)

        def expect(sites: Sites) -> Tensor:
            sites = with_axis(sites, 1)
            shares = (-self._penalty(sites) * distances).exp()
            return prior.reweight(-normalisers(sites)).means_after(tables, shares, values)

        return expect

    def _normalisers(self, who: Tensor, states: Tensor) -> LogLikelihood:
        """ln Σ exp(logit) over the allowed utterances, `[draw, n]`, for each person and state."""
        what = f"Weighing {count(len(self._menu))} utterances in {count(len(states))} states"
        require_memory(len(self._menu) * len(states), what, _INSTEAD)
        found = self._menu.total(self._distances(states).T.float()).T.contiguous()
        distances = real(torch.arange(int(found.nan_to_num(posinf=0).max()) + 1))
        require_memory(len(distances) * found.numel(), what, _INSTEAD)
        tables = real(found == distances.float()[:, None, None])  # [distance, state, utterance]

        def normalisers(sites: Sites) -> Tensor:
            scores, penalty = self._scores(sites), self._penalty(sites)
            peak = scores.detach().amax(-1, keepdim=True)
            weights = (scores - peak).exp()
            if weights.shape[1] == 1:
                sums = (weights[:, 0] @ tables.flatten(0, 1).T).unflatten(1, tables.shape[:2])
            else:
                sums = torch.einsum("dnu,knu->dkn", per_case(weights, who), tables)
            costs = (-per_case(penalty, who)[:, None] * distances[:, None]).exp()
            return (sums * costs).sum(1).clamp(min=1e-300).log() + per_case(peak[..., 0], who)

        return normalisers

    def speech(self, sites: Sites) -> Likelihood:
        totals = functools.partial(self._log_totals, with_axis(sites, 1))
        scores, penalty = self._scores(sites), self._penalty(sites)
        utilities = ScoresLessLies(self._menu, scores, penalty, self._distances)
        return utilities.speech(self.language, log_totals=totals)

    def _log_totals(self, sites: Sites, states: Tensor) -> Tensor:
        blocks = states.split(max(1, 8 * BLOCK // len(self._menu)))
        each = (self._normalisers(torch.zeros(len(b), dtype=torch.long), b)(sites) for b in blocks)
        return torch.cat(list(each), 1)

    def table_size(self) -> int:
        states = min(self._space.size(), _USUAL_STATES)
        return states * self._rules.count_utterances(self._spoken)


def require_allowed(
    rules: SpeechConstraints, spoken: Language, cases: Cases, index: pd.Index
) -> None:
    """Refuse a row of a log that breaks the rules, and name it by `index`."""
    for fault, rows in faults(rules, spoken, cases).items():
        if rows.any():
            where = coding.locate(pd.Series(index=index), rows.numpy())
            said = cases.language.decode(cases.said[rows][0].tolist())
            raise InputError(f"The pitch {said!r} ({where}) {fault}.")


def faults(rules: SpeechConstraints, spoken: Language, cases: Cases) -> dict[str, Tensor]:
    """Which cases break each rule. Features and denials are counted as `spoken` has them."""
    language, filled = cases.language, cases.said != OMITTED
    gap = language.unknown(cases.said, cases.states).any(1) & ~cases.latent
    false = language.lies(cases.states, cases.said).any(1)
    crowded = ~rules.spread(spoken, filled)
    return {
        f"has more statements than budget={rules.budget} allows": ~rules.fits(filled.sum(1)),
        f"says more of one feature than per_feature={rules.per_feature} allows": crowded,
        "makes a false statement, which truthful=True forbids": false & rules.truthful,
        "denies a claim, which denials=False forbids": denies(spoken, cases.said) > rules.denials,
        "speaks of an empty cell. Fill it in, or leave out the statement": gap,
    }


def denies(language: Language, said: Tensor) -> Tensor:
    """Which of `[n, slot]` utterances deny something."""
    return (said == 0)[:, language.statements[0][denials_in(language)]].any(1)
