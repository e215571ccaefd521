"""Nouns and fits as a JSON tree of the arguments that build them, with the arrays set apart.

Nothing in a recipe is ever run. A kind is looked up in `_KINDS`, whose names and arguments are the
file format: they may gain defaults, but never change. A user's function is stored as its name
alone, and whoever reads the recipe supplies it. A torch module is stored with its weights too.
"""

import copy
import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyro.distributions
import torch
from torch import nn
from torch.distributions import Distribution

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, Immutable, parameters_of, stored_name
from palter._core.values import plain
from palter.inference.fitting.listeners.listener_results import ListenerFit, ListenerFits
from palter.inference.fitting.priors.bayesian_prior import PriorFit
from palter.inference.fitting.priors.bootstrap import BootstrapFit
from palter.inference.fitting.speakers.learn_speaker import FAMILIES
from palter.inference.fitting.speakers.program_family import OwnFamily
from palter.inference.fitting.speakers.speaker_results import SpeakerFit, SpeakerFits
from palter.inference.fitting.speakers.torch_family import TorchFamily
from palter.inference.posterior import posterior
from palter.inference.sampling.run import Run
from palter.inference.strategic_speaker import StrategicSpeaker
from palter.io.literals import LITERALS
from palter.models.draws import Draws
from palter.models.listeners.audience import Audience
from palter.models.listeners.belief import Belief
from palter.models.listeners.listener import Listener
from palter.models.listeners.policies import SoftmaxPolicy, TieBreakingPolicy
from palter.models.listeners.questions import Question
from palter.models.listeners.tasks import AcceptTask, ChoiceTask, EstimateTask
from palter.models.priors.copula import CopulaPrior
from palter.models.priors.factor_prior import FactorPrior
from palter.models.priors.fit_record import FitRecord
from palter.models.priors.gaussian import GaussianPrior
from palter.models.priors.ising import IsingPrior
from palter.models.priors.prior import (
    DependencePrior,
    IndependentPrior,
    Prior,
    TablePrior,
    TiltedPrior,
)
from palter.models.priors.pyro_prior import PyroPrior
from palter.models.priors.rows import RowsPrior
from palter.models.priors.tree import TreePrior
from palter.models.speakers.appeal_speaker import AppealSpeaker
from palter.models.speakers.best_of_speaker import BestOfSpeaker
from palter.models.speakers.channel_speakers import ChannelSpeaker, NoisySpeaker, SelfServingSpeaker
from palter.models.speakers.epsilon import EpsilonLikelihood
from palter.models.speakers.kinds import Kinds
from palter.models.speakers.neural_speaker import NeuralSpeaker
from palter.models.speakers.population import SpeakerPopulation
from palter.models.speakers.pyro_speaker import PyroSpeaker
from palter.models.speakers.softmax_speaker import SoftmaxSpeaker
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.table_speaker import TableSpeaker
from palter.models.speakers.torch_speaker import TorchSpeaker
from palter.models.vocabulary import Claims, Vocabulary
from palter.planning.best import BestSpeaker, SoftBestSpeaker
from palter.planning.games.solution import Equilibrium, Solution
from palter.planning.plans import Plan
from palter.states.features import Numbers, Ordered
from palter.states.joints.gibbs import MCMC


def _by_classes(classes: Any, **table: Any) -> TableSpeaker:
    """The speaker that a file of version 2 may call a `KindTableSpeaker`."""
    return TableSpeaker(**table, kinds=Kinds(classes))


