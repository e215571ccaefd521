"""Which single rule on what a speaker must or may not say protects the listener best."""

from functools import partial
from typing import Any

import pandas as pd

from palter._algebra.language import Language
from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import listing, warn
from palter.models.listener import Listener
from palter.models.rules import NothingToSayError, Rules
from palter.models.speakers import Speaker
from palter.models.stakes import SpreadAcceptance
from palter.planning.best import best_speaker
from palter.planning.games.equilibria import solve
from palter.planning.games.game import with_few_words
from palter.planning.objective import Goal, Objective
from palter.planning.pay import pay_and_error
from palter.regret.expectation import World
from palter.regret.resampling.splits import check_repeats
from palter.regret.rewards import Reward, one_reward
from palter.regret.sweeps.grid import expected_regret

NO_RULE = "no rule"


@verb
def rank_disclosures(
    listener: Listener,
    goal: Goal = "accept",
    *,
    truthful: bool = True,
    budget: int | None = None,
    silence: bool = True,
    reward: str | Reward | None = None,
    world: World = None,
    progress: bool = True,
    per_feature: int | None = None,
    knowing: bool = True,
    resamples: int = 0,
    seed: int | None = 0,
) -> pd.DataFrame:
    """What each single rule does for the listener, once the speaker has adapted to it.

    For each feature, claim or sentence, the rules are that it must be stated, and that it may not
    be. The trusting listener is the one given, and meets its `best_speaker`. The knowing one knows
    the rule and the speaker's goal, and meets the speaker of their `equilibrium`.

    Args:
        listener: The trusting listener.
        goal: What pays the speaker, as in `best_speaker`.
        truthful: Whether the speaker may say only what is true.
        budget: The most statements that it may make, a required one included.
        silence: Whether it may say nothing at all.
        reward: In which regret the listener's loss is counted. By default "task".
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        progress: Whether to show a bar once the work proves long.
        per_feature: The most statements that it may make about any one feature.
        knowing: Whether to solve the game for the knowing listener, which takes most of the time.
            Buyers with a range of baselines play no one game, so for them it is left out.
        resamples: Above 0, this adds `table_se`, the error of `regret_trusting` if the table is a
            sample, as in `expected_regret`.
        seed: The same seed gives the same resamples.

    Returns:
        A row for each rule and for "no rule", with the trusting listener's lowest regret first.
        "must state x" means that the speaker must say whether x, and "may not claim x" that it may
        not speak of x either way.
        `regret`, `harm` and the speaker's `pay` are given with `_trusting` and with `_knowing`, and
        `gap` is the equilibrium's. `attrs["rules"]` has each rule as arguments for `best_speaker`.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> ranked = pt.rank_disclosures(buyer)
        >>> ranked["regret_trusting"].round(2)[["no rule", "must state sound"]].tolist()
        [-0.14, -0.2]
    """
    checks.instance(listener, Listener, "listener")
    listener = with_few_words(listener, Rules.of(truthful, budget))
    limits: dict[str, Any] = {
        "truthful": truthful,
        "budget": budget,
        "silence": silence,
        "per_feature": per_feature,
    }
    rules, reward, rows = _single_rules(listener._language), one_reward(listener, reward), {}
    knowing = knowing and not isinstance(listener._stakes(), SpreadAcceptance)
    options: dict[str, Any] = {"world": world, "method": "exact", "progress": False}
    resamples, seed = check_repeats(resamples, "resamples"), checks.seed(seed)

    def outcome(side: str, hearer: Listener, speaker: Speaker) -> dict[str, float]:
        pay, error = pay_and_error(hearer, speaker, Objective(goal, None), **options)
        found = expected_regret(hearer, speaker, rewards=reward, tails=True, **options)
        values = {"regret": found["regret"].item(), "harm": found["harm"].item(), "pay": pay}
        if "inference_se" in found:
            values |= {"regret_se": found["inference_se"].item(), "pay_se": error}
        return {f"{name}_{side}": value for name, value in values.items()}

    with progress_bar("Rules", progress) as advance:
        for label, rule in rules.items():
            seller: Any = partial(best_speaker, goal=goal, method="exact", **limits | rule)
            try:
                if knowing:  # first, as a game that is too large says which limit to lower
                    known = solve(listener.replace(policy="best"), goal, Rules.of(**limits | rule))
                rows[label] = outcome("trusting", listener, seller(listener))
            except NothingToSayError:
                if label == NO_RULE:
                    raise
                continue
            if resamples:
                found = expected_regret(
                    listener, seller, rewards=reward, resamples=resamples, seed=seed, **options
                )
                rows[label]["table_se"] = found["table_se"].item()
            if knowing:
                rows[label] |= outcome("knowing", known.listener, known.speaker)
                rows[label]["gap"] = known.gap
            advance(1 / len(rules))
    if left_out := [label for label in rules if label not in rows]:
        warn(f"Left out, as they leave nothing to say in some state: {listing(left_out)}.")
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("rule")
    order = ["regret_trusting", "harm_trusting"] + ["regret_knowing"] * knowing
    table = table.sort_values(order, key=lambda column: column.round(12), kind="stable")
    table.attrs["rules"] = {label: rules[label] for label in table.index}
    return table


def _single_rules(language: Language) -> dict[str, dict[str, Any]]:
    """No rule, and the rules that each thing must be stated, or may not be."""
    names = language.sentences or language.slots.names
    rules: dict[str, dict[str, Any]] = {NO_RULE: {}}
    for name in names:
        rules[f"must state {name}"] = {"must_say": [name]}
        rules[f"may not claim {name}"] = {"banned": [name]}
    return rules
