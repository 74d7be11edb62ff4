"""Time every command, start-up included, beside its floor: width.py PHOTOS WORK small|large [NAME...]

PHOTOS is a table of colour photos with captions, such as the PASCAL sentences. The inputs are made from them in the
folder WORK, which needs 8 GB for `large`: crops in up to 67 classes, the first classes of those for the slowest rows,
enlargements to 12 megapixels, and bags of 1 to 5 vectors. A floor is a process of floors.py. With NAMEs, only rows that
start so are run again; those that start with "tiny" need no earlier run.
"""

import compileall
import contextlib
import csv
import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
from measuring import Timing, mmil_afresh, timed, write_tiny_bags
from PIL import Image

import mmil
from mmil.data.datasets import read_data
from mmil.features.backbones.settings import BACKBONE, backbone_settings

SIZES = {
    "small": {"photos": 60, "classes": 3, "first": 3, "enlarged": 6, "bags": 200},
    "large": {"photos": 5000, "classes": 67, "first": 8, "enlarged": 100, "bags": 200_000},
}
FLOORS = Path(__file__).resolve().with_name("floors.py")


def make_inputs(table: Path, photos: int, classes: int, first: int, enlarged: int) -> None:
    catalog, rng, rows = read_data(table), np.random.default_rng(0), [("path", "label", "caption")]
    images, some = [bag.images[0] for bag in catalog.bags], rows.copy()
    for i in range(photos):
        source = i * 7919 % len(images) if photos < len(images) else i % len(images)
        photo = Image.open(Path(catalog.root, images[source].path)).convert("RGB")
        photo = photo.crop(np.append(rng.integers(20, size=2), photo.size - rng.integers(20, size=2)).tolist())
        label = f"class{source * classes // len(images)}"
        Path("photos", label).mkdir(parents=True, exist_ok=True)
        photo.save(path := f"photos/{label}/{i}.jpg", quality=90)
        rows += [(path, label, caption) for caption in images[source].captions]
        if source * classes // len(images) < first:
            Path("some", label).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, f"some/{label}")
            some += [(f"some/{label}/{i}.jpg", label, caption) for caption in images[source].captions]
        if i < enlarged:
            Path("enlarged").mkdir(exist_ok=True)
            grain = rng.integers(8, size=(3000, 4000, 1), dtype=np.uint8)
            Image.fromarray(np.asarray(photo.resize((4000, 3000))) | grain).save(f"enlarged/{i}.jpg", quality=90)
    for name, its_rows in (("some.csv", some), ("captions.csv", rows)):
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows(its_rows)


def shape(store: str, name: str = "instances/features") -> tuple[int, ...]:
    with h5py.File(store) as file:
        return file[name].shape


def values(store: str, name: str = "instances/features") -> int:
    return int(np.prod(shape(store, name)))


def size(path: str) -> int:
    return Path(path).stat().st_size


