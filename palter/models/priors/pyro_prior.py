"""A prior written as a Pyro program."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyro
import torch
from numpy.typing import ArrayLike
from pyro import poutine
from pyro.infer import Predictive
from pyro.infer.autoguide import AutoGuide
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, PalterError, listing, unknown, warn
from palter._core.immutable import FrozenDict
from palter._core.limits import count
from palter._core.replicas import GROUPS
from palter._core.tensors import distinct_rows, real, seeded
from palter._core.threads import isolated
from palter._core.values import YES_NO
from palter.models.draws import Draws
from palter.models.priors.prior import Prior
from palter.models.programs import nearest, scratch_parameters
from palter.models.tracing.integration import Paths, integrate
from palter.models.tracing.particles import StatesAreFewer, mixture_of, together
from palter.models.tracing.paths import DRAW, Path, Program
from palter.models.tracing.runs import FixedParameters, ProgramRun, arrays_by_name, user_program
from palter.models.tracing.site_probs import elementwise
from palter.models.tracing.unread import SiteWasRead
from palter.states.features import Features, FeatureSpace, Numbers
from palter.states.joints.building import as_factored
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint

T = TypeVar("T")

_BATCH, _GUIDE_DRAWS = 20_000, 1000
#: The runs in which a posterior is matched with the program's sites.
_TRIALS = 16
#: Stands for the values of a site that cannot list them, until the particles show what they are.
_UNLISTED = Numbers((0, 1))


class PyroPrior(Prior):
    """The distribution that a Pyro program gives to some of its sites.

    A feature's site holds the position of its value, and may be a `pyro.deterministic`. A
    continuous site or a count is a number instead, about which claims give thresholds and ranges.
    Other sites are hidden. Discrete ones are summed out exactly. Continuous ones are integrated by
    weighted particles, and results then carry that error as `inference_se`. A feature whose value
    the program never reads is kept as its distribution, so there may be hundreds of such features.

    Args:
        model: The program, which takes no arguments.
        features: The names of the sites that are features, or `{name: values}`, in which `None`
            means the site's own values. For a vector site, `{name: names}` makes each element a
            feature. By default, the keys of the dict that the program returns.
        samples: The number of particles. By default 20,000, or fewer if they cannot run as a batch.
        seed: The seed of the random numbers, or `None` for a fresh one.
        guide: A fitted guide that takes no arguments, from which 1,000 posterior samples are drawn.
        posterior_samples: `{site: draws}`, as from `mcmc.get_samples()`. The prior is then the
            posterior predictive of the one item that the program draws. A site of the posterior
            replaces the program's site of the same name and shape, and the program's observations
            are left out, as the posterior has counted them.
        parameters: `{name: value}` for each `pyro.param` in the program. The default is the value
            that Pyro's store holds now, which is kept through later training, and in a file.

    Example:
        >>> import palter as pt
        >>> import pyro
        >>> from pyro.distributions import Bernoulli
        >>> def house():
        ...     rich = pyro.sample("rich", Bernoulli(0.25))
        ...     pyro.sample("big", Bernoulli(0.8 if rich else 0.4))
        >>> round(pt.PyroPrior(house, ["big"]).prob({"big": True}), 3)
        0.5
    """

    posterior_samples: Mapping[str, np.ndarray] = FrozenDict()

    def __init__(
        self,
        model: Callable[[], Any],
        features: Features | None = None,
        *,
        samples: int | None = None,
        seed: int | None = 0,
        guide: Callable[[], Any] | None = None,
        posterior_samples: Mapping[str, ArrayLike] | None = None,
        parameters: Mapping[str, ArrayLike] = FrozenDict(),
    ) -> None:
        if isinstance(model, AutoGuide | Predictive) or isinstance(guide, Predictive):
            raise InputError(
                "Give the model itself, with what was fitted beside it: PyroPrior(model, features, "
                "guide=guide), or posterior_samples=mcmc.get_samples(). Neither is a Predictive."
            )
        self.program = user_program(model, 0, "no arguments. Give its data a default of None")
        self._parameters = given = arrays_by_name(parameters)
        self.samples = None if samples is None else checks.whole(samples, "samples", 2 * GROUPS)
        self.seed, self._elements = checks.seed(seed), FrozenDict[str, tuple[str, int]]()
        with isolated(), seeded(self.seed), torch.no_grad():
            if guide is not None or posterior_samples is not None:
                self.posterior_samples = _posterior(self._program(), guide, posterior_samples)
            found, self._elements = _features(self._program()(), features)
        self._written = FrozenDict(features) if isinstance(features, Mapping) else None
        used = dict[str, np.ndarray]()
        self._unread, mixture = self._explore(FeatureSpace.of(found), used)
        self._parameters = FrozenDict({**given, **used})
        if unused := [name for name in given if name not in used]:
            warn(f"The program has no pyro.param named {listing(unused)}, so that has no effect.")
        if mixture.replicas and not mixture.space.has_numbers:
            _warn_of_unreached(mixture, mixture.space.fits_table(3 * GROUPS))
        self._joint = _simplest(mixture)

    def draws(self, n: int = 100) -> Draws[Prior]:
        """A prior for each of some draws of the parameters, which give a sweep a `draw` dimension.

        They share their random numbers, so they differ by the parameters and hardly by chance.

        Args:
            n: How many, up to the number of posterior samples.
        """
        total = self._total
        if checks.whole(n, "n", 1) > total:
            raise InputError(
                f"This prior has {total:,} draws of its parameters, not {n:,}. They come from its "
                "guide= or its posterior_samples=."
            )
        return Draws(self._at((2 * i + 1) * total // (2 * n)) for i in range(n))

    @property
    def _total(self) -> int:
        """The number of posterior samples."""
        return len(next(iter(self.posterior_samples.values()), ()))

    def _at(self, number: int) -> "PyroPrior":
        """The prior under one draw. It keeps these features, so a listener can meet either."""
        drawn = {name: each[number : number + 1] for name, each in self.posterior_samples.items()}
        prior = self._with(posterior_samples=FrozenDict(drawn))
        unread, mixture = prior._explore(self._space, None, rounded=True)
        return prior._with(_unread=unread, _joint=_simplest(mixture))

    def _program(self, used: dict[str, Any] | None = None) -> Callable[..., ProgramRun]:
        """What runs the program, and adds the values of its parameters to `used`."""
        posterior = {name: torch.tensor(each) for name, each in self.posterior_samples.items()}
        fixed = FixedParameters(self._parameters, used)
        return functools.partial(
            ProgramRun, self.program, posterior=posterior, elements=self._elements, parameters=fixed
        )

    def _explore(
        self, space: FeatureSpace, used: dict[str, Any] | None, rounded: bool = False
    ) -> tuple[Mapping[str, int], MixtureJoint]:
        """The features that the program never reads, and the mixture in which they do not branch.

        Each feature is taken to be unread until a run shows otherwise.
        """
        unread = {f.name: len(f.values) for f in space if not f.number}
        collect = functools.partial(mixture_of, space=space, rounded=rounded)
        while True:
            try:
                return FrozenDict(unread), self._run(self._program(used), unread, collect)
            except SiteWasRead as read:
                del unread[read.name]
            except PalterError:
                raise
            except (Exception, StatesAreFewer):
                # A stand-in for a value can make a program fail in any way at all. If the fault is
                # the program's own, it will fail again without them.
                if not unread:
                    raise
                unread = {}

    def _run(self, run: Program, unread: Mapping[str, int], collect: Callable[[Paths], T]) -> T:
        programs, what = [lambda: run() and None], "the prior's program"  # Only its sites matter.
        return integrate(programs, collect, what, self.samples, _BATCH, self.seed, unread)

    def model(self) -> dict[str, Tensor]:
        """The user's own program, hidden sites and all. It returns the features' sites.

        For a number it returns the position of the nearest value that a particle has.
        """
        values = self._program()().values
        numbers = {f.name: nearest(f, values[f.name]) for f in self._space if f.number}
        return {name: values[name] for name in self._space.names} | numbers

    def _fields(self) -> dict[str, Any]:
        features = self._written if self._elements else self._space.as_written()
        particles = {"samples": self.samples, "seed": self.seed} if self.approximate else {}
        arrays = {"posterior_samples": self.posterior_samples, "parameters": self._parameters}
        fitted = {name: each for name, each in arrays.items() if each}
        return {"model": self.program, "features": features, **particles, **fitted}

    def _hidden(self, states: Joint, n: int, seed: int) -> pd.DataFrame:
        """Draw the states, and then the hidden sites given each, of which words tell no more."""
        uniforms = np.random.default_rng([seed, 1]).random((n, len(self._space)))
        drawn, place = distinct_rows(states.sample(real(uniforms)))
        rows_of = place.argsort(stable=True).split(place.bincount().tolist())

        def resample(paths: Paths) -> pd.DataFrame:
            """Each path takes over each row of a state with its share of that state's weight."""
            random, totals = np.random.default_rng(seed), np.full(len(drawn), -np.inf)
            columns: dict[str, np.ndarray] = {}
            for _, path in paths:
                chosen = np.full(n, -1)
                for state, logs in together(path, self._space, drawn):
                    if (peak := float(logs.max())) == -np.inf:
                        continue
                    sums, mine = (logs - peak).exp().cumsum(0).numpy(), rows_of[state].numpy()
                    weight = peak + np.log(sums[-1])
                    totals[state] = np.logaddexp(totals[state], weight)
                    mine = mine[random.random(len(mine)) < np.exp(weight - totals[state])]
                    chosen[mine] = sums.searchsorted(random.random(len(mine)) * sums[-1], "right")
                if not len(rows := np.flatnonzero(chosen >= 0)):
                    continue
                for column in columns.values():
                    column[rows] = np.nan
                for name, values in _hidden_columns(path, chosen[rows], self._space).items():
                    columns.setdefault(name, np.full(n, np.nan))[rows] = values
            return pd.DataFrame(columns)

        draws = self._run(self._program(), self._unread, resample)
        if draws.empty:
            raise InputError("Every site of this PyroPrior is a feature, so none is hidden.")
        return draws


