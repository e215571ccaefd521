"""A speaker whose habits are a small autoregressive network."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.features import OMITTED, Features, FeatureSpace, has_gaps
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import BLOCK, cumulative, real, zeros
from palter._core.immutable import FrozenDict, memoised
from palter.models.speakers import Sampler, Speaker
from palter.models.table_speaker import every_utterance
from palter.models.vocabulary import Vocabulary, language_of

#: Weights by name. Those in `PERSONAL` may have a leading axis with an entry for each case.
Weights = Mapping[str, Tensor]
PERSONAL = ("bias", "honesty")
UNITS = 16


@dataclass(frozen=True, eq=False)
class Network:
    """Fills the slots in turn, seeing the state and what it has said so far.

    hidden = tanh(threshold + sees·state + recalls·earlier slots)
    logit(option) = bias + says·hidden + (honesty + candour)·[the option is true]
    """

    language: Language

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        options = (len(self.language.slots), max(self.language.slots.shape) + 1)
        return {
            "sees": (sum(self.language.space.shape), UNITS),
            "recalls": (options[0] - 1, options[1], UNITS),
            "threshold": (UNITS,),
            "says": (*options, UNITS),
            "bias": options,
            "candour": options,
            "honesty": (),
        }

    def inputs(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """One-hot `[n, value]` states, and which `[slot, n, option]` are true of them."""
        space = self.language.space
        true = zeros(len(self.language.slots), len(states), self.shapes["bias"][1])
        for slot, size in enumerate(self.language.slots.shape):
            true[slot, :, 1 : 1 + size] = self.language.true(slot, states).T
        starts = torch.tensor([0, *np.cumsum(space.shape)])
        return zeros(len(states), int(starts[-1])).scatter_(1, states + starts[:-1], 1.0), true

    def log_probs(self, weights: Weights, inputs: tuple[Tensor, Tensor], said: Tensor) -> Tensor:
        """ln P of each `[slot, n, option]`, given the earlier slots of `[n, slot]` utterances."""
        states, true = inputs
        earlier = torch.arange(said.shape[1] - 1)[:, None]
        first = states @ weights["sees"] + weights["threshold"]
        recalled = weights["recalls"][earlier, said.T[:-1] - OMITTED]
        hidden = torch.cat([first[None], recalled]).cumsum(0).tanh()
        bias = weights["bias"].reshape(-1, *self.shapes["bias"]).transpose(0, 1)
        honesty = weights["honesty"].reshape(1, -1, 1) + weights["candour"][:, None]
        logits = hidden @ weights["says"].mT + bias + honesty * true
        return logits.masked_fill(self._padding, -np.inf).log_softmax(-1)

    def log_prob(self, weights: Weights, inputs: tuple[Tensor, Tensor], said: Tensor) -> Tensor:
        """ln P(said | state), as `[n]`."""
        chosen = (said.T - OMITTED)[..., None]
        return self.log_probs(weights, inputs, said).gather(-1, chosen).sum(0)[:, 0]

    def sample(self, weights: Weights, states: Tensor, uniforms: Tensor) -> Tensor:
        """Draw `[n, slot]` utterances from `[n, slot]` uniforms."""
        inputs, said = self.inputs(states), torch.full(uniforms.shape, OMITTED)
        for slot in self.language.slots.everything:
            cdf = cumulative(self.log_probs(weights, inputs, said)[slot].exp())
            said[:, slot] = (cdf <= uniforms[:, slot, None]).sum(-1) + OMITTED
        return said

    def table(self, weights: Weights) -> Tensor:
        """`[utterance, state]`, for `every_utterance`. Utterances share the work on their start."""
        width = self.language.slots.shape
        step = max(1, 4 * BLOCK // (UNITS * int(np.prod([size + 1 for size in width]))))
        return torch.cat([self._columns(weights, s) for s in self._all_states.split(step)]).T

    def _columns(self, weights: Weights, states: Tensor) -> Tensor:
        seen, true = self.inputs(states)
        inner = (seen @ weights["sees"] + weights["threshold"])[:, None]  # [state, start, unit]
        probs = zeros(len(states), 1) + 1
        for slot, size in enumerate(self.language.slots.shape):
            honesty = weights["honesty"] + weights["candour"][slot]
            direct = weights["bias"][slot] + honesty * true[slot, :, None]
            logits = inner.tanh() @ weights["says"][slot].T + direct
            probs = (probs[..., None] * logits[..., : size + 1].softmax(-1)).flatten(1)
            if slot < len(weights["recalls"]):
                inner = (inner[:, :, None] + weights["recalls"][slot, : size + 1]).flatten(1, 2)
        return probs

    @cached_property
    def _all_states(self) -> Tensor:
        return self.language.space.states()

    @cached_property
    def _padding(self) -> Tensor:
        sizes = torch.tensor(self.language.slots.shape)[:, None, None]
        return torch.arange(self.shapes["bias"][1]) > sizes


class NeuralSpeaker(Speaker):
    """One draw from `fit_speaker(family="neural")`."""

    def __init__(
        self,
        features: Features,
        weights: Mapping[str, ArrayLike],
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self._space = FeatureSpace.of(features)
        self.features = self._space.as_written()
        self.weights = FrozenDict({name: np.array(each) for name, each in weights.items()})
        self.vocabulary = vocabulary

    @property
    def _own_space(self) -> FeatureSpace:
        return self._space

    @memoised
    def _speaking(self) -> "_Speaking":
        weights = {name: real(each) for name, each in self.weights.items()}
        return _Speaking(Network(language_of(self._space, self.vocabulary)), weights)

    def _likelihood(self, language: Language) -> Likelihood:
        network, weights = self._speaking().network, self._speaking().weights
        said = every_utterance(network.language)
        channel = Channel.of_table(network.language, said, network.table(weights).contiguous())
        return Likelihood((channel.translated(language),))

    def _sampler(self, language: Language) -> Sampler:
        own = self._speaking()
        return own if language == own.network.language else self._bind(language)


@dataclass(frozen=True, eq=False)
class _Speaking:
    """Draws utterances with no table, so that any number of features will do."""

    network: Network
    weights: Weights
    replicas: tuple["_Speaking", ...] = ()

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor:
        if has_gaps(states):  # An empty cell takes any value, and is then not spoken of.
            language = self.network.language
            random = np.random.default_rng(int(uniforms[0, 0] * 2**52))
            values = torch.from_numpy(random.integers(language.space.shape, size=states.shape))
            said = self.sample(states.where(states != OMITTED, values), uniforms)
            return said.masked_fill_(language.unknown(said, states), OMITTED)
        step = max(1, BLOCK // (UNITS * uniforms.shape[1]))
        parts = zip(states.split(step), uniforms[:, 1:].split(step), strict=True)
        return torch.cat([self.network.sample(self.weights, *part) for part in parts])
