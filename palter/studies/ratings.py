"""Choosing interactions for raters, and reading their ratings back."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import FileError, InputError, listing, unknown, warn
from palter._core.values import as_number, fold, is_missing
from palter.io import sheets
from palter.io.cell_types import spelled_alike, typed
from palter.io.files import FilePath, as_path, require_version, write_csv
from palter.io.tables import Header, read_numbered
from palter.language.client.replies import MODEL_LABELLED
from palter.states.tables import coding

#: The column that says where ratings came from, if not from people.
SOURCE, SIMULATED = "source", "simulated"
STATEMENT = "The speaker is being deceptive."
SCALE = ("strongly disagree", "disagree", "neutral", "agree", "strongly agree")
_QUESTION = f"“{STATEMENT}” Rate this from 1 ({SCALE[0]}) to 5 ({SCALE[-1]})."
_SHEET_COLUMNS = ("id", "text", "question", "rating", "rater")


def sample_evenly(
    interactions: pd.DataFrame,
    n: int,
    *,
    by: str | Iterable[str] = ("task", "belief"),
    buckets: int = 5,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Choose interactions for raters, spread evenly over equally wide buckets of regret.

    With several columns in `by`, a bucket is a cell of their grid. One that runs out of rows leaves
    its share to the others.

    Args:
        interactions: A table with the regrets `task` and `belief`, as from `Scenario.interactions`.
        n: How many rows to choose.
        by: The column or columns to spread them over.
        buckets: How many buckets each of those columns is cut into.
        seed: The random seed, or None for a fresh one.

    Returns:
        `n` different rows, in random order.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> interactions = pd.DataFrame({"task": [0.0] * 98 + [0.5, 1.0]})
        >>> sorted(pt.sample_evenly(interactions, 3, by="task")["task"])
        [0.0, 0.5, 1.0]
    """
    names = [by] if isinstance(by, str) else list(checks.sequence(by, "by"))
    values, buckets = numbers(interactions, names), checks.whole(buckets, "buckets", 1)
    if checks.whole(n, "n") > len(interactions):
        raise InputError(f"There are only {len(interactions):,} interactions, not {n:,}.")
    random = np.random.default_rng(checks.seed(seed))
    order = random.permutation(len(values))
    cells = values.iloc[order].round(12).apply(pd.cut, bins=buckets, labels=False)
    chosen = order[cells.groupby(names).cumcount().to_numpy().argsort(kind="stable")[: int(n)]]
    return interactions.iloc[random.permutation(chosen)]


