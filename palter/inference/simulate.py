"""Simulated logs."""

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.calls import verb
from palter._core.limits import count, require_memory
from palter._core.tensors import real
from palter.inference.fitting.priors.row_weights import warn_of_counts_in_world
from palter.models.priors.prior import Prior
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Claims, Vocabulary, language_of, optional_vocabulary
from palter.states.joints.given import GivenRows
from palter.states.joints.joint import Joint
from palter.states.tables import coding
from palter.states.tables.coding import decode_frame
from palter.states.tables.column_features import infer_space


@verb
def simulate(
    world: Prior | pd.DataFrame,
    speaker: Speaker,
    n: int,
    *,
    vocabulary: Vocabulary | None = None,
    seed: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate a log: a table of states, and a table of what was said about each.

    An omission is an empty cell, and sentences are the one column `sentence`.

    Args:
        world: The prior from which the states are drawn, or a table from whose rows they are.
        speaker: Who speaks. A population draws a new speaker for each row.
        n: The number of rows.
        vocabulary: The sentences to speak. By default the speaker's own, if it has any.
        seed: The seed of the random numbers, or `None` for a fresh one.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> states, said = pt.simulate(prior, pt.NoisySpeaker(lie=0.2), 5000)
        >>> round(float((states["big"] != said["big"]).mean()), 1)
        0.2
    """
    checks.instance(speaker, Speaker, "speaker", "Of a fit, give fit.speaker.")
    if not isinstance(world, pd.DataFrame):
        checks.instance(world, Prior, "world", "A table of states will also do.")
    joint = world._joint if isinstance(world, Prior) else _rows_of(world, speaker)
    n, space = checks.whole(n, "n"), joint.space
    require_memory(6 * n * len(space), f"A log of {count(n)} rows", "Simulate fewer at a time.")
    language = language_of(space, optional_vocabulary(vocabulary) or speaker.vocabulary)
    for_states, for_speech = np.random.default_rng(checks.seed(seed)).spawn(2)
    states = joint.sample(real(for_states.random((n, len(space)))))
    uniforms = real(for_speech.random((n, 1 + len(language.slots))))
    said = speaker._sampler(language).sample(states, uniforms)
    return decode_frame(states, space), decode_frame(said, language.slots)


def _rows_of(table: pd.DataFrame, speaker: Speaker) -> Joint:
    """A table's rows, empty cells and all, over the speaker's features or else its own columns."""
    coding.require_frame(table, "world")
    space = speaker._own_space
    if space is None or not space.names.keys() <= set(table.columns):
        warn_of_counts_in_world(table, ())
        space = infer_space(table, weighted=True, raw=True)  # in which no value need repeat
    else:
        warn_of_counts_in_world(table, space.names)
    space = space.including(coding.numbers_in(table, space), isinstance(speaker.vocabulary, Claims))
    return GivenRows.of(space, coding.encode_states(table, space, gaps=True), 0)
