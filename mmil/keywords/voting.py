"""Weigh the nouns of the texts that a source found for an image."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mmil.keywords.compounds import COMPOUNDS
from mmil.keywords.nouns import nouns_of


class Passage(NamedTuple):
    """A piece of text about an image, and how much its nouns count."""

    text: str
    weight: float
    document: str  # the page or caption file that it is from


class Match(NamedTuple):
    """An image like the query, with its text. The weights of a query's matches sum to 1."""

    weight: float
    passages: Sequence[Passage]


class SearchResult(NamedTuple):
    """What a source found for a bag. Only the web, where pages fail, has more to say than the matches."""

    matches: Sequence[Match]
    cause: str = ""  # what to tell the user if no keyword comes of them
    unfinished: bool = False  # some page failed that may work another time
    provisional: bool = False  # and no page could be read


class Keyword(NamedTuple):
    word: str
    weight: float
    proper: bool
    documents: list[str]


def vote(
    matches: Sequence[Match], vocabulary: Collection[str] | None, limit: int, compounds: frozenset[str] = COMPOUNDS
) -> tuple[list[Keyword], int]:
    """The best keywords, and how many passages were left out as not English.

    A match gives a noun its own weight times the root of the share of its text's weight that has the noun.
    """
    weights: dict[str, float] = defaultdict(float)
    documents: dict[str, dict[str, None]] = defaultdict(dict)
    common, foreign = set(), 0
    for match in matches:
        each = ((passage, nouns_of(passage.text, compounds)) for passage in match.passages)
        english = [(passage, nouns) for passage, nouns in each if nouns is not None]
        foreign += len(match.passages) - len(english)
        shares: dict[str, float] = defaultdict(float)
        whole = sum(passage.weight for passage, _ in english)
        for passage, nouns in english:
            for word, proper in nouns:
                shares[word] += passage.weight / whole
                documents[word][passage.document] = None
                common |= set() if proper else {word}
        for word, share in shares.items():
            weights[word] += match.weight * share**0.5
    best = sorted(
        (word for word in weights if vocabulary is None or word in vocabulary), key=lambda word: -weights[word]
    )
    return [Keyword(word, weights[word], word not in common, list(documents[word])) for word in best[:limit]], foreign
