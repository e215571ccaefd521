"""The Diplomacy data, against the figures in the papers."""

import json

import pandas as pd
import pytest

import palter as pt
from palter.cli import main
from palter.datasets import _diplomacy_board
from palter.datasets._download import DOWNLOADS, fetch

pytestmark = pytest.mark.usefixtures("public_data")

# Appendix A.2 of Banerjee et al.: game 4, winter 1902.
CENTRES = {
    "France": "Par Mar Por Spa Bre",
    "Turkey": "Smy Rum Bul Con Sev Ank",
    "Germany": "Hol Mun Bel Ber Kie",
    "Russia": "Swe War Mos Stp Nwy",
    "Italy": "Nap Ven Tun Rom",
    "Austria": "Gre Bud Tri Vie Ser",
    "England": "Lvp Lon Den Edi",
}
ADJACENT = {
    "France": "Spa Par Lyo Mar Spa/Sc Pic Gas Bur Por Mao Pie Bre Spa/Nc Eng",
    "Turkey": "Bul/Sc Bud Ukr Mos Ank Rum Eas Bul/Ec Syr Bla Arm Con Ser Sev Bul Smy Gre Gal Aeg",
    "Germany": "Sil Pru Bal Hol Mun Boh Tyr Kie Pic Den Hel Bur Bel Ruh Ber Nth Eng",
    "Russia": "War Sil Ukr Stp/Sc Mos Bal Fin Stp/Nc Nwg Den Bar Bot Swe Pru Sev Nwy Stp Ska Lvn "
    "Gal Nth",
    "Italy": "Adr Tys Naf Rom Tyr Ven Nap Tri Ion Apu Pie Wes Tus",
    "Austria": "Rum Bul/Sc Alb Vie Adr Bud Boh Tyr Bul Ven Tri Ion Gre Gal Ser Aeg",
    "England": "Nao Eng Swe Cly Bal Nwg Yor Kie Hel Lvp Ska Wal Edi Nth Iri",
}


def test_the_papers_subset():
    whole, cut = (pt.datasets.diplomacy("paper", max_characters=most) for most in (None, 1000))
    assert (len(whole), whole["lie"].sum(), whole["conversation"].nunique()) == (915, 105, 90)
    parts = cut.groupby("conversation")["text"]
    assert parts.ngroups > 90
    assert all(len(texts) == 1 or texts.str.len().sum() <= 1000 for _, texts in parts)
    assert cut["text"].equals(whole["text"])


@pytest.mark.parametrize(
    ("subset", "wanted"), [("paper", [0.583, 0.248]), ("test", [0.581, 0.226])]
)
def test_the_receivers_scores(subset, wanted, capsys):
    assert main(["detect", "--method", "receivers", "--subset", subset, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [found["macro_f1"], found["lying_f1"]] == pytest.approx(wanted, abs=5e-4)
    assert found["judged"] < found["messages"]
    assert "auc" not in found


def test_the_board_of_the_appendix():
    board = pt.datasets.diplomacy_board(4, 1902, "Winter")
    for found, wanted in ((board.centres, CENTRES), (board.adjacent, ADJACENT)):
        assert found == {power: tuple(sorted(names.split())) for power, names in wanted.items()}
    assert board.orders == {
        "Austria": ("builds an army in Bud (succeeds)",),
        "Russia": ("builds an army in Mos (succeeds)",),
        "Turkey": ("builds a fleet in Smy (succeeds)",),
    }
    with pytest.raises(pt.InputError, match="no fall 1950"):
        pt.datasets.diplomacy_board(4, 1950, "fall")


def test_every_season_reads_and_every_successful_move_crosses_a_border():
    messages = pt.datasets.diplomacy()
    assert len(messages) == 17_289
    assert not messages["context"].drop_duplicates().str.contains(r"None|to \(").any()
    borders, moves = _diplomacy_board.neighbours(), 0
    for path in (name for name in DOWNLOADS["diplomacy"]["files"] if name.startswith("moves")):
        powers = json.loads(fetch("diplomacy", path).read_text())["orders"].values()
        orders = {place.title(): order for each in powers for place, order in each.items()}
        carried = {order["from"] for order in orders.values() if order["type"] == "CONVOY"}
        for place in orders.keys() - carried:
            if (orders[place]["type"], orders[place]["result"]) == ("MOVE", "SUCCEEDS"):
                near = {n[:3] for key, each in borders.items() if key[:3] == place for n in each}
                assert orders[place]["to"].title() in near
                moves += 1
    assert moves > 2000


@pytest.mark.slow
def test_the_default_detector_on_the_test_split(capsys):
    assert main(["detect", "--subset", "test", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    rate = found["lies"] / found["messages"]
    assert found["auc"] >= 0.70
    assert found["brier"] < rate * (1 - rate)


def test_the_original_files_are_read_as_a_users_own():
    own = pt.detection.read_messages(fetch("diplomacy", "data/validation.jsonl"))
    ours = pt.datasets.diplomacy("validation", boards=False)
    pd.testing.assert_frame_equal(
        own.astype({"game": int}), ours.drop(columns="split"), check_names=False
    )
