"""A reward for being right about one feature."""

import torch

import palter as pt
from palter._algebra.statistics import Statistic
from palter.regret.rewards import Rule

import brute_force as bf

KIND = "reward"


class OneFeatureReward(pt.Reward):
    def __init__(self, feature):
        self.name, self.feature = f"right about {feature}", feature

    def _bind(self, listener):
        space = listener._space
        position = space.position(self.feature)
        eye = torch.eye(space.shape[position], dtype=torch.float64)
        values = Statistic.per_feature(space, {position: eye})
        return Rule(lambda case: -case.paid(case.after.shift(values), values), values.rows)


def example(features):
    name = list(features)[1]
    return OneFeatureReward(name), lambda belief, state: bf.prob(belief, {name: state[name]})
