"""People negotiating over books, hats and balls."""

import re
from typing import Any

import pandas as pd

from palter.datasets._download import fetch


def deal_or_no_deal() -> pd.DataFrame:
    """A row for each human negotiation. Player 1 is the one who spoke first.

    `counts`, `values_1` and `values_2` are (book, hat, ball), and `turns` holds (player, text).
    `outcome` is "agreed", "no_agreement", "disconnected", or "illegal_split" if the players'
    selections did not match. `split` is player 1's share, and the points are 0 without a deal.

    From Lewis et al. (2017), under CC BY-NC 4.0, which rules out commercial use. The file is
    downloaded on first use, or read from the folder `PALTER_DATA`.

    Example:
        >>> import palter as pt
        >>> games = pt.datasets.deal_or_no_deal()
        >>> games["outcome"].value_counts().idxmax()
        'agreed'
    """
    rows: list[dict[str, Any]] = []
    unpaired = None  # the file has each side's view, on neighbouring lines; some have only one
    lines = fetch("deal_or_no_deal", "src/data/negotiate/data.txt").read_text("utf-8").splitlines()
    for side, row in map(_read, lines):
        key = [row[name] for name in ("counts", "values_1", "values_2", "turns")]
        if unpaired == (3 - side, key):
            unpaired = None
            if row["outcome"] != "illegal_split":  # the other side may have chosen no deal
                rows[-1] = row
        else:
            unpaired = side, key
            rows.append(row)
    return pd.DataFrame(rows).rename_axis("dialogue")


def _read(line: str) -> tuple[int, dict[str, Any]]:
    """Parse one line of the file: which player's view of the game it is, and the game's row."""
    words = line.split()
    counts, own, other = (tuple(map(int, w)) for w in (words[0:6:2], words[1:6:2], words[-5::2]))
    talk, _, ending = " ".join(words[6:-6]).partition("<selection>")
    side = 1 if talk.startswith("YOU:") else 2
    lines = re.findall(r"(YOU|THEM):(.*?)<eos>", talk)
    turns = tuple((side if who == "YOU" else 3 - side, text.strip()) for who, text in lines)
    values = (own, other) if side == 1 else (other, own)
    taken = [int(n) for n in re.findall(r"item\d=(\d+)", ending)]
    split, points = None, [0, 0]
    if not taken:
        outcome = "disconnected" if "disconnect" in ending else "no_agreement"
    elif ending.endswith("disagree"):
        outcome = "illegal_split"
    else:
        outcome, left = "agreed", [n - mine for n, mine in zip(counts, taken, strict=True)]
        shares = (taken, left) if side == 1 else (left, taken)
        split = tuple(shares[0])
        points = [sum(map(int.__mul__, *each)) for each in zip(shares, values, strict=True)]
    row = {"counts": counts, "values_1": values[0], "values_2": values[1], "turns": turns}
    ended = {"outcome": outcome, "split": split, "points_1": points[0], "points_2": points[1]}
    return side, row | ended
