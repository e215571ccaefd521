"""The Pyro programs behind every `.model`, and behind `engine="pyro"`.

A feature's site holds the position of its value, so a yes/no feature is 0 or 1. That of a
Gaussian number holds the number. Everything here broadcasts, so that the programs can be enumerated
in parallel and put in plates.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from pyro.ops.provenance import detach_provenance, get_provenance, track_provenance
from torch import Tensor
from torch.nn.functional import pad

from palter._core.errors import ImpossibleUtteranceError
from palter._core.tensors import real
from palter._core.threads import PROCESS_LOCK
from palter.states.features import Feature, FeatureSpace, Scope
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.networks import Conditional
from palter.states.joints.normal import NormalJoint
from palter.states.likelihoods.likelihood import Likelihood, Turn


def draw_network(space: FeatureSpace, network: Sequence[Conditional]) -> dict[str, Tensor]:
    """Sample one site for each feature, given the sites of its parents."""
    values: dict[int, Tensor] = {}
    for position, parents, logits in network:
        row = torch.tensor(0)
        for parent in parents:
            value = values[parent]  # which is a plain number if the user conditioned on one
            value = value if torch.is_tensor(value) else torch.tensor(value)
            row = row * space.shape[parent] + value.long()
        values[position] = pyro.sample(space[position].name, dist.Categorical(logits=logits[row]))
    return {name: values[position] for name, position in space.names.items()}


def draw_mixture(joint: MixtureJoint, site: str) -> dict[str, Tensor]:
    """Sample a member at `site`, if there is any choice, and then each feature given it alone."""
    member = torch.tensor(0)
    if len(joint) > 1:
        member = pyro.sample(site, dist.Categorical(logits=joint.log_weights))
    chosen, state = _untracked(torch.as_tensor(member)), {}
    for feature, column in zip(joint.space, joint.columns, strict=True):
        logits = column.members(chosen.reshape(-1)).log_probs().reshape(*chosen.shape, -1)
        logits = depending_on(logits.where(logits.isfinite().any(-1, keepdim=True), 0.0), [member])
        state[feature.name] = pyro.sample(feature.name, dist.Categorical(logits=logits))
    return state


def draw_normals(joint: NormalJoint, stated: Iterable[Any] = ()) -> dict[str, Tensor]:
    """Sample each number given those before it, and hear each `stated` name, value and ε."""
    normals, doubts = joint.latent.on(joint.space), defaultdict[str, dict[float, float]](dict)
    for name, value, epsilon in (*joint.latent.heard, *stated):
        # Chance never draws one number twice, so a number that is repeated is true.
        if epsilon < 1:
            doubts[name][value] = 0.0 if value in doubts[name] else epsilon
    state, noises, root = {}, list[Tensor](), torch.linalg.cholesky(normals.correlation)
    for feature, scale, row in zip(joint.space, normals.scales, root, strict=True):
        numbers, scores = real(feature.numbers), scale.ends[0]
        spread = (numbers[-1] - numbers[0]) / (scores[-1] - scores[0])
        marginal = dist.Normal(numbers[0] - spread * scores[0], spread)
        centre = sum((a * b for a, b in zip(spread * row, noises, strict=False) if a), marginal.loc)
        given = dist.Normal(centre, spread * row[len(noises)])
        state[feature.name] = _draw_number(feature.name, given, marginal, doubts[feature.name])
        noises.append((state[feature.name] - centre) / given.scale)
    return state


def _draw_number(name: str, given: Any, marginal: Any, doubts: Mapping[float, float]) -> Tensor:
    """A number that is `given` by those before it, and was stated as some values, each with an ε.

    The site `said/<name>` holds which of them is true, or one past the last if none is.
    """
    certain = [real(value) for value, epsilon in doubts.items() if not epsilon]
    if len(certain) > 1:
        raise ImpossibleUtteranceError(f"At this epsilon, {name!r} cannot be stated in two ways.")
    if certain or not doubts:
        return pyro.sample(name, given, obs=certain[0] if certain else None)
    odds = pad(1 / real([*doubts.values()]) - 1, (0, 1), value=1.0)
    which = pyro.sample(f"said/{name}", dist.Categorical(odds))
    true, otherwise = which < len(doubts), pyro.sample(f"{name}/otherwise", given)
    value = real([*doubts, 0.0])[which].where(true, otherwise)
    pyro.factor(f"said/{name}/fit", true * (given.log_prob(value) - marginal.log_prob(value)))
    return pyro.deterministic(name, value, event_dim=0)


def nearest(feature: Feature, values: Tensor) -> Tensor:
    """The position of the number's value that is nearest to each of these."""
    numbers = real(feature.numbers)
    cuts, plain = (numbers[1:] + numbers[:-1]) / 2, real(_untracked(values)).detach().contiguous()
    return depending_on(torch.searchsorted(cuts, plain), [values])


