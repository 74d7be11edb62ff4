"""The figures of `evaluate` and `cross-validate` as text."""

import json
from collections.abc import Iterator
from typing import Any

from mmil.cli.alignment import aligned
from mmil.evaluation.names import CLASS_FIGURES, FIGURES, percent
from mmil.messages import count

_WIDEST_CONFUSION = 30
_BESIDE = ("95% interval", "guessing")


def evaluation_text(result: dict[str, Any]) -> Iterator[str]:
    if "jobs" in result:
        yield from result["jobs"]
        return
    if "paid_calls" in result:
        yield json.dumps(result)
        return
    if "nouns" in result:
        rows = [(noun, of["bags"], percent(of["ap"]), percent(of["auroc"])) for noun, of in result["nouns"].items()]
        yield from aligned([("noun", "bags", "held-out AP", "AUROC"), *rows])
        return
    notes = [f"{count(result['bags'], 'bag')} scored"]
    if result["include_seen"]:
        notes.append(f"INCLUDING {result['seen']} seen in training, so this is no fair test")
    elif result["seen"]:
        notes.append(f"{result['seen']} left out as seen in training (itself, a near-copy or its group)")
    if result.get("edited"):
        notes.append(_edited(result))
    if result["unlisted"]:
        notes.append(f"{count(result['unlisted'], 'labelled bag')} not in the split, so neither trained on nor scored")
    if result["skipped"]:
        notes.append(f"{count(result['skipped'], 'image')} skipped as unreadable")
    if result.get("unfamiliar"):
        notes.append(f"{result['unfamiliar']} of those scored marked unfamiliar, as unlike any in training")
    yield from ("; ".join(notes), "")
    if recall := result.get("recall_by_boxes"):
        lines = [(n, *(percent(recall[overlap][n]) for overlap in recall)) for n in next(iter(recall.values()))]
        lines.append(("95% interval", *(" to ".join(map(percent, ends)) for ends in result["intervals"].values())))
        yield from aligned([("boxes", *(f"recall at IoU {overlap}" for overlap in recall)), *lines], 0)
        return
    means = [
        (title, percent(result[name]), *_beside(result, name)) for name, title in FIGURES.items() if name in result
    ]
    yield from aligned([("", "%", *_BESIDE), *means])
    classes = result["classes"]
    columns = [name for name in CLASS_FIGURES if any(name in figures for figures in classes.values())]
    each = [(name, of["bags"], *(percent(of.get(column)) for column in columns)) for name, of in classes.items()]
    yield from ("", *aligned([("class", "bags", *(CLASS_FIGURES[name] for name in columns)), *each]))
    yield from _by_class_with_intervals(result)
    if "confusion" in result:
        yield from ("", *_confusion(**result["confusion"]))


def cross_validation_text(result: dict[str, Any]) -> Iterator[str]:
    def spread(each: dict[str, Any], name: str) -> tuple[str, ...]:
        return percent(each[name]), percent(each["deviations"].get(name)), *_beside(each, name)

    first = result.get("sweep", [result])[0]
    skipped = f"; {count(first['skipped'], 'image')} skipped as unreadable" if first["skipped"] else ""
    notes = f"{skipped}; {_edited(first)}" if first.get("edited") else skipped
    yield from (f"{count(first['fits'], 'fit')}; {count(first['bags'], 'bag')} scored in each repeat{notes}", "")
    if "sweep" in result:
        name = "mean_class_accuracy" if "mean_class_accuracy" in first else "map"
        rows = [(each["method"], each["words"], *spread(each, name)) for each in result["sweep"]]
        yield from aligned([("method", "words", FIGURES[name], "deviation", *_BESIDE), *rows])
    else:
        figures = [(title, *spread(result, name)) for name, title in FIGURES.items() if name in result]
        yield from aligned([("", "%", "deviation", *_BESIDE), *figures])
        yield from _by_class_with_intervals(result)


def _by_class_with_intervals(result: dict[str, Any]) -> Iterator[str]:
    def cell(name: str, figure: str) -> str:
        ends = " to ".join(percent(end, 1) for end in intervals[name].get(figure, ()))
        return f"{percent(result['classes'][name][figure], 1)} ({ends})" if ends else "-"

    if intervals := result.get("class_intervals", {}):
        titles = {"recall": "recall (sensitivity)", "specificity": "specificity", "auroc": "AUROC"}
        rows = [(name, *(cell(name, figure) for figure in titles)) for name in intervals]
        yield from ("", *aligned([("with 95% intervals", *titles.values()), *rows]))


def _edited(result: dict[str, Any]) -> str:
    return f"{count(result['edited'], 'test label')} edited after seeing predictions, which may flatter the model"


def _beside(result: dict[str, Any], name: str) -> tuple[str, str]:
    return " to ".join(map(percent, result["intervals"][name])), percent(result["chance"][name])


def _confusion(classes: list[str], counts: list[list[int]]) -> Iterator[str]:
    if len(classes) <= _WIDEST_CONFUSION:
        rows = [(f"{i + 1:2} {name}", *(n or "." for n in counts[i])) for i, name in enumerate(classes)]
        return aligned([("confusion: true \\ predicted", *range(1, len(classes) + 1)), *rows])
    mistakes = [(classes[i], classes[j], n) for i, row in enumerate(counts) for j, n in enumerate(row) if i != j and n]
    return aligned([("most confused: true", "predicted", "bags"), *sorted(mistakes, key=lambda row: -row[2])[:15]], 2)
