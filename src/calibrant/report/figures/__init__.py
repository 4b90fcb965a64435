"""Each function here takes the report's material and lays out one plot."""
