"""Learning what real listeners assumed of a speaker, from what they chose or reported."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from palter._core import checks
from palter._core.errors import InputError, warn_unused
from palter._core.tensors import real
from palter.inference.fitting.fit import row_labels
from palter.inference.fitting.listeners.answers import Answers, Subject
from palter.inference.fitting.listeners.assumptions import Assumed
from palter.inference.fitting.listeners.identification import check_answers_identify
from palter.inference.fitting.listeners.listener_model import ListenerModel, responses_in
from palter.inference.fitting.listeners.listener_results import ListenerFit, ListenerFits
from palter.inference.fitting.speakers.learn_speaker import FAMILIES, _family, given_limits
from palter.inference.fitting.speakers.pooling import sample_pooled
from palter.inference.fitting.speakers.program_family import example_speaker
from palter.inference.fitting.speakers.speaker_results import Utterances
from palter.inference.fitting.speech_log import Tables
from palter.inference.incentives import Quantity
from palter.inference.sampling.settings import STEPS, WARMUP, Settings
from palter.models.listeners.binding import bind, with_claims_of
from palter.models.listeners.listener import Listener
from palter.models.listeners.policies import SoftmaxPolicy
from palter.models.speakers.speaker import Speaker


def fit_listener(
    listener: Listener,
    utterances: Utterances,
    *,
    choices: Iterable[Any] | None = None,
    beliefs: pd.DataFrame | None = None,
    about: Mapping[str, Subject] | None = None,
    assumes: str | Callable[[], Speaker] | Speaker | None = None,
    goal: Quantity = None,
    bias: bool = False,
    mixture: bool = False,
    by: Any = None,
    method: str = "auto",
    chains: int = 4,
    draws: int = 250,
    warmup: int = WARMUP,
    steps: int = STEPS,
    seed: int | None = 0,
    progress: bool = True,
    listener_id: Any = None,
    budget: int | None = None,
    truthful: bool = False,
    per_feature: int | None = None,
    denials: bool | None = None,
) -> Any:
    """Learn the ε of people, or the speaker that they assumed, from how they responded.

    Each row is one answer to one utterance. Give `choices`, `beliefs` or both. Any of their
    cells may be empty.

    Args:
        listener: The prior, task and vocabulary that the people are taken to have. What is fitted
            takes the place of its own ε or assumed speaker. As given, it is the literal listener
            of a `mixture`, and the one whom a "strategic" speaker pushes.
        utterances: What each person heard, as for `fit_speaker`.
        choices: The action that each took, from which a softmax `temperature` is learned too. For
            an `EstimateTask`, the estimate that each gave.
        beliefs: What each reported. A column that is named as by `prior.marginals()`, or by a
            claim or a sentence, holds probabilities from 0 to 1. One that is named by a feature
            of numbers holds its expected value.
        about: `{column: subject}`, for beliefs whose names do not say what they are about. A
            subject is such a name, or a function of the state: true or false for a probability,
            and otherwise a quantity.
        assumes: What to learn. By default it is ε. Any family of `fit_speaker` will do: a name
            such as "noisy", or a Pyro program that samples parameters and returns a speaker. Given
            one fixed speaker, only the way that people answer is learned.
        goal: What a "strategic" speaker pushes, as for `StrategicSpeaker`.
        bias: Whether to learn a constant that people add to each kind of answer.
        mixture: Whether to learn a `literal_share` of people, who reason as `listener` does.
        by: Groups to fit apart, as a column's name or a label for each row.
        method: "importance", "nuts" or "svi". "auto" is importance sampling where its weights
            show that it is safe, and otherwise NUTS.
        chains: The number of chains, at least 2.
        draws: The draws to keep from each chain.
        warmup: The steps of NUTS to discard at the start of each chain.
        steps: The steps of SVI.
        seed: The same seed gives the same draws. `None` takes a fresh one.
        progress: Whether to show a progress bar.
        listener_id: Who answered, as a column's name or a label for each row. Give it whenever a
            person answers more than once, or the intervals will be too narrow. What people assume,
            and any bias, is then pooled partially, and in a mixture each person keeps one type.
        budget, truthful, per_feature, denials: The limits on an assumed "strategic" or "appeal"
            speaker, as for `fit_speaker`.

    Returns:
        A `ListenerFit`. With `by` it is a `ListenerFits`, which maps each group to its fit.

    Example:
        People who are told that a house is quiet become about 80% sure of it.

        >>> import palter as pt
        >>> import pandas as pd
        >>> buyer = pt.Listener(pt.IndependentPrior({"quiet": 0.5}), epsilon=0.1)
        >>> heard = [{"quiet": True}] * 30
        >>> reported = pd.DataFrame({"quiet": [0.75, 0.8, 0.85] * 10})
        >>> fit = pt.fit_listener(buyer, heard, beliefs=reported, assumes="noisy")
        >>> round(fit.listener.assumes.lie, 1)
        0.2
    """
    checks.instance(listener, Listener, "listener")
    settings = Settings(method, chains, draws, warmup, steps, seed, progress)
    for flag, name in ((bias, "bias"), (mixture, "mixture")):
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {checks.brief(flag)}.")
    answers = Answers.of(utterances, choices, beliefs, by, listener_id)
    limits = given_limits(budget, truthful, per_feature, denials)
    listener, assumed = _assumed(listener, answers.tables.utterances, assumes, goal, limits)
    subjects = answers.subjects(about)
    data = answers.encode(listener, subjects)
    chose = np.isfinite(data[:, -1 - len(subjects)]).any()
    _warn_of_replaced(listener, by_epsilon=assumed is None and not mixture, chose=bool(chose))

    def fit(rows: np.ndarray, settings: Settings) -> ListenerFit:
        patterns, place = np.unique(data[rows], axis=0, return_inverse=True)
        responses = responses_in(patterns, listener, subjects)
        model = ListenerModel(listener, assumed, responses, bool(bias), bool(mixture))
        who, ids = answers.tables.people("listener_id", rows)
        check_answers_identify(model, real(patterns))
        total = model.total(real(patterns), torch.tensor(place.ravel()), who if ids else None)
        run = sample_pooled(model.problem(total), model.personal, len(ids), settings)
        given = patterns, place.ravel(), row_labels(answers.index[rows]), assumed, subjects
        people = who.numpy() if ids else None
        return ListenerFit(listener, run, *given, model.bias, model.mixture, people, ids)

    return ListenerFits._fitted(answers.tables, settings, fit)


def _assumed(
    listener: Listener, utterances: Any, assumes: Any, goal: Quantity, limits: dict[str, Any]
) -> tuple[Listener, Assumed]:
    """The listener with a vocabulary for what was said, and the family or speaker to assume."""
    if goal is not None and assumes != "strategic":
        raise InputError("goal= is for assumes='strategic'.")
    if limits and not isinstance(assumes, str):
        raise InputError(f"{next(iter(limits))}= is for assumes='strategic' or 'appeal'.")
    if isinstance(assumes, Speaker) or callable(assumes):
        speaker = example_speaker(assumes) if callable(assumes) else assumes
        listener = bind(listener, speaker=speaker)
    elif assumes is not None:
        checks.choice(assumes, "family", FAMILIES)
    by_epsilon = assumes is None and listener.assumes is None
    listener = with_claims_of(listener, utterances, by_epsilon=by_epsilon)
    if assumes is None or isinstance(assumes, Speaker):
        return listener, assumes
    # A state shows the family which features are ordered.
    tables = Tables(listener.prior.sample(1), utterances, {})
    return listener, _family(assumes, tables, None, None, None, listener, goal, None, limits)


def _warn_of_replaced(listener: Listener, *, by_epsilon: bool, chose: bool) -> None:
    """Warn of any part of the listener that the fitted model has no place for."""
    if by_epsilon and listener.assumes is not None:
        warn_unused(
            "assumes",
            "fit_listener learns an ε in place of the listener's assumed speaker, so silence tells "
            "the fitted listener nothing. Give a listener with epsilon= if that is meant, or learn "
            "a speaker with fit_listener(..., assumes=)",
        )
    if chose and listener.policy != "best" and not isinstance(listener.policy, SoftmaxPolicy):
        warn_unused("policy", "fit_listener explains choices by the expected pay and noise alone")
