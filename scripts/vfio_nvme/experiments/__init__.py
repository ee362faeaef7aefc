"""Declaring, planning and running experiments. The standard library alone."""
