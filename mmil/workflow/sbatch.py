"""The options of `run --executor slurm`, and how they and the user's SBATCH_* variables reach sbatch."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from mmil.errors import InputError
from mmil.options import Help

_MINUTES = 60
_OWN_FLAGS = {"gres": "gpus", "cpus-per-task": "jobs", "no-requeue": "no-requeue"} | {
    name: name for name in ("partition", "time", "mem", "account", "qos", "constraint", "requeue")
}
# The chain of jobs, its logs and its resuming rest on these.
_RESERVED = (
    *("job-name", "array", "dependency", "kill-on-invalid-dep", "output", "error", "open-mode", "signal", "export"),
    *("wait", "nodes", "ntasks", "ntasks-per-node", "chdir"),
)
_VARIABLES = {  # those that are not named after their option
    "time": ("TIMELIMIT",),
    "array": ("ARRAY_INX",),
    "no-requeue": ("REQUEUE",),
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu"), ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")),
}


@dataclass(frozen=True, kw_only=True)
class Slurm:
    """The options of `run --executor slurm`."""

    shards: Annotated[
        int | None, Help("slurm: tasks of each job array. Default: one for 2,000 bags, 2 to 100.", least=1, most=1000)
    ] = None
    partition: Annotated[str | None, Help("slurm: the partition.")] = None
    time: Annotated[str | None, Help(f"slurm: each job's limit, in minutes or as [D-]H:M:S. Default: {_MINUTES}.")] = (
        None
    )
    mem: Annotated[str | None, Help("slurm: each job's memory, such as 16G. --jobs sets its cores.")] = None
    gpus: Annotated[str | None, Help("slurm: GPUs of each job that runs torch.", metavar="[TYPE:]N")] = None
    gpu_partition: Annotated[str | None, Help("slurm: the partition of those jobs, if it is another.")] = None
    account: Annotated[str | None, Help("slurm: the account to charge.")] = None
    qos: Annotated[str | None, Help("slurm: the quality of service.")] = None
    constraint: Annotated[str | None, Help("slurm: features that the nodes must have.")] = None
    requeue: Annotated[bool, Help("slurm: a job that is preempted or runs out of time is queued again.")] = True
    sbatch: Annotated[
        str | None, Help("slurm: other options for sbatch, as in '--exclude=node7 --nice=10'.", metavar="OPTIONS")
    ] = None
    wait: Annotated[bool, Help("slurm: wait for the jobs, and print the figures.")] = False

    def __post_init__(self) -> None:
        if self.minutes < 2:
            raise InputError("--time must be at least 2 minutes, as Slurm's warning of the end can come a minute early")
        if self.gpu_partition and not self.gpus:
            raise InputError("--gpu-partition is for the jobs that have GPUs; add --gpus")
        _parsed(self.sbatch or "")

    @property
    def minutes(self) -> int:
        if not (match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+)(?(2):(\d+))", self.time or str(_MINUTES))):
            raise InputError(f"--time must be minutes, or like 4:00:00 or 1-12:00:00, not {self.time}")
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + -(-seconds // 60)

    def directives(self, runs_torch: bool, cores: int | None) -> dict[str, Any]:
        """The options for sbatch that the user gave, for one job."""
        gpus = self.gpus if runs_torch and self.gpus != "0" else None
        asked = {
            "partition": (gpus and self.gpu_partition) or self.partition,
            "time": self.time and self.minutes,
            "mem": self.mem,
            "gres": gpus and f"gpu:{gpus}",
            "account": self.account,
            "qos": self.qos,
            "constraint": self.constraint,
            "cpus-per-task": cores,
            "no-requeue": not self.requeue,
        }
        return {name: value for name, value in asked.items() if value} | _parsed(self.sbatch or "")


def _parsed(text: str) -> dict[str, str | bool]:
    """
    >>> _parsed("--exclusive --comment 'a b' --nice=10")
    {'exclusive': True, 'comment': 'a b', 'nice': '10'}
    """
    options, name = dict[str, str | bool](), ""
    try:
        for word in shlex.split(text):
            if match := re.fullmatch(r"--([a-z][a-z-]*)(?:=(.+))?", word):
                options[name := match[1]] = match[2] or True
            elif options.get(name) is True and word.isprintable() and not word.startswith("-"):
                options[name] = word
            else:
                raise ValueError(word)
    except ValueError:
        raise InputError(f"--sbatch takes long options, as in '--exclude=node7 --nice=10', not {text}") from None
    for name in options:
        if name in _RESERVED or name in _OWN_FLAGS:
            remedy = f"give mmil's own --{_OWN_FLAGS[name]}" if name in _OWN_FLAGS else "mmil sets that itself"
            raise InputError(f"--sbatch cannot take --{name}; {remedy}")
    return options


def variables_for(directives: Mapping[str, Any]) -> dict[str, str]:
    """The variables for sbatch. It prefers them to directives in a script, so any that clash are left out."""
    clashing = {
        f"SBATCH_{variable}"
        for name in (*_RESERVED, *directives)
        for variable in _VARIABLES.get(name, (name.upper().replace("-", "_"),))
    }
    wanted = ("SBATCH_", "SLURM_CONF")
    return {name: value for name, value in os.environ.items() if name.startswith(wanted) and name not in clashing}
