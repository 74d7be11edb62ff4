"""The options that only MMDL takes, and the refusal of those that a codebook would ignore."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypedDict

from mmil.errors import InputError, require_extra
from mmil.options import Help, flag

Method = Literal["mmdl", "kmeans", "erc-forest", "misvm-kmeans"]

CLUSTERS = 10
MMDL: dict[str, Any] = {
    "iterations": 5,
    "lambda_": 1.0,
    "sigma": 0.5,
    "portion": 0.7,
    "solver": "dense",
    "tolerance": 0.01,
}


def _help(name: str, text: str, **limits: Any) -> Help:
    return Help(f"MMDL: {text}. Default: {MMDL[name]}.", **limits)


class MmdlOptions(TypedDict, total=False):
    """The options that only MMDL takes. None is the default."""

    iterations: Annotated[
        int | None, _help("iterations", "rounds of sampling, solving and reassigning (N)", least=1, most=1000)
    ]
    lambda_: Annotated[float | None, _help("lambda_", "weight of the hinge loss", least=1e-6, most=1e6)]
    sigma: Annotated[float | None, _help("sigma", "temperature of the instance weights (Eq. 4)", least=1e-6, most=1e6)]
    portion: Annotated[float | None, _help("portion", "share of each positive bag drawn in a round", above=0, most=1)]
    solver: Annotated[Literal["dense", "liblinear"] | None, _help("solver", "mmil's own solver, or the paper's")]
    tolerance: Annotated[
        float | None, _help("tolerance", "duality gap at which the dense solver stops", least=1e-4, below=1)
    ]


def mmdl_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options or their defaults, as a recipe names them."""
    return {name.strip("_"): options.get(name) or default for name, default in MMDL.items()}


def check_codebook_options(options: Mapping[str, Any]) -> None:
    """Refuse those of learn-codebook's options that would have no effect beside the others."""
    if (method := options.get("method") or "mmdl") != "mmdl":
        for name in (name for name in MMDL if options.get(name)):
            raise InputError(f"{flag(name)} is for MMDL; --method {method} does not take it")
    if options.get("clusters") and options.get("words"):
        raise InputError("give --clusters or --words, not both")
    if options.get("solver") == "liblinear":
        if options.get("tolerance"):
            raise InputError("--tolerance is for the dense solver; liblinear stops by its own rule")
        require_extra("liblinear", "liblinear", "--solver liblinear")


def has_g_codes(recipe: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether the codebook of this recipe is MMDL's, whose codes belong to classes."""
    return bool(recipe.get("learn-codebook", {}).get("method") == "mmdl")
