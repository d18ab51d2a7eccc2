"""Detection of regime changes from observations, actions and rewards alone."""
