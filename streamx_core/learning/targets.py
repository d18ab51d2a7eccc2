"""The TD error, and the greedy choice in its target."""

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Floats


@jitable
def compute_td_error(reward: float, discount: float, value: float, next_value: float) -> float:
    """Return δ = r + γ′·v(s′) − v(s), where γ′ is `discount`, which is 0 if the step does not bootstrap."""
    return reward + discount * next_value - value


@jitable
def argmax(values: Floats) -> int:
    """Return the index of the maximum of `values`; ties go to the lowest index."""
    best_index = 0
    for index in range(1, len(values)):
        best_index = index if values[index] > values[best_index] else best_index
    return best_index
