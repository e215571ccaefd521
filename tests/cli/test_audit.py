"""`palter audit`, as a user runs it."""

import json
import shlex
import warnings
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import palter as pt
from palter._algebra.claims.parser import split_claims
from palter._tables.coding import decode_frame, encode_states
from palter.cli import main
from palter.findings.placebo import Placebo, as_states
from palter.findings.refitting import held_out_folds
from palter.studies.audit.analysis import Settings, audit
from palter.studies.audit.ranges import runs
from palter.studies.audit.report import as_json, as_text
from palter.studies.audit.section import Source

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
    assert result["misleading_truth_threshold"] == 1e-9
    assert result["finding"] == result["claims"][0]["claim"]
    tried = result["finding_holds"]["belief_by_epsilon"]["tried"]
    (own,) = (point for point in tried if point["epsilon"] == 0.1)
    for name in ("misled", "harm"):
        assert own[name] == pytest.approx(result["claims"][0][name])
    saved = pt.load("palter-audit/sweep.nc")["regret"]
    written = pd.read_csv("palter-audit/sweep.csv")
    assert written["regret"].tolist() == pytest.approx(saved.to_numpy().ravel().tolist())
    assert (pd.read_csv("palter-audit/worst_truths.csv")["reward"] == "task").sum() == 2017


@pytest.mark.slow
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


@pytest.mark.slow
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
    claims = pd.read_csv("o/claims.csv")["claim"]
    assert claims.str.contains("=SUM").any()
    assert not claims.str.startswith("=").any()


def cars(rows=120):
    """Simulated: weight is a proxy for price, and the other columns are noise."""
    rng = np.random.default_rng(0)
    size = rng.normal(size=rows)
    table = {
        "name": [f"Car {number}" for number in range(rows)],
        "price (k$)": (20 + 5 * size).round(1),
        "kerb weight": (1200 + 200 * size + 120 * rng.normal(size=rows)).round(),
        "body": rng.choice(["van, large", "saloon", "owner's own"], rows),
        "boot": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(200, 600, rows)),
        "year": 1993,
        "notes": None,
    }
    return pd.DataFrame(table)


def audited(capsys, *arguments):
    """The JSON and the messages of an audit that succeeds."""
    with warnings.catch_warnings(action="always"):
        assert main(["audit", *arguments, "--json"]) == 0
    output = capsys.readouterr()
    return json.loads(output.out, parse_constant=pytest.fail), output.err


def page_text():
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    with open("palter-audit/report.html", encoding="utf-8") as page:  # noqa: PTH123
        parser.feed(page.read().partition("</style>")[2])
    return [text for text in texts if text.strip()]


@pytest.mark.slow
def test_a_raw_table_is_audited_as_it_comes(capsys):
    table = cars()
    table.loc[[3, 8], "price (k$)"] = None
    table.to_csv("my cars.csv", index=False, sep=";", decimal=",")
    options = ["--wants", "price (k$) >= 20", "--baseline", "0.55", "--shuffles", "39"]
    result, messages = audited(capsys, "my cars.csv", *options, "--min-regret", "0.02")
    assert list(result["skipped"]) == ["name", "year", "notes"]
    assert "skipped 'year', which is always 1993" in messages
    assert messages.count("Left out 2 of 120 rows") == 1
    assert (result["rows"], result["rows_left_out"]) == (120, 2)

    # By hand: an empty price is drawn from its column, and a claim weighs 0.9 where it is true.
    price, claim = table["price (k$)"], result["finding"]
    assert claim.startswith("kerb weight")
    known, dear = price.notna(), price >= 20
    chance = dear.where(known, dear[known].mean()).astype(float)
    true = table.eval(claim.replace("kerb weight", "`kerb weight`"))
    before, after = chance.mean(), np.average(chance, weights=np.where(true, 0.9, 0.1))
    regrets = np.where(dear, before - after, after - before)[true & known]
    found = next(each for each in result["claims"] if each["claim"] == claim)
    assert (found["true_of"], found["misled"]) == (len(regrets), (regrets > 0.02).sum())
    assert found["harm"] == pytest.approx(regrets.clip(0).mean())
    page = page_text()
    told = f"“{claim}” is true of {len(regrets)} of the 118 rows, and in {found['misled']}"
    assert told in " ".join(page)
    assert page[page.index("belief after") + 3 :][:2] == [f"{before:.0%}", f"{after:.0%}"]
    written = pd.read_csv("palter-audit/claims.csv")
    pd.testing.assert_frame_equal(written[list(found)], pd.DataFrame(result["claims"]))

    # Each row's worst claim is the worst of those that score_table finds for it.
    kept = table.drop(columns=["name", "year", "notes"])
    task = pt.AcceptTask(["price (k$) >= 20"], baseline=0.55)
    buyer = pt.Listener(pt.fit_prior(kept, missing="allow"), epsilon=0.1, task=task)
    scores = pd.concat(
        pt.score_table(buyer, kept[known], [[each]] * known.sum()) for each in written["claim"]
    )
    highest = scores.query("lies == 0").groupby(level=0)[["task", "relevant"]].max()
    assert result["rows_with_misleading_truth"] == (highest > 1e-9).sum().to_dict()
    worst = pd.read_csv("palter-audit/worst_truths.csv").query("reward == 'relevant'")
    expected = highest["relevant"][highest["relevant"] > 1e-9].rename(lambda row: row + 2)
    assert worst.set_index("line")["regret"].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.slow
