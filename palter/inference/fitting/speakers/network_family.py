"""The family of `NeuralSpeaker`s."""

from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor

from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter._core.tensors import zeros
from palter.inference.fitting.parameters import LogLikelihood, pick
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.models.speakers.neural_speaker import (
    PERSONAL,
    UNITS,
    Network,
    NeuralSpeaker,
    network_inputs,
    weight_shapes,
)
from palter.models.speakers.speaker import Speaker

#: Standard deviations a priori. Any other weight has 1.
_SCALES = {"bias": 3.0, "candour": 2.0, "honesty": 5.0}


class NeuralFamily(Family):
    """Independent normal priors on the weights of a `Network`."""

    name, peaked = "neural", False

    @memoised
    def priors(self) -> dict[str, Any]:
        shapes = weight_shapes(self.language).items()
        return {n: dist.Normal(zeros(*s), _SCALES.get(n, 1.0)).to_event(len(s)) for n, s in shapes}

    def table_size(self) -> int:
        return self._whole_table_size

    def personal(self, site: str) -> bool:
        return site in PERSONAL

    def speaker(self, sites: Sites) -> Speaker:
        weights = {name: value.numpy() for name, value in sites.items()}
        return NeuralSpeaker(self._space.as_written(), weights, self.vocabulary)

    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        return self._network(sites, cases).sample(cases.states, uniforms)

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        slots, options = weight_shapes(self.language)["bias"]
        require_memory(
            6 * len(cases) * slots * (UNITS + options),
            f"A network's pass over {count(len(cases))} different rows",
            "Fit a sample of the rows, or use the 'channel' family.",
        )
        inputs = network_inputs(self.language, cases.states)

        def score(sites: Sites) -> Tensor:
            draws = (self._network(pick(sites, i), cases) for i in range(len(sites["bias"])))
            return torch.stack([network.log_prob(inputs, cases.said) for network in draws])

        return score

    def _network(self, sites: Sites, cases: Cases) -> Network:
        """The network with the weights of each case's person. Shared weights are not repeated."""
        weights = {name: each[cases.who if len(each) > 1 else 0] for name, each in sites.items()}
        return Network(self.language, weights)
