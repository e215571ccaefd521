"""The result of a Bayesian `fit_prior`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from palter._core.display import progress_bar
from palter._core.errors import TooLargeError
from palter._core.immutable import FrozenDict, memoised
from palter._core.limits import require_memory
from palter._core.tensors import real, seeded, zeros
from palter.inference.fitting.fit import Fit
from palter.inference.fitting.parameters import pick
from palter.inference.fitting.priors.prior_families import ConditionalTables, all_pairs, ising_of
from palter.inference.sampling.density import Problem, Sites
from palter.inference.sampling.run import Run, Variable
from palter.inference.sampling.samplers import sample
from palter.inference.sampling.settings import Settings
from palter.models.draws import Draws
from palter.models.priors.ising import spin_products
from palter.models.priors.prior import Prior, TablePrior
from palter.states.completions import Completions
from palter.states.features import FeatureSpace

_MOST_FOR_ISING = 12


class PriorFit(Fit, Prior):
    """A prior that also holds a posterior over priors. `fit_prior(bayesian=True)` builds it.

    Args:
        mean: The prior that it acts as, wherever a prior is taken.
        family: The name of the family that was fitted.
        parents: For a "tree", each feature's parent.
        run: The posterior draws of the parameters.
        patterns: The table's distinct rows, as codes.
        place: Which pattern each row of the table has.
        rows: The labels of the table's rows, or `None` if they go by position.
        weights: How many cases each row stands for, or `None` for one each. A row's log
            likelihood is that of all its cases.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> houses = pd.DataFrame({"large": [True] * 30 + [False] * 70})
        >>> fit = pt.fit_prior(houses, "independent", bayesian=True, progress=False)
        >>> round(fit.prob({"large": True}), 2)
        0.3
        >>> fit.summary()[["2.5%", "97.5%"]].round(1)
                        2.5%  97.5%
        p_large[False]   0.6    0.8
        p_large[True]    0.2    0.4
    """

    _observed = "state"
    mean: Prior

    def __init__(
        self,
        mean: Prior,
        family: str,
        parents: Mapping[str, str],
        run: Run,
        patterns: np.ndarray,
        place: np.ndarray,
        rows: np.ndarray | None,
        weights: np.ndarray | None = None,
    ) -> None:
        self.mean, self.family, self.parents, self.run = mean, family, FrozenDict(parents), run
        self.patterns, self.place, self.rows, self.weights = patterns, place, rows, weights
        self._joint = mean._joint

    def draws(self, n: int = 100) -> Draws[Prior]:
        """Priors drawn from the posterior. As `world=` they give a sweep a `draw` dimension.

        Args:
            n: How many, up to the number of draws in the fit.
        """
        return Draws(self._drawn(number) for number in self.run.spaced(n))

    def model(self) -> dict[str, torch.Tensor]:
        """The Pyro program of `mean`, which draws one state, with that family's dependencies."""
        return self.mean.model()

    def _at_dependence(self, t: float) -> Prior:
        return self.mean._at_dependence(t)

    def _drawn(self, number: int) -> Prior:
        """The prior that the draw of this number makes."""
        sites = pick(self.run.tensors(), number)
        if self.family == "ising":
            return ising_of(self._space, sites["weights"])
        return self._network().prior(sites)

    @memoised
    def _network(self) -> ConditionalTables:
        return ConditionalTables.of(self.family, self._space, self.parents)

    def _variables(self) -> dict[str, Variable]:
        space, sites = self._space, self.run.tensors()
        if self.family == "ising":
            fields, couplings = sites["weights"].tensor_split([len(space)], -1)
            pairs = [f"{space[i].name}–{space[j].name}" for i, j in all_pairs(space)]
            found = {"field": (fields, {"feature": list(space.names)})}
            return found | ({"coupling": (couplings, {"pair": pairs})} if pairs else {})
        if self.family == "table":
            states = [str(state) for state in space.each_state()]
            return {"table": (sites["table"][:, 0], {"state": states})}
        variables: dict[str, Variable] = {}
        for name, (above, (own,)) in self._network().tables.items():
            labels = [[str(value) for value in space[i].values] for i in (*above, own)]
            dims = [f"{name}_given_{space[i].name}" for i in above] + [f"{name}_value"]
            values = sites[name] if above else sites[name][:, 0]
            variables[f"p_{name}"] = values, dict(zip(dims, labels, strict=True))
        return variables

    def _watched(self) -> dict[str, Variable]:
        """Most cells of a table are nearly 0, so its marginals are watched in their place."""
        if self.family != "table":
            return self._variables()
        table, states = self.run.tensors()["table"][:, 0], self._space.states()
        first = table @ (states == 0).double()
        return {"P(first value)": (first, {"feature": list(self._space.names)})}

    def _log_likelihoods(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        needed, place = np.unique(self.place[rows], return_inverse=True)
        ways = Completions.of(self._space, torch.tensor(self.patterns[needed]).long())
        if self.family == "ising":
            weights = real(self.run.sites["weights"][draws]).split(16)
            logs = torch.cat(list(map(_ising_logs(self._space, ways), weights)))
        else:
            joints = (self._drawn(number)._joint for number in draws.tolist())
            logs = torch.stack([ways.logsumexp(each.log_weight(ways.states)) for each in joints])
        cases = 1.0 if self.weights is None else self.weights[rows]
        return logs.numpy()[:, place] * cases

    def _columns(self) -> dict[str, list[Any]]:
        return {"feature": list(self._space.names)}

    def _data(self, rows: np.ndarray) -> np.ndarray:
        return _as_numbers(self._space, self.patterns[self.place[rows]])

    def _simulator(self, rows: np.ndarray) -> Callable[[int, Tensor], np.ndarray]:
        def simulate(number: int, uniforms: Tensor) -> np.ndarray:
            joint = self._drawn(number)._joint
            return _as_numbers(joint.space, joint.sample(uniforms[:, 2:]).numpy())

        return simulate

    def _title(self) -> str:
        cases = "" if self.weights is None else f" of {self.weights.sum():,g} cases"
        return f"The {self.family!r} prior, fitted to {len(self.place):,} rows{cases}"


def _as_numbers(space: FeatureSpace, codes: np.ndarray) -> np.ndarray:
    """States in which a number is itself, any other value its position, and an empty cell NaN."""
    values = (range(len(f.values)) if f.numbers is None else f.numbers for f in space)
    return np.stack([np.append(v, np.nan)[c] for v, c in zip(values, codes.T, strict=True)], 1)


def tables_posterior(
    network: ConditionalTables,
    estimate: Prior,
    ways: Completions,
    counts: Tensor,
    pseudocount: float,
    settings: Settings,
) -> Run:
    """Draws of the conditional tables, given the `ways` to fill in rows that have these `counts`.

    They are exact Dirichlet draws, or with empty cells a Gibbs sampler's, which starts at
    `estimate` and draws the cells and the tables in turn. A fractional count is drawn as equal
    pieces of at most one case.
    """

    def tables(seen: Tensor, *shape: int) -> Sites:
        found = network.counts(ways.states, seen, pseudocount)
        return {name: dist.Dirichlet(each).sample(shape) for name, each in found.items()}

    settings.require_room(sum(network.space.size(a + b) for a, b in network.tables.values()))
    with seeded(settings.seed), progress_bar("Fitting", settings.progress) as advance:
        if len(ways.rows) == ways.n:
            return Run.of("exact", tables(counts, settings.total), settings)
        pieces = counts.ceil()
        require_memory(8 * int(pieces.sum()), "Drawing the empty cells", "Use bayesian=False.")
        rows, kept = torch.repeat_interleave(pieces.long()), []
        for _ in range(settings.chains):
            prior = estimate
            for step in range(-settings.warmup, settings.draws):
                logs = prior._joint.log_weight(ways.states)
                chosen = ways.draw(logs, rows, torch.rand(len(rows), dtype=torch.float64))
                drawn = tables(chosen.bincount((counts / pieces)[rows], minlength=len(logs)))
                prior = network.prior(drawn)
                kept += [drawn] * (step >= 0)
                advance(1 / (settings.chains * (settings.warmup + settings.draws)))
    return Run.of("gibbs", {n: torch.stack([each[n] for each in kept]) for n in drawn}, settings)


def ising_posterior(
    space: FeatureSpace, ways: Completions, counts: Tensor, settings: Settings
) -> tuple[Run, Prior]:
    """Draws of the fields and couplings under standard normal priors, and their mean prior.

    A mean of Ising priors is not itself an Ising prior, so it is given as a table.
    """
    if len(space) > _MOST_FOR_ISING:
        raise TooLargeError(
            f"A Bayesian Ising fit takes at most {_MOST_FOR_ISING} features, not {len(space)}. "
            "Use family='tree', or bayesian=False."
        )
    products, logs = spin_products(space, all_pairs(space)).T, _ising_logs(space, ways)
    normal = dist.Normal(zeros(len(products)), real(1.0)).to_event(1)
    problem = Problem(lambda: pyro.sample("weights", normal), lambda s: logs(s["weights"]) @ counts)
    drawn = sample(problem, settings)
    mean = (drawn.tensors()["weights"] @ products).softmax(-1).mean(0)
    return drawn, TablePrior(space.as_mapping(), mean.numpy())


def _ising_logs(space: FeatureSpace, ways: Completions) -> Callable[[Tensor], Tensor]:
    """From `[draw, weight]` fields and couplings to the `[draw, row]` log likelihoods."""
    products, index = spin_products(space, all_pairs(space)).T, space.index(ways.states)
    return lambda weights: ways.logsumexp((weights @ products).log_softmax(-1)[:, index])
