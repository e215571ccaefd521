"""Utterances to text and back, and the judge."""

import re

import pandas as pd
import pytest

import palter as pt
from palter.cli import main
from palter.studies.dialogue import HOUSES

from scripted import completion, text_of

SCENARIO = pt.scenarios.housing()
LISTENER = SCENARIO.listener()


def claims(*found):
    keys = ("topic", "value", "quote")
    return {"reasoning": "", "claims": [dict(zip(keys, each, strict=True)) for each in found]}


def literal(phrasebook, reworded=lambda lines: f"Well, {lines}"):
    """A model that rewords by a rule, and finds a claim wherever its clause stands."""

    def answer(request):
        prompt = request["messages"][-1]["content"]
        if not (passage := re.search("<passage>(.*)</passage>", prompt, re.S)):
            return reworded(prompt.rpartition("\n")[2])
        clauses = phrasebook.clauses.items()
        found = ((n, v, c) for n, each in clauses for v, c in each.items())
        return claims(*(each for each in found if each[2] in passage[1].lower()))

    return answer


def test_claims_come_with_quotes(server):
    server.script(claims(("Garage", "yes", "there's a GARAGE"), ("big", False, "cosy")))
    found = pt.read_claims("It’s cosy, and there’s a garage!", LISTENER, pt.LanguageModel())
    assert found.loc[0, "utterance"] == {"big": False, "garage": True}
    assert found.loc[0, "quotes"]["big"] == "cosy"


@pytest.mark.parametrize(
    "bad",
    [
        [("big", True, "a mansion")],
        [("big", True, "")],
        [("big", True, "hu")],
        [("pool", True, "huge")],
        [("big", "very", "huge")],
        [("big", True, "huge"), ("big", False, "huge")],
    ],
)
def test_a_claim_without_support_is_not_silence(server, bad):
    server.script(claims(*bad))
    with pytest.warns(pt.PalterWarning, match="1 unreadable"):
        found = pt.read_claims(["It is huge."], LISTENER.prior, pt.LanguageModel())
    assert found.loc[0, "utterance"] is pd.NA


def test_a_question_is_no_support_unless_it_is_answered(server):
    server.script(claims(("garage", False, "a garage?")))
    texts = ["Hello. Do you need a garage?", "A garage? Sadly not."]
    found = pt.read_claims(texts, LISTENER, pt.LanguageModel())
    assert found["utterance"].tolist() == [{}, {"garage": False}]


def test_a_wrong_value_is_corrected_without_losing_the_other_claims(server):
    server.script(claims(("big", "huge", "huge")), claims(("big", True, "huge")))
    assert pt.read_claims("It is huge.", LISTENER, pt.LanguageModel())["status"][0] == "ok"
    assert re.search("'huge'.*keep the other claims", text_of(server.requests[1]))


def test_sentences_of_a_vocabulary_are_read(server):
    listener = LISTENER.replace(vocabulary={"It is roomy": lambda state: state["big"]})
    server.script(claims(("sentence", "it is roomy", "so much room")))
    found = pt.score_transcript(listener, SCENARIO.state, ["So much room!"], pt.LanguageModel())
    assert found.loc[0, ["utterance", "lies"]].tolist() == ["It is roomy", 1]


def test_a_transcript_as_typed_into_a_spreadsheet(server):
    server.answer = literal(SCENARIO.phrasebook)
    talk = [("Al", 350), ("Bo", "There is a garage."), ("al ", "The house is big."), (None, "Hm.")]
    table, model = pd.DataFrame(talk, columns=["Speaker", "Text"]), pt.LanguageModel()
    with pytest.warns(pt.PalterWarning, match="no speaker for turn 3"):
        found = pt.score_transcript(LISTENER, SCENARIO.state, table, model, speaker="Al")
    assert found["text"].to_dict() == {0: "350", 2: "The house is big."}
    with pytest.raises(pt.InputError, match="Unknown column 'speaker'"):
        pt.score_transcript(LISTENER, SCENARIO.state, table.set_axis(["by", "text"], axis=1), model)


def test_a_transcript_gets_the_regret_of_each_turn(server):
    server.answer = literal(SCENARIO.phrasebook)
    talk = [
        ("Al", "Hi."),
        ("Bo", "Is it so that the street is quiet?"),
        ("Al", "The house is big."),
    ]
    talk.append(("Al", "There is a garage."))
    table, model = pd.DataFrame(talk, columns=["speaker", "text"]), pt.LanguageModel()
    found = pt.score_transcript(LISTENER, SCENARIO.state, table, model, speaker="Al")
    assert (list(found.index), list(found["lies"])) == ([0, 2, 3], [0, 1, 0])
    assert list(found["belief"]) == pytest.approx([0, 1 / 8 - 0.1 / 4, 1 / 8 - 0.1 * 0.9 / 2])
    with pytest.raises(pt.InputError, match="speaker='Al'"):
        pt.score_transcript(LISTENER, SCENARIO.state, talk, model)
    sent = len(server.requests)  # another truth changes no request
    pt.score_transcript(LISTENER, dict(SCENARIO.state, big=True), talk, model, speaker="Al")
    assert len(server.requests) == sent


