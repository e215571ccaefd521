"""`palter audit`, as a user runs it."""

import json
import shlex
import shutil
import warnings
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter.audit.analysis import audit, market_of
from palter.audit.harm import find_harm
from palter.audit.report import as_html, as_json, as_text
from palter.audit.settings import AuditSettings
from palter.cli import main
from palter.states.claims.parser import split_claims

#: Options that make an audit quick.
FEW = ["--resamples", "20", "--shuffles", "19"]
SMALL = pt.datasets.ames()[["large", "many_bedrooms", "quiet"]][:200]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_options_reach_the_analysis(capsys):
    table = SMALL.assign(roof=["flat", "tile"] * 100, id=range(200)).astype({"quiet": object})
    table.loc[3, "quiet"] = None
    table.to_csv("t.csv", index=False, sep=";")
    options = "--wants large=no,roof=Tile --baseline 0.4,0.8 --epsilon 0.2 --drop-incomplete"
    result, messages = audited(
        capsys, "t.csv", "--columns", "large,quiet,roof", *options.split(), *FEW
    )
    kept = table[["large", "quiet", "roof"]].dropna()
    task = pt.AcceptTask({"large": False, "roof": "tile"}, baseline=(0.4, 0.8))
    claims = pt.Claims(["quiet"])
    buyer = pt.Listener(pt.fit_prior(kept, "rows"), epsilon=0.2, task=task, vocabulary=claims)
    seller = pt.best_speaker(buyer, truthful=True)
    expected = pt.expected_regret(buyer, seller, rewards="task")["regret"].item()
    assert result["harm_by_budget"][0]["regret"] == pytest.approx(expected, abs=1e-12)
    assert expected != 0
    assert "left out 1 incomplete" in messages


def test_users_text_stays_text(capsys):
    names = ["=SUM(A1)", "<script>alert(1)</script>", "$\\x$ \x1b[2J"]
    SMALL.set_axis(names, axis=1).to_csv("<b>.csv", index=False)
    assert main(["audit", "<b>.csv", "--wants", names[1], "--out", "o", *FEW]) == 0
    assert "\x1b" not in capsys.readouterr().out
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(Path("o/report.html").read_text(encoding="utf-8"))
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert {attributes["src"][:10] for tag, attributes in tags if tag == "img"} == {"data:image"}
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
    parser.feed(Path("palter-audit/report.html").read_text("utf-8").partition("</style>")[2])
    return " ".join(" ".join(texts).split())


def test_a_raw_table_is_audited_as_it_comes(capsys):
    table = cars()
    table.loc[[3, 8], "price (k$)"] = None
    table.to_csv("my cars.csv", index=False, sep=";", decimal=",")
    options = ["--wants", "price (k$) >= 20", "--baseline", "0.55", "--min-regret", "0.02"]
    result, messages = audited(capsys, "my cars.csv", *options, *FEW)
    assert list(result["skipped"]) == ["name", "year", "notes"]
    assert "skipped 'year', which is always 1993" in messages
    assert messages.count("Left out 2 of 120 rows") == 1
    assert (result["rows"], result["rows_left_out"]) == (120, 2)
    assert result["finding"].startswith("kerb weight")
    task = pt.AcceptTask(["price (k$) >= 20"], baseline=0.55)
    prior = pt.fit_prior(table.drop(columns=["name", "year", "notes"]), missing="allow")
    known = table.dropna(subset="price (k$)")
    true = known[known.eval(result["finding"].replace("kerb weight", "`kerb weight`"))]
    regrets = pt.score_table(
        pt.Listener(prior, epsilon=0.1, task=task),
        true,
        [[result["finding"]]] * len(true),
        rewards="brier",
    )["brier"]
    found = next(each for each in result["claims"] if each["claim"] == result["finding"])
    assert (found["true_of"], found["misled"]) == (len(true), (regrets > 0.02).sum())
    assert f"in {found['misled']} of the {len(true)} rows of which it is true" in page_text()
    written = pd.read_csv("palter-audit/claims.csv")
    pd.testing.assert_frame_equal(written[list(found)], pd.DataFrame(result["claims"]))


