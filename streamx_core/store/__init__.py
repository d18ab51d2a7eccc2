"""Run directories: how a run is recorded and read back. See docs/reference/run-directories.md."""
