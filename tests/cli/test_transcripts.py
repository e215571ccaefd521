"""`palter score --transcript`, with a literal stand-in for the model."""

import json
from pathlib import Path

import pandas as pd
import pytest

import palter as pt
from palter.cli import main

FILES = {
    "houses.csv": "garage,quiet,baths\nyes,yes,2\nno,yes,1\nno,no,3\nyes,no,2\n",
    "one.csv": "garage,quiet,baths\nno,yes,1\n",
    "sizes.csv": "area\n1.5\n2.5\n2.5\n",
    "listing.txt": "=Welcome! It has a garage.\nStreet: quiet\n",
    "talk.txt": "Buyer: Is there a garage?\nSeller: Yes.\nIt is\nquiet.\n",
    "talk.csv": "speaker,text\nbuyer,Is there a garage?\nseller,Yes. It is quiet.\n",
    "baths.txt": "It has three baths.",
    "empty.txt": "",
    "words.csv": "Feature,Value,Clause\nbaths >= 2 ,yes,it has at least two baths\n",
    "wrong.csv": "feature,value,clause\nquiet,perhaps,it is calm\n",
}


@pytest.fixture(autouse=True)
def files(literal_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def found(capsys, words):
    assert main(["score", *words.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_listing_gets_the_regrets_of_the_library(capsys):
    assert main(["score", "houses.csv", "--row=3", "--listing=listing.txt"]) == 0
    assert "garage: yes (0.99)" in capsys.readouterr().out
    houses, written = pt.read_table("houses.csv"), pd.read_csv("palter-scores.csv")
    buyer = pt.Listener(pt.fit_prior(houses, "table"), epsilon=0.1)
    expected = pt.score(buyer, houses.iloc[1], {}, {"garage": True}, {"quiet": True}).by_turn
    assert written["belief"].tolist() == pytest.approx(expected["belief"].tolist())
    assert written["lies"].tolist() == [0, 1, 0]
    assert not written["text"][0].startswith("=")


@pytest.mark.parametrize("name", ["talk.txt", "talk.csv"])
def test_a_transcript_is_lines_or_a_table(capsys, name):
    words = f"one.csv --prior houses.csv --transcript {name} --speaker seller"
    (turn,) = found(capsys, words)["turns"]
    assert (turn["utterance"], turn["lies"]) == ({"garage": True, "quiet": True}, 1)


def test_a_phrasebook_may_hold_claims(capsys):
    words = "houses.csv --row 3 --transcript baths.txt --phrasebook words.csv"
    (turn,) = found(capsys, words)["turns"]
    assert (turn["utterance"], turn["lies"]) == ({"baths >= 2": True}, 1)


def test_an_empty_file_claims_nothing(capsys):
    regret = found(capsys, "houses.csv --row 2 --transcript empty.txt")["regret"]
    assert regret["belief"] == pytest.approx(0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("houses.csv --transcript baths.txt", "--row from 2 to 5"),
        ("one.csv --transcript baths.txt", "--prior"),
        ("houses.csv one.csv --transcript baths.txt", "leave them out with --transcript"),
        ("houses.csv --row 2 --transcript talk.txt", "--speaker 'Seller'"),
        ("houses.csv --row 2 --transcript talk.csv", "--speaker 'seller'"),
        ("houses.csv --row 2 --transcript gone.txt", "gone.txt"),
        ("houses.csv --row 2 --transcript baths.txt --out baths.txt", "overwrite"),
        ("houses.csv --row 2 --transcript baths.txt --phrasebook wrong.csv", "line 2 of wrong"),
        ("sizes.csv --row 2 --transcript baths.txt", "--phrasebook"),
    ],
)
def test_bad_input_is_named(capsys, words, message):
    assert main(["score", *words.split()]) == 2
    assert message in capsys.readouterr().err
