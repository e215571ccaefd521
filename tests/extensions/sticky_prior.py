"""A prior in which neighbouring features tend to take their values at the same position."""

import itertools
import math

import numpy as np

import palter as pt

import brute_force as bf

KIND = "prior"


class StickyPrior(pt.FactorPrior):
    def __init__(self, features, pull):
        factors = {
            (a, b): np.exp(pull * np.eye(len(features[a]), len(features[b])))
            for a, b in itertools.pairwise(features)
        }
        super().__init__(features, factors)


def example(features):
    def weight(state):
        positions = [values.index(state[name]) for name, values in features.items()]
        return 2.3 ** sum(a == b for a, b in itertools.pairwise(positions))

    twin = bf.normalised([(state, weight(state)) for state in bf.states(features)])
    return StickyPrior(features, math.log(2.3)), twin
