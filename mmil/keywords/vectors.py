"""Word vectors of 128 dimensions and unit length. A word's vector depends on that word alone."""

import gzip
import hashlib
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.features.hub import locate
from mmil.features.scaling import unit

DIMENSION = 128
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PROJECTION = Path(__file__).with_name("projection.npz")  # made by scripts/learn_word_projection.py
_COMMONEST = 20_000  # of a file's words, from which a wider file's projection is learnt


def vector_settings(file: Path | None) -> dict[str, Any]:
    """What identifies the word vectors in a recipe: those of `file`, or else the text model's."""
    if file is None:
        found = locate(TEXT_MODEL, otherwise="; --word-vectors takes a file instead")
        return {"backbone": found.name, "revision": found.revision, "weights": found.digest()}
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    with file.open("rb") as opened:
        return {"backbone": str(file.resolve()), "file": hashlib.file_digest(opened, "sha256").hexdigest()[:32]}


class WordVectors:
    """Loads with the first word. A word that a file lacks gets zeros, and a compound the sum of its words."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings, self._loading = settings, threading.Lock()
        self._vector: Callable[[str], np.ndarray] | None = None

    def __call__(self, words: list[str]) -> np.ndarray:
        if not words:
            return np.zeros((0, DIMENSION), np.float16)
        with self._loading:
            if self._vector is None:
                self._vector = cache(self._from_file() if "file" in self._settings else self._from_model())
        vectors = np.array([self._vector(word) for word in words]).reshape(-1, DIMENSION)
        return unit(vectors).astype(np.float16)

    def _from_model(self) -> Callable[[str], np.ndarray]:
        embed = text_model(self._settings["revision"])
        with np.load(PROJECTION) as file:
            mean, axes = file["mean"].astype(np.float32), file["axes"].astype(np.float32)
        return lambda word: axes @ (embed(word) - mean)

    def _from_file(self) -> Callable[[str], np.ndarray]:
        path = Path(self._settings["backbone"])
        if vector_settings(path) != self._settings:
            raise InputError(f"{path}: has changed since the keywords were made; crawl and train again")
        table = read_vectors(path)
        sample = np.array([vector for vector, _ in zip(table.values(), range(_COMMONEST), strict=False)], np.float32)
        mean, axes = projection(sample) if sample.shape[1] > DIMENSION else (0, np.eye(DIMENSION, sample.shape[1]))
        return lambda word: sum(
            (axes @ (table[part] - mean) for part in word.split() if part in table), np.zeros(DIMENSION)
        )


def text_model(revision: str | None) -> Callable[[str], np.ndarray]:
    """The mean of the model's tokens for a word."""
    import torch
    from tokenizers import Tokenizer

    from mmil.features.backbones.transformers_models import load_pretrained

    found = locate(TEXT_MODEL, revision)
    model, tokenizer = load_pretrained(found), Tokenizer.from_file(str(found.folder / "tokenizer.json"))
    tokenizer.no_padding()

    @single_threaded_libraries()
    def embed(word: str) -> np.ndarray:
        return np.asarray(model(torch.tensor([tokenizer.encode(word).ids])).last_hidden_state[0].mean(dim=0))

    return embed


def projection(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the leading principal axes (128, D)."""
    mean = sample.mean(axis=0)
    axes = np.linalg.eigh((sample - mean).T.astype(float) @ (sample - mean))[1].T[::-1][:DIMENSION]
    return mean, axes * np.sign(axes.sum(axis=1, keepdims=True))


def read_vectors(path: Path) -> dict[str, np.ndarray]:
    """GloVe's text, or word2vec's text or binary (.bin), gzipped or not. Of a word's spellings the first counts."""
    table: dict[str, np.ndarray] = {}
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            for word, vector in (_binary if ".bin" in path.suffixes else _text)(file):
                if not np.isfinite(vector).all():
                    raise ValueError(f"the vector of {word!r} is not finite")
                if word.isalpha():
                    table.setdefault(word.lower(), vector)
        if len({len(vector) for vector in table.values()}) != 1:
            raise ValueError("its vectors differ in length" if table else "it has no words")
    except (ValueError, EOFError, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: not a word2vec or GloVe file ({str(error)[:80]})") from error
    return table


def _text(file: IO[bytes] | gzip.GzipFile) -> Iterator[tuple[str, np.ndarray]]:
    width = 0
    for line in file:
        fields = line.split()
        if len(fields) > 2:  # word2vec's first line has two, and GloVe has a few words with spaces
            width = width or len(fields) - 1
            if len(fields) <= width:
                raise ValueError("its vectors differ in length")
            yield b" ".join(fields[:-width]).decode("utf-8-sig", "replace"), np.array(fields[-width:], np.float32)


def _binary(file: IO[bytes] | gzip.GzipFile) -> Iterator[tuple[str, np.ndarray]]:
    count, width = map(int, file.readline().split())
    for _ in range(count):
        word = bytearray()
        while (letter := file.read(1)) != b" ":
            if not letter:
                raise ValueError("it is cut short")
            word += letter
        yield word.strip().decode(errors="replace"), np.frombuffer(file.read(4 * width), "<f4")
