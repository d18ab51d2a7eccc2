"""The diagnoses of a stored run: one JSON file each, in its subdirectory `diagnoses`."""

import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from streamx_core.config.catalog import allow_missing_plugins
from streamx_core.errors import InputError
from streamx_core.protocol.diagnosis import Diagnosis, DiagnosisRequest
from streamx_core.store.errors import DiagnosisNotFound, make_unreadable_error
from streamx_core.store.folder import RunFolder, write_document
from streamx_core.store.fork_plan import get_last_forkable_step


class DiagnosisStore:
    def __init__(self, run_directory: RunFolder) -> None:
        self.run_directory, self._path = run_directory, run_directory.path / "diagnoses"

    def create(self, request: DiagnosisRequest) -> Diagnosis:
        """Return a new diagnosis with an id and a step, and no results. It is not stored yet."""
        last_step = get_last_forkable_step(self.run_directory.progress())
        step = last_step if request.step is None else request.step
        if step > last_step:
            raise InputError(f"step: the run can be diagnosed up to step {last_step:,}, not at step {step:,}")
        diagnosis_id = f"{step}-{secrets.token_hex(3)}"
        return Diagnosis(id=diagnosis_id, created=time.time(), request=request, step=step, horizon=request.horizon)

    def write(self, diagnosis: Diagnosis) -> None:
        self._path.mkdir(exist_ok=True)
        write_document(self._get_file(diagnosis.id), diagnosis)

    def read(self, diagnosis_id: str) -> Diagnosis:
        file = self._get_file(diagnosis_id)
        try:
            with allow_missing_plugins():
                return Diagnosis.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            raise DiagnosisNotFound(diagnosis_id) from None
        except ValidationError as error:
            raise make_unreadable_error(file, error.errors()[0]["msg"]) from None

    def read_all(self) -> list[Diagnosis]:
        """Return the readable diagnoses, newest first."""
        diagnoses = []
        for file in self._path.glob("*.json"):
            with suppress(InputError):
                diagnoses.append(self.read(file.stem))
        return sorted(diagnoses, key=lambda diagnosis: -diagnosis.created)

    def delete(self, diagnosis_id: str) -> None:
        try:
            self._get_file(diagnosis_id).unlink()
        except FileNotFoundError:
            raise DiagnosisNotFound(diagnosis_id) from None

    def _get_file(self, diagnosis_id: str) -> Path:
        # An id comes from a URL, and must not name another path.
        if not re.fullmatch(r"[0-9]{1,13}-[0-9a-f]{6}", diagnosis_id):
            raise DiagnosisNotFound(diagnosis_id)
        return self._path / f"{diagnosis_id}.json"