def test_a_gain_takes_the_place_of_wants(capsys):
    table = cars()[["price (k$)", "kerb weight", "boot", "body"]].fillna(300)
    table.to_csv("cars.csv", index=False)
    gain = "boot / 20 - price (k$)"
    result, _ = audited(capsys, "cars.csv", "--gain", gain, "--shuffles", "19")
    assert (result["gain"], result["wants"], result["baseline"]) == (gain, {}, 0)
    assert "--gain" in result["command"]
    pay, worst = table["boot"] / 20 - table["price (k$)"], result["worst_truths"][0]
    assert worst["reward"] == "task"
    assert np.isclose(pay.abs(), worst["regret"]).any()


def test_a_log_is_scored_by_a_gain(capsys):
    log = pd.DataFrame({"worth": [9, 8, 1, 1], "cost": [5, 6, 6, 4], "new": [1, 1, 1, 0]})
    log.assign(said_new=[1, 1, 1, None]).to_csv("log.csv", index=False)
    options = ["--gain", "worth - cost", "--epsilon", "0"]
    assert main(["score", "log.csv", *options]) == 0
    # The mean gain is −1/2, and 1/3 among the new ones, so the claim alone sells.
    assert pd.read_csv("palter-scores.csv")["task"].tolist() == pytest.approx([-4, -2, 5, 0])


def effects_by_hand(true, met, epsilon, baseline):
    """The rows misled and the harm, from whether each row meets the claim and each want."""
    before = met.mean(0)
    after = np.average(met, 0, np.where(true, 1 - epsilon, epsilon))
    belief = np.where(met, before - after, after - before).mean(1)
    accepts = [int(each.mean() > baseline + 1e-12) for each in (before, after)]
    decision = (accepts[0] - accepts[1]) * (met.mean(1) - baseline)
    return {
        name: ((regrets[true] > 0.03 + 1e-9).sum(), regrets[true].clip(0).mean())
        for name, regrets in {"belief": belief, "decision": decision}.items()
    }


