"""Checkpoints and memory do not grow with a run's past commands and events."""

import pytest

from streamx_core import InputError, Run, RunSpec
from streamx_core.config.commands import parse_command
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.replay import rebuild
from tests.core.store.reference_run import simulate_crash

MANY_EVENTS_SPEC = RunSpec(
    steps=6_000,
    schedule=[
        {"command": "reset", "parts": ["actor_trace"], "after": "switch_regime", "delay": 1, "repeat": True},
        {"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 2},
    ],
)


def test_checkpoints_keep_their_size_and_no_event_is_lost(run_directory, tmp_path):
    reference = Run(MANY_EVENTS_SPEC)
    with simulate_crash(Recording.create(run_directory, MANY_EVENTS_SPEC)) as recording:
        for number in range(60):
            command = parse_command({"command": "set", "critic_kappa": 2 + number % 2, "id": f"set-{number}"})
            recording.apply(command)
            recording.write(recording.run.advance(100))
            recording.publish()
            assert recording.run.unstored_events == []
            if number % 10 == 0:
                recording.save_checkpoint()
                recording._background.wait()
            reference.apply(command)
            reference.advance(100)
        assert recording.run.events == reference.events
    # The last is smaller, since more of its arrays happen to be zero.
    sizes = [path.stat().st_size for path in sorted(run_directory.checkpoints_dir.iterdir())][:-1]
    assert len(sizes) == 6
    assert max(sizes) - min(sizes) < 100

    with Recording.resume(run_directory) as recording:
        assert recording.run.events == run_directory.read_events() == reference.events
        assert recording.run.scenario() == reference.scenario()
        assert recording.apply(parse_command({"command": "set", "critic_kappa": 3, "id": "set-7"})).step == 700
        with pytest.raises(InputError, match="was used for another command"):
            recording.apply(parse_command({"command": "pause", "id": "set-7"}))
    with fork(run_directory.path, tmp_path / "fork", step=4_444) as recording:
        assert recording.directory.read_events() == [event for event in reference.events if event.step <= 4_444]
    assert Run.restore(MANY_EVENTS_SPEC, rebuild(run_directory, 6_000).snapshot()).events == reference.events


def test_lost_events_are_recomputed_from_the_seed(run_copy, caplog):
    events = run_copy.read_events()
    run_copy.events_file.unlink()
    with Recording.resume(run_copy):
        assert run_copy.read_events() == events
    assert "steps from the seed, because events.jsonl has lost events" in caplog.text


def test_pages_of_events_cover_the_file_once(run_directory):
    with Recording.create(run_directory, MANY_EVENTS_SPEC) as recording:
        recording.write(recording.run.advance(6_000))
    events, size = run_directory.read_events(), run_directory.progress().event_bytes
    first_page, end = run_directory.read_event_page(0, size)
    assert 0 < len(first_page) < len(events)
    assert first_page + list(run_directory.iter_events(end, size)) == events
    assert list(run_directory.iter_events(end + 1, size)) == events[len(first_page) + 1 :]
    assert list(run_directory.iter_events(0, end + 1)) == first_page
