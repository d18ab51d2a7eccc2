import signal
import sys

import psutil
import pytest

from streamx_backend.supervision.run_supervisor import MAX_CRASHES
from tests.assertions import assert_same_steps, run_reference
from tests.backend.command_line import PLUGIN, run_streamx
from tests.backend.viewer import Viewer
from tests.servers import find_free_port, is_alive, wait_until

INVERT = {"command": "switch_regime", "regime": "inverted"}
RESET = {"command": "reset", "parts": ["critic_trace"]}


def assert_matches_reference(server, run_id, scenario, commands):
    steps = server.send_command(run_id, "stop")["step"]
    assert_same_steps(server.export_table(run_id), run_reference(scenario, steps, commands))


def test_a_killed_worker_is_replaced_and_its_viewer_stays_connected(server):
    scenario = {"pace": 100_000, "steps": 10**9, "seed": 2}
    run_id = server.start_run(**scenario)
    with Viewer(server, run_id) as viewer:
        server.wait_for_run(run_id, step=10_000)
        commands = [(server.send_command(run_id, **INVERT)["step"], INVERT)]
        server.find_worker(run_id).kill()
        commands.append((server.send_command(run_id, **RESET)["step"], RESET))
        server.find_worker(run_id).kill()
        target_step = server.get_run(run_id)["step"] + 20_000
        viewer.receive_until("frame", lambda header: header["step"] > target_step)
    assert [event["step"] for event in viewer.events] == [step for step, _ in commands]
    steps = [header["step"] for header in viewer.headers]
    assert steps == sorted(steps)
    assert_matches_reference(server, run_id, scenario, commands)


def test_a_run_that_crashes_repeatedly_is_not_restarted(server):
    run_id = server.start_run(env="Crashing-v0", schedule=[{"at": 299, "command": "set_pace", "pace": 1}])
    assert "the worker process was ended by signal 9" in server.wait_for_run(run_id, "failed")["error"]
    assert server.read_output().count(f"Resuming run {run_id}") >= MAX_CRASHES - 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a process that is already running")
def test_a_write_error_is_reported_and_the_run_can_be_resumed(server):
    scenario = {"steps": 100_000, "schedule": [{"at": 10, "command": "pause"}]}
    run_id = server.start_run(**scenario)
    server.wait_for_run(run_id, "paused")
    server.find_worker(run_id).rlimit(psutil.RLIMIT_FSIZE, (5 * 2**20, 5 * 2**20))
    server.send_command(run_id, "resume")
    assert "could not be written: File too large" in server.wait_for_run(run_id, "failed")["error"]
    server.send_command(run_id, "resume")
    server.wait_for_run(run_id, "finished")
    assert_same_steps(server.export_table(run_id), run_reference(scenario, 100_000))


def test_a_finished_run_releases_its_worker_and_can_still_be_extended(server):
    run_id = server.start_run(steps=1_000)
    server.wait_for_run(run_id, "finished")
    wait_until(lambda: server.find_worker(run_id) is None)
    assert server.send_command(run_id, "extend", steps=234)["step"] == 1_000
    server.wait_for_run(run_id, "finished")
    assert_same_steps(server.export_table(run_id), run_reference({}, 1_234))


def test_the_command_line_cannot_write_a_run_that_the_server_is_writing(server, idle_run):
    assert "being written by another process" in run_streamx("resume", server.data / idle_run, status=2)


def test_runs_outlive_a_killed_backend(start_server):
    server = start_server("--no-demo", command="serve")
    scenario = {"pace": 50_000, "steps": 10**9}
    running, paused = server.start_run(**scenario), server.start_run(schedule=[{"at": 70, "command": "pause"}])
    server.wait_for_run(paused, "paused")
    commands = [(server.send_command(running, **INVERT)["step"], INVERT)]

    orphans = server.stop(signal.SIGKILL)
    server.start()
    wait_until(lambda: not any(map(is_alive, orphans)), "the old workers to exit")
    commands.append((server.send_command(running, **RESET)["step"], RESET))

    # Simulates a killed container: no process gets to save anything.
    children = server.list_children()
    for process in children:
        process.suspend()
    server.stop(signal.SIGKILL)
    for process in children:
        process.kill()
    server.start()
    assert {run["id"]: run["status"] for run in server.list_runs()} == {running: "running", paused: "paused"}
    server.wait_for_run(running, step=server.get_run(running)["step"] + 1_000)
    assert_matches_reference(server, running, scenario, commands)
    assert server.send_command(paused, "advance")["step"] == 70


