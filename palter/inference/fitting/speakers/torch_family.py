"""The family of the `TorchSpeaker`s that share one network and differ in its weights."""

from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import nn

from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, memoised
from palter._core.tensors import real, seeded
from palter._core.threads import isolated
from palter.inference.fitting.parameters import LogLikelihood, with_axis
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speakers.softmax_family import require_allowed
from palter.inference.fitting.speech_log import Cases, Tables
from palter.inference.sampling.density import Problem, Sites
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.torch_speaker import TorchSpeaker, run_network
from palter.states.features import Features, FeatureSpace

#: Standard deviations a priori: of a matrix of weights, and of a bias or any other parameter.
_WEIGHT, _BIAS = 1.0, 3.0
#: About how many numbers a speaker works out for each utterance, to choose how many a fit keeps.
_WORK = 40_000


class TorchFamily(Family):
    """The network's Pyro sites keep their priors, and each plain parameter gets a normal one."""

    name, raw = "torch", True

    def __init__(self, features: Features, template: TorchSpeaker) -> None:
        super().__init__(features, template.vocabulary)
        self.template, network = template, template.network
        named = network.named_parameters() if isinstance(network, nn.Module) else ()
        self._plain = {name: real(v.detach()).clone() for name, v in named if v.requires_grad}

    @classmethod
    def of(
        cls, speaker: TorchSpeaker, tables: Tables, given: Features | None, whole: bool
    ) -> "TorchFamily":
        """The family for a log, in whose columns it finds any input that `given` features lack.

        It keeps the features that the speaker sees or speaks of, or with `whole` all those given.
        """
        seen = [name for name in speaker.inputs if name not in speaker.covariates]
        features = {} if given is None else dict(FeatureSpace.of(given).as_mapping())
        if given is None or not features.keys() >= set(seen):
            listed = {name: values for name in seen if (values := speaker.inputs[name])}
            found = {**tables.columns().as_mapping(), **listed}
            features = {n: v for n, v in found.items() if given is None or n in seen} | features
        space = tables.including_numbers(FeatureSpace.of(features))
        about = speaker.vocabulary._language(space).about().any(0)
        spoken = zip(space, about, strict=True)
        kept = {f.name: f for f, of_it in spoken if whole or of_it or f.name in seen}
        # A category keeps its order, whichever prior the fitted speaker later meets.
        orders = {n: f.values for n, f in kept.items() if n in seen and f.numbers is None}
        inputs = FrozenDict((n, values or orders.get(n)) for n, values in speaker.inputs.items())
        return cls({n: f.values for n, f in kept.items()}, speaker._with(inputs=inputs))

    def _fields(self) -> dict[str, Any]:
        return {"features": self.features, "template": self.template}

    @memoised
    def priors(self) -> dict[str, Any]:
        scales = {name: _WEIGHT if v.dim() > 1 else _BIAS for name, v in self._plain.items()}
        return {n: dist.Normal(0 * v, scales[n]).to_event(v.dim()) for n, v in self._plain.items()}

    def prior(self) -> Sites:
        """A network that has Pyro sites is run on one row, so that it draws them."""
        sites = super().prior()
        return sites | self._drawn(sites) if self._sites() else sites

    def _drawn(self, weights: Sites) -> Sites:
        state = torch.zeros(1, len(self._space), dtype=torch.long)
        with poutine.block(hide_types=["param"] * bool(weights)), poutine.trace() as run:
            run_network(self.template.network, self.template._seen(self._space, state), weights)
        return {name: run.trace.nodes[name]["value"] for name in run.trace.stochastic_nodes}

    @memoised
    def _sites(self) -> Sites:
        """One value of each of the network's own Pyro sites."""
        with isolated(), seeded(0):
            return self._drawn(self._plain)

    def problem(self, log_likelihood: LogLikelihood) -> Problem:
        """A single layer has a peak to find. Any other network is searched from where it stands."""
        layers = sum(each.dim() > 1 for each in self.start().values())
        return Problem(self.prior, log_likelihood, self.start(), layers < 2, not self._sites())

    def start(self) -> Sites:
        return self._plain | {name: real(each) for name, each in self._sites().items()}

    def personal(self, site: str) -> bool:
        return self.start()[site].dim() < 2

    def speaker(self, sites: Sites) -> Speaker:
        """While the sampler takes gradients, the weights stay tensors."""
        weights = {name: v if v.requires_grad else v.numpy() for name, v in sites.items()}
        return self.template._with(weights=FrozenDict(weights))

    def table_size(self) -> int:
        return _WORK * self.template._rules.count_utterances(self.language)

    def check(self, cases: Cases, index: pd.Index) -> None:
        """A sampler would take a fault of the network for a poor proposal, so it shows here."""
        if not self.start():
            raise InputError(
                "The network has nothing to learn. Give a module with parameters that require a "
                "gradient, or draw its weights with pyro.sample."
            )
        require_allowed(self.template._rules, self.language, cases, index)
        with isolated(), torch.no_grad():
            self._given_whole_states(cases[~cases.latent])(with_axis(with_axis(self.start(), 0), 0))
