"""The length of an object: the shortest way through its mask between the two points that are farthest apart by it.

That follows a curved crack, and is a disc's diameter and a box's diagonal. The lengths of separate pieces add up.
"""

import math

import numpy as np

_STEPS = 64  # along the box's longer side, at least, unless it has fewer pixels


def mask_length(mask: np.ndarray, box: np.ndarray) -> float:
    """In pixels, of a mask that is stretched over `box`."""
    sides = np.array([box[3] - box[1], box[2] - box[0]], float)
    if mask.all():
        return math.hypot(*(sides - 1)) + 1
    from scipy import ndimage

    down, across = np.ceil(sides / mask.shape / max(1, sides.max() / _STEPS)).astype(int)
    fine = mask.repeat(down, axis=0).repeat(across, axis=1)
    pieces, _ = ndimage.label(fine, np.ones((3, 3)))
    places = enumerate(ndimage.find_objects(pieces), 1)
    return sum(_piece_length(pieces[place] == number, sides / fine.shape) for number, place in places)


def _piece_length(piece: np.ndarray, cell: np.ndarray) -> float:
    """`cell` is a cell's height and width in pixels."""
    import cv2
    from skimage.graph import MCP_Geometric

    end = np.argwhere(piece)[0]
    for _ in range(2):  # the farthest point from anywhere is one end, and the farthest from that is the other
        search = MCP_Geometric(np.where(piece, 1.0, -1.0), sampling=tuple(cell))
        end = np.array(np.unravel_index(np.where(piece, search.find_costs([end])[0], -1).argmax(), piece.shape))
    # A way of steps in eight directions is up to 8% too long, so it is smoothed and pulled taut.
    bends = cv2.approxPolyDP(np.array(search.traceback(end), np.int32), 1, False)[:, 0]
    length, at = float(cell.min()), 0  # the way runs between the centres of its end cells
    while at < len(bends) - 1:
        to = at + 1
        while to + 1 < len(bends) and _in_sight(piece, bends[at], bends[to + 1]):
            to += 1
        length, at = length + math.hypot(*(bends[to] - bends[at]) * cell), to
    return length


def _in_sight(piece: np.ndarray, one: np.ndarray, other: np.ndarray) -> bool:
    rows, columns = np.linspace(one, other, 1 + np.abs(other - one).max()).round().astype(int).T
    return bool(piece[rows, columns].all())
