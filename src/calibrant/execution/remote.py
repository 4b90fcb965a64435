"""What a Dask worker does with a run. The simulator itself is never in the worker's process."""

import pickle
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

from calibrant.execution.jobs import Attempts, Finished
from calibrant.execution.worker import Workers
from calibrant.runs import Run
from calibrant.simulators.processes import ExternalSimulator, Supervisor

_IDLE_SECONDS = 10.0


@dataclass(frozen=True)
class Order:
    """What the runs of one sitting have in common."""

    token: str
    simulator: bytes
    external: bool
    timeout: float | None
    attempts: Attempts
    path: tuple[str, ...]  # where the study finds its modules


class _Station:
    """Makes one run at a time, and keeps its processes for the next until it has been idle."""

    def __init__(self, order: Order) -> None:
        self.supervisor = Supervisor()
        self.simulator: ExternalSimulator = (
            pickle.loads(order.simulator)
            if order.external
            else Workers(order.simulator, order.timeout, order.path)
        )

    def close(self) -> None:
        if isinstance(self.simulator, Workers):
            self.simulator.close()
        self.supervisor.close()


_idle: dict[_Station, tuple[str, threading.Timer]] = {}
_lock = threading.Lock()


def make(order: Order, number: int, run: Run) -> Finished:
    from distributed import get_worker

    worker: Any = get_worker()
    worker.log_event(order.token, number)
    station, ended = _take(order), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        # Dask cannot interrupt a thread; it only marks a task whose client no longer wants it.
        while not ended.wait(0.2):
            if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                station.supervisor.close()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        attempt = partial(station.simulator.run_in, run, supervisor=station.supervisor)
        return order.attempts.make(attempt)
    finally:
        ended.set()
        watcher.join()
        _give_back(order, station)


def _take(order: Order) -> _Station:
    with _lock:
        for station, (owner, timer) in _idle.items():
            if owner == order.token:
                timer.cancel()
                del _idle[station]
                return station
    return _Station(order)


def _give_back(order: Order, station: _Station) -> None:
    if station.supervisor.closed.is_set():
        station.close()
        return
    timer = threading.Timer(_IDLE_SECONDS, _retire, [station])
    timer.daemon = True
    with _lock:
        _idle[station] = (order.token, timer)
    timer.start()


def _retire(station: _Station) -> None:
    with _lock:
        entry = _idle.pop(station, None)
    if entry:
        entry[1].cancel()
        station.close()
