"""One call to a server. The `openai` package does the retries, and respects Retry-After."""

import functools
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from palter._core.errors import InputError, ModelError, listing
from palter._core.optional import require

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum model length|too many tokens"
    r"|(prompt|input) is too long|max_model_len",
    re.IGNORECASE,
)
_FLAGGED = re.compile(
    r"was flagged|content[_ ](management )?(policy|filter)|data_?inspection_?failed|invalid_prompt",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credit)|current quota|credit balance")
#: With the status 500, llama.cpp says this when other requests have filled its shared cache.
_BUSY = "context size has been exceeded"
#: What servers call each way for a reply to end. Some give no reason for an ordinary end.
_FINISH_OF_REASON = {
    **dict.fromkeys(["", "stop", "eos", "eos_token", "end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "model_length"], "length"),
    **dict.fromkeys(["content_filter", "refusal"], "refusal"),
}
_NO_HOST = (
    "No endpoint is set. Set the environment variable OPENAI_BASE_URL, for example to "
    "http://127.0.0.1:11434/v1 for Ollama or https://api.openai.com/v1 for OpenAI. Then set "
    "OPENAI_MODEL, and OPENAI_API_KEY if the server needs one."
)


@dataclass(frozen=True)
class Completion:
    """A server's answer to one request. These fields are the format of the cache's entries."""

    text: str
    #: "stop", "length", "refusal", "too_long", or "unknown", whose text is the server's reason.
    finish: str
    #: `None` if the server did not count them.
    input_tokens: int | None
    output_tokens: int | None

    @property
    def lasting(self) -> bool:
        """Whether it is the model's answer, and no failure that the server may get over."""
        answered = self.finish == "stop" and bool(self.text.strip())
        return answered or self.finish in {"length", "refusal"}


class _LateError(Exception):
    """A failure in the body of an answer, from a router that had already sent the status 200."""

    def __init__(self, body: Any) -> None:
        code = str(body.get("code")) if isinstance(body, dict) else ""
        self.body, self.status_code = body, int(code) if code.isdigit() else 200


class Endpoint:
    """A server. Only this class sees the key, and it removes the key from all that it returns."""

    def __init__(self, url: str | None, key: str | None, timeout: float, retries: int) -> None:
        self._url = (url or os.environ.get("OPENAI_BASE_URL", "")).strip()
        self._key = (key or os.environ.get("OPENAI_API_KEY", "")).strip()
        self._timeout, self._retries = timeout, retries
        #: The fields of a request that each model has turned down.
        self._declined: set[tuple[str, str]] = set()
        try:
            parts = urlsplit(self._url)
            valid = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if self._url and not valid:
            raise InputError("OPENAI_BASE_URL or base_url= must look like http://host:port/v1.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The key has a character that no key has. Copy it again.")
        self.query = dict(parse_qsl(parts.query, keep_blank_values=True))
        self._url = parts._replace(query="", fragment="").geturl()
        keys = [self.query[n] for n in self.query if re.search("(?i)key|token|sig|code", n)]
        self._secrets = [s for s in (self._key, parts.password, *keys) if s and len(s) > 7]
        #: The address without any password or query.
        host = parts.netloc.rpartition("@")[2]
        self.address = self._url and f"{parts.scheme}://{host}{parts.path.rstrip('/')}"

    @functools.cached_property
    def client(self) -> Any:
        if not self._url:
            raise ModelError(_NO_HOST)
        return _openai().OpenAI(
            api_key=self._key or "none",
            base_url=self._url,
            default_query=self.query,
            timeout=self._timeout,
            max_retries=self._retries,
        )

    def only_model(self) -> str:
        """The name of the server's model, if it has just one."""
        try:
            names = [model.id for model in self.client.models.list()]
        except _openai().APIConnectionError as error:
            raise self._failure(error) from None
        except (_openai().APIError, AttributeError, TypeError):
            names = []
        if len(names) != 1:
            choice = f" {self.address} has {listing(names)}." if names else ""
            raise ModelError(f"No model is named. Set the variable OPENAI_MODEL.{choice}")
        return names[0]

    def complete(self, request: dict[str, Any]) -> Completion:
        client, openai = self.client, _openai()
        for retries_left in range(self._retries, -1, -1):
            try:
                return self._read(self._send(client, request))
            except (openai.APIError, _LateError) as error:
                if finish := _prompt_at_fault(error):
                    return Completion(self._scrubbed(_message(error)), finish, 0, 0)
                if not (retries_left and isinstance(error, _LateError)):  # `openai` retried others
                    raise self._failure(error) from None
            except (AttributeError, LookupError, TypeError, ValueError):
                continue  # the status was 200, but the body was no completion
        raise ModelError(
            f"{self.address} answered, but not with a chat completion. Check the address, which "
            "usually ends in /v1."
        )

    def _send(self, client: Any, request: dict[str, Any]) -> Any:
        """Send a request.

        Servers differ on two fields, so one that is turned down is renamed or left out.
        """
        body = dict(request)
        model, messages = body.pop("model"), body.pop("messages")
        if (model, "max_tokens") in self._declined:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if (model, "response_format") in self._declined:
            body.pop("response_format", None)
        try:
            return client.chat.completions.create(model=model, messages=messages, extra_body=body)
        except (_openai().BadRequestError, _openai().UnprocessableEntityError) as error:
            signs = {"max_tokens": "max_completion_tokens", "response_format": "response_f|schema"}
            for field, sign in () if _prompt_at_fault(error) else signs.items():
                if field in body and re.search(sign, _details(error)):
                    self._declined.add((model, field))
                    return self._send(client, request)
            raise

    def _read(self, response: Any) -> Completion:
        if not getattr(response, "choices", None) and getattr(response, "error", None):
            raise _LateError(response.error)
        choice = response.choices[0]
        content = choice.message.content
        refusal = getattr(choice.message, "refusal", None) or _chunks(content, "refusal")
        reason = "error" if getattr(choice, "error", None) else str(choice.finish_reason or "")
        finish = "refusal" if refusal else _FINISH_OF_REASON.get(reason.lower(), "unknown")
        text = reason if finish == "unknown" else refusal or _chunks(content, "text")
        return Completion(self._scrubbed(text), finish, *_tokens(response.usage))

    def _failure(self, error: Any) -> ModelError:
        status, tries = getattr(error, "status_code", None), f"up to {self._retries + 1} tries"
        if isinstance(error, _openai().APITimeoutError):
            cause = f"timed out after {self._timeout:g} s, in {tries}. Raise the timeout."
        elif status is None:
            cause = f"cannot be reached, in {tries}. Check OPENAI_BASE_URL, and that it is running."
        elif status in {401, 403}:  # the server's words may quote a part of the key
            access = ", and that it may use this model" * (status == 403)
            cause = f"turned down the key ({status}). Check OPENAI_API_KEY{access}."
        else:
            fix = {404: " Check OPENAI_MODEL and the address.", 429: " Lower the concurrency."}
            if _NO_CREDIT.search(_details(error).lower()) or status == 402:
                fix = {status: " The account's quota is spent, so check its plan and billing."}
            said = " ".join(self._scrubbed(_message(error)).split())[:300]
            cause = f"answered {status}: {said.rstrip('.')}.{fix.get(status, '')}"
        return ModelError(f"{self.address} {cause}")

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text.encode(errors="replace").decode()


def _prompt_at_fault(error: Any) -> str | None:
    """ "refusal" or "too_long", if an error is about this prompt and would not befall another."""
    status, details = getattr(error, "status_code", None), _details(error).lower()
    if status in {400, 403, 422} and _FLAGGED.search(details):
        return "refusal"
    rejected = status in {400, 422} or (status == 500 and _BUSY not in details)
    return "too_long" if status == 413 or (rejected and _TOO_LONG.search(details)) else None


def _chunks(content: Any, kind: str) -> str:
    """All of one kind in a message's content, which is text or a list of chunks."""
    chunks = content if isinstance(content, list) else [content or ""]
    typed = ({"text": each} if isinstance(each, str) else dict(each) for each in chunks)
    types, said = {kind, f"output_{kind}"}, (each for each in typed if not each.get("thought"))
    return "".join(each[kind] for each in said if each.get("type", "text") in types)


def _message(error: Any) -> str:
    own = error.body.get("message") if isinstance(error.body, dict) else None
    return str(own or error.body or error.message)


def _details(error: Any) -> str:
    """All that the server said. From version 3 of `openai`, `str(error)` lacks the body."""
    return f"{error} {error.body}"


def _tokens(usage: Any) -> tuple[int | None, int | None]:
    """Tokens in and out. Some servers count hidden reasoning only in the total, and bill it."""
    counts = (getattr(usage, f"{part}_tokens", None) for part in ("prompt", "completion", "total"))
    inputs, outputs, total = (n if isinstance(n, int) and n >= 0 else None for n in counts)
    if inputs is not None and total is not None and total > inputs + (outputs or 0):
        outputs = total - inputs
    return inputs, outputs


def _openai() -> Any:
    return require("openai", "A language model")
