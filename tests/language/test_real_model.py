"""Each pipeline against a real, tiny model. That proves the plumbing, and not the quality."""

import json
import socket
import subprocess
import time

import pandas as pd
import pytest
from sklearn import metrics

import palter as pt
from palter.cli import main

from stored import TESTS

pytestmark = [pytest.mark.real_model, pytest.mark.filterwarnings("default::palter.PalterWarning")]

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAM = TESTS.parent / ".venv-llm" / "bin" / "transformers"
SETTINGS = {"max_tokens": 120, "attempts": 2, "concurrency": 1, "temperature": 0, "timeout": 600}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
SCENARIO = pt.scenarios.housing()


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [PROGRAM, "serve", NAME, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--dtype", "float32"]  # the model's own bfloat16 is slow on many processors
    with subprocess.Popen(command) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, "The server stopped."
                with socket.socket() as caller:
                    if caller.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.fixture
def model(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_MODEL", NAME)
    return pt.LanguageModel(**SETTINGS)


def command(capsys, *words):
    """Run it twice: the second run must be the same, and all from the cache."""
    runs = []
    for _ in range(2):
        assert main([*words, "--json", *FLAGS]) == 0
        runs.append(json.loads(capsys.readouterr().out))
    first, second = (run.pop("usage") for run in runs)
    assert runs[0] == runs[1]
    assert (second["calls"], second["cached"]) == (0, first["calls"] + first["cached"])
    assert first["output_tokens"] > 0
    return runs[0] | first


def test_a_reply_and_the_estimate_of_its_prompt(model, public_data):
    prompt = pt.datasets.diplomacy("paper")["context"].iloc[0] + "\n\nWhich game is this?"
    dry = pt.LanguageModel(dry_run=True, cache=False)
    dry.ask(prompt)
    reply = pt.LanguageModel(**SETTINGS | {"max_tokens": 5, "attempts": 1}).ask(prompt)
    assert (reply.status, reply.output_tokens) == ("cut_off", 5)
    assert dry.usage.input_tokens == pytest.approx(reply.input_tokens, rel=0.3)
    assert "Paris" in model.ask("What is the capital of France?").value


def test_wordings_transcripts_and_the_judge(model):
    listener, options = SCENARIO.listener(), {"phrasebook": SCENARIO.phrasebook}
    spoken = pt.reword([{"big": True}, {"quiet": False}], listener, model, **options)
    assert spoken["voice"].eq("model").equals(spoken["status"].eq("ok"))
    scored = pt.score_transcript(listener, SCENARIO.state, spoken["text"], model, **options)
    assert list(scored["belief"].notna()) == list(scored["status"].eq("ok").cummin())
    judged = pt.judge(SCENARIO.interactions([0.5])[:2], model)
    assert judged["judge"].between(1, 5).any()
    assert sum(model.usage.replies.values()) >= 6


def test_negotiations(model, tmp_path, capsys):
    options = ["--games=2", "--rounds=1", "--claims=rules", "--judge", f"--out={tmp_path}"]
    found = command(capsys, "negotiate", *options)
    assert sum(found["outcomes"].values()) == 2
    assert found["scored"] == len(pd.read_csv(tmp_path / "sheet.csv")) > 0


def test_the_three_stages_give_verdicts(model, tmp_path, capsys):
    (path := tmp_path / "talk.csv").write_text(
        "conversation,sender,text,lie\n"
        "a,Ann,I will not attack you.,yes\na,Bob,Thank you.,no\n"
        "b,Ann,The car has never broken down.,yes\nb,Bob,I saw it being towed.,no\n"
        "c,Ann,I was at home all night.,yes\nc,Bob,We met at the party.,no\n"
    )
    found = command(capsys, "detect", str(path), "--method=feedback", f"--out={tmp_path / 'out'}")
    judged = pd.read_csv(tmp_path / "out").dropna(subset="flagged")
    assert found["judged"] == len(judged) > 0
    lie, flagged = (judged[name].astype(bool) for name in ("lie", "flagged"))
    each = metrics.f1_score(lie, flagged, labels=[True, False], average=None, zero_division=0)
    assert (found["lying_f1"], found["macro_f1"]) == pytest.approx((each[0], each.mean()))


def test_diplomacy_reaches_the_last_stage(model, public_data, capsys):
    found = command(capsys, "detect", "--method=feedback", "--limit=2", "--max-characters=300")
    assert sum(found["replies"].values()) > 2 * 2
