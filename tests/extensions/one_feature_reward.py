"""A reward for being right about one feature."""

import palter as pt

import brute_force as bf

KIND = "reward"


def right_about(feature):
    return pt.Reward.belief_in(f"right about {feature}", lambda state: state[feature])


def example(features):
    name = list(features)[1]
    return right_about(name), lambda belief, state: bf.prob(belief, {name: state[name]})
