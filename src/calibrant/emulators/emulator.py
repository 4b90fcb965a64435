"""An emulator of named outputs, trained on completed runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from calibrant.data.conditions import Conditions, Excerpt
from calibrant.data.outputs import Output
from calibrant.emulators.chaos import PolynomialChaos, chaoses_at
from calibrant.emulators.curves import Curves, CurveSection, Sections
from calibrant.emulators.gp import GaussianProcess
from calibrant.emulators.layout import Layout, Placed
from calibrant.emulators.links import linked, mixed, mixing_of, remainders
from calibrant.emulators.surrogate import LeftOut, Section, State, is_constant
from calibrant.emulators.training import Training
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array, Floats, Indices
from calibrant.parameters import Parameters
from calibrant.predictor import Mixed, Prediction, Response, Spread
from calibrant.runs import Completed

type Kind = Literal["gp", "pc"]
type Model = GaussianProcess | PolynomialChaos

# Stored states hold this number. Raise it if the same state would give other predictions.
FORMAT = 2  # adds an envelope and a focus to format 1, both optional
LINKED_FORMAT = 3  # adds links, and is written only with them
MOST_CORRELATED_ROWS = 256
MOST_COMPONENTS = 24
# Components are added until the truncation error is this share of the squared error of those kept,
# or this share of the curves' variance.
MINOR, NEGLIGIBLE = 0.1, 1e-9
Z_95 = 1.959964


@dataclass(frozen=True)
class EmulatedOutput:
    models: tuple[Model, ...]  # one, or one per component of `curves`
    curves: Curves | None

    @cached_property
    def left_out(self) -> LeftOut:
        """Arrays of [runs] or, with `along`, [runs, some points]."""
        parts = [model.left_out for model in self.models]
        return parts[0] if self.curves is None else self.curves.left_out(parts)

    def at(self, placed: Placed, test: Indices) -> Section:
        if self.curves is not None:
            components = _together(self.models, placed.inputs)
            return CurveSection(self.curves, len(self.models), components, placed, test)
        section = self.models[0].at(placed.inputs)
        if np.array_equal(test, np.arange(len(placed.inputs))):
            return section
        return partial(_at_rows, section, test)


@dataclass(frozen=True)
class Emulator:
    parameters: Parameters
    layout: Layout
    outputs: Mapping[str, EmulatedOutput]
    notes: tuple[str, ...]
    centroid: Floats  # of the runs within their range: enough to notice a restore from other runs
    # [outputs, outputs]. If any, each of `outputs` emulates only what these leave of it.
    links: Floats | None = None

    @property
    def exact(self) -> bool:
        return False

    @cached_property
    def mixing(self) -> Floats | None:
        return None if self.links is None else mixing_of(self.links)

    @property
    def linked(self) -> bool:
        return self.links is not None

    @property
    def degree(self) -> int | None:
        """The mean's total degree in `Parameters.to_unit(theta)`; None if it is no polynomial."""
        models = (model for output in self.outputs.values() for model in output.models)
        return max(
            (each.degree for each in models if isinstance(each, PolynomialChaos)), default=None
        )

    @property
    def checks(self) -> dict[str, dict[str, float | None]]:
        return {name: _checks(each) for name, each in self._left_out.items()}

    @property
    def left_out(self) -> dict[str, LeftOut]:
        return {
            name: LeftOut._make(each.ravel() for each in left_out)
            for name, left_out in self._left_out.items()
        }

    @cached_property
    def _left_out(self) -> dict[str, LeftOut]:
        parts = [output.left_out for output in self.outputs.values()]
        if self.mixing is not None:
            parts = [mixed(parts, weights) for weights in self.mixing.T]
        return dict(zip(self.outputs, parts, strict=True))

    def at(self, conditions: Conditions) -> Response:
        placed = self.layout.place(conditions)
        sections = {name: each.at(placed, conditions.test) for name, each in self.outputs.items()}
        # An excerpt is made for its covariance, and its maker keeps it small enough.
        too_many = len(conditions) > MOST_CORRELATED_ROWS and not isinstance(conditions, Excerpt)

        def response(theta: Array, spread: Spread = "none") -> Mapping[str, Prediction]:
            if spread == "covariance" and too_many:
                spread = "variance"
            unit = self.parameters.to_unit(theta)
            own = {name: section(unit, spread) for name, section in sections.items()}
            return own if self.mixing is None else Mixed(own, self.mixing)

        return response

    def state(self) -> State:
        """Keys are `OUTPUT.COMPONENT.FIELD`, the first two as positions."""
        state: dict[str, Array] = {"format": np.array([FORMAT]), "centroid": self.centroid}
        if self.links is not None:
            state |= {"format": np.array([LINKED_FORMAT]), "links": self.links}
        for position, output in enumerate(self.outputs.values()):
            for component, model in enumerate(output.models):
                fields = model.state().items()
                state |= {f"{position}.{component}.{field}": array for field, array in fields}
        return state


