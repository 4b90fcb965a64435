"""Many runs of a function at once, in each of the three calling styles."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.numerics.arrays import Array, Floats, Indices, end_to_end, in_chunks, namespace
from calibrant.parameters import Parameters
from calibrant.runs import Success
from calibrant.simulators.function import FunctionSimulator

# From theta [batch, 1 or tests, parameters] to [batch, outputs, points], NaN where a run failed.
type Batch = Callable[[Array], Array]

CACHED_POINTS = 16_384  # a NumPy function's temporaries stay in the processor's cache
JAX_POINTS = 8_192  # every batch is padded to one size, so that it is compiled once
GPU_POINTS = 131_072  # a GPU takes these in about the time of one, so it has a second, larger size


def batched(simulator: FunctionSimulator, parameters: Parameters, conditions: Conditions) -> Batch:
    make = {"scalar": _scalar, "numpy": _numpy, "jax": _jax}[simulator.calling]
    return make(simulator, parameters, conditions)


def differentiable(
    simulator: FunctionSimulator, parameters: Parameters, conditions: Conditions, plain: Batch
) -> Batch:
    """`plain` for JAX's tracers: with JAX's own slopes if it has any, else differences."""
    from calibrant.simulators.slopes import traces_alike, with_differences

    traced, native = _jax(simulator, parameters, conditions), simulator.calling == "jax"
    if traces_alike(traced, None if native else plain, parameters):
        return traced
    tests = conditions.test[conditions.points[0]]
    return with_differences(plain, parameters, len(simulator.outputs), tests, traceable=native)


def _spans(conditions: Conditions) -> tuple[slice, ...]:
    return end_to_end(np.bincount(conditions.test[conditions.points[0]]).tolist())


def _scalar(simulator: FunctionSimulator, parameters: Parameters, conditions: Conditions) -> Batch:
    function, outputs, tests = simulator.function, simulator.outputs, conditions.tests
    spans = _spans(conditions)

    def single_values(arguments: dict[str, Any], test: int) -> list[float]:
        try:
            returned = function(**tests[test].inputs, **arguments)
            if isinstance(returned, float) and len(outputs) == 1:
                return [returned]
            if type(returned) is dict:
                values = [returned[name] for name in outputs]
                if isinstance(sum(values), float):
                    return values
        except Exception, SystemExit:
            return [np.nan] * len(outputs)
        return [float(each[0]) for each in checked(returned, test)]

    def profiles(arguments: dict[str, Any], test: int) -> list[Floats]:
        profile = {name: values.copy() for name, values in tests[test].profile.items()}
        try:
            return checked(function(**tests[test].inputs, **profile, **arguments), test)
        except Exception, SystemExit:
            return [np.full(1, np.nan)] * len(outputs)

    def checked(returned: Any, test: int) -> list[Floats]:
        outcome = simulator.outcome(returned, tests[test])
        if not isinstance(outcome, Success):
            return [np.full(1, np.nan)] * len(outputs)
        return [outcome.at(tests[test], name) for name in outputs]

    def evaluate(theta: Floats) -> Floats:
        values = np.empty((len(theta), len(outputs), spans[-1].stop))
        for own, vectors in zip(values, theta, strict=True):
            named = [parameters.named(each) for each in vectors] * (len(tests) // len(vectors))
            if conditions.along is None:
                own.T[...] = list(map(single_values, named, range(len(tests)), strict=True))
                continue
            for test, span in enumerate(spans):
                own[:, span] = profiles(named[test], test)
        return values

    return evaluate


def _numpy(simulator: FunctionSimulator, parameters: Parameters, conditions: Conditions) -> Batch:
    rows = conditions.points[0]
    columns = {name: values[rows] for name, values in conditions.columns.items()}
    # Inputs that vary along a test make a history, which the function must see whole and alone.
    spans = _spans(conditions) if len(conditions.profile) > 1 else (slice(0, len(rows)),)

    def call(theta: Floats, span: slice) -> Floats:
        tests = [0] if theta.shape[1] == 1 else conditions.test[rows[span]]
        arguments = {name: values[span].copy() for name, values in columns.items()}
        arguments |= {name: np.full((1, 1), value) for name, value in parameters.fixed.items()}
        arguments |= {name: theta[..., j].take(tests, 1) for j, name in enumerate(parameters.names)}
        values = np.empty((len(theta), len(simulator.outputs), span.stop - span.start))
        try:
            returned = simulator.named(simulator.function(**arguments))
            for position, name in enumerate(simulator.outputs):
                np.copyto(values[:, position], np.ma.filled(returned[name], np.nan))
        except Exception, SystemExit:
            # One bad point must not fail the others in its batch.
            if len(theta) == 1:
                return np.full_like(values, np.nan)
            return np.vstack([call(half, span) for half in np.array_split(theta, 2)])
        return values

    def evaluate(theta: Floats) -> Floats:
        return np.concatenate([call(theta, span) for span in spans], axis=2)

    return lambda theta: in_chunks(evaluate, theta, CACHED_POINTS // len(rows))


def _jax(simulator: FunctionSimulator, parameters: Parameters, conditions: Conditions) -> Batch:
    import jax

    from calibrant.numerics import accelerator

    jnp, tests, spans = jax.numpy, conditions.tests, _spans(conditions)
    # Only tests with as many points and the same categories can be mapped together.
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for position, (test, span) in enumerate(zip(tests, spans, strict=True)):
        categories = tuple(item for item in test.inputs.items() if isinstance(item[1], str))
        alike[span.stop - span.start, categories].append(position)

    def over_tests(points: int, categories: Mapping[str, str], members: Indices) -> Batch:
        numbers = {k: v[members] for k, v in conditions.inputs.items() if k not in categories}
        numbers |= {k: np.array([tests[i].profile[k] for i in members]) for k in conditions.profile}

        def one(arguments: dict[str, Array], vector: Array) -> Array:
            named = dict(zip(parameters.names, vector, strict=True))
            returned = simulator.function(**arguments, **categories, **parameters.fixed, **named)
            values = [jnp.ravel(simulator.named(returned)[name]) for name in simulator.outputs]
            return jnp.stack([jnp.broadcast_to(each, points) for each in values])

        def evaluate(theta: Array) -> Array:
            own = theta[:, members % theta.shape[1]]
            values = jax.vmap(jax.vmap(one, out_axes=1), in_axes=(None, 0))(numbers, own)
            return values.reshape(len(theta), len(simulator.outputs), -1)

        return evaluate

    groups = [over_tests(key[0], dict(key[1]), np.array(own)) for key, own in alike.items()]
    grouped = [np.arange(spans[i].start, spans[i].stop) for own in alike.values() for i in own]
    order = np.argsort(np.concatenate(grouped))

    def traced(theta: Array) -> Array:
        return jnp.concatenate([group(theta) for group in groups], axis=2)[..., order]

    points, most = (GPU_POINTS, 4096) if accelerator.present() else (JAX_POINTS, 64)
    small, large = np.clip(points // len(order), 1, [64, most]).tolist()
    compiled = accelerator.jit(traced)

    def padded(theta: Floats, size: int) -> Floats:
        with simulator.precision():
            full = compiled(theta[np.minimum(np.arange(size), len(theta) - 1)])
        return np.asarray(full)[: len(theta)]

    def evaluate(theta: Array) -> Array:
        if namespace(theta) is not np:
            return traced(theta)
        size = small if len(theta) <= 4 * small else large
        return in_chunks(lambda part: padded(part, size), theta, size)

    return evaluate
