"""`mmil crawl-keywords`"""

from pathlib import Path
from typing import Annotated, Unpack

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.tables import read_text
from mmil.engine.per_bag import each_bag, still_to_do, write_store
from mmil.engine.sharding import sharded
from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.keywords.nouns import lemma_of
from mmil.keywords.vectors import vector_settings
from mmil.messages import count, log
from mmil.options import (
    Device,
    Help,
    Jobs,
    NegativeLabel,
    Out,
    Precision,
    ShardOption,
    stage,
)
from mmil.sources.derived import Derived
from mmil.sources.files import open_data
from mmil.sources.keyword_options import KeywordOptions, KeywordSource
from mmil.sources.keywords import Keywords, crawled, search_settings
from mmil.stores.contents import Arrays, Header, Item
from mmil.stores.reading import Store
from mmil.web.names import KEYS

VERSION = 1  # raise it with any change to the nouns or their weights


@stage
def crawl_keywords(
    data: Annotated[Path, Help("Images, as for `propose`, or a store of their features.", metavar="DATA|STORE")],
    out: Out,
    *,
    neighbours: Annotated[int, Help("Similar images whose text is read.", least=1, most=1000)] = 40,
    keywords: Annotated[int, Help("Most keywords of an image.", least=1, most=1000)] = 30,
    vocabulary: Annotated[Path | None, Help("Keep only the nouns in this file, one a line.")] = None,
    word_vectors: Annotated[Path | None, Help("A word2vec or GloVe file. Default: a small text model.")] = None,
    dry_run: Annotated[bool, Help("Only say how many paid calls it would make.")] = False,
    negative_label: NegativeLabel = None,
    device: Device = "auto",
    precision: Precision = "auto",
    shard: ShardOption = None,
    jobs: Jobs = None,
    **options: Unpack[KeywordOptions],
) -> Path | dict[str, int]:
    """Gather weighted nouns for each image, from the text of similar images or from its own captions.

    Example: mmil crawl-keywords features.h5 --source captions.csv -o keywords.h5
    """
    words = _read_vocabulary(vocabulary) if vocabulary else None
    where, hardware = KeywordSource(options), Hardware(device, precision)
    with open_data(data, options, negative_label, "features", "regions") as whole:
        if not all(bag.images for bag in whole.catalog.bags):
            raise InputError(f"{data}: its bags have no images, so they have no keywords")
        captioned = whole.catalog.shard or any(image.captions for bag in whole.catalog.bags for image in bag.images)
        if where.source is None and not captioned:
            raise InputError(f"{data}: its images have no captions; add a caption column, or name a --source")
        if isinstance(whole, Store):
            whole.leave_out("instances/features", "instances/boxes", "regions/boxes", "regions/image")
        images = sharded(whole, shard)
        settings = {
            "search": search_settings(images.header.recipe, where.corpus) if where.corpus else None,
            **({"service": where.service} if where.service else {}),
            "neighbours": neighbours,
            "keywords": keywords,
            "vocabulary": digest_of(" ".join(words).encode()) if words else None,
            "vectors": vector_settings(word_vectors),
            "version": VERSION,
        }
        if dry_run and not where.service:
            return _planned(out, len(images.catalog.bags), 0, where)
        with crawled(images, settings, set(words) if words else None, where, hardware, jobs) as found:
            learnt = {"vocabulary/word": np.array(words, object)} if words else {}
            header = Header("keywords", {"crawl-keywords": found.header.recipe["crawl-keywords"]}, learnt)
            kept = Derived(found, header, _as_instances)
            if dry_run:
                return _planned(
                    out, len(images.catalog.bags), _unasked(found, still_to_do(kept, out, jobs), jobs), where
                )
            write_store(kept, out, [where.corpus, where.index, vocabulary, word_vectors], jobs, named=True)
    _report_gaps(out)
    return out


def _unasked(found: Keywords, indices: list[int], jobs: int | None) -> int:
    """How many distinct, readable images of these bags have no reply in the cache."""
    from mmil.sources.web import WebSearch

    assert isinstance(found.texts, WebSearch)
    images = (image for _, item in each_bag(found.images, indices, jobs, "counting") for image in item.bag.images)
    return len({image.digest for image in images if not found.texts.is_cached(image)})


def _planned(out: Path, bags: int, unasked: int, where: KeywordSource) -> dict[str, int]:
    calls = unasked if where.max_calls is None else min(unasked, where.max_calls)
    paid = calls if where.service in KEYS else 0
    capped = f", leaving {count(unasked - calls, 'image')} for later" if calls < unasked else ""
    log.info(f"{out}: would take {count(paid, 'paid call')} for {count(bags, 'bag')}{capped}; nothing was sent")
    return {"bags": bags, "calls": calls, "paid_calls": paid}


def _read_vocabulary(path: Path) -> list[str]:
    words = {line.strip(' \t",;').lower() for line in read_text(path).splitlines()} - {""}
    if phrases := sorted(word for word in words if not word.isalpha()):
        log.warning(f"{path}: keywords are single words, so none will match {some(phrases)}")
    if not words - {*phrases}:
        raise InputError(f"{path}: has no words; give one noun a line")
    return sorted(words | {lemma_of(word) for word in words})


def _as_instances(item: Item) -> Arrays:
    kept = {name: rows for name, rows in item.rows.items() if name.startswith(("keywords/", "bags/"))}
    return {name.replace("keywords/", "instances/"): rows for name, rows in kept.items()}


def _report_gaps(out: Path) -> None:
    with Store(out) as store:
        if not len(names := store.array("bags/name")):
            return
        gaps = {
            "left out text that is not English for": store.array("bags/foreign_texts") > 0,
            "no keywords for": np.diff(store.offsets["instances"]) == 0,
            "no page could be read, so the next run will try again, for": sorted(store.provisional()),
        }
        causes = "; `mmil dump --table skipped` says why" if "bags/cause" in store.shapes() else ""
    for gap, which in gaps.items():
        if bags := names[which].tolist():
            log.warning(f"{out}: {gap} {count(len(bags), 'bag')} ({some(bags)}){causes * gap.startswith('no')}")
