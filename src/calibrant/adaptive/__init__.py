"""Which runs to make: stored ones first, then those that most reduce the posterior's error."""
