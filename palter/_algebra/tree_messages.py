"""Sum-product on a chain or a tree, in probabilities, for a batch of evidence at once.

Each message is a small matrix product, which is several times quicker than elimination in
logarithms. While the couplings are moderate, errors of underflow cannot build up along the tree, as
no message favours one value over another by more than the couplings do, whatever the evidence.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from palter._algebra.bucket_tree import Elimination
from palter._algebra.tensors import zeros

#: The most, in log weight, that all the couplings of one feature may favour one of its values.
_MOST_COUPLING = 100.0
#: The most, in log weight, by which a message may be rescaled, with room left for those couplings.
_MOST_SCALE = 300.0


@dataclass(frozen=True, eq=False)
class Link:
    """A feature, and its `[parent's value, value]` weights. A root has one row, and no parent."""

    feature: int
    parent: int | None
    weights: Tensor


@dataclass(frozen=True, eq=False)
class TreeMessages:
    """A prior's links, with children first. `log_scale` is what their weights were divided by."""

    links: tuple[Link, ...]
    log_scale: float

    @classmethod
    def of(cls, plan: Elimination) -> "TreeMessages | None":
        """Gives `None` if the prior has a loop, a zero, or couplings that are too strong."""
        links, log_scale, coupling = [], 0.0, [0.0] * len(plan.space)
        for step in plan.steps:
            if len(step.given) > 1:
                return None
            logs = zeros() if step.prior is None else step.prior[..., 0]
            logs = logs.expand([plan.space.shape[i] for i in (step.feature, *step.given)])
            least, most = map(float, logs.aminmax())
            for feature in (step.feature, *step.given):
                coupling[feature] += most - least
            weights = (logs - most).exp().reshape(len(logs), -1).T
            links.append(Link(step.feature, next(iter(step.given), None), weights))
            log_scale += most
        return cls(tuple(links), log_scale) if max(coupling) < _MOST_COUPLING else None

    def solve(self, evidence: Tensor) -> tuple[Tensor, Tensor] | None:
        """ln Z `[batch]` under `[feature, value, batch]` log weights, and the marginals.

        The marginals overwrite the evidence. Gives `None` if the evidence on some feature is
        impossible, or so unlikely that it needs logarithms.
        """
        tables, sent = list(evidence.unbind()), []
        weights = [link.weights.to(evidence.device) for link in self.links]
        received: dict[int | None, Tensor] = {}
        for link, own in zip(self.links, weights, strict=True):
            table = tables[link.feature].exp_()
            if len(table) > own.shape[1]:
                table[own.shape[1] :] = 0.0
                table = tables[link.feature] = table[: own.shape[1]]
            if link.feature in received:
                table.mul_(received.pop(link.feature))
            sent.append(own @ table)
            message, earlier = sent[-1] / sent[-1][0], received.get(link.parent)
            received[link.parent] = message if earlier is None else earlier.mul_(message)
        log_scales = torch.stack([message[0] for message in sent]).log_()
        least, most = log_scales.aminmax()
        if not -_MOST_SCALE < least <= most < _MOST_SCALE:
            return None
        for link, own, message in zip(self.links[::-1], weights[::-1], sent[::-1], strict=True):
            above = 1.0 if link.parent is None else tables[link.parent]
            tables[link.feature].mul_(own.T @ (above / message))
        return log_scales.sum(0) + self.log_scale, evidence
