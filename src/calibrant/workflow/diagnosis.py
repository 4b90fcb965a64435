"""What to believe of a posterior: findings, and the figures behind them."""

from typing import Any

from calibrant.analysis.validation import Scored
from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.samplers.policy import Posterior
from calibrant.study import Study


def diagnose(
    study: Study, treatment: Treatment, posterior: Posterior, scored: Scored
) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and further fields for the summary."""
    return [], {}
