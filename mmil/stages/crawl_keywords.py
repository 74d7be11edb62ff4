"""`mmil crawl-keywords`"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.data.catalog import digest_of
from mmil.data.tables import read_text
from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import BACKBONE, backbone_settings, has_tokens
from mmil.keywords.nouns import lemma_of
from mmil.keywords.vectors import vector_settings
from mmil.messages import count, log
from mmil.stages.keyword_sources import Where, crawled
from mmil.stages.parameters import (
    Columns,
    Device,
    Help,
    Index,
    Jobs,
    KeywordSource,
    NegativeLabel,
    Out,
    Precision,
    stage,
)
from mmil.stages.per_bag import write_store
from mmil.stages.sources import Derived, open_data
from mmil.stores.contents import Arrays, Item, Source
from mmil.stores.reading import Store, is_hdf5

VERSION = 1  # raise it with any change to the nouns or their weights


@stage
def crawl_keywords(
    data: Annotated[Path, Help("Images, as for `propose`, or a store of their features.", metavar="DATA|STORE")],
    out: Out,
    *,
    source: KeywordSource = None,
    index: Index = None,
    neighbours: Annotated[int, Help("Similar images whose text is read.", least=1, most=1000)] = 40,
    keywords: Annotated[int, Help("Most keywords of an image.", least=1, most=1000)] = 30,
    vocabulary: Annotated[Path | None, Help("Keep only the nouns in this file, one a line.")] = None,
    word_vectors: Annotated[Path | None, Help("A word2vec or GloVe file. Default: a small text model.")] = None,
    columns: Columns = None,
    negative_label: NegativeLabel = None,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
) -> Path:
    """Gather weighted nouns for each image, from the text of similar images or from its own captions.

    Example: mmil crawl-keywords features.h5 --source captions.csv -o keywords.h5
    """
    words = _read_vocabulary(vocabulary) if vocabulary else None
    with open_data(data, negative_label, "features", "regions") as images:
        if not all(bag.images for bag in images.catalog.bags):
            raise InputError(f"{data}: its bags have no images, so they have no keywords")
        if source is None and not any(image.captions for bag in images.catalog.bags for image in bag.images):
            raise InputError(f"{data}: its images have no captions; add a caption column, or name a --source")
        settings = {
            "search": _search_settings(images, Path(source)) if source else None,
            "neighbours": neighbours,
            "keywords": keywords,
            "vocabulary": digest_of(" ".join(words).encode()) if words else None,
            "vectors": vector_settings(word_vectors),
            "version": VERSION,
        }
        where, hardware = Where(source, index), Hardware(device, precision)
        with crawled(images, settings, set(words) if words else None, where, hardware, jobs) as found:
            found.header.learnt |= {"vocabulary/word": np.array(words, object)} if words else {}
            inputs = [Path(source) if source else None, index, vocabulary, word_vectors]
            write_store(Derived(found, found.header, _as_instances), out, inputs, jobs)
    _report_gaps(out)
    return out


def _read_vocabulary(path: Path) -> list[str]:
    words = {line.strip(' \t",;').lower() for line in read_text(path).splitlines()} - {""}
    if phrases := sorted(word for word in words if not word.isalpha()):
        log.warning(f"{path}: keywords are single words, so none will match {some(phrases)}")
    if not words - {*phrases}:
        raise InputError(f"{path}: has no words; give one noun a line")
    return sorted(words | {lemma_of(word) for word in words})


def _search_settings(images: Source, source: Path) -> dict[str, Any]:
    """An index's own backbone, else that of the features, else the default."""
    if is_hdf5(source):
        with Store(source, "corpus") as index:
            return index.recipe["extract"]
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    recipe = images.header.recipe
    return recipe["extract"] if has_tokens(recipe) else backbone_settings(BACKBONE, None, 1, crop=False)


def _as_instances(item: Item) -> Arrays:
    kept = {name: rows for name, rows in item.rows.items() if name.startswith(("keywords/", "bags/"))}
    return {name.replace("keywords/", "instances/"): rows for name, rows in kept.items()}


def _report_gaps(out: Path) -> None:
    with Store(out) as store:
        names = store.array("bags/name")
        if len(foreign := names[store.array("bags/foreign_texts") > 0]):
            log.warning(
                f"{out}: left out text that is not English for {count(len(foreign), 'bag')} ({some(foreign.tolist())})"
            )
        if len(empty := names[np.diff(store.offsets["instances"]) == 0]):
            log.warning(f"{out}: no keywords for {count(len(empty), 'bag')} ({some(empty.tolist())})")
