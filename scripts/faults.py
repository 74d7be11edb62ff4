"""Kill, terminate, interrupt and fill the disk under every stage, at seeded random moments.

Usage: faults.py [--trials 200] [--seed 0] [--disk FOLDER]

Each trial starts with an earlier output of other settings in place. After the fault the output must be that one or the
whole new one, and no process may be left. The rerun must give the arrays of an undisturbed run, and leave nothing else.
A full disk is a limit on the size of files; with --disk, an empty folder on a small file system, it is a real one.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import h5py
import numpy as np

from mmil.compute.threads import ONE_THREAD

FAULTS = {"SIGKILL": signal.SIGKILL, "SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT, "full disk": None}
# Each stage's command, its output, and the options that make the earlier output. Later stages read earlier outputs.
STAGES = {
    "propose": ("propose {data} --method bing", "regions.h5", "--max-regions 5"),
    "extract": ("extract {data} --features paper", "features.h5", "--features lab"),
    "extract, a shard": ("extract {data} --features paper --shard 0/2", "0.h5", "--features lab"),
    "extract, the other": ("extract {data} --features paper --shard 1/2", "1.h5", "--features lab"),
    "merge": ("merge {at}/0.h5 {at}/1.h5", "merged.h5", "{at}/earlier-features.h5"),
    "split": ("split {at}/features.h5", "split.csv", "--seed 1"),
    "learn-codebook": ("learn-codebook {at}/features.h5 --clusters 3", "codebook.h5", "--iterations 1"),
    "encode": ("encode {at}/features.h5 --codebook {at}/codebook.h5", "encodings.h5", "--levels 1"),
    "train-classifier, SVM": ("train-classifier {at}/encodings.h5", "svm.h5", "--cost 1"),
    "predict": ("predict {data} --model {at}/svm.h5", "predictions.csv", "--model {at}/earlier-svm.h5"),
    "predict, a store": ("predict {data} --model {at}/svm.h5", "predictions.h5", "--model {at}/earlier-svm.h5"),
    "import": ("import {at}/vectors", "imported.h5", "--negative-label 0"),
    "cross-validate": ("cross-validate {at}/imported.h5 --folds 2 --classifier svm", "sweep.h5", "--seed 1"),
    "report": ("report {at}/features.h5 {at}/svm.h5", "report.html", "{at}/regions.h5"),
    "extract, backbone": ("extract {data} --features {at}/backbone --size 112", "tokens.h5", "--size 56"),
    "crawl-keywords": ("crawl-keywords {at}/tokens.h5 --word-vectors {at}/words.txt", "keywords.h5", "--keywords 1"),
    "train-classifier": ("train-classifier {at}/tokens.h5 {at}/keywords.h5 --epochs 8", "joint.h5", "--epochs 1"),
    "--finetune": ("train-classifier {at}/tokens.h5 --epochs 2 --finetune", "tuned.h5", "--blocks 1"),
    "pair-regions": ("pair-regions {at}/tokens.h5 {at}/keywords.h5", "pairs.h5", "--model {at}/joint.h5"),
}
COLOURS = {"dog": "yellow", "hat": "blue", "zebra": "white", "leaf": "lime", "berry": "red"}
FORKED = multiprocessing.get_context("forkserver")
LIBRARIES = ["numba", "sklearn.cluster", "matplotlib.figure"]
BACKBONE_LIBRARIES = ["torch._dynamo", "transformers.models.dinov2.modeling_dinov2"]


def make_inputs(at: Path, per_class: int) -> None:
    from mmil.data.samples import sample_pictures

    rng, lines = np.random.default_rng(0), ["path,label,caption"]
    nouns: dict[str, str] = {}
    for i, (picture, _, label, _) in enumerate(sample_pictures(per_class, seed=0)):
        noun = nouns.setdefault(label, list(COLOURS)[len(nouns) % len(COLOURS)])
        picture.paste(COLOURS[noun], (0, 0, 60, 60))  # so that a backbone of random weights tells the classes apart
        picture.save(at / f"{i}.jpg")
        lines.append(f"{i}.jpg,{label},A {noun} by a wall")
        (at / f"vectors/{i % 2}").mkdir(parents=True, exist_ok=True)
        np.save(at / f"vectors/{i % 2}/{i}.npy", rng.normal(i % 2, size=(2000, 64)).astype(np.float32))
    (at / "data.csv").write_text("\n".join(lines))
    (at / "words.txt").write_text("".join(f"{word} {i} 1 2\n" for i, word in enumerate([*nouns.values(), "wall"])))


def make_backbone(at: Path) -> None:
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56, patch_size=7)
    Dinov2Model(config).save_pretrained(at / "backbone")


def command_line(arguments: list[str], fresh: bool, errors: multiprocessing.connection.Connection) -> None:
    """Forked with the libraries loaded, faults land in the work and not in imports. A fresh process has both."""
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(errors.fileno(), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if fresh:
        os.execv(sys.executable, [sys.executable, "-m", "mmil", *arguments])
    from mmil.__main__ import main
    from mmil.compute import checkpoints
    from mmil.engine import parts

    parts.PART_SECONDS = checkpoints.SOONEST = checkpoints.LATEST = 0.03  # as many as in a run of hours
    sys.argv[1:] = arguments
    errors.send_bytes(b"")
    main()


class Run:
    def __init__(self, arguments: list[str], fresh: bool = False) -> None:
        self._errors, theirs = FORKED.Pipe(duplex=False)
        self.process = FORKED.Process(target=command_line, args=(arguments, fresh, theirs))
        self.process.start()
        theirs.close()
        if not fresh:
            self._errors.recv_bytes()
        self.start = time.monotonic()

    def end(self) -> tuple[int, str]:
        self.process.join(120)
        require(self.process.exitcode is not None, "it hangs")
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, 0)
            require(False, "it left a process behind")
        return self.process.exitcode, os.read(self._errors.fileno(), 2**16).decode()

    def succeed(self) -> float:
        status, errors = self.end()
        require(status == 0, f"it failed: {errors}")
        return time.monotonic() - self.start


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {fault}")


def content(path: Path) -> object:
    if path.suffix != ".h5":
        return path.read_bytes()
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]} if isinstance(item, h5py.Dataset) else {}))
        arrays = {name: np.asarray(values) for name, values in found.items()}
        return dict(file.attrs), {
            name: a.tolist() if a.dtype.kind in "OS" else a.tobytes() for name, a in arrays.items()
        }


def prepare(name: str, at: Path) -> tuple[list[str], float]:
    """Make the undisturbed output and the earlier one. Returns the arguments and the time that they take."""
    command, out, other = ([word.format(at=at, data=at / "data.csv") for word in each.split()] for each in STAGES[name])
    if name == "merge":
        shutil.copy(other[0], at / f"earlier-{out[0]}")
    else:
        Run([*command, *other, "-o", str(at / f"earlier-{out[0]}")]).succeed()
    return command, Run([*command, "-o", str(at / out[0])]).succeed()


def trial(
    name: str, fault: str, command: list[str], seconds: float, at: Path, disk: Path, real: bool, rng: random.Random
) -> str:
    whole, earlier = at / STAGES[name][1], at / f"earlier-{STAGES[name][1]}"
    out, fresh = Path(shutil.copy(earlier, disk / whole.name)), rng.random() < 0.1
    run = Run([*command, "-o", str(out)], fresh)
    time.sleep(rng.uniform(0.1 * fresh, seconds + 2 * fresh))
    room = int(rng.random() * whole.stat().st_size)
    with contextlib.suppress(ProcessLookupError):
        if FAULTS[fault]:
            os.kill(run.process.pid, FAULTS[fault])
        elif real:
            with (disk / "filler").open("wb") as file, contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, max(1, shutil.disk_usage(disk).free - room // 4))
        else:
            resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (room, room))
    status, errors = run.end()
    (disk / "filler").unlink(missing_ok=True)
    number = FAULTS[fault]
    require(status in ((0, -number, 128 + number) if number else (0, 1)), f"exit status {status}: {errors}")
    require("Traceback" not in errors, errors)
    kept = out.read_bytes() == earlier.read_bytes()
    require((kept and status) or content(out) == content(whole), "the output is neither the earlier one nor the new")
    resumable = any(disk.glob(".*.parts/*.h5"))
    Run([*command, "-o", str(out)]).succeed()
    require(content(out) == content(whole), "the rerun differs from an undisturbed run")
    require(list(disk.iterdir()) == [out], f"files are left: {list(disk.rglob('*'))}")
    out.unlink()
    return "had ended" if not kept else "resumed from kept work" if resumable else "started again"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path)
    parser.add_argument("--stages", type=int, default=len(STAGES), help="only the first so many")
    parser.add_argument("--per-class", type=int, default=25, help="pictures")
    options = parser.parse_args()
    os.environ.update(ONE_THREAD)
    names = list(STAGES)[: options.stages]
    needs_backbone = "extract, backbone" in names
    FORKED.set_forkserver_preload(LIBRARIES + BACKBONE_LIBRARIES * needs_backbone)
    rng, outcomes = random.Random(options.seed), Counter()
    with tempfile.TemporaryDirectory() as folder:
        at = Path(folder)
        make_inputs(at, options.per_class)
        if needs_backbone:
            make_backbone(at)
        (disk := options.disk or at / "out").mkdir(exist_ok=True)
        prepared = {name: prepare(name, at) for name in names}
        cases = [(name, fault) for name in prepared for fault in FAULTS]
        rng.shuffle(cases)
        for number in range(options.trials):
            name, fault = cases[number % len(cases)]
            print(f"{number + 1:3} {name}, {fault}: ", end="", flush=True)
            print(outcome := trial(name, fault, *prepared[name], at, disk, bool(options.disk), rng), flush=True)
            outcomes[outcome] += 1
    print(f"{options.trials} trials passed:", ", ".join(f"{n} {outcome}" for outcome, n in outcomes.items()))


if __name__ == "__main__":
    main()
