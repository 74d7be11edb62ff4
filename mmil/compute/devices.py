"""Where torch runs, and in what precision."""

import torch

from mmil.errors import InputError


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is a GPU, else the CPU."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except RuntimeError as error:
        raise InputError(f"--device {name} is not auto, cpu, cuda or cuda:N") from error
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"--device {name}: torch finds no such CUDA device; use --device cpu")
    return device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if name != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[name]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = has_onednn(device) and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN's x86 kernels are there. torch's own choice for float32, MKL, runs at half their speed on AMD."""
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and on_x86 and torch.backends.mkldnn.is_available()
