"""Compilation of plain Python classes: structs packed into one block of memory, and kernels of their methods."""
