"""What all speakers share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
import pyro
import torch
from torch import Tensor

from palter._core import checks
from palter._core.calls import memoised_for_call, verb
from palter._core.errors import InputError, listing, warn
from palter._core.immutable import Immutable
from palter._core.values import as_yes_no, meaning
from palter.models import programs
from palter.models.vocabulary import Claims, Vocabulary, language_of
from palter.states.claims.claim import Claim, FeatureClaim
from palter.states.features import Features, FeatureSpace, State
from palter.states.language import Language, Utterance
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.tables import coding


class Sampler(Protocol):
    """All that Monte Carlo needs of a real speaker: a way to draw utterances for states.

    A `Likelihood` is one. Speakers whose table would be too large have their own.
    """

    @property
    def replicas(self) -> Sequence[Self]: ...

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor: ...


class Speaker(Immutable):
    """A distribution over utterances given the state: a real policy, or one that is assumed.

    A subclass must supply:

    - `_likelihood(language)`, its P(utterance | state) in the listener's language. Engines, Monte
      Carlo, `prob` and `model` are all made from it. A channel for each feature lets the fast
      engines serve it, and `Listed` will hold any speaker at all.

    It may also supply `_own_space` if it was written for particular features, `vocabulary` if it
    speaks sentences or claims, and `_sampler` if it can speak where its table would be too large.
    One that was written for yes/no features speaks claims with those labels, at no extra work.

    Example:
        >>> import palter as pt
        >>> speaker = pt.NoisySpeaker(lie=0.25)
        >>> isinstance(speaker, pt.Speaker), round(speaker.prob({"big": False}, {"big": True}), 3)
        (True, 0.25)
    """

    vocabulary: Vocabulary | None = None

    def model(self, state: State, *, features: Features | None = None, turn: int = 0) -> Any:
        """The Pyro program, which samples the site `said/<turn>` and returns the utterance.

        The site holds the position of each stated value or of the sentence, and −1 for an
        omission. For a batch of states those codes are returned. `features` is needed only when
        neither the speaker nor the state shows which values are possible.
        """
        language = self._language_for(state, features)
        states = programs.stack_state(state, language.space)
        likelihood, member = self._draw(language, self._speech(language), states)
        speech = programs.Speech(likelihood, programs.states_behind(likelihood, state), member)
        said = pyro.sample(f"said/{turn}", speech)
        return language.decode(said.tolist()) if said.dim() == 1 else said

    @verb
    def prob(
        self, state: State, utterance: Utterance, *, features: Features | None = None
    ) -> float:
        """P(utterance | state). `features` is as for `model`."""
        language = self._language_for(state, features, new_numbers=True)
        states = language.space.encode(state, gaps=True)
        said = torch.tensor(language.encode(utterance))
        return float(self._bind(language).log_prob(states[None], said[None]).exp())

    @property
    def _own_space(self) -> FeatureSpace | None:
        """The features, if the speaker was written for particular ones."""
        return None

    @abstractmethod
    def _likelihood(self, language: Language) -> Likelihood:
        """P(utterance | state) for all that can be said in this language."""

    @memoised_for_call
    def _bind(self, language: Language) -> Likelihood:
        """The speaker's distribution over the utterances of a listener's language."""
        if self.vocabulary is not None:
            _require_same(self.vocabulary._language(language.space), language)
        if language.of_claims:
            if self._takes_claims_for_features(language):
                return self._likelihood(language.seen).about(language)
            if self.vocabulary is None and self._own_space is not None:
                raise InputError(
                    f"This {type(self).__name__} states {listing(self._own_space.names, 4)}, but "
                    f"the listener hears the claims {listing(language.slots.names, 4)}. Build both "
                    "with one vocabulary=Claims(...)."
                )
        return self._likelihood(language)

    def _takes_claims_for_features(self, language: Language) -> bool:
        """Whether it sees of a state only which claims are true, as if those were its features."""
        own = self._own_space
        if own is None or own.names.keys() != language.slots.names.keys():
            return False
        return self.vocabulary is None or own != language.space

    def _speech(self, language: Language) -> Likelihood:
        """The likelihood of a real speaker, which must sum to 1 over the utterances."""
        likelihood = self._bind(language)
        if not likelihood.normalised:
            raise InputError(
                "ε is only a likelihood, so it cannot speak. For a real speaker who lies at that "
                "rate, use NoisySpeaker(lie=...)."
            )
        return likelihood

    def _sampler(self, language: Language) -> Sampler:
        return self._speech(language)

    def _draw(
        self, language: Language, likelihood: Likelihood, states: Tensor
    ) -> tuple[Likelihood, Tensor]:
        """The Pyro program for who is speaking: a likelihood, and which of its members."""
        return likelihood, programs.draw_member(likelihood, states)

    def _together(self, others: Sequence["Speaker"]) -> "Speaker | None":
        """One speaker for listeners in a batch of cells, of whom this one faces the first.

        The `others` face the rest. It is `None` if each of them must speak by itself.
        """
        return self if all(each == self for each in others) else None

    def _having_heard(self, weights: Tensor) -> "Speaker":
        """The speaker once a listener has given its members these new `[member]` weights."""
        return self

    def _language_for(
        self, state: State, features: Features | None, new_numbers: bool = False
    ) -> Language:
        space = self._own_space if features is None else FeatureSpace.of(features)
        if features is None and isinstance(self.vocabulary, Claims):
            space = self._space_of_claims(self.vocabulary, state)
        if space is None:
            values = checks.mapping(state, "The state", "{'large': True}")
            for name, value in values.items():
                if value.max() > 1 if torch.is_tensor(value) else as_yes_no(value) is None:
                    raise InputError(
                        f"{name!r} is not a yes/no feature, so pass features=prior.features."
                    )
            terse = [n for n, v in values.items() if not torch.is_tensor(v) and len(meaning(v)) < 2]
            if terse:
                warn(
                    f"Took {listing(terse)} for yes/no, though a digit or a letter may be one of "
                    "more values. Write True and False, or pass features=prior.features."
                )
            space = FeatureSpace.of(list(values))
        if new_numbers:
            counts = isinstance(self.vocabulary, Claims)
            space = space.including(coding.numbers_in(state, space), counts)
        return language_of(space, self.vocabulary)

    def _space_of_claims(self, claims: Claims, state: State) -> FeatureSpace | None:
        """Which features a state is of: the truth values of the claims, or those claimed of."""
        names = checks.mapping(state, "The state", "{'large': True}")
        if all(label in names for label in claims):
            return FeatureSpace.of(list(claims)) if len(names) == len(claims) else None
        own = self._own_space
        return None if own is None or list(own.names) == list(claims) else own


def _require_same(spoken: Language, heard: Language) -> None:
    if spoken == heard:
        return
    kind = "claims" if spoken.of_claims or heard.of_claims else "sentences"
    ours, theirs = _meanings(spoken), _meanings(heard)
    if spoken.of_features or ours.keys() != theirs.keys():
        raise InputError(
            f"The speaker and the listener have different {kind}. Give both one vocabulary=."
        )
    space = heard.space
    if space.listable:
        states = space.states()
    else:  # Every value of each feature, beside random values of the others.
        random, size = np.random.default_rng(0), max(*space.shape, 1000)
        states = torch.from_numpy(np.stack([random.permutation(size) % n for n in space.shape], 1))
    pairs = ((claim, theirs[label]) for label, claim in ours.items())
    if not all(a is b or torch.equal(a.index(states), b.index(states)) for a, b in pairs):
        of_claims = kind == "claims"
        cause = "have different claims" if of_claims else "disagree on when a sentence is true"
        raise InputError(f"The speaker and the listener {cause}. Give both one vocabulary=.")


def _meanings(language: Language) -> dict[Any, Claim]:
    """Each claim or sentence by its label. A yes/no feature is the claim that it is so."""
    if language.sentences:
        return dict(zip(language.sentences, language.each[0].claims, strict=True))
    return {
        slot.fillings.name: slot.claim
        or FeatureClaim(language.space, slot.scope[0], slot.truth.table[-1])
        for slot in language.each
    }
