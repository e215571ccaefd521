"""Pyro enumeration in a plate of utterances.

One backward pass gives every posterior, which is far quicker than the documented
`compute_marginals`.
"""

import itertools

import job
import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import TraceEnum_ELBO

pyro.enable_validation(False)
torch.set_default_dtype(torch.float64)
PLATE = 500
ENUMERATE = {"enumerate": "parallel"}


def posteriors(model, log_likelihood):
    log_likelihood.requires_grad_()
    loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(
        lambda: model(log_likelihood), lambda: None
    )
    return torch.autograd.grad(-loss, log_likelihood)[0]


class Dense:
    """A site for each feature, and one fused factor."""

    def __init__(self, k):
        self.k = k
        self.prior, self.states = torch.tensor(job.prior_table(k)), torch.tensor(job.states(k))

    def model(self, log_likelihood):
        with pyro.plate("utterances", len(log_likelihood)) as row:
            index = 0
            for i in range(self.k):
                index = (
                    2 * index + pyro.sample(f"x{i}", dist.Bernoulli(0.5), infer=ENUMERATE).long()
                )
            pyro.factor("fused", self.prior.log()[index] + log_likelihood[row, index])

    def regrets(self, said):
        """What these utterances add to the expected regrets at each ε."""
        states, prior = self.states, self.prior
        stated = (said >= 0).double().sum(-1, keepdim=True)
        true = (said == 1).double() @ states.T + (said == 0).double() @ (1 - states).T
        false, (omit, right, wrong) = stated - true, np.log(job.channel(job.LIE, job.OMIT)[0])
        mass = prior * (true * right + false * wrong + (self.k - stated) * omit).exp()
        sign = mass @ (2 * states - 1)
        for epsilon in job.EPSILONS:
            belief = posteriors(
                self.model, true * np.log1p(-epsilon) + false * np.log(epsilon or 1e-300)
            )
            yield (((prior @ states) - belief @ states) * sign).sum(0).mean()


def sweep(k):
    said, peer = torch.tensor(list(itertools.product([-1, 0, 1], repeat=k))), Dense(k)
    some = said if k <= 8 else said[np.random.default_rng(0).choice(len(said), 2 * PLATE, False)]
    blocks = some.split(PLATE if k <= 10 else PLATE // 4)
    seconds, values = job.timed(lambda: sum(torch.stack([*peer.regrets(b)]) for b in blocks), 2)
    return seconds, values.numpy(), len(said) / len(some)


job.serve({"sweep": sweep})
