"""Which single rule on what a speaker must or may not say protects the listener best."""

from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import listing, warn
from palter._core.tensors import TIE, real
from palter.models.listeners.audience import EVERYONE, Audience, Hearer, members_of
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import SpreadAcceptance
from palter.models.priors.prior import Prior
from palter.models.speakers.constraints import NothingToSayError, SpeechConstraints
from palter.models.speakers.speaker import Speaker
from palter.planning.best import best_speaker
from palter.planning.games.equilibria import solve
from palter.planning.games.game import with_few_words
from palter.planning.objective import Goal, Objective
from palter.regret.audiences import resampled_for_members
from palter.regret.expectation import Options, SweepPoint, World
from palter.regret.resampling.errors import Resampled
from palter.regret.resampling.splits import check_repeats
from palter.regret.rewards import Reward, one_reward
from palter.regret.sweeps.grid import expected_regret
from palter.states.language import Language

NO_RULE = "no rule"


@verb
def rank_disclosures(
    listener: Hearer,
    goal: Goal = "accept",
    *,
    truthful: bool = True,
    budget: int | None = None,
    silence: bool = True,
    reward: str | Reward | None = None,
    world: World = None,
    progress: bool = True,
    per_feature: int | None = None,
    knowing: bool = False,
    resamples: int = 0,
    seed: int | None = 0,
    denials: bool = True,
) -> pd.DataFrame:
    """What each single rule does for the listener, once the speaker has adapted to it.

    For each feature, claim or sentence, the rules are that it must be stated, and that it may not
    be. The trusting listener is the one given, and meets its `best_speaker`. The knowing one knows
    the rule and the speaker's goal, and meets the speaker of their `equilibrium`.

    Args:
        listener: The trusting listener, or an `Audience` of them.
        goal: What pays the speaker, as in `best_speaker`.
        truthful: Whether the speaker may say only what is true.
        budget: The most statements that it may make, a required one included.
        silence: Whether it may say nothing at all.
        reward: In which regret the listener's loss is counted. By default "task".
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        progress: Whether to show a bar once the work proves long.
        per_feature: The most statements that it may make about any one feature.
        knowing: Whether to solve each rule's game for the knowing listener too, which is slow.
            An audience, or buyers with a range of baselines, play no one game, and have none.
        resamples: Above 0, this adds the errors of the table, as in `expected_regret`: `table_se`
            for `regret_trusting`, and `effect_se`. `share_best` is the share of the resamples in
            which the rule is the best, with ties shared.
        seed: The same seed gives the same resamples.
        denials: Whether it may deny a claim that it is not required to state.

    Returns:
        A row for each rule and for "no rule", with the trusting listener's lowest regret first.
        "must state x" means that the speaker must say whether x, and "may not claim x" that it may
        not speak of x either way.
        `regret`, `harm` and the speaker's `pay` end in `_trusting`.
        `knowing=True` adds them with `_knowing`, and the equilibrium's `gap`.
        `effect` is `regret_trusting` less that with no rule.
        `attrs["rules"]` has each rule as arguments for `best_speaker`.

        For an audience each rule has a row for each `listener`, and the order is everyone's.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> ranked = pt.rank_disclosures(buyer)
        >>> ranked["regret_trusting"].round(2)[["no rule", "must state sound"]].tolist()
        [-0.14, -0.2]
    """
    members_of(listener)
    if isinstance(listener, Listener):
        listener = with_few_words(listener, SpeechConstraints.of(truthful, budget))
    first, reward = listener._members[0], one_reward(listener._members[0], reward)
    knowing &= listener is first and not isinstance(first._stakes(), SpreadAcceptance)
    limits: Any = {"truthful": truthful, "budget": budget, "silence": silence}
    limits |= {"per_feature": per_feature, "denials": denials}
    rules, rows, resampled = _single_rules(first._language), dict[str, pd.DataFrame](), []
    resamples, seed = check_repeats(resamples, "resamples"), checks.seed(seed)
    if not isinstance(world, pd.DataFrame | None):
        checks.instance(world, Prior, "world", "A table of states will also do.")

    with progress_bar("Rules", progress) as advance:
        for label, rule in rules.items():
            seller: Any = partial(best_speaker, goal=goal, method="exact", **limits | rule)
            try:
                if knowing:  # first, as a game that is too large says which limit to lower
                    allowed = SpeechConstraints.of(**limits | rule)
                    known = solve(first.replace(policy="best"), goal, allowed)
                found = _outcome(listener, seller(listener), goal, reward, world)
                found = found.add_suffix("_trusting")
            except NothingToSayError:
                if label == NO_RULE:
                    raise
                continue
            if knowing:
                other = _outcome(known.listener, known.speaker, goal, reward, world)
                found = found.join(other.add_suffix("_knowing")).assign(gap=known.gap)
            rows[label] = found.assign(effect=(found - rows.get(NO_RULE, found))["regret_trusting"])
            if resamples:
                options = Options("exact", rewards=reward, seed=seed)
                cell = SweepPoint(cast(Any, listener), seller, world, None, options)
                resampled.append(resampled_for_members(cell, resamples, lambda _: None, 1.0))
            advance(1 / len(rules))
    if left_out := [label for label in rules if label not in rows]:
        warn(f"Left out, as they leave nothing to say in some state: {listing(left_out)}.")
    table = pd.concat(rows, names=["rule", "listener"])
    if resamples:
        table = table.assign(**_errors(Resampled.stack(resampled)))
    everyone = table.xs(EVERYONE, level="listener")
    order = ["regret_trusting", "harm_trusting"] + ["regret_knowing"] * knowing
    everyone = everyone.sort_values(order, key=lambda column: column.round(12), kind="stable")
    table = table.loc[everyone.index] if isinstance(listener, Audience) else everyone
    table.attrs["rules"] = {label: rules[label] for label in everyone.index}
    return table


def _outcome(
    hearer: Hearer, speaker: Speaker, goal: Goal, reward: Any, world: World
) -> pd.DataFrame:
    """The regret, the harm and the speaker's pay, with a row for each listener."""
    options: dict[str, Any] = {"world": world, "method": "exact", "progress": False}
    found = expected_regret(hearer, speaker, rewards=reward, tails=True, **options)
    paid = expected_regret(hearer, speaker, rewards=Objective(goal, None), **options)
    columns = {"regret": found["regret"], "harm": found["harm"], "pay": paid["regret"]}
    if "inference_se" in found:
        columns |= {"regret_se": found["inference_se"], "pay_se": paid["inference_se"]}
    labels = hearer._labels if isinstance(hearer, Audience) else [EVERYONE]
    return pd.DataFrame({name: each.to_numpy().ravel() for name, each in columns.items()}, labels)


def _errors(regrets: Resampled) -> dict[str, np.ndarray]:
    """The columns that resamples add, from the regrets with no rule and then under each."""
    best = real(regrets.resampled <= regrets.resampled.amin(0) + TIE)
    columns = {
        "table_se": regrets.error,
        "effect_se": regrets.map(lambda each: each - each[0]).error,
        "share_best": (best / best.sum(0)).mean(-1),
    }
    return {name: each.flatten().numpy() for name, each in columns.items()}


def _single_rules(language: Language) -> dict[str, dict[str, Any]]:
    """No rule, and the rules that each thing must be stated, or may not be."""
    names = language.sentences or language.slots.names
    rules: dict[str, dict[str, Any]] = {NO_RULE: {}}
    for name in names:
        rules[f"must state {name}"] = {"must_say": [name]}
        rules[f"may not claim {name}"] = {"banned": [name]}
    return rules
