"""A model as one ONNX file, from an image's pixels to its scores, with what a consumer must know in its metadata."""

import io
import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmil import __version__
from mmil.errors import InputError, require_extra
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import has_tokens
from mmil.images.decoding import Decoding
from mmil.messages import log
from mmil.models.decisions import Decision
from mmil.models.kinds import model_in
from mmil.models.mil_network.model import MilNetwork
from mmil.models.model import Model
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

if TYPE_CHECKING:
    from mmil.exports.onnx_graph import PixelsToScores

_IR_VERSION, _OPSET = 8, 18  # the first whose Resize has antialiasing
_START = b"\x08\x08\x12\x04mmil"  # the IR version and the producer's name
_TOLERANCE = 0.02  # torch and ONNX Runtime resize a grey level apart
_MOST_BYTES = 2e9  # of one protocol buffer
_INPUT = (
    "uint8 (height, width, 3): the whole image at its own size, upright, in RGB; the graph resizes and normalises it"
)


def write(store: Store, out: Path, backbone: str | None) -> None:
    """`backbone` is where the model's backbone is now, if it has moved."""
    model = _exportable(model_in(store, Hardware("cpu", "float32"), backbone))
    for library in ("onnx", "onnxruntime"):
        require_extra(library, "onnx", "--format onnx")
    with claim(out, _START, [store.path]) as output:
        import onnx

        from mmil.exports.onnx_graph import PixelsToScores

        proto = onnx.load_from_string(_traced(PixelsToScores(model).eval(), store.path))
        proto.ir_version, proto.producer_name, proto.producer_version = _IR_VERSION, "mmil", __version__
        onnx.helper.set_model_props(proto, {name: json.dumps(value) for name, value in _metadata(model).items()})
        output.write_bytes(proto.SerializeToString())


def _exportable(model: Model) -> MilNetwork:
    recipe = model.recipe
    for lacking, cause in (
        (model.inputs.takes_keywords and "text" not in model.settings, "it needs keywords beside the pixels"),
        ("extract" not in recipe, "it takes imported vectors, not pixels"),
        ("backbone" not in recipe.get("extract", {}), "its paper features are no network; train on a backbone's"),
        ("propose" in recipe or not has_tokens(recipe), "its regions are proposed outside the network; leave them out"),
        (not isinstance(model, MilNetwork), "it is an SVM; train the network on the same features"),
        (Decoding.of(recipe).is_chosen, "its --value-range or --channels is applied while a file is decoded"),
    ):
        if lacking:
            raise InputError(f"{model.path}: cannot be exported to ONNX: {cause}")
    assert isinstance(model, MilNetwork)
    if model.header.group("fusion"):
        log.warning(f"{model.path}: ONNX takes pixels alone, so it gives the scores of an image without keywords")
    return model


def _traced(module: PixelsToScores, path: Path) -> bytes:
    """A trace may fix a size in silence, so the graph is first run on an image of another shape."""
    import torch

    from mmil.features.backbones.transformers_models import silenced

    refusal, file = f"{path}: cannot be exported to ONNX: its backbone", io.BytesIO()
    if 4 * sum(weight.numel() for weight in module.parameters()) > _MOST_BYTES:
        raise InputError(f"{refusal} is over the 2 GB that one file holds")
    rng = torch.Generator().manual_seed(0)
    wide, tall = (torch.randint(256, (*shape, 3), generator=rng, dtype=torch.uint8) for shape in ((48, 64), (96, 40)))
    axes = {"image": {0: "height", 1: "width"}, "heat_maps": {1: "rows", 2: "columns"}}
    outputs = ["scores", "heat_maps", *["novelty"] * bool(module.model.novelty)]
    with torch.no_grad(), silenced(), warnings.catch_warnings(action="ignore"):
        try:
            expected = [each.numpy() for each in module(tall)]
            how: dict[str, Any] = {"f": file, "input_names": ["image"], "output_names": outputs, "dynamic_axes": axes}
            torch.onnx.export(module, (wide,), dynamo=False, opset_version=_OPSET, autograd_inlining=False, **how)
            for name, found, wanted in zip(outputs, _outputs(file.getvalue(), tall.numpy()), expected, strict=True):
                # A map of noise is stretched from 0 to 1, and so is its rounding: only its shape tells anything.
                torch.testing.assert_close(
                    found, wanted, atol=1 if name == "heat_maps" else _TOLERANCE, rtol=_TOLERANCE
                )
        except Exception as error:  # torch and ONNX Runtime each have their own
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{refusal} cannot be traced for images of every shape ({cause})") from error
    return file.getvalue()


def _outputs(graph: bytes, image: np.ndarray) -> list[np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # a failure is raised, and need not be printed too
    return list(onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]).run(None, {"image": image}))


def _metadata(model: MilNetwork) -> dict[str, Any]:
    settings = model.recipe["extract"]
    return {
        "classes": model.classes,
        "negative_label": model.negative_label or None,
        "thresholds": model.decision.listed_thresholds,
        "decision": _rule(model.decision),
        "input": _INPUT,
        "input_size": settings["size"] * settings["tiles"],
        **({"unfamiliar": "where novelty is above 1"} if model.novelty else {}),
    }


def _rule(decision: Decision) -> str:
    if decision.thresholds is None:
        return "the best score" + ", if it is at least 1 minus the sum of all" * bool(decision.against_rest)
    if decision.against_rest:
        return "the best of the scores that reach their thresholds or, having none, 1 minus the sum of all"
    if decision.exactly_one:
        return "the best of the scores that reach their thresholds; else of those that have none; else of all"
    if not decision.at_most_one:
        return "every score that reaches its threshold"
    return f"of the scores that reach their thresholds, the {'best' if decision.by_score else 'one furthest above it'}"
