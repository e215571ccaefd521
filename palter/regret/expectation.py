"""One expected regret: choosing the method, running it, and naming what comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from palter._algebra.replicas import REPLICAS, standard_error
from palter._core import checks
from palter._core.display import Advance
from palter._core.errors import TooLargeError
from palter._core.limits import require_time
from palter.inference.engines.chooser import Device, EngineChoice, Planner
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.speakers import Speaker
from palter.regret.method import QUANTITIES, Exact, Method, MonteCarlo
from palter.regret.rewards import Rewards
from palter.regret.scorer import Scorer

#: Unless told, Monte Carlo draws this many, or fewer by tens if that would take too long.
_SAMPLES, _FEWEST, _LONG_SECONDS = 100_000, 100, 120.0
_MOST_SAMPLES_FOR_A_TARGET = 10_000_000
#: `method="auto"` is exact whenever that is expected to take less than this.
_PATIENCE_SECONDS = 20.0


@dataclass(frozen=True)
class Options:
    """The options that `expected_regret` and `sweep` share, checked."""

    method: str
    engine: EngineChoice
    rewards: Rewards
    tails: bool
    samples: int | None
    seed: int
    target_se: float | None
    device: str

    @classmethod
    def of(
        cls,
        method: str = "auto",
        engine: EngineChoice = "auto",
        rewards: Rewards = None,
        tails: bool = False,
        samples: int | None = None,
        seed: int | None = 0,
        target_se: float | None = None,
        device: Device = "cpu",
    ) -> "Options":
        planner = Planner.of(engine, device)
        return cls(
            checks.choice(method, "method", ["auto", Exact.name, MonteCarlo.name]),
            engine,
            rewards,
            bool(tails),
            None if samples is None else checks.whole(samples, "samples", 2),
            checks.seed(seed),
            None if target_se is None else checks.positive(target_se, "target_se"),
            str(planner.device),
        )


@dataclass(frozen=True)
class Outcome:
    """Variables of the shape `[cell, reward]` or `[cell]`, and how they were obtained."""

    variables: dict[str, np.ndarray]
    rewards: tuple[str, ...]
    method: str
    engines: tuple[str, ...]
    samples: int
    off_target: bool
    warnings: tuple[str, ...] = ()


def prepare(
    listener: Listener,
    speaker: Speaker,
    world: Prior | None,
    epsilons: Sequence[float] | None,
    options: Options,
) -> Method:
    """Check one job and choose its method, without yet doing the work."""
    checks.instance(listener, Listener, "listener")
    checks.instance(speaker, Speaker, "speaker")
    world = listener.prior if world is None else world
    checks.instance(world, Prior, "world")
    if listener.vocabulary is None and speaker.vocabulary is not None:
        listener = listener.replace(vocabulary=speaker.vocabulary)
    scorer = Scorer.of(listener, options.rewards, options.engine, epsilons, options.device)
    joint, language = world._joint.on(listener._space, "The world"), listener._language

    def exact() -> Method:
        joint.space.require_table(4, "The exact expectation", "Use method='monte_carlo'.")
        method = Exact(scorer, joint, speaker._speech(language), options.tails)
        require_time(method.seconds(), "The exact expectation", "Use method='monte_carlo'.")
        return method

    def sampled() -> Method:
        usual = _SAMPLES if options.target_se is None else _MOST_SAMPLES_FOR_A_TARGET
        settings = (options.tails, options.samples or usual, options.seed, options.target_se)
        method = MonteCarlo(scorer, joint, speaker._sampler(language), *settings)
        while method.samples > _FEWEST and not (options.samples or options.target_se):
            if (
                replace(method, samples=_FEWEST).seconds() * method.samples / _FEWEST
                < _LONG_SECONDS
            ):
                break
            method = replace(method, samples=method.samples // 10)
        require_time(method.seconds(), "Monte Carlo", "Use fewer samples or fewer features.")
        return method

    if options.method != "auto":
        return exact() if options.method == Exact.name else sampled()
    candidates: list[tuple[float, Method]] = []
    for make in (exact, sampled):
        try:
            method = make()
        except TooLargeError as error:
            refusal = error
            continue
        if (seconds := method.seconds()) < _PATIENCE_SECONDS:
            return method
        candidates.append((seconds, method))
    if not candidates:
        raise refusal
    return min(candidates, key=lambda each: each[0])[1]


def evaluate(method: Method, options: Options, advance: Advance, share: float) -> Outcome:
    """Run a method, and run it again on each replica if anything in it is approximate."""
    runs = 1 + REPLICAS * method.approximate

    def report(done: float) -> None:
        advance(done * share / runs)

    tally = method.run(report)
    mean, error = tally.mean, tally.error
    variables: dict[str, np.ndarray] = {}
    for name, values, errors in zip(QUANTITIES, mean.numpy(), error.numpy(), strict=False):
        variables |= {name: values, f"{name}_se": errors}
    if method.approximate:
        spread = standard_error(mean, lambda n: method.on_replica(n, tally).run(report).mean)
        for name, errors in zip(QUANTITIES, spread.numpy(), strict=False):
            variables["inference_se" if name == "regret" else f"{name}_inference_se"] = errors
    variables["impossible"] = tally.impossible.numpy() / (tally.samples or 1)
    off_target = float(error[0].max()) > (options.target_se or math.inf)
    scorer = method.scorer
    return Outcome(
        variables,
        tuple(scorer.rules),
        method.name,
        tuple(sorted(scorer.used)),
        tally.samples,
        off_target,
    )
