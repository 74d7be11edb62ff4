"""MegaDetector's batch output, which Timelapse and AddaxAI read. The classes are its detection categories."""

from itertools import chain
from typing import Any

import numpy as np

from mmil.exports.findings import Findings, ImageFindings

START = b'{"info": {"detector": "mmil"'


def batch_output(findings: Findings) -> dict[str, Any]:
    failures = ({"file": each.name, "failure": each.cause, "detections": None} for each in findings.catalog.skipped)
    return {
        "info": {"detector": "mmil", "format_version": "1.4"},
        "detection_categories": {str(number): name for number, name in enumerate(findings.classes, 1)},  # 0 is "empty"
        "images": chain((_entry(found) | findings.mark(found.image.path) for found in findings), failures),
    }


def _entry(found: ImageFindings) -> dict[str, Any]:
    objects = found.objects
    corners = objects.boxes / np.tile(found.image.size, 2)
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(6).tolist()
    detections = [
        {"category": str(c + 1), "conf": round(float(score), 4), "bbox": box}
        for c, score, box in zip(objects.classes, objects.scores, boxes, strict=True)
    ]
    return {"file": found.image.path, "detections": detections}
