"""The code that runs in the server's subprocesses, which compute and record runs and experiments."""
