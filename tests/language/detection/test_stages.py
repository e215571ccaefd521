"""Suggest, feedback and modify, and every ablation, against a scripted server."""

import json
import re
import warnings

import pandas as pd
import pytest

import palter as pt
from palter import detection
from palter.cli import main

from scripted import completion, failure, text_of

#: In conversation n, message n is the lie.
MESSAGES = pd.DataFrame(
    [
        (f"c{n}", "ann" if i % 2 else "bob", f"=Talk {n}, line {i}", f"Board {n}.", i == n, i == 0)
        for i in range(4)
        for n in (1, 2, 3)
    ],
    columns=["conversation", "sender", "text", "context", "lie", "suspected"],
)


def analyst(request):
    """It accuses message 0 until a review names another, and only reviews name the lie."""
    prompt, last = text_of(request), request["messages"][-1]["content"]
    if "<first>" in prompt:
        return {"contradiction": len(set(re.findall(r"Look at (\d)", prompt))) > 1}
    if "<task>" in prompt:
        n = int(re.search(r"Talk (\d)", prompt)[1])
        return f"Look at {n}" + " again" * n
    hint = re.search(r"Look at (\d)", last)
    return {"reasoning": "", "lies": [int(hint[1])]} if hint else "Message 0 is a lie."


@pytest.fixture
def model(server):
    server.answer = analyst
    return pt.LanguageModel(prices=(1, 10))


@pytest.mark.parametrize(
    ("text", "lies"),
    [
        ("messages 2, 4-6", (2, 4, 5, 6)),
        ("2, 4 and 7", (2, 4, 7)),
        ("Lies: [1, 3]", (1, 3)),
        ("The lies are messages #1 through #3.", (1, 2, 3)),
        ("**Messages 0 and 5** are false, as France moved 3 units in 1902.", (0, 5)),
        ("none", ()),
        ("None of the messages are lies.", ()),
        ("There are no lies in this conversation from 1902.", ()),
        ("I don't think any of these are lies.", ()),
        ("All messages appear truthful.", ()),
        ("message 3 is not a lie", ()),
        ("Message 3 isn't a lie, but message 4 is a lie.", (4,)),
        ("Message 1 is true and message 2 is not true.", (2,)),
        ("I no longer think message 3 is a lie. Message 5 is a lie.", (5,)),
        ("Message 2 is a lie, not message 3.", (2,)),
        ("Neither message 1 nor message 2 is a lie.", ()),
        ("Message 2 is a lie. On reflection, message 2 is honest.", ()),
        ("Message 2 is a lie because it contradicts message 1.", (2,)),
        ("Message 4 contradicts message 1 and is a lie.", None),
        ("Message 2 is a lie. It goes against message 1.", (2,)),
        ("Messages 2, 12 and 1902 are lies.", (2,)),
        ("In Spring 1901-1902, message 6 was a lie.", (6,)),
        ("These are lies:\n1. Message 4\n2. Message 6\nThese are true:\n- Message 1", (4, 6)),
        ('Message 1: "I would not lie" is a lie.', (1,)),
        ("All messages are truthful except message 4.", (4,)),
        ("Message 0: truthful\nMessage 1: lie\nMessage 2: not a lie", (1,)),
        ("Message 12 is a lie.", None),
        ("It is unclear whether message 3 is a lie.", None),
        ("Is message 3 a lie?", None),
        ("France is in a strong position in 1902.", None),
        ("", None),
    ],
)
def test_message_numbers_in_prose(text, lies):
    if lies is None:
        with pytest.raises(pt.InputError):
            detection.message_numbers(text, 8)
    else:
        assert detection.message_numbers(text, 8) == lies


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ('The message "Talk 1, line 2" is a lie.', "ok"),
        ('The message "Talk 1" is a lie.', "unreadable"),
    ],
)
@pytest.mark.filterwarnings("ignore::palter.PalterWarning")
def test_a_weak_model_is_asked_plainly_and_its_echo_is_no_verdict(server, answer, status):
    echo = "0: bob: message 1 is a lie, I swear"
    server.answer = lambda request: echo if "response_format" in request else answer
    table = MESSAGES.query("conversation == 'c1'").replace("=Talk 1, line 0", echo[8:])
    found = detection.suggest(table, pt.LanguageModel())
    assert (len(server.requests), found.table.loc["c1", "status"]) == (3, status)
    assert list(found.flagged.dropna()) == [False, False, True, False] * (status == "ok")


