"""The inspection route, on a real server."""

import pytest


def get_inspection(server, run_id, **query):
    return server.http.get(f"/api/runs/{run_id}/inspection", params=query)


def test_run_of_a_plugins_environment_is_inspected_and_not_changed(server):
    run_id = server.start_run(env="Chatty-v0", steps=300)
    server.wait_for_run(run_id, "finished")
    table = server.export_table(run_id)
    inspection = get_inspection(server, run_id, step=200, baseline=0, y=0).json()
    assert (inspection["mismatch"], inspection["y"]["dimension"]) == (None, 0)
    assert inspection["x"]["dimension"] != 0
    assert [item["quantity"] for item in inspection["current"]["maps"]] == ["value", "probability"]
    is_last = [row["terminated"] for row in inspection["current"]["transitions"]]
    assert is_last == table["episode_return"][150:251].notna().tolist()
    assert {layer["trace_l2"] for layer in inspection["baseline"]["layers"]} == {0}
    assert server.export_table(run_id).equals(table)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"step": 101}, 'step: expected an integer from 0 to 100, not "101"'),
        ({"baseline": 101}, "baseline: expected an integer from 0 to 100"),
        ({"step": -1}, "step: "),
        ({"action": 2}, "action: expected an index from 0 to 1, not 2"),
        ({"size": 9}, "size"),
    ],
)
def test_invalid_query_is_rejected(server, idle_run, query, message):
    response = get_inspection(server, idle_run, **query)
    assert (response.status_code, message in response.json()["detail"]) == (422, True), response.text


def test_unknown_run_is_not_found(server):
    assert get_inspection(server, "missing").status_code == 404
