"""Simulated conversations, and their regret by turn and in total."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import InputError
from palter._core.limits import count, require_memory, require_work
from palter._core.replicas import replica, standard_error
from palter._core.tensors import cumulative, distinct_rows, draw, real, zeros
from palter._core.version import __version__
from palter.models.listeners.audience import Audience, Listeners, types_of_listener
from palter.models.listeners.binding import bind
from palter.models.listeners.payoffs import Choice, Estimate
from palter.models.listeners.questions import Question, Questions, questions_for
from palter.models.speakers.speaker import Sampler, Speaker
from palter.planning.plans import Plan, SolvedPlan
from palter.regret.expectation import World
from palter.regret.given import given_world
from palter.regret.method import warn_of_impossible
from palter.regret.rewards import Rewards
from palter.regret.scorer import Scorer
from palter.states.joints.joint import Joint

_BATCH_ENTRIES = 1 << 21


@verb
def conversation_regret(
    listeners: Listeners,
    speaker: Speaker | Plan,
    *,
    turns: int | None = None,
    questions: Questions = None,
    weights: ArrayLike | Mapping[str, float] | None = None,
    world: World = None,
    rewards: Rewards = None,
    discount: float = 1.0,
    samples: int = 10_000,
    seed: int | None = 0,
) -> xr.Dataset:
    """The `regret` after each turn, and their discounted `total` (the paper's equation 1).

    Each simulated conversation draws a state, a type of listener, and a member of a population.

    Args:
        listeners: One listener, or several types as an `Audience`, a list or `{label: listener}`.
        speaker: A `Speaker`, who speaks afresh at each turn and ignores questions, or a `Plan`,
            which reacts to the listener's actions and brings its own turns and questions.
        turns: How many turns a conversation has. A `Plan` or `questions` can say so instead.
        questions: For each turn, a `Question`, a feature's name or `None`.
        weights: How common each type of listener is. They are equal by default.
        world: A prior, or a table from whose rows states are drawn. By default, the listeners'
            prior.
        rewards: The rewards to score. By default, the built-in ones.
        discount: Turn t counts for discountᵗ in the total.
        samples: How many conversations to simulate.
        seed: The seed of the random numbers, or `None` for a fresh one.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> result = pt.conversation_regret(buyer, pt.NoisySpeaker(), turns=2, rewards="marginal")
        >>> result["regret"].squeeze().values.round(3).tolist()  # the truth helps more each time
        [-0.4, -0.488]
    """
    stage = _Stage.of(listeners, speaker, turns, questions, weights, world, rewards, seed)
    samples = checks.whole(samples, "samples", 2)
    discount = checks.probability(discount, "discount")
    worth = discount ** real(range(len(stage.questions)))

    def moments(stage: _Stage) -> tuple[Tensor, Tensor, Tensor]:
        sums, squares, impossible = zeros(), zeros(), zeros()
        for batch in stage.batches(samples):
            total = (batch.regrets * worth[:, None])[:, worth > 0].sum(1, keepdim=True)
            regrets = torch.cat([batch.regrets, total], 1)
            sums, squares = sums + regrets.sum(0), squares + regrets.square().sum(0)
            impossible = impossible + batch.impossible.sum(0)
        return sums / samples, squares / samples, real(impossible) / samples

    mean, square, impossible = moments(stage)
    error = ((square - mean**2).clamp(min=0) / (samples - 1)).sqrt().where(mean.isfinite(), 0.0)
    found = {("regret", "total"): mean, ("regret_se", "total_se"): error}
    if stage.approximate:
        spread = standard_error(mean, lambda number: moments(stage.on_replica(number))[0])
        found["inference_se", "total_inference_se"] = spread
    variables: dict[str, Any] = {}
    for (by_turn, in_total), values in found.items():
        variables[by_turn] = ("turn", "reward"), values[:-1].numpy()
        variables[in_total] = "reward", values[-1].numpy()
    variables["impossible"] = "turn", impossible.numpy()
    warn_of_impossible(float(impossible.max()))
    coords = {"turn": range(len(worth)), "reward": list(stage.scorers[0].rules)}
    attrs = {"method": "monte_carlo", "engine": ", ".join(sorted(stage.scorers[0].chooser.used))}
    attrs |= {"samples": samples, "seed": stage.seed, "discount": discount, "version": __version__}  # type: ignore[dict-item]
    return xr.Dataset(variables, coords, attrs)


@verb
def simulate_conversations(
    listeners: Listeners,
    speaker: Speaker | Plan,
    n: int,
    *,
    turns: int | None = None,
    questions: Questions = None,
    weights: ArrayLike | Mapping[str, float] | None = None,
    world: World = None,
    rewards: Rewards = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """The conversations behind `conversation_regret`, with a row for each turn of each.

    The columns are the `listener`'s label, `state`, `utterance`, `action`, and each regret.

    Args:
        listeners: One listener, or several types as an `Audience`, a list or `{label: listener}`.
        speaker: A `Speaker`, who speaks afresh at each turn and ignores questions, or a `Plan`,
            which reacts to the listener's actions and brings its own turns and questions.
        n: How many conversations to simulate.
        turns: How many turns a conversation has. A `Plan` or `questions` can say so instead.
        questions: For each turn, a `Question`, a feature's name or `None`.
        weights: How common each type of listener is. They are equal by default.
        world: A prior, or a table from whose rows states are drawn. By default, the listeners'
            prior.
        rewards: The rewards to score. By default, the built-in ones.
        seed: The seed of the random numbers, or `None` for a fresh one.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> log = pt.simulate_conversations(buyer, pt.best_speaker(buyer), 3, turns=2)
        >>> len(log), set(log["action"])
        (6, {'accept'})
    """
    stage = _Stage.of(listeners, speaker, turns, questions, weights, world, rewards, seed)
    n, length = checks.whole(n, "n", 1), len(stage.questions)
    language, labels = stage.audience._members[0]._language, np.array([*stage.audience.listeners])
    require_memory(80 * n * length, f"A table of {count(n)} conversations", "Simulate fewer.")
    stakes, frames, impossible = stage.audience._members[0]._stakes(), [], 0
    for batch in stage.batches(n):
        actions: Any = batch.actions.flatten().tolist()
        if isinstance(stakes, Choice):
            actions = [stakes.actions[int(position)] for position in actions]
        states = batch.states.repeat_interleave(length, 0).tolist()
        columns = {
            "listener": labels[batch.types.repeat_interleave(length)],
            "state": [language.space.decode(each) for each in states],
            "utterance": [language.decode(each) for each in batch.said.flatten(0, 1).tolist()],
        } | ({} if stakes is None else {"action": actions})
        regrets = zip(stage.scorers[0].rules, batch.regrets.flatten(0, 1).T.numpy(), strict=True)
        frames.append(pd.DataFrame(columns | dict(regrets)))
        impossible += int(batch.impossible.sum())
    warn_of_impossible(impossible / (n * length))
    index = pd.MultiIndex.from_product([range(n), range(length)], names=["conversation", "turn"])
    return pd.concat(frames).set_axis(index)


@dataclass(frozen=True)
class _Batch:
    """Some simulated conversations, with one row of every tensor for each.

    `said`, `regrets`, `actions` and `impossible` have the turn as their second axis.
    """

    states: Tensor
    types: Tensor
    said: Tensor
    regrets: Tensor
    actions: Tensor
    impossible: Tensor


@dataclass(frozen=True, eq=False)
class _Stage:
    """The checked arguments of a simulation, from which batches of conversations are run."""

    audience: Audience
    scorers: tuple[Scorer, ...]
    speaker: Sampler | Plan
    world: Joint
    questions: tuple[Question | None, ...]
    seed: int

    @classmethod
    def of(
        cls,
        listeners: Any,
        speaker: Any,
        turns: Any,
        questions: Any,
        weights: Any,
        world: Any,
        rewards: Rewards,
        seed: Any,
    ) -> "_Stage":
        audience, rewards = types_of_listener(listeners, weights), checks.reusable(rewards)
        speaks = speaker if isinstance(speaker, Speaker) else None
        audience = audience._each(lambda each: bind(each, speaker=speaks, world=world))
        first, language = audience._members[0], audience._members[0]._language
        if isinstance(speaker, Plan):
            speaker = speaker._facing(world)
            types_of_listener([first, *speaker.listeners.values()], None)
            if turns not in (None, speaker.turns):
                raise InputError(f"The plan is for {speaker.turns} turns, not {turns}.")
            turns, questions = speaker.turns, speaker.questions if questions is None else questions
        else:
            checks.instance(speaker, Speaker, "speaker", "A Plan will also do.")
            speaker = speaker._sampler(language)
        if turns is None and questions is not None:
            turns = len(questions := checks.sequence(questions, "questions"))
        if world is None and any(each.prior != first.prior for each in audience._members):
            raise InputError("The listeners' priors differ, so say which world= is real.")
        world = first.prior if world is None else world
        scorers = tuple(Scorer.of(each, rewards, "auto") for each in audience._members)
        if len({tuple(scorer.rules) for scorer in scorers}) > 1:
            raise InputError("The listeners have different rewards. Choose some with rewards=.")
        joint = given_world(scorers[0], world)
        asked = questions_for(questions, checks.whole(turns, "turns", 1))
        return cls(audience, scorers, speaker, joint, asked, checks.seed(seed))

    @property
    def approximate(self) -> bool:
        parts = *self.scorers, self.world, self.speaker
        return any(getattr(part, "replicas", ()) for part in parts)

    def on_replica(self, number: int) -> "_Stage":
        speaker = self.speaker if isinstance(self.speaker, Plan) else replica(self.speaker, number)
        scorers = tuple(replica(scorer, number) for scorer in self.scorers)
        return replace(self, scorers=scorers, speaker=speaker, world=replica(self.world, number))

    def batches(self, n: int) -> Iterator[_Batch]:
        turns, features, slots = len(self.questions), len(self.world.space), self._slots
        work = turns * self.scorers[0].asking(self.questions).work(n)
        if isinstance(plan := self.speaker, Plan):
            example = self.world.sample(zeros(1, features))
            work += min(n, plan._kinds.size) * plan._require_small(example)
        require_work(work, f"Simulating {count(n)} conversations", "Simulate fewer.")
        width = features + 2 + turns * (1 + slots)
        random, step = np.random.default_rng(self.seed), max(1, _BATCH_ENTRIES // width)
        with progress_bar("Conversations") as advance:
            for start in range(0, n, step):
                uniforms = real(random.random((min(step, n - start), width)))
                yield self._run(*uniforms.split([features, 1, 1, turns * (1 + slots)], 1))
                advance(step / n)

    @property
    def _slots(self) -> int:
        return len(self.audience._members[0]._language.slots)

    def _run(
        self, for_states: Tensor, for_types: Tensor, for_member: Tensor, rest: Tensor
    ) -> _Batch:
        states, n, turns = self.world.sample(for_states), len(rest), len(self.questions)
        shares = cumulative(real(self.audience.weights)[None])
        types = draw(shares, torch.zeros(n).long(), for_types[:, 0])
        said = torch.empty(n, turns, self._slots, dtype=torch.long)
        regrets = zeros(n, turns, len(self.scorers[0].rules))
        batch = _Batch(states, types, said, regrets, zeros(n, turns), zeros(n, turns).bool())
        follower = _Follower(self.speaker, states) if isinstance(self.speaker, Plan) else None
        acts = torch.cat([scorer.acts(scorer.before) for scorer in self.scorers])[types]
        for turn, uniforms in enumerate(rest.reshape(n, turns, -1).unbind(1)):
            if follower:
                batch.said[:, turn] = follower.say(turn)
            elif not isinstance(self.speaker, Plan):
                speech = torch.cat([for_member, uniforms[:, 1:]], 1)
                batch.said[:, turn] = self.speaker.sample(states, speech)
            self._listen(batch, acts, turn)
            if isinstance(self.audience._members[0]._stakes(), Estimate):
                batch.actions[:, turn] = acts[:, 0]
            else:
                batch.actions[:, turn] = draw(cumulative(acts), torch.arange(n), uniforms[:, 0])
            if follower:
                follower.see(turn, batch.actions[:, turn])
        return batch

    def _listen(self, batch: _Batch, acts: Tensor, turn: int) -> None:
        """Fill in the listeners' regrets and actions after one turn.

        A listener forgets an utterance that it thinks impossible, so conversations are scored in
        groups that have the same type of listener and the same forgotten turns.
        """
        batch.regrets[:, turn] = batch.regrets[:, turn - 1]
        marks = torch.cat([batch.types[:, None], batch.impossible[:, : turn + 1]], 1)
        patterns, place = distinct_rows(marks)
        for number, (kind, *forgotten) in enumerate(patterns.tolist()):
            rows = (place == number).nonzero()[:, 0]
            kept = [t for t, gone in enumerate(forgotten) if not gone]
            scorer = self.scorers[kind].asking([self.questions[t] for t in kept])
            for scored in scorer.score(batch.states[rows], batch.said[rows][:, kept].flatten(1)):
                fine, at = ~scored.impossible[0], rows[scored.pairs]
                batch.impossible[at, turn] = ~fine
                batch.regrets[at[fine], turn] = scored.regrets[0].T[fine]
                acts[at[fine]] = scorer.acts(scored.case.after)[scored.case.which[fine]]


class _Follower:
    """Follows a plan through many conversations, keeping the node that each has reached."""

    def __init__(self, plan: Plan, states: Tensor) -> None:
        distinct, place = plan._kinds.group(states)
        rows = place.argsort().split(place.bincount().tolist())
        solutions = (plan._solve(tuple(codes)) for codes in distinct.tolist())
        self._groups: list[tuple[Tensor, SolvedPlan]] = list(zip(rows, solutions, strict=True))
        self._nodes = torch.zeros(len(states), dtype=torch.long)
        self._order = torch.cat(rows).argsort()

    def say(self, turn: int) -> Tensor:
        said = [s.options[s.steps[turn].option[self._nodes[rows]]] for rows, s in self._groups]
        return torch.cat(said)[self._order]

    def see(self, turn: int, actions: Tensor) -> None:
        """An action that the plan did not foresee is taken for the nearest one that it did."""
        for rows, solution in self._groups:
            step, nodes = solution.steps[turn], self._nodes[rows]
            positions = torch.arange(step.chance.shape[1])
            known = positions if step.estimates is None else step.estimates[nodes]
            gaps = (actions[rows, None] - known).abs().where(step.chance[nodes] > 0, torch.inf)
            self._nodes[rows] = step.successor[nodes, gaps.argmin(-1)]