def _simplest(mixture: MixtureJoint) -> Joint:
    """A mixture that is exact and has few states becomes a table."""
    small = not mixture.space.has_numbers and mixture.space.fits_table(3 * GROUPS)
    return as_factored(mixture) if small and not mixture.replicas else mixture


def _features(run: ProgramRun, given: Any) -> tuple[dict[str, Any], FrozenDict[str, Any]]:
    """The values of each feature, and for an element of a vector its site and its position."""
    if given is None and not isinstance(run.result, Mapping):
        raise InputError("Name the sites that are features, as in features=['large'].")
    if not isinstance(given, Mapping):
        given = dict.fromkeys(FeatureSpace.of(list(run.result) if given is None else given).names)
    found, elements = list[tuple[str, Any]](), dict[str, tuple[str, int]]()
    for name, values in given.items():
        if (site := run.distributions.get(name)) is None and values is None:
            raise unknown("site", name, run.distributions)
        size = 1 if site is None else torch.as_tensor(run.values[name]).numel()
        if size == 1:
            found.append((name, _values_of(site) if values is None else values))
        elif values is None or len(names := checks.sequence(values, "features")) != size:
            raise InputError(
                f"The site {name!r} holds {size:,} numbers. Name a feature for each, as in "
                f"features={{{name!r}: ['hp', 'mpg']}}. The program must draw just one item."
            )
        else:
            found += [(each, _values_of(elementwise(site))) for each in names]
            elements |= {each: (name, position) for position, each in enumerate(names)}
    checks.distinct((name for name, _ in found), "feature")
    return dict(found), FrozenDict(elements)