def test_a_gain_takes_the_place_of_wants(capsys):
    table = proxies(300).assign(worth=lambda t: 1000 * t.pop("sound") + np.arange(300) % 50)
    table.to_csv("cars.csv", index=False)
    result, _ = audited(capsys, "cars.csv", "--gain", "worth - 600", "--epsilon", "0", *FEW)
    assert (result["gain"], result["wants"], result["baseline"]) == ("worth - 600", {}, 0)
    gain = table["worth"] - 600
    hopes = pd.concat([gain.groupby(table[name]).transform("mean") for name in "abc"], axis=1)
    regret = -(gain * (hopes.max(axis=1) > 0)).mean()
    assert result["harm_by_budget"][0]["regret"] == pytest.approx(regret)


def test_a_log_is_scored_by_a_gain(capsys):
    log = pd.DataFrame({"worth": [9, 8, 1, 1], "cost": [5, 6, 6, 4], "new": [1, 1, 1, 0]})
    log.assign(said_new=[1, 1, 1, None]).to_csv("log.csv", index=False)
    options = ["--gain", "worth - cost", "--epsilon", "0"]
    assert main(["score", "log.csv", *options]) == 0
    # The mean gain is −1/2, and 1/3 among the new ones, so the claim alone sells.
    assert pd.read_csv("palter-scores.csv")["task"].tolist() == pytest.approx([-4, -2, 5, 0])


def proxies(rows=600, signs="abc"):
    """Simulated: a car is sound if its hidden quality is high, of which the others are signs."""
    rng = np.random.default_rng(1)
    quality, *noise = rng.normal(size=(1 + len(signs), rows))
    columns = {name: quality + each > 0 for name, each in zip(signs, noise, strict=True)}
    return pd.DataFrame({"sound": quality > 0.2, **columns})


SIGNED = proxies(1500, "abcdefgh")


@pytest.fixture(scope="module")
def harmful():
    task = pt.AcceptTask(["sound"], baseline=(0.4, 0.7))
    return audit(SIGNED, task, AuditSettings(epsilon=0, shuffles=19, resamples=50, seed=2))


def spread_regret(table, low, high, epsilon=0):
    """By hand, for a seller who states the sign that most raises the chance of a sound car."""
    sound, hopes = table["sound"].to_numpy(), [table["sound"].mean()] * np.ones((1, len(table)))
    for name in table.columns.drop("sound"):
        weights = np.where(table[[name]].to_numpy() == table[name].to_numpy(), 1 - epsilon, epsilon)
        hopes = np.vstack([hopes, weights @ sound / weights.sum(1)])

    def reward(p):
        share = np.clip((p - low) / (high - low), 0, 1)
        return share * sound + (1 - share) * (np.clip(p, low, high) + high) / 2

    return reward(hopes[0]) - reward(hopes.max(0))


def test_harm_on_average_matches_a_plain_loop(harmful):
    table, result = SIGNED, as_json(harmful, "", {})
    found, regrets = result["harm_on_average"], spread_regret(table, 0.4, 0.7)
    assert (found["budget"], found["regret"]) == (1, pytest.approx(regrets.mean()))
    assert found["regret"] > 0.005 > abs(found["regret_if_shuffled"])
    assert found["p_value"] == pytest.approx(3 / 60)
    assert found["example"]["regret"] == pytest.approx(regrets[found["example"]["row"]])
    for band in result["harm_by_baseline"]:
        by_hand = spread_regret(table, band["low"], band["high"]).mean()
        assert band["regret"] == pytest.approx(by_hand, abs=1e-12)
    ((low, high),) = found["holds_for_baselines"]
    assert table["sound"].mean() <= low < 0.55 < high
    curve = pd.DataFrame(result["harm_by_epsilon"]).set_index("epsilon")["regret"]
    by_hand = [spread_regret(table, 0.4, 0.7, each).mean() for each in curve.index]
    assert curve.tolist() == pytest.approx(by_hand, abs=1e-12)
    assert found["safe_from_epsilon"] == curve.index[curve < 0][0] > 0


def test_the_first_screen_says_what_protects_her(harmful):
    found, text = as_json(harmful, "", {})["defences"], as_text(harmful, "cars")
    buyer = harmful.market.buyer.replace(vocabulary=pt.Claims(found["claims"]))
    regrets = pt.rank_disclosures(buyer)["regret_trusting"]
    assert found["best"] == regrets.index[0]
    assert found["gain"] == pytest.approx(regrets["no rule"] - regrets.iloc[0])
    assert found["gain"] > 0.01 > abs(found["gain_if_shuffled"])
    words = f"must say whether “{found['best'].removeprefix('must state ')}”"
    assert words in " ".join(text.split())
    assert words in as_html(harmful, "cars", "", {}).partition("<details>")[0]
    assert len(text.splitlines()) <= 20


