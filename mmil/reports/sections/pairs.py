"""Pairs grouped by keyword, as in Figure 8 of the DMIL paper."""

from collections import Counter
from typing import Any

import numpy as np

from mmil.reports import drawing
from mmil.reports.sections.materials import Materials
from mmil.stores.reading import Store

_WORDS, _PATCHES = 50, 8


def pairs_section(store: Store, materials: Materials) -> list[dict[str, Any]]:
    """The words that are most often an image's best."""
    words, scores, boxes, images = (store.array(f"instances/{name}") for name in ("word", "score", "boxes", "image"))
    offsets = store.offsets["instances"]
    owner = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    groups = []
    for word, tops in Counter(words[offsets[:-1][np.diff(offsets) > 0]]).most_common(_WORDS):
        rows = np.flatnonzero(words == word)
        photos = []
        for row in rows[np.argsort(-scores[rows], kind="stable")][:_PATCHES]:
            image = store.catalog.bags[owner[row]].images[images[row]]
            if picture := materials.picture(store, image):
                photos.append(
                    drawing.patch(picture, boxes[row], 140)._replace(note=f"{scores[row]:.2f} · {image.path}")
                )
        groups.append({"name": word, "tops": tops, "photos": photos})
    return groups
