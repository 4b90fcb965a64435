"""Candidates side by side: paired scores, a verdict, and mixed predictions."""
