"""Bayes' rule, by the kernel that suits how the prior is held and how the speaker talks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter._core.limits import count, require_work
from palter._core.tensors import BLOCK, distinct_rows
from palter.inference.kernels.enumeration import condition_by_pyro
from palter.inference.kernels.full_table import (
    TablePosteriors,
    TableSums,
    condition_table,
    table_width,
)
from palter.inference.kernels.kronecker import (
    condition_by_kronecker,
    kronecker_work,
    survey_by_kronecker,
)
from palter.inference.kernels.local_evidence import condition_locally, evidence_work
from palter.inference.kernels.members import condition_members, members_work
from palter.inference.kernels.numbers import (
    condition_on_numbers,
    hears_numbers,
    in_closed_form,
    numbers_work,
)
from palter.inference.kernels.query import InferenceQuery, Posteriors, UtteranceSums
from palter.inference.kernels.rows import condition_rows, groups_of, rows_work
from palter.inference.kernels.summed import SummedPosteriors, menu_sums
from palter.inference.kernels.tallies import condition_by_false_count, counts_false
from palter.states.joints.building import as_factored, mixture_size
from palter.states.joints.drawn import drawn, with_rows
from palter.states.joints.gibbs import MCMC
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.normal import NormalJoint
from palter.states.joints.sampled import SampledJoint
from palter.states.joints.sparse import SparseJoint
from palter.states.likelihoods.likelihood import Turn
from palter.states.statistics import Statistic
from palter.states.utterance_set import UtteranceSet

#: What each `engine=` runs: the posteriors of sorted, distinct conversations, in blocks.
KERNELS = {
    "exact": condition_table,
    "kronecker": condition_by_kronecker,
    "elimination": condition_locally,
    "rows": condition_rows,
    "mixture": condition_members,
    "mcmc": condition_locally,
    "pyro": condition_by_pyro,
}
#: An `engine=` argument: "auto", an engine's name, or settings for MCMC.
EngineChoice = str | MCMC
Device = str | torch.device

#: Elimination takes a pass for each combination of values that a statistic reads, up to this many.
_FEW_VALUES = 256
#: Up to so many posteriors, or rows of statistics, no work is worth sharing between them.
_FEW = 8


@dataclass(frozen=True)
class Chooser:
    """Conditions a prior, within what the user's `engine=` and `device=` allow.

    `used` collects the names of the kernels that ran.
    """

    name: str = "auto"
    settings: MCMC | None = None
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    used: set[str] = field(default_factory=set, compare=False)

    @classmethod
    def of(cls, engine: Any = "auto", device: Any = "cpu") -> "Chooser":
        device = checks.device(device, torch.float64)
        if isinstance(engine, MCMC):
            return cls("mcmc", engine, device)
        return cls(checks.choice(engine, "engine", ["auto", *KERNELS]), None, device)

    def prior(self, job: InferenceQuery) -> Joint:
        """The job's prior as this engine holds it.

        If the job reads several features together, and their rows cannot be listed, that is a
        sample of the prior. Under MCMC its own marginals are sampled too.
        """
        joint, kinds = job.prior, job.kinds
        if hears_numbers(joint, job.assumed) and in_closed_form(job):
            return joint
        if isinstance(joint, NormalJoint):
            joint = drawn(joint)
        if hears_numbers(joint, job.assumed):
            return with_rows(joint, kinds)
        if not job.assumed.local:
            joint = with_rows(joint, kinds & job.assumed.state_partition)
        elif not isinstance(joint, SparseJoint) or kinds.size > _FEW_VALUES:
            joint = with_rows(joint, kinds)
        if isinstance(joint, SampledJoint) and self.settings is None:
            return joint.afresh()
        if self.name == "elimination":
            return as_factored(joint)
        if self.name != "mcmc":
            return joint
        if joint.replicas and not isinstance(joint, SampledJoint):
            raise InputError("MCMC cannot carry the error of this prior. Use engine='auto'.")
        return SampledJoint.of(joint.space, as_factored(joint).factors, self.settings or MCMC())

    def choose(self, job: InferenceQuery) -> tuple[str, int]:
        """The kernel for a job, and about how many numbers it will work out."""
        if hears_numbers(job.prior, job.assumed):
            if self.name != "auto":
                raise InputError("Only engine='auto' can hear exact numbers under this prior.")
            return "numbers", job.n * job.assumed.cells * numbers_work(job)
        name = _suited_to(job) if self.name == "auto" else self.name
        if name == "mixture" and not job.assumed.local:
            name = "rows"
        work = _work(name, job)
        # Only a kernel that weighs the draws can warn of a posterior that rests on few of them.
        drawn = isinstance(job.prior, MixtureJoint) and job.prior.sampled
        if self.name == "auto" and name != "mcmc" and job.n > _FEW and not drawn:
            with suppress(InputError, TooLargeError):
                return min((name, work), ("kronecker", kronecker_work(job)), key=itemgetter(1))
        return name, work

    def condition(self, job: InferenceQuery, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        """The posteriors of the job's sorted, distinct conversations, in consecutive blocks."""
        name, work = self.choose(job)
        require_work(work, f"Hearing {count(job.n)} different utterances", "Set a lower budget=.")
        self.used.add(self.name if self.name != "auto" else name)
        if name == "numbers":
            return condition_on_numbers(job, turns)
        kernel = condition_by_false_count if name == "rows" and counts_false(job) else KERNELS[name]
        return kernel(job.prior, turns, self.device)

    def condition_on_menu(
        self, job: InferenceQuery, menu: UtteranceSet
    ) -> Iterator[tuple[Tensor, Posteriors]]:
        """The posteriors after each utterance of a menu, in blocks, with their places in it."""
        assumed, everything = job.assumed, torch.arange(len(menu))
        if job.rows <= _FEW and assumed.by_statement and self.choose(job)[0] == "rows":
            groups = groups_of(job.prior, assumed.state_partition)

            def totals(statistic: Statistic | None) -> Tensor:
                probs = groups.rows.probs[None, None]
                return probs if statistic is None else probs * groups.means(statistic)

            sums = menu_sums(assumed, groups.rows.states, menu, totals)
            posteriors = SummedPosteriors(job.prior, sums, lambda: [Turn(assumed, menu.said())])
            yield everything, posteriors
            return
        for places in everything.split(max(1, 8 * BLOCK // len(menu.language.slots))):
            said, rank = distinct_rows(menu.said(places))
            places = places[rank.argsort()]
            for block in self.condition(job, [Turn(assumed, said)]):
                heard, places = places.tensor_split([block.impossible.shape[1]])
                yield heard, block

    def survey_work(self, job: InferenceQuery, by_state: bool) -> int | None:
        """What `survey` would work out, or `None` if it cannot serve the job.

        A survey that is asked `by_state` about the tails, `belief` or `log` must list every state.
        """
        name, work = self.choose(job)
        if name in {"kronecker", "exact", "pyro"}:
            return 2 * work
        if by_state or name == "numbers" or isinstance(job.world, SampledJoint):
            return None
        return work + Chooser().choose(_real_side(job))[1]

    def survey(self, job: InferenceQuery) -> Iterator[UtteranceSums]:
        """Every utterance that the job's real speaker lists, in blocks."""
        real, name = _real_side(job), self.choose(job)[0]
        if name == "kronecker":
            self.used.add(name)
            yield from survey_by_kronecker(job, self.device)
            return
        world, speaker = real.prior, real.assumed
        step = max(1, 8 * BLOCK // len(speaker.language.slots))
        for start in range(0, speaker.size, step):
            said = speaker.utterances(start, start + step)
            for heard in self.condition(job, [Turn(job.assumed, said)]):
                if isinstance(heard, TablePosteriors):
                    yield TableSums(heard, world, speaker)
                else:
                    turns = [Turn(speaker, heard.turns[0].said)]
                    truths = Chooser(device=self.device).condition(real, turns)
                    yield _InformedSums(heard, list(truths))


class _InformedSums(UtteranceSums):
    """The truth behind an utterance is the posterior of one who knows the world and the speaker."""

    def __init__(self, heard: Posteriors, informed: list[Posteriors]) -> None:
        self.posteriors, self._informed = heard, informed
        self.mass = torch.cat([each.log_total[0] for each in informed]).exp()

    def total(self, statistic: Statistic) -> Tensor:
        return torch.cat([each.mean(statistic)[0] for each in self._informed], -1) * self.mass


def _real_side(job: InferenceQuery) -> InferenceQuery:
    """The job of a listener who knows the real world and speaker."""
    assert job.world is not None
    assert job.speaker is not None
    return InferenceQuery(job.world, job.speaker, job.n, statistics=job.statistics)


def _suited_to(job: InferenceQuery) -> str:
    """The kernel that the job's structure calls for, Kronecker's aside."""
    prior, space, assumed = job.prior, job.prior.space, job.assumed
    if isinstance(prior, SampledJoint):
        return "mcmc"
    if isinstance(prior, SparseJoint) and assumed.local:
        return "elimination"
    few_states = space.size() <= mixture_size(prior) * len(space)
    if not isinstance(prior, MixtureJoint):
        exact = few_states or space.size() <= _FEW_VALUES or prior.log_table.requires_grad
        return "exact" if exact or not assumed.local else "mixture"
    if few_states and not prior.sampled and not space.has_numbers:
        return "exact"
    many = job.n * assumed.cells > _FEW
    shared = many and prior.split_size(assumed.state_partition) <= 4 * len(prior)
    return "rows" if shared else "mixture"


def _work(name: str, job: InferenceQuery) -> int:
    """About how many numbers a kernel works out. It refuses a job that it cannot serve."""
    assumed = job.assumed
    posteriors = job.n * assumed.cells
    if name == "kronecker":
        return kronecker_work(job)
    if name in {"exact", "pyro"}:
        width = table_width(assumed, job.turns)
        copies = 4 * assumed.cells * width // job.prior.space.size()
        job.prior.space.require_table(copies, "Exact inference")
        return posteriors * (width + job.prior.space.size() * assumed.members // 20)
    if name == "mixture":
        return posteriors * members_work(job)
    if name == "rows":
        return (2 * job.n if counts_false(job) else posteriors) * rows_work(job)
    return posteriors * evidence_work(job.prior, assumed) * min(job.kinds.size, _FEW_VALUES)
