"""The Pyro programs behind every `.model`, and behind `engine="pyro"`.

A feature's site holds the position of its value, so a yes/no feature is 0 or 1. Everything here
broadcasts, so that the programs can be enumerated in parallel and put in plates.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from palter._algebra.features import FeatureSpace
from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood, Turn


def draw_state(joint: Joint) -> dict[str, Tensor]:
    """Sample one site for each feature, by the chain rule."""
    values: dict[int, Tensor] = {}
    for position, given, logits in joint.conditionals:
        row = torch.tensor(0)
        for parent in given:
            row = row * joint.space.shape[parent] + torch.as_tensor(values[parent]).long()
        name = joint.space[position].name
        values[position] = pyro.sample(name, dist.Categorical(logits=logits[row]))
    return {name: values[position] for name, position in joint.space.names.items()}


def stack_state(state: Mapping[str, Any], space: FeatureSpace) -> Tensor:
    """`[..., feature]` codes, from sites' tensors or from plain values."""
    space.require_all(state, "The state")
    columns = (
        value.long()
        if torch.is_tensor(value := state[feature.name])
        else torch.tensor(feature.required_code(value, "The state"))
        for feature in space
    )
    return torch.stack(torch.broadcast_tensors(*columns), -1)


def draw_member(likelihood: Likelihood, states: Tensor) -> Tensor:
    """Sample who is speaking, if there is any choice."""
    if likelihood.members == 1:
        return torch.tensor(0)
    weights = likelihood.weights
    if weights.scope:
        logits = weights.at(states, likelihood.language.space).movedim(0, -1)
    else:
        logits = weights.table[:, 0]
    return pyro.sample("speaker/member", dist.Categorical(logits=logits))


class Speech(dist.TorchDistribution):
    """The distribution of an utterance's `[slot]` codes, given states and members."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = dist.constraints.independent(dist.constraints.integer, 1)

    def __init__(self, likelihood: Likelihood, states: Tensor, member: Tensor) -> None:
        self.likelihood, self.states, self.member = likelihood, states, member
        batch = torch.broadcast_shapes(states.shape[:-1], member.shape)
        super().__init__(batch, torch.Size([len(likelihood.language.slots)]), validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        states = self.states.expand(*shape, -1).reshape(-1, self.states.shape[-1])
        uniforms = torch.rand(len(states), *self.event_shape, dtype=torch.float64)
        said = self.likelihood.member_sample(states, self.member.expand(shape).flatten(), uniforms)
        return said.reshape(*shape, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.likelihood.member_log_prob(self.states, value, self.member)[0]


def hear(turns: Sequence[Turn], states: Tensor, member: Tensor) -> None:
    """Observe a conversation. ε is a factor, as it is not a distribution over utterances."""
    for number, turn in enumerate(turns):
        speech = Speech(turn.likelihood, states, member)
        if turn.likelihood.normalised:
            pyro.sample(f"said/{number}", speech, obs=turn.said)
        else:
            pyro.factor(f"said/{number}", speech.log_prob(turn.said))
