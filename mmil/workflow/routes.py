"""The one list of the stages from features to a model."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from mmil.errors import InputError
from mmil.options import Help, flag, given
from mmil.stages.encode import encode
from mmil.stages.learn_codebook import learn_codebook
from mmil.stages.train_classifier import train_classifier
from mmil.workflow.calls import Call


class Link(NamedTuple):
    stage: Callable[..., Any]
    reads: str
    writes: str


ROUTES = {
    "codebook": (
        Link(learn_codebook, "features", "codebook"),
        Link(encode, "features", "encodings"),
        Link(train_classifier, "encodings", "model"),
    ),
    "network": (Link(train_classifier, "features", "model"),),
}
FITTED = tuple(link.stage for link in ROUTES["codebook"])

Route = Annotated[
    Literal["codebook", "network"] | None, Help("Default: codebook for paper features, network for all others.")
]


def choose_route(route: str | None, paper_features: bool, options: Mapping[str, Any]) -> str:
    route = route or ("codebook" if paper_features and not options.get("classifier") else "network")
    if route == "network" and (unused := given(options, [learn_codebook, encode], but=[train_classifier])):
        raise InputError(f"{flag(unused[0])} is for the codebook; add --route codebook")
    return route


def chain_calls(stores: list[Path], folder: Path, route: str, options: Mapping[str, Any]) -> list[Call]:
    """The calls that fit a model into `folder`. The last one's input is the list of stores that it trains from."""
    made: dict[str, Any] = {"features": stores[0]}
    calls = []
    for stage, reads, writes in ROUTES[route]:  # a store is also the value of the option named after it
        source = made[reads] if writes != "model" else stores if reads == "features" else [made[reads]]
        calls.append(Call.of(stage, source, out=folder / f"{writes}.h5", options={**options, **made}))
        made[writes] = calls[-1].out
    return calls
