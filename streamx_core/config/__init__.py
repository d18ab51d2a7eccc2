"""User configuration: scenarios, commands, regimes and hyperparameters, and the signal tables."""
