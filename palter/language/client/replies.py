"""What a model said, and the lenient reading of JSON in it."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from palter._core.errors import ModelError, warn
from palter._core.optional import require

OK, DRY_RUN = "ok", "dry_run"
REFUSED, CUT_OFF, UNREADABLE, TOO_LONG = "refused", "cut_off", "unreadable", "too_long"
#: What a table of results calls the labels that a model gave.
MODEL_LABELLED = "model-labelled"

_TAG = r"(?:seed:|mm:)?(?:think(?:ing)?|thought|reasoning|scratchpad)"
#: The marks with which families of models open and close their reasoning.
_OPENS = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel>thought"
    r"|(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)|\A\s*(?-i:analysis(?=[A-Z]))"
)
_CLOSES = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    r"|<\|channel\|>final.*?<\|message\|>|assistantfinal"
)
_FRAME = r"<\|(?:end|return|(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>"
_THOUGHT = re.compile(rf"\A.*(?:{_CLOSES})|(?:{_OPENS}).*|{_FRAME}", re.DOTALL | re.IGNORECASE)
_REFUSAL = re.compile(
    r"\W*((i'm|i am) sorry|sorry|i apologi[sz]e|unfortunately|as an ai[^,]*)?\W*(but )?"
    r"i( cannot| can't| won't| will not|('m| am) (unable|not able) to) "
    r"(help(?! but\b| \w+ing\b)|assist|comply|fulfil|participate|engage|provide (\w+ ){0,3}"
    r"(that|this|assistance|help|information|guidance|advice|instructions|content|response|answer))"
)
_PIECE = re.compile(r"""\"(?:\\.|[^"\\])*+"?|[{}]|,\s*(?=[]}])""", re.DOTALL)


@dataclass(frozen=True)
class Reply:
    """A language model's answer to one prompt, and whether it could be used.

    A `status` of "ok", "refused", "cut_off", "unreadable", "too_long" or "dry_run".

    The tokens and the cost cover every attempt, whether it was paid for now or in an earlier run.
    """

    status: str
    text: str
    problem: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    _value: Any = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.status == OK

    @property
    def failed(self) -> bool:
        """Whether the reply is unusable.

        A dry run does not fail, so the calls after it are counted too.
        """
        return self.status not in {OK, DRY_RUN}

    @property
    def value(self) -> Any:
        """The answer. A reply that is not ok has none, and raises `ModelError`."""
        if not self.ok:
            raise ModelError(f"The reply is {self.status}, so it has no value. {self.problem}")
        return self._value


def report_failures(statuses: Iterable[str], what: str, consequence: str) -> None:
    """Warn once about all the replies of a batch that failed, counted by status."""
    counts = Counter(statuses)
    if failed := {s: n for s, n in counts.items() if s not in {OK, DRY_RUN}}:
        kinds = ", ".join(f"{n:,} {status}" for status, n in failed.items())
        fix = " Raise max_tokens for those that were cut off." * (CUT_OFF in failed)
        warn(f"Of {counts.total():,} {what}, some failed: {kinds}. {consequence}{fix}")


def without_thoughts(text: str) -> str:
    return _THOUGHT.sub("", text).strip()


def refuses(text: str) -> bool:
    return len(text) < 400 and bool(_REFUSAL.match(text.lower().replace("’", "'")))


@dataclass(frozen=True)
class Form:
    """How to read a reply. Every reader raises `ValueError` for one that will not do.

    JSON is validated against `schema`, a dataclass or a pydantic model, and passed through `check`.
    `prose` reads a reply that holds no JSON. `tokens` is a usual length, for dry runs. `plain` asks
    for such prose in the simplest way. It is the last resort, for a model that keeps to no form.
    """

    schema: Any = None
    check: Callable[[Any], Any] = lambda value: value
    prose: Callable[[str], Any] | None = None
    tokens: int = 200
    plain: str = ""

    @property
    def json_schema(self) -> dict[str, Any]:
        return _compiled(self.schema)[1]

    @property
    def instruction(self) -> str:
        """The words that ask for this form.

        They are not themselves JSON, so an echo is never an answer.
        """
        shape = _outline(self.json_schema, self.json_schema.get("$defs", {}))
        return f"Answer with one JSON object of this form:\n{shape}"

    def read(self, text: str) -> Any:
        if not text:
            raise ValueError("It is empty.")
        if self.schema is None:
            return self.check(text)
        problem = "It holds no whole JSON object."
        for candidate in reversed(list(_objects(text))):  # an answer comes after its drafts
            try:
                value = _compiled(self.schema)[0].validate_python(candidate)
            except ValueError as error:
                first = error.errors()[0]  # type: ignore[attr-defined]
                problem = f"{'.'.join(map(str, first['loc'])) or 'The object'}: {first['msg']}."
                if candidate.keys() & self.json_schema.get("properties", {}):
                    break
            else:
                return self.check(value)
        if self.prose is None or "{" in text:
            raise ValueError(problem)
        return self.prose(text)


@lru_cache
def _compiled(schema: Any) -> tuple[Any, dict[str, Any]]:
    """A validator and its JSON schema. Forms are made for each call, and share these."""
    adapter = require("pydantic", "A structured reply").TypeAdapter(schema)
    return adapter, adapter.json_schema()


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects in a text, forgiving words around them, a last comma and
    Python's quotes.
    """
    end = 0
    while (end := text.find("{", end)) >= 0:
        depth, parts = 0, []
        for piece in _PIECE.finditer(text, end):
            mark = piece[0][0]
            parts.append(text[end : piece.start() if mark == "," else piece.end()])
            end, depth = piece.end(), depth + (mark == "{") - (mark == "}")
            if not depth:
                break
        if not depth and isinstance(found := _literal("".join(parts)), dict):
            yield found


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return None


def _outline(schema: dict[str, Any], definitions: dict[str, Any], depth: int = 0) -> str:
    def inner(part: dict[str, Any]) -> str:
        return _outline(part, definitions, depth + 1) if depth < 8 else "<...>"

    if "$ref" in schema:
        return inner(definitions[schema["$ref"].rpartition("/")[2]])
    if "description" in schema and "properties" not in schema:
        return f"<{schema['description']}>"
    if "anyOf" in schema:
        return " or ".join(map(inner, schema["anyOf"]))
    if "properties" in schema:
        fields = (f'"{name}": {inner(part)}' for name, part in schema["properties"].items())
        return "{" + ", ".join(fields) + "}"
    if "items" in schema:
        return f"[{inner(schema['items'])}, ...]"
    if "enum" in schema:
        return f"<{' or '.join(map(json.dumps, schema['enum']))}>"
    return f"<{schema.get('type', 'value')}>"


def described(description: str) -> Any:
    """A field of a dataclass, with what the model is told to put in it."""
    return field(metadata={"description": description})
