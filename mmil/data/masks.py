"""Tell masks and annotation pictures from photos, and find the photo that each belongs to.

Files are judged by families: those with the same mask-like folder, the same addition to a photo's name and the same
extension. Names make a family suspect. Where a class could be named so too, a few files' pixels decide.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mmil.data.catalog import Account, Catalog
from mmil.data.folders import IMAGE_SUFFIXES, list_images, words_of

PHOTO_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "pictures", "jpegimages", "rgb", "frames"}
_MASK = "masks?|msk|seg|segs|segm|segmaps?|segmentations?|gt|gts|labels?|lbl|ann|anns|anno|trimaps?|mattes?|roi"
_MASK += "|segmented|binary|targets?|truth|outlines?|contours?"
_DRAWN = "annotations?|annotated|overlays?|groundtruths?|superpixels|labelids|gtfine"
_MASK_WORD = re.compile(f"{_MASK}|{_DRAWN}")
_DRAWN_WORD = re.compile(_DRAWN)  # no class is called so
_WORD = rf"(?:ground[ _-]?truth|{_MASK}|{_DRAWN})"
_SUFFIX = re.compile(rf"(.+?)(?:[ _.(-]+|(?<=\d))({_WORD})(?:[ _.-]?\d+|[_.-][a-z_]+)?\)?", re.IGNORECASE)
_PREFIX = re.compile(rf"({_WORD})(?:[ _.-]+|(?=\d))(.+)", re.IGNORECASE)
_PHOTO_AFFIX = re.compile(r"^(image|img)[ _.-]*|[ _.-](image|img|rgb|sat|raw|orig|original|leftimg8bit)$")
_ANY_SUFFIX = re.compile(r"(.+)(?:[ _.-]|(?<=\d))([^\W\d_]+)")
_ANY_PREFIX = re.compile(r"([^\W\d_]+)(?:[ _.-]|(?=\d))(.+)")
_LOSSY = ("jpg", "jpeg")
_SAMPLE = 8


class _File(NamedTuple):
    path: str
    folder: str
    stem: str
    extension: str


# What makes a file suspect: a mask's word added to the name of a photo beside it; a folder named like masks; a lesser
# hint in its name, such as another extension; or only that a file in another folder has its name.
_Clue = Literal["affix", "folder", "hint", "namesake"]
_Family = list[tuple[_File, _File | None]]  # files that may be masks, each with its photo if it has one


def _file(path: str) -> _File:
    folder, _, name = path.rpartition("/")
    stem, dot, extension = name.lower().rpartition(".")
    return _File(path, folder, stem if dot else extension, extension * bool(dot))


@lru_cache(maxsize=4096)
def _mask_folder(folder: str) -> str:
    """The path as far as the last folder that is named like masks, if any is."""
    parts = folder.split("/")
    named = [i for i, part in enumerate(parts) if any(map(_MASK_WORD.fullmatch, words_of(part)))]
    return "/".join(parts[: named[-1] + 1]) if named and not _holds_photos("/".join(parts[named[-1] + 1 :])) else ""


@lru_cache(maxsize=4096)
def _holds_photos(folder: str) -> bool:
    return not PHOTO_WORDS.isdisjoint(words_of(folder))


def _stem_and_affix(stem: str) -> tuple[str, str]:
    if match := _SUFFIX.fullmatch(stem):
        return match[1], match[2]
    if match := _PREFIX.fullmatch(stem):
        return match[2], match[1]
    return ("", stem) if _MASK_WORD.fullmatch(stem) else (stem, "")  # mask.png beside image.png


@lru_cache(maxsize=4096)
def _subject(folder: str) -> tuple[str, ...]:
    """The words of a path that parallel folders of photos and of masks have in common."""
    return tuple(word for word in words_of(folder) if word not in PHOTO_WORDS and not _MASK_WORD.fullmatch(word))


class _Photos:
    """Files by their stems, to find the one that a mask is named after."""

    def __init__(self, files: Iterable[_File]) -> None:
        self._by_stem: dict[str, dict[tuple[str, ...], list[_File]]] = defaultdict(dict)
        for file in files:
            for stem in {file.stem, _PHOTO_AFFIX.sub("", file.stem)}:
                self._by_stem[stem].setdefault(_subject(file.folder), []).append(file)

    def beside(self, mask: _File, stem: str) -> _File | None:
        alike = self._by_stem.get(stem, {}).get(_subject(mask.folder), ())
        others = (file for file in alike if file.folder == mask.folder and file.path != mask.path)
        return min(others, key=lambda file: file.extension not in _LOSSY, default=None)

    def namesake(self, file: _File) -> _File | None:
        """The file of the same stem in the folder above, or else the only other one anywhere."""
        above, found = file._replace(folder=file.folder.rpartition("/")[0]), self._by_stem[file.stem]
        others = (
            [files[0] for words, files in found.items() if words != _subject(file.folder)] if len(found) == 2 else []
        )
        return (self.beside(above, file.stem) if above.folder else None) or next(iter(others), None)

    def nearest(self, mask: _File, stems: Iterable[str]) -> _File | None:
        """The photo whose folders have most in common with the mask's. Of equals, a test image; else none."""
        own = _subject(mask.folder)
        for found in filter(None, map(self._by_stem.get, stems)):
            if own in found:
                return found[own][0]
            ranked = sorted(
                (len({*own} & {*words}), "test" in words, -len(words), files[0]) for words, files in found.items()
            )
            return ranked[-1][-1] if len(ranked) < 2 or ranked[-1][:3] != ranked[-2][:3] else None
        return None


