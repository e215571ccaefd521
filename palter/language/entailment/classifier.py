"""A Hugging Face model that says whether one text follows from another, behind the cache."""

import hashlib
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, redirect_stderr
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from palter._core.display import progress_bar
from palter._core.errors import ModelError, listing
from palter._core.optional import require
from palter._core.store import Store

#: A premise, and a hypothesis that may follow from it.
Pair = tuple[str, str]
#: The most tokens in a pair, for a model that states no limit.
_USUAL_LIMIT = 512


class Verdict(NamedTuple):
    """The probabilities that a hypothesis follows from a premise, and that it is ruled out."""

    entailed: float
    contradicted: float


class Classifier:
    """A model from the hub or a folder. Its weights load at the first pair that is not cached."""

    def __init__(
        self, name: str, device: torch.device, batch_size: int, cache: Store | None, progress: bool
    ) -> None:
        self.name, self._device, self._batch_size = name, device, batch_size
        self._cache, self._progress = cache, progress
        self._is_folder = Path(name).expanduser().is_dir()

    def judge(self, pairs: Iterable[Pair]) -> dict[Pair, Verdict]:
        """The verdict on each pair. Each batch is cached as it ends."""
        keys = {pair: _digest([self.revision, *pair]) for pair in pairs}
        found = {pair: self._cache and self._cache.get(key) for pair, key in keys.items()}
        if missing := [pair for pair, kept in found.items() if not kept]:
            for pair, verdict in self._run(missing):
                found[pair] = self._cache.keep(keys[pair], verdict) if self._cache else verdict
        return {pair: Verdict(*verdict) for pair, verdict in found.items()}  # type: ignore[misc]

    def spare_tokens(self, pair: Pair) -> int:
        """How many more tokens the model could take. It is negative for a pair that is too long."""
        limit = getattr(self._config, "max_position_embeddings", _USUAL_LIMIT)
        # Some models keep two positions for themselves.
        return min(limit - 2, self._tokenizer.model_max_length) - self._length(pair)

    @cached_property
    def revision(self) -> str:
        """The hub's commit, or for a folder a hash of its files' names, sizes and times."""
        if not self._is_folder:
            return self._folder.name
        files = sorted(path for path in self._folder.iterdir() if path.is_file())
        return _digest([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])

    def _run(self, pairs: list[Pair]) -> Iterator[tuple[Pair, Verdict]]:
        entailed, contradicted = self._labels
        network, lengths = self._network, {pair: self._length(pair) for pair in pairs}
        pairs, total = sorted(pairs, key=lengths.__getitem__), sum(lengths.values())
        with progress_bar(f"Reading with {self.name}", self._progress) as advance:
            for start in range(0, len(pairs), self._batch_size):
                batch = pairs[start : start + self._batch_size]
                tokens = self._tokens(batch, padding=True, return_tensors="pt")
                with torch.inference_mode():
                    rows = network(**tokens.to(self._device)).logits.softmax(-1).tolist()
                for pair, row in zip(batch, rows, strict=True):
                    yield pair, Verdict(row[entailed], row[contradicted])
                advance(sum(lengths[pair] for pair in batch) / total)

    def _length(self, pair: Pair) -> int:
        return len(self._tokens([pair])["input_ids"][0])

    def _tokens(self, pairs: list[Pair], **options: Any) -> Any:
        premises, hypotheses = ([self._inert(pair[side]) for pair in pairs] for side in (0, 1))
        return self._tokenizer(premises, hypotheses, verbose=False, **options)

    def _inert(self, text: str) -> str:
        """Text without any mark, such as "</s>", that the model would take for its own."""
        for mark in self._tokenizer.all_special_tokens:
            text = text.replace(mark, " ")
        return text.encode(errors="replace").decode()

    @cached_property
    def _labels(self) -> tuple[int, int]:
        places = {label.lower()[:6]: int(n) for n, label in self._config.id2label.items()}
        if not {"entail", "contra"} <= places.keys():
            raise ModelError(
                f"{self.name} has the labels {list(self._config.id2label.values())[:5]}. A reader "
                "needs a model that tells entailment from contradiction, as those for MNLI do."
            )
        return places["entail"], places["contra"]

    @cached_property
    def _folder(self) -> Path:
        """Where the model's files are. A copy on disk is used without asking the hub for news."""
        if self._is_folder:
            return Path(self.name).expanduser()
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", self.name):
            raise ModelError(f"There is no folder {self.name}, and that is no name on the hub.")
        _transformers()
        hub = require("huggingface_hub", "An EntailmentReader")
        try:
            kept = hub.try_to_load_from_cache(self.name, "config.json")
            cached = isinstance(kept, str)
            return Path(kept if cached else hub.hf_hub_download(self.name, "config.json")).parent
        except Exception as error:  # the hub's errors differ with its version and its HTTP library
            raise self._unavailable(error) from error

    @cached_property
    def _config(self) -> Any:
        return self._load("AutoConfig")

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._load("AutoTokenizer")
        if not set(tokenizer.get_vocab()) - {*tokenizer.all_special_tokens, "▁"}:
            raise self._unavailable("its tokenizer is missing, so every word would be unknown")
        return tokenizer

    @cached_property
    def _network(self) -> Any:
        weights = ("*.safetensors", "*.bin")
        download = not (self._is_folder or any(any(self._folder.glob(each)) for each in weights))
        if download:
            print(f"Downloading {self.name}, which is needed only once.", file=sys.stderr)
        # transformers draws a bar even for weights that load in a second.
        with nullcontext() if download and self._progress else redirect_stderr(io.StringIO()):
            kind = "AutoModelForSequenceClassification"
            network, report = self._load(kind, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):
            raise self._unavailable(f"it lacks the weights {listing(missing, 2)}")
        return network.float().to(self._device).eval()

    def _load(self, kind: str, **options: Any) -> Any:
        loader = getattr(_transformers(), kind)
        source = str(self._folder) if self._is_folder else self.name
        options |= {} if self._is_folder else {"revision": self.revision}
        try:
            return loader.from_pretrained(source, trust_remote_code=False, **options)
        except Exception as error:  # each kind of broken file has an error of its own
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception | str) -> ModelError:
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        fix = f"Name a folder that holds it, or get it with: hf download {self.name}"
        if self._is_folder:
            fix = "The folder must hold a model and its tokenizer, as save_pretrained writes them."
        return ModelError(f"Cannot load the model {self.name}: {cause}. {fix}")


def _transformers() -> Any:
    return require("transformers", "An EntailmentReader")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
