"""Which of a study's parameters matter."""

from calibrant.workflow.screening.pipeline import screen, screened

__all__ = ["screen", "screened"]
