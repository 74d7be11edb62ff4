"""`mmil crawl-keywords`"""

from pathlib import Path
from typing import Annotated, Unpack

import numpy as np

from mmil.compute.digests import digest_of
from mmil.engine.per_bag import each_bag, still_to_do, write_store
from mmil.engine.sharding import sharded
from mmil.errors import some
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
from mmil.sources.keyword_options import NEIGHBOURS, KeywordOptions, KeywordSource, read_vocabulary
from mmil.sources.keywords import Keywords, crawled, search_settings
from mmil.stores.contents import Arrays, Header, Item
from mmil.stores.reading import Store
from mmil.web.names import KEYS

VERSION = 2  # raise it with any change to the nouns or their weights


@stage
def crawl_keywords(
    data: Annotated[Path, Help("Images, as for `propose`, or a store of their features.", metavar="DATA|STORE")],
    out: Out,
    *,
    neighbours: Annotated[int, Help("Similar images whose text is read.", least=1, most=1000)] = NEIGHBOURS,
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
    words = _vocabulary_with_lemmas(vocabulary) if vocabulary else None
    source, hardware = KeywordSource(options), Hardware(device, precision)
    with open_data(data, options, negative_label, "features", "regions", shard_ok=True) as whole:
        source.check(data, whole.catalog, neighbours)
        if isinstance(whole, Store):
            whole.leave_out("instances/features", "instances/boxes", "regions/boxes", "regions/image")
        images = sharded(whole, shard)
        settings = {
            "search": search_settings(images.header.recipe, source.corpus) if source.corpus else None,
            **({"service": source.service} if source.service else {}),
            "neighbours": neighbours,
            "keywords": keywords,
            "vocabulary": digest_of(" ".join(words).encode()) if words else None,
            "vectors": vector_settings(word_vectors),
            "version": VERSION,
        }
        if dry_run and not source.service:
            return _planned_calls(out, len(images.catalog.bags), 0, source)
        with crawled(images, settings, set(words) if words else None, source, hardware, jobs) as found:
            learnt = {"vocabulary/word": np.array(words, object)} if words else {}
            header = Header("keywords", {"crawl-keywords": found.header.recipe["crawl-keywords"]}, learnt)
            kept = Derived(found, header, _as_instances)
            if dry_run:
                return _planned_calls(
                    out, len(images.catalog.bags), _uncached_images(found, still_to_do(kept, out, jobs), jobs), source
                )
            write_store(kept, out, [source.corpus, source.index, vocabulary, word_vectors], jobs, named=True)
    _report_gaps(out)
    return out


def _uncached_images(found: Keywords, indices: list[int], jobs: int | None) -> int:
    """How many distinct, readable images of these bags have no reply in the cache."""
    from mmil.sources.web import WebSearch

    assert isinstance(found.texts, WebSearch)
    images = (image for _, item in each_bag(found.images, indices, jobs, "counting") for image in item.bag.images)
    return len({image.digest for image in images if not found.texts.is_cached(image)})


def _planned_calls(out: Path, bags: int, uncached: int, source: KeywordSource) -> dict[str, int]:
    calls = uncached if source.max_calls is None else min(uncached, source.max_calls)
    paid = calls if source.service in KEYS else 0
    capped = f", leaving {count(uncached - calls, 'image')} for later" if calls < uncached else ""
    log.info(f"{out}: would take {count(paid, 'paid call')} for {count(bags, 'bag')}{capped}; nothing was sent")
    return {"bags": bags, "calls": calls, "paid_calls": paid}


def _vocabulary_with_lemmas(path: Path) -> list[str]:
    words = read_vocabulary(path)
    if odd := sorted(word for word in words if not word.replace(" ", "").isalpha()):
        log.warning(f"{path}: keywords are made of letters, so none will match {some(odd)}")
    return sorted(words | {lemma_of(word) for word in words})


def _as_instances(item: Item) -> Arrays:
    kept = {name: rows for name, rows in item.rows.items() if name.startswith(("keywords/", "bags/"))}
    return {name.replace("keywords/", "instances/"): rows for name, rows in kept.items()}


def _report_gaps(out: Path) -> None:
    with Store(out, shard_ok=True) as store:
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
