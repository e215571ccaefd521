"""Roughly how long scoring takes, so that a verb can choose a method or refuse at once."""

import math

from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import BLOCK
from palter.inference.engines.engine import Job
from palter.regret.scorer import Scorer

#: Seconds for one row of a statistic at one pair, and for one call of a user's function.
_ROW, _CALL = 3e-9, 1e-4


def seconds_to_score(scorer: Scorer, conversations: int, pairs: float) -> float:
    """For so many pairs of a state and a conversation, among so many distinct conversations."""
    return _seconds(scorer, scorer.job(conversations), pairs)


def seconds_for_pairs(scorer: Scorer, pairs: float, sayable: int | None = None) -> float:
    """For so many pairs, taken in blocks, whose utterances are among `sayable` or else any."""
    sayable = sayable or math.prod(size + 1 for size in scorer.listener._language.slots.shape)
    blocks = max(1, -(-pairs // (BLOCK // 2)))
    return blocks * seconds_to_score(scorer, min(int(pairs / blocks), sayable), pairs / blocks)


def seconds_to_survey(scorer: Scorer, world: Joint, speaker: Likelihood) -> float:
    """For `Scorer.survey`."""
    return _seconds(scorer, scorer.job(speaker.size, world, speaker), 0)


def can_survey(scorer: Scorer, world: Joint, speaker: Likelihood) -> bool:
    """Whether some engine can sum this speaker's utterances with no list of the pairs."""
    job = scorer.job(speaker.size, world, speaker)
    return not (scorer.pointwise or world.gaps) and scorer.chooser.can_survey(job)


def _seconds(scorer: Scorer, job: Job, pairs: float) -> float:
    calls = pairs * scorer.pointwise + min(job.n, 10**100) * scorer.listener._policy._calls
    scoring = pairs * (scorer.rows + 20) * _ROW + calls * _CALL
    return scorer.chooser.choose(job)[1] + scorer.assumed.cells * scoring
