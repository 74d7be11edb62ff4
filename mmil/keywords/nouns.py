"""The nouns of English text, as lemmas. TextBlob's bundled lexicon tags, and simplemma lemmatises."""

import re
import threading
import warnings
from functools import cache, lru_cache
from typing import Any, NamedTuple

MAX_CHARACTERS = 10_000  # of one text
_WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?|\d+\w*|[.,;:!?|()\n]")
_ADDRESS = re.compile(r"\S+://\S+|www\.\S+|\S+@\S+|\.(?:jpe?g|png|gif|webp)\b", re.IGNORECASE)
_ARTICLES = ("a", "an", "the", "his", "its", "their", "my", "your", "our", "another", "each")
_NO_NOUNS = {
    "someone",
    "something",
    "anything",
    "everything",
    "nothing",
    "everyone",
    "one",
    "other",
    "front",
    "close",
    "img",
}
_ENGLISH = {"the", "and", "of", "with", "is", "are", "at", "on", "to", "for", "from", "near", "by"}
_FOREIGN = {  # particles that English texts borrow, so that the lexicon knows them
    *("le", "la", "les", "un", "une", "dans", "sur", "avec", "du", "des", "et", "el", "los", "las", "una", "con", "en"),
    *("de", "del", "il", "di", "um", "uma", "der", "das", "ein", "eine", "und", "auf", "mit", "im", "het", "een"),
}
_loading = threading.Lock()


class Noun(NamedTuple):
    lemma: str
    proper: bool


@cache
def _tagger() -> Any:
    from textblob.en import lexicon, parser

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        len(lexicon)  # it loads on first use, and not safely from two threads
    return parser


@lru_cache(maxsize=100_000)
def nouns_of(text: str) -> tuple[Noun, ...] | None:
    """Each distinct noun, in order; None if the text is plainly not English.

    >>> [noun.lemma for noun in nouns_of("Two geese are riding on the buses near a monitor.")]
    ['goose', 'bus', 'monitor']
    """
    tokens = _WORD.findall(_ADDRESS.sub(" ", text[:MAX_CHARACTERS]))
    tokens = [re.sub(r"['\u2019]s$", "", token) for token in tokens]
    with _loading:
        tagger = _tagger()
        if _is_foreign([token for token in tokens if token.isalpha()], tagger.lexicon):
            return None
    found: dict[str, Noun] = {}
    # The lexicon gives each spelling its commonest tag, and takes most capitalised words for names.
    tagged = [*tagger.find_tags([token.lower() for token in tokens]), (".", ".")]
    for i, token in enumerate(tokens):
        word, tag = tagged[i]
        if len(word) < 2 or not word.isalpha() or not word.isascii() or not _is_noun(tag, tagged[i - 1], tagged[i + 1]):
            continue
        named = word not in tagger.lexicon and (token[0].isupper() or word.title() in tagger.lexicon)
        lemma = word if named or tag == "NN" else lemma_of(word)
        if lemma not in _NO_NOUNS:
            found.setdefault(lemma, Noun(lemma, named and tagger.lexicon.get(word.upper()) != "NN"))
    return tuple(found.values())


def lemma_of(word: str) -> str:
    """An English word's dictionary form, in lower case."""
    import simplemma

    return simplemma.lemmatize(word, "en").lower()


def _is_noun(tag: str, before: tuple[str, str], after: tuple[str, str]) -> bool:
    """Correct the lexicon by the neighbours."""
    if tag in ("VB", "VBP", "VBZ"):  # "a monitor", "the tracks", "TV monitor", or an item in a list
        listed = before[0] in ".,;" and after[0] in ".,;"
        return before[0] in _ARTICLES or listed or (tag != "VBZ" and before[1] in ("JJ", "NN") and after[1] != "DT")
    if tag == "NNS" and before[1] == "NN" and after[1] in ("DT", "PRP$"):  # "man rides a bike"
        return False
    return tag.startswith("NN")


def _is_foreign(words: list[str], lexicon: Any) -> bool:
    """It is in another script, or has only foreign particles, or most of its words, names apart, are unknown."""
    import simplemma

    letters = "".join(words)
    if sum(map(str.isascii, letters)) < len(letters) / 2:
        return True
    lower = [word.lower() for word in words]
    if sum(word in _FOREIGN for word in lower) >= 2 and _ENGLISH.isdisjoint(lower):
        return True
    known = [word.lower() in lexicon or (word.islower() and simplemma.is_known(word, "en")) for word in words]
    unknown = sum(not is_known and word.islower() for word, is_known in zip(words, known, strict=True))
    return unknown >= 2 and sum(known) < 0.6 * len(words)
