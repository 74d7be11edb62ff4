"""How far two grey thumbnails are from showing the same picture, up to a crop, brightness and contrast.

They are aligned by Gauss-Newton steps on a shift and a scale for each axis, at half size and then in full. Then their
detail (the Laplacian, after a slight blur) is compared in small tiles.
With r a tile's squared difference and e the two tiles' energy,

    distance = sum(r / (e + noise)) / sum(e / (e + noise))

is 0 for equal pictures and about 1 for unrelated ones. A faint texture thus counts as much as a bold outline, which
tells two parts of one shape apart. One tile with bold detail in only one picture is another object, and no copy.
"""

import numpy as np

from mmil.compute.jit import compiled

_MOST_CROP = 0.16  # of the width or height, at any edge
_LEAST_COARSE_CORRELATION = 0.9
_TILE = 4
_NOISE = 2 * _TILE**2 * 1.2**2  # a tile's energy from compression alone
_BOLD, _MOST_CHANGE = 2 * _TILE**2 * 8.0**2, 0.45
_LEAST_DETAIL = 0.45  # share of tiles; with less, any plain shape would be a crop of any other
_BLANK = 0.1  # added to both sums, so that two blank pictures are at distance 1
_CLIPPED = 12  # grey levels from black or white, where a change of brightness erases detail


