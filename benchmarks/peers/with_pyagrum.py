"""pyAgrum: each feature's joint with the whole utterance, by its algebra of tensors.

That is quicker than any of its engines, as the features can share most of their eliminations.
"""

import job
import pyagrum as gum

gum.setNumberOfThreads(1)


def tensor(variables, values):
    """pyAgrum's first variable is an array's last axis."""
    made = gum.Tensor()
    for variable in reversed(variables):
        made.add(variable)
    return made.fillWith(values.ravel().tolist())


def all_but_each(table, channels):
    """For each feature in turn, the table with all the others summed out through their channels."""
    if len(channels) == 1:
        yield table
        return
    halves = channels[: len(channels) // 2], channels[len(channels) // 2 :]
    for kept, gone in (halves, halves[::-1]):
        rest = table
        for name, channel in gone:
            rest = (rest * channel).sumOut([name])
        yield from all_but_each(rest, kept)


def joints(k, channel):
    """P(feature, utterance) as `[feature, value, utterance]`."""
    truths = [gum.RangeVariable(f"x{i}", "", 0, 1) for i in range(k)]
    said = [gum.RangeVariable(f"u{i}", "", 0, 2) for i in range(k)]
    channels = [(x.name(), tensor([x, u], channel)) for x, u in zip(truths, said, strict=True)]
    for i, table in enumerate(all_but_each(tensor(truths, job.prior_table(k)), channels)):
        axes, wanted = table.names[::-1], [f"x{i}", *(f"u{j}" for j in range(k) if j != i)]
        others = table.as_nparray().transpose([axes.index(name) for name in wanted])
        yield (others.reshape(2, 3**i, 1, -1) * channel[:, None, :, None]).reshape(2, -1)


job.serve({"sweep": lambda k: (*job.timed(lambda: job.regrets(k, joints), 2), 1)})
