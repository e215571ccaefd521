"""Learning a listener's ε and temperature, from what real listeners chose or reported."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
import xarray as xr
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra import coding
from palter._algebra.labels import aligned, as_pandas, blank_rows, column_for, rows_of
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import distinct_rows, real, zeros
from palter._core import checks
from palter._core.errors import InputError, unknown, warn_unused
from palter._core.values import as_yes_no, fold, is_missing
from palter.inference.false_counts import FalseCounts
from palter.inference.fitting.count_families import UNIFORM
from palter.inference.fitting.family import Variable
from palter.inference.fitting.fit import Fit, Run, in_blocks, refuse_exact, row_labels
from palter.inference.fitting.speaker_results import Utterances
from palter.inference.fitting.speech_log import Tables, tally
from palter.inference.sampling.density import Problem, Sites
from palter.inference.sampling.samplers import sample
from palter.inference.sampling.settings import STEPS, WARMUP, Settings
from palter.models.claims import Claims, Hearsay
from palter.models.draws import Draws
from palter.models.listener import Listener
from palter.models.policies import SoftmaxPolicy
from palter.models.stakes import Acceptance, Choice, Estimate


def fit_listener(
    listener: Listener,
    utterances: Utterances,
    *,
    choices: Iterable[Any] | None = None,
    beliefs: pd.DataFrame | None = None,
    method: str = "auto",
    chains: int = 4,
    draws: int = 250,
    warmup: int = WARMUP,
    steps: int = STEPS,
    seed: int | None = 0,
    progress: bool = True,
) -> "ListenerFit":
    """Learn the ε of people who share this listener's prior and task, from how they responded.

    Each row is one person hearing one utterance. Give `choices`, `beliefs` or both. Any of their
    cells may be empty.

    Args:
        listener: The prior, task and vocabulary that the people are taken to have. The fitted ε
            takes the place of its own, or with a warning of a speaker that it assumes.
        utterances: What each person heard, as for `fit_speaker`.
        choices: The action that each took, from which a softmax `temperature` is learned too. For
            an `EstimateTask`, the estimate that each gave.
        beliefs: The probabilities that each reported, in columns named as by `prior.marginals()`.
        method: "importance", "nuts" or "svi". "auto" is importance sampling where its weights
            show that it is safe, and otherwise NUTS.
        chains: The number of chains, at least 2.
        draws: The draws to keep from each chain.
        warmup: The steps of NUTS to discard at the start of each chain.
        steps: The steps of SVI.
        seed: The same seed gives the same draws. `None` takes a fresh one.
        progress: Whether to show a progress bar.

    Example:
        People who are told that a house is quiet become about 80% sure of it.

        >>> import palter as pt
        >>> import pandas as pd
        >>> buyer = pt.Listener(pt.IndependentPrior({"quiet": 0.5}), epsilon=0.1)
        >>> heard = [{"quiet": True}] * 30
        >>> reported = pd.DataFrame({"quiet": [0.75, 0.8, 0.85] * 10})
        >>> fit = pt.fit_listener(buyer, heard, beliefs=reported)
        >>> round(fit.listener.epsilon, 1)
        0.2
    """
    checks.instance(listener, Listener, "listener")
    settings = Settings.of(method, chains, draws, warmup, steps, seed, progress)
    utterances = rows_of(utterances, "The utterances")
    heard = listener._told(utterances).vocabulary
    if isinstance(heard, Hearsay) and not heard.stating:
        listener = listener.replace(vocabulary=Claims(list(heard.said)))
    data, index = _encode(listener, utterances, choices, beliefs)
    patterns, place = np.unique(np.nan_to_num(data, nan=-np.inf), axis=0, return_inverse=True)
    model, counts = (
        _Responses.of(listener, real(patterns)),
        tally(torch.tensor(place), len(patterns)),
    )
    if not (model.said >= 0).any():
        raise InputError("Every utterance is silence, which tells nothing about epsilon.")
    refuse_exact(settings)
    _warn_of_replaced(listener, chose=bool(model.choices.isfinite().any()))
    problem = Problem(model.prior, lambda sites: model.log_likelihood(sites) @ counts)
    drawn = sample(problem, settings)
    settings.warn_of_unused(drawn.method)
    fit = ListenerFit(listener, Run.of(drawn, settings), patterns, place, row_labels(index))
    fit._check_mixing()
    return fit


class ListenerFit(Fit):
    """A posterior over listeners. `fit_listener` builds it.

    Args:
        template: The listener whose prior and task every draw shares.
        run: The posterior draws of ε and of the noise in the responses.
        patterns: The distinct responses, as numbers for the utterance, the choice and the beliefs.
        place: Which pattern each row of the data has.
        rows: The labels of those rows, or `None` if they go by position.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> buyer = pt.Listener(pt.IndependentPrior({"quiet": 0.5}), epsilon=0.1)
        >>> reported = pd.DataFrame({"quiet": [0.65, 0.7, 0.75] * 10})
        >>> fit = pt.fit_listener(buyer, [{"quiet": True}] * 30, beliefs=reported)
        >>> [round(each.epsilon, 1) for each in fit.draws(3)]
        [0.3, 0.3, 0.3]
    """

    def __init__(
        self,
        template: Listener,
        run: Run,
        patterns: np.ndarray,
        place: np.ndarray,
        rows: np.ndarray | None,
    ) -> None:
        self.template, self.run = template, run
        self.patterns, self.place, self.rows = patterns, place, rows

    @property
    def listener(self) -> Listener:
        """The listener at the posterior medians."""
        return self._listener({name: np.median(each) for name, each in self.run.sites.items()})

    def draws(self, n: int = 100) -> Draws[Listener]:
        """Listeners drawn from the posterior, which give a sweep a `draw` dimension.

        Args:
            n: How many, up to the number of draws in the fit.
        """
        sites = self.run.sites
        return Draws(
            self._listener({k: v[i] for k, v in sites.items()}) for i in self.run.spaced(n)
        )

    def _listener(self, values: dict[str, Any]) -> Listener:
        changes = {"epsilon": values["epsilon"]}
        if "temperature" in values:
            changes["policy"] = SoftmaxPolicy(values["temperature"])
        return self.template.replace(**changes)

    def _variables(self) -> dict[str, Variable]:
        return {name: (values, {}) for name, values in self.run.tensors().items()}

    def _log_likelihoods(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        needed, place = np.unique(self.place[rows], return_inverse=True)
        score = _Responses.of(self.template, real(self.patterns[needed])).log_likelihood
        return torch.cat(list(in_blocks(score, self.run.tensors(), draws))).numpy()[:, place]

    def _groups(self) -> dict[str, xr.Dataset]:
        rows = {"row": np.arange(len(self.place)) if self.rows is None else self.rows}
        logs = self.run.pointwise(self._log_likelihoods, rows)
        return super()._groups() | {"log_likelihood": xr.Dataset({"response": logs})}

    def _title(self) -> str:
        return f"A listener, fitted to {len(self.place):,} rows"


def _warn_of_replaced(listener: Listener, *, chose: bool) -> None:
    """Warn of any part of the listener that the fitted model has no place for."""
    if listener.assumes is not None:
        warn_unused(
            "assumes",
            "fit_listener learns an ε in place of the assumed speaker, so silence tells the fitted "
            "listener nothing. Give a listener with epsilon= if that is meant",
        )
    if chose and listener.policy != "best" and not isinstance(listener.policy, SoftmaxPolicy):
        warn_unused("policy", "fit_listener explains choices by the expected pay and noise alone")


def _encode(
    listener: Listener, utterances: Any, choices: Any, beliefs: Any
) -> tuple[np.ndarray, pd.Index]:
    """A row of numbers for each response: the utterance, the choice and the beliefs, or NaN."""
    utterances = rows_of(utterances, "The utterances")
    tables = Tables.of(blank_rows(utterances, choices, beliefs), utterances)
    rows, labels = tables.states, list(listener.prior.marginals().index)
    answers = np.full((len(rows), 1 + len(labels)), np.nan)
    if choices is not None:
        given = column_for(rows, choices, "choices", "utterances")
        places, cells = coding.distinct_cells(pd.Series(list(given), dtype=object))
        answers[:, 0] = np.array([*(_choice(listener, cell) for cell in cells), np.nan])[places]
    if beliefs is not None:
        coding.require_frame(beliefs := as_pandas(beliefs), "beliefs")
        beliefs = aligned(rows, beliefs, "beliefs", "utterances")
        for name, column in beliefs.items():
            if name not in labels:
                raise unknown("belief", name, labels)
            numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            if (wrong := ~((numbers >= 0) & (numbers <= 1) | column.map(is_missing))).any():
                raise InputError(
                    f"Beliefs are probabilities from 0 to 1, but {name!r} is "
                    f"{column[wrong].tolist()[0]!r} in {coding.locate(column, wrong.to_numpy())}."
                )
            answers[:, 1 + labels.index(name)] = numbers
    if np.isnan(answers).all():
        raise InputError("Give choices=, beliefs= or both, with at least one answer.")
    said = listener._language.encode_all(tables.utterances).numpy()
    return np.hstack([said, answers]), rows.index


def _choice(listener: Listener, cell: Any) -> float:
    """One response as a number: the action's position, the estimate, or NaN for an empty cell."""
    stakes = listener._stakes()
    if stakes is None:
        raise InputError("To learn from choices, give the listener the task= in which they chose.")
    if not isinstance(stakes, Choice):
        return math.nan if is_missing(cell) else stakes.encode(cell)[0]
    spelled = {fold(action): action for action in stakes.actions}
    if cell not in stakes.actions:
        if is_missing(cell):
            return math.nan
        yes_no = as_yes_no(cell) if isinstance(stakes, Acceptance) else None
        cell = spelled.get(fold(cell), cell) if yes_no is None else yes_no
    return stakes.position(cell)


