"""Each fast descriptor against a slow twin, written from its definition, that handles one patch at a time."""

import cv2
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.color
import skimage.data

from mmil.features.paper.patches import describe_boxes, describe_windows
from mmil.features.settings import DESCRIPTORS, SIFT_WORDS
from mmil.geometry.grid import boxes_of, windows

PHOTO = skimage.data.astronaut()[60:204, 150:318]
ALL = list(DESCRIPTORS)


def tent(length, centre, reach):
    return np.maximum(0, 1 - np.abs(np.arange(length) + 0.5 - centre) / reach)


def bilinear_cells(maps, top, left, count, side):
    height, width, _ = maps.shape
    down = np.array([tent(height, top + side * (i + 0.5), side) for i in range(count)])
    across = np.array([tent(width, left + side * (j + 0.5), side) for j in range(count)])
    return np.einsum("iy,jx,yxc->ijc", down, across, maps, optimize=True)


def gradient(grey):
    padded = np.pad(grey, 1, mode="edge")
    dx, dy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    return np.hypot(dx, dy), np.arctan2(dy, dx) % (2 * np.pi)


def slow_hog(grey, top, left):
    length, angle = gradient(grey)
    nearest = np.floor(angle / (2 * np.pi) * 18 + 0.5 + 1e-4).astype(int) % 18
    cells = bilinear_cells(np.eye(18)[nearest] * length[..., None], top, left, 3, 16)
    undirected = cells[..., :9] + cells[..., 9:]
    energy = np.pad((undirected**2).sum(axis=2), 1, mode="edge")
    out = []
    for y, x in np.ndindex(3, 3):
        norms = np.array(
            [np.sqrt(energy[y + i : y + i + 2, x + j : x + j + 2].sum() + 1e-4) for i, j in np.ndindex(2, 2)]
        )
        directed, folded = (np.minimum(values[y, x] / norms[:, None], 0.2) for values in (cells, undirected))
        out += [*directed.sum(axis=0) / 2, *folded.sum(axis=0) / 2, *folded.sum(axis=1) / np.sqrt(18)]
    return np.array(out)


def slow_lbp(grey, top, left):
    padded = np.pad(grey, 1, mode="edge")
    ring = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
    brighter = np.stack([np.roll(padded, (-dy, -dx), (0, 1))[1:-1, 1:-1] > grey + 1e-5 for dy, dx in ring], axis=2)
    starts = brighter & ~np.roll(brighter, 1, axis=2)
    runs = starts.sum(axis=2)
    bins = np.select([runs == 0, runs == 1], [56, 7 * starts.argmax(axis=2) + brighter.sum(axis=2) - 1], 57)
    cells = bilinear_cells(np.eye(58)[bins], top, left, 3, 16)
    return np.sqrt(cells / cells.sum(axis=2, keepdims=True)).ravel()


def slow_gist(grey, top, left):
    def blur(image):
        return scipy.ndimage.gaussian_filter(image, 2.5, mode="mirror")

    detail = np.log1p(255 * grey) - blur(np.log1p(255 * grey))
    detail = np.pad(detail / (0.2 + np.sqrt(blur(detail**2))), 10, mode="symmetric")
    y, x = np.mgrid[-10:11, -10:11]
    energies = []
    for count, frequency, deviation in ((6, 0.3, 1.4), (6, 0.162, 2.6), (4, 0.088, 3.9)):
        envelope = np.exp(-(x**2 + y**2) / (2 * deviation**2))
        for angle in np.pi * np.arange(count) / count:
            gabor = envelope / envelope.sum() * np.exp(2j * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)))
            energy = np.abs(scipy.signal.fftconvolve(detail, gabor, mode="valid"))
            energies.append(energy[round(top) :, round(left) :][:48, :48].reshape(4, 12, 4, 12).mean(axis=(1, 3)))
    return np.stack(energies, axis=2).ravel()


