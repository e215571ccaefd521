"""A task bound to the features: what each decision pays.

A decision is a tensor `[cell, ·, n]`, one for each belief in an outlook. Its pay in the state s is
Σ_row weights(decision)[row] · payoffs[row, s], up to a term that no decision can change.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from scipy.special import bernoulli, factorial
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from palter._core import checks
from palter._core.errors import unknown
from palter._core.tensors import ROUNDING, TIE, real, typical_size
from palter.models.priors.prior import Prior
from palter.states.features import Scope
from palter.states.statistics import Additive, Statistic

#: Below this, ln(1 + eˣ) is eˣ to the last digit.
_TAIL = -40.0
#: The series of the dilogarithm of z, in powers of −ln(1 − z).
_DILOGARITHM = (bernoulli(14) / factorial(np.arange(1, 16))).tolist()


class BeliefBatch(Protocol):
    """What a listener believes in each cell of a grid, after each of `n` conversations."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def mean(self, statistic: Statistic) -> Tensor:
        """The listener's expectations, as `[cell, row, n]`."""

    def belief(self, cell: int, conversation: int) -> Prior: ...

    def said(self, conversation: int) -> tuple[Any, ...]: ...


@dataclass(frozen=True, eq=False)
class Payoffs(ABC):
    """What each decision pays, for one task and one listener's features.

    `payoffs` holds the functions of the state from which pay is made, and `relevant` lists the
    features that bear on the decision. A subclass must supply:

    - `best`, for the default policy.
    - `weights`, which makes pay linear in `payoffs`, so that engines need only their expectations.
    - `acts`, for speakers who plan by what they see the listener do.
    - `encode` and `decode`, between decisions as tensors and as users write and read them.
    """

    payoffs: Statistic
    relevant: Scope

    @abstractmethod
    def best(self, outlook: BeliefBatch) -> Tensor:
        """The decisions with the best expected pay."""

    @abstractmethod
    def weights(self, decision: Tensor) -> Tensor:
        """How much of each row of `payoffs` these decisions earn, as `[cell, row, n]`."""

    @abstractmethod
    def acts(self, decisions: Tensor) -> Tensor:
        """What is seen of `[n, ·]` decisions: each action's probability, or the estimate."""

    @abstractmethod
    def encode(self, answer: Any) -> list[float]:
        """One decision, from the answer of a user's policy."""

    @abstractmethod
    def decode(self, decision: list[float]) -> Any:
        """One decision as users read it: an action, `{action: probability}` or an estimate."""


