"""The Pyro kernel: parallel enumeration and Pyro's own variable elimination."""

import math
import warnings
from collections.abc import Iterator, Sequence

import pyro
import torch
from pyro.infer import TraceEnum_ELBO, config_enumerate
from torch import Tensor

from palter._core.tensors import zeros
from palter._core.threads import isolated
from palter.inference.kernels.full_table import TablePosteriors
from palter.inference.kernels.query import Posteriors, in_blocks
from palter.models import programs
from palter.states.joints.joint import Joint
from palter.states.likelihoods.likelihood import Turn


def condition_by_pyro(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    """Run the programs that `Listener.model` is made of, in a plate of conversations.

    A zero is added to the log density of each state. The gradient of Pyro's log evidence with
    respect to those zeros is the posterior table.
    """
    likelihood = turns[0].likelihood
    prior.space.require_table(4 * likelihood.members, "Exact inference")
    for block in in_blocks(turns, likelihood.members * prior.space.size()):
        cells = ([turn.cell(cell) for turn in block] for cell in range(likelihood.cells))
        logs = torch.stack([_enumerate(prior, each) for each in cells])
        yield TablePosteriors(prior, block, device, logs)


def _enumerate(prior: Joint, turns: Sequence[Turn]) -> Tensor:
    """The log posteriors `[n, state]`, or −inf throughout for an impossible conversation."""
    space, n = prior.space, len(turns[0].said)
    probe = zeros(n, space.size()).requires_grad_()

    @config_enumerate
    def model() -> None:
        with pyro.plate("palter/conversations", n) as conversation:
            states = programs.stack_state(programs.draw_network(space, prior.conditionals), space)
            member = programs.draw_member(turns[0].likelihood, states)
            for number, turn in enumerate(turns):
                programs.hear(number, turn, states, member)
            pyro.factor("palter/probe", probe[conversation, space.index(states)])

    with isolated(), torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Encountered")  # the infinite loss of an impossibility
        loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(model, lambda: None)
        (posterior,) = torch.autograd.grad(-loss, probe)
    possible = (posterior.sum(-1, keepdim=True) - 1).abs() < 1e-6
    return torch.where(possible, posterior.log(), -math.inf)
