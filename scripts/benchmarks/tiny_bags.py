"""Very many tiny bags beside the same vectors in large ones: tiny_bags.py WORK [BAGS [COMMAND...]]

There are 200,000 bags of 1 to 5 vectors of 16 numbers, unless BAGS says otherwise, and the large bags hold 1,000 of
those vectors each. Times are processor seconds with --jobs 1, start-up included. With COMMANDs, only those run again.
"""

import contextlib
import sys
from pathlib import Path

from measuring import mmil_afresh, timed, write_tiny_bags

COMMANDS = (
    "import {0}.csv --jobs 1 -o {0}.h5",
    "split {0}.h5 -o {0}-split.csv",
    "learn-codebook {0}.h5 --split {0}-split.csv --jobs 1 -o {0}-codes.h5",
    "encode {0}.h5 --codebook {0}-codes.h5 --jobs 1 -o {0}-encodings.h5",
    "train-classifier {0}.h5 --split {0}-split.csv --epochs 1 --jobs 1 -o {0}-model.h5",
    "evaluate {0}.h5 --model {0}-model.h5 --jobs 1",
    "predict {0}.h5 --model {0}-model.h5 --jobs 1 -o {0}-predictions.csv",
    "cross-validate {0}.h5 --classifier svm --jobs 1",
)


def seconds(command: str) -> float:
    arguments, _, out = command.partition(" -o ")
    ran = mmil_afresh(*arguments.split(), out=Path(out)) if out else timed("-m", "mmil", *arguments.split())
    return ran.processor_seconds


(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
with contextlib.chdir(folder):
    bags = int(sys.argv[2]) if len(sys.argv) > 2 else 200_000
    if not Path("large.csv").exists():
        write_tiny_bags("tiny.csv", bags)
        write_tiny_bags("large.csv", bags, together=1000)
    print("| command | tiny bags | large bags | ratio |\n|---|---|---|---|")
    for command in (command for command in COMMANDS if command.startswith(tuple(sys.argv[3:]) or "")):
        tiny, large = (seconds(command.format(name)) for name in ("tiny", "large"))
        print(f"| {command.split()[0]} | {tiny:.1f} | {large:.1f} | {tiny / large:.1f} |", flush=True)
