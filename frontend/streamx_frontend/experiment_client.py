"""The pages' client for /api/experiments."""

from collections.abc import Mapping
from urllib.parse import quote

from streamx_core.experiments.findings import Findings
from streamx_core.protocol.messages import BuiltInExperiment, ExperimentDetail, ExperimentState, RunDetail
from streamx_frontend.client import BackendClient, parse_run_detail

_BASE_PATH = "api/experiments"


def get_experiment_path(experiment_id: str) -> str:
    return f"{_BASE_PATH}/{quote(experiment_id, safe='')}"


class ExperimentClient:
    def __init__(self, backend: BackendClient) -> None:
        self._send_request, self.list_environments = backend.send_request, backend.list_environments

    def list_built_ins(self) -> list[BuiltInExperiment]:
        return [
            BuiltInExperiment.model_validate(row) for row in self._send_request("GET", f"{_BASE_PATH}/built-ins").json()
        ]

    def list_states(self) -> list[ExperimentState]:
        """Return every experiment, newest first."""
        return [ExperimentState.model_validate(row) for row in self._send_request("GET", _BASE_PATH).json()]

    def start(self, fields: Mapping[str, object]) -> ExperimentDetail:
        return ExperimentDetail.model_validate_json(self._send_request("POST", _BASE_PATH, fields).content)

    def get_detail(self, experiment_id: str) -> ExperimentDetail:
        return ExperimentDetail.model_validate_json(
            self._send_request("GET", get_experiment_path(experiment_id)).content
        )

    def get_findings(self, experiment_id: str) -> Findings:
        return Findings.model_validate_json(
            self._send_request("GET", f"{get_experiment_path(experiment_id)}/findings").content
        )

    def stop(self, experiment_id: str) -> None:
        self._send_request("POST", f"{get_experiment_path(experiment_id)}/stop")

    def resume(self, experiment_id: str) -> None:
        self._send_request("POST", f"{get_experiment_path(experiment_id)}/resume")

    def delete(self, experiment_id: str) -> None:
        self._send_request("DELETE", get_experiment_path(experiment_id))

    def open_as_run(self, experiment_id: str, seed: int, branch: str) -> RunDetail:
        response = self._send_request(
            "POST", f"{get_experiment_path(experiment_id)}/runs", {"seed": seed, "branch": branch}
        )
        return parse_run_detail(response.content)
