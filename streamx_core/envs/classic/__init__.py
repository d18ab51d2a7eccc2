"""Compiled ports of Gymnasium's classic-control tasks, with the same equations, constants and initial states."""
