"""A model behind an UM-Bridge server (protocol 1.0).

The requests are our own, since the `umbridge` client has no timeout and cannot tell a lost
connection from a failed run.
"""

import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from calibrant.data.conditions import Test
from calibrant.errors import InputError, SimulatorError, suggest
from calibrant.formats.numbers import parse_number
from calibrant.runs import Failure, Outcome, Run, RunLost
from calibrant.settings import Section, refuse
from calibrant.simulators.fingerprint import digest
from calibrant.simulators.outputs import collect
from calibrant.simulators.processes import Supervisor

_QUESTION_TIMEOUT = 30.0
_PAUSES = (0.2, 1.0, 4.0)  # before each new attempt to reach the server
_LARGEST_REPLY = 200_000_000
_NOT_THE_MODEL = {401, 403, 404, 407, 408, 429, 502, 503, 504}  # a gateway's answers


class Umbridge(Section):
    """The study's `umbridge` table."""

    url: str
    model: str = "forward"
    config: dict[str, Any] = Field(default_factory=dict)  # passed on to the model
    # The names that fill the model's input vectors, end to end. Default: the parameters, then
    # the numeric inputs. A test's other inputs go in `config`, under their own names.
    arguments: tuple[str, ...] | None = None
    version: str = ""  # a server cannot say that its model changed; change this to say so

    @field_validator("url")
    @classmethod
    def _is_address(cls, url: str) -> str:
        if not re.match(r"https?://[^\s/@]+(/\S*)?$", url) or not _has_valid_port(url):
            raise refuse(f"{url!r} is not a server's address. Write http://HOST:PORT.")
        return url


def _has_valid_port(url: str) -> bool:
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False


class _Turns:
    """Lets this process's requests to a server overlap, unless one asks to be alone."""

    def __init__(self) -> None:
        self._door, self._changed, self._inside = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._door, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield


_TURNS: dict[str, _Turns] = {}


def _turns(url: str) -> _Turns:
    return _TURNS.setdefault(url, _Turns())


