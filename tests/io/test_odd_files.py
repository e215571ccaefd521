"""Workbooks, Parquet and text files that other programs wrote."""

import datetime as dt
import io
import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import palter as pt


def read_workbook(folder, rows, changes=None):
    """Read a workbook after replacing each pattern of `changes` in its XML."""
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(folder / "book.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode()
            for pattern, text in (changes or {}).items():
                xml = re.sub(pattern, text, xml)
            new.writestr(name, xml)
    return pt.read_table(folder / "book.xlsx")


@pytest.mark.filterwarnings("error::DeprecationWarning:palter")
def test_escapes_dates_and_odd_styles(tmp_path):
    day = dt.datetime(2021, 3, 4)
    rows = [["roof", 2020, "sold"], ["flat_x000D_", 2, day], ["tile", 3, day]]
    table = read_workbook(tmp_path, rows, {"<patternFill[^>]*/>": ""})
    assert table.to_dict("list") == {"roof": ["flat", "tile"], "2020": [2, 3], "sold": [day, day]}


@pytest.mark.parametrize("flag", ['="1"', '="true"', " = 'true'"])
@pytest.mark.parametrize("stored", ["", "<v>0</v>"])
def test_uncomputed_formulas(tmp_path, flag, stored):
    changes = {'(?<=fullCalcOnLoad)="1"': flag, "<v ?/>|<v></v>": stored}
    with pytest.warns(pt.PalterWarning, match="'B2', 'B3' have no stored value"):
        table = read_workbook(tmp_path, [["a", "b"], [5, "=A2"], [6, "=A3"]], changes)
    assert table["b"].tolist() == ["=A2", "=A3"]


def test_a_computed_zero_is_a_value(tmp_path):
    changes = {'(?<=fullCalcOnLoad)="1"': '="false"', "<v ?/>|<v></v>": "<v>0</v>"}
    table = read_workbook(tmp_path, [["a", "b"], [5, "=A2-5"], [6, 4]], changes)
    assert table["b"].tolist() == [0, 4]


def test_a_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path):
    with pytest.raises(pt.TooLargeError):
        read_workbook(tmp_path, [["a", "b"], [5, 6]], {'r="B2"': 'r="XFD1000000"'})


def test_parquet_keeps_its_numbers(tmp_path):
    long = [2**60 + 1, None, 2**60 + 3]
    columns = {"key": pa.array(long), "x": pa.array([0.7, 0.1, 0.9], pa.float32())}
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    table = pt.read_table(tmp_path / "table.parquet")
    assert table["key"].dropna().tolist() == long[::2]
    assert pt.fit_prior(table[["x"]]).prob("x >= 0.7") == pytest.approx(2 / 3)


@pytest.mark.parametrize("before", [2, 300])
@pytest.mark.parametrize("row", ["Ford, red,7", "Ford, red, old, cheap,7"])
def test_a_row_with_too_many_cells_is_left_out(tmp_path, before, row):
    (tmp_path / "cars.csv").write_text("make,age\n" + "Kia,3\n" * before + f"{row}\nFiat,4\n")
    with pytest.warns(pt.PalterWarning, match=f"line {before + 2} has more cells.*left out"):
        table = pt.read_table(tmp_path / "cars.csv")
    assert table.to_dict("list") == {"make": ["Kia"] * before + ["Fiat"], "age": [3] * before + [4]}


@pytest.mark.parametrize("kind", ["str", "b", "e"])
def test_an_uncomputed_formula_of_any_type_is_no_empty_cell(tmp_path, kind):
    changes = {'<c r="B2".*?</c>': f'<c r="B2" t="{kind}"><f>A2</f></c>'}
    with pytest.warns(pt.PalterWarning, match="'B2' have no stored value"):
        table = read_workbook(tmp_path, [["a", "b"], [5, 1], [6, "x"]], changes)
    assert table["b"].tolist() == ["=A2", "x"]


def test_a_formula_that_came_to_no_text_is_an_empty_cell(tmp_path):
    changes = {
        '<c r="B2".*?</c>': '<c r="B2" t="str"><f>""</f><v></v></c>',
        'fullCalcOnLoad="1"': "",
    }
    table = read_workbook(tmp_path, [["a", "b"], [5, 1], [6, 7]], changes)
    assert table["b"].isna().tolist() == [True, False]


def test_arrow_columns_with_nan_and_views():
    sizes = [n / 2 for n in range(100)] + [float("nan")] * 20
    roofs = pa.array(["flat", "tile", "tile"] * 40, pa.string_view())
    frame = pa.table({"size": sizes, "roof": roofs}).to_pandas(types_mapper=pd.ArrowDtype)
    for table in (frame, pt.read_table(frame)):
        prior = pt.fit_prior(table, missing="allow")
        assert prior.prob("size >= 25") == pytest.approx(0.5, abs=0.02)
        assert prior.prob("roof == flat") == pytest.approx(1 / 3)
        assert "roof == flat" in list(pt.Claims.from_table(table))
        buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["roof == flat"], baseline=0.5))
        assert pt.rank_claims(buyer, table, ["size >= 25"], shuffles=0)["true_of"].item() == 50


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_a_compressed_table_is_called_so(tmp_path, ending):
    pd.DataFrame({"rooms": [2, 3]}).to_csv(path := tmp_path / f"homes.csv.{ending}")
    with pytest.raises(pt.FileError, match="is compressed"):
        pt.read_table(path)


def test_a_web_page_under_a_workbooks_name_is_refused(tmp_path):
    pd.DataFrame({"rooms": [2, 3]}).to_html(tmp_path / "export.xls")
    with pytest.raises(pt.FileError, match="is HTML"):
        pt.read_table(tmp_path / "export.xls")
