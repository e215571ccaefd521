"""`LanguageModel`: asking, caching, and asking again."""

import copy
import hashlib
import json
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import asdict
from typing import Any, TypeVar

from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError
from palter._core.store import Store
from palter.io.files import FilePath, make_folder
from palter.language.client import replies
from palter.language.client.endpoint import Completion, Endpoint
from palter.language.client.ledger import Ledger, Usage, estimate_tokens, most_tokens
from palter.language.client.replies import Form, Reply

T = TypeVar("T")
R = TypeVar("R")
Messages = Sequence[Mapping[str, str]]

#: Lets a worker of `map` see that its batch has stopped.
_worker = threading.local()


class LanguageModel:
    """A chat model at an OpenAI-compatible endpoint. No host is called unless you name one.

    Args:
        name: The model's name, by default OPENAI_MODEL. A server with one model needs none.
        base_url: The endpoint's address, by default OPENAI_BASE_URL.
        api_key: The key, by default OPENAI_API_KEY.
        temperature: From 0 to 2, or None to leave it to the server.
        max_tokens: The most tokens in one reply.
        options: Other fields of a request, such as `seed`.
        concurrency: The most calls under way at once.
        timeout: Seconds to wait for one call.
        retries: How many times a call that fails is sent again.
        attempts: The most replies that are asked for until one can be read.
        prices: The cost of a million tokens in, and of a million out.
        max_cost: No call starts that could take the cost past this.
        cache: A file that keeps the replies, True for the usual one, or False for none.
        dry_run: If True nothing is sent, and `usage` estimates what would be.

    Notes:
        No call starts that could pass `max_cost`, counting a token for each byte of the prompt and
        `max_tokens` for the reply. Hidden reasoning, which shows as `total_tokens` above the sum of
        the other counts, is charged as output. Where that takes a reply past `max_tokens`, the
        calls under way can pass the cap, and later ones allow for the longest reply so far. A call
        that timed out may be billed without being counted.

        - 429, a 5xx status, a time-out, or llama.cpp's "Context size has been exceeded": retries up
          to `retries` times, then raises `ModelError`. It waits as Retry-After says, up to the
          `openai` package's limit of a minute or two.
        - An empty or malformed reply, or one past `max_tokens`: asks again, up to `attempts` in
          all. The last attempt at a rating, a verdict, a review or a move asks for plain words.
          Then the status is `unreadable` or `cut_off`.
        - A `finish_reason` that palter does not know, such as `error` or `abort`: discards the text
          and sends the same prompt again, up to `attempts` in all. Then the status is `unreadable`.
          `eos`, `eos_token`, `end_turn`, `stop_sequence` and none at all count as `stop`.
        - A refusal, or a flagged prompt, as with the code `content_filter` or `invalid_prompt`: the
          status is `refused`.
        - A spent quota: raises `ModelError`, and says so.
        - A prompt that is too long, as with the code `context_length_exceeded`: the status is
          `too_long`. Ollama may shorten it silently, so raise its context length.

    Example:
        >>> import palter as pt
        >>> model = pt.LanguageModel()
        >>> reply = model.ask("Describe a house in one sentence.")
        >>> reply.status, type(reply.value)
        ('ok', <class 'str'>)
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        temperature: float | None = 0.7,
        max_tokens: int = 1024,
        options: Mapping[str, Any] | None = None,
        concurrency: int = 4,
        timeout: float = 120.0,
        retries: int = 4,
        attempts: int = 3,
        prices: tuple[float, float] | None = None,
        max_cost: float | None = None,
        cache: FilePath | bool = True,
        dry_run: bool = False,
    ) -> None:
        for what, text in (("name", name), ("base_url", base_url), ("api_key", api_key)):
            if not isinstance(text, str | None):
                raise InputError(f"{what} must be text, not {checks.one(type(text))}.")
        timeout, retries = checks.positive(timeout, "timeout"), checks.whole(retries, "retries")
        self._endpoint = Endpoint(base_url, api_key, timeout, retries)
        cap = None if max_cost is None else checks.number(max_cost, "max_cost", 0)
        self._ledger = Ledger(checks.whole(concurrency, "concurrency", 1), None if dry_run else cap)
        self._fields = checks.mapping(options or {}, "options", "{'top_p': 0.9}")
        self._fields["max_tokens"] = checks.whole(max_tokens, "max_tokens", 1)
        if temperature is not None:
            self._fields["temperature"] = checks.number(temperature, "temperature", 0, 2)
        self._attempts, self._prices = checks.whole(attempts, "attempts", 1), self._priced(prices)
        self.dry_run = bool(dry_run)
        self.name = name or os.environ.get("OPENAI_MODEL", "")
        if not self.dry_run:
            _ = self._endpoint.client
            self.name = self.name or self._endpoint.only_model()
        self._cache = open_cache(cache)
        self._guard = threading.Lock()
        self._under_way = weakref.WeakValueDictionary[str, Any]()

    def __repr__(self) -> str:
        where = "in a dry run" if self.dry_run else f"at {self._endpoint.address}"
        return f"LanguageModel({self.name!r} {where})"

    @property
    def usage(self) -> Usage:
        """The totals so far."""
        return self._ledger.usage

    def sibling(self, name: str, *, prices: tuple[float, float] | None = None) -> "LanguageModel":
        """Another model at the same endpoint, which shares these settings, totals and cap."""
        other = copy.copy(self)
        other.name, other._prices = name, self._priced(prices)
        return other

    def ask(self, prompt: str | Messages, *, schema: Any = None, trial: int = 0) -> Reply:
        """A reply as text, or as an instance of `schema`: a pydantic model or a dataclass.

        The same request is answered from the cache, unless its `trial` differs.
        """
        return self._ask(prompt, Form(schema), checks.whole(trial, "trial"))

    def map(self, work: Callable[[T], R], items: Iterable[T], *, progress: bool = True) -> list[R]:
        """`work(item)` for each item, several at a time. The first error stops them all."""
        stopped = threading.Event()

        def run(item: T) -> R:
            _worker.stopped = stopped
            return work(item)

        with (
            progress_bar(f"Asking {self.name}", progress) as advance,
            ThreadPoolExecutor(self._ledger.concurrency) as pool,
        ):
            try:
                futures = [pool.submit(run, item) for item in items]
                for future in as_completed(futures):
                    future.result()
                    advance(1 / len(futures))
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures]

    def _ask_each(
        self, prompts: Iterable[str], form: Form, what: str, trial: int = 0
    ) -> list[Reply]:
        """A reply to each prompt, with one warning for `what` failed. Twins are asked once."""
        distinct = list(dict.fromkeys(prompts := list(prompts)))
        asked = self.map(lambda prompt: self._ask(prompt, form, trial), distinct)
        found = dict(zip(distinct, asked, strict=True))
        replies.report_failures((found[p].status for p in prompts), what, "They are left empty.")
        return [found[prompt] for prompt in prompts]

    def _ask(self, prompt: str | Messages, form: Form, trial: int = 0) -> Reply:
        chat, request = _messages(prompt), self._fields | {"model": self.name}
        first = chat
        if form.schema is not None:
            first = _adding(chat, form.instruction)
            wanted = {"name": "reply", "schema": form.json_schema}
            request["response_format"] = {"type": "json_schema", "json_schema": wanted}
        messages, inputs, outputs = first, 0, 0
        for attempt in range(self._attempts):
            if form.plain and 0 < attempt == self._attempts - 1:
                messages = _adding(chat, form.plain)
                request.pop("response_format", None)
            found = self._complete(request | {"messages": messages}, (trial, attempt), form)
            inputs += found.input_tokens or 0
            outputs += found.output_tokens or 0
            text = replies.without_thoughts(found.text)
            status, problem, value = _understood(text, found.finish, form)
            if status not in {replies.CUT_OFF, replies.UNREADABLE}:
                break
            if found.finish == "unknown":  # the server's fault, so the same prompt is sent again
                text = ""
            elif status == replies.CUT_OFF or not text:
                messages = _adding(first, "Be sure to answer, and as briefly as you can.")
            else:
                messages = [*first, *exchange(text, f"That cannot be used. {problem} Try again.")]
        self._ledger.note_reply(status)
        return Reply(status, text, problem, inputs, outputs, self._cost(inputs, outputs), value)

    def _complete(self, request: dict[str, Any], trial: tuple[int, int], form: Form) -> Completion:
        try:
            place = [self._endpoint.address, *sorted(self._endpoint.query.items())]
            whole = json.dumps([*place, request, trial], sort_keys=True)
        except TypeError as error:
            raise InputError(f"options must hold only what JSON can: {error}.") from None
        key = hashlib.sha256(whole.encode()).hexdigest()
        with self._guard:
            turn = self._under_way.setdefault(key, threading.Semaphore())
        with turn:  # so that twins in one batch are paid for once
            kept = self._cache and self._cache.get(key)
            if kept and Completion(**kept).lasting:  # earlier releases kept failures too
                self._ledger.note_cached()
                return Completion(**kept)
            found = self._call(request, form)
            if self._cache and found.lasting:
                self._cache.put(key, asdict(found))
            return found

    def _call(self, request: dict[str, Any], form: Form) -> Completion:
        texts, limit = [each["content"] for each in request["messages"]], request["max_tokens"]
        bound = sum(map(most_tokens, [*texts, str(request.get("response_format", ""))]))
        # Hidden reasoning can take a reply past max_tokens, so allow for the longest yet.
        with self._ledger.admit(lambda longest: self._cost(bound, max(limit, longest)) or 0.0):
            if (stopped := getattr(_worker, "stopped", None)) and stopped.is_set():
                raise CancelledError
            if self.dry_run:
                found = Completion("word " * min(form.tokens, limit), replies.DRY_RUN, None, None)
            else:
                found = self._endpoint.complete(request)
            inputs, outputs = found.input_tokens, found.output_tokens
            guessed = inputs is None or outputs is None
            if inputs is None or outputs is None:
                inputs, outputs = sum(map(estimate_tokens, texts)), estimate_tokens(found.text)
            self._ledger.charge(inputs, outputs, self._cost(inputs, outputs), guessed)
        return Completion(found.text, found.finish, inputs, outputs)

    def _cost(self, inputs: int, outputs: int) -> float | None:
        if self._prices is None:
            return None
        return (inputs * self._prices[0] + outputs * self._prices[1]) / 1e6

    def _priced(self, prices: Any) -> list[float] | None:
        if prices is None and self._ledger.max_cost is None:
            return None
        if prices is None or len(prices := checks.sequence(prices, "prices")) != 2:
            raise InputError(
                "Give two prices, for a million tokens in and out. A cap on the cost needs them."
            )
        return [checks.number(each, "A price", 0) for each in prices]


def open_cache(cache: FilePath | bool) -> Store | None:
    """The store that a `cache=` argument asks for."""
    import pooch

    if cache is True:
        folder = os.environ.get("PALTER_CACHE") or pooch.os_cache("palter")
        cache = make_folder(folder) / "replies.db"
    return Store(cache, "cache") if cache else None


def require_model(model: Any, what: str = "model") -> LanguageModel:
    checks.instance(model, LanguageModel, what, "Make one with pt.LanguageModel().")
    return model


def exchange(answer: str, next_prompt: str) -> list[dict[str, str]]:
    """A model's answer and the next prompt, as two messages to add to a chat."""
    return [{"role": "assistant", "content": answer}, {"role": "user", "content": next_prompt}]


