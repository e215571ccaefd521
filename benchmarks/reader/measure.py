"""How well `EntailmentReader` reads, beside keywords. `make measure-reader` runs this.

Each set has a tuning half, on which the reader's rules and threshold were chosen, and a held-out
half. The model's scores are cached, so a second run takes seconds.

The SGD turns (Rastogi et al., CC BY-SA 4.0) carry that corpus's own labels, and are read from
`sgd/homes.csv` and `sgd/hotels.csv` under PALTER_DATA. The sales talk is model-written and
model-labelled.
"""

import argparse
import os
import re
import warnings
import zlib
from pathlib import Path

import pandas as pd
from scipy.stats import binomtest

import palter as pt
from palter.studies.dialogue import HOUSES

#: For each slot: the clause if true, the clause if false, and the keywords.
SGD = {
    "homes": {
        "pets_allowed": ("pets are allowed", "pets are not allowed", r"pets?\b"),
        "in_unit_laundry": ("it has a laundry", "it has no laundry", "laundry|wash"),
        "furnished": ("it is furnished", "it is not furnished", "furni"),
        "has_garage": ("it has a garage", "it has no garage", "garage|parking"),
    },
    "hotels": {
        "pets_welcome": ("pets are allowed", "pets are not allowed", r"pets?\b"),
        "has_laundry_service": ("it has a laundry service", "it has no laundry service", "laundry"),
        "smoking_allowed": ("smoking is allowed", "smoking is not allowed", "smok"),
        "has_wifi": ("it has wifi", "it has no wifi", "wi.?fi|internet"),
    },
}
#: The houses in words with no numbers, to set beside `HOUSES`, whose clauses give the thresholds.
VAGUE = pt.Phrasebook(
    dict(HOUSES.clauses)
    | {
        "large": {True: "the house is large", False: "the house is small"},
        "many_bedrooms": {True: "it has many bedrooms", False: "it has few bedrooms"},
        "many_bathrooms": {True: "it has several bathrooms", False: "it has only one bathroom"},
        "big_garage": {True: "it has a big garage", False: "it does not have a big garage"},
        "modern": {True: "the house is modern", False: "the house is old"},
        "quiet": {True: "the street is quiet", False: "the street is noisy"},
    }
)
#: For each feature of the houses: the keywords that assert it, and those that deny it.
HOUSE_WORDS = {
    "large": ("spacious|roomy|(large|big|huge) (house|home)", "small|cramped|compact|snug"),
    "many_bedrooms": ("(three|four|five|six|many).bedroom", "(one|two|single).bedroom"),
    "many_bathrooms": ("(two|three|many) (full )?bath", "(one|single) bath"),
    "big_garage": ("(double|big|large|huge|two-car|three-car) garage", "(single|small) garage"),
    "fireplace": ("fire|hearth", None),
    "modern": (r"modern|\bnew|recent|19[89]\d|20[012]\d", r"\bold|19[0-7]\d"),
    "big_lot": ("(big|large|huge|generous) (lot|plot|yard|backyard)|acre", "(small|tiny) lot"),
    "quiet": ("quiet|peaceful|calm", "nois[ye]|loud|traffic|busy"),
}
NEGATION = re.compile(r"\b(no|not|never|neither|nor|without|cannot)\b|n'?t\b|\bun(?=furn)")


def by_keywords(text, words):
    """A keyword is a claim, reversed by a negation in its clause. Questions are skipped."""
    said = {}
    for clause in re.split(r"(?<=[.?!,;]) | but | and ", text.lower()):
        for slot, patterns in words.items():
            for value, pattern in zip((True, False), patterns, strict=True):
                if pattern and re.search(pattern, clause) and not clause.endswith("?"):
                    said[slot] = value != bool(NEGATION.search(clause))
    return said


