"""The parameters of a MuJoCo model that a regime can multiply."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from streamx_core.compiled.struct import Doubles
from streamx_core.envs.environment import PhysicsParameter
from streamx_core.errors import InputError

# A key in the multipliers while a format-1 checkpoint is replayed: scale every actuator's gear, and take the base
# values from the model as it was made.
FORMAT_1 = "<format 1>"
_ARRAY_NAMES = (
    *("body_mass", "body_inertia", "geom_friction", "pair_friction", "dof_damping", "jnt_actfrcrange"),
    *("actuator_gear", "actuator_gainprm", "actuator_biasprm", "actuator_forcerange"),
)
# By type, the parameters in units of force: the affine coefficients, or a muscle's `force` and `scale`.
_FORCE_GAINS = {
    int(mujoco.mjtGain.mjGAIN_FIXED): slice(1),
    int(mujoco.mjtGain.mjGAIN_AFFINE): slice(3),
    int(mujoco.mjtGain.mjGAIN_MUSCLE): slice(2, 4),
}
_FORCE_BIASES = {
    int(mujoco.mjtBias.mjBIAS_NONE): slice(0),
    int(mujoco.mjtBias.mjBIAS_AFFINE): slice(3),
    int(mujoco.mjtBias.mjBIAS_MUSCLE): slice(2, 4),
}

Views = list[tuple[str, Doubles]]


class ModelPhysics:
    """Multiplies the values that the model has when a regime is applied, or when `reset` returns.

    `may_randomize` says that the environment is the user's, whose `reset` may read and write these values.
    """

    def __init__(self, simulation: Any, may_randomize: bool) -> None:
        self._simulation, self._may_randomize = simulation, may_randomize
        self._is_first_reset, self._has_randomized = True, False
        self._is_format_1: bool
        self._has_own_constants: bool
        """Whether this class has recomputed the model's derived constants."""
        self._bind(simulation.model)
        names = dict.fromkeys(name for name, _ in self._views)
        limits: dict[str, Any] = {"gravity": "any", "mass": "above 0"}
        self.parameters = tuple(PhysicsParameter(name, limits.get(name, "at least 0")) for name in names)

    def before_change(self) -> None:
        if self._base is not None:
            self._validate_unchanged()
            self._remove_multipliers()

    def apply(self, multipliers: Mapping[str, float]) -> None:
        self._multiply(multipliers)
        self._update_constants()

    def before_reset(self) -> None:
        self._validate_unchanged()
        # The standard tasks simulate in `reset`, and must do so under the regime.
        if self._may_randomize and (self._is_first_reset or self._has_randomized) and not self._is_format_1:
            self._remove_multipliers()
            if self._has_own_constants:
                # Restore the constants as they were made, so that an episode does not depend on earlier regimes.
                current = self._read_arrays()
                self._write_arrays(self._initial)
                self._update_constants()
                self._write_arrays(current)
                self._has_own_constants = False

    def after_reset(self, multipliers: Mapping[str, float]) -> None:
        self._is_first_reset = False
        if self._simulation.model is not self._model:
            self._bind(self._simulation.model)
        if multipliers:
            self._remove_multipliers()
            self._multiply(multipliers)
            if self._may_randomize and not self._is_format_1:
                self._update_constants()

    def _bind(self, model: Any) -> None:
        self._model, self._views = model, _get_views(model, scales_gears=False)
        self._arrays = [model.opt.gravity, *(getattr(model, name) for name in _ARRAY_NAMES)]
        self._initial = self._read_arrays()
        # While multipliers are applied: the values without them, and with them.
        self._base: list[Doubles] | None = None
        self._written: list[Doubles] = []
        self._scaled_views: list[tuple[str, Doubles, Doubles]] = []
        self._is_format_1 = self._has_own_constants = False
        # mj_setConst uses the data that it is given as scratch space, and would corrupt the episode.
        self._scratch = mujoco.MjData(model)

    def _multiply(self, multipliers: Mapping[str, float]) -> None:
        self._is_format_1 = FORMAT_1 in multipliers
        if self._is_format_1:
            self._write_arrays(self._initial)
        base = self._read_arrays()
        self._has_randomized |= not all(map(np.array_equal, base, self._initial, strict=True))
        if multipliers:
            views = _get_views(self._model, scales_gears=True) if self._is_format_1 else self._views
            scaled = [(name, view) for name, view in views if multipliers.get(name, 1) != 1]
            for name, view in scaled:
                view *= multipliers[name]
            self._base, self._written = base, self._read_arrays()
            self._scaled_views = [(name, view, view.copy()) for name, view in scaled]

    def _remove_multipliers(self) -> None:
        """Write the base values. A value that the environment has assigned since is the new base value, and stays."""
        if self._base is not None:
            for array, base, written in zip(self._arrays, self._base, self._written, strict=True):
                np.copyto(array, base, where=array == written)
            self._base, self._scaled_views = None, []

    def _validate_unchanged(self) -> None:
        for name, view, written in self._scaled_views:
            if not np.array_equal(view, written) and not self._is_format_1:
                raise InputError(f"physics.{name}: the environment changes it in its steps, so it has no base value")

    def _update_constants(self) -> None:
        mujoco.mj_setConst(self._model, self._scratch)
        self._has_own_constants = True

    def _read_arrays(self) -> list[Doubles]:
        return [array.copy() for array in self._arrays]

    def _write_arrays(self, values: list[Doubles]) -> None:
        for array, value in zip(self._arrays, values, strict=True):
            array[...] = value


