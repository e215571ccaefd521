"""Whether people's answers could tell the parameters apart, however many there were."""

import torch
from torch import Tensor

from palter._core.errors import InputError, listing, warn
from palter._core.tensors import normal, seeded, zeros
from palter.inference.fitting.listeners.listener_model import ListenerModel
from palter.inference.fitting.parameters import MOST_PARAMETERS, jacobian
from palter.inference.sampling.density import Density, Sites, unvalidated
from palter.states.features import OMITTED

_FEW_PARAMETERS = 20
#: A slope below this is the rounding error of a finite difference.
_FLAT = 1e-8
_MORE = (
    "Answers show only how much likelier an utterance is in one state than in another, so part of "
    "the posterior repeats the prior. Vary what people hear and are asked, or fit a simpler model."
)


def check_answers_identify(model: ListenerModel, patterns: Tensor) -> None:
    """Refuse answers that tell nothing of what people assumed, and warn if they tell only a part.

    The test is the rank of the map from the parameters to the centres of the answers.
    """
    said, which, answers = model.heard(patterns)
    family = model.family
    if model.assumes is None and (said == OMITTED).all():
        raise InputError("Every utterance is silence, which tells nothing about epsilon.")
    if family is None and not model.bias and not model.mixture:
        return
    cannot = f"These utterances cannot identify the {'assumed speaker' if family else 'listener'}"
    with unvalidated(), seeded(0), torch.no_grad():
        density = Density(model.problem(lambda sites: zeros(1)))
        if family is not None and (density.size > MOST_PARAMETERS or not family.peaked):
            warn(f"{cannot}: the {family.name!r} family has {density.size:,} parameters. {_MORE}")
            return
        slopes = _slopes_of_answers(model, density, patterns)
    idle = [name for name, each in slopes.items() if each.abs().max() < _FLAT]
    unheard = family.unheard() if family else ()
    own = [name for name in slopes if name not in model.priors and name not in unheard]
    if own and set(own) <= set(idle):
        silent = (said[which[answers.isfinite().any(1)]] == OMITTED).all()
        why = "every one is silence" if silent else "none bears on what people were asked"
        raise InputError(
            f"{cannot}: {why}, so {listing(own)} would change no answer. Let people hear "
            "statements about what they are asked, or about what goes with it under the prior."
        )
    # Noise and the literal share show in the spread of answers, and not in their centres.
    names = [*own, *(name for name in model.priors if name not in idle)]
    matrix = torch.cat([slopes[name] for name in names]) if names else zeros(0, 0)
    if flat := len(matrix) - _slope_rank(matrix):
        reason = f"{flat} of the {len(matrix)} degrees of freedom in {listing(names)}"
        reason += " can be changed with no effect on any answer"
        if unmoved := [name for name in own if name in idle]:
            reason += f", and {listing(unmoved)} can take any value"
        warn(f"{cannot}: {reason}. {_MORE}")


def _slopes_of_answers(model: ListenerModel, density: Density, patterns: Tensor) -> Sites:
    """How each site moves the centre of each answer to each utterance: `[parameter, centre]`.

    A speaker may be saturated at one point, so this is at the best of a few.
    """
    said, which, answers = model.heard(patterns)
    centres = model.centres(said)
    asked = [which[answers[:, column].isfinite()].unique() for column in model.responses]

    def shown(sites: Sites) -> Tensor:
        parts = zip(centres(sites), asked, model.responses.values(), strict=True)
        return torch.cat([c[:, :, rows].flatten(1) / r.scale for c, rows, r in parts], 1)

    points = [density.point(density.problem.start) + 0.5 * normal(density.size)]
    if density.size <= _FEW_PARAMETERS:
        points += [density.random_point(), density.random_point()]
    tries = (jacobian(lambda at: shown(density.values(at)), each).nan_to_num(0) for each in points)
    slopes = max(tries, key=_slope_rank)
    return {name: slopes[density.entries(name)] for name in density.layout}


def _slope_rank(slopes: Tensor) -> int:
    return int(torch.linalg.matrix_rank(slopes, atol=_FLAT)) if slopes.numel() else 0
