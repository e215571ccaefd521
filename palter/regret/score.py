"""The regret of given interactions."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import Tabular
from palter._core.errors import InputError, unknown
from palter._core.immutable import FrozenDict, Immutable
from palter._core.limits import require_work
from palter._core.replicas import replica, standard_error
from palter._core.tensors import zeros
from palter.inference.kernels.chooser import Device, EngineChoice
from palter.inference.posterior import impossible, update_one
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Epsilons, Listener
from palter.models.listeners.questions import Questions
from palter.models.priors.prior import Prior
from palter.regret.bound_reward import THRESHOLD
from palter.regret.cases import After, Before, Pairs
from palter.regret.given import given_rows, given_state
from palter.regret.rewards import Rewards
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED, State
from palter.states.language import Utterance
from palter.states.likelihoods.likelihood import Turn
from palter.states.tables import coding
from palter.states.tables.labels import aligned, rows_of
from palter.states.tables.utterances import encode_utterances


def verdict(regret: float, threshold: float = THRESHOLD) -> str:
    return "deceptive" if regret > threshold else "altruistic" if regret < -threshold else "neutral"


class Score(Tabular, Immutable):
    """The regrets of one conversation, as `score` returns them.

    `score["name"]` is a reward's regret after the last utterance, and is also an attribute.

    Args:
        by_turn: Each reward's regret after each utterance.
        inference_se: Each reward's error from particles or MCMC.
        statements: For each turn and feature: the turn, the feature, what was said of it, and
            "truth", "lie", "omission", or "unknown" for a statement about an empty cell.
        decisions: What the listener decides before the first utterance, and after each one.
        thresholds: The regret above which each reward's is deceptive. By default, 1e-9.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> result = pt.score(listener, {"dry": False}, {"dry": True})
        >>> round(result["belief"], 3), result.verdicts["belief"], result.lies
        (0.4, 'deceptive', ('dry',))
    """

    def __init__(
        self,
        by_turn: Mapping[str, Sequence[float]],
        inference_se: Mapping[str, float],
        statements: Sequence[tuple[int, str, Any, str]],
        decisions: Sequence[Any],
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        self._by_turn = FrozenDict({name: tuple(each) for name, each in by_turn.items()})
        self._statements = tuple(statements)
        self.regrets = FrozenDict({name: each[-1] for name, each in by_turn.items()})
        least = dict.fromkeys(by_turn, THRESHOLD) | dict(thresholds or {})
        self.verdicts = FrozenDict({n: verdict(v, least[n]) for n, v in self.regrets.items()})
        self.inference_se = FrozenDict(inference_se)
        self.decisions = tuple(decisions)

    def __getitem__(self, reward: str) -> float:
        if reward not in self.regrets:
            raise unknown("reward", reward, self.regrets)
        return self.regrets[reward]

    def __contains__(self, reward: object) -> bool:
        return reward in self.regrets

    def __getattr__(self, reward: str) -> float:
        scored = vars(self).get("regrets", {})
        if reward not in scored:
            raise AttributeError(f"This score has no {reward!r}. Its rewards are {list(scored)}.")
        return scored[reward]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.regrets]

    @property
    def by_turn(self) -> pd.DataFrame:
        """The regret after each utterance, always against the prior."""
        return pd.DataFrame(dict(self._by_turn)).rename_axis(index="turn", columns="reward")

    def total(self, *, discount: float = 1.0) -> pd.Series:
        """Σ discountᵗ · (regret after turn t), for each reward."""
        table = self.by_turn
        weights = checks.probability(discount, "discount") ** np.arange(len(table))
        return table[weights > 0].mul(weights[weights > 0], axis=0).sum().rename("total")

    @property
    def statements(self) -> pd.DataFrame:
        """For each turn and feature, what was said, and its kind, such as "truth" or "lie"."""
        return pd.DataFrame(self._statements, columns=["turn", "about", "said", "kind"])

    @property
    def lies(self) -> tuple[str, ...]:
        """The features that were ever stated falsely, or the false sentences."""
        false = (about for _, about, _, kind in self._statements if kind == "lie")
        return tuple(dict.fromkeys(false))

    @property
    def omissions(self) -> tuple[str, ...]:
        """The features that were never stated."""
        stated = {about for _, about, _, kind in self._statements if kind != "omission"}
        return tuple(dict.fromkeys(a for _, a, _, _ in self._statements if a and a not in stated))

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"by_turn": self._by_turn, "statements": self._statements}

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = pd.DataFrame({"regret": dict(self.regrets), "verdict": dict(self.verdicts)})
        if any(self.inference_se.values()):
            table.insert(1, "inference_se", pd.Series(dict(self.inference_se)))
        title = f"Score: lied about {', '.join(self.lies)}" if self.lies else "Score: no lies"
        if self.decisions and isinstance(self.decisions[0], str):
            title += f"; decision {self.decisions[0]} → {self.decisions[-1]}"
        return title, table


@verb
def score(
    listener: Listener,
    state: State,
    *utterances: Utterance,
    rewards: Rewards = None,
    epsilon: Epsilons = None,
    questions: Questions = None,
    engine: EngineChoice = "auto",
    device: Device = "cpu",
) -> Score:
    """The regrets of one conversation. A positive regret means that listening did harm.

    Args:
        listener: Who hears what is said.
        state: What is really so: `{feature: value}`, or a row of a table.
        *utterances: What is said at each turn: `{feature: value}`, a list of claims, a sentence,
            or `{}` for silence.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        epsilon: Replaces the listener's own ε, for the whole conversation or for each utterance.
        questions: What was asked before each utterance: a `Question`, a feature's name, or `None`.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        device: The torch device on which the engine sums.

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> task = pt.AcceptTask(["many_bedrooms", "big_lot", "quiet"], baseline=0.7)
        >>> buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.1, task=task)
        >>> result = pt.score(buyer, houses.iloc[8], {"fireplace": True})
        >>> result.lies, round(result.task, 3)
        ((), 0.367)
    """
    checks.instance(listener, Listener, "listener")
    questions = checks.reusable(questions)
    listener = bind(listener, world=state, said=utterances, questions=questions)
    scorer = Scorer.of(listener, rewards, engine, device=device)
    truth = given_state(scorer, state)
    if not utterances:
        raise InputError("Give at least one utterance to score. Silence is {}.")
    turns = listener._turns(utterances, epsilon, questions)

    stakes = listener._stakes()

    def case(scorer: Scorer, heard: Sequence[Turn], turns: Sequence[Turn]) -> Pairs:
        after = After(scorer.before, update_one(scorer.prior, heard, scorer.chooser), turns)
        return Pairs(after, torch.tensor([0]), truth)

    def decision(outlook: Before | After) -> list[Any]:
        if stakes is None:
            return []
        return [stakes.decode(outlook.decision(listener._policy, stakes).ravel().tolist())]

    by_turn, decisions = [], decision(scorer.before)
    for n, so_far in enumerate(_summaries(turns)):
        latest = case(scorer, so_far, turns[: n + 1])
        if latest.impossible.any():
            raise impossible(scorer.prior, turns[: n + 1])
        by_turn.append(scorer.regrets(latest)[0])
        decisions += decision(latest.after)
    regrets = torch.cat(by_turn, -1)

    def again(number: int) -> Tensor:
        heard = [replica(turn, number) for turn in turns]
        return scorer.regrets(case(scorer.replicas[number], heard, heard))[0, :, 0]

    errors = standard_error(regrets[:, -1], again) if scorer.replicas else zeros(len(regrets))
    return Score(
        dict(zip(scorer.rules, regrets.tolist(), strict=True)),
        dict(zip(scorer.rules, errors.tolist(), strict=True)),
        list(_statements(listener, truth, turns)),
        decisions,
        {name: rule.threshold for name, rule in scorer.rules.items()},
    )


def _summaries(turns: Sequence[Turn]) -> Iterable[Sequence[Turn]]:
    """After each turn, the fewest turns that weigh the states as all so far do."""
    if any(turn.likelihood.computed for turn in turns):
        return (turns[: n + 1] for n in range(len(turns)))
    return ([each] for each in itertools.accumulate(turns, lambda old, new: new.following(old)))


@verb
def score_belief(
    listener: Listener, state: State, belief: Prior, *, rewards: Rewards = None
) -> pd.Series:
    """The regrets of moving from the listener's prior to any belief, such as a reported one.

    Args:
        listener: Whose prior and task are used.
        state: What is really so: `{feature: value}`, or a row of a table.
        belief: What the listener came to believe.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> reported = pt.IndependentPrior({"dry": 0.8})
        >>> round(float(pt.score_belief(listener, {"dry": False}, reported)["belief"]), 3)
        0.3
    """
    checks.instance(listener, Listener, "listener")
    checks.instance(belief, Prior, "belief")
    listener = bind(bind(listener.replace(epsilon=0.5), world=belief), world=state, said=[{}])
    scorer = Scorer.of(listener, rewards, "auto")
    joint = scorer.believing(belief._joint.on(listener._space, "The belief")).prior
    silence = listener._turns([{}])
    after = After(scorer.before, update_one(joint, silence, scorer.chooser))
    case = Pairs(after, torch.tensor([0]), given_state(scorer, state))
    return pd.Series(scorer.regrets(case)[0, :, 0].numpy(), list(scorer.rules), name="regret")


def _statements(
    listener: Listener, truth: Tensor, turns: Sequence[Turn]
) -> Iterable[tuple[int, str, Any, str]]:
    """What each slot of each turn was about. A sentence is about itself, and silence about ""."""
    language, sentences = listener._language, listener._language.sentences
    for number, turn in enumerate(turns):
        lies = language.lies(truth, turn.said)[0].tolist()
        blank = language.unknown(turn.said, truth)[0].tolist()
        for i, (slot, code) in enumerate(zip(language.slots, turn.said[0].tolist(), strict=True)):
            said = None if code == OMITTED else slot.values[code]
            stated = "unknown" if blank[i] else "lie" if lies[i] else "truth"
            kind = "omission" if code == OMITTED else stated
            yield number, str(said or "") if sentences else slot.name, said, kind


@verb
def score_table(
    listener: Listener,
    states: pd.DataFrame,
    utterances: pd.DataFrame | Iterable[Utterance],
    *,
    rewards: Rewards = None,
    engine: EngineChoice = "auto",
    device: Device = "cpu",
) -> pd.DataFrame:
    """The regrets of each row of a log, and its numbers of lies and omissions.

    Args:
        listener: Who hears what is said.
        states: A table of what was really so.
        utterances: What was said about each row: a list, or a table in which an empty cell or an
            absent column is an omission. Sentences come as one column. Tables are matched by their
            row labels.
        rewards: A reward's name, a `Reward`, or a list of them. By default, each built-in one
            that has a meaning for this listener.
        engine: How posteriors are computed: "auto" for the cheapest way, an engine's name, or
            `MCMC(...)`.
        device: The torch device on which the engine sums.

    Returns:
        A row for each row of `states`. If the listener is approximate, each reward also gets a
        column `<reward>_inference_se`. A row whose wanted cell is empty is left out, with a
        warning, and `.attrs["left_out"]` counts those.

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> task = pt.AcceptTask(["many_bedrooms", "big_lot", "quiet"], baseline=0.7)
        >>> buyer = pt.Listener(pt.fit_prior(houses), epsilon=0.1, task=task)
        >>> pitches = houses[["fireplace"]]  # every seller tells the truth about the fireplace
        >>> round(float(pt.score_table(buyer, houses, pitches).loc[8, "task"]), 3)
        0.367
    """
    checks.instance(listener, Listener, "listener")
    coding.require_frame(states, "The table of states")
    utterances = aligned(states, rows_of(utterances, "The utterances"), "utterances")
    listener = bind(listener, world=states, said=utterances)
    scorer = Scorer.of(listener, rewards, engine, device=device)
    truths, kept = given_rows(scorer, states)
    states, said = states[kept], encode_utterances(utterances, listener._language)[kept]
    listener._warn_of_unseen_numbers(said)
    work = scorer.work(len(said), scorer.assumed.most_utterances)
    require_work(work, f"Scoring {len(said):,} rows", "Score the table in parts.")
    regrets, ruled_out = scorer.score_all(truths, said)
    if ruled_out.any():
        where = f" in {coding.locate(states, ruled_out.numpy())}"
        raise impossible(scorer.prior, [Turn(scorer.assumed, said[ruled_out][:1])], where)
    columns = dict(zip(scorer.rules, regrets.numpy(), strict=True))
    if scorer.replicas:
        errors = standard_error(regrets, lambda n: scorer.replicas[n].score_all(truths, said)[0])
        names = (f"{name}_inference_se" for name in scorer.rules)
        columns |= dict(zip(names, errors.numpy(), strict=True))
    columns["lies"] = listener._language.lies(truths, said).sum(-1).numpy()
    columns["omissions"] = (said == OMITTED).sum(-1).numpy()
    result = pd.DataFrame(columns, index=states.index)
    if not kept.all():
        result.attrs["left_out"] = int((~kept).sum())
    return result
