import shutil
import subprocess
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pandas as pd
import pytest

from streamx_core import InputError, StreamAC, attach_run, load_run
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import MEAN
from streamx_core.store.export import export_file
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.telemetry import PART_STEPS, Telemetry
from tests.servers import wait_until


def run_steps(env, count, action=0):
    """Return the observations of `count` steps from a seeded reset."""
    env.reset(seed=0)
    observations = []
    for _ in range(count):
        observation, _, terminated, truncated, _ = env.step(action)
        observations.append(observation)
        if terminated or truncated:
            env.reset()
    return np.array(observations)


@pytest.fixture
def session(tmp_path):
    with closing(attach_run(tmp_path / "run")) as session:
        yield session


def read_table(session):
    session.close()
    return load_run(session.directory).read_signals()


def test_signals_added_in_mid_run_are_missing_before_it(session, tmp_path):
    directory, late_step = RunFolder(session.directory), PART_STEPS + 1_000
    for step in range(late_step):
        session.log_signals(loss=step)
    wait_until(lambda: directory.progress().step == late_step)
    for step in range(late_step, late_step + 1_000):
        session.log_signals(loss=step, **{"late/score": np.float32(2)})
    table = read_table(session)

    assert table["loss"].tolist() == table["step"].tolist() == list(range(late_step + 1_000))
    assert table["late/score"].fillna(0).tolist() == [0] * late_step + [2] * 1_000
    directory = RunFolder(session.directory)
    means = ZoomReader(Telemetry(directory)).read_buckets(0, len(table), 4_096)[:, -2:, MEAN]
    np.testing.assert_allclose(means, table[["loss", "late/score"]].groupby(table["step"] // 4_096).mean())
    export_file(directory, tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet"), table, check_dtype=False)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"loss": "high"}, "loss: expected one number"),
        ({"loss": np.zeros(2)}, "loss: expected one number"),
        ({"step": 1}, "reserved"),
        ({"=cmd": 1}, "a signal name is"),
    ],
)
def test_invalid_signal_is_rejected(session, values, message):
    with pytest.raises(InputError, match=message):
        session.log_signals(**values)
    assert list(read_table(session)) == ["step", "episode", "regime", "regime_name"]


def test_base_regime_is_transparent_and_returns_are_recorded(session):
    observations = run_steps(session.wrap_env(gymnasium.make("CartPole-v1")), 100)
    np.testing.assert_array_equal(observations, run_steps(gymnasium.make("CartPole-v1"), 100))
    table = read_table(session)
    lengths = table.groupby("episode").size()
    assert len(table) == 100
    assert table["episode_return"].dropna().tolist() == lengths.tolist()[: table["episode_return"].count()]
    assert len(lengths) > 5


def test_regimes_change_actions_observations_rewards_and_physics(session):
    env, reference = session.wrap_env(gymnasium.make("CartPole-v1")), gymnasium.make("CartPole-v1")

    def run_in(regime):
        session.apply({"command": "switch_regime", "regime": regime})
        return run_steps(env, 30)

    base = run_steps(reference, 30)
    np.testing.assert_array_equal(run_in("inverted"), run_steps(reference, 30, action=1))
    np.testing.assert_allclose(run_in("sensor_offset"), base + 1, atol=1e-6)
    reference.unwrapped.length, reference.unwrapped.polemass_length = 1.5, 0.15
    np.testing.assert_allclose(run_in("long_pole"), run_steps(reference, 30), atol=1e-6)
    np.testing.assert_array_equal(run_in("big_rewards"), base)
    table = read_table(session)
    assert table["regime_name"][::30].tolist() == ["inverted", "sensor_offset", "long_pole", "big_rewards"]
    assert table["reward"].tolist() == [1] * 90 + [10] * 30


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0", "Hopper-v5"])
def test_every_offered_regime_has_an_effect(session, env_id):
    env = session.wrap_env(gymnasium.make(env_id))
    action = 0 if env_id == "Acrobot-v1" else np.full(env.action_space.shape, 0.5, np.float32)
    base = run_steps(env, 50, action)
    # A constant action hides a delay, and the observations do not show the reward.
    for regime in env.regimes.state.regimes.keys() - {"base", "delayed", "big_rewards", "negated_rewards"}:
        session.apply({"command": "switch_regime", "regime": regime})
        assert not np.array_equal(run_steps(env, 50, action), base), regime
    session.apply({"command": "switch_regime", "regime": "base"})
    np.testing.assert_array_equal(run_steps(env, 50, action), base)


def test_timed_commands_take_effect_at_their_steps(session):
    env, settings, action_steps = session.wrap_env(gymnasium.make("CartPole-v1")), {"rate": 0.5}, []
    session.register_action("mark", lambda: action_steps.append(session.step))
    session.register_parameter("rate", lambda: settings["rate"], lambda value: settings.update(rate=value))
    session.apply({"command": "switch_regime", "regime": "heavy", "at": 10})
    session.apply({"command": "set", "rate": 2, "steps": 3, "after": "switch_regime", "delay": 2})
    session.apply({"command": "mark", "at": 4, "every": 5, "id": "marks"})
    session.apply({"command": "cancel", "target": "marks", "at": 16})
    env.reset(seed=0)
    for _ in range(25):
        if any(env.step(session.step % 2)[2:4]):
            env.reset()
        session.log_signals(**settings)
    table = read_table(session)

    assert action_steps == [4, 9, 14]
    assert table["rate"].tolist() == [0.5] * 12 + [2] * 3 + [0.5] * 10
    assert table["regime_name"].tolist() == ["base"] * 10 + ["heavy"] * 15
    assert [event.step for event in RunFolder(session.directory).read_events()] == [4, 9, 10, 12, 14, 15, 16]


def test_script_continues_if_its_directory_is_removed(session, caplog):
    session.apply({"command": "pause"})
    wait_until(lambda: RunFolder(session.directory).progress().commands)
    shutil.rmtree(session.directory.rename(session.directory.with_name("moved")))
    for step in range(40_000):
        session.log_signals(loss=step)
    assert "can no longer be recorded" in caplog.text
    assert not session.directory.exists()


def test_exception_marks_the_run_as_failed_and_keeps_its_steps(tmp_path):
    def train():
        with attach_run(tmp_path) as session:
            session.log_signals(loss=1)
            raise ZeroDivisionError("in the loop")

    with pytest.raises(ZeroDivisionError):
        train()
    progress = RunFolder(tmp_path).progress()
    assert (progress.status, progress.step) == ("failed", 1)
    assert "in the loop" in progress.error
    with pytest.raises(InputError, match="already holds a run"):
        attach_run(tmp_path)
    for replay in (load_run(tmp_path).load_agent, lambda: fork(tmp_path, tmp_path / "fork")):
        with pytest.raises(InputError, match="is an attached run"):
            replay()


@pytest.mark.slow
def test_tracked_agent_logs_its_signals_and_takes_commands(session):
    env = session.wrap_env(gymnasium.make("CartPole-v1"))
    agent = StreamAC(env.observation_space, env.action_space, 500)
    session.track_agent(agent)
    session.apply({"command": "switch_regime", "regime": "heavy", "at": 5})
    session.apply({"command": "set", "critic_kappa": 20, "at": 20})
    session.apply({"command": "reset", "parts": ["obs_stats"], "at": 30})
    session.apply({"command": "freeze", "parts": ["actor"], "at": 40})
    session.apply({"command": "shrink_perturb", "at": 50})
    agent.begin(env.reset(seed=0)[0])
    td_errors = []
    for _ in range(60):
        action = agent.act()
        observation, reward, terminated, truncated, _ = env.step(action)
        td_errors.append(agent.learn(action, reward, observation, terminated, truncated)["td_error"])
        if terminated or truncated:
            agent.begin(env.reset()[0])
    table = read_table(session)

    assert table["td_error"].tolist() == td_errors
    np.testing.assert_allclose(table["xi_bound"][[19, 20]], [1 / 2, 1 / 20], rtol=1e-4)
    assert table["critic_trace_old_share"].first_valid_index() == 5
    assert table["obs_count"][30] < 3 < table["obs_count"][29]
    assert table["actor_update_l1"][39] > 0 == table["actor_update_l1"][40:].max()
    assert RunFolder(session.directory).read_events()[-1].summary.startswith("shrink_perturb")


@pytest.mark.slow
def test_attaching_imports_no_torch_or_numba_and_wrapping_compiles_nothing(tmp_path):
    code = """
import sys
from streamx_core import attach_run
session = attach_run(sys.argv[1])
session.log_signals(loss=1)
assert not {"torch", "numba", "gymnasium"} & set(sys.modules)
import gymnasium
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    env = session.wrap_env(gymnasium.make("CartPole-v1"))
    session.apply({"command": "switch_regime", "regime": "inverted"})
    env.reset()
    env.step(0)
assert not recorder.buffer and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    progress = RunFolder(tmp_path).progress()
    assert (progress.status, progress.step) == ("finished", 2)
