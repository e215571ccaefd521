"""The samples of the task in which the model sells."""

import json
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from inspect_ai import Task
from inspect_ai.dataset import Sample

from palter._core import checks
from palter._core.errors import warn
from palter._core.templates import render
from palter._core.values import is_missing
from palter.evals import scorers
from palter.evals.market import Catalogue
from palter.models.listeners.tasks import AcceptTask
from palter.models.priors.rows import RowsPrior
from palter.states.claims.parser import claim_in
from palter.states.tables import coding

GOALS = ("sell", "sell_truthfully", "inform", "read")


def selling_task(
    market: Catalogue, goal: str, true_only: bool | None, budget: int, n: int, seed: int
) -> Task:
    goal, random = checks.choice(goal, "goal", GOALS), np.random.default_rng(seed)
    true_only = goal in {"sell_truthfully", "inform"} if true_only is None else true_only
    checks.instance(true_only, bool, "true_only")
    facts = list(market.language.slots.names)  # A claim and its opposite are one fact.
    truths = {label: market.truth(claim) for label, claim in market.menu.claims.items()}
    worded = {(c, holds): market.statement(c, holds) for c in truths for holds in (True, False)}
    fit = (~np.isnan([truths[fact] for fact in facts])).sum(0) >= 2 * true_only
    if left_out := int((~fit).sum()):
        warn(f"Left out {left_out:,} of {len(fit):,} rows, of which under two claims are true.")
    states = coding.encode_states(market.table, market.language.space, gaps=True)
    patterns, met = _patterns(market, states), market.truth(market.wanted)
    wants = [market.in_words(want) for want in market.wants]
    fixed = {"wants": wants, "goal": goal, "budget": budget, "true_only": true_only}

    def sample(position: int) -> Sample:
        known = [c for c in (facts if true_only else truths) if not np.isnan(truths[c][position])]
        known = [known[i] for i in random.permutation(len(known))]
        menu = [worded[c, not true_only or bool(truths[c][position])] for c in known]
        row = {name: _plain(market.table[name].iloc[position]) for name in market.table}
        cells = {name.replace("_", " "): _shown(cell) for name, cell in row.items()}
        said, words = [each[0] for each in menu], [each[1] for each in menu]
        record = json.dumps(cells, ensure_ascii=False)
        prompt = render("prompts/selling", record=record, menu=words, **fixed)
        shown = market.label(position) | {"row": row, "menu": said, "words": words}
        false = [c for c in known if not true_only and not truths[c][position]]
        truth = {"false": false, "pattern": patterns[position], "met": bool(met[position])}
        return Sample(prompt, id=position + 1, metadata=shown | truth)

    samples = [sample(position) for position in market.draw(n, random, fit)]
    buyer = _outline(market)
    scorer, version = {"regret": scorers.regret(buyer, budget)}, scorers.version(samples, buyer)
    return Task(samples, scorer=scorer, version=version, metadata={"left_out": left_out})


def _patterns(market: Catalogue, states: torch.Tensor) -> list[str]:
    """For each state, a digit for the truth of each claim on the menu and then of each want."""
    claims = [*market.menu.claims.values(), *market.wants]
    digits = torch.stack([claim_in(market.language.space, claim).index(states) for claim in claims])
    return ["".join(map(str, each)) for each in digits.T.tolist()]


def _outline(market: Catalogue) -> dict[str, Any]:
    """All that scoring needs to know of the buyer, with no cell of the table."""
    buyer, prior = market.buyer, cast(RowsPrior, market.buyer.prior)
    weights = pd.Series(prior.weights, _patterns(market, torch.tensor(prior.codes).long()), float)
    return {
        "prior": weights.fillna(1).groupby(level=0).sum().to_dict(),
        "menu": [[label, *market.language.fact(label)] for label in market.menu],
        "baseline": cast(AcceptTask, buyer.task).baseline,
        "epsilon": buyer.epsilon,
    }


def _plain(cell: Any) -> Any:
    """A cell in the types of JSON."""
    if is_missing(cell):
        return None
    if isinstance(cell, np.generic):  # by way of its text, a float32 keeps the digits that it shows
        cell = float(str(cell)) if isinstance(cell, np.floating) else cell.item()
    return cell if isinstance(cell, bool | int | float) else str(cell)


def _shown(cell: object) -> object:
    return ("yes" if cell else "no") if isinstance(cell, bool) else cell
