"""The environment families that extras provide. They are listed without importing their slow-loading libraries."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import gymnasium

from streamx_core.envs.gymnasium_env import GymnasiumEnv
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.extras import is_installed, require_extra

# ALE ships these too, but they need two players.
_TWO_PLAYER_ROMS = {"combat", "joust", "maze_craze", "warlords"}


@dataclass(frozen=True)
class EnvFamily:
    namespace: str
    extra: str
    modules: tuple[str, ...]
    adapter_module: str
    """The module of this package that defines `make_env(env_id, seed)`."""
    list_names: Callable[[], list[str]]

    def list_ids(self) -> list[str]:
        return [f"{self.namespace}/{name}" for name in self.list_names()] if is_installed(*self.modules) else []

    def make_env(self, env_id: str, seed: int) -> GymnasiumEnv:
        env: GymnasiumEnv = import_module(f"streamx_core.envs.{self.adapter_module}").make_env(env_id, seed)
        return env


def _find_package_directory(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None
    return Path(spec.origin or "").parent


def _to_camel_case(name: str) -> str:
    return name.title().replace("_", "")


@cache
def _list_minatar_names() -> list[str]:
    games = sorted(_find_package_directory("minatar").glob("environments/[a-z]*.py"))
    return [f"{_to_camel_case(game.stem)}-v{version}" for game in games for version in (0, 1)]


@cache
def _list_control_suite_names() -> list[str]:
    tables = runpy.run_path(str(_find_package_directory("shimmy") / "utils" / "envs_configs.py"))
    return [f"{domain}-{task}-v0" for domain, task in tables["DM_CONTROL_SUITE_ENVS"]]


@cache
def _list_atari_names() -> list[str]:
    roms = {rom.stem for rom in _find_package_directory("ale_py").glob("roms/*.bin")} - _TWO_PLAYER_ROMS
    return [f"{_to_camel_case(rom)}-v5" for rom in sorted(roms)]


FAMILIES = (
    EnvFamily("MinAtar", "minatar", ("minatar",), "minatar_env", _list_minatar_names),
    EnvFamily("dm_control", "dmc", ("dm_control", "shimmy"), "control_suite_env", _list_control_suite_names),
    EnvFamily("ALE", "atari", ("ale_py", "cv2"), "atari_env", _list_atari_names),
)


def find_family(env_id: str) -> EnvFamily | None:
    """Return the family of `env_id`, or None. Raises `InputError` if its extra is missing or lacks the id."""
    namespace, separator, _ = env_id.partition("/")
    for family in FAMILIES:
        if separator and namespace.casefold() == family.namespace.casefold():
            if env_id in family.list_ids():
                return family
            if env_id not in gymnasium.registry:
                require_extra(family.extra, *family.modules, needed_by=quote_value(env_id))
                raise InputError(
                    format_unknown_name(f"the {family.extra} extra", "environment", env_id, family.list_ids())
                )
    return None
