"""The Pyro engine: parallel enumeration and Pyro's own variable elimination."""

import math
import warnings
from collections.abc import Sequence

import pyro
import torch
from pyro.infer import TraceEnum_ELBO, config_enumerate
from torch import Tensor

from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.tensors import zeros
from palter._core.threads import isolated
from palter.inference.engines.engine import Job
from palter.inference.engines.full_table import ExactEngine
from palter.models import programs

_SLOWDOWN = 10
_RUN_SECONDS = 0.01


class PyroEngine(ExactEngine):
    """Runs the programs that `Listener.model` is made of, in a plate of conversations.

    A zero is added to the log density of each state. The gradient of Pyro's log evidence with
    respect to those zeros is the posterior table.
    """

    name = "pyro"

    def seconds(self, job: Job) -> float:
        return _SLOWDOWN * super().seconds(job) + _RUN_SECONDS * job.assumed.cells

    def _width(self, likelihood: Likelihood, turns: int) -> int:
        return likelihood.members

    def _log_joint(self, prior: Joint, turns: Sequence[Turn]) -> Tensor:
        cells = range(turns[0].likelihood.cells)
        return torch.stack([_enumerate(prior, [turn.cell(c) for turn in turns]) for c in cells])


def _enumerate(prior: Joint, turns: Sequence[Turn]) -> Tensor:
    """The log posteriors `[n, state]`, or −inf throughout for an impossible conversation."""
    space, n = prior.space, len(turns[0].said)
    probe = zeros(n, space.size()).requires_grad_()

    @config_enumerate
    def model() -> None:
        with pyro.plate("palter/conversations", n) as conversation:
            states = programs.stack_state(programs.draw_state(prior), space)
            programs.hear(turns, states, programs.draw_member(turns[0].likelihood, states))
            pyro.factor("palter/probe", probe[conversation, space.index(states)])

    with isolated(), torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Encountered")  # the infinite loss of an impossibility
        loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(model, lambda: None)
        (posterior,) = torch.autograd.grad(-loss, probe)
    possible = (posterior.sum(-1, keepdim=True) - 1).abs() < 1e-6
    return torch.where(possible, posterior.log(), -math.inf)
