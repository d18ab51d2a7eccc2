"""The pages' client for the backend's HTTP API."""

import os
from collections.abc import Iterator, Mapping
from typing import BinaryIO
from urllib.parse import quote, urlencode

import httpx

from streamx_core.config.catalog import Catalog, allow_missing_plugins
from streamx_core.config.commands import Command
from streamx_core.protocol.messages import ErrorResponse, RunDetail, RunState
from streamx_core.protocol.upload import Upload

BACKEND_VARIABLE = "STREAMX_BACKEND"
UNREACHABLE_MESSAGE = "the backend is not answering. It may still be starting"
_UPLOAD_TIMEOUT = httpx.Timeout(600, connect=2)


class BackendError(Exception):
    """The backend rejected a request or did not respond. The message can be shown to the user."""


def get_backend_url() -> str:
    return os.environ.get(BACKEND_VARIABLE, "http://127.0.0.1:8000")


def get_run_path(run_id: str) -> str:
    """Return the API path of a run. It is relative, so that it also works as a link under any base path."""
    return f"api/runs/{quote(run_id, safe='')}"


class BackendClient:
    def __init__(self, url: str, credentials: Mapping[str, str]) -> None:
        self._http = httpx.Client(
            base_url=url, headers=credentials, timeout=httpx.Timeout(60, connect=2), trust_env=False
        )

    def list_environments(self) -> list[str]:
        return list(self.send_request("GET", "api/envs").json())

    def list_runs(self) -> list[RunState]:
        """Return every run, newest first."""
        return [RunState.model_validate(row) for row in self.send_request("GET", "api/runs").json()]

    def start_run(self, scenario: Mapping[str, object]) -> RunDetail:
        return parse_run_detail(self.send_request("POST", "api/runs", scenario).content)

    def get_catalog(self) -> Catalog:
        return Catalog.model_validate_json(self.send_request("GET", "api/catalog").content)

    def upload_series(self, file: BinaryIO, name: str, options: Mapping[str, object]) -> Upload:
        """Upload the CSV `file` under `name`. `options` are fields of `SeriesOptions`."""
        file.seek(0)
        query = urlencode({"name": name, **options}, doseq=True)
        chunks = iter(lambda: file.read(2**20), b"")
        return Upload.model_validate_json(self.send_request("POST", f"api/uploads?{query}", chunks).content)

    def send_command(self, run_id: str, command: Command) -> None:
        self.send_request("POST", f"{get_run_path(run_id)}/commands", command.model_dump(mode="json"))

    def delete_run(self, run_id: str) -> None:
        self.send_request("DELETE", get_run_path(run_id))

    def send_request(self, method: str, path: str, body: object = None) -> httpx.Response:
        """Send `body` as JSON, or as raw chunks if it is an iterator.

        Raise `BackendError` unless the request succeeds.
        """
        try:
            if isinstance(body, Iterator):
                response = self._http.request(method, path, content=body, timeout=_UPLOAD_TIMEOUT)
            else:
                response = self._http.request(method, path, json=body)
        except httpx.TransportError:
            raise BackendError(UNREACHABLE_MESSAGE) from None
        if response.is_success:
            return response
        try:
            detail = ErrorResponse.model_validate_json(response.content).detail
        except ValueError:
            detail = f"the backend returned {response.status_code} {response.reason_phrase}"
        raise BackendError(detail)


def parse_run_detail(content: bytes) -> RunDetail:
    with allow_missing_plugins():
        return RunDetail.model_validate_json(content)
