"""The serialized state of a run at one step, and the digest that detects later edits."""

import zlib
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from streamx_core.agents.interventions import AgentSettings
from streamx_core.compiled.struct import Arrays
from streamx_core.config.catalog import get_catalog
from streamx_core.config.plugin_usage import list_usages
from streamx_core.config.run_spec import RunSpec
from streamx_core.envs.regime_controller import RegimeState
from streamx_core.runtime.command_scheduler import CommandScheduler
from streamx_core.runtime.detection_metrics import DetectionMetrics

SNAPSHOT_VERSION = 2

_FIELDS_WITHOUT_EFFECT = {"name": True, "steps": True, "pace": True, "grain": True, "series": {"file"}}


@dataclass(frozen=True)
class Snapshot:
    """A run's state at one step, in a form that fits one safetensors file."""

    arrays: Arrays
    record: str
    """A `SnapshotRecord` as JSON."""


class SnapshotRecord(BaseModel, extra="forbid"):
    """The part of a run's state that is not arrays."""

    version: int = SNAPSHOT_VERSION
    digest: str = ""
    step: int
    scheduler: CommandScheduler
    regime_state: RegimeState
    settings: AgentSettings
    detection_metrics: DetectionMetrics
    error: str | None
    unrepeatable_reason: str | None = None
    """Why no scenario repeats the run."""


def add_digest(snapshot: Snapshot, spec: RunSpec) -> Snapshot:
    return Snapshot(snapshot.arrays, _replace_digest(snapshot.record, "", _compute_digest(snapshot, spec)))


def is_edited(snapshot: Snapshot, spec: RunSpec, digest: str) -> bool:
    """Return whether `snapshot` or `spec` differs from those for which `add_digest` wrote `digest`."""
    original = Snapshot(snapshot.arrays, _replace_digest(snapshot.record, digest, ""))
    return _compute_digest(original, spec) != digest


def update_checksum(checksum: int, arrays: Arrays) -> int:
    """Return the CRC-32 `checksum`, continued over the contents of `arrays` in the order of their names."""
    for _, array in sorted(arrays.items()):
        checksum = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _compute_digest(snapshot: Snapshot, spec: RunSpec) -> str:
    settings = spec.model_dump_json(exclude=_FIELDS_WITHOUT_EFFECT, exclude_defaults=True)  # type: ignore[arg-type]
    catalog = get_catalog()
    settings += "".join(catalog.get_info(kind, name).digest or "" for kind, name in list_usages(spec))
    return str(update_checksum(zlib.crc32(f"{settings}{snapshot.record}".encode()), snapshot.arrays))


def _replace_digest(record: str, old: str, new: str) -> str:
    return record.replace(f'"digest":"{old}"', f'"digest":"{new}"', 1)
