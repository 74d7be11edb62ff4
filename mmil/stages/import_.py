"""`mmil import`"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np

from mmil.data.bag_rows import agreed, bags_of, require_group_chosen
from mmil.data.catalog import Account, Catalog, Skipped, label_matrix
from mmil.data.class_folders import places_of
from mmil.data.classic import read_classic
from mmil.data.datasets import with_own_split
from mmil.data.folders import Exclusion
from mmil.data.headers import NONE, named_headers
from mmil.data.labels import label_sets
from mmil.data.options import ClassLevel, Exclude, LabelSeparator
from mmil.data.slide_tables import read_labels, rows_by_bag
from mmil.data.tables import Row
from mmil.engine.per_bag import write_store
from mmil.errors import InputError, some
from mmil.messages import log
from mmil.options import Columns, Help, Jobs, NegativeLabel, Out, stage
from mmil.sources.files import describe
from mmil.sources.vectors import Vectors, vector_files
from mmil.stores.outputs import refuse_overwriting


@stage
def import_(
    source: Annotated[
        Path, Help("A folder of .h5, .npy, .npz, .pt or .csv, one a bag; or a .csv, .arff, .data, .mat.")
    ],
    out: Out,
    *,
    labels: Annotated[Path | None, Help("Table of each bag's name and label, and perhaps its group and split.")] = None,
    slides: Annotated[Path | None, Help("STAMP's table of PATIENT and FILENAME; --labels is then by patient.")] = None,
    by_patient: Annotated[bool, Help("Pool the slides of each patient, or other group, into one bag.")] = False,
    columns: Columns = None,
    exclude: Exclude = None,
    label_separator: LabelSeparator = None,
    class_level: ClassLevel = None,
    negative_label: NegativeLabel = None,
    jobs: Jobs = None,
) -> Path:
    """Bring in bags that are vectors already, such as slides' tiles or molecules' shapes.

    Example: mmil import h5_files --labels slides.csv -o features.h5
    """
    if slides and not labels:
        raise InputError("--slides needs --labels, the table of patients")
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if class_level and (labels or not source.is_dir()):
        raise InputError("--class-level is for class folders, but a table gives these labels; leave it out")
    exclusion, account = Exclusion(exclude), Account("bags of vectors")
    if source.is_dir():
        if label_separator and not labels:
            raise InputError(f"{source}: --label-separator is for a table; give one with --labels")
        files, skipped, left_out = vector_files(source, [*filter(None, (labels, slides))], exclusion, account)
        places = [] if labels else places_of(source, [*files], class_level)
        rows = {name: [Row(name, place._asdict())] for name, place in zip(files, places, strict=False)}
    else:
        listed = read_classic(source, columns, account, ("label", "group", "split") if labels else ())
        skipped, left_out = list[Skipped](), [name for name in listed if exclusion.leaves_out(name, account)]
        rows = {name: bag.rows for name, bag in listed.items() if name not in left_out}
        files = {name: listed[name].vectors for name in rows}
        for name in (name for name, its_rows in rows.items() if len(its_rows) > 1):
            agreed(name, rows[name], "label")
    exclusion.require_used(source, [*files])
    if table := labels and read_labels(labels, slides, columns):
        rows = rows_by_bag(table, [*files], [*left_out, *(entry.name for entry in skipped)], skipped)
        account.columns, account.ignored_columns = account.columns | table.used, table.others
    for role, header in named_headers(columns).items():
        if header != NONE and ("name" if role == "path" else role) not in account.columns:
            advice = "for one bag a patient, give --by-patient" if role == "bag" else "leave it out"
            raise InputError(f"--columns {role}={header}: no table of this command has a {role} column; {advice}")
    if by_patient:
        members = _patients(rows)
        rows = {bag: [row for name in names for row in rows[name]] for bag, names in members.items()}
        of_bags = [{name: files[name] for name in names} for names in members.values()]
    else:
        of_bags = [{name: files[name]} for name in rows]
    classes, matrix = label_matrix(
        label_sets(rows.values(), "none" if source.is_dir() and not labels else label_separator)
    )
    if table:
        require_group_chosen(table, rows, matrix, columns)
    catalog = Catalog(str(source.resolve()), classes, bags_of(rows, matrix), matrix, skipped=skipped, account=account)
    catalog = with_own_split(catalog, labels or source, columns).with_negative_label(negative_label, labels or source)
    refuse_overwriting(out, "features", [source, labels, slides])
    vectors = Vectors(source, catalog, of_bags)
    describe(source, catalog)
    if catalog.classes and not catalog.labelled.all():
        log.warning(f"{labels or source}: no label for {some(np.array(catalog.names)[~catalog.labelled].tolist(), 20)}")
    return write_store(vectors, out, [labels, slides], jobs)


def _patients(rows: dict[str, list[Row]]) -> dict[str, list[str]]:
    """Each patient's slides. One with no patient stays a bag of its own."""
    patients = {name: agreed(name, its_rows, "group") for name, its_rows in rows.items()}
    if not any(patients.values()):
        raise InputError("--by-patient needs a column of patients in --labels; name it with --columns group=...")
    slides = defaultdict(list)
    for name, patient in patients.items():
        slides[patient or name].append(name)
    return slides
