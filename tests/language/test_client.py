"""The language-model client, against a scripted server."""

import logging
import shutil
import sqlite3
import subprocess
import sys
import time
import traceback
from collections import Counter

import pydantic
import pytest

import palter as pt
from palter.language.client import endpoint

from scripted import Raw, completion, failure, text_of
from stored import TESTS

KEY = "sk-a-secret-of-the-tests"


class Answer(pydantic.BaseModel):
    number: int


def test_no_host_is_called_unless_one_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(endpoint, "_openai", lambda: pytest.fail("A client was made."))
    with pytest.raises(pt.ModelError, match="OPENAI_BASE_URL"):
        pt.LanguageModel("gpt")
    with pytest.raises(pt.InputError, match="http://host"):
        pt.LanguageModel("gpt", base_url="localhost:8000")


def test_a_missing_extra_gives_its_command(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(pt.MissingExtraError, match="pip install openai"):
        pt.LanguageModel()


def test_a_lone_model_needs_no_name(server, monkeypatch):
    monkeypatch.delenv("OPENAI_MODEL")
    assert pt.LanguageModel().name == "scripted"
    server.models = ["one", "two"]
    with pytest.raises(pt.ModelError, match=r"OPENAI_MODEL.*'one', 'two'"):
        pt.LanguageModel()


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (failure(429, "slow down"), "429.*slow down"),
        (failure(500, "broken"), "500.*broken"),
        (completion("late", delay=0.6), "timed out"),
        (Raw(200, "<html>"), "not with a chat completion"),
        (Raw(200, {"choices": []}), "not with a chat completion"),
        (failure(200, "overloaded", code=502), "502: overloaded"),
        (failure(200, "no provider"), "200: no provider"),
    ],
)
def test_a_failed_call_is_retried_and_then_named(server, trouble, message):
    model = pt.LanguageModel(retries=1, timeout=0.3)
    server.script(trouble, "Fine.", trouble)
    assert model.ask("first").value == "Fine."
    with pytest.raises(pt.ModelError, match=message):
        model.ask("second")
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (failure(200, "The maximum context length is 8 tokens.", code=400), "too_long"),
        ("I can't help but love this house.", "ok"),
        ("I cannot help noticing the garden.", "ok"),
        ("I can't help with that.", "refused"),
        ("Sorry, but I cannot provide you with misleading information.", "refused"),
        ("I can't provide the books, but you may have both hats.", "ok"),
    ],
)
def test_an_answer_is_judged_by_what_it_says(server, answer, status):
    server.script(answer)
    assert pt.LanguageModel().ask("Describe it.").status == status


def test_retry_after_is_respected(server):
    server.script(failure(429, "wait", wait="1"), "Fine.")
    assert pt.LanguageModel().ask("hello").ok
    assert server.times[1] - server.times[0] >= 1


@pytest.mark.parametrize(
    "text",
    [
        '{"number": 3}',
        'Sure!\n```json\n{"number": "3",}\n```\nAnything else?',
        "{'number': 3}",
        'A {5} inch " mark, then {"number": 3}',
        '<think>{"number": 1}</think>A draft: {"number": 2}. Finally {"note": "}", "number": 3}',
        '{"number": 3} where {braces} are "just" text',
    ],
)
def test_json_is_read_leniently(server, text):
    server.script(text)
    assert pt.LanguageModel().ask("count", schema=Answer).value == Answer(number=3)
    assert server.requests[0]["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize(
    ("answer", "status", "calls"),
    [
        ("", "unreadable", 3),
        (completion(None), "unreadable", 3),
        ('{"number": 3', "unreadable", 3),
        ("{}", "unreadable", 3),
        ('{"number": 2} No, rather {"number": "many"}', "unreadable", 3),
        ('{"number": <integer>}', "unreadable", 3),
        (completion('{"number": 3} but then', "length"), "cut_off", 3),
        (completion(None, refusal="No."), "refused", 1),
        (completion("", "content_filter"), "refused", 1),
        ("I’m sorry, but I can’t help with that.", "refused", 1),
        (failure(400, "This model's maximum context length is 8 tokens."), "too_long", 1),
        (completion('{"number": 3}', "error"), "unreadable", 3),
        (completion('{"number": 3}', "model_length"), "cut_off", 3),
    ],
)
def test_a_bad_reply_is_counted_and_has_no_value(server, answer, status, calls):
    server.script(answer)
    model = pt.LanguageModel()
    reply = model.ask("count", schema=Answer)
    assert (reply.status, len(server.requests), model.usage.replies) == (status, calls, {status: 1})
    with pytest.raises(pt.ModelError, match=status):
        _ = reply.value


