"""A prior in which neighbouring features tend to take their values at the same position."""

import itertools
import math

import torch

import palter as pt
from palter._algebra.factors import Factor
from palter._algebra.features import FeatureSpace
from palter._algebra.joints.building import joint_of

import brute_force as bf

KIND = "prior"


class StickyPrior(pt.Prior):
    def __init__(self, features, pull):
        space, self.pull = FeatureSpace.of(features), pull
        factors = [
            Factor((i, i + 1), pull * torch.eye(*sizes, dtype=torch.float64).flatten())
            for i, sizes in enumerate(itertools.pairwise(space.shape))
        ]
        self._joint = joint_of(space, factors)

    def _fields(self):
        return {"features": self.features, "pull": self.pull}


def example(features):
    def weight(state):
        positions = [values.index(state[name]) for name, values in features.items()]
        return 2.3 ** sum(a == b for a, b in itertools.pairwise(positions))

    twin = bf.normalised([(state, weight(state)) for state in bf.states(features)])
    return StickyPrior(features, math.log(2.3)), twin
