import io
import re

import pandas as pd
import pytest

from streamx_backend.api.request_bodies import MAX_REQUEST_BYTES
from streamx_core.config.commands import COMMANDS
from tests.assertions import assert_same_steps, run_reference


def test_a_steered_run_equals_a_reference_run_with_the_same_commands(server):
    scenario = {"seed": 5, "steps": 10**9, "pace": 5_000, "name": "by hand"}
    run_id = server.start_run(**scenario)
    server.wait_for_run(run_id, step=100)
    commands = [
        {"command": "switch_regime", "regime": "inverted"},
        {"command": "set_pace"},
        {"command": "reset", "parts": ["actor_trace", "critic_trace"]},
        {"command": "stop"},
    ]
    steps = [server.send_command(run_id, **command)["step"] for command in commands]

    run = server.get_run(run_id)
    assert (run["status"], run["step"], run["steps"]) == ("finished", steps[-1], steps[-1])
    assert (run["name"], run["regime"], run["pace"], run["speed"]) == ("by hand", "inverted", None, 0)
    assert run["environment"]["action_size"] == 2
    table = server.export_table(run_id)
    assert_same_steps(table, run_reference(scenario, steps[-1], zip(steps, commands, strict=True)))
    assert (table["regime_name"] == "base").sum() == steps[0]
    assert_same_steps(pd.read_parquet(server.data / run_id / "telemetry"), table)


def test_pause_advance_schedule_and_extend_take_effect_at_exact_steps(server):
    run_id = server.start_run(steps=1_000, schedule=[{"at": 250, "command": "pause"}])
    assert server.wait_for_run(run_id, "paused")["step"] == 250
    assert server.send_command(run_id, "advance", steps=7) == {"step": 250, "scheduled": False, "evaluation": None}
    assert server.wait_for_run(run_id, "paused", step=251)["step"] == 257
    assert server.send_command(run_id, "switch_regime", regime="noisy", at=600) == {
        "step": 600,
        "scheduled": True,
        "evaluation": None,
    }
    server.send_command(run_id, "resume")
    assert server.wait_for_run(run_id, "finished")["step"] == 1_000
    for _ in range(2):
        assert server.send_command(run_id, "extend", steps=500, id="once") == {
            "step": 1_000,
            "scheduled": False,
            "evaluation": None,
        }
    assert server.wait_for_run(run_id, "finished")["step"] == 1_500

    response = server.http.get(f"/api/runs/{run_id}/export", params={"format": "csv"})
    assert response.headers["content-disposition"] == f'attachment; filename="{run_id}.csv"'
    assert pd.read_csv(io.BytesIO(response.content))["regime_name"].tolist() == ["base"] * 600 + ["noisy"] * 900


def test_runs_are_concurrent_and_listed_newest_first_until_deleted(server):
    first, second = server.start_run(pace=1_000), server.start_run(pace=1_000, seed=1)
    assert [run["id"] for run in server.list_runs()][:2] == [second, first]
    server.wait_for_run(first, "running", step=server.wait_for_run(second, "running", step=50)["step"])

    assert server.http.delete(f"/api/runs/{first}").status_code == 204
    assert server.http.get(f"/api/runs/{first}").status_code == 404
    assert {path.name for path in server.data.iterdir()} == {run["id"] for run in server.list_runs()}
    server.wait_for_run(second, "running", step=server.get_run(second)["step"] + 10)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"env": "CartPol-v1"}', 'env: .*Did you mean "CartPole-v1"'),
        (b'{"env": "this:Zen-v0"}', "no registered environment"),
        (b'{"gama": 0.5}', 'no field "gama". Did you mean "gamma"'),
        (b'{"gamma": NaN}', "^gamma: "),
        (b'{"hidden": [100000]}', r"^hidden\[0\]: .*4096"),
        (b'{"regimes": {"x": {"physics": {"gravty": 2}}}}', "^regimes.x.physics: .*Available: gravity"),
        (b'{"name": "\\ud800"}', "^name: "),
        (b"[]", "expected a table"),
        (b"{", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_scenario_is_explained_and_leaves_nothing(server, body, message):
    before = set(server.data.iterdir())
    response = server.http.post("/api/runs", content=body)
    assert response.status_code == 422
    assert re.search(message, response.json()["detail"])
    assert set(server.data.iterdir()) == before
    assert "Beautiful is better" not in server.read_output()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({"command": "switch_regime", "regime": "invertd"}, 'Did you mean "inverted"'),
        ({"command": "reset", "parts": ["brain"]}, r"parts\[0\]: .*actor_trace"),
        ({"command": "pause", "at": 3}, "step 3 has passed"),
        ({"command": "explode"}, "Available: switch_regime"),
        ({}, '"command" is required'),
    ],
)
def test_a_bad_command_is_explained_and_changes_nothing(server, idle_run, command, message):
    before = server.get_run(idle_run)
    response = server.http.post(f"/api/runs/{idle_run}/commands", json=command)
    assert response.status_code == 422
    assert re.search(message, response.json()["detail"])
    assert server.get_run(idle_run) == before


