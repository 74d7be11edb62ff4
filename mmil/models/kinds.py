"""The table of the kinds of model. A new kind is a subclass of `Model` in a file of its own, and an entry here."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import relocated
from mmil.models.linear_svm import LinearSvm
from mmil.models.mil_network.model import MilNetwork
from mmil.models.misvm import MiSvm
from mmil.models.model import Model
from mmil.models.options import ModelOptions, TrainsOn, refuse_options
from mmil.models.tagger import Tagger
from mmil.options import MEMORY, Precision, flag
from mmil.stores.reading import Store

_ALL: list[type[Model]] = [MilNetwork, LinearSvm, MiSvm, Tagger]
KINDS = {kind.name: kind for kind in _ALL}
CLASSIFIERS = [name for name, kind in KINDS.items() if kind.learns_from_labels]


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    backbone: str | os.PathLike[str] | None = None,
) -> Model:
    """Load a model that `mmil run` or `mmil train-classifier` wrote. Its backbone loads once, at the first image.

    device: auto, cpu, cuda or cuda:N.  precision: auto, float32 or bfloat16.
    backbone: where the backbone's folder is now, if it has moved.
    """
    if precision not in (known := get_args(get_args(Precision)[0])):
        raise InputError(f"precision must be one of {', '.join(known)}, not {precision}")
    with Store(Path(path), "model") as store:
        return model_in(store, Hardware(device, precision), os.fspath(backbone) if backbone else None)


def model_in(store: Store, hardware: Hardware, backbone: str | None = None) -> Model:
    """The model that an open store holds."""
    settings = store.recipe["train-classifier"]
    name = Tagger.name if "keywords" in settings else settings["model"]  # the first taggers are named "network"
    if name not in KINDS:
        raise InputError(f"{store.path}: is a model of the kind {name}, which this mmil does not know; upgrade mmil")
    header = replace(store.header, recipe=relocated(store.recipe, store.path, backbone))
    return KINDS[name](store.path, header, store.catalog, hardware)


def _named_kind(options: Mapping[str, Any], encodings: bool) -> type[Model]:
    name = options.get("classifier") or (LinearSvm if encodings else MilNetwork).name
    if name not in CLASSIFIERS:
        raise InputError(f"--classifier must be one of {', '.join(CLASSIFIERS)}, not {name}")
    return KINDS[name]


def unused_resources(options: Mapping[str, Any], encodings: bool) -> list[str]:
    """Those of --device, --precision and --memory that ask for what the chosen kind of model would not do."""
    met_anyway = {"device": ("auto", "cpu"), "precision": ("auto", "float32"), "memory": (MEMORY,)}
    used = _named_kind(options, encodings).resources
    return [name for name, met in met_anyway.items() if name not in used and options.get(name) not in (None, *met)]


def choose_kind(options: Mapping[str, Any], data: TrainsOn) -> type[Model]:
    """The kind of model that `options` ask for on such data. Any model option that it would ignore is refused."""
    kind = _named_kind(options, data.encodings)
    name = kind.name
    if data.encodings and not kind.takes_encodings:
        raise InputError(f"encodings train an SVM; --classifier {name} takes features, on the network route")
    if data.keywords and not kind.takes_keywords:
        raise InputError("keywords train the network; leave --classifier out")
    others = {option: options.get(option) for option in ModelOptions.__annotations__ if option not in kind.options}
    refuse_options(others, f"does not apply to the {name} classifier, which takes {', '.join(map(flag, kind.options))}")
    kind.check_options(options, data)
    if options.get("true_boxes") and not kind.learns_from_boxes(options, data):
        raise InputError("--true-boxes needs the network on a backbone's features, without --crop or --labels-only")
    return kind
