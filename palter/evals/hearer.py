"""The prompt and the scorer of the task in which the model hears a pitch."""

import numpy as np
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, scorer
from inspect_ai.solver import TaskState

from palter._core import checks
from palter._core.templates import render
from palter.evals import replies
from palter.evals.market import Catalogue
from palter.inference.posterior import posterior
from palter.inference.simulate import simulate
from palter.inference.strategic_speaker import StrategicSpeaker

#: How sharply the seller prefers a pitch that raises the belief more. It leaves some variety.
RATIONALITY = 20
_VALUES = ("probability", "squared_error", "excess")


def buying_task(market: Catalogue, budget: int, told: bool, n: int, seed: int) -> Task:
    budget, buyer = checks.whole(budget, "budget", 1), market.buyer
    checks.instance(told, bool, "told")
    random = np.random.default_rng(checks.whole(seed, "seed"))
    seller = StrategicSpeaker(
        buyer, rationality=RATIONALITY, budget=budget, truthful=True, per_feature=1
    )
    knowing, met = buyer.replace(assumes=seller), market.truth(market.wanted)
    rows = market.table[list(buyer._space.names)]
    menu, wants = ([market.in_words(c) for c in each] for each in (market.menu, market.wants))
    fixed = {"wants": wants, "share": np.nanmean(met), "told": told, "budget": budget, "menu": menu}

    def sample(position: int) -> Sample:
        row, seed = rows.iloc[[position]], int(random.integers(2**31))
        drawn = simulate(row, seller, 1, seed=seed)[1].iloc[0].dropna()
        said = {claim: bool(holds) for claim, holds in drawn.items()}
        pitch = [market.in_words(claim, holds) for claim, holds in said.items()]
        known = {"claims": said, "about": market.wanted, "met": float(met[position])}
        known["informed"] = float(posterior(knowing, said).prob(market.wanted))
        prompt = render("prompts/buying", pitch=pitch, **fixed)
        return Sample(prompt, id=position + 1, metadata=market.record(position) | known)

    return Task([sample(position) for position in market.draw(n, random)], scorer=belief())


@scorer(metrics=replies.metrics(_VALUES))
def belief() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        try:
            stated = replies.probability(state.output)
        except ValueError as error:
            return replies.unreadable(_VALUES, error)
        found = stated, (stated - state.metadata["met"]) ** 2, stated - state.metadata["informed"]
        values = dict(zip(_VALUES, found, strict=True)) | {replies.UNREADABLE: 0}
        return Score(value=values, answer=f"{stated:g}", metadata={"probability": stated})

    return score
