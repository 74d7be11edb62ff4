"""The options that shape a model, and what else a fit is given."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, Self, TypedDict

from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import has_tokens
from mmil.networks.settings import ATTENTION, BLOCKS
from mmil.options import Help, flag
from mmil.stores.contents import Header

Pooling = Literal["max", "avg", "log", "attention", "none"]
MovedBackbone = Annotated[str | None, Help("Where the model's backbone is now, if it has moved.", metavar="FOLDER")]
MinRecall = Annotated[
    float | None,
    Help(
        "Lower the thresholds until each class is caught this often, as held-out bags tell.",
        above=0,
        most=1,
        metavar="R",
    ),
]


class ModelOptions(TypedDict, total=False):
    """Each kind of model declares which of these it takes, and refuses the others."""

    pooling: Annotated[
        Pooling | None,
        Help("The network's MIL layer; none averages its inputs instead. Default: log; attention for imported bags."),
    ]
    hidden: Annotated[int | None, Help("Units of the hidden layer. Default: none for images.", least=0, most=8192)]
    attention: Annotated[int | None, Help(f"Units of the gated attention. Default: {ATTENTION}.", least=1, most=8192)]
    epochs: Annotated[int | None, Help("Most passes over the bags. Default: 10, more for few bags.", least=1)]
    learning_rate: Annotated[float | None, Help("The first step size. Default: 0.002 to 0.005.", least=1e-9, most=1)]
    finetune: Annotated[bool, Help("Then train the backbone's last blocks too, from the images.", default=False)]
    blocks: Annotated[int | None, Help(f"How many blocks --finetune trains. Default: {BLOCKS}.", least=1)]
    fusion: Annotated[
        Literal["late", "pairs"] | None,
        Help("How keywords join regions: as far as they help held-out bags (late, the default), or as in the paper."),
    ]
    labels_only: Annotated[bool, Help("Learn no objects, and look no closer for them: faster.", default=False)]
    cost: Annotated[
        float | None, Help("The SVM's C. Default: cross-validated on the training bags.", least=1e-6, most=1e6)
    ]
    kernel: Annotated[Literal["linear", "gaussian"] | None, Help("mi-SVM's kernel. Default: linear.")]


class TrainsOn(NamedTuple):
    """What a model is to be trained on, as far as that settles which kinds and options fit."""

    encodings: bool = False
    keywords: bool = False
    tokens: bool = False  # a backbone's token grids
    imported: bool = False
    joint: bool = False  # features and keywords

    @classmethod
    def of(cls, header: Header) -> Self:
        recipe = header.recipe
        keywords = "crawl-keywords" in recipe
        return cls(
            header.kind == "encodings",
            keywords,
            has_tokens(recipe),
            "import" in recipe,
            keywords and "extract" in recipe,
        )


class Resources(NamedTuple):
    """What a fit may use. `memory` is in GiB."""

    hardware: Hardware
    memory: float
    jobs: int | None


def refuse_options(options: Mapping[str, object], why: str) -> None:
    """Refuse the first of these options that is given, which is to say neither None nor False."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"{flag(name)} {why}; leave it out")
