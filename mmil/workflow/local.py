"""Carry a plan out on this machine. A large one first says what it will take, and keeps within the disk's budget."""

from typing import Any

from mmil.messages import count, log, size
from mmil.stores.reading import Store
from mmil.workflow import sizing
from mmil.workflow.plan import Plan
from mmil.workflow.sizing import Forecast


def run_locally(plan: Plan, disk: float | None) -> dict[str, Any]:
    """The run's figures. `disk` is the most GB that its features may take."""
    results, images = plan.results, len(plan.catalog.paths)
    if not disk and images > sizing.MANY_IMAGES and not plan.learns_tagger:
        disk = sizing.DISK
    foretold = disk or (images >= sizing.FORECAST_FROM and not results.store("features").exists())
    results.begin()
    first, forecast = plan.steps[0], None
    if foretold and first.name == "choose_scale":
        _foretell(forecast := Forecast.of(plan.usual_extraction, plan.catalog), images, disk)
    if prepared := first.name != "extract":
        results.perform(first)
    if foretold and not (forecast and _keeps_usual_scale(plan)):
        _foretell(forecast := Forecast.of(plan.steps[prepared], plan.catalog), images, disk)
    if forecast and disk and images * forecast.bytes > 1e9 * disk:
        plan.keep_features_of(1e9 * disk / forecast.bytes)
    returned = [results.perform(step) for step in plan.steps[prepared:]]
    results.remove_stale_files(plan.steps)
    return next(figures for figures in returned if isinstance(figures, dict))


def _keeps_usual_scale(plan: Plan) -> bool:
    with Store(plan.results.store("scale")) as scale:
        return bool(scale.recipe["extract"] == scale.recipe["choose-scale"]["usual"])


def _foretell(forecast: Forecast, images: int, disk: float | None) -> None:
    whole = images * forecast.bytes
    kept = min(whole, 1e9 * disk) if disk else whole
    needs = f"about {size(kept + images * sizing.PREDICTION_BYTES)} of disk"
    log.info(f"{count(images, 'image')}: about {sizing.duration(images * forecast.seconds)} plus training, and {needs}")
    if kept < whole:
        log.info(f"All their features would take {size(whole)}; --disk {1 + whole // 1e9:.0f} would keep them")