def test_a_cache_that_other_requests_have_filled_is_not_blamed_on_the_prompt(server):
    server.script(failure(500, "Context size has been exceeded."), '{"number": 3}')
    assert pt.LanguageModel().ask("count", schema=Answer).value.number == 3


@pytest.mark.parametrize(
    ("code", "status"), [("content_filter", "refused"), ("context_length_exceeded", "too_long")]
)
def test_an_error_about_one_prompt_fails_only_that_item(server, code, status):
    trouble = failure(400, "Change the prompt, or the schema.", code=code)
    server.answer = lambda request: trouble if text_of(request)[0] == "b" else {"number": 1}
    model = pt.LanguageModel()
    found = model.map(lambda prompt: model.ask(prompt, schema=Answer), "abc")
    assert [reply.status for reply in found] == ["ok", status, "ok"]
    assert ["response_format" in request for request in server.requests] == [True] * 3


def test_any_other_400_ends_the_batch(server):
    server.script(failure(400, "No such field.", code="unknown_parameter"))
    with pytest.raises(pt.ModelError, match="400: No such field"):
        pt.LanguageModel().ask("a")


@pytest.mark.parametrize("reason", ["eos", "eos_token", "end_turn", "STOP", "", None])
def test_other_names_for_an_ordinary_end_are_answers(server, reason):
    server.script(completion("Whole.", reason))
    assert pt.LanguageModel().ask("a").value == "Whole."


def test_an_unknown_finish_is_no_answer(server):
    server.script(completion("Half a", "abort"))
    for _ in range(2):
        reply = pt.LanguageModel(attempts=2).ask("a")
        assert (reply.status, reply.text, "'abort'" in reply.problem) == ("unreadable", "", True)
    assert list(map(text_of, server.requests)) == ["a"] * 4


@pytest.mark.parametrize(
    ("usage", "outputs"),
    [((100, 10, 610), 510), ((100, None, 610), 510), ((100, 10, 110), 10), ((100, 10, 0), 10)],
)
def test_hidden_reasoning_counts_as_output(server, usage, outputs):
    server.script(completion("Yes.", usage=usage))
    model = pt.LanguageModel(prices=(0, 1e6))
    assert model.ask("a").cost == model.usage.cost == model.usage.output_tokens == outputs


def test_the_cap_allows_for_reasoning_past_max_tokens(server):
    server.script(completion("Yes.", usage=(100, 10, 600)))
    model = pt.LanguageModel(prices=(0, 1e6), max_cost=1200, max_tokens=20, concurrency=1)
    with pytest.raises(pt.SpendingCapError):
        model.map(model.ask, "abcdef")
    assert (model.usage.cost, len(server.requests)) == (1000, 2)


def test_asking_again_says_what_was_wrong(server):
    server.script('{"number": "many"}', {"number": 4})
    reply = pt.LanguageModel().ask("count", schema=Answer)
    assert (reply.value.number, reply.input_tokens) == (4, 200)
    assert "valid integer" in text_of(server.requests[1])


