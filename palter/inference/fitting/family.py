"""What a family of speakers must offer in order to be fitted."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from palter._algebra.features import Features, FeatureSpace
from palter._algebra.utterances import Language
from palter._core.immutable import Immutable, memoised
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Problem, Sites
from palter.models.speakers import Speaker
from palter.models.vocabulary import Vocabulary, language_of

#: Takes sites as `[draw, person, ...]`. A site that all people share has a person axis of 1.
Scorer = Callable[[Sites], Tensor]
#: A reported variable: its values `[..., *dims]`, and the labels along each of those dimensions.
Variable = tuple[Tensor, dict[str, list[Any]]]


class Family(Immutable):
    """A prior over parameters, and the speaker that each value of them makes."""

    name: ClassVar[str]
    #: As for `Problem`.
    peaked: ClassVar[bool] = True
    broadcasts: ClassVar[bool] = True

    def __init__(self, features: Features, vocabulary: Vocabulary | None = None) -> None:
        self._space = FeatureSpace.of(features)
        self.features, self.vocabulary = self._space.as_written(), vocabulary

    @property
    @memoised
    def language(self) -> Language:
        return language_of(self._space, self.vocabulary)

    @abstractmethod
    def prior(self) -> Sites:
        """The Pyro program for the parameters."""

    @abstractmethod
    def speaker(self, sites: Sites) -> Speaker: ...

    @abstractmethod
    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        """Utterances for whole states, from `[person, ...]` sites and `[n, 1 + slot]` uniforms."""

    @abstractmethod
    def _scorer(self, cases: Cases) -> Scorer:
        """`scorer`, for whole states."""

    def scorer(self, cases: Cases) -> Scorer:
        """ln P(said | what is known of the state), as `[draw, case]`."""
        if not cases.latent.any():
            return self._scorer(cases)
        whole, ways, logs = cases.completed()
        score = self._scorer(whole)
        return lambda sites: ways.logsumexp(score(sites) + logs)

    def total(self, cases: Cases, counts: Tensor) -> Scorer:
        """The log likelihood of a log in which the cases have these counts, as `[draw]`."""
        score = self.scorer(cases)
        return lambda sites: score(sites) @ counts

    def problem(self, total: Scorer) -> Problem:
        """The posterior of a single person's parameters."""

        def log_likelihood(sites: Sites) -> Tensor:
            return total({name: value[:, None] for name, value in sites.items()})

        return Problem(self.prior, log_likelihood, self.start(), self.peaked, self.broadcasts)

    def exact(self, cases: Cases, counts: Tensor, n: int) -> Sites | None:
        """`n` independent posterior draws, if the prior is conjugate. One person, whole states."""
        return None

    @property
    def prefers_exact(self) -> bool:
        """Whether NUTS would be impractical."""
        return False

    def start(self) -> Sites:
        """Where to begin the search for the mode."""
        return {}

    def personal(self, site: str) -> bool:
        """Whether a parameter differs between people, under partial pooling."""
        return True

    def report(self, sites: Sites) -> dict[str, Variable]:
        """The posterior variables, for sites with any leading axes."""
        return {name: (value, self.dims(name)) for name, value in sites.items()}

    def dims(self, site: str) -> dict[str, list[Any]]:
        return {}

    def table_size(self) -> int:
        """How many probabilities one of its speakers holds."""
        language = self.language
        return language.space.size() * int(
            torch.tensor(language.slots.shape).add(1).double().prod()
        )


def per_case(values: Tensor, who: Tensor) -> Tensor:
    """From `[draw, person, ...]` to `[draw, case, ...]`, or to a shape that broadcasts to it."""
    return values if values.shape[1] == 1 else values.index_select(1, who)


def pick(sites: Sites, *place: Any) -> Sites:
    """Index the leading axes of every site, of which any of length 1 is broadcast."""
    return {
        name: value[
            tuple(
                0 if n == 1 and isinstance(i, int) else i
                for i, n in zip(place, value.shape, strict=False)
            )
        ]
        for name, value in sites.items()
    }
