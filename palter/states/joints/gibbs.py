"""Gibbs sampling of a dense prior over yes/no features, for a batch of evidence at once.

Each chain starts from an exact draw with the couplings off. Warm-up turns them on by degrees, which
spreads the chains over the modes, and whose importance weights estimate the normaliser (annealed
importance sampling). Chains come in groups, which give the error.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import xarray as xr
from torch import Tensor

from palter._core import arviz_adapter, checks
from palter._core.errors import InputError, warn
from palter._core.immutable import Immutable
from palter._core.replicas import GROUPS
from palter._core.tensors import zeros
from palter.states.factors import Factor
from palter.states.features import FeatureSpace

#: Features are updated in runs of this many, so that most of the work is one matrix product.
_RUN = 16
#: About how many chains make an update long enough to hide its overhead.
WIDE = 2000
_WATCHED = 4
_REMEDY = (
    "This happens under strong couplings, and the reported error is then too small. "
    "Try engine=MCMC(warmup=1000, draws=1000), or use a sparser prior, which is solved exactly."
)


class MCMC(Immutable):
    """Settings for Gibbs sampling, to give as `engine=`. It serves large, dense Ising priors.

    Args:
        chains: The least number of chains for each posterior. They run in ten groups, whose spread
            gives the error.
        draws: The draws kept from each chain.
        warmup: The steps over which each chain turns the couplings on.
        seed: Fixes the draws. `None` takes a fresh seed.

    Example:
        >>> import palter as pt
        >>> prior = pt.IsingPrior({"dry": 0.0, "warm": 0.0}, {("dry", "warm"): 0.5})
        >>> listener = pt.Listener(prior, epsilon=0.1)
        >>> belief = pt.posterior(listener, {"dry": True}, engine=pt.MCMC(draws=50))
        >>> belief.approximate, round(belief.prob({"warm": True}), 1)
        (True, 0.7)
    """

    def __init__(
        self, *, chains: int = 20, draws: int = 100, warmup: int = 100, seed: int | None = 0
    ) -> None:
        self.chains = -(-checks.whole(chains, "chains", GROUPS) // GROUPS) * GROUPS
        self.draws = checks.whole(draws, "draws", 20)
        self.warmup = checks.whole(warmup, "warmup", 20)
        self.seed = checks.seed(seed)


@dataclass(frozen=True)
class Estimates:
    """Each group of chains' P(True) as `[group, feature, batch]`, and ln Z as `[group, batch]`."""

    probs: Tensor
    log_z: Tensor
    #: The least effective share of the annealing weights.
    balance: float
    #: The longest autocorrelation time, in steps, of any feature or of the slowest joint mode.
    memory: float = math.inf

    def under(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Marginals `[feature, value, batch]` and ln Z, with these `[group]` weights."""
        yes = torch.tensordot(shares, self.probs.double(), 1)
        return torch.stack([1 - yes, yes], 1), (self.log_z + shares.log()[:, None]).logsumexp(0)


@dataclass(eq=False)
class Gibbs:
    """ln weight(x) = constant + fields·x + x·couplings·x / 2, for x in {0, 1}."""

    space: FeatureSpace
    constant: float
    fields: Tensor
    couplings: Tensor
    settings: MCMC
    #: Results by evidence, as the replicas of a computation all ask for the same.
    known: dict[bytes, Estimates] = field(default_factory=dict)
    warned: set[str] = field(default_factory=set)
    #: The last states drawn, with their number and stream, for the same reason.
    latest: tuple[int, int, Tensor] = (-1, 0, zeros())
    #: Whether posteriors get short chains. The prior's own chains and draws never do.
    brief: bool = False

    @classmethod
    def of(cls, space: FeatureSpace, factors: Sequence[Factor], settings: MCMC) -> "Gibbs":
        if set(space.shape) != {2} or any(len(factor.scope) > 2 for factor in factors):
            raise InputError(
                "MCMC is for yes/no features that are coupled in pairs, as in an IsingPrior. "
                "Use engine='auto'."
            )
        constant, fields, couplings = 0.0, [0.0] * len(space), zeros(len(space), len(space)).numpy()
        for factor in factors:
            table, first, second = factor.table.tolist(), factor.scope[0], factor.scope[-1]
            if first == second:
                constant += table[0] if math.isfinite(table[0]) else table[1]
                fields[first] += table[1] - table[0]
                continue
            if not math.isfinite(sum(table)):
                raise InputError("MCMC needs a prior that rules no pair of values out.")
            constant += table[0]
            fields[first] += table[2] - table[0]
            fields[second] += table[1] - table[0]
            couplings[first, second] += table[3] - table[2] - table[1] + table[0]
        pairs = torch.from_numpy(couplings + couplings.T)
        return cls(space, constant, torch.tensor(fields, dtype=torch.float64), pairs, settings)

    @property
    def for_posteriors(self) -> MCMC:
        """The settings of the chains that run under evidence."""
        if not self.brief:
            return self.settings
        return MCMC(chains=GROUPS, draws=20, warmup=20, seed=self.settings.seed)

    def work(self, settings: MCMC) -> int:
        """About how many numbers one chain works out."""
        features = len(self.space)
        return (settings.warmup + settings.draws) * features * (4 + features // 100)

    def estimates(self, evidence: Tensor) -> Estimates:
        """The marginals and normaliser under `[feature, value, batch]` log weights, cached."""
        key = hashlib.sha256(evidence.cpu().numpy().tobytes()).digest()
        if key not in self.known:
            self.known[key] = self.run(evidence, int.from_bytes(key[:7]), self.for_posteriors)[0]
        return self.known[key]

    def run(self, evidence: Tensor, stream: int, settings: MCMC) -> tuple[Estimates, Tensor]:
        """The estimates, and the draws `[draw, feature, chain, batch]`."""
        features, batch = len(self.space), evidence.shape[-1]
        chains = settings.chains * min(max(WIDE // (settings.chains * batch), 1), 10)
        walk = _Walk(self, evidence, chains, stream)
        weights = walk.anneal(settings.warmup).reshape(chains, batch).cpu()
        shape = settings.draws, features, chains * batch
        trace = torch.empty(shape, dtype=torch.bool, device=evidence.device)
        probs = torch.zeros_like(walk.x)
        for draw in trace:
            walk.sweep(1.0)
            draw.copy_(walk.x)
            probs += walk.logits().sigmoid_()
        trace = trace.reshape(-1, features, chains, batch).cpu()
        probs = probs.cpu().reshape(features, GROUPS, -1, batch) / settings.draws
        # Short chains are too short to check, and rely on the prior's.
        if settings is self.settings:
            self._check(trace, probs.flatten(1, 2))
        by_group = weights.reshape(GROUPS, -1, batch).logsumexp(1) - math.log(chains // GROUPS)
        balance = 1 / (chains * weights.softmax(0).square().sum(0).nan_to_num().max())
        memory = self._memory(trace[..., 0]) if batch == 1 else math.inf
        return Estimates(probs.mean(2).transpose(0, 1), by_group, float(balance), memory), trace

    def _memory(self, trace: Tensor) -> float:
        """From `[draw, feature, chain]` draws, by how much the chains' means differ."""
        series = trace.float()
        slowest = torch.linalg.eigh(self.couplings).eigenvectors[:, -1:].T.float()
        series = torch.cat([series, slowest @ series], 1)
        return float((len(series) * series.mean(0).var(1) / series.var((0, 2))).nan_to_num().max())

    def sample(self, n: int, stream: int) -> Tensor:
        """`[n, feature]` independent states, each the end of its own chain."""
        parts = []
        for start in range(0, n, 2 * WIDE):
            chains = min(2 * WIDE, n - start)
            walk = _Walk(self, zeros(len(self.space), 2, 1), chains, stream + start)
            walk.anneal(self.settings.warmup)
            for _ in range(self.settings.draws):
                walk.sweep(1.0)
            parts.append(walk.x.T.long())
        return torch.cat([zeros(0, len(self.space)).long(), *parts])

    def check_evidence(self, estimates: Estimates) -> None:
        if estimates.balance < 0.1 and "evidence" not in self.warned:
            self.warned.add("evidence")
            warn(
                "The probability of a whole state, and so the 'log' regret, rests on too few "
                "chains for its error to be trusted. Try engine=MCMC(warmup=1000)."
            )

    def _check(self, trace: Tensor, means: Tensor) -> None:
        """Give ArviZ the few series whose `[feature, chain, batch]` means disagree the most."""
        if "mixing" in self.warned:
            return
        within = (means * (1 - means)).mean(1) + 1 / len(trace)
        worst = (means.var(1) / within).flatten().topk(min(_WATCHED, within.numel())).indices
        features, cases = torch.unravel_index(worst, within.shape)
        series = trace[:, features, :, cases].permute(2, 1, 0).double().numpy()
        names = [f"{self.space[i].name} #{n}" for n, i in enumerate(features.tolist())]
        watched = {name: (("chain", "draw"), series[..., n]) for n, name in enumerate(names)}
        table = arviz_adapter.convergence(xr.Dataset(watched))
        table = table.rename(lambda name: repr(name.rpartition(" #")[0]))
        if arviz_adapter.check_mixing(table, 100, 0, _REMEDY):
            self.warned.add("mixing")


class _Walk:
    """Chains as the columns of `x`, in float32, whose rounding is far below the sampling error."""

    def __init__(self, model: Gibbs, evidence: Tensor, chains: int, stream: int) -> None:
        device = evidence.device
        self.random = torch.Generator(device).manual_seed((model.settings.seed + stream) % 2**63)
        fields, couplings = model.fields.to(device)[:, None], model.couplings.to(device)
        # Centring the couplings keeps the start from leaning towards False.
        self.centre = couplings.sum(1, keepdim=True) / 2
        no = evidence[:, 0].where(fields != math.inf, -math.inf)
        yes = evidence[:, 1] + fields.where(fields != math.inf, 0.0) + self.centre
        self.log_z = (torch.logaddexp(no, yes).sum(0) + model.constant).repeat(chains)
        self.fields = (yes - no).nan_to_num(0.0, 1e30, -1e30).float().repeat(1, chains)
        self.couplings, self.centre = couplings.float(), self.centre.float()
        self.x = (self.fields + self._noise() > 0).float()
        self.runs = []
        for start in range(0, len(fields), _RUN):
            run = slice(start, start + _RUN)
            outside = self.couplings[run].clone()
            outside[:, run] = 0
            inside = list(zip(self.couplings[run, run], self.x[run], strict=True))
            self.runs.append((run, outside, self.x[run].T, inside))

    def _noise(self) -> Tensor:
        uniforms = torch.empty_like(self.fields, memory_format=torch.contiguous_format)
        uniforms.uniform_(generator=self.random)
        return uniforms.logit_(1e-7)

    def logits(self) -> Tensor:
        return torch.addmm(self.fields - self.centre, self.couplings, self.x)

    def sweep(self, strength: float) -> None:
        noisy = self._noise().add_(self.fields).sub_(self.centre, alpha=strength)
        for run, outside, block, inside in self.runs:
            bases = noisy[run].addmm_(outside, self.x, alpha=strength).unbind()
            for base, (couplings, row) in zip(bases, inside, strict=True):
                torch.gt(base.addmv_(block, couplings, alpha=strength), 0, out=row)

    def anneal(self, steps: int) -> Tensor:
        """Turn the couplings on, and return each chain's log importance weight."""
        total = self.log_z.clone()
        for step in range(1, steps + 1):
            energy = (torch.addmm(-self.centre, self.couplings, self.x, alpha=0.5) * self.x).sum(0)
            total += energy.double() / steps
            self.sweep(step / steps)
        return total
