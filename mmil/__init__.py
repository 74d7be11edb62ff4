"""Classifiers, and where their evidence lies, from weakly labelled images.

Each command is also a function with the same name and defaults: `mmil.extract("photos", "features.h5")`.
"""

from typing import Any

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    from mmil.errors import InputError

    if name == "InputError":
        return InputError
    if not name.startswith("_"):
        from mmil.stages.listing import STAGES

        for stage in STAGES:
            if stage.__name__ == name:
                return stage
    raise AttributeError(f"module 'mmil' has no attribute {name!r}")


def __dir__() -> list[str]:
    from mmil.stages.listing import STAGES

    return ["InputError", *(stage.__name__ for stage in STAGES)]