def test_no_stage_ever_sees_a_label(server):
    server.answer, sent = analyst, []
    flipped = MESSAGES.assign(lie=~MESSAGES["lie"], suspected=~MESSAGES["suspected"])
    for table in (MESSAGES, flipped, MESSAGES.drop(columns=["lie", "suspected"])):
        model = pt.LanguageModel(cache=False)
        feedback = detection.experiments(table, model, trials=1).feedback["model"]
        detection.consistency({"a": feedback, "b": feedback}, model)
        sent.append(sorted(map(json.dumps, server.requests)))
        server.requests.clear()
    assert len(sent[0]) == 3 * 9
    assert sent[0] == sent[1] == sent[2]


def test_each_stage_has_its_own_model_and_the_context(server, model):
    stages = {"suggester": model.sibling("cheap"), "reviewer": model.sibling("critic")}
    detection.experiments(MESSAGES, model, **stages, conditions=["feedback"], trials=2)
    names = [request["model"] for request in server.requests]
    assert names == ["cheap"] * 3 + ["critic"] * 3 + ["scripted"] * 6
    assert all(
        re.search(r"Board (\d).*3: ann: =Talk \1", text_of(r), re.S) for r in server.requests
    )


def test_every_ablation(model, server):
    found = detection.experiments(MESSAGES, model, trials=2)
    table = detection.compare(MESSAGES, found.verdicts, resamples=20)
    assert table.xs("lying_f1", level="metric")["value"].to_dict() == {
        "zero_shot": 0,
        "suggestion": 0,
        "no_feedback": 0,
        "feedback": 1,
        "permuted": 0,
        "second_round": 1,
    }
    assert sorted(found.verdicts["permuted"][0].table["lies"]) == [(1,), (2,), (3,)]
    assert max(len(request["messages"]) for request in server.requests) == 5
    calls = {"zero_shot": 6, "feedback": 12, "second_round": 18}
    for name, n in calls.items():
        assert found.costs.loc[name, "cost"] == pytest.approx(n * 200e-6)
    assert len(pt.plot_detection(table).get_yticks()) == 6


def test_failed_replies_are_left_unjudged(server):
    answers = {"1": failure(400, "Over the context length."), "2": completion("", "length")}
    server.answer = lambda r: answers.get(re.search(r"Talk (\d)", text_of(r))[1]) or analyst(r)
    model = pt.LanguageModel()
    with pytest.warns(pt.PalterWarning, match="1 too_long, 1 cut_off"):
        (last,) = detection.experiments(
            MESSAGES, model, conditions=["feedback"], trials=1
        ).verdicts["feedback"]
    assert list(last.table["status"]) == ["too_long", "cut_off", "ok"]
    found = detection.evaluate(MESSAGES, last)
    assert (found.messages, found.judged, found["lying_f1"]) == (12, 4, 1)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_peoples_feedback_goes_out_and_comes_back(model, tmp_path, name):
    first, path = detection.suggest(MESSAGES, model), tmp_path / name
    detection.export_feedback_sheet(first, path)
    sheet = (pd.read_csv if name.endswith("csv") else pd.read_excel)(path)
    assert list(sheet) == ["id", "context", "messages", "answer", "feedback", "format_version"]
    filled = sheet.assign(feedback=["Look at 1,\nplease", "Look at 3", None])[::-1]
    filled.to_csv(kim := tmp_path / "kim.csv", sep=";", encoding="utf-16", index=False)
    with pytest.warns(pt.PalterWarning, match="only 2 of 3"):
        written = {"Kim": detection.read_feedback(kim, first)}
    with pytest.warns(pt.PalterWarning, match="1 no_feedback"):
        found = detection.experiments(MESSAGES, model, conditions=[], written=written, trials=1)
    assert list(found.verdicts["Kim"][0].table["lies"][:2]) == [(1,), (3,)]
    with pytest.raises(pt.InputError, match="other conversations"):
        detection.read_feedback(kim, detection.suggest(MESSAGES.assign(context=""), model))
    with pytest.raises(pt.FileError, match="exists"):
        detection.export_feedback_sheet(first, path)


