"""`load_run` and `inspect_run`, against the recorded signals and Gymnasium."""

import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import tests.core.networks.torch_modules  # noqa: F401
from streamx_core import InputError, NotRestorable, Run, RunFailed, RunSpec, StreamAC, load_run
from streamx_core.protocol.inspection import InspectionQuery
from streamx_core.runtime.inspection import RunInspector
from streamx_core.store.checkpoints import list_checkpoint_steps
from streamx_core.store.forks import fork
from streamx_core.store.inspection import inspect_run
from streamx_core.store.recording import Recording
from tests.core.agents.standalone_loop import assert_same_state
from tests.core.store.reference_run import get_reference
from tests.fixtures.archives import FIXTURE_PLUGIN, extract_archive
from tests.fixtures.record_format_1 import RUNS

SLOW = {"mujoco", "action-range", "torch"}


def get_observations(transitions):
    return transitions.filter(like="observation_").to_numpy()


def record_run(directory, steps, **scenario):
    with Recording.create(directory, RunSpec(steps=steps, **scenario)) as recording:
        recording.write(recording.run.advance(steps))
        recording.publish()
    return load_run(directory.path)


@pytest.fixture(scope="module")
def record(finished_run):
    return load_run(str(finished_run.path))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    runpy.run_path(str(FIXTURE_PLUGIN))
    yield extract_archive(1, tmp_path_factory.mktemp("format-1"))
    del gymnasium.registry["FixtureHeater-v0"]


def test_signals_are_the_recorded_ones(record):
    signals = record.read_signals(19_990, 20_010)
    for name in ("step", "td_error", "episode_return"):
        np.testing.assert_array_equal(signals[name], get_reference()[name][19_990:20_010])
    assert signals["regime_name"].tolist() == ["base"] * 10 + ["inverted"] * 10
    assert (len(record.read_signals()), len(record.read_signals(5, 5))) == (record.step, 0)


def test_transitions_follow_gymnasium_dynamics_and_recorded_rewards(record):
    transitions, signals = record.read_transitions(19_000, 21_000), record.read_signals(19_000, 21_000)
    observation_names = [f"observation_{index}" for index in range(4)]
    assert list(transitions) == ["step", *observation_names, "action_0", "reward", "terminated", "truncated"]
    np.testing.assert_array_equal(transitions[["step", "reward"]], signals[["step", "reward"]])
    is_last = transitions["terminated"] | transitions["truncated"]
    np.testing.assert_array_equal(is_last, signals["episode_return"].notna())
    observations, env = get_observations(transitions), gymnasium.make("CartPole-v1").unwrapped
    for index, row in enumerate(transitions[:-1].itertuples()):
        env.reset()
        env.state = observations[index]
        observation, _, terminated, *_ = env.step(row.action_0 if row.step < 20_000 else 1 - row.action_0)
        assert terminated == row.terminated
        if is_last[index]:
            assert np.abs(observations[index + 1]).max() <= 0.05
        else:
            np.testing.assert_allclose(observations[index + 1], observation, atol=1e-5)


def test_transitions_that_start_at_a_checkpoint_or_after_a_reward_shift(record):
    step = list_checkpoint_steps(record.directory)[1]
    expected = record.read_transitions(step - 5, step + 5)[5:].reset_index(drop=True)
    assert record.read_transitions(step, step + 5).equals(expected)
    assert record.read_transitions(200_000, 200_003)["reward"].tolist() == [1, 5, 5]
    assert len(record.read_transitions(7, 7)) == 0