def slow_sift(grey, top, left):
    length, angle = gradient(grey)
    away = np.abs((angle[..., None] / (2 * np.pi) * 8 - np.arange(8) + 4) % 8 - 4)
    maps = length[..., None] * np.maximum(0, 1 - away)
    words, counts = np.load(SIFT_WORDS).astype(float), np.zeros(100)
    first = [min(int(start / 6 + 0.51), (side - 48) // 6) for start, side in zip((top, left), grey.shape, strict=True)]
    for i, j in np.ndindex(6, 6):
        descriptor = bilinear_cells(maps, 6 * (first[0] + i), 6 * (first[1] + j), 4, 4).ravel()
        descriptor = np.minimum(descriptor / np.linalg.norm(descriptor), 0.2)
        counts[np.linalg.norm(words - descriptor / np.linalg.norm(descriptor), axis=1).argmin()] += 1
    return np.sqrt(counts)


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.mark.parametrize("size", [48, 72, 96])
@pytest.mark.parametrize(
    ("name", "twin", "least"),
    [("hog", slow_hog, 0.9995), ("lbp", slow_lbp, 0.9999), ("gist", slow_gist, 0.995), ("sift", slow_sift, 0.98)],
)
def test_descriptor_equals_its_slow_twin(name, twin, least, size):
    scales = windows(168, 144, [size], 16)
    fast, boxes = describe_windows(PHOTO, scales, [name]).astype(float), boxes_of(scales)
    grey = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY) / 255
    grey = cv2.resize(grey, (168 * 48 // size, 144 * 48 // size), interpolation=cv2.INTER_AREA)
    assert fast.shape == (len(boxes), DESCRIPTORS[name])
    for i in (0, 6, len(boxes) // 2 + 1, len(boxes) - 1):
        assert cosine(fast[i], twin(grey, boxes[i, 1] * 48 / size, boxes[i, 0] * 48 / size)) > least
    assert cosine(fast[1], twin(grey, 24, 32)) < least  # the bar does tell patches apart


def test_lab_equals_its_slow_twin():
    scales = windows(168, 144, [48, 72, 96], 16)
    lab = skimage.color.rgb2lab(PHOTO)
    edges = [np.linspace(0, 256 / 2.55, 17), *[np.r_[-200, np.arange(-60.5, 52, 8), 200]] * 2]
    for (x0, y0, x1, y1), fast in zip(boxes_of(scales), describe_windows(PHOTO, scales, ["lab"]), strict=True):
        counts = np.concatenate([np.histogram(lab[y0:y1, x0:x1, c], edges[c])[0] for c in range(3)])
        assert cosine(fast.astype(float), np.sqrt(counts)) > 0.98


def test_fused_rows_are_the_weighted_descriptors_side_by_side():
    scales = windows(168, 144, [48, 96], 16)
    alone = np.hstack([describe_windows(PHOTO, scales, [name]) for name in ALL]).astype(float)
    alone *= np.repeat([1, 1, 1, 0.5, 0.3], list(DESCRIPTORS.values()))
    assert alone.shape[1] == 1205
    np.testing.assert_allclose(describe_windows(PHOTO, scales, ALL), alone / np.sqrt(3.34), atol=5e-4)


@pytest.mark.parametrize("level", [0, 1, 77, 255])
def test_a_blank_image_has_no_edges_and_no_texture(level):
    blank, scales = np.full((131, 149), level, np.uint8), windows(149, 131, [48, 72, 96], 16)
    assert not describe_windows(blank, scales, ["hog", "gist"]).any()
    fused = describe_windows(blank, scales, ALL).astype(float)
    np.testing.assert_allclose(fused, np.broadcast_to(fused[0], fused.shape), atol=5e-3)
    np.testing.assert_allclose(np.linalg.norm(fused, axis=1), 1, atol=1e-3)


def test_grey_stored_as_colour_is_described_alike():
    grey, scales = np.ascontiguousarray(PHOTO[..., 1]), windows(168, 144, [48, 72], 16)
    np.testing.assert_array_equal(
        describe_windows(grey, scales, ALL), describe_windows(np.dstack([grey] * 3), scales, ALL)
    )


def test_a_box_is_described_like_the_patch_cut_out():
    cut = describe_windows(np.ascontiguousarray(PHOTO[10:106, 20:116]), windows(96, 96, [96], 16), ALL)
    np.testing.assert_allclose(describe_boxes(PHOTO, np.array([[20, 10, 116, 106]]), ALL), cut, atol=1e-3)
