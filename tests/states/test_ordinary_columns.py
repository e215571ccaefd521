"""Columns as public tables have them: narrow floats, units, postcodes, dates, codes and counts."""

import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter.cli import main

GOOD = [True, False, False, True] * 10


def buyer_of(table, want="good", **options):
    task = pt.AcceptTask([want], baseline=0.5)
    return pt.Listener(pt.fit_prior(table, "rows", **options), epsilon=0.1, task=task)


def regret_in(buyer, world, claim):
    seller = pt.NoisySpeaker(omit=0.2, vocabulary=pt.Claims([claim]))
    found = pt.expected_regret(buyer, seller, rewards="relevant", world=world, progress=False)
    return found["regret"].item()


@pytest.mark.parametrize("dtype", ["float32", "float16", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize("values", [4, 80])
def test_a_narrow_float_is_what_it_prints_as(dtype, values):
    wide = pd.DataFrame({"x": np.arange(6, 6 + values).repeat(2) / 10})
    wide["good"] = wide.index % 3 == 0
    narrow = wide.astype({"x": dtype})
    assert pt.fit_prior(narrow).features["x"] == pt.fit_prior(wide).features["x"]
    buyer = buyer_of(wide[wide["x"] != 0.7], "x >= 0.7")
    assert regret_in(buyer, narrow, "good") == pytest.approx(regret_in(buyer, wide, "good"))


def test_a_narrow_float_in_a_row_or_a_category():
    wide = pd.DataFrame({"x": [0.5, 0.7, 0.7, 0.9], "rooms": [1, 2, 1, 2]})
    narrow, buyer = wide.astype({"x": "float32"}), buyer_of(wide, "x >= 0.7")
    right = pt.score(buyer, wide.iloc[2], ["rooms == 1"]).relevant
    for state in (narrow.iloc[2], narrow.to_dict("records")[2], {"x": np.float16(0.7), "rooms": 1}):
        assert pt.score(buyer, state, ["rooms == 1"]).relevant == right
    assert pt.fit_prior(narrow.astype("category"), "rows").prob("x >= 0.7") == pytest.approx(0.75)


@pytest.mark.parametrize("read", [pt.read_table, pd.DataFrame.copy])
@pytest.mark.parametrize(
    ("cells", "claims"),
    [
        (["4GB", "8GB", "16 gb", "32GB"], ["x >= 16", "x > 8GB", "x in (4GB, 8)", "9GB < x"]),
        (["1.2kg", "2.2kg", "2.5kg", "3kg"], ["x >= 2.5", "x <= 2.2 kg"]),
        (["0%", "55%", "70%", "85%"], ["x >= 70", "x < 70%"]),
        (["900 km", "45,000 km", "1,20,000 km", "2,45,000 km"], ["x <= 45,000 km", "x > 45000"]),
        ([Decimal(text) for text in ("0.1", "0.7", "0.8", "2")], ["x <= 0.7"]),
    ],
)
def test_amounts_are_numbers(read, cells, claims):
    prior = pt.fit_prior(read(pd.DataFrame({"x": cells * 10, "good": GOOD})), "rows")
    for each in (prior, pickle.loads(pickle.dumps(prior))):
        assert [each.prob(claim) for claim in claims] == pytest.approx([0.5] * len(claims))
        assert each.prob({"x": cells[1]}) == pytest.approx(0.25)


def test_another_unit_is_refused():
    table = pt.read_table(pd.DataFrame({"x": ["1.5kg", "2kg"] * 20, "good": GOOD}))
    buyer = buyer_of(table)
    assert pt.score(buyer, {"x": "1.75 kg", "good": True}, ["x < 2kg"]).relevant
    with pytest.raises(pt.InputError, match="is in 'kg'"):
        buyer.prior.prob("x < 1800g")
    with pytest.raises(pt.InputError, match="is in 'kg'"):
        regret_in(buyer, pt.read_table(pd.DataFrame({"x": ["2lb"], "good": [True]})), "x < 2")


def test_a_prior_of_texts_takes_a_table_of_numbers():
    texts = pd.DataFrame({"x": ["4GB", "4GB", "8GB", "8GB"] * 10, "good": GOOD})
    buyer = buyer_of(texts)
    assert regret_in(buyer, pt.read_table(texts), "x == 8GB") == regret_in(buyer, texts, "x == 8")


def test_a_unit_that_cannot_be_checked_is_pointed_out():
    with pytest.warns(pt.PalterWarning, match="No unit is known for 'x'"):
        assert pt.fit_prior(pd.DataFrame({"x": [4, 8] * 2})).prob("x == 8GB") == pytest.approx(0.5)


@pytest.mark.parametrize("read", [pt.read_table, pt.fit_prior])
def test_mixed_units_are_named(read):
    with pytest.warns(pt.PalterWarning, match="'disk' mixes the units .*TB"):
        read(pd.DataFrame({"disk": ["512GB", "1TB"] * 3}))


@pytest.mark.parametrize("name", ["zip", "Zip Code", "sellerPostcode", "postal_code"])
def test_postcodes_get_no_thresholds(name):
    claims = pt.Claims.from_table(pd.DataFrame({name: [10115, 20095] * 4}))
    assert list(claims) == [f"{name} == 10115", f"{name} == 20095"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["2021-03-04", "2021-05-06"] * 30, "holds dates"),
        (["4 March 2021", "May 6, 2021", "7/8/2021"] * 20, "holds dates"),
        (pd.to_datetime(["2021-03-04", "2021-05-06"] * 30), "holds dates"),
        ([f"model {i}" for i in range(30)] * 2, "is text, and has no value that fills 5%"),
    ],
)
def test_a_column_with_no_claim_is_named(cells, reason):
    table = pd.DataFrame({"x": cells, "good": [True, False] * 30, "new": [True, True, False] * 20})
    with pytest.warns(pt.PalterWarning, match=f"'x' {reason}"):
        assert list(pt.Claims.from_table(table, without="good")) == ["new", "not new"]
    with pytest.warns(pt.PalterWarning, match=f"'x' {reason}"):
        assert len(pt.rank_claims(buyer_of(table), table, shuffles=0, progress=False)) == 2


