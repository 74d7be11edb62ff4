"""What the environment says about GPUs, without the second that importing torch takes."""

import ctypes
import os
from contextlib import suppress


def has_gpu_driver() -> bool:
    """NVIDIA's or AMD's."""
    with suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return os.path.exists("/dev/kfd")


def gpu_is_granted() -> bool:
    """Whether Slurm gave this job one."""
    named = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(named) or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"


def gpu_is_expected() -> bool:
    """Whether one was granted or named."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    return gpu_is_granted() or named
