"""A table as people really save it reads like a clean one."""

import sys

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter.io import grids

CLEAN = pd.DataFrame(
    {
        "large": [True, False, True, False, True],
        "café": [False, False, True, True, False],
        "roof": ["flat", "tile", "flat", "flat", "tile"],
        "rooms": [1, 2, 3, 2, 1],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)


def spelled(yes, no):
    return TEXT.replace("True", yes).replace("False", no)


FILES = {
    "clean": TEXT.encode(),
    "yes and no": spelled("YES", "no").encode(),
    "letters": spelled("y", "N").encode(),
    "digits": spelled("1", "0").encode(),
    "decimals": spelled("1.00", "0.00").encode(),
    "spaces": TEXT.replace(",", " ,\u00a0 ").encode(),
    "one odd spelling": TEXT.replace("flat", "FLAT", 1).replace("True", "yes", 1).encode(),
    "full width and a full stop": TEXT.replace("2", "２", 1).replace("flat", "flat.", 1).encode(),
    "semicolons": ("sep=;\n" + TEXT.replace(",", ";")).encode(),
    "tabs in UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "pipes": TEXT.replace(",", "|").encode(),
    "a byte order mark": TEXT.encode("utf-8-sig"),
    "Windows": TEXT.replace("\n", "\r\n").encode(),
    "old Mac": TEXT.replace("\n", "\r").encode(),
    "quotes": CLEAN.to_csv(index=False, quoting=1).encode(),
    "blank rows": ("\n" + TEXT.replace("\n", "\n\n,,,\n")).encode(),
    "empty columns": "".join(f",{line},,\n" for line in TEXT.splitlines()).encode(),
    "a title": ("Houses, surveyed\nYear,2024\n\n" + TEXT).encode(),
    "a padded title": ("Houses,,,\n" + TEXT).encode(),
    "row numbers from pandas": CLEAN.to_csv().encode(),
    "row numbers from R's write.table": CLEAN.to_csv()[1:].encode(),
    "spaces from R's write.table": CLEAN.to_csv(sep=" ", quoting=2)[3:].encode(),
    "two files with byte order marks": TEXT.replace(
        "\nFalse,True", f"\n\ufeff{HEADER}\nFalse,True"
    ).encode("utf-8-sig"),
    "two files joined": TEXT.replace("\nFalse,True", f"\n{HEADER}\nFalse,True").encode(),
}


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return pt.read_table(path, **options)


def assert_clean(table):
    pd.testing.assert_frame_equal(table, CLEAN, check_dtype=False)
    assert pt.fit_prior(table) == pt.fit_prior(CLEAN)


@pytest.mark.parametrize("kind", FILES)
def test_text_files(tmp_path, kind):
    assert_clean(read(tmp_path, FILES[kind]))


def test_a_workbook_with_a_title_and_notes(tmp_path):
    path = tmp_path / "table.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["Surveyed in May"]}).to_excel(book, sheet_name="Notes", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Houses"
    assert_clean(pt.read_table(path))


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    path = tmp_path / "table.xlsx"
    with pd.ExcelWriter(path) as book:
        CLEAN[:2].to_excel(book, sheet_name="Old", index=False)
        CLEAN.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(pt.FileError, match="'Old', 'New'"):
        pt.read_table(path)
    assert_clean(pt.read_table(path, sheet="New"))


def test_parquet_and_its_missing_library(tmp_path, monkeypatch):
    CLEAN.to_parquet(tmp_path / "table")
    assert_clean(pt.read_table(tmp_path / "table"))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(pt.MissingExtraError, match="pip install pyarrow"):
        pt.read_table(tmp_path / "table")


def test_a_dataframe_is_cleaned_and_left_alone():
    messy = CLEAN.assign(large=[" Yes", "n", "TRUE", 0, 1]).rename(columns={"roof": " roof"})
    before = messy.copy()
    assert_clean(pt.read_table(messy))
    pd.testing.assert_frame_equal(messy, before)


def test_another_encoding_can_be_named(tmp_path):
    table = read(tmp_path, "дом,сад\n1,0\n0,1\n".encode("cp1251"), encoding="cp1251")
    assert list(table) == ["дом", "сад"]


def test_empty_cells_stay_empty(tmp_path):
    text = "a,b\nyes,\n\nN/A,no\n"
    assert read(tmp_path, text).isna().to_numpy().tolist() == [[False, True], [True, False]]
    assert len(read(tmp_path, text, keep_blank_rows=True)) == 3
    with pytest.raises(pt.InputError, match="empty cells in 'a'"):
        pt.fit_prior(read(tmp_path, text), missing="refuse")


@pytest.mark.parametrize(("cell", "message"), [("about 2", "mixes numbers"), ("#DIV/0!", "empty")])
def test_a_stray_cell_does_not_become_a_value(tmp_path, cell, message):
    with pytest.raises(pt.InputError, match=f"{message}.*row 20"):
        pt.fit_prior(read(tmp_path, "rooms\n" + "2\n3\n" * 10 + cell), missing="refuse")


def test_columns_that_are_not_features_are_named(tmp_path):
    table = CLEAN.assign(
        price=np.linspace(1, 2, 5), owner=list("vwxyz"), quiet=[*"yny", "yse", "n"]
    )
    table = read(tmp_path, table.assign(id=range(5)).to_csv(index=False))
    causes = "'price' looks continuous.*'owner' has another.*'yse'.*'id' looks like an id"
    with pytest.raises(pt.InputError, match=causes):
        pt.fit_prior(table, "table")
    assert pt.fit_prior(table, columns=list(CLEAN)) == pt.fit_prior(CLEAN)
    assert len(pt.fit_prior(table[["owner"]].astype("category")).features["owner"]) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        (BODY, "has no header"),
        ("a,a\n1,0\n", "Duplicate column 'a'"),
        ('a,b\n"1,0\n0,1\n', "Check its quotes"),
        (b"PK\x03\x04 cut short", "not a whole xlsx"),
        (b"PAR1 cut short", "not a whole Parquet"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        (bytes(range(256)) * 4, "not (a table|text)"),
    ],
)
def test_unusable_files(tmp_path, content, message):
    with pytest.raises(pt.PalterError, match=message):
        read(tmp_path, content)


