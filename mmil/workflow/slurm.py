"""Submit a run's missing jobs to Slurm, each after the one before."""

import getpass
import io
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmil.compute.digests import digest_of
from mmil.compute.signals import ending_by_unwinding
from mmil.compute.threads import ONE_THREAD, keep_freed_memory
from mmil.errors import InputError, some
from mmil.messages import count, log, to_standard_error
from mmil.options import options_of
from mmil.stores.outputs import claim
from mmil.stores.reading import DamagedStoreError
from mmil.workflow.plan import Plan
from mmil.workflow.receipts import Job, Phase, Task, missing_jobs, phases_of, shard_count
from mmil.workflow.results import ResultsFolder
from mmil.workflow.sbatch import Slurm, variables_for

_REQUEUES = 10
_WARNING_SECONDS = 30  # before the time limit, at which a job saves its work and goes back into the queue
_POLL_SECONDS = 30.0


def run_on_slurm(plan: Plan, slurm: Slurm) -> dict[str, Any]:
    """The run's figures if it is done; else the ids of its jobs, under "jobs"."""
    if absent := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        raise InputError(f"--executor slurm: {absent[0]} is not on this machine; run it on the cluster's login node")
    plan.fetch_weights()
    plan.results.begin()
    folder = plan.results.path
    phases = phases_of(plan.steps, plan.data, plan.catalog, folder, shard_count(slurm.shards, plan.catalog, folder))
    tag = "mmil-" + digest_of(os.fsencode(folder.resolve()))[:8]
    with claim(folder / "slurm" / "submitting", b"", []):  # two logins must not both find the queue empty
        if (queued := _queued(tag)) and not slurm.wait:
            log.info(f"{folder}: its jobs are still in the queue ({some(queued, 8)}), so nothing was submitted")
            return {"jobs": queued}
        _wait_for(tag, queued)
        jobs = missing_jobs(phases)
        for task in (task for job in jobs for task in job.tasks if "error" in task.recorded()):
            log.warning(f"{task.name} failed last time: {task.recorded()['error']}")
        submitted = _submit(jobs, plan.results, tag, slurm, plan.options.get("jobs"))
        plan.results.remove_stale_files(plan.steps)
    if submitted and not slurm.wait:
        log.info(f"{folder}: submitted; run this again to see the figures, or to submit whatever has failed")
        return {"jobs": submitted}
    _wait_for(tag, submitted)
    return _figures(phases, folder)


def _queued(tag: str, pauses: Sequence[float] = ()) -> list[str]:
    command = ["squeue", "--noheader", "--all", "--user", getpass.getuser(), "--format", "%F %j"]
    for pause in (*pauses, 0):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode == 0:
            return sorted({line.split()[0] for line in done.stdout.splitlines() if f" {tag}-" in line}, key=int)
        time.sleep(pause)
    raise OSError(f"squeue failed: {done.stderr.strip()}")


def _wait_for(tag: str, queued: list[str]) -> None:
    pause = 0.5
    while queued:
        time.sleep(pause := min(_POLL_SECONDS, pause * 1.1))
        queued = _queued(tag, pauses=(2, 10, 60))  # a busy controller misses a question now and then


def _submit(jobs: list[Job], results: ResultsFolder, tag: str, slurm: Slurm, cores: int | None) -> list[str]:
    import submitit
    from submitit.core.utils import FailedJobError

    ids: list[str] = []
    try:
        for job in jobs:
            name = job.tasks[0].name.partition(".")[0] if job.array else job.tasks[-1].name
            executor = submitit.SlurmExecutor(results.path / "slurm" / "logs", max_num_timeout=_REQUEUES)
            asked = slurm.directives(any("device" in options_of(task.step.command) for task in job.tasks), cores)
            executor.update_parameters(job_name=f"{tag}-{name}", **_parameters(asked, slurm, cores, ids[-1:]))
            variables = variables_for(asked)
            works = [_Work([task], results) for task in job.tasks] if job.array else [_Work(job.tasks, results)]
            # Inside a job, its own variables would pass to the new ones. submitit would also print sbatch's errors.
            with submitit.helpers.clean_env(), redirect_stderr(io.StringIO()):
                os.environ.update(variables)
                ids.append(executor.submit_array(works)[0].job_id.partition("_")[0])
            what = f"{count(len(works), 'shard')} of {name}" if job.array else ", ".join(t.name for t in job.tasks)
            log.info(f"job {ids[-1]}: {what}")
    except BaseException as error:
        if ids:  # half a chain would only keep the next run from submitting
            subprocess.run(["scancel", *ids], capture_output=True)
        if isinstance(error, FailedJobError):
            raise InputError(f"Slurm refused the job: {' '.join(str(error).split())}") from error
        raise
    return ids


def _parameters(asked: dict[str, Any], slurm: Slurm, cores: int | None, after: list[str]) -> dict[str, Any]:
    requeue = {"requeue": True} if slurm.requeue else {}  # some clusters forbid it unless a job asks
    return {
        "time": slurm.minutes,
        "srun_args": [f"--cpus-per-task={cores}"] if cores else [],  # some versions' srun does not inherit it
        "dependency": f"afterok:{after[0]}" if after else None,
        "additional_parameters": {"kill-on-invalid-dep": "yes"} | requeue | asked,
        "setup": [f"export {name}={value}" for name, value in (ONE_THREAD | {"HF_HUB_OFFLINE": "1"}).items()],
        "signal_delay_s": _WARNING_SECONDS,
        "stderr_to_stdout": True,
        "wckey": None,
    }


def _figures(phases: list[Phase], folder: Path) -> dict[str, Any]:
    for shards, task in phases:
        if not task.is_done():
            first = next(each for each in (*shards, task) if not each.is_done())
            recorded = first.recorded()
            cause = recorded.get("error", "its job was killed or cancelled")
            message = f"{first.name}: {cause} (logs in {folder / 'slurm' / 'logs'}); run again to go on from there"
            raise InputError(message) if recorded.get("bad_input") else OSError(message)
    return next(result for _, task in phases if (result := task.recorded()["result"]))


@dataclass
class _Work:
    """What a job runs."""

    tasks: list[Task]
    results: ResultsFolder

    @ending_by_unwinding()
    def __call__(self) -> None:
        to_standard_error()
        keep_freed_memory()
        for task in self.tasks:
            try:
                result = self.results.perform(task.step)
            except Exception as error:
                cause, damaged = str(error) or type(error).__name__, isinstance(error, DamagedStoreError)
                task.record(error=cause, bad_input=isinstance(error, InputError), damaged=damaged)
                raise
            task.record(result=result if isinstance(result, dict) else None)

    def checkpoint(self) -> Any:
        """At its time limit a job goes back into the queue as it is, since every stage resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
