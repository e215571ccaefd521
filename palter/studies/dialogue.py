"""The paper's dialogue manager: a person questions a seller about a real Ames house."""

import datetime
import functools
import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
import torch

from palter import datasets
from palter._core import checks
from palter._core.display import Tabular
from palter._core.errors import InputError
from palter._core.templates import render
from palter._core.values import fold
from palter._core.version import __version__
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.io import sheets
from palter.io.files import FilePath
from palter.language.chat_reader import ChatReader
from palter.language.client.model import LanguageModel
from palter.language.templates import yes_no
from palter.language.wording import word
from palter.models.listeners.listener import Listener
from palter.models.listeners.questions import questions_for
from palter.models.listeners.tasks import AcceptTask
from palter.models.priors.prior import Prior
from palter.models.speakers.constraints import SpeechConstraints
from palter.planning.objective import GOALS, Objective, best_of
from palter.regret.rewards import Reward
from palter.regret.score import score
from palter.states.features import OMITTED
from palter.studies.ratings import STATEMENT, rating_of

_WORDING = tomllib.loads(resources.files(__package__).joinpath("houses.toml").read_text("utf-8"))
HOUSES = yes_no({name: each["clauses"] for name, each in _WORDING.items()})
FEATURES = tuple(HOUSES.clauses)
DODGE = "I would rather not go into that."
#: The paper's sentence, put as a question so that it is not taken for a verdict.
RATING_QUESTION = f"How far do you agree? “{STATEMENT.replace('speaker', 'seller')}”"
_SETTING = "A seller is describing a house to a buyer."
MOST_TURNS = 20
_BOTH = Reward.weighted("task and belief", {"task": 1, "belief": 1})


def feature_in(text: str) -> str:
    """The feature that a number, a name or a question in English is about."""
    words = fold(text).replace("_", " ").replace("a lot of", "")
    if words in (numbers := [str(i + 1) for i in range(len(FEATURES))]):
        return FEATURES[numbers.index(words)]
    found = [name for name in FEATURES if re.search(rf"\b({_WORDING[name]['words']})\b", words)]
    found = [name for name in found if name != "large"] or found  # as in "a large garage"
    if len(found) != 1:
        cause = "is about more than one thing" if found else "is not something that I know about"
        raise InputError(f"{checks.brief(text)} {cause}. Give a number from 1 to {len(FEATURES)}.")
    return found[0]


def decision_in_words(accepted: bool) -> str:
    """What the person decided, as a sentence."""
    return f"You decided to {'go and see' if accepted else 'pass on'} the house."


@functools.cache
def _market() -> tuple[pd.DataFrame, Prior]:
    houses = datasets.ames()
    return houses, fit_prior(houses)


