"""Where and how runs are made. None of it changes what a run gives."""

import os
import re
from dataclasses import dataclass

from calibrant.errors import InputError


@dataclass(frozen=True)
class Slurm:
    """Batch jobs that each take runs until their walltime ends, and are then replaced."""

    queue: str | None = None
    account: str | None = None
    jobs: int = 1
    cores: int = 1  # of each job
    cores_per_run: int = 1
    memory: str = "2GB"  # of each job
    walltime: str = "01:00:00"
    interface: str | None = None  # the network to use, such as "ib0"
    setup: tuple[str, ...] = ()  # shell lines that start each job, such as "module load trace"
    directives: tuple[str, ...] = ()  # further options of sbatch

    def __post_init__(self) -> None:
        for name in ("jobs", "cores", "cores_per_run"):
            _require_at_least(1, f"slurm.{name}", getattr(self, name))
        _require_at_least(self.cores_per_run, "slurm.cores", self.cores)
        if not self.seconds:
            raise InputError(
                f"slurm.walltime is {self.walltime!r}.", 'Write it as "02:00:00" or "1-12:00:00".'
            )

    @property
    def runs_per_job(self) -> int:
        return self.cores // self.cores_per_run

    @property
    def seconds(self) -> int:
        """The walltime, read as sbatch reads it; 0 if sbatch could not."""
        if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", self.walltime)):
            return 0
        fields = [int(field) for field in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(fields) == 3 else (60, 1)
        within_day = sum(field * unit for field, unit in zip(fields, units, strict=False))
        return 86400 * int(match[1] or 0) + within_day


@dataclass(frozen=True)
class Execution:
    workers: int | None = None  # runs at a time; default: all that the cores or cluster allow
    scheduler: str | None = None  # the address of a running Dask scheduler
    slurm: Slurm | None = None
    retries: int = 0  # further attempts at a run that fails
    retry_failed: bool = False  # try again the runs that are stored as failed
    keep_folders: bool = False  # of successful runs; those of failed runs always stay

    def __post_init__(self) -> None:
        if self.workers is not None:
            _require_at_least(1, "workers", self.workers)
        _require_at_least(0, "retries", self.retries)
        if self.scheduler and self.slurm:
            raise InputError("Both scheduler and slurm are given.", "Keep one of them.")

    @property
    def on_cluster(self) -> bool:
        return bool(self.scheduler or self.slurm)

    @property
    def planned_workers(self) -> int:
        if self.workers:
            return self.workers
        return self.slurm.jobs * self.slurm.runs_per_job if self.slurm else cores()


def cores() -> int:
    return os.process_cpu_count() or 1


def _require_at_least(least: int, name: str, value: int) -> None:
    if value < least:
        raise InputError(f"{name} is {value}.", f"It must be at least {least}.")
