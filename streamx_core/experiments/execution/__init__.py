"""Execution of an experiment's seeds in isolated worker processes."""
