"""A speaker whose liking for each claim comes from a user's network."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import embedding_bag, pad

from palter._core import checks
from palter._core.errors import InputError, listing, unknown
from palter._core.immutable import FrozenDict, memoised_recently
from palter._core.tensors import NEVER, real, zeros
from palter._core.threads import PROCESS_LOCK
from palter._core.values import plain
from palter.models.programs import scratch_parameters
from palter.models.speakers.appeal_speaker import total_appeals
from palter.models.speakers.constraints import Limited
from palter.models.speakers.softmax_speaker import sayable
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Claims, Vocabulary, optional_vocabulary
from palter.states.features import OMITTED, Feature, FeatureSpace
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import equally_likely
from palter.states.likelihoods.softmax_channel import OnMenu
from palter.states.partition import Partition

Network = Callable[[Tensor], Tensor]


class TorchSpeaker(Limited, Speaker):
    """A speaker who favours the claims to which a network gives high logits.

    P(u | s) ∝ exp(the sum of the logits of u's statements) over the allowed utterances, so silence
    has a logit of 0. Train the network through `palter.functional`, or fit it to a log with
    `fit_speaker`. A module is run in evaluation mode, and is never changed. `save` keeps a
    module's weights, but of a function only the name.

    Args:
        network: Any function or module from a `[rows, inputs]` tensor to `[rows, claims]` logits,
            with the claims in the order of the vocabulary.
        inputs: The names of what it sees. A number comes as it is, yes is 1, and an empty cell is
            NaN. A category is one-hot, in the order of its values in `prior.features`. To fix that
            order, write `{name: values}`, with `None` for each other input. An input that is no
            feature of the prior is a covariate, which `given` sets.
        vocabulary: The `Claims` or sentences that it speaks.
        budget: The most statements that it may make.
        truthful: Whether it may say only what is true.
        denials: Whether it may deny a claim. A denial has the logit of its claim, unless the
            network gives twice as many logits, with those of the denials last.
        per_feature: The most statements that it may make about any one feature.

    Example:
        >>> import palter as pt
        >>> claims = pt.Claims(["quiet"])
        >>> seller = pt.TorchSpeaker(lambda x: x[:, :1] * x[:, 1:], ["big", "commission"], claims)
        >>> house = {"big": True, "quiet": False}
        >>> [round(seller.given(commission=c).prob(house, ["quiet"]), 2) for c in (0, 2)]
        [0.5, 0.88]
    """

    #: The values that `given` has set, and those of the parameters if this is a draw from a fit.
    covariates: Mapping[str, Any]
    weights: Mapping[str, np.ndarray]
    vocabulary: Vocabulary

    def __init__(
        self,
        network: Network,
        inputs: Iterable[str] | Mapping[str, Iterable[Hashable] | None],
        vocabulary: Vocabulary,
        *,
        budget: int | None = 1,
        truthful: bool = False,
        denials: bool = False,
        per_feature: int | None = None,
    ) -> None:
        self.network = checks.function(network, "network")
        if not isinstance(inputs, Mapping):
            inputs = dict.fromkeys(checks.distinct(checks.sequence(inputs, "inputs"), "input"))
        listed = {n: FeatureSpace.of({n: v})[0].values for n, v in inputs.items() if v is not None}
        self.inputs = FrozenDict((name, listed.get(name)) for name in inputs)
        if not self.inputs or (spoken := optional_vocabulary(vocabulary)) is None:
            raise InputError("A TorchSpeaker needs at least one input, and vocabulary=Claims(...).")
        self.vocabulary, self.covariates, self.weights = spoken, FrozenDict(), FrozenDict()
        self._limit(budget, truthful, per_feature=per_feature, denials=denials)
        self.budget, self.denials = self._rules.budget, self._rules.denials

    @classmethod
    def _rebuilt(cls, covariates: Any = (), weights: Any = (), **arguments: Any) -> "TorchSpeaker":
        """The speaker that has these fields, as a saved file lists them."""
        return cls(**arguments).given(**dict(covariates))._with(weights=FrozenDict(weights))

    def given(self, **covariates: Any) -> "TorchSpeaker":
        """The speaker with some inputs fixed, as in `.given(seller="dealer")`.

        Args:
            **covariates: The value of each of those inputs, in every state.
        """
        for name, value in covariates.items():
            if name not in self.inputs:
                raise unknown("input", name, self.inputs)
            self._covariate(name, value)
        fixed = {name: plain(value) for name, value in covariates.items()}
        return self._with(covariates=FrozenDict({**self.covariates, **fixed}))

    def _likelihood(self, language: Language) -> Likelihood:
        space, menu = language.space, self._rules.menu(language)
        weights = {name: real(each) for name, each in self.weights.items()}

        def logits(states: Tensor) -> Tensor:
            return self._logits(language, self._seen(space, states), weights)

        def utilities(places: Tensor, states: Tensor) -> Tensor:
            allowed = sayable(language, self.truthful, states).T
            each = logits(states).T.where(allowed, -torch.inf).contiguous()
            items, lengths = menu.items[places], menu.lengths[places]
            starts = lengths.cumsum(0) - lengths
            return embedding_bag(items[items != OMITTED], each, starts, mode="sum")[None]

        def log_totals(states: Tensor) -> Tensor:
            return self._log_totals(language, states, logits(states))[None]

        seen = Partition.whole(space, (i for n, i in space.names.items() if n in self.inputs))
        kinds = seen & language.kinds
        channel = OnMenu(language, menu, kinds, utilities, 1.0, log_totals=log_totals)
        return equally_likely([channel])

    def _covariate(self, name: str, value: Any) -> Tensor:
        """A covariate's value, as the `[input]` numbers that the network sees."""
        if (values := self.inputs[name]) is not None:
            feature = Feature(name, values)
            return real(torch.eye(len(values))[feature.required_code(value, "given")])
        if not isinstance(number := plain(value), int | float):
            raise InputError(
                f"{name}={value!r} is no number, so list the values of that input, as in "
                f"inputs={{{name!r}: [{value!r}, ...]}}."
            )
        return real([number])

    def _seen(self, space: FeatureSpace, states: Tensor) -> Tensor:
        """What the network sees of `[n, feature]` states, as `[n, input]`."""
        columns = []
        for name, values in self.inputs.items():
            if name in self.covariates:
                columns.append(self._covariate(name, self.covariates[name]).expand(len(states), -1))
                continue
            if name not in space.names:
                raise InputError(
                    f"The network's input {name!r} is not among the features "
                    f"{listing(space.names, 6)}. If it is a covariate, set it with "
                    f".given({name}=...)."
                )
            feature = space[space.names[name]]
            if values is not None:
                table = torch.stack([self._covariate(name, value) for value in feature.values])
            elif feature.numbers is None:
                table = real(torch.eye(len(feature.values)))
            else:
                table = real(feature.numbers)[:, None]
            columns.append(pad(table, (0, 0, 0, 1), value=torch.nan)[states[:, space.names[name]]])
        return torch.cat(columns, 1)

    def _logits(self, language: Language, seen: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
        """The `[n, statement]` logits. A statement with two wordings may be made in either.

        One that the rules never allow may get any number.
        """
        with PROCESS_LOCK:
            before, found = torch.get_rng_state(), run_network(self.network, seen, weights)
            if not torch.equal(before, torch.get_rng_state()):
                raise InputError(
                    "The network draws random numbers, so it is not one speaker. If its weights "
                    "have priors, learn them with fit_speaker."
                )
        columns, claims = _wordings(language, self.vocabulary, self.denials)
        widths = (claims, 2 * claims)[: 1 + self.denials]
        if not torch.is_tensor(found) or found.shape not in [(len(seen), w) for w in widths]:
            shape = list(found.shape) if torch.is_tensor(found) else f"a {type(found).__name__}"
            raise InputError(
                f"The network must give a tensor with a logit for each row and each claim, of "
                f"the shape {[len(seen), claims]}, but it gave {shape}."
            )
        if not found.sum().isfinite():
            raise InputError(
                "The network gave a logit that is not finite, for the inputs "
                f"{seen[found.isfinite().all(1).long().argmin()].tolist()}. An empty cell comes as "
                "NaN, which the network must replace."
            )
        ways = real(found).T.contiguous().index_select(0, columns.flatten() % found.shape[1])
        if len(columns) == 1:
            return ways.T
        return ways.unflatten(0, columns.shape).where(columns[..., None] >= 0, NEVER).logsumexp(0).T

    def _log_totals(self, language: Language, states: Tensor, logits: Tensor) -> Tensor:
        """ln Σ exp(logit) over the allowed utterances, as `[n]`, from `[n, statement]` logits.

        The utterances of each length add one later slot to those of the length before, so they need
        not be listed unless `per_feature` rules some out.
        """
        rules = self._rules
        allowed = sayable(language, self.truthful, states) & rules.usable(language)
        sizes, longest = language.slots.shape, rules.longest(language)
        logits = logits.masked_fill(~allowed, NEVER)
        if rules.per_feature or longest < 2:
            return total_appeals(rules.menu(language), logits).logsumexp(1)
        each = logits.unflatten(1, (len(sizes), -1)).logsumexp(2)
        ending, totals = each, [zeros(len(each), 1), each]
        for _ in range(longest - 1):
            ending = each + pad(ending.logcumsumexp(1), (1, -1), value=NEVER)
            totals.append(ending)
        return torch.cat(totals, 1).logsumexp(1)


@memoised_recently
def _wordings(language: Language, vocabulary: Vocabulary, denials: bool) -> tuple[Tensor, int]:
    """The network's `[way, statement]` columns for each statement, or −1, and how many claims."""
    if not isinstance(vocabulary, Claims):
        return torch.arange(len(language.sentences))[None], len(language.sentences)
    ways: list[list[int]] = [[] for _ in language.statements[0]]
    said = itertools.product([True, False][: 1 + denials], vocabulary)
    for column, (value, label) in enumerate(said):
        name, meant = language.fact(label, value)
        ways[2 * language.slots.position(name) + meant].append(column)
    return torch.tensor(list(itertools.zip_longest(*ways, fillvalue=-1))), len(vocabulary)


def run_network(network: Network, seen: Tensor, weights: Mapping[str, Tensor]) -> Any:
    """The network's output, with any `weights` in place of its parameters and its Pyro sites.

    It runs in float64 where it can, and leaves Pyro's parameter store as it was.
    """
    wide = network
    with ExitStack() as stack:
        if isinstance(network, nn.Module):
            own = itertools.chain(network.named_parameters(), network.named_buffers())
            tensors = {n: weights.get(n, real(v)) for n, v in own if v.is_floating_point()}
            wide = functools.partial(functional_call, network, tensors)
            for module in network.modules():
                stack.callback(setattr, module, "training", module.training)
                module.training = False
            stack.enter_context(scratch_parameters(copied=False))
        try:
            with _Sites(weights):
                return wide(seen)
        except (RuntimeError, IndexError, TypeError) as error:
            with suppress(type(error)):
                return (wide if weights else network)(seen.float())
            raise InputError(
                f"The network failed on inputs of the shape {list(seen.shape)}, in which a "
                f"category has a column for each value: {error}"
            ) from error


class _Sites(Messenger):
    """Gives a network's Pyro sites any values that are known, and all of them in float64."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.values = values

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] in self.values:
            msg["value"], msg["stop"] = self.values[msg["name"]], True

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["value"].is_floating_point():
            msg["value"] = real(msg["value"])
