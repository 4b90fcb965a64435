"""The tables of a study file, but for the priors and the simulator."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializeAsAny,
    TypeAdapter,
    field_serializer,
    field_validator,
    model_validator,
)

from calibrant.data.noise import Noise
from calibrant.errors import suggest
from calibrant.execution.settings import Execution
from calibrant.formats.limits import MOST_RUNS
from calibrant.model_error import METHODS
from calibrant.model_error.treatment import Method
from calibrant.settings import Count, Section, refuse
from calibrant.study.data import DataSection
from calibrant.study.priors import Correlation, ParameterSection
from calibrant.study.screening import ScreeningSection
from calibrant.study.selection import Selection
from calibrant.study.simulator import SimulatorSection

MOST_ESS = 1_000_000


class OutputSection(Section):
    noise: Noise | None = None
    transform: Literal["log"] | None = None
    observed: Annotated[bool, Field(strict=True)] = True

    @model_validator(mode="after")
    def _noise_if_observed(self) -> Self:
        if self.observed and self.noise is None:
            raise refuse('Give its noise: a standard deviation, or "infer" if unknown.', "noise")
        if not self.observed and self.noise is not None:
            raise refuse("An output that is never measured has no noise. Remove it.", "noise")
        return self


class EmulatorSection(Section):
    kind: Literal["gp", "pc", "none"] | None = None
    runs: Annotated[Count, Field(le=MOST_RUNS)] | None = None
    design: Literal["adaptive", "lhs"] | None = None
    order: Count | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.order and self.kind != "pc":
            raise refuse('Only kind = "pc" has an order. Remove it.', "order")
        if self.kind == "none" and (self.runs or self.design):
            raise refuse('With kind = "none" no runs are designed. Remove `runs` and `design`.')
        return self

    @property
    def family(self) -> Literal["gp", "pc"]:
        """The emulator to use, if one is used."""
        return "pc" if self.kind == "pc" else "gp"


class SourceSection(Section):
    """One data set and its simulator."""

    data: DataSection
    outputs: dict[str, OutputSection]
    simulator: SimulatorSection
    emulator: EmulatorSection | None = None
    parameters: tuple[str, ...] | None = None  # that its simulator takes; default all


class ValidationSection(Section):
    holdout: Any = ()  # test labels, a share, or a `Selection`

    @field_serializer("holdout")
    def _written(self, given: Any) -> Any:
        return TypeAdapter(Selection).dump_python(given) if isinstance(given, dict) else given

    @field_validator("holdout", mode="before")
    @classmethod
    def _one_of_three_forms(cls, given: Any) -> Any:
        if isinstance(given, float) and 0 < given < 1:
            return given
        if isinstance(given, Mapping) and given:
            return TypeAdapter(Selection).validate_python(given)
        if isinstance(given, str | Mapping) or not hasattr(given, "__iter__"):
            raise refuse(
                "Give a list of test labels, such as [3, 7], or a share, such as 0.2, or a "
                'column\'s value, such as { site = "B" }.'
            )
        return tuple(map(str, given))


class SamplerSection(Section):
    ess: Annotated[Count, Field(le=MOST_ESS)] = 1000
    max_draws: Count | None = None


class Settings(Section):
    """A whole study file."""

    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    parameters: dict[str, ParameterSection]
    correlations: dict[str, dict[str, Correlation]] = Field(default_factory=dict)
    data: DataSection | None = None
    outputs: dict[str, OutputSection] | None = None
    simulator: SimulatorSection | None = None
    datasets: dict[str, SourceSection] = Field(default_factory=dict)
    execution: Execution = Execution.model_construct()
    screening: ScreeningSection | None = None
    emulator: EmulatorSection = EmulatorSection.model_construct()
    model_error: SerializeAsAny[Method] | None = None
    validation: ValidationSection = ValidationSection.model_construct()
    sampler: SamplerSection = SamplerSection.model_construct()

    @field_validator("model_error", mode="before")
    @classmethod
    def _by_kind(cls, given: Any) -> Any:
        given = {"kind": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping) or not given:
            return given or None
        kind = str(given.get("kind", "koh"))
        if kind not in METHODS:
            raise refuse(f"{kind!r} is not a kind. {suggest(kind, METHODS)}", "kind")
        return METHODS[kind].model_validate(given)

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        for key in ("data", "outputs", "simulator"):
            if self.datasets and getattr(self, key) is not None:
                raise refuse(f"Beside [datasets], this belongs in [datasets.NAME.{key}].", key)
            if not self.datasets and getattr(self, key) is None:
                raise refuse(f"The table is missing. Add [{key}].", key)
        for name in self.datasets:
            if not (name.isascii() and name.replace("-", "_").isidentifier()):
                raise refuse(f"Name it with letters, digits, - and _, not {name!r}.", "datasets")
        return self

    @property
    def sources(self) -> dict[str, SourceSection]:
        """The only data set of a study has an empty name."""
        only = {"data": self.data, "outputs": self.outputs, "simulator": self.simulator}
        return self.datasets or {"": SourceSection.model_construct(None, **only)}
