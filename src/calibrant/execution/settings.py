"""The `[execution]` table: where and how runs are made. None of it changes what a run gives."""

import re
from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from calibrant.numerics.machine import cores
from calibrant.settings import Count, Section, refuse

_ADDRESS = r"((tcp|tls|ucx|wss?)://)?([\w.-]+|\[[\w:.%]+\]):\d{1,5}"


class Slurm(Section):
    """Batch jobs that each take runs until their walltime ends, and are then replaced."""

    queue: str | None = None
    account: str | None = None
    jobs: Count = 1
    cores: Count = 1  # of each job
    cores_per_run: Count = 1
    memory: str = "2GB"  # of each job
    walltime: str = "01:00:00"
    interface: str | None = None  # the network to use, such as "ib0"
    setup: tuple[str, ...] = ()  # shell lines that start each job, such as "module load trace"
    directives: tuple[str, ...] = ()  # further options of sbatch

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.cores < self.cores_per_run:
            raise refuse(f"A job cannot hold a run. Give it {self.cores_per_run} cores.", "cores")
        if not re.fullmatch(r"\d+(\.\d+)? ?[kmgt]i?b?", self.memory, re.IGNORECASE):
            raise refuse(f'Found {self.memory!r}. Write it with a unit, as "4GB".', "memory")
        if not self.seconds:
            problem = f'Found {self.walltime!r}. Write it as "02:00:00" or "1-12:00:00".'
            raise refuse(problem, "walltime")
        return self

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


class Execution(Section):
    workers: Count | None = None  # runs at a time; default: all that the cores or cluster allow
    scheduler: str | None = None  # the address of a running Dask scheduler
    slurm: Slurm | None = None
    retries: Annotated[int, Field(strict=True, ge=0)] = 0  # further attempts at a run that fails
    retry_failed: StrictBool = False  # try again the runs that are stored as failed
    keep_folders: StrictBool = False  # of successful runs; those of failed runs always stay

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        # Dask's client hangs for a minute on an address that it cannot parse.
        if self.scheduler is not None and not re.fullmatch(_ADDRESS, self.scheduler):
            problem = f"{self.scheduler!r} is not a scheduler's address. Write tcp://HOST:PORT."
            raise refuse(problem, "scheduler")
        if self.scheduler and self.slurm:
            raise refuse("Found scheduler and slurm. Keep one of them.")
        return self

    @property
    def on_cluster(self) -> bool:
        return bool(self.scheduler or self.slurm)

    @property
    def planned_workers(self) -> int:
        if self.workers:
            return self.workers
        return self.slurm.jobs * self.slurm.runs_per_job if self.slurm else cores()
