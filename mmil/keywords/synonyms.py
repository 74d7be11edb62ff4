"""Tell whether two nouns can name one and the same object."""

from collections.abc import Sequence

import numpy as np

from mmil.keywords.compounds import WHOLES
from mmil.keywords.unseen import SCENERY

_LOOKS_ALIKE = 0.68  # the cosine of the weights of two nouns' maps
_LEAST_COSINE = 0.7  # below it lie words that merely go together, such as "train" and "track"
# Word vectors hold these far apart. The list is model-written.
_PEOPLE = """
adult baby bicyclist biker boy child couple cyclist driver gentleman girl guy infant jockey kid lady man people person
player rider teenager toddler woman worker
"""
PEOPLE = frozenset(_PEOPLE.split())


def are_synonyms(words: Sequence[str], vectors: np.ndarray, other: int) -> np.ndarray:
    """(W,) bool: those that mean much what word `other` does, or are a kind of it, or it of them. vectors: (W, D)."""
    name, vectors = words[other], vectors.astype(np.float32)
    related = [name in (word, _kind(word)) or word == _kind(name) or {word, name} <= PEOPLE for word in words]
    return np.array(related) | (vectors @ vectors[other] >= _LEAST_COSINE)


def _kind(word: str) -> str:
    return word if word in WHOLES else word.rpartition(" ")[2]


def companions(words: Sequence[str], vectors: np.ndarray, bags: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """(W,) bool: the nouns that find another noun's objects, as "track" finds trains, and "camera" cats.

    Of two nouns that look alike and are no synonyms, the object is that of the one in more `bags` (W,), except that
    scenery comes last. People go with so many things that they take none. looks: (W, D), of unit length.
    """
    scenery = np.array([word.rpartition(" ")[2] in SCENERY for word in words])
    owners, found = list[int](), np.zeros(len(words), bool)
    for word in np.lexsort((-bags, scenery)).tolist():
        rivals = (looks @ looks[word] >= _LOOKS_ALIKE) & ~are_synonyms(words, vectors, word)
        found[word] = rivals[owners].any()
        owners += [] if found[word] or words[word] in PEOPLE else [word]
    return found
