"""The roles of a table's columns, the headers by which each is known, and the --columns option that names others."""

import re
from functools import lru_cache

from mmil.errors import InputError

NONE = "none"  # as a header in --columns: no column has this role

PATH = (
    *("path", "image", "file", "filename", "filepath", "image_path", "name", "image_name", "image_file", "img"),
    *("img_path", "img_name", "image_filename", "relative_path", "image_id", "id_code", "id"),
)
LABEL = ("label", "labels", "class")
SPLIT = ("split",)
CORNERS = {f"{axis}{i}": (f"{axis}{i}", f"{axis}{end}") for i, end in enumerate(("min", "max")) for axis in "xy"}

_IDS = ("id", "ids", "uid", "uuid", "no", "nr", "num", "number", "code", "name", "key", "identifier", "submitter_id")
_WHOLES = "group patient subject participant case donor individual location site station camera cam deployment"
_WHOLES_WITH_ID = (
    "pt pat subj person animal trap study lesion specimen seq sequence burst video"  # alone, often a label
)
# Best first. A patient comes before a site, since a study may have only one or two hospitals.
GROUP = (
    *(f"{whole}_{end}" for whole in _WHOLES.split() for end in ("", *_IDS)),
    *("pid", "mrn", "bcr_patient_barcode", "camera_trap", "camera_trap_id", "camera_location", "camera_station"),
    *(f"{whole}_{end}" for whole in _WHOLES_WITH_ID.split() for end in _IDS),
)
# A folder that is named as one of them with a number, such as patient_07.
GROUP_FOLDER = re.compile(rf"({_WHOLES.replace(' ', '|')})[ _.-]*(id[ _.-]*)?[a-z]?\d+", re.IGNORECASE)

DATA_ROLES = ("path", "label", "caption", "split", "group", "bag", "mask")
ROLES = (*DATA_ROLES, "name", "image", *CORNERS, "score", "tag", "word")


@lru_cache(maxsize=4096)
def squashed(header: str) -> str:
    """One spelling for all the ways to write a header.

    >>> {squashed(header) for header in ("Patient ID", "patientId", "patient.id", "PATIENT_ID")}
    {'patientid'}
    """
    return re.sub(r"[\W_]+", "", header.lower())


def named_headers(option: str | None) -> dict[str, str]:
    """The header that `--columns role=header,...` gives each role."""
    pairs = [[side.strip() for side in part.partition("=")[::2]] for part in option.split(",")] if option else []
    if not all(role in ROLES and header for role, header in pairs):
        raise InputError(f"--columns {option} is not like label=Species,path=Photo; the roles are {', '.join(ROLES)}")
    if len(named := dict(pairs)) < len(pairs):
        raise InputError(f"--columns {option} names a role twice; keep one")
    return named
