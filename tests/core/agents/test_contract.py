"""The contract of all agents. It covers every entry of the catalog."""

import copy
import re

import gymnasium
import numpy as np
import pytest

import tests.core.networks.torch_modules  # noqa: F401
from streamx_core import InputError, Run, RunFailed, RunSpec
from streamx_core.agents.standalone import StreamingAgent
from streamx_core.config.catalog import BUILT_IN_CATALOG
from streamx_core.config.commands import PARTS
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SAMPLES, SIGNALS
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps
from tests.core.agents.standalone_loop import assert_same_state, train_standalone
from tests.core.runtime.random_commands import assert_exact_under_random_commands

SERIES_SIGNALS = ("realised", "prediction_error", "last_value_error")
CLASSES = {cls.algorithm: cls for cls in StreamingAgent.__subclasses__()}
COMPILED = {
    name: {"agent": name, "env": "Pendulum-v1" if item.actions == "continuous" else "CartPole-v1", "hidden": (32, 32)}
    for name, item in BUILT_IN_CATALOG.agents.items()
}
WITH_TORCH = {
    "stream-ac, torch actor": pytest.param(COMPILED["stream-ac"] | {"actor_network": "own"}, marks=pytest.mark.slow),
    "stream-rac, torch critic": pytest.param(
        COMPILED["stream-rac"] | {"critic_network": "own"}, marks=pytest.mark.slow
    ),
}
parametrize_agents = pytest.mark.parametrize("scenario", (COMPILED | WITH_TORCH).values(), ids=COMPILED | WITH_TORCH)
parametrize_compiled_agents = pytest.mark.parametrize("scenario", COMPILED.values(), ids=COMPILED)


def get_part_state(run, name):
    return {key: array for key, array in run.state_dict().items() if key.startswith(f"{name}.")}


def has_differences(left, right):
    return any(not np.array_equal(left[name], right[name]) for name in left)


@parametrize_agents
def test_agent_reports_exactly_its_declared_signals(scenario):
    run = Run(scenario | {"probe_interval": 400})
    run.apply({"command": "switch_regime", "regime": "noisy"})
    run.apply({"command": "set", "optimizer": "obgd", "lam": 0.8})
    block = run.advance(1_000)
    for table, columns in ((SIGNALS, block), (SAMPLES, block.samples)):
        for signal in describe_signals(run.spec, table.values()):
            finite = np.isfinite(columns[signal.name])
            assert finite.any() == (not signal.unavailable_reason and signal.name not in SERIES_SIGNALS), signal.name
            assert finite.all() or signal.nan_condition, signal.name


@parametrize_agents
def test_seed_determines_the_run(scenario):
    first, again, other = (Run(scenario | {"seed": seed}).advance(300) for seed in (1, 1, 2))
    assert_same_steps(again, first)
    assert not np.array_equal(other["td_error"], first["td_error"])


@parametrize_agents
@pytest.mark.parametrize("seed", range(2))
def test_blocks_forks_and_scenarios_are_exact_under_random_commands(scenario, seed):
    assert_exact_under_random_commands(scenario, seed)


@parametrize_agents
def test_each_supported_part_can_be_frozen_reset_and_restored(scenario):
    # With Adam and traces, every part has nonzero state.
    run = Run(scenario | {"optimizer": "adam", "traces": True, **get_greedy_settings(scenario)})
    run.advance(203)
    run.apply({"command": "save", "name": "then"})
    for name in PARTS:
        if reason := run.spec.algorithm.get_unsupported_reason(name):
            with pytest.raises(InputError, match=re.escape(reason)):
                run.apply({"command": "reset", "parts": [name]})
            continue
        saved, frozen, unfrozen = get_part_state(run, name), run.fork(), run.fork()
        frozen.apply({"command": "freeze", "parts": [name]})
        frozen.advance(5)
        unfrozen.advance(5)
        assert has_differences(get_part_state(unfrozen, name), saved), name
        # These running sums follow the rewards even while the statistics are frozen.
        running = ("reward_stats.discounted_sum", "reward_stats.running_return")
        assert not has_differences({key: saved[key] for key in saved.keys() - running}, get_part_state(frozen, name)), (
            name
        )
        before = get_part_state(unfrozen, name)
        unfrozen.apply({"command": "reset", "parts": [name]})
        assert has_differences(get_part_state(unfrozen, name), before), name
        unfrozen.apply({"command": "restore", "name": "then", "parts": [name]})
        assert_same_state(get_part_state(unfrozen, name), saved)
    assert run.learner.parts == [name for name in PARTS if not run.spec.algorithm.get_unsupported_reason(name)]


