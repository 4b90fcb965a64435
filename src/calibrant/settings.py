"""The base of every table in a study file."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from calibrant.errors import suggest

LARGEST_NUMBER = 1e100  # so that squares and products stay finite


def _moderate(number: float) -> float:
    if abs(number) > LARGEST_NUMBER:
        raise refuse(f"{number:g} is past the limit of {LARGEST_NUMBER:g}. Use a larger unit.")
    return number


Number = Annotated[float, Field(strict=True, allow_inf_nan=False), AfterValidator(_moderate)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Count = Annotated[int, Field(strict=True, gt=0)]


def refuse(problem: str, key: str | None = None) -> PydanticCustomError:
    """For a validator to raise. `key` narrows the place to one key of the table."""
    return PydanticCustomError("calibrant", "{problem}", {"problem": problem, "key": key})


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        given = cls.expand(given)
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise refuse(f"Unknown key. {suggest(str(key), cls.model_fields)}", str(key))
        return given

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Spells out a shorthand as a table."""
        return given

    def exactly_one(self, *keys: str) -> str:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            found = f"Found {' and '.join(given)}" if given else "Found none"
            raise refuse(f"{found}. Give exactly one of: {', '.join(keys)}.")
        return given[0]
