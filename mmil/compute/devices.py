"""Where torch runs, and in what precision."""

import re
from functools import cache

import torch

from mmil.compute.gpus import gpu_is_expected, gpu_is_granted
from mmil.errors import InputError
from mmil.messages import log


def choose_device(name: str) -> torch.device:
    """`auto` is the first GPU that this torch can use, else the CPU; but a job that was granted a GPU must use it."""
    if name == "auto":
        return _automatic_device()
    if not re.fullmatch(r"(cpu|cuda)(:(0|[1-9]\d?))?", name):
        raise InputError(f"--device {name} is not auto, cpu, cuda or cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (obstacle := _obstacle(device.index or 0)):
        raise InputError(f"--device {name}: {obstacle}; use --device cpu")
    return device


def _automatic_device() -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    for index in range(count):
        if not _obstacle(index):
            return torch.device("cuda", index) if index else torch.device("cuda")
    if gpu_is_granted():
        raise InputError(f"this job was granted a GPU, but {_obstacle(0)}; mend that, or give --device cpu")
    if count or gpu_is_expected():
        _warn_once(f"running on the CPU, since {_obstacle(0)}")
    return torch.device("cpu")


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _obstacle(index: int) -> str | None:
    """Why torch cannot run on that GPU."""
    if not torch.cuda.is_available() or index >= torch.cuda.device_count():
        return f"torch {torch.__version__} finds no such CUDA device"
    capability = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none for AMD's GPUs
    # Machine code runs on later GPUs of its own generation, and PTX is compiled for any later one.
    if not built or any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    ):
        return None
    kind = f"of compute capability {capability[0]}.{capability[1]}"
    return f"torch {torch.__version__} has no kernels for GPU {index}, {kind}"


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if name == "float32":
        return torch.float32
    if device.type == "cuda":
        native = bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= 8
    elif has_onednn(device) and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        if name == "bfloat16":
            raise InputError("--precision bfloat16: this processor lacks the instructions for it; use auto or float32")
        native = False
    else:
        native = has_onednn(device) and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native or name == "bfloat16" else torch.float32


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN's x86 kernels are there. torch's own choice for float32, MKL, runs at half their speed on AMD."""
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and on_x86 and torch.backends.mkldnn.is_available()
