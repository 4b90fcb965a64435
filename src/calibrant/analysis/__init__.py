"""What to make of a posterior: predictions, scores, summaries and findings."""
