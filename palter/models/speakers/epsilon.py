"""The paper's ε, which weighs states but is no distribution over utterances."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.immutable import memoised_recently
from palter._core.limits import count, require_memory
from palter._core.tensors import real
from palter.models.speakers.rates import Rate, per_slot, rate
from palter.models.speakers.speaker import Speaker
from palter.states.claims.claim import SAID_TRULY
from palter.states.features import Scope
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel, slot_by_slot
from palter.states.likelihoods.computed_channels import BySentence
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.stated_numbers import StatedNumbers


class EpsilonLikelihood(Speaker):
    """One value of ε, as a member of the population that stands for a prior on ε."""

    _stored_as = "Doubt"

    def __init__(self, epsilon: Rate) -> None:
        self.epsilon = rate(epsilon, "epsilon")

    def _likelihood(self, language: Language) -> Likelihood:
        return epsilon_likelihood(language, [self.epsilon])


def epsilon_likelihood(
    language: Language, epsilons: Sequence[Rate] | Tensor, numbers: Scope = ()
) -> Likelihood:
    """The paper's likelihood, for rates or for a `[cell, slot]` tensor of them.

    The slots in `numbers` get no table, as the prior has a `Latent` by which to hear them.
    """
    if not isinstance(epsilons, Tensor):
        epsilons = checks.tensor([per_slot(each, language, "epsilon") for each in epsilons], "ε")
        if not epsilons.requires_grad:
            return _remembered(language, tuple(map(tuple, epsilons.tolist())), numbers)
    if language.sentences:
        return Likelihood((BySentence(language, _weigh_sentences, epsilons),), normalised=False)
    if language.space.wide and not numbers:
        tables = {id(s.truth.table): s.truth.table.numel() for s in language.each if not s.claim}
        entries = sum(tables.values())
        what = f"Weighing {count(entries)} pairs of a value said and a true one"
        require_memory(
            4 * len(epsilons) * entries, what, "Use vocabulary=Claims([...]) with a few."
        )

    def channel(slot: int) -> Channel:
        meaning, epsilon = language.each[slot], epsilons[:, slot, None, None, None]
        truth = real(SAID_TRULY) if meaning.claim else language.truth(slot)
        claims = truth * (1 - epsilon) + (1 - truth) * (epsilon * meaning.doubt)
        return Channel.of_slot(language, slot, real([1.0]), claims)

    if numbers:
        others = (channel(slot) for slot in language.slots.everything if slot not in numbers)
        stated = StatedNumbers(language, numbers, epsilons[:, list(numbers)])
        return Likelihood((stated, *others), normalised=False)
    # Equal values share a table, unless each needs a gradient of its own.
    values = epsilons.T if epsilons.requires_grad else map(tuple, epsilons.T.tolist())
    settings = zip(language.slots.shape, list(values), strict=True)
    return Likelihood(slot_by_slot(language, channel, settings), normalised=False)


@memoised_recently
def _remembered(
    language: Language, epsilons: tuple[tuple[float, ...], ...], numbers: Scope
) -> Likelihood:
    """Listeners who differ only in their priors share one likelihood, and its tables."""
    return epsilon_likelihood(language, real(epsilons), numbers)


def _weigh_sentences(true: Tensor, false: Tensor, epsilons: Tensor) -> Tensor:
    epsilons = epsilons[..., None]
    return pad(true * (1 - epsilons) + (1 - true) * epsilons, (0, 0, 1, 0), value=1.0)


def epsilons_of(likelihood: Likelihood) -> dict[str, float]:
    """Read each feature's ε back from a likelihood that `epsilon_likelihood` made."""
    language = likelihood.language
    false = (float(channel.probs[0, 0, 1, 1]) for channel in likelihood.tables)
    each = zip(language.slots.names, false, language.each, strict=True)
    return {name: min(weight / slot.doubt, 1.0) for name, weight, slot in each}
