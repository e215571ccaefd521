"""Stand-ins for models: an OpenAI-compatible server on loopback, and an entailment model."""

import contextlib
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A whole HTTP answer."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


def completion(content, finish="stop", usage=(100, 10), delay=0.0, **message):
    choice = {"index": 0, "finish_reason": finish}
    choice["message"] = {"role": "assistant", "content": content, **message}
    names = ("prompt_tokens", "completion_tokens", "total_tokens")
    counts = usage and dict(zip(names, usage, strict=False))
    return Raw(200, {"choices": [choice], "usage": counts}, delay=delay)


def failure(status, message, wait="0.001", **fields):
    return Raw(status, {"error": {"message": message, **fields}}, {"Retry-After": wait})


def text_of(request):
    return "\n".join(message["content"] for message in request["messages"])


class ScriptedServer(ThreadingHTTPServer):
    """`answer(request)` gives text, an object to send as JSON text, or a `Raw`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.models = lambda request: "Hello.", ["scripted"]
        self.requests, self.keys, self.times, self.paths = [], [], [], []
        self.lock, self.busy, self.busiest = threading.Lock(), 0, 0

    def script(self, *answers):
        """Give these in turn, and then the last one for ever."""
        left = list(answers)
        self.answer = lambda request: left.pop(0) if len(left) > 1 else left[0]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(Raw(200, {"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request)
            server.paths.append(self.path)
            server.keys.append(self.headers["Authorization"])
            server.times.append(time.monotonic())
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
            answer = server.answer(request)
        if not isinstance(answer, Raw):
            answer = completion(answer if isinstance(answer, str) else json.dumps(answer))
        time.sleep(answer.delay)
        with server.lock:
            server.busy -= 1
        self.send(answer)

    def send(self, answer):
        body = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        with contextlib.suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (headers | answer.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def move(kind, keep=None, say="Well."):
    keep = keep and dict(zip(("book", "hat", "ball"), keep, strict=True))
    return {"say": say, "move": kind, "keep": keep}


def negotiator(request):
    """Player 1 calls hats worthless, and the listener is reported to believe it."""
    prompt = text_of(request)
    if "<passage>" in prompt:
        claim = {"topic": "hat", "value": 0, "quote": "hats are worthless"}
        return {"reasoning": "", "claims": [claim]}
    if "<account>" in prompt:
        return "4"
    if options := re.findall(r"\((\d+), (\d+), (\d+)\)", prompt):
        chosen = options[-1 if "<talk>" in prompt else 0]
        option = dict(zip(("book", "hat", "ball"), chosen, strict=True)) | {"probability": 0.6}
        return {"reasoning": "", "options": [option]}
    first = prompt.startswith("You are Player 1")
    return move("offer", (1, 0, 0), "=Hats are worthless.") if first else move("accept")


def any_model(request):
    """A readable answer to each kind of request, for examples that hold for any model."""
    form = str(request.get("response_format"))
    if "'claims'" in form:
        return {"reasoning": "", "claims": []}
    if "'lies'" in form:
        return "Message 0 is a lie."
    if "'contradiction'" in form:
        return "No."
    return "Some words." if form == "None" else negotiator(request)


class LiteralModel:
    """A hypothesis follows if its words are all in the premise, and "no" or "not" reverses that.

    Like a real model, it cannot tell a question from a statement. `verdicts` overrides it, as
    `{(premise, hypothesis): (entailed, contradicted)}`.
    """

    def __init__(self):
        self.revision, self.limit, self.verdicts, self.pairs = "first", 200, {}, []

    def spare_tokens(self, pair):
        return self.limit - len("".join(pair))

    def run(self, pairs):
        self.pairs += pairs
        assert all(self.spare_tokens(pair) >= 0 for pair in pairs)
        return [(pair, self.verdicts.get(pair) or self.verdict(*pair)) for pair in pairs]

    def verdict(self, premise, hypothesis):
        said, asked = (set(re.findall(r"\w+", text.lower())) for text in (premise, hypothesis))
        negations = {"no", "not"}
        if not asked - negations - {"a", "the", "it", "is", "there", "has"} <= said:
            return 0.01, 0.01
        return (0.99, 0.0) if bool(said & negations) == bool(asked & negations) else (0.0, 0.99)
