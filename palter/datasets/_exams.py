"""True but slanted statements about exam results."""

import ast
import itertools
from collections.abc import Callable
from functools import partial

import pandas as pd

from palter._core import checks
from palter.datasets._download import fetch
from palter.models.vocabulary import Vocabulary
from palter.states.features import State

_SENTENCE = "{} of the students got {} of the questions {}"
_QUANTIFIERS: dict[str, Callable[[int, int], bool]] = {
    "none": lambda part, whole: part == 0,
    "some": lambda part, whole: part > 0,
    "most": lambda part, whole: 2 * part > whole,
    "all": lambda part, whole: part == whole,
}


def exam_framing() -> pd.DataFrame:
    """3,607 true statements by 186 people, each meant to make a class's results look good or bad.

    `id` is the speaker, and `condition` is 1 for good and 0 for bad. The state `row_number` is a
    tuple of each student's right answers, out of `questions`. `array_size_condition` is wide (12
    questions) or narrow (6), and Short (5 students) or Long (11). `response` holds the three words
    that were chosen, and `sentence` the sentence of `exam_vocabulary` that they make.

    From Carcassi, Wang, Cummins and Franke (MIT licence). The file is downloaded on first use, or
    read from the folder `PALTER_DATA`.

    Example:
        >>> import palter as pt
        >>> statements = pt.datasets.exam_framing()
        >>> len(statements), statements["id"].nunique()
        (3607, 186)
    """
    columns = ["id", "condition", "array_size_condition", "row_number", "response"]
    path = fetch("exam_framing", "data/data_experiment2/cleaned_data_1and2.csv")
    table = pd.read_csv(path)[columns]
    for name in ("row_number", "response"):
        table[name] = table[name].map(lambda text: tuple(ast.literal_eval(text)))
    table["sentence"] = table["response"].map(lambda words: _SENTENCE.format(*words))
    wide = table["array_size_condition"].str.startswith("wide")
    return table.assign(questions=wide.map({True: 12, False: 6}))


def exam_vocabulary(questions: int) -> Vocabulary:
    """The 32 sentences of `exam_framing`, about the feature `row_number`.

    Args:
        questions: How many questions the exam has: 12 or 6 in the data.

    Example:
        >>> import palter as pt
        >>> len(pt.datasets.exam_vocabulary(12).sentences)
        32
    """
    questions = checks.whole(questions, "questions", 1)
    choices = itertools.product(_QUANTIFIERS, _QUANTIFIERS, ("right", "wrong"))
    return Vocabulary({_SENTENCE.format(*c): partial(_holds, questions, *c) for c in choices})


def _holds(questions: int, students: str, answers: str, verdict: str, state: State) -> bool:
    counts = [right if verdict == "right" else questions - right for right in state["row_number"]]
    meeting = sum(_QUANTIFIERS[answers](count, questions) for count in counts)
    return _QUANTIFIERS[students](meeting, len(counts))
