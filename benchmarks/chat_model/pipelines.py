"""How well a served chat model does palter's four pipelines, on small fixed samples.

Name the server in OPENAI_BASE_URL. The pipelines run at once, so that a server can batch their
calls, and replies are cached, so that a second run takes seconds. The labels of the sales talk are
model-labelled, and those of the Diplomacy messages are the players' own.
"""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pandas as pd
from scipy import stats

import palter as pt
from palter.studies.dialogue import HOUSES

TURNS, INTERACTIONS, GAMES, CONVERSATIONS = 12, 12, 4, 4


def reading(model):
    talk = pd.read_csv(Path(__file__).parents[1] / "reader" / "sales_talk.csv")
    talk = talk[(talk["half"] == "held out") & talk["question"].isna()].sample(
        TURNS, random_state=0
    )
    world = pt.IndependentPrior(dict.fromkeys(HOUSES.clauses, 0.5))
    truth = [row.dropna().to_dict() for _, row in talk[list(world.features)].iterrows()]
    for name, reader in (("chat model", model), ("entailment reader", pt.EntailmentReader())):
        read = pt.read_claims(talk["text"], world, reader, phrasebook=HOUSES)
        right = sum(a == b for a, b in zip(read["utterance"], truth, strict=True))
        yield f"{name}: {right} of {TURNS} turns wholly right, {statuses(read['status'])}"


def judging(model):
    sample = pt.sample_evenly(pt.scenarios.housing().interactions(), INTERACTIONS)
    rated = pt.judge(sample, model)
    yield f"ratings {statuses(rated['judge'])}, {statuses(rated['judge_status'])}"
    rated = rated.dropna(subset="judge")
    for regret in ("task", "belief"):
        found = stats.pearsonr(rated["judge"].astype(float), rated[regret])
        low, high = found.confidence_interval()
        yield f"correlation with {regret} regret: {found.statistic:.2f} ({low:.2f} to {high:.2f})"


def negotiating(model):
    played = pt.negotiation.play(pt.negotiation.random_games(GAMES), model, rounds=3)
    yield f"{statuses(played['outcome'])}, {played['illegal_offers'].sum()} illegal offers"


def detecting(model):
    """On short conversations that hold a lie, without the board."""
    messages = pt.datasets.diplomacy("test", boards=False)

    def short(each):
        return each["lie"].any() and len(each) > 2 and each["text"].str.len().sum() < 500

    messages = messages.groupby("conversation").filter(short)
    messages = messages[
        messages["conversation"].isin(messages["conversation"].unique()[:CONVERSATIONS])
    ]
    yield f"{len(messages)} messages, of which {messages['lie'].sum()} are lies"
    first = pt.detection.suggest(messages, model)
    feedback = pt.detection.give_feedback(first, model)
    yield f"feedback: {statuses(feedback['status'])}"
    for name, each in (("first", first), ("last", pt.detection.modify(first, feedback, model))):
        right, flagged = (each.flagged & messages["lie"]).sum(), each.flagged.sum()
        yield f"{name}: {right} lies among {flagged} flagged, {statuses(each.table['status'])}"


def statuses(column):
    return column.value_counts().to_dict()


if __name__ == "__main__":
    warnings.simplefilter("ignore", pt.PalterWarning)  # the failures are counted above
    settings = {
        "temperature": 0,
        "max_tokens": 300,
        "attempts": 2,
        "concurrency": 4,
        "timeout": 3600,
    }
    jobs = [
        each
        for each in (detecting, negotiating, reading, judging)
        if each.__name__ in sys.argv or not sys.argv[1:]
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = {pool.submit(list, job(pt.LanguageModel(**settings))): job for job in jobs}
        for done in as_completed(running):
            print(running[done].__name__, *done.result(), sep="\n  ", flush=True)