_KINDS: dict[str, Any] = {
    stored_name(kind): kind
    for kind in (
        *(IndependentPrior, TablePrior, IsingPrior, TreePrior, FactorPrior, Belief),
        *(RowsPrior, CopulaPrior, BootstrapFit, DependencePrior, TiltedPrior, Claims, EstimateTask),
        *(NoisySpeaker, SelfServingSpeaker, ChannelSpeaker, TableSpeaker, NeuralSpeaker),
        *(StrategicSpeaker, AppealSpeaker, EpsilonLikelihood, SpeakerPopulation),
        *(BestSpeaker, SoftBestSpeaker, Plan, Question),
        *(Solution, Equilibrium, Kinds, TieBreakingPolicy),
        *(ChoiceTask, Vocabulary, PyroPrior, PyroSpeaker, SoftmaxSpeaker, OwnFamily),
        *(GaussianPrior, BestOfSpeaker, Audience, TorchSpeaker, TorchFamily),
        *(Listener, AcceptTask, SoftmaxPolicy, Draws, MCMC),
        *(Run, SpeakerFit, SpeakerFits, PriorFit, ListenerFit, ListenerFits, *FAMILIES.values()),
    )
} | {"KindTableSpeaker": _by_classes}
DISTRIBUTIONS = ("Beta", "Dirichlet", "Exponential", "Gamma", "HalfNormal", "Kumaraswamy")
DISTRIBUTIONS += ("LogNormal", "Normal", "Uniform")  # type: ignore[assignment]

#: Each kind of number has one flat array, so that a thousand small tables cost no more than one.
Arrays = dict[str, np.ndarray]


Functions = dict[str, Callable[..., Any]]
Kind = TypeVar("Kind", bound=type[Immutable])


def saveable(kind: Kind) -> Kind:
    """Add a class from a layer above this one to the kinds that a file can hold."""
    _KINDS[kind.__name__] = kind
    return kind


def builder_of(kind: str) -> Callable[..., Any]:
    """What builds a kind from its arguments. An unknown kind is a `KeyError`."""
    return _BUILDERS.get(_KINDS[kind], _KINDS[kind])


@dataclass(eq=False)
class Recipe:
    """A noun's kind and arguments, and for a fitted prior the fields of its `FitRecord`."""

    kind: str
    arguments: dict[str, Any]
    fitted: dict[str, Any] | None = None


def write(thing: Any, what: str, functions: Functions | None = None) -> tuple[Any, Arrays]:
    """Describe a thing as a tree of plain values, and the arrays that the tree points into.

    Each function that it holds is added to `functions`. Without that, a function is refused.
    """
    flat, ends, seen = dict[str, list[np.ndarray]](), Counter[str](), dict[int, tuple[int, Any]]()

    def node_of(value: Any, where: str) -> Any:
        value = value if isinstance(value, np.timedelta64) else plain(value)
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"number": str(value)}
        if isinstance(value, np.ndarray):
            return array_node(value, where)
        if isinstance(value, Immutable | Recipe):
            return noun_node(value, where)
        if isinstance(value, Mapping):
            return {"mapping": [[node_of(x, where) for x in item] for item in value.items()]}
        if isinstance(value, pd.Series):
            parts = value.to_numpy(), value.index.tolist(), tuple(value.index.names)
            return {"series": node_of(parts, where)}
        if isinstance(value, Numbers):
            return {"numbers": array_node(np.array(value), where)}
        if isinstance(value, Ordered):
            return {"ordered": node_of(tuple(value), where)}
        if isinstance(value, tuple | list):
            return [node_of(item, where) for item in value]
        if isinstance(value, Distribution) and type(value).__name__ in DISTRIBUTIONS:
            numbers = {name: each.numpy(force=True) for name, each in parameters_of(value).items()}
            return {"distribution": type(value).__name__, "with": node_of(numbers, where)}
        for name, (kind, parts_of, _) in LITERALS.items():
            if isinstance(value, kind):
                return {"literal": name, "of": node_of(parts_of(value), where)}
        if isinstance(value, functools.partial):
            return {"partial": node_of((value.func, value.args, value.keywords), where)}
        if callable(value) and checks.name_of(value) and functions is not None:
            first = isinstance(value, nn.Module) and checks.name_of(value) not in functions
            weights = {"weights": node_of(_weights_of(value), where)} if first else {}
            return {"function": _named(value, functions, where)} | weights
        raise InputError(
            f"This cannot be saved, because {where} is {checks.brief(value)}, and palter's files "
            "hold only numbers, text, dates, bins, its own nouns and the names of their "
            "functions. Keep the code that builds it, and save the results."
        )

    def array_node(array: np.ndarray, where: str) -> Any:
        if array.dtype.kind == "U":
            return {"texts": array.tolist()}
        if array.dtype.kind not in "biuf":
            items = node_of(list(array.flat), where)
            return {"items": items, "dtype": array.dtype.str, "shape": array.shape}
        dtype, start = array.dtype.name, ends[array.dtype.name]
        flat.setdefault(dtype, []).append(array.ravel())
        ends[dtype] = start + array.size
        return {"array": dtype, "start": start, "shape": array.shape}

    def noun_node(noun: Immutable | Recipe, where: str) -> Any:
        if id(noun) in seen:
            return {"same_as": seen[id(noun)][0]}
        recipe = noun if isinstance(noun, Recipe) else _recipe_of(noun)
        arguments = {name: node_of(v, f"{where}.{name}") for name, v in recipe.arguments.items()}
        seen[id(noun)] = len(seen), noun
        node = {"kind": recipe.kind, "with": arguments}
        if recipe.fitted is not None:
            node["fitted"] = node_of(recipe.fitted | {"rows": None}, where)
        return node

    tree = node_of(thing, what)
    return tree, {dtype: np.concatenate(parts) for dtype, parts in flat.items()}


