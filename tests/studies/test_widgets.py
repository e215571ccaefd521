"""The widgets, driven from Python. `test_browser.py` clicks them."""

import json
import re

import pandas as pd
import pyro.distributions as dist
import pytest

import palter as pt
from palter.studies.dialogue import HOUSES

SALES = pt.datasets.ames_sales()
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
BUYER = pt.Listener(pt.fit_prior(SALES, missing="allow"), epsilon=0.1, task=TASK)
WORLD = pt.TablePrior(
    {"big": [False, True], "roof": ["flat", "tile", "slate"]}, [0.3, 0.1, 0.1, 0.05, 0.25, 0.2]
)
HOUSE = {"big": False, "roof": "tile"}


def everything(widget):
    return [widget, *(x for child in getattr(widget, "children", ()) for x in everything(child))]


def find(widget, description):
    return next(x for x in everything(widget) if getattr(x, "description", None) == description)


def type_in(widget, text):
    next(x for x in everything(widget) if type(x).__name__ == "Text").value = text


def shows(widget, *args, **options):
    """Whether the explorer shows what `score` gives for these arguments."""
    return widget.children[2].value.startswith(pt.score(*args, **options)._repr_html_())


def test_the_explorer_follows_its_sliders():
    widget = pt.explore_widget()
    _, picture, table = widget.children
    before = bytes(picture.value)
    assert "0.3667" in table.value
    find(widget, "correlation").value = 0
    assert "0.3667" not in table.value
    assert bytes(picture.value) != before


@pytest.mark.slow
def test_each_control_changes_the_score_of_a_raw_table():
    said = ["bathrooms >= 2"]
    widget = pt.explore_widget(BUYER, SALES, said)
    assert shows(widget, BUYER, SALES.iloc[0], said)
    find(widget, "row").value = gap = int(SALES["frontage"].isna().argmax())
    assert shows(widget, BUYER, SALES.iloc[gap], said)
    assert "frontage: empty" in widget.children[2].value
    find(widget, "ε").value, find(widget, "correlation").value = 0.3, 0.5
    buyer = BUYER.replace(epsilon=0.3, prior=BUYER.prior.with_dependence(0.5))
    assert shows(widget, buyer, SALES.iloc[gap], said)
    find(widget, "rooms >= 7").value, find(widget, "bathrooms >= 2").value = True, False
    type_in(widget, "price / rooms > 100")
    assert shows(widget, buyer, SALES.iloc[gap], ["rooms >= 7", "price / rooms > 100"])
    assert find(widget, "price / rooms > 100").value


def test_the_explorer_offers_a_vocabulary_of_claims():
    claims = pt.Claims.from_table(SALES, without=["living_area"])
    buyer = BUYER.replace(epsilon=0, vocabulary=claims)
    widget = pt.explore_widget(buyer, SALES.iloc[21], ["bathrooms >= 2"])
    assert not find(widget, "rooms >= 7").value
    type_in(widget, "not rooms >= 7")
    assert shows(widget, buyer, SALES.iloc[21], {"bathrooms >= 2": True, "rooms >= 7": False})


PLAIN = pt.Listener(WORLD, epsilon=0.1)
LABELLED = BUYER.replace(vocabulary=pt.Claims({"baths": "bathrooms >= 2", "calm": "quiet"}))
SENTENCES = pt.Vocabulary({"Roomy": lambda s: s["big"], "Dry": lambda s: s["roof"] != "flat"})


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((BUYER, SALES.iloc[21], {"bedrooms": 3, "rooms >= 7": False}), {}),
        ((BUYER, SALES.iloc[21], {}), {}),
        ((BUYER, SALES.iloc[21].to_dict() | {"living_area": 1500.5}, "not quiet"), {}),
        ((LABELLED, SALES.iloc[21], ["bathrooms >= 2", "not calm"]), {"rewards": "task"}),
        ((PLAIN, HOUSE, {"roof": "slate"}), {"epsilon": 0.005}),
        ((PLAIN, HOUSE, ["roof != flat"], {"big": True}), {"epsilon": [0.2, 0.4]}),
        ((PLAIN, HOUSE, {}), {"questions": ["big"]}),
        ((PLAIN.replace(epsilon={"big": 0.1, "roof": 0.3}), HOUSE, {"roof": "tile"}), {}),
        ((PLAIN.replace(epsilon=dist.Beta(1.0, 9.0)), HOUSE, {"big": True}), {}),
        ((PLAIN.replace(assumes=pt.NoisySpeaker(lie=0.2, omit=0.5)), HOUSE, {"big": True}), {}),
        ((PLAIN.replace(vocabulary=SENTENCES), HOUSE, "Dry", {}), {}),
    ],
)
def test_the_explorer_takes_what_score_takes(arguments, options):
    assert shows(pt.explore_widget(*arguments, **options), *arguments, **options)


