"""A GeoJSON file for each slide, for QuPath: its tiles, with their scores and attention as measurements."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmil.errors import InputError, some
from mmil.exports.files import new_file, write_json
from mmil.exports.findings import Findings
from mmil.messages import log, progress
from mmil.stores.contents import Arrays
from mmil.stores.predictions import is_unfamiliar


def write(findings: Findings, folder: Path) -> None:
    store, names, unplaced = findings.store, findings.catalog.names, findings.passed_over
    if "tiles/boxes" not in store.shapes():
        raise InputError(f"{store.path}: holds no tiles; `mmil predict` gives them for imported slides with coords")
    unit = store.recipe["predict"].get("tile_unit")
    if unit == "mixed":
        raise InputError(f"{store.path}: some slides' tiles are in micrometres and some in pixels; import them apart")
    if unit and not findings.options.get("microns_per_pixel"):
        raise InputError(f"{store.path}: its tiles are in {unit}, but QuPath counts pixels; give --microns-per-pixel")
    for index in progress(range(len(names)), len(names), "export", "slides"):
        if (rows := store.rows(index))["tiles/boxes"].any():
            with new_file(folder, f"{names[index]}.geojson") as file:
                mark = {} if findings.unfamiliar is None else {"unfamiliar": is_unfamiliar(rows)}
                write_json(file, {"type": "FeatureCollection", **mark, "features": _tiles(rows, findings)})
        else:
            unplaced.append(names[index])
    if unplaced:
        log.warning(f"{store.path}: no file for {some(unplaced, 20)}, whose tiles have no coords")


def _tiles(rows: Arrays, findings: Findings) -> Iterator[dict[str, Any]]:
    columns = {"score": rows["tiles/scores"]}
    if "tiles/attention" in rows:
        columns["attention"] = rows["tiles/attention"]
    names = [f"{what}:{name}" for what in columns for name in findings.classes]
    boxes = (rows["tiles/boxes"] / (findings.options.get("microns_per_pixel") or 1)).round(2)
    for box, values in zip(boxes, np.hstack([*columns.values()]), strict=True):
        x0, y0, x1, y1 = box.tolist()
        measurements = {name: float(f"{value:.6g}") for name, value in zip(names, values.tolist(), strict=True)}
        yield {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]]},
            "properties": {"objectType": "tile", "measurements": measurements},
        }
