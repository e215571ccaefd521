"""Whether a log can tell a family's parameters apart."""

from dataclasses import replace

import torch
from torch import Tensor

from palter._core.errors import warn
from palter._core.tensors import normal, seeded, zeros
from palter.inference.fitting.parameters import MOST_PARAMETERS, jacobian, of_one_person
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Density, unvalidated
from palter.states.features import OMITTED

_REMEDY = "Record the truth for some rows, or fit a simpler family."


def check_identified(family: Family, cases: Cases, place: Tensor) -> None:
    """Warn if no log like this one could determine the parameters. `place` is each row's case."""
    for reason in family.unidentified(cases):
        warn(f"This log cannot identify all of the {family.name!r} family: {reason}.")
    if not cases.latent.all():
        return
    with unvalidated(), seeded(0), torch.no_grad():
        density = Density(family.problem(lambda sites: zeros(1)))
        if density.size > MOST_PARAMETERS or not family.peaked:
            reason = "no row has its whole state known, and this family can mimic any prior"
        elif flat := density.size - _rank(family, density, cases, place):
            reason = f"{flat} of its {density.size} degrees of freedom change nothing that is seen"
        elif _mirrored(cases):
            reason = "under this prior, a speaker who says the opposite would sound the same"
        else:
            return
    warn(
        f"This log cannot identify the {family.name!r} family: {reason}. Part of the posterior "
        f"only repeats the family's prior. {_REMEDY}"
    )


def _rank(family: Family, density: Density, cases: Cases, place: Tensor) -> int:
    """How many directions of the parameters change the likelihood of what can be seen.

    It is the rank of the Jacobian at a random point, on utterances simulated at that point.
    """
    centre = density.point(family.start()) + 0.5 * normal(density.size)

    rows = cases[place[torch.randint(len(place), (2000,))]]
    rows = replace(rows, who=torch.zeros_like(rows.who))
    uniforms = torch.rand(len(rows), 2 + rows.said.shape[1], dtype=torch.float64)
    said = family.simulate(density.values(centre[None]), rows, uniforms).said
    score = of_one_person(family.log_likelihood(replace(rows, said=said).distinct()[0]))
    slopes = jacobian(lambda points: score(density.values(points)), centre)
    return int(torch.linalg.matrix_rank(slopes, rtol=1e-6))


def _mirrored(cases: Cases) -> bool:
    """Whether nothing is known, and the prior is the same with every feature's values reversed."""
    assert cases.prior is not None
    if (cases.states != OMITTED).any() or cases.language.slots is not cases.language.space:
        return False
    probs = cases.prior.table
    return set(cases.prior.space.shape) == {2} and bool((probs - probs.flip(0)).abs().sum() < 1e-3)
