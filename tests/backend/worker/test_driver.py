"""Pacing and checkpoints, on a fake clock that advances only when the driver asks to wait."""

import math
import pkgutil
import time
from types import SimpleNamespace

import numpy as np
import pytest

from streamx_backend.worker.driver import RunDriver
from streamx_core import RunSpec
from streamx_core.config.commands import Pause, Resume
from streamx_core.store.checkpoints import iter_checkpoints, list_checkpoint_steps
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps, run_reference


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("streamx_backend.worker.driver.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def drive_for(driver, clock, seconds):
    end = clock.now + seconds
    while clock.now < end:
        clock.now = min(clock.now + driver.run_iteration(), end)


@pytest.mark.parametrize("pace", [0.5, 30, 2_000, 20_000])
def test_a_run_follows_its_pace(tmp_path, clock, pace):
    with Recording.create(RunFolder(tmp_path), RunSpec(pace=pace)) as recording:
        driver = RunDriver(recording)
        drive_for(driver, clock, 5)
        assert recording.run.step == pytest.approx(5 * pace, rel=0.01, abs=1)
        assert driver.speed == pytest.approx(pace, rel=0.05)


def test_a_run_does_not_catch_up_after_a_pause_or_a_long_stall(tmp_path, clock):
    with Recording.create(RunFolder(tmp_path), RunSpec(pace=1_000)) as recording:
        driver = RunDriver(recording)
        drive_for(driver, clock, 1)
        recording.apply(Pause())
        assert driver.run_iteration() == math.inf
        clock.now += 100
        recording.apply(Resume())
        drive_for(driver, clock, 1)
        assert recording.run.step == pytest.approx(2_000, abs=30)
        clock.now += 100
        drive_for(driver, clock, 1)
        assert recording.run.step == pytest.approx(3_250, abs=50)


def test_a_scheduled_pace_applies_from_its_exact_step(tmp_path, clock):
    spec = RunSpec(schedule=[{"at": 5_000, "command": "set_pace", "pace": 1}])
    with Recording.create(RunFolder(tmp_path), spec) as recording:
        drive_for(RunDriver(recording), clock, 2.5)
        assert recording.run.step == 5_003


def test_a_run_pauses_while_the_disk_is_low(tmp_path, clock, monkeypatch):
    disk = SimpleNamespace(free=10**9)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    directory = RunFolder(tmp_path)
    with Recording.create(directory, RunSpec(pace=1_000)) as recording:
        driver = RunDriver(recording)
        drive_for(driver, clock, 1)
        disk.free, step = 199 * 10**6, recording.run.step
        for _ in range(2):
            assert driver.run_iteration() == math.inf
            assert (directory.progress().status, directory.progress().step) == ("paused", step)
            assert directory.progress().paused_for.startswith("only 199 MB")
            recording.apply(Resume())
        disk.free = 10**9
        drive_for(driver, clock, 1)
        assert (directory.progress().status, directory.progress().paused_for) == ("running", None)


def test_a_pause_triggered_by_a_detection_applies_at_its_exact_step(tmp_path, clock):
    schedule = [
        {"at": 5_000, "command": "switch_regime", "regime": "inverted"},
        {"command": "pause", "after": "detection"},
    ]
    with Recording.create(RunFolder(tmp_path), RunSpec(detect_changes=True, schedule=schedule)) as recording:
        drive_for(RunDriver(recording), clock, 1)
        assert 5_000 < recording.run.step == recording.run.events[-1].step < 5_500


def run_at_one_second_per_step(recording, clock, monkeypatch):
    advance = recording.run.advance

    def call_slowly(steps, **options):
        clock.now += steps
        return advance(steps, **options)

    monkeypatch.setattr(recording.run, "advance", call_slowly)
    driver = RunDriver(recording)
    while driver.run_iteration() < math.inf:
        pass


def test_milestones_outlast_thinning_and_serve_forks(tmp_path, clock, monkeypatch):
    monkeypatch.setattr("streamx_core.store.checkpoints.MAX_CHECKPOINTS", 3)
    directory, spec = RunFolder(tmp_path / "long"), RunSpec(steps=200)
    with Recording.create(directory, spec) as recording:
        run_at_one_second_per_step(recording, clock, monkeypatch)
    assert len(list_checkpoint_steps(directory)) == 3
    starts = [checkpoint.position.step for checkpoint in iter_checkpoints(directory, 200)]
    assert -np.diff([*starts, 0]).min() == 15

    with fork(directory.path, tmp_path / "fork", step=50) as recording:
        recording.write(recording.run.advance(150))
    assert next(iter_checkpoints(recording.directory, 49)).position.step == 45
    assert_same_steps(Telemetry(recording.directory).read(0, 200), run_reference(spec, 200))


@pytest.mark.parametrize(
    ("slow_function", "expected_interval"), [("parquet.write_rows", 1), ("recording.save_checkpoint", 2)]
)
def test_a_slow_disk_spaces_checkpoints_out_and_slow_encoding_does_not(
    tmp_path, clock, monkeypatch, slow_function, expected_interval
):
    disk = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        "streamx_core.store.recording.time", SimpleNamespace(monotonic=lambda: disk.now, time=time.time)
    )
    monkeypatch.setattr("streamx_core.store.telemetry.PART_STEPS", 1)
    write = pkgutil.resolve_name(f"streamx_core.store.{slow_function}")

    def call_slowly(*arguments):
        disk.now += 1
        write(*arguments)

    monkeypatch.setattr(f"streamx_core.store.{slow_function}", call_slowly)
    with Recording.create(RunFolder(tmp_path), RunSpec(steps=40)) as recording:
        run_at_one_second_per_step(recording, clock, monkeypatch)
    assert np.diff(list_checkpoint_steps(recording.directory)).max() == expected_interval
