"""A speaker written as a Pyro program."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.features import Features, State
from palter._algebra.functions import naming_features
from palter._algebra.language import Language, Utterance
from palter._algebra.likelihood import Likelihood
from palter._algebra.replicas import GROUPS
from palter._algebra.tensors import logsumexp_by, seeded, zeros
from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter._core.threads import isolated
from palter.models.programs import depending_on
from palter.models.speakers import Sampler, Speaker
from palter.models.tracing.integration import MAX_RUNS, Integration, Paths, with_replicas
from palter.models.vocabulary import Vocabulary, optional_vocabulary

_BATCH = 4000


class PyroSpeaker(Speaker):
    """A speaker written as a Pyro program.

    Its sites are drawn afresh for each utterance, and are summed out as for `PyroPrior`. If that
    would take too long, the speaker can still be the real one under Monte Carlo, which just runs
    the program.

    Args:
        model: The program `model(state) -> utterance`. It gets a dict of plain values.
        vocabulary: The `Vocabulary` of sentences that it speaks, if it does not state features.
        samples: The number of particles for continuous sites. By default 4,000, or fewer if they
            cannot run as a batch.
        seed: The seed of the random numbers, or `None` for a fresh one.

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
    ) -> None:
        self.program = checks.function(model, "model")
        self.vocabulary = optional_vocabulary(vocabulary)
        self.samples = None if samples is None else checks.whole(samples, "samples", 2 * GROUPS)
        self.seed = checks.seed(seed)

    def model(self, state: State, *, features: Features | None = None, turn: int = 0) -> Any:
        """The user's own program, with what it says recorded as the site `said/<turn>`.

        Pyro cannot see into plain Python, so its graph links that site to all that the program
        could have used: every feature, and each of the program's own sites.
        """
        language = self._language_for(state, features)
        values = language.space.decode(language.space.encode(state).tolist())
        trace = poutine.trace(self.program).get_trace(values)
        codes = language.encode(trace.nodes["_RETURN"]["value"])
        sites = [trace.nodes[name]["value"] for name in trace.stochastic_nodes]
        inputs = [*sites, *(state[name] for name in values)]
        pyro.deterministic(f"said/{turn}", depending_on(torch.tensor(codes), inputs))
        return language.decode(codes)

    def _likelihood(self, language: Language) -> Likelihood:
        space = language.space
        if space.size() > MAX_RUNS:
            raise TooLargeError(
                f"A PyroSpeaker cannot be tabulated over {count(space.size())} states. "
                "It can still be the real speaker, with method='monte_carlo'."
            )
        # Each run gets its own copy of the state, as a program may well edit it and return it.
        programs = [functools.partial(_run, self.program, state) for state in space.each_state()]
        integration = Integration("the speaker's program", self.samples, _BATCH, self.seed)
        with naming_features(space):
            said, totals = integration.run(programs, lambda paths: _tabulate(paths, language))

        def channels(table: Tensor) -> tuple[Channel]:
            if table.isneginf().all(0).any():
                raise InputError("In some state the speaker's observations have probability zero.")
            return (Channel.of_logs(language, said, table.log_softmax(0)),)

        table, replicas = with_replicas(totals)
        return Likelihood(
            channels(table), replicas=tuple(Likelihood(channels(t)) for t in replicas)
        )

    @memoised
    def _sampler(self, language: Language) -> Sampler:
        try:
            return self._bind(language)
        except TooLargeError:
            return _Runner(self.program, language)


def _run(program: Callable[[State], Utterance], state: State) -> Utterance:
    return program(dict(state))


def _tabulate(paths: Paths, language: Language) -> tuple[Tensor, Tensor]:
    """The `[utterance, slot]` utterances made, and log weights `[group, utterance, state]`."""
    states, groups = language.space.size(), 1
    tables: dict[tuple[int, ...], dict[int, Tensor]] = defaultdict(dict)
    for state, path in paths:
        by_state = tables[tuple(language.encode(path.result))]
        logs = logsumexp_by(path.log_weight, path.particles % GROUPS, GROUPS)
        by_state[state] = torch.logaddexp(by_state[state], logs) if state in by_state else logs
        groups = GROUPS if path.particles[-1] else groups
    require_memory(
        3 * groups * len(tables) * states,
        f"A table of {count(len(tables))} utterances by {count(states)} states",
        "Use fewer features.",
    )
    totals = zeros(groups, len(tables), states) - torch.inf
    for row, by_state in enumerate(tables.values()):
        totals[:, row, list(by_state)] = torch.stack(list(by_state.values()), -1)[:groups]
    return torch.tensor(list(tables)), totals


@dataclass(frozen=True)
class _Runner:
    """Draws each utterance by running the program, seeded by one of its uniforms."""

    program: Callable[[State], Utterance]
    language: Language
    replicas: tuple["_Runner", ...] = ()

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor:
        space, said = self.language.space, []
        with isolated(), seeded(0), naming_features(space), torch.no_grad():
            for codes, uniform in zip(states.tolist(), uniforms[:, 1].tolist(), strict=True):
                torch.default_generator.manual_seed(int(uniform * 2**32))
                said.append(self.language.encode(self.program(space.decode(codes))))
        return torch.tensor(said)
