"""Learning how a speaker talks, from a log."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from pyro import poutine
from torch import Tensor

from palter._algebra import coding
from palter._algebra.features import Features, FeatureSpace
from palter._algebra.tensors import seeded
from palter._core import checks
from palter._core.errors import InputError
from palter.inference.fitting.count_families import ChannelFamily, NoisyFamily, TableFamily
from palter.inference.fitting.family import Family
from palter.inference.fitting.fit import Run, row_labels
from palter.inference.fitting.identification import check_identified
from palter.inference.fitting.incentive_family import StrategicFamily
from palter.inference.fitting.network_family import NeuralFamily
from palter.inference.fitting.pooling import sample_pooled
from palter.inference.fitting.program_family import OwnFamily, example_speaker
from palter.inference.fitting.speaker_results import SpeakerFit, SpeakerFits, Utterances
from palter.inference.fitting.speech_log import Cases, Tables, tally
from palter.inference.sampling.samplers import Sample, Settings, sample
from palter.inference.strategic_speaker import Goal
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.models.speakers import Speaker
from palter.models.vocabulary import Vocabulary, optional_vocabulary

FAMILIES: dict[str, Any] = {
    family.name: family
    for family in (NoisyFamily, ChannelFamily, StrategicFamily, TableFamily, NeuralFamily)
}


def fit_speaker(
    states: pd.DataFrame | None,
    utterances: Utterances,
    family: str | Callable[[], Speaker] = "noisy",
    *,
    features: Features | None = None,
    vocabulary: Vocabulary | None = None,
    prior: Prior | None = None,
    listener: Listener | None = None,
    goal: Goal = None,
    pseudocount: float | None = None,
    speaker_id: Any = None,
    by: Any = None,
    method: str = "auto",
    chains: int = 4,
    draws: int = 250,
    warmup: int = 100,
    steps: int = 2000,
    seed: int | None = 0,
    progress: bool = True,
) -> Any:
    """The posterior over speakers, given two aligned tables of states and of what was said.

    An empty cell of `utterances` is an omission, and sentences come as one column. An empty cell
    of `states` is an unknown truth, which is summed over under `prior`; `None` means that all are.
    The features are `features`, or else those of `listener` or `prior`, or else the columns.

    `family` is "noisy", "channel", "strategic" (which takes `listener` and `goal`), "table" (which
    takes `pseudocount`), "neural", or a Pyro program that samples parameters and returns a speaker.

    `speaker_id` pools partially over people. `by` fits each condition apart, and the result is
    then `{condition: fit}`. Each is the name of a column, or has a label for each row.

    `method` is "nuts", "svi" (for `steps` steps) or "exact". "auto" is NUTS, but exact draws for
    "table", and SVI for "neural" or past 2,000 parameters. `draws` and `warmup` are for each chain.
    """
    settings = Settings.of(method, chains, draws, warmup, steps, seed, progress)
    tables = Tables.of(states, utterances, speaker_id=speaker_id, by=by)
    for value, kind, what in ((prior, Prior, "prior"), (listener, Listener, "listener")):
        if value is not None:
            checks.instance(value, kind, what)
    if states is None and prior is None:
        raise InputError("With no states, give a prior= under which to sum over them.")
    chosen = _family(family, tables, features, vocabulary, prior, listener, goal, pseudocount)
    who, ids = tables.groups("speaker_id") if speaker_id is not None else (None, ())
    joint = None if prior is None else prior._joint.on(chosen.language.space, "The prior")
    cases, index = tables.cases(chosen.language, joint, who), tables.states.index
    if by is None:
        return _fit(chosen, cases, prior, index, ids, settings)
    places, conditions = tables.groups("by")
    fits = {}
    for place, condition in enumerate(conditions):
        rows = places == place
        own = replace(settings, seed=(settings.seed + place) % 2**63)
        fits[condition] = _fit(chosen, cases[rows], prior, index[rows.numpy()], ids, own)
    return SpeakerFits(fits, places.numpy(), row_labels(index))


def _family(
    family: Any,
    tables: Tables,
    features: Features | None,
    vocabulary: Vocabulary | None,
    prior: Prior | None,
    listener: Listener | None,
    goal: Goal,
    pseudocount: float | None,
) -> Family:
    kind: Any = (
        OwnFamily if callable(family) else FAMILIES[checks.choice(family, "family", FAMILIES)]
    )
    if goal is not None and kind is not StrategicFamily:
        raise InputError("goal= is for family='strategic'.")
    if pseudocount is not None and kind is not TableFamily:
        raise InputError("pseudocount= is for family='table'.")
    vocabulary = optional_vocabulary(vocabulary) or getattr(listener, "vocabulary", None)
    if kind is OwnFamily:
        vocabulary = vocabulary or example_speaker(family).vocabulary
    if vocabulary is None and _sentences(tables.utterances):
        raise InputError(
            "The utterances are sentences, so give the vocabulary= that they are from."
        )
    if kind is StrategicFamily:
        if listener is None:
            raise InputError("The 'strategic' family needs the listener= whom the speaker pushes.")
        if vocabulary is not listener.vocabulary:
            listener = listener.replace(vocabulary=vocabulary)
        return StrategicFamily(listener, goal, _ordered(tables.states, listener._space))
    if features is None:
        known = listener or prior
        features = (known._space if known else _space_of(tables)).as_mapping()
    if callable(family):
        return OwnFamily(features, vocabulary, family)
    return kind(features, vocabulary, *([] if pseudocount is None else [pseudocount]))


def _sentences(utterances: Any) -> bool:
    if isinstance(utterances, pd.DataFrame):
        return False
    return any(isinstance(each, str) for each in utterances)


def _space_of(tables: Tables) -> FeatureSpace:
    try:
        return coding.infer_space(tables.states)
    except coding.NotFeaturesError as error:
        fix = "Leave such columns out, or say what the features are with features= or prior=."
        raise InputError(f"{error.cause} {fix}") from None


def _ordered(states: pd.DataFrame, space: FeatureSpace) -> list[str]:
    """The features whose columns are ordered categories."""
    found = []
    for feature in space:
        dtype = states.dtypes.get(feature.name)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            codes = [feature.code(value) for value in dtype.categories]
            if codes not in (sorted(codes), sorted(codes, reverse=True)):
                raise InputError(
                    f"The listener's prior lists the values of {feature.name!r} in another order "
                    "than the column does. Fit the prior to the same ordered column."
                )
            found.append(feature.name)
    return found


def _fit(
    family: Family,
    rows: Cases,
    prior: Prior | None,
    index: pd.Index,
    ids: tuple[Hashable, ...],
    settings: Settings,
) -> SpeakerFit:
    if ids:
        present, who = rows.who.unique(return_inverse=True)
        rows, ids = replace(rows, who=who), tuple(ids[i] for i in present.tolist())
    cases, place = rows.distinct()
    counts = tally(place, len(cases))
    _require_possible(family, cases, place, index)
    check_identified(family, cases, place)
    if ids:
        drawn = sample_pooled(family, family.total(cases, counts), len(ids), settings)
    else:
        drawn = _single(family, cases, counts, settings)
    patterns = torch.cat([cases.who[:, None], cases.states, cases.said], -1).int().numpy()
    run = Run.of(drawn, settings)
    fit = SpeakerFit(family, run, prior, patterns, place.int().numpy(), row_labels(index), ids)
    fit._check_mixing()
    return fit


def _require_possible(family: Family, cases: Cases, place: Tensor, index: pd.Index) -> None:
    """Refuse a row that no speaker of the family would say. Only these two rule anything out."""
    if not isinstance(family, OwnFamily | NoisyFamily):
        return
    alone = replace(cases, who=torch.zeros_like(cases.who))
    with poutine.block(), seeded(0):
        score = family.scorer(alone)
        tries = [{k: v[None, None].double() for k, v in family.prior().items()} for _ in range(3)]
        never = torch.cat([score(sites) for sites in tries]).isneginf().all(0)
    if never.any():
        said = family.language.decode(cases.said[never][0].tolist())
        where = coding.locate(pd.Series(index=index), never[place].numpy())
        raise InputError(
            f"No speaker of this family says what was said in {where}, such as {said!r}. "
            "Let the family lie and omit wherever the log does."
        )
    if isinstance(family, OwnFamily):
        family.check_gradient(family.total(alone, tally(place, len(cases))))


def _single(family: Family, cases: Cases, counts: Tensor, settings: Settings) -> Sample:
    exact = settings.method == "exact" or (settings.method == "auto" and family.prefers_exact)
    if exact and not cases.latent.any():
        settings.require_room(family.table_size())
        with seeded(settings.seed):
            if sites := family.exact(cases, counts, settings.total):
                return Sample("exact", sites)
    return sample(family.problem(family.total(cases, counts)), settings)
