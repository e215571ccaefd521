"""What a listener believes after a conversation."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks, replicas
from palter._core.display import Tabular
from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter._core.tensors import BLOCK, real, zeros
from palter.models.listeners.tasks import AcceptTask
from palter.models.priors.prior import Prior
from palter.models.speakers.epsilon import epsilons_of
from palter.models.speakers.rates import Rate
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary
from palter.states.claims.claim import TRUE, FeatureClaim
from palter.states.claims.parser import parse_claim
from palter.states.features import State
from palter.states.formula import Formula
from palter.states.joints.drawn import listable, possible_states
from palter.states.joints.gibbs import MCMC
from palter.states.joints.joint import Joint
from palter.states.joints.sampled import SampledJoint
from palter.states.likelihoods.likelihood import (
    Likelihood,
    Turn,
    member_factors,
    member_logs,
    state_partition,
)
from palter.states.partition import Partition


class Belief(Tabular, Prior):
    """A posterior, as `posterior` returns it: a `Prior` that remembers how it came about.

    `said` holds the utterances. A listener who starts from this belief and assumes the same
    population goes on learning about the same speaker. Its table and its picture begin with what
    the listener wants.

    Args:
        prior: What was believed before.
        joint: The distribution over states afterwards, as an engine found it.
        turns: Each utterance, with the likelihood by which it was weighed.
        assumed: The speaker that the listener assumed, or `None` for a fixed ε.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> belief = pt.posterior(pt.Listener(prior, epsilon=0.1), {"big": True})
        >>> belief.said, round(belief.prob({"big": True}), 3)
        (({'big': True},), 0.9)
    """

    #: The `engine=` that `posterior` was given.
    _engine: str | MCMC = "auto"
    #: The vocabulary in which it heard what was said.
    _vocabulary: Vocabulary | None = None
    #: The listener's task, if its wants can be written as claims.
    _task: AcceptTask | None = None
    #: What the listener has to estimate, if that is its task.
    _quantity: Any = None

    def __init__(
        self, prior: Prior, joint: Joint, turns: Sequence[Turn], assumed: Speaker | None
    ) -> None:
        self.prior = prior
        self._joint = joint
        self._turns = tuple(turns)
        self._assumed = assumed

    @property
    def said(self) -> tuple[Any, ...]:
        """The utterances that led to this belief, in order."""
        return tuple(t.likelihood.language.decode(t.said[0].tolist()) for t in self._turns)

    @property
    @memoised
    def speaker(self) -> Speaker:
        """The assumed speaker, with a population's weights updated by what was said."""
        return self.speaker_if({})

    def speaker_if(self, state: State) -> Speaker:
        """The assumed speaker, updated by what was said and by this whole or partial state."""
        if self._assumed is None:
            raise InputError(
                "With a fixed epsilon, a listener learns nothing of the speaker. Give it a prior, "
                "such as epsilon=Beta(1, 9), or assumes=SpeakerPopulation(...)."
            )
        if not self._turns or self._turns[0].likelihood.members == 1:
            return self._assumed
        who, given = self._who(self._turns), self._claims(state)
        kinds = Partition.of_all(self._space, [who.kinds, *(claim.kinds for claim in given)])
        rows = listable(self._joint, kinds).rows(kinds)
        for claim in given:
            rows = rows.reweight(real(claim.index(rows.states) == TRUE).log())
        if rows.log_total.isneginf():
            raise InputError(
                f"The listener thinks that the state {checks.brief(state)} is impossible."
            )
        step = max(1, BLOCK // who.batch[0])
        blocks = zip(rows.states.split(step), rows.probs.split(step), strict=True)
        weights = torch.stack([who.function(states).exp() @ probs for states, probs in blocks])
        return self._assumed._having_heard(weights.sum(0))

    def _who(self, turns: Sequence[Turn]) -> Formula:
        """ln P(member | state, all that was said)."""
        local = all(turn.likelihood.local for turn in turns)
        kinds = (
            Partition.by(self._space, member_factors(turns)) if local else state_partition(turns)
        )
        return Formula(kinds, (turns[0].likelihood.members,), functools.partial(_who, tuple(turns)))

    def _knowing(self, speaker: Speaker, likelihood: Likelihood) -> Likelihood:
        if likelihood.members == 1:
            return likelihood
        if not self._turns or self._assumed is None or speaker not in (self._assumed, self.speaker):
            return self.prior._knowing(speaker, likelihood)

        def informed(each: Likelihood, turns: Sequence[Turn]) -> Likelihood:
            return replace(each, weights=self._who(turns))

        others = (
            informed(each, [replicas.replica(turn, number) for turn in self._turns])
            for number, each in enumerate(likelihood.replicas)
        )
        return replace(informed(likelihood, self._turns), replicas=tuple(others))

    def _hidden(self, states: Joint, n: int, seed: int) -> pd.DataFrame:
        return self.prior._hidden(states, n, seed)

    @property
    def _epsilons(self) -> list[Rate] | None:
        """The ε of each turn, or `None` if the assumed speaker weighed them."""
        given = [turn.epsilon for turn in self._turns]
        if given and None not in given:
            return given
        # A belief that was passed to a reward has only its likelihoods.
        heard = [turn.likelihood for turn in self._turns]
        if not heard or heard[0].members > 1:
            return None
        real = self._assumed is not None and self._assumed._bind(heard[0].language).normalised
        return None if real else list(map(epsilons_of, heard))

    @property
    def _sampler(self) -> MCMC | None:
        return self._joint.gibbs.settings if isinstance(self._joint, SampledJoint) else None

    def __eq__(self, other: object) -> bool:
        """Equal beliefs drew the same evidence from the same words, and would go on alike."""
        if not isinstance(other, Belief):
            return False

        def origin(belief: Belief) -> tuple[Any, ...]:
            return belief.prior, belief.said, belief._assumed, belief._sampler

        if origin(self) != origin(other):
            return False
        if self.prior._joint.latent:
            return self._epsilons == other._epsilons
        local = all(turn.likelihood.local for turn in self._turns)
        if not (local or self._space.listable):
            states = possible_states(self.prior._joint, state_partition(self._turns))
            return _alike(*(member_logs(belief._turns, states) for belief in (self, other)))
        ours, theirs = (member_factors(b._turns) if b._turns else [] for b in (self, other))
        pairs = zip(ours, theirs, strict=False)
        same = (a.scope == b.scope and _alike(a.table, b.table) for a, b in pairs)
        return len(ours) == len(theirs) and all(same)

    __hash__ = Prior.__hash__

    def _fields(self) -> dict[str, Any]:
        return {"prior": self.prior, "said": self.said, "marginals": self._joint.marginals}

    def _changes(self) -> pd.DataFrame:
        """The probability `before` and `after` of each want, and then of the other `marginals`.

        `wanted` marks the wants. One about a number stands in for that number's middle value.
        """
        wants = self._task._claims(self._space) if self._task else []
        replaced: list[str] = []
        for claim in (parse_claim(want, self._space) for want in wants):
            if isinstance(claim, FeatureClaim):
                feature = self._space[claim.position]
                outcomes = feature.outcomes()
                same = (feature.indicators() == claim.holds).all(-1) | (len(outcomes) == 1)
                replaced += itertools.compress(outcomes, same.tolist())

        def column(prior: Prior) -> pd.Series:
            wanted = pd.Series({want: prior.prob(want) for want in wants}, dtype=float)
            return pd.concat([wanted, prior.marginals().drop(replaced)])

        table = pd.DataFrame({"before": column(self.prior), "after": column(self)})
        return table.assign(wanted=np.arange(len(table)) < len(wants))

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self._changes()
        if (wanted := table.pop("wanted")).any():
            table["wanted"] = np.where(wanted, "yes", "")
        heard = ", ".join(map(repr, self.said)) or "nothing"
        heard = heard if len(heard) <= 120 else f"{len(self._turns)} utterance(s)"
        return f"Belief after {heard}" + " (approximate)" * self.approximate, table


def _alike(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=1e-13, atol=1e-13)


def _who(turns: Sequence[Turn], states: Tensor) -> Tensor:
    logs = member_logs(turns, states)[0, :, 0]
    # In a state that has been ruled out, it no longer matters who is speaking.
    return logs.where(logs.isfinite().any(0), zeros()).log_softmax(0)
