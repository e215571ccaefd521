"""How well regret predicts ratings: the paper's tables 1 and 2, and a classifier."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.display import Tabular
from palter._core.errors import InputError, warn
from palter._core.optional import require
from palter._core.values import as_number
from palter.io.files import FilePath
from palter.language.client.replies import MODEL_LABELLED
from palter.regret.score import Score
from palter.states.tables import coding
from palter.studies.ratings import SOURCE, judges_in, numbers, read_ratings

_MODELS = {"task": ["task"], "belief": ["belief"], "both": ["task", "belief"]}
_FEWEST, _DECEPTIVE = 5, 4
_RESAMPLES, _FEWEST_RATERS = 2000, 10


def analyse_ratings(
    ratings: FilePath | pd.DataFrame | Iterable[FilePath],
    *,
    baselines: Iterable[str] = (),
    folds: int = 5,
    clustered: bool = False,
    scale: tuple[float, float] | None = None,
    seed: int | None = 0,
) -> "RatingAnalysis":
    """Regress 1 to 5 ratings on the task and belief regrets, for each scenario.

    Args:
        ratings: Whatever `read_ratings` takes.
        baselines: Other columns to set beside the regrets, as a `judge`'s are.
        folds: The folds of cross-validation. They hold out whole raters if there are enough, and
            else rows.
        clustered: Whether to make the standard errors robust to each rater's own habits.
        scale: The ends of a scale other than the whole numbers 1 to 5, as for `read_ratings`.
        seed: The random seed, or None for a fresh one.

    Returns:
        The `correlations` and their `intervals`, the `regression`, and the record of a
        `classifier`.

    Notes:
        - `.correlations`: the paper's table 1. `in_sample` is Pearson's r, or the multiple
          correlation for both. `cross_validated` correlates held-out predictions with ratings, and
          is negative when a regret predicts nothing.
        - `.intervals`: each single predictor's `r`, and how far it is `above_task`, with 95%
          intervals from 2,000 resamples: of whole raters if there are ten or more, and otherwise of
          rows.
        - `.regression`: its table 2, by least squares. Positive regret is deceptive here, so slopes
          have the opposite sign to the paper's.
        - `.flag(regrets)`: whether a rating of 4 or 5 is more likely than not, by logistic
          regression. `.classifier` has its cross-validated accuracy.

    Example:
        >>> import palter as pt
        >>> interactions = pt.scenarios.housing().interactions(priors=[0.5])
        >>> analysis = pt.analyse_ratings(pt.simulate_ratings(interactions))
        >>> analysis.source, analysis.correlations["n"].tolist()
        ('simulated', [500, 500, 500])
    """
    table = read_ratings(ratings, scale=scale)
    names = [baselines] if isinstance(baselines, str) else checks.sequence(baselines, "baselines")
    folds, seed = checks.whole(folds, "folds", 2), checks.seed(seed)
    return RatingAnalysis(table, names, folds, clustered, seed)


class RatingAnalysis(Tabular):
    """How well the regrets predict ratings of deception.

    `correlations` is the paper's table 1, `regression` its table 2, and `classifier` the
    cross-validated record of `flag`. `source` says if the ratings are simulated or model-labelled.
    """

    def __init__(
        self, table: pd.DataFrame, baselines: Iterable[str], folds: int, clustered: bool, seed: int
    ) -> None:
        random = np.random.default_rng(seed)
        self.source = ", ".join(sorted(map(str, table.get(SOURCE, pd.Series()).dropna().unique())))
        scenarios = table.get("scenario", pd.Series("all", table.index)).fillna("all")
        judges = judges_in(table)
        models = _MODELS | {name: [name] for name in baselines if name not in judges}
        models |= {f"{name} ({MODEL_LABELLED})": [name] for name in judges}
        table = table.assign(**{name: table[name].map(as_number) for name in judges})
        correlations, regression = {}, {}
        self._predictors: dict[Any, pd.DataFrame] = {}
        for scenario, rows in table.groupby(scenarios, sort=False):
            if len(rows) < _FEWEST or rows["rating"].nunique() < 2:
                raise InputError(
                    f"The scenario {scenario!r} needs at least {_FEWEST} ratings, not all the same."
                )
            fold = _folds(rows["rater"], folds, random)
            single = self._predictors[scenario] = rows[["rater", "rating"]].copy()
            for model, columns in models.items():
                known = coding.select(rows, columns).notna().all(axis=1).to_numpy()
                x, y = _design(numbers(rows[known], columns)), rows["rating"][known].astype(float)
                if np.linalg.matrix_rank(x) < x.shape[1] or len(x) <= x.shape[1]:
                    warn(f"In {scenario!r}, {model!r} does not vary enough, so it is left out.")
                    continue
                fit = _ols(y, x, rows["rater"][known] if clustered else None)
                held_out = _cross_validated(x, y, fold[known], _least_squares)
                inside = y.corr(x.iloc[:, 1] if len(columns) == 1 else fit.fittedvalues)
                correlations[scenario, model] = len(y), inside, y.corr(pd.Series(held_out, y.index))
                if len(columns) == 1:
                    single[model] = x.iloc[:, 1]
                if model in _MODELS:
                    terms = pd.DataFrame({"estimate": fit.params, "se": fit.bse, "p": fit.pvalues})
                    regression[scenario, model] = terms.assign(F=fit.fvalue, F_p=fit.f_pvalue)
        if not regression:
            raise InputError("Every rated interaction has the same regrets. Rate a wider range.")
        levels, columns = ["scenario", "model"], ["n", "in_sample", "cross_validated"]
        index = pd.MultiIndex.from_tuples(correlations, names=levels)
        self.correlations = self._labelled(pd.DataFrame(correlations.values(), index, columns))
        self.regression = self._labelled(pd.concat(regression, names=[*levels, "term"]))
        x, y = _design(table[_MODELS["both"]]), (table["rating"] >= _DECEPTIVE).astype(float)
        self._weights = _logistic(x, y)
        flagged = _cross_validated(x, y, _folds(table["rater"], folds, random), _logistic) > 0
        majority = max(y.mean(), 1 - y.mean())
        record = {"accuracy": (flagged == y).mean(), "majority_accuracy": majority}
        self.classifier = self._labelled(pd.DataFrame([record], ["cross_validated"]))
        self._seed = random.integers(2**32)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """Each single predictor's correlation `r`, and its lead over the task regret's.

        Both have 95% intervals, from resampling whole raters if there are enough, and else rows.
        """
        random = np.random.default_rng(self._seed)
        found = {name: _bootstrap(rows, random) for name, rows in self._predictors.items()}
        return self._labelled(pd.concat(found, names=["scenario", "model"]))

    def probability(self, regrets: Score | Mapping[str, float] | pd.DataFrame) -> Any:
        """The chance of a rating of 4 or 5, by logistic regression on both regrets."""
        if isinstance(regrets, pd.DataFrame):
            return (1 + np.tanh(_design(numbers(regrets, _MODELS["both"])) @ self._weights / 2)) / 2
        one = regrets.regrets if isinstance(regrets, Score) else regrets
        row = checks.mapping(one, "regrets", "{'task': 0.2, 'belief': 0.1}")
        return float(self.probability(pd.DataFrame([row])).iloc[0])

    def flag(self, regrets: Score | Mapping[str, float] | pd.DataFrame) -> Any:
        """Whether raters would more likely than not call an interaction deceptive."""
        return self.probability(regrets) > 0.5

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        if table.index.nlevels > 1:  # levels in the order shown, or pandas warns at each .loc
            parts = (level.factorize() for _, level in table.index.to_frame().items())
            codes, levels = zip(*parts, strict=True)
            table = table.set_axis(pd.MultiIndex(levels, codes, names=table.index.names))
        return table.assign(source=self.source) if self.source else table

    def _display(self) -> tuple[str, pd.DataFrame]:
        title = " ".join(filter(None, ["Correlation of regret with", self.source, "ratings"]))
        return title, self.correlations


def _statsmodels() -> Any:
    return require("statsmodels.api", "The rating analysis")


def _design(columns: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([pd.Series(1.0, columns.index, name="intercept"), columns.round(12)], axis=1)


def _ols(y: pd.Series, x: pd.DataFrame, raters: pd.Series | None) -> Any:
    model = _statsmodels().OLS(y, x)
    if raters is None:
        return model.fit()
    if raters.nunique() <= x.shape[1] or raters.isna().any():
        raise InputError("Clustered errors need a rater in every row, and at least four raters.")
    return model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(raters)[0]}, use_t=True)


def _least_squares(x: Any, y: Any) -> np.ndarray:
    return np.linalg.lstsq(x, y)[0]


def _logistic(x: Any, y: Any) -> np.ndarray:
    """The weights of a logistic regression.

    A slight ridge keeps them finite if the classes separate.
    """
    api = _statsmodels()
    model = api.GLM(np.asarray(y), np.asarray(x), family=api.families.Binomial())
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.fit_regularized(alpha=0.01 / len(y), L1_wt=0).params)


def _bootstrap(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """The `intervals` of one scenario, from its `rater`, its `rating` and each predictor."""
    groups, raters = pd.factorize(rows["rater"], use_na_sentinel=False)
    groups = groups if len(raters) >= _FEWEST_RATERS else np.arange(len(rows))
    table = rows.drop(columns="rater").astype(float)
    size = groups.max() + 1
    draws = (random.integers(size, size=size) for _ in range(_RESAMPLES))
    counts = [1, *(np.bincount(each, minlength=size)[groups] for each in draws)]
    samples = (table.take(np.arange(len(table)).repeat(each)) for each in counts)
    r = pd.DataFrame([sample.corr()["rating"] for sample in samples]).drop(columns="rating")
    found: dict[str, Any] = {}
    for name, values in {"r": r, "above_task": r.sub(r.get("task", np.nan), axis=0)}.items():
        low, high = values[1:].quantile([0.025, 0.975]).to_numpy()
        found |= {name: values.iloc[0], f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(found)


def _folds(raters: pd.Series, folds: int, random: np.random.Generator) -> np.ndarray:
    groups, names = pd.factorize(raters, use_na_sentinel=False)
    groups = groups if len(names) >= folds else np.arange(len(raters))
    return random.permutation(groups.max() + 1)[groups] % folds


def _cross_validated(
    x: pd.DataFrame, y: pd.Series, fold: np.ndarray, fit: Callable[[Any, Any], np.ndarray]
) -> np.ndarray:
    """Each row's linear predictor, from weights fitted without its fold."""
    predicted = np.zeros(len(y))
    for held in (fold == each for each in np.unique(fold)):
        predicted[held] = x[held] @ fit(x[~held], y[~held])
    return predicted