def _named(function: Any, functions: Functions, where: str) -> str:
    """The name by which `load` will match a function. It must be that of no other."""
    name = checks.name_of(function)
    if not name.isidentifier():
        raise InputError(
            f"This cannot be saved, because {where} is a function with no name. Write it with def."
        )
    if functions.setdefault(name, function) != function:
        raise InputError(
            f"This cannot be saved, because it holds two functions named {name!r}, one of which "
            f"is {where}. Give each its own name."
        )
    return name


def _weights_of(module: nn.Module) -> Arrays:
    """A module's parameters and buffers, in float64, which NumPy has and every other type fits."""
    return {name: each.double().numpy(force=True) for name, each in module.state_dict().items()}


def _with_weights(module: Any, weights: Arrays) -> nn.Module:
    """The user's module if it has these weights, or else a copy that has them."""
    checks.instance(module, nn.Module, "A network", "Build one of that class, with any weights.")
    own = _weights_of(module)
    if own.keys() == weights.keys() and all(np.array_equal(own[n], weights[n]) for n in own):
        return module
    module = copy.deepcopy(module)
    module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()})
    return module


def _recipe_of(noun: Immutable) -> Recipe:
    kind = stored_name(type(noun))
    if _KINDS.get(kind) is not type(noun):
        raise InputError(f"A {kind} cannot be saved.")
    fitted = noun._record if isinstance(noun, Prior) else None
    return Recipe(kind, _arguments(noun), None if fitted is None else vars(fitted))


def _arguments(noun: Immutable) -> dict[str, Any]:
    if isinstance(noun, Belief):
        languages = [turn.likelihood.language for turn in noun._turns]
        if any(language.sentences for language in languages):
            raise InputError("This belief cannot be saved, because a Vocabulary holds functions.")
        return {
            "prior": noun.prior,
            "assumes": noun._assumed,
            "said": noun.said,
            "epsilon": noun._epsilons,
            "engine": noun._sampler or noun._engine,
            "questions": [turn.asked for turn in noun._turns],
        } | ({"vocabulary": noun._vocabulary} if isinstance(noun._vocabulary, Claims) else {})
    if isinstance(noun, Claims):
        return {"claims": noun.claims, "merges": noun._merges}
    if isinstance(noun, IndependentPrior) and noun.approximate:
        raise InputError(
            "This prior cannot be saved, because it carries the error of a sampler. Without "
            "that error, it is IndependentPrior(prior.probs)."
        )
    if isinstance(noun, SpeakerPopulation):
        family, parameters = noun._family or (None, {})
        name = stored_name(family) if isinstance(family, type) else ""
        random = {type(p).__name__ for p in parameters.values() if isinstance(p, Distribution)}
        known = family and _KINDS.get(name) is family and random.issubset(DISTRIBUTIONS)
        return {
            "speakers": dict(zip(noun.labels, noun.speakers, strict=True)),
            "weights": noun.weights,
            "groups": noun._groups,
            "family": (name, parameters) if known else None,
        }
    noun = noun._fixed() if isinstance(noun, PyroSpeaker) else noun
    # The others are left out where they are None, which is their default.
    required = {"prior", "rows", "vocabulary"} if isinstance(noun, OwnFamily) else {"prior", "rows"}
    required |= {"budget"} if isinstance(noun, TorchSpeaker) else set()
    fields = {name: v for name, v in noun._fields().items() if v is not None or name in required}
    return {"model" if name == "program" else name: value for name, value in fields.items()}


