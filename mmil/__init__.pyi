# Written by scripts/write_stub.py, from the stages' signatures.
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

from mmil.errors import InputError as InputError
from mmil.models.kinds import load as load
from mmil.models.model import Model as Model
from mmil.models.results import DetectedObject as DetectedObject
from mmil.models.results import Result as Result

__version__: str
_Path: TypeAlias = str | PathLike[str]

def demo(out: _Path = ..., *, per_class: int = 50, jobs: int | None = None) -> dict[str, Any]:
    """Run the whole chain on built-in pictures; needs no download."""

def run(
    data: _Path,
    out: _Path,
    *,
    route: Literal["codebook", "network"] | None = None,
    regions: Literal["grid", "bing", "segments", "whole"] | None = None,
    truth: _Path | None = None,
    truth_masks: _Path | None = None,
    disk: float | None = None,
    no_captions: bool = False,
    executor: Literal["local", "slurm"] = "local",
    features: _Path = "dinov2-small",
    max_side: int | None = None,
    size: int | None = None,
    tiles: int = 1,
    crop: bool = False,
    mid_layers: bool = False,
    value_range: str | None = None,
    channels: str | None = None,
    negative_label: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
    seed: int = 0,
    per_class: int | None = None,
    test_per_class: int | None = None,
    test_fraction: float | None = None,
    split: _Path | None = None,
    corrections: _Path | None = None,
    method: Literal["mmdl", "kmeans", "erc-forest", "misvm-kmeans"] = "mmdl",
    clusters: int | None = None,
    words: int | None = None,
    condition: bool = True,
    memory: float = 2.0,
    iterations: int | None = None,
    lambda_: float | None = None,
    sigma: float | None = None,
    portion: float | None = None,
    solver: Literal["dense", "liblinear"] | None = None,
    tolerance: float | None = None,
    levels: int | None = None,
    true_boxes: _Path | None = None,
    classifier: str | None = None,
    min_recall: float | None = None,
    pooling: Literal["max", "avg", "log", "attention", "none"] | None = None,
    hidden: int | None = None,
    attention: int | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    finetune: bool = False,
    blocks: int | None = None,
    fusion: Literal["late", "pairs"] | None = None,
    labels_only: bool = False,
    cost: float | None = None,
    kernel: Literal["linear", "gaussian"] | None = None,
    boxes: _Path | None = None,
    max_regions: int | None = None,
    threshold: float | None = None,
    patch_sizes: str = "48,72,96",
    stride: int = 16,
    neighbours: int = 40,
    keywords: int = 30,
    vocabulary: _Path | None = None,
    word_vectors: _Path | None = None,
    dry_run: bool = False,
    source: _Path | None = None,
    index: _Path | None = None,
    cache: _Path | None = None,
    max_calls: int | None = None,
    host_rate: float = 2.0,
    nouns: int = 200,
    least_bags: int = 5,
    shards: int | None = None,
    partition: str | None = None,
    time: str | None = None,
    mem: str | None = None,
    gpus: str | None = None,
    gpu_partition: str | None = None,
    account: str | None = None,
    qos: str | None = None,
    constraint: str | None = None,
    requeue: bool = True,
    sbatch: str | None = None,
    wait: bool = False,
) -> dict[str, Any]:
    """Run the whole chain on your data: a model, its predictions and a report. It redoes only what changed."""

def propose(
    data: _Path,
    out: _Path,
    *,
    method: Literal["grid", "bing", "segments", "whole"] = "grid",
    boxes: _Path | None = None,
    max_regions: int | None = None,
    threshold: float | None = None,
    patch_sizes: str = "48,72,96",
    stride: int = 16,
    max_side: int = 500,
    features: _Path = "dinov2-small",
    size: int | None = None,
    tiles: int = 1,
    value_range: str | None = None,
    channels: str | None = None,
    negative_label: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    shard: str | None = None,
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
) -> Path:
    """Choose the regions of each image that become its instances."""

def choose_scale(
    data: _Path,
    out: _Path,
    *,
    features: _Path = "dinov2-small",
    split: _Path | None = None,
    keep_for: _Path | None = None,
    value_range: str | None = None,
    channels: str | None = None,
    negative_label: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
    per_class: int | None = None,
    test_per_class: int | None = None,
    test_fraction: float | None = None,
) -> Path:
    """Find out on a sample of the training images whether small objects need a closer look, for `extract --like`."""