def _adding(chat: Messages, request: str) -> list[dict[str, str]]:
    *earlier, last = map(dict, chat)
    return [*earlier, last | {"content": f"{last['content']}\n\n{request}"}]


def _messages(prompt: Any) -> list[dict[str, str]]:
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    given, example = checks.sequence(given, "The prompt"), "{'role': 'user', 'content': 'Hello'}"
    messages = [checks.mapping(each, "A message", example) for each in given]
    if not messages or not all(isinstance(each.get("content"), str) for each in messages):
        raise InputError("A prompt is text, or a list of messages whose 'content' is text.")
    return [m | {"content": m["content"].encode(errors="replace").decode()} for m in messages]


def _understood(text: str, finish: str, form: Form) -> tuple[str, str, Any]:
    """Try to read a reply: its status, what was wrong with it, and the value that it holds."""
    if finish == replies.DRY_RUN:
        return replies.DRY_RUN, "Nothing was sent.", None
    if finish == "too_long":
        return replies.TOO_LONG, f"The prompt does not fit the model's context: {text}", None
    if finish == "unknown":
        return replies.UNREADABLE, f"The server ended it with the finish_reason {text!r}.", None
    if finish == "refusal" or replies.refuses(text):
        return replies.REFUSED, "The model declined.", None
    if finish == "length":
        return replies.CUT_OFF, "It ran past the limit on tokens.", None
    try:
        return replies.OK, "", form.read(text)
    except ValueError as error:
        return replies.UNREADABLE, str(error), None
