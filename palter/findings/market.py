"""A buyer who hears several sellers, each with an item of its own, and takes the best offer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
import xarray as xr
from scipy import special
from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.calls import verb
from palter._core.errors import InputError
from palter._core.replicas import standard_error
from palter._core.tensors import zeros
from palter._core.version import __version__
from palter.findings.decomposition import RiseInExpectation
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance
from palter.models.listeners.tasks import AcceptTask
from palter.models.speakers.speaker import Speaker
from palter.planning.objective import Objective
from palter.regret.bound_reward import BoundReward
from palter.regret.cases import RewardInputs
from palter.regret.exact import Exact
from palter.regret.expectation import Adapting, Options, SweepPoint, World, adapts
from palter.regret.method import Method
from palter.regret.resampling.errors import Resampled, Sums, too_small
from palter.regret.resampling.expectations import pitches_in, table_behind
from palter.regret.resampling.splits import Split, check_repeats
from palter.regret.rewards import Reward
from palter.regret.sweeps.study import labels_of
from palter.states.tables.labels import members


@verb
def market(
    listener: Listener,
    sellers: Mapping[Any, Speaker | Adapting] | Sequence[Speaker | Adapting],
    *,
    world: World = None,
    resamples: int = 0,
    seed: int | None = 0,
) -> xr.Dataset:
    """The buyer's regret, and what each seller sells, when the sellers compete.

    Each seller has its own row, drawn independently from the world, and makes one pitch about it.
    The buyer hears them all, and takes the offer of which she expects most, or declines. Ties are
    shared. Without listening she would take any offer, or decline, on her prior.

    Args:
        listener: The buyer, who has an `AcceptTask`.
        sellers: A list, or `{label: seller}`. Each is a speaker, or a function from the listener to
            one.
        world: How states really arise: a prior, or the rows of a table. By default, as the
            listener's prior says.
        resamples: Above 0, this adds the errors of the table, as in `expected_regret`: `table_se`
            for the regret, and `sold_se`.
        seed: The same seed gives the same resamples.

    Returns:
        Her task `regret`, and by `seller` the probability that its item is `sold`. An approximate
        prior adds `inference_se`.

    Example:
        >>> import palter as pt
        >>> task = pt.AcceptTask(["sound"], baseline=0.6)
        >>> buyer = pt.Listener(pt.IndependentPrior({"sound": 0.5}), epsilon=0.1, task=task)
        >>> found = pt.market(buyer, {"honest": pt.NoisySpeaker(), "liar": pt.best_speaker(buyer)})
        >>> round(found["regret"].item(), 3), found["sold"].round(2).to_series().to_dict()
        (-0.025, {'honest': 0.25, 'liar': 0.75})
    """
    checks.instance(listener, Listener, "listener")
    if not isinstance(listener.task, AcceptTask):
        raise InputError("In a market the listener buys or declines. Give it an AcceptTask.")
    if isinstance(sellers, Speaker) or adapts(sellers):
        raise InputError("sellers is a list, or {label: seller}. For two alike, give [seller] * 2.")
    if not (given := members(sellers, "sellers")):
        raise InputError("A market needs at least one seller.")
    resamples, seed = check_repeats(resamples, "resamples"), checks.seed(seed)
    world = listener.prior if world is None else world
    listener = bind(listener, world=world)
    tie = cast(Acceptance, listener._stakes()).tie
    distinct = {id(seller): seller for seller in given.values()}

    def outcome(offers: Mapping[int, Tensor]) -> Tensor:
        return _compete([offers[id(seller)] for seller in given.values()], tie)

    options = Options(method=Exact.name, rewards=_MEASURES)
    cells = {key: SweepPoint(listener, s, world, None, options) for key, s in distinct.items()}
    methods = {key: cell.method() for key, cell in cells.items()}
    found = outcome({key: _offers(method) for key, method in methods.items()})
    variables: dict[str, Any] = {"regret": found[0].item(), "sold": ("seller", found[1:].numpy())}
    if any(method.approximate for method in methods.values()):

        def again(number: int) -> Tensor:
            others = {key: each.on_replica(number, 0) for key, each in methods.items()}
            return outcome({key: _offers(each) for key, each in others.items()})

        variables["inference_se"] = standard_error(found, again)[0].item()
    if resamples:

        def measure(split: Split) -> Sums:
            by_seller = [_offers_in(split, listener, each, seed) for each in distinct.values()]
            by_cell = zip(*by_seller, strict=True)
            cells = [outcome(dict(zip(distinct, each, strict=True))) for each in by_cell]
            return Sums(torch.stack(cells, -1) * split.weights.sum(-1), split.weights.sum(-1))

        whole = replace(table_behind(listener, world), worlds=())
        errors = torch.full_like(found, math.inf)
        if not too_small(whole, whole.table.cases.sum()):
            errors = Resampled.of(measure, whole, resamples, seed).error
        variables |= {"table_se": errors[0].item(), "sold_se": ("seller", errors[1:].numpy())}
    attrs = {"method": Exact.name, "resamples": resamples, "seed": seed, "version": __version__}
    return xr.Dataset(variables, {"seller": labels_of(list(given), "seller")}, attrs)


class _Unheard(Reward):
    """What the buyer would earn from an item on her prior, written as a reward."""

    def __init__(self) -> None:
        self.name = "unheard"

    def _bind(self, listener: Listener) -> BoundReward:
        stakes = cast(Acceptance, listener._stakes())

        def earned(case: RewardInputs) -> Tensor:
            weights = stakes.weights(case.before.decision(listener._policy, stakes))
            cells, n = case.after.shape
            return case.paid(weights.expand(cells, -1, n), stakes.payoffs)

        return BoundReward(earned, (stakes.payoffs,))


#: An offer has a row for each of these, and then one for its probability.
_MEASURES = (RiseInExpectation(), Objective("accept", None), _Unheard(), "task")


def _offers(method: Method) -> Tensor:
    """One seller's offers in the world."""
    assert isinstance(method, Exact)
    parts, rows = [], method.rows
    for kind, said, chances in method.pairs(lambda _: None):
        values = method.scorer.score_all(rows.states[kind], said)[0]
        parts.append(torch.cat([values, (rows.probs[kind] * chances)[None]]))
    return torch.cat(parts, 1)


