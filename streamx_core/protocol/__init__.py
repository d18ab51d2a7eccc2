"""The typed messages that pass between a run, the server and its clients."""
