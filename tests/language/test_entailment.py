"""`EntailmentReader` around a literal stand-in for its model, so that nothing is downloaded."""

import random
import re
import sys

import pandas as pd
import pytest

import palter as pt
from palter.language.entailment.numbers import Threshold
from palter.language.entailment.sentences import phrases, pieces, sentences

WORLD = pt.IndependentPrior({"garage": 0.5, "quiet": 0.5, "roof": {"flat": 0.5, "tiled": 0.5}})
BUYER = pt.Listener(WORLD, epsilon=0.1)
HOUSE = {"garage": False, "quiet": True, "roof": "flat"}
WORDS = pt.Phrasebook({"garage": {True: "there is a garage", False: "there is no garage"}})


def read(texts, about=WORLD, phrasebook=WORDS, **options):
    return pt.read_claims(texts, about, pt.EntailmentReader(**options), phrasebook=phrasebook)


def scored(talk, **options):
    reader = pt.EntailmentReader()
    return pt.score_transcript(BUYER, HOUSE, talk, reader, phrasebook=WORDS, **options)


SAID = {
    "We built a garage.": {"garage": True},
    "Sadly no garage.": {"garage": False},
    "Lovely weather.": {},
    "So quiet, and the roof is tiled.": {"quiet": True, "roof": "tiled"},
    "Not quiet, but with a garage.": {"quiet": False, "garage": True},
    "It is not quiet and it has a garage.": {"quiet": False, "garage": True},
    "The roof is not flat.": {},
    "Is there a garage?": {},
    "is there a garage": {},
    "A garage?": {},
    "So quiet, isn't it?": {"quiet": True},
    "It is quiet, would you like a garage?": {"quiet": True},
    "A garage? Afraid not.": {"garage": False},
    "You said that you want a garage.": {},
    "As you said, it is quiet.": {"quiet": True},
    "If you need a garage, this is quiet.": {"quiet": True},
    "All you need, and a garage.": {"garage": True},
    "Garage: no": {"garage": False},
    "Garage - no": {"garage": False},
    "A garage and a shed are not included.": {"garage": False},
    "I wish it had a garage.": {},
    "Let me see whether there is a garage.": {},
    "- garage\n- not quiet": {"garage": True, "quiet": False},
    "": {},
    " \n?! ": {},
}


def test_asserted_denied_and_not_mentioned(literal_model):
    assert dict(zip(SAID, read(SAID.keys())["utterance"], strict=True)) == SAID


def test_empty_text_needs_no_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert read(["", None, "  "])["utterance"].tolist() == [{}, {}, {}]
    with pytest.raises(pt.MissingExtraError, match="pip install transformers"):
        read("There is a garage.")


@pytest.mark.parametrize(
    ("before", "answer", "said"),
    [
        ("Is there a garage?", "Yes.", {"garage": True}),
        ("Is there a garage?", "Nope, it's not there.", {"garage": False}),
        ("Is there a garage?", "No problem at all.", {}),
        ("Is there a garage?", "Let me check.", {}),
        ("Is it quiet?", "Yes. Well, it is not quiet at noon.", {"quiet": False}),
        ("Is there a garage? What does it cost?", "No. Just $900.", {"garage": False}),
        ("Is there no garage?", "Yes.", {}),
        ("Can you check for a garage?", "Sure.", {}),
        ("Do you want a garage?", "Yes.", {}),
        ("There is a garage. Shall we go?", "Yes.", {}),
        ("Is the roof flat?", "Yes.", {"roof": "flat"}),
    ],
)
def test_the_other_sides_words_count_only_as_a_question_answered(
    literal_model, before, answer, said
):
    turns = scored([("buyer", before), ("seller", answer)], speaker="seller")
    assert turns["utterance"].tolist() == [said]


def test_it_is_the_house_unless_something_else_was_mentioned(literal_model):
    words = pt.Phrasebook({"quiet": {True: "the house is quiet"}})
    read(["It's calm.", "See the yard. It's still."], phrasebook=words)
    assert {"the house is calm.", "It's still."} <= {text for text, _ in literal_model.pairs}


def test_each_claim_has_its_sentence_and_confidence(literal_model):
    literal_model.verdicts["So calm!", "It is quiet."] = (0.8, 0.0)
    text = "Hello. We built a garage. So calm!"
    row = read(text).iloc[0]
    assert row["quotes"] == {"garage": "We built a garage.", "quiet": "So calm!"}
    assert (row["confidence"], row["doubtful"]) == (
        {"garage": 0.99, "quiet": 0.8},
        {"quiet": "unsure"},
    )
    assert read(text, threshold=0.9)["utterance"][0] == {"garage": True}


def test_what_is_merely_unrelated_or_suggested_is_no_claim(literal_model):
    literal_model.verdicts["Nice kitchen.", "There is a garage."] = (0.0, 0.99)
    literal_model.verdicts["A fine garage.", "It is quiet."] = (0.85, 0.0)
    assert read(["Nice kitchen.", "A fine garage."])["utterance"].tolist() == [{}, {"garage": True}]


@pytest.mark.parametrize("joint", [". Well,", ", but", ", and"])
def test_a_conflict_is_flagged_and_not_guessed(literal_model, joint):
    with pytest.warns(pt.PalterWarning, match="conflicting things of 'garage'"):
        row = read(f"It is quiet. There is a garage{joint} there is no garage.").iloc[0]
    assert (row["utterance"], row["doubtful"]) == ({"quiet": True}, {"garage": "conflicting"})


