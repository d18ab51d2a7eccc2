"""The effect of each kind of regime."""

import numpy as np
import pytest

from streamx_core import InputError, Run, RunSpec
from streamx_core.envs.catalog import describe_env, list_env_ids, make_env_context
from tests.core.envs.probes import ProbeEnv, register_probe_env


def run_probe(regime, at=20, steps=60):
    """Return the run, its block and the actions received. With α = 0, the actor samples alike in every regime."""
    schedule = [{"at": at, "command": "switch_regime", "regime": "changed"}]
    run = Run(
        RunSpec(env=register_probe_env(), hidden=(4,), actor_alpha=0, regimes={"changed": regime}, schedule=schedule)
    )
    return run, run.advance(steps), np.array(ProbeEnv.last_instance.actions)


@pytest.fixture(scope="module")
def chosen():
    return run_probe({})[2]


def test_inversion_mirrors_actions_from_the_switch_step(chosen):
    _, block, received = run_probe({"action": {"invert": True}})
    np.testing.assert_array_equal(received[:20], chosen[:20])
    np.testing.assert_allclose(received[20:], [0, 4] - chosen[20:], atol=1e-6)
    assert block["regime"][19] == 0
    assert block["regime"][20] > 0


def test_gain_scales_about_the_midpoint_and_stays_in_range(chosen):
    received = run_probe({"action": {"gain": [3, 0.5]}})[2]
    np.testing.assert_allclose(received[20:, 0], np.clip(3 * chosen[20:, 0], -1, 1), atol=1e-6)
    np.testing.assert_allclose(received[20:, 1], 2 + 0.5 * (chosen[20:, 1] - 2), atol=1e-6)


def test_delay_uses_actions_from_before_the_switch_but_not_from_the_last_episode(chosen):
    received = run_probe({"action": {"delay": 3}})[2]
    np.testing.assert_array_equal(received[20:50], chosen[17:47])
    np.testing.assert_array_equal(received[50:], chosen[[50, 50, 50, *range(50, 57)]])


def test_observation_gain_then_offset():
    run, _, _ = run_probe({"observation": {"gain": [2, -1], "offset": 10}}, at=0, steps=40)
    np.testing.assert_allclose(run.state_dict()["obs_stats.mean"], [2 * 20 + 10, -1 + 10])


def test_observation_noise_has_the_given_std():
    run, _, _ = run_probe({"observation": {"noise": [0, 0.3]}}, at=0, steps=5_000)
    np.testing.assert_allclose(run.state_dict()["obs_stats.variance"], [np.var(range(51)), 0.09], rtol=0.05)


def test_reward_sign_scale_then_shift():
    _, block, _ = run_probe({"reward": {"scale": 10, "shift": 0.5, "sign": -1}})
    assert block["reward"][19:21].tolist() == [20, -209.5]
    assert block["episode_return"][49] == block["reward"][:50].sum()


def test_discrete_inversion_swaps_the_push():
    cart_velocities = []
    for regime in ("base", "inverted"):
        run = Run(RunSpec(schedule=[{"command": "switch_regime", "regime": regime}]))
        run.advance(1)
        cart_velocities.append(run.snapshot().arrays["env.coordinates"][1])
    assert abs(cart_velocities[0] - cart_velocities[1]) == pytest.approx(0.39, abs=0.01)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5"])
def test_switching_through_every_regime_and_back_has_no_effect(env_id):
    baseline = Run(RunSpec(env=env_id))
    baseline.advance(510)
    switched = baseline.fork()
    for name in [*switched.regimes, "base"]:
        switched.apply({"command": "switch_regime", "regime": name})
    np.testing.assert_array_equal(switched.advance(500)["td_error"], baseline.advance(500)["td_error"])


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5"])
def test_every_parameter_and_ready_made_regime_changes_the_trajectory(env_id):
    info, ready_made = describe_env(env_id)
    run = Run(RunSpec(env=env_id, regimes={name: {"physics": {name: 0.01}} for name in info.physics}))
    run.advance(10)
    outcomes = set()
    for name in run.regimes:
        branch = run.fork()
        branch.apply({"command": "switch_regime", "regime": name})
        outcomes.add(branch.advance(300)["td_error"].tobytes())
    # Hopper's contacts take the larger friction of floor and foot, so every geom has to be scaled for this to hold.
    assert len(outcomes) == len(ready_made) + len(info.physics)


def test_mujoco_constants_follow_the_mass_and_motors_multiply():
    env = make_env_context("Hopper-v5", 0).env
    model = env.env.unwrapped.model
    mass, gear = model.body_subtreemass[0], model.actuator_gear[:, 0].copy()
    env.set_physics({"mass": 2, "motors": 0.5, "motor_leg_joint": 0})
    assert model.body_subtreemass[0] == pytest.approx(2 * mass)
    np.testing.assert_array_equal(model.actuator_gear[:, 0], gear * [0.5, 0, 0.5])


@pytest.mark.parametrize("env_id", [name for name in list_env_ids() if not name.endswith("-v4")])
def test_every_listed_environment_accepts_its_ready_made_regimes(env_id):
    context = make_env_context(env_id, 0)
    for name, regime in context.get_ready_made_regimes().items():
        context.validate_regime(regime, name)
    assert len(context.get_info().observation_labels) == context.task.observation_size
    picture = context.env.render_picture()
    assert (picture is not None) == bool(context.get_info().physics)
    assert picture is None or np.isfinite(picture.view).all()


@pytest.mark.parametrize(
    ("regime", "message"),
    [
        ({"physics": {"gravty": 2}}, r'regimes.x.physics: CartPole-v1 has no parameter "gravty".* gravity, cart_mass'),
        ({"physics": {"pole_length": 0}}, "regimes.x.physics.pole_length: should be above 0, not 0"),
        ({"physics": {"force": -1}}, "should be at least 0"),
        ({"action": {"gain": 2}}, "regimes.x.action.gain: CartPole-v1 has discrete actions"),
        ({"observation": {"offset": [1, 2]}}, "regimes.x.observation.offset: .* 4 dimensions .* not 2"),
    ],
)
def test_an_invalid_regime_is_rejected(regime, message):
    with pytest.raises(InputError, match=message):
        Run(RunSpec(regimes={"x": regime}))
