"""Label Studio's tasks.json, with the objects as predictions, and the labelling config.xml that fits them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from lxml import etree

from mmil.errors import InputError
from mmil.exports.files import new_file, write_json
from mmil.exports.findings import Findings, ImageFindings
from mmil.geometry.outlines import polygon_of
from mmil.images.painting import class_colour
from mmil.messages import log


def write(findings: Findings, folder: Path) -> None:
    tag = "PolygonLabels" if findings.options.get("polygons") else "RectangleLabels"
    with new_file(folder, "config.xml") as file:
        file.write(_config(findings, tag))
    address = _addresses(findings)
    with new_file(folder, "tasks.json") as file:
        write_json(file, (_task(found, address(found.image.path), findings, tag.lower()) for found in findings))


def _config(findings: Findings, tag: str) -> bytes:
    view = etree.Element("View")
    etree.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    labels = etree.SubElement(view, tag, name="label", toName="image")
    for c, name in enumerate(findings.classes):
        try:
            etree.SubElement(labels, "Label", value=name, background=f"#{bytes(class_colour(c)).hex()}")
        except ValueError as error:
            raise InputError(f"{findings.store.path}: XML cannot hold the class name {name!r}") from error
    return bytes(etree.tostring(view, pretty_print=True))


def _addresses(findings: Findings) -> Callable[[str], str]:
    """From an image's path to its address: below --image-url, or else among Label Studio's local files."""

    def absolute(path: str) -> str:
        return os.path.normpath(findings.root / path)

    top = Path(os.path.commonpath([findings.root, *{os.path.dirname(absolute(path)) for path in findings.places}]))
    if url := findings.options.get("image_url"):
        prefix = url.rstrip("/") + "/"
        if top != findings.root:
            log.warning(f"--image-url stands for {top}, the folder that holds all the images")
    else:  # a local storage must lie below the document root
        prefix = "/data/local-files/?d=" + quote(f"{top.name}/" if top.name else "")
        log.info(f"set LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={top.parent}, and add {top} as a local storage")
    return lambda path: prefix + quote(os.path.relpath(absolute(path), top))


def _task(found: ImageFindings, address: str, findings: Findings, kind: str) -> dict[str, Any]:
    score = float(found.objects.scores.max(initial=0))
    prediction = {"model_version": "mmil", "score": score, "result": list(_regions(found, findings.classes, kind))}
    return {
        "data": {"image": address, "path": found.image.path} | findings.mark(found.image.path),
        "predictions": [prediction],
    }


def _regions(found: ImageFindings, classes: list[str], kind: str) -> Iterator[dict[str, Any]]:
    objects, size = found.objects, found.image.size
    for row, box in enumerate(objects.boxes):
        points = polygon_of(objects.masks[row], box) if kind == "polygonlabels" else [box[:2], box[2:] - box[:2]]
        percent = (100 * np.divide(points, size)).round(4).tolist()
        if kind == "polygonlabels":
            value = {"points": percent, "closed": True}
        else:
            value = dict(zip(("x", "y", "width", "height", "rotation"), (*percent[0], *percent[1], 0), strict=True))
        yield {
            "id": f"object{row}",
            "type": kind,
            "from_name": "label",
            "to_name": "image",
            "original_width": size[0],
            "original_height": size[1],
            "image_rotation": 0,
            "score": float(objects.scores[row]),
            "value": value | {kind: [classes[objects.classes[row]]]},
        }
