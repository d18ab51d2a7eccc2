"""A run with very many events, through the command line and the websocket."""

import json

import pytest
import tomli_w

from streamx_core.store.folder import RunFolder
from tests.backend.command_line import run_streamx
from tests.backend.viewer import Viewer


def build_schedule(parts):
    resets = [{"command": "reset", "parts": [part], "after": "switch_regime", "repeat": True} for part in parts]
    return [*resets, {"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 2}]


@pytest.mark.parametrize(("steps", "skipped"), [(4_000, False), (30_000, True)])
def test_a_viewer_gets_the_newest_events_in_small_messages(server, steps, skipped):
    run_id = server.start_run(steps=steps, schedule=build_schedule(["actor_trace"]))
    server.wait_for_run(run_id, "finished")
    stored = [json.loads(line) for line in (server.data / run_id / "events.jsonl").read_text().splitlines()]
    with Viewer(server, run_id) as viewer:
        messages = [viewer.receive_until("events")]
        while viewer.events[-1] != stored[-1]:
            messages.append(viewer.receive_until("events"))
    assert [message["skipped"] for message in messages] == [skipped] + [False] * (len(messages) - 1)
    assert max(len(json.dumps(message)) for message in messages) < 400_000
    assert viewer.events == stored[-len(viewer.events) :]
    assert (len(viewer.events) < len(stored)) == skipped


@pytest.mark.slow
def test_a_run_with_half_a_million_events_finishes(tmp_path):
    schedule = build_schedule(["actor_trace", "critic_trace", "obs_stats", "reward_stats"])
    (tmp_path / "busy.toml").write_text(tomli_w.dumps({"steps": 201_000, "schedule": schedule}))
    assert "Finished at step 201,000" in run_streamx("train", tmp_path / "busy.toml", "--out", tmp_path / "run")
    directory = RunFolder(tmp_path / "run")
    assert directory.events_file.read_bytes().count(b"\n") > 500_000
    assert max(path.stat().st_size for path in directory.checkpoints_dir.iterdir()) < 100_000
