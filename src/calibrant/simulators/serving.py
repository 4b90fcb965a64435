"""What a worker process does. It lies here, and imports little, so that workers start quickly."""

import faulthandler
import os
import pickle
import sys
import traceback
from pathlib import Path
from typing import IO

from calibrant.runs import Failure, Simulator

LOADING = "CALIBRANT_LOADING_SIMULATOR"  # set in a worker until it has the simulator


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def serve() -> None:
    # The user's code may print or read, so our pipes move off the standard streams.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    _redirect(Path(os.devnull), 0, 1, 2)
    faulthandler.enable(c_stack=False)
    try:
        simulator: Simulator = pickle.loads(pickle.load(questions))
        # A function's module loads now, so that its imports do not count against the timeout.
        getattr(simulator, "function", None)
    except BaseException as error:
        send(answers, "".join(traceback.format_exception_only(error)).strip())
        return
    del os.environ[LOADING]
    send(answers, "")
    while questions.peek(1):
        run, log = pickle.load(questions)
        _redirect(log, 1, 2)
        outcome = simulator.run(run)
        if isinstance(outcome, Failure):
            sys.stdout.flush()
            sys.stderr.write(f"{outcome.message or outcome.reason}\n")
        # On a network file system, an open log would keep its folder from being removed.
        _redirect(Path(os.devnull), 1, 2)
        send(answers, outcome)


def _redirect(file: Path, *descriptors: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    with file.open("ab+") as stream:
        for descriptor in descriptors:
            os.dup2(stream.fileno(), descriptor)
