"""Tests, their conditions and their measurements."""
