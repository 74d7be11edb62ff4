"""How well some predictions did on their test bags: figures, counts of mistakes, and curves."""

from typing import Any

import numpy as np

from mmil.errors import InputError
from mmil.evaluation.scoring import outcome_of, read_test_bags
from mmil.reports.curves import charts
from mmil.reports.sections.materials import Materials
from mmil.reports.sections.models import Shown
from mmil.reports.wording import no_class

_MIX_UPS = 10


def scores_section(shown: Shown, materials: Materials) -> dict[str, Any]:
    """`tested` lists the test bags by index. If there are none, `figures` is None."""
    store, section = shown.store, dict[str, Any](name=str(shown.name), tested=[], figures=None)
    if store.recipe["predict"]["use_labels"]:
        materials.notices.append(f"{shown.name} was made with --use-labels, so its boxes had the true labels' help.")
    store.leave_out("images/heat", "tiles/boxes", "tiles/scores", "tiles/attention")
    try:
        items, counts = read_test_bags(store, None, False, materials.jobs)
    except InputError as error:
        return section | {"why_unscored": str(error).removeprefix(f"{store.path}: ")}
    outcome, stem = outcome_of(store, items), "-".join(shown.name.with_suffix("").parts[-2:])
    figures = counts | outcome.figures()
    scores, said, labels = (outcome.columns[name] for name in ("scores", "decided", "labels"))
    curves = charts(outcome.classes, scores, labels)
    for chart in curves:
        materials.keep(f"{stem} {chart.title.lower()}", "curves", chart)
    if confusion := figures.get("confusion"):
        materials.keep(f"{stem} confusion", "confusion", confusion["classes"], confusion["counts"])
    has_class, silent = (labels > 0).any(axis=1), ~said.any(axis=1)
    true, absent = np.column_stack([labels > 0, ~has_class]), np.column_stack([labels < 0, has_class])
    said = np.column_stack([said, silent])
    names, missed, false = [*outcome.classes, no_class(store.catalog)], true & ~said, absent & said
    tallies = np.column_stack([each.sum(axis=0) for each in (true & said, missed, false)])
    return section | {
        "tested": list(items),
        "figures": figures,
        "right": round(figures["accuracy"] * len(items)),
        "overlooked": int((has_class & silent).sum()),
        "tallies": dict(zip(names, tallies.tolist(), strict=True)),
        "mix_ups": _mix_ups(names, missed, false),
        "charts": curves,
    }


def _mix_ups(names: list[str], missed: np.ndarray, false: np.ndarray) -> list[tuple[str, str, int]]:
    """The commonest pairs of a label that was missed and one that was wrongly given, with their counts."""
    table = missed.T.astype(np.float32) @ false
    cells = np.argwhere(table)[np.argsort(-table[table > 0], kind="stable")][:_MIX_UPS]
    return [(names[true], names[said], int(table[true, said])) for true, said in cells]
