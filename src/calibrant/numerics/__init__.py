"""Array mathematics that knows nothing of names, units or files."""
