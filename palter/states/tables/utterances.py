"""Coding a log's utterances, whether they come as a table, a column or a list."""

from typing import Any

import pandas as pd
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter.states.language import Language
from palter.states.tables import coding


def encode_utterances(utterances: Any, language: Language) -> Tensor:
    """`[row, slot]` codes. In a table, an empty cell or an absent column is an omission."""
    column = isinstance(utterances, pd.Series) and language.sentences
    if column and {} not in utterances.dropna().tolist():
        utterances = utterances.to_frame()
    if not isinstance(utterances, pd.DataFrame):
        return language.encode_all(utterances)
    coding.require_frame(utterances, "The table of utterances")
    if language.sentences:
        if utterances.shape[1] != 1:
            raise InputError(f"Sentences come as one column, but there are {utterances.shape[1]}.")
        return coding.encode_column(utterances.iloc[:, 0], language.slots[0])[:, None]
    frame = utterances.rename(columns=language.label)
    checks.distinct(frame.columns, "claim")
    return language.once(coding.encode_frame(frame, language.wordings))
