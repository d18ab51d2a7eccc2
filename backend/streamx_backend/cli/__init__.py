"""The `streamx` command."""
