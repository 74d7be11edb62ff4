"""Maps of the evidence of overlapping regions, and the box around a map's strongest piece."""

import numpy as np

from mmil.compute.jit import compiled
from mmil.geometry.boxes import Size
from mmil.geometry.tokens import shares, size_of

SIDE = 32
_CUT = 0.47  # of the peak
_FINER = 3  # boxes are drawn in thirds of a cell
_TRIM = 0.01  # of a piece's area, on each side of its box


def heat_maps(boxes: np.ndarray, scores: np.ndarray, size: Size, side: int = SIDE) -> np.ndarray:
    """(side * side, C): each cell's mean over the regions on it, from 0 at the median score to 1 at the best."""
    low, high = np.median(scores, axis=0), scores.max(axis=0)
    strengths = np.clip((scores - low) / np.maximum(high - low, 1e-9), 0, 1) ** 2
    strengths = np.pad(strengths, ((0, 0), (0, 1)), constant_values=1)
    total = np.zeros((side * side, strengths.shape[1]), np.float32)
    for start in range(0, len(boxes), 2048):
        block = slice(start, start + 2048)
        across, down = shares((side, side), boxes[block], size)
        total += (down.T @ (across[:, :, None] * strengths[block, None]).reshape(len(down), -1)).reshape(total.shape)
    return total[:, :-1] / np.maximum(total[:, -1:], 1e-9)


def peaks(maps: np.ndarray) -> np.ndarray:
    """The mean of each column's four largest values."""
    return np.partition(maps, -min(4, len(maps)), axis=0)[-4:].mean(axis=0)


def boxes_of_best_pieces(maps: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """(C, 4) fractions: of each map's pieces above about half its peak, the one with the most evidence.

    maps, evidence: (h, w, C).
    """
    levels, strengths = (np.ascontiguousarray(each.transpose(2, 0, 1), np.float32) for each in (maps, evidence))
    cuts = (_CUT * peaks(maps.reshape(-1, maps.shape[2]))).astype(np.float32)
    return _boxes(levels, strengths, cuts) / np.tile(_FINER * np.array(size_of(maps)), 2)


@compiled
def _enlarge(coarse: np.ndarray, wide: np.ndarray, out: np.ndarray) -> np.float32:
    """Bilinear, between the cells' centres. `wide` is room for the first pass. Returns the largest value."""
    rows, side = coarse.shape
    for x in range(out.shape[1]):
        at = min(max(np.float32((x + 0.5) / _FINER - 0.5), np.float32(0)), np.float32(side - 1))
        left = int(at)
        right, share = min(left + 1, side - 1), at - np.float32(left)
        for y in range(rows):
            wide[y, x] = coarse[y, left] + share * (coarse[y, right] - coarse[y, left])
    for y in range(len(out)):
        at = min(max(np.float32((y + 0.5) / _FINER - 0.5), np.float32(0)), np.float32(rows - 1))
        above, below, share = wide[int(at)], wide[min(int(at) + 1, rows - 1)], at - np.float32(int(at))
        for x in range(out.shape[1]):
            out[y, x] = above[x] + share * (below[x] - above[x])
    y, x = divmod(coarse.argmax(), side)
    return out[_FINER * y + _FINER // 2, _FINER * x + _FINER // 2]


@compiled
def _boxes(levels: np.ndarray, strengths: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    height, width = _FINER * levels.shape[1], _FINER * levels.shape[2]
    wide, level = np.empty((levels.shape[1], width), np.float32), np.empty((height, width), np.float32)
    strength, cells = np.empty_like(level), np.empty((level.size, 2), np.int64)  # cells: piece after piece
    boxes = np.zeros((len(levels), 4), np.int64)
    for c in range(len(levels)):
        cut, strongest = min(cuts[c], _enlarge(levels[c], wide, level)), _enlarge(strengths[c], wide, strength)
        end, most, chosen = 0, -1.0, cells[:0]
        for y in range(height):
            for x in range(width):
                if level[y, x] >= cut and end < len(cells):
                    start, end, support = end, _flood(level, cut, x, y, cells, end), 0.0
                    for i in range(start, end):
                        support += np.exp((strength[cells[i, 1], cells[i, 0]] - strongest) * np.float32(1 / 3))
                    if support > most:
                        most, chosen = support, cells[start:end]
        for axis, fine in enumerate((width, height)):
            counts, trim, passed = np.zeros(fine, np.int64), int(_TRIM * len(chosen)), 0
            for i in range(len(chosen)):
                counts[chosen[i, axis]] += 1
            for line in range(fine):
                boxes[c, 2 + axis] += passed < len(chosen) - trim
                passed += counts[line]
                boxes[c, axis] += passed <= trim
    return boxes


@compiled
def _flood(level: np.ndarray, cut: float, x: int, y: int, cells: np.ndarray, end: int) -> int:
    """Move the piece at x, y from `level` to `cells[end:]`, and return its end there."""
    done, right, bottom = end, level.shape[1] - 1, len(level) - 1
    cells[end, 0], cells[end, 1], level[y, x] = x, y, -np.inf
    end += 1
    while done < end:
        x, y = cells[done, 0], cells[done, 1]
        done += 1
        for u, v in ((max(x - 1, 0), y), (min(x + 1, right), y), (x, max(y - 1, 0)), (x, min(y + 1, bottom))):
            if level[v, u] >= cut and end < len(cells):
                cells[end, 0], cells[end, 1], level[v, u] = u, v, -np.inf
                end += 1
    return end
