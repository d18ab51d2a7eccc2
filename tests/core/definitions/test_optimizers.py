"""Plugin optimizers in runs, commands, regime memory and the user's own loop."""

import copy

import gymnasium
import numpy as np
import pytest

from streamx_core import InputError, NotRestorable, Run, RunSpec, StreamAC
from streamx_core.agents.hyperparameter_schedule import HyperparameterSchedule
from streamx_core.config.catalog import allow_missing_plugins
from tests.assertions import assert_same_steps
from tests.core.agents.standalone_loop import assert_same_state, train_standalone

JUMP = {"optimizer": "jump-obgd"}
MEAN_ERROR = "optimizer.critic.jump-obgd.mean_error"


@pytest.fixture
def jump_obgd(load_plugin):
    return load_plugin("examples/jump_obgd.py")


def test_obgd_as_a_plugin_gives_the_built_in_telemetry(load_plugin):
    expected = Run({}).advance(3_000)
    load_plugin("valid_plugin.py")
    block = Run({"optimizer": "my-obgd", "plugin_signals": []}).advance(3_000)
    np.testing.assert_equal({name: block[name] for name in expected}, dict(expected))


def test_each_network_has_its_own_hyperparameter_state_and_signal(jump_obgd):
    run = Run(JUMP | {"critic_jump_factor": 0.1, "regimes": {"huge": {"reward": {"scale": 1_000}}}})
    run.advance(3_000)
    mean_error = run.state_dict()[MEAN_ERROR].item()
    run.apply({"command": "set", "actor_jump_factor": 0.5})
    run.apply({"command": "switch_regime", "regime": "huge"})
    block = run.advance(200)
    errors, expected_ratios = np.abs(block["td_error"].astype(float)), []
    for error in errors:
        mean_error += 0.001 * (error - mean_error)
        expected_ratios.append(error / mean_error)
    np.testing.assert_allclose(block["critic_error_ratio"], expected_ratios, rtol=1e-5)
    is_jump = block["critic_error_ratio"] > 5
    assert is_jump.any()
    for network, factor in (("actor", 0.5), ("critic", 0.1)):
        expected = np.minimum(errors, 1) / (2 * np.where(is_jump, factor, 1))
        np.testing.assert_allclose(block[f"{network}_update_l1"], expected, rtol=1e-5)
    assert run.learner.hyperparameters.critic_jump_factor == 0.1
    assert {"actor_jump_factor", "critic_jump_factor"} <= set(run.learner.settable)


def test_state_is_in_the_part_optimizer(jump_obgd):
    run = Run(JUMP | {"memory": "oracle"})

    def apply_and_read(steps=0, **command):
        run.apply(command)
        run.advance(steps)
        return run.state_dict()[MEAN_ERROR]

    run.advance(500)
    saved = apply_and_read(command="save", name="a")
    assert saved != 1
    assert apply_and_read(100, command="freeze", parts=["optimizer"]) == saved
    assert apply_and_read(100, command="unfreeze", parts=["optimizer"]) != saved
    assert apply_and_read(command="reset", parts=["optimizer"]) == 1
    assert apply_and_read(command="restore", name="a", parts=["optimizer"]) == saved
    assert apply_and_read(300, command="switch_regime", regime="inverted") != saved
    assert apply_and_read(command="switch_regime", regime="base") == saved


def test_swapping_to_a_plugin_and_back_is_exact_in_forks_and_scenarios(jump_obgd):
    run = Run({})
    first = run.advance(300)
    run.apply({"command": "set", **JUMP, "critic_jump_factor": 0.2, "steps": 400})
    fork = run.fork()
    block = run.advance(700)
    assert_same_steps(fork.advance(700), block)
    assert np.isnan(first["critic_error_ratio"]).all()
    np.testing.assert_array_equal(np.isfinite(block["critic_error_ratio"]), np.arange(700) < 400)
    np.testing.assert_array_equal(np.isfinite(block["xi_bound"]), np.arange(700) >= 400)
    assert MEAN_ERROR not in run.state_dict()
    repeated = Run(run.scenario())
    repeated.advance(1_000)
    assert_same_state(repeated.state_dict(), run.state_dict())


def test_restoring_another_optimizers_state_leaves_the_current_one_empty(jump_obgd):
    run = Run({"optimizer": "adam"})
    run.advance(50)
    run.apply({"command": "save", "name": "adam"})
    run.apply({"command": "set", **JUMP})
    run.advance(50)
    run.apply({"command": "restore", "name": "adam"})
    assert run.state_dict()[MEAN_ERROR] == 1
    assert_same_steps(run.fork().advance(50), run.advance(50))


