"""Two ways to make each sample of Monte Carlo count for more, neither of which adds any bias."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from palter._core.errors import TooLargeError
from palter._core.tensors import real
from palter.inference.kernels.chooser import Chooser
from palter.inference.kernels.query import InferenceQuery
from palter.models.speakers.speaker import Sampler
from palter.regret.bound_reward import BoundReward
from palter.regret.cases import After, Conditioned
from palter.regret.scorer import Scored, Scorer
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.statistics import Indicators, Statistic

#: The independent randomisations of the Sobol points, whose spread gives the error.
REPLICATES = 16
#: The binary digits of a float's fraction.
_DIGITS = 53
#: Averaging over the state may make the work so many times as much, or add a trifling amount.
_MOST_COST, _TRIFLE = 4, 10**7

#: Gives the uniform numbers for the next `n` states, and those for what is said about them.
Uniforms = Callable[[int], tuple[Tensor, Tensor]]


def sobol_uniforms(world: Joint, slots: int, seed: int) -> Uniforms:
    """Scrambled Sobol points, which cover states and utterances more evenly than random numbers.

    The replicates take turns, and each shifts the points by random binary digits of its own. Given
    the scrambling they are independent, and each point is exactly uniform.
    """
    size, random = len(world.space) + 1 + slots, np.random.default_rng(seed)
    sobol = SobolEngine(min(size, SobolEngine.MAXDIM), True, seed)
    shifts = torch.from_numpy(random.integers(2**_DIGITS, size=(REPLICATES, size)))
    # The first coordinates are the most even. One of them is enough to choose a row.
    first = 1 if isinstance(world, MixtureJoint) else len(world.space)

    def draw(n: int) -> tuple[Tensor, Tensor]:
        points = (sobol.draw(-(-n // REPLICATES), dtype=torch.float64) * 2.0**_DIGITS).long()
        beyond = random.integers(2**_DIGITS, size=(len(points), size - sobol.dimension))
        points = torch.cat([points, torch.from_numpy(beyond)], 1)[:, None] ^ shifts
        uniforms = real(points).flatten(0, 1) / 2.0**_DIGITS
        early, for_speech, late = uniforms.tensor_split([first, first + 1 + slots], 1)
        return torch.cat([early, late], 1), for_speech

    return draw


def averaging(
    scorer: Scorer, world: Joint, speaker: Sampler, samples: int
) -> Callable[[Scored], Tensor] | None:
    """What averages regrets over the true state given the utterance, if any can be so averaged."""

    def linear(rule: BoundReward) -> bool:
        if rule.reads is None or rule.pointwise or rule.sees is not None:
            return False
        filled = not world.gaps or set(rule.reads) <= set(rule.needs)
        return filled and not any(isinstance(each, Indicators) for each in rule.reads)

    rules = {n: rule for n, rule in enumerate(scorer.rules.values()) if linear(rule)}
    listed = isinstance(world, MixtureJoint) or world.space.listable
    if not (rules and listed and isinstance(speaker, Likelihood)):
        return None
    reads = tuple(each for rule in rules.values() for each in rule.reads or ())
    job = InferenceQuery(world, speaker, min(samples, speaker.most_utterances), statistics=reads)
    informed = Chooser("rows", device=scorer.chooser.device)
    try:
        if informed.choose(job)[1] > _TRIFLE + _MOST_COST * scorer.work(samples, job.n):
            return None
    except TooLargeError:
        return None

    @functools.lru_cache(maxsize=1)  # as several blocks of pairs may share their beliefs
    def truth(after: After) -> dict[Statistic, Tensor]:
        blocks = list(informed.condition(job, [Turn(speaker, after.turns[0].said)]))
        return {each: torch.cat([block.mean(each) for block in blocks], -1) for each in reads}

    def averaged(scored: Scored) -> Tensor:
        case, regrets = Conditioned(scored.case, truth(scored.case.after)), scored.regrets.clone()
        for number, rule in rules.items():
            regrets[:, number] = rule.regret(case)
        return regrets

    return averaged
