"""A listener and its rewards, made ready to score any number of interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.limits import count, require_memory
from palter._core.replicas import REPLICAS, replica
from palter._core.tensors import BLOCK, distinct_rows, real, zeros
from palter.inference.kernels.chooser import Chooser, Device, EngineChoice
from palter.inference.kernels.query import InferenceQuery
from palter.models.listeners.listener import Listener
from palter.models.listeners.questions import Question
from palter.regret.bound_reward import BoundReward
from palter.regret.cases import After, Before, Pairs, RewardInputs
from palter.regret.rewards import Rewards, bind_rewards
from palter.states.joints.joint import Joint
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.partition import Partition
from palter.states.statistics import Computed, Indicators, Statistic
from palter.states.utterance_set import UtteranceSet

#: One call of a user's function takes as long as working out so many numbers.
_WORK_OF_A_CALL = 20_000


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
    """Scores pairs of a true state and a conversation, through the kernel that suits them.

    `assumed` is the listener's likelihood, which may have a cell for each ε of a grid. A
    conversation has a turn for each of `questions`, and is coded as `[turn × slot]`.
    """

    listener: Listener
    prior: Joint
    assumed: Likelihood
    rules: dict[str, BoundReward]
    chooser: Chooser
    questions: tuple[Question | None, ...] = (None,)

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
        prior = listener.prior._joint
        return cls(listener, prior, assumed, rules, chooser).believing(prior)

    def believing(self, prior: Joint) -> "Scorer":
        """The scorer with this prior, in the form in which its engines can serve it."""
        job = InferenceQuery(prior, self.assumed, 1, statistics=self._reads)
        return replace(self, prior=self.chooser.prior(job))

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
    def cells(self) -> int:
        """How many listeners it scores at once."""
        return self.assumed.cells

    def in_batches(self, most: int) -> Iterator["Scorer"]:
        """Scorers for its listeners in turn, with at most so many cells where it can be divided."""
        yield self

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
        return self.listener._language.kinds & self.rewarded

    @cached_property
    def rewarded(self) -> Partition:
        """Kinds of true state, within each of which an utterance has one regret."""
        space = self.listener._space
        return Partition.of_all(space, (rule.kinds(space) for rule in self.rules.values()))

    @property
    def rows(self) -> int:
        """How many numbers the rewards read of each true state."""
        return 1 + sum(1 if isinstance(each, Indicators) else each.rows for each in self._reads)

    def regrets(self, case: RewardInputs) -> Tensor:
        """Each reward's regret in a case, as `[cell, reward, item]`, and never −0.0."""
        return torch.stack([rule.regret(case) for rule in self.rules.values()], 1).add_(0.0)

    def hear(self, said: Tensor) -> Iterator[After]:
        """The listener's beliefs after each of some sorted, distinct conversations, in blocks."""
        self.listener._require_no_giveaway(said)
        parts = zip(self.questions, said.chunk(len(self.questions), -1), strict=True)
        turns = [Turn(self.listener._answering(q, self.assumed), part) for q, part in parts]
        for posteriors in self.chooser.condition(self.job(len(said)), turns):
            yield After(self.before, posteriors)

    def hear_menu(self, menu: UtteranceSet) -> Iterator[tuple[Tensor, After]]:
        """The listener's beliefs after each utterance of a menu, in blocks, with their places."""
        for places, posteriors in self.chooser.condition_on_menu(self.job(len(menu)), menu):
            yield places, After(self.before, posteriors)

    def acts(self, outlook: Before | After) -> Tensor:
        """What the listener is seen to do: `[conversation, action]` probabilities, or estimates."""
        stakes = self.listener._stakes()
        if stakes is None:
            return zeros(outlook.shape[1], 1) + 1
        return stakes.acts(outlook.decision(self.listener._policy, stakes)[0].T)

    def score(self, states: Tensor, said: Tensor) -> Iterator[Scored]:
        """Score `[n, feature]` states with `n` conversations, each distinct one heard once."""
        if not len(said):
            return
        distinct, which = distinct_rows(said)
        which, order = which.sort(stable=True)
        step, first = max(1, BLOCK // (self.cells * self.rows)), 0
        for after in self.hear(distinct):
            low, high = torch.searchsorted(which, torch.tensor([first, first + after.shape[1]]))
            for some in torch.arange(int(low), int(high)).split(step):
                pairs, heard = order[some], which[some]
                case = Pairs(after, heard - first, states.index_select(0, pairs))
                yield Scored(pairs, self.regrets(case), case)
            first += after.shape[1]

    def score_cells(self, states: Tensor, said: Tensor) -> Tensor:
        """`score` in one piece, as `[reward, cell, n]`, with a last row of 1 where impossible."""
        found = zeros(len(self.rules) + 1, self.cells, len(said))
        with progress_bar("Scoring") as advance:
            for scored in self.score(states, said):
                found[:-1, :, scored.pairs] = scored.regrets.transpose(0, 1)
                found[-1, :, scored.pairs] = real(scored.impossible)
                advance(len(scored.pairs) / len(said))
        return found

    def score_menu(self, menu: UtteranceSet, states: Tensor) -> Tensor:
        """The first reward's regret of all of a menu in some states, as `[cell, state, u]`."""
        what = f"Weighing {count(len(menu))} utterances"
        require_memory(2 * len(menu) * len(states), what, "Set a lower budget=.")
        found = zeros(self.cells, len(states), len(menu))
        step = max(1, BLOCK // (self.cells * self.rows + states.shape[1]))
        with progress_bar("Weighing utterances") as advance:
            for places, after in self.hear_menu(menu):
                for pairs in torch.arange(len(states) * len(places)).split(step):
                    kind, which = pairs // len(places), pairs % len(places)
                    regrets = self.regrets(Pairs(after, which, states[kind]))
                    found[:, kind, places[which]] = regrets[:, 0]
                    advance(len(pairs) / len(states) / len(menu))
        return found

    def score_all(self, states: Tensor, said: Tensor) -> tuple[Tensor, Tensor]:
        """`score_cells` in the first cell: `[reward, n]` regrets, and which were impossible."""
        found = self.score_cells(states, said)[:, 0]
        return found[:-1], found[-1] > 0

    def job(
        self, n: int, world: Joint | None = None, speaker: Likelihood | None = None
    ) -> InferenceQuery:
        """What an engine is asked, to hear `n` conversations or to survey a real speaker."""
        whole = any(rule.reads is None for rule in self.rules.values())
        statistics = None if whole else self._reads
        turns = len(self.questions)
        return InferenceQuery(self.prior, self.assumed, n, turns, world, speaker, statistics)

    def work(self, pairs: float, utterances: int | None = None) -> int:
        """About how many numbers it takes to score so many pairs, among so many `utterances`."""
        blocks = int(pairs) // BLOCK + 1
        each = int(pairs) // blocks
        heard = min(each, utterances or each)
        calls = each * self.pointwise + heard * self.listener._policy._calls
        scoring = self.cells * (each * (10 + self.rows // 2) + calls * _WORK_OF_A_CALL)
        return blocks * (self.chooser.choose(self.job(heard))[1] + scoring)

    @cached_property
    def _reads(self) -> tuple[Statistic, ...]:
        """The statistics whose expectations the rewards and the listener's decision need."""
        stakes = self.listener._stakes()
        decides = [stakes.payoffs] if stakes and isinstance(stakes.payoffs, Computed) else []
        return *(s for rule in self.rules.values() for s in rule.reads or ()), *decides
