"""memo: every posterior marginal for a block of utterances, compiled, in float64."""

import sys

import jax
import jax.numpy as jnp
import job
import numpy as np
from memo import memo

jax.config.update("jax_enable_x64", True)
K = int(sys.argv[2])
TAIL = min(K, 5)
States, Said, Features = jnp.arange(2**K), jnp.arange(3**TAIL), jnp.arange(K)
PRIOR, BITS = jnp.array(job.prior_table(K)), jnp.array(job.states(K))


@jax.jit
def weight(s, u, table):
    return PRIOR[s] * table[s, u]


@jax.jit
def bit(s, i):
    return BITS[s, i]


@memo
def marginals[u: Said, i: Features](table: ...):
    listener: knows(u)
    listener: chooses(s in States, wpp=weight(s, u, table))
    return E[bit(listener.s, i)]


def likelihood(channel, block):
    """`[state, utterance]`, for the utterances that start alike."""
    table = jnp.ones((1, 1))
    for i in range(K):
        option = block // 3 ** max(K - TAIL - 1 - i, 0) % 3
        table = jnp.kron(table, channel[:, option, None] if i < K - TAIL else channel)
    return table


@jax.jit
def regrets(block, channels):
    real = likelihood(jnp.array(job.channel(job.LIE, job.OMIT)), block)
    signs = (real.T * PRIOR) @ (2 * BITS - 1)

    def one(channel):
        return ((PRIOR @ BITS - marginals(likelihood(channel, block))) * signs).sum() / K

    return jax.lax.map(one, channels)


def sweep(k):
    channels = jnp.array([job.channel(epsilon, 0.5) for epsilon in job.EPSILONS])
    blocks = 3 ** (k - TAIL)
    done = min(blocks, 27 if k <= 8 else 9)
    seconds, values = job.timed(lambda: sum(np.array(regrets(b, channels)) for b in range(done)), 3)
    return seconds, values, blocks / done


job.serve({"sweep": sweep})
