"""The report and its figures, drawn from plain summaries and arrays."""