def extract(
    data: _Path,
    out: _Path,
    *,
    features: _Path = "dinov2-small",
    max_side: int | None = None,
    size: int | None = None,
    tiles: int = 1,
    crop: bool = False,
    mid_layers: bool = False,
    like: _Path | None = None,
    only: _Path | None = None,
    value_range: str | None = None,
    channels: str | None = None,
    negative_label: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    shard: str | None = None,
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
) -> Path:
    """Describe each region of each image by a vector."""

def import_(
    source: _Path,
    out: _Path,
    *,
    labels: _Path | None = None,
    slides: _Path | None = None,
    by_patient: bool = False,
    columns: str | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
    negative_label: str | None = None,
    jobs: int | None = None,
) -> Path:
    """Bring in bags that are vectors already, such as slides' tiles or molecules' shapes."""

def split(
    store: _Path,
    out: _Path,
    *,
    seed: int = 0,
    per_class: int | None = None,
    test_per_class: int | None = None,
    test_fraction: float | None = None,
) -> Path:
    """Divide the labelled bags into train and test, keeping groups, copies and near-copies together."""

def learn_codebook(
    features: _Path,
    out: _Path,
    *,
    split: _Path | None = None,
    corrections: _Path | None = None,
    method: Literal["mmdl", "kmeans", "erc-forest", "misvm-kmeans"] = "mmdl",
    clusters: int | None = None,
    words: int | None = None,
    condition: bool = True,
    memory: float = 2.0,
    seed: int = 0,
    columns: str | None = None,
    shard: str | None = None,
    jobs: int | None = None,
    iterations: int | None = None,
    lambda_: float | None = None,
    sigma: float | None = None,
    portion: float | None = None,
    solver: Literal["dense", "liblinear"] | None = None,
    tolerance: float | None = None,
) -> Path:
    """Learn a dictionary of codes from the training bags."""

def encode(
    features: _Path,
    out: _Path,
    *,
    codebook: _Path,
    levels: int | None = None,
    shard: str | None = None,
    jobs: int | None = None,
) -> Path:
    """Turn each bag into one vector: each code's largest response in each cell of a pyramid."""

def crawl_keywords(
    data: _Path,
    out: _Path,
    *,
    neighbours: int = 40,
    keywords: int = 30,
    vocabulary: _Path | None = None,
    word_vectors: _Path | None = None,
    dry_run: bool = False,
    negative_label: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    shard: str | None = None,
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
    source: _Path | None = None,
    index: _Path | None = None,
    cache: _Path | None = None,
    max_calls: int | None = None,
    host_rate: float = 2.0,
) -> Path | dict[str, int]:
    """Gather weighted nouns for each image, from the text of similar images or from its own captions."""

def train_classifier(
    stores: _Path | Iterable[_Path],
    out: _Path,
    *,
    split: _Path | None = None,
    corrections: _Path | None = None,
    true_boxes: _Path | None = None,
    classifier: str | None = None,
    negative_label: str | None = None,
    min_recall: float | None = None,
    memory: float = 2.0,
    seed: int = 0,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    columns: str | None = None,
    jobs: int | None = None,
    pooling: Literal["max", "avg", "log", "attention", "none"] | None = None,
    hidden: int | None = None,
    attention: int | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    finetune: bool = False,
    blocks: int | None = None,
    fusion: Literal["late", "pairs"] | None = None,
    labels_only: bool = False,
    cost: float | None = None,
    kernel: Literal["linear", "gaussian"] | None = None,
) -> Path:
    """Train a model on the training bags."""

def set_thresholds(model: _Path, out: _Path, *, min_recall: float | None = None, thresholds: str | None = None) -> Path:
    """Write a model again with other thresholds, without training. `mmil info` shows a model's own."""

def evaluate(
    stores: _Path | Iterable[_Path],
    *,
    model: _Path | None = None,
    split: _Path | None = None,
    corrections: _Path | None = None,
    include_seen: bool = False,
    synonyms: _Path | None = None,
    tags: _Path | None = None,
    truth: _Path | None = None,
    truth_masks: _Path | None = None,
    backbone: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
    source: _Path | None = None,
    index: _Path | None = None,
    cache: _Path | None = None,
    max_calls: int | None = None,
    host_rate: float = 2.0,
) -> dict[str, Any]:
    """Score a model or its predictions on the test bags, or regions, keywords or pairs against the truth."""