@pytest.mark.slow
def test_the_ranges_of_a_finding_match_a_plain_loop():
    table = cars(300)[["kerb weight", "price (k$)", "body", "boot"]]
    task = pt.AcceptTask(["price (k$) >= 20", "body == saloon"], baseline=0.44)
    made = audit(table, task, Settings(epsilon=0.11, min_regret=0.03, shuffles=19, seed=4))
    result, page = (form(made, Source("cars", "")) for form in (as_json, as_text))

    def truths(rows):
        claim = result["finding"].replace("kerb weight", "`kerb weight`")
        met = np.stack([rows["price (k$)"] >= 20, rows["body"] == "saloon"], 1)
        return rows.eval(claim).to_numpy(), met

    prior, space = made.buyer.prior, made.buyer._space
    placebo = Placebo.of(prior, encode_states(table, space, gaps=True), space, 4)
    shuffles = placebo.shuffles(19, space.everything)
    shuffled = [truths(decode_frame(as_states(columns), space)) for columns, _ in shuffles]
    real, page = truths(table), " ".join(page.split())
    for name, found in result["finding_holds"].items():
        kind, _, varied = name.split("_")
        for point in found["tried"]:
            at = {"epsilon": 0.11, "baseline": 0.44, varied: point[varied]}
            misled, harm = effects_by_hand(*real, **at)[kind]
            chance = max(effects_by_hand(*each, **at)[kind][1] for each in shuffled)
            expected = {"misled": misled, "harm": harm, "most_harm_if_shuffled": chance}
            assert {key: point[key] for key in expected} == pytest.approx(expected, abs=1e-9)
            assert point["holds"] == (misled > 0 and harm > chance + 1e-9)
            assert point["holds"] == any(a <= point[varied] <= b for a, b in found["ranges"])
        assert {point["holds"] for point in found["tried"]} == {False, True}
        assert "from {:g} to {:g}".format(*found["ranges"][0]) in page


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The want .* is always met")
def test_numbers_may_all_differ_and_a_want_may_always_be_met():
    size, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    table = pd.DataFrame({"size": size, "proxy": size + noise, "noise": noise})
    task = pt.AcceptTask(["size >= 0", "noise < 99"], baseline=0.8)
    made = audit(table, task, Settings(shuffles=19))
    own = made.ranges["belief_by_epsilon"].sel(epsilon=0.1)
    assert own["harm"].item() == pytest.approx(made.claims.loc[made.finding.claim, "harm"])


def proxies(rows=600):
    """Simulated: a car is sound if its hidden quality is high, of which three columns are signs."""
    rng = np.random.default_rng(1)
    quality, *noise = rng.normal(size=(4, rows))
    signs = {name: quality + each > 0 for name, each in zip("abc", noise, strict=True)}
    return pd.DataFrame({"sound": quality > 0.2, **signs})


@pytest.fixture(scope="module")
def harmful():
    task = pt.AcceptTask(["sound"], baseline=0.6)
    return audit(proxies(), task, Settings(epsilon=0, shuffles=3, seed=2))


@pytest.mark.slow
def test_harm_on_average_matches_a_plain_loop(harmful):
    table, source = proxies(), Source("cars", "")
    found = as_json(harmful, source)["harm_on_average"]
    bought, hopes = np.zeros(len(table), bool), np.zeros(len(table))
    for out in held_out_folds(len(table), 5, 2):
        seen = table[~out]
        for name in "abc":
            # The table prior spreads one imagined row over all states.
            sums = seen.groupby(name)["sound"].agg(["sum", "size"]) + np.array([1 / 4, 1 / 2])
            hopes[out] = np.maximum(hopes[out], table[name][out].map(sums["sum"] / sums["size"]))
    bought = hopes > 0.6
    regrets = bought * (0.6 - table["sound"])
    expected = {
        "budget": 1,
        "regret": regrets.mean(),
        "regret_se": regrets.sem(),
        "buys": bought.sum(),
    }
    expected |= {"expects": hopes[bought].mean(), "gets": table["sound"][bought].mean()}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["regret"] > 0.02 > abs(found["regret_if_shuffled"])
    row = found["example"]["row"]
    assert table.loc[row, found["example"]["claims"]].all()
    assert regrets[row] > 0
    ((low, high),) = found["holds_for_baselines"]
    assert low <= 0.6 <= high
    opening = " ".join(as_text(harmful, source).split("\n\n")[0].split())
    assert f"She buys {bought.sum()} of the 600 rows" in opening
    assert "correlation is not the cause" not in opening


