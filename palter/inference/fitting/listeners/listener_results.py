"""The results of `fit_listener`."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, memoised
from palter._core.tensors import real, zeros
from palter.inference.fitting.by_condition import Fits
from palter.inference.fitting.fit import Fit, in_blocks, log_predictive
from palter.inference.fitting.listeners.answers import Answers, Subject
from palter.inference.fitting.listeners.listener_model import SHARE, ListenerModel, responses_in
from palter.inference.fitting.parameters import pick
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speakers.pooling import (
    personal_sites,
    pooled_variables,
    typical_sites,
)
from palter.inference.fitting.speakers.speaker_results import Utterances
from palter.inference.sampling.density import Sites
from palter.inference.sampling.run import Run, Variable
from palter.models.draws import Draws
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker


class ListenerFit(Fit):
    """A posterior over listeners. `fit_listener` builds it.

    Args:
        template: The listener whose prior and task every draw shares. In a mixture, it is the
            literal one.
        run: The posterior draws of what people assumed, and of how they answered.
        patterns: The distinct responses, as numbers for the utterance, the choice and the beliefs.
        place: Which pattern each row of the data has.
        rows: The labels of those rows, or `None` if they go by position.
        assumes: The family of the assumed speaker, or a fixed speaker, or `None` for an ε.
        about: What each column of beliefs is about. By default they are the prior's marginals.
        bias: Whether answers have a bias.
        mixture: Whether some people are literal.
        who: For each row, the position of its person among `listener_ids`, if there are any.
        listener_ids: The people, if the data told them apart. `.listener` is then the typical one,
            and `.draws`, `.predict` and `.log_likelihood` are for a new one.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> buyer = pt.Listener(pt.IndependentPrior({"quiet": 0.5}), epsilon=0.1)
        >>> reported = pd.DataFrame({"quiet": [0.65, 0.7, 0.75] * 10})
        >>> fit = pt.fit_listener(buyer, [{"quiet": True}] * 30, beliefs=reported)
        >>> [round(each.epsilon, 1) for each in fit.draws(3)]
        [0.3, 0.3, 0.3]
        >>> fit.predict([{"quiet": False}])["quiet"].round(1).tolist()
        [0.3]
    """

    _observed = "response"
    assumes: Family | Speaker | None = None
    listener_ids: tuple[Hashable, ...] = ()
    bias = mixture = False

    def __init__(
        self,
        template: Listener,
        run: Run,
        patterns: np.ndarray,
        place: np.ndarray,
        rows: np.ndarray | None,
        assumes: Family | Speaker | None = None,
        about: Mapping[str, Subject] | None = None,
        bias: bool = False,
        mixture: bool = False,
        who: np.ndarray | None = None,
        listener_ids: Iterable[Hashable] = (),
    ) -> None:
        self.template, self.run = template, run
        self.patterns, self.place, self.rows = patterns, place, rows
        self.assumes, self.about = assumes, None if about is None else FrozenDict(about)
        self.bias, self.mixture = bias, mixture
        self.who, self.listener_ids = who, tuple(listener_ids)

    @property
    @memoised
    def listener(self) -> Listener:
        """The listener at the posterior medians, and of a mixture the one who is not literal.

        A parameter that is a table takes its mean, so that probabilities still sum to 1. A bias is
        part of how people answer and not of what they believe, so the listener has none.
        """
        sites = {name: each.numpy() for name, each in typical_sites(self.run.tensors()).items()}
        centre = {k: np.median(v) if v.ndim == 1 else v.mean(0) for k, v in sites.items()}
        return self._model.listener({name: real(value) for name, value in centre.items()})

    def draws(self, n: int = 100) -> Draws[Listener]:
        """Listeners drawn from the posterior, which give a sweep a `draw` dimension.

        In a mixture each stands for a new person, so `literal_share` of them are literal.

        Args:
            n: How many, up to the number of draws in the fit.
        """
        sites, numbers = self._new_person, self.run.spaced(n)
        shares = self.run.sites[SHARE][numbers] if self.mixture else np.zeros(len(numbers))
        literal = np.diff(shares.cumsum().round(), prepend=0) > 0
        pairs = zip(numbers, literal, strict=True)
        return Draws(self._model.listener(pick(sites, i), literal=each) for i, each in pairs)

    def predict(self, utterances: Utterances) -> pd.DataFrame:
        """The mean answer that a new person would give, averaged over the posterior.

        There is a column for each belief that was fitted. Choices add one for the probability of
        each action, or one called `estimate`.

        Args:
            utterances: What is heard, as for `fit_listener`.
        """
        answers = Answers.of(utterances, None, None)
        return self._predict(self._encode(answers)).set_axis(answers.index)

    def log_likelihood(
        self,
        utterances: Utterances,
        *,
        choices: Iterable[Any] | None = None,
        beliefs: pd.DataFrame | None = None,
    ) -> pd.Series:
        """ln P(answers | utterance) of each row, averaged over the posterior as a probability.

        Args:
            utterances: What each person heard. Rows held out of the fit test it fairly.
            choices: What each chose, as for `fit_listener`.
            beliefs: What each reported, in some of the columns that were fitted.
        """
        answers = Answers.of(utterances, choices, beliefs)
        return self._score(self._encode(answers)).set_axis(answers.index)

    @property
    def _subjects(self) -> Mapping[str, Subject]:
        if self.about is None:
            return {label: label for label in self.template.prior.marginals().index}
        return self.about

    @property
    @memoised
    def _model(self) -> ListenerModel:
        responses = responses_in(self.patterns, self.template, self._subjects)
        return ListenerModel(self.template, self.assumes, responses, self.bias, self.mixture)

    @property
    def _new_person(self) -> Sites:
        """The `[draw, ...]` parameters of someone who was not in the data."""
        return {name: each[:, -1] for name, each in personal_sites(self.run.tensors()).items()}

    def _encode(self, answers: Answers) -> np.ndarray:
        return answers.encode(self.template, self._subjects)

    def _predict(self, data: np.ndarray) -> pd.DataFrame:
        said, which, _ = self._model.heard(real(data))
        blocks = in_blocks(self._model.means(said), self._new_person, np.arange(self.run.total))
        total = sum((each.sum(0) for each in blocks), zeros())
        labels = [label for each in self._model.responses.values() for label in each.labels]
        return pd.DataFrame((total / self.run.total)[which].numpy(), columns=labels)

    def _score(self, data: np.ndarray) -> pd.Series:
        patterns, place = np.unique(data, axis=0, return_inverse=True)
        names = ["choices", *map(repr, self._subjects)]
        for column in responses_in(patterns, self.template, self._subjects):
            if column not in self._model.responses:
                name = names[column]
                raise InputError(f"The fit saw no answers for {name}, so it cannot score them.")
        logs = log_predictive(self._model.log_likelihood(real(patterns)), self._new_person)
        return pd.Series(logs.numpy()[place.ravel()], name="log_likelihood")

    def _variables(self) -> dict[str, Variable]:
        sites = self.run.tensors()
        return pooled_variables(sites, self._model.report, "listener", self.listener_ids)

    def _watched(self) -> dict[str, Variable]:
        return {name: each for name, each in self._variables().items() if name in self.run.sites}

    def _log_likelihoods(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.who is not None:
            codes = (torch.tensor(each).long() for each in (self.place, self.who))
            each = self._model.by_person(real(self.patterns), *codes)
            everyone = personal_sites(self.run.tensors())
            blocks = in_blocks(lambda sites: each(sites)[1], everyone, draws)
            return torch.cat(list(blocks)).numpy()[:, rows]
        needed, place = np.unique(self.place[rows], return_inverse=True)
        score = self._model.log_likelihood(real(self.patterns[needed]))
        return torch.cat(list(in_blocks(score, self.run.tensors(), draws))).numpy()[:, place]

    def _columns(self) -> dict[str, list[Any]]:
        choice = "choice_" if "choice" in self._subjects else "choice"
        return {"answer": [choice, *map(str, self._subjects)]}

    def _data(self, rows: np.ndarray) -> np.ndarray:
        """The action's position or the estimate, and then each belief. No answer is NaN."""
        answers = self.patterns[self.place[rows], -1 - len(self._subjects) :]
        answers[:, 0] += getattr(self._model.responses.get(0), "origin", 0)
        return np.where(np.isfinite(answers), answers, np.nan)

    def _simulator(self, rows: np.ndarray) -> Callable[[int, Tensor], Tensor]:
        said, which, answers = self._model.heard(real(self.patterns[self.place[rows]]))
        centres, everyone = self._model.centres(said), personal_sites(self.run.tensors())
        who = torch.tensor(rows if self.who is None else self.who[rows]).long()

        def simulate(number: int, uniforms: Tensor) -> Tensor:
            drawn, found = pick(everyone, number), torch.zeros_like(answers)
            people = max(map(len, drawn.values()))
            sites = {name: each.expand(people, *each.shape[1:]) for name, each in drawn.items()}
            # A person of a mixture keeps one type for all their answers.
            random = np.random.default_rng([self.run.attrs["seed"], number, 1])
            types = random.random(int(who.max()) + 1)
            literal = real(types)[who] < (sites[SHARE][0] if self.mixture else 0)
            person = who.clamp(max=people - 1)
            pairs = zip(self._model.responses.items(), centres(sites), strict=True)
            for (column, each), centre in pairs:
                own = centre[person, literal.long(), which, None, None]
                noise = {each.noise: sites[each.noise][person]}
                found[:, column] = each.sample(own, noise, uniforms[:, column])
            return found

        return simulate

    def _title(self) -> str:
        whom = "a given speaker"
        if isinstance(self.assumes, Family):
            whom = f"the {self.assumes.name!r} family"
        who = "A listener" + f" who assumes {whom}" * (self.assumes is not None)
        people = f" by {len(self.listener_ids):,} people" * bool(self.listener_ids)
        rows = f"{len(self.place):,} rows{people}"
        return f"{who}{', or a literal one' * self.mixture}, fitted to {rows}"


