"""Small copies of the images, as many and as large as the page has room for."""

from contextlib import closing
from math import sqrt

import numpy as np

from mmil.compute.threads import in_order
from mmil.data.catalog import Image
from mmil.messages import progress
from mmil.reports import drawing
from mmil.reports.sections.materials import Materials
from mmil.stores.reading import Store

_SMALLEST, _LARGEST = 176, 512  # pixels on the longer side
_LARGE_ONES = 48  # the first, which are the worst mistakes
_BYTES_A_PIXEL = 0.17  # of a photograph as base64, for each pixel of a square on its longer side


def thumbnails(wanted: list[tuple[Store, Image]], room: int, materials: Materials) -> dict[str, tuple[str, bool]]:
    """By digest: the picture's address, and whether a browser would show the original file as mmil read it.

    The first are made first, until they fill `room` bytes. A file that is gone or has changed has no address.
    """
    wanted = list({image.digest: (store, image) for store, image in wanted}.values())
    side = int(np.clip(sqrt(room / _BYTES_A_PIXEL / (len(wanted) + 4 * _LARGE_ONES)), _SMALLEST, _LARGEST))

    def thumbnail(number: int) -> tuple[str, bool]:
        if not (picture := materials.picture(*wanted[number])):
            return "", False
        return drawing.thumbnail(picture, _LARGEST if number < _LARGE_ONES else side), picture.is_everyday

    made = {}
    with closing(in_order(thumbnail, range(len(wanted)), materials.jobs)) as each:
        for found, (_, image) in zip(progress(each, len(wanted), "drawing", "images"), wanted, strict=True):
            if (room := room - len(found[0])) < 0:
                break
            made[image.digest] = found
    return made
