"""Regimes on MuJoCo models: their effect, their stability, and the environment's own changes to its model."""

import json

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from streamx_core import InputError, Run, RunFailed, register_env
from streamx_core.envs.catalog import describe_env, list_env_ids, make_env_context
from streamx_core.envs.gymnasium_env import encode_json
from streamx_core.envs.mujoco_physics import FORMAT_1, ModelPhysics
from streamx_core.envs.registration import REGISTRATIONS

PHYSICS_REGIMES = {"heavy", "low_gravity", "slippery", "damped", "weak", "dead_motor"}
# One task of each model.
MODEL_IDS = [
    *(env_id for env_id in list_env_ids() if env_id.endswith("-v5") and "/" not in env_id),
    *{i.partition("-")[0]: i for i in list_env_ids(with_extras=True) if i.startswith("dm_control/")}.values(),
]


@pytest.fixture
def register():
    def register_class(env_class, **options):
        register_env("Custom-v0", env_class, max_episode_steps=1_000, **options)
        return "Custom-v0"

    yield register_class
    del gymnasium.registry["Custom-v0"], REGISTRATIONS["Custom-v0"]


def start_episode(env_id, physics):
    context = make_env_context(env_id, 0)
    observation = np.zeros(context.task.observation_size)
    context.env.set_physics(physics)
    context.env.reset(observation)
    return context.env, observation


def iter_positions(env_id, physics, step_count, hold=10):
    """Yield qpos under extreme actions, each held for `hold` steps."""
    (env, observation), rng = start_episode(env_id, physics), np.random.default_rng(0)
    for step in range(step_count):
        if step % hold == 0:
            action = np.clip(rng.choice([-3.0, 3.0], len(env.task.low)), env.task.low, env.task.high)
        is_done = any(env.step(action, observation)[1:])
        yield env._data.qpos.copy()
        if is_done:
            env.reset(observation)


@pytest.mark.parametrize(
    "env_id", [pytest.param(i, marks=[pytest.mark.slow] if "dm_control" in i else []) for i in MODEL_IDS]
)
def test_a_physics_regime_is_offered_exactly_if_it_has_an_effect(env_id):
    context, base = make_env_context(env_id, 0), list(iter_positions(env_id, {}, 120))
    assert context.traits.regimes.keys() == PHYSICS_REGIMES
    effective = {
        name
        for name, regime in context.traits.regimes.items()
        if any(
            np.abs(a - b).max() > 1e-9 for a, b in zip(iter_positions(env_id, regime.physics, 120), base, strict=True)
        )
    }
    assert context.get_ready_made_regimes().keys() & PHYSICS_REGIMES == effective


def test_a_regime_without_effect_is_rejected_with_the_cause(caplog):
    run = Run({"env": "Swimmer-v5", "regimes": {"icy": {"physics": {"friction": 0.1}}}})
    assert "regimes.icy.physics.friction has no effect on Swimmer-v5" in caplog.text
    with pytest.raises(InputError, match=r'does not offer "damped": it would have no effect, .* have no damping'):
        run.apply({"command": "switch_regime", "regime": "damped"})
    with pytest.raises(InputError, match="right angles to gravity"):
        run.evaluate("low_gravity")


@pytest.mark.parametrize("env_id", ["Humanoid-v5", "HumanoidStandup-v5"])
def test_damped_is_stable_on_the_humanoids(env_id):
    physics = describe_env(env_id)[1]["damped"].physics
    assert physics == {"damping": 1.5}
    assert max(position[2] for position in iter_positions(env_id, physics, 1_500, hold=30)) < 1.6


@pytest.mark.parametrize("physics", [{"damping": 3}, {"damping": 5}])
def test_an_unstable_humanoid_fails_before_its_height_diverges(physics):
    heights = []
    with pytest.raises(InputError, match="the MuJoCo simulation is unstable"):
        heights.extend(position[2] for position in iter_positions("HumanoidStandup-v5", physics, 4_000, hold=30))
    assert max(heights, default=0) < 1.6


def test_an_unstable_simulation_fails_the_run_with_its_step():
    regimes = {"strong": {"physics": {"motors": 1e11}}}
    run = Run({"env": "Hopper-v5", "regimes": regimes})
    run.advance(20)
    run.apply({"command": "switch_regime", "regime": "strong"})
    with pytest.raises(RunFailed, match=r"step 20: .*the MuJoCo simulation is unstable"):
        run.advance(20)
    assert run.status == "failed"


@pytest.mark.parametrize("multiplier", [0.5, 2.0])
def test_a_weak_servo_keeps_its_target(multiplier):
    def get_steady_state_angle(physics):
        env, observation = start_episode("dm_control/fish-swim-v0", physics)
        for _ in range(300):
            env.step(np.array([0, 0, 0, 0.2, 0]), observation)
        return env._data.joint("finleft_pitch").qpos[0]

    assert get_steady_state_angle({"motors": multiplier}) == pytest.approx(get_steady_state_angle({}), rel=0.02)


