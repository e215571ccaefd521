"""What a fitted speaker does in the states of its log, in terms that suit every family."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.tensors import real
from palter.inference.fitting.fit import Fit
from palter.inference.fitting.parameters import pick
from palter.inference.fitting.speakers.speaker_results import SpeakerFit
from palter.inference.fitting.speech_log import Cases
from palter.states.features import OMITTED

_DRAWS, _MOST_ROWS = 200, 20_000


def habits(fit: SpeakerFit) -> pd.DataFrame:
    """The posterior of P(truth, lie, omission | true value), or of P(sentence | true, false)."""
    # With this many simulated rows, and the same uniforms for each draw, only the posterior varies.
    cases = fit._cases_of(np.resize(checked_rows(fit), _MOST_ROWS))
    uniforms = real(np.random.default_rng(0).random((len(cases), 2 + cases.said.shape[1])))
    people = (pick(fit._people, n) for n in fit.run.spaced(min(_DRAWS // 2, fit.run.total)))
    draws = [dict(_habits(fit.family.simulate(each, cases, uniforms))) for each in people]
    table = intervals(pd.DataFrame(draws))
    return table.set_axis(pd.MultiIndex.from_tuples(table.index)).dropna()


def _habits(cases: Cases) -> Iterator[tuple[tuple[str, str], float]]:
    """The share of each kind of statement in these cases, by the truth of what it is about."""
    language = cases.language
    if language.sentences:
        truth = language.true(0, cases.states).numpy()
        said = cases.said[:, 0].numpy()
        for code, (sentence, true) in enumerate(zip(language.slots[0].values, truth, strict=True)):
            for kind, rows in (("when true", true), ("when false", ~true)):
                yield (str(sentence), kind), (said[rows] == code).mean() if rows.any() else np.nan
        return
    truths = language.as_seen(cases.states)
    for feature, true, said in zip(language.slots, truths.T, cases.said.T, strict=True):
        true, said = true[true != OMITTED], said[true != OMITTED]
        kinds = torch.where(said == OMITTED, 2, (said != true).long())
        counts = real((3 * true + kinds).bincount(minlength=3 * len(feature.values))).reshape(-1, 3)
        for value, shares in zip(feature.values, counts / counts.sum(1, keepdim=True), strict=True):
            for kind, share in zip(("truth", "lie", "omission"), shares.tolist(), strict=True):
                yield (f"{feature.name} is {value}", kind), share


def predictive_check(fit: SpeakerFit) -> pd.DataFrame:
    """The `observed` share of each statement and each length, and its posterior predictive."""
    rows = checked_rows(fit)
    draws = np.array(fit.run.spaced(min(_DRAWS, fit.run.total)))
    cases = fit._cases_of(rows)
    replicates = (torch.from_numpy(fit._replicates(one, rows)[0]).long() for one in draws[:, None])
    predicted = pd.DataFrame([dict(_shares(cases, said)) for said in replicates])
    table = intervals(predicted).assign(observed=pd.Series(dict(_shares(cases, cases.said))))
    return table[table.sum(axis=1) > 0]


def _shares(cases: Cases, said: Tensor) -> Iterator[tuple[str, float]]:
    """The share of utterances that make each statement, have each length, or hold a lie."""
    slots, sentences = cases.language.slots, cases.language.sentences
    for slot, column in zip(slots, said.T, strict=True):
        counts = (column - OMITTED).bincount(minlength=len(slot.values) + 1)[1:].tolist()
        for value, times in zip(slot.values, counts, strict=True):
            yield str(value) if sentences else f"says {slot.name} is {value}", times / len(said)
    lengths = (said != OMITTED).sum(-1).bincount(minlength=len(slots) + 1).tolist()
    for length, times in enumerate(lengths[:1] if sentences else lengths):
        yield f"makes {length} statement{'s' * (length != 1)}", times / len(said)
    if (known := ~cases.latent).any():
        lies = cases.language.lies(cases.states[known], said[known])
        yield "tells some lie", float(real(lies.any(-1)).mean())


def checked_rows(fit: Fit) -> np.ndarray:
    """The positions of the log's rows, or of a fixed random sample of a long log."""
    rows = len(fit.place)
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, _MOST_ROWS), replace=False))


def intervals(draws: pd.DataFrame) -> pd.DataFrame:
    """A row for each column of draws, with its mean and its 95% range."""
    low, high = draws.quantile([0.025, 0.975]).to_numpy()
    return pd.DataFrame({"mean": draws.mean(), "2.5%": low, "97.5%": high})
