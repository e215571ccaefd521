"""The listener: a prior, a likelihood, and optionally a task."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from palter._core import checks
from palter._core.calls import memoised_for_call
from palter._core.errors import InputError, listing, unknown, warn
from palter._core.immutable import Immutable
from palter._core.tensors import zeros
from palter.models import programs
from palter.models.listeners.overhearing import overheard
from palter.models.listeners.payoffs import Payoffs
from palter.models.listeners.policies import Policy, resolve_policy
from palter.models.listeners.questions import Question, Questions, questions_for
from palter.models.listeners.tasks import Task
from palter.models.priors.prior import Prior
from palter.models.speakers.epsilon import EpsilonLikelihood, epsilon_likelihood
from palter.models.speakers.population import SpeakerPopulation
from palter.models.speakers.rates import Rate, per_slot, rate
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary, language_of, optional_vocabulary
from palter.states.features import OMITTED, WIDE, FeatureSpace
from palter.states.joints.normal import NormalJoint
from palter.states.language import Language, Utterance
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.likelihoods.stated_numbers import BestNumbers, StatedNumbers
from palter.states.tables import coding
from palter.states.tables.labels import as_pandas, has_names

#: ε for a conversation: one for all of it, or one for each utterance.
Epsilons = Rate | Iterable[Rate] | None


class Listener(Immutable):
    """Someone who hears utterances, updates a belief, and perhaps then decides.

    Its belief is b(s) ∝ prior(s) · Π L(uₜ | s). The likelihood L comes from exactly one of
    `epsilon` and `assumes`.

    Args:
        prior: What it believes before it hears anything.
        epsilon: The paper's ε: one number, or `{name: ε}`. A stated value weighs 1−ε and each other
            value ε/(n−1), a claim or a sentence weighs 1−ε where it is true and ε where it is
            false, and silence says nothing. Given a Pyro distribution, the listener learns ε from
            the conversation, together with the state.
        assumes: The speaker that it takes itself to be hearing.
        task: What it has to decide, if anything.
        policy: "best" for the best expected pay, "majority", a `SoftmaxPolicy`, or a function
            `policy(belief)` or `policy(belief, said)` that returns an action or `{action:
            probability}`.
        vocabulary: The `Claims` or sentences that it understands. Without any, it hears statements
            of features and any claim.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> trusting = pt.Listener(prior, epsilon=0.1)
        >>> wary = pt.Listener(prior, assumes=pt.SelfServingSpeaker(prefers=True))
        >>> [round(pt.posterior(each, {}).prob({"big": True}), 3) for each in (trusting, wary)]
        [0.5, 0.0]
    """

    #: The language that `_hearing` has put in place of its own.
    _heard: Language | None = None

    def __init__(
        self,
        prior: Prior,
        *,
        epsilon: Rate | Distribution | None = None,
        assumes: Speaker | None = None,
        task: Task | None = None,
        policy: str | Policy | Callable[..., Any] = "best",
        vocabulary: Vocabulary | None = None,
    ) -> None:
        checks.instance(prior, Prior, "prior", "Make one from a table with fit_prior.")
        if (epsilon is None) == (assumes is None):
            raise InputError("Give a listener exactly one of epsilon= and assumes=.")
        if assumes is not None:
            checks.instance(assumes, Speaker, "assumes", "Of a fit, give fit.speaker.")
        if task is not None:
            checks.instance(task, Task, "task")
        self.prior = prior
        self.epsilon, self.assumes = epsilon, assumes
        self._assumed = assumes
        if isinstance(epsilon, Distribution):
            self._assumed = SpeakerPopulation.from_family(EpsilonLikelihood, epsilon=epsilon)
        elif epsilon is not None:
            self.epsilon = rate(epsilon, "epsilon")
        self.task = task
        self.policy = policy
        self.vocabulary = optional_vocabulary(vocabulary) or getattr(assumes, "vocabulary", None)
        self._policy = resolve_policy(policy, task)
        # Binding now reports a misspelt name here, and not at the first use.
        if self.vocabulary is not None or not self._space.has_numbers:
            likelihood = self._likelihood()
            if not likelihood.local:
                one = prior._joint.sample(zeros(1, len(self._space)) + 0.5)
                likelihood.cross(torch.full((1, len(self._language.slots)), OMITTED), one)
        elif self._assumed is None:
            per_slot(rate(epsilon, "epsilon"), self._language, "epsilon")
        self._stakes()

    def replace(self, **changes: Any) -> "Listener":
        """A copy with some arguments changed. Giving `epsilon` drops `assumes`, and vice versa."""
        fields = super()._fields()
        for name in changes:
            if name not in fields:
                raise unknown("argument", name, fields)
        if {"epsilon", "assumes"} & set(changes):
            fields |= {"epsilon": None, "assumes": None}
        return Listener(**fields | changes)

    def model(
        self, *utterances: Utterance, epsilon: Epsilons = None, questions: Questions = None
    ) -> dict[str, Tensor]:
        """The Pyro program for a conversation, which returns the state.

        Its sites are `<feature>`, `speaker/<parameter>` and `said/<turn>`.
        """
        questions, space = checks.reusable(questions), self._space
        normal = isinstance(joint := self.prior._joint, NormalJoint)
        if self.vocabulary is None and self._heard is None:
            for utterance in utterances if normal else ():
                space = space.including(coding.numbers_in(utterance, space))
            asked = [q.feature for q in questions_for(questions, len(utterances)) if q]
            heard = overheard(space, utterances, asked, self.assumes is None, normal)
            if heard or space is not self._space:
                bound = self._hearing(heard or Language(space))
                return bound.model(*utterances, epsilon=epsilon, questions=questions)
        turns, member = self._turns(utterances, epsilon, questions), torch.tensor(0)
        if isinstance(joint, NormalJoint):
            state = programs.draw_normals(joint, [n for t in turns for n in _stated_numbers(t)])
        else:
            state = self.prior.model()
        if self._assumed is not None and epsilon is None:
            states = programs.stack_state(state, space)
            likelihood, member = self._assumed._draw(self._language, self._likelihood(), states)
            turns = [Turn(self._answering(t.asked, likelihood), t.said) for t in turns]
        for number, turn in enumerate(turns):
            said = turn.said[0]
            if normal and isinstance(first := turn.likelihood.channels[0], StatedNumbers):
                said = said.index_fill(0, torch.tensor(first.numbers), OMITTED)  # heard already
            behind = programs.states_behind(turn.likelihood, state, said)
            programs.hear(number, Turn(turn.likelihood, said), behind, member)
        return state

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | ({"policy": None} if self.policy == "best" else {})

    @property
    def _members(self) -> tuple["Listener", ...]:
        """A listener is an audience of one."""
        return (self,)

    def _each(self, change: Callable[["Listener"], "Listener"]) -> "Listener":
        return change(self)

    @property
    def _space(self) -> FeatureSpace:
        return self.prior._space

    @property
    @memoised_for_call
    def _language(self) -> Language:
        return self._heard or language_of(self._space, self.vocabulary)

    @memoised_for_call
    def _stakes(self) -> Payoffs | None:
        return None if self.task is None else self.task._bind(self.prior._joint)

    @memoised_for_call
    def _hearing(self, language: Language) -> "Listener":
        """This listener in a language of the same features, as `bind` and its speakers need it."""
        if language == self._language:
            return self
        joint = self.prior._joint.on(language.space, "The speaker's listener")
        prior = self.prior if joint is self.prior._joint else self.prior._with(_joint=joint)
        return self._with(prior=prior, _heard=language)

    @memoised_for_call
    def _likelihood(self) -> Likelihood:
        if self._assumed is None:
            return self._likelihood_at([self.epsilon])
        normal = isinstance(self.prior._joint, NormalJoint)
        if normal and self.assumes is None and self._language.numbers:
            raise InputError(
                "With a Gaussian prior, a listener cannot learn ε from stated numbers. Give it a "
                "fixed epsilon=, or speak in claims."
            )
        likelihood = self._assumed._bind(self._language)
        if self._language.overheard and self.assumes is not None:
            likelihood = likelihood.without_silence()
        return self.prior._knowing(self._assumed, likelihood)

    def _likelihood_at(self, epsilons: Sequence[Any]) -> Likelihood:
        """The paper's likelihood, with a cell for each ε."""
        self._require_epsilon()
        rates, language = [rate(each, "epsilon") for each in epsilons], self._language
        numbers = language.numbers if self.prior._joint.latent else ()
        return epsilon_likelihood(language, rates, numbers)

    def _require_epsilon(self) -> None:
        if self.assumes is not None:
            raise InputError(
                "This listener assumes a speaker, so it has no ε to vary. Build it with epsilon=, "
                "or vary the speaker that it assumes with sweep(setup=..., over=...)."
            )

    def _turns(
        self, utterances: Sequence[Utterance], epsilon: Epsilons = None, questions: Questions = None
    ) -> list[Turn]:
        """One conversation, as each utterance's codes and the likelihood that weighs it."""
        n, turns = len(utterances), []
        each = zip(utterances, self._rates(epsilon, n), questions_for(questions, n), strict=True)
        for utterance, doubt, question in each:
            said = torch.tensor([self._language.encode(utterance)])
            self._require_no_giveaway(said)
            self._warn_of_unseen_numbers(said)
            likelihood = self._likelihood() if epsilon is None else self._likelihood_at([doubt])
            asked = question and question._with_good_value(self._language, self.task)
            turns.append(Turn(self._answering(asked, likelihood), said, asked, doubt))
        return turns

    def _rates(self, epsilon: Any, turns: int) -> list[Any]:
        """The ε of each turn, or `None` where the assumed speaker weighs it."""
        if epsilon is None:
            return [self.epsilon if self._assumed is None else None] * turns
        given, names = as_pandas(epsilon), [*self._space.names, *self._language.wordings.names]
        by_feature = has_names(given) and given.index.isin(names).any()
        if by_feature or isinstance(epsilon, Mapping | str) or not isinstance(epsilon, Iterable):
            return [rate(epsilon, "epsilon")] * turns
        rates = [rate(each, "epsilon") for each in epsilon]
        if len(rates) != turns:
            raise InputError(f"Give one epsilon for each of the {turns} turns, not {len(rates)}.")
        return rates

    def _require_no_giveaway(self, said: Tensor) -> None:
        """Refuse any exact number in `[n, slot]` utterances that would give its row away."""
        for i in self._language.numbers if self.prior._recognises_rows else ():
            feature, stated = self._space[i], said[:, i :: len(self._language.slots)] != OMITTED
            if stated.any() and (self.prior._joint.feature_probs(i) > 0).sum() > WIDE:
                raise InputError(
                    f"The 'rows' prior would recognise a row by its exact {feature.name!r}, which "
                    f"has over {WIDE} distinct values, and so would know all else about it. State "
                    f"a range, such as {next(iter(feature.outcomes()))!r}, or fit the family "
                    "'gaussian' or 'copula'. If the table is the whole world, fit it with "
                    "population=True."
                )

    def _warn_of_unseen_numbers(self, said: Tensor) -> None:
        """Warn of any statement in `[n, slot]` utterances that fits no number in the prior."""
        language, space, unseen = self._language, self._space, []
        for slot in (said != OMITTED).any(0).nonzero()[:, 0].tolist() if space.has_numbers else ():
            scope = (slot,) if language.of_features else language.each[slot].scope
            if self.prior._joint.latent and slot in language.numbers:
                continue
            if language.sentences or len(scope) != 1 or not space[scope[0]].number:
                continue
            fits = self.prior._joint.feature_probs(scope[0]) > 0
            if not language.of_features:
                states = torch.zeros(int(fits.sum()), len(space), dtype=torch.long)
                states[:, scope[0]] = fits.nonzero()[:, 0]
                fits = language.true(slot, states).any(1)
            name, values = language.slots[slot].name, language.slots[slot].values
            codes = (c for c in said[:, slot].unique().tolist() if c != OMITTED and not fits[c])
            words = [f"not {name}", name] if language.slots[slot].yes_no else None
            unseen += [words[code] if words else f"{name} == {values[code]}" for code in codes]
        if unseen and self.epsilon != 0:
            warn(
                f"No number that the listener's prior allows fits {listing(unseen, 3)}, so that "
                "moves no belief. Say a range that holds some of the prior's numbers."
            )

    def _answering(self, question: Question | None, likelihood: Likelihood) -> Likelihood:
        if question is None:
            return likelihood
        return question._with_good_value(self._language, self.task)._weigh(likelihood)


def _stated_numbers(turn: Turn) -> Iterator[tuple[str, Any, float]]:
    """The name, the value and the ε of each number that is stated under a Gaussian prior."""
    first, language = turn.likelihood.channels[0], turn.likelihood.language
    for place, slot in enumerate(language.numbers):
        if (code := int(turn.said[0, slot])) == OMITTED:
            continue
        if not isinstance(first, StatedNumbers | BestNumbers):
            raise InputError("This program hears numbers by a fixed epsilon=, or a BestOfSpeaker.")
        epsilon = float(first.epsilons[0, place]) if isinstance(first, StatedNumbers) else 0.0
        yield language.space[slot].name, language.slots[slot].values[code], epsilon