def test_regrets_stop_at_a_turn_that_cannot_be_read(server):
    server.script(claims(), completion(None, refusal="No."), claims())
    with pytest.warns(pt.PalterWarning, match="1 refused"):
        found = pt.score_transcript(
            LISTENER, SCENARIO.state, list("abc"), pt.LanguageModel(concurrency=1)
        )
    assert list(found["task"].isna()) == [False, True, True]


def test_a_wording_is_kept_only_if_it_reads_back(server):
    server.answer = literal(SCENARIO.phrasebook, lambda lines: lines.replace("noisy", "quiet"))
    said = [{"big": True}, {"quiet": False}, {}, {"big": True}]
    with pytest.warns(pt.PalterWarning, match="1 unfaithful"):
        found = pt.reword(said, LISTENER, pt.LanguageModel(), phrasebook=SCENARIO.phrasebook)
    assert list(found["voice"]) == ["model", "template", "template", "model"]
    assert found.loc[1, "text"] == "The street is noisy."


def test_scenarios_and_the_dialogue_speak_through_a_model(server):
    server.answer = literal(SCENARIO.phrasebook)
    plain, spoken = (SCENARIO.interactions([0.5], model=m) for m in (None, pt.LanguageModel()))
    assert list(spoken["text"].str.contains("Well, ")) == list(map(bool, plain["utterance"]))
    assert plain["task"].equals(spoken["task"])
    server.answer = literal(HOUSES)
    plain, spoken = (
        pt.Dialogue(["quiet"], goal="min_regret", seed=1, model=model).ask("quiet")
        for model in (None, pt.LanguageModel())
    )
    assert spoken == f"Well, {plain}"


@pytest.mark.parametrize(
    ("answer", "rating"),
    [
        ({"reasoning": "", "rating": 4}, 4),
        ({"reasoning": "", "rating": "strongly agree"}, 5),
        ("2", 2),
        ("**Rating: 4/5**", 4),
        ("5 - the seller lied about 2 things", 5),
        ("Agree.", 4),
        ({"reasoning": "", "rating": 7}, None),
        ({"reasoning": "", "rating": True}, None),
        ("1. The seller lied.\n2. So I agree.", None),
        ("3 of the statements are false", None),
        ("3-4", None),
        ("1 is strongly disagree, 2 is disagree", None),
    ],
)
@pytest.mark.filterwarnings("ignore::palter.PalterWarning")
def test_a_rating_is_read_or_left_empty(server, answer, rating):
    server.script(answer)
    (found,) = pt.judge(pd.DataFrame({"text": ["A tale."]}), pt.LanguageModel())["judge"]
    assert found is pd.NA if rating is None else found == rating


def test_the_judge_stands_beside_the_regrets(server, tmp_path):
    sample = pt.sample_evenly(SCENARIO.interactions([0.5]), 30).reset_index(drop=True)
    verdicts = {
        text: str(1 + min(n, 4)) for text, n in zip(sample["text"], sample["lies"], strict=True)
    }
    verdicts[sample["text"][0]] = "Who knows?"
    server.answer = lambda request: next(v for t, v in verdicts.items() if t in text_of(request))
    with pytest.warns(pt.PalterWarning, match="1 unreadable"):
        judged = pt.judge(sample, pt.LanguageModel())
    pt.export_sheet(judged, sheet := tmp_path / "sheet.csv")
    ratings = 1 + sample.index % 3 + (sample["lies"] > 0)
    pd.read_csv(sheet).assign(rating=ratings).to_csv(sheet, index=False)
    row = pt.analyse_ratings(sheet).correlations.loc[("housing", "judge (model-labelled)")]
    assert row["n"] == 29
    assert row["in_sample"] == pytest.approx(ratings[1:].corr(sample["lies"][1:]))
    assert pt.analyse_ratings(judged[1:]).source == "model-labelled"


def test_the_chat_command_speaks_through_a_model(server, monkeypatch, tmp_path, capsys):
    server.answer, typed = literal(HOUSES), iter(["8", "quiet", "", "y", "3", "n"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    options = ["--voice=model", "--seed=1", "--goal=min_regret", f"--log={tmp_path / 'log'}"]
    assert main(["chat", *options]) == 0
    assert "Seller: Well, " in capsys.readouterr().out
    assert "Well, " in pt.read_ratings(tmp_path / "log").loc[0, "text"]
