"""The "noisy" and "strategic" posteriors by NumPyro's NUTS, tuned as an expert would.

The models see sufficient statistics only, the strategic normaliser is palter's own two matrix
products, and one chain with a dense mass matrix is compiled whole. The job comes on standard input.
"""

import json
import sys
import time
from functools import reduce

import jax
import jax.numpy as jnp
import job
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()
WARMUP = 200


def noisy(states, said, prior):
    stated, lies = (said >= 0).sum(), (said == 1 - states).sum()

    def model():
        lie, omit = (numpyro.sample(name, dist.Uniform()) for name in ("lie", "omit"))
        numpyro.factor(
            "omissions", (said.size - stated) * jnp.log(omit) + stated * jnp.log1p(-omit)
        )
        numpyro.factor("lies", lies * jnp.log(lie) + (stated - lies) * jnp.log1p(-lie))

    return model


def strategic(states, said, prior):
    """The goal is the first feature, and the number of features is even."""
    k = states.shape[1]
    goal, heard = job.states(k)[:, 0], reduce(np.kron, [job.channel(job.CHAIN_EPSILON, 0.5)] * k)
    mean = prior @ goal
    shifts = ((prior * goal) @ heard / (prior @ heard) - mean) / np.sqrt(mean * (1 - mean))
    pushed = shifts[np.ravel_multi_index(said.T + 1, [3] * k)].sum()
    stated, lies = (said >= 0).sum(), (said == 1 - states).sum()
    visits = np.bincount(np.ravel_multi_index(states.T, [2] * k), minlength=2**k)
    false, length = (
        np.log(reduce(np.kron, [np.exp(each)] * (k // 2)))
        for each in ([[0, 0, 1], [0, 1, 0]], [[0, 1, 1]])
    )

    def model():
        push = numpyro.sample("push", dist.Normal(0, 5))
        lie = numpyro.sample("lie_penalty", dist.Normal(0, 10))
        talk = numpyro.sample("length_penalty", dist.Normal(0, 5))
        half = jnp.exp(-lie * false - talk * length)
        totals = half @ jnp.exp(push * shifts).reshape(half.shape[1], -1) @ half.T
        logits = push * pushed - lie * lies - talk * stated
        numpyro.factor("said", logits - jnp.log(totals).ravel() @ visits)

    return model


def budgeted(states, said, prior):
    """Up to two claims. `prior` has the truth of each claim in each sale, and then of the goal."""
    budget, goal = (said >= 0).sum(1).max(), prior[:, -1]

    def statements(table):
        return np.concatenate([table == 0, table == 1], 1).astype(float)

    weights = job.CHAIN_EPSILON + (1 - 2 * job.CHAIN_EPSILON) * statements(prior[:, :-1])
    one = (goal @ weights / weights.sum(0) - goal.mean()) / goal.std()
    two = ((weights.T * goal) @ weights / (weights.T @ weights) - goal.mean()) / goal.std()
    claim = np.arange(len(one)) % states.shape[1]
    pair, made = claim[:, None] < claim, statements(said)
    lengths, lies = made.sum(1), (made * (1 - statements(states))).sum()
    pushed = (made[lengths == 1] @ one).sum() + ((made @ (two * pair)) * made).sum()
    false, visits = np.unique(1 - statements(states), axis=0, return_counts=True)

    def model():
        push = numpyro.sample("push", dist.Normal(0, 5))
        lie = numpyro.sample("lie_penalty", dist.Normal(0, 10))
        talk = numpyro.sample("length_penalty", dist.Normal(0, 5))
        cost = jnp.exp(-talk) * (1 + false * jnp.expm1(-lie))
        totals = 1 + cost @ jnp.exp(push * one)
        if budget == 2:
            totals += ((cost @ (jnp.exp(push * two) * pair)) * cost).sum(1)
        logits = push * pushed - lie * lies - talk * lengths.sum()
        numpyro.factor("said", logits - jnp.log(totals) @ visits)

    return model


if __name__ == "__main__":
    given = json.load(sys.stdin)
    family = {"noisy": noisy, "strategic": strategic, "budgeted": budgeted}[given["family"]]
    model = family(*(np.array(given[name]) for name in ("states", "said", "prior")))

    def run(key):
        kernel = NUTS(model, dense_mass=True)
        chain = MCMC(kernel, num_warmup=WARMUP, num_samples=given["draws"], progress_bar=False)
        chain.run(key)
        return chain.get_samples()

    key, start = jax.random.PRNGKey(0), time.process_time()
    compiled = jax.jit(run).lower(key).compile()
    compiling = time.process_time() - start
    seconds, draws = job.timed(lambda: jax.block_until_ready(compiled(key)), given["repeats"])
    draws = {name: each.tolist() for name, each in draws.items()}
    print(json.dumps({"seconds": seconds, "compiling": compiling, "draws": draws}))
