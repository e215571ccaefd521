"""`palter audit`, as a user runs it."""

import json
from html.parser import HTMLParser

import pandas as pd
import pytest

import palter as pt
from palter.cli import main

from stored import AMES

SMALL = pt.datasets.ames()[["large", "many_bedrooms", "quiet"]][:200]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_default_audit_gives_the_reference_values(capsys):
    assert main(["audit", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["rows"], len(result["features"])) == (2930, 8)
    assert result["rows_with_misleading_truth"] == AMES["houses_of_2930_with_a_misleading_truth"]
    twin = AMES["the_same_with_the_independent_twin"]
    assert result["rows_with_misleading_truth_independent"] == twin
    for got, expected in zip(
        result["expected_regret"].values(), AMES["expected_regret"].values(), strict=True
    ):
        assert got == pytest.approx(expected["0.1"], abs=1e-8)
    saved = pt.load("palter-audit/sweep.nc")["regret"]
    written = pd.read_csv("palter-audit/sweep.csv")
    assert written["regret"].tolist() == pytest.approx(saved.to_numpy().ravel().tolist())
    assert (pd.read_csv("palter-audit/worst_truths.csv")["reward"] == "task").sum() == 2017


def test_options_reach_the_analysis(capsys):
    table = SMALL.assign(roof=["flat", "tile"] * 100, id=range(200)).astype({"quiet": object})
    table.loc[3, "quiet"] = None
    table.to_csv("t.csv", index=False, sep=";")
    options = "--wants large=no,roof=Tile --baseline 0.55 --epsilon 0 --drop-incomplete --json"
    assert main(["audit", "t.csv", "--columns", "large,quiet,roof", *options.split()]) == 0
    output = capsys.readouterr()
    result = json.loads(output.out)
    kept = table[["large", "quiet", "roof"]].dropna()
    task = pt.AcceptTask({"large": False, "roof": "tile"}, baseline=0.55)
    found = pt.misleading_truths(pt.Listener(pt.fit_prior(kept), epsilon=0, task=task), kept)
    assert result["rows_with_misleading_truth"]["task"] == found["row"].nunique() > 0
    assert result["expected_regret"]["lying"]["log"] == "inf"
    assert "left out 1 incomplete" in output.err


def test_users_text_stays_text(capsys):
    names = ["=SUM(A1)", "<script>alert(1)</script>", "$\\x$ \x1b[2J"]
    SMALL.set_axis(names, axis=1).to_csv("<b>.csv", index=False)
    assert main(["audit", "<b>.csv", "--wants", names[1], "--baseline", "0.7", "--out", "o"]) == 0
    assert "\x1b" not in capsys.readouterr().out
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    with open("o/report.html", encoding="utf-8") as page:  # noqa: PTH123
        parser.feed(page.read())
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert {attributes["src"][:10] for tag, attributes in tags if tag == "img"} == {"data:image"}
    statements = pd.read_csv("o/worst_truths.csv")["statement"]
    assert statements.str.startswith("'=SUM").any()
    assert not statements.str.startswith("=").any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "Cannot read absent.csv"),
        ("--wants quite", "Did you mean 'quiet'"),
        ("--wants quiet=maybe", "Unknown value of 'quiet'"),
        ("--epsilon nan", "--epsilon must be"),
        ("sweep.csv", "'id' looks like an id. Choose the features with --columns"),
        (
            "sweep.csv --columns a,b",
            "'b' (line 4). Fill them in, or leave those rows out with --drop",
        ),
        ("sweep.csv --columns a --out .", "would overwrite sweep.csv"),
        ("--out sweep.csv", "is a file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, capsys, arguments, message):
    (tmp_path / "sweep.csv").write_text("Title\nid,a,b\n7,yes,no\n8,no,\n9,no,yes\n")
    assert main(["audit", *arguments.split()]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.csv"]
