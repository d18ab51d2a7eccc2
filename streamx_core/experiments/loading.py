"""Loads an experiment from a file or by its built-in name, and applies the overrides for an environment."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter

from streamx_core.config.run_spec import RunSpec, read_toml
from streamx_core.config.validation import validate_input
from streamx_core.errors import InputError, format_unknown_name
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.formulas import FORMULA_PREFIX
from streamx_core.experiments.plan import Plan, merge_tables

MAX_FILE_BYTES = 2**20

_BUILT_IN_DIRECTORY = Path(__file__).with_name("builtin")
_EXPERIMENT = TypeAdapter(Experiment)
_MUJOCO_TASKS = (
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum", "InvertedPendulum"),
    *("Pusher", "Reacher", "Swimmer", "Walker2d"),
)


def read_built_in_questions() -> dict[str, str]:
    """Return the question of each built-in experiment, by name."""
    return {name: _read_experiment_file(path)["question"] for name, path in _list_built_in_files().items()}


def read_built_in(name: str) -> str:
    """Return the TOML source of the built-in experiment `name`."""
    files = _list_built_in_files()
    if name not in files:
        raise InputError(format_unknown_name("Stream-X Lab", "built-in experiment", name, files))
    return files[name].read_text(encoding="utf-8")


def load_experiment(source: str | Path, *, env: str | None = None, seeds: int | None = None) -> Experiment:
    """Load the built-in experiment named `source`, or else the file at that path. `env` and `seeds` override it."""
    files = _list_built_in_files()
    path = files.get(source, Path(source)) if isinstance(source, str) else source
    if not path.is_file() and not path.suffix:
        raise InputError(format_unknown_name("Stream-X Lab", "built-in experiment or file", source, files))
    fields: Any = {"name": path.stem[:80].strip()} | _read_experiment_file(path)
    match fields:
        case {"trunk": {"series": {"file": str() as file}}} if not file.startswith(FORMULA_PREFIX):
            fields["trunk"]["series"]["file"] = str(path.absolute().parent / file)
    return parse_experiment(fields, env=env, seeds=seeds)


def parse_experiment(data: Mapping[str, Any], *, env: str | None = None, seeds: int | None = None) -> Experiment:
    """Validate `data` as an experiment, or raise `InputError`. `check_experiment` also checks the environment."""
    fields = dict(data)
    overrides = fields.pop("env", {})
    if not isinstance(overrides, Mapping) or not all(isinstance(table, Mapping) for table in overrides.values()):
        raise InputError(
            "env: expected a table of overrides for each environment. To select the environment, set trunk.env"
        )
    trunk = fields.get("trunk")
    trunk_env = trunk.get("env", RunSpec.model_fields["env"].default) if isinstance(trunk, Mapping) else ""
    family = re.sub(r"-v\d+$", "", str(env or trunk_env))
    for key in dict.fromkeys(["mujoco"] * (family in _MUJOCO_TASKS) + [family, str(env or trunk_env)]):
        for field, value in overrides.get(key, {}).items():
            if field not in Experiment.model_fields:
                message = format_unknown_name(Experiment.display_name, "field", field, Experiment.model_fields)
                raise InputError(f"env.{key}: {message}")
            fields[field] = merge_tables(fields.get(field), value, depth=1 if field in ("values", "grid") else 2)
    if env is not None and isinstance(trunk, Mapping):
        fields["trunk"] = merge_tables(fields["trunk"], {"env": env}, depth=1)
    experiment = validate_input(_EXPERIMENT, fields if seeds is None else fields | {"seeds": seeds})
    Plan(experiment, is_new=True).build_candidates()
    return experiment


def format_experiment_toml(experiment: Experiment) -> str:
    """Return TOML that `load_experiment` reads as `experiment`."""
    return tomli_w.dumps(experiment.model_dump(mode="json", exclude_defaults=True) | {"name": experiment.name})


def _list_built_in_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILT_IN_DIRECTORY.glob("*.toml"))}


def _read_experiment_file(path: Path) -> dict[str, Any]:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: an experiment file has at most {MAX_FILE_BYTES:,} bytes")
    return read_toml(path, "experiment")
