"""Treatments of model error, or rival simulators, on the same runs and the same tests."""

from calibrant.workflow.comparison.pipeline import compare
from calibrant.workflow.comparison.result import Comparison, load_comparison

__all__ = ["Comparison", "compare", "load_comparison"]
