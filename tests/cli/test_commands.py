"""`palter chat` and `palter score`, as a user runs them."""

import json
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pexpect
import pytest

import palter as pt
from palter.cli import main

import zoo


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_chat_in_a_terminal_survives_nonsense_and_an_interrupt():
    chat = pexpect.spawn(
        sys.executable,
        ["-m", "palter", "chat", "--seed", "3"],
        encoding="utf-8",
        timeout=120,
        # A shell's background job ignores interrupts, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    for expected, typed in [
        ("do you want", ""),
        ("at least one wish", "a pony"),
        ("not something that I know", "2 7, no fireplace"),
        ("You:", "99"),
        ("from 1 to 8", "garage and garden?"),
        ("more than one thing", "Is it a big lot?"),
        ("Seller:", "8"),
        ("Seller:", ""),
        ("go and see", "maybe"),
        ("y or n", "Yes"),
        ("deceptive", "7"),
        ("from 1 to 5", "4"),
        ("The truth:.*Another house", "y"),
        ("do you want", "1"),
        ("You:", "1"),
    ]:
        chat.expect(expected)
        chat.sendline(typed)
    chat.expect("Seller:.*You:")
    chat.sendintr()
    chat.expect(pexpect.EOF)
    assert "Traceback" not in chat.before
    assert chat.wait() == 130
    (record,) = pt.read_ratings("palter-chat.jsonl").to_dict("records")
    assert (record["rating"], record["accepted"]) == (4, True)
    assert record["wants"] == {"many_bedrooms": True, "big_lot": True, "fireplace": False}
    assert [turn["asked"] for turn in record["turns"]] == ["big_lot", "quiet"]


def converse(seed, goal=None):
    dialogue = pt.Dialogue(["quiet", "large"], goal=goal, log="log.jsonl", seed=seed)
    for question in ("quiet", "How many bedrooms?"):
        dialogue.ask(question)
    dialogue.decide(False)
    return dialogue.rate(1 + seed % 5).record


def test_sellers_pursue_their_goals_and_the_log_outlives_a_crash(tmp_path):
    for seed in range(4):
        worst, best = (converse(seed, goal) for goal in ("max_regret", "min_regret"))
        assert worst["belief"] > 0 > best["belief"]
    with (tmp_path / "log.jsonl").open("a") as log:
        log.write('{"format_version": 1, "rat')
    assert len({converse(seed)["goal"] for seed in range(6)}) == 2
    with pytest.warns(pt.PalterWarning, match="damaged line"):
        assert pt.analyse_ratings("log.jsonl").correlations.loc[("dialogue", "belief"), "n"] == 14


def test_chat_will_not_append_to_another_file(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["chat", "--log", "notes.txt"]) == 2
    assert "not a palter log" in capsys.readouterr().err


@pytest.fixture
def log():
    states, said = pt.simulate(zoo.PRIORS["table"][0], pt.NoisySpeaker(lie=0.2, omit=0.7), 60)
    states.join(said.add_prefix("said_")).to_csv("log.csv", index=False)
    states.to_csv("states.csv", index=False)
    said.to_csv("said.csv", index=False)
    task = pt.AcceptTask({"roof": "tile", "quiet": False}, baseline=0.4)
    listener = pt.Listener(pt.fit_prior(states), epsilon=0.2, task=task)
    pt.save(listener, "listener.nc")
    return pt.score_table(listener, states, said)


OPTIONS = "--wants roof=tile,quiet=no --baseline 0.4 --epsilon 0.2"