def test_own_loop_matches_a_run_and_can_be_copied(jump_obgd):
    signals = train_standalone("CartPole-v1", 450, 3, StreamAC, hidden=(32, 32), **JUMP)
    block = Run(JUMP | {"seed": 3}).advance(450)
    np.testing.assert_allclose(signals["critic_error_ratio"], block["critic_error_ratio"], rtol=1e-6)
    np.testing.assert_array_equal(signals["td_error"], block["td_error"])
    env = gymnasium.make("CartPole-v1")
    agent = StreamAC(env.observation_space, env.action_space, 500, **JUMP)
    agent.begin(env.reset(seed=0)[0])
    agent.learn(agent.act(), 5.0, np.ones(4), False, False)
    assert copy.deepcopy(agent).state_dict()[MEAN_ERROR] == agent.state_dict()[MEAN_ERROR] != 1


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"critic_jump_factor": 0.1}, 'no effect, since this run\'s optimizer is obgd.* of the optimizer "jump-obgd"'),
        (JUMP | {"critic_alpha": 0.1}, "critic_alpha: it would have no effect"),
        (JUMP | {"critic_kappa": 9}, "critic_kappa: it would have no effect"),
        (JUMP | {"schedule": [{"command": "set", "critic_alpha": 0.1}]}, r"schedule\[0\].critic_alpha: it would"),
        (JUMP | {"critic_jump_facter": 0.1}, 'Did you mean "critic_jump_factor"'),
        (JUMP | {"critic_jump_factor": "high"}, "critic_jump_factor: should be a valid number"),
        (JUMP | {"critic_jump_factor": True}, "critic_jump_factor: expected a number"),
        (JUMP | {"agent": "stream-q", "actor_jump_factor": 0.1}, "Stream Q has no actor"),
        ({"optimizer": "intentional", "critic_alpha": 0.1}, "critic_alpha: it would have no effect"),
        ({"optimizer": "adam", "adam_epsilon": 0}, "adam_epsilon: should be greater"),
        ({"optimizer": "jump-obdg"}, 'Did you mean "jump-obgd"'),
    ],
)
def test_invalid_or_ineffective_hyperparameter_is_rejected(jump_obgd, scenario, message):
    with pytest.raises(InputError, match=message):
        Run(scenario)


def test_step_size_of_a_replaced_optimizer_is_rejected(jump_obgd):
    run = Run({})
    run.apply({"command": "set", **JUMP})
    with pytest.raises(InputError, match="critic_alpha: it would have no effect"):
        run.apply({"command": "set", "critic_alpha": 0.5})


def test_spec_rejects_an_unknown_field_until_its_plugin_is_loaded(load_plugin):
    with pytest.raises(ValueError, match='no field "critic_jump_factor"'):
        RunSpec(critic_jump_factor=0.1)
    load_plugin("examples/jump_obgd.py")
    assert RunSpec(**JUMP, critic_jump_factor="0.1").critic_jump_factor == 0.1


def test_value_that_was_parsed_without_its_plugin_is_converted_by_the_run(load_plugin):
    with allow_missing_plugins():
        spec = RunSpec(optimizer="windowed", plugin_signals=[], actor_is_noisy="false", critic_is_noisy="false")
    load_plugin("valid_plugin.py")
    expected = Run({"optimizer": "windowed", "actor_is_noisy": False, "critic_is_noisy": False})
    assert_same_steps(Run(spec).advance(50), expected.advance(50))


def test_elementwise_operations_match_numpy_and_ignore_padding(load_plugin, monkeypatch):
    load_plugin("valid_plugin.py")
    # The heads' biases and the end of the flat arrays are padded.
    scenario = {"optimizer": "every-operation", "plugin_signals": [], "init": "dense", "critic_rate": 1e-2}
    compiled = Run(scenario)
    block = compiled.advance(30)
    monkeypatch.setenv("STREAMX_INTERPRET", "1")
    interpreted = Run(scenario)
    expected = interpreted.advance(30)
    for name in ("critic_direction_sum", "actor_direction_sum", "critic_update_l1"):
        np.testing.assert_allclose(block[name], expected[name], rtol=1e-4, atol=1e-2, err_msg=name)
    for key, array in interpreted.state_dict().items():
        np.testing.assert_allclose(compiled.state_dict()[key], array, rtol=1e-3, atol=1e-4, err_msg=key)


SCALED_SGD = """
    FACTOR = {factor}
    def get_factor():
        return FACTOR
    @register_optimizer("scaled")
    class Scaled(Optimizer):
        def compute_step_size(self, td_error, trace_l1):
            return get_factor() / trace_l1
"""


def measure_factor():
    block = Run({"optimizer": "scaled"}).advance(1)
    return block["critic_update_l1"][0] / abs(block["td_error"][0])


def test_redefinition_and_a_changed_global_take_effect_in_one_process(load_source):
    load_source(SCALED_SGD.format(factor=0.25))
    assert measure_factor() == pytest.approx(0.25)
    namespace = load_source(SCALED_SGD.format(factor=0.5))
    assert measure_factor() == pytest.approx(0.5)
    namespace["FACTOR"] = 0.125
    assert measure_factor() == pytest.approx(0.125)


def test_snapshot_that_is_restored_with_an_edited_plugin_has_no_scenario(load_source):
    load_source(SCALED_SGD.format(factor=0.25))
    run = Run({"optimizer": "scaled"})
    run.advance(10)
    snapshot = run.snapshot()
    assert Run.restore(run.spec, snapshot).scenario() == run.scenario()
    load_source(SCALED_SGD.format(factor=0.5))
    with pytest.raises(NotRestorable, match="another spec or plugin"):
        Run.restore(run.spec, snapshot).scenario()


def test_subclass_of_a_built_in_can_change_a_default(load_source):
    load_source("""
        from streamx_core.learning.optimizers.obgd import ObGDOptimizer
        @register_optimizer("cautious")
        class Cautious(ObGDOptimizer):
            kappa = 8.0
    """)
    np.testing.assert_allclose(Run({"optimizer": "cautious"}).advance(20)["xi_bound"], 1 / 8, rtol=1e-6)


def test_hyperparameter_with_a_step_size_prefix_keeps_its_value():
    schedule = HyperparameterSchedule()
    values = {"optimizer": "sgd", "actor_alpha": 0.5, "actor_alpha_max": 2.0, "critic_alpha_decay": 0.9}
    schedule.set_values(values)
    assert schedule.get_current_values() == values
