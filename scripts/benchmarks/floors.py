"""The work that a command cannot avoid, with no code of mmil's, on all cores: floors.py KIND=VALUE...

decode=FOLDER:SIDE   read each JPEG and decode it, at the least size that is no smaller than SIDE; with :N, only N
walk=FOLDER          list its files
png=STORE            write a blank PNG file of the size of each of its images
read=FILE[:SHARE]    read that share of a file's bytes
names=STORE          read a store's names and labels
text=FILE            parse a table of numbers
write=BYTES          write that much
float32=FLOP         matrix products in NumPy
stream=BYTES         products of a matrix with a vector, which run at the speed of memory
torch=FLOP           matrix products in torch, in bfloat16 where the processor has it
int8=OPERATIONS      the same in 8-bit integers. It prints the seconds of importing torch, which are avoidable
load=MODULE          import a library
"""

import importlib
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
CORES = len(os.sched_getaffinity(0))
BLOCK = 2**23


def on_all_cores(function, items) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        for _ in pool.map(function, items):
            pass


def decode(folder: str, side: str, count: str = "") -> None:
    from PIL import Image

    def one(path: Path) -> None:
        with Image.open(path) as image:
            image.draft(None, tuple(1 + int(side) * length // max(image.size) for length in image.size))
            image.load()

    on_all_cores(one, [*Path(folder).rglob("*.jpg")][: int(count) if count else None])


def walk(folder: str) -> None:
    list(os.walk(folder))


def png(path: str) -> None:
    import h5py
    from PIL import Image

    with h5py.File(path) as file, tempfile.TemporaryDirectory(dir=".") as folder:
        sizes = enumerate(file["images/size"][:].tolist())
        on_all_cores(lambda each: Image.new("L", each[1]).save(f"{folder}/{each[0]}.png"), sizes)


def read(path: str, share: str = "1") -> None:
    def part(starts: range) -> None:
        buffer = bytearray(BLOCK)
        with open(path, "rb") as file:
            for start in starts:
                os.preadv(file.fileno(), [buffer], start)

    starts = range(0, int(os.path.getsize(path) * float(share)), BLOCK)
    on_all_cores(part, [starts[i::CORES] for i in range(CORES)])


def names(path: str) -> None:
    import h5py

    with h5py.File(path) as file:
        file["bags/name"].asstr()[:], file["bags/digest"].asstr()[:], file["bags/labels"][:]


def text(path: str) -> None:
    import numpy as np

    np.loadtxt(path, delimiter=",")


def write(size: str) -> None:
    block = os.urandom(2**20)
    with tempfile.TemporaryFile(dir=".") as file:
        for _ in range(int(float(size)) // len(block)):
            file.write(block)


def float32(flop: str) -> None:
    import numpy as np

    a = np.ones((512, 512), np.float32)
    on_all_cores(lambda _: (a @ a).size, range(round(float(flop) / (2 * 512**3))))


def stream(size: str) -> None:
    import numpy as np

    matrix = np.ones((min(2**17, 1 + int(float(size)) // 4096), 1024), np.float32)
    on_all_cores(lambda _: (matrix @ matrix[0]).size, range(round(float(size) / matrix.nbytes)))


def torch(flop: str) -> None:
    import torch

    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    a, b = torch.ones(1024, 384, dtype=dtype), torch.ones(1536, 384, dtype=dtype)
    on_all_cores(lambda _: (a @ b.T).shape, range(round(float(flop) / (2 * 1024 * 384 * 1536))))


def int8(operations: str) -> None:
    start = time.perf_counter()
    import torch

    print(time.perf_counter() - start)
    if not torch.cpu.get_capabilities().get("avx512_vnni"):
        # torch's integer product is then a plain loop. AVX2 multiplies bytes twice as fast as floats, at best.
        return float32(str(float(operations) / 2))
    a, b = torch.ones(1024, 384, dtype=torch.int8), torch.ones(384, 1536, dtype=torch.int8)
    on_all_cores(lambda _: torch._int_mm(a, b).shape, range(round(float(operations) / (2 * 1024 * 384 * 1536))))


load = importlib.import_module

for kind, _, value in (argument.partition("=") for argument in sys.argv[1:]):
    globals()[kind](*value.split(":"))
