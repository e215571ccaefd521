"""How far to trust: where in ε a speaker turns harmful, and which ε is safest."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.errors import InputError, warn
from palter._core.replicas import Z
from palter._core.tensors import distinct_rows, real, tie_among, zeros
from palter.inference.kernels.tallies import by_false_count, most_rows
from palter.models.listeners.audience import Audience, Hearer, members_of
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance, Choice, SpreadAcceptance
from palter.models.priors.prior import Prior
from palter.models.speakers.speaker import Speaker
from palter.regret.audiences import resampled_for_members
from palter.regret.exact import Exact
from palter.regret.expectation import Adapting, Options, SweepPoint, World, adapts
from palter.regret.resampling.errors import Resampled
from palter.regret.resampling.splits import check_repeats
from palter.regret.rewards import Reward, bind_rewards, one_reward
from palter.regret.score import verdict
from palter.regret.sweeps.grid import sweep
from palter.states.tables.labels import members

#: ε stays this far inside [0, 1], where no utterance is impossible. Nearer turns count as one.
_MARGIN = 1e-6
_CELLS = 64
#: The first step in the search for an end of an interval.
_NEAR = 0.004
#: The most jumps that are looked at, and the most numbers that are worked out to find them.
_MOST_JUMPS, _MOST_WORK = 20_000, 10**9


@verb
def turning_points(
    listener: Hearer,
    speaker: Speaker | Adapting,
    *,
    reward: str | Reward | None = None,
    world: World = None,
    within: tuple[float, float] = (0.0, 1.0),
    resamples: int = 0,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Every ε at which the exact expected regret changes from the verdict `below` to `above`.

    The task regret of a best or majority choice moves only in jumps, and all of them are found.
    Any other is followed on a grid of 201 values, or 51 for a speaker who adapts, so two turns
    within one step can be missed.

    Args:
        listener: A listener with an `epsilon`, or an `Audience` of them, who all get the same ε.
        speaker: Who really speaks. For one who adapts to the listener's ε, as a `best_speaker`
            should, give a function that makes the speaker from the listener.
        reward: Which regret. By default "task", or "brier" for a listener without a task.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        within: The range of ε to search.
        resamples: Above 0, this adds a 95% interval from `low` to `high`, for a table that is a
            sample. It holds the nearby ε at which the regret is within 1.96 `table_se` of 0. See
            `expected_regret`.
        seed: The same seed gives the same resamples.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> pt.turning_points(listener, pt.NoisySpeaker(lie=0.2))
           epsilon       below      above
        0      0.5  altruistic  deceptive
    """
    curve = _Curve.of(listener, {"": speaker}, reward, world, resamples, seed)
    if not isinstance(listener, Audience):
        return _turns(curve, within)
    each = {n: _turns(replace(curve, member=i), within) for i, n in enumerate(listener._labels)}
    return pd.concat(each, names=["listener"]).droplevel(1)


def _turns(curve: "_Curve", within: tuple[float, float]) -> pd.DataFrame:
    epsilons = curve.probes(within)
    verdicts = curve.verdicts(epsilons)
    turns: list[list[Any]] = []
    for (low, below), (high, above) in itertools.pairwise(zip(epsilons, verdicts, strict=True)):
        if below == above:
            continue
        first = curve.edge(low, high, below)
        last = curve.edge(high, low, above)
        steps = [(first, below, "neutral"), (last, "neutral", above)]
        for epsilon, before, after in (step for step in steps if step[1] != step[2]):
            if turns and epsilon - turns[-1][0] < 10 * _MARGIN:
                earlier, before, _ = turns.pop()
                epsilon = (earlier + epsilon) / 2
            turns += [[epsilon, before, after]] * (before != after)
    found = pd.DataFrame(turns, columns=["epsilon", "below", "above"]).round(8)
    for name, limit in {"low": within[0], "high": within[1]}.items() if curve.resamples else ():
        found[name] = [curve.first_sure(turn, limit) for turn in found["epsilon"]]
    return found


class _Figures(NamedTuple):
    epsilon: float
    regret: float
    by_speaker: dict[str, float]


class Safest(_Figures):
    """The best `epsilon`, its `regret`, and the regret `by_speaker` there.

    With resamples, `interval` spans the values of ε that the table cannot tell from the best.
    """

    interval: tuple[float, float] | None = None

    def __repr__(self) -> str:
        figures = super().__repr__()
        return f"{figures[:-1]}, interval={self.interval})" if self.interval else figures


