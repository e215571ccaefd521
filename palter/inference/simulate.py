"""Simulated logs."""

import numpy as np
import pandas as pd

from palter._algebra.coding import decode_frame
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.limits import count, require_memory
from palter.models.priors import Prior
from palter.models.speakers import Speaker
from palter.models.vocabulary import Vocabulary, language_of, optional_vocabulary


def simulate(
    world: Prior,
    speaker: Speaker,
    n: int,
    *,
    vocabulary: Vocabulary | None = None,
    seed: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A simulated log of `n` rows: a table of states, and a table of what was said about each.

    An omission is an empty cell, and sentences are the one column `sentence`. A population draws
    a new speaker for each row.
    """
    checks.instance(world, Prior, "world")
    checks.instance(speaker, Speaker, "speaker", "Of a fit, give fit.speaker.")
    n, space = checks.whole(n, "n"), world._space
    require_memory(6 * n * len(space), f"A log of {count(n)} rows", "Simulate fewer at a time.")
    language = language_of(space, optional_vocabulary(vocabulary) or speaker.vocabulary)
    for_states, for_speech = np.random.default_rng(checks.seed(seed)).spawn(2)
    states = world._joint.sample(real(for_states.random((n, len(space)))))
    uniforms = real(for_speech.random((n, 1 + len(language.slots))))
    said = speaker._sampler(language).sample(states, uniforms)
    return decode_frame(states, space), decode_frame(said, language.slots)
