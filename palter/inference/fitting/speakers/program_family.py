"""A family that the user wrote as a Pyro program."""

from collections.abc import Callable
from typing import Any

import torch
from pyro import poutine

from palter._core import checks
from palter._core.errors import InputError
from palter._core.fingerprint import holds_function
from palter._core.immutable import memoised
from palter._core.tensors import seeded
from palter._core.threads import isolated
from palter.inference.fitting.speakers.family import Family
from palter.inference.sampling.density import Sites, latent_sites
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary
from palter.states.features import Features
from palter.states.language import Language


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
        self.raw = raw
        with isolated(), seeded(0):
            self._names = tuple(latent_sites(model))
        super().__init__(features, vocabulary or example_speaker(model).vocabulary)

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


def reads_columns(speaker: Speaker, language: Language) -> bool:
    """Whether a speaker of claims may see more of a state than which of those are true."""
    if not language.of_claims or speaker._takes_claims_for_features(language):
        return False
    return holds_function(speaker) or speaker._own_space == language.space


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
