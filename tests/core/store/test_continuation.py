"""Resuming and forking a run whose steps this machine does not recompute exactly."""

import json
import os
import shutil
import signal
import time
import weakref
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from streamx_core import InputError, NotRestorable, Run, RunSpec
from streamx_core.config.commands import parse_command
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.replay import rebuild
from streamx_core.store.samples import Samples
from streamx_core.store.scenario import format_run_scenario
from streamx_core.store.schemas import Continuation
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps
from tests.backend.command_line import run_streamx
from tests.core.store.reference_run import simulate_crash

CYCLE = {"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 700}


class VersionedEnv(CartPoleEnv):
    """Simulates an environment whose package is upgraded, or that hangs."""

    reward_offset = sleep_seconds = 0

    def step(self, action):
        time.sleep(self.sleep_seconds)
        observation, reward, *rest = super().step(action)
        return observation, reward + self.reward_offset, *rest


@pytest.fixture
def env_id():
    gymnasium.register("Versioned-v0", VersionedEnv, max_episode_steps=500)
    yield "Versioned-v0"
    del gymnasium.registry["Versioned-v0"]


def record_blocks(recording, stop, *, perturb=False):
    """Record up to `stop`, with a checkpoint every 2,000 steps. `perturb` simulates another processor's rounding."""
    run = recording.run
    while run.step < stop:
        if perturb:
            run._agent.critic.network.weights *= np.float32(1 + 1e-6)
            run._agent.is_forward_stale = True
        recording.write(run.advance(min(500, stop - run.step)))
        recording.publish()
        if run.step % 2_000 == 0:
            recording.save_checkpoint()
            recording._background.wait()


def record_killed_run(run_directory, *, perturb=True, **scenario):
    with simulate_crash(
        Recording.create(run_directory, RunSpec(steps=8_000, schedule=[CYCLE], **scenario))
    ) as recording:
        record_blocks(recording, 4_500, perturb=perturb)
        recording.apply(parse_command({"command": "evaluate", "episodes": 2, "id": "evaluation"}))
        record_blocks(recording, 5_000, perturb=perturb)


def read_history(run_directory, stop):
    progress = run_directory.progress()
    samples = Samples(run_directory, progress.sample_sizes).read(0, progress.samples)
    samples = {name: values[samples["step"] < stop] for name, values in samples.items()}
    return (
        Telemetry(run_directory).read(0, stop),
        samples,
        [event for event in run_directory.read_events() if event.step < stop],
    )


def get_inexact_events(run_directory):
    return [event.command for event in run_directory.read_events() if event.command.command == "inexact_continuation"]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_killed_run_resumes_and_keeps_its_history(run_directory, tmp_path, compiled, env_id, monkeypatch):
    record_killed_run(run_directory, **({} if compiled else {"env": env_id, "perturb": False}))
    monkeypatch.setattr(VersionedEnv, "reward_offset", 0.5)
    history = read_history(run_directory, 5_000)
    with Recording.resume(run_directory) as recording:
        assert recording.run.step == 5_000
        with pytest.raises(NotRestorable, match="continued inexactly at step 5,000"):
            recording.run.scenario()
        record_blocks(recording, 8_000)
    np.testing.assert_equal(read_history(run_directory, 5_000), history)
    assert (run_directory.progress().status, run_directory.progress().exact_until) == ("finished", 5_000)
    assert [(event.exact_until, event.checkpoint_step) for event in get_inexact_events(run_directory)] == [
        (5_000, 4_000)
    ]
    switches = [event.step for event in run_directory.read_events() if event.command.command == "switch_regime"]
    assert switches == list(range(0, 8_000, 700))
    assert format_run_scenario(run_directory).startswith("# This reproduces only the steps before 5,000")

    # This machine computed the later steps, so they fork and resume exactly.
    for step in (5_000, 5_100, 7_999):
        with fork(run_directory.path, tmp_path / f"fork-{step}", step=step) as recording:
            record_blocks(recording, 8_000)
        assert_same_steps(Telemetry(recording.directory).read(0, 8_000), Telemetry(run_directory).read(0, 8_000))
        assert recording.directory.read_events() == run_directory.read_events()
    with Recording.resume(run_directory):
        assert len(get_inexact_events(run_directory)) == 1


@pytest.mark.parametrize(("step", "checkpoint_step"), [(300, 0), (2_000, 2_000), (4_700, 4_000), (5_000, 4_000)])
def test_two_inexact_forks_start_from_the_same_state(run_directory, tmp_path, step, checkpoint_step):
    record_killed_run(run_directory)
    with pytest.raises(NotRestorable, match="cannot be recomputed exactly"):
        rebuild(run_directory, 4_700)
    for name in ("first", "second"):
        with fork(run_directory.path, tmp_path / name, step=step, steps=600) as recording:
            record_blocks(recording, step + 600)
    first, second = RunFolder(tmp_path / "first"), RunFolder(tmp_path / "second")
    np.testing.assert_equal(read_history(first, step), read_history(run_directory, step))
    np.testing.assert_equal(read_history(first, step + 600), read_history(second, step + 600))
    assert [(event.exact_until, event.checkpoint_step) for event in get_inexact_events(first)] == [
        (step, checkpoint_step)
    ]
    assert (first.progress().exact_until, run_directory.progress().exact_until) == (step, None)


def test_a_coarse_run_keeps_its_complete_rows(run_directory, tmp_path):
    record_killed_run(run_directory, grain=64)
    run_streamx("export", run_directory.path, tmp_path / "before.parquet")
    with Recording.resume(run_directory) as recording:
        record_blocks(recording, 8_000)
    before = pd.read_parquet(tmp_path / "before.parquet").drop(columns="regime_name")[:-1]
    after = pd.read_parquet(run_directory.telemetry_dir)
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert (after["steps"].sum(), run_directory.progress().exact_until) == (8_000, 5_000)


@pytest.mark.parametrize("perturb", [False, True])
def test_extending_a_finished_run_records_what_changed(run_directory, perturb):
    with Recording.create(run_directory, RunSpec(steps=3_000)) as recording:
        record_blocks(recording, 3_000, perturb=perturb)
    manifest = json.loads(run_directory.manifest_file.read_text())
    manifest["versions"]["numpy"] = "1.0"
    run_directory.manifest_file.write_text(json.dumps(manifest))
    for _ in range(2):
        with Recording.resume(RunFolder(run_directory.path)):
            pass
    (entry,) = run_directory.read_log()
    assert isinstance(entry, Continuation)
    assert (entry.step, entry.versions["numpy"]) == (3_000, np.__version__)
    assert [event.cause for event in get_inexact_events(run_directory)] == [
        f"numpy was 1.0 and is {np.__version__}"
    ] * perturb


@pytest.mark.slow
def test_a_run_from_another_processor_extends_and_forks(tmp_path):
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    run_streamx("train", "--steps", 2_000, "--hidden", 32, 32, "--out", tmp_path / "run", env=environment)
    output = run_streamx("fork", tmp_path / "run", "--at", 1_500, "--steps", 100, "--out", tmp_path / "fork")
    assert "Exact only before step 1,500: it was continued inexactly, as processor was generic" in output
    assert "Exact only before step 2,000" in run_streamx("resume", tmp_path / "run", "--steps", 2_500)


def test_a_replay_that_hangs_is_interrupted(run_directory, tmp_path, env_id, monkeypatch):
    record_killed_run(run_directory, env=env_id, perturb=False)
    monkeypatch.setenv("STREAMX_HANG_SECONDS", "1")
    monkeypatch.setattr(VersionedEnv, "sleep_seconds", 600)
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(TimeoutError, match="timed out after 1 s"):
        Recording.resume(run_directory)
    shutil.rmtree(run_directory.checkpoints_dir)
    with pytest.raises(TimeoutError, match="timed out after 1 s"):
        fork(run_directory.path, tmp_path / "fork")
    assert signal.getsignal(signal.SIGALRM) == handler
    assert (run_directory.progress().step, (tmp_path / "fork").exists()) == (5_000, False)


def test_replays_respect_the_disk_floor(run_directory, tmp_path, monkeypatch):
    record_killed_run(run_directory, perturb=False)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**6))
        for start in (lambda: Recording.resume(run_directory), lambda: fork(run_directory.path, tmp_path / "fork")):
            with pytest.raises(InputError, match="only 1 MB of the disk is free"):
                start()
    with Recording.resume(run_directory) as recording:
        assert (recording.run.step, recording.inexact) == (5_000, None)


def test_resuming_holds_one_run_at_a_time(run_directory, monkeypatch):
    record_killed_run(run_directory, perturb=False)
    allocate, live_runs, live_counts = Run.allocate, weakref.WeakSet(), []

    def count_and_allocate(spec):
        live_counts.append(len(live_runs))
        live_runs.add(run := allocate(spec))
        return run

    monkeypatch.setattr(Run, "allocate", count_and_allocate)
    with Recording.resume(run_directory):
        assert live_counts == [0, 0]