@pytest.mark.slow
def test_the_report_ends_with_the_rule_that_helps_most(harmful):
    found = as_json(harmful, Source("cars", ""))["defences"]
    expected = pt.rank_disclosures(harmful.buyer.replace(vocabulary=pt.Claims(found["claims"])))
    ranked = pd.DataFrame(found["rules"]).set_index("rule")
    pd.testing.assert_frame_equal(ranked.loc[expected.index, expected.columns], expected, atol=1e-9)
    assert {"at most 1 claim", "at most 2 claims"} < set(ranked.index)
    assert "sound" not in found["best"]
    # A buyer who knew would buy just the sound cars, and gain 0.4 from each.
    free = ranked.loc["no rule", "regret_trusting"]
    assert found["ceiling"] == pytest.approx(free + 0.4 * harmful.buyer.prior.prob("sound"))
    assert found["ceiling"] > found["gain"] > 0.01 > abs(found["gain_if_shuffled"])
    assert f"“{found['best']}” helps most" in as_text(harmful, Source("cars", "")).split("\n\n")[-1]


@pytest.mark.slow
def test_a_belief_harms_where_no_column_tells_anything(capsys):
    table = pd.DataFrame(np.random.default_rng(0).random((500, 3)) < 0.4, columns=[*"ab", "sound"])
    table.to_csv("t.csv", index=False)
    options = ["--wants", "sound", "--believes", "sound given a = 0.9", "--believes", "sound=0.4"]
    result, _ = audited(capsys, "t.csv", *options, "--baseline", "0.6", "--shuffles", "19")
    found = result["harm_on_average"]
    assert found["regret"] == pytest.approx((table["a"] * (0.6 - table["sound"])).mean())
    assert found["prior"] == pytest.approx(found["regret"])
    assert "correlation is not the cause" in " ".join(page_text())
    assert audited(capsys, *shlex.split(result["command"])[2:])[0] == result


def test_the_speakers_of_a_log_are_compared(capsys):
    table = proxies(40)
    said = np.where(np.arange(40) % 2, "a", np.where(table["b"], "b", "not b"))
    table.assign(seller=["Ann", "=Bob"] * 19 + [" ann", "=Bob"], said=said).to_csv(
        "log.csv", index=False
    )
    assert (
        main(["score", "log.csv", "--wants", "sound", "--baseline", "0.55", "--by", "seller"]) == 0
    )
    assert "=Bob" in capsys.readouterr().out
    buyer = pt.Listener(
        pt.fit_prior(table), epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.55)
    )
    rows = pt.causes(buyer, table, [[each] for each in said.tolist()], claims=["a", "b", "not b"])
    found = pd.read_csv("palter-scores-by-speaker.csv", index_col="speaker")
    for label, own in (("Ann", rows[::2]), ("'=Bob", rows[1::2])):
        assert found.loc[label, own.columns].tolist() == pytest.approx(own.mean().tolist())
        assert found.loc[label, "regret_se"] == pytest.approx(own["regret"].sem())
    assert Path("palter-scores-by-speaker.png").read_bytes().startswith(b"\x89PNG")


def test_claims_that_nobody_made_can_count_as_left_unsaid(capsys):
    table = proxies(40)
    said = np.where(table["b"], "b", "not b")
    table.assign(seller="Ann", said=said).to_csv("log.csv", index=False)
    command = ["score", "log.csv", "--wants", "sound", "--baseline", "0.55"]
    buyer = pt.Listener(
        pt.fit_prior(table), epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.55)
    )
    selection = []
    for claims in (["b", "not b"], ["b", "not b", "sound", "not sound"]):
        assert main([*command, "--by", "seller", "--claims", ",".join(claims)]) == 0
        expected = pt.causes(buyer, table, [[each] for each in said.tolist()], claims=claims)
        selection.append(pd.read_csv("palter-scores-by-speaker.csv")["selection"].item())
        assert selection[-1] == pytest.approx(expected["selection"].mean())
    assert selection[0] == pytest.approx(0)  # the one true claim left Ann no choice
    assert selection[1] > 0.01
    assert main([*command, "--claims", "b"]) != 0
    assert "add --by" in capsys.readouterr().err


def test_a_range_with_a_gap_is_two_ranges():
    holds = xr.DataArray([True, True, False, True], {"baseline": [0.1, 0.2, 0.3, 0.4]})
    assert runs(holds) == [(0.1, 0.2), (0.4, 0.4)]
    assert runs(holds & False) == []


