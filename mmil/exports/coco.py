"""COCO JSON: a whole data set, or the bare list of results. Ids are the user's own where the input had any."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from mmil.errors import InputError
from mmil.exports.findings import Findings
from mmil.geometry.boxes import Size
from mmil.geometry.masks import stretch_mask

START = b'{"info": {"description": "Boxes predicted by mmil"'
RESULTS_START = b'[\n{"predicted_by": "mmil"'

_Ids = dict[str, int | str]


def data_set(findings: Findings) -> dict[str, Any]:
    image_ids, category_ids = _ids(findings)
    return {
        "info": {"description": "Boxes predicted by mmil"},
        "licenses": [],
        "images": (
            {"id": image_ids[image.path], "file_name": image.path, "width": image.size[0], "height": image.size[1]}
            | findings.mark(image.path)
            for image in findings.images()
        ),
        "categories": [{"id": id, "name": name, "supercategory": ""} for name, id in category_ids.items()],
        "annotations": _annotations(findings, image_ids, category_ids),
    }


def results(findings: Findings) -> Iterator[dict[str, Any]]:
    if any(image.coco_id is None for image in findings.images()):
        raise InputError(f"{findings.store.path}: its images came from no COCO file, so they have no ids; use coco")
    annotations = _annotations(findings, *_ids(findings))
    if not (first := next(annotations, None)):
        raise InputError(f"{findings.store.path}: no object is chosen, and COCO's tools need one; lower --least-score")
    return ({"predicted_by": "mmil"} | each for each in chain([first], annotations))


def _ids(findings: Findings) -> tuple[_Ids, _Ids]:
    own = {image.path: image.coco_id for image in findings.images() if image.coco_id is not None}
    return _numbered(findings.places, own), _numbered(findings.classes, findings.catalog.category_ids)


def _numbered(names: Iterable[str], own: Mapping[str, int | str]) -> _Ids:
    """Each name's own id, or else a number above all of those."""
    fresh = count(1 + max((int(id) for id in own.values() if str(id).isdecimal()), default=0))
    return {name: own[name] if name in own else next(fresh) for name in names}


def _annotations(findings: Findings, image_ids: _Ids, category_ids: _Ids) -> Iterator[dict[str, Any]]:
    numbers = count(1)
    for image, objects, _, _ in findings:
        for c, score, box, mask in zip(objects.classes, objects.scores, objects.boxes, objects.masks, strict=True):
            x0, y0, x1, y1 = box.tolist()
            runs = _runs(stretch_mask(mask, box), x0, y0, image.size) if findings.has_masks else None
            yield {
                "id": next(numbers),
                "image_id": image_ids[image.path],
                "category_id": category_ids[findings.classes[c]],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": sum(runs[1::2]) if runs else (x1 - x0) * (y1 - y0),
                "iscrowd": 0,
                "segmentation": {"size": [*image.size[::-1]], "counts": _compressed(runs)} if runs else [],
                "score": float(score),
            }


def _runs(pixels: np.ndarray, left: int, top: int, size: Size) -> list[int]:
    """Run lengths down the columns of the whole image, background first, from the pixels of one box alone."""
    x, y = np.nonzero(np.diff(pixels.T, axis=1, prepend=False, append=False))
    changes, times = np.unique((x + left) * size[1] + y + top, return_counts=True)
    changes = changes[(times == 1) & (changes < size[0] * size[1])]  # twice: a run goes on in the next column
    runs: list[int] = np.diff(changes, prepend=0, append=size[0] * size[1]).tolist()
    return runs


def _compressed(runs: list[int]) -> str:
    """COCO's text: signed numbers in 5-bit digits, each after the third less the last but one."""
    text = bytearray()
    for number, value in enumerate(runs):
        value, more = value - (runs[number - 2] if number > 2 else 0), True
        while more:
            value, digit = divmod(value, 32)
            more = value != (-1 if digit & 16 else 0)
            text.append(48 + digit + 32 * more)
    return text.decode()
