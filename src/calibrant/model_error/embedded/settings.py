"""The keys of `[model_error]` for this kind."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from calibrant.model_error.treatment import Method
from calibrant.numerics.polynomials import Family
from calibrant.parameters import Discrete, Parameters
from calibrant.settings import Count, Positive, refuse

MOST_ORDER = 5


class EmbeddedSettings(Method):
    kind: Literal["embedded"] = "embedded"
    parameters: tuple[str, ...] | None = None
    germ: Literal["gaussian", "uniform"] = "gaussian"
    order: Annotated[Count, Field(le=MOST_ORDER)] = 1
    correlated: Annotated[bool, Field(strict=True)] = True
    likelihood: Literal["marginal", "joint", "abc", "kde"] = "marginal"
    coefficient_bound: Positive | None = None
    varies_with: tuple[str, ...] = ()

    @field_validator("parameters", "varies_with", mode="before")
    @classmethod
    def _names(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given
        for name in given if isinstance(given, list | tuple) else ():
            if given.count(name) > 1:
                raise refuse(f"{name!r} is listed twice. List it once.")
        return given

    @property
    def family(self) -> Family:
        return "hermite" if self.germ == "gaussian" else "legendre"

    def embedded_in(self, parameters: Parameters) -> list[str]:
        """In the order of the study's parameters."""
        return [
            each.name
            for each in parameters.calibrated
            if not isinstance(each.prior, Discrete)
            and (self.parameters is None or each.name in self.parameters)
        ]
