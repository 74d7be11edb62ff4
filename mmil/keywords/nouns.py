"""The nouns of English text, as lemmas. TextBlob's bundled lexicon tags, and simplemma lemmatises."""

import re
import threading
import warnings
from functools import cache, lru_cache
from typing import Any, NamedTuple

from mmil.keywords.compounds import COMPOUNDS, WHOLES

MAX_CHARACTERS = 10_000  # of one text
_LONGEST = 4  # words of a compound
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
def nouns_of(text: str, compounds: frozenset[str] = COMPOUNDS) -> tuple[Noun, ...] | None:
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
    end = 0  # of the last compound
    for i, token in enumerate(tokens):
        word, tag = tagged[i]
        if i < end:
            continue
        if compound := _compound_at([word for word, _ in tagged[i : i + _LONGEST]], compounds):
            end = i + len(compound.split())
            for lemma in (compound,) if compound in WHOLES else (compound, compound.split()[-1]):
                found.setdefault(lemma, Noun(lemma, False))
            continue
        if len(word) < 2 or not word.isalpha() or not word.isascii() or not _is_noun(tag, tagged[i - 1], tagged[i + 1]):
            continue
        named = word not in tagger.lexicon and (token[0].isupper() or word.title() in tagger.lexicon)
        lemma = word if named or tag == "NN" else lemma_of(word)
        if lemma not in _NO_NOUNS:
            found.setdefault(lemma, Noun(lemma, named and tagger.lexicon.get(word.upper()) != "NN"))
    return tuple(found.values())


def _compound_at(words: list[str], compounds: frozenset[str]) -> str | None:
    """The longest that these words begin with, in the singular or the plural."""
    starts = (" ".join(words[:length]) for length in range(len(words), 1, -1) if words[0] in _first_words(compounds))
    return next((form for start in starts for form in (lemma_of(start), start) if form in compounds), None)


@cache
def _first_words(compounds: frozenset[str]) -> set[str]:
    return {compound.split()[0] for compound in compounds}


def lemma_of(word: str) -> str:
    """The dictionary form of an English word, or of a compound's last word, in lower case."""
    import simplemma

    before, space, last = word.rpartition(" ")
    return (before + space + simplemma.lemmatize(last or word, "en")).lower()


def spelling_of(name: str) -> str:
    """What "Dining_Table", "diningtable" and "dining table" have in common."""
    return re.sub(r"[\s_-]", "", name.lower())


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
