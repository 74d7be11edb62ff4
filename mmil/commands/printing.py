"""Results as text on standard output."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mmil.data.tables import write_table
from mmil.messages import count
from mmil.scoring.names import CLASS_FIGURES, FIGURES, percent

_WIDEST_CONFUSION = 30


def show(stage: str, result: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False))
    elif stage in AS_TEXT:
        print("\n".join(AS_TEXT[stage](result)))
    elif isinstance(result, dict):
        print(json.dumps(result))
    elif stage == "dump":
        write_table(sys.stdout, result)


def _table(rows: Sequence[Sequence[object]], left: int = 1) -> Iterator[str]:
    """Aligned columns, the first `left` of them to the left. Control characters in names are shown, not sent."""
    cells = [[text if (text := str(cell)).isprintable() else ascii(text) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join((str.ljust if i < left else str.rjust)(cell, widths[i]) for i, cell in enumerate(row)).rstrip()


def _evaluation(result: dict[str, Any]) -> Iterator[str]:
    if "jobs" in result:
        yield from result["jobs"]
        return
    if "paid_calls" in result:
        yield json.dumps(result)
        return
    if "nouns" in result:
        rows = [(noun, of["bags"], percent(of["ap"]), percent(of["auroc"])) for noun, of in result["nouns"].items()]
        yield from _table([("noun", "bags", "held-out AP", "AUROC"), *rows])
        return
    notes = [f"{count(result['bags'], 'bag')} scored"]
    if result["include_seen"]:
        notes.append(f"INCLUDING {result['seen']} seen in training, so this is no fair test")
    elif result["seen"]:
        notes.append(f"{result['seen']} left out as seen in training (itself, a copy or its group)")
    if result["skipped"]:
        notes.append(f"{count(result['skipped'], 'image')} skipped as unreadable")
    yield from ("; ".join(notes), "")
    if recall := result.get("recall_by_boxes"):
        lines = [(n, *(percent(recall[overlap][n]) for overlap in recall)) for n in next(iter(recall.values()))]
        lines.append(("95% interval", *(" to ".join(map(percent, ends)) for ends in result["intervals"].values())))
        yield from _table([("boxes", *(f"recall at IoU {overlap}" for overlap in recall)), *lines], 0)
        return
    intervals = {name: " to ".join(map(percent, ends)) for name, ends in result["intervals"].items()}
    means = [
        (title, percent(result[name]), intervals.get(name, "")) for name, title in FIGURES.items() if name in result
    ]
    yield from _table([("", "%", "95% interval"), *means])
    classes = result["classes"]
    columns = [name for name in CLASS_FIGURES if any(name in figures for figures in classes.values())]
    each = [(name, of["bags"], *(percent(of.get(column)) for column in columns)) for name, of in classes.items()]
    yield from ("", *_table([("class", "bags", *(CLASS_FIGURES[name] for name in columns)), *each]))
    if "confusion" in result:
        yield from ("", *_confusion(**result["confusion"]))


def _cross_validation(result: dict[str, Any]) -> Iterator[str]:
    def spread(each: dict[str, Any], name: str) -> tuple[str, str, str]:
        ends = " to ".join(map(percent, each["intervals"].get(name, ())))
        return percent(each[name]), percent(each["deviations"].get(name)), ends

    first = result.get("sweep", [result])[0]
    skipped = f"; {count(first['skipped'], 'image')} skipped as unreadable" if first["skipped"] else ""
    yield from (f"{count(first['fits'], 'fit')}; {count(first['bags'], 'bag')} scored in each repeat{skipped}", "")
    if "sweep" in result:
        name = "mean_class_accuracy" if "mean_class_accuracy" in first else "map"
        rows = [(each["method"], each["words"], *spread(each, name)) for each in result["sweep"]]
        yield from _table([("method", "words", FIGURES[name], "deviation", "95% interval"), *rows])
    else:
        figures = [(title, *spread(result, name)) for name, title in FIGURES.items() if name in result]
        yield from _table([("", "%", "deviation", "95% interval"), *figures])


def _confusion(classes: list[str], counts: list[list[int]]) -> Iterator[str]:
    if len(classes) <= _WIDEST_CONFUSION:
        rows = [(f"{i + 1:2} {name}", *(n or "." for n in counts[i])) for i, name in enumerate(classes)]
        return _table([("confusion: true \\ predicted", *range(1, len(classes) + 1)), *rows])
    mistakes = [(classes[i], classes[j], n) for i, row in enumerate(counts) for j, n in enumerate(row) if i != j and n]
    return _table([("most confused: true", "predicted", "bags"), *sorted(mistakes, key=lambda row: -row[2])[:15]], 2)


def _info(result: dict[str, Any]) -> Iterator[str]:
    facts = [
        (name.replace("_", " "), f"{value:,}" if isinstance(value, int) else value)
        for name, value in result.items()
        if value and not isinstance(value, dict)
    ]
    yield from _table(facts, 2)
    yield from ("", *_table([("class", "bags"), *((name, bags or "") for name, bags in result["classes"].items())]), "")
    recipe = [
        (stage, ", ".join(f"{k}={v}" for k, v in settings.items())) for stage, settings in result["recipe"].items()
    ]
    yield from _table([("stage", "settings"), *recipe], 2)
    shapes = [
        (name, of["type"], " x ".join(map(str, of["shape"])))
        for name, of in result["datasets"].items()
        if all(of["shape"])
    ]
    yield from ("", *_table([("dataset", "type", "shape"), *shapes], 3))


AS_TEXT: dict[str, Callable[[Any], Iterator[str]]] = {
    "demo": _evaluation,
    "run": _evaluation,
    "evaluate": _evaluation,
    "cross_validate": _cross_validation,
    "info": _info,
}
