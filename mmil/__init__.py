"""Classifiers, and where their evidence lies, from weakly labelled images.

Each command is also a function with the same name and defaults: `mmil.extract("photos", "features.h5")`.
"""

from mmil import commands

__version__ = "0.3.0"
__all__ = list(commands.PUBLIC_MODULES)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'mmil' has no attribute {name!r}")
    if name not in commands.COMMANDS:
        return commands.public(name)
    from mmil.api import entry_point

    return entry_point(name)


def __dir__() -> list[str]:
    return __all__
