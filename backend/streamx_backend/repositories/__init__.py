"""The runs, experiments and uploads in a server's data directory."""