class ListenerFits(Fits[ListenerFit]):
    """A mapping from each group to its own `ListenerFit`. `fit_listener(by=...)` builds it.

    Args:
        fits: The fit for each group.
        condition: For each row of the data, the position of its group among `fits`.
        rows: The labels of those rows, or `None` if they go by position.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> buyer = pt.Listener(pt.IndependentPrior({"quiet": 0.5}), epsilon=0.1)
        >>> reported = pd.DataFrame({"quiet": [0.85, 0.95] * 10 + [0.55, 0.65] * 10})
        >>> told = ["nothing"] * 20 + ["warned"] * 20
        >>> fits = pt.fit_listener(buyer, [{"quiet": True}] * 40, beliefs=reported, by=told)
        >>> {name: round(fit.listener.epsilon, 1) for name, fit in fits.items()}
        {'nothing': 0.1, 'warned': 0.4}
    """

    def predict(self, utterances: Utterances, *, by: Any) -> pd.DataFrame:
        """The mean answer that a new person would give, under the fit for each row's group.

        Args:
            utterances: What is heard, as for `fit_listener`.
            by: Each row's group, as a column's name or a label for each row.
        """
        answers = Answers.of(utterances, None, None, by)
        data = next(iter(self.values()))._encode(answers)
        return self._by_condition(answers.tables, lambda fit, rows: fit._predict(data[rows]))

    def log_likelihood(
        self,
        utterances: Utterances,
        *,
        by: Any,
        choices: Iterable[Any] | None = None,
        beliefs: pd.DataFrame | None = None,
    ) -> pd.Series:
        """ln P(answers | utterance) of each row, under the fit for its group.

        Args:
            utterances: What each person heard.
            by: Each row's group, as a column's name or a label for each row.
            choices: What each chose, as for `fit_listener`.
            beliefs: What each reported, in some of the columns that were fitted.
        """
        answers = Answers.of(utterances, choices, beliefs, by)
        data = next(iter(self.values()))._encode(answers)
        return self._by_condition(answers.tables, lambda fit, rows: fit._score(data[rows]))
