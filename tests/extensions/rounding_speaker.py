"""A speaker who sometimes rounds a feature up to its next value."""

import numpy as np

import palter as pt

import brute_force as bf

KIND = "per-feature speaker"


class RoundingSpeaker(pt.ChannelSpeaker):
    def __init__(self, features, up, omit):
        def channel(size):
            truth = np.eye(size)  # [true, said]
            said = (1 - up) * truth + up * truth[[*range(1, size), size - 1]]
            return np.hstack([(1 - omit) * said, np.full((size, 1), omit)])

        super().__init__({name: channel(len(values)) for name, values in features.items()})


def example(features):
    def each(name, true, said):
        values = features[name]
        above = values[min(values.index(true) + 1, len(values) - 1)]
        return 0.35 if said is None else 0.65 * (0.8 * (said == true) + 0.2 * (said == above))

    return RoundingSpeaker(features, up=0.2, omit=0.35), bf.per_feature(each)