def _offers_in(split: Split, listener: Listener, seller: Any, seed: int) -> Iterator[Tensor]:
    """One seller's offers among the rows of a split, in each of its cells."""
    make = seller if adapts(seller) else lambda _: seller
    for part, scorer, pitches in pitches_in(listener, make, _MEASURES, split, seed):
        weights, parts = pitches.by_kind(part.weights / part.weights.sum(1, keepdim=True)), []
        for block in pitches.blocks():
            values, which = block.score(scorer, pitches.states)
            probs = zeros(len(weights), values.shape[2])
            probs.index_add_(1, which, weights[:, block.rows] * block.probs)
            parts.append(torch.cat([values[:-1].expand(-1, len(probs), -1), probs[None]]))
        yield from torch.cat(parts, 2).unbind(1)


def _compete(offers: Sequence[Tensor], tie: float) -> Tensor:
    """The regret, and then what each seller sells.

    An offer wins if no other raises the buyer's expectation more. If each seller also draws a
    uniform t to break ties, an offer beats another seller with the chance P(below) + t · P(equal).
    The product of those is a polynomial in t, which Gauss's quadrature integrates exactly.
    """
    expects, buys, unheard, regret, probs = torch.cat(list(offers), 1)
    seller = torch.repeat_interleave(torch.tensor([each.shape[1] for each in offers]))
    rising, order = expects.sort()
    level = pad((rising.diff() > tie).cumsum(0), (1, 0))[order.argsort()]
    equal = zeros(len(offers), int(level.max()) + 1).index_put_((seller, level), probs, True)
    below, wins = equal.cumsum(1) - equal, torch.zeros_like(equal)
    for node, weight in zip(*special.roots_sh_legendre(len(offers) // 2 + 1), strict=True):
        beaten = below + node * equal
        earlier = pad(beaten[:-1].cumprod(0), (0, 0, 1, 0), value=1.0)
        later = pad(beaten[1:].flip(0).cumprod(0).flip(0), (0, 0, 0, 1), value=1.0)
        wins += weight * earlier * later
    taken = probs * wins[seller, level]
    lost = probs @ unheard / len(offers) - taken @ (unheard - regret)
    return torch.cat([lost[None], seller.bincount(taken * buys)])
