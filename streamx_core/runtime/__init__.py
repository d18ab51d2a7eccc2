"""`Run`, with its training loop, commands and snapshots. This package does no file I/O."""
