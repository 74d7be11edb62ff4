"""A transformer's layers with their matrix products in small integers. All else stays in float32.

A few channels are far larger than the rest, and would leave those only a step or two. So before both sides of a
product are rounded, they are changed in a way that leaves the product as it was:

    w . x = (H (w / g)) . (H (g x)) / 64

The gains g share each channel's size between the two sides, and the Hadamard matrix H mixes every 64 channels. Each
token and each row of weights then has its own step. Nothing is calibrated, so no other image has a say.

Values are (tiles, channels, TILE), with a token in each lane, so that no sum or maximum crosses a vector.
"""

from typing import Any, NamedTuple

import numpy as np

from mmil.compute.halves import aligned
from mmil.compute.integers import (
    LARGEST,
    LARGEST_UNSIGNED,
    ROUNDING,
    ROWS,
    TILE,
    VNNI,
    products,
    store_packed,
)
from mmil.compute.jit import compiled
from mmil.compute.simd import from_bits, load, maximum, prefetch, splat, sqrt, store, total

HEAD = 64  # channels of an attention head, and of a Hadamard transform
_KEYS = 64  # that share a step of the softmax; with more, their small weights would round to 0
_ZERO = 128  # as an unsigned value
_TINY = 1e-20
_FULL = float(np.float32(LARGEST_UNSIGNED - 1).view(np.int32))  # the bits of a weight at the level
_BIT = 2.0**23  # the lowest of a float32's exponent
Vector = Any


class Rows(NamedTuple):
    """The signed side of a product: words (panels, depth, rows of a panel), and for each row three numbers.

    y = (start + words . unsigned words) * step * the other side's step + bias
    """

    words: np.ndarray
    starts: np.ndarray
    steps: np.ndarray
    biases: np.ndarray


class Linear(NamedTuple):
    """A layer's rounded weights, and the gains of its input."""

    rows: Rows
    gains: np.ndarray


