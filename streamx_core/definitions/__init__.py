"""How optimizers, agents, commands, detectors and signals are declared, registered and interpreted."""
