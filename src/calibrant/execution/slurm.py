"""Keeps a number of Dask workers going as Slurm jobs."""

# mypy: disable-error-code="no-untyped-call, arg-type"

import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed.deploy.spec import ProcessInterface
from distributed.security import Security

from calibrant.errors import InputError, SimulatorError
from calibrant.execution.settings import Slurm
from calibrant.simulators.processes import tail

_ASK_EVERY = 10.0  # seconds; squeue burdens the controller
_LOOPBACK = "127.0.0.1:0"  # Dask serves its status pages even without a dashboard


class _Job(SLURMJob):
    def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
        # The base class would write the key's path into the job script without quotes.
        super().__init__(*arguments, **options)

    async def start(self) -> None:
        try:
            await super().start()
        except RuntimeError:
            await ProcessInterface.close(self)  # or else the cluster could not be closed
            raise


class SlurmJobs:
    """Replaces the jobs that end. Dask's `adapt` waits for ever on one that dies as it starts."""

    def __init__(self, slurm: Slurm, folder: Path, stack: ExitStack) -> None:
        for program in ("sbatch", "squeue", "scancel", "openssl"):
            if not shutil.which(program):
                problem = f"Running on Slurm needs {program}, which is not on the PATH."
                raise InputError(problem, "Start calibrant on a login node of the cluster.")
        self._slurm, self._logs = slurm, folder / "slurm"
        self._logs.mkdir(parents=True, exist_ok=True)
        private = stack.enter_context(tempfile.TemporaryDirectory(dir=self._logs))
        key = _make_key(Path(private))
        self.cluster = stack.enter_context(self._connect(key))
        self._asked, self._barren = time.monotonic(), 0
        self._fill()

    def tend(self, working: bool) -> None:
        if working:
            self._barren = 0
        if time.monotonic() < self._asked + _ASK_EVERY:
            return
        self._asked = time.monotonic()
        jobs = {name: str(job.job_id) for name, job in dict(self.cluster.workers).items()}
        queue = subprocess.run(
            ["squeue", "--me", "--noheader", "--format=%i"], capture_output=True, text=True
        )
        if queue.returncode:
            return  # a busy controller is no reason to stop
        ended = [name for name, job in jobs.items() if job not in queue.stdout.split()]
        self._barren += len(ended)
        if self._barren > 2 * self._slurm.jobs:
            log = self._logs / f"{jobs[ended[0]]}.log"
            raise SimulatorError(
                f"Slurm's jobs end before their workers connect.\n{tail(log)}\nLog: {log}\n",
                "Check slurm.setup and slurm.interface.",
            )
        self.cluster.sync(self.cluster.scale_down, ended)
        self._fill()

    def _fill(self) -> None:
        async def submit() -> None:
            while len(self.cluster.worker_spec) < self._slurm.jobs:
                self.cluster.worker_spec.update(self.cluster.new_worker_spec())
            await self.cluster

        try:
            self.cluster.sync(submit)
        except RuntimeError as error:
            said = str(error).rpartition("stderr:")[2].strip()
            raise InputError(f"Slurm refused the job: {said}.", "Check the slurm keys.") from None

    def _connect(self, key: str) -> Any:
        slurm = self._slurm
        # A worker that retires in time hands its run on at once, and is not counted as a crash.
        lifetime = {"--lifetime": 0.94 * slurm.seconds, "--lifetime-stagger": 0.02 * slurm.seconds}
        options = [f"{name}={seconds:.1f}s" for name, seconds in lifetime.items()]
        options += [f"--tls-{part}={shlex.quote(key)}" for part in ("ca-file", "cert", "key")]
        roles = (f"tls_{role}_cert" for role in ("client", "scheduler", "worker"))
        return SLURMCluster(
            job_cls=_Job,
            job_name="calibrant",
            queue=slurm.queue,
            account=slurm.account,
            cores=slurm.runs_per_job,
            job_cpu=slurm.cores,
            processes=1,
            memory=slurm.memory,
            walltime=slurm.walltime,
            interface=slurm.interface,
            nanny=False,
            # As the job's own process, a worker that hangs while closing is killed by Slurm.
            python=f"exec {shlex.quote(sys.executable)}",
            job_script_prologue=[f"export OMP_NUM_THREADS={slurm.cores_per_run}", *slurm.setup],
            job_extra_directives=[f'--output="{self._logs}/%j.log"', *slurm.directives],
            worker_extra_args=[*options, "--no-dashboard", f"--dashboard-address={_LOOPBACK}"],
            security=Security(
                require_encryption=True, tls_ca_file=key, **dict.fromkeys(roles, key)
            ),
            scheduler_options={"dashboard": False, "dashboard_address": _LOOPBACK},
            silence_logs="critical",
        )


def _make_key(folder: Path) -> str:
    """An open scheduler would run any code for anyone on the cluster, as this user."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=calibrant"
    made = subprocess.run(
        [*command.split(), "-keyout", "key", "-out", "certificate"], cwd=folder, capture_output=True
    )
    if made.returncode:
        raise SimulatorError(f"openssl could not make a key: {made.stderr.decode()}")
    both = folder / "worker.pem"
    both.write_bytes((folder / "key").read_bytes() + (folder / "certificate").read_bytes())
    return str(both)