def get_greedy_settings(scenario):
    return (
        {}
        if BUILT_IN_CATALOG.agents[scenario["agent"]].get_unsupported_reason("epsilon")
        else {"epsilon": 0, "exploration_steps": 0}
    )


@parametrize_agents
def test_recorded_run_resumes_exactly(scenario, tmp_path):
    run_directory, spec = RunFolder(tmp_path / "run"), RunSpec(**scenario, steps=900)
    with Recording.create(run_directory, spec) as recording:
        recording.write(recording.run.advance(437))
    with Recording.resume(run_directory) as recording:
        recording.write(recording.run.advance(463))
    assert_same_steps(Telemetry(run_directory).read(0, 900), Run(spec).advance(900))


@parametrize_agents
def test_evaluation_does_not_change_the_run(scenario):
    run = Run(scenario)
    run.advance(250)
    clone = run.fork()
    assert len(run.evaluate("inverted", episodes=2).returns) == 2
    assert_same_steps(run.advance(100), clone.advance(100))


@parametrize_agents
def test_oracle_memory_restores_a_previous_regimes_state(scenario):
    run = Run(scenario | {"memory": "oracle"})
    run.advance(300)
    left = get_part_state(run, "critic")
    run.apply({"command": "switch_regime", "regime": "inverted"})
    assert set(run.advance(300)["believed_regime"]) == {1}
    assert has_differences(get_part_state(run, "critic"), left)
    run = run.fork()
    run.apply({"command": "switch_regime", "regime": "base"})
    assert not has_differences(get_part_state(run, "critic"), left)


@parametrize_agents
def test_divergence_fails_the_run(scenario):
    run = Run(scenario | {"optimizer": "sgd", "critic_alpha": 1e6, "scale_rewards": False})
    run.apply({"command": "switch_regime", "regime": "big_rewards"})
    with pytest.raises(RunFailed, match="diverged"):
        run.advance(2_000)


@parametrize_compiled_agents
@pytest.mark.slow
def test_standalone_agent_matches_a_run(scenario, request):
    if scenario["env"] == "Pendulum-v1":
        # Gymnasium rounds the torque to float32, unlike the compiled environment, which a keyword argument disables.
        gymnasium.register(
            "Swing-v1", gymnasium.spec("Pendulum-v1").entry_point, max_episode_steps=200, kwargs={"g": 9}
        )
        request.addfinalizer(lambda: gymnasium.registry.pop("Swing-v1"))
        scenario = scenario | {"env": "Swing-v1"}
    standalone = train_standalone(scenario["env"], 450, 3, CLASSES[scenario["agent"]], hidden=(32, 32))
    np.testing.assert_equal(standalone, dict(Run(scenario | {"seed": 3}).advance(450)))


@parametrize_compiled_agents
def test_standalone_agent_ignores_invalid_input_and_copies_exactly(scenario):
    env = gymnasium.make(scenario["env"])
    agent = CLASSES[scenario["agent"]](env.observation_space, env.action_space, 500, hidden=(32, 32))
    observations = np.random.default_rng(0).normal(size=(20, *env.observation_space.shape))
    agent.begin(observations[0])
    for observation in observations:
        agent.learn(agent.act(), 1.0, observation, False, False)
    action = agent.act()
    clone = copy.deepcopy(agent)
    for reward, observation in ((np.nan, observations[0]), (1.0, observations[0] * np.inf), (1.0, [1, 2])):
        with pytest.raises(InputError):
            agent.learn(env.action_space.sample(), reward, observation, False, False)
    assert_same_state(agent.state_dict(), clone.state_dict())
    for observation in observations:
        np.testing.assert_equal(*(item.learn(action, 1.0, observation, False, False) for item in (agent, clone)))
        action, clone_action = agent.act(), clone.act()
        np.testing.assert_array_equal(action, clone_action)
