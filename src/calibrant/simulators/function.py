"""A Python function as a simulator, one run at a time."""

import inspect
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from calibrant.data.conditions import Test
from calibrant.errors import InputError, suggest
from calibrant.runs import Failure, Outcome, Run
from calibrant.simulators.fingerprint import digest
from calibrant.simulators.outputs import collect
from calibrant.simulators.reference import Reference

type Calling = Literal["scalar", "numpy", "jax"]


@dataclass(frozen=True)
class FunctionSimulator:
    source: Reference | Callable[..., Any]
    calling: Calling
    outputs: tuple[str, ...]
    timeout: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the loaded function, which a worker loads for itself.
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def function(self) -> Callable[..., Any]:
        with self.precision():
            return self.source.load() if isinstance(self.source, Reference) else self.source

    def precision(self) -> AbstractContextManager[Any]:
        """64 bits in JAX for the duration, and not for the rest of the user's program."""
        if self.calling != "jax":
            return nullcontext()
        from calibrant.numerics.accelerator import double_precision

        return double_precision()

    def compilations(self) -> AbstractContextManager[list[float]]:
        """The seconds spent compiling meanwhile. Single runs may each pay them; batches do not."""
        if self.calling != "jax":
            return nullcontext([])
        from calibrant.numerics.accelerator import compilations

        return compilations()

    def fingerprint(self, test: Test) -> str | None:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str | None:
        # A live callable may depend on any state of the program around it.
        code = self.source.fingerprint() if isinstance(self.source, Reference) else None
        return code and digest(code, self.outputs)

    def check(self, names: Collection[str]) -> None:
        """That it takes exactly the inputs and parameters that it will be given."""
        try:
            signature = inspect.signature(self.function).parameters.values()
        except ValueError:  # compiled code may not tell
            return
        named = [
            each for each in signature if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]
        keywords = [each.name for each in named if each.kind != each.POSITIONAL_ONLY]
        spare = [name for name in keywords if name not in names]
        if not any(each.kind == each.VAR_KEYWORD for each in signature):
            for name in names:
                if name not in keywords:
                    raise InputError(
                        f"The function takes no keyword argument {name!r}.",
                        suggest(name, spare) or "Add it to the function's arguments.",
                    )
        for each in named:
            if each.default is each.empty and each.name not in names:
                raise InputError(
                    f"The function needs {each.name!r}, which is neither an input nor a parameter.",
                    "Add it to `inputs` or to [parameters], where `{ value = ... }` fixes it.",
                )

    def run(self, run: Run) -> Outcome:
        function, arguments = self.function, self._arguments(run)
        try:
            with self.precision(), np.errstate(all="ignore"):
                returned = function(**arguments)
        except (Exception, SystemExit) as error:
            trace = traceback.format_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
            return Failure(f"It raised {type(error).__name__}: {error}", "".join(trace[-4:]))
        return self.outcome(returned, run.test)

    def outcome(self, returned: Any, test: Test) -> Outcome:
        if not isinstance(returned, Mapping) and len(self.outputs) > 1:
            return Failure(
                f"It returned a {type(returned).__name__}, but the study has several outputs: "
                "return a dict from output name to value."
            )
        values = self.named(returned)
        grid = values.get(next(iter(test.profile), ""))
        if self.calling == "numpy" and grid is None and test.along is not None:
            values = {name: _stretched(value, len(test.along)) for name, value in values.items()}
        return collect(values, self.outputs, test, grid)

    def named(self, returned: Any) -> Mapping[str, Any]:
        return returned if isinstance(returned, Mapping) else {self.outputs[0]: returned}

    def _arguments(self, run: Run) -> dict[str, Any]:
        profile = {name: values.copy() for name, values in run.test.profile.items()}
        if self.calling != "numpy":
            arguments = {**run.test.inputs, **profile, **run.parameters}
            return _on_device(arguments) if self.calling == "jax" else arguments
        points = 1 if run.test.along is None else len(run.test.along)
        inputs = {name: np.full(points, value) for name, value in run.test.inputs.items()}
        return inputs | profile | {name: np.full((1, 1), v) for name, v in run.parameters.items()}


def _stretched(value: Any, length: int) -> Any:
    """An output that ignores `along` still broadcasts against it."""
    return np.full(length, value.item()) if getattr(value, "size", 0) == 1 else value


def _on_device(arguments: dict[str, Any]) -> dict[str, Any]:
    import jax

    with jax.enable_x64():
        return {k: v if isinstance(v, str) else jax.numpy.asarray(v) for k, v in arguments.items()}