@pytest.mark.parametrize("filler", ["Fine view. ", "fine view ", "x"])
def test_a_claim_at_the_end_of_a_long_turn_is_read(literal_model, filler):
    assert read(f"{filler * 500} garage")["utterance"][0] == {"garage": True}


def test_splitting_loses_no_word():
    chance = random.Random(0)
    parts = ["big", "3.5", "Dr.", "yard.", "no,", "and", "why?", "\n", "é" * 30, "A;", "sq. ft."]
    for _ in range(200):
        text = " ".join(chance.choices(parts, k=30))
        split = [p for s in sentences(text) for p in pieces(s.text, lambda t: len(t) <= 20)]
        assert max(map(len, split)) <= 20
        assert re.sub(r"\W", "", "".join(split)) == re.sub(r"\W", "", text)


def test_where_text_is_split():
    text = "See Dr. Lee at 3.5 Elm St. today.It has 900 sq. ft. of\nfloor!\nGarage\n1. Patio"
    assert [each.text for each in sentences(text)] == [
        *("See Dr. Lee at 3.5 Elm St. today.", "It has 900 sq. ft. of\nfloor!", "Garage", "Patio")
    ]
    assert phrases("A pool, no yard, shed or garage") == ["A pool", "no yard, shed or garage"]


@pytest.mark.parametrize(
    ("clause", "text", "instances"),
    [
        ("three or more beds", "a single bed, 4 chairs", [("one beds", False), ("4 beds", True)]),
        ("built in 1980 or later", "3 beds, from 1979", [("built in 1979", False)]),
        ("built before 1980", "from 1979", [("built in 1979", True)]),
        ("at least 1,500 feet", "2 floors, 1,500 feet", [("1,500 feet", True)]),
        ("costs under $900", "$900, not over $800", [("costs $900", False)]),
        ("two baths", "three baths", [("three baths", True)]),
    ],
)
def test_numbers_are_compared_by_arithmetic(clause, text, instances):
    assert list(Threshold.of(clause).instances(text)) == instances


def test_the_labels_of_claims_are_hypotheses(literal_model):
    prior = pt.IndependentPrior({"baths": {1: 0.5, 2: 0.3, 3: 0.2}, "cars": {0: 0.5, 2: 0.5}})
    claims = pt.Claims({"two baths": "baths >= 2", "has parking": "cars > 0"})
    buyer = pt.Listener(prior, epsilon=0.1, vocabulary=claims)
    found = read(["With three baths and parking.", "Just one baths."], buyer, None)["utterance"]
    assert found.tolist() == [{"two baths": True, "has parking": True}, {"two baths": False}]
    bare = buyer.replace(vocabulary=pt.Claims(["baths >= 2"]))
    assert read("With 3 baths.", bare, None)["utterance"][0] == {"baths >= 2": True}


def test_of_a_vocabulary_the_sentence_that_says_most_is_read(literal_model):
    words = {"quiet": lambda s: s["quiet"], "quiet garage": lambda s: s["quiet"] and s["garage"]}
    buyer = BUYER.replace(vocabulary=pt.Vocabulary(words))
    found = read(["It is a quiet garage.", "Hello."], buyer, None)
    assert found["utterance"].tolist() == ["quiet garage", {}]


def test_a_listing_is_scored_sentence_by_sentence(literal_model):
    turns = scored("Come and see! It has a garage. The roof is flat.")
    expected = pt.score(BUYER, HOUSE, {}, {"garage": True}, {"roof": "flat"}).by_turn["belief"]
    assert turns["belief"].tolist() == pytest.approx(expected.tolist())
    assert turns["lies"].tolist() == [0, 1, 0]
    assert scored("")["belief"].tolist() == [0]


def test_scores_are_cached_by_revision(literal_model):
    texts = pd.Series(["We built a garage."] * 2, index=["a", "b"])
    first = read(texts)
    passes = len(literal_model.pairs)
    assert passes == len(set(literal_model.pairs)) == 4
    pd.testing.assert_frame_equal(read(texts, threshold=0.7), first)
    assert len(literal_model.pairs) == passes
    literal_model.revision = "second"
    read(texts)
    read(texts, cache=False)
    assert len(literal_model.pairs) == 3 * passes


@pytest.mark.parametrize(
    "options", [{"model": None}, {"threshold": 0.2}, {"device": "nowhere"}, {"batch_size": 0}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(pt.InputError, match=next(iter(options))):
        pt.EntailmentReader(**options)


def test_what_cannot_be_read_is_refused(literal_model):
    with pytest.raises(pt.TooLargeError, match="Claims"):
        read("Hello.", pt.IndependentPrior({"n": dict.fromkeys(range(400), 1 / 400)}))
    with pytest.raises(pt.InputError, match="too long"):
        read("Hello.", phrasebook=pt.Phrasebook({"quiet": {True: "very " * 50}}))
    with pytest.raises(pt.InputError, match="LanguageModel"):
        pt.reword([{}], WORLD, pt.EntailmentReader())
    with pytest.warns(pt.PalterWarning, match="setting= has no effect"):
        scored("Hello.", setting="A sale.")