def test_missing_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(pt.FileError, match="No such file"):
        pt.read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(grids, "MAX_BYTES", 10)
    with pytest.raises(pt.TooLargeError, match="the limit is 10"):
        read(tmp_path, TEXT)


@pytest.mark.parametrize("corner", [",", '"",', ""])
def test_row_names_become_the_index(tmp_path, corner):
    table = read(tmp_path, f"{corner}roof,wall\nOak,flat,brick\nElm,tile,wood\nAsh,flat,wood\n")
    assert table.to_dict() == {
        "roof": {"Oak": "flat", "Elm": "tile", "Ash": "flat"},
        "wall": {"Oak": "brick", "Elm": "wood", "Ash": "wood"},
    }


@pytest.mark.parametrize("rows", ["245,000,no\n180,500,yes\n", "12,5,no\n9,75,yes\n"])
def test_a_comma_within_each_first_number_gets_a_warning(tmp_path, rows):
    with pytest.warns(pt.PalterWarning, match="is one number, put quotes"):
        read(tmp_path, f"price,quiet\n{rows}")
    assert read(tmp_path, "price,quiet\n1,500,no\n2,300,yes\n")["price"].tolist() == [500, 300]


def test_row_numbers_can_be_asked_for(tmp_path):
    table = read(tmp_path, CLEAN.to_csv(), columns=["Unnamed: 0"])
    assert table["Unnamed: 0"].tolist() == list(range(5))


@pytest.mark.parametrize("names", ["N,F", "0,1", "1999,2000", "x,y"])
def test_names_may_look_like_values_of_another_kind(tmp_path, names):
    assert list(read(tmp_path, f"{names}\nyes,no\nno,no\n")) == names.split(",")


def test_numbers_above_numbers_need_the_header_named(tmp_path):
    text = "10,20\n2,3\n4,5\n"
    with pytest.raises(pt.FileError, match="header=1"):
        read(tmp_path, text)
    assert read(tmp_path, text, header=1).to_dict("list") == {"10": [2, 4], "20": [3, 5]}
    for header, message in [(0, "counts rows from 1"), (9, "no header at line 9")]:
        with pytest.raises(pt.PalterError, match=message):
            read(tmp_path, text, header=header)


def test_more_rows_of_header_are_pointed_out(tmp_path):
    text = f"{HEADER}\nIs it big?,Any café?,Which roof?,How many?\n{BODY}"
    with pytest.warns(pt.PalterWarning, match=r"header=\[1, 2\]"):
        read(tmp_path, text)
    assert_clean(read(tmp_path, text, header=[1, 2]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "Total,2,,9\n", "line 7 looks like a row of totals"),
        (TEXT + "Average (5):,2,,9\n", "line 7 looks like a row of totals"),
        (TEXT + "True,True,flat, leaky,2\n", "line 7 has more cells"),
        ("Size,Size,Style,\n" + TEXT, "Took line 2"),
        ('who,text\nAnn,"Wait\nBo,Why?\nAnn,Just wait"\nBo,No\n', "line 2 runs on to line 4"),
    ],
)
def test_doubtful_rows_are_pointed_out(tmp_path, text, message):
    with pytest.warns(pt.PalterWarning, match=message):
        read(tmp_path, text)


