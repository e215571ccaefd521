"""A speaker written as a Pyro program."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyro
import torch
from numpy.typing import ArrayLike
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, TooLargeError, warn
from palter._core.immutable import FrozenDict, memoised
from palter._core.limits import count
from palter._core.replicas import GROUPS, group_weights
from palter._core.tensors import logsumexp_by, runs_of, seeded, zeros
from palter._core.threads import isolated
from palter.models.programs import depending_on
from palter.models.speakers.speaker import Sampler, Speaker
from palter.models.tracing.integration import MAX_RUNS, Paths, integrate
from palter.models.tracing.paths import is_altered, is_random
from palter.models.tracing.runs import FixedParameters, arrays_by_name, user_program
from palter.models.tracing.site_probs import is_certain
from palter.models.vocabulary import Vocabulary, optional_vocabulary
from palter.states.features import OMITTED, Features, FeatureSpace, State
from palter.states.functions import UserFunction, VisibleColumns, naming_features
from palter.states.language import Language, Utterance
from palter.states.likelihoods.computed_channels import Choices, Listed
from palter.states.likelihoods.likelihood import Likelihood

_BATCH, _TRIALS = 4000, 32
#: Summing out a program's sites in one state costs about as much as so many plain calls.
_CALLS = 20
_IMPOSSIBLE = "In some state the speaker's observations have probability zero."


class PyroSpeaker(Speaker):
    """A speaker written as a Pyro program.

    Its sites are drawn afresh for each utterance, and are summed out as for `PyroPrior`. If that
    would take too long, the speaker can still be the real one under Monte Carlo, which just runs
    the program.

    Args:
        model: The program `model(state) -> utterance`. It gets a dict of plain values. An empty
            cell comes as NaN or `None`, and what is then said of it is left out.
        vocabulary: The `Claims` or sentences that it speaks, if it does not state features.
        samples: The number of particles for continuous sites. By default 4,000, or fewer if they
            cannot run as a batch.
        seed: The seed of the random numbers, or `None` for a fresh one.
        parameters: `{name: value}`, which fixes a `pyro.param` of the program. Any other follows
            Pyro's store. `save` fixes them all, so its file holds all that the store then has.

    Example:
        >>> import palter as pt
        >>> import pyro
        >>> from pyro.distributions import Bernoulli
        >>> def pitch(state):
        ...     return {"big": True} if pyro.sample("bluffs", Bernoulli(0.2)) else state
        >>> round(pt.PyroSpeaker(pitch).prob({"big": False}, {"big": True}), 3)
        0.2
    """

    def __init__(
        self,
        model: Callable[[State], Utterance],
        *,
        vocabulary: Vocabulary | None = None,
        samples: int | None = None,
        seed: int | None = 0,
        parameters: Mapping[str, ArrayLike] = FrozenDict(),
    ) -> None:
        self.program = user_program(model, 1, "one argument, the state")
        self.vocabulary = optional_vocabulary(vocabulary)
        self.samples = None if samples is None else checks.whole(samples, "samples", 2 * GROUPS)
        self.seed, self._parameters = checks.seed(seed), arrays_by_name(parameters)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | ({"parameters": self._parameters} if self._parameters else {})

    def _fixed(self) -> "PyroSpeaker":
        """The speaker as it is now. Which parameters it reads may depend on states never met."""
        stored = arrays_by_name(dict(pyro.get_param_store().items()))
        return self._with(_parameters=FrozenDict({**stored, **self._parameters}))

    def __eq__(self, other: object) -> bool:
        """A parameter that is fixed at its value in the store makes no difference."""
        if not isinstance(other, PyroSpeaker) or self.program != other.program:
            return False
        return self is other or Speaker.__eq__(self._fixed(), other._fixed())

    __hash__ = Speaker.__hash__

    def _speak(self, state: State) -> Utterance:
        """One run. It gets its own copy of the state, which a program may well edit and return."""
        with FixedParameters(self._parameters):
            return self.program(copy.copy(state))

    def model(self, state: State, *, features: Features | None = None, turn: int = 0) -> Any:
        """The user's own program, with what it says recorded as the site `said/<turn>`.

        Pyro cannot see into plain Python, so its graph links that site to all that the program
        could have used: every feature, and each of the program's own sites.
        """
        language = self._language_for(state, features)
        values = language.space.decode(language.space.encode(state).tolist())
        trace = poutine.trace(self._speak).get_trace(values)
        codes = language.encode(trace.nodes["_RETURN"]["value"])
        sites = [trace.nodes[name]["value"] for name in trace.stochastic_nodes]
        inputs = [*sites, *(state[name] for name in values)]
        pyro.deterministic(f"said/{turn}", depending_on(torch.tensor(codes), inputs))
        return language.decode(codes)

    def _likelihood(self, language: Language) -> Likelihood:
        space = language.space
        if space.listable and space.size() > MAX_RUNS:
            raise TooLargeError(
                f"A PyroSpeaker cannot be tabulated over {count(space.size())} states. "
                "It can still be the real speaker, with method='monte_carlo'."
            )
        runs = functools.partial(self._runs, language)
        user = UserFunction(runs, space, "The speaker's program", _CALLS, speaker=True)
        if space.listable:
            particles = any(len(logs) > 1 for _, logs in user(space.states())[0])
        else:
            particles = self._has_continuous_site(space)

        def likelihood(counts: Tensor | None) -> Likelihood:
            choose = functools.partial(_choose, language, user, counts)
            return Likelihood((Listed(language, user.kinds & language.kinds, choose),))

        replicas = tuple(map(likelihood, group_weights())) if particles else ()
        return replace(likelihood(zeros(GROUPS) + 1 if particles else None), replicas=replicas)

    def _runs(self, language: Language, states: Iterable[State]) -> list[tuple[Tensor, Tensor]]:
        programs = [functools.partial(self._speak, state) for state in states]
        collect = functools.partial(_tabulate, language=language, states=len(programs))
        what = "the speaker's program"
        return integrate(programs, collect, what, self.samples, _BATCH, self.seed)

    def _has_continuous_site(self, space: FeatureSpace) -> bool:
        """Whether it needs particles, as far as a few runs in random states can tell."""
        codes = np.random.default_rng(0).integers(space.shape, size=(_TRIALS, len(space)))
        with isolated(), seeded(self.seed):
            for state in map(space.decode, codes.tolist()):
                # Such a state may be impossible. A fault that matters shows in a real one.
                with suppress(Exception):
                    trace = poutine.trace(self._speak).get_trace(state)
                    sites = (trace.nodes[name] | {"value": None} for name in trace.stochastic_nodes)
                    if any(is_random(site) and not site_is_subsample(site) for site in sites):
                        return True
        return False

    @memoised
    def _sampler(self, language: Language) -> Sampler:
        if language.space.listable:
            with suppress(TooLargeError):
                return self._bind(language)
        return _Runner(self, language)


def _tabulate(paths: Paths, language: Language, states: int) -> list[tuple[Tensor, Tensor]]:
    """For each state, the `[u, slot]` utterances made and their log weights `[group, u]`."""
    tables: list[dict[tuple[int, ...], Tensor]] = [{} for _ in range(states)]
    groups = 1
    for state, path in paths:
        table, said = tables[state], tuple(language.encode(path.result))
        logs = logsumexp_by(path.log_weight, path.particles % GROUPS, GROUPS)
        table[said] = torch.logaddexp(table[said], logs) if said in table else logs
        groups = GROUPS if path.particles[-1] else groups
    if not all(tables):
        raise InputError(_IMPOSSIBLE)
    return [(torch.tensor(list(t)), torch.stack(list(t.values()), -1)[:groups]) for t in tables]


def _choose(
    language: Language, user: UserFunction[Any], counts: Tensor | None, states: Tensor
) -> Choices:
    """What the program says, if each group of its particles `counts` so many times."""
    runs, place = user(states)
    if counts is None and any(len(logs) > 1 for _, logs in runs):
        warn(
            "The speaker's program has a continuous site in a few states, whose error is left out."
        )
    times = zeros(1, 1) if counts is None else counts.log()[:, None]
    logs = [each[0] if len(each) == 1 else (each + times).logsumexp(0) for _, each in runs]
    if any(each.isneginf().all() for each in logs):
        raise InputError(_IMPOSSIBLE)
    rows, which = runs_of(torch.tensor([len(each) for each in logs]), place)
    chances = torch.cat([each.log_softmax(0) for each in logs])[which]
    said = torch.cat([each for each, _ in runs])
    return Choices.known(language, states, rows, said, chances, which)


@dataclass(frozen=True)
class _Runner:
    """Draws each utterance by running the program, seeded by one of its uniforms.

    A plain run would ignore any weights, so a program that has some is summed out after all.
    """

    speaker: PyroSpeaker
    language: Language
    replicas: tuple["_Runner", ...] = ()

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor:
        space, said = self.language.space, []
        with isolated(), seeded(0), naming_features(space), torch.no_grad(), _Weights() as weights:
            views = VisibleColumns(space, space.everything, shows_gaps=True).views(states.tolist())
            for state, uniform in zip(views, uniforms[:, 1].tolist(), strict=True):
                torch.default_generator.manual_seed(int(uniform * 2**32))
                said.append(self.language.encode(self.speaker._speak(state)))
        if weights.found:
            return self.speaker._bind(self.language).sample(states, uniforms)
        codes = torch.tensor(said).reshape(len(states), -1)
        return codes.masked_fill_(self.language.unknown(codes, states), OMITTED)


class _Weights(Messenger):
    """Notices an observation, a factor, a mask or a scale."""

    found = False

    def _pyro_sample(self, msg: Any) -> None:
        site = msg["fn"]
        if is_certain(site):
            value = site.sample() if msg["value"] is None else msg["value"]
            self.found |= bool(site.log_prob(value).any())
        elif not site_is_subsample(msg):
            self.found |= msg["value"] is not None or is_altered(msg)