def stack_state(state: Mapping[str, Any], space: FeatureSpace) -> Tensor:
    """`[..., feature]` codes, from sites' tensors or from plain values."""
    space.require_all(state, "The state")
    return torch.stack(torch.broadcast_tensors(*(_codes(f, state[f.name]) for f in space)), -1)


def _codes(feature: Feature, value: Any) -> Tensor:
    if not torch.is_tensor(value):
        return torch.tensor(feature.required_code(value, "The state"))
    return nearest(feature, value) if feature.number and value.is_floating_point() else value.long()


def states_behind(
    likelihood: Likelihood, state: Mapping[str, Any], said: Tensor | None = None
) -> Tensor:
    """`stack_state`, such that Pyro's graph links an utterance only to the features that matter.

    A feature matters if it changes the probability of the `[slot]` utterance `said`, or by default
    of any utterance. The others keep their values, so the distribution itself is the same.
    """
    space, matter = likelihood.language.space, set[str]()
    for channel in likelihood.channels:
        if channel.local or space.listable:
            table = channel.whole.lifted
            logs = table.log_probs if said is None else table.log_given(said[None])
            scope: Iterable[int] = _varying(logs.detach(), space, table.scope)
        else:
            scope = channel.state_partition.scope
        matter.update(space[i].name for i in scope)
    sites = {name: v if name in matter else _untracked(v) for name, v in state.items()}
    return stack_state(sites, space)


def _untracked(value: Any) -> Any:
    return detach_provenance(value) if torch.is_tensor(value) else value


def _varying(table: Tensor, space: FeatureSpace, scope: Scope) -> list[int]:
    """The features of `scope` along which a `[..., combination]` table is not constant."""
    grid = detach_provenance(table).reshape(-1, *(space.shape[i] for i in scope))
    first = (grid.narrow(axis, 0, 1) for axis in range(1, grid.dim()))
    return [i for i, at in zip(scope, first, strict=True) if not grid.allclose(at, 0, 1e-12)]


def depending_on(value: Tensor, sites: Iterable[Any]) -> Tensor:
    """`value`, linked in Pyro's graph to sites from which it was worked out in plain Python."""
    return track_provenance(value, get_provenance(list(sites)))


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
        self.likelihood = likelihood.lifted if likelihood.language.space.listable else likelihood
        self.states, self.member = states, member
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


def hear(number: int, turn: Turn, states: Tensor, member: Tensor) -> None:
    """Observe one utterance. ε is a factor, as it is not a distribution over utterances."""
    speech = Speech(turn.likelihood, states, member)
    if turn.likelihood.normalised:
        pyro.sample(f"said/{number}", speech, obs=turn.said)
    else:
        pyro.factor(f"said/{number}", speech.log_prob(turn.said))


@contextmanager
def scratch_parameters(*, copied: bool) -> Iterator[None]:
    """Give Pyro a parameter store that is then thrown away: an empty one, or a copy of its own.

    The store's own `scope` would break a step of SVI that is under way.
    """
    with PROCESS_LOCK:
        before = dict(tables := vars(pyro.get_param_store()))
        tables.update({name: dict(table) if copied else {} for name, table in before.items()})
        try:
            yield
        finally:
            tables.update(before)
