"""Which of a study's parameters matter."""

from calibrant.workflow.screening.pipeline import screen, screened, screening_runs

__all__ = ["screen", "screened", "screening_runs"]
