"""YOLO data sets: a text file of boxes or polygons for each image, and perhaps a data.yaml."""

import os
import posixpath
from pathlib import Path
from typing import Any

from mmil.data.catalog import Account, Bag, Catalog, Image, Skipped, TrueBox, labels_of_objects, settle_validation
from mmil.data.class_folders import part_folders, split_in
from mmil.data.folders import Exclusion, list_images
from mmil.data.tables import read_text
from mmil.errors import InputError, some

SUFFIXES = (".yaml", ".yml")
_NAMES = ("classes.txt", "obj.names", "classes.names", "labels/classes.txt")
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)  # in EXIF


def is_yolo(path: Path) -> bool:
    """By a YAML file; by text files in labels/ parallel to images/; or by them beside the images, with class names."""
    if not path.is_dir():
        return path.suffix.lower() in SUFFIXES
    for folder in part_folders(path):
        if (folder / "images").is_dir() and next((folder / "labels").rglob("*.txt"), None):
            return True
    beside = (file.with_suffix(".txt").exists() for suffix in ("jpg", "png") for file in path.glob(f"*.{suffix}"))
    return any((path / name).exists() for name in _NAMES) and any(beside)


def read_yolo(path: Path, exclusion: Exclusion) -> Catalog:
    """An image whose text file is empty holds no class. One with no such file is unlabelled."""
    root, settings = _settings(path)
    names, account = _class_names(root, settings), Account("a YOLO data set")
    paths, skipped = list_images(root, account)
    parts = _parts(path, root, settings, paths)
    images, objects = [], []
    for file in paths:
        if file not in parts:
            account.pass_over(file, "in no part of the data set")
        elif not exclusion.leaves_out(file, account):
            try:
                objects.append(read_label_file(root / _label_file(file), root / file, names))
                images.append(Image(file, objects=objects[-1] or ()))
            except OSError:
                skipped.append(Skipped(file, "not an image whose size can be read", file))
    if not images:
        raise InputError(f"{path}: a YOLO data set, but no images were found in {root}")
    used = {_label_file(image.path) for image in images} | {*_NAMES, "data.yaml", path.name}
    account.passed_over["not images"] = [name for name in account.passed_over.get("not images", ()) if name not in used]
    classes, labels = labels_of_objects(objects)
    splits = settle_validation([parts[image.path] for image in images], labels)
    bags = [Bag(image.path, (image,), split=split) for image, split in zip(images, splits, strict=True)]
    return Catalog(str(root), classes, bags, labels, skipped=skipped, account=account)


def bare_labels(path: Path) -> tuple[list[Path], dict[str, str] | None]:
    """The text files of a folder that has no images, as annotation tools export them; and the classes' names."""
    root = path if path.is_dir() else path.parent
    if not (path.is_dir() or path.suffix.lower() in SUFFIXES) or list_images(root, Account())[0]:
        return [], None
    lists = {*_NAMES, "train.txt", "val.txt", "test.txt"}
    files = sorted(file for file in root.rglob("*.txt") if file.name not in lists and not file.name.startswith("."))
    names = _class_names(root, _settings(path)[1]) if files else None
    return files, names or (_class_names(root.parent, _settings(root.parent)[1]) if root.name == "labels" else None)


def _settings(path: Path) -> tuple[Path, dict[str, Any]]:
    """The data set's folder, and what its YAML file says."""
    import yaml

    found = {}
    for file in sorted(file for suffix in SUFFIXES for file in path.glob(f"*{suffix}")) if path.is_dir() else [path]:
        try:
            content = yaml.load(read_text(file), yaml.BaseLoader)  # only text, so a class may be called "no"
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{file}: not YAML ({error})") from error
        if isinstance(content, dict) and "names" in content:
            found[file.name] = content
    if len(found) > 1:
        raise InputError(f"{path}: has several YOLO files ({some([*found])}); give one of them")
    if not found and not path.is_dir():
        raise InputError(f"{path}: not a YOLO data.yaml, which has the key names")
    settings, here = next(iter(found.values()), {}), Path(os.path.abspath(path if path.is_dir() else path.parent))
    stated = Path(os.path.normpath(here / str(settings.get("path", ""))))
    holds_data = path.is_dir() or is_yolo(here) or not stated.is_dir()  # `path` is often another machine's
    return here if holds_data else stated, settings