def test_runs_beyond_the_limit_are_rejected_unless_one_is_paused(start_server):
    server = start_server("--max-runs", 1, command="serve")
    (demo,) = (run["id"] for run in server.list_runs())
    response = server.http.post("/api/runs", json={})
    assert response.status_code == 429
    assert "--max-runs" in response.json()["detail"]

    paused_at = server.send_command(demo, "pause")["step"]
    server.wait_for_run(server.start_run(steps=10), "finished")
    assert server.send_command(demo, "resume")["step"] == paused_at
    server.wait_for_run(demo, "running", step=paused_at + 1)


@pytest.mark.slow
def test_up_serves_one_live_run_across_restarts_and_leaves_no_process(start_server):
    server = start_server()
    (run,) = server.list_runs()
    assert (run["env"], run["status"], run["pace"]) == ("CartPole-v1", "running", 2_000)
    wait_until(lambda: f"http://localhost:{server.port}" in server.read_output())
    with Viewer(server, run["id"]) as viewer:
        step = viewer.receive_until("frame", lambda header: header["count"])["step"]
    lingering = server.stop(signal.SIGTERM)
    wait_until(lambda: not any(map(is_alive, lingering)), "the other processes to exit")
    assert server.process.returncode == 0

    server.start()
    assert [listed["id"] for listed in server.list_runs()] == [run["id"]]
    server.wait_for_run(run["id"], "running", step=step + 100)

    server.send_command(run["id"], "pause")
    server.stop()
    server.start()
    assert [(listed["id"], listed["status"]) for listed in server.list_runs()] == [(run["id"], "paused")]

    orphans = server.stop(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, orphans)), "the other processes to exit")
    assert "Traceback" not in server.read_output()


@pytest.mark.slow
def test_a_server_does_not_start_with_a_bad_plugin_or_scenario(tmp_path):
    (tmp_path / "mine.py").write_text("import math\nraise ValueError(math.pi)\n")
    (tmp_path / "bad.toml").write_text('env = "Pendulum-v9"')
    output = run_streamx("serve", "--port", find_free_port(), "--plugin", "mine", status=2, cwd=tmp_path)
    assert "error: --plugin mine: ValueError: 3.14159" in output
    assert "mine.py, line 2" in output
    assert 'Did you mean "Pendulum-v1"' in run_streamx(
        "up", "bad.toml", "--port", find_free_port(), status=2, cwd=tmp_path
    )


@pytest.mark.slow
def test_a_compilation_is_announced_once_and_commands_wait_for_it(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty cache"))
    server = start_server(command="serve")
    (run,) = wait_until(lambda: [run for run in server.list_runs() if run["compiling"]])
    assert server.send_command(run["id"], **INVERT)["step"] == 0
    assert not server.get_run(run["id"])["compiling"]
    server.wait_for_run(server.start_run(steps=10, gamma=0.9), "finished")
    assert server.read_output().count("Compiling the engine") == 1


@pytest.mark.slow
def test_a_hung_environment_fails_its_run_which_can_be_forked_from_before(start_server, monkeypatch):
    monkeypatch.setenv("STREAMX_HANG_SECONDS", "3")
    server = start_server("--no-demo", "--plugin", PLUGIN, command="serve")
    slow, run_id = server.start_run(pace=0.1, steps=100), server.start_run(env="Hanging-v0")
    assert (
        "step 300: the environment failed: TimeoutError: timed out after"
        in server.wait_for_run(run_id, "failed")["error"]
    )
    assert len(server.export_table(run_id)) == 300
    server.wait_for_run(server.fork_run(run_id, step=200, steps=50)["id"], "finished")
    assert server.get_run(slow)["status"] == "running"
    assert all(1_000 < run["disk_bytes"] < 10**7 for run in server.list_runs())
