"""Distributions over states: the real world, or a listener's belief about it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import arviz_adapter, checks, replicas
from palter._core.calls import verb
from palter._core.errors import InputError, warn
from palter._core.immutable import FrozenDict, Immutable
from palter._core.limits import count, require_memory
from palter._core.tensors import log_of, real
from palter._core.values import YES_NO, is_yes_no, plain
from palter.models import programs
from palter.models.priors.fit_record import FitRecord
from palter.states.claims.claim import Claim, FeatureClaim, joined
from palter.states.claims.parser import claim_in, is_claim, parse_claim, unjoined
from palter.states.factors import Factor
from palter.states.features import OMITTED, Feature, Features, FeatureSpace, Ordered, State
from palter.states.joints.building import joint_of, uncorrelated
from palter.states.joints.dependence import at_dependence
from palter.states.joints.drawn import listable
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.networks import Conditional
from palter.states.joints.normal import NormalJoint
from palter.states.joints.sampled import SampledJoint
from palter.states.joints.table import TableJoint
from palter.states.joints.tilting import Constraint, tilted
from palter.states.language import listed_claims
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.quantities import quantity_of, truth_of
from palter.states.statistics import Computed, Statistic
from palter.states.tables.coding import decode_frame
from palter.states.tables.labels import as_pandas, over_states

if TYPE_CHECKING:
    from palter.models.speakers.speaker import Speaker

#: A whole or partial state, a claim, a list of claims that all hold, or a function of the state.
Event = State | str | Sequence[str] | Callable[[State], bool]
#: The probability of each of some events, or of an event given another.
Beliefs = Mapping[Any, float]


class Prior(Immutable):
    """A distribution over states. The base of every prior and of `Belief`.

    A subclass must supply:

    - `_joint`, set in `__init__`, usually by `joint_of(space, factors)`. Engines see nothing else
      of a prior, and every method here is answered from it, so the new prior works in every verb.
    - `_fields()`, only if its public attributes are not the arguments that built it. Equality, the
      repr and saving are all made from them.

    It may override `model` if it has a Pyro program of its own, and `_hidden` if that has hidden
    sites.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["big", "quiet"], [0.4, 0.1, 0.1, 0.4])
        >>> isinstance(prior, pt.Prior), round(prior.prob({"big": True}), 3)
        (True, 0.5)
    """

    _joint: Joint
    #: The site at which the model of a mixture draws its member.
    _member_site = "prior/member"
    #: How `fit_prior` made it, if it did. This is no part of what the prior means or equals.
    _record: FitRecord | None = None
    #: Whether it was fitted to a resample, and so needs no checks that its table has passed.
    _resampled = False

    @property
    def _space(self) -> FeatureSpace:
        return self._joint.space

    @property
    def _recognises_rows(self) -> bool:
        """Whether it has memorised the rows of a table that is only a sample of the world."""
        if self._record is not None:
            return self._record.family == "rows" and not self._record.population
        earlier = vars(self).get("prior")  # from which this one was made, if any
        return bool(earlier and earlier._recognises_rows and getattr(self, "dependence", 1))

    @property
    def features(self) -> Mapping[str, tuple[Hashable, ...]]:
        """Each feature's values, by name."""
        return self._space.as_mapping()

    @property
    def approximate(self) -> bool:
        """Whether particles or MCMC stand behind the probabilities. `prob_se` gives their error."""
        return bool(self._joint.replicas)

    @verb
    def prob(self, state: Event) -> float:
        """The probability of a whole or partial state, a claim, a list of claims or a function."""
        return self._reported(*self._prob(state))

    @verb
    def prob_se(self, state: Event) -> float:
        """The standard error of `prob(state)`, which is 0 where that is exact."""
        return _standard_error(*self._prob(state))

    @verb
    def mean(self, name: str | Callable[[State], float]) -> float:
        """The mean of a feature, an expression such as `price / living_area`, or a function."""
        statistic, joint = quantity_of(name, self._joint, "The quantity"), self._joint
        if isinstance(statistic, Computed):
            joint = listable(joint, statistic.kinds)
        return self._reported(joint, lambda each: each.mean(statistic)[0])

    def __call__(self, name: str | Callable[[State], float]) -> float:
        """`mean(name)`. A `PriorFit`'s `.mean` is a prior, and must also work as that method."""
        return Prior.mean(self, name)

    @verb
    def marginals(self) -> pd.Series:
        """P(True) of each yes/no feature, and the probability of each value of a category.

        For a number it is the probability of at least the middle one of its values.
        """
        rows = zip(self._space, self._joint.marginals.numpy(), strict=True)
        probs = {label: row[at].sum() for f, row in rows for label, at in f.outcomes().items()}
        return pd.Series(probs, name="probability", dtype=float)

    @verb
    def correlations(self) -> pd.DataFrame:
        """Pearson correlations of numbers and the outcomes in `marginals`; NaN if certain."""
        labels, blocks = list[str](), {}
        for position, feature in enumerate(self._space):
            if feature.number:
                numbers = real(feature.numbers) - Prior.mean(self, feature.name)
                blocks[position] = (numbers / numbers.abs().max())[None]
            else:
                blocks[position] = feature.indicators()
            labels += [feature.name] if feature.number else feature.outcomes()
        require_memory(3 * len(labels) ** 2, "The table of all pairs", "Use fewer features.")
        statistic = Statistic.per_feature(self._space, blocks)
        means = self._joint.mean(statistic).numpy()
        covariance = self._joint.products(statistic).numpy() - np.outer(means, means)
        spread = np.sqrt(np.where(covariance.diagonal() > 1e-15, covariance.diagonal(), np.nan))
        matrix = (covariance / np.outer(spread, spread)).clip(-1, 1)
        return pd.DataFrame(matrix, index=labels, columns=labels)

    def with_dependence(self, t: float) -> "Prior":
        """The prior with the same marginals, and weaker or stronger links between the features.

        Below 1, each feature keeps its value with probability √t and is otherwise drawn afresh
        from its marginal, which multiplies every covariance between features by `t`. Above 1, every
        odds ratio is raised to the power `t`, which needs a table of all states. A Gaussian
        prior or a copula multiplies its correlations by `t`, or above 1 their Fisher transforms.

        Args:
            t: 0 is independence, 1 is this prior, and more is a stereotype.

        Example:
            >>> import palter as pt
            >>> prior = pt.TablePrior(["big", "quiet"], [0.4, 0.1, 0.1, 0.4])
            >>> both = {"big": True, "quiet": True}
            >>> [round(prior.with_dependence(t).prob(both), 3) for t in (0, 0.5, 1, 2)]
            [0.25, 0.325, 0.4, 0.471]
        """
        return self if checks.number(t, "The dependence", 0) == 1 else DependencePrior(self, t)

    def tilted(self, beliefs: Beliefs) -> "Prior":
        """The nearest prior under which some claims have the given probabilities.

        Use it to state one stereotype, or what people said that they believe. "Nearest" is in
        KL(new ‖ old), so all else changes as little as it can, and no impossible state becomes
        possible.

        Args:
            beliefs: `{event: probability}` or `{(event, given): probability}`, in any mixture.
                An event is a claim, a tuple of claims that all hold, or a function of the state.

        Example:
            >>> import palter as pt
            >>> prior = pt.IndependentPrior({"organic": 0.5, "healthy": 0.5})
            >>> halo = prior.tilted({("healthy", "organic"): 0.9, "organic": 0.5})
            >>> round(halo.prob("healthy and organic"), 3), round(halo.prob("healthy"), 3)
            (0.45, 0.7)
        """
        return TiltedPrior(self, beliefs)

    @verb
    def independent(self) -> "Prior":
        """The prior with the same marginals and no correlation."""
        if self._space.has_numbers:
            return self.with_dependence(0)
        joint = uncorrelated(self._joint)
        pairs = zip(self._space, joint.factors, strict=True)
        probs = {f.name: f.by_value(factor.table.softmax(-1).tolist()) for f, factor in pairs}
        return IndependentPrior(probs, ordered=self._space.ordered)._with(_joint=joint)

    @verb
    def table(self) -> pd.Series:
        """The probability of every state, indexed by the features' values."""
        probs = self._joint.table.numpy()
        index = pd.MultiIndex.from_frame(decode_frame(self._space.states(), self._space))
        return pd.Series(probs, index=index, name="probability", copy=True)

    @verb
    def sample(self, n: int, *, seed: int | None = 0) -> pd.DataFrame:
        """A table of `n` simulated states."""
        return decode_frame(self._drawn_states(n, seed), self._space)

    def _drawn_states(self, n: int, seed: int | None) -> Tensor:
        shape = self._sample_size(n), len(self._space)
        return self._joint.sample(real(np.random.default_rng(checks.seed(seed)).random(shape)))

    def _sample_size(self, n: int) -> int:
        n = checks.whole(n, "n")
        require_memory(3 * n * len(self._space), f"A table of {count(n)} states", "Draw fewer.")
        return n

    @verb
    def to_arviz(self, n: int = 4000, *, seed: int | None = 0) -> Any:
        """Draws as ArviZ's container, in which `state` holds the position of each feature's value.

        They are `n` independent draws in four chains, or under MCMC the sampler's own chains.
        """
        if isinstance(self._joint, SampledJoint):
            states = self._joint.draws()
        else:
            each = -(-checks.whole(n, "n", 1) // 4)
            states = self._drawn_states(4 * each, seed).unflatten(0, (4, each))
        coords = {"chain": range(len(states)), "draw": range(states.shape[1])}
        dims = [*coords.items(), ("feature", list(self._space.names))]
        array = xr.DataArray(states.int().numpy(), dims)
        return arviz_adapter.container({"posterior": xr.Dataset({"state": array})})

    def hidden(self, n: int = 4000, *, seed: int | None = 0) -> pd.DataFrame:
        """`n` draws of the hidden sites of a `PyroPrior`, or of a belief that began as one."""
        return self._hidden(self._joint, checks.whole(n, "n", 1), checks.seed(seed))

    def model(self) -> dict[str, Tensor]:
        """The Pyro program, with a site for each feature that holds the position of its value.

        Each site depends only on that feature's parents, so `pyro.render_model` draws the real
        structure. In a mixture, such as the rows of a table, the one parent is the member drawn.
        The site of a Gaussian number holds the number itself, which is normal given those before.
        """
        if isinstance(self._joint, NormalJoint):
            return programs.draw_normals(self._joint)
        if isinstance(self._joint, MixtureJoint):
            return programs.draw_mixture(self._joint, self._member_site)
        return programs.draw_network(self._space, self._conditionals())

    def _conditionals(self) -> Sequence[Conditional]:
        """The Bayesian network that `model` draws."""
        return self._joint.conditionals

    def _at_dependence(self, t: float) -> "Prior":
        """A prior with the distribution and the Pyro program of `with_dependence(t)`."""
        return Prior()._with(_joint=at_dependence(self._joint, t), _member_site=self._member_site)

    def _claims(self, event: Event) -> list[Claim]:
        """The claims that an event makes."""
        space = self._space
        if callable(event):
            return [claim_in(space, event)]
        if isinstance(event, pd.Series) and set(space.names) <= set(event.index):
            event = event[list(space.names)]
        if isinstance(event, str) and "," in event:
            event = unjoined(event, space) or event
        if (listed := listed_claims(event)) is not None and event is not None:
            return [parse_claim(text, space) for text in listed]
        given = checks.mapping(event, "The state", f"{{{space[0].name!r}: True}}, or a claim")
        claims: list[Claim] = []
        for text in [name for name in given if name not in space.names and is_claim(name, space)]:
            claim = parse_claim(text, space)
            asserted = Feature("a claim", YES_NO).required_code(given.pop(text), "prob")
            claims.append(claim if asserted else claim.denied())
        codes = enumerate(space.encode_partial(given, "The state"))
        masks = {i: torch.arange(space.shape[i]) == code for i, code in codes if code != OMITTED}
        return [*(FeatureClaim(space, i, mask) for i, mask in masks.items()), *claims]

    def _prob(self, event: Event) -> tuple[Joint, Callable[[Joint], Tensor]]:
        """The distribution to ask, and how to ask it for the probability of an event."""
        claims, allowed = self._claims(event), dict[int, Tensor]()
        simple = [claim for claim in claims if isinstance(claim, FeatureClaim)]
        normal = isinstance(self._joint, NormalJoint) and len({c.scope for c in claims}) > 1
        if normal or len(simple) < len(claims):
            truth = truth_of([joined(claims, "and")], self._space)
            return listable(self._joint, truth.kinds), lambda each: each.mean(truth)[0].clamp(max=1)
        for claim in simple:
            allowed[claim.position] = claim.holds & allowed.get(claim.position, True)
        return self._joint, lambda each: each.prob(allowed)

    def _reported(self, joint: Joint, ask: Callable[[Joint], Tensor]) -> float:
        """An answer, with a warning if it comes from a sample of an otherwise exact prior."""
        answer = float(ask(joint))
        if joint.replicas and not self.approximate:
            warn(
                f"The states are too many to sum over, so this is an estimate from a sample: "
                f"{answer:.4g}, with a standard error of {_standard_error(joint, ask):.2g}."
            )
        return answer

    def _hidden(self, states: Joint, n: int, seed: int) -> pd.DataFrame:
        """Draws of the hidden sites, when the states are distributed as `states`."""
        raise InputError(f"A {type(self).__name__} has no hidden sites. A PyroPrior can have them.")

    def _knowing(self, speaker: "Speaker", likelihood: Likelihood) -> Likelihood:
        """The speaker's likelihood, given whatever this prior has learned about who it is."""
        return likelihood


def _standard_error(joint: Joint, ask: Callable[[Joint], Tensor]) -> float:
    return float(replicas.standard_error(ask(joint), lambda n: ask(replicas.replica(joint, n))))


class IndependentPrior(Prior):
    """A prior in which no feature tells anything of another: p(s) = Π p(sᵢ).

    Args:
        probs: `{name: P(True)}`, or `{name: {value: probability}}` for a feature with other values.
        ordered: The features whose values are listed lowest first, so that claims can compare them.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.4, "roof": {"flat": 0.25, "tile": 0.75}})
        >>> round(prior.prob({"big": True, "roof": "tile"}), 3)
        0.3
    """

    ordered: tuple[str, ...] = ()

    def __init__(
        self, probs: Mapping[str, float | Mapping[Any, float]], *, ordered: Sequence[str] = ()
    ) -> None:
        given = checks.mapping(probs, "probs", "{'large': 0.4}")
        self.probs = FrozenDict({name: _marginal(name, each) for name, each in given.items()})
        tables = {
            name: each if isinstance(each, Mapping) else {False: 1 - each, True: each}
            for name, each in self.probs.items()
        }
        logs = (log_of(checks.tensor(list(table.values()), "probs")) for table in tables.values())
        factors = (Factor((i,), each) for i, each in enumerate(logs))
        values: dict[str, Any] = dict(tables)
        for name in (names := checks.sequence(ordered, "ordered")):
            values[name] = Ordered(tables[checks.choice(name, "feature", tables)])
        if names:
            self.ordered = names
        self._joint = joint_of(FeatureSpace.of(values), tuple(factors))


def _marginal(name: str, given: Any) -> float | FrozenDict[Hashable, float]:
    if not isinstance(given := as_pandas(given), Mapping | pd.Series):
        return checks.probability(given, f"The probability of {name!r}")
    by_value = {plain(value): p for value, p in given.items()}
    values = YES_NO if is_yes_no(tuple(by_value)) else tuple(by_value)
    probs = checks.distribution([by_value[v] for v in values], f"The probabilities of {name!r}")
    return FrozenDict(zip(values, probs.tolist(), strict=True))


def distributions(probs: Mapping[str, Any], space: FeatureSpace) -> FrozenDict[str, np.ndarray]:
    """Check the probabilities that are given for each feature."""
    each = ((n, checks.distribution(probs[n], f"The probabilities of {n!r}")) for n in space.names)
    return FrozenDict(each)


class TablePrior(Prior):
    """A prior that lists the probability of every state.

    Args:
        features: A list of yes/no names, or `{name: values}`.
        probs: The probabilities, flat or with an axis for each feature. The first feature varies
            slowest, and False comes before True. A Series, DataFrame or DataArray is read by its
            labels, and a state that it leaves out has probability 0.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["big", "quiet"], [0.4, 0.1, 0.2, 0.3])
        >>> round(prior.prob({"big": True, "quiet": False}), 3)
        0.2
    """

    def __init__(self, features: Features, probs: ArrayLike) -> None:
        space = FeatureSpace.of(features)
        space.require_table(4)
        table = checks.tensor(over_states(probs, space.features, "probs"), "probs")
        if table.shape not in {space.shape, (space.size(),)}:
            raise InputError(
                f"probs must hold one number for each of the {count(space.size())} states, flat or "
                f"in the shape {space.shape}, but its shape is {tuple(table.shape)}."
            )
        self.probs = checks.distribution(table.ravel(), "The probabilities")
        self._joint = TableJoint.of_table(space, log_of(real(self.probs)))

    def _fields(self) -> dict[str, Any]:
        return {"features": self._space.as_written(), "probs": self.probs}


class DependencePrior(Prior):
    """What `prior.with_dependence(t)` returns: the same marginals, and other correlations.

    Args:
        prior: The prior at a dependence of 1.
        dependence: The `t` of `with_dependence`.
    """

    def __init__(self, prior: Prior, dependence: float) -> None:
        checks.instance(prior, Prior, "prior")
        self.prior, self.dependence = prior, checks.number(dependence, "The dependence", 0)
        self._changed = prior._at_dependence(self.dependence)
        self._joint = self._changed._joint

    def model(self) -> dict[str, Tensor]:
        """The Pyro program, whose graph has the links that there are at this dependence."""
        return self._changed.model()

    def _at_dependence(self, t: float) -> Prior:
        return self._changed._at_dependence(t)


class TiltedPrior(Prior):
    """What `prior.tilted(beliefs)` returns.

    Args:
        prior: The prior before it was tilted.
        beliefs: `{event: probability}` or `{(event, given): probability}`.
    """

    def __init__(self, prior: Prior, beliefs: Beliefs) -> None:
        checks.instance(prior, Prior, "prior")
        given = checks.mapping(beliefs, "beliefs", "{('large', 'garden'): 0.8}")
        if not given:
            raise InputError("Give at least one belief, such as {('large', 'garden'): 0.8}.")
        self.prior, self._member_site = prior, prior._member_site
        constraints = [self._constraint(key, probability) for key, probability in given.items()]
        self.beliefs = FrozenDict(zip(given, (c.probability for c in constraints), strict=True))
        self._joint = tilted(prior._joint, constraints)

    def _constraint(self, key: Any, probability: Any) -> Constraint:
        events = key if isinstance(key, tuple) else (key,)
        claims = [self.prior._claims(each) for each in events]
        if len(events) not in (1, 2) or not all(claims):
            raise InputError(
                f"A belief is about an event or a pair (event, given), not {checks.brief(key)}."
            )
        name = f"P({' | '.join(getattr(each, '__name__', str(each)) for each in events)})"
        event, *given = (joined(each, "and") for each in claims)
        value = checks.probability(probability, name)
        return Constraint(event, given[0] if given else None, value, f"{name} = {value:g}")

    def _hidden(self, states: Joint, n: int, seed: int) -> pd.DataFrame:
        return self.prior._hidden(states, n, seed)

    def _knowing(self, speaker: "Speaker", likelihood: Likelihood) -> Likelihood:
        return self.prior._knowing(speaker, likelihood)
