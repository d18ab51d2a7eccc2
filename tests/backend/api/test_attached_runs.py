import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.attachment.scripts import start_script
from tests.servers import Server, wait_until

pytestmark = pytest.mark.slow


def test_script_is_steered_by_a_later_server_and_shown_as_ended_once_killed(tmp_path):
    with start_script(tmp_path / "mine") as script, Server(tmp_path, "--no-demo", command="serve") as server:

        def get_rejection(path="commands", **body):
            response = server.http.post(f"/api/runs/mine/{path}", json=body)
            assert 400 <= response.status_code < 500
            return response.json()["detail"]

        assert server.wait_for_run("mine", "running")["attached"]
        pause_step = server.send_command("mine", "pause")["step"]
        run = server.get_run("mine")
        assert (run["status"], run["step"]) == ("paused", pause_step)
        for _ in range(2):
            assert server.send_command("mine", "count_click", id="once")["step"] == pause_step
        server.send_command("mine", "set", rate=0.25, at=pause_step + 2)
        assert "a bug in the action" in get_rejection(command="raise_error", every=2)
        assert "rate: should be less than or equal to 1" in get_rejection(command="set", rate=2)
        assert 'Did you mean "count_click"' in get_rejection(command="count_clik")
        assert 'no command "stop"' in get_rejection(command="stop")
        assert "has passed" in get_rejection(command="pause", at=0)
        for path in ("forks", "what-if", "diagnoses"):
            assert "is an attached run" in get_rejection(path)
        assert "is an attached run" in server.http.get("/api/runs/mine/scenario").text
        assert server.http.delete("/api/runs/mine").status_code == 409

        # A command is not acknowledged while the script cannot apply it.
        script.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as executor:
            reply = executor.submit(server.send_command, "mine", "advance", steps=5)
            wait_until(lambda: any((tmp_path / "mine/inbox").iterdir()))
            assert not reply.done()
            script.send_signal(signal.SIGCONT)
            assert reply.result()["step"] == pause_step
        server.wait_for_run("mine", "paused", pause_step + 5)

        script.kill()
        assert "has ended" in get_rejection(command="resume")
        run, table = server.get_run("mine"), server.export_table("mine")
        assert (run["status"], run["step"]) == ("finished", pause_step + 5)
        assert table["rate"].tolist() == [0.5] * (pause_step + 2) + [0.25] * 3
        assert table["click_count"].fillna(0).tolist() == [0] * pause_step + [1] * 5
        assert not any((tmp_path / "mine/inbox").iterdir())
        assert server.http.delete("/api/runs/mine").status_code == 204
        assert "Traceback" not in server.read_output()