@pytest.mark.parametrize(
    "actuator",
    [
        '<motor joint="hinge" gear="3"/>',
        '<position joint="hinge" kp="10" kv="2" gear="2"/>',
        '<position joint="hinge" kp="1000" forcerange="-1 1"/>',
        '<position joint="limited" kp="1000"/>',
        '<velocity joint="hinge" kv="5"/>',
        '<damper joint="hinge" kv="5" ctrlrange="0 1"/>',
        '<muscle joint="hinge" lengthrange="-1 1"/>',
    ],
)
def test_motors_multiplies_the_force_of_each_kind_of_actuator(actuator):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><worldbody><body>
        <joint name="hinge"/><joint name="limited" type="slide" actuatorfrcrange="-1 1"/><geom size="1"/>
        </body></worldbody><actuator>{actuator}</actuator></mujoco>""")
    data = mujoco.MjData(model)
    physics, forces = ModelPhysics(data, may_randomize=False), []
    data.qpos[:], data.qvel[:], data.ctrl[:], data.act[:] = 0.1, 0.3, 0.7, 0.5
    for multipliers in ({}, {"motors": 0.5}, {"motors": 0}, {}):
        physics.before_change()
        physics.apply(multipliers)
        mujoco.mj_forward(model, data)
        forces.append(data.qfrc_actuator.sum())
    assert forces[0] != 0
    np.testing.assert_allclose(forces, forces[0] * np.array([1, 0.5, 0, 1]))


def test_a_format_1_episode_is_replayed_with_scaled_gears_and_continues_without():
    env_id = "dm_control/fish-swim-v0"
    env, observation = start_episode(env_id, {"motors": 0.5, FORMAT_1: 1})
    env.step(np.ones(5), observation)
    state = env.get_state("env")
    replay_log = json.loads(state["env.recipe"].tobytes()) | {"physics_changes": [(-1, {"motors": 0.5})]}
    del replay_log["globals"], replay_log["start_globals"]
    restored = make_env_context(env_id, 0).env
    restored.load_state(state | {"env.recipe": encode_json(replay_log)}, "env")
    np.testing.assert_array_equal(restored._data.qpos, env._data.qpos)
    np.testing.assert_array_equal(restored._model.actuator_gear, 2 * env._model.actuator_gear)
    np.testing.assert_array_equal(restored._model.actuator_gainprm, env._model.actuator_gainprm / 2)
    restored.step(np.ones(5), observation)
    make_env_context(env_id, 0).env.load_state(restored.get_state("env"), "env")


class AssignsMass(HopperEnv):
    def reset_model(self):
        self.model.body_mass[1] = self.np_random.uniform(2, 6)
        return super().reset_model()


class ScalesNominalMass(HopperEnv):
    nominal = None

    def reset_model(self):
        if self.nominal is None:
            self.nominal = self.model.body_mass.copy()
        self.model.body_mass[:] = self.nominal * self.np_random.uniform(0.5, 1.5)
        return super().reset_model()


class RecompilesModel(HopperEnv):
    def reset_model(self):
        self.model, self.data = self._initialize_simulation()
        self.model.body_mass[1] = self.np_random.uniform(2, 6)
        return super().reset_model()


@pytest.mark.parametrize("env_class", [AssignsMass, ScalesNominalMass, RecompilesModel])
def test_multipliers_apply_to_the_values_that_reset_sampled(register, env_class):
    env_id = register(env_class)
    (plain, observation), (env, _) = start_episode(env_id, {}), start_episode(env_id, {"mass": 2})
    for physics in ({"mass": 2}, {"friction": 0.1}, {}, {"mass": 3}):
        env.set_physics(physics)
        for _ in range(2):
            np.testing.assert_array_equal(env._model.body_mass, physics.get("mass", 1) * plain._model.body_mass)
            env.step(np.ones(3), observation)
            make_env_context(env_id, 0).env.load_state(env.get_state("env"), "env")
            plain.reset(observation)
            env.reset(observation)


class Loaded(HopperEnv):
    @property
    def torso_mass(self):
        return float(self.model.body_mass[1])

    @torso_mass.setter
    def torso_mass(self, value):
        self.model.body_mass[1] = value


def test_a_setter_that_writes_to_the_model_combines_with_its_parameters(register):
    env, observation = start_episode(register(Loaded, physics=["torso_mass"]), {})
    torso, thigh = env._model.body_mass[1:3]
    for physics in ({"torso_mass": 2}, {}, {"mass": 2}, {"mass": 2, "torso_mass": 4}, {"friction": 0.5}):
        env.set_physics(physics)
        mass = physics.get("mass", 1)
        for _ in range(2):
            env.step(np.ones(3), observation)
            assert env._model.body_mass[1:3].tolist() == [torso * mass * physics.get("torso_mass", 1), thigh * mass]
            assert env._model.body_subtreemass[0] == pytest.approx(env._model.body_mass.sum())
            env.reset(observation)


def test_a_step_that_overwrites_a_multiplied_value_is_an_error(register):
    class Windy(HopperEnv):
        def step(self, action):
            self.model.opt.gravity[0] = self.np_random.uniform(-1, 1)
            return super().step(action)

    env, observation = start_episode(register(Windy), {"mass": 2})
    env.step(np.ones(3), observation)
    env.set_physics({"gravity": 2})
    env.step(np.ones(3), observation)
    with pytest.raises(InputError, match=r"physics\.gravity: the environment changes it in its steps"):
        env.reset(observation)