def backbone(images: int, side: int) -> str:
    """DINOv2-small: 12 blocks of width 384, each with the tokens that merging has left of a square's."""
    merging = backbone_settings(BACKBONE, side, 1, crop=False).get("merging", ())
    left = np.array([min([1, *(share for after, share in merging if after <= block)]) for block in range(12)])
    tokens = left * (side // 14) ** 2 + 1
    return f"int8={images * (24 * 384**2 * tokens + 4 * 384 * tokens**2).sum()}"


def codebook(classes: int) -> str:
    """Whitening, and for each class and iteration the one scoring of all rows without which nothing is solved."""
    with h5py.File("codebook.h5") as file:
        used = json.loads(file.attrs["recipe"])["learn-codebook"]["instances_used"]
    cells = used * shape("paper.h5")[1]
    return f"read=paper.h5:{cells / values('paper.h5')} float32={cells * 2 * (2 * 256 + classes * 5 * 11)}"


def is_wanted(name: str) -> bool:
    return name.startswith(tuple(sys.argv[4:]) or "")


def run(name: str, command: str) -> tuple[str, Timing] | None:
    if not is_wanted(name):
        return None
    arguments, _, out = command.partition(" -o ")
    return name, mmil_afresh(*arguments.split(), out=Path(out)) if out else timed("-m", "mmil", *arguments.split())


def beside(ran: tuple[str, Timing] | None, floor: str) -> None:
    if ran:
        (name, took), bare = ran, timed(FLOORS, *floor.split())
        least = bare.seconds - float(bare.output or 0)
        print(
            f"| {name} | {took.seconds:.2f} | {least:.2f} | {took.seconds / least:.1f} | {took.peak_gb:.2f} |",
            flush=True,
        )


def codebook_route(classes: int) -> None:
    beside(run("propose grid", "propose photos -o grid.h5"), f"decode=photos:1 write={size('grid.h5')}")
    beside(run("propose bing", "propose photos --method bing -o bing.h5"), f"decode=photos:256 write={size('bing.h5')}")
    ran = run("extract paper", "extract some --features paper -o paper.h5")
    beside(ran, f"decode=some:500 write={size('paper.h5')}")
    ran = run("extract paper, 12 MP", "extract enlarged --features paper -o big.h5")
    beside(ran, f"decode=enlarged:500 write={size('big.h5')}")
    beside(run("split", "split grid.h5 -o split.csv"), "names=grid.h5")
    prepare("split paper.h5 -o some-split.csv", "learn-codebook")
    beside(run("learn-codebook", "learn-codebook paper.h5 --split some-split.csv -o codebook.h5"), codebook(classes))
    ran = run("encode", "encode paper.h5 --codebook codebook.h5 -o encodings.h5")
    beside(ran, f"read=paper.h5 float32={2 * values('paper.h5') * (256 + 11 * classes)}")
    ran = run("train-classifier svm", "train-classifier encodings.h5 -o svm.h5")
    bags, width = shape("encodings.h5", "bags/encoding")
    beside(ran, f"read=encodings.h5 float32={(0.8 * bags) ** 2 * width}")  # the training bags' products with each other
    ran = run("evaluate svm", "evaluate encodings.h5 --model svm.h5")
    beside(ran, "names=encodings.h5 read=encodings.h5:0.2 read=svm.h5")


def prepare(command: str, *rows: str) -> None:
    """An input that is not timed, and that later runs reuse."""
    if any(map(is_wanted, rows)):
        timed("-m", "mmil", *command.split())


def network_route(some: int, classes: int, enlarged: int) -> None:
    def scores(store: str, share: float, passes: float) -> str:
        return f"read={store}:{share} torch={2 * passes * share * values(store) * classes * 3}"

    def affinities(store: str) -> str:
        return f"float32={2 * values(store) * 256}"

    ran = run("extract backbone", "extract some --size 224 -o some-tokens.h5")
    beside(ran, f"decode=some:300 {backbone(some, 224)}")
    ran = run("extract backbone, 12 MP", "extract enlarged -o big-tokens.h5")
    beside(ran, f"decode=enlarged:600 {backbone(enlarged, 448)}")
    prepare("extract photos --size 224 -o tokens.h5", "propose segments", "train-classifier network")
    ran = run("propose segments", "propose tokens.h5 --method segments -o segments.h5")
    beside(ran, f"read=tokens.h5 {affinities('tokens.h5')}")
    ran = run("train-classifier network", "train-classifier tokens.h5 --split split.csv -o network.h5")
    beside(ran, scores("tokens.h5", 0.8, 2 * 0.25 * values("network.h5", "network/held_out_error")))
    beside(run("evaluate network", "evaluate tokens.h5 --model network.h5"), scores("tokens.h5", 0.2, 1))
    located = f"{scores('some-tokens.h5', 1, 1)} {affinities('some-tokens.h5')}"
    ran = run("predict features", "predict some-tokens.h5 --model network.h5 --boxes boxes.csv -o predictions.csv")
    beside(ran, located)
    ran = run("predict photos, 12 MP", "predict enlarged --model network.h5 -o new.csv")
    beside(ran, f"decode=enlarged:300 {backbone(enlarged, 224)}")
    ran = run("predict to a store", "predict some-tokens.h5 --model network.h5 -o predictions.h5")
    beside(ran, f"{located} write={size('predictions.h5')}")
    prepare("train-classifier some-tokens.h5 --classifier svm --negative-label class0 -o probe.h5", "set-thresholds")
    ran = run("set-thresholds", "set-thresholds probe.h5 --thresholds class1=0.3 -o strict.h5")
    beside(ran, f"read=probe.h5 write={size('strict.h5')}")
    ran = run("choose-scale", "choose-scale some -o scale.h5")
    sampled = shape("scale.h5", "bags/name")[0]
    beside(ran, f"decode=some:600:{sampled} {backbone(sampled, 448)}")
    ran = run("report", "report some-tokens.h5 network.h5 -o report.html")
    beside(ran, f"{scores('some-tokens.h5', 0.2, 1)} load=matplotlib.figure")


def from_predictions() -> None:
    read = "names=predictions.h5 read=predictions.h5"
    ran = run("export coco", "export predictions.h5 --format coco -o coco.json")
    beside(ran, f"{read} write={size('coco.json')}")
    shutil.rmtree("masks", ignore_errors=True)
    beside(run("export masks", "export predictions.h5 --format masks --out masks"), f"{read} png=predictions.h5")
    for table in ("objects", "suspects", "uncertain", "unfamiliar"):
        beside(run(f"dump {table}", f"dump predictions.h5 --table {table}"), read)


def keywords(photos: int, some: int) -> None:
    ran = run("extract captioned", "extract some.csv --size 112 -o some-coarse.h5")
    beside(ran, described := f"decode=some:150 {backbone(some, 112)}")
    beside(run("crawl-keywords captions", "crawl-keywords captions.csv -o own.h5"), "decode=photos:1 load=torch")
    Path("index.h5").unlink(missing_ok=True)
    ran = run(
        "crawl-keywords corpus", "crawl-keywords some-coarse.h5 --source some.csv --index index.h5 -o keywords.h5"
    )
    beside(ran, f"{described} float32={2 * 384 * some**2}")
    prepare("extract captions.csv --size 112 -o coarse.h5", "pair-regions")
    ran = run("pair-regions", "pair-regions coarse.h5 own.h5 --least-bags 3 -o pairs.h5")
    beside(ran, f"read=coarse.h5 read=own.h5 torch={2 * 6 * values('coarse.h5') * 3 * min(200, photos // 5)}")


def others(some: int) -> None:
    shutil.rmtree("run", ignore_errors=True)
    beside(run("run", "run some --size 112 --out run"), f"decode=some:150 {backbone(some, 112)}")
    beside(run("run, nothing changed", "run some --size 112 --out run"), "decode=some:1")
    for i in range(2):
        prepare(f"extract some --features hog --shard {i}/2 -o shard{i}.h5", "merge")
    ran = run("merge", "merge shard0.h5 shard1.h5 -o merged.h5")
    beside(ran, f"read=shard0.h5 read=shard1.h5 names=merged.h5 write={size('merged.h5')}")
    beside(run("info", "info tokens.h5"), "names=tokens.h5")
    beside(run("info DATA", "info photos"), "walk=photos")
    beside(run("dump", "dump bing.h5"), f"names=bing.h5 read=bing.h5 write={values('bing.h5', 'instances/boxes') * 15}")
    beside(run("download, cached", "download"), "load=huggingface_hub.file_download")


def tiny_bags(bags: int) -> None:
    def network(passes: float) -> str:
        return f"{read} torch={passes * 2 * 5 * 128 * (16 + 64) * shape('tiny.h5')[0]}"

    read = "names=tiny.h5 read=tiny.h5"
    beside(run("tiny import", "import bags.csv -o tiny.h5"), f"load=h5py text=bags.csv write={size('tiny.h5')}")
    beside(run("tiny split", "split tiny.h5 -o tiny-split.csv"), "names=tiny.h5")
    ran = run("tiny learn-codebook", "learn-codebook tiny.h5 --split tiny-split.csv -o tiny-codes.h5")
    beside(ran, f"{read} stream={10 * 2 * values('tiny.h5')}")
    ran = run("tiny encode", "encode tiny.h5 --codebook tiny-codes.h5 -o tiny-encodings.h5")
    beside(ran, f"{read} write={size('tiny-encodings.h5')}")
    ran = run("tiny train-classifier", "train-classifier tiny.h5 --split tiny-split.csv -o tiny-model.h5")
    beside(ran, network(0.8 * 3 * values("tiny-model.h5", "network/held_out_error")))
    beside(run("tiny evaluate", "evaluate tiny.h5 --model tiny-model.h5"), network(0.2))
    beside(run("tiny predict", "predict tiny.h5 --model tiny-model.h5 -o tiny.csv"), network(1))
    ran = run("tiny cross-validate", "cross-validate tiny.h5 --classifier svm")
    beside(ran, f"{read} stream={5 * 2 * 21 * 2 * 16 * bags}")


def main(table: Path, folder: Path, photos: int, classes: int, first: int, enlarged: int, bags: int) -> None:
    compileall.compile_dir(Path(mmil.__file__).parent, quiet=1)  # as an install does
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        print("| command | seconds | floor | ratio | peak GB |\n|---|---|---|---|---|")
        if not all(name.startswith("tiny") for name in sys.argv[4:] or [""]):
            if not Path("captions.csv").exists():
                make_inputs(table, photos, classes, first, enlarged)
            some = len([*Path("some").rglob("*.jpg")])
            codebook_route(first)
            network_route(some, classes, enlarged)
            from_predictions()
            keywords(photos, some)
            others(some)
        if not Path("bags.csv").exists():
            write_tiny_bags("bags.csv", bags)
        tiny_bags(bags)


main(Path(sys.argv[1]).resolve(), Path(*sys.argv[2:4]), **SIZES[sys.argv[3]])
