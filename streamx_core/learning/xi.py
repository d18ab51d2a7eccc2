"""The effective step size ξ: the fraction of the TD error δ that an update removes."""

import math

from streamx_core.compiled.lowering import jitable

# Values are float32, with a relative error of about 1e-7. A smaller relative δ would give ξ an error near 0.01.
_MIN_RELATIVE_DELTA = 1e-4


@jitable
def measure_xi(delta: float, updated_delta: float, value: float) -> float:
    """Return (δ − δ₊)/δ, where δ₊ is `updated_delta`, or NaN if δ is too small relative to `value` to divide by."""
    if abs(delta) < _MIN_RELATIVE_DELTA * max(abs(value), 1.0):
        return math.nan
    return (delta - updated_delta) / delta


@jitable
def estimate_xi(step_size: float, discount: float, derivative: float, next_derivative: float) -> float:
    """Return ξ to first order for the update `step_size`·δ·z. The derivatives are zᵀ∇v(s) and zᵀ∇v(s′)."""
    return step_size * (derivative - discount * next_derivative)
