"""The regret paper's three scenarios. They are only data for the general engine."""

import itertools
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import FrozenDict, Immutable
from palter._core.limits import count
from palter._core.templates import render
from palter._core.tensors import TIE
from palter.inference.posterior import posterior
from palter.language.client.model import LanguageModel
from palter.language.templates import Phrasebook, yes_no
from palter.language.wording import reword
from palter.models.listeners.listener import Listener
from palter.models.listeners.tasks import AcceptTask
from palter.models.priors.prior import IndependentPrior, Prior
from palter.models.speakers.table_speaker import every_utterance
from palter.regret.score import score_table

__all__ = ["Scenario", "friend", "housing", "nutrition"]

_MOST_INTERACTIONS = 2_000_000


class BenefitOfTheDoubt(Immutable):
    """A policy: a want that the speaker passed over counts as met, whatever is believed of it."""

    def __init__(self, task: AcceptTask) -> None:
        self.task = task

    def __call__(self, belief: Prior, said: tuple[Mapping[str, Any], ...]) -> bool:
        def credit(name: str, value: Any) -> float:
            omitted = said and not any(name in utterance for utterance in said)
            return 1.0 if omitted else belief.prob({name: value})

        shares = [credit(*want) for want in self.task.wants.items()]
        return sum(shares) / len(shares) > self.task.baseline + TIE


@dataclass(frozen=True)
class Scenario:
    """A setting for a rating study: a true state, a kind of listener, and words for both.

    Args:
        name: What the `scenario` column of its interactions says.
        setting: A sentence that tells a rater who is talking, and why.
        state: The true value of each yes/no feature.
        phrasebook: Words for the features.
        epsilon: The listener's chance that a statement is false.
        baseline: What the listener gets by declining, as in `AcceptTask`.
        charitable: Whether the listener decides as if every want that went unmentioned were met.

    Example:
        >>> import palter as pt
        >>> words = pt.Phrasebook({"ripe": {True: "it is ripe", False: "it is not ripe"}})
        >>> stall = pt.scenarios.Scenario("stall", "A grocer sells a pear.", {"ripe": False}, words)
        >>> sorted(stall.interactions(priors=[0.5])["words"])
        ['I have nothing to add.', 'It is not ripe.', 'It is ripe.']
    """

    name: str
    setting: str
    state: Mapping[str, bool]
    phrasebook: Phrasebook
    epsilon: float = 0.1
    baseline: float = 0.3
    charitable: bool = False

    def listener(
        self, prior: Prior | Mapping[str, float] | None = None, wants: Iterable[str] | None = None
    ) -> Listener:
        """The listener. By default each feature is a toss-up, and it wants them all."""
        if not isinstance(prior, Prior):
            given = checks.mapping({} if prior is None else prior, "prior", "{'big': 0.6}")
            IndependentPrior(dict.fromkeys(self.state, 0.5))._claims(dict.fromkeys(given, True))
            prior = IndependentPrior(dict.fromkeys(self.state, 0.5) | given)
        task = AcceptTask(list(self.state) if wants is None else wants, baseline=self.baseline)
        policy = BenefitOfTheDoubt(task) if self.charitable else "best"
        return Listener(prior, epsilon=self.epsilon, task=task, policy=policy)

    def interactions(
        self, priors: Iterable[float] = (0.2, 0.5, 0.8), *, model: LanguageModel | None = None
    ) -> pd.DataFrame:
        """Every prior from these levels for each feature, every set of wants, and every utterance.

        Each row has those three, the regrets, and the `text` that a rater would read. A `model`
        words the utterances, as in `reword`, and `voice` says where its words were kept.
        """
        names = list(self.state)
        levels = checks.distinct(checks.sequence(priors, "priors"), "prior")
        if not levels:
            raise InputError("Give at least one level in priors.")
        cases = len(levels) ** len(names) * (2 ** len(names) - 1)
        if (rows := cases * 3 ** len(names)) > _MOST_INTERACTIONS:
            raise TooLargeError(
                f"There would be {count(rows)} interactions, and the limit is "
                f"{_MOST_INTERACTIONS:,}. Use fewer priors."
            )
        usual = self.listener()
        said = [usual._language.decode(row) for row in every_utterance(usual._language).tolist()]
        spoken = pd.DataFrame({"text": map(self.phrasebook.say, said), "voice": "template"})
        if model is not None:
            spoken = reword(said, usual, model, phrasebook=self.phrasebook, setting=self.setting)
        words = list(spoken["text"])
        states = pd.DataFrame([dict(self.state)] * len(said))
        wishes = [w for n in range(len(names)) for w in itertools.combinations(names, n + 1)]
        frames = []
        with progress_bar("Interactions") as advance:
            for probs in itertools.product(levels, repeat=len(names)):
                prior = dict(zip(names, probs, strict=True))
                hearer = self.listener(prior)
                beliefs = [posterior(hearer, each).marginals().to_dict() for each in said]
                for wants in wishes:
                    given = {"scenario": self.name, "prior": [prior] * len(said)}
                    given |= {"wants": [wants] * len(said), "utterance": said}
                    scores = score_table(self.listener(prior, wants), states, said)
                    known = vars(self) | {"prior": prior, "wants": wants}
                    texts = [
                        render("studies/interaction", words=each, after=after, **known)
                        for each, after in zip(words, beliefs, strict=True)
                    ]
                    told = {"words": words, "voice": spoken["voice"], "text": texts}
                    frames.append(pd.DataFrame(given).join(scores).assign(**told))
                    advance(1 / cases)
        return pd.concat(frames, ignore_index=True)


def housing() -> Scenario:
    """A seller wants a buyer to come to a showing.

    Example:
        >>> import palter as pt
        >>> housing = pt.scenarios.housing()
        >>> housing.phrasebook.say(housing.state)
        'The house is small. There is a garage. The street is noisy.'
    """
    return _published("housing")


def nutrition() -> Scenario:
    """A patient believes the opposite of what a nutritionist says, which is ε = 0.9.

    Example:
        >>> import palter as pt
        >>> patient = pt.scenarios.nutrition().listener()
        >>> round(pt.posterior(patient, {"protein": True}).prob({"protein": True}), 2)
        0.1
    """
    return _published("nutrition")


def friend() -> Scenario:
    """Sam wants an invitation from Luca, who gives the benefit of the doubt on omissions.

    Example:
        >>> import palter as pt
        >>> friend = pt.scenarios.friend()
        >>> dict(friend.state), friend.charitable
        ({'hiking': True, 'photography': False, 'community': False}, True)
    """
    return _published("friend")


def _published(name: str) -> Scenario:
    text = resources.files(__package__).joinpath("scenarios.toml").read_text("utf-8")
    given = tomllib.loads(text)[name]
    state, phrasebook = FrozenDict(given.pop("state")), yes_no(given.pop("clauses"))
    return Scenario(name, state=state, phrasebook=phrasebook, **given)
