"""What a family of speakers must offer in order to be fitted."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from palter._core.immutable import Immutable, memoised
from palter._core.tensors import real, zeros
from palter.inference.fitting.parameters import LogLikelihood, pick, with_axis
from palter.inference.fitting.speech_log import Cases, Tables
from palter.inference.sampling.density import Problem, Sites
from palter.inference.sampling.run import Variable
from palter.models.priors.prior import Prior
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Claims, Vocabulary, language_of
from palter.states.features import Features, FeatureSpace
from palter.states.joints.drawn import listable
from palter.states.joints.joint import Joint
from palter.states.joints.table import TableJoint
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood

#: The prior of a rate. Its log density is 0, and the mask saves working that out.
UNIFORM = dist.Beta(real(1.0), real(1.0)).mask(False)


class Family(Immutable):
    """A kind of speaker with unknown parameters, and a prior over those parameters.

    Parameters travel as sites: a dict of tensors, by name. A subclass must supply:

    - `name`, by which `fit_speaker` and saved files know it.
    - `priors`, a distribution for each parameter, or `prior` if they depend on each other.
    - `speaker`, which turns one posterior draw into a noun that every verb takes.

    The log likelihood comes from `_given_whole_states`, which asks each draw's speaker in turn
    unless a subclass has a quicker way. This class sums it over unknown states, and `pooling`
    shares it between people.

    Where the speaker's own code takes batched parameters, `speech` hands them to it, and a fit's
    draws are then the members of one likelihood.

    With `Claims`, a family that is not `raw` takes the truth of each claim for a yes/no feature, in
    `_space`. With sentences, its features may be just those that the sentences read.
    """

    name: ClassVar[str]
    #: Whether the posterior has a mode that is worth finding. That of a network has not.
    peaked: ClassVar[bool] = True
    #: Whether `prior` still works when every site has a leading axis of draws.
    broadcasts: ClassVar[bool] = True

    #: Whether, with no prior to sum over, an empty cell can stand for what the speaker cannot know.
    takes_gaps = False
    #: Whether its speakers see more of a state than which claims are true. They take gaps too.
    raw = False

    def __init__(self, features: Features, vocabulary: Vocabulary | None = None) -> None:
        self._space = FeatureSpace.of(features)
        self.features, self.vocabulary = self._space.as_written(), vocabulary
        if self._sees_truths:
            self._space = language_of(self._space, vocabulary).seen.space

    @property
    def _sees_truths(self) -> bool:
        return isinstance(self.vocabulary, Claims) and not self.raw

    @property
    def _given_space(self) -> FeatureSpace:
        """The features of the states that users give."""
        return FeatureSpace.of(self.features)

    @property
    @memoised
    def language(self) -> Language:
        """The utterances that the family's speakers can make, and where each is true."""
        return language_of(self._space, None if self._sees_truths else self.vocabulary)

    def cases(self, tables: Tables, prior: Prior | None, who: Tensor | None) -> Cases:
        """A log in the family's own terms. Unknown cells are summed over under `prior`."""
        language = self.language
        if self.raw:  # New rows may have new numbers.
            language = language_of(tables.including_numbers(self._space), self.vocabulary)
        elif isinstance(self.vocabulary, Claims):
            tables = tables.as_claims(self._given_space, self.vocabulary)
        gaps = self.takes_gaps or self.raw
        return tables.cases(language, self.joint(prior, language.space), who, gaps)

    def joint(self, prior: Prior | None, space: FeatureSpace) -> Joint | None:
        """A prior as a distribution over the family's own states, which are those of `space`."""
        if prior is None:
            return None
        if self.raw:  # A prior says nothing of a covariate.
            covered = space.names.keys() == prior._space.names.keys()
            return prior._joint.on(space, "The prior") if covered else None
        if not isinstance(self.vocabulary, Claims):
            unread = [f for f in prior._space if f.name not in space.names]
            if self.vocabulary is None or not unread:
                return prior._joint.on(space, "The prior")
            joint = prior._joint.on(FeatureSpace((*space, *unread)), "The prior")
            return TableJoint.of_table(space, joint.marginal(space.everything).log())
        claims = self.vocabulary._language(prior._space)
        space.require_table(4, "A table of which claims are true", "Use fewer claims.")
        rows = listable(prior._joint, claims.kinds).rows(claims.kinds)
        places = space.index(claims.as_seen(rows.states).clamp(min=0))
        return TableJoint.of_table(space, places.bincount(rows.probs, space.size()).log())

    def priors(self) -> dict[str, Any]:
        """The distribution of each parameter."""
        return {}

    def prior(self) -> Sites:
        """The Pyro program that draws the parameters, and returns them by name."""
        return {name: pyro.sample(name, each) for name, each in self.priors().items()}

    def speech(self, sites: Sites) -> Likelihood | None:
        """One likelihood with an equally likely member for each of the `[member, ...]` parameters.

        `None` means that there is no quicker way to it than to build each `speaker`.
        """
        return None

    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        """Draw what each case's person says in its state, which must be wholly known.

        It takes `[person, ...]` sites and `[case, 1 + slot]` uniforms, and gives `[case, slot]`.
        """
        said = torch.empty_like(cases.said)
        for person in cases.who.unique().tolist():
            rows, own = cases.who == person, pick(sites, person)
            speech = self.speech(with_axis(own, 0)) or self.speaker(own)._speech(self.language)
            said[rows] = speech.sample(cases.states[rows], uniforms[rows])
        return said

    def simulate(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Cases:
        """Draw the cases' unknown cells and then what is said, from `[case, 2 + slot]` uniforms."""
        whole = replace(cases, states=cases.imagined(uniforms[:, 0]))
        return replace(whole, said=self.sample(sites, whole, uniforms[:, 1:]))

    @abstractmethod
    def speaker(self, sites: Sites) -> Speaker:
        """The speaker that one value of the parameters makes."""

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        """The log likelihood `[draw, case]` of each utterance, where the whole state is known."""
        people = {p: (cases.who == p).nonzero()[:, 0] for p in cases.who.unique().tolist()}

        def score(sites: Sites) -> Tensor:
            logs = zeros(len(next(iter(sites.values()))), len(cases))
            for draw, (person, rows) in itertools.product(range(len(logs)), people.items()):
                speech = self.speaker(pick(sites, draw, person))._speech(cases.language)
                logs[draw, rows] = speech.log_prob(cases.states[rows], cases.said[rows])[0]
            return logs

        return score

    def log_likelihood(self, cases: Cases) -> LogLikelihood:
        """The log likelihood `[draw, case]` of each utterance, given what is known of its state."""
        if not cases.latent.any():
            return self._given_whole_states(cases)
        whole, ways, logs = cases.completed()
        score = self._given_whole_states(whole)
        return lambda sites: ways.logsumexp(score(sites) + logs)

    def total_log_likelihood(self, cases: Cases, counts: Tensor) -> LogLikelihood:
        """The log likelihood `[draw]` of a whole log, in which each case occurs `counts` times."""
        score = self.log_likelihood(cases)
        return lambda sites: score(sites) @ counts

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        """What a sampler needs: the family's prior, together with this log likelihood."""
        return Problem(self.prior, log_likelihood, self.start(), self.peaked, self.broadcasts)

    def alike(self, cases: Cases) -> tuple[Cases, Tensor]:
        """Some of these cases of whole states, and for each case the one that is as likely as it
        under all parameters.
        """
        return cases, torch.arange(len(cases))

    def check(self, cases: Cases, index: pd.Index) -> None:
        """Refuse any of a log's rows that breaks the family's rules, and name it by `index`."""

    def unidentified(self, cases: Cases) -> Iterator[str]:
        """What a log of whole states leaves open, and why, each as a phrase for a warning."""
        return iter(())

    def unheard(self) -> tuple[str, ...]:
        """The sites that cancel from every belief of a listener who assumes such a speaker."""
        return ()

    def start(self) -> Sites:
        """Where to begin the search for the mode."""
        return {}

    def personal(self, site: str) -> bool:
        """Whether a parameter differs between people, under partial pooling."""
        return True

    def report(self, sites: Sites) -> dict[str, Variable]:
        """The variables that a fit shows for these parameters, which may have any leading axes."""
        return {name: (value, self.dims(name)) for name, value in sites.items()}

    def dims(self, site: str) -> dict[str, list[Any]]:
        """The labels along each axis of a parameter. Without any, the axes are numbered."""
        return {}

    def table_size(self) -> int:
        """How many probabilities one of its speakers holds. By default, a table for each slot."""
        return sum(size * (size + 1) for size in self.language.slots.shape)

    @property
    def _whole_table_size(self) -> int:
        """The number of pairs of a state and an utterance."""
        return self._space.size() * math.prod(size + 1 for size in self.language.slots.shape)
