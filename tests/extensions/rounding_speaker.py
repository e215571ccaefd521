"""A speaker who sometimes rounds a feature up to its next value."""

import torch

import palter as pt
from palter._algebra.channel import Channel
from palter._algebra.likelihood import Likelihood

import brute_force as bf

KIND = "per-feature speaker"


class RoundingSpeaker(pt.Speaker):
    def __init__(self, up, omit):
        self.up, self.omit = up, omit

    def _likelihood(self, language):
        channels = []
        for slot, size in enumerate(language.space.shape):
            truth = torch.eye(size, dtype=torch.float64)  # [said, true]
            rounded = truth[:, [*range(1, size), size - 1]]
            claims = (1 - self.omit) * ((1 - self.up) * truth + self.up * rounded)
            silence = torch.full((size,), self.omit, dtype=torch.float64)
            channels.append(Channel.of_slot(language, slot, silence, claims))
        return Likelihood(tuple(channels))


def example(features):
    def each(name, true, said):
        values = features[name]
        above = values[min(values.index(true) + 1, len(values) - 1)]
        return 0.35 if said is None else 0.65 * (0.8 * (said == true) + 0.2 * (said == above))

    return RoundingSpeaker(up=0.2, omit=0.35), bf.per_feature(each)
