"""A run directory: its format, the job options in it, and the metrics. Standard library only."""