def _class_names(root: Path, settings: dict[str, Any]) -> dict[str, str] | None:
    names = settings.get("names")
    if names is None and (file := next((root / name for name in _NAMES if (root / name).exists()), None)):
        names = read_text(file).strip().splitlines()
    if names is None:
        return None
    pairs = names.items() if isinstance(names, dict) else enumerate([names] if isinstance(names, str) else names)
    return {str(number): str(name).strip() for number, name in pairs}


def _parts(path: Path, root: Path, settings: dict[str, Any], paths: list[str]) -> dict[str, str]:
    """The part of each image that belongs to the data set: by the YAML file, or else by its folders."""
    parts: dict[str, str] = {}
    for part in ("test", "val", "train"):  # train wins: an image that is listed for both is no test
        entries = settings.get(part) or []
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            place = _existing(root, entry)
            if place is None and part != "test":  # exporters name a test folder even where they write none
                raise InputError(f"{path}: its {part} images, {entry}, are not in {root}; mend the path")
            if place is not None and (root / place).is_file():
                listed = (_existing(root, line.strip()) for line in read_text(root / place).splitlines())
                parts |= dict.fromkeys(filter(None, listed), part)
            elif place is not None:
                parts |= {file: part for file in paths if place == "." or file.startswith(f"{place}/")}
    in_images = [file for file in paths if "images" in file.split("/")[:-1]] or paths
    return parts or {
        file: next((part for folder in file.split("/")[:-1] if (part := split_in(folder)[0])), "") for file in in_images
    }


def _existing(root: Path, entry: str) -> str | None:
    """The longest ending of a path that exists below `root`."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    endings = ["/".join(parts[i:]) for i in range(len(parts))] or ["."]
    return next((ending for ending in endings if os.path.exists(root / ending)), None)


def _label_file(image: str) -> str:
    return posixpath.splitext("/labels/".join(f"/{image}".rsplit("/images/", 1)))[0][1:] + ".txt"


def read_label_file(file: Path, image: Path, names: dict[str, str] | None) -> tuple[TrueBox, ...] | None:
    """Those in an image's text file, in pixels. None if there is no such file."""
    import PIL.Image

    if not file.exists():
        return None
    lines = [(number, line.split()) for number, line in enumerate(read_text(file).splitlines(), 1) if line.strip()]
    if not lines:
        return ()
    with PIL.Image.open(image) as opened:
        turned = "exif" in opened.info and opened.getexif().get(_ORIENTATION) in _SIDEWAYS
        size = opened.size[::-1] if turned else opened.size
    objects = []
    for number, (label, *cells) in lines:
        try:
            label = str(int(float(label)))
            objects.append(_true_box(label if names is None else names[label], [*map(float, cells)], *size))
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{file}, line {number}: not a class with a box or polygon, in fractions of the image"
            ) from error
        except KeyError as error:
            raise InputError(f"{file}, line {number}: class {label} has no name; add it to the names") from error
    return tuple(objects)


def _true_box(label: str, values: list[float], width: int, height: int) -> TrueBox:
    """From a centre and a size, perhaps with a score or key points after them; or from a polygon's corners."""
    is_polygon = len(values) >= 6 and len(values) % 2 == 0 and max(values) < 2
    values = values if is_polygon else values[:4]
    if len(values) < 4 or not all(-0.5 <= value <= 1.5 for value in values):
        raise ValueError
    pixels = tuple(value * (width, height)[i % 2] for i, value in enumerate(values))
    x, y, w, h = pixels[:4]
    xs, ys = (pixels[::2], pixels[1::2]) if is_polygon else ((x - w / 2, x + w / 2), (y - h / 2, y + h / 2))
    box = max(0, round(min(xs))), max(0, round(min(ys))), min(width, round(max(xs))), min(height, round(max(ys)))
    return TrueBox(label, box, False, (pixels,) if is_polygon else ())
