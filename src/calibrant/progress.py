"""How long jobs tell the user what they are doing. The library itself prints nothing."""


class Progress:
    """Ignores everything; the command line passes a subclass that draws."""

    def say(self, message: str) -> None:
        """A line that stays on the screen."""

    def start(self, stage: str, total: int | None = None) -> None:
        """A new stage, which ends the previous one."""

    def update(self, done: int, detail: str = "") -> None:
        """How much of the stage's total is done."""


SILENT = Progress()
