"""One expected regret: choosing the method, running it, and naming what comes out."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.display import Advance
from palter._core.errors import TooLargeError
from palter._core.immutable import Immutable
from palter._core.limits import require_work
from palter._core.replicas import REPLICAS, standard_error
from palter.inference.kernels.chooser import Chooser, Device, EngineChoice
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.models.speakers.speaker import Speaker
from palter.regret.exact import Exact
from palter.regret.given import given_world
from palter.regret.method import QUANTITIES, Method
from palter.regret.monte_carlo import MonteCarlo
from palter.regret.rewards import Rewards
from palter.regret.scorer import Scorer
from palter.states.joints.drawn import drawn, listable
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.normal import NormalJoint
from palter.states.joints.sampled import SampledJoint

#: Unless told, Monte Carlo draws this many, or fewer by tens while that is too much work.
USUAL_SAMPLES, _FEWEST, _MUCH_WORK = 100_000, 100, 2 * 10**10
#: From this many samples, the errors of short MCMC chains average out.
_MANY = 200
_MOST_SAMPLES_FOR_A_TARGET = 10_000_000
#: `method="auto"` is exact whenever that works out fewer numbers than this.
_LITTLE_WORK = 4 * 10**9

#: A speaker who adapts: a function from the listener to the speaker that it then faces.
Adapting = Callable[[Listener], Speaker]
#: How states really arise: a prior, the rows of a table, or `None` for the listener's prior.
World: TypeAlias = Prior | pd.DataFrame | None


def adapts(speaker: object) -> bool:
    """Whether a `speaker` argument is a function of the listener."""
    return callable(speaker) and not isinstance(speaker, type | Immutable)


@dataclass(frozen=True)
class Options:
    """The options that `expected_regret` and `sweep` share, checked."""

    method: str = "auto"
    engine: EngineChoice = "auto"
    rewards: Rewards = None
    tails: bool = False
    samples: int | None = None
    seed: Any = 0
    target_se: float | None = None
    device: Device = "cpu"
    variance_reduction: bool = False

    def __post_init__(self) -> None:
        checks.choice(self.method, "method", ["auto", Exact.name, MonteCarlo.name])
        checked = vars(self)  # as the class is frozen
        checked.update(rewards=checks.reusable(self.rewards), tails=bool(self.tails))
        if self.samples is not None:
            checked["samples"] = checks.whole(self.samples, "samples", 2)
        if self.target_se is not None:
            checked["target_se"] = checks.positive(self.target_se, "target_se")
        checked["seed"] = checks.seed(self.seed)
        checked["device"] = str(Chooser.of(self.engine, self.device).device)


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
    #: How many rows of the world's table could not be scored.
    left_out: int = 0


@dataclass(frozen=True)
class SweepPoint:
    """One expected regret to compute, at each of some values of ε or at the listener's own."""

    listener: Listener
    speaker: Speaker | Adapting
    world: World
    epsilons: Sequence[float] | None
    options: Options

    def at_each_epsilon(self) -> list["SweepPoint"]:
        """A cell for each ε, in which the listener itself has that ε, so a speaker can see it."""
        checks.instance(self.listener, Listener, "listener")
        if self.epsilons is None:
            return [self]
        self.listener._require_epsilon()
        listeners = (self.listener.replace(epsilon=each) for each in self.epsilons)
        return [replace(self, listener=listener, epsilons=None) for listener in listeners]

    def method(self) -> Method:
        """Check the nouns and choose between exact and Monte Carlo, without yet doing the work."""
        listener, speaker, options = self.listener, self.speaker, self.options
        checks.instance(listener, Listener, "listener")
        if callable(speaker) and adapts(speaker):
            speaker = speaker(listener)
            checks.instance(speaker, Speaker, "What the speaker's function returns")
        checks.instance(speaker, Speaker, "speaker")
        assert isinstance(speaker, Speaker)
        world = listener.prior if self.world is None else self.world
        listener = bind(listener, speaker=speaker, world=world)
        scorer = Scorer.of(listener, options.rewards, options.engine, self.epsilons, options.device)
        joint = given_world(scorer, world)
        exact = None
        if options.method != MonteCarlo.name:
            with suppress(*[TooLargeError] * (options.method == "auto")):
                exact = _exact(scorer, joint, speaker, options)
        if exact and (options.method == Exact.name or exact.work() < _LITTLE_WORK):
            return exact
        with suppress(*[TooLargeError] * bool(exact)):
            sampled = _sampled(scorer, joint, speaker, options)
            if not exact or sampled.work() < exact.work():
                return sampled
        return cast(Method, exact)


def _exact(scorer: Scorer, world: Joint, speaker: Speaker, options: Options) -> Method:
    what, instead = "The exact expectation", "Use method='monte_carlo'."
    if world.latent and options.method == Exact.name:
        world = listable(drawn(world) if world.latent.exact else world, scorer.kinds)
    if isinstance(world, NormalJoint):
        raise TooLargeError("The states of a Gaussian world cannot be listed.")
    if not isinstance(world, MixtureJoint) and scorer.kinds.is_whole:
        world.space.require_table(4, what, instead)
    method = Exact(scorer, world, speaker._speech(scorer.listener._language), options.tails)
    require_work(method.work(), what, instead)
    return method


def _sampled(scorer: Scorer, world: Joint, speaker: Speaker, options: Options) -> Method:
    """Monte Carlo, with fewer samples than usual if those would take minutes."""
    usual = USUAL_SAMPLES if options.target_se is None else _MOST_SAMPLES_FOR_A_TARGET
    samples, sampler = options.samples or usual, speaker._sampler(scorer.listener._language)
    if options.engine == "auto" and isinstance(scorer.prior, SampledJoint) and samples >= _MANY:
        scorer = replace(scorer, prior=scorer.prior.for_averaging())
    seed, target_se, reduced = options.seed, options.target_se, options.variance_reduction
    method = MonteCarlo(scorer, world, sampler, options.tails, samples, seed, target_se, reduced)
    if not (options.samples or options.target_se):
        while method.samples > _FEWEST and method.work() > _MUCH_WORK:
            method = replace(method, samples=method.samples // 10)
    require_work(method.work(), "Monte Carlo", "Use fewer samples or fewer features.")
    return method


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
        redo = functools.partial(method.on_replica, samples=tally.samples)
        spread = standard_error(mean, lambda number: redo(number).run(report).mean)
        for name, errors in zip(QUANTITIES, spread.numpy(), strict=False):
            variables["inference_se" if name == "regret" else f"{name}_inference_se"] = errors
    variables["impossible"] = tally.impossible.numpy() / (tally.samples or 1)
    off_target = float(error[0].max()) > (options.target_se or math.inf)
    rewards, engines = tuple(method.scorer.rules), tuple(sorted(method.scorer.chooser.used))
    left_out = getattr(method.world, "left_out", 0)
    return Outcome(
        variables, rewards, method.name, engines, tally.samples, off_target, left_out=left_out
    )