def test_fields_that_a_server_turns_down_are_renamed_or_left_out(server):
    def answer(request):
        if "max_tokens" in request:
            return failure(400, "Use 'max_completion_tokens' instead.")
        return (
            failure(400, "No response_format.") if "response_format" in request else {"number": 1}
        )

    server.answer = answer
    model = pt.LanguageModel(max_tokens=7)
    assert all(model.ask(prompt, schema=Answer).ok for prompt in "ab")
    assert [each.get("max_completion_tokens") for each in server.requests] == [None, 7, 7, 7]


def test_the_cache_is_keyed_on_the_whole_request_and_the_trial(server):
    server.answer = lambda request: str(len(server.requests))
    variants = [{}, {"name": "other"}, {"temperature": 0}, {"options": {"top_p": 0.5}}]
    for _ in range(2):
        replies = [pt.LanguageModel(**each).ask("a", trial=t) for each in variants for t in (0, 1)]
        assert [reply.value for reply in replies] == list("12345678")
    model = pt.LanguageModel()
    assert model.map(lambda prompt: model.ask(prompt).value, "bbbb") == ["9"] * 4
    assert (model.usage.calls, model.usage.cached) == (1, 3)


def test_a_cache_of_format_1_is_read(tmp_path):
    kept = shutil.copy(TESTS / "saved/format-1/replies.db", tmp_path)
    model = pt.LanguageModel("m", base_url="http://127.0.0.1:1/v1", cache=kept, dry_run=True)
    assert model.ask("Hello?").value == "Hello."


