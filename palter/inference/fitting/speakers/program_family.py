"""A family that the user wrote as a Pyro program."""

from collections.abc import Callable
from typing import Any

import torch
from pyro import poutine
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.fingerprint import holds_function
from palter._core.immutable import memoised
from palter._core.tensors import distinct_rows, real, seeded
from palter._core.threads import isolated
from palter.inference.fitting.parameters import LogLikelihood, pick
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites, latent_sites
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary
from palter.states.features import Features
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood, Turn, log_likelihood_in


class OwnFamily(Family):
    """A user's own family, whose `model()` samples parameters and returns their speaker."""

    name, broadcasts = "own", False

    def __init__(
        self,
        features: Features,
        vocabulary: Vocabulary | None,
        model: Callable[[], Speaker],
        raw: bool = False,
    ) -> None:
        self.model = model
        if raw:
            self.raw = True
        with isolated(), seeded(0):
            example = example_speaker(model)
            self._names = tuple(latent_sites(model))
        super().__init__(features, vocabulary or example.vocabulary)

    @property
    def takes_gaps(self) -> bool:  # type: ignore[override]
        return self.raw

    def prior(self) -> Sites:
        nodes = poutine.trace(self.model).get_trace().nodes
        return {name: nodes[name]["value"] for name in self._names}

    def speaker(self, sites: Sites) -> Speaker:
        with isolated():
            return poutine.condition(self.model, data=sites)()

    @memoised
    def table_size(self) -> int:
        if self.raw:
            return self._whole_table_size
        with seeded(0), isolated():
            likelihood = self.speaker(self.prior())._speech(self.language)
            return sum(channel.probs.numel() for channel in likelihood.tables)

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        def scorer(own: Cases) -> Callable[[Sites], Tensor]:
            look = _lookup(own)
            return lambda sites: look(self.speaker(sites)._speech(cases.language))

        return one_at_a_time(cases, scorer)

    def check_gradient(self, total: LogLikelihood) -> None:
        """Refuse a model that turns a parameter into a plain number, and so hides its effect."""
        with seeded(0), isolated(), torch.enable_grad():
            here, there = (
                {name: real(value) for name, value in self.prior().items()} for _ in range(2)
            )
            for name in self._names:

                def along(step: Tensor, name: str = name) -> Tensor:
                    moved = here | {name: here[name] + step * (there[name] - here[name])}
                    return total({k: v[None, None] for k, v in moved.items()})[0]

                step = real(0.5).requires_grad_()
                value = along(step) + 0 * step
                slope = torch.autograd.grad(value, step)[0]
                expected = (along(real(0.501)) - along(real(0.499))) / 0.002
                if (slope - expected).abs() > 0.05 * (expected.abs() + 1):
                    raise InputError(
                        f"The gradient does not reach the site {name!r}. Pass its tensor to the "
                        "speaker as it is: without float(), .item() or NumPy, and not into a "
                        "PyroSpeaker."
                    )


def one_at_a_time(cases: Cases, scorer: Callable[[Cases], LogLikelihood]) -> LogLikelihood:
    """A log likelihood, from a `scorer` that serves one person's cases and one draw at a time."""
    people = {p: (cases.who == p).nonzero()[:, 0] for p in cases.who.unique().tolist()}
    scores = {person: scorer(cases[rows]) for person, rows in people.items()}
    order = torch.cat(list(people.values())).argsort()

    def one(sites: Sites) -> Tensor:
        return torch.cat([score(pick(sites, person)) for person, score in scores.items()])[order]

    def every(sites: Sites) -> Tensor:
        return torch.stack([one(pick(sites, i)) for i in range(len(next(iter(sites.values()))))])

    return every


def reads_columns(speaker: Speaker, language: Language) -> bool:
    """Whether a speaker of claims may see more of a state than which of those are true."""
    if not language.of_claims or speaker._takes_claims_for_features(language):
        return False
    return holds_function(speaker) or speaker._own_space == language.space


def _lookup(cases: Cases) -> Callable[[Likelihood], Tensor]:
    """A function that gives these cases' log likelihoods under any one speaker.

    Unknown states pair an utterance with nearly all states, and then a whole table is quicker.
    """
    (said, which), space = distinct_rows(cases.said), cases.language.space
    if len(said) * space.size() > 2 * len(cases):
        return lambda likelihood: likelihood.log_prob(cases.states, cases.said)[0]
    states, place = space.states(), space.index(cases.states)
    return lambda likelihood: log_likelihood_in([Turn(likelihood, said)], states)[0, which, place]


def example_speaker(model: Callable[[], Any]) -> Speaker:
    """Run a user's family once, to check that it takes no arguments and returns a speaker."""
    if isinstance(model, torch.nn.Module) and not checks.takes(model.forward, 0):
        raise InputError(
            "A network is not yet a speaker. Say what it sees and what it may claim, as in "
            "TorchSpeaker(network, ['rooms', 'price'], claims)."
        )
    if not checks.takes(model, 0):
        raise InputError(
            "A family of your own takes no arguments. It draws parameters with pyro.sample, and "
            "returns a speaker, such as SelfServingSpeaker(prefers=True, lie=lie)."
        )
    with isolated(), seeded(0):
        example = model()
    checks.instance(example, Speaker, "What the family returns")
    return example
