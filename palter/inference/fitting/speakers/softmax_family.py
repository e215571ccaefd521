"""What the "strategic" and "appeal" families share: a softmax over the allowed utterances.

In both, logit(u | s) = score(u) − lie_penalty · distance(u, s). The normaliser of every state is
then a matrix product for each distance, of the scores with a table of where that distance holds.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator

import pandas as pd
import torch
from torch import Tensor

from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED
from palter._algebra.joints.joint import Joint
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood
from palter._algebra.menu import Menu
from palter._algebra.softmax_channel import OnMenu
from palter._algebra.tensors import BLOCK, ByContent, distinct_rows, real, zeros
from palter._core.errors import InputError
from palter._core.immutable import memoised, memoised_recently
from palter._core.limits import count, require_memory
from palter._tables import coding
from palter.inference.fitting.parameters import LogLikelihood, per_case, pick
from palter.inference.fitting.speakers.family import Factored, Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.models.priors import Prior
from palter.models.rules import FORBIDDEN, Rules
from palter.models.vocabulary import Claims, language_of

#: About how many different states a listener's prior has, for the size of a speaker's table.
_USUAL_STATES = 2000
_INSTEAD = "Set a lower budget=, or truthful=True, or use fewer claims or rows."


class SoftmaxFamily(Family):
    """A subclass supplies, besides its `prior` and `speaker`:

    - `_scores`, for the whole menu, which the normaliser needs;
    - `_logits`, for the utterances of a log, which may be had without any menu.

    It may override `_distances`, and `_normalisers` where it has a quicker way.
    """

    takes_gaps = True
    # These count among its fields only where they rule something out.
    budget: int | None = None
    per_feature: int | None = None
    truthful = False

    @abstractmethod
    def _scores(self, sites: Sites) -> Tensor:
        """The score of each utterance of the menu, as `[..., u]`, for sites with those axes."""

    @abstractmethod
    def _logits(self, cases: Cases) -> LogLikelihood:
        """The `[draw, case]` logit of each case's utterance, whether it is allowed or not."""

    @property
    def _rules(self) -> Rules:
        return Rules(self.truthful, self.budget, per_feature=self.per_feature)

    @property
    @memoised
    def _spoken(self) -> Language:
        """The language over the user's features, which knows what each claim is about."""
        return language_of(self._given_space, self.vocabulary)

    @property
    def _menu(self) -> Menu:
        return self._rules.menu(self._spoken)

    def joint(self, prior: Prior | None) -> Joint | None:
        """With too many claims to sum over, an empty cell is unknown to the speaker too."""
        too_many = isinstance(self.vocabulary, Claims) and not self._space.fits_table(4)
        return None if too_many else super().joint(prior)

    def check(self, cases: Cases, index: pd.Index) -> None:
        rules, filled = self._rules, cases.said != OMITTED
        unknown = self.language.unknown(cases.said, cases.states)
        false = self.language.lies(cases.states, cases.said)
        faults = {
            f"has more statements than budget={self.budget} allows": ~rules.fits(filled.sum(1)),
            f"says more of one feature than per_feature={self.per_feature} allows": ~rules.spread(
                self._spoken, filled
            ),
            "makes a false statement, which truthful=True forbids": false.any(1) & self.truthful,
            "speaks of an empty cell. Fill it in, or leave out the statement": unknown.any(1)
            & ~cases.latent,
        }
        for fault, rows in faults.items():
            if rows.any():
                where = coding.locate(pd.Series(index=index), rows.numpy())
                said = self.language.decode(cases.said[rows][0].tolist())
                raise InputError(f"The pitch {said!r} ({where}) {fault}.")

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
        """`lie_penalty`, with the sites' leading axes. A truthful speaker has none."""
        return zeros(1, 1) if self.truthful else sites["lie_penalty"]

    @memoised_recently
    def _distances(self, states: ByContent) -> Callable[..., Tensor]:
        """How far some places of the menu are from the truth, `[u, n]`, or `FORBIDDEN` or more."""
        return self._rules.lies_on(self._menu, self.language, states.tensor)

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        logits, (normalisers, which) = self._logits(cases), self._normalised(cases)
        allowed = self._within_limits(cases.said)
        allowed &= ~(self.language.lies(cases.states, cases.said).any(1) & self.truthful)
        ruled_out = real(allowed).log()
        return lambda sites: logits(sites) - normalisers(sites).index_select(1, which) + ruled_out

    def factored(self, said: Tensor, states: Tensor) -> Factored | None:
        """An utterance's own score cancels, which leaves its distance and the normaliser."""
        if not self._within_limits(said).all():
            return None
        normalisers = self._normalisers(torch.zeros(len(states), dtype=torch.long), states)
        distances, tables = _levels(self._distances(ByContent(states))(self._menu.find(said)))
        return Factored(
            tables, lambda sites: (-normalisers(sites), (-self._penalty(sites) * distances).exp())
        )

    def _within_limits(self, said: Tensor) -> Tensor:
        filled = said != OMITTED
        return self._rules.fits(filled.sum(1)) & self._rules.spread(self._spoken, filled)

    def _normalised(self, cases: Cases) -> tuple[LogLikelihood, Tensor]:
        """The normalisers of the distinct pairs of a person and a state, and each case's pair."""
        pairs, which = distinct_rows(torch.cat([cases.who[:, None], cases.states], 1))
        return self._normalisers(pairs[:, 0], pairs[:, 1:]), which

    def _normalisers(self, who: Tensor, states: Tensor) -> LogLikelihood:
        """ln Σ exp(logit) over the allowed utterances, `[draw, n]`, for each person and state."""
        distances, tables = self._by_distance(ByContent(states))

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

    def _by_distance(self, states: ByContent) -> tuple[Tensor, Tensor]:
        """The distances that occur, and ones where each holds, as `[distance, state, u]`."""
        menu, n = self._menu, len(states.tensor)
        what = f"Weighing {count(len(menu))} utterances in {count(n)} different states"
        require_memory(len(menu) * n, what, _INSTEAD)
        lies, places = self._distances(states), torch.arange(len(menu))
        blocks = torch.arange(n).split(max(1, BLOCK // len(menu)))
        return _levels(torch.cat([lies(places, rows).T.clamp(max=FORBIDDEN) for rows in blocks]))

    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        said = torch.empty_like(cases.said)
        for person in cases.who.unique().tolist():
            rows, own = cases.who == person, {k: v[None] for k, v in pick(sites, person).items()}
            said[rows] = self._speech(own).sample(cases.states[rows], uniforms[rows])
        return said

    def together(self, sites: Sites) -> Likelihood | None:
        return self._speech(sites)

    def _speech(self, sites: Sites) -> Likelihood:
        """One likelihood with an equally likely member for each of the `[draw, ...]` parameters."""
        sites, language = {name: each[:, None] for name, each in sites.items()}, self.language
        scores, draws = self._scores(sites)[:, 0], len(next(iter(sites.values())))
        utilities = functools.partial(self._utilities, scores, self._penalty(sites))
        totals = functools.partial(self._log_totals, sites)
        channel = OnMenu(
            language, self._menu, language.kinds, utilities, 1.0, speakers=draws, log_totals=totals
        )
        return Likelihood((channel,), Factor((), zeros(draws, 1) - math.log(draws)))

    def _utilities(self, scores: Tensor, penalty: Tensor, places: Tensor, states: Tensor) -> Tensor:
        distances = self._distances(ByContent(states))(places)
        found = scores[:, places, None] - penalty[..., None] * real(distances)
        return found.masked_fill_(distances >= FORBIDDEN, -math.inf)

    def _log_totals(self, sites: Sites, states: Tensor) -> Tensor:
        blocks = states.split(max(1, 8 * BLOCK // len(self._menu)))
        each = (self._normalisers(torch.zeros(len(b), dtype=torch.long), b)(sites) for b in blocks)
        return torch.cat(list(each), 1)

    def table_size(self) -> int:
        states = min(self._space.size(), _USUAL_STATES)
        return states * self._rules.count_utterances(self._spoken)


def _levels(distances: Tensor) -> tuple[Tensor, Tensor]:
    """The allowed distances that occur in a table, and for each a table of ones where it holds."""
    levels = distances[distances < FORBIDDEN].bincount().nonzero()[:, 0]
    what = f"Weighing {count(distances.numel())} pairs of an utterance and a state"
    require_memory(len(levels) * distances.numel(), what, _INSTEAD)
    return real(levels), real(distances == levels[:, None, None])
