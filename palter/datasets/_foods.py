"""Foods, which ship with the package, and the claims that the law permits about them."""

from pathlib import Path

import pandas as pd

from palter.models.vocabulary import Claims

_CLAIMS = {
    "low energy": "energy <= 40",
    "low fat": "fat <= 3",
    "fat-free": "fat <= 0.5",
    "low saturated fat": "saturates <= 1.5 and 90 * saturates <= energy",
    "low sugars": "sugars <= 5",
    "sugars-free": "sugars <= 0.5",
    "low sodium": "sodium <= 120",
    "source of fibre": "fibre >= 3",
    "high fibre": "fibre >= 6",
    "source of protein": "4 * protein >= 0.12 * energy",
    "high protein": "4 * protein >= 0.2 * energy",
    "source of calcium": "calcium >= 120",
    "high calcium": "calcium >= 240",
    "source of iron": "iron >= 2.1",
    "high iron": "iron >= 4.2",
    "source of vitamin C": "vitamin_c >= 12",
    "high vitamin C": "vitamin_c >= 24",
}


def foods() -> pd.DataFrame:
    """4,740 foods by `name`, with their `group` and 11 nutrients in 100 g.

    `energy` is in kcal, and `sodium`, `calcium`, `iron` and `vitamin_c` are in mg. The rest are in
    grams. These are reference foods, and not a sample of what is sold. Drinks are left out.

    From the USDA National Nutrient Database for Standard Reference, release 21 (public domain).

    Example:
        >>> import palter as pt
        >>> pt.datasets.foods().shape
        (4740, 12)
    """
    return pd.read_csv(Path(__file__).with_name("foods.csv"), index_col="name")


def nutrition_claims() -> Claims:
    """17 nutrition claims that Regulation (EC) 1924/2006 permits, about the columns of `foods`.

    They are simplified: every food is taken for a solid, trans fat is left out, and fibre is not
    counted for each 100 kcal. A packet asserts claims and denies none, so give its speaker
    `banned=dict.fromkeys(claims, False)`.

    Example:
        >>> import palter as pt
        >>> pt.datasets.nutrition_claims().claims["low fat"]
        'fat <= 3'
    """
    return Claims(_CLAIMS)
