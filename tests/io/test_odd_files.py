"""Workbooks, Parquet and text files that other programs wrote."""

import datetime as dt
import io
import re
import zipfile

import openpyxl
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
