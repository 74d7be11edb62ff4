"""Other tools' HDF5 files of one slide's features: CLAM's, TRIDENT's and STAMP's."""

from pathlib import Path

import h5py
import numpy as np

from mmil.data.vector_bags import VectorFile, commonest_step, tile_boxes, without_batch_axis
from mmil.errors import UnreadableError

_FEATURES = ("features", "feats", "patch_embeddings")
_OLD_STAMP_PIXELS, _OLD_STAMP_MICROMETRES = 224, 256  # the side of a tile


def slide_file(path: Path) -> VectorFile | None:
    """None for a file that is no bag of tiles: patch coordinates alone, or one vector for the whole slide."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            name = next((name for name in _FEATURES if isinstance(file.get(name), h5py.Dataset)), None)
            whole_slide = (
                path.parent.name.startswith("slide_features_") or file.attrs.get("feat_type", "tile") != "tile"
            )
            if name is None or whole_slide:
                return None
            encoder = file[name].attrs.get("encoder", file.attrs.get("extractor", ""))
            shape = without_batch_axis(file[name].shape)
            placed = "coords" in file
            micrometres = placed and (_states_micrometres(file) or _is_old_stamp(file, name))
            return VectorFile(shape, file[name].dtype, placed, str(encoder), lambda: _read(path, name), micrometres)
    except OSError as error:
        raise UnreadableError("not a whole HDF5 file") from error


def _read(path: Path, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    with h5py.File(path, "r", locking=False) as file:
        features = file[name][()].reshape(without_batch_axis(file[name].shape))
        if "coords" not in file:
            return features, None
        corners, side = _corners_and_side(file)
        if _is_old_stamp(file, name):
            corners, side = corners * (_OLD_STAMP_MICROMETRES / _OLD_STAMP_PIXELS), _OLD_STAMP_MICROMETRES
        return features, tile_boxes(corners, side)


def _corners_and_side(file: h5py.File) -> tuple[np.ndarray, float]:
    corners = file["coords"][()].reshape(without_batch_axis(file["coords"].shape))
    side = file["coords"].attrs.get("patch_size_level0", file.attrs.get("tile_size_um", file.attrs.get("tile_size")))
    return corners, side or _clam_side(Path(file.filename)) or commonest_step(corners)


def _states_micrometres(file: h5py.File) -> bool:
    return file.attrs.get("unit") in ("um", b"um") or "tile_size_um" in file.attrs


def _is_old_stamp(file: h5py.File, name: str) -> bool:
    """Before version 2, STAMP stated no unit, and counted in the pixels of its tiles."""
    if name != "feats" or _states_micrometres(file) or "patch_size_level0" in file["coords"].attrs:
        return False
    return bool(file["coords"].size) and round(_corners_and_side(file)[1]) == _OLD_STAMP_PIXELS


def _clam_side(path: Path) -> float | None:
    """CLAM keeps the patch size only in patches/SLIDE.h5, in pixels of the patches' level."""
    if (patches := path.parent.parent / "patches" / path.name).is_file():
        with h5py.File(patches, "r", locking=False) as file:
            if "coords" in file and "patch_size" in (attributes := file["coords"].attrs):
                return float(attributes["patch_size"] * np.ravel(attributes.get("downsample", 1))[0])
    return None
