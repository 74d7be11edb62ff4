"""Run commands with --device cuda on a pretend accelerator: pretend_gpu.py "COMMAND ARGUMENT..."...

Its tensors are computed on the CPU, but like a GPU's they cannot meet a CPU tensor or be read by NumPy. So this finds
a tensor on the wrong device, and says nothing of CUDA's own kernels or speed. It prints the operations that ran there.
"""

import json
import shlex
import sys
from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from mmil.cli.app import build_app
from mmil.compute import devices
from mmil.features.backbones.extractor import Hardware

_setup_privateuseone_for_python_backend("xgpu")
torch.xgpu.get_amp_supported_dtype = lambda: [torch.bfloat16]
torch.autograd.set_multithreading_enabled(False)
DEVICE, aten, operations = torch.device("xgpu", 0), torch.ops.aten, Counter()
CROSSING = {aten.copy_.default, aten._to_copy.default}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        self = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, _, arguments=(), options=None):
        options = dict(options or {})
        operations[operation.__name__.partition(".")[0]] += 1
        indexing = operation.__name__.startswith(("index.", "index_put", "_index_put"))  # indices may be anywhere
        met = tree_leaves((arguments[:1], arguments[2:]) if indexing else (arguments, options))
        if operation not in CROSSING and any(
            isinstance(x, torch.Tensor) and not isinstance(x, cls) and x.ndim for x in met
        ):
            raise RuntimeError(f"{operation}: tensors on two devices")
        leaves = options.get("device") == torch.device("cpu")
        if "device" in options:
            options["device"] = torch.device("cpu")
        plain = tree_map(lambda x: x.held if isinstance(x, cls) else x, (arguments, options))
        result = operation(*plain[0], **plain[1])
        if result is not None and operation._schema.is_mutable and operation.__name__.partition(".")[0].endswith("_"):
            return arguments[0]
        return tree_map(lambda x: cls(x) if isinstance(x, torch.Tensor) and not leaves else x, result)


def made_there(operation):
    return lambda *arguments, **options: Remote(operation(*arguments, **options | {"device": "cpu"}))


library = torch.library.Library("aten", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default):
    library.impl(factory, made_there(factory), "PrivateUse1")
library.impl("_copy_from", lambda source, target, _=False: (target.held.copy_(source), target)[1], "PrivateUse1")
torch.__future__.set_swap_module_params_on_conversion(True)
devices.choose_device = lambda name: DEVICE if name == "cuda" else torch.device("cpu")
Hardware.waiting = 4

for command in sys.argv[1:]:
    operations.clear()
    words = shlex.split(command)
    build_app([words[0].replace("-", "_")])([*words, "--device", "cuda"], standalone_mode=False)
    print(json.dumps(operations))
