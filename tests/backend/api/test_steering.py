import pandas as pd
import pytest

from tests.assertions import assert_same_steps, run_reference
from tests.backend.command_line import run_streamx
from tests.backend.viewer import Viewer

LIVE_COMMANDS = [
    {"command": "save", "name": "early"},
    {"command": "set", "gamma": 0.9, "steps": 3_000},
    {"command": "reset", "parts": ["actor_trace"], "after": "switch_regime", "delay": 3, "repeat": True, "id": "rule"},
    {"command": "switch_regime", "regime": "big_rewards", "over": 2_000, "id": "drift"},
    {"command": "switch_regime", "regime": "big_rewards", "over": 2_000, "id": "drift"},
    {"command": "freeze", "parts": ["obs_stats"], "after": "drift", "delay": 500_000},
    {"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 700},
    {"command": "restore", "name": "early", "parts": ["critic"]},
    {"command": "evaluate", "episodes": 2},
    {"command": "cancel", "target": "rule"},
]


@pytest.mark.slow
def test_a_steered_run_survives_kills_and_is_reproduced_by_its_forks_and_its_scenario(server, tmp_path):
    run_id = server.start_run(pace=20_000, steps=10**9, seed=4)
    for index, command in enumerate(LIVE_COMMANDS):
        server.wait_for_run(run_id, step=server.get_run(run_id)["step"] + 400)
        server.send_command(run_id, **command)
        if index % 3 == 0:
            server.find_worker(run_id).kill()
    server.wait_for_run(run_id, step=server.get_run(run_id)["step"] + 4_000)
    steps = server.send_command(run_id, "stop")["step"]

    logged = pd.read_json(server.data / run_id / "commands.jsonl", lines=True)["step"]
    expected = run_reference({"seed": 4}, steps, zip(logged, LIVE_COMMANDS, strict=False))
    assert_same_steps(server.export_table(run_id), expected)

    step = int(logged[3]) + 1
    fork_id = server.fork_run(run_id, step=step, steps=steps - step, pace=5_000)["id"]
    server.wait_for_run(fork_id, step=step + 100)
    server.find_worker(fork_id).kill()
    server.send_command(fork_id, "set_pace")
    server.wait_for_run(fork_id, "finished")
    assert_same_steps(server.export_table(fork_id), expected)

    for source in (run_id, fork_id):
        response = server.http.get(f"/api/runs/{source}/scenario")
        assert response.headers["content-disposition"] == f'attachment; filename="{source}.toml"'
        (tmp_path / "scenario.toml").write_text(response.text)
        run_streamx("train", tmp_path / "scenario.toml", "--out", tmp_path / source)
        assert_same_steps(pd.read_parquet(tmp_path / source / "telemetry"), expected)


def test_viewers_receive_the_learner_state_and_evaluations(server):
    run_id = server.start_run(schedule=[{"at": 100, "command": "pause"}])
    server.wait_for_run(run_id, "paused")
    evaluation = server.send_command(run_id, "evaluate", regime="inverted", episodes=3)["evaluation"]
    assert (evaluation["regime"], len(evaluation["returns"])) == ("inverted", 3)
    with Viewer(server, run_id) as viewer:
        assert viewer.receive_until("events")["learner"]["frozen"] == []
        assert viewer.events[-1]["evaluation"] == evaluation
        viewer.send(command="evaluate", episodes=2, id="e")
        assert len(viewer.receive_until("reply")["evaluation"]["returns"]) == 2
        viewer.send(command="freeze", parts=["actor"])
        viewer.send(command="save", name="here")
        learner = viewer.receive_until("events", lambda message: message["learner"]["saved"])["learner"]
    assert (learner["frozen"], learner["saved"]) == (["actor"], {"here": 100})