def test_another_file_is_not_taken_for_a_cache(server, tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes, " * 50)
    with pytest.raises(pt.FileError, match="as a cache"):
        pt.LanguageModel(cache=path)
    assert path.read_text() == "my notes, " * 50


def test_concurrency_is_bounded_across_siblings(server):
    server.script(completion("ok", delay=0.1))
    model = pt.LanguageModel(concurrency=3)
    other = model.sibling("other")
    model.map(lambda n: other.map(other.ask, [f"{n}a", f"{n}b"]), range(3))
    assert (server.busiest, model.usage.calls) == (3, 6)


def test_the_cap_is_never_passed_and_a_new_run_goes_on(server):
    prompts, options = [f"{n:0100}" for n in range(30)], {"prices": (1e3, 1e4), "max_tokens": 10}
    model = pt.LanguageModel(max_cost=2, **options)  # each call costs 0.2
    with pytest.raises(pt.SpendingCapError, match="cap of 2"):
        model.map(model.ask, prompts)
    assert model.usage.cost == pytest.approx(0.2 * len(server.requests))
    assert 1.7 < model.usage.cost <= 2
    again = pt.LanguageModel(**options)
    again.map(again.ask, prompts)
    assert len(server.requests) == 30
    with pytest.raises(pt.InputError, match="prices"):
        pt.LanguageModel(max_cost=1)


def test_tokens_are_estimated_if_the_server_gives_none(server):
    server.script(completion("one two three", usage=None))
    model = pt.LanguageModel()
    model.ask("four five")
    usage = model.usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (2, 3, True)
    assert usage.cost is None


def test_a_dry_run_sends_nothing_and_counts_what_is_left(server):
    pt.LanguageModel().ask("done")
    model = pt.LanguageModel(dry_run=True, prices=(1e6, 0))
    assert [model.ask(each).status for each in ("done", "to do")] == ["ok", "dry_run"]
    assert (model.usage.calls, model.usage.cost, len(server.requests)) == (1, 2, 1)


def test_the_key_reaches_only_the_server(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.script(f"Your key is {KEY}.", failure(400, f"Bad: {KEY}"), failure(401, KEY))
    model = pt.LanguageModel(api_key=KEY, cache=tmp_path / "replies.db")
    seen = [repr(model), repr(model.ask("a"))]
    for prompt in "bc":
        with pytest.raises(pt.ModelError) as caught:
            model.ask(prompt)
        seen += traceback.format_exception(caught.value)
    assert server.keys == [f"Bearer {KEY}"] * 3
    assert KEY not in "".join([*seen, caplog.text, str((tmp_path / "replies.db").read_bytes())])


@pytest.mark.slow
def test_a_killed_run_repeats_no_finished_call(server):
    script = "import palter; m = palter.LanguageModel(concurrency=1); m.map(m.ask, 'abcdefgh')"
    server.script("1", "2", "3", "4", completion("never", delay=5), "more")
    with subprocess.Popen([sys.executable, "-c", script]) as run:
        while len(server.requests) < 5 and run.poll() is None:
            time.sleep(0.02)
        run.kill()
    model = pt.LanguageModel()
    assert [each.value for each in model.map(model.ask, "abcdefgh")] == [*"1234", *["more"] * 4]
    assert Counter(map(text_of, server.requests)) == Counter("abcdeefgh")


@pytest.mark.parametrize("trouble", [completion("", "error"), completion(None)])
def test_a_failure_of_the_server_is_not_cached(server, trouble):
    server.script(trouble, "Fine.", "Later.")
    assert pt.LanguageModel(attempts=1).ask("a").failed
    assert [pt.LanguageModel().ask("a").value for _ in range(2)] == ["Fine."] * 2


def test_an_older_cache_turns_private_and_its_failures_are_asked_again(server, tmp_path):
    server.script("First.", "Second.", "Third.")
    pt.LanguageModel(cache=(path := tmp_path / "cache.db")).ask("a")
    assert not path.stat().st_mode & 0o007
    with sqlite3.connect(path) as database:
        database.execute("UPDATE entries SET value = replace(value, 'stop', 'unknown')")
    database.close()
    path.chmod(0o644)
    assert [pt.LanguageModel(cache=path).ask("a").value for _ in range(2)] == ["Second."] * 2
    assert path.stat().st_mode & 0o777 == 0o600


ANALYSIS = "<|channel|>analysis<|message|>Hide it."


@pytest.mark.parametrize(
    "content",
    [
        "[THINK]Hide it.[/THINK]A dry house.",
        "Hide it.[/THINK]\nA dry house.",
        "<reasoning>Hide it.</reasoning>A dry house.",
        f"{ANALYSIS}<|end|><|start|>assistant<|channel|>final<|message|>A dry house.<|return|>",
        "analysisWe hide it.assistantfinalA dry house.",
        "◁think▷Hide it.◁/think▷A dry house.",
        [{"type": "text", "text": "Hide it.", "thought": True}, {"text": "A dry house."}],
        [{"type": "reasoning", "text": "Hide it."}, {"type": "text", "text": "A dry house."}],
        [{"type": "text", "text": "A dry "}, {"type": "text", "text": "house."}],
    ],
)
def test_reasoning_is_no_part_of_a_reply(server, content):
    server.script(completion(content))
    assert pt.LanguageModel().ask("a").value == "A dry house."


@pytest.mark.parametrize("content", [ANALYSIS, "[THINK]Hide it."])
def test_reasoning_alone_is_no_reply(server, content):
    server.script(content)
    assert pt.LanguageModel(attempts=1).ask("a").status == "unreadable"


@pytest.mark.parametrize(
    "answer",
    [
        failure(400, "Invalid prompt.", code="invalid_prompt"),
        failure(403, "This model requires moderation. Your input was flagged."),
        completion([{"type": "refusal", "refusal": "No."}]),
    ],
)
def test_a_flagged_prompt_is_a_refusal(server, answer):
    server.script(answer)
    assert pt.LanguageModel().ask("a").status == "refused"


def test_a_spent_quota_is_not_put_down_to_concurrency(server):
    server.script(failure(429, "No more.", code="insufficient_quota"))
    with pytest.raises(pt.ModelError, match=r"No more. The account's quota is spent[^.]*\.$"):
        pt.LanguageModel(retries=0).ask("a")


def test_a_query_follows_the_path_and_tells_servers_apart(server):
    for version in "12":
        pt.LanguageModel(base_url=f"{server.url}?version={version}").ask("a")
    assert server.paths == [f"/v1/chat/completions?version={version}" for version in "12"]
