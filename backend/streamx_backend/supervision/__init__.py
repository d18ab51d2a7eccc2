"""Starts, monitors and stops the server's subprocesses."""