def _values_of(site: Any) -> tuple[Any, ...]:
    if not site.has_enumerate_support or site.event_shape:
        return _UNLISTED
    size = len(site.enumerate_support(expand=False))
    return YES_NO if size == 2 else tuple(range(size))


def _posterior(
    run: Callable[..., ProgramRun], guide: Any, given: Any
) -> FrozenDict[str, np.ndarray]:
    """The samples of a posterior, without those that have another shape than the model's site."""
    if guide is not None and given is not None:
        raise InputError("Give guide= or posterior_samples=, and not both.")
    given = _drawn_from(checks.function(guide, "guide")) if given is None else given
    arrays = arrays_by_name(given, "posterior_samples")
    draws = {name: torch.tensor(each) for name, each in arrays.items()}
    if len(lengths := {len(v) if v.dim() else 0 for v in draws.values()}) != 1 or 0 in lengths:
        raise InputError("Each site in posterior_samples needs as many draws, on its first axis.")
    if broken := [name for name, each in draws.items() if not each.isfinite().all()]:
        raise InputError(f"The posterior samples of {listing(broken)} are not all finite.")
    runs = [run(posterior={k: v[:1] for k, v in draws.items()}) for _ in range(_TRIALS)]
    if not (used := set().union(*(run.replaced for run in runs))):
        ours = (f"{name}{list(each.shape())}" for name, each in runs[0].distributions.items())
        theirs = (f"{name}{list(each.shape[1:])}" for name, each in draws.items())
        raise InputError(
            f"No site of the posterior has the name and the shape of one that the model draws. A "
            f"draw has {listing(theirs, 6)}, and the model has {listing(ours, 6)}."
        )
    for name in set().union(*(run.hidden for run in runs)):
        logs = [r.distributions[name].log_prob(r.values[name]) for r in runs if name in r.hidden]
        if len(logs) < len(runs) or not all(x.allclose(logs[0], equal_nan=True) for x in logs):
            raise InputError(
                f"The observation {name!r} depends on a site that is not in the posterior, so it "
                "can be neither left out nor counted again. Called with no arguments, the model "
                "should draw one new item and observe nothing."
            )
    redrawn = {n: each.shape() for n, each in runs[0].distributions.items() if n not in used}
    for name in (name for name in draws if name in redrawn):
        # A site that each row of the data had for itself has one axis fewer in a single item.
        if draws[name][0].squeeze().dim() <= sum(n != 1 for n in redrawn[name]):
            warn(
                f"The posterior of {name!r} is left out, as a draw has the shape "
                f"{list(draws[name].shape[1:])}, and the model's site {list(redrawn[name])}."
            )
    return FrozenDict((name, each) for name, each in arrays.items() if name not in redrawn)


