"""Schemathesis on the real server: every operation, with data that fits its schema and data that does not."""

import pytest
import schemathesis
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.core.experiments.small import RESET, SMALL
from tests.properties.mutations import deterministic_settings
from tests.servers import TIMEOUT_SECONDS, wait_until

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
CSV = b"y\n" + b"".join(b"%d\n" % (row % 7) for row in range(100))
EXPERIMENT = {"text": tomli_w.dumps(SMALL)}
DIAGNOSIS = {"horizon": 100, "replicas": 2, "candidates": [[RESET]], "built_in": False}


@pytest.fixture(scope="module")
def operations(server):
    """Every operation in the OpenAPI document, by a label such as "GET /api/runs"."""
    schema = schemathesis.openapi.from_dict(server.http.get("/api/openapi.json").json())
    return {result.ok().label: result.ok() for result in schema.get_all_operations()}


@pytest.fixture(scope="module")
def ids(server):
    """The ids of a paced run and a finished experiment, by path parameter."""
    run_id, experiment_id = server.start_run(pace=100), server.post("/api/experiments", **EXPERIMENT)["id"]
    server.wait_for_run(run_id, step=1)
    wait_until(lambda: server.http.get(f"/api/experiments/{experiment_id}").json()["status"] in ("finished", "failed"))
    return {"run_id": run_id, "experiment_id": experiment_id, "diagnosis_id": create_diagnosis(server, run_id)}


def create_diagnosis(server, run_id):
    """Return the id of a new diagnosis, once it has ended."""
    path = f"/api/runs/{run_id}/diagnoses"
    diagnosis_id = server.post(path, **DIAGNOSIS)["id"]
    wait_until(lambda: server.http.get(f"{path}/{diagnosis_id}").json()["status"] != "running")
    return diagnosis_id


def send_case(server, case):
    """Send `case`, assert that the response is as documented, and return its status."""
    response = case.call(base_url=server.url, timeout=TIMEOUT_SECONDS)
    case.validate_response(response, checks=CHECKS)
    return response.status_code


def delete_other_entries(server, ids):
    for path in ("/api/runs", "/api/experiments", f"/api/runs/{ids['run_id']}/diagnoses"):
        for entry in server.http.get(path).json():
            if entry["id"] not in ids.values():
                server.http.delete(f"{path}/{entry['id']}").raise_for_status()


def build_valid_request(server, operation, ids):
    """Return the arguments of a case that `operation` must accept, and create whatever it needs."""
    request = {"path_parameters": {name: value for name, value in ids.items() if f"{{{name}}}" in operation.path}}
    match operation.label:
        case "POST /api/runs" | "POST /api/runs/{run_id}/forks":
            request["body"] = {"steps": 10}
        case "POST /api/uploads":
            request["body"] = CSV
        case "POST /api/runs/{run_id}/commands":
            request["body"] = RESET
        case "POST /api/runs/{run_id}/what-if":
            request["body"] = {"steps": 10, "commands": [RESET]}
        case "POST /api/experiments":
            request["body"] = EXPERIMENT
        case "POST /api/experiments/what-if":
            forks = server.post(f"/api/runs/{ids['run_id']}/what-if", steps=100, commands=[RESET])
            request["body"] = {role: run["id"] for role, run in forks.items()}
        case "POST /api/experiments/{experiment_id}/runs":
            request["body"] = {"seed": 0, "branch": "keep"}
        case "POST /api/runs/{run_id}/diagnoses":
            request["body"] = DIAGNOSIS
        case "POST /api/runs/{run_id}/diagnoses/{diagnosis_id}/experiments":
            request["body"] = {"commands": [RESET], "seeds": 2}
        case "DELETE /api/runs/{run_id}/diagnoses/{diagnosis_id}":
            request["path_parameters"]["diagnosis_id"] = create_diagnosis(server, ids["run_id"])
        case "GET /api/runs/{run_id}/replica-request":
            forks = server.post(f"/api/runs/{ids['run_id']}/what-if", steps=100, commands=[RESET])
            request = {
                "path_parameters": {"run_id": forks["control"]["id"]},
                "query": {"treated": forks["treated"]["id"]},
            }
        case "GET /api/runs/{run_id}/histogram":
            request["query"] = {"signal": "td_error"}
        case "GET /api/comparison":
            request["query"] = {"run": [ids["run_id"]]}
        case "GET /api/runs/{run_id}/data":
            file = server.http.post("/api/uploads", content=CSV).json()["file"]
            request["path_parameters"] = {"run_id": server.start_run(series={"file": file, "target": "y"})}
        case "DELETE /api/runs/{run_id}":
            request["path_parameters"] = {"run_id": server.start_run(steps=10)}
        case "DELETE /api/experiments/{experiment_id}":
            request["path_parameters"] = {"experiment_id": server.post("/api/experiments", **EXPERIMENT)["id"]}
    return request


def test_each_operation_accepts_a_valid_request_and_rejects_an_unknown_id_or_invalid_body(server, operations, ids):
    actual, expected = {}, {}
    for label, operation in operations.items():
        valid = build_valid_request(server, operation, ids)
        requests = {204 if label.startswith("DELETE") else 200: valid}
        if valid["path_parameters"]:
            requests[404] = valid | {"path_parameters": dict.fromkeys(valid["path_parameters"], "unknown")}
        if operation.body:
            requests[422] = valid | {"body": b"y\n" if valid["body"] == CSV else valid["body"] | {"unknown": 1}}
        actual[label] = [send_case(server, operation.Case(**request)) for request in requests.values()]
        expected[label] = list(requests)
        delete_other_entries(server, ids)
    assert actual == expected


def test_every_response_to_generated_requests_is_as_documented_and_the_run_survives(server, operations, ids):
    for operation in operations.values():
        cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @deterministic_settings(25 if operation.body else 5)
        @given(cases, st.booleans() | st.just(True))
        def check(case, use_real_id):
            if use_real_id and case.method != "DELETE":
                case.path_parameters.update({name: ids[name] for name in case.path_parameters})
            if send_case(server, case) == 200 and case.method == "POST":
                delete_other_entries(server, ids)  # What it started could be of any size.

        check()

    run_id = ids["run_id"]
    server.send_command(run_id, "pause")  # A generated command may have removed its pace.
    server.send_command(run_id, "extend", steps=10)
    server.wait_for_run(run_id, step=server.send_command(run_id, "advance")["step"] + 1)
