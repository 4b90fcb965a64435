"""Which tests share their parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.data.conditions import first_seen
from calibrant.data.group_names import group_names
from calibrant.model_error.cell_errors import Segments
from calibrant.numerics.arrays import Indices

BY_TEST = ""  # the tag that names a prediction's group, where groups are tests


@dataclass(frozen=True)
class Groups:
    data: Campaign
    tag: str

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def names(self) -> dict[str, int]:
        """With their positions."""
        return {name: j for j, name in enumerate(dict.fromkeys(group_names(self.data, self.tag)))}

    @cached_property
    def of_test(self) -> Indices:
        names = np.array(group_names(self.data, self.tag))
        return first_seen([names], len(names))

    @cached_property
    def cells(self) -> Segments:
        return Segments(self.of_test[self.data.cell_tests])

    @cached_property
    def tests(self) -> Segments:
        return Segments(self.data.cell_tests)

    def positions(self, query: Campaign) -> Indices:
        """Each of the query's tests' group, or -1 for a new one."""
        return np.array([self.names.get(name, -1) for name in group_names(query, self.tag)])
