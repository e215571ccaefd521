"""A speaker whose habits are a small autoregressive network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core.immutable import FrozenDict, memoised
from palter._core.tensors import BLOCK, cumulative, real, zeros
from palter.models.speakers.speaker import Sampler, Speaker
from palter.models.speakers.table_speaker import every_utterance
from palter.models.vocabulary import Vocabulary, language_of
from palter.states.features import OMITTED, Features, FeatureSpace
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel
from palter.states.likelihoods.likelihood import Likelihood

#: Weights by name. Those in `PERSONAL` may have a leading axis with an entry for each case.
Weights = Mapping[str, Tensor]
PERSONAL = ("bias", "honesty")
UNITS = 16


def weight_shapes(language: Language) -> dict[str, tuple[int, ...]]:
    """The shape of each weight of a `Network` that speaks this language."""
    options = (len(language.slots), max(language.slots.shape) + 1)
    return {
        "sees": (sum(language.space.shape), UNITS),
        "recalls": (options[0] - 1, options[1], UNITS),
        "threshold": (UNITS,),
        "says": (*options, UNITS),
        "bias": options,
        "candour": options,
        "honesty": (),
    }


def network_inputs(language: Language, states: Tensor) -> tuple[Tensor, Tensor]:
    """One-hot `[n, value]` states, and which `[slot, n, option]` are true of them."""
    true = zeros(len(language.slots), len(states), max(language.slots.shape) + 1)
    for slot, size in enumerate(language.slots.shape):
        true[slot, :, 1 : 1 + size] = language.true(slot, states).T
    starts = torch.tensor([0, *np.cumsum(language.space.shape)])
    return zeros(len(states), int(starts[-1])).scatter_(1, states + starts[:-1], 1.0), true


@dataclass(frozen=True, eq=False)
class Network:
    """Fills the slots in turn, seeing the state and what it has said so far.

    hidden = tanh(threshold + sees·state + recalls·earlier slots)
    logit(option) = bias + says·hidden + (honesty + candour)·[the option is true]

    It is a `Sampler` that needs no table, so any number of features will do.
    """

    language: Language
    weights: Weights
    replicas: tuple["Network", ...] = ()

    def _start(self, seen: Tensor) -> Tensor:
        """The `[n, unit]` input of the hidden units, before anything is said."""
        return seen @ self.weights["sees"] + self.weights["threshold"]

    def _log_probs(self, inner: Tensor, true: Tensor, slots: slice) -> Tensor:
        """ln P of each `[slot, n, option]` of some slots, from the input of the hidden units."""
        weights = self.weights
        bias = weights["bias"].reshape(-1, *weights["candour"].shape).transpose(0, 1)[slots]
        honesty = weights["honesty"].reshape(1, -1, 1) + weights["candour"][slots, None]
        logits = inner.tanh() @ weights["says"][slots].mT + bias + honesty * true[slots]
        sizes = torch.tensor(self.language.slots.shape)[slots, None, None]
        return logits.masked_fill(torch.arange(true.shape[2]) > sizes, -np.inf).log_softmax(-1)

    def log_prob(self, inputs: tuple[Tensor, Tensor], said: Tensor) -> Tensor:
        """ln P(said | state) as `[n]`, given the `network_inputs` of the states."""
        (seen, true), options = inputs, said.T - OMITTED
        recalled = self.weights["recalls"][torch.arange(len(options) - 1)[:, None], options[:-1]]
        inner = torch.cat([self._start(seen)[None], recalled]).cumsum(0)
        return self._log_probs(inner, true, slice(None)).gather(-1, options[..., None]).sum(0)[:, 0]

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor:
        """Draw `[n, slot]` utterances. An empty cell takes any value, and is not spoken of."""
        random = np.random.default_rng(int(uniforms[0, 0] * 2**52))
        values = torch.from_numpy(random.integers(self.language.space.shape, size=states.shape))
        seen, true = network_inputs(self.language, states.where(states != OMITTED, values))
        inner, said = self._start(seen), torch.empty(len(states), len(true), dtype=torch.long)
        for slot in range(len(true)):
            cdf = cumulative(self._log_probs(inner, true, slice(slot, slot + 1))[0].exp())
            said[:, slot] = (cdf <= uniforms[:, 1 + slot, None]).sum(-1) + OMITTED
            if slot + 1 < len(true):
                inner = inner + self.weights["recalls"][slot, said[:, slot] - OMITTED]
        return said.masked_fill_(self.language.unknown(said, states), OMITTED)

    def table(self, states: Tensor) -> Tensor:
        """`[utterance, state]`, for `every_utterance`. Utterances share the work on their start."""
        seen, true = network_inputs(self.language, states)
        inner, logs = self._start(seen)[None], zeros(1, len(states))  # [start, state, ...]
        for slot, size in enumerate(self.language.slots.shape):
            options = self._log_probs(inner, true, slice(slot, slot + 1))[..., : size + 1]
            logs = (logs[:, None] + options.mT).flatten(0, 1)
            if slot + 1 < len(true):
                recalled = self.weights["recalls"][slot, : size + 1, None]
                inner = (inner[:, None] + recalled).flatten(0, 1)
        return logs.exp()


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
    def _network(self) -> Network:
        weights = {name: real(each) for name, each in self.weights.items()}
        return Network(language_of(self._space, self.vocabulary), weights)

    def _likelihood(self, language: Language) -> Likelihood:
        network = self._network()
        said = every_utterance(network.language)
        blocks = self._space.states().split(max(1, 4 * BLOCK // (UNITS * len(said))))
        table = torch.cat([network.table(states) for states in blocks], 1)
        return Likelihood((Channel.of_table(network.language, said, table).translated(language),))

    def _sampler(self, language: Language) -> Sampler:
        return self._network() if language == self._network().language else self._bind(language)
