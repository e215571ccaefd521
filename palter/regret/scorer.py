"""A listener and its rewards, made ready to score any number of interactions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._algebra.features import OMITTED, has_gaps
from palter._algebra.joints.given import GivenRows
from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.partition import Partition
from palter._algebra.replicas import REPLICAS, replica
from palter._algebra.statistics import Local
from palter._algebra.tensors import BLOCK, distinct_rows, real, zeros
from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.limits import count, require_time
from palter._tables import coding
from palter.inference.engines.chooser import Chooser, Device, EngineChoice
from palter.inference.engines.engine import Engine, Job
from palter.models.epsilon import epsilon_likelihood
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.questions import Question
from palter.regret.cases import After, Averaged, Before, Case, Pairs
from palter.regret.rewards import Rewards, Rule, bind_rewards

#: Seconds for one row of a statistic at one pair, and for one call of a user's function.
_ROW, _CALL = 3e-9, 1e-4


@dataclass(frozen=True)
class Scored:
    """The `[cell, reward, m]` regrets of a block. `pairs` holds its places in the whole list."""

    pairs: Tensor
    regrets: Tensor
    case: Pairs

    @property
    def impossible(self) -> Tensor:
        return self.case.impossible


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores pairs of a true state and a conversation, through whichever engine is cheapest.

    `assumed` is the listener's likelihood, which may have a cell for each ε of a grid. A
    conversation has a turn for each of `questions`, and is coded as `[turn × slot]`. `used`
    collects the names of the engines that ran.
    """

    listener: Listener
    prior: Joint
    assumed: Likelihood
    rules: dict[str, Rule]
    chooser: Chooser
    used: set[str] = field(default_factory=set)
    questions: tuple[Question | None, ...] = (None,)
    #: Whether a survey is asked for statistics of whole states, beyond what the rewards read.
    tabulates: bool = False

    @classmethod
    def of(
        cls,
        listener: Listener,
        rewards: Rewards,
        engine: EngineChoice,
        epsilons: Sequence[float] | None = None,
        device: Device = "cpu",
    ) -> "Scorer":
        checks.instance(listener, Listener, "listener")
        assumed = listener._likelihood() if epsilons is None else listener._likelihood_at(epsilons)
        rules = bind_rewards(listener, rewards)
        chooser = Chooser.of(engine, device)
        return cls(listener, chooser.prior(listener.prior._joint), assumed, rules, chooser)

    def asking(self, questions: Sequence[Question | None]) -> "Scorer":
        """The scorer for conversations with a turn for each of these questions, or `None`s."""
        return replace(self, questions=tuple(questions))

    @cached_property
    def replicas(self) -> tuple["Scorer", ...]:
        """This scorer on each replica of an approximate listener, and none for an exact one."""
        return tuple(
            replace(self, prior=replica(self.prior, n), assumed=replica(self.assumed, n))
            for n in range(REPLICAS * bool(self.prior.replicas or self.assumed.replicas))
        )

    @cached_property
    def before(self) -> Before:
        return Before(self.listener, self.prior)

    @property
    def pointwise(self) -> bool:
        return any(rule.pointwise for rule in self.rules.values())

    @cached_property
    def thresholds(self) -> Tensor:
        """The regret above which each reward's is deceptive, as `[reward, 1]`."""
        return real([[rule.threshold] for rule in self.rules.values()])

    @cached_property
    def kinds(self) -> Partition:
        """Kinds of true state, within each of which an utterance has one truth and one regret."""
        found = self.listener._language.kinds
        for rule in self.rules.values():
            found = found if found.is_whole else found & rule.kinds(found.space)
        return found

    def unscorable(self, states: Tensor) -> Tensor:
        """Which of `[n, feature]` states have an empty cell that a reward cannot do without."""
        needed = {i for rule in self.rules.values() for each in rule.needs for i in each.scope}
        return (states[:, sorted(needed)] == OMITTED).any(-1)

    def state(self, state: Any) -> Tensor:
        """One given state, as `[1, feature]`. Cells that the rewards do not need may be empty."""
        codes = self.listener._space.encode(state, gaps=True)[None]
        if has_gaps(codes) and self.unscorable(codes):
            empty = [f.name for f, c in zip(self.listener._space, codes[0], strict=True) if c < 0]
            raise InputError(
                f"The state is incomplete: give a value for {listing(empty)}. The listener's task "
                "depends on an empty cell, so it has no regret there."
            )
        return codes

    def states(self, table: pd.DataFrame) -> tuple[Tensor, np.ndarray]:
        """The `[n, feature]` states of the rows that can be scored, and a mask of those rows.

        A warning says how many are left out.
        """
        codes = coding.encode_states(table, self.listener._space, gaps=True)
        if not has_gaps(codes) or not (out := self.unscorable(codes).numpy()).any():
            return codes, np.ones(len(codes), bool)
        warn(
            f"Left out {out.sum():,} of {len(out):,} rows, in which a cell that the listener's "
            f"task depends on is empty ({coding.locate(table, out)})."
        )
        return codes[~out], ~out

    def world(self, world: Prior | pd.DataFrame) -> Joint:
        """How states really arise, over the listener's features. A table means its rows."""
        if isinstance(world, Prior):
            return world._joint.on(self.listener._space, "The world")
        codes, kept = self.states(world)
        if not len(codes):
            raise InputError("The world's table has no row that can be scored.")
        return GivenRows.of(self.listener._space, codes, int((~kept).sum()))

    @property
    def _rows(self) -> int:
        return 1 + sum(rule.rows for rule in self.rules.values())

    def regrets(self, case: Case) -> Tensor:
        """Each reward's regret in a case, as `[cell, reward, item]`, and never −0.0."""
        return torch.stack([rule.regret(case) for rule in self.rules.values()], 1).add_(0.0)

    def seconds(self, conversations: int, pairs: float) -> float:
        """Roughly how long it takes to score so many pairs, among so many conversations."""
        return self._seconds(self._job(conversations), pairs)

    def seconds_to_survey(self, world: Joint, speaker: Likelihood) -> float:
        """Roughly how long `survey` takes."""
        return self._seconds(self._job(speaker.size, world, speaker), 0)

    def can_survey(self, world: Joint, speaker: Likelihood) -> bool:
        """Whether some engine can sum this speaker's utterances with no list of the states."""
        job = self._job(speaker.size, world, speaker)
        return not (self.pointwise or world.gaps) and self.chooser.can_survey(job)

    def seconds_for_pairs(self, pairs: float) -> float:
        """Roughly how long it takes to score so many pairs of a state and any utterance."""
        blocks = -(-pairs // (BLOCK // 2))
        return blocks * self.seconds(min(int(pairs / blocks), self._sayable), pairs / blocks)

    def hear(self, said: Tensor) -> Iterator[After]:
        """The listener's beliefs after each of some sorted, distinct conversations, in blocks."""
        parts = zip(self.questions, said.chunk(len(self.questions), -1), strict=True)
        turns = [Turn(self.listener._answering(q, self.assumed), part) for q, part in parts]
        for posteriors in self._engine(self._job(len(said))).update(self.prior, turns):
            yield After(self.before, posteriors)

    def acts(self, outlook: Before | After) -> Tensor:
        """What the listener is seen to do: `[conversation, action]` probabilities, or estimates."""
        stakes = self.listener._stakes()
        if stakes is None:
            return zeros(outlook.shape[1], 1) + 1
        return stakes.acts(outlook.decision(self.listener._policy, stakes)[0].T)

    def every_decision(self) -> Tensor:
        """The decision after each utterance that can be made, as `[part of it, utterance]`."""
        language, stakes = self.listener._language, self.listener._stakes()
        assert stakes is not None
        anything = epsilon_likelihood(language, [0.5])
        what = f"Weighing all {count(self._sayable)} utterances"
        require_time(self.seconds_to_survey(self.prior, anything), what, "Set a budget=.")
        blocks = (
            case.after.decision(self.listener._policy, stakes)[0]
            for case in self.survey(self.prior, anything)
        )
        return torch.cat(list(blocks), -1)

    def score(self, states: Tensor, said: Tensor) -> Iterator[Scored]:
        """Score `[n, feature]` states with `n` conversations, each distinct one heard once."""
        if not len(said):
            return
        distinct, which = distinct_rows(said)
        which, order = which.sort(stable=True)
        step, first = max(1, BLOCK // (self.assumed.cells * self._rows)), 0
        for after in self.hear(distinct):
            low, high = torch.searchsorted(which, torch.tensor([first, first + after.shape[1]]))
            for pairs, heard in zip(
                *(t[low:high].split(step) for t in (order, which)), strict=True
            ):
                case = Pairs(after, heard - first, states[pairs])
                yield Scored(pairs, self.regrets(case), case)
            first += after.shape[1]

    def score_all(self, states: Tensor, said: Tensor) -> tuple[Tensor, Tensor]:
        """`score` in one piece, at one ε: `[reward, n]` regrets, and which were impossible."""
        regrets = zeros(len(self.rules), len(said))
        impossible = torch.zeros(len(said), dtype=torch.bool)
        for scored in self.score(states, said):
            regrets[:, scored.pairs] = scored.regrets[0]
            impossible[scored.pairs] = scored.impossible[0]
        return regrets, impossible

    def survey(self, world: Joint, speaker: Likelihood) -> Iterator[Averaged]:
        """Every utterance of the real speaker, in blocks that are averaged over the true state."""
        job = self._job(speaker.size, world, speaker)
        for survey in self._engine(job).survey(job):
            yield Averaged(After(self.before, survey.posteriors), survey)

    def _job(self, n: int, world: Joint | None = None, speaker: Likelihood | None = None) -> Job:
        turns = len(self.questions)
        return Job(self.prior, self.assumed, n, turns, self._rows, world, speaker, self.needs)

    @cached_property
    def needs(self) -> Literal["marginals", "statistics", "states"]:
        """The most that any reward asks of a belief."""
        reads = [rule.reads for rule in self.rules.values()]
        if None in reads:
            return "states"
        local = all(isinstance(each, Local) for some in reads for each in some or ())
        return "marginals" if local and not self.tabulates else "statistics"

    def _seconds(self, job: Job, pairs: float) -> float:
        calls = pairs * self.pointwise + min(job.n, 10**100) * self.listener._policy._calls
        scoring = pairs * (self._rows + 20) * _ROW + calls * _CALL
        return self.chooser.choose(job)[1] + self.assumed.cells * scoring

    @property
    def _sayable(self) -> int:
        return math.prod(size + 1 for size in self.listener._language.slots.shape)

    def _engine(self, job: Job) -> Engine:
        engine, _ = self.chooser.choose(job)
        self.used.add(engine.name)
        return engine
