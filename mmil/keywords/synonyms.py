"""Tell whether two nouns can name one and the same object."""

from collections.abc import Sequence

import numpy as np

from mmil.keywords.compounds import WHOLES
from mmil.keywords.unseen import SCENERY

# Cosines of two nouns' looks. Scenery is spread over many objects, so it is less like any one.
_LOOKS_THE_SAME, _LOOKS_ALIKE, _SCENERY_LOOKS_ALIKE = 0.9, 0.5, 0.3
_RELATED = 0.55  # times the cosine of their word vectors, added to that: a "tv" may well look like a "computer"
_LEAST_COSINE = 0.7  # of word vectors: below it lie words that merely go together, such as "train" and "track"
_LEAST_COSINE_OF_LOOKALIKES = 0.55  # "jet" and "airplane" are no nearer than "cat" and "dog", but look the same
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
    scenery = _are_scenery(words)  # a "train track" is no train
    return np.asarray(related | ((vectors @ vectors[other] >= _LEAST_COSINE) & (scenery == scenery[other])))


def _are_scenery(words: Sequence[str]) -> np.ndarray:
    return np.array([word.rpartition(" ")[2] in SCENERY for word in words])


def _kind(word: str) -> str:
    return word if word in WHOLES else word.rpartition(" ")[2]


def companions(words: Sequence[str], vectors: np.ndarray, bags: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """(W,) bool: the nouns that find another noun's objects, as "track" finds trains, and "camera" cats.

    Of two nouns that look alike and are no synonyms, the object is that of the one in more `bags` (W,), except that
    scenery comes last. People go with so many things that they take none. A noun stays all the same if it is a synonym
    of the one that it looks most like, among those that stay. looks: (W, D), of unit length.
    """
    scenery, alike, near = _are_scenery(words), looks @ looks.T, vectors.astype(np.float32) @ vectors.T
    same = np.array([are_synonyms(words, vectors, word) for word in range(len(words))])
    same |= (alike >= _LOOKS_THE_SAME) & (near >= _LEAST_COSINE_OF_LOOKALIKES) & ~scenery[:, None]
    rivals = (
        alike >= np.where(scenery[:, None] & ~scenery, _SCENERY_LOOKS_ALIKE, _LOOKS_ALIKE + _RELATED * near)
    ) & ~same
    owners, found = list[int](), np.zeros(len(words), bool)
    for word in np.lexsort((-bags, scenery)).tolist():
        found[word] = rivals[word, owners].any()
        owners += [] if found[word] or words[word] in PEOPLE else [word]
    nearest = np.where(found, -np.inf, alike).argmax(axis=1)
    return np.asarray(found & ~same[np.arange(len(words)), nearest])