def as_tiles(values: np.ndarray) -> np.ndarray:
    """(n, channels) as tiles. The last is filled up with copies of the last row."""
    tiles = aligned((-(-len(values) // TILE), values.shape[1], TILE), np.float32)
    _transpose(np.ascontiguousarray(values, np.float32), tiles)
    return tiles


@compiled
def as_rows(tiles: np.ndarray, count: int) -> np.ndarray:
    """The first tokens of tiles, (count, channels)."""
    values = np.empty((count, tiles.shape[1]), np.float32)
    for t in range(-(-count // TILE)):
        for first in range(0, tiles.shape[1], HEAD):
            part = tiles[t, first : first + HEAD]
            for lane in range(min(TILE, count - t * TILE)):
                row = values[t * TILE + lane, first:]
                for c in range(len(part)):
                    row[c] = part[c, lane]
    return values


def linear(weight: np.ndarray, bias: np.ndarray) -> Linear:
    """Round a layer's weights (outputs, inputs)."""
    sizes = np.einsum("ij,ij->j", weight, weight) ** 0.25
    signs = np.where(np.random.PCG64(0).random_raw(len(sizes)) < 2**63, 1, -1)  # or H would pile up the mean
    gains = (signs * np.maximum(sizes, 1e-3 * sizes.max() + 1e-10)).astype(np.float32)
    rows = _signed(as_tiles(weight), 0, np.zeros_like(gains), 1 / gains)
    panels = rows.words.reshape(len(rows.words), -1, TILE // ROWS, ROWS).swapaxes(1, 2)  # to be read in one stream
    words = np.ascontiguousarray(panels).reshape(len(weight) // ROWS, -1, ROWS)
    return Linear(rows._replace(words=words, biases=bias.astype(np.float32)), gains)


@compiled
def _transpose(values: np.ndarray, tiles: np.ndarray) -> None:
    for t in range(len(tiles)):
        for lane in range(0, TILE, 4):  # four at a time, or the compiler would use slow scattering stores
            first, last, tile = t * TILE + lane, len(values) - 1, tiles[t, :, lane:]
            a, b = values[min(first, last)], values[min(first + 1, last)]
            c, d = values[min(first + 2, last)], values[min(first + 3, last)]
            for k in range(len(a)):
                tile[k, 0], tile[k, 1], tile[k, 2], tile[k, 3] = a[k], b[k], c[k], d[k]


@compiled
def _room(rows: int) -> np.ndarray:
    """(rows, TILE) float32, starting on a cache line."""
    raw = np.empty(rows * TILE + 16, np.float32)
    start = (64 - np.int64(raw.ctypes.data) % 64) % 64 // 4
    return raw[start : start + rows * TILE].reshape(rows, TILE)


@compiled
def _row(values: np.ndarray, row: int) -> Vector:
    return load(values, row * TILE, TILE)


@compiled
def _fetch(values: np.ndarray, row: int) -> None:
    for i in range(0, TILE, 16):
        prefetch(values, row * TILE + i)


@compiled
def _at(values: np.ndarray, index: int) -> np.float32:
    return values[np.uintp(index)]  # spares the test for a negative index


@compiled
def _size(x: Vector) -> Vector:
    return maximum(x, x * -1.0)


@compiled
def _exp2(x: Vector) -> Vector:
    """To 2 parts in 10,000."""
    bits = maximum(x * _BIT + 127 * _BIT, splat(64 * _BIT, TILE))
    power, m = from_bits(bits, 0x7F800000, 0), from_bits(bits, 0x7FFFFF, 0x3F800000)
    return power * (((m * 0.07782188 - 0.00758996) * m + 0.47788066) * m + 0.45175208)


@compiled
def _gelu(x: Vector) -> Vector:
    """x P(normal < x), to within 0.0001."""
    size = _size(x)
    return maximum(x, splat(0.0, TILE)) - size * _exp2(
        ((size * -0.02730068 - 0.48932475) * size - 1.14016026) * size - 1.0
    )


@compiled
def _hadamard(values: tuple[Vector, ...], out: np.ndarray, first: int, stride: int) -> Vector:
    """Store the transform of eight rows, and return its largest size."""
    a, b, c, d, e, f, g, h = values
    for _ in range(3):
        a, b, c, d, e, f, g, h = a + b, c + d, e + f, g + h, a - b, c - d, e - f, g - h
    largest = splat(_TINY, TILE)
    for i, value in enumerate((a, b, c, d, e, f, g, h)):
        store(out, (first + i * stride) * TILE, value)
        largest = maximum(largest, _size(value))
    return largest


@compiled
def _round(
    x: np.ndarray, first: int, means: np.ndarray, gains: np.ndarray, zero: int, room: np.ndarray, words: np.ndarray
) -> Vector:
    """Fill `words` with zero + H g (x - means) / step, for the rows of `x` from `first`. Returns each lane's step."""

    def gained(c: int) -> Vector:
        return (_row(x, first + c) - _at(means, c)) * _at(gains, c)

    def mixed(c: int) -> Vector:
        return _row(room, c)

    largest = splat(_TINY, TILE)
    for group in range(0, len(gains), HEAD):
        for c in range(group, group + HEAD, 8):
            low = gained(c), gained(c + 1), gained(c + 2), gained(c + 3)
            high = gained(c + 4), gained(c + 5), gained(c + 6), gained(c + 7)
            _hadamard(low + high, room, c, 1)
        for c in range(group, group + 8):
            low = mixed(c), mixed(c + 8), mixed(c + 16), mixed(c + 24)
            high = mixed(c + 32), mixed(c + 40), mixed(c + 48), mixed(c + 56)
            largest = maximum(largest, _hadamard(low + high, room, c, 8))
    if not (VNNI or zero):  # 255 times two neighbours must fit in 16 bits
        for c in range(0, len(gains), 2):
            largest = maximum(largest, _size(mixed(c) + mixed(c + 1)))
    scale = splat(127, TILE) / largest

    def rounded(c: int) -> Vector:
        return mixed(c) * scale + (ROUNDING + zero)

    for c in range(0, len(gains), 4):
        store_packed(words, c // 4 * TILE, (rounded(c), rounded(c + 1), rounded(c + 2), rounded(c + 3)))
    return largest * (1 / 8 / 127)


@compiled
def _signed(tiles: np.ndarray, first: int, means: np.ndarray, gains: np.ndarray) -> Rows:
    """Some channels of tiles as the signed side of a product, with biases of 0."""
    count, room = len(tiles) * TILE, _room(len(gains))
    words = np.empty((len(tiles), len(gains) // 4, TILE), np.int32)
    rows = Rows(words, np.zeros(count, np.int32), np.empty(count, np.float32), np.zeros(count, np.float32))
    for t in range(len(tiles)):
        store(rows.steps, t * TILE, _round(tiles[t], first, means, gains, 0, room, words[t]))
        starts = rows.starts[t * TILE :]
        for k in range(words.shape[1]):
            for lane in range(TILE):
                for place in range(4):
                    starts[lane] -= _ZERO * np.int8(words[t, k, lane] >> 8 * place)
    return rows


@compiled
def embed(patches: np.ndarray, filters: np.ndarray, x: np.ndarray) -> None:
    """Add patches (tokens, pixels) times filters (channels, pixels) to tiles. This layer is not rounded."""
    room = _room(patches.shape[1])
    for t in range(len(x)):
        _transpose(patches[t * TILE :], room.reshape(1, -1, TILE))
        y = x[t]
        for row in range(0, len(y), 4):
            a, b, c, d = _row(y, row), _row(y, row + 1), _row(y, row + 2), _row(y, row + 3)
            for k in range(len(room)):
                pixel = _row(room, k)
                a, b = a + pixel * filters[row, k], b + pixel * filters[row + 1, k]
                c, d = c + pixel * filters[row + 2, k], d + pixel * filters[row + 3, k]
            for r, sums in enumerate((a, b, c, d), row):
                store(y, r * TILE, sums)


@compiled
def _root_mean_square(x: np.ndarray, epsilon: float) -> Vector:
    squares = splat(0.0, TILE)
    for c in range(len(x)):
        squares += _row(x, c) * _row(x, c)
    return sqrt(squares * (1 / len(x)) + epsilon)


@compiled
def apply(layer: Linear, x: np.ndarray, out: np.ndarray, epsilon: float, activated: bool) -> None:
    """A layer on tiles. With an `epsilon`, x is normalised first and `out` replaced; without, `out` is added to."""
    rows, gains = layer
    room, words, means = _room(len(gains)), _room(len(gains) // 4), np.zeros_like(gains)
    share = x[0].size // out.shape[1]  # of the next tile, to fetch with each row
    for t in range(len(x)):
        step, y = _round(x[t], 0, means, gains, _ZERO, room, words), out[t]
        if epsilon:
            step = step / _root_mean_square(x[t], epsilon)
        for row in range(0, len(y), ROWS):
            for i in range(row * share, (row + ROWS) * share, 16):
                prefetch(x, (t + 1) * x[0].size + i)
            for r in range(row, row + ROWS):
                _fetch(y, r)
            sums = products(words, rows.words, row * len(words), (1, ROWS), len(words), rows.starts, row)
            for r in range(ROWS):
                value = sums[r] * step * _at(rows.steps, row + r) + _at(rows.biases, row + r)
                store(y, (row + r) * TILE, value if epsilon else value + _row(y, row + r))
        if activated:
            for r in range(len(y)):
                store(y, r * TILE, _gelu(_row(y, r)))


@compiled
def _means_and_spreads(tiles: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Of HEAD channels over all tokens. A spread is the largest distance from the mean."""
    sums, high, low = _room(HEAD), _room(HEAD), _room(HEAD)
    sums[:], high[:], low[:] = 0, -np.inf, -np.inf
    for t in range(len(tiles)):
        for c in range(HEAD):
            _fetch(tiles, (t + 1) * tiles.shape[1] + first + c)
            value = _row(tiles, t * tiles.shape[1] + first + c)
            store(sums, c * TILE, _row(sums, c) + value)
            store(high, c * TILE, maximum(_row(high, c), value))
            store(low, c * TILE, maximum(_row(low, c), value * -1.0))
    means, spreads = np.empty(HEAD, np.float32), np.full(HEAD, np.float32(1e-10))
    for c in range(HEAD):
        means[c] = total(_row(sums, c)) / (len(tiles) * TILE)
        store(high, c * TILE, maximum(_row(high, c) - means[c], _row(low, c) + means[c]))
        for lane in range(TILE):
            spreads[c] = max(spreads[c], high[c, lane])
    return means, spreads


@compiled
def _keys(qkv: np.ndarray, first: int, bonuses: np.ndarray) -> tuple[Rows, np.ndarray, np.ndarray]:
    """A head's keys, and its queries' means and gains. The softmax ignores the keys' mean; the queries' is a bias."""
    own = first + qkv.shape[1] // 3
    (query_means, query_spreads), (means, spreads) = _means_and_spreads(qkv, first), _means_and_spreads(qkv, own)
    gains, inverses = np.empty_like(means), np.empty_like(means)
    for c in range(HEAD):
        gains[c] = np.sqrt(spreads[c] / query_spreads[c])
        inverses[c] = 1 / gains[c]
    keys = _signed(qkv, own, means, inverses)
    for t in range(len(qkv)):
        biases = splat(0.0, TILE)
        for c in range(HEAD):
            biases += (_row(qkv, t * qkv.shape[1] + own + c) - means[c]) * query_means[c]
        store(keys.biases, t * TILE, biases * _BIT)
    for token in range(len(keys.biases)):
        keys.biases[token] += bonuses[token] * _BIT if token < len(bonuses) else -1e20
    return keys, query_means, gains


@compiled
def _values(qkv: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A head's values (HEAD, tokens), rounded, with each channel's mean and spread."""
    means, spreads = _means_and_spreads(qkv, first)
    values = np.empty((HEAD, len(qkv), TILE), np.int8)
    for t in range(len(qkv)):
        for c in range(HEAD):
            mean, scale = means[c], np.float32(LARGEST) / spreads[c]
            for lane in range(TILE):
                values[c, t, lane] = np.int32(np.rint((qkv[t, first + c, lane] - mean) * scale))
    return values, means, spreads


@compiled
def _weights(
    keys: Rows, start: int, count: int, queries: np.ndarray, step: Vector, scores: np.ndarray, words: np.ndarray
) -> tuple[Vector, Vector]:
    """Fill `words` with 2^(score - level) for some keys. Returns the level and the sum before rounding.

    A number's bits, read as a float32, are two to its power within 3%. That is less than rounding does to most weights.
    """
    highest = splat(-np.inf, TILE)
    for row in range(start, start + count, ROWS):
        corner = (row & -TILE) * len(queries) + (row & TILE - 1)
        sums = products(queries, keys.words, corner, (1, TILE), HEAD // 4, keys.starts, row)
        for r in range(ROWS):
            score = sums[r] * step * _at(keys.steps, row + r) + _at(keys.biases, row + r)
            store(scores, (row + r - start) * TILE, score)
            highest = maximum(highest, score)
    offset, weight = highest - _FULL, splat(0.0, TILE)

    def power(r: int) -> Vector:
        return from_bits(maximum(_row(scores, r) - offset, splat(64 * _BIT, TILE)), -1, 0)

    for r in range(0, count, 4):
        a, b, c, d = power(r), power(r + 1), power(r + 2), power(r + 3)
        store_packed(words, r // 4 * TILE, (a + ROUNDING, b + ROUNDING, c + ROUNDING, d + ROUNDING))
        weight += (a + b) + (c + d)
    return highest * (1 / _BIT), weight


@compiled
def attend(qkv: np.ndarray, bonuses: np.ndarray, out: np.ndarray) -> None:
    """Each head's mean of its values, weighted by 2^(query . key + the key's bonus).

    `qkv` has all queries, all keys, all values. There is a bonus for each token.
    """
    width, padded, zeros = out.shape[1], -(-len(bonuses) // ROWS) * ROWS, np.zeros(ROWS, np.int32)
    room, queries, scores, words = _room(HEAD), _room(HEAD // 4), _room(_KEYS), _room(_KEYS // 4)
    stride = len(qkv) * TILE // 4
    for first in range(0, width, HEAD):
        keys, query_means, gains = _keys(qkv, first, bonuses)
        values, means, spreads = _values(qkv, 2 * width + first)
        for t in range(len(qkv)):
            step = _round(qkv[t], first, query_means, gains, _ZERO, room, queries) * _BIT
            top, weight, room[:] = splat(-1e20, TILE), splat(0.0, TILE), 0
            for start in range(0, padded, _KEYS):
                count = min(_KEYS, padded - start)
                level, its_weight = _weights(keys, start, count, queries, step, scores, words)
                for c in range(start // 16, min(HEAD, (start + _KEYS) // 16)):  # for what follows these keys
                    _fetch(out, t * width + first + c)
                    _fetch(qkv, (t + 1) * 3 * width + first + c)
                higher = maximum(top, level)
                old, new, top = _exp2(top - higher), _exp2(level - higher), higher
                weight = weight * old + its_weight * new
                for row in range(0, HEAD, ROWS):
                    corner = row * stride + start // 4
                    for c, sums in enumerate(products(words, values, corner, (stride, 1), count // 4, zeros, 0), row):
                        store(room, c * TILE, _row(room, c) * old + sums * new)
            share = splat(1 / LARGEST, TILE) / weight
            for c in range(HEAD):
                store(out, (t * width + first + c) * TILE, _row(room, c) * share * spreads[c] + means[c])
