"""Detection of a MuJoCo simulation that has become unstable. MuJoCo itself only warns, resets and continues."""

import math
from typing import Any

import mujoco
import numpy as np

from streamx_core.errors import InputError

# In radians or metres. No valid simulation comes near it, unless its controls are unlimited.
_MAX_MOTION_PER_TIMESTEP = 100.0
# How much the damping rate may exceed its value in the default pose. In Humanoid the largest measured ratio is 2.45.
_POSE_FACTOR = 2.5
# The largest timestep·rate at which explicit integration of dv/dt = −rate·v does not diverge.
_RK4_LIMIT, _EULER_LIMIT = 2.785, 2.0


class StabilityCheck:
    def __init__(self, data: Any) -> None:
        self.data, self._velocities = data, data.qvel
        warnings = mujoco.mjtWarning
        self._warning_counts = data.warning.number[int(warnings.mjWARN_BADQPOS) : int(warnings.mjWARN_BADQACC) + 1]
        self._no_warnings = bytes(self._warning_counts.nbytes)
        self.on_model_changed()

    def on_model_changed(self) -> None:
        model = self.data.model
        self._checks_damping = compute_max_damping_multiplier(model) < 1
        max_speed = (
            _MAX_MOTION_PER_TIMESTEP / model.opt.timestep if model.actuator_ctrllimited.all() else mujoco.mjMAXVAL
        )
        self._max_squared_speed = max_speed**2

    def validate_step(self) -> None:
        """Raise `InputError` if the last step diverged."""
        if self._warning_counts.tobytes() != self._no_warnings:
            cause = "MuJoCo found a NaN or huge position, velocity or acceleration"
        elif not (squared_speed := self._velocities.dot(self._velocities)) < self._max_squared_speed:
            cause = f"the norm of qvel reached {math.sqrt(squared_speed):.3g}"
        elif self._checks_damping and (load := _compute_damping_load(self.data.model, self.data)) > 1:
            # This divergence can end by itself, after it has thrown the body and before any value is huge.
            cause = f"its joint damping is {load:.2f} times what the integrator can follow in this pose"
        else:
            return
        raise InputError(
            f"the MuJoCo simulation is unstable: {cause}. Use physics multipliers closer to 1, or a smaller timestep"
        )


def compute_max_damping_multiplier(model: Any) -> float:
    """Return the largest multiplier for the model's joint damping that is expected to be stable in every pose."""
    if math.isinf(_get_damping_limit(model)):
        return math.inf
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    load = _POSE_FACTOR * _compute_damping_load(model, data)
    return 1 / load if load else math.inf


def _get_damping_limit(model: Any) -> float:
    integrator, flags = model.opt.integrator, model.opt.disableflags
    if integrator == mujoco.mjtIntegrator.mjINT_RK4:
        return _RK4_LIMIT
    # Otherwise MuJoCo integrates joint damping implicitly.
    is_explicit = integrator == mujoco.mjtIntegrator.mjINT_EULER and flags & int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
    return _EULER_LIMIT if is_explicit else math.inf


def _compute_damping_load(model: Any, data: Any) -> float:
    """Return timestep·(the largest eigenvalue of M⁻¹·damping), as a fraction of the integrator's limit."""
    roots = np.sqrt(np.abs(model.dof_damping))
    solved = np.zeros((model.nv, model.nv))
    mujoco.mj_solveM(model, data, solved, np.diag(roots))
    return float(np.linalg.eigvalsh(solved * roots).max(initial=0) * model.opt.timestep / _get_damping_limit(model))