def test_a_header_that_does_nothing_is_pointed_out():
    with pytest.warns(pt.PalterWarning, match="header= has no effect"):
        pt.read_table(CLEAN, header=[1, 2])


def test_quotes_in_tab_separated_text(tmp_path):
    def texts(*cells):
        lines = "".join(f"Ann\t{cell}\n" for cell in cells)
        return pt.detection.read_messages(write(f"sender\ttext\n{lines}"))["text"].tolist()

    def write(text):
        (tmp_path / "talk.tsv").write_text(text)
        return tmp_path / "talk.tsv"

    assert texts('"Wait', "Why?", '"Go" he said') == ['"Wait', "Why?", '"Go" he said']
    assert texts('"Two\nlines"', "One") == ["Two\nlines", "One"]
    with pytest.warns(pt.PalterWarning, match="quotes are read as text"):
        assert texts('"Wait', "Why?", 'Go"') == ['"Wait', "Why?", 'Go"']


def test_a_stray_quote_that_meets_another_is_refused(tmp_path):
    with pytest.raises(pt.FileError, match="line 2 runs on to line 3"):
        read(tmp_path, 'who,text\nAnn,"Wait\nBo,He said "no" twice\n')


def test_a_misspelt_column_of_messages_is_pointed_out():
    with pytest.warns(pt.PalterWarning, match="'reciever' is not used"):
        pt.detection.read_messages(pd.DataFrame([{"sender": "A", "reciever": "B", "text": "Hi"}]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["Muñoz", "£", "€€", "it’s"])
def test_one_odd_character_late_in_a_file(tmp_path, word, encoding):
    text = "name,quiet\n" + "Smith,no\n" * 3000 + f"{word},yes\n"
    assert read(tmp_path, text.encode(encoding))["name"].iloc[-1] == word


def test_a_formula_that_was_never_computed_is_not_an_empty_cell(tmp_path):
    table = pd.DataFrame({"a": ["yes", "no"], "b": ["=A2", "no"]})
    table.to_excel(tmp_path / "table.xlsx", index=False, engine="openpyxl")
    with pytest.warns(pt.PalterWarning, match="'B2' have no stored value"):
        assert pt.read_table(tmp_path / "table.xlsx")["b"].tolist() == ["=A2", "no"]


def test_rows_that_equal_the_header_are_kept_where_its_names_are_values(tmp_path):
    text = "north,rent\nsouth,own\nsouth,rent\n" * 3
    with pytest.warns(pt.PalterWarning, match="'rent' is also a value.*header=1"):
        assert len(read(tmp_path, text)) == 8
    assert read(tmp_path, text, header=1)["north"].tolist().count("north") == 2


def test_years_above_small_numbers_are_names(tmp_path):
    assert read(tmp_path, "2020,2021\n2,1\n3,0\n").to_dict("list") == {
        "2020": [2, 3],
        "2021": [True, False],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour\nred\ncolour\nred\n", "line 3 is left out, as it repeats the header"),
        ("Where?,,Rent?\nNorth,South,Response\n" + "North,,rent\n,South,own\n" * 2, "header=.1, 2"),
        ("Q1,Q2\nWhere,Rent\n" + "north,rent\nsouth,own\n" * 6, "header=.1, 2"),
        (TEXT + "Source: a survey\n", "line 7 looks like a note"),
        (f"```csv\n{TEXT}```\n", "line 8 looks like a note"),
        ("colour\nred\nblue\nred\n\nSource: a survey\n", "line 6 looks like a note"),
        ("# Exported today\n# by Jo\nquiet\nyes\nno\n", "Took line 3"),
        ('who,text\nA,"Trust me\nB,Why, though?\nA,fox"\nB,No\n', "line 2 runs on to line 4"),
        ('colour\n"red\nblue\nred"\nblue\n', "line 2 runs on to line 4"),
    ],
)
def test_no_row_is_gained_or_lost_in_silence(tmp_path, text, message):
    with pytest.warns(pt.PalterWarning, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1, "b": 2}]', "is JSON"),
        ('// today\n{"a": 1}', "is JSON"),
        ("a,b\nx,y\0\n", "line 2 has a NUL"),
    ],
)
def test_a_file_that_is_no_table_is_named(tmp_path, text, message):
    with pytest.raises(pt.FileError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"), [("", "holds no messages"), ('// today\n{"text": "Hi"}', "Line 1")]
)
def test_a_damaged_json_file_of_messages_is_not_read_as_a_table(tmp_path, text, message):
    (tmp_path / "talk.jsonl").write_text(text)
    with pytest.raises(pt.FileError, match=message):
        pt.detection.read_messages(tmp_path / "talk.jsonl")