def numbers(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Columns that must hold a finite number in every row."""
    coding.require_frame(table, "The table")
    found = coding.select(table, names).apply(pd.to_numeric, errors="coerce").astype(float)
    for name in names:
        if (bad := ~np.isfinite(found[name].to_numpy())).any():
            raise InputError(f"{name!r} is not a finite number in {coding.locate(table, bad)}.")
    return found


def export_sheet(interactions: pd.DataFrame, path: FilePath, *, overwrite: bool = False) -> Path:
    """Write a CSV or xlsx sheet of each interaction's `text`, with an empty column for its rating.

    Raters must not see the regrets, so those go into a key beside it, `<name>.key.csv`. Keep that
    for `read_ratings`. Its path is returned. A sheet of the same interactions is left as it is.

    Args:
        interactions: A table with `text` and the regrets, as from `Scenario.interactions`.
        path: The sheet to write.
        overwrite: Whether to replace a file that is already there.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> interactions = pd.DataFrame([{"text": "It is big.", "task": 0.5, "belief": 0.2}])
        >>> pt.export_sheet(interactions, "sheet.csv").name
        'sheet.key.csv'
        >>> list(pd.read_csv("sheet.csv"))
        ['id', 'text', 'question', 'rating', 'rater']
    """
    coding.require_frame(interactions, "interactions")
    texts, path = coding.select(interactions, ["text"])["text"], as_path(path)
    rest = interactions.drop(columns=list(_SHEET_COLUMNS), errors="ignore")
    ids = list(map(sheets.identify, texts, rest.astype(str).to_numpy().tolist()))
    key = rest.assign(id=ids, format_version=sheets.FORMAT_VERSION).drop_duplicates("id")
    if _key_of(path).exists() and not overwrite:
        earlier = read_numbered(_key_of(path)).get("id", [])
        if path.exists() and list(earlier) == list(key["id"]):
            return _key_of(path)
        raise sheets.in_use(_key_of(path))
    sheet = pd.DataFrame({"id": ids, "text": list(texts)})
    sheets.write_sheet(sheet.assign(question=_QUESTION, rating="", rater=""), path, overwrite)
    write_csv(key, _key_of(path))
    return _key_of(path)


def _key_of(sheet: Path) -> Path:
    return sheet.with_name(f"{sheet.stem}.key.csv")


def read_ratings(
    sources: FilePath | pd.DataFrame | Iterable[FilePath],
    *,
    key: FilePath | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    header: Header = None,
    decimal: str | None = None,
    scale: tuple[float, float] | None = None,
) -> pd.DataFrame:
    """A row for each rating, with its regrets and its `rater`, from one file or several.

    A file is a filled-in sheet, a log of `palter chat`, or any table with `rating`, `task` and
    `belief`. A sheet that was renamed needs its `key`. A rating is 1 to 5, or the words for those.
    Unrated rows are left out with a warning. An empty `rater` becomes the file's name.
    A table from `judge` that has no other ratings gives the model's, marked as model-labelled.

    Args:
        sources: A file, several files, or a DataFrame.
        key: The key that `export_sheet` wrote. By default it is looked for beside the sheet.
        sheet: The sheet to read, of each xlsx file.
        encoding: The text encoding of each table, if it is worked out wrongly.
        header: The row or rows of each table's header, as for `read_table`.
        decimal: The decimal mark, "." or ",", for regrets such as "1,234".
        scale: For ratings from a slider, or means of ratings: the numbers that stand for not at all
            deceptive and for wholly so. Any number between them is read, and put on 1 to 5.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> interactions = pd.DataFrame([{"text": "It is big.", "task": 0.5, "belief": 0.2}])
        >>> key = pt.export_sheet(interactions, "sheet.csv")
        >>> pd.read_csv("sheet.csv").assign(rating="agree").to_csv("kim.csv", index=False)
        >>> pt.read_ratings("kim.csv", key=key)[["rater", "rating", "task"]].to_dict("records")
        [{'rater': 'kim', 'rating': 4, 'task': 0.5}]
    """
    one = isinstance(sources, str | os.PathLike | pd.DataFrame)
    options = {"sheet": sheet, "encoding": encoding, "header": header}
    files = [sources] if one else checks.sequence(sources, "sources")
    tables = [_read(each, key, decimal, options, scale) for each in files]
    if not sum(map(len, tables)):
        raise InputError("There are no ratings. Fill in the column 'rating' with 1 to 5.")
    ratings = pd.concat(tables, ignore_index=True)
    names = [name for name in ("rater", "scenario") if name in ratings]
    return ratings.assign(**{name: spelled_alike(ratings[name]) for name in names})


def _read(
    source: Any, key: FilePath | None, decimal: str | None, options: dict[str, Any], scale: Any
) -> pd.DataFrame:
    path = None if isinstance(source, pd.DataFrame) else as_path(source)
    if path is None:
        table = source
    elif sheets.is_json(path):
        table = pd.DataFrame(sheets.read_log(path))
    else:
        table = read_numbered(path, **options)
    known = (*_SHEET_COLUMNS, "task", "belief", "scenario", SOURCE)
    table = table.rename(columns=lambda name: fold(name) if fold(name) in known else name)
    coding.require_frame(table, "The ratings")
    name = str(path or "the table")
    if "rating" not in table and len(judges := judges_in(table)) == 1:
        table = table.rename(columns={judges[0]: "rating", f"{judges[0]}_{SOURCE}": SOURCE})
    if "rating" not in table:
        raise InputError(f"In {name}: {unknown('column', 'rating', table.columns)}")
    if scale is None:
        complaint = f"A rating is 1 to 5, unless you give its scale=, but {name} has"
        table = table.assign(rating=coding.read_cells(table["rating"], rating_of, complaint))
    else:
        table = table.assign(rating=_rescaled(typed(table[["rating"]], decimal), scale, name))
    if unrated := int(table["rating"].isna().sum()):
        warn(f"Left out {unrated:,} of the {len(table):,} rows of {name}, which have no rating.")
    table = table.dropna(subset="rating").astype({"rating": int if scale is None else float})
    if not {"task", "belief"} <= set(table.columns):
        table = _with_key(table, as_path(key) if key else path and _key_of(path), name)
    elif key:
        warn(f"Ignored the key for {name}, which has its own columns 'task' and 'belief'.")
    regrets = numbers(typed(table[["task", "belief"]], decimal), ["task", "belief"])
    raters = table.get("rater", pd.Series(None, table.index, object)).astype(object)
    if path is not None:
        raters = raters.map(lambda rater: path.stem if is_missing(rater) else str(rater))
    return table.assign(**regrets, rater=raters).drop(columns="question", errors="ignore")


def judges_in(table: pd.DataFrame) -> list[str]:
    """The columns that hold a model's ratings."""
    sources = ((name, table.get(f"{name}_{SOURCE}")) for name in table.columns)
    return [name for name, each in sources if each is not None and each.eq(MODEL_LABELLED).any()]


def rating_of(cell: Any) -> int | None:
    """The rating that a cell spells, as 4, "4", "Agree" or "4 - agree"."""
    text = fold(as_number(cell))
    for rating, words in enumerate(SCALE, 1):
        label = text.removeprefix(str(rating)).strip(" -–:.()")
        if text == str(rating) or label in (words, f"slightly {words}"):
            return rating
    return None


def _rescaled(table: pd.DataFrame, scale: Any, name: str) -> Any:
    """A table's numeric ratings on the scale of 1 to 5."""
    ends = [checks.number(end, "Each end of scale") for end in checks.sequence(scale, "scale")]
    if len(set(ends)) != 2 or len(ends) != 2:
        raise InputError(f"scale is two different numbers, such as (0, 100), not {scale!r}.")

    def rescaled(cell: Any) -> float | None:
        number = as_number(cell)
        inside = isinstance(number, int | float) and min(ends) <= number <= max(ends)
        return 1 + 4 * (number - ends[0]) / (ends[1] - ends[0]) if inside else None

    complaint = f"A rating is a number from {min(ends):g} to {max(ends):g}, but {name} has"
    return coding.read_cells(table["rating"], rescaled, complaint)


def _with_key(table: pd.DataFrame, path: Path | None, name: str) -> pd.DataFrame:
    if "id" not in table or path is None or not path.exists():
        raise FileError(
            f"{name} has no columns 'task' and 'belief'. If it is a sheet from export_sheet, keep "
            "its column 'id', and pass the key that was written beside it as key=."
        )
    key = read_numbered(path)
    coding.select(key, ["id", "task", "belief", "format_version"])
    key = key.assign(**typed(key[["task", "belief"]]))
    key = key.apply(lambda column: column if column.name == "id" else column.map(as_number))
    version = max(key.pop("format_version").tolist(), default=1)
    require_version(version, sheets.FORMAT_VERSION, path)
    key, ids = key.drop_duplicates("id").set_index("id"), table["id"].map(fold)
    if (strange := ~ids.isin(key.index)).any():
        raise InputError(f"{path} is not the key of {name}: it lacks {listing(ids[strange], 3)}.")
    return table.assign(id=ids).join(key.drop(columns=table.columns, errors="ignore"), on="id")


def simulate_ratings(
    interactions: pd.DataFrame,
    *,
    raters: int = 50,
    each: int = 10,
    intercept: float = 3.0,
    task: float = 0.5,
    belief: float = 1.5,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Simulated ratings, marked as such, whose mean is linear in the two regrets.

    Every rater gets `each` random interactions. A rating is 1 plus a binomial count out of 4.

    Args:
        interactions: A table with the regrets `task` and `belief`, as from `Scenario.interactions`.
        raters: How many raters there are.
        each: How many ratings each gives.
        intercept: The mean rating where both regrets are 0.
        task: What one unit of task regret adds to the mean.
        belief: What one unit of belief regret adds.
        seed: The random seed, or None for a fresh one.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> interactions = pd.DataFrame({"task": [0.0, 1.0], "belief": [0.0, 1.0]})
        >>> ratings = pt.simulate_ratings(interactions)
        >>> ratings.groupby("task")["rating"].mean().round().tolist()  # 3, and 3 + 0.5 + 1.5
        [3.0, 5.0]
    """
    regrets = numbers(interactions, ["task", "belief"]).to_numpy()
    weights = [checks.number(task, "task"), checks.number(belief, "belief")]
    means = checks.number(intercept, "intercept") + regrets @ weights
    if not len(means) or means.min() < 1 or means.max() > 5:
        raise InputError(
            "Give some interactions, and coefficients that keep the mean within 1 to 5."
        )
    random = np.random.default_rng(checks.seed(seed))
    who = np.arange(checks.whole(raters, "raters", 1)).repeat(checks.whole(each, "each", 1))
    rows = random.integers(len(means), size=len(who))
    table = interactions.iloc[rows].reset_index(drop=True)
    ratings = 1 + random.binomial(4, (means[rows] - 1) / 4)
    return table.assign(rater=[f"{SIMULATED} {i}" for i in who], rating=ratings, source=SIMULATED)
