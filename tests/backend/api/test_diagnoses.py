"""Diagnoses through the API and the command line."""

import json

import pandas as pd
import pytest

from streamx_core import diagnose_run
from tests.backend.command_line import PLUGIN, run_streamx
from tests.servers import is_alive, wait_until

RESET = {"command": "reset", "parts": ["actor"]}
SWITCH = {"command": "switch_regime", "regime": "inverted", "at": 3_000}
ENDLESS = {"horizon": 20_000, "replicas": 1_000}
COMMAND_PLUGIN = """
from streamx_core import register_command

@register_command("scale_head")
def scale_head(state, rng, *, factor: float = 0.5):
    state["actor.2.weight"] *= factor

@register_command("fill_head")
def fill_head(state, rng, *, value: float):
    state["actor.2.weight"][...] = value

@register_command("raise_error")
def raise_error(state, rng):
    state["missing"] *= 2
"""


def wait_for_diagnosis(server, run_id, diagnosis_id, condition=lambda diagnosis: diagnosis["status"] != "running"):
    def get_if_ready():
        diagnosis = server.http.get(f"/api/runs/{run_id}/diagnoses/{diagnosis_id}").json()
        return diagnosis if condition(diagnosis) else None

    return wait_until(get_if_ready, "the diagnosis")


def test_api_command_line_and_python_give_the_same_table_for_a_past_step(server, tmp_path):
    run_id = server.start_run(steps=5_000, schedule=[SWITCH])
    server.wait_for_run(run_id, "finished")
    path, directory, out = f"/api/runs/{run_id}/diagnoses", server.data / run_id, tmp_path / "table.parquet"
    record = {file: file.read_bytes() for file in directory.glob("*.jsonl")}
    started = server.post(path, step=3_100, horizon=500, replicas=4)
    diagnosis = wait_for_diagnosis(server, run_id, started["id"])
    output = run_streamx("diagnose", directory, "--at", 3_100, "--horizon", 500, "--replicas", 4, "--out", out)

    expected = diagnose_run(directory, 500, replicas=4, step=3_100)
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)
    assert [row["effect"] for row in diagnosis["rows"]] == expected["effect"].tolist()
    assert "restore actor from base" in output
    assert diagnosis["answer"] in output
    assert [summary["status"] for summary in server.http.get(path).json()] == ["finished", "finished"]
    assert {file: file.read_bytes() for file in record} == record
    assert server.http.delete(f"{path}/{started['id']}").status_code == 204
    assert server.http.get(f"{path}/{started['id']}").status_code == 404


def test_active_diagnoses_are_limited_and_end_when_cancelled_or_when_the_run_is_deleted(server):
    run_id = server.start_run(steps=1_000)
    server.wait_for_run(run_id, "finished")
    path, children = f"/api/runs/{run_id}/diagnoses", set(server.list_children())
    first, _ = server.post(path, **ENDLESS), server.post(path, **ENDLESS)
    workers = set(server.list_children()) - children
    assert len(workers) == 2
    assert server.http.post(path, json={}).status_code == 429

    wait_for_diagnosis(server, run_id, first["id"], lambda diagnosis: diagnosis["rows"])
    cancelled = server.post(f"{path}/{first['id']}/cancel")
    assert (cancelled["status"], cancelled["answer"]) == ("cancelled", None)
    assert {row["verdict"] for row in cancelled["rows"]} == {"inconclusive"}
    server.http.delete(f"/api/runs/{run_id}").raise_for_status()
    wait_until(lambda: not any(map(is_alive, workers)), "the workers to exit")
    assert not (server.data / run_id).exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"step": 101}, "up to step 100"),
        ({"horizon": 10**9}, "horizon"),
        ({"candidates": [RESET] * 65}, "candidates"),
    ],
)
def test_invalid_request_is_rejected_and_not_stored(server, idle_run, body, message):
    response = server.http.post(f"/api/runs/{idle_run}/diagnoses", json=body)
    assert (response.status_code, message in response.json()["detail"]) == (422, True)
    assert server.http.get(f"/api/runs/{idle_run}/diagnoses").json() == []


@pytest.mark.slow
def test_plugin_environment_is_diagnosed_in_worker_processes_and_a_crash_is_reported(server):
    request = {"horizon": 400, "replicas": 3, "candidates": [RESET], "built_in": False}
    outcomes = {}
    for env in ("Chatty-v0", "Raising-v0", "Crashing-v0"):
        run_id = server.start_run(env=env, steps=5)
        server.wait_for_run(run_id, "finished")
        outcomes[env] = wait_for_diagnosis(
            server, run_id, server.post(f"/api/runs/{run_id}/diagnoses", **request)["id"]
        )
        if env == "Chatty-v0":
            flags = ("--horizon", 400, "--replicas", 3, "--candidate", json.dumps(RESET), "--no-built-in")
            output = run_streamx("diagnose", server.data / run_id, *flags, "--plugin", PLUGIN)
    assert outcomes["Chatty-v0"]["answer"] in output
    assert "3 of 3 replicas diverged or failed" in outcomes["Raising-v0"]["notes"][0]
    assert "crashed with signal 9" in outcomes["Crashing-v0"]["error"]


@pytest.mark.slow
def test_plugin_commands_are_candidates_and_the_result_outlives_the_plugin(server, tmp_path):
    plugin = tmp_path / "head_commands.py"
    plugin.write_text(COMMAND_PLUGIN)
    run_id = server.start_run(steps=2_000)
    server.wait_for_run(run_id, "finished")
    flags = ("--horizon", 500, "--replicas", 2, "--candidate", '{"command": "fill_head", "value": 0}')
    run_streamx("diagnose", server.data / run_id, *flags, "--plugin", plugin)
    (summary,) = server.http.get(f"/api/runs/{run_id}/diagnoses").json()
    interventions = [row["intervention"] for row in wait_for_diagnosis(server, run_id, summary["id"])["rows"]]
    assert {"scale_head", "fill_head value = 0"} <= set(interventions)
    assert not {"fill_head", "raise_error"} & set(interventions)
