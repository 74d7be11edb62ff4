"""How well some predictions did on their test bags: figures, counts of mistakes, and curves."""

from typing import Any

import numpy as np

from mmil.errors import InputError
from mmil.evaluation.scoring import outcome_of, read_test_bags
from mmil.reports.curves import charts
from mmil.reports.sections.materials import Materials
from mmil.reports.sections.models import Shown
from mmil.reports.wording import no_class

_MIX_UPS = 8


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
        section["mix_ups"] = _mix_ups(**confusion)
    has_class, silent = (labels > 0).any(axis=1), ~said.any(axis=1)
    true, absent = np.column_stack([labels > 0, ~has_class]), np.column_stack([labels < 0, has_class])
    said = np.column_stack([said, silent])
    tallies = np.stack([(true & said).sum(axis=0), (true & ~said).sum(axis=0), (absent & said).sum(axis=0)], axis=1)
    return section | {
        "tested": list(items),
        "figures": figures,
        "right": round(figures["accuracy"] * len(items)),
        "overlooked": int((has_class & silent).sum()),
        "tallies": dict(zip([*outcome.classes, no_class(store.catalog)], tallies.tolist(), strict=True)),
        "charts": curves,
    }


def _mix_ups(classes: list[str], counts: list[list[int]]) -> list[tuple[str, str, int]]:
    """The largest cells off the diagonal: the true label, the predicted one, and how many."""
    table = np.array(counts) * ~np.eye(len(classes), dtype=bool)
    cells = np.argwhere(table)[np.argsort(-table[table > 0], kind="stable")][:_MIX_UPS]
    return [(classes[true], classes[said], int(table[true, said])) for true, said in cells]