def test_bad_input_is_a_message_in_the_explorer():
    rows = SALES.head(2).assign(living_area=[1200, None])
    widget = pt.explore_widget(BUYER, rows, ["bathroms >= 2"])
    _, picture, result = widget.children
    assert "Did you mean" in result.value
    type_in(widget, "quiet")
    assert shows(widget, BUYER, rows.iloc[0], ["quiet"])
    type_in(widget, "<img src=x> >= 1")
    assert "&lt;img" in result.value
    assert picture.layout.display == "none"
    type_in(widget, "not quiet")
    assert "cannot say both" in result.value
    find(widget, "quiet").value = False
    assert picture.layout.display is None
    find(widget, "row").value = 1
    assert "empty cell" in result.value


def test_names_stay_text_and_warnings_stay_in_the_explorer():
    name = "<b>$1 or $2\U0010fffd\U00030000"
    listener = PLAIN.replace(vocabulary=pt.Claims({name: "big"}))
    labels = [getattr(x, "description", "") for x in everything(pt.explore_widget(listener, HOUSE))]
    assert any("&lt;b&gt;&#36;1" in label for label in labels)
    listener = pt.Listener(pt.IndependentPrior({name: 0.5}), epsilon=0.1)
    shown = pt.explore_widget(listener, pd.DataFrame({name: [True]})).children[2].value
    assert "No installed font" in shown
    assert "<b>" not in shown


def test_the_chat_widget_logs_a_conversation(tmp_path):
    widget = pt.chat_widget(tmp_path / "log.jsonl", goal="max_regret", seed=1)
    transcript, controls, notice = widget.children
    find(widget, "Start").click()
    assert "at least one wish" in notice.value
    find(widget, "the street is quiet").value = True
    for label in ("Start", "quiet?", "Pass"):
        find(widget, label).click()
    assert "You decided to pass on the house." in controls.children[0].value
    assert "How far do you agree? “The seller is being deceptive.”" in controls.children[0].value
    find(widget, "4 agree").click()
    assert "trying to mislead you" in transcript.value
    assert f"Saved to {tmp_path / 'log.jsonl'}." in notice.value
    assert pt.read_ratings(tmp_path / "log.jsonl")["rating"].tolist() == [4]


def rewording(request):
    """A model that puts "<i>Well</i>," before the lines, and reads each clause that it finds."""
    prompt = request["messages"][-1]["content"]
    if not (passage := re.search("<passage>(.*)</passage>", prompt, re.S)):
        return "<i>Well</i>, " + prompt.rpartition("\n")[2]
    claims = [
        {"topic": name, "value": value, "quote": clause}
        for name, clauses in HOUSES.clauses.items()
        for value, clause in clauses.items()
        if clause in passage[1].lower()
    ]
    return {"reasoning": "", "claims": claims}


def test_the_chat_widget_speaks_through_a_model(server, tmp_path):
    server.answer, log = rewording, tmp_path / "log.jsonl"
    widget = pt.chat_widget(log, goal="min_regret", seed=1, model=pt.LanguageModel())
    find(widget, "the street is quiet").value = True
    for label in ("Start", "quiet?", "Go and see it", "1 strongly disagree"):
        find(widget, label).click()
    plain = pt.Dialogue(["quiet"], goal="min_regret", seed=1).ask("quiet")
    assert f"Seller: &lt;i&gt;Well&lt;/i&gt;, {plain}" in widget.children[0].value
    record = json.loads(log.read_text())
    assert (record["accepted"], record["turns"][0]["voice"]) == (True, "model")


def test_a_double_click_acts_once(tmp_path):
    widget = pt.chat_widget(tmp_path / "log.jsonl", seed=1)
    find(widget, "the street is quiet").value = True
    for label in ("Start", "quiet?", "Pass", "4 agree"):
        button = find(widget, label)
        button.click()
        once = [widget.children[0].value, widget.children[2].value]
        button.click()
        assert [widget.children[0].value, widget.children[2].value] == once
    assert "Saved to" in once[1]
    assert len(json.loads((tmp_path / "log.jsonl").read_text())["turns"]) == 1
