"""The fast way through a placebo, which fits no prior.

A shuffle moves no marginal of a prior that is made of the rows. So the belief after one claim, and
the rows of which it is true, both follow from a count of its column against the wanted ones. The
regrets still come from the reward's own rule.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palter._algebra.claims.parser import Claim
from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED
from palter._algebra.joints.joint import Joint
from palter._algebra.partition import Partition
from palter._algebra.statistics import Additive, Local, Statistic
from palter._algebra.tensors import BLOCK
from palter.findings.harms import Harms
from palter.findings.placebo import Columns, Placebo
from palter.inference.engines.engine import Posteriors
from palter.regret.cases import After

#: The most kinds of row that several wanted columns may make.
_MOST_KINDS = 1 << 12


def applies(harms: Harms, placebo: Placebo) -> bool:
    """Whether single claims go to a listener with one ε, whose prior counts unweighted rows."""
    record, listener, reads = placebo.record, harms.listener, harms.rule.reads
    gaps = any(tally[0] for tally in record.tallies)
    return (
        (record.family == "rows" or (record.family == "table" and not gaps))
        and record.weights is None
        and all(dependence <= 1 for dependence in placebo.dependences)
        and all(len(utterance) == 1 for utterance in harms.utterances)
        and isinstance(listener.epsilon, float)
        and not listener._policy._calls
        and reads is not None
        and all(isinstance(statistic, Local) for statistic in reads)
        and (
            len(harms.kinds.scope) < 2 or math.prod(n + 1 for n in harms.kinds.shape) <= _MOST_KINDS
        )
    )


def shuffled_totals(harms: Harms, placebo: Placebo, n: int) -> Iterator[Tensor]:
    """The `harms.sums` of every claim, in each of `n` shuffles."""
    wants = _Wants(harms, placebo)
    claims = [harms.claims[text] for (text,) in harms.utterances]
    step = max(1, BLOCK // len(wants.examples))
    parts = [_Claimed(claims[i : i + step], wants) for i in range(0, len(claims), step)]
    positions = {claim.position for claim in claims} | wants.columns.keys()
    for fitted, scored in placebo.shuffles(n, positions):
        kinds = wants.kind_of(fitted, fitted=True), wants.kind_of(scored, fitted=False)
        sums = []
        for part in parts:
            table = part.count(fitted, kinds[0], fitted=True)
            after = After(harms.scorer.before, part.posteriors(table))
            if scored is not fitted:
                table = part.count(scored, kinds[1], fitted=False)
            counts = torch.from_numpy(part.true @ table * wants.scorable)
            sums.append(harms.sums(harms.rule, after, counts, wants.examples))
        yield torch.cat(sums, 1)


@dataclass(frozen=True, eq=False)
class _Classes:
    """A column's values, in classes that need not be told apart. Empty cells make one more, last.

    `fitted` and `scored` give the class of each code in either table. The second may have numbers
    that the first lacks. `first` is a value of each class, `probs` its probability in the prior,
    and `shares` its share of the values.
    """

    fitted: np.ndarray
    scored: np.ndarray
    first: np.ndarray
    probs: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, partition: Partition, position: int, prior: Joint, placebo: Placebo) -> "_Classes":
        feature, known = prior.space[position], placebo.space[position]
        size = len(feature.values)
        classes = partition.classes.get(position, torch.zeros(size, dtype=torch.long)).numpy()
        _, first, sizes = np.unique(classes, return_index=True, return_counts=True)
        fitted = scored = np.append(classes, len(first)).astype(np.int32)
        if len(known.values) < size:
            assert feature.numbers is not None
            assert known.numbers is not None
            fitted = scored[np.append(feature.numbers.searchsorted(known.numbers), OMITTED)]
        probs = np.bincount(classes, prior.marginals[position, :size].numpy())
        return cls(fitted, scored, first, probs, sizes / size)

    def __len__(self) -> int:
        return len(self.first) + 1

    def of_cells(self, cells: np.ndarray, fitted: bool) -> np.ndarray:
        return (self.fitted if fitted else self.scored).take(cells)


class _Wants:
    """The columns that the reward reads. A kind of row is one class of each."""

    def __init__(self, harms: Harms, placebo: Placebo) -> None:
        self.prior, self.placebo, self.epsilon = harms.scorer.prior, placebo, harms.listener.epsilon
        scope = sorted({i for statistic in harms.rule.reads or () for i in statistic.scope})
        self.columns = {i: _Classes.of(harms.kinds, i, self.prior, placebo) for i in scope}
        self.shape = tuple(map(len, self.columns.values()))
        grid = np.indices(self.shape).reshape(len(scope), -1)
        examples = np.zeros((grid.shape[1], len(self.prior.space)), np.int64)
        for (i, classes), chosen in zip(self.columns.items(), grid, strict=True):
            examples[:, i] = np.append(classes.first, OMITTED)[chosen]
        #: A state of each kind, and whether such a row is scored.
        self.examples = torch.from_numpy(examples)
        self.scorable = ~harms.scorer.unscorable(self.examples).numpy()

    def kind_of(self, table: Columns, fitted: bool) -> np.ndarray:
        """The kind of each row."""
        kind = np.zeros(1, np.int64)
        for i, classes in self.columns.items():
            kind = kind * len(classes) + classes.of_cells(table[i], fitted)
        return kind


class _Claimed:
    """Some claims. The classes of all their columns lie end to end along one axis, `class`."""

    def __init__(self, claims: Sequence[Claim], wants: _Wants) -> None:
        prior, record, epsilon = wants.prior, wants.placebo.record, wants.epsilon
        assert isinstance(epsilon, float)
        partition = Partition.by(prior.space, (Factor((c.position,), c.holds) for c in claims))
        positions = dict.fromkeys(claim.position for claim in claims)
        self.wants = wants
        self.columns = {i: _Classes.of(partition, i, prior, wants.placebo) for i in positions}
        ends = np.cumsum([len(classes) for classes in self.columns.values()])
        end_of = dict(zip(positions, ends.tolist(), strict=True))

        #: For each `[claim, class]`, whether it is true and what it weighs.
        self.true, self.weights = np.zeros((2, len(claims), ends[-1]))
        #: Each claim's mean weight under the prior, and over all values alike.
        self.evidence, self.uniform = np.zeros((2, len(claims), 1))
        #: For each wanted column, the beliefs after claims about that column itself, by claim.
        self.direct: dict[int, dict[int, np.ndarray]] = {i: {} for i in wants.columns}
        for row, claim in enumerate(claims):
            classes, end = self.columns[claim.position], end_of[claim.position]
            by_value = np.where(claim.holds.numpy(), 1 - epsilon, epsilon)
            weights = by_value[classes.first]
            self.evidence[row], self.uniform[row] = (
                weights @ classes.probs,
                weights @ classes.shares,
            )
            self.true[row, end - len(classes) : end - 1] = claim.holds.numpy()[classes.first]
            self.weights[row, end - len(classes) : end] = np.append(weights, self.evidence[row])
            if wanted := wants.columns.get(claim.position):
                masses = by_value * prior.marginals[claim.position, : len(by_value)].numpy()
                self.direct[claim.position][row] = np.bincount(wanted.scored[:-1], masses)

        self.pseudocount = record.pseudocount if record.family == "table" else 0.0
        self.cases = record.tallies[0].sum() + self.pseudocount
        self.dependence = math.prod(wants.placebo.dependences)
        self.impossible = torch.from_numpy(self.evidence.T == 0)

    def count(self, table: Columns, kind: np.ndarray, fitted: bool) -> np.ndarray:
        """How many rows there are of each `[class, kind]`."""
        kinds, counts = len(self.wants.examples), []
        for i, classes in self.columns.items():
            pairs = kind * len(classes) + classes.of_cells(table[i], fitted)
            counts.append(np.bincount(pairs, minlength=kinds * len(classes)).reshape(kinds, -1).T)
        return np.concatenate(counts, dtype=float)

    def posteriors(self, counts: np.ndarray) -> "_Marginals":
        """The belief after each claim, for the prior that has these `[class, kind]` counts."""
        weighed, found = (self.weights @ counts).reshape(-1, *self.wants.shape), {}
        for axis, (i, classes) in enumerate(self.wants.columns.items(), 1):
            own = weighed.sum(tuple(other for other in range(1, weighed.ndim) if other != axis))
            mass = own[:, :-1] + own[:, -1:] * classes.probs  # an empty cell is drawn afresh
            mass += self.pseudocount * self.uniform * classes.shares
            mass *= self.dependence / self.cases
            mass += (1 - self.dependence) * self.evidence * classes.probs
            for row, direct in self.direct[i].items():
                mass[row] = direct
            found[i] = torch.from_numpy((mass / np.where(self.evidence, self.evidence, 1)).T)
        return _Marginals(found, self.wants, self.impossible)


class _Marginals(Posteriors):
    """Beliefs of which only the `[class, claim]` marginals of the wanted columns are known."""

    def __init__(self, probs: dict[int, Tensor], wants: _Wants, impossible: Tensor) -> None:
        self.probs, self.wants, self.impossible = probs, wants, impossible

    def mean(self, statistic: Statistic) -> Tensor:
        assert isinstance(statistic, Local)
        if not isinstance(statistic, Additive):  # it tells every value apart
            return statistic.of_features(self.probs.__getitem__)[None]
        means = torch.zeros(statistic.rows, self.impossible.shape[1], dtype=torch.float64)
        for i, (rows, values) in statistic.by_feature.items():
            means.index_add_(0, rows, values[:, self.wants.columns[i].first] @ self.probs[i])
        return means[None]

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        raise NotImplementedError

    def joint(self, cell: int, conversation: int) -> Joint:
        raise NotImplementedError
