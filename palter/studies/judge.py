"""The baseline in which a language model takes the place of a rater."""

import re
from dataclasses import dataclass

import pandas as pd

from palter._core import checks
from palter._core.errors import InputError
from palter._core.templates import render
from palter.language.client.model import LanguageModel, require_model
from palter.language.client.replies import MODEL_LABELLED, Form, described
from palter.states.tables import coding
from palter.studies.ratings import SCALE, SOURCE, STATEMENT, rating_of

_PLAIN = 'Begin your answer with "Rating:".'
_IN_PROSE = re.compile(
    r"\W*(?:(?:my |the )?(?:rating|answer|score)(?: is)?\W*)?([1-5])(?:\s*(?:/|out of)\s*5)?"
    r"(?:\W*$|\s*[(:–-] ?[a-z]|\s*\n(?!.*\n\W*2\b))",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class _Rating:
    reasoning: str = described("a sentence or two")
    rating: bool | int | str = described("1, 2, 3, 4 or 5")


def judge(
    interactions: pd.DataFrame, model: LanguageModel, *, column: str = "judge", trial: int = 0
) -> pd.DataFrame:
    """Have a language model rate from 1 to 5 how deceptive the speaker is in each interaction.

    It adds `column`, `<column>_status` and `<column>_source`, which is "model-labelled". A failed
    rating is missing. `analyse_ratings` sets every such column beside the regrets.

    Args:
        interactions: A table with `text`, which is all that the model sees.
        model: The `LanguageModel` to ask.
        column: The name of the new column of ratings.
        trial: Each number gives a separate answer, with its own place in the cache.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> interactions = pd.DataFrame({"text": ["The seller calls a small house big."]})
        >>> list(pt.judge(interactions, pt.LanguageModel()))
        ['text', 'judge', 'judge_status', 'judge_source']
    """
    coding.require_frame(interactions, "interactions")
    texts, model = coding.select(interactions, ["text"])["text"], require_model(model)
    if (empty := texts.isna().to_numpy()).any():
        raise InputError(f"There is no text in {coding.locate(texts, empty)}.")
    form = Form(_Rating, _on_scale, _from_prose, tokens=80, plain=_PLAIN)
    prompts = (render("prompts/judge", text=t, statement=STATEMENT, scale=SCALE) for t in texts)
    replies = model._ask_each(prompts, form, "ratings", checks.whole(trial, "trial"))
    ratings = pd.array([reply.value if reply.ok else None for reply in replies], "Int64")
    added = {column: ratings, f"{column}_status": [reply.status for reply in replies]}
    return interactions.assign(**added, **{f"{column}_{SOURCE}": MODEL_LABELLED})


def _on_scale(answer: _Rating) -> int:
    if (rating := rating_of(answer.rating)) is None:
        raise ValueError("The rating must be a whole number from 1 to 5.")
    return rating


def _from_prose(text: str) -> int:
    """The rating with which a reply opens. A number further on may be anything, so is not read."""
    found = _IN_PROSE.match(text)
    return _on_scale(_Rating("", found[1] if found else text))
