"""The table of formats. A new one is a file beside this, and one line here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mmil.exports import coco, geojson, label_studio, masks, megadetector, overlays, yolo
from mmil.exports.files import write_json
from mmil.exports.findings import Findings
from mmil.stores.output_folders import claim_folder
from mmil.stores.outputs import claim_text


class JsonFile(NamedTuple):
    """One file, whose kind is told by its `start`."""

    content: Callable[[Findings], Any]
    start: bytes

    def __call__(self, findings: Findings, out: Path, name: str, inputs: list[Path]) -> None:
        with claim_text(out, self.start, inputs) as (_, file):
            write_json(file, self.content(findings))


class Folder(NamedTuple):
    """A folder, which `fill` is given empty."""

    fill: Callable[[Findings, Path], None]

    def __call__(self, findings: Findings, out: Path, name: str, inputs: list[Path]) -> None:
        with claim_folder(out, name, inputs) as folder:
            self.fill(findings, folder)


class Format(NamedTuple):
    """How a format is written, and what it takes."""

    write: JsonFile | Folder
    kinds: tuple[str, ...]  # of store
    options: tuple[str, ...] = ()  # of `ExportOptions`, beside the least score of a format of objects
    of_objects: bool = True


_PREDICTIONS, _BOXES = ("predictions",), ("predictions", "pairs", "regions")

FORMATS = {
    "masks": Format(Folder(masks.write), _PREDICTIONS, ("jobs",)),
    "coco": Format(JsonFile(coco.data_set, coco.START), _BOXES),
    "coco-results": Format(JsonFile(coco.results, coco.RESULTS_START), _BOXES),
    "yolo": Format(Folder(yolo.write), _BOXES, ("polygons", "split", "root", "jobs")),
    "label-studio": Format(Folder(label_studio.write), _BOXES, ("polygons", "root", "image_url")),
    "megadetector": Format(JsonFile(megadetector.batch_output, megadetector.START), _BOXES),
    "geojson": Format(Folder(geojson.write), _PREDICTIONS, ("microns_per_pixel",), of_objects=False),
    "overlays": Format(Folder(overlays.write), _BOXES, ("side", "no_heat", "root", "jobs")),
}