def read(tree: Any, arrays: Arrays, functions: Functions) -> Any:
    """Build what `write` described. Every constructor checks its arguments again."""
    nouns: list[Any] = []

    def build(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(build, node))
        if not isinstance(node, dict):
            return node
        if "number" in node:
            return float(node["number"])
        if "numbers" in node:
            return Numbers(build(node["numbers"]).tolist())
        if "ordered" in node:
            return Ordered(build(node["ordered"]))
        if "texts" in node:
            return np.array(node["texts"], dtype=str)
        if "items" in node:
            return np.fromiter(build(node["items"]), node["dtype"]).reshape(node["shape"])
        if "series" in node:
            values, labels, names = build(node["series"])
            return pd.Series(values, pd.Index(list(labels)).set_names(names))
        if "function" in node:
            if "weights" in node:
                name = node["function"]
                functions[name] = _with_weights(functions[name], build(node["weights"]))
            return functions[node["function"]]
        if "partial" in node:
            function, args, keywords = build(node["partial"])
            return functools.partial(function, *args, **keywords)
        if "literal" in node:
            _, _, from_parts = LITERALS[node["literal"]]
            return from_parts(*build(node["of"]))
        if "array" in node:
            flat = arrays[node["array"]][node["start"] :]
            return flat[: math.prod(node["shape"])].reshape(node["shape"]).copy()
        if "mapping" in node:
            return {build(key): build(value) for key, value in node["mapping"]}
        if "distribution" in node:
            name = DISTRIBUTIONS[DISTRIBUTIONS.index(node["distribution"])]
            numbers = {key: torch.tensor(each) for key, each in build(node["with"]).items()}
            return getattr(pyro.distributions, name)(**numbers)
        if "same_as" in node:
            return nouns[node["same_as"]]
        arguments = {name: build(value) for name, value in node["with"].items()}
        nouns.append(builder_of(node["kind"])(**arguments))
        if "fitted" in node:
            nouns[-1] = nouns[-1]._with(_record=FitRecord(**build(node["fitted"])))
        return nouns[-1]

    return build(tree)


def _belief(
    prior: Prior,
    assumes: Speaker | None,
    said: Any,
    epsilon: Any,
    questions: Any = None,
    engine: str | MCMC = "auto",
    vocabulary: Claims | None = None,
) -> Belief:
    if assumes is None or epsilon is not None:
        # A given ε sets aside the listener's prior on ε, which the belief still remembers.
        listener = Listener(prior, epsilon=0.5, vocabulary=vocabulary)._with(_assumed=assumes)
    else:
        listener = Listener(prior, assumes=assumes, vocabulary=vocabulary)
    return posterior(listener, *said, epsilon=epsilon, questions=questions, engine=engine)


def _population(speakers: Any, weights: np.ndarray, groups: np.ndarray, family: Any) -> Speaker:
    family = family and (_KINDS[family[0]], FrozenDict(family[1]))
    population = SpeakerPopulation(speakers, weights)._with(_groups=groups, _family=family)
    return population._with(weights=checks.distribution(weights, "weights"))


def _claims(claims: Any, merges: bool = False) -> Claims:
    return Claims(claims)._with(_merges=merges)


_BUILDERS: dict[type, Callable[..., Any]] = {
    Belief: _belief,
    Claims: _claims,
    TorchSpeaker: TorchSpeaker._rebuilt,
    SpeakerPopulation: _population,
}
