"""Making a listener ready for one computation."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from palter._core import checks
from palter.models.listeners.listener import Listener
from palter.models.listeners.overhearing import overheard
from palter.models.listeners.questions import Questions, questions_for
from palter.models.priors.prior import DependencePrior, Prior, TiltedPrior
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Claims, language_of
from palter.states.features import FeatureSpace
from palter.states.joints.mixture import MixtureJoint
from palter.states.tables import coding


def bind(
    listener: Listener,
    *,
    speaker: Speaker | None = None,
    world: Any = None,
    said: Any = None,
    questions: Questions = None,
) -> Listener:
    """The listener, ready for this speaker, these true states and these utterances.

    A listener with no vocabulary takes the speaker's, or else hears just the claims in `said`, a
    list or a table of utterances. Any new number in `world`, which is a state, a table or a prior,
    joins its prior at probability 0. So does a new category in a table, if the prior was fitted
    to rows.
    """
    checks.instance(listener, Listener, "listener")
    if listener.vocabulary is None and speaker is not None and speaker.vocabulary is not None:
        listener = listener.replace(vocabulary=speaker.vocabulary)
    space = listener._space
    if space.has_numbers and world is not None:
        if isinstance(world, Prior):
            seen = {f.name: f.numbers for f in world._space if f.numbers is not None}
        else:
            seen = coding.numbers_in(world, space)
        space = space.including(seen, isinstance(listener.vocabulary, Claims))
    if isinstance(world, pd.DataFrame) and _is_fitted(listener.prior):
        grows = isinstance(listener.prior._joint, MixtureJoint)
        space = coding.with_new_values(world, space, grows)
    language = None
    if listener.vocabulary is None and said is not None:
        asked = [q.feature for q in questions_for(questions, len(said)) if q]
        latent = listener.prior._joint.latent
        if latent or listener.prior._recognises_rows:
            space = _with_stated(space, said, bool(latent and latent.exact))
        by_epsilon = listener.assumes is None
        language = overheard(space, said, asked, by_epsilon, bool(latent and latent.exact))
    if language is None and space is listener._space:
        return listener
    return listener._hearing(language or language_of(space, listener.vocabulary))


def _with_stated(space: FeatureSpace, said: Any, normal: bool) -> FeatureSpace:
    """The space with each number that is stated.

    A `normal` number far from its mean takes the others with it, so they get values out there too.
    """
    if not isinstance(said, pd.DataFrame):
        utterances = checks.sequence(said, "The utterances")
        said = pd.DataFrame([dict(u) for u in utterances if isinstance(u, Mapping | pd.Series)])
    stated = coding.numbers_in(said, space)
    if normal and stated:
        ends = {each.name: np.array([each.values[0], each.values[-1]]) for each in space}
        gaps = np.concatenate([(x - ends[n].mean()) / np.ptp(ends[n]) for n, x in stated.items()])
        if (reach := np.abs(gaps[np.isfinite(gaps)]).max(initial=0)) > 0.3:
            steps = np.linspace(-1, 1, 4096) * (2 * reach + 0.5)
            space = space.including({n: e.mean() + np.ptp(e) * steps for n, e in ends.items()})
    return space.including(stated)


def _is_fitted(prior: Prior) -> bool:
    changed = isinstance(prior, DependencePrior | TiltedPrior)
    return prior._record is not None or (changed and _is_fitted(cast(Any, prior).prior))


def with_prior(listener: Listener, prior: Prior, what: str = "The prior") -> Listener:
    """A bound listener with another prior, which may lack some of its numbers."""
    joint = prior._joint.on(listener._space, what)
    return listener._with(prior=prior if joint is prior._joint else prior._with(_joint=joint))


def with_claims_of(listener: Listener, utterances: Any, *, by_epsilon: bool) -> Listener:
    """The listener, whose vocabulary, if it has none, becomes the claims that a log makes."""
    if listener.vocabulary is None:
        heard = overheard(listener._space, utterances, [], by_epsilon)
        if heard is not None and all(slot.claim for slot in heard.given):
            return listener.replace(vocabulary=Claims(list(heard.slots.names)))
    return listener


def true_statements(listener: Listener, states: Any) -> Any:
    """What could truly be stated of a state or a table, in the form of `bind`'s `said`."""
    names = list(listener._space.names)
    if isinstance(states, pd.DataFrame):
        return states.filter(names) if listener._space.wide else None
    row = checks.mapping(states, "The state", "{'large': True}")
    return [{name: row[name] for name in names if name in row}]
