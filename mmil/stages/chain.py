"""The one list of the stages from features to a model."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmil.stages.encode import encode
from mmil.stages.learn_codebook import learn_codebook
from mmil.stages.parameters import options_for
from mmil.stages.train_classifier import train_classifier


class Link(NamedTuple):
    stage: Callable[..., Any]
    reads: str
    writes: str


CHAIN = (
    Link(learn_codebook, "features", "codebook"),
    Link(encode, "features", "encodings"),
    Link(train_classifier, "encodings", "model"),
)
FITTED = tuple(link.stage for link in CHAIN)


def fit_chain(features: Path, folder: Path, options: Mapping[str, Any]) -> tuple[Path, Path]:
    """Run the chain into `folder`. Returns the store that the model was trained from, and the model."""
    made = {"features": features}
    for stage, reads, writes in CHAIN:  # a store is also the value of the option named after it
        made[writes] = stage(made[reads], folder / f"{writes}.h5", **options_for(stage, {**options, **made}))
    return made[CHAIN[-1].reads], made["model"]
