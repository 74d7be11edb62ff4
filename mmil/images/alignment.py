"""How far two grey thumbnails are from showing the same picture, up to a crop, brightness and contrast.

They are aligned by Gauss-Newton steps on a shift and a scale for each axis, at half size and then in full. Then their
detail (the Laplacian, after a slight blur) is compared in small tiles. With r a tile's squared difference and e
the two tiles' energy,

    distance = sum(r / (e + noise)) / sum(e / (e + noise))

is 0 for equal pictures and about 1 for unrelated ones. A faint texture thus counts as much as a bold outline, which
tells two parts of one shape apart. One tile with bold detail in only one picture is another object, and no copy.
"""

import math

import numpy as np

from mmil.compute.jit import compiled

_MOST_CROP = 0.16  # of the width or height, at any edge
_LEAST_COARSE_CORRELATION = 0.94
_COST_OF_MOVING = 5  # with enough freedom to move, any one bold shape lies on another of its kind
_TILE = 4
_NOISE = 2 * _TILE**2 * 1.2**2  # a tile's energy from compression alone
_BOLD, _MOST_CHANGE = 2 * _TILE**2 * 8.0**2, 0.45
_LEAST_DETAIL = 0.45  # share of tiles; with less, any plain shape would be a crop of any other
_BLANK = 0.0006  # added to both sums, so that two blank pictures are at distance 1
_DARKEST, _BRIGHTEST = 3, 243  # beyond these grey levels, a change of brightness erases detail


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """first, second: (P, S, S) uint8. Returns (P,), with 1 for pictures that are plainly different."""
    found, warps = np.ones(len(first)), np.zeros((len(first), 4))
    _, correlations = _aligned(_filtered(first, second, (1, 3, 3, 1), 2), warps, 8)
    close = correlations > _LEAST_COARSE_CORRELATION
    blurred = _filtered(first[close], second[close], (1, 2, 1), 1)
    warps = warps[close]
    distance, detail = _compare(_aligned(blurred, warps, 4)[0])
    distance *= 1 + _COST_OF_MOVING * np.abs(warps).max(axis=1)
    distance[detail < _LEAST_DETAIL] = _compare(blurred[detail < _LEAST_DETAIL])[0]
    found[close] = distance
    return found


def _filtered(first: np.ndarray, second: np.ndarray, taps: tuple[int, ...], stride: int) -> np.ndarray:
    """(P, 2, S / stride, S / stride) float32: the pairs, smoothed, as the finest detail does not survive resampling."""
    side = first.shape[1]
    rows = np.eye(side, dtype=np.float32)
    matrix = sum(tap * rows[np.clip(np.arange(0, side, stride) + i - 1, 0, side - 1)] for i, tap in enumerate(taps))
    matrix = np.asarray(matrix / sum(taps))
    return np.asarray(matrix @ np.stack([first, second], axis=1, dtype=np.float32) @ matrix.T.copy())