@dataclass(frozen=True, eq=False)
class Choice(Payoffs):
    """A decision is the probability of each action but the first, and pay is relative to that one.

    Expected pays that differ only by rounding are equal, and the earliest such action is taken.
    """

    actions: tuple[Hashable, ...]

    def margin(self, share: float) -> float:
        """This share of the usual difference between pays, but never less than rounding error."""
        return max(share * self.size, ROUNDING * self.payoffs.magnitude)

    @property
    def tie(self) -> float:
        """How near two expected pays must be to count as equal."""
        return self.margin(TIE)

    @cached_property
    def size(self) -> float:
        """The usual difference between two actions' pays."""
        if isinstance(self.payoffs, Additive) and len(self.payoffs.scope) > 1:
            return self.payoffs.magnitude
        return typical_size(self._each_gain)

    @property
    def _each_gain(self) -> Tensor:
        """What each action gains over the first, as `[action, kind of state]`."""
        return pad(self.payoffs.seen, (0, 0, 1, 0))

    def gains(self, outlook: BeliefBatch) -> Tensor:
        """What each action is expected to pay, less the first's pay, as `[cell, action, n]`."""
        return pad(outlook.mean(self.payoffs), (0, 0, 1, 0))

    def best(self, outlook: BeliefBatch) -> Tensor:
        if len(self.actions) == 2:
            return real(outlook.mean(self.payoffs) > self.tie)
        gains = self.gains(outlook)
        good = gains >= gains.amax(1, keepdim=True) - self.tie
        return real(good & (good.cumsum(1) == 1))[:, 1:]

    def foregone(self) -> bool:
        """Whether one action is the best in every state, and so under every belief."""
        if len(self.actions) == 2:
            low, high = self.payoffs.bounds()
            return bool(low > self.tie or high <= self.tie)
        gains = self._each_gain
        return bool((gains >= gains.amax(0) - self.tie).all(1).any())

    def softmax(self, outlook: BeliefBatch, temperature: float | Tensor) -> Tensor:
        return (self.gains(outlook) / temperature).softmax(1)[:, 1:]

    def weights(self, decision: Tensor) -> Tensor:
        return decision

    def acts(self, decisions: Tensor) -> Tensor:
        return torch.cat([(1 - decisions.sum(1, keepdim=True)).clamp(min=0), decisions], 1)

    def position(self, action: Any) -> int:
        if not isinstance(action, Hashable) or action not in self.actions:
            raise unknown("action", action, self.actions)
        return self.actions.index(action)

    def encode(self, answer: Any) -> list[float]:
        shares = answer if isinstance(answer, Mapping) else {answer: 1.0}
        probs = np.zeros(len(self.actions))
        probs[[self.position(action) for action in shares]] = list(shares.values())
        return checks.distribution(probs, "The policy's probabilities")[1:].tolist()

    def decode(self, decision: list[float]) -> Any:
        probs = dict(zip(self.actions, [1 - sum(decision), *decision], strict=True))
        return next((action for action, prob in probs.items() if prob == 1), probs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Acceptance(Choice):
    """Decline or accept. `matches` says whether each want is met, and `shares` weighs them.

    The wants are values of the `named` features, and claims, whose truth is in `claimed`. With a
    gain in place of wants, `named` holds the features of the gain. `gain` is what accepting pays
    beyond the baseline, or beyond the middle of a range of them.
    """

    gain: Statistic
    matches: Statistic
    shares: Tensor
    named: Scope
    claimed: Statistic | None

    def majority(self, outlook: BeliefBatch) -> Tensor:
        likely = real(outlook.mean(self.matches) > 0.5 + TIE)
        return real((likely * self.shares[:, None]).sum(1, keepdim=True) > 0.5 + TIE)

    def position(self, action: Any) -> int:
        return int(action) if isinstance(action, bool | np.bool_) else super().position(action)


@dataclass(frozen=True, eq=False, kw_only=True)
class SpreadAcceptance(Acceptance):
    """Decline or accept, for buyers whose baselines are spread evenly over a range.

    The rows of `payoffs` are the `gain`, and `half` the range's width, which is a constant. A
    decision earns the first by the share F that accepts. It earns the second in so far as those who
    decline have the higher baselines: F · (1 − F) at best, and 0 if the baseline plays no part in
    who accepts.
    """

    half: float

    def best(self, outlook: BeliefBatch) -> Tensor:
        share = ((outlook.mean(self.gain) + self.half) / (2 * self.half)).clamp(0, 1)
        return torch.cat([share, share * (1 - share)], 1)

    def softmax(self, outlook: BeliefBatch, temperature: float | Tensor) -> Tensor:
        gain, half = outlook.mean(self.gain) / temperature, real(self.half / temperature)
        # Integrate each buyer's logistic over the range. Mirroring to a loss keeps the digits.
        top, bottom = half - gain.abs(), -half - gain.abs()
        ends = -logsigmoid(-top) - logsigmoid(-bottom)
        sorting = ends - (_softplus_integral(top) - _softplus_integral(bottom)) / half
        return torch.cat([log_share_accepting(gain, half).exp(), sorting / (2 * half)], 1)

    def majority(self, outlook: BeliefBatch) -> Tensor:
        return pad(super().majority(outlook), (0, 0, 0, 1))

    def foregone(self) -> bool:
        least, most = self.gain.bounds()
        return bool(least >= self.half or most <= -self.half)

    def acts(self, decisions: Tensor) -> Tensor:
        return super().acts(decisions[:, :1])

    def encode(self, answer: Any) -> list[float]:
        return [*super().encode(answer), 0.0]

    def decode(self, decision: list[float]) -> Any:
        return super().decode(decision[:1])


def log_share_accepting(gain: Tensor, half: Tensor) -> Tensor:
    """The log of the mean of the logistic function from `gain − half` to `gain + half`."""
    # The integral is softplus(gain + half) − softplus(gain − half), which is softplus(inner).
    inner = logsigmoid(gain - half) + 2 * half + (-torch.expm1(-2 * half)).log()
    tail = inner.clamp(max=_TAIL) - _TAIL
    return (-logsigmoid(-inner.clamp(min=_TAIL))).log() + tail - (2 * half).log()


def _softplus_integral(x: Tensor) -> Tensor:
    """The integral of ln(1 + eᵗ) up to `x`, which is a dilogarithm."""
    s = -logsigmoid(x.abs())
    below = -sum(term * (-s) ** power for power, term in enumerate(_DILOGARITHM, 1) if term)
    return torch.where(x > 0, x**2 / 2 + math.pi**2 / 6 - below, below)


@dataclass(frozen=True, eq=False)
class Estimate(Payoffs):
    """Stakes in which a decision is an estimate a of a quantity q, both less `centre`.

    The pay −(a − q)² is −a² + 2·a·q, less a q² that no decision changes. Centring keeps the digits
    of a quantity such as a price, whose spread is small for its size.
    """

    quantity: Statistic
    centre: float

    def best(self, outlook: BeliefBatch) -> Tensor:
        return outlook.mean(self.quantity)

    def weights(self, decision: Tensor) -> Tensor:
        return torch.cat([-(decision**2), 2 * decision], 1)

    def acts(self, decisions: Tensor) -> Tensor:
        return decisions + self.centre

    def encode(self, answer: Any) -> list[float]:
        return [checks.number(answer, "The policy's estimate") - self.centre]

    def decode(self, decision: list[float]) -> float:
        return decision[0] + self.centre