@pytest.mark.slow
def test_noise_gives_no_finding_and_the_command_repeats_the_audit(capsys):
    cars().to_csv("it's $HOME.csv", index=False)
    wants = """body in ("van, large", owner's own),"price (k$) < 999\""""
    options = [
        "--wants",
        wants,
        "--shuffles",
        "19",
        "--seed",
        "3",
        "--columns",
        "body,boot,price (k$)",
    ]
    result, messages = audited(capsys, "it's $HOME.csv", *options)
    assert result["finding"] is result["finding_holds"] is None
    page = page_text()
    assert result["harm_on_average"] is None
    assert page[1].startswith("No harm on average was found")
    assert "put them down to chance" in " ".join(page)
    assert messages.count("The want 'price (k$) < 999' is always met") == 1
    assert result["command"] in page
    assert audited(capsys, *shlex.split(result["command"])[2:])[0] == result


@pytest.mark.slow
def test_many_yes_no_columns_are_audited_by_claims(capsys):
    table = pd.DataFrame(np.random.default_rng(0).random((60, 24)) < 0.5).add_prefix("f")
    table.assign(f1=True).to_csv("wide.csv", index=False)
    result, messages = audited(capsys, "wide.csv", "--wants", "f0,f1", "--shuffles", "0")
    assert (result["max_statements"], len(result["claims"])) == (1, 44)
    assert "The want 'f1' is always met" in messages
    assert "too few to tell" in " ".join(page_text())


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("a, b=no ,,c >= 2", ["a", "b=no", "c >= 2"]),
        ('"a,b", "5"" disk=no"', ["a,b", '5" disk=no']),
        ("x in (a, b), y not in [1,2]", ["x in (a, b)", "y not in [1,2]"]),
        ("""x == 'a, b',"y, z" > 1""", ["x == 'a, b'", '"y, z" > 1']),
        ("x in ('a)', b (new), c),band=(0, 5]", ["x in ('a)', b (new), c)", "band=(0, 5]"]),
        ("owner's,buyer's,size (m,n", ["owner's", "buyer's", "size (m", "n"]),
    ],
)
def test_wants_are_split_outside_brackets_and_quotes(text, items):
    assert split_claims(text) == items


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "Cannot read absent.csv"),
        ("--wants quite", "Did you mean 'quiet'"),
        ("--wants quiet=maybe", "Unknown value of 'quiet'"),
        ("--wants quiet --gain quiet", "--wants or --gain, and not both"),
        ("sweep.csv --gain 2*id", "is about a skipped column: 'id'"),
        ("--believes quiet>=1", "--believes ends with a probability"),
        ("--believes quiet=2", "The probability in --believes"),
        ("--epsilon nan", "--epsilon must be"),
        ("sweep.csv --columns id,a", "'id' looks like an id. Choose the features with --columns"),
        ("sweep.csv --wants id>7", "is about a skipped column: 'id' looks like an id"),
        ("--shuffles -1", "--shuffles must be"),
        ("--min-regret 5", "--min-regret must be"),
        ("sweep.csv --columns a --out .", "would overwrite sweep.csv"),
        ("--out sweep.csv", "is a file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, capsys, arguments, message):
    (tmp_path / "sweep.csv").write_text("Title\nid,a,b\n7,yes,no\n8,no,\n9,no,yes\n")
    assert main(["audit", *arguments.split()]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.csv"]


@pytest.mark.slow
def test_with_no_finding_the_audit_points_to_other_baselines_and_names_a_doubtful_column(capsys):
    random = np.random.default_rng(0)
    sound = random.random(600) < 0.45
    table = pd.DataFrame({name: sound ^ (random.random(600) < 0.3) for name in "abcdef"})
    table["price"] = [f"€{each:,}" for each in random.integers(5000, 90000, 600)]
    table.assign(sound=sound).to_csv("t.csv", index=False)
    result, _ = audited(capsys, "t.csv", "--wants", "sound", "--baseline", "0.2", "--shuffles", "0")
    assert result["harm_on_average"] is None
    assert "Another buyer may be harmed" in " ".join(page_text())
    assert "decimal mark is in doubt" in " ".join(page_text())