def train(
    kind: Kind,
    runs: Sequence[Completed],
    parameters: Parameters,
    outputs: Sequence[Output],
    rng: np.random.Generator,
    *,
    order: int | None = None,
    link: bool = False,
) -> Emulator:
    """`order` fixes a polynomial's total order. `link` lets one output follow others."""
    training = Training.of(runs, parameters)
    emulated, notes = {}, []
    for output in outputs:
        targets, curves = training.targets(output)
        models: list[Model] = []
        for y in targets.T[:MOST_COMPONENTS]:
            sample = training.sample(y)
            if kind == "gp":
                models.append(GaussianProcess.learn(sample, rng))
            else:
                models.append(PolynomialChaos.learn(sample, rng, order))
            if curves is not None and _enough(models, curves):
                break
        emulated[output.name] = EmulatedOutput(tuple(models), curves)
        notes += training.notes(output.name, targets)
    emulator = Emulator(parameters, training.layout, emulated, tuple(notes), training.centroid)
    return _with_links(emulator, training, rng) if link else emulator


def restore(
    kind: Kind,
    state: State,
    runs: Sequence[Completed],
    parameters: Parameters,
    outputs: Sequence[Output],
) -> Emulator:
    """The emulator that gave `state`, from the same runs, parameters and outputs, in order."""
    fields: dict[str, dict[str, Array]] = {}
    for key, array in state.items():
        owner, _, field = key.rpartition(".")
        fields.setdefault(owner, {})[field] = np.asarray(array)
    if np.ravel(state.get("format", [])).tolist() not in ([1], [FORMAT], [LINKED_FORMAT]):
        raise InputError(
            "The stored emulator has a format that this version of calibrant does not know.",
            "Upgrade calibrant, or run the study again.",
        )
    training, model = (
        Training.of(runs, parameters),
        GaussianProcess if kind == "gp" else PolynomialChaos,
    )
    emulated, notes, links = {}, [], state.get("links")
    prepared = [training.targets(output) for output in outputs]
    modelled = [targets for targets, _ in prepared]
    if links is not None:
        modelled = np.hsplit(remainders(np.hstack(modelled), links), len(outputs))
    for position, output in enumerate(outputs):
        targets, curves = prepared[position]
        stored = [each for j in range(targets.shape[1]) if (each := fields.get(f"{position}.{j}"))]
        if not stored or not training.has_centroid(state["centroid"]):
            raise InputError(
                f"The stored emulator of {output.name} does not belong to these runs.",
                "Run the study again.",
            )
        pairs = zip(modelled[position].T, stored, strict=False)
        models = tuple(model.restore(training.sample(y), each) for y, each in pairs)
        emulated[output.name] = EmulatedOutput(models, curves)
        notes += training.notes(output.name, targets)
    return Emulator(parameters, training.layout, emulated, tuple(notes), training.centroid, links)


def _with_links(emulator: Emulator, training: Training, rng: np.random.Generator) -> Emulator:
    """Only Gaussian processes of one number a run are linked."""
    models = (output.models[0] for output in emulator.outputs.values())
    apart = [each for each in models if isinstance(each, GaussianProcess)]
    if not apart or training.layout.along is not None:
        return emulator
    processes, links = linked(apart, lambda y: GaussianProcess.learn(training.sample(y), rng))
    if not links.any():
        return emulator
    pairs = zip(emulator.outputs, processes, strict=True)
    outputs = {name: EmulatedOutput((process,), None) for name, process in pairs}
    return replace(emulator, outputs=outputs, links=links)


def _checks(left_out: LeftOut) -> dict[str, float | None]:
    actual, predicted, sd = left_out
    error = actual - predicted
    rmse = float(np.sqrt(np.mean(error**2)))
    if is_constant(actual):
        return {"q2": None, "loo_rmse": rmse, "coverage": None}
    # Against the mean curve: a shape that all runs share is no credit to the emulator.
    q2 = 1 - rmse**2 / float(actual.var(axis=0).mean())
    covered = abs(error) <= Z_95 * sd + 1e-12 * abs(actual).max()
    return {"q2": q2, "loo_rmse": rmse, "coverage": float(covered.mean())}


def _enough(models: Sequence[Model], curves: Curves) -> bool:
    error = sum(np.mean((each.left_out.actual - each.left_out.predicted) ** 2) for each in models)
    limit = max(MINOR * float(error), NEGLIGIBLE * curves.truncation(0))
    return curves.truncation(len(models)) <= limit


def _together(models: Sequence[Model], inputs: Floats) -> Sections:
    if chaoses := [each for each in models if isinstance(each, PolynomialChaos)]:
        return chaoses_at(chaoses, inputs)
    sections = [each.at(inputs) for each in models]
    return lambda theta, spread: [section(theta, spread) for section in sections]


def _at_rows(section: Section, test: Indices, theta: Array, spread: Spread) -> Prediction:
    mean, variance, covariance = section(theta, spread)
    return Prediction(
        mean[:, test],
        None if variance is None else variance[:, test],
        None if covariance is None else covariance[:, test[:, None], test],
    )
