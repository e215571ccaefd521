"""The result of a Bayesian `fit_prior`."""

from collections.abc import Mapping

import numpy as np
import torch

from palter._algebra.completions import Completions
from palter._core import arviz_adapter
from palter._core.immutable import FrozenDict, memoised
from palter.inference.fitting.fit import Fit, Run
from palter.inference.fitting.parameters import Variable, pick
from palter.inference.fitting.priors.prior_families import ConditionalTables, all_pairs, ising_of
from palter.models.draws import Draws
from palter.models.ising import spin_products
from palter.models.priors import Prior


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
        return {
            "P(first value)": (table @ (states == 0).double(), {"feature": list(self._space.names)})
        }

    def _log_likelihoods(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        needed, place = np.unique(self.place[rows], return_inverse=True)
        ways = Completions.of(self._space, torch.tensor(self.patterns[needed]).long())
        sites, space, logs = self.run.tensors(), self._space, []
        products = spin_products(space, all_pairs(space)) if self.family == "ising" else None
        for number in draws.tolist():
            if products is not None:
                whole = (products @ sites["weights"][number]).log_softmax(0)[
                    space.index(ways.states)
                ]
            else:
                whole = self._drawn(number)._joint.log_weight(ways.states)
            logs.append(ways.logsumexp(whole))
        cases = 1.0 if self.weights is None else self.weights[rows]
        return torch.stack(logs).numpy()[:, place] * cases

    def _pointwise(self) -> dict[str, arviz_adapter.Pointwise]:
        return {"log_likelihood": self._log_likelihoods}

    def _title(self) -> str:
        cases = "" if self.weights is None else f" of {self.weights.sum():,g} cases"
        return f"The {self.family!r} prior, fitted to {len(self.place):,} rows{cases}"
