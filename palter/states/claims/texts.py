"""Writing states, and kinds of state, as the claims that are true of them."""

import numpy as np
from torch import Tensor

from palter.states.claims.parser import quoted
from palter.states.features import OMITTED, Feature, Ordered
from palter.states.partition import Partition


def describe_states(states: Tensor, kinds: Partition) -> list[str]:
    """The kind of each of `[n, feature]` states, in words."""
    columns = []
    for position, (feature, codes) in enumerate(zip(kinds.space, states.T.numpy(), strict=True)):
        texts = {OMITTED: f"{quoted(feature.name)} is empty"}
        if position in kinds.classes and kinds.classes[position].any():
            classes = kinds.classes[position].numpy()
            for code in set(codes.tolist()) - {OMITTED}:
                texts[code] = _claim(feature, np.flatnonzero(classes == classes[code]))
        columns.append([texts.get(code) for code in codes.tolist()])
    return [", ".join(filter(None, row)) or "any state" for row in zip(*columns, strict=True)]


def _claim(feature: Feature, codes: np.ndarray) -> str:
    """The claim that is true of just these values."""
    name, first, last = quoted(feature.name), *(quoted(feature.values[c]) for c in codes[[0, -1]])
    if feature.yes_no:
        return name if codes[0] else f"not {name}"
    if len(codes) == 1:
        return f"{name} == {first}"
    rising = feature.numbers is not None and (np.diff(feature.numbers) > 0).all()
    if (rising or isinstance(feature.values, Ordered)) and codes[-1] - codes[0] < len(codes):
        if codes[0] == 0 or codes[-1] == len(feature.values) - 1:
            return f"{name} <= {last}" if codes[0] == 0 else f"{name} >= {first}"
        return f"{first} <= {name} <= {last}"
    others = np.setdiff1d(np.arange(len(feature.values)), codes)
    if feature.number and others[-1] - others[0] < len(others):
        return f"not {_claim(feature, others)}"
    listed = min(codes, others, key=len)
    values = ", ".join(quoted(feature.values[code]) for code in listed)
    return f"{name} {'in' if listed is codes else 'not in'} ({values})"
