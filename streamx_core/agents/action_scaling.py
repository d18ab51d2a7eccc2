"""The affine map from a Gaussian policy's samples, which start within about ±1, to an action range in real units."""

import numpy as np

from streamx_core.compiled.struct import Doubles
from streamx_core.learning.task_spec import TaskSpec

# The bounds of Gymnasium's standard tasks have magnitudes from 0.4 (Humanoid) to 3 (InvertedPendulum).
_MIN_STANDARD_BOUND, _MAX_STANDARD_BOUND = 0.4, 3.0


def has_real_units(task: TaskSpec) -> bool:
    """Return whether some action dimension has a range that the published, unscaled policy does not cover well."""
    center, scale = compute_action_scaling(task)
    magnitudes = np.array([-task.low, task.high])
    is_standard = ((magnitudes >= _MIN_STANDARD_BOUND) & (magnitudes <= _MAX_STANDARD_BOUND)).all(axis=0)
    return task.discrete_action_count is None and bool((~is_standard & ((center != 0) | (scale != 1))).any())


def compute_action_scaling(task: TaskSpec) -> tuple[Doubles, Doubles]:
    """Return `center` and `scale` for each dimension, where action = center + scale·sample.

    A bounded dimension maps [−1, 1] to its range. A half-bounded one maps ∓1 to its bound, and takes the bound's
    magnitude as the unit, unless it already contains [−1, 1]. An unbounded one is unchanged.
    """
    center, scale = np.zeros(len(task.low)), np.ones(len(task.low))
    for i, (low, high) in enumerate(zip(*task.get_effective_bounds(), strict=True)):
        if np.isfinite(low) and np.isfinite(high):
            center[i], scale[i] = (low + high) / 2, (high - low) / 2 or 1.0
        elif low > -1:
            scale[i] = max(low, 1.0)
            center[i] = low + scale[i]
        elif high < 1:
            scale[i] = max(-high, 1.0)
            center[i] = high - scale[i]
    return center, scale
