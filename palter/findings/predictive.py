"""Predictive checks: some statistics of the data, beside their range in simulated data."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.tensors import real
from palter.inference.fitting.fit import Fit
from palter.inference.fitting.listeners.listener_results import ListenerFit
from palter.inference.fitting.listeners.responses import Action
from palter.inference.fitting.speakers.habits import checked_rows, intervals
from palter.models.priors.prior import Prior
from palter.regret.coded_table import CodedTable
from palter.states.features import OMITTED
from palter.states.tables import coding

#: The draws of a listener's fit and of a prior that are tried, and the tables simulated from each.
_LISTENERS, _PRIORS, _TABLES = 200, 25, 80
#: The most utterances and the most pairs of columns that are checked.
_UTTERANCES, _PAIRS = 20, 10

#: Which values of some features, by position, make an event.
_Event = dict[int, Tensor]


def check_answers(fit: ListenerFit) -> pd.DataFrame:
    """The mean of each kind of answer to each common utterance, and its spread over all rows.

    A quantity is scaled to run from 0 to 1 over the real answers.
    """
    rows, language = checked_rows(fit), fit.template._language
    draws = np.array(fit.run.spaced(min(_LISTENERS, fit.run.total)))
    data = np.concatenate([fit._data(rows)[None], fit._replicates(draws, rows)])
    said, which, _ = fit._model.heard(real(fit.patterns[fit.place[rows]]))
    common, found = which.bincount().argsort(descending=True, stable=True)[:_UTTERANCES], {}
    for column, response in fit._model.responses.items():
        given = ~np.isnan(data[0, :, column])
        answers, heard = data[:, given, column], which.numpy()[given]
        if isinstance(response, Action):
            series = {str(a): answers == i for i, a in enumerate(response.labels) if i}
        elif response.probability:
            series = {response.labels[0]: answers}
        else:
            scaled = (answers - answers[0].min()) / (np.ptp(answers[0]) or 1)
            series = {f"{response.labels[0]} (scaled)": scaled}
        for name, values in series.items():
            for i in (i for i in common.tolist() if i in heard):
                words = language.decode(said[i].tolist()) or "silence"
                found[f"{name}, after {words}"] = values[:, heard == i].mean(1)
            found[f"{name}, standard deviation"] = values.std(1)
    table = pd.DataFrame(found)
    return intervals(table[1:]).assign(observed=table.iloc[0])


def check_table(prior: Prior, frame: pd.DataFrame) -> pd.DataFrame:
    """The share of a table's rows in which each of some events holds, and its predictive range.

    The range allows for the size of the table, and for a prior's draws if it has any.
    """
    coding.require_frame(frame, "The table")
    space = prior._space.including(coding.numbers_in(frame, prior._space), counts=True)
    table = CodedTable.read(frame, space, prior).counted
    total = prior.run.total if isinstance(prior, Fit) else getattr(prior, "_total", 0)
    priors = prior.draws(min(_PRIORS, total)) if total else [prior]  # type: ignore[attr-defined]
    own = [torch.tensor(places) != OMITTED for _, places in space.matching(prior._space, "It")]
    random, predicted, observed = np.random.default_rng(0), {}, {}
    for label, event in _events(table):
        known, observed[label] = _share(table, event)
        allowed = {i: values[own[i]] for i, values in event.items()}
        probs = np.array([float(each._joint.prob(allowed)) for each in priors]).clip(0, 1)
        cases = int(table.cases[known].sum())
        predicted[label] = random.binomial(cases, np.resize(probs, _PRIORS * _TABLES)) / cases
    return intervals(pd.DataFrame(predicted)).assign(observed=pd.Series(observed))


def _share(table: CodedTable, event: _Event) -> tuple[np.ndarray, float]:
    """The rows in which it is known whether an event holds, and the share in which it does."""
    known = (table.states[:, list(event)] != OMITTED).all(1).numpy()
    holds = np.all([values[table.states[:, i]].numpy() for i, values in event.items()], 0)
    return known, np.average(holds[known], weights=table.weights[known]) if known.any() else np.nan


def _events(table: CodedTable) -> Iterator[tuple[str, _Event]]:
    """Each value of a category, five thresholds of a number, and the most dependent pairs."""
    evenest = []
    for i, (feature, codes) in enumerate(zip(table.space, table.states.T, strict=True)):
        if not len(codes := codes[codes != OMITTED]):
            continue
        if feature.number:
            cuts = np.quantile(codes, [0.05, 0.25, 0.5, 0.75, 0.95], method="nearest").tolist()
            places = torch.arange(len(feature.values))
            own = {f"{feature.name} >= {feature.values[c]:.6g}": {i: places >= c} for c in cuts}
        else:
            masks = zip(feature.outcomes(), feature.indicators().bool(), strict=True)
            own = {label: {i: mask} for label, mask in masks}
        yield from own.items()
        evenest.append(min(own.items(), key=lambda each: abs(_share(table, each[1])[1] - 0.5)))
    pairs = []
    for (first, one), (second, other) in itertools.combinations(evenest, 2):
        both, *apart = (_share(table, each)[1] for each in (one | other, one, other))
        if not np.isnan(both):
            pairs.append((abs(both - np.prod(apart)), f"{first} and {second}", one | other))
    yield from (each[1:] for each in heapq.nlargest(_PAIRS, pairs, key=lambda each: each[0]))
