"""Other tools' HDF5 files of one slide's features: CLAM's, TRIDENT's and STAMP's."""

from pathlib import Path

import h5py
import numpy as np

from mmil.data.vector_bags import VectorFile, tile_boxes
from mmil.errors import UnreadableError

_FEATURES = ("features", "feats", "patch_embeddings")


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
            return VectorFile(
                file[name].shape, file[name].dtype, "coords" in file, str(encoder), lambda: _read(path, name)
            )
    except OSError as error:
        raise UnreadableError("not a whole HDF5 file") from error


def _read(path: Path, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    with h5py.File(path, "r", locking=False) as file:
        if "coords" not in file:
            return file[name][()], None
        side = file["coords"].attrs.get(
            "patch_size_level0", file.attrs.get("tile_size_um", file.attrs.get("tile_size"))
        )
        return file[name][()], tile_boxes(file["coords"][()], side or _clam_side(path))


def _clam_side(path: Path) -> float | None:
    """CLAM keeps the patch size only in patches/SLIDE.h5, in pixels of the patches' level."""
    if (patches := path.parent.parent / "patches" / path.name).is_file():
        with h5py.File(patches, "r", locking=False) as file:
            if "coords" in file and "patch_size" in (attributes := file["coords"].attrs):
                return float(attributes["patch_size"] * np.ravel(attributes.get("downsample", 1))[0])
    return None