class UmbridgeSimulator:
    """The model's output vectors, end to end, are each output in turn at the test's points."""

    def __init__(
        self,
        server: Umbridge,
        outputs: Sequence[str],
        parameters: Sequence[str],
        timeout: float | None = None,
    ) -> None:
        """`parameters` has the fixed ones too, in the study's order."""
        self._server, self._url = server, server.url.rstrip("/")
        self._outputs, self._parameters = tuple(outputs), tuple(parameters)
        self._sizes: dict[str, list[int]] = {}
        self._answered: Mapping[str, Any] | None = None  # a request that the model came back from
        self.timeout = timeout

    def check(self, tests: Sequence[Test], parameter_names: Sequence[str]) -> None:
        """Raises `InputError` unless the server has the model, with the right sizes."""
        known = [*self._parameters, *(name for test in tests[:1] for name in test.inputs)]
        if (arguments := self._server.arguments) is not None:
            for name in arguments:
                if name not in known:
                    raise InputError(f"arguments names the unknown {name!r}.", suggest(name, known))
            if unused := [name for name in parameter_names if name not in arguments]:
                raise InputError(
                    f"arguments leaves out {unused[0]!r}.", "Add it, or fix its value."
                )
        try:
            models = self._ask("Info", None, "models")
            if self._server.model not in models:
                problem = f"The server has no model {self._server.model!r}."
                raise InputError(problem, suggest(self._server.model, models), self._url)
            for test in tests:
                self._input_sizes(test)
        except RunLost as error:
            raise SimulatorError(str(error), "Start the server, or correct its url.") from None

    def fingerprint(self, test: Test) -> str:
        server = self._server
        config = json.dumps(server.config, sort_keys=True, default=str)
        return digest(
            self._url, server.model, server.version, config, self._names(test), self._outputs
        )

    def run(self, run: Run) -> Outcome:
        """Raises `RunLost` if the server cannot be reached."""
        return self.run_in(run, Path(), Supervisor())

    def run_in(self, run: Run, folder: Path, supervisor: Supervisor) -> Outcome:
        for pause in _PAUSES:
            try:
                return self._evaluate(run)
            except RunLost:
                if supervisor.closed.wait(pause):
                    raise
        return self._evaluate(run)

    def _evaluate(self, run: Run) -> Outcome:
        values = {**run.test.inputs, **run.parameters}
        flat = iter([float(values[name]) for name in self._names(run.test)])
        vectors = [[next(flat) for _ in range(size)] for size in self._input_sizes(run.test)]
        request = {**self._about(run.test), "input": vectors}
        try:
            with _turns(self._url).together():
                status, reply = self._request("Evaluate", request, self.timeout)
        except TimeoutError:
            # It may only have queued behind another run, so it gets the server to itself.
            with _turns(self._url).alone():
                self._wait_until_free()
                try:
                    status, reply = self._request("Evaluate", request, self.timeout)
                except TimeoutError:
                    self._wait_until_free()
                    return Failure(f"The run passed its timeout of {self.timeout:g} s.")
        self._answered = request
        if status != 200:
            return Failure(f"The model failed (HTTP status {status}).", reply[-2000:].strip())
        try:
            # The Python server writes nan and inf, which are not JSON.
            spelled = re.sub(r"-?\b(nan|inf)\b", r'"\g<0>"', reply)
            output = [parse_number(str(v)) for row in json.loads(spelled)["output"] for v in row]
        except ValueError, KeyError, TypeError, RecursionError:
            return Failure("The server's reply holds no output.", reply[-2000:].strip())
        size, extra = divmod(len(output), len(self._outputs))
        if extra:
            return Failure(f"The model gave {len(output)} values for {len(self._outputs)} outputs.")
        split = {name: output[at * size : (at + 1) * size] for at, name in enumerate(self._outputs)}
        return collect(split, self._outputs, run.test)

    def _wait_until_free(self) -> None:
        """A run cannot be stopped from here, and one that hangs may block all the others."""
        try:
            if self._answered and self.timeout:
                self._request("Evaluate", self._answered, 3 * self.timeout)
        except TimeoutError:
            raise SimulatorError(
                f"The server at {self._url} no longer answers; a run may be hanging in it.",
                "Restart it, then run the study again.",
            ) from None

    def _names(self, test: Test) -> list[str]:
        if self._server.arguments is not None:
            return list(self._server.arguments)
        return [*self._parameters, *(n for n, v in test.inputs.items() if not isinstance(v, str))]

    def _about(self, test: Test) -> dict[str, Any]:
        names = self._names(test)
        if texts := [name for name in names if isinstance(test.inputs.get(name), str)]:
            raise InputError(f"The input {texts[0]!r} is text.", "Take it out of arguments.")
        inputs = {name: value for name, value in test.inputs.items() if name not in names}
        profile = {name: values.tolist() for name, values in test.profile.items()}
        return {"name": self._server.model, "config": {**self._server.config, **inputs, **profile}}

    def _input_sizes(self, test: Test) -> list[int]:
        about = self._about(test)
        if (key := repr(about)) not in self._sizes:
            names, points = self._names(test), 1 if test.along is None else len(test.along)
            sizes = self._ask("InputSizes", about, "inputSizes")
            if sum(sizes) != len(names):
                raise InputError(
                    f"The model takes {sum(sizes)} values, not these {len(names)}: "
                    f"{', '.join(names)}.",
                    "List what it takes, in order, under arguments.",
                    self._url,
                )
            given = sum(self._ask("OutputSizes", about, "outputSizes"))
            if given != points * len(self._outputs):
                raise InputError(
                    f"The model gives {given} values, but test {test.label} needs "
                    f"{points} for each of: {', '.join(self._outputs)}.",
                    "List every output of the model, in order.",
                    self._url,
                )
            self._sizes[key] = sizes
        return self._sizes[key]

    def _ask(self, route: str, body: Mapping[str, Any] | None, key: str) -> list[Any]:
        try:
            _, reply = self._request(route, body, _QUESTION_TIMEOUT)
        except TimeoutError:
            raise RunLost(f"The server at {self._url} does not answer.") from None
        try:
            return list(json.loads(reply)[key])
        except ValueError, KeyError, TypeError:
            problem = f"The server answered /{route} with {reply[:300]!r}."
            raise InputError(problem, "Check url, model and config.", self._url) from None

    def _request(
        self, route: str, body: Mapping[str, Any] | None, timeout: float | None
    ) -> tuple[int, str]:
        """Raises TimeoutError if the request was taken but not answered, or else `RunLost`."""
        # Late, since every study imports this module and these are slow.
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        data = None if body is None else json.dumps(body, default=str).encode()
        request = Request(f"{self._url}/{route}", data, {"Content-Type": "application/json"})
        try:
            try:
                response = urlopen(request, timeout=timeout and min(timeout, 1e8))
            except HTTPError as error:
                response = error
            with response:
                if response.status in _NOT_THE_MODEL:
                    raise HTTPException(f"HTTP status {response.status}")
                reply = response.read(_LARGEST_REPLY)
                if response.length:
                    raise HTTPException("the reply was cut short")
                return response.status, reply.decode(errors="replace")
        except (OSError, HTTPException) as error:
            # The system's own timeout, which has a number, means that the connection is dead.
            if isinstance(error, TimeoutError) and error.errno is None:
                raise
            reason = getattr(error, "reason", error)
            raise RunLost(f"The server at {self._url} cannot be reached: {reason}.") from None
