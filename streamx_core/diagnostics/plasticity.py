"""Indicators of plasticity loss, computed from the hidden layers' activations on recent states."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from streamx_core.compiled.struct import Floats, Struct
from streamx_core.config.signals import PROBE_STATES


class PlasticityProbe(Struct):
    """A ring buffer of states sampled evenly over the last `interval` steps. They are never learned from."""

    derived_fields = ("stride",)

    def __init__(self, feature_count: int, interval: int) -> None:
        self.stride = interval // PROBE_STATES
        self.countdown = self.next_row = 0
        self.states = np.zeros((PROBE_STATES, feature_count), np.float32)

    def observe_state(self, features: Floats) -> None:
        """Store `features` on every `stride`-th call."""
        self.countdown -= 1
        if self.countdown <= 0:
            for i in range(len(features)):
                self.states[self.next_row, i] = features[i]
            self.countdown, self.next_row = self.stride, (self.next_row + 1) % PROBE_STATES

    def record_activations(self, network: Any) -> None:
        for row in range(PROBE_STATES):
            network.record_activations(self.states[row], row)


def compute_effective_rank(activations: Floats) -> float:
    """Return exp(entropy of the singular values) of `activations`, states × units (Roy and Vetterli, 2007)."""
    matrix = activations.astype(float) if len(activations) >= activations.shape[1] else activations.T.astype(float)
    if not np.isfinite(matrix).all():
        return np.nan
    eigenvalues = np.linalg.eigvalsh(matrix.T @ matrix)
    singular_values = np.sqrt(eigenvalues[eigenvalues > 0])
    fractions = singular_values / singular_values.sum()
    return float(np.exp(-fractions @ np.log(fractions))) if len(fractions) else 0.0


def compute_stuck_share(activations: Floats) -> float:
    """Return the fraction of units that are positive for every state or for none, and so act as linear units."""
    positive_counts = np.count_nonzero(activations > 0, axis=0)
    return float(np.mean(positive_counts % len(activations) == 0))


def compute_plasticity_metrics(layers: Sequence[Floats]) -> tuple[list[float], list[float]]:
    """Return the effective ranks and the stuck shares of the activations in `layers`."""
    # On matrices this small, BLAS threads gain nothing, and then spin on cores that other runs need.
    with _get_threadpool_controller().limit(limits=1, user_api="blas"):
        return [*map(compute_effective_rank, layers)], [*map(compute_stuck_share, layers)]


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()
