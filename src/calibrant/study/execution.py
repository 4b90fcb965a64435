"""The `[execution]` table."""

from calibrant.execution.settings import Execution

ExecutionSection = Execution