def test_loaded_agent_continues_as_the_run_did(record):
    agent, transitions = record.load_agent(step=10_000), record.read_transitions(10_000, 10_021)
    assert type(agent) is StreamAC
    assert not (transitions["terminated"] | transitions["truncated"]).any()
    observations, signals = get_observations(transitions), record.read_signals(10_000, 10_020)
    for index, expected in signals.iterrows():
        assert agent.act() == transitions["action_0"][index]
        assert agent.compute_values(observations)[index] == pytest.approx(expected["value"], abs=1e-4)
        probabilities = agent.compute_policy(observations)[index]
        assert -probabilities @ np.log(probabilities) == pytest.approx(expected["entropy"], abs=1e-4)
        result = agent.learn(transitions["action_0"][index], 1.0, observations[index + 1], False, False)
        assert result["td_error"] == expected["td_error"]
    assert_same_state(agent.state_dict(), record.load_agent(10_020).state_dict())


def test_loaded_agent_has_the_current_hyperparameters(run_directory):
    record = record_run(run_directory, 100, schedule=[{"at": 50, "command": "set", "critic_kappa": 7}])
    assert pickle.loads(pickle.dumps(record.load_agent())).spec.critic_kappa == 7
    assert record.load_agent(49).spec.critic_kappa == 2


@pytest.mark.parametrize(
    "scenario",
    [
        {"env": "MinAtar/Breakout-v1", "agent": "stream-q"},
        {"env": "Hopper-v5", "agent": "avg"},
        {"actor_network": "own", "critic_network": "own"},
        {"preset": "classic", "memory": "detected"},
    ],
    ids=str,
)
def test_copied_agent_keeps_the_defaults_of_its_environment(scenario):
    run = Run(scenario)
    agent = RunInspector(run).copy_agent()
    for name, value in run.learner.design:
        assert getattr(agent.spec, name) == value or run.spec.get_unsupported_reason(name), name
    assert agent.spec.critic_alpha == run.learner.hyperparameters.critic_alpha
    assert_same_state(agent.state_dict(), run.state_dict())


def test_layer_norms_match_the_state_and_the_signals(record):
    before, after = (record.load_agent(step).state_dict() for step in (10_000, 10_001))
    layers = record.compute_layer_norms(10_000)
    assert layers[["network", "layer"]].agg(".".join, axis=1).tolist() == [
        f"{network}.{index}" for network in ("actor", "critic") for index in range(3)
    ]
    for row in layers.itertuples():

        def flatten_layer(state, part, row=row):
            return np.append(state[f"{part}.{row.layer}.weight"], state[f"{part}.{row.layer}.bias"])

        weights = flatten_layer(before, row.network)
        arrays = weights, flatten_layer(before, f"{row.network}_trace"), flatten_layer(after, row.network) - weights
        assert [row.weight_l2, row.trace_l2, row.update_l2] == pytest.approx([*map(np.linalg.norm, arrays)], rel=1e-4)
        assert row.update_l2 > 0
    assert record.compute_layer_norms()["update_l2"].equals(record.compute_layer_norms(record.step - 1)["update_l2"])


def test_maps_are_the_loaded_agents_on_one_grid(record):
    result = inspect_run(record, InspectionQuery(step=25_000, baseline=20_000, x=3, y=2, action=1))
    assert result.mismatch is None
    observation = np.array([result.fixed_observation])
    observation[0, [3, 2]] = result.x.values[5], result.y.values[31]
    for inspected in (result.current, result.baseline):
        agent, step = record.load_agent(inspected.step), inspected.step
        values, policy = (item.cells[31][5] for item in inspected.maps)
        assert values == pytest.approx(agent.compute_values(observation, episode_step=result.fixed_episode_step)[0])
        assert policy == pytest.approx(agent.compute_policy(observation, episode_step=result.fixed_episode_step)[0, 1])
        visited = get_observations(record.read_transitions(step - 1_000, step))
        np.testing.assert_array_equal(inspected.visited, visited[:, [3, 2]])
        assert [row.step for row in inspected.transitions] == list(range(step - 50, step + 51))


