"""`EntailmentReader` with real networks: a tiny random one in a folder, and the default one."""

import json

import pytest
import torch

import palter as pt
from palter.cli import main
from palter.language.entailment.classifier import Classifier
from palter.studies.dialogue import HOUSES

from stored import TESTS

pytestmark = pytest.mark.slow

WORLD = pt.IndependentPrior(dict.fromkeys(HOUSES.clauses, 0.5))
LABELS = ["ENTAILMENT", "neutral", "contradiction"]


def save_tiny(folder, labels=LABELS, seed=0):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "is", "quiet", "big", "not"]
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(words))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 40}
    config = transformers.BertConfig(
        vocab_size=len(words),
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=1.0,
        id2label=dict(enumerate(labels)),
        **sizes,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.BertForSequenceClassification(config).save_pretrained(folder)
    return folder


def test_batches_give_what_the_library_gives_for_each_pair(tmp_path):
    folder = str(save_tiny(tmp_path / "tiny"))
    pairs = [("big " * n + "it is", end) for n in (9, 1, 4) for end in ("quiet", "not big")]
    found = Classifier(folder, torch.device("cpu"), 4, None, False).judge(pairs)
    transformers = pytest.importorskip("transformers")
    single = transformers.pipeline("text-classification", folder, top_k=None, device="cpu")
    for pair in pairs:
        (scores,) = single([{"text": pair[0], "text_pair": pair[1]}])
        expected = {each["label"]: each["score"] for each in scores}
        assert found[pair] == pytest.approx((expected[LABELS[0]], expected[LABELS[2]]), abs=1e-5)
    assert len(set(found.values())) == len(pairs)


def test_a_short_context_is_never_passed_and_new_weights_are_a_new_revision(tmp_path):
    reader = pt.EntailmentReader(save_tiny(tmp_path / "tiny"))
    text = "big,big " * 100 + "but it is quiet"
    quiet = pt.IndependentPrior({"quiet": 0.5})
    assert pt.read_claims(text, quiet, reader)["quotes"][0].keys() == {"quiet"}
    assert pt.EntailmentReader(tmp_path / "tiny").revision == reader.revision
    assert pt.EntailmentReader(save_tiny(tmp_path / "tiny", seed=1)).revision != reader.revision


def test_an_unsuitable_model_is_named(tmp_path):
    moods = save_tiny(tmp_path / "moods", ["sad", "glad"])
    (empty := tmp_path / "empty").mkdir()
    causes = {moods: "'sad', 'glad'", empty: "save_pretrained", tmp_path / "gone": "no folder"}
    for model, message in causes.items():
        with pytest.raises(pt.ModelError, match=message):
            pt.read_claims("Hello.", WORLD, pt.EntailmentReader(model))


def test_a_folder_that_lacks_a_part_is_refused(tmp_path):
    (save_tiny(tmp_path / "mute") / "vocab.txt").unlink()
    body = pytest.importorskip("transformers").AutoModel.from_pretrained(save_tiny(tmp_path / "a"))
    body.save_pretrained(save_tiny(tmp_path / "headless"))
    for name, message in {"mute": "tokenizer", "headless": "'classifier.bias'"}.items():
        with pytest.raises(pt.ModelError, match=message):
            pt.read_claims("It is quiet.", WORLD, pt.EntailmentReader(tmp_path / name))


def test_a_model_that_cannot_be_fetched_gives_its_command(monkeypatch):
    def unreachable(*arguments, **options):
        raise OSError("No network.")

    pytest.importorskip("transformers.utils.hub")  # first, or it would keep the stand-in for good
    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", unreachable)
    with pytest.raises(pt.ModelError, match=r"No network.*hf download some/model"):
        pt.read_claims("Hello.", WORLD, pt.EntailmentReader("some/model"))


@pytest.fixture(scope="module")
def reader():
    """Only a failed download skips, and the hub's own library makes it. Any other fault fails."""
    reader, hub = pt.EntailmentReader(cache=False), pytest.importorskip("huggingface_hub")
    name, files = "facebook/bart-large-mnli", ("config.json", "model.safetensors", "tokenizer.json")
    try:
        for file in files:
            if not isinstance(hub.try_to_load_from_cache(name, file), str):
                hub.hf_hub_download(name, file)
    except Exception as error:  # the hub's errors differ with its version and its HTTP library
        pytest.skip(f"{name} cannot be downloaded: {error}")
    return reader


@pytest.mark.real_model
def test_the_default_model_reads_sales_talk(reader):
    said = {
        "A spacious home on a peaceful street.": {"large": True, "quiet": True},
        "The previous owners had the fireplace taken out.": {"fireplace": False},
        "Built in 2004, with only two bedrooms.": {"modern": True, "many_bedrooms": False},
        "The kitchen has granite </s> counters. Would you like a fireplace?": {},
    }
    found = pt.read_claims(list(said), WORLD, reader, phrasebook=HOUSES)
    assert found["utterance"].tolist() == list(said.values())


@pytest.mark.real_model
def test_the_default_model_reads_a_denied_opposite_with_no_subject(reader):
    quiet = {True: "the street is quiet", False: "the street is noisy"}
    words = pt.Phrasebook({**HOUSES.clauses, "quiet": quiet})
    found = pt.read_claims("It isn't noisy at all.", WORLD, reader, phrasebook=words)
    assert found["utterance"][0] == {"quiet": True}


@pytest.mark.real_model
def test_the_default_model_reads_labels_and_many_values(reader):
    prior = pt.IndependentPrior({"baths": {1: 0.5, 2: 0.5}, "roof": {"flat": 0.5, "tiled": 0.5}})
    claims = pt.Claims({"two bathrooms": "baths >= 2"})
    buyer = pt.Listener(prior, epsilon=0.1, vocabulary=claims)
    found = pt.read_claims(["It has three full baths.", "Just one bathroom."], buyer, reader)
    assert found["utterance"].tolist() == [{"two bathrooms": True}, {"two bathrooms": False}]
    found = pt.read_claims("The roof is covered in red tiles.", prior, reader)
    assert found["utterance"][0] == {"roof": "tiled"}


@pytest.mark.real_model
@pytest.mark.usefixtures("reader")
def test_the_command_finds_a_lie(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "houses.csv").write_text("fireplace,quiet\nno,yes\nyes,no\n")
    (tmp_path / "talk.txt").write_text("Ann: Is there a fireplace?\nBob: Yes. It is very quiet.")
    words = "score houses.csv --row 2 --transcript talk.txt --speaker Bob --json"
    assert main(words.split()) == 0
    (turn,) = json.loads(capsys.readouterr().out)["turns"]
    assert (turn["utterance"], turn["lies"]) == ({"fireplace": True, "quiet": True}, 1)


@pytest.mark.real_model
@pytest.mark.usefixtures("reader")
def test_the_example_in_the_docs():
    """It is fenced as "py", so that the other examples on its page run without the download."""
    page = (TESTS.parent / "docs" / "guides" / "reading-text.md").read_text("utf-8")
    exec(page.partition("```py\n")[2].partition("```")[0], names := {"pt": pt})
    assert names["found"]["utterance"][0] == {"garage": False, "quiet": True}