def cross_validate(
    stores: _Path | Iterable[_Path],
    *,
    folds: int | None = None,
    per_class: int | None = None,
    test_per_class: int | None = None,
    repeats: int = 1,
    route: Literal["codebook", "network"] | None = None,
    method: str | None = None,
    words: str | None = None,
    out: _Path | None = None,
    predictions: _Path | None = None,
    seed: int = 0,
    corrections: _Path | None = None,
    clusters: int | None = None,
    condition: bool = True,
    memory: float = 2.0,
    jobs: int | None = None,
    iterations: int | None = None,
    lambda_: float | None = None,
    sigma: float | None = None,
    portion: float | None = None,
    solver: Literal["dense", "liblinear"] | None = None,
    tolerance: float | None = None,
    levels: int | None = None,
    true_boxes: _Path | None = None,
    classifier: str | None = None,
    negative_label: str | None = None,
    min_recall: float | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    pooling: Literal["max", "avg", "log", "attention", "none"] | None = None,
    hidden: int | None = None,
    attention: int | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    finetune: bool = False,
    blocks: int | None = None,
    fusion: Literal["late", "pairs"] | None = None,
    labels_only: bool = False,
    cost: float | None = None,
    kernel: Literal["linear", "gaussian"] | None = None,
) -> dict[str, Any]:
    """Fit and score on many splits, with every fitted stage refitted in each."""

def predict(
    inputs: _Path | Iterable[_Path],
    out: _Path,
    *,
    model: _Path,
    boxes: _Path | None = None,
    instances: _Path | None = None,
    words: _Path | None = None,
    use_labels: bool = False,
    held_out: bool = False,
    unfamiliar: bool = False,
    split: _Path | None = None,
    backbone: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    shard: str | None = None,
    jobs: int | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
    source: _Path | None = None,
    index: _Path | None = None,
    cache: _Path | None = None,
    max_calls: int | None = None,
    host_rate: float = 2.0,
) -> Path:
    """Write each bag's labels, its score for each class and, in a store, its objects."""

def pair_regions(
    features: _Path,
    keywords: _Path,
    out: _Path,
    *,
    model: _Path | None = None,
    save_model: _Path | None = None,
    split: _Path | None = None,
    nouns: int = 200,
    least_bags: int = 5,
    memory: float = 2.0,
    seed: int = 0,
    columns: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    jobs: int | None = None,
) -> Path:
    """Give each image's keywords their objects: boxes, masks and scores."""

def report(
    stores: _Path | Iterable[_Path],
    out: _Path,
    *,
    images: _Path | None = None,
    figures: _Path | None = None,
    figure_format: Literal["png", "svg"] | None = None,
    device: str = "auto",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    jobs: int | None = None,
) -> Path:
    """Write one page on which to check a model and correct its labels and boxes. It opens offline."""

def info(
    store: _Path,
    *,
    negative_label: str | None = None,
    columns: str | None = None,
    images: _Path | None = None,
    exclude: str | None = None,
    label_separator: Literal[";", "|", ",", "space", "none"] | None = None,
    class_level: int | None = None,
) -> dict[str, Any]:
    """Say what a store holds and how it was made, or what DATA is taken to be."""

def dump(
    store: _Path,
    *,
    table: Literal["main", "bags", "skipped", "documents", "objects", "unfamiliar", "suspects", "uncertain"] = "main",
    format: Literal["csv", "coco"] = "csv",
    least_score: float | None = None,
) -> Iterator[Sequence[object]] | dict[str, Any]:
    """Print a store's main table as CSV."""

def export(
    store: _Path,
    out: _Path,
    *,
    format: str,
    backbone: str | None = None,
    least_score: float | None = None,
    polygons: bool | None = False,
    split: _Path | None = None,
    root: _Path | None = None,
    image_url: str | None = None,
    side: int | None = None,
    no_heat: bool | None = False,
    microns_per_pixel: float | None = None,
    jobs: int | None = None,
) -> Path:
    """Write files for other tools: masks, COCO, YOLO, Label Studio, MegaDetector, QuPath, pictures or ONNX."""

def merge(shards: _Path | Iterable[_Path], out: _Path) -> Path:
    """Join shards into what the command would have written without --shard."""

def download(names: str | Iterable[str] | None = None) -> list[Path]:
    """Fetch pretrained weights now, for nodes with no network."""