def test_coarse_run_and_fork_give_the_same_tables(record, run_directory, tmp_path):
    coarse = record_run(run_directory, 1_000, seed=3, grain=64)
    assert coarse.read_signals(130, 900).equals(record.read_signals(130, 900))
    assert coarse.read_transitions(130, 900).equals(record.read_transitions(130, 900))
    commands = [{"command": "switch_regime", "regime": "negated_rewards"}]
    with fork(record.directory.path, tmp_path / "fork", step=500, commands=commands) as recording:
        recording.write(recording.run.advance(100))
        recording.publish()
    transitions = load_run(tmp_path / "fork").read_transitions(400)
    assert transitions[:100].equals(record.read_transitions(400, 500))
    assert transitions["reward"][100:].tolist() == [-1] * 100


def test_failed_run_is_inspected_before_its_failure(run_directory):
    schedule = [{"at": 200, "command": "set", "optimizer": "sgd", "critic_alpha": 1e6, "actor_alpha": 1e6}]
    with Recording.create(run_directory, RunSpec(schedule=schedule)) as recording:
        with pytest.raises(RunFailed) as failure:
            recording.run.advance(1_000)
        recording.write(failure.value.block)
        recording.publish()
    record = load_run(run_directory.path)
    assert inspect_run(record, InspectionQuery(baseline=0)).current.step == record.step - 1


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in [*RUNS, "series", "fork"]]
)
def test_every_kind_of_format_1_run_is_inspected(archive, name):
    # The processor that recorded the fixtures may round differently. Each has a checkpoint at step 200.
    record = load_run(archive / "runs" / name, exact=False)
    transitions, signals = record.read_transitions(201, 210), record.read_signals(201, 210)
    np.testing.assert_allclose(transitions["reward"], signals["reward"], rtol=1e-3)
    index = next(index for index in range(1, 9) if np.isnan(signals["episode_return"][index - 1]))
    row, agent = transitions[index : index + 1], record.load_agent(201 + index)
    actions = row.filter(like="action_") if record.spec.agent in ("stream-rac", "avg") else None
    values = agent.compute_values(get_observations(row), actions)[0]
    value = values[row["action_0"].item()] if values.ndim else values
    assert value == pytest.approx(signals["value"][index], rel=1e-3, abs=1e-4)
    result = inspect_run(load_run(archive / "runs" / name), InspectionQuery(baseline=0))
    assert np.isfinite([item.cells for item in result.current.maps]).all()
    assert (len(result.current.maps) == 1) == bool(result.notes) == (record.spec.agent == "stream-td")


@pytest.mark.slow
def test_runs_of_plugin_definitions(tmp_path):
    command = [sys.executable, "-m", "tests.core.store.plugin_record", tmp_path]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_replay_that_differs_from_the_record_is_reported(run_directory):
    record_run(run_directory, 100)
    manifest = json.loads(run_directory.manifest_file.read_text())
    manifest["spec"]["seed"] = 1
    run_directory.manifest_file.write_text(json.dumps(manifest))
    with pytest.raises(NotRestorable, match=r"(?s)cannot be recomputed exactly.*exact=False"):
        load_run(run_directory.path).read_transitions()
    result = inspect_run(load_run(run_directory.path), InspectionQuery())
    assert result.mismatch.startswith("this run cannot be recomputed exactly: at step")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda record: record.read_signals(-1), 'start: expected an integer from 0 to 269,921, not "-1"'),
        (lambda record: record.read_transitions(10, 5), 'stop: expected an integer from 10 to 269,921, not "5"'),
        (lambda record: record.load_agent(1.5), "step: expected an integer"),
        (lambda record: record.load_agent(10**9), "step: expected an integer from 0 to 269,921"),
        (lambda record: inspect_run(record, InspectionQuery(x=4)), "x: expected an index from 0 to 3, not 4"),
        (lambda record: inspect_run(record, InspectionQuery(x=1, y=1)), "y: expected a dimension other than x = 1"),
        (lambda record: load_run(record.directory.path / "missing"), "there is no such directory"),
    ],
)
def test_invalid_input_is_rejected(record, call, message):
    with pytest.raises(InputError, match=message):
        call(record)