@pytest.mark.slow
def test_the_report_fits_a_phone(harmful, tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_viewport_size({"width": 390, "height": 844})
        page.set_content(as_html(harmful, "cars", "palter audit " + "x" * 200, {}))
        assert page.evaluate("document.querySelector('main').getBoundingClientRect().bottom") < 844
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.slow
def test_a_belief_is_told_apart_from_a_choice_of_truths(capsys):
    table = pd.DataFrame(np.random.default_rng(0).random((500, 2)) < 0.4, columns=["a", "sound"])
    table.to_csv("t.csv", index=False)
    options = ["--wants", "sound", "--believes", "sound given a = 0.9", "--believes", "sound=0.4"]
    result, _ = audited(capsys, "t.csv", *options, "--baseline", "0.6", *FEW)
    (found,) = result["harm_by_budget"]
    assert found["regret"] == pytest.approx((table["a"] * (0.6 - table["sound"])).mean())
    assert found["prior"] == pytest.approx(found["regret"])
    assert "her own beliefs account for" in page_text().lower()
    assert audited(capsys, *shlex.split(result["command"])[2:])[0] == result


def test_a_table_of_counts_is_audited_as_its_repeated_rows(capsys):
    table = proxies(200)
    table.value_counts().reset_index(name="cars").to_csv("counts.csv", index=False)
    result, _ = audited(capsys, "counts.csv", "--wants", "sound", "--weights", "cars", *FEW)
    assert result["features"] == list(table)
    regret = spread_regret(table, 0, 1, 0.1).mean()
    assert result["harm_by_budget"][0]["regret"] == pytest.approx(regret)


def test_a_table_too_small_to_tell_says_so(capsys):
    proxies(6).to_csv("t.csv", index=False)
    result, messages = audited(capsys, "t.csv", "--wants", "sound", *FEW)
    assert {line["regret_se"] for line in result["harm_by_budget"]} == {"inf"}
    assert "too few to tell" in messages
    assert "This table is too small to tell" in page_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The listener thought")
@pytest.mark.parametrize("baseline", [(0, 1), 0.6])
def test_independent_columns_seldom_show_harm(baseline):
    task, found = pt.AcceptTask(["y >= 0"], baseline=baseline), 0
    for seed in range(40):
        cells = np.random.default_rng(seed).normal(size=(40 + 5 * seed, 4)).round(2)
        table = pd.DataFrame(cells, columns=list("yabc"))
        found += find_harm(market_of(table, task, AuditSettings(seed=seed))).found
    assert found <= 4


def test_a_second_seller_is_said_to_help_only_beyond_the_error():
    def audit_of(table, want):
        task = pt.AcceptTask([want], baseline=(0, 1))
        found = audit(table, task, AuditSettings(shuffles=0, resamples=20))
        return found.second_seller["regret"], " ".join(as_text(found, "t").split())

    noise = pd.DataFrame(np.random.default_rng(0).random((40, 4)) < 0.5, columns=list("yabc"))
    regret, text = audit_of(noise, "y")
    assert regret < -0.005  # as the buyer has memorised the rows
    assert "she would not clearly gain or lose" in text
    regret, text = audit_of(noise.assign(a=noise["y"], b=noise["y"], c=noise["y"]), "y")
    assert f"she would gain about {-regret:.3f}" in text


def test_the_speakers_of_a_log_are_compared(capsys):
    table = proxies(40)
    said = np.where(np.arange(40) % 2, "a", np.where(table["b"], "b", "not b"))
    table.assign(seller=["Ann", "=Bob"] * 19 + [" ann", "=Bob"], said=said).to_csv(
        "log.csv", index=False
    )
    assert (
        main(
            [
                "score",
                "log.csv",
                "--wants",
                "sound",
                "--baseline",
                "0.55",
                "--by",
                "seller",
                "--resamples",
                "0",
            ]
        )
        == 0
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


def test_the_weights_of_a_log_weigh_its_means(capsys):
    log = proxies(60).assign(seller="Ann", said=lambda t: np.where(t["a"], "a", "b"))
    log.to_csv("rows.csv", index=False)
    log.value_counts().reset_index(name="sales").to_csv("counts.csv", index=False)
    found = []
    for words in (["rows.csv"], ["counts.csv", "--weights", "sales"]):
        options = ["--wants", "sound", "--baseline", "0,1", "--by", "seller", "--resamples", "0"]
        assert main(["score", *words, *options, "--json"]) == 0
        found.append(json.loads(capsys.readouterr().out))
    assert found[1]["mean_regret"] == pytest.approx(found[0]["mean_regret"])
    assert found[1]["speakers"]["Ann"] == pytest.approx(found[0]["speakers"]["Ann"])


@pytest.mark.parametrize(
    ("words", "mine"),
    [
        ("audit t.csv --out .", "claims.csv"),
        ("audit t.csv --out .", "report.html"),
        ("score t.csv --by seller --out s.csv", "s.csv"),
        ("score t.csv --by seller --out s.csv", "s-by-speaker.png"),
    ],
)
def test_a_command_replaces_only_its_own_files(capsys, words, mine):
    proxies(30)[["sound", "a"]].assign(seller="Ann", said="a").to_csv("t.csv", index=False)
    command = [*words.split(), "--wants", "sound", "--resamples", "2"]
    command += ["--columns", "sound,a", "--shuffles", "0"] * ("audit" in words)
    assert main(command) == main(command) == 0
    Path(mine).write_text("policy,amount\n17,2400\n")
    assert main(command) == 2
    assert "which palter did not write" in capsys.readouterr().err
    assert Path(mine).read_text() == "policy,amount\n17,2400\n"


def test_noise_gives_no_finding_and_the_command_repeats_the_audit(capsys):
    cars().to_csv("it's $HOME.csv", index=False)
    wants = """body in ("van, large", owner's own),"price (k$) < 999\""""
    options = [
        "--wants",
        wants,
        "--shuffles",
        "19",
        "--resamples",
        "20",
        "--seed",
        "3",
        "--columns",
        "body,boot,price (k$)",
    ]
    result, messages = audited(capsys, "it's $HOME.csv", *options)
    assert result["finding"] is result["defences"] is None
    page = page_text()
    assert result["harm_on_average"] is None
    assert "No harm on average was found" in page
    assert "No rule is recommended" in page
    assert messages.count("The want 'price (k$) < 999' is always met") == 1
    assert result["command"] in page
    assert audited(capsys, *shlex.split(result["command"])[2:])[0] == result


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
        ("sweep.csv --gain 2*id", "Unknown feature 'id'"),
        ("--believes quiet>=1", "--believes ends with a probability"),
        ("--believes quiet=2", "The probability in --believes"),
        ("--epsilon nan", "--epsilon must be"),
        ("sweep.csv --columns id,a", "'id' looks like an id. Choose the features with --columns"),
        ("sweep.csv --wants id>7", "Unknown feature 'id'"),
        ("--shuffles -1", "--shuffles must be"),
        ("--min-regret 5", "--min-regret must be"),
        ("--baseline 0.8,0.4", "reversed"),
        ("--baseline 0.4,80", "--baseline must be"),
        ("--resamples 1000000000", "the limit is 10,000"),
        ("--shuffles 10001", "the limit is 10,000"),
        ("sweep.csv --weights b --wants a", "A weight must be a number"),
        ("--out sweep.csv", "is a file"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, capsys, arguments, message):
    (tmp_path / "sweep.csv").write_text("Title\nid,a,b\n7,yes,no\n8,no,\n9,no,yes\n")
    assert main(["audit", *arguments.split()]) == 2
    assert message in capsys.readouterr().err.partition("palter: error: ")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.csv"]


def test_harm_is_not_announced_without_its_control(capsys):
    table = SIGNED.assign(price=[f"€{5000 + 13 * (n % 900):,}" for n in range(1500)])
    table.to_csv("t.csv", index=False)
    options = ["--wants", "sound", "--baseline", "0.4,0.6", "--epsilon", "0", "--resamples", "20"]
    result, _ = audited(capsys, "t.csv", *options, "--shuffles", "0")
    assert result["harm_on_average"] is None
    assert "as no columns were shuffled" in page_text()
    assert "decimal mark is in doubt" in page_text()
