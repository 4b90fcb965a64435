"""Completed runs as the arrays that an emulator is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.data.outputs import Output
from calibrant.emulators.curves import Curves
from calibrant.emulators.layout import Layout, grid_of, position_in
from calibrant.emulators.surrogate import FEWEST_POINTS, Sample, distinct_rows, is_constant
from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Parameters
from calibrant.runs import Completed


@dataclass(frozen=True)
class Training:
    runs: Sequence[Completed]
    layout: Layout
    x: Floats  # [runs, axes]: inputs, then parameters, scaled by the priors
    inputs: int

    @classmethod
    def of(cls, runs: Sequence[Completed], parameters: Parameters) -> Training:
        if len(runs) < FEWEST_POINTS:
            raise InputError(
                f"An emulator needs at least {FEWEST_POINTS} runs, and has {len(runs)}.",
                "Make more runs.",
            )
        theta = np.array([[run.parameters[name] for name in parameters.names] for run, _ in runs])
        for name, values in zip(parameters.names, theta.T, strict=True):
            if is_constant(values):
                raise InputError(
                    f"Every run has {name} = {values[0]:g}, so it cannot be calibrated.",
                    f"Fix it with `{name} = {{ value = {values[0]:g} }}`, or vary it in the runs.",
                )
        layout = Layout.of(runs)
        inputs = layout.inputs_of_runs
        return cls(runs, layout, np.hstack([inputs, parameters.to_unit(theta)]), inputs.shape[1])

    @property
    def centroid(self) -> Floats:
        centroid: Floats = (self.x - self.x.min(axis=0)).mean(axis=0) / np.ptp(self.x, axis=0)
        return centroid

    def has_centroid(self, centroid: Floats) -> bool:
        return centroid.shape == self.centroid.shape and np.allclose(centroid, self.centroid)

    def targets(self, output: Output) -> tuple[Floats, Curves | None]:
        """The numbers to emulate [runs, components], and the curves that they stand for."""
        values = [self._modelled(output, run) for run in self.runs]
        if self.layout.along is None:
            return np.array(values), None
        windows = self.layout.windows[self.layout.test_of_run]
        positions = [
            position_in(*pair) for pair in zip(windows, map(grid_of, self.runs), strict=True)
        ]
        curves = Curves.of(positions, values, self.layout.test_of_run)
        return curves.scores[self._first_copies(values)], curves

    def sample(self, y: Floats) -> Sample:
        # Scaled by the runs' own range, so that cutting or widening a prior changes nothing.
        return Sample.of(self.x, y, self.inputs)

    def notes(self, name: str, targets: Floats) -> list[str]:
        if is_constant(targets):
            return [f"{name} is the same in every run, so it says nothing about the parameters."]
        first, position = distinct_rows(self.x)
        differs = np.abs(targets - targets[first[position]]).max(axis=1) > 1e-9 * np.ptp(targets)
        if not (count := len(np.unique(position[differs]))):
            return []
        return [
            f"Runs with the same inputs and parameters disagree on {name}, at {count} "
            f"point{'s' if count > 1 else ''}. The emulator treats the difference as noise."
        ]

    def _first_copies(self, values: Sequence[Floats]) -> list[int]:
        """Copies of a run must share their scores to the last digit, or they would not merge."""
        seen: dict[tuple[bytes, bytes], int] = {}
        pairs = enumerate(zip(self.x, values, strict=True))
        return [seen.setdefault((x.tobytes(), y.tobytes()), run) for run, (x, y) in pairs]

    @staticmethod
    def _modelled(output: Output, completed: Completed) -> Floats:
        run, success = completed
        natural = np.asarray(success.values[output.name], dtype=float).ravel()
        values: Floats = np.broadcast_to(output.modelled(natural), grid_of(completed).shape)
        if not np.isfinite(values).all():
            bad = natural[~np.isfinite(output.modelled(natural))][0]
            where = ", ".join(f"{name} = {value:g}" for name, value in run.parameters.items())
            raise InputError(
                f"A run of test {run.test.label} gives {output.name} = {bad:g}, at {where}.",
                "Remove the log transform, or narrow the priors."
                if output.log
                else "Leave it out.",
            )
        return values
