"""Self-tuning samplers. They see a `Target` and nothing else."""
