"""The `[execution]` table."""

from calibrant.settings import Section


class ExecutionSection(Section):
    pass
