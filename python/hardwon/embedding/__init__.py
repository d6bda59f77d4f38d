"""Turns text into vectors: the default model, custom embedders and their cache."""

from hardwon.embedding.embedder import Embedder, load_embedder
from hardwon.embedding.minilm import MiniLM

__all__ = ["Embedder", "MiniLM", "load_embedder"]
