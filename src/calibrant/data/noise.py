"""The forms of measurement noise, as a study states them."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from calibrant.data.outputs import Output
from calibrant.numerics.arrays import Floats
from calibrant.settings import Number, Positive, Section, refuse


class Noise(Section):
    sd: Annotated[Number, Field(ge=0)] | None = None
    relative: Positive | None = None
    floor: Annotated[Number, Field(ge=0)] = 0.0
    column: Annotated[str, Field(min_length=1)] | None = None
    default: Noise | None = None
    infer: bool | None = None
    covariance: Annotated[Any, Field(exclude=True)] = None  # a file or, from Python, an array

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, str):
            if given != "infer":
                raise refuse(
                    f'{given!r} is not a noise. Give a standard deviation, "infer", '
                    f'{{ relative = 0.02, floor = 0.1 }} or {{ column = "{given}" }}.'
                )
            return {"infer": True}
        return {"sd": given} if isinstance(given, int | float) else given

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        form = self.exactly_one("sd", "relative", "column", "infer", "covariance")
        if self.infer is False:
            raise refuse("Give the noise instead of saying that it is not inferred.", "infer")
        if self.floor and form != "relative":
            raise refuse("Only relative noise has a floor. Remove it.", "floor")
        if self.default and (form != "column" or self.default.listed):
            raise refuse("A default belongs beside `column`, and takes another form.", "default")
        return self

    @property
    def listed(self) -> bool:
        """True if its sds come from a column or a matrix."""
        return bool(self.column) or self.covariance is not None

    @property
    def inferred(self) -> bool:
        return bool(self.infer or (self.default and self.default.infer))

    def modelled_sd(self, output: Output, values: Floats, listed: Floats | None = None) -> Floats:
        """The sd on the modelled scale at these values, NaN where it is inferred.

        `values` and `listed`, the listed sds, are in the output's own unit.
        """
        if self.sd is not None or self.infer:
            return np.full(values.shape, np.nan if self.sd is None else self.sd)
        per_unit = 1 / values if output.log else np.ones(values.shape)
        if self.relative is not None:
            return np.maximum(self.relative * np.abs(values), self.floor) * per_unit
        assert listed is not None
        fallback = self.default.modelled_sd(output, values) if self.default else np.nan
        return np.where(np.isnan(listed), fallback, listed * per_unit)
