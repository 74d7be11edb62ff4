"""The table of public names. Each is imported when it is first asked for, so a command loads only what it needs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

# Each is the function of that name, in the module of that name in stages/.
COMMANDS = (
    "demo",
    "run",
    "propose",
    "choose_scale",
    "extract",
    "import_",
    "split",
    "learn_codebook",
    "encode",
    "crawl_keywords",
    "train_classifier",
    "set_thresholds",
    "evaluate",
    "cross_validate",
    "predict",
    "pair_regions",
    "report",
    "info",
    "dump",
    "export",
    "merge",
    "download",
)
PUBLIC_MODULES = {
    "InputError": "mmil.errors",
    "load": "mmil.models.kinds",
    "Model": "mmil.models.model",
    "Result": "mmil.models.results",
    "DetectedObject": "mmil.models.results",
    **{name: f"mmil.stages.{name}" for name in COMMANDS},
}


def public(name: str) -> Callable[..., Any]:
    """The function or class that users know as `mmil.<name>`."""
    found: Callable[..., Any] = getattr(import_module(PUBLIC_MODULES[name]), name)
    return found