def _drawn_from(guide: Callable[[], Any]) -> dict[str, Tensor]:
    automatic = isinstance(guide, AutoGuide)
    if not checks.takes(guide, 0):
        raise InputError("A guide takes no arguments here. Wrap it, as in lambda: guide(data).")
    unfitted, known = getattr(guide, "prototype_trace", 0) is None, set(pyro.get_param_store())
    with scratch_parameters(copied=True):
        traces = [poutine.trace(guide).get_trace() for _ in range(_GUIDE_DRAWS * (not unfitted))]
        if unfitted or not (automatic or known.issuperset(pyro.get_param_store())):
            raise InputError("The guide has no fitted parameters. Run SVI first.")
    names = (name for name in traces[0].stochastic_nodes if not name.startswith("_"))
    return {name: torch.stack([each.nodes[name]["value"] for each in traces]) for name in names}


def _hidden_columns(path: Path, chosen: np.ndarray, space: FeatureSpace) -> dict[str, np.ndarray]:
    """The chosen particles' hidden values, with a column for each element of a vector."""
    columns = {}
    for name in (name for name in path.latent if name not in {DRAW, *space.names}):
        values = path.of_particle(path.latent[name], chosen).double().numpy()
        values = values.reshape(len(values), *(n for n in values.shape[1:] if n != 1))
        for element in np.ndindex(values.shape[1:]):
            label = f"{name}{list(element)}" if element else name
            columns[label] = values[(slice(None), *element)]
    return columns


def _warn_of_unreached(mixture: MixtureJoint, small: bool) -> None:
    """Warn if some states have no particle. They are counted only if they are few."""
    full = torch.stack([column.ways == column.size for column in mixture.columns])
    if full.all(0).any() or (small and mixture.log_table.isfinite().all()):
        return
    some = f"{int(mixture.log_table.isneginf().sum()):,}" if small else "perhaps most"
    warn(
        f"No particle reached {some} of the {count(mixture.space.size())} states, so they get "
        "probability 0, though they may only be rare. If they are possible, raise "
        "samples=, or draw each feature from a Bernoulli or Categorical site."
    )
