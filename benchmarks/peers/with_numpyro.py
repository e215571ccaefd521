"""Two hierarchical posteriors by NumPyro's NUTS, whose one chain is compiled whole.

The job comes on standard input.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import job
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.stats import norm
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()
WARMUP, DRAWS = 300, 1000


def listeners(prior, said, who, answers):
    """Each person has an ε, and reports a belief in the first feature."""
    states = job.states(said.shape[1])
    false = ((said[:, None] >= 0) & (said[:, None] != states)).sum(-1)
    # The prior's mass, and that of the first feature, by the number of false statements.
    counts = np.arange(false.max() + 1)
    among = false[..., None] == counts
    mass, yes = (np.einsum("s,nsk->nk", each, among) for each in (prior, prior * states[:, 0]))

    def model():
        epsilon = numpyro.sample("epsilon", dist.Uniform())
        noise = numpyro.sample("belief_noise", dist.LogNormal(np.log(0.1), 1.5))
        spread = numpyro.sample("epsilon_spread", dist.HalfNormal(2.0))
        offsets = numpyro.sample("offsets", dist.Normal().expand([who.max() + 1]))
        weights = jnp.exp((jax.scipy.special.logit(epsilon) + spread * offsets)[who, None] * counts)
        z = (answers - (weights * yes).sum(1) / (weights * mass).sum(1)) / noise
        ends = norm.logcdf(z * (1 - 2 * answers))
        numpyro.factor(
            "answers", jnp.where(answers % 1, norm.logpdf(z) - jnp.log(noise), ends).sum()
        )

    return model


def appeal(true, made):
    """A truthful speaker of up to two statements, each of which has its own appeal."""

    def model():
        mean = numpyro.sample("mean_appeal", dist.Normal(0, 5))
        spread = numpyro.sample("appeal_sd", dist.HalfNormal(2.0))
        appeals = mean + spread * numpyro.sample("offsets", dist.Normal().expand([len(made)]))
        one, squares = true @ jnp.exp(appeals), true @ jnp.exp(2 * appeals)
        numpyro.factor("said", made @ appeals - jnp.log1p(one + (one**2 - squares) / 2).sum())

    return model


if __name__ == "__main__":
    given = {name: np.array(each) for name, each in json.load(sys.stdin).items()}
    model = {"listeners": listeners, "appeal": appeal}[sys.argv[1]](**given)

    def run(key):
        chain = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        chain.run(key)
        return chain.get_samples()

    start = time.process_time()
    draws = jax.block_until_ready(jax.jit(run)(jax.random.PRNGKey(0)))
    draws = {name: each.tolist() for name, each in draws.items() if name != "offsets"}
    print(json.dumps({"seconds": time.process_time() - start, "draws": draws}))
