"""What `info` finds, as text."""

from collections.abc import Iterator
from typing import Any

from mmil.cli.alignment import aligned
from mmil.data.summary import summary_lines


def info_text(result: dict[str, Any]) -> Iterator[str]:
    if result["kind"] == "data":
        yield from summary_lines(result)
        return
    facts = [
        (name.replace("_", " "), f"{value:,}" if isinstance(value, int) else value)
        for name, value in result.items()
        if value and not isinstance(value, dict)
    ]
    yield from aligned(facts, 2)
    yield from (
        "",
        *aligned([("class", "bags"), *((name, bags or "") for name, bags in result["classes"].items())]),
        "",
    )
    if points := result.get("thresholds"):
        from mmil.models.thresholds import operating_line

        asked = result["recipe"]["train-classifier"].get("min_recall")
        yield from (*(operating_line(name, point, asked) for name, point in points.items()), "")
    recipe = [
        (stage, ", ".join(f"{k}={v}" for k, v in settings.items())) for stage, settings in result["recipe"].items()
    ]
    yield from aligned([("stage", "settings"), *recipe], 2)
    shapes = [
        (name, of["type"], " x ".join(map(str, of["shape"])))
        for name, of in result["datasets"].items()
        if all(of["shape"])
    ]
    yield from ("", *aligned([("dataset", "type", "shape"), *shapes], 3))