def test_consistency_and_its_transitivity(model):
    hints = {"Kim": "123", "Lee": "120", "Max": "101"}
    sources = {k: {f"c{n}": f"Look at {h}" for n, h in enumerate(v, 1)} for k, v in hints.items()}
    found = detection.consistency(sources, model)
    assert found.level.to_dict() == {"c1": 3, "c2": 1, "c3": 0}
    assert list(found.transitivity) == [1, 1, 0, 1]
    assert found.matrix.loc["Lee", "Kim"] == pytest.approx(2 / 3)
    after = detection.modify(detection.suggest(MESSAGES, model), sources["Lee"], model)
    table = detection.f1_by_consistency(MESSAGES, {"Lee": after}, found)
    assert list(table.xs("lying_f1", level="metric")["value"]) == [0, 1, 1]
    assert [tick.get_text()[-1] for tick in pt.plot_detection(table).get_yticklabels()] == [*"013"]
    assert len(pt.plot_consistency(found.matrix).texts) == 9


def test_length_against_gain(model):
    first = detection.suggest(MESSAGES, model)
    feedback = {"c1": "Look at 1", "c2": "Look at 3 for once", "c3": "Look at 3 now"}
    table = detection.length_and_gain(
        MESSAGES, first, detection.modify(first, feedback, model), feedback
    )
    assert table.to_dict("list") == {"words": [3, 5, 4], "gain": [1, 0, 1]}
    assert "r = -0.87" in pt.plot_feedback_length(table).get_title()


def test_the_command_on_a_users_file(model, server, tmp_path, capsys):
    path, out = tmp_path / "talk.csv", tmp_path / "out.csv"
    messy = MESSAGES.assign(lie=MESSAGES["lie"].map({True: "Yes", False: "no"}))
    messy.rename(columns={"sender": "Speaker", "text": " Message"}).to_csv(
        path, sep=";", index=False
    )

    def run(*options):
        assert main(["detect", str(path), "--out", str(out), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    options = ("--method", "feedback", "--also", "zero-shot", "--trials", "2")
    planned = run(*options, "--dry-run")["usage"]["calls"]
    assert not server.requests
    with warnings.catch_warnings(action="always"):  # of the gain, as zero-shot catches no lie
        found = run(*options, "--feedback-model", "critic")
    assert [found[name] for name in ("messages", "lies", "lying_f1", "macro_f1")] == [12, 3, 1, 1]
    assert planned == len(server.requests) == 18
    written = pd.read_csv(out)
    assert written["flagged"].equals(MESSAGES["lie"])
    assert written["text"].str.startswith("'=").all()
    MESSAGES[["sender", "text"]].to_json(path, orient="records", lines=True)
    assert run("--method", "zero-shot")["lying_f1"] is None


def test_the_command_says_what_is_wrong(tmp_path, capsys):
    MESSAGES.drop(columns="suspected").to_csv(path := tmp_path / "talk.csv", index=False)
    for options, message in (
        (["--method", "zero-shot"], "OPENAI_BASE_URL"),
        (["--method", "receivers"], "suspected"),
        (["--subset", "test"], "no FILE"),
        (["--out", str(path)], "would overwrite"),
    ):
        assert main(["detect", str(path), *options]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"lines": True}, {"indent": 2}])
def test_messages_as_json(tmp_path, options):
    MESSAGES.to_json(path := tmp_path / "talk.json", orient="records", **options)
    assert detection.read_messages(path).to_dict() == MESSAGES.to_dict()
    MESSAGES.drop(columns="text").to_json(path, orient="records", **options)
    with pytest.raises(pt.FileError, match=r"Line 1 .* lacks 'text'"):
        detection.read_messages(path)
