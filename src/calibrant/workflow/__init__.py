"""The pipelines behind the commands."""

from calibrant.workflow.calibration import calibrate

__all__ = ["calibrate"]