@pytest.mark.parametrize("before", [1, 3000])
@pytest.mark.parametrize("word", ["Muñoz", "£", "€€", "it’s", "Åre", "Größe"])
def test_windows_text_is_read_and_shown(tmp_path, word, before):
    text = "name,quiet\n" + "Smith,no\n" * before + f"{word},yes\n"
    with pytest.warns(pt.PalterWarning, match=f"encoding.*Windows-1252, which gives '{word}'"):
        assert read(tmp_path, text.encode("cp1252"))["name"].iloc[-1] == word


@pytest.mark.parametrize(
    ("encoding", "name", "towns"),
    [
        ("cp1251", "страна", ["Россия", "Сербия"]),
        ("koi8-r", "страна", ["Россия", "Сербия"]),
        ("cp1253", "πόλη", ["Αθήνα", "Πάτρα"]),
        ("cp932", "都市", ["東京", "大阪"]),
        ("gbk", "城市", ["北京", "上海"]),
    ],
)
def test_other_scripts_are_read_and_shown(tmp_path, encoding, name, towns):
    text = f"{name},n\n{towns[0]},5\n{towns[1]},7\n"
    with pytest.warns(pt.PalterWarning, match=f"encoding.*gives '{name}'"):
        assert read(tmp_path, text.encode(encoding))[name].tolist() == towns


@pytest.mark.parametrize(
    "cells",
    [
        ("310", "4200", "95"),
        ("2011", "2015", "2009"),
        ("8 kg", "12 kg", "9 kg"),
        ("2021-03-04", "2020-11-30", "2022-01-09"),
    ],
)
def test_one_column_of_values_shows_that_the_header_is_missing(tmp_path, cells):
    text = "oak,table,{}\npine,shelf,{}\nash,stool,{}\n".format(*cells)
    with pytest.raises(pt.FileError, match="no header: line 1"):
        read(tmp_path, text)
    assert len(read(tmp_path, text, header=1)) == 2


def test_a_year_above_amounts_is_a_name(tmp_path):
    assert list(read(tmp_path, "land,code,2020\nPeru,PE,3310\nChad,TD,1640\n"))[-1] == "2020"


@pytest.mark.parametrize("mark", ["Not Available", "not rated", "Unknown", "n.a.", "..", "TBD"])
@pytest.mark.parametrize("form", ["{}", "{} stars", "${}"])
def test_words_for_no_number_are_empty_cells(tmp_path, mark, form):
    cells = [form.format(n) for n in (2, 3, 4, 5)] * 3 + [mark] * 5
    given = pd.DataFrame({"rating": cells, "roof": [*["flat", "tile"] * 8, mark]})
    table = read(tmp_path, given.to_csv(index=False))
    assert table["roof"].notna().all()
    assert table["rating"].mean() == 3.5
    if form != "${}":
        prior = pt.fit_prior(given[["rating"]], "rows", missing="allow")
        assert prior.prob(f"rating == {cells[0]}") == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("form", ["{} kg", "${}", "EUR {}"])
def test_other_words_among_amounts_are_named(form):
    many = [form.format(n) for n in range(20, 40)] * 3
    with pytest.raises(pt.InputError, match=r"mixes numbers with 'ask us' \(row 60\)"):
        pt.fit_prior(pd.DataFrame({"cost": [*many, "ask us"]}))
    with pytest.warns(pt.PalterWarning, match="'ask us' among numbers"):
        pt.fit_prior(pd.DataFrame({"cost": [*many[:4], "ask us"] * 5}))


def test_a_row_of_units_in_a_short_table_is_pointed_out(tmp_path):
    with pytest.warns(pt.PalterWarning, match="line 2 looks like more of the header"):
        read(tmp_path, "wood,cost\n,$\noak,31\nash,42\nelm,95\n")


def test_a_markdown_table_reads_like_a_clean_one(tmp_path):
    found = read(tmp_path, "| wood | cost |\n|:-----|---:|\n| oak | 31 |\n| ash | 42 |\n")
    assert found.to_dict("list") == {"wood": ["oak", "ash"], "cost": [31, 42]}


@pytest.mark.parametrize("units", [("mW", "MW"), ("Mb", "MB")])
def test_units_that_differ_by_a_capital_are_not_one(tmp_path, units):
    cells = [f"{n} {units[n % 2]}" for n in range(3, 9)]
    with pytest.warns(pt.PalterWarning, match="mixes the units"):
        found = read(tmp_path, "\n".join(["name,size", *(f"x{c[0]},{c}" for c in cells)]))
    assert found["size"].tolist() == cells
    assert read(tmp_path, "name,mass\na,3 KG\nb,4 kg\n")["mass"].tolist() == [3, 4]