@dataclass(frozen=True, eq=False)
class _Responses:
    """The distinct responses in the data, with the prior and the likelihood that explain them.

    `said` holds the distinct utterances, and `which` the one that each response was to.
    """

    listener: Listener
    said: Tensor
    which: Tensor
    choices: Tensor
    beliefs: Tensor
    expectations: FalseCounts

    @classmethod
    def of(cls, listener: Listener, patterns: Tensor) -> "_Responses":
        space, language, stakes = listener._space, listener._language, listener._stakes()
        slots = len(language.slots)
        said, which = distinct_rows(patterns[:, :slots].long())
        beliefs = patterns[:, slots + 1 :]
        asked = beliefs.isfinite().any(0)
        outcomes = [(i, row[None]) for i, f in enumerate(space) for row in f.indicators()]
        blocks = list(itertools.compress(outcomes, asked.tolist()))
        statistics: list[Statistic] = [Statistic.per_feature(space, blocks)] if blocks else []
        if stakes is not None:
            statistics.append(stakes.quantity if isinstance(stakes, Estimate) else stakes.payoffs)
        expectations = FalseCounts.of(listener, said, statistics)
        return cls(listener, said, which, patterns[:, slots], beliefs[:, asked], expectations)

    def prior(self) -> None:
        """The Pyro program for ε, and for the noise in each kind of answer that the data hold."""
        pyro.sample("epsilon", UNIFORM)
        stakes = self.listener._stakes()
        if stakes is not None and self.choices.isfinite().any():
            estimates = isinstance(stakes, Estimate)
            scale = (stakes.quantity if isinstance(stakes, Estimate) else stakes.payoffs).magnitude
            typical = real(math.log(0.2 * (scale or 1.0)))
            pyro.sample(
                "estimate_noise" if estimates else "temperature", dist.LogNormal(typical, 2)
            )
        if self.beliefs.isfinite().any():
            pyro.sample("belief_noise", dist.LogNormal(real(math.log(0.1)), 1.5))

    def log_likelihood(self, sites: Sites) -> Tensor:
        """The log likelihood of each distinct response, as `[draw, response]`."""
        means = self.expectations.means(sites["epsilon"]).index_select(1, self.which)
        believed, expected = means.tensor_split([self.beliefs.shape[1]], -1)
        chose, logs = self.choices.isfinite(), zeros(*means.shape[:2])
        choices = self.choices.where(chose, 0.0)
        if "temperature" in sites:
            odds = (pad(expected, (1, 0)) / sites["temperature"][:, None, None]).log_softmax(-1)
            logs = logs + chose * odds[:, torch.arange(len(choices)), choices.long()]
        if "estimate_noise" in sites:
            noise = dist.Normal(expected[..., 0], sites["estimate_noise"][:, None])
            logs = logs + chose * noise.log_prob(choices)
        if "belief_noise" in sites:
            row, column = self.beliefs.isfinite().nonzero(as_tuple=True)
            reports = self.beliefs[row, column]
            each = _censored(reports, believed[:, row, column], sites["belief_noise"][:, None])
            logs = logs.index_add(1, row, each)
        return logs


def _censored(reports: Tensor, means: Tensor, noise: Tensor) -> Tensor:
    """The log likelihood of reported probabilities, under normal noise clipped to [0, 1]."""
    z = (reports - means) / noise
    inside = -z.square() / 2 - noise.log() - math.log(2 * math.pi) / 2
    beyond = torch.special.log_ndtr(z * (1 - 2 * reports))
    return torch.where((reports == 0) | (reports == 1), beyond, inside)