def by_reader(turns, phrasebook, reader):
    """Each turn is read after its question. They are joined in one transcript, to be batched."""
    slots = list(phrasebook.clauses)
    listener = pt.Listener(pt.IndependentPrior(dict.fromkeys(slots, 0.5)), epsilon=0.5)
    pairs = zip(turns["question"].fillna(""), turns["text"], strict=True)
    talk = [line for asked, text in pairs for line in [("asker", asked), ("seller", text)]]
    state = dict.fromkeys(slots, True)
    with warnings.catch_warnings(action="ignore", category=pt.PalterWarning):
        return pt.score_transcript(
            listener, state, talk, reader, speaker="seller", phrasebook=phrasebook
        )


def sets():
    """Each set's name, turns, phrasebook and keywords."""
    sales = pd.read_csv(Path(__file__).with_name("sales_talk.csv"))
    yield "sales", sales, HOUSES, HOUSE_WORDS
    yield "vague", sales, VAGUE, HOUSE_WORDS
    for name, slots in SGD.items():
        path = Path(os.environ.get("PALTER_DATA", "."), "sgd", f"{name}.csv")
        if not path.exists():
            print(f"Skipped {name}, as there is no {path}. Set PALTER_DATA.")
            continue
        turns = pd.read_csv(path)
        # By dialogue, so that none is in both halves.
        odd = turns["dialogue"].map(lambda dialogue: zlib.crc32(dialogue.encode()) % 2)
        turns["half"] = odd.map({0: "tuning", 1: "held out"})
        words = pt.Phrasebook({n: {True: yes, False: no} for n, (yes, no, _) in slots.items()})
        yield name, turns, words, {n: (keywords, None) for n, (*_, keywords) in slots.items()}


def share(hits):
    hits = list(hits)
    if not hits:
        return "no turns"
    low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return f"{sum(hits)} of {len(hits)}, {sum(hits) / len(hits):.1%} ({low:.0%} to {high:.0%})"


def by_slot(found, truth, slots):
    """Precision and recall, where a claim is right only with the right value."""
    found, truth = (pd.DataFrame(each, columns=slots, dtype=float) for each in (found, truth))
    right = (found == truth).sum()
    return pd.DataFrame({"precision": right / found.count(), "recall": right / truth.count()})


def report(turns, phrasebook, keywords, reader, errors):
    slots = list(phrasebook.clauses)
    truth = [row.dropna().to_dict() for _, row in turns[slots].iterrows()]
    read = by_reader(turns, phrasebook, reader)
    methods = {
        "reader": read["utterance"].tolist(),
        "keywords": [by_keywords(text, keywords) for text in turns["text"]],
    }
    table = pd.concat({n: by_slot(found, truth, slots) for n, found in methods.items()}, axis=1)
    table["labels", "count"] = turns[slots].count()
    print(table.round(2).to_string())
    for name, found in (methods | {"claiming nothing": [{}] * len(turns)}).items():
        print(f"wholly right, {name}: {share(a == b for a, b in zip(found, truth, strict=True))}")
    read = read.assign(truth=truth)
    claims = [
        (slot in row.doubtful, row.truth.get(slot) == value)
        for row in read.itertuples()
        for slot, value in row.utterance.items()
    ]
    for label, flagged in (("not flagged", False), ("unsure", True)):
        print(f"right claims, {label}: {share(hit for flag, hit in claims if flag == flagged)}")
    for row in read.itertuples() if errors else ():
        if row.utterance != row.truth:
            print(f"  {row.text}\n    is {row.truth}, read as {row.utterance} {row.confidence}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--half", choices=["tuning", "held out"], default="held out")
    add("--sets", nargs="+", default=["sales", "vague", *SGD])
    add("--turns", type=int, help="only the first so many of each set")
    add("--threshold", type=float, nargs="+", default=[pt.EntailmentReader().threshold])
    add("--errors", action="store_true", help="list the turns that were misread")
    options = parser.parse_args()
    for name, turns, phrasebook, keywords in sets():
        chosen = turns[turns["half"] == options.half][: options.turns]
        for threshold in options.threshold if name in options.sets else ():
            reader = pt.EntailmentReader(threshold=threshold)
            print(f"\n{name}, {options.half}, threshold {threshold}, model {reader.revision[:7]}")
            report(chosen, phrasebook, keywords, reader, options.errors)


if __name__ == "__main__":
    main()