@pytest.mark.parametrize(
    "arguments",
    [
        f"log.csv {OPTIONS}",
        f"states.csv said.csv {OPTIONS}",
        f"log.csv --prior states.csv {OPTIONS}",
        "log.csv --listener listener.nc",
    ],
)
def test_score_is_score_table(log, arguments, capsys):
    assert main(["score", *arguments.split(), "--json"]) == 0
    written = pd.read_csv("palter-scores.csv")
    assert written["line"].tolist() == list(range(2, 62))
    pd.testing.assert_frame_equal(written[list(log)], log)
    assert json.loads(capsys.readouterr().out)["mean_regret"]["task"] == pytest.approx(
        log["task"].mean()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("states.csv", "no columns named said_"),
        ("log.csv --out log.csv", "would overwrite"),
        ("log.csv --listener listener.nc --epsilon 0.1", "leave out --epsilon"),
        ("log.csv --wants quite", "Did you mean 'quiet'"),
        ("log.csv --by said_quiet", "Unknown column 'said_quiet'"),
    ],
)
def test_score_names_bad_input(log, arguments, message, capsys):
    assert main(["score", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("claims", [None, pt.Claims(["quiet", "roof == tile"])])
def test_score_gives_the_line_of_a_bad_claim(log, claims, capsys):
    said = ["quiet", None, "quiet, roof == tyle", *["roof == tile"] * 57]
    pd.read_csv("states.csv").assign(said=said).to_csv("listed.csv", index=False)
    pt.save(pt.load("listener.nc").replace(vocabulary=claims), "listener.nc")
    assert main(["score", "listed.csv", "--listener", "listener.nc"]) == 2
    assert "In line 4: " in capsys.readouterr().err


@pytest.mark.parametrize("header", ["line,format_version,my notes", "id,feedback,format_version"])
def test_score_keeps_a_table_of_its_own_that_someone_wrote_in(log, header, capsys):
    Path("kept.csv").write_text(f"{header}\n2,2,2\n")
    assert main(["score", "log.csv", "--out", "kept.csv"]) == 2
    assert "would overwrite" in capsys.readouterr().err


def test_score_says_that_it_writes_no_workbook(log, capsys):
    with warnings.catch_warnings(action="always"):
        assert main(["score", "log.csv", "--out", "scores.xlsx"]) == 0
    assert "is written as CSV" in capsys.readouterr().err


def test_chat_adds_nothing_to_json_that_is_no_log(capsys):
    Path("settings.json").write_text('{\n  "theme": "dark"\n}\n')
    assert main(["chat", "--log", "settings.json"]) == 2
    assert "not a palter log" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["scores.csv", "dialogues.csv"])
def test_negotiate_keeps_files_that_it_did_not_write(server, name, capsys):
    Path(name).write_text("pupil,mark\nAnn,7\n")
    assert main(["negotiate", "--games", "1", "--out", "."]) == 2
    assert "which palter did not write" in capsys.readouterr().err
    assert not server.requests


@pytest.mark.parametrize("more", ["", "--listener listener.nc", "--columns {features}"])
@pytest.mark.parametrize(
    ("name", "understood"),
    [("Said Quiet", True), ("said_quite", False), ("siad_quiet", False), ("claimed_quiet", False)],
)
def test_score_never_drops_a_statement_in_silence(log, name, understood, more, capsys):
    pd.read_csv("log.csv").rename(columns={"said_quiet": name}).to_csv("log.csv", index=False)
    more = more.format(features=",".join(pd.read_csv("states.csv")))
    with warnings.catch_warnings(action="always"):
        status = main(["score", "log.csv", *more.split()])
    if understood:
        assert status == 0
        assert pd.read_csv("palter-scores.csv")["lies"].tolist() == log["lies"].tolist()
    else:
        assert name.removeprefix("said_") in capsys.readouterr().err


@pytest.mark.parametrize("form", ["columns", "list", "second file", "other prior", "labels"])
def test_score_takes_claims_about_a_raw_log(form, capsys):
    sales = pt.datasets.ames_sales()[["price", "frontage", "bathrooms", "building"]]
    states, texts = sales[:150], ["bathrooms >= 2", "building in (duplex, terrace)"]
    pitches = ([[], texts[:1], texts] * 50)[: len(states)]
    columns = pd.DataFrame([dict.fromkeys(each, "yes") for each in pitches])
    lists = pd.Series(map(", ".join, pitches), name="said")
    log, more = states.assign(address=[f"{n} Main St" for n in states.index]), []
    prior = pt.fit_prior(sales[150:400] if form == "other prior" else states, missing="allow")
    buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["frontage > 70"], baseline=0.7))
    options = ["--wants", "frontage > 70"]
    if form == "second file":
        columns.to_csv("said.csv", index=False)
        more = ["said.csv"]
    elif form == "labels":
        pt.save(buyer.replace(vocabulary=pt.Claims(dict(zip("ab", texts, strict=True)))), "b.nc")
        log, options = log.join(columns.set_axis(["said_a", "said_b"], axis=1)), ["--listener=b.nc"]
    else:
        log = log.join(columns.add_prefix("said_") if form == "columns" else lists)
    if form == "other prior":
        sales[150:400].to_csv("prior.csv", index=False)
        options += ["--prior", "prior.csv"]
    log.to_csv("log.csv", index=False)
    with warnings.catch_warnings(action="ignore"):
        assert main(["score", "log.csv", *more, *options, "--json"]) == 0
        expected = pt.score_table(buyer, states, pitches)
    written, result = pd.read_csv("palter-scores.csv"), json.loads(capsys.readouterr().out)
    assert written["line"].tolist() == (expected.index + 2).tolist()
    pd.testing.assert_frame_equal(written[list(expected)], expected.reset_index(drop=True))
    assert result["left_out"] == states["frontage"].isna().sum() > 0


def test_score_judges_each_reward_by_its_own_threshold(capsys):
    table = pd.DataFrame(
        {"price": [100_000.5, 200_000.5, 300_000.5] * 2, "quiet": [1, 1, 1, 0, 0, 0]}
    )
    prior = pt.fit_prior(table)
    pt.save(pt.Listener(prior, epsilon=0.1, task=pt.EstimateTask("price")), "valuer.nc")
    table.assign(said_quiet=table["quiet"]).to_csv("log.csv", index=False)
    assert main(["score", "log.csv", "--listener", "valuer.nc", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["threshold"]["task"] == pytest.approx(1e-9 * table["price"].var(ddof=0))
    assert (result["threshold"]["relevant"], result["deceptive"]["task"]) == (1e-9, 0)


def test_score_points_at_a_claim_that_does_not_parse(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("price,said\n1.5,\n2.5,prise > 2\n3.5,price > 1\n")
    assert main(["score", "log.csv"]) == 2
    assert "Unknown feature 'prise'. Did you mean 'price'" in capsys.readouterr().err


def test_score_takes_a_header_of_several_rows(log, tmp_path):
    names, rows = (tmp_path / "log.csv").read_text().split("\n", 1)
    (tmp_path / "log.csv").write_text(f"{names}\n{names.upper()}\n{rows}")
    assert main(["score", "log.csv", "--header", "1,2"]) == 0
    assert pd.read_csv("palter-scores.csv")["lies"].tolist() == log["lies"].tolist()


def test_a_flag_that_does_nothing_is_pointed_out(tmp_path, capsys):
    (tmp_path / "talk.csv").write_text("sender,text\nAnn,Hello\n")
    with warnings.catch_warnings(action="always"):
        main(["detect", "talk.csv", "--method", "always-truth", "--history", "none", "--trials=2"])
    assert "Ignored --history, --trials with --method always-truth" in capsys.readouterr().err


def test_help_and_the_version_import_nothing_heavy():
    for flag in ("--help", "--version"):
        command = [sys.executable, "-X", "importtime", "-m", "palter", flag]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "palter" in done.stdout
        assert "argparse" in done.stderr
        assert "numpy" not in done.stderr
