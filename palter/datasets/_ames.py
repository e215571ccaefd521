"""The Ames house sales, which ship with the package."""

from pathlib import Path

import pandas as pd


def ames() -> pd.DataFrame:
    """2,930 house sales in Ames, Iowa, with eight yes/no features.

    `large` is at least 1,500 square feet of living area, `many_bedrooms` at least 3,
    `many_bathrooms` at least 2 full ones, `big_garage` at least 2 cars, `fireplace` at least 1,
    `modern` built in 1980 or later, `big_lot` at least 10,000 square feet, and `quiet` away from
    main roads and railways.

    From De Cock (2011), Journal of Statistics Education 19(3), by way of the R package modeldata
    (MIT licence).

    Example:
        >>> import palter as pt
        >>> houses = pt.datasets.ames()
        >>> houses.shape
        (2930, 8)
    """
    return pd.read_csv(Path(__file__).with_name("ames.csv")).astype(bool)


def ames_sales() -> pd.DataFrame:
    """The same 2,930 sales as `ames`, in the same order, with 16 columns as they were recorded.

    `price` is in dollars, and areas are in square feet. `bathrooms` counts full ones. `frontage`,
    in feet, is empty in the 490 rows where the source has 0.

    From De Cock (2011), Journal of Statistics Education 19(3), by way of the R package modeldata
    (MIT licence).

    Example:
        >>> import palter as pt
        >>> sales = pt.datasets.ames_sales()
        >>> sales.shape, int(sales.isna().sum().sum())
        ((2930, 16), 490)
    """
    path = Path(__file__).with_name("ames_sales.csv")
    return pd.read_csv(path, true_values=["yes"], false_values=["no"])
