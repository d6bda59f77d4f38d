"""The default embedder: all-MiniLM-L6-v2 on onnxruntime."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hardwon.engine import onnx_runtime
from hardwon.errors import EmbedderError

if TYPE_CHECKING:
    from hardwon.engine.contract import Vectors

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, because new weights under the same name would not match the vectors already stored.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# The int8 file is faster, but gives one text different vectors in different batches.
_MODEL_FILE = "onnx/model.onnx"
_TOKENIZER_FILE = "tokenizer.json"
_NDIM = 384
_WINDOW_TOKENS = 256
_BATCH_TOKENS = 1024
_UNKNOWN_TOKEN = 100


class MiniLM:
    """Loads on first use: from `folder` or $HARDWON_MODEL_DIR, else from huggingface.co."""

    name = "all-MiniLM-L6-v2"
    max_chars = 1500

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = folder or os.environ.get("HARDWON_MODEL_DIR")
        self._tokenizer: Any = None

    def __call__(self, texts: list[str]) -> Vectors:
        import numpy as np

        session = self._session()
        tokens = [self._tokens(text) for text in texts]
        # Texts of one length need no padding, so the batch cannot affect a vector.
        rows_by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            if len(ids) > _WINDOW_TOKENS:
                ids[_WINDOW_TOKENS - 1 : -1] = []
            rows_by_length[len(ids)].append(row)
        vectors = np.empty((len(texts), _NDIM), np.float32)
        for length, rows in rows_by_length.items():
            for start in range(0, len(rows), _BATCH_TOKENS // length):
                batch = rows[start : start + _BATCH_TOKENS // length]
                given = np.array([tokens[row] for row in batch], np.int64)
                inputs = {
                    "input_ids": given,
                    "attention_mask": np.ones_like(given),
                    "token_type_ids": np.zeros_like(given),
                }
                vectors[batch] = session.run(None, inputs)[0].mean(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def fits(self, text: str) -> bool:
        return len(text) <= _WINDOW_TOKENS // 4 or len(self._tokens(text)) <= _WINDOW_TOKENS

    def understands(self, text: str) -> bool:
        """All words outside the vocabulary, such as Thai ones and emoji, get the same vector."""
        tokens = self._tokens(text[: self.max_chars])[1:-1]
        return 2 * tokens.count(_UNKNOWN_TOKEN) <= len(tokens)

    def _tokens(self, text: str) -> list[int]:
        if self._tokenizer is None:
            self._tokenizer = self._load(_TOKENIZER_FILE, _read_tokenizer)
        return list(self._tokenizer(text).ids)

    def _session(self) -> Any:
        # A session's threads do not survive a fork, so each process has its own.
        key = (os.getpid(), self._folder)
        if key not in _sessions:
            _sessions[key] = self._load(_MODEL_FILE, partial(_start_session, onnx_runtime.load()))
        return _sessions[key]

    def _load(self, name: str, read: Any) -> Any:
        try:
            return read(self._locate(name))
        except Exception as error:
            place = f"the folder {self._folder}" if self._folder else "huggingface.co"
            raise EmbedderError(
                f"cannot load {name} of the embedding model from {place}: {error}\n"
                f"Connect once to download it, or put {_MODEL_FILE} and {_TOKENIZER_FILE} of "
                f"{REPOSITORY} in a folder and set HARDWON_MODEL_DIR to it, "
                "or pass your own `embedder`."
            ) from error

    def _locate(self, name: str) -> str:
        if self._folder:
            flat = Path(self._folder, Path(name).name)
            return str(flat if flat.exists() else Path(self._folder, name))
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        # `hf_hub_download` calls the hub for its usage reports, even when the file is cached.
        if isinstance(cached := try_to_load_from_cache(REPOSITORY, name, revision=REVISION), str):
            return cached
        return hf_hub_download(REPOSITORY, name, revision=REVISION)


_sessions: dict[tuple[int, object], Any] = {}


def _read_tokenizer(file: str) -> Any:
    """A function from text to tokens, without the padding and truncation that the file sets."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(file)
    if hasattr(tokenizer, "compile"):
        encode = tokenizer.compile().encode
        return partial(encode, padding=None, truncation=None, encode_special_tokens=True)
    # Before 1.0, which is what an environment with `transformers` has.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer.encode


def _start_session(onnxruntime: Any, file: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Left to itself it pins a thread to every core, even those that this process may not use.
    if sys.platform == "linux" and len(allowed := os.sched_getaffinity(0)) != os.cpu_count():
        options.intra_op_num_threads = len(allowed)
    # Idle threads would otherwise spin on the cores that the search after them needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
