"""Learning how a speaker talks, from a log."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, warn_unused
from palter._core.tensors import seeded
from palter._core.threads import isolated
from palter.inference.fitting.fit import row_labels
from palter.inference.fitting.speakers.appeal_family import AppealFamily
from palter.inference.fitting.speakers.count_families import (
    ChannelFamily,
    DirichletFamily,
    NoisyFamily,
    TableFamily,
)
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speakers.identification import check_identified
from palter.inference.fitting.speakers.incentive_family import StrategicFamily
from palter.inference.fitting.speakers.network_family import NeuralFamily
from palter.inference.fitting.speakers.pooling import sample_pooled
from palter.inference.fitting.speakers.program_family import (
    OwnFamily,
    example_speaker,
    reads_columns,
)
from palter.inference.fitting.speakers.shift_family import MOST_VALUES, ShiftFamily
from palter.inference.fitting.speakers.softmax_family import SoftmaxFamily, denies
from palter.inference.fitting.speakers.speaker_results import SpeakerFit, SpeakerFits, Utterances
from palter.inference.fitting.speakers.torch_family import TorchFamily
from palter.inference.fitting.speech_log import Cases, Tables, holds_truths, tally
from palter.inference.incentives import Quantity
from palter.inference.sampling.run import Run
from palter.inference.sampling.settings import STEPS, WARMUP, Settings
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.models.speakers.constraints import SpeechConstraints, denials_in
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.torch_speaker import TorchSpeaker
from palter.models.vocabulary import Claims, Vocabulary, language_of, optional_vocabulary
from palter.states.features import Features, FeatureSpace
from palter.states.language import Language
from palter.states.tables import coding, column_features
from palter.states.tables.utterances import encode_utterances

_PARAMETRIC = NoisyFamily, ChannelFamily, StrategicFamily, AppealFamily, ShiftFamily
FAMILIES: dict[str, Any] = {each.name: each for each in (*_PARAMETRIC, TableFamily, NeuralFamily)}


def fit_speaker(
    states: pd.DataFrame | None,
    utterances: Utterances,
    family: str | Callable[[], Speaker] | TorchSpeaker = "noisy",
    *,
    features: Features | None = None,
    vocabulary: Vocabulary | None = None,
    prior: Prior | None = None,
    listener: Listener | None = None,
    goal: Quantity = None,
    pseudocount: float | None = None,
    speaker_id: Any = None,
    by: Any = None,
    method: str = "auto",
    chains: int = 4,
    draws: int = 250,
    warmup: int = WARMUP,
    steps: int = STEPS,
    seed: int | None = 0,
    progress: bool = True,
    budget: int | None = None,
    truthful: bool = False,
    per_feature: int | None = None,
    denials: bool | None = None,
) -> Any:
    """Learn how a speaker talks, from a log of what was true and what was said.

    Args:
        states: A row for each occasion and a column for each feature. An empty cell is an unknown
            truth, which is summed over under `prior`. `None` means that every cell is unknown.
        utterances: What was said on each occasion: a table like `states`, in which an empty cell
            is an omission, or one column or list of utterances or sentences.
        family: "noisy" (a rate of lies and one of omissions), "channel" (what is said of each
            value of each feature), "strategic" (a speaker who pushes `listener`), "appeal" (one who
            has a liking for each statement), "shift" (one who shades reports of ordered values),
            "table" (what is said in each state), "neural", a Pyro program that samples
            parameters and returns a speaker, or a `TorchSpeaker`, whose network is then fitted.
        features: The features. By default those of `listener` or `prior`, with any new numbers in
            the log, or else the columns. A "strategic" speaker always has those of `listener`.
        vocabulary: The `Claims` or sentences that can be said. By default those of `listener`, or
            the columns of `utterances` if they are claims about `listener`'s or `prior`'s features.
        prior: The distribution of the states, which is needed where any is unknown.
        listener: Whom a "strategic" speaker tries to move.
        goal: What a "strategic" speaker pushes, as for `StrategicSpeaker`.
        pseudocount: For "table", the weight of the prior in each state. The default is 1.
        speaker_id: Who spoke, as a column's name or a label for each row. People are then pooled
            partially: each has parameters of their own, drawn around the group's.
        by: Conditions to fit apart, as a column's name or a label for each row.
        method: "exact" (for "channel" and "table", with known states and no `speaker_id`),
            "importance", "nuts" or "svi". "auto" takes the first of these that suits the posterior,
            and the fit's `method` says which.
        chains: The number of chains, at least 2.
        draws: The draws to keep from each chain.
        warmup: The steps of NUTS to discard at the start of each chain.
        steps: The steps of SVI.
        seed: The same seed gives the same draws. `None` takes a fresh one.
        progress: Whether to show a progress bar.
        budget: For "strategic" and "appeal", the most statements in a pitch. With a budget, a
            hundred claims are no trouble. Without `prior`, these two families take an empty cell
            for something that the speaker could not speak of.
        truthful: For those two, whether the speaker can say only what is true.
        per_feature: For those two, the most statements about any one feature.
        denials: For those two, whether the speaker may deny a claim, or say that a yes/no feature
            is not so. By default it may only if it does so somewhere in the log.

    Returns:
        A `SpeakerFit`. With `by` it is a `SpeakerFits`, which maps each condition to its fit.

    Example:
        A seller always says that a quiet house is quiet, and says nothing of a noisy one.

        >>> import palter as pt
        >>> import pandas as pd
        >>> states = pd.DataFrame({"quiet": [True, False] * 100})
        >>> said = pd.DataFrame({"quiet": [True, None] * 100})
        >>> fit = pt.fit_speaker(states, said, "channel")
        >>> buyer = pt.Listener(pt.IndependentPrior({"quiet": 0.5}), assumes=fit.speaker)
        >>> round(pt.posterior(buyer, {}).prob({"quiet": True}), 2)  # silence is bad news
        0.01
    """
    settings = Settings(method, chains, draws, warmup, steps, seed, progress)
    tables = Tables.of(states, utterances, speaker_id=speaker_id, by=by)
    for value, kind, what in ((prior, Prior, "prior"), (listener, Listener, "listener")):
        if value is not None:
            checks.instance(value, kind, what)
    if states is None and prior is None:
        raise InputError("With no states, give a prior= under which to sum over them.")
    limits = given_limits(budget, truthful, per_feature, denials)
    chosen = _family(
        family, tables, features, vocabulary, prior, listener, goal, pseudocount, limits
    )
    cases, index = chosen.cases(tables, prior, None), tables.states.index
    chosen.check(cases, index)

    def fit(rows: np.ndarray, settings: Settings) -> SpeakerFit:
        who, ids = tables.people("speaker_id", rows)
        distinct, place = replace(cases[rows], who=who).distinct()
        _require_possible(chosen, distinct, place, index[rows])
        check_identified(chosen, distinct, place)
        run = _draw(chosen, distinct, tally(place, len(distinct)), len(ids), settings)
        patterns, labels = distinct.codes.int().numpy(), row_labels(index[rows])
        return SpeakerFit(chosen, run, prior, patterns, place.int().numpy(), labels, ids)

    return SpeakerFits._fitted(tables, settings, fit)


def given_limits(
    budget: int | None, truthful: bool, per_feature: int | None, denials: bool | None
) -> dict[str, Any]:
    """The limits that a fit was given. Without `denials`, that one is left to the log."""
    limits = SpeechConstraints.of(truthful, budget, per_feature=per_feature).limits
    return limits if denials is None else limits | {"denials": bool(denials)}


def _family(
    family: Any,
    tables: Tables,
    features: Features | None,
    vocabulary: Vocabulary | None,
    prior: Prior | None,
    listener: Listener | None,
    goal: Quantity,
    pseudocount: float | None,
    limits: dict[str, Any],
) -> Family:
    """The `Family` that the arguments of `fit_speaker` describe, once they are checked."""
    if isinstance(family, TorchSpeaker) or callable(family):
        kind: Any = OwnFamily if callable(family) else TorchFamily
    else:
        kind = FAMILIES[checks.choice(family, "family", FAMILIES)]
    if goal is not None and kind is not StrategicFamily:
        raise InputError("goal= is for family='strategic'.")
    if pseudocount is not None and kind is not TableFamily:
        raise InputError("pseudocount= is for family='table'.")
    if limits and not issubclass(kind, SoftmaxFamily):
        raise InputError(
            f"{next(iter(limits))}= is for the families 'strategic' and 'appeal'. Any other "
            "speaker that has such limits takes them itself."
        )
    vocabulary = optional_vocabulary(vocabulary) or getattr(listener, "vocabulary", None)
    if kind is OwnFamily:
        vocabulary = vocabulary or example_speaker(family).vocabulary
    known = (listener or prior) if features is None else None
    if kind is TorchFamily:
        given = known._space.as_mapping() if known else features
        return TorchFamily.of(family, tables, given, whole=prior is not None)
    if vocabulary is None and known:
        vocabulary = tables.claims(known._space)
    if vocabulary is None and _sentences(tables.utterances):
        raise InputError(
            "The utterances are sentences or claims, so give the vocabulary= that they are from."
        )
    if kind is StrategicFamily:
        if listener is None:
            raise InputError("The 'strategic' family needs the listener= whom the speaker pushes.")
        if features is not None and FeatureSpace.of(features) != listener._space:
            warn_unused("features", "the 'strategic' family takes those of its listener")
        if vocabulary is not listener.vocabulary:
            listener = listener.replace(vocabulary=vocabulary)
        limits = _with_denials(limits, tables, listener._language)
        return StrategicFamily(listener, goal, _ordered(tables.states, listener._space), **limits)
    if known and isinstance(vocabulary, Claims):
        features = known._space.as_mapping()
    elif known:
        features = tables.including_numbers(known._space, counts=False).as_mapping()
    of_columns = isinstance(vocabulary, Claims) and not holds_truths(tables.states, vocabulary)
    if kind is OwnFamily and vocabulary and of_columns:
        space = tables.columns() if features is None else FeatureSpace.of(features)
        if reads_columns(example_speaker(family), vocabulary._language(space)):
            return OwnFamily(tables.including_numbers(space).as_mapping(), vocabulary, family, True)
    if kind is ShiftFamily:
        space = _reported_values(tables) if features is None else FeatureSpace.of(features)
        return ShiftFamily(space.as_mapping(), vocabulary, _ordered(tables.states, space))
    if features is None:
        features = _space_of(tables, vocabulary).as_mapping()
    if kind in (NoisyFamily, AppealFamily):
        features = _heeded(features, vocabulary)
    if callable(family):
        return OwnFamily(features, vocabulary, family)
    if kind is AppealFamily:
        limits = _with_denials(limits, tables, language_of(FeatureSpace.of(features), vocabulary))
    return kind(features, vocabulary, *([] if pseudocount is None else [pseudocount]), **limits)


def _with_denials(limits: dict[str, Any], tables: Tables, language: Language) -> dict[str, Any]:
    """The limits, which unless they say otherwise allow denials only if the log has one."""
    if "denials" in limits or not denials_in(language).any():
        return limits
    said = encode_utterances(tables.utterances, language)
    return limits | {"denials": bool(denies(language, said).any())}


def _heeded(features: Features, vocabulary: Vocabulary | None) -> Features:
    """The features that a speaker's tables need: all, or if those are too many, the ones
    that its sentences read.
    """
    space = FeatureSpace.of(features)
    if vocabulary is None or isinstance(vocabulary, Claims) or space.fits_table(4):
        return features
    read = vocabulary._language(space).kinds.scope
    return FeatureSpace(tuple(space[i] for i in read or (0,))).as_mapping()


def _sentences(utterances: Any) -> bool:
    """Whether the utterances are sentences from a vocabulary, and not statements of features."""
    if isinstance(utterances, pd.DataFrame):
        return False
    return any(isinstance(each, str) for each in utterances)


def _space_of(tables: Tables, vocabulary: Vocabulary | None) -> FeatureSpace:
    """The features of a log: its columns, or for claims those that are claimed of."""
    if isinstance(vocabulary, Claims):
        if holds_truths(tables.states, vocabulary):
            return FeatureSpace.of(list(vocabulary))
        space = tables.columns()
        about = vocabulary._language(space).about().any(0)
        return FeatureSpace(tuple(itertools.compress(space, about)))
    try:
        return column_features.infer_space(tables.states)
    except coding.NotFeaturesError as error:
        fix = "Leave such columns out, or say what the features are with features= or prior=."
        raise InputError(f"{error.cause} {fix}") from None


def _reported_values(tables: Tables) -> FeatureSpace:
    """The features of a log of reports. A number has all the values that are true or reported, and
    the whole numbers between them if it has no fractions.
    """
    said, features = tables.utterances, dict[str, Any]()
    if not isinstance(said, pd.DataFrame):
        said = pd.DataFrame([each for each in said if isinstance(each, Mapping)])
    for name, column in tables.states.items():
        if not pd.api.types.is_any_real_numeric_dtype(column):
            features |= _space_of(replace(tables, states=column.to_frame()), None).as_mapping()
            continue
        reports = pd.to_numeric(said.get(name, column), errors="coerce")
        seen = np.union1d(column.dropna().astype(float), reports.dropna().astype(float))
        whole = len(seen) and (seen % 1 == 0).all() and np.ptp(seen) < MOST_VALUES
        features[name] = range(int(seen[0]), int(seen[-1]) + 1) if whole else seen.tolist()
    return FeatureSpace.of(features)


def _ordered(states: pd.DataFrame, space: FeatureSpace) -> list[str]:
    """The features whose columns are ordered categories."""
    found = []
    for feature in space:
        dtype = states.dtypes.get(feature.name)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            codes = [feature.code(value) for value in dtype.categories]
            if codes not in (sorted(codes), sorted(codes, reverse=True)):
                raise InputError(
                    f"The prior or features= lists the values of {feature.name!r} in another "
                    "order than the column does. Give both the same order."
                )
            found.append(feature.name)
    return found


def _require_possible(family: Family, cases: Cases, place: Tensor, index: pd.Index) -> None:
    """Refuse a row that no speaker of the family would say.

    Only the noisy family and a user's own can give an utterance probability zero.
    """
    if not isinstance(family, OwnFamily | NoisyFamily):
        return
    alone = replace(cases, who=torch.zeros_like(cases.who))
    with isolated(), seeded(0):
        score = family.log_likelihood(alone)
        tries = [{k: v[None, None].double() for k, v in family.prior().items()} for _ in range(3)]
        never = torch.cat([score(sites) for sites in tries]).isneginf().all(0)
    if never.any():
        said = family.language.decode(cases.said[never][0].tolist())
        where = coding.locate(pd.Series(index=index), never[place].numpy())
        raise InputError(
            f"No speaker of this family says what was said in {where}, such as {said!r}. "
            "Let the family lie and omit wherever the log does."
        )


def _draw(family: Family, cases: Cases, counts: Tensor, people: int, settings: Settings) -> Run:
    """Draw the parameters: exactly where that is wanted and possible, or else by a sampler.

    `people` is the number of speakers to pool over, or 0 if the log does not tell them apart.
    """
    wanted = settings.method in {"auto", "exact"}
    if wanted and isinstance(family, DirichletFamily) and not people and not cases.latent.any():
        settings.require_room(family.table_size())
        with seeded(settings.seed):
            return Run.of("exact", family.exact(cases, counts, settings.total), settings)
    problem = family.problem(family.total_log_likelihood(cases, counts))
    return sample_pooled(problem, family.personal, people, settings)