def test_a_fit_leaves_out_dates_that_never_repeat():
    table = pd.DataFrame({"sold": pd.date_range("2021", periods=40), "good": GOOD})
    with pytest.warns(pt.PalterWarning, match="'sold' holds dates"):
        assert list(pt.fit_prior(table, "rows").features) == ["good"]


@pytest.mark.parametrize("letters", ["bnty", "nt", "eftw"])
def test_letters_are_codes(letters):
    table = pt.read_table(pd.DataFrame({"x": [*letters] * 3}))
    assert pt.fit_prior(table).features["x"] == tuple(letters)


def counted(name):
    columns = {"good": [True, True, False, False], "new": [True, False] * 2}
    return pd.DataFrame({**columns, name: [17, 2, 1, 5]})


@pytest.mark.parametrize("name", ["count", "n", "sold"])
def test_a_world_of_counts_is_pointed_out_unless_the_prior_was_fitted_with_them(name):
    table = counted(name)
    repeated = table.loc[table.index.repeat(table[name])].drop(columns=name)
    with pytest.warns(pt.PalterWarning, match=f"'{name}' looks like counts"):
        regret_in(buyer_of(repeated), table, "new")
    buyer = buyer_of(table, weights=name)
    assert regret_in(buyer, table, "new") == pytest.approx(regret_in(buyer, repeated, "new"))


def test_simulating_from_counts_is_pointed_out():
    with pytest.warns(pt.PalterWarning, match="'count' looks like counts"):
        pt.simulate(pd.concat([counted("count")] * 2), pt.NoisySpeaker(), 5)


@pytest.mark.parametrize(
    "columns",
    [
        {"photo_count": [2, 3, 8, 9] * 10, "price": np.arange(40) * 2.5},
        {"size": [1.5, 2.25, 3.5, 4.75], "good": GOOD[:4], "new": [True, True, False, False]},
        {"freq": [2.4, 3.1] * 20, "good": GOOD},
    ],
)
def test_other_columns_are_not_taken_for_counts(columns):
    assert list(pt.fit_prior(pd.DataFrame(columns)).features) == list(columns)


def test_the_command_line_gives_no_advice_in_python(tmp_path, capsys):
    log = pd.concat([counted("count")] * 2).assign(said_new=True)
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="always"):
        patch.chdir(tmp_path)
        assert main(["score", "log.csv", "--wants", "good"]) == 0
    said = capsys.readouterr().err
    assert "looks like counts" in said
    assert "weights=" not in said
