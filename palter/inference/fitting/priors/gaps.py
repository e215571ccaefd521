"""Filling a table's empty cells from similar rows, by predictive mean matching on ranks.

A regression on the other columns gives each row a predicted rank, and a gap takes the values of the
rows whose predictions are nearest to its own (Little, 1988). Columns with gaps take turns, each
using the others' latest values, so cells that are empty together still agree with each other.
"""

import numpy as np
import torch

from palter._core.tensors import distinct_rows, first_of
from palter.states.features import OMITTED, Feature, FeatureSpace, Ordered

#: How many cases give their values to each gap. In a small table, it is a tenth of them.
_DONORS = 10
#: Rows with gaps are split into a piece for each donor, within these bounds on all the pieces.
_PIECES = 1000, 50_000
#: The most predictors of one column, and the most values of a category that may be predictors.
_PREDICTORS = 40
#: How many turns each column takes, if several have gaps.
_TURNS = 3


def filled_rows(
    space: FeatureSpace, codes: np.ndarray, weights: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Complete rows in place of `[row, feature]` codes.

    A row's weight is shared among its fillings. A column with no value at all stays empty.

    Returns:
        The `[row, feature]` codes, their weights, the table's row that each came from, and the
        table's row that gave each cell of the columns that had gaps.
    """
    weights = np.ones(len(codes)) if weights is None else weights
    cases = weights / min(1.0, weights.mean())
    gappy = (codes == OMITTED).any(1)
    share = cases / cases[gappy].sum()
    total = np.clip(_DONORS * cases[gappy].sum(), *_PIECES)
    pieces = np.where(gappy, np.ceil((total * share).round(9)).clip(1), 1).astype(int)
    # Rows and columns are sorted first, so that their order cannot matter.
    by_name = np.argsort(list(space.names))
    _, ranks = distinct_rows(torch.tensor(codes[:, by_name[::-1]]).long())
    order = ranks.numpy().argsort(kind="stable")
    sources = order.repeat(pieces[order])
    columns = codes.T[by_name].take(sources, 1)
    donors = _fill([space[i] for i in by_name], columns, (cases / pieces)[sources], seed)
    columns = columns[by_name.argsort()]
    fillings = np.column_stack([sources, *columns[(codes == OMITTED).any(0)]])
    place = distinct_rows(torch.from_numpy(fillings))[1]
    first, merged = first_of(place).numpy(), np.bincount(place.numpy(), (weights / pieces)[sources])
    return columns.take(first, 1).T, merged, sources[first], sources[donors.take(first, 1)].T


def _fill(features: list[Feature], columns: np.ndarray, cases: np.ndarray, seed: int) -> np.ndarray:
    """Fill in `[feature, row]` codes. For each column with gaps, give each cell's donor row."""
    random, empty = np.random.default_rng(seed), columns == OMITTED
    tables = [_scores(f, cells, cases) for f, cells in zip(features, columns, strict=True)]
    scores = np.vstack([table.take(cells, 1) for table, cells in zip(tables, columns, strict=True)])
    owner, gaps = np.arange(len(tables)).repeat([len(table) for table in tables]), empty.sum(1)
    gappy = [i for i in gaps.argsort(kind="stable") if 0 < gaps[i] < len(cases)]
    donors = np.tile(np.arange(len(cases)), (len(gappy), 1))
    for _ in range(_TURNS if len(gappy) > 1 else 1):
        for i, givers in zip(gappy, donors, strict=True):
            # Until its own turn, a column that is mostly empty in the same rows predicts nothing.
            usable = 2 * ((columns != OMITTED) & empty[i]).sum(1) > gaps[i]
            usable[i] = False
            predicted = _predicted(scores[owner == i], scores, usable[owner], cases * ~empty[i])
            givers[empty[i]] = _matched(predicted, columns[i], empty[i], cases, random)
            columns[i] = columns[i, givers]
            scores[owner == i] = tables[i][:, columns[i]]
    return donors


def _scores(feature: Feature, cells: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Standardised `[score, value]` numbers for a regression. The last value is a gap, at 0.

    A feature with an order has its mid-ranks, and any other an indicator of each common value.
    """
    counts = np.bincount(cells - OMITTED, cases, len(feature.values) + 1)[1:]
    probs = counts / (counts.sum() or 1.0)
    if feature.numbers is not None:
        order = np.argsort(feature.numbers)
        scores = (probs[order].cumsum() - probs[order] / 2)[None, order.argsort()]
    elif isinstance(feature.values, Ordered) or len(probs) == 2:
        scores = (probs.cumsum() - probs / 2)[None]
    else:
        scores = np.argsort(-probs, kind="stable")[:_PREDICTORS, None] == np.arange(len(probs))
    centred = np.append(scores - (scores @ probs)[:, None], np.zeros((len(scores), 1)), 1)
    return centred / np.sqrt(centred[:, :-1] ** 2 @ probs).clip(1e-6)[:, None]


def _predicted(
    targets: np.ndarray, scores: np.ndarray, usable: np.ndarray, cases: np.ndarray
) -> np.ndarray:
    """A ridge regression of `[score, row]` targets on those `usable` scores that fit them best.

    Of a category's several scores, it gives the mixture that can best be predicted.
    """
    shares = cases / cases.sum()
    links = scores @ ((targets - (targets @ shares)[:, None]) * shares).T
    best = np.argsort(-(links**2).sum(1).round(12), kind="stable")
    best = best[usable[best]][:_PREDICTORS]
    means, known = scores @ shares, np.flatnonzero(cases)
    inputs = (scores.take(known, 1)[best] - means[best, None]) * np.sqrt(shares[known])
    slopes = np.linalg.solve(inputs @ inputs.T + np.eye(len(best)) / cases.sum(), links[best])
    mixture = np.linalg.eigh(links[best].T @ slopes)[1][:, -1]
    weights = np.bincount(best, slopes @ mixture, len(scores))
    return ((weights @ scores - weights @ means) * np.sign(max(mixture, key=abs))).round(9)


def _matched(
    predicted: np.ndarray,
    cells: np.ndarray,
    gap: np.ndarray,
    cases: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """For each gap, a donor whose prediction is near its own.

    The donors lie along a line in the order of their predictions, each as long as its weight. A gap
    draws a point from the stretch about its own prediction, which covers all who tie with it.
    """
    donors = np.flatnonzero(~gap)[np.lexsort([cells[~gap], predicted[~gap]])]
    line, edges = predicted[donors], np.append(0.0, cases[donors].cumsum())

    def tied(predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return edges[line.searchsorted(predictions)], edges[line.searchsorted(predictions, "right")]

    def donor_at(points: np.ndarray) -> np.ndarray:
        return donors[edges[1:-1].searchsorted(points, "right")]

    order = np.lexsort([random.random(gap.sum()), predicted[gap]])
    wanted = predicted[gap][order]
    start, end = tied(wanted)
    width = np.maximum(end - start, min(_DONORS, edges[-1] / 10))
    low = ((start + end - width) / 2).clip(0, edges[-1] - width)
    points = low + width * _stratified(wanted, cases[gap][order], random)
    # Donors who tie are equally near, so a stretch that reaches some of them draws from them all.
    start, end = tied(predicted[donor_at(points)])
    first, last = np.maximum(start, low), np.minimum(end, low + width)
    points = start + (end - start) * (points - first) / (last - first).clip(1e-300)
    return donor_at(points)[order.argsort()]


def _stratified(groups: np.ndarray, cases: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A uniform number for each item of sorted groups, such that a group covers (0, 1) evenly."""
    place = np.append(0, (np.diff(groups) > 0).cumsum())
    totals = np.bincount(place, cases)
    reached = cases.cumsum() - cases * random.random(len(groups))
    return (reached - (totals.cumsum() - totals)[place]) / totals[place]
