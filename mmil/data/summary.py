"""What DATA was taken to be, as facts and as a few lines of text."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from mmil.data.catalog import Catalog
from mmil.errors import some
from mmil.messages import count

_CLASSES, _CAUSES = 20, 4


def summarise(catalog: Catalog) -> dict[str, Any]:
    """The facts, as `mmil info DATA --json` gives them."""
    images, account = [image for bag in catalog.bags for image in bag.images], catalog.account
    present = catalog.labels > 0
    return {
        "kind": "data",
        "layout": account.layout,
        "root": catalog.root,
        "bags": len(catalog.bags),
        "images": len(images),
        "classes": dict(zip(catalog.classes, present.sum(axis=0).tolist(), strict=True)),
        "negative_label": catalog.negative_label,
        "negative": int((catalog.labelled & ~present.any(axis=1)).sum()),
        "several_labels": int((present.sum(axis=1) > 1).sum()),
        "unlabelled": int((~catalog.labelled).sum()),
        "split": dict(sorted(Counter(bag.split for bag in catalog.bags if bag.split).items(), reverse=True)),
        "groups": len({bag.group for bag in catalog.bags} - {""}),
        "columns": account.columns,
        "ignored_columns": account.ignored_columns,
        "captioned": sum(bool(image.captions) for image in images),
        "true_boxes": sum(len(image.objects) for image in images),
        "masked": sum(bool(image.masks) or any(t.polygons or t.runs for t in image.objects) for image in images),
        "skipped": len(catalog.skipped),
        "skipped_files": {entry.name: entry.cause for entry in catalog.skipped},
        "missing": account.missing,
        "passed_over": {cause: sorted(names) for cause, names in account.passed_over.items() if names},
    }


def summary_lines(facts: dict[str, Any]) -> Iterator[str]:
    """The same in a few lines. Control characters in names are shown, not sent."""
    bags, images = facts["bags"], facts["images"]
    size = (
        count(images, "image")
        if bags == images
        else count(bags, "bag") + f" of {count(images, 'image')}" * (images > 0)
    )
    yield f"{facts['layout']}: {size}"
    for name, parts in _details(facts).items():
        if text := "; ".join(filter(None, parts)):
            yield f"  {name + ':':<13}{text if text.isprintable() else ascii(text)}"


def _details(facts: dict[str, Any]) -> dict[str, list[str]]:
    def counted(key: str, what: str) -> str:
        return f"{facts[key]:,} {what}" if facts[key] else ""

    def files(by_cause: dict[str, list[str]]) -> list[str]:
        return [f"{cause} ({some(names, 2)})" for cause, names in by_cause.items()]

    skipped = defaultdict(list)
    for name, cause in facts["skipped_files"].items():
        skipped[cause].append(name)
    split, negative = facts["split"], facts["negative_label"]
    neither = facts["bags"] - sum(split.values())
    return {
        "classes": [
            some([f"{name} {bags:,}" for name, bags in facts["classes"].items()], _CLASSES) or "none",
            counted("negative", f"with no class ({negative})" if negative else "with no class"),
            counted("several_labels", "with several"),
            counted("unlabelled", "unlabelled") if facts["classes"] else "",
        ],
        "split": [
            ", ".join(f"{part} {bags:,}" for part, bags in split.items()) or "none of its own",
            f"{neither:,} in neither" if split and neither else "",
        ],
        "groups": [f"{facts['groups']:,}" if facts["groups"] else "none"],
        "columns": [
            ", ".join(role if role == header else f"{role}={header}" for role, header in facts["columns"].items()),
            f"ignored: {some(facts['ignored_columns'], 8)}" if facts["ignored_columns"] else "",
        ],
        "captions": [f"on {count(facts['captioned'], 'image')}" if facts["captioned"] else ""],
        "to score by": [
            count(facts["true_boxes"], "true box") if facts["true_boxes"] else "",
            f"masks of {count(facts['masked'], 'image')}" if facts["masked"] else "",
        ],
        "skipped": [*files(skipped)[:_CAUSES], f"{facts['skipped']:,} in all" if len(skipped) > _CAUSES else ""],
        "not found": [f"{some(facts['missing'])}; --images says where to look" if facts["missing"] else ""],
        "passed over": files(facts["passed_over"]),
    }
