"""pgmpy: for each feature, one query for its joint with the whole utterance."""

import itertools

import job
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteMarkovNetwork


def joints(k, channel):
    """P(feature, utterance) as `[feature, value, utterance]`."""
    truths, said = [f"x{i}" for i in range(k)], [f"u{i}" for i in range(k)]
    network = DiscreteMarkovNetwork(
        [*itertools.combinations(truths, 2), *zip(truths, said, strict=True)]
    )
    network.add_factors(DiscreteFactor(truths, [2] * k, job.prior_table(k)))
    for pair in zip(truths, said, strict=True):
        network.add_factors(DiscreteFactor(list(pair), [2, 3], channel))
    engine = VariableElimination(network)
    for name in truths:
        answer = engine.query([name, *said], show_progress=False)
        yield answer.values.transpose([answer.variables.index(v) for v in (name, *said)]).reshape(
            2, -1
        )


job.serve({"sweep": lambda k: (*job.timed(lambda: job.regrets(k, joints), 2), 1)})
