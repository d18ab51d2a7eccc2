"""Migrations of run.json from each released format to the next.

Where a default has changed, a migration sets the value that preserves the recorded run's behaviour.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SignalInfo
from streamx_core.store.series_file import migrate_series_fields

Fields = dict[str, Any]

_FORMAT_1_OPTIMIZER_DEFAULTS = {"actor_kappa": 3.0, "critic_kappa": 2.0, "xi_max": 0.05}
_SIGNAL_LIST = TypeAdapter(list[SignalInfo])
_FORMAT_1_SIGNAL_KEYS = {"meaning": "description", "missing": "nan_condition", "absent": "unavailable_reason"}


def migrate_manifest(manifest: Fields, run_directory: Path) -> None:
    """Migrate `manifest`, the parsed JSON of run.json, to the current format in place."""
    while migrate := _MIGRATIONS.get(manifest["format"]):
        migrate(manifest, run_directory)
        manifest["format"] += 1
    _update_signal_descriptions(manifest)


def _update_signal_descriptions(manifest: Fields) -> None:
    """Describe the run's own columns for its agent. Format 1 stored Stream AC's formulas for every agent."""
    # The caller reports invalid fields when it validates the whole manifest.
    with suppress(ValidationError):
        spec = RunSpec.model_validate({**manifest["spec"], "schedule": []})
        signals = describe_signals(spec, _SIGNAL_LIST.validate_python(manifest["signals"]))
        manifest["signals"] = _SIGNAL_LIST.dump_python(signals, mode="json")


def _migrate_format_1(manifest: Fields, run_directory: Path) -> None:
    manifest["signals"] = [
        {_FORMAT_1_SIGNAL_KEYS.get(key, key): signal[key] for key in signal} for signal in manifest["signals"]
    ]
    spec = manifest["spec"]
    spec["scale_actions"] = spec["cancel_followers"] = spec["connect_layers"] = False
    # These defaults now belong to the optimizers, and a scenario stores only what differs from them.
    spec |= {name: None for name, value in _FORMAT_1_OPTIMIZER_DEFAULTS.items() if spec[name] == value}
    if spec["series"]:
        spec["series"] = migrate_series_fields(spec["series"], run_directory)
    # Ready-made regimes have been removed or changed only for non-compiled environments.
    if not manifest["environment"]["compiled"]:
        # Without these files the run is still readable, and its checkpoints also have the regimes.
        with suppress(OSError, ValueError):
            spec["ready_made_regimes"] = _read_initial_regimes(spec, run_directory)


def _read_initial_regimes(spec: Fields, run_directory: Path) -> Fields:
    lines = (run_directory / "commands.jsonl").read_bytes().split(b"\n")[:-1]
    commands = [*spec["schedule"], *(json.loads(line)["command"] for line in lines if b'"command"' in line)]
    defined_later = {command["regime"] for command in commands if command["command"] == "define_regime"}
    regimes = json.loads((run_directory / "outlook.json").read_bytes())["regimes"]
    return {name: regime for name, regime in regimes.items() if name not in defined_later}


_MIGRATIONS: dict[int, Callable[[Fields, Path], None]] = {1: _migrate_format_1}