@compiled
def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """first, second: (P, S, S) uint8. Returns (P,), with 1 for pictures that are plainly different."""
    found, side = np.ones(len(first), np.float32), first.shape[1]
    full, half = np.empty((5, side, side), np.float32), np.empty((5, side // 2, side // 2), np.float32)
    narrow, warp = np.empty((side, side // 2), np.float32), np.zeros(4)
    for p in range(len(first)):
        warp[:] = 0
        for i, picture in enumerate((first[p], second[p])):
            _halve(picture, narrow)
            _halve(narrow, half[i])
        if _align(half, warp, 8) < _LEAST_COARSE_CORRELATION:
            continue
        for i, picture in enumerate((first[p], second[p])):
            full[i] = picture
            _blur(full[i], full[4])
            _blur(full[4], full[i])
        _align(full, warp, 4)
        found[p], detail = _compare(full[2], full[3])
        if detail < _LEAST_DETAIL:
            found[p], _ = _compare(full[0], full[1])
    return found


@compiled
def _halve(picture: np.ndarray, out: np.ndarray) -> None:
    """Halve the rows with the filter 1 3 3 1, and transpose."""
    last = len(picture) - 1
    for y in range(len(picture) // 2):
        above, below = picture[max(2 * y - 1, 0)], picture[min(2 * y + 2, last)]
        for x in range(picture.shape[1]):
            out[x, y] = above[x] + 3.0 * picture[2 * y, x] + 3.0 * picture[2 * y + 1, x] + below[x]


@compiled
def _blur(picture: np.ndarray, out: np.ndarray) -> None:
    """Smooth the columns, since the finest detail does not survive resampling, and transpose."""
    last = len(picture) - 1
    for y in range(last + 1):
        above, below = picture[max(y - 1, 0)], picture[min(y + 1, last)]
        for x in range(last + 1):
            out[x, y] = (above[x] + 2 * picture[y, x] + below[x]) / 4


@compiled
def _resample(picture: np.ndarray, start: float, end: float, out: np.ndarray) -> None:
    """Move the top and bottom edges by shares of the height, with Catmull-Rom interpolation, and transpose."""
    side = len(picture)
    for y in range(side):
        at = y + start * (side - y - 0.5) + end * (y + 0.5)
        row = int(np.floor(at))
        t = np.float32(at - row)
        w0, w3 = np.float32(-0.5) * t * (1 - t) ** 2, np.float32(-0.5) * t * t * (1 - t)
        w1, w2 = 1 - t - 2 * w0 + w3, t - 2 * w3 + w0
        r0, r1 = min(max(row - 1, 0), side - 1), min(max(row, 0), side - 1)
        r2, r3 = min(max(row + 1, 0), side - 1), min(max(row + 2, 0), side - 1)
        for x in range(side):
            out[x, y] = w0 * picture[r0, x] + w1 * picture[r1, x] + w2 * picture[r2, x] + w3 * picture[r3, x]


@compiled
def _align(pictures: np.ndarray, warp: np.ndarray, steps: int) -> float:
    """Refine `warp`, leave the common part of pictures 0 and 1 in 2 and 3, and return its correlation.

    warp: how far the first picture's top, bottom, left and right edges must move to meet the second's.
    """
    side, a, b = pictures.shape[1], pictures[2], pictures[3]
    system, slope, correlation = np.empty((4, 5)), np.empty(5), 0.0
    for step in range(steps):
        for i in range(2):  # each picture gives up what the other lacks
            sign = 1 - 2 * i
            _resample(pictures[i], max(sign * warp[0], 0), min(sign * warp[1], 0), pictures[4])
            _resample(pictures[4], max(sign * warp[2], 0), min(sign * warp[3], 0), pictures[2 + i])
        mean_a, gain_a = _level(a)
        mean_b, gain_b = _level(b)
        system[:], before, error = 0, correlation, 0.0
        for y in range(1, side - 1):
            for x in range(1, side - 1):
                down = (gain_a * (a[y + 1, x] - a[y - 1, x]) + gain_b * (b[y + 1, x] - b[y - 1, x])) / 4
                right = (gain_a * (a[y, x + 1] - a[y, x - 1]) + gain_b * (b[y, x + 1] - b[y, x - 1])) / 4
                slope[0], slope[1] = down * (side - y - 0.5), down * (y + 0.5)
                slope[2], slope[3] = right * (side - x - 0.5), right * (x + 0.5)
                slope[4] = gain_b * (b[y, x] - mean_b) - gain_a * (a[y, x] - mean_a)
                error += slope[4] ** 2
                for i in range(4):
                    for j in range(5):
                        system[i, j] += slope[i] * slope[j]
        correlation = 1 - error / (2 * (side - 2) ** 2)
        if step == steps - 1 or (step and 1 - correlation > 0.9 * (1 - before)):
            break
        for i in range(4):
            system[i, i] += side**2  # damping, for pictures that vary along one axis only
        for i in range(4):
            for j in range(4):
                factor = system[j, i] / system[i, i] if j != i else 0.0
                for k in range(5):
                    system[j, k] -= factor * system[i, k]
        for i in range(4):
            warp[i] = min(max(warp[i] + system[i, 4] / system[i, i], -_MOST_CROP), _MOST_CROP)
    return correlation


@compiled
def _level(picture: np.ndarray) -> tuple[float, float]:
    """The mean, and the gain that gives unit variance."""
    total = squares = 0.0
    for value in picture.ravel():
        total += value
        squares += value * value
    mean = total / picture.size
    return mean, 1 / np.sqrt(max(squares / picture.size - mean * mean, 1e-3))


@compiled
def _compare(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The distance of two aligned pictures, and the share of their tiles that have detail."""
    side, gain = len(a), np.sqrt(_level(b)[1] / _level(a)[1])
    differing = detail = worst = tiles = 0.0
    for top in range(2, side - _TILE - 1, 2):
        for left in range(2, side - _TILE - 1, 2):
            residual = energy = 0.0
            for y in range(top, top + _TILE):
                for x in range(left, left + _TILE):
                    if max(a[y, x], b[y, x]) < 255 - _CLIPPED and min(a[y, x], b[y, x]) > _CLIPPED / 4:
                        u = (4 * a[y, x] - a[y - 1, x] - a[y + 1, x] - a[y, x - 1] - a[y, x + 1]) / gain
                        v = (4 * b[y, x] - b[y - 1, x] - b[y + 1, x] - b[y, x - 1] - b[y, x + 1]) * gain
                        residual += (u - v) ** 2
                        energy += u * u + v * v
            differing += residual / (energy + _NOISE)
            detail += energy / (energy + _NOISE)
            worst, tiles = max(worst, residual / (energy + _BOLD)), tiles + 1
    distance = (differing + _BLANK) / (detail + _BLANK)
    return (distance if worst < _MOST_CHANGE else 1.0), detail / tiles
