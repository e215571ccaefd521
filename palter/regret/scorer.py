"""A listener and its rewards, made ready to score any number of interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._core import checks
from palter._core.joint import Joint
from palter._core.likelihood import Likelihood, Turn
from palter._core.replicas import REPLICAS, replica
from palter._core.tensors import BLOCK, distinct_rows, zeros
from palter.inference.engine import Engine, Job, Truth
from palter.inference.planner import check_engine, plan
from palter.models.listener import Listener
from palter.regret.cases import After, Averaged, Before, Case, Pairs
from palter.regret.rewards import Rewards, Rule, bind_rewards

#: Seconds for one row of a statistic at one pair, and for one call of a user's function.
_ROW, _CALL = 3e-9, 1e-4


@dataclass(frozen=True)
class Scored:
    """The regrets `[cell, reward, m]` of some `pairs`, which are places in the caller's list."""

    pairs: Tensor
    regrets: Tensor
    impossible: Tensor


@dataclass(frozen=True, eq=False)
class Scorer:
    """`assumed` may have a cell for each ε. `used` collects the names of the engines that ran."""

    listener: Listener
    prior: Joint
    assumed: Likelihood
    rules: dict[str, Rule]
    engine: str
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        listener: Listener,
        rewards: Rewards,
        engine: str,
        epsilons: Sequence[float] | None = None,
    ) -> "Scorer":
        checks.instance(listener, Listener, "listener")
        assumed = listener._likelihood() if epsilons is None else listener._likelihood_at(epsilons)
        rules = bind_rewards(listener, rewards)
        return cls(listener, listener.prior._joint, assumed, rules, check_engine(engine))

    @cached_property
    def replicas(self) -> tuple["Scorer", ...]:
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

    @property
    def _rows(self) -> int:
        return 1 + sum(rule.rows for rule in self.rules.values())

    def regrets(self, case: Case) -> Tensor:
        """`[cell, reward, item]`. Adding 0 turns −0.0 into 0.0."""
        return torch.stack([rule.regret(case) for rule in self.rules.values()], 1).add_(0.0)

    def seconds(self, conversations: int, pairs: float, truth: Truth | None = None) -> float:
        """Roughly how long `score` would take, or with the truth `survey`."""
        _, quote = plan(self.engine, self._job(conversations), truth)
        calls = pairs * self.pointwise + min(conversations, 10**100) * self.listener._policy._calls
        return quote.seconds + self.assumed.cells * (
            pairs * (self._rows + 20) * _ROW + calls * _CALL
        )

    def score(self, states: Tensor, said: Tensor) -> Iterator[Scored]:
        """Score `[n, feature]` states with `[n, slot]` utterances, each distinct one heard once."""
        if not len(said):
            return
        distinct, which = distinct_rows(said)
        which, order = which.sort(stable=True)
        step, first = max(1, BLOCK // (self.assumed.cells * self._rows)), 0
        turn = Turn(self.assumed, distinct)
        for posteriors in self._engine(len(distinct)).update(self.prior, [turn]):
            after = After(self.before, posteriors)
            low, high = torch.searchsorted(which, torch.tensor([first, first + after.shape[1]]))
            for pairs, heard in zip(
                *(t[low:high].split(step) for t in (order, which)), strict=True
            ):
                case = Pairs(after, heard - first, states[pairs])
                yield Scored(pairs, self.regrets(case), case.impossible)
            first += after.shape[1]

    def score_all(self, states: Tensor, said: Tensor) -> tuple[Tensor, Tensor]:
        """In the first cell, the regrets `[reward, n]` and which utterances were impossible."""
        regrets = zeros(len(self.rules), len(said))
        impossible = torch.zeros(len(said), dtype=torch.bool)
        for scored in self.score(states, said):
            regrets[:, scored.pairs] = scored.regrets[0]
            impossible[scored.pairs] = scored.impossible[0]
        return regrets, impossible

    def survey(self, truth: Truth) -> Iterator[Averaged]:
        """Every utterance of the real speaker, in blocks."""
        engine = self._engine(truth.speaker.size, truth)
        for survey in engine.survey(self.prior, self.assumed, truth):
            yield Averaged(After(self.before, survey.posteriors), survey)

    def _job(self, conversations: int) -> Job:
        return Job(self.prior, self.assumed, conversations, rows=self._rows)

    def _engine(self, conversations: int, truth: Truth | None = None) -> Engine:
        engine, _ = plan(self.engine, self._job(conversations), truth)
        self.used.add(engine.name)
        return engine
