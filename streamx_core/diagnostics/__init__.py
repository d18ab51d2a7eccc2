"""Measurements of the learner that have no effect on learning."""
