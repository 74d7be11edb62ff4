"""Read the exports in this folder with their consumers' own code, and write what that found to read.json."""

import json
from pathlib import Path

import geojson
from label_studio_sdk.label_interface import LabelInterface
from megadetector.postprocessing.validate_batch_results import validate_batch_results
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset


def yolo(folder, task):
    data, found = check_det_dataset(f"{folder}/data.yaml", autodownload=False), {}
    for part in ("train", "val"):
        for each in YOLODataset(data[part], data=data, task=task, augment=False).labels:
            rows = zip(each["cls"].tolist(), each["bboxes"].tolist(), strict=True)
            found[Path(each["im_file"]).name] = sorted([*c, *box] for c, box in rows), len(each["segments"])
    return {"names": [*data["names"].values()], "images": found}


def label_studio(folder):
    interface = LabelInterface(Path(folder, "config.xml").read_text())
    interface.validate()
    tasks = json.loads(Path(folder, "tasks.json").read_text())
    return [
        [interface.validate_task({"data": task["data"]}), *map(interface.validate_prediction, task["predictions"])]
        for task in tasks
    ]


slide = geojson.loads(Path("geojson/s0.geojson").read_text())
read = {
    "yolo": [yolo("yolo", "detect"), yolo("yolo-polygons", "segment")],
    "label-studio": [label_studio("label-studio"), label_studio("label-studio-polygons")],
    "megadetector": validate_batch_results("megadetector.json")["validation_results"],
    "geojson": [type(slide).__name__, slide.is_valid, len(slide.features)],
}
Path("read.json").write_text(json.dumps(read))
