"""Experiments: branches forked from a shared trunk, run over many seeds and compared with paired statistics.

The front end imports `definition`, `loading`, `plan`, `findings`, `reporting.text` and `reporting.figures`, so these
must not import Numba, Gymnasium or SciPy.
"""
