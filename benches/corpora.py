"""Real texts and images from Debian's packages, and the model that embeds the texts."""

import gzip
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from hardwon.engine import onnx_runtime

CACHE = Path(os.environ.get("HARDWON_BENCH_CACHE") or Path.home() / ".cache" / "hardwon-bench")
MODEL = "Xenova/all-MiniLM-L6-v2"
FEED_FORWARD = "/encoder/layer.5/intermediate/intermediate_act_fn/Mul_1_output_0"
TOKENS_A_BATCH = 512


def debian_file(package: str, path: str) -> Path:
    """A file of an installed package, or else of a copy unpacked into the cache without root."""
    if Path("/", path).exists():
        return Path("/", path)
    unpacked = CACHE / "packages" / package
    if not unpacked.exists():
        unpacked.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=unpacked.parent) as folder:
            subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
            archive = next(Path(folder).glob("*.deb"))
            subprocess.run(["dpkg-deb", "-x", archive, "files"], cwd=folder, check=True)
            Path(folder, "files").rename(unpacked)
    return unpacked / path


def wordnet_glosses() -> list[str]:
    """Every distinct `word: gloss` of WordNet 3.0 (Princeton University)."""
    glosses = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in debian_file("wordnet-base", f"usr/share/wordnet/data.{part}").open():
            if not line.startswith(" "):  # The licence is indented.
                fields, gloss = line.split(" | ", 1)
                glosses.append(f"{fields.split()[4].replace('_', ' ')}: {gloss.strip()}")
    return list(dict.fromkeys(glosses))


def package_descriptions() -> list[str]:
    """The one-line description of each package in this machine's apt lists, repeats included."""
    listing = subprocess.check_output(["apt-cache", "dumpavail"], encoding="utf-8")
    descriptions = re.findall(r"^Description(?:-en)?: (.+)$", listing, re.MULTILINE)
    if len(descriptions) < 20_000:
        raise SystemExit("apt has no package lists: run `apt-get update` first")
    return descriptions


def dictionary_phrases() -> list[str]:
    """The first three to six words of each line of the GCIDE dictionary, repeats included."""
    path = debian_file("dict-gcide", "usr/share/dictd/gcide.dict.dz")
    with gzip.open(path, "rt", encoding="latin-1") as lines:
        # Pronunciations stand between backslashes.
        words = (re.findall(r"[A-Za-z]+", re.sub(r"\\.*\\", "", line)) for line in lines)
        return [" ".join(line[:6]) for line in words if len(line) >= 3]


def fashion_images(part: str) -> NDArray[np.float32]:
    """The "train" or "t10k" images of Fashion-MNIST (Zalando Research), one row each."""
    name = f"usr/share/datasets/fashion-mnist/{part}-images-idx3-ubyte.gz"
    pixels = gzip.decompress(debian_file("dataset-fashion-mnist", name).read_bytes())
    return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)


def embed(texts: list[str], layers: list[str]) -> list[NDArray[np.float32]]:
    """The mean over each text's tokens of each named layer of MiniLM's int8 file."""
    import onnx
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = onnx.load(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    if FEED_FORWARD in layers:
        model.graph.output.add().name = FEED_FORWARD
    onnxruntime = onnx_runtime.load()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()

    tokens = {text: tokenizer.encode(text, padding=None).ids for text in dict.fromkeys(texts)}
    ordered = sorted(tokens, key=lambda text: len(tokens[text]))
    pooled = []
    with tqdm(total=len(ordered), desc="embedding", unit="text", mininterval=2) as bar:
        # Texts of one length share a batch, so nothing is padded.
        for length, group in itertools.groupby((tokens[text] for text in ordered), len):
            rows = np.array(list(group), np.int64)
            step = max(1, TOKENS_A_BATCH // length)
            for ids in np.split(rows, range(step, len(rows), step)):
                feed = {
                    "input_ids": ids,
                    "attention_mask": np.ones_like(ids),
                    "token_type_ids": np.zeros_like(ids),
                }
                pooled.append([layer.mean(axis=1) for layer in session.run(layers, feed)])
                bar.update(len(ids))
    row_of = {text: row for row, text in enumerate(ordered)}
    order = [row_of[text] for text in texts]
    return [np.concatenate(batches)[order] for batches in zip(*pooled, strict=True)]