def _aligned(pairs: np.ndarray, warps: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Refine the (P, 4) `warps` in place. Returns the common part of each pair, and its correlation.

    A warp says how far the first picture's top, bottom, left and right edges must move to meet the second's.
    """
    side = pairs.shape[2]
    y, x = np.mgrid[:side, :side] + 0.5
    inner = np.pad(np.ones((side - 2, side - 2)), 1)
    levers = (np.array([side - y, y, side - x, x, np.full_like(x, 4)]) * inner / 4).reshape(5, -1).astype(np.float32)
    common, correlations = np.empty_like(pairs), np.empty(len(pairs))
    _align(pairs, levers, steps, warps, common, correlations)
    return common, correlations


@compiled
def _align(
    pairs: np.ndarray, levers: np.ndarray, steps: int, warps: np.ndarray, common: np.ndarray, correlations: np.ndarray
) -> None:
    """levers: (5, pixels), a quarter of how far each pixel moves with each edge, then 1. All are 0 on the border."""
    side = pairs.shape[2]
    slopes, both = np.zeros((5, side * side), np.float32), np.zeros((2, side * side), np.float32)
    turned, system = np.zeros((side, side), np.float32), np.zeros((5, 5), np.float32)
    for p in range(len(pairs)):
        warp, before = warps[p], np.inf
        for step in range(steps):
            for i in range(2):  # each picture gives up what the other lacks
                sign = 1 - 2 * i
                _resample(pairs[p, i], max(sign * warp[0], 0.0), min(sign * warp[1], 0.0), turned)
                _resample(turned, max(sign * warp[2], 0.0), min(sign * warp[3], 0.0), common[p, i])
                _standardise(common[p, i], both[i])
            for at in range(side * side):
                slopes[4, at] = levers[4, at] * (both[1, at] - both[0, at])
                both[0, at] += both[1, at]
            for i in range(4):  # how the difference of the pictures changes with each edge
                reach = side if i < 2 else 1
                slope, lever, ahead = slopes[i, reach:], levers[i, reach:], both[0, 2 * reach :]
                for at in range(len(ahead)):
                    slope[at] = lever[at] * (ahead[at] - both[0, at])
            for i in range(5):
                for j in range(i, 5):
                    total = np.float32(0)
                    for at in range(side * side):
                        total += slopes[i, at] * slopes[j, at]
                    system[i, j] = system[j, i] = total
            error = system[4, 4] / (2 * (side - 2) * (side - 2))
            correlations[p] = 1 - error
            if step == steps - 1 or error > 0.9 * before:
                break
            before = error
            for i in range(4):  # Gauss-Jordan elimination, damped for pictures that vary along one axis only
                system[i, i] += side * side
                for j in range(4):
                    factor = system[j, i] / system[i, i] if j != i else 0.0
                    for k in range(5):
                        system[j, k] -= factor * system[i, k]
            for i in range(4):
                warp[i] = min(max(warp[i] + system[i, 4] / system[i, i], -_MOST_CROP), _MOST_CROP)


@compiled
def _resample(picture: np.ndarray, start: float, end: float, out: np.ndarray) -> None:
    """Move the top and bottom edges by shares of the height, with Catmull-Rom interpolation, and transpose."""
    side = len(picture)
    for y in range(side):
        at = y + start * (side - y - 0.5) + end * (y + 0.5)
        row = math.floor(at)
        t = at - row
        w0, w3 = np.float32(-0.5 * t * (1 - t) * (1 - t)), np.float32(-0.5 * t * t * (1 - t))
        w1, w2 = np.float32(1 - t - 2 * w0 + w3), np.float32(t - 2 * w3 + w0)
        r0, r1 = min(max(row - 1, 0), side - 1), min(max(row, 0), side - 1)
        r2, r3 = min(max(row + 1, 0), side - 1), min(max(row + 2, 0), side - 1)
        for x in range(side):
            out[x, y] = w0 * picture[r0, x] + w1 * picture[r1, x] + w2 * picture[r2, x] + w3 * picture[r3, x]


@compiled
def _standardise(picture: np.ndarray, out: np.ndarray) -> None:
    values, total, squares = picture.reshape(-1), np.float32(0), np.float32(0)
    for at in range(len(out)):
        total += values[at]
    for at in range(len(out)):
        out[at] = values[at] - total / np.float32(len(out))
        squares += out[at] * out[at]
    gain = np.float32(math.sqrt(len(out) / (squares + 1)))
    for at in range(len(out)):
        out[at] *= gain


def _compare(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance of each aligned pair, and the share of its tiles that have detail. The border is left out."""
    spread = pairs.std(axis=(2, 3), keepdims=True) + 0.03
    centre = pairs[..., 2:-2, 2:-2]
    around = pairs[..., 1:-3, 2:-2] + pairs[..., 3:-1, 2:-2] + pairs[..., 2:-2, 1:-3] + pairs[..., 2:-2, 3:-1]
    usable = ((centre > _DARKEST) & (centre < _BRIGHTEST)).all(axis=1, keepdims=True)
    a, b = ((4 * centre - around) * usable * np.sqrt(spread[:, ::-1] / spread)).swapaxes(0, 1)
    offsets = np.arange(a.shape[1]) - np.arange(0, a.shape[1] - _TILE + 1, _TILE // 2)[:, None]
    tiles = ((offsets >= 0) & (offsets < _TILE)).astype(np.float32)
    residual, energy = (tiles @ squares @ tiles.T for squares in ((a - b) ** 2, a * a + b * b))
    differing, detail = ((part / (energy + _NOISE)).mean(axis=(1, 2)) for part in (residual, energy))
    changed = (residual > _MOST_CHANGE * (energy + _BOLD)).any(axis=(1, 2))
    return np.where(changed, 1, (differing + _BLANK) / (detail + _BLANK)), detail