def test_oversized_requests_and_unknown_formats_are_rejected(server, idle_run):
    response = server.http.post("/api/runs", content=b" " * (MAX_REQUEST_BYTES + 1))
    assert (response.status_code, response.json()) == (413, {"detail": "a request can hold at most 16 MiB"})
    response = server.http.get(f"/api/runs/{idle_run}/export", params={"format": "xlsx"})
    assert response.status_code == 422
    assert response.json() == {"detail": "format: should be 'parquet' or 'csv', not \"xlsx\""}


@pytest.mark.parametrize("run_id", ["nobody", "%2E%2E", "%2E", "%00", "..%2F{data}%2F{run}", "{run}%2F.", "x" * 5_000])
def test_an_id_is_never_a_path(server, idle_run, run_id):
    path = "/api/runs/" + run_id.format(data=server.data.name, run=idle_run)
    for response in (
        server.http.get(path),
        server.http.get(f"{path}/export"),
        server.http.post(f"{path}/commands", json={"command": "resume"}),
        server.http.delete(path),
    ):
        assert response.status_code == 404
        assert response.json()["detail"]


def test_a_plugin_environment_runs_even_though_it_prints(server):
    assert {"CartPole-v1", "Chatty-v0"} <= set(server.http.get("/api/envs").json())
    run_id = server.start_run(env="Chatty-v0", steps=200)
    server.wait_for_run(run_id, "finished")
    assert server.export_table(run_id)["reward"].tolist() == [1] * 200
    assert "a new episode" in server.read_output()


def test_a_broken_environment_fails_its_run_and_keeps_the_history(server):
    run_id = server.start_run(env="Raising-v0")
    assert re.fullmatch("step 300: .*the pole snapped", server.wait_for_run(run_id, "failed")["error"])
    assert server.export_table(run_id)["step"].tolist() == list(range(300))
    response = server.http.post(f"/api/runs/{run_id}/commands", json={"command": "resume"})
    assert response.status_code == 422
    assert "the pole snapped" in response.json()["detail"]


def test_a_damaged_run_is_reported_without_affecting_the_others(server, idle_run):
    (server.data / "broken").mkdir()
    (server.data / "broken" / "run.json").write_text('{"format": 1')
    runs = {run["id"]: run for run in server.list_runs()}
    assert (runs["broken"]["status"], runs[idle_run]["status"]) == ("failed", "paused")
    response = server.http.get("/api/runs/broken")
    assert (response.status_code, response.json()["detail"]) == (409, runs["broken"]["error"])
    assert "run.json is missing or damaged" in runs["broken"]["error"]


def test_the_openapi_document_describes_every_body(server):
    assert "/api/openapi.json" in server.http.get("/api/docs").text
    response = server.http.get("/api/openapi.json")
    referenced = set(re.findall(r'"#/components/schemas/([^"]+)"', response.text))
    assert referenced <= set(response.json()["components"]["schemas"])
    assert referenced >= {"RunSpec", "ErrorResponse", *(model.__name__ for model in COMMANDS.values())}