def find_masks(root: Path, paths: Iterable[str], account: Account) -> tuple[list[str], dict[str, tuple[str, ...]]]:
    """The photos among `paths`, and each photo's masks. Other annotation pictures are passed over."""
    files = [*map(_file, paths)]
    if _plainly_photos(files):
        return [file.path for file in files], {}
    masks, aside = defaultdict(list), set()
    for (clue, name, _), pairs in _suspects(files).items():
        if verdict := _judge(root, clue, name, pairs, files):
            for mask, photo in pairs:
                aside.add(mask.path)
                if photo and verdict == "masks":
                    masks[photo.path].append(mask.path)
                else:
                    account.pass_over(mask.path, "masks of no image" if verdict == "masks" else verdict)
    photos = [file.path for file in files if file.path not in aside]
    return photos, {photo: tuple(sorted(its_masks)) for photo, its_masks in masks.items()}


def _plainly_photos(files: list[_File]) -> bool:
    """A quick answer for most large sets: JPEGs with no mask's word, and none named after another."""
    if any(file.extension not in _LOSSY for file in files) or any(map(_mask_folder, {file.folder for file in files})):
        return False
    stems = "\n".join(file.stem for file in files)
    words = {*re.findall(r"[^\W\d_]+", stems)}
    names = {(file.folder, _PHOTO_AFFIX.sub("", file.stem)) for file in files}
    ends_in_word = re.search(r"[\d _.-][^\W\d_]+$", stems, re.MULTILINE)
    return len(names) == len(files) and not ends_in_word and not any(map(_MASK_WORD.fullmatch, words))


def _suspects(files: list[_File]) -> dict[tuple[_Clue, str, str], _Family]:
    """The files that may be masks, by their clue, the name that gave it, and their extension."""
    photos, families = _Photos(files), defaultdict[tuple[_Clue, str, str], _Family](list)

    @cache
    def outside_masks() -> _Photos:
        return _Photos(file for file in files if not _mask_folder(file.folder))

    @cache
    def called_photos() -> _Photos:
        return _Photos(file for file in files if _holds_photos(file.folder))

    def suspicion(file: _File) -> tuple[_Clue, str, _File | None] | None:
        stem, affix = _stem_and_affix(file.stem)
        if affix and (photo := photos.beside(file, stem)):
            return "affix", affix, photo
        if folder := _mask_folder(file.folder):
            stems = stem, file.stem, _PHOTO_AFFIX.sub("", stem), *re.findall("(.+)[ _.-]", stem)
            return "folder", folder.rpartition("/")[2], outside_masks().nearest(file, stems)
        if affix:
            return "hint", affix, outside_masks().nearest(file, [stem])
        if photo := photos.beside(file, file.stem):
            return "hint", "", photo
        if (match := _ANY_SUFFIX.fullmatch(file.stem)) and (photo := photos.beside(file, match[1])):
            return "hint", match[2], photo
        if file.extension in _LOSSY:
            return None
        if (prefixed := _ANY_PREFIX.fullmatch(file.stem)) and (photo := photos.beside(file, prefixed[2])):
            return "hint", f"{prefixed[1]} before", photo
        if _holds_photos(file.folder.rpartition("/")[2]):
            return None
        if match and (photo := photos.nearest(file, [match[1]])):
            return "hint", match[2], photo
        photo = photos.namesake(file) or (None if _holds_photos(file.folder) else called_photos().nearest(file, [stem]))
        return ("namesake", file.folder, photo) if photo else None

    for file in files:
        if found := suspicion(file):
            families[found[0], found[1], file.extension].append((file, found[2]))
    return families


