"""Run the `mmil` program in a process that is forked with other people's libraries loaded, which takes seconds less."""

import multiprocessing
import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from mmil.compute.threads import ONE_THREAD

_FORKED = multiprocessing.get_context("forkserver")
_FORKED.set_forkserver_preload(
    [
        *("cv2", "h5py", "httpx", "matplotlib.figure", "numba", "pytest", "sklearn.cluster", "typer", "textblob"),
        *("torch._dynamo", "transformers.models.dinov2.modeling_dinov2", "fork_ready"),
    ]
)


def _program(arguments, environment, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    from mmil.__main__ import main

    main()


def run_forked(arguments):
    with mock.patch.dict(os.environ, ONE_THREAD, PYTHONPATH=str(Path(__file__).parent)):  # as the program sets
        multiprocessing.forkserver.ensure_running()
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _FORKED.Process(target=_program, args=(arguments, dict(os.environ), outputs))
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text("utf-8") for path in outputs))
