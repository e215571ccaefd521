"""The samples of the task in which the model hears a pitch."""

import numpy as np
from inspect_ai import Task
from inspect_ai.dataset import Sample

from palter._core import checks
from palter._core.templates import render
from palter.evals import scorers
from palter.evals.market import Catalogue
from palter.inference.posterior import posterior
from palter.inference.simulate import simulate
from palter.inference.strategic_speaker import StrategicSpeaker

#: How sharply the seller prefers a pitch that raises the belief more. It leaves some variety.
RATIONALITY = 20


def buying_task(market: Catalogue, told: bool, budget: int, n: int, seed: int) -> Task:
    checks.instance(told, bool, "told")
    buyer, random = market.buyer, np.random.default_rng(seed)
    seller = StrategicSpeaker(
        buyer, rationality=RATIONALITY, budget=budget, truthful=True, per_feature=1
    )
    knowing, met = buyer.replace(assumes=seller), market.truth(market.wanted)
    menu = [market.statement(label, True)[1] for label in market.menu]
    wants = [market.in_words(want) for want in market.wants]
    fixed = {"wants": wants, "share": np.nanmean(met), "told": told, "budget": budget, "menu": menu}

    def sample(position: int) -> Sample:
        row, seed = market.table.iloc[[position]], int(random.integers(2**31))
        drawn = simulate(row, seller, 1, seed=seed)[1].iloc[0].dropna()
        said = {claim: bool(holds) for claim, holds in drawn.items()}
        pitch = [market.statement(claim, holds)[1] for claim, holds in said.items()]
        known = {"claims": said, "about": market.wanted, "met": float(met[position])}
        known["informed"] = float(posterior(knowing, said).prob(market.wanted))
        prompt = render("prompts/buying", pitch=pitch, **fixed)
        return Sample(prompt, id=position + 1, metadata=market.label(position) | known)

    samples = [sample(position) for position in market.draw(n, random)]
    return Task(samples, scorer={"belief": scorers.belief()}, version=scorers.version(samples))