def _judge(root: Path, clue: _Clue, name: str, pairs: _Family, files: list[_File]) -> str:
    """What a family is: masks, annotation pictures, or blank for photos."""
    paired = [(mask, photo) for mask, photo in pairs if photo]
    placed = all(_within_or_parallel(mask, photo) for mask, photo in paired)
    if clue == "namesake" and not placed and len({photo.folder for _, photo in paired}) == 1:
        return ""  # two classes whose files are numbered alike
    no_class = placed or _DRAWN_WORD.search("".join(words_of(name)))
    certain = clue == "affix" or (clue == "folder" and 2 * len(paired) >= len(pairs) and no_class)
    if _look_like_masks(root, [mask for mask, _ in pairs]):
        others = [photo for _, photo in paired] or [file for file in files if not _mask_folder(file.folder)]
        if certain or (others and not _look_like_masks(root, others)):
            return "masks"
    return "annotation pictures" if certain else ""


def _within_or_parallel(mask: _File, photo: _File) -> bool:
    """Whether a mask's folder lies within the photo's, or parallel to one that is called images."""
    parallel = _holds_photos(photo.folder) and not _holds_photos(mask.folder)
    return mask.folder.startswith(f"{photo.folder}/") or (
        parallel and {*_subject(photo.folder)} <= {*_subject(mask.folder)}
    )


def _look_like_masks(root: Path, files: list[_File]) -> bool:
    """Whether a sample is made of a few flat regions. Files that cannot be read say nothing."""
    from PIL import Image

    seen = False
    for file in files[:: -(-len(files) // _SAMPLE)]:
        try:
            with Image.open(root / file.path) as image:
                lossy = image.format == "JPEG"
                image.draft(None, (256, 256))
                pixels = np.atleast_3d(np.asarray(image.resize((128, 128), Image.Resampling.NEAREST))).astype(np.int64)
        except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
            continue
        if lossy:
            even = (abs(np.diff(pixels, axis=1)) < 2).all(axis=2).mean()
            flat = bool(max(even, (np.minimum(pixels, 255 - pixels) < 12).all(axis=2).mean()) > 0.9)
        else:
            counts = np.sort(np.unique(pixels @ 257 ** np.arange(pixels.shape[2]), return_counts=True)[1])
            same = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2).mean()
            flat = bool(same > (0.75 if len(counts) < 64 else 0.95) and counts[-32:].sum() > 0.98 * counts.sum())
        if not flat:
            return False
        seen = True
    return seen


def with_masks_nearby(catalog: Catalog) -> Catalog:
    """For a catalog whose images a table listed: attach the masks beside or parallel to them, and drop listed masks."""
    root, listed = Path(catalog.root), dict.fromkeys(catalog.paths)
    own = {path.rpartition("/")[0] for path in listed}
    above = {"/".join(parts[:i]) for parts in (folder.split("/") for folder in own) for i in range(len(parts) + 1)}
    nearby: list[str] = []
    for folder in sorted(folder for folder in above if os.path.isdir(root / folder) and not folder.startswith("/")):
        for name in sorted(os.listdir(root / folder)):
            path = f"{folder}/{name}".removeprefix("/")
            if name.lower().endswith(IMAGE_SUFFIXES):
                nearby += [path] if folder in own and path not in listed else []
            elif path not in above and _mask_folder(name) and os.path.isdir(root / path):
                below = list_images(root / path, Account())[0]
                nearby += [f"{path}/{file}" for file in below if file.lower().endswith(IMAGE_SUFFIXES)]
    photos, masks = find_masks(root, [*listed, *nearby], found := Account())
    for cause, names in found.passed_over.items():
        for name in filter(listed.__contains__, names):
            catalog.account.pass_over(name, cause)
    kept = {*photos}
    if not masks and kept.issuperset(listed):
        return catalog
    return catalog.with_images(
        lambda image: image._replace(masks=image.masks or masks.get(image.path, ())) if image.path in kept else None
    )


def match_masks(masks: Iterable[str], paths: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Each image's masks, of files that are all known to be masks. Their names may have a suffix or a prefix."""
    photos, found = _Photos(map(_file, paths)), defaultdict(list)
    for mask in map(_file, masks):
        stems = mask.stem, _stem_and_affix(mask.stem)[0], *re.findall(r"(.+)[ _.-]\D", mask.stem)
        if photo := photos.nearest(mask, stems):
            found[photo.path].append(mask.path)
    return {photo: tuple(its_masks) for photo, its_masks in found.items()}
