"""Maps of the evidence of overlapping regions, and the box around a map's strongest piece."""

import cv2
import numpy as np

from mmil.features.tokens import box_weights
from mmil.regions.boxes import Size

SIDE = 32
_CUT = 0.47  # of the peak
_FINER = 3  # boxes are drawn in thirds of a cell
_TRIM = 0.01  # of a piece's area, on each side of its box


def heat_maps(boxes: np.ndarray, scores: np.ndarray, size: Size, side: int = SIDE) -> np.ndarray:
    """(side * side, C): each cell's mean over the regions on it, from 0 at the median score to 1 at the best."""
    low, high = np.median(scores, axis=0), scores.max(axis=0)
    strengths = np.clip((scores - low) / np.maximum(high - low, 1e-9), 0, 1) ** 2
    total = np.zeros((side * side, scores.shape[1] + 1), np.float32)
    for start in range(0, len(boxes), 2048):
        block = slice(start, start + 2048)
        total += box_weights(side, boxes[block], size).T @ np.pad(strengths[block], ((0, 0), (0, 1)), constant_values=1)
    return total[:, :-1] / np.maximum(total[:, -1:], 1e-9)


def peaks(maps: np.ndarray) -> np.ndarray:
    """The mean of each column's four largest values."""
    return np.partition(maps, -min(4, len(maps)), axis=0)[-4:].mean(axis=0)


def box_of_best_piece(values: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """As fractions: of the pieces of a square map above about half its peak, the one with the most evidence."""
    side = round(len(values) ** 0.5)
    fine = _FINER * side
    level, strength = (
        cv2.resize(each.astype(np.float32).reshape(side, side), (fine, fine)) for each in (values, evidence)
    )
    inside = level >= min(np.float32(_CUT * peaks(values)), level.max())
    pieces = cv2.connectedComponents(inside.astype(np.uint8), connectivity=4)[1].ravel()
    support = np.bincount(pieces, np.exp((strength - strength.max()) / 3).ravel())
    chosen = np.flatnonzero(pieces == 1 + support[1:].argmax())
    spread, cut = np.sort([chosen % fine, chosen // fine]), int(_TRIM * len(chosen))
    return np.concatenate([spread[:, cut], spread[:, -1 - cut] + 1]) / fine
