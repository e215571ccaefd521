"""Pyro enumeration in a plate of utterances.

One backward pass gives every posterior, which is far quicker than the documented
`compute_marginals`. The chain is timed both ways.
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
PLATE, WANTS, BASELINE = 500, 3, 0.55
ENUMERATE = {"enumerate": "parallel"}


def posteriors(model, log_likelihood):
    log_likelihood.requires_grad_()
    loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(
        lambda: model(log_likelihood), lambda: None
    )
    return torch.autograd.grad(-loss, log_likelihood)[0]


class Dense:
    """A site for each feature, and one fused factor."""

    def __init__(self, k, every_reward):
        self.k, self.every_reward = k, every_reward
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
        sign, gain = mass @ (2 * states - 1), states[:, :WANTS].mean(-1) - BASELINE
        for epsilon in job.EPSILONS:
            belief = posteriors(
                self.model, true * np.log1p(-epsilon) + false * np.log(epsilon or 1e-300)
            )
            each = (((prior @ states) - belief @ states) * sign).sum(0)
            if not self.every_reward:
                yield each.mean()
                continue
            changed = (prior @ gain > 1e-12).double() - (belief @ gain > 1e-12).double()
            whole, log = (mass * (prior - belief)).sum(), (mass * (prior / belief).log()).sum()
            yield torch.stack([changed @ mass @ gain, whole, each.mean(), each[:WANTS].mean(), log])


def sweep(k, every_reward=False):
    said, peer = torch.tensor(list(itertools.product([-1, 0, 1], repeat=k))), Dense(k, every_reward)
    some = said if k <= 8 else said[np.random.default_rng(0).choice(len(said), 2 * PLATE, False)]
    blocks = some.split(PLATE if k <= 10 else PLATE // 4)
    seconds, values = job.timed(lambda: sum(torch.stack([*peer.regrets(b)]) for b in blocks), 2)
    return seconds, values.numpy(), len(said) / len(some)


def chain(k, backward=False):
    fields, couplings, truths, said = map(torch.tensor, job.chain(k))
    spins = torch.tensor([-1.0, 1.0])
    weights = torch.tensor(job.channel(job.CHAIN_EPSILON, 0.5)).log().T

    def model(log_likelihood):
        with pyro.plate("utterances", log_likelihood.shape[1]) as row:
            previous = None
            for i in pyro.markov(range(k)):
                x = pyro.sample(f"x{i}", dist.Bernoulli(0.5), infer=ENUMERATE).long()
                pull = fields[i] + (0 if previous is None else couplings[i - 1] * spins[previous])
                pyro.factor(f"f{i}", pull * spins[x] + by_feature[i][row, x])
                previous = x

    def regrets():
        nonlocal by_feature
        heard = weights[torch.cat([said, torch.full((1, k), -1)]).T + 1]
        by_feature = heard.requires_grad_(backward).unbind()
        if backward:
            yes = posteriors(model, heard)[..., 1].T
        else:
            elbo = TraceEnum_ELBO(max_plate_nesting=1)
            found = elbo.compute_marginals(lambda: model(heard), lambda: None)
            yes = torch.stack([found[f"x{i}"].probs for i in range(k)], 1)
        return ((yes[-1] - yes[:-1]) * spins[truths]).mean(1).numpy()

    by_feature = ()
    return *job.timed(regrets, 3), 1


job.serve(
    {
        "sweep": sweep,
        "rewards": lambda k: sweep(k, True),
        "chain": chain,
        "chain_backward": lambda k: chain(k, True),
    }
)
