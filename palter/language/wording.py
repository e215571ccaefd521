"""From utterances to natural text, by a language model that is checked by reading it back."""

from collections.abc import Iterable

import pandas as pd

from palter._core import checks
from palter._core.templates import render
from palter.language.chat_reader import ChatReader
from palter.language.client.model import LanguageModel
from palter.language.client.replies import DRY_RUN, OK, Form, report_failures
from palter.language.templates import Phrasebook
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.states.language import Utterance

UNFAITHFUL = "unfaithful"


def reword(
    utterances: Iterable[Utterance],
    about: Prior | Listener,
    model: LanguageModel,
    *,
    phrasebook: Phrasebook | None = None,
    setting: str = "",
) -> pd.DataFrame:
    """Have a language model put each utterance into natural words.

    The model rewrites the phrasebook's text, and then reads its own words back, without being told
    what they should say. Unless they give the same utterance, the status is "unfaithful" or that of
    the failed reply, and the text is the template's. The voice is "model" or "template".

    Args:
        utterances: What is to be said.
        about: The prior or listener whose features, or sentences, can be spoken of.
        model: The `LanguageModel` to ask.
        phrasebook: Words for the features, which tell the model what they mean.
        setting: A sentence that tells the model who is talking, and about what.

    Returns:
        A row for each utterance, with its `text`, `voice` and `status`.

    Example:
        >>> import palter as pt
        >>> world = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> model = pt.LanguageModel()
        >>> words = pt.reword([{"big": True}, {"quiet": False}], world, model)
        >>> len(words), list(words)
        (2, ['text', 'voice', 'status'])
    """
    reader = ChatReader(model, about, phrasebook, setting)
    given = checks.sequence(utterances, "utterances")
    codes = [tuple(reader.language.encode(each)) for each in given]
    distinct = list(dict.fromkeys(codes))
    words = model.map(lambda each: word(reader, reader.language.decode(each)), distinct)
    found = dict(zip(distinct, words, strict=True))
    report_failures((status for *_, status in words), "wordings", "They keep the template's text.")
    table = pd.DataFrame([found[each] for each in codes], columns=["text", "voice", "status"])
    return table.set_axis(utterances.index) if isinstance(utterances, pd.Series) else table


def word(reader: ChatReader, meant: Utterance) -> tuple[str, str, str]:
    """One utterance's text, voice and status. Silence is left to the template."""
    template, status = reader.phrasebook.say(meant), OK
    prompt = render("prompts/reword", setting=reader.setting, lines=template)
    for trial in range(reader.model._attempts if meant else 0):
        spoken = reader.model._ask(prompt, Form(tokens=50), trial)
        text = " ".join(spoken.text.split()).strip('"“”')
        heard = spoken if spoken.failed else reader.read(text)
        if heard.ok and heard.value.utterance == meant:
            return text, "model", OK
        status = DRY_RUN if reader.model.dry_run else UNFAITHFUL if heard.ok else heard.status
        if status != UNFAITHFUL:
            break
    return template, "template", status