@verb
def safest_epsilon(
    listener: Listener,
    speakers: Mapping[str, Speaker | Adapting] | Sequence[Speaker | Adapting],
    *,
    reward: str | Reward | None = None,
    world: World = None,
    within: tuple[float, float] = (0.0, 1.0),
    resamples: int = 0,
    seed: int | None = 0,
) -> Safest:
    """The ε whose exact expected regret is least against the worst of these speakers.

    ε is searched as in `turning_points`, and of equally good values the middle one is taken.

    Args:
        listener: A listener with an `epsilon`.
        speakers: A list, or `{label: speaker}`. For the least regret on average, give one
            `SpeakerPopulation`. For a speaker who adapts to the listener's ε, give a function that
            makes it from the listener.
        reward: Which regret. By default "task", or "brier" for a listener without a task.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        within: The range of ε to search.
        resamples: Above 0, this adds an `interval`, for a table that is a sample. It spans those of
            41 values of ε whose regret is within 1.96 paired errors of the best. See
            `expected_regret`.
        seed: The same seed gives the same resamples.

    Returns:
        A record of that `epsilon`, its `regret`, and the regret `by_speaker` there.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> round(pt.safest_epsilon(listener, pt.NoisySpeaker(lie=0.2), reward="log").epsilon, 3)
        0.2
    """
    checks.instance(listener, Listener, "listener")
    one = isinstance(speakers, Speaker) or adapts(speakers)
    speakers = members([speakers] if one else speakers, "speakers")
    curve = _Curve.of(listener, speakers, reward, world, resamples, seed)
    epsilons = curve.probes(within)
    for _ in range(6):
        regrets = curve(epsilons)
        worst = regrets.max(0)
        tied = np.flatnonzero(worst <= worst.min() + float(tie_among(real(worst))))
        best = tied[len(tied) // 2]
        by_speaker = dict(zip(speakers, regrets[:, best].tolist(), strict=True))
        found = Safest(float(epsilons[best]), float(worst[best]), by_speaker)
        around = epsilons[max(best - 1, 0)], epsilons[min(best + 1, len(epsilons) - 1)]
        epsilons = np.union1d(np.linspace(*around, 16), epsilons[best])
    if curve.resamples:
        grid = np.union1d(np.linspace(within[0] + _MARGIN, within[1] - _MARGIN, 41), found.epsilon)
        best = int(grid.searchsorted(found.epsilon))
        above = curve.resampled(grid).map(lambda worst: worst - worst[best])
        near = grid[(above.own[:, 0] <= Z * above.error).numpy()]
        found.interval = round(float(near.min()), 4), round(float(near.max()), 4)
    return found


@dataclass(frozen=True)
class _Curve:
    """Expected regret as a function of ε. Calling it gives `[speaker, epsilon]` regrets."""

    listener: Any
    speakers: Mapping[str, Speaker | Adapting]
    reward: str | Reward
    world: World
    resamples: int
    seed: int
    #: Whose regret it is, among an audience's labels.
    member: int = 0
    #: The regrets of all of them, by the values of ε.
    known: dict[bytes, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, listener: Any, speakers: Any, reward: Any, world: Any, resamples: Any, seed: Any
    ) -> "_Curve":
        for member in members_of(listener):
            member._require_epsilon()
        if not isinstance(world, pd.DataFrame | None):
            checks.instance(world, Prior, "world", "Search under one world at a time.")
        for speaker in (each for each in speakers.values() if not adapts(each)):
            checks.instance(speaker, Speaker, "The speaker")
            listener = listener._each(functools.partial(bind, speaker=speaker))
        resamples, seed = check_repeats(resamples, "resamples"), checks.seed(seed)
        reward = one_reward(listener._members[0], reward)
        return cls(listener, speakers, reward, world, resamples, seed)

    @property
    def adapting(self) -> bool:
        """Whether a speaker is made afresh at each ε, so that values of ε share no work."""
        return any(map(adapts, self.speakers.values()))

    def resampled(self, epsilons: Any) -> Resampled:
        """The worst speaker's regret had the table been another, as `[epsilon, ·]`."""
        options = Options(method=Exact.name, rewards=self.reward, seed=self.seed)
        with progress_bar("Resampling the table") as advance:
            cells = (
                SweepPoint(self.listener, speaker, self.world, list(epsilons), options)
                for speaker in self.speakers.values()
            )
            share = 1 / len(self.speakers)
            each = [resampled_for_members(cell, self.resamples, advance, share) for cell in cells]
        return Resampled.stack(each).map(lambda values: values[:, self.member, :, 0].amax(0))

    def first_sure(self, start: float, limit: float) -> float:
        """The first ε from `start` towards `limit` at which the regret is surely not 0."""

        def sure(epsilon: float) -> bool:
            found = self.resampled([min(max(epsilon, _MARGIN), 1 - _MARGIN)])
            return bool(found.own.abs() > Z * found.error)

        inside, step = start, math.copysign(_NEAR, limit - start)
        while not sure(outside := start + step if abs(step) < abs(limit - start) else limit):
            if outside == limit:
                return limit
            inside, step = outside, 2 * step
        while abs(outside - inside) > _NEAR / 2:
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if sure(middle) else (middle, outside)
        return round(outside, 4)

    def __call__(self, epsilons: np.ndarray) -> np.ndarray:
        options: dict[str, Any] = {"rewards": self.reward, "world": self.world, "method": "exact"}
        if (key := epsilons.tobytes()) not in self.known:
            step, results = 8 if self.adapting else _CELLS, []
            parts = np.array_split(epsilons, math.ceil(len(epsilons) / step))
            with progress_bar("Trying values of ε") as advance:
                for part in parts:
                    results.append(sweep(self.listener, self.speakers, epsilon=part, **options))
                    advance(1 / len(parts))
            regrets = np.concatenate([each["regret"].to_numpy()[..., 0] for each in results], -1)
            self.known[key] = regrets.reshape(-1, len(self.speakers), len(epsilons))
        return self.known[key][self.member]

    def verdicts(self, epsilons: np.ndarray) -> list[str]:
        """The verdict on the first speaker at each ε."""
        (rule,) = bind_rewards(self.listener._members[0], self.reward).values()
        return [verdict(regret, rule.threshold) for regret in self(epsilons)[0]]

    def probes(self, within: Any) -> np.ndarray:
        """The values of ε to look at: a grid, and one between each two neighbouring jumps."""
        ends = [checks.probability(end, "within") for end in checks.sequence(within, "within")]
        if len(ends) != 2 or ends[1] - ends[0] < 100 * _MARGIN:
            raise InputError(f"within must be a range such as (0, 0.5), not {within!r}.")
        low, high = ends[0] + _MARGIN, ends[1] - _MARGIN
        jumps = np.unique(self._jumps().round(9))
        jumps = jumps[(jumps > low) & (jumps < high)]
        if len(jumps) > _MOST_JUMPS:
            warn(f"The regret jumps {len(jumps):,} times, so only some stretches are looked at.")
            jumps = jumps[:: len(jumps) // _MOST_JUMPS + 1]
        grid = np.linspace(low, high, 51 if self.adapting else 201)
        return np.union1d(grid, (jumps[1:] + jumps[:-1]) / 2)

    def edge(self, inside: float, outside: float, kind: str) -> float:
        """The ε between `inside` and `outside` at which the verdict stops being `kind`."""
        while abs(outside - inside) > (_MARGIN if self.adapting else 1e-9):
            steps = np.linspace(inside, outside, 3 if self.adapting else 18)
            same = [each == kind for each in self.verdicts(steps[1:-1])]
            last = [*same, False].index(False)
            inside, outside = steps[last], steps[last + 1]
        return (inside + outside) / 2

    def _jumps(self) -> np.ndarray:
        """Each ε at which two actions tie after something that a speaker may say."""
        listener = self.listener
        stakes = None if isinstance(listener, Audience) else listener._stakes()
        jumps = isinstance(stakes, Choice) and not isinstance(stakes, SpreadAcceptance)
        if self.reward != "task" or self.adapting or not jumps:
            return np.empty(0)
        options = Options(method=Exact.name, rewards=self.reward)
        cells = (SweepPoint(listener, s, self.world, None, options) for s in self.speakers.values())
        methods = [cast(Exact, cell.method()) for cell in cells]
        scorer, spoken = methods[0].scorer, [each.spoken for each in methods]
        prior, language, stakes = scorer.prior, scorer.listener._language, scorer.listener._stakes()
        assert stakes is not None
        rows = most_rows(prior, language.kinds)
        if rows * len(language.slots) * sum(each.size for each in spoken) > _MOST_WORK:
            warn("There are too many utterances to find every jump, so ε is followed on a grid.")
            return np.empty(0)
        if listener.policy not in ("best", "majority"):
            return np.empty(0)
        said = distinct_rows(torch.cat([each.utterances() for each in spoken]))[0]
        if isinstance(stakes, Acceptance) and listener.policy == "majority":
            counts = by_false_count(prior, language, said, [stakes.matches])
            margins = counts.sums - counts.masses[:, None] / 2
        else:
            pays = pad(by_false_count(prior, language, said, [stakes.payoffs]).sums, (0, 0, 1, 0))
            margins = torch.stack([a - b for a, b in itertools.combinations(pays.unbind(1), 2)], 1)
        return _roots(margins.flatten(0, 1)).numpy()


def _roots(terms: Tensor) -> Tensor:
    """Every ε at which one of some `[polynomial, power]` in ε / (1 − ε) is 0."""
    terms = terms.where(terms.abs() > 1e-14 * terms.abs().amax(-1, keepdim=True), 0.0)
    terms = terms[(terms > 0).any(-1) & (terms < 0).any(-1)]
    degrees = ((terms != 0) * torch.arange(terms.shape[1])).amax(-1)
    found = [zeros(0)]
    for degree in degrees.unique().tolist():
        some = terms[degrees == degree]
        companion = real(torch.eye(degree)).roll(1, 0).repeat(len(some), 1, 1)
        companion[:, :, -1] = -some[:, :degree] / some[:, degree, None]
        roots = torch.linalg.eigvals(companion).flatten()
        found.append(roots.real[(roots.real > 0) & (roots.imag.abs() < 1e-9)])
    odds = torch.cat(found)
    return odds / (1 + odds)
