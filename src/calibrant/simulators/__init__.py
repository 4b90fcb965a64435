"""The ways to run the user's code."""
