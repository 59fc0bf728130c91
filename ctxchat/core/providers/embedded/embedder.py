"""The small model that turns text into vectors for recall: finding, downloading and running it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.providers.embedded import library
from ctxchat.core.providers.embedded.protocol import Progress

if TYPE_CHECKING:
    from ctxchat.core.store.search.vectors import Floats

INSTALL_HINT = "Install its libraries with: pip install 'ctxchat[recall]'"

_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("model_quantized.onnx", "model_quint8_avx2.onnx", "model.onnx")  # the fastest first
_MOST_TOKENS = 128
_LEAST_CHARACTERS_A_TOKEN = 1.3  # below this a model only spells out a script that it does not know
# Some models find any two texts alike. These have nothing in common, so they show by how much.
_UNRELATED = ("The invoice is overdue.", "Owls hunt at night.", "Reboot the router.", "She sang.")


def installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def folder_of(name: str) -> Path:
    """`name` is a repository on the hub, or the absolute path of a folder."""
    return library.models_folder() / os.path.expanduser(name)  # noqa: PTH111


def is_ready(name: str) -> bool:
    return bool(name) and _weights(folder_of(name)) is not None and installed()


def download(name: str, progress: Progress) -> Path:
    """Gives the model's folder, at once if it is there already."""
    if not name:
        raise UsageError("recall.model is empty, so there is nothing to download.")
    if not installed():
        raise UsageError(f"Recall by meaning is not installed. {INSTALL_HINT}")
    folder = folder_of(name)
    if _weights(folder):
        return folder
    if name.startswith("~") or Path(name).is_absolute():
        raise UsageError(f"recall.model: {folder} must hold {_TOKENIZER} and model.onnx.")
    from ctxchat.core.providers.embedded.hub import Repository

    repository = Repository(name)
    paths = (path for weights in _WEIGHTS for path in (f"onnx/{weights}", weights))
    weights = next((path for path in paths if path in repository.files), None)
    if not (weights and _TOKENIZER in repository.files):
        raise UsageError(f"{name} has no ONNX model with a {_TOKENIZER}. Set another recall.model.")
    with library.writing(folder, progress):
        repository.download([_TOKENIZER, weights], folder, progress)
    return folder


def _weights(folder: Path) -> Path | None:
    paths = (place / weights for weights in _WEIGHTS for place in (folder, folder / "onnx"))
    found = next(filter(os.path.isfile, paths), None)
    return found if os.path.isfile(folder / _TOKENIZER) else None  # noqa: PTH113


@cache
def load(folder: Path) -> Embedder:
    """One copy serves every session. It takes about a quarter of a second, so it is blocking."""
    try:
        return Embedder(folder)
    except Exception as error:  # Neither library has a class of errors that covers its faults.
        raise ProviderError(
            f"The model for recall does not load ({str(error)[:200]}). "
            f"Delete {folder} and run `ctxchat download`."
        ) from error


class Embedder:
    """A sentence-embedding model in ONNX form, with mean pooling. Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library loads.
        import onnxruntime
        import tokenizers

        weights = _weights(folder) or folder / _WEIGHTS[-1]
        identity = f"{folder.name} {weights.name} {weights.stat().st_size}"
        self.mark = hashlib.sha256(identity.encode()).hexdigest()[:8]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER)).compile()
        self._truncation = tokenizers.Truncation(_MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The rest of the cores belong to the chat.
        # These two trade a little speed for memory.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.log_severity_level = 4
        self._model = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._model.get_inputs()]
        probes = self.embed(_UNRELATED)
        pairs = len(probes) * (len(probes) - 1)
        self.floor = float(((probes @ probes.T).sum() - len(probes)) / pairs)

    def can_read(self, text: str) -> bool:
        """Whether it knows the text's script. Otherwise its vector would be noise."""
        tokens = self._tokenizer.tokenize(
            text, add_special_tokens=False, padding=None, truncation=None
        )
        unknown = sum("unk" in token.lower() and not token[0].isalpha() for token in tokens)
        characters = sum(map(len, text.split()))
        return characters >= _LEAST_CHARACTERS_A_TOKEN * len(tokens) > 13 * unknown

    def embed(self, texts: Sequence[str]) -> Floats:
        """A row of length one for each text. Short texts are faster together, long ones are not."""
        import numpy as np

        rows = [
            self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids
            for text in texts
        ]
        ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
        for place, row in enumerate(rows):
            ids[place, : len(row)], mask[place, : len(row)] = row, 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._model.run(None, {name: given[name] for name in self._inputs})[0]
        pooled = (states * mask[:, :, None].astype(np.float32)).sum(1)
        vectors: Floats = pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-9)
        return vectors