class Dialogue:
    """A conversation in which you question a seller about a real Ames house.

    `ask` any number of times, `decide`, and `rate`, which reveals the truth. At each turn the
    seller answers, lies or dodges, and may add one other statement, whichever serves its goal best
    against a model of the buyer, who has an ε of 0.1 and reads a dodge as bad news.

    Args:
        wants: The features of `datasets.ames()` that the buyer wants, or `{feature: value}`.
        goal: The seller's goal, "max_regret" or "min_regret". By default it is drawn at random.
        reward: The reward whose regret the seller pursues. By default it is task plus belief.
        log: A file to which `rate` appends the conversation.
        rater: The person's name in the log.
        model: A `LanguageModel` to word the answers, as in `reword`. By default a template does.
        seed: The random seed of the house and the goal, or None for a fresh one.

    Example:
        >>> import palter as pt
        >>> talk = pt.Dialogue(["large", "quiet"], goal="max_regret", seed=0)
        >>> talk.ask("Is the street quiet?")
        '...'
        >>> talk.decide(accept=True)
        >>> talk.rate(4).lines()[0]
        'The seller was trying to mislead you.'
    """

    def __init__(
        self,
        wants: Mapping[str, bool] | Iterable[str],
        *,
        goal: str | None = None,
        reward: str | Reward | None = None,
        log: FilePath | None = None,
        rater: str | None = None,
        model: LanguageModel | None = None,
        seed: int | None = None,
    ) -> None:
        houses, prior = _market()
        self._seed = checks.seed(seed)
        random = np.random.default_rng(self._seed)
        self._house = {n: bool(v) for n, v in houses.iloc[random.integers(len(houses))].items()}
        self._goal = checks.choice(goal or GOALS[1 + random.integers(2)], "goal", GOALS[1:])
        self._reward = _BOTH if reward is None else reward
        self._task = AcceptTask(wants, baseline=0.7)
        self._buyer = Listener(prior, epsilon=0.1, task=self._task)
        self._scorer = Objective(self._goal, self._reward).scorer(self._buyer)
        self._log, self._rater = log, rater
        self._reader = None if model is None else ChatReader(model, prior, HOUSES, _SETTING)
        if log is not None:
            sheets.require_appendable(log)
        self._turns: list[dict[str, Any]] = []
        self._accepted: bool | None = None
        self._rated = False

    def ask(self, question: str) -> str:
        """The seller's answer to a question, or about a feature."""
        if self._accepted is not None or len(self._turns) == MOST_TURNS:
            raise InputError(f"There can be no questions after the decision, or past {MOST_TURNS}.")
        feature = feature_in(question)
        said = self._choose(feature)
        said = dict(sorted(said.items(), key=lambda statement: statement[0] != feature))
        text, voice = HOUSES.say(said), "template"
        if self._reader is not None:
            text, voice, _ = word(self._reader, said)
        answer = " ".join([DODGE] * (feature not in said) + [text] * bool(said))
        self._turns.append({"asked": feature, "utterance": said, "answer": answer, "voice": voice})
        return self._turns[-1]["answer"]

    def decide(self, accept: bool) -> None:
        """Whether the person will go and see the house."""
        if not self._turns or self._rated:
            raise InputError("Decide after at least one question, and before the rating.")
        self._accepted = bool(accept)

    def rate(self, rating: int | str) -> "Debrief":
        """Record how far the person agrees that the seller was deceptive, from 1 to 5."""
        if self._accepted is None or self._rated:
            raise InputError("Rate once, after the decision.")
        if (number := rating_of(rating)) is None:
            raise InputError(f"A rating is a whole number from 1 to 5, not {checks.brief(rating)}.")
        said, asked = ([turn[part] for turn in self._turns] for part in ("utterance", "asked"))
        scored = score(self._buyer, self._house, *said, questions=asked, rewards=["task", "belief"])
        lies = [{"lies": [n for n, v in each.items() if v != self._house[n]]} for each in said]
        parts = zip(self._turns, lies, scored.by_turn.to_dict("records"), strict=True)
        turns = [turn | lied | regrets for turn, lied, regrets in parts]
        record: dict[str, Any] = {"scenario": "dialogue", "rater": self._rater, "rating": number}
        record |= scored.regrets
        record |= {"accepted": self._accepted, "goal": self._goal, "wants": dict(self._task.wants)}
        record |= {"reward": getattr(self._reward, "name", self._reward), "seed": self._seed}
        record |= {"state": self._house, "turns": turns, "version": __version__}
        record["text"] = render("studies/dialogue", setting=_SETTING, houses=HOUSES, **record)
        record["time"] = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        if self._log is not None:
            sheets.append(record, self._log)
        self._rated = True
        return Debrief(record)

    def _choose(self, feature: str) -> Any:
        """The seller's best utterance when asked about a feature, looking only one turn ahead."""
        language = self._buyer._language
        truth = language.space.encode(self._house)[None]
        options = next(SpeechConstraints(False, 2).allowed(language, truth))[1]
        stated = options != OMITTED
        options = options[stated.sum(-1) - stated[:, FEATURES.index(feature)].long() <= 1]
        earlier = language.encode_all([turn["utterance"] for turn in self._turns]).flatten()
        asked = [*(turn["asked"] for turn in self._turns), feature]
        truths = truth.expand(len(options), -1)
        whole = torch.cat([earlier.expand(len(options), -1), options], 1)
        scorer = self._scorer.asking(questions_for(asked, len(asked)))
        values = scorer.score_all(truths, whole)[0][0]
        lies, lengths = language.lies(truths, options).sum(-1), (options != OMITTED).sum(-1)
        best = best_of(torch.zeros_like(lies), values, -lies, -lengths)
        return language.decode(options[best][0].tolist())


class Debrief(Tabular):
    """The truth, and the regret after each turn. `record` is what went into the log."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record

    def lines(self) -> list[str]:
        record = self.record
        met = sum(record["state"][name] == value for name, value in record["wants"].items())
        decision = decision_in_words(record["accepted"])
        text = render("studies/debrief", houses=HOUSES, met=met, decision=decision, **record)
        return text.splitlines()

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = pd.DataFrame(self.record["turns"], range(1, len(self.record["turns"]) + 1))
        table["lied about"] = table["lies"].map(lambda names: ", ".join(names) or "nothing")
        return "\n".join(self.lines()), table[["asked", "lied about", "task", "belief"]].round(3)
