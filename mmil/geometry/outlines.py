"""A mask as one polygon, for formats that give an object no more than that."""

import numpy as np

_MOST_ERROR = 1.0  # cells


def polygon_of(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(n, 2) x, y in pixels. Pieces and holes are joined by seams of no width, so even-odd filling gives the mask.

    An empty mask gives its box.
    """
    rings = sorted(_rings(mask if mask.any() else ~mask), key=len, reverse=True)
    polygon = rings[0]
    for ring in rings[1:]:
        distances = np.abs(polygon[:, None] - ring[None]).sum(axis=2)
        at, start = np.unravel_index(distances.argmin(), distances.shape)
        polygon = np.vstack([polygon[: at + 1], ring[start:], ring[: start + 1], polygon[at:]])
    return np.asarray(box[:2] + polygon * (box[2:] - box[:2]) / mask.shape[::-1])


def _rings(mask: np.ndarray) -> list[np.ndarray]:
    """The borders of pieces and holes, through the cells' corners. Steps are smoothed, the less the thinner it is."""
    import cv2

    # OpenCV traces pixels' centres. In a grid twice as fine, each border pixel lies at one corner of its cell.
    fine = mask.repeat(2, axis=0).repeat(2, axis=1).astype(np.uint8)
    rings = []
    for contour in cv2.findContours(fine, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        corners = (contour + 1) // 2
        corners = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=(1, 2))]
        thickness = 2 * cv2.contourArea(corners) / cv2.arcLength(corners, True)
        rings.append(cv2.approxPolyDP(corners, min(_MOST_ERROR, thickness / 8), True)[:, 0])
    return rings