def has_servos(model: Any) -> bool:
    """Return whether the force of some actuator is not in proportion to its gear."""
    return not all(_is_plain_motor(model, index) for index in range(len(model.actuator_gaintype)))


def find_ineffective_parameters(model: Any) -> dict[str, str]:
    """Return the parameters that cannot change this model's motion, each with the cause."""
    flags, causes = mujoco.mjtDisableBit, {}

    def is_disabled(*bits: Any) -> bool:
        return any(model.opt.disableflags & int(bit) for bit in bits)

    if is_disabled(flags.mjDSBL_GRAVITY) or not model.opt.gravity.any():
        causes["gravity"] = "the model has no gravity"
    elif not _has_gravity_load(model):
        causes["gravity"] = "the model moves only at right angles to gravity"
    if is_disabled(flags.mjDSBL_CONTACT, flags.mjDSBL_CONSTRAINT) or not _has_frictional_contacts(model):
        causes["friction"] = "the model has no contacts with friction"
    if is_disabled(flags.mjDSBL_DAMPER) or not model.dof_damping.any():
        causes["damping"] = "the model's joints have no damping"
    return causes


def _has_gravity_load(model: Any) -> bool:
    data, rng, forces = mujoco.MjData(model), np.random.default_rng(0), np.zeros(model.nv)
    # The default pose is often an equilibrium, so other poses are tried.
    for _ in range(3):
        mujoco.mj_integratePos(model, data.qpos, rng.uniform(-1, 1, model.nv), 1.0)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_rne(model, data, 0, forces)
        if np.abs(forces).max(initial=0) > 1e-9 * model.body_mass.sum():
            return True
    return False


def _has_frictional_contacts(model: Any) -> bool:
    """Apply MuJoCo's collision filters to every pair of geoms."""
    if model.nflex or ((model.pair_dim > 1) & model.pair_friction.any(axis=1)).any():
        return True
    bodies = model.body_weldid[model.geom_bodyid]
    parents = model.body_weldid[model.body_parentid[bodies]]
    filters_parents = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    types, affinities, priorities = model.geom_contype, model.geom_conaffinity, model.geom_priority
    for geom in np.flatnonzero(model.geom_condim > 1):
        collides = ((types[geom] & affinities) | (types & affinities[geom]) != 0) & (bodies != bodies[geom])
        if filters_parents and bodies[geom]:
            collides &= (bodies == 0) | ((bodies != parents[geom]) & (parents != bodies[geom]))
        # The geom of higher priority sets the contact's dimension and friction. Equal ones give the maximum.
        has_friction = model.geom_friction[geom].any() | (
            model.geom_friction.any(axis=1) & (priorities == priorities[geom])
        )
        if (collides & has_friction & (priorities <= priorities[geom])).any():
            return True
    return False


def _get_views(model: Any, scales_gears: bool) -> Views:
    """Return each parameter's name with the parts of the model that it multiplies."""
    views = [
        ("gravity", model.opt.gravity),
        *(("mass", array) for array in (model.body_mass, model.body_inertia)),
        *(("friction", array) for array in (model.geom_friction, model.pair_friction)),
        ("damping", model.dof_damping),
    ]
    motors = [
        (f"motor_{_get_motor_name(model, index)}", _get_force_views(model, index, scales_gears))
        for index in range(len(model.actuator_gaintype))
    ]
    if all(parts for _, parts in motors):
        views += [("motors", part) for _, parts in motors for part in parts]
    return views + [(name, part) for name, parts in motors for part in parts]


def _get_force_views(model: Any, index: int, scales_gears: bool) -> list[Doubles]:
    """Return the values that an actuator's force is proportional to, or none if its type is not supported."""
    gain, bias = model.actuator_gaintype[index], model.actuator_biastype[index]
    if scales_gears or _is_plain_motor(model, index):
        # Newer versions of MuJoCo have a gear for each of an actuator's outputs.
        views = [model.actuator_gear[model.actuator_outadr[index] if hasattr(model, "actuator_outadr") else index]]
    elif model.actuator_plugin[index] < 0 and gain in _FORCE_GAINS and bias in _FORCE_BIASES:
        # The gear also scales the length that a servo measures, and so would move its target.
        views = [
            model.actuator_gainprm[index, _FORCE_GAINS[gain]],
            model.actuator_biasprm[index, _FORCE_BIASES[bias]],
            model.actuator_forcerange[index],
        ]
    else:
        return []
    joint, drives_joint = model.actuator_trnid[index, 0], model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    is_sole_drive = drives_joint[index] and np.count_nonzero(drives_joint & (model.actuator_trnid[:, 0] == joint)) == 1
    if is_sole_drive and model.jnt_actfrclimited[joint] and not scales_gears:
        views.append(model.jnt_actfrcrange[joint])
    return views


def _is_plain_motor(model: Any, index: int) -> bool:
    return bool(
        model.actuator_gaintype[index] == int(mujoco.mjtGain.mjGAIN_FIXED)
        and model.actuator_biastype[index] == int(mujoco.mjtBias.mjBIAS_NONE)
        and model.actuator_trntype[index] != int(mujoco.mjtTrn.mjTRN_BODY)
        and model.actuator_plugin[index] < 0
    )


def _get_motor_name(model: Any, index: int) -> str:
    drives_joint = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT
    joint = model.joint(model.actuator_trnid[index, 0]).name if drives_joint else ""
    return str(model.actuator(index).name or joint or index)
